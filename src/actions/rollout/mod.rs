//! Changing nodes that are in service, one at a time or in batches.

mod control_plane;
mod cordon;
mod kubelet;
pub(super) mod quorum;
pub(super) mod rollback;
mod upload;

pub(super) const ACTIONS: super::Actions = &[
    ("evict-pods", &cordon::Evict { stale: false }),
    ("evict-stale-pods", &cordon::Evict { stale: true }),
    ("uncordon-node", &cordon::Uncordon),
    ("update-control-plane", &control_plane::Update),
    ("roll-back-control-plane", &rollback::Rollback),
    ("update-kubelet", &kubelet::Update),
    ("upload-settings", &upload::Upload),
];

/// Where an upgrade's binaries wait until the node's turn comes.
pub(super) fn staged(cluster: &crate::model::cluster::Cluster) -> crate::error::Result<String> {
    Ok(format!("{}/bin/{}", crate::host::layout::RECORDS, cluster.version()?))
}

/// As an argument to a script: empty unless the node has staged programs.
fn staged_for(
    cluster: &crate::model::cluster::Cluster,
    node: &crate::model::node::Node,
) -> crate::error::Result<String> {
    if node.needs_programs() { staged(cluster) } else { Ok(String::new()) }
}

/// A line of script that calls the functions of `pods.sh`.
macro_rules! pods_script {
    ($line:literal) => {
        concat!("set -euo pipefail\n", include_str!("../../../remote/rollout/pods.sh"), $line)
    };
}
use pods_script;
