//! Stopping a control-plane node without etcd or its clients noticing.

use super::pause;
use crate::actions::balancer::withdraw;
use crate::actions::prelude::*;
use crate::cluster::etcd::Membership;
use crate::cluster::wait;

const PATIENCE: Duration = Duration::from_secs(60);
const STOP: &str = concat!(
    "set -euo pipefail\n",
    include_str!("../../../templates/rollout/pods.sh"),
    include_str!("../../../templates/rollout/stop.sh")
);

/// A static pod's id is a hash of the kubelet's own types, so a kubelet of another minor replaces every static pod.
pub(super) fn kubelet_restarts_pods(world: &World, node: &Node) -> bool {
    let from = node.kubelet_update.as_ref().and_then(|update| update.from.as_ref());
    node.is_control_plane() && from.zip(world.version().ok()).is_some_and(|(from, to)| from.minor != to.minor)
}

fn restarts_etcd(world: &World, node: &Node) -> bool {
    node.control_plane_update.as_ref().is_some_and(|update| update.restarts_etcd) || kubelet_restarts_pods(world, node)
}

/// What the plan says of a step that restarts the node's control plane.
pub(super) fn outage_notice(world: &World, node: &Node) -> &'static str {
    let outage = withdraw::is_outage(world, node) || (restarts_etcd(world, node) && is_outage(world));
    if outage { ". Outage: the API is down meanwhile" } else { "" }
}

/// With fewer than three voters, etcd has no quorum while any of them restarts. The plan shows that as an outage.
fn is_outage(world: &World) -> bool {
    let stays = |id: u64| {
        world
            .control_plane()
            .all(|node| node.etcd_member.as_ref().is_none_or(|it| it.id != id) || !(node.stale || node.absent))
    };
    let kept = world.etcd.iter().flat_map(Membership::voters).filter(|member| stays(member.id)).count();
    kept + world.control_plane().filter(|node| node.is_entering()).count() < 3
}

async fn allows(run: &Run, node: &Node, step: &StepContext, survives: fn(&Membership, u64) -> bool) -> Result<()> {
    wait::until(step, "enough healthy etcd members to spare this one", PATIENCE, || async {
        let (_, membership) = run.survivor(None).await?;
        let spared = membership.find(&node.name, None).is_none_or(|member| survives(&membership, member.id));
        if spared { Ok(()) } else { wait::not_yet(membership.summary()) }
    })
    .await
}

pub(in crate::actions) async fn allows_restart(run: &Run, node: &Node, step: &StepContext) -> Result<()> {
    let restarts = restarts_etcd(run, node);
    if restarts && !is_outage(run) { allows(run, node, step, Membership::survives_restart_of).await } else { Ok(()) }
}

pub(in crate::actions) async fn allows_removal(run: &Run, node: &Node, step: &StepContext) -> Result<()> {
    allows(run, node, step, Membership::survives_removal_of).await
}

/// Has another voter lead, if this node does.
async fn hand_over_leadership(run: &Run, node: &Node, step: &StepContext) -> Result<()> {
    let etcd = run.etcd_on(node).await?;
    wait::until(step, "another etcd member to lead", PATIENCE, || async {
        // A member that does not answer does not lead for long.
        let Some(status) = etcd.status().await.ok().filter(|status| status.leader == status.id) else { return Ok(()) };
        let membership = etcd.membership().await?;
        // Rollouts go in the inventory's order, so the earliest other node is the likeliest to be done.
        let heirs = run.control_plane().filter(|other| other.is_active() && other.name != node.name);
        let heir = heirs
            .filter_map(|other| membership.voters().find(|member| member.name == other.name && member.alive))
            .next();
        let Some(heir) = heir.filter(|heir| heir.id != status.id) else { return Ok(()) };
        let _paused = pause::api_servers(run).await;
        // This read ends after the writes that were under way.
        etcd.list(true).await?;
        etcd.hand_over_to(heir.id).await.map_err(|error| error.with_kind(crate::error::Kind::Unreachable))
    })
    .await
}

/// Whether the node's manifests and certificates are copied for a rollback before it stops.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::actions) enum Previous {
    Kept,
    NotKept,
}

/// Draining leaves kept-alive connections in place. Stopping the API server ends them in good order,
/// and only then are the balancer's closed.
pub(in crate::actions) async fn stop_api_server(
    run: &Run,
    node: &Node,
    step: &StepContext,
    files: Previous,
) -> Result<()> {
    if node.control_plane_update.is_none() || restarts_etcd(run, node) {
        hand_over_leadership(run, node, step).await?;
    }
    run.still_locked()?;
    node.ssh.write(&[Owed::Update.file(&[])]).await?;
    step.waiting("its API server to stop");
    run.job(node, step, "stop", STOP, &[if files == Previous::Kept { "keep" } else { "" }]).await?;
    withdraw::close_connections(run, node).await
}
