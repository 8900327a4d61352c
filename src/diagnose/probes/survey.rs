//! What the checks read on a host, in one round trip.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;

use super::{Scope, bounded};
use crate::clients::cri::{self, Runtime};
use crate::diagnose::finding::Finding;
use crate::error::{Error, Result};
use crate::host::scripts;
use crate::host::sections::Sections;
use crate::inventory::CONTAINERD_SOCKET;
use crate::model::cluster::Cluster;
use crate::model::node::Node;
use crate::model::node_config::kubelet_part;

/// By node.
pub(in crate::diagnose) type Surveys = BTreeMap<String, Survey>;

pub(in crate::diagnose) struct Survey {
    pub(in crate::diagnose) text: String,
    pub(super) sections: Sections,
    /// The least and the most seconds by which its clock can be ahead of this machine's.
    pub(super) clock: Option<(f64, f64)>,
    /// `None` if it was not asked.
    pub(super) runtime: Option<Runtime>,
}

pub(super) struct Listener<'a> {
    /// `None` for every address.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) owner: &'a str,
}

impl Survey {
    /// `sent` and `received` are this machine's times around the script, in seconds.
    pub(super) fn parse(text: String, sent: f64, received: f64) -> Result<Self> {
        let mut survey = Self { sections: Sections::parse(&text), text, clock: None, runtime: None };
        survey.value("end").ok_or_else(|| Error::failed("the script that surveys it did not finish"))?;
        let least = survey.number::<f64>("clock-after").map(|after| after - received);
        survey.clock = least.zip(survey.number::<f64>("clock-before").map(|before| before - sent));
        Ok(survey)
    }

    pub(super) fn value(&self, section: &str) -> Option<&str> {
        self.sections.get(section).map(str::trim)
    }

    /// The first word of the section that is a number.
    pub(super) fn number<T: std::str::FromStr>(&self, section: &str) -> Option<T> {
        self.value(section)?.split_whitespace().find_map(|word| word.parse().ok())
    }

    pub(super) fn has(&self, thing: &str) -> bool {
        self.sections.has_line("present", thing)
    }

    pub(super) fn listeners(&self) -> impl Iterator<Item = Listener<'_>> {
        self.sections.lines("listeners").filter_map(|line| {
            let (address, port) = line.split_whitespace().nth(3)?.rsplit_once(':')?;
            let address = address.split('%').next()?.trim_matches(['[', ']']).parse::<IpAddr>().ok();
            Some(Listener {
                address: address.map(|it| it.to_canonical()).filter(|it| !it.is_unspecified()),
                port: port.parse().ok()?,
                owner: line.split('"').nth(1).unwrap_or("an unknown program"),
            })
        })
    }

    pub(super) fn listens_on(&self, port: u16) -> bool {
        self.listeners().any(|listener| listener.port == port)
    }

    pub(super) fn resolvers(&self) -> impl Iterator<Item = IpAddr> {
        let lines = self.sections.lines("resolvers");
        lines.filter_map(|line| line.trim().strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok())
    }
}

/// The surveys, and a finding for each that failed.
pub(super) async fn gather<'a>(scope: Scope<'a>, nodes: Vec<&'a Node>) -> (Surveys, Vec<Finding>) {
    let work = nodes.iter().map(|node| survey(scope.cluster, node, scope.is_new(node), scope.covers(node)).boxed());
    let results = bounded(work.collect()).await;
    let (mut surveys, mut failures) = (Surveys::new(), Vec::new());
    for (node, result) in nodes.iter().zip(results) {
        match result {
            Ok(survey) => drop(surveys.insert(node.name.clone(), survey)),
            Err(error) => {
                let finding = Finding::from_error(&error.within("the host was not tested"), "probe-not-run");
                failures.push(if scope.covers(node) { finding } else { finding.softened() }.on(&node.name));
            }
        }
    }
    (surveys, failures)
}

async fn survey(cluster: &Cluster, node: &Node, new: bool, with_runtime: bool) -> Result<Survey> {
    let etcd_data = node.is_control_plane().then(|| cluster.desired.etcd_data_dir());
    // The kubelet takes an empty name to mean that pods inherit nothing.
    let kubelet = node.kubelet_from(&cluster.current);
    let resolv_conf = kubelet["resolvConf"].as_str().map(|file| if file.is_empty() { "/dev/null" } else { file });
    let known =
        ["kubeadm", "kubelet"].into_iter().filter(|name| node.shows(|it| it.software.version_line(name).is_some()));
    let command = scripts::Survey { new, etcd_data, resolv_conf, known: known.collect() }.command();
    let now = || Timestamp::now().as_duration().as_secs_f64();
    let reading = async {
        let sent = now();
        let output = node.ssh.run(command.deadline(Duration::from_secs(60))).await?;
        Survey::parse(output.stdout, sent, now())
    };
    let asking = async { if with_runtime { Some(runtime(cluster, node).await) } else { None } };
    let (survey, runtime) = tokio::join!(reading, asking);
    Ok(Survey { runtime, ..survey? })
}

async fn runtime(cluster: &Cluster, node: &Node) -> Runtime {
    let settings = kubelet_part(cluster, node, &cluster.current, true);
    if let Some(socket) = settings["criSocket"].as_str() {
        return cri::ask(&node.ssh, socket.trim_start_matches("unix://")).await;
    }
    // The flags of a kubelet that Keelson did not set up need not name its runtime.
    let usual = cri::ask(&node.ssh, CONTAINERD_SOCKET).await;
    if !matches!(usual, Runtime::Answers(_)) {
        for socket in ["/run/crio/crio.sock", "/run/cri-dockerd.sock"] {
            if let found @ Runtime::Answers(_) = cri::ask(&node.ssh, socket).await {
                return found;
            }
        }
    }
    usual
}
