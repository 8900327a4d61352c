//! Replacing a cluster's data with a backup's.

mod replace;
mod stage;

pub(super) const ACTIONS: super::Actions = &[
    ("stage-snapshot", &stage::Stage),
    ("begin-restore", &replace::Begin),
    ("wipe-for-restore", &replace::Wipe),
    ("start-from-snapshot", &replace::Start),
];
