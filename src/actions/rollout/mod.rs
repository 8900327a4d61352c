//! Changing nodes that are in service, one at a time or in batches.

mod control_plane;
mod cordon;
mod kubelet;
mod pause;
pub(super) mod quorum;
pub(super) mod rollback;
#[cfg(test)]
mod tests;
mod upload;

pub(super) const ACTIONS: super::Actions = &[
    ("evict-pods", &cordon::Evict),
    ("uncordon-node", &cordon::Uncordon),
    ("update-control-plane", &control_plane::Update),
    ("roll-back-control-plane", &rollback::Rollback),
    ("update-kubelet", &kubelet::Update),
    ("upload-settings", &upload::Upload),
];

/// Where an upgrade's binaries wait until the node's turn comes.
pub(super) fn staged(world: &crate::cluster::world::World) -> crate::error::Result<String> {
    Ok(format!("{}/bin/{}", crate::cluster::layout::RECORDS, world.version()?))
}
