//! Which nodes `lb drain` keeps out of rotation, by their hosts' records and the state folder's.

use super::Live;
use crate::error::Result;
use crate::host::records::Pending;
use crate::model::cluster::Cluster;
use crate::model::node::Node;
use crate::state::manual_drains::{Order, Orders};

fn is_drained(cluster: &Cluster, node: &Node, order: Option<&Order>) -> bool {
    let on_host = node.pending(Pending::ManualDrain).filter(|_| cluster.can_record(node));
    match (order, on_host) {
        (None, _) => on_host.is_some(),
        (Some(order), Some(work)) => order.held || order.on_host || order.since < work.since,
        // Another machine has ended the drain, unless the record went with a reinstalled host.
        (Some(order), None) if order.on_host && cluster.can_record(node) => {
            order.held && !node.is_marked() && !cluster.pools.iter().any(|pool| pool.enables(&node.name) == Some(true))
        }
        (Some(order), None) => order.held,
    }
}

impl Live {
    /// Hosts and balancers have been looked at.
    pub(crate) fn observe_manual_drains(&mut self) -> Result<()> {
        let orders = Orders::read(&self.workspace.state_dir)?;
        for index in 0..self.control_plane().count() {
            let node = &self.nodes[index];
            let drained = is_drained(self, node, orders.nodes.get(&node.name));
            self.nodes[index].observed_mut().manually_drained = drained;
        }
        Ok(())
    }
}
