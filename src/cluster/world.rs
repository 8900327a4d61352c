//! The inventory together with all that was seen: what a plan is made from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use semver::Version;

use super::access::Access;
use super::etcd::Membership;
use super::kubeadm::Settings;
use super::node::{Course, Node, Role, Standing};
use super::objects::ApiFacts;
use super::pool::Pool;
use super::shared_settings::Comparison;
use crate::artifacts::Store;
use crate::balancer::Target;
use crate::error::{Error, Result};
use crate::inventory::{Cni, Hairpin, Inventory};
use crate::sealed::Sealed;
use crate::ssh::Dialer;

/// An inventory, and the means to reach its hosts.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) inventory: Sealed<Inventory>,
    /// The inventory's folder.
    pub(crate) folder: PathBuf,
    pub(crate) state_dir: PathBuf,
    pub(crate) dialer: Sealed<Dialer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No host holds a cluster's data, apart from one whose init is unfinished.
    Fresh,
    Running,
    /// There is a cluster, but it has no quorum or no ready API server.
    Dark,
}

/// What the operator asked for, beyond the inventory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Intent {
    pub(crate) adopt: bool,
    pub(crate) prune: bool,
}

pub(crate) struct World {
    pub(crate) site: Site,
    pub(crate) inventory: Sealed<Inventory>,
    pub(crate) intent: Intent,
    pub(crate) artifacts: Sealed<Store>,
    pub(crate) errand: super::errand::Errand,
    /// Nothing was dialled, and every host is taken to be blank.
    pub(crate) offline: bool,
    /// Nodes may be restarted or drained on what is seen. So an outage counts only once it has lasted, and pods are listed.
    pub(crate) plans_changes: bool,
    pub(crate) nodes: Vec<Node>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) phase: Phase,
    /// The hash of the cluster's CA, if a host holds it.
    pub(crate) ca_hash: Option<String>,
    /// As in the hosts' marks, or a new one if no host has a mark.
    pub(crate) cluster_id: Option<String>,
    pub(crate) etcd: Option<Membership>,
    pub(crate) api: Option<ApiFacts>,
    /// Why hosts' etcd clusters, or the endpoint, cannot be squared with the inventory.
    pub(crate) ambiguity: Option<Error>,
    /// The shared settings as the inventory has them, and as the cluster does.
    pub(crate) desired: Settings,
    pub(crate) current: Settings,
    pub(crate) comparison: Comparison,
    pub(crate) control_plane_takes_workloads: bool,
    pub(crate) encryption: super::encryption::Encryption,
    pub(super) access: Sealed<Access>,
    /// Worked out once, because each node's steps ask.
    pub(super) totals: Totals,
}

#[derive(Default)]
pub(super) struct Totals {
    pub(super) entering: usize,
    pub(super) leaving: usize,
    pub(super) registering: usize,
    pub(super) by_name: BTreeMap<String, usize>,
    pub(super) drains: std::sync::OnceLock<super::drain::Drains>,
    pub(super) routes: std::sync::OnceLock<super::bridge::Routes>,
}

impl World {
    /// Dials nothing.
    pub(crate) fn new(site: &Site, intent: Intent) -> Result<Self> {
        let nodes = Node::all(&site.inventory, &site.dialer);
        let desired = match &site.inventory.kubernetes {
            Some(version) => {
                Settings::for_new_cluster(&site.inventory, version)?.with_inventory(&site.inventory, version)
            }
            None => Settings::default(),
        };
        let by_name = nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), index)).collect();
        Ok(Self {
            site: site.clone(),
            inventory: site.inventory.clone(),
            intent,
            artifacts: Sealed::new(Store::new(&site.inventory.provision)),
            errand: Default::default(),
            offline: false,
            plans_changes: false,
            cluster_id: None,
            comparison: Comparison::default(),
            pools: Pool::all(site, &nodes)?,
            nodes,
            phase: Phase::Fresh,
            ca_hash: None,
            etcd: None,
            api: None,
            ambiguity: None,
            current: desired.clone(),
            desired,
            control_plane_takes_workloads: false,
            encryption: Default::default(),
            access: Sealed::default(),
            totals: Totals { by_name, ..Totals::default() },
        })
    }

    pub(crate) fn version(&self) -> Result<&Version> {
        self.inventory.kubernetes.as_ref().ok_or_else(|| Error::usage("the inventory has no `kubernetes` version"))
    }

    pub(crate) fn cni(&self) -> Cni {
        self.inventory.network.cni.unwrap_or(Cni::None)
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.totals.by_name.get(name).map(|index| &self.nodes[*index])
    }

    /// Absent ones too.
    pub(crate) fn control_plane(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().take_while(|node| node.is_control_plane())
    }

    /// The control-plane and worker nodes that are to be in the cluster and can be worked on.
    pub(crate) fn active(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_active() && node.role != Role::Balancer)
    }

    /// The node in whose name the steps that concern the whole cluster run.
    pub(crate) fn coordinator(&self) -> Option<&Node> {
        let rank = |node: &&Node| (node.course != Course::Init, !node.api_ready);
        self.control_plane().filter(|node| node.is_active()).min_by_key(rank)
    }

    pub(crate) fn any_entering(&self) -> bool {
        self.totals.entering > 0
    }

    pub(crate) fn any_leaving(&self) -> bool {
        self.totals.leaving > 0
    }

    pub(crate) fn any_registering(&self) -> bool {
        self.totals.registering > 0
    }

    pub(crate) fn port(&self) -> u16 {
        self.inventory.api_server_port
    }

    /// The control-plane nodes that the balancers should hold.
    pub(crate) fn targets(&self) -> Vec<Target> {
        self.control_plane().filter(|node| !node.absent).map(|node| node.target(self.port())).collect()
    }

    /// The worst that a member meets when it dials the endpoint.
    pub(crate) fn hairpin(&self) -> Hairpin {
        self.pools.iter().map(Pool::hairpin).max().unwrap_or_default()
    }

    pub(crate) fn redirects_to_self(&self) -> bool {
        self.inventory.load_balancer.iter().any(|balancer| balancer.self_redirect)
    }

    /// Hosts that the inventory counts on and that did not answer, each with the reason.
    pub(crate) fn unreachable(&self) -> Vec<(&str, &Error)> {
        let nodes = self.nodes.iter().filter(|node| !node.absent && node.standing == Standing::Unreachable);
        let nodes = nodes.filter_map(|node| Some((node.name.as_str(), node.trouble.as_ref()?)));
        let pools = self.pools.iter().filter(|pool| pool.builtin.is_none());
        nodes
            .chain(pools.filter_map(|pool| {
                Some((pool.label.as_str(), pool.trouble.as_ref().filter(|it| it.is_unreachable())?))
            }))
            .collect()
    }
}
