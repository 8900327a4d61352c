//! Workers that still run pods and must be wiped before they join again. No more go at once than `maxUnavailable` allows.

use std::collections::HashSet;

use ipnet::IpNet;

use super::node::{Course, Node, Role};
use super::world::World;

impl World {
    /// The ranges from which the node's pods have their addresses, where the pod network takes those from the Node.
    pub(crate) fn pod_ranges_in_use(&self, node: &Node) -> Vec<IpNet> {
        let range = |(link, net): &(String, IpNet)| match link.as_str() {
            "cni0" => Some(net.trunc()),
            // It has one address of the range, which is as large as every other Node's.
            "cilium_host" if self.inventory.network.pods.iter().any(|pods| pods.contains(&net.addr())) => {
                let mut others = self.api.as_ref()?.nodes.values().flat_map(|other| &other.pod_ranges);
                let other = others.find(|other| other.addr().is_ipv4() == net.addr().is_ipv4())?;
                Some(IpNet::new(net.addr(), other.prefix_len()).ok()?.trunc())
            }
            _ => None,
        };
        node.facts().interfaces.iter().filter_map(range).collect()
    }

    pub(super) fn decide_wipes(&mut self) {
        let mut taken: HashSet<IpNet> =
            self.api.iter().flat_map(|api| api.nodes.values()).flat_map(|node| node.pod_ranges.clone()).collect();
        let (mut room, mut former_names) = (usize::from(self.inventory.upkeep.max_unavailable), HashSet::new());
        let in_use =
            |node: &Node| if node.is_registering(self.phase) { self.pod_ranges_in_use(node) } else { Vec::new() };
        let ranges: Vec<Vec<IpNet>> = self.nodes.iter().map(in_use).collect();
        for (node, ranges) in self.nodes.iter_mut().zip(ranges).filter(|(node, _)| node.role == Role::Worker) {
            // Its pods would keep addresses that are now another node's.
            if !ranges.into_iter().all(|range| taken.insert(range)) {
                (node.course, node.stale) = (Course::Join, true);
            }
            if node.course == Course::Join && node.stale && node.facts().runs_pods() {
                match room.checked_sub(1) {
                    Some(left) => room = left,
                    None => {
                        node.waits_for_wipe = true;
                        former_names.extend(node.former_name().map(str::to_owned));
                    }
                }
            }
        }
        for node in self.nodes.iter_mut().filter(|node| node.waits_for_wipe || former_names.contains(&node.name)) {
            (node.course, node.stale) = (Course::Skip, false);
        }
    }

    pub(crate) fn waiting_for_wipes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.waits_for_wipe)
    }
}
