//! Clearing away what is half done, dead or no longer wanted, and taking in what Keelson did not build.

mod adopt;
mod etcd_remove;
mod finish;
mod forget;
mod register;
pub(super) mod reset;
mod revive;
mod stop;
mod tidy;

pub(super) const ACTIONS: super::Actions = &[
    ("tidy-host", &tidy::Tidy),
    ("adopt-cluster", &adopt::Cluster),
    ("adopt-node", &adopt::Member),
    ("stop-api-server", &stop::Stop),
    ("etcd-remove", &etcd_remove::Remove),
    ("reset-host", &reset::Reset),
    ("forget-node", &forget::Forget),
    ("register-nodes", &register::Register),
    ("finish-node", &finish::Finish),
    ("revive-control-plane", &revive::Revive),
];
