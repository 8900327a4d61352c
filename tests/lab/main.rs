//! Real kubeadm on the lab's hosts. The longer scenarios are in `tests/soak`.

#[path = "../rig/mod.rs"]
mod rig;

mod bootstrap;
mod others;
mod recovery;
mod replacement;
