//! The `bridge` pod network: the reference plugins on each node, and a route to every other node's pods.

use ipnet::IpNet;
use serde_json::json;

use super::cluster::Cluster;
use super::node::{Node, NodeState};
use crate::clients::nodes::Nodes;
use crate::encoding;
use crate::error::{Error, Result};
use crate::host::facts::HostFacts;
use crate::inventory::Cni;
use crate::shared::Shared;
use crate::ssh::File;
use crate::template::{self, Syntax};

pub(crate) const CNI_CONFIG: &str = "/etc/cni/net.d/10-keelson.conflist";
pub(crate) const SCRIPT: &str = "/etc/keelson/network/routes.sh";
pub(crate) const UNIT: &str = "keelson-routes.service";
pub(crate) const UNIT_FILE: &str = "/etc/systemd/system/keelson-routes.service";
const TABLE: &str = "/etc/keelson/network/routes";
pub(crate) const ROUTES_MISSING: &str = "pod-routes-missing";

pub(crate) fn cni_config(ranges: &[IpNet], mtu: u32) -> Result<File> {
    let values =
        json!({"mtu": mtu, "ranges": ranges.iter().map(|range| json!([{"subnet": range}])).collect::<Vec<_>>()});
    let text = template::render(
        "bridge.conflist",
        include_str!("../../templates/network/bridge.conflist"),
        Syntax::Yaml,
        &values,
    )?;
    Ok(File::new(CNI_CONFIG, 0o644, text))
}

/// The unit that lays a node's routes again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keeper {
    Running,
    /// Or not installed.
    Stopped,
    /// It or its script is not the one that a new node gets, and may run only at boot.
    Different,
}

/// The same files for every node: each leaves out the route to itself.
pub(crate) struct Routes {
    pub(crate) files: Vec<File>,
    /// Each file's checksum, so that it is not worked out for every node.
    checksums: Vec<String>,
    count: usize,
}

impl Routes {
    pub(crate) fn new(pods: &[IpNet], nodes: &Nodes) -> Self {
        let mut table = "# Written by Keelson, version 1.\n".to_owned();
        table.extend(pods.iter().map(|range| format!("pods {range}\n")));
        let routes: Vec<String> = nodes
            .values()
            .flat_map(|node| {
                node.pod_ranges.iter().filter_map(|range| {
                    let gateway = node.addresses.iter().find(|address| address.is_ipv4() == range.addr().is_ipv4())?;
                    Some(format!("route {range} {gateway}\n"))
                })
            })
            .collect();
        table.extend(routes.iter().map(String::as_str));
        let files = vec![
            File::new(TABLE, 0o644, table),
            File::new(SCRIPT, 0o755, include_str!("../../remote/network/routes.sh")),
            File::new(UNIT_FILE, 0o644, include_str!("../../templates/network/keelson-routes.service")),
        ];
        Self {
            checksums: files.iter().map(|file| encoding::sha256(&file.content)).collect(),
            files,
            count: routes.len(),
        }
    }

    fn is_written(&self, facts: &HostFacts, path: &str) -> bool {
        let mut files = self.files.iter().zip(&self.checksums);
        files.any(|(file, checksum)| file.path == path && facts.checksum(path) == Some(checksum))
    }

    /// How many the node has had, or should have, and lacks now.
    pub(crate) fn missing_on(&self, node: &Node) -> usize {
        let Some((facts, object)) = node.facts().zip(node.object.as_ref()) else { return 0 };
        self.count.saturating_sub(facts.network.pod_routes + object.pod_ranges.len())
    }

    pub(crate) fn keeper_on(&self, facts: &HostFacts) -> Keeper {
        match [SCRIPT, UNIT_FILE].map(|path| facts.checksum(path).map(|_| self.is_written(facts, path))) {
            [Some(true), Some(true)] if facts.runs(UNIT) => Keeper::Running,
            [Some(false), Some(_)] | [Some(_), Some(false)] => Keeper::Different,
            _ => Keeper::Stopped,
        }
    }

    pub(crate) fn are_laid_on(&self, node: &Node) -> bool {
        node.object.is_some() && node.shows(|facts| self.is_written(facts, TABLE)) && self.missing_on(node) == 0
    }
}

impl Cluster {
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
        node.facts().iter().flat_map(|facts| &facts.interfaces).filter_map(range).collect()
    }

    /// The members of a cluster with the `bridge` network.
    pub(crate) fn routed_members(&self) -> impl Iterator<Item = &Node> {
        let nodes = if self.cni() == Cni::Bridge && self.api.is_some() { &self.nodes[..] } else { &[] };
        nodes.iter().filter(|node| node.state == NodeState::Member && !node.absent && node.is_usable())
    }

    /// What to say of a member that cannot reach all pods.
    pub(crate) fn missing_routes(&self, node: &Node) -> Option<String> {
        let missing = self.routes().missing_on(node);
        (missing > 0).then(|| format!("{} lacks {missing} of its routes to other nodes' pods", node.name))
    }

    /// The routes to the Nodes that were seen.
    pub(crate) fn routes(&self) -> &Routes {
        self.totals.routes.get_or_init(|| {
            Shared::new(Routes::new(
                &self.inventory.network.pods,
                self.api.as_ref().map_or(&Nodes::new(), |api| &api.nodes),
            ))
        })
    }
}

pub(crate) fn switch(found: &str, wanted: &str) -> Error {
    Error::refused(format!("the cluster's pod network is {found}, and cannot be changed to {wanted} in place"))
        .with_fix(format!("set network.cni to {found}, or to none if you manage the network yourself"))
}
