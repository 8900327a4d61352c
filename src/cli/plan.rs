//! `keelson plan`.

use std::path::{Path, PathBuf};

use super::output::{Output, replace, write_private};
use super::site::{self, InventoryArg};
use super::{Exit, Format, Global, listing, print};
use crate::cluster::notes::MEMBER_MISSING;
use crate::cluster::world::{Intent, World};
use crate::error::{OrFail, Result};
use crate::inventory::Purpose;
use crate::plan::goal::Goal;
use crate::plan::saved::Saved;
use crate::plan::{Plan, extras};

/// Show what apply would change, without changing anything
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelson plan prod.yaml\n  keelson plan prod.yaml --offline --render rendered/")]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) inventory: InventoryArg,
    #[command(flatten)]
    pub(super) scope: Scope,
    #[command(flatten)]
    pub(super) options: Options,
}

/// What `plan` and `apply` may do beyond the inventory.
#[derive(clap::Args)]
pub(super) struct Scope {
    /// Take over a running cluster that Keelson did not build
    #[arg(long)]
    adopt: bool,
    /// Remove balancer members that lead to none of the inventory's nodes
    #[arg(long)]
    prune: bool,
}

impl Scope {
    pub(super) fn intent(&self) -> Intent {
        Intent { adopt: self.adopt, prune: self.prune }
    }
}

#[derive(Default, clap::Args)]
pub(super) struct Options {
    /// Take every host to be blank, and dial nothing
    #[arg(long)]
    offline: bool,
    /// Write each host's files to DIR/HOST/, with stand-ins for secrets
    #[arg(long, value_name = "DIR")]
    render: Option<PathBuf>,
    /// Print the steps as a graph
    #[arg(long, value_enum, value_name = "FORMAT")]
    graph: Option<GraphFormat>,
    /// Save the plan for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit 3 if there is anything to change
    #[arg(long)]
    fail_on_changes: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GraphFormat {
    Dot,
    Mermaid,
}

pub(crate) async fn run(global: &Global, Args { inventory, scope, options }: Args) -> Result<Exit> {
    options.out.iter().try_for_each(|path| Output::Plan.admit(path))?;
    let site = inventory.open(global, Purpose::Cluster)?;
    extras::check(&site.inventory)?;
    let (view, step) = site::progress(global, "observe");
    let planning = async {
        let mut world = match options.offline {
            true => World::offline(&site, scope.intent())?,
            false => {
                let mut world = World::new(&site, scope.intent())?;
                Goal::Apply.narrow(&mut world)?;
                world.observed(&step).await?
            }
        };
        if !options.offline {
            crate::actions::prepare::read_secrets(&world).await?;
        }
        let plan = Goal::Apply.plan(&mut world)?;
        extras::complete(plan, &world, &step).await.map(|plan| (world, plan))
    };
    let planned = planning.await;
    view.pause();
    let (world, plan) = planned?;
    let (steps, notes) = (plan.listed(), world.notes());
    if let Some(folder) = &options.render {
        render(&world, &plan, folder)?;
    }
    if let Some(path) = &options.out {
        write_private(path, &serde_json::to_vec_pretty(&Saved::new(&world, &plan)).or_fail("cannot save the plan")?)?;
    }
    match (options.graph, global.output) {
        (Some(GraphFormat::Dot), _) => print::out(&listing::dot(&steps)),
        (Some(GraphFormat::Mermaid), _) => print::out(&listing::mermaid(&steps)),
        (None, Format::Json) => {
            #[derive(serde::Serialize)]
            struct Listing<'a, S, N> {
                steps: &'a S,
                notes: &'a N,
            }
            print::json(&Listing { steps: &steps, notes: &notes });
        }
        (None, Format::Text) => print::out(&listing::text(global, &world, &steps, &notes)),
    }
    let pending = !plan.is_empty() || notes.iter().any(|note| note.id == Some(MEMBER_MISSING));
    Ok(match () {
        () if !world.unreachable().is_empty() => Exit::HostsUnreachable,
        () if options.fail_on_changes && pending => Exit::ChangesPending,
        () => Exit::Success,
    })
}

fn render(world: &World, plan: &Plan, folder: &Path) -> Result<()> {
    for work in &plan.work {
        let node = &world.nodes[work.node];
        for file in work.action.files(world, node)? {
            let path = folder.join(&node.name).join(file.path.trim_start_matches('/'));
            replace(&path, &file.content, file.mode).or_fail(format_args!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
