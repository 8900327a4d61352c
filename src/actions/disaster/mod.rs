//! Backup, restore and reset.

mod restore;
mod retention;
mod snapshot;
mod stage;
mod wipe;

pub(super) const ACTIONS: super::Actions = &[
    ("back-up", &snapshot::ToOperator),
    ("snapshot-before-upgrade", &snapshot::BeforeUpgrade),
    ("prune-snapshots", &retention::Prune),
    ("move-snapshot", &retention::Move),
    ("stage-snapshot", &stage::Stage),
    ("begin-restore", &restore::Begin),
    ("wipe-for-restore", &restore::Wipe),
    ("start-from-snapshot", &restore::Start),
    ("wipe-node", &wipe::Member),
    ("wipe-balancer", &wipe::BalancerHost),
];
