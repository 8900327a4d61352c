//! Taking nodes out of the cluster, and wiping their hosts.

mod etcd_member;
mod forget;
pub(super) mod reset;
mod stop;
mod wipe;

pub(super) const ACTIONS: super::Actions = &[
    ("stop-api-server", &stop::Stop),
    ("etcd-remove", &etcd_member::Remove),
    ("reset-host", &reset::Reset),
    ("forget-node", &forget::Forget),
    ("wipe-node", &wipe::Member),
    ("wipe-balancer", &wipe::BalancerHost),
];
