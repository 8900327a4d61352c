//! Starts the parts of a node's control plane that have stopped. In a cluster that is down, the rest is planned afterwards.

use super::finish::is_tended;
use crate::actions::phases;
use crate::actions::prelude::*;
use crate::actions::rollout::{quorum, rollback};
use crate::clients::api;
use crate::engine::wait;
use crate::host::crash_loop;
use crate::host::records::Component;
use crate::model::cluster::ClusterState;
use crate::model::component;
use crate::observe::control_plane::OUTAGE;

const PODS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub(super) struct Revive;

pub(super) fn expired(node: &Node) -> Option<String> {
    let (file, expiry) = node.facts().first_expiry().filter(|(_, expiry)| *expiry < jiff::Timestamp::now())?;
    Some(format!("{file} expired on {}: renew its certificates", expiry.strftime("%F")))
}

async fn serves(run: &Run, node: &Node) -> Result<()> {
    api::ready(&run.api_server(node).await?).await
}

/// Whether the cluster, which the plan took to be down, has an API server that is ready.
async fn is_back(run: &Run) -> bool {
    let asks = run.control_plane().filter(|node| node.is_active()).map(|node| serves(run, node));
    futures::future::join_all(asks.collect::<Vec<_>>()).await.iter().any(Result::is_ok)
}

/// Starts what has stopped and makes what is missing, from the node's own record where it has one.
pub(super) async fn start(run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
    let (undoes, renews, broken) =
        (node.is_pending(Pending::Update), expired(node).is_some(), run.broken_manifests(node));
    if !undoes && !renews && node.facts().runs("kubelet.service") {
        // It may be starting by itself, or only be waiting for the others.
        step.waiting("its control plane, which may come back by itself");
        let _ = wait::retry(OUTAGE, || serves(run, node)).await;
    }
    let stops_pods = undoes || renews || !broken.is_empty();
    let _turn = if stops_pods && run.state == ClusterState::Running { Some(run.restart.lock().await) } else { None };
    match run.state {
        // What would stop a pod is left to the next plan, which takes one node at a time.
        ClusterState::Down if serves(run, node).await.is_ok() || (stops_pods && is_back(run).await) => {
            return Ok(Outcome::Unchanged);
        }
        ClusterState::Down => {}
        _ if stops_pods => quorum::allows_restart(run, node, step).await?,
        _ => {}
    }
    let now = run.state_now(node).await?;
    if let Some(file) = broken.iter().find(|file| now.checksum(file.path) != node.facts().checksum(file.path)) {
        return Err(crate::actions::outdated(format!("{} has changed since the plan was made", file.path)));
    }
    // A kubelet may have backed off from a pod for five minutes, and it registers its Node only when it starts.
    let is_stuck = !PODS.iter().all(|pod| now.has_process(pod))
        || (run.state == ClusterState::Running && !is_tended(run, node).await?);
    let restarts_kubelet = now.runs("kubelet.service") && is_stuck;

    let mut settings = node
        .applied(Component::ControlPlane)
        .map_or_else(|| run.current.clone(), |it| run.current.with_control_plane_part(&it.settings));
    if let Some(version) = node.newest_version(Component::ControlPlane).max(settings.version()) {
        settings = settings.with_version(&version);
    }
    let flags = [undoes, renews, node.facts().kubelet_certificate_expired(), restarts_kubelet];
    let flags = flags.map(|set| if set { "yes" } else { "" });
    let args: Vec<&str> = flags.into_iter().chain(broken.iter().map(|file| file.path)).collect();
    step.waiting("its control plane to start");
    run.phases(node, step, &settings, "start", phases!("rollout/pods.sh", "join/start.sh"), &args).await?;
    crash_loop::watching(&node.ssh, run.api_ready(node, step)).await?;
    if undoes {
        rollback::forget_previous(node).await?;
    }
    Ok(Outcome::Changed)
}

#[async_trait]
impl Action for Revive {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let undo = node
            .is_pending(Pending::Update)
            .then(|| "restore the files from before the change that was cut short".to_owned());
        let broken = cluster.broken_manifests(node);
        let edits = broken.iter().copied().flat_map(component::edit_lines);
        let details: Vec<String> = undo.into_iter().chain(expired(node)).chain(edits).collect();
        let change = match details[..] {
            [] => Change::new("start what has stopped of its control plane, and wait for a quorum"),
            _ => Change::new("mend and restart its control plane, and wait for a quorum").with_outage(true),
        };
        (node.action == NodeAction::Repair)
            .then(|| Change { destructive: !broken.is_empty(), ..change }.with_details(details))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        start(run, node, step).await
    }
}
