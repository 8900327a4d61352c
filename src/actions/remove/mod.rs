//! Taking nodes out of the cluster, and wiping their hosts.

mod delete_node;
mod etcd_member;
pub(super) mod reset;
mod stop;
mod wipe;

pub(super) const ACTIONS: super::Actions = &[
    ("stop-api-server", &stop::Stop),
    ("etcd-remove", &etcd_member::Remove),
    ("reset-host", &reset::Reset),
    ("delete-node", &delete_node::DeleteNode),
    ("wipe-node", &wipe::Member),
    ("wipe-balancer", &wipe::BalancerHost),
];
