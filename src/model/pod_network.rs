//! The `bridge` pod network: the reference plugins on each node, and a route to every other node's pods.

use ipnet::IpNet;
use serde_json::json;

use super::cluster::Cluster;
use super::node::Node;
use crate::clients::nodes::Nodes;
use crate::encoding;
use crate::error::{Error, Result};
use crate::shared::Shared;
use crate::ssh::File;
use crate::template::{self, Syntax};

pub(crate) const CNI_CONFIG: &str = "/etc/cni/net.d/10-keelson.conflist";
pub(crate) const SCRIPT: &str = "/etc/keelson/network/routes.sh";
pub(crate) const UNIT: &str = "keelson-routes.service";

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

/// The same files for every node: each leaves out the route to itself.
pub(crate) struct Routes {
    pub(crate) files: Vec<File>,
    /// Each file's checksum, so that it is not worked out for every node.
    pub(crate) checksums: Vec<String>,
    pub(crate) count: usize,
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
            File::new("/etc/keelson/network/routes", 0o644, table),
            File::new(SCRIPT, 0o755, include_str!("../../remote/network/routes.sh")),
            File::new(
                format!("/etc/systemd/system/{UNIT}"),
                0o644,
                include_str!("../../templates/network/keelson-routes.service"),
            ),
        ];
        Self {
            checksums: files.iter().map(|file| encoding::sha256(&file.content)).collect(),
            files,
            count: routes.len(),
        }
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
