//! What `certs renew`, `etcd restore` and `reset` share.

use serde_json::json;

use super::converge::{self, Request, RunOptions};
use super::site::{self, InventoryArg};
use super::{Exit, Format, Global, listing, print};
use crate::cluster::world::{Intent, Site, World};
use crate::error::{Error, Result};
use crate::plan::goal::Goal;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    pub(super) inventory: InventoryArg,
    /// Also act on a cluster that Keelson did not build
    #[arg(long)]
    adopt: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(clap::Args)]
pub(super) struct Confirmation {
    /// The cluster's name. A reset or a restore needs it, even with --yes
    #[arg(long, value_name = "NAME")]
    confirm: Option<String>,
}

impl Confirmation {
    pub(super) fn check(&self, site: &Site, required: bool) -> Result<()> {
        let name = &site.inventory.name;
        let message = match &self.confirm {
            Some(given) if given != name => format!("this inventory is of the cluster {name:?}, not {given:?}"),
            None if required => "this destroys data, so it needs the cluster's name".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::usage(message).with_fix(format!("if you mean {name}, add --confirm {name}")))
    }
}

impl Options {
    pub(super) async fn run(self, global: &Global, site: &Site, mut goal: Goal) -> Result<Exit> {
        let intent = Intent { adopt: self.adopt, ..Intent::default() };
        let mut world = World::new(site, intent)?;
        goal.narrow(&mut world)?;
        if !self.dry_run {
            let request = Request { goal, intent, saved: None, options: self.run };
            return converge::run(global, &self.inventory, site, request).await;
        }
        let (_, step) = site::progress(global, "observe");
        world.look_at_hosts(&step, |_| true).await;
        world.look_at_cluster(&step).await?;
        if matches!(goal, Goal::Restore(_)) {
            crate::actions::prepare::read_secrets(&world).await?;
        }
        let (steps, notes) = (goal.plan(&mut world)?.listed(), world.notes());
        match global.output {
            Format::Json => print::json(&json!({"steps": steps, "notes": notes})),
            Format::Text => print::out(&listing::text(global, &world, &steps, &notes)),
        }
        Ok(if world.unreachable().is_empty() { Exit::Success } else { Exit::HostsUnreachable })
    }
}
