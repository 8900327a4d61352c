//! `keelson lb`.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::site::{self, InventoryArg};
use super::view::View;
use super::{Exit, Format, Global, confirm, listing, print, signals, status, table};
use crate::balancer::Member;
use crate::cluster::course::refuse_all;
use crate::cluster::notes::{MEMBER_MISSING, Note};
use crate::cluster::pool::{Pool, serves};
use crate::cluster::world::{Intent, World};
use crate::engine::journal::Journal;
use crate::engine::{self, Limits, StepContext};
use crate::error::Result;
use crate::inventory::Purpose;
use crate::plan::Listed;
use crate::plan::membership::{self, Order, Runner, Survey};
use crate::sealed::Sealed;

/// Show or change the balancers' members, and nothing else
///
/// These commands need no kubeadm on the nodes, and no SSH with the gcp, f5, aws and exec drivers.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelson lb status prod.yaml\n  keelson lb drain cp2 prod.yaml")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Do not try SSH to the nodes, to ask whether they are ready and to read or record holds
    #[arg(long, global = true)]
    no_ssh: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each balancer's members. It exits 1 if a node is missing or unhealthy
    Status(InventoryArg),
    /// Add the control-plane nodes that are missing, and remove those marked absent
    Sync {
        #[command(flatten)]
        options: Options,
        /// Also remove members that lead to none of the inventory's nodes
        #[arg(long)]
        prune: bool,
    },
    /// Take a node out of rotation, and hold it out until `lb enable`
    Drain(OnNode),
    /// Lift a node's hold, and put it back in rotation
    Enable(OnNode),
}

#[derive(clap::Args)]
struct OnNode {
    /// A control-plane node's name
    node: String,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    inventory: InventoryArg,
    /// Do not ask. Required without a terminal
    #[arg(short, long)]
    yes: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(global: &Global, Args { command, no_ssh }: Args) -> Result<Exit> {
    let open = |inventory: &InventoryArg, prune| {
        World::new(&inventory.open(global, Purpose::Hosts)?, Intent { prune, ..Intent::default() })
    };
    let (order, options, prune) = match command {
        Command::Status(inventory) => return Ok(show(global, &look(global, open(&inventory, false)?, !no_ssh).await?)),
        Command::Sync { options, prune } => (Order::Sync, options, prune),
        Command::Drain(OnNode { node, options }) => (Order::Drain(node), options, false),
        Command::Enable(OnNode { node, options }) => (Order::Enable(node), options, false),
    };
    let world = open(&options.inventory, prune)?;
    order.admit(&world)?;
    if options.dry_run {
        return preview(global, &look(global, world, !no_ssh).await?, &order);
    }
    let words = match &order {
        Order::Sync => format!("lb sync{}", if prune { " --prune" } else { "" }),
        Order::Drain(node) => format!("lb drain {node}"),
        Order::Enable(node) => format!("lb enable {node}"),
    };
    let view = View::new(global.output, global.verbose > 0);
    let interrupted = signals::watch(view.clone(), options.inventory.command(global, &words))?;
    let session = Session { global, order, words, yes: options.yes, view, interrupted };
    let result = session.lock_and_change(world, !no_ssh).await;
    let exit = result.as_ref().map_or_else(|error| error.kind.into(), |exit| *exit);
    session.view.finish(exit as u8, result.as_ref().err());
    result
}

async fn look(global: &Global, mut world: World, ssh: bool) -> Result<Survey> {
    let (_, step) = site::progress(global, "observe");
    membership::dial(&mut world, ssh, &step).await;
    Survey::take(world, &step).await
}

/// Without those that the steps are about to make untrue.
fn notes_beside(survey: &Survey, steps: &[Listed]) -> Vec<Note> {
    let mut notes = survey.notes();
    let moved = |host: &String| steps.iter().any(|step| step.host == *host && !step.destructive);
    notes.retain(|note| !note.host.as_ref().is_some_and(moved));
    notes
}

fn preview(global: &Global, survey: &Survey, order: &Order) -> Result<Exit> {
    let plan = survey.plan(order)?;
    let steps = plan.listed(&survey.world);
    let notes = notes_beside(survey, &steps);
    match global.output {
        Format::Json => print::json(&json!({"steps": steps, "notes": notes})),
        Format::Text => print::out(&listing::text(global, &survey.world, &steps, &notes)),
    }
    refuse_all(plan.withheld).map(|()| finished(&survey.world))
}

fn finished(world: &World) -> Exit {
    let away = world.pools.iter().any(|pool| pool.is_managed() && pool.trouble.is_some());
    if away { Exit::HostsUnreachable } else { Exit::Success }
}

struct Session<'a> {
    global: &'a Global,
    order: Order,
    /// The command, for the journal.
    words: String,
    yes: bool,
    view: Arc<View>,
    interrupted: CancellationToken,
}

impl Session<'_> {
    async fn lock_and_change(&self, mut world: World, ssh: bool) -> Result<Exit> {
        let step = StepContext::detached("observe", self.view.clone());
        let locking = async {
            membership::dial(&mut world, ssh, &step).await;
            membership::lock(&world).await
        };
        let Some(lock) = self.interrupted.run_until_cancelled(locking).await.transpose()? else {
            return Ok(Exit::Interrupted);
        };
        let result = match self.interrupted.run_until_cancelled(self.prepare(world, &lock.lost, &step)).await {
            None => Ok(Exit::Interrupted),
            Some(Err(error)) => Err(error),
            Some(Ok((runner, steps))) if steps.is_empty() => Ok(finished(&runner.survey.world)),
            Some(Ok((runner, _))) => self.execute(Arc::new(runner)).await,
        };
        lock.release().await;
        result
    }

    async fn prepare(
        &self,
        world: World,
        lost: &CancellationToken,
        step: &StepContext,
    ) -> Result<(Runner, Vec<Listed>)> {
        let survey = Survey::take(world, step).await?;
        let plan = survey.plan(&self.order)?;
        let steps = plan.listed(&survey.world);
        if steps.is_empty() {
            refuse_all(plan.withheld.clone())?;
        }
        let text = listing::text(self.global, &survey.world, &steps, &notes_beside(&survey, &steps));
        if self.global.output == Format::Json {
            print::note(text.trim_end())
        } else {
            print::out(&text)
        }
        plan.withheld.iter().for_each(|refusal| print::warning(&refusal.message));
        confirm::ask(self.yes || steps.is_empty()).await?;
        Ok((Runner { survey: Sealed::new(survey), plan, lock_lost: lost.clone() }, steps))
    }

    async fn execute(&self, runner: Arc<Runner>) -> Result<Exit> {
        let (world, graph) = (&runner.survey.world, runner.graph()?);
        super::state::prepare(&world.site.state_dir)?;
        // A journal of its own, so that `resume` still finds the run that it is to continue.
        let mut journal = Journal::open(&world.site.state_dir.join("lb-journal.jsonl"))?;
        journal.begin(json!({"command": self.words}))?;
        self.view.start(&graph, &world.site.state_dir.join("lb-logs"))?;
        let limits = Limits { hosts: world.nodes.len(), holders: Default::default() };
        let (sink, stop) = (self.view.clone(), self.interrupted.clone());
        let report = engine::execute(&graph, &limits, runner.clone(), &mut journal, sink, stop).await;
        self.view.pause();
        let failures = report.failed.into_iter().map(|(index, error)| error.within(&graph.steps()[index].id));
        let errors: Vec<_> = runner.plan.withheld.iter().cloned().chain(report.halted).chain(failures).collect();
        errors.iter().for_each(print::error);
        let exit = match () {
            () if self.interrupted.is_cancelled() && !report.not_run.is_empty() => Exit::Interrupted,
            () if !errors.is_empty() => Exit::Failed,
            () => finished(world),
        };
        journal.end(exit as u8).map(|()| exit)
    }
}

#[derive(Serialize)]
struct Row<'a> {
    /// Null for a member that is no node of the inventory.
    node: Option<&'a str>,
    /// The balancer's own name for the member, and its state in the balancer's words.
    id: Option<&'a str>,
    state: &'static str,
    detail: Option<&'a str>,
    held: bool,
    api: &'static str,
}

fn rows<'a>(survey: &'a Survey, pool: &'a Pool) -> Vec<Row<'a>> {
    let row = |node, state, member: Option<&'a Member>| Row {
        node,
        id: member.map(|member| member.id.as_str()),
        state,
        detail: member.map(|member| member.detail.as_str()),
        held: false,
        api: "unknown",
    };
    let nodes = survey.nodes().map(|(_, node)| {
        let state = status::rotation(pool, &node.name);
        let state = if state == "missing" && node.held { "drained" } else { state };
        let row = row(Some(node.name.as_str()), state, pool.member(&node.name));
        Row { held: node.held, api: survey.readiness(node).word(), ..row }
    });
    let others = pool.members.iter().flatten().filter(|member| member.node.is_none()).map(|member| {
        match pool.departed.iter().find(|(_, ids)| ids.contains(&member.id)) {
            Some((node, _)) => row(Some(node.as_str()), "absent", Some(member)),
            None => row(None, "unlisted", Some(member)),
        }
    });
    nodes.chain(others).collect()
}

fn show(global: &Global, survey: &Survey) -> Exit {
    let (world, notes) = (&survey.world, survey.notes());
    let pools: Vec<(&Pool, Vec<Row>)> = world.pools.iter().map(|pool| (pool, rows(survey, pool))).collect();
    let sound = |(pool, rows): &(&Pool, Vec<Row>)| {
        let failing = |row: &Row| row.state == "unhealthy" || (row.state == "serving" && row.api == "down");
        pool.trouble.is_none() && !rows.iter().any(failing) && pool.members.iter().all(|all| all.iter().any(serves))
    };
    let healthy = pools.iter().all(sound) && !notes.iter().any(|note| note.id == Some(MEMBER_MISSING));
    if global.output == Format::Json {
        let balancer = |(pool, rows): &(&Pool, Vec<Row>)| {
            let error = pool.trouble.as_ref().map(engine::scrub::error);
            json!({"name": pool.label, "managed": pool.is_managed(), "error": error, "members": rows})
        };
        let balancers: Vec<_> = pools.iter().map(balancer).collect();
        print::json(
            &json!({"cluster": world.inventory.name, "healthy": healthy, "balancers": balancers, "notes": notes}),
        );
    } else {
        let cells = |row: &Row| {
            let state = format!("{}{}", row.state, if row.held { ", held" } else { "" });
            let words = [row.node, Some(&state), Some(row.api), row.id, row.detail];
            words.map(|word| engine::scrub::line(word.unwrap_or("-"))).to_vec()
        };
        for (pool, rows) in &pools {
            let rows: Vec<Vec<String>> = rows.iter().map(cells).collect();
            print::out(&format!(
                "{}\n{}",
                pool.label,
                table::text(&["NODE", "STATE", "API", "MEMBER", "DETAIL"], &rows)
            ));
        }
        notes.iter().for_each(|note| print::note(&format!("note: {}", note.text)));
    }
    world.pools.iter().filter_map(|pool| pool.trouble.as_ref()).for_each(print::error);
    if healthy { Exit::Success } else { Exit::Failed }
}
