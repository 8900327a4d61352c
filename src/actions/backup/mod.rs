//! Backups, and the snapshot from before an upgrade.

mod retention;
mod snapshot;

pub(super) const ACTIONS: super::Actions = &[
    ("back-up", &snapshot::ToOperator),
    ("snapshot-before-upgrade", &snapshot::BeforeUpgrade),
    ("prune-snapshots", &retention::Prune),
    ("move-snapshot", &retention::Move),
];
