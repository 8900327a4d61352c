//! Holds the networks of an OpenShift install-config.yaml against the hosts' real addresses.

use std::io::Read;
use std::path::Path;

use ipnet::IpNet;
use serde_json::Value;

use super::ranges::{links, overlap, shared_subnet};
use super::{Report, observed};
use crate::diagnose::finding::Finding;
use crate::encoding;
use crate::error::{Error, Result};
use crate::model::cluster::Cluster;
use crate::model::node::Node;

const LARGEST: u64 = 4 << 20;
const MACHINES: &str = "networking.machineNetwork";

pub(crate) struct Networks {
    machines: Declared,
    inner: [Declared; 2],
}

struct Declared {
    key: &'static str,
    ranges: Vec<IpNet>,
    /// The file leaves it out, so OpenShift's default applies.
    implied: bool,
}

impl std::fmt::Display for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges: Vec<String> = self.ranges.iter().map(IpNet::to_string).collect();
        write!(
            f,
            "{} ({}{})",
            self.key,
            ranges.join(", "),
            if self.implied { ", the default when it is left out" } else { "" }
        )
    }
}

impl Networks {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read =
            std::fs::File::open(path).and_then(|file| encoding::decoded(file).take(LARGEST).read_to_string(&mut text));
        let networks = read.map_err(Error::usage).and_then(|_| Self::parse(&text));
        networks.map_err(|error| match error.within(format_args!("cannot read {}", path.display())) {
            error if error.fix.is_some() => error,
            error => error.with_fix("give a copy of install-config.yaml from before the installer consumed it"),
        })
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        // The parser's own message quotes the file, which holds a pull secret.
        let file: Value = serde_saphyr::from_str(text).map_err(|error| {
            Error::usage(format!(
                "it is not valid YAML{}",
                error.location().map(|it| format!(" at line {}", it.line())).unwrap_or_default()
            ))
        })?;
        if ["baseDomain", "networking", "platform"].iter().all(|key| file[key].is_null()) {
            return Err(Error::usage("it has no baseDomain, networking or platform"));
        }
        let declared = |key: &'static str, former: &str, default: &str| {
            let networking = &file["networking"];
            let given = [&networking[key.trim_start_matches("networking.")], &networking[former]];
            let entries: Vec<&Value> = match given.into_iter().find(|it| !it.is_null()) {
                Some(Value::Array(entries)) => entries.iter().collect(),
                other => other.into_iter().collect(),
            };
            let range = |entry: &&Value| {
                let range = entry.get("cidr").unwrap_or(entry).as_str().and_then(|text| text.parse().ok());
                range.ok_or_else(|| {
                    Error::usage(format!("{key} has an entry that is not a range")).with_fix("write it as 192.0.2.0/24")
                })
            };
            let ranges = if entries.is_empty() {
                default.parse().into_iter().collect()
            } else {
                entries.iter().map(range).collect::<Result<_>>()?
            };
            Ok::<_, Error>(Declared { key, ranges, implied: entries.is_empty() })
        };
        Ok(Self {
            machines: declared(MACHINES, "machineCIDR", "10.0.0.0/16")?,
            inner: [
                declared("networking.clusterNetwork", "clusterNetworks", "10.128.0.0/14")?,
                declared("networking.serviceNetwork", "serviceCIDR", "172.30.0.0/16")?,
            ],
        })
    }

    pub(crate) fn judge(&self, cluster: &Cluster, ignored: &[String]) -> Report {
        let nodes: Vec<&Node> = cluster.nodes.iter().filter(|node| !node.absent && node.config.is_some()).collect();
        let hosts: Vec<_> = nodes.iter().filter_map(|node| node.seen.as_ref()).collect();
        let fix = match shared_subnet(&hosts, self.machines.ranges[0].addr().is_ipv4()) {
            Some(subnet) => format!("The hosts share {subnet}. Put that in `{MACHINES}`."),
            None => format!("List the subnets of the hosts in `{MACHINES}`."),
        };
        let clash = |text: String| {
            Finding::error("cidr-overlap", text)
                .with_fix("Choose clusterNetwork and serviceNetwork outside every network in use.")
        };
        let mut found: Vec<Finding> = nodes.iter().filter_map(|node| observed::access(node)).collect();
        for (node, facts) in nodes.iter().filter_map(|node| Some((&node.name, node.seen.as_ref()?))) {
            if !links(facts).any(|(_, net)| self.machines.ranges.iter().any(|range| range.contains(&net.addr()))) {
                let own: Vec<String> = links(facts).map(|(_, net)| net.to_string()).collect();
                let text = format!("it has {}, and no address in {}", own.join(", "), self.machines);
                found.push(Finding::error("node-network-mismatch", text).with_fix(&fix).on(node));
            }
            for inner in &self.inner {
                let used = links(facts).find(|(_, net)| inner.ranges.iter().any(|range| overlap(range, net)));
                found.extend(used.map(|(name, net)| clash(format!("{inner} overlaps {net} on {name}")).on(node)));
            }
        }
        let [pods, services] = &self.inner;
        for (a, b) in [(pods, &self.machines), (services, &self.machines), (pods, services)] {
            if a.ranges.iter().any(|one| b.ranges.iter().any(|other| overlap(one, other))) {
                found.push(clash(format!("{a} overlaps {b}")));
            }
        }
        Report::new(found, ignored, Default::default())
    }
}
