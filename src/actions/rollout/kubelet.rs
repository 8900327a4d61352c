//! Upgrades or reconfigures one node's kubelet.

use std::net::SocketAddr;

use super::{control_plane, quorum, staged};
use crate::actions::phases;
use crate::actions::prelude::*;
use crate::cluster::objects::NodeObject;
use crate::cluster::records::Part;
use crate::cluster::{pods, update};
use crate::inventory::Cni;

pub(super) struct Update;

#[async_trait]
impl Action for Update {
    fn plan(&self, world: &World, node: &Node) -> Option<Change> {
        let update = node.kubelet_update.as_ref()?;
        let mut summary = match &update.from {
            Some(from) => format!("upgrade its kubelet from {from} to {}", world.version().ok()?),
            None => "reconfigure and restart its kubelet".to_owned(),
        };
        if quorum::kubelet_restarts_pods(world, node) {
            summary.extend([", which restarts its control plane", quorum::outage_notice(world, node)]);
        }
        Some(Change::new(summary).with_details(update.reasons.clone()))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let version = run.version()?;
        let new_minor = quorum::kubelet_restarts_pods(run, node);
        // A kubelet must not be newer than its API server, and the endpoint still leads to older ones.
        let own_server = format!("https://{}", SocketAddr::new(node.address()?, run.port()));
        let health_port =
            run.desired.kubelet["healthzPort"].as_u64().filter(|port| *port != 0).unwrap_or(10248).to_string();
        let args: [&str; 3] = [&staged(run)?, if new_minor { &own_server } else { "" }, &health_port];
        if new_minor {
            quorum::allows_restart(run, node, step).await?;
            quorum::stop_api_server(run, node, step, quorum::Previous::NotKept).await?;
        }
        step.waiting("its kubelet to restart");
        let script = phases!("rollout/pods.sh", "rollout/kubelet.sh");
        let mut restarted = run.phases(node, step, &run.desired, "kubelet", script, &args).await;
        // After a failure, the old kubelet starts them.
        if new_minor {
            let whole = async {
                pods::watching(node, control_plane::is_whole(run, node, step)).await?;
                Owed::settle(&node.ssh, &[Owed::Update]).await
            };
            restarted = restarted.and(whole.await);
        }
        restarted?;

        let current = |object: &NodeObject| {
            object.kubelet.as_ref().is_some_and(|it| (it.minor, it.patch) == (version.minor, version.patch))
        };
        let back = |object: &NodeObject| current(object) && (object.ready || run.cni() == Cni::None);
        run.watch()
            .await?
            .node(step, &node.name, &format!("its Node to be Ready with kubelet {version}"), back)
            .await?;
        Part::Kubelet.record(&node.ssh, &update::desired(run, node, Part::Kubelet)).await?;
        Ok(Outcome::Changed)
    }
}
