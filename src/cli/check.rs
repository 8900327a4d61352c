//! `keelson check`.

use std::path::PathBuf;
use std::time::Duration;

use super::workspace::{self, InventoryArg};
use super::{Exit, Global, findings};
use crate::diagnose::catalogue;
use crate::diagnose::probes::install_config::Networks;
use crate::error::Result;
use crate::inventory::Purpose;
use crate::observe::Live;
use crate::reconcile;

/// Find what would break a bootstrap or a join
///
/// It tests every host, the ports between them and the balancer, reports all problems together, and exits 1 if one is
/// an error. It installs nothing. For some seconds it listens on Kubernetes' ports on the hosts that are blank.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  keelson check prod.yaml\n  keelson check hosts.yaml --install-config install-config.yaml"
)]
pub(crate) struct Args {
    #[command(flatten)]
    inventory: InventoryArg,
    /// Leave out the findings of this cause
    #[arg(long, value_name = "CAUSE", value_parser = catalogue::parse_id)]
    ignore: Vec<String>,
    /// Only hold the networks of this OpenShift install-config.yaml against the hosts' addresses
    #[arg(long, value_name = "FILE")]
    install_config: Option<PathBuf>,
    /// How long the balancer's health checks get to notice a host
    #[arg(long, value_name = "SECONDS", default_value_t = 12, value_parser = clap::value_parser!(u64).range(1..=500))]
    wait: u64,
}

pub(crate) async fn run(global: &Global, args: Args) -> Result<Exit> {
    let networks = args.install_config.as_deref().map(Networks::read).transpose()?;
    let workspace = args.inventory.open(global, if networks.is_some() { Purpose::Hosts } else { Purpose::Cluster })?;
    let (view, step) = workspace::progress(global, "check");
    let report = if let Some(networks) = networks {
        let mut cluster = Live::inspecting(&workspace)?;
        cluster.observe_hosts(&step, |_| true).await;
        networks.judge(&cluster, &args.ignore)
    } else {
        reconcile::check::run(&workspace, Duration::from_secs(args.wait), &args.ignore, &step).await?
    };
    view.pause();
    Ok(findings::conclude(global.output, &report))
}
