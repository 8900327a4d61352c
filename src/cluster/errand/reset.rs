//! `reset`: wipes the whole cluster, or takes some nodes out of it and wipes those.

use serde::{Deserialize, Serialize};

use crate::cluster::course::refuse_all;
use crate::cluster::node::{Course, Node, Role, Standing};
use crate::cluster::world::{Phase, World};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reset {
    /// Empty for the whole cluster.
    nodes: Vec<String>,
    /// Of the cluster that was confirmed, so that `resume` never wipes one that has been built since.
    ca_hash: Option<String>,
}

impl Reset {
    pub(crate) fn new(nodes: Vec<String>) -> Self {
        Self { nodes, ca_hash: None }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.nodes.is_empty()
    }

    /// For this run the named nodes are absent. It comes before the observation, which treats those differently.
    pub(crate) fn narrow(&self, world: &mut World) -> Result<()> {
        for name in &self.nodes {
            let node = world.nodes.iter_mut().find(|node| node.name == *name && node.role != Role::Balancer);
            node.ok_or_else(|| Error::usage(format!("the inventory has no node {name:?}")))?.absent = true;
        }
        world.pools.retain(|pool| pool.builtin.as_ref().is_none_or(|(_, host)| !self.nodes.contains(host)));
        Ok(())
    }

    /// Returns whether the nodes must leave a running cluster first.
    pub(crate) fn decide(&mut self, world: &mut World) -> Result<bool> {
        world.admit_hosts()?;
        if self.ca_hash.is_some() && world.ca_hash.is_some() && self.ca_hash != world.ca_hash {
            return Err(Error::refused("these hosts now hold another cluster than the one whose reset was confirmed")
                .with_fix("to wipe this one too, run `keelson reset` again"));
        }
        self.ca_hash = self.ca_hash.take().or(world.ca_hash.clone());
        if self.is_whole() {
            world.errand = super::Errand::Reset;
            world.nodes.iter_mut().filter(|node| node.is_usable()).for_each(|node| node.course = Course::Stay);
            return Ok(false);
        }
        world.refuse_half_restore()?;
        let named = |node: &Node| self.nodes.contains(&node.name);
        refuse_all(world.nodes.iter().filter(|node| named(node)).filter_map(|node| obstacle(world, node)))?;
        let running = world.phase == Phase::Running;
        let stays = |node: &Node| !node.absent && node.standing == Standing::Member;
        if running && !world.control_plane().any(|node| stays(node) && node.api_ready) {
            return Err(Error::refused("that would leave no working control-plane node")
                .with_fix("to wipe the whole cluster, leave --node out"));
        }
        let balances = |node: &Node| node.runs_balancer && node.is_usable();
        if running
            && world.nodes.iter().any(|node| named(node) && balances(node))
            && !world.nodes.iter().any(|node| !node.absent && balances(node))
        {
            return Err(Error::refused("that would leave the built-in balancer with no host")
                .with_fix("to wipe the whole cluster, leave --node out"));
        }
        for node in &mut world.nodes {
            node.stale = running && named(node);
            node.course = match running {
                true if named(node) => Course::Leave,
                true if stays(node) => Course::Stay,
                false if named(node) && node.is_usable() => Course::Stay,
                _ => Course::Skip,
            };
        }
        world.count_courses();
        if running {
            world.admit_membership()?;
            world.nodes.iter().filter(|node| named(node)).try_for_each(|node| world.admit_loss_of_key(node))?;
            world.admit_balancers()?;
        }
        Ok(running)
    }
}

fn obstacle(world: &World, node: &Node) -> Option<Error> {
    let name = &node.name;
    let reports_from = node.object.as_ref().filter(|object| !object.lost).map_or(&[][..], |object| &object.addresses);
    match &node.standing {
        Standing::Foreign(error) => Some(error.clone()),
        _ if node.trouble.is_none()
            && !reports_from.is_empty()
            && !reports_from.iter().any(|it| node.addresses.contains(it)) =>
        {
            let error = Error::refused(format!(
                "{name} is running at {}, and its `host` leads to another machine",
                reports_from[0]
            ));
            Some(error.with_fix("correct its `host` in the inventory"))
        }
        // A host that answers and is not the node's any more has been wiped already, unless its member is alive elsewhere.
        Standing::Unreachable if node.trouble.is_some() || node.etcd_member.as_ref().is_some_and(|it| it.alive) => {
            let error = Error::refused(format!("the host of {name} cannot be reached, or is no longer this node's"))
                .with_fix("to take the node out of the cluster without wiping it, mark it `state: absent` and apply");
            Some(node.trouble.iter().fold(error, Error::with_seen))
        }
        _ if world.phase == Phase::Dark && node.facts().has_etcd_data() => {
            let error = Error::refused(format!("{name} holds etcd's data, and the cluster is down"));
            Some(
                error.with_fix("start it with `keelson apply`, use `keelson etcd restore`, or reset the whole cluster"),
            )
        }
        _ => None,
    }
}
