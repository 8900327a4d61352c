//! `keelson doctor`.

use std::path::PathBuf;

use super::output::{Output, write_private};
use super::site::{self, InventoryArg};
use super::{Exit, Global, findings, print};
use crate::cluster::world::{Intent, World};
use crate::diagnose::probes::{self, Mode, Scope};
use crate::diagnose::{bundle, catalogue};
use crate::error::Result;
use crate::inventory::Purpose;

/// Find what is wrong with a running cluster
///
/// It only reads, works on kubeadm clusters that Keelson did not build, and exits 1 if it finds an error.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelson doctor prod.yaml\n  keelson doctor prod.yaml --bundle evidence.tar.gz")]
pub(crate) struct Args {
    #[command(flatten)]
    inventory: InventoryArg,
    /// Leave out the findings of this cause
    #[arg(long, value_name = "CAUSE", value_parser = catalogue::parse_id)]
    ignore: Vec<String>,
    /// Save the findings and the hosts' logs as a .tar.gz, with secrets removed
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Result<Exit> {
    args.bundle.iter().try_for_each(|path| Output::Evidence.admit(path))?;
    let site = args.inventory.open(global, Purpose::Cluster)?;
    let mut world = World::new(&site, Intent::default())?;
    let (view, step) = site::progress(global, "doctor");
    world.look_at_hosts(&step, |_| true).await;
    let obstacle = world.look_at_cluster(&step).await.err();
    let obstacle = obstacle.map(|error| error.with_cause("probe-not-run", "the cluster could not be read"));
    let report = probes::examine(Scope::new(&world, Mode::Doctor), obstacle, &args.ignore, &step).await;
    view.pause();
    let exit = findings::conclude(global.output, &report);
    if let Some(path) = &args.bundle {
        write_private(path, &bundle::build(&world, &report).await?)?;
        print::note(&format!(
            "Saved the evidence in {}. It has names, addresses and logs: read it before you share it.",
            path.display()
        ));
    }
    Ok(exit)
}
