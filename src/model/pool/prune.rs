//! Which members may leave a pool: none that leads to a node of the inventory, and never the last healthy one.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Pool, serves};
use crate::balancer::{Destination, Health, Member, same_host};
use crate::error::{Error, Result};
use crate::model::cluster::Cluster;
use crate::model::node::{Node, Role};

/// Where the members lead, and the means to tell whether that is a node.
#[derive(Clone, Default)]
pub(crate) struct Leads {
    pub(crate) members: Vec<Destination>,
    /// The addresses of each control-plane `host` that is a DNS name.
    pub(crate) hosts: BTreeMap<String, Vec<IpAddr>>,
}

impl Leads {
    pub(crate) fn new(nodes: &[Node]) -> Self {
        let hosts = nodes.iter().filter(|node| node.is_control_plane() && node.host.contains('.'));
        Self { members: Vec::new(), hosts: hosts.map(|node| (node.host.clone(), Vec::new())).collect() }
    }

    pub(crate) fn node_behind<'a>(&self, cluster: &'a Cluster, id: &str) -> Option<&'a Node> {
        let member = self.members.iter().find(|member| member.id == id)?;
        let mut nodes = cluster.nodes.iter().filter(|node| !node.absent && node.role != Role::Balancer);
        nodes.find(|node| self.may_lead_to(member, node))
    }

    fn may_lead_to(&self, member: &Destination, node: &Node) -> bool {
        let has = |address: &IpAddr| {
            node.addresses.contains(address)
                || node.shows(|facts| facts.has_address(*address) || facts.resolve(&node.host).contains(address))
                || self.hosts.get(&node.host).is_some_and(|found| found.contains(address))
        };
        let names = [Some(node.name.as_str()), Some(node.host.as_str()).filter(|it| it.parse::<IpAddr>().is_err())];
        let named = member.names.iter().any(|name| names.iter().flatten().any(|own| same_host(name, own)));
        // Only the host's own list of addresses shows that a member with its name points at another machine.
        let points_elsewhere = node.seen.is_some() && !member.addresses.is_empty();
        member.addresses.iter().any(has) || (named && !points_elsewhere)
    }
}

impl Pool {
    /// The node that a member may serve under another name or address than the one that the driver matches.
    pub(crate) fn node_behind<'a>(&self, cluster: &'a Cluster, member: &Member) -> Option<&'a Node> {
        self.leads.node_behind(cluster, &member.id)
    }

    /// The members that `--prune` removes.
    pub(crate) fn prunable<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Member> {
        self.unknown_members().filter(|member| self.node_behind(cluster, member).is_none())
    }

    /// Refuses if those that are `leaving` include the last member that may be healthy.
    /// `unready` says of a node's name whether its API server is known not to be ready.
    pub(crate) fn spare(
        &self,
        members: &[Member],
        leaving: impl Fn(&Member) -> bool,
        unready: impl Fn(&String) -> bool,
    ) -> Result<()> {
        let is_down = |member: &Member| member.node.as_ref().is_some_and(&unready);
        let may_serve = |member: &&Member| member.enabled && member.health != Health::Unhealthy && !is_down(member);
        let covers = |member: &Member| !leaving(member) && member.node.is_some() && serves(member) && !is_down(member);
        match members.iter().filter(may_serve).find(|member| leaving(member)) {
            Some(last) if !members.iter().any(covers) => {
                let name = last.node.as_ref().unwrap_or(&last.id);
                let error = Error::refused(format!("without {name}, {} would have no healthy node", self.label))
                    .with_fix("first put another control-plane node of the inventory in rotation");
                let state = |member: &Member| {
                    let down = if is_down(member) { "; its API server is not ready" } else { "" };
                    format!("{}: {}{down}", member.node.as_ref().unwrap_or(&member.id), member.detail)
                };
                Err(members.iter().map(state).fold(error, Error::with_seen))
            }
            _ => Ok(()),
        }
    }
}
