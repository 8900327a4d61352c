//! What one round trip tells about a host.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;

use super::layout;
use super::records::Records;
use crate::error::Result;
use crate::ssh::{Command, File, Host};
use crate::{certificate, encoding};

const SCRIPT: &str = concat!(
    include_str!("../../remote/host/facts.sh"),
    include_str!("../../remote/host/facts-prepare.sh"),
    include_str!("../../remote/host/facts-optional.sh"),
    "section end\n"
);
const STATE: &str = concat!(include_str!("../../remote/host/facts.sh"), "section end\n");

/// A script's output, cut at the lines that start with a record separator. It may hold keys, so it has no `Debug`.
#[derive(Clone, Default)]
pub(crate) struct Sections(BTreeMap<String, String>);

impl Sections {
    pub(crate) fn parse(output: &str) -> Self {
        let sections = output.split('\x1e').skip(1).map(|section| section.split_once('\n').unwrap_or((section, "")));
        Self(sections.map(|(name, text)| (name.to_owned(), text.to_owned())).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn lines(&self, name: &str) -> std::str::Lines<'_> {
        self.get(name).unwrap_or_default().lines()
    }

    pub(crate) fn has_line(&self, name: &str, line: &str) -> bool {
        self.lines(name).any(|other| other == line)
    }

    /// The sections whose names start with `prefix`, by the rest of the name.
    pub(crate) fn below<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    }
}

/// The default is a blank host.
#[derive(Clone, Default)]
pub(crate) struct HostFacts {
    pub(crate) sections: Sections,
    pub(crate) interfaces: Vec<(String, IpNet)>,
    pub(crate) records: Records,
    /// The hash of the cluster CA that the host holds.
    pub(crate) ca_hash: Option<String>,
    /// When they were read, by the operator's clock.
    pub(crate) at: Timestamp,
}

impl HostFacts {
    pub(crate) async fn gather(host: &Host, control_plane: bool, etcd_data: &str, names: &[&str]) -> Result<Self> {
        Self::ask(host, SCRIPT, if control_plane { "control-plane" } else { "other" }, etcd_data, names).await
    }

    /// Without what is installed, which takes most of the time to find out.
    pub(crate) async fn gather_state(host: &Host, etcd_data: &str, names: &[&str]) -> Result<Self> {
        Self::ask(host, STATE, "other", etcd_data, names).await
    }

    async fn ask(host: &Host, script: &str, role: &str, etcd_data: &str, names: &[&str]) -> Result<Self> {
        let names = names.iter().copied().filter(|name| name.parse::<IpAddr>().is_err());
        let command = Command::script("facts", script, [role, etcd_data].into_iter().chain(names));
        Self::parse(&host.run(command).await?.stdout).map_err(|error| error.within(host.label()))
    }

    pub(crate) fn parse(output: &str) -> Result<Self> {
        let sections = Sections::parse(output);
        if sections.get("end").is_none() {
            // Half the facts would pass for a blank host.
            return Err(crate::error::Error::failed("the script that gathers facts did not finish"));
        }
        Ok(Self {
            interfaces: sections.lines("addresses").filter_map(interface).collect(),
            records: Records::parse(&sections)?,
            ca_hash: sections.get(layout::CA_CERTIFICATE).and_then(|pem| certificate::ca_hash(pem).ok()),
            sections,
            at: Timestamp::now(),
        })
    }

    /// What the program printed when it was asked for its version.
    pub(crate) fn version_line(&self, program: &str) -> Option<&str> {
        self.sections
            .lines("prepare")
            .find_map(|line| line.strip_prefix("version ")?.strip_prefix(program)?.strip_prefix(' '))
    }

    pub(crate) fn has_etcd_data(&self) -> bool {
        self.sections.has_line("traces", "etcd-data")
    }

    pub(crate) fn has_kubelet_credentials(&self) -> bool {
        self.sections.has_line("traces", "kubelet")
    }

    pub(crate) fn has_kubespray_files(&self) -> bool {
        self.sections.has_line("traces", "kubespray")
    }

    pub(crate) fn has_scratch_files(&self) -> bool {
        self.sections.has_line("traces", "scratch")
    }

    /// kubeadm has got far enough here for the host to act as part of a cluster.
    pub(crate) fn has_cluster_state(&self) -> bool {
        self.has_etcd_data() || self.has_kubelet_credentials() || self.sections.has_line("traces", "configured")
    }

    /// Whether one of Keelson's units, the kubelet or containerd is running.
    pub(crate) fn runs(&self, unit: &str) -> bool {
        self.sections.has_line("units", unit)
    }

    /// Whether a static pod has a process, working or not.
    pub(crate) fn has_process(&self, pod: &str) -> bool {
        // The kernel keeps this much of a name.
        self.sections.has_line("processes", pod.get(..15).unwrap_or(pod))
    }

    /// The kubelet runs, and has pods from the API.
    pub(crate) fn runs_pods(&self) -> bool {
        self.runs("kubelet.service") && self.sections.has_line("traces", "pods")
    }

    /// The image of a static pod's own container, in its manifest and in the one that was moved aside to stop it.
    pub(crate) fn images_of<'a>(&'a self, pod: &'a str) -> impl Iterator<Item = &'a str> {
        let images =
            self.sections.lines("pod-images").filter_map(move |line| line.strip_prefix(pod)?.strip_prefix(' '));
        images.map(|image| image.trim_matches(['"', '\'', ' '])).filter(move |image| {
            let name = image.rsplit('/').next().unwrap_or(image);
            name.starts_with(pod) && !name.starts_with("etcd-")
        })
    }

    pub(crate) fn checksum(&self, path: &str) -> Option<&str> {
        self.sections.lines("checksums").filter_map(|line| line.split_once("  ")).find(|it| it.1 == path).map(|it| it.0)
    }

    /// That of a manifest's copy from before the change that is under way.
    pub(crate) fn previous_checksum(&self, manifest: &str) -> Option<&str> {
        self.checksum(&manifest.replace(layout::MANIFESTS, "/var/lib/keelson/previous/manifests"))
    }

    /// That of a manifest, even if it was moved aside to stop its pod.
    pub(crate) fn manifest_checksum(&self, manifest: &str) -> Option<&str> {
        self.checksum(manifest)
            .or_else(|| self.checksum(&manifest.replace(layout::MANIFESTS, "/var/lib/keelson/parked")))
    }

    pub(crate) fn has_file(&self, file: &File) -> bool {
        self.checksum(&file.path) == Some(&encoding::sha256(&file.content))
    }

    pub(crate) fn pod_routes(&self) -> usize {
        self.sections.lines("pod-routes").next().and_then(|count| count.trim().parse().ok()).unwrap_or(0)
    }

    /// The addresses that `name` has on this host.
    pub(crate) fn resolve(&self, name: &str) -> Vec<IpAddr> {
        if let Ok(address) = name.parse() {
            return vec![address];
        }
        let lines = self.sections.lines(&format!("resolved {name}"));
        let mut found: Vec<IpAddr> = lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();
        found.dedup();
        found
    }

    /// The interface that has the address, and its subnet.
    pub(crate) fn link(&self, address: IpAddr) -> Option<&(String, IpNet)> {
        self.interfaces.iter().find(|(_, net)| net.addr() == address)
    }

    pub(crate) fn mtu(&self, address: IpAddr) -> Option<u32> {
        let file = format!("{}/mtu", self.link(address)?.0);
        self.sections.lines("mtus").filter_map(|line| line.split_once(' ')).find(|it| it.1 == file)?.0.parse().ok()
    }

    pub(crate) fn has_address(&self, address: IpAddr) -> bool {
        self.link(address).is_some()
    }

    /// The host delivers traffic for `name` to itself although no interface has the address, as GCP arranges.
    pub(crate) fn swallows(&self, name: &str) -> bool {
        let routed = |address: &IpAddr| {
            let mut routes = self.sections.lines("local-routes").filter_map(|line| line.split_whitespace().nth(1));
            routes.any(|route| route.parse() == Ok(*address))
        };
        self.resolve(name)
            .iter()
            .any(|address| routed(address) && !self.has_address(*address) && !address.is_loopback())
    }

    /// The kubelet renews this itself, unless it was stopped for too long.
    pub(crate) fn kubelet_certificate_expired(&self) -> bool {
        let expiry = self.sections.get("kubelet-certificate").and_then(|pem| certificate::expiry(pem.as_bytes()));
        expiry.is_some_and(|expiry| expiry < self.at)
    }

    /// It is expired, or a replacement was cut short.
    pub(crate) fn needs_kubelet_certificate(&self) -> bool {
        self.kubelet_certificate_expired() || self.sections.get("kubelet-certificate") == Some("")
    }

    /// The leaf certificate of the control plane that expires first.
    pub(crate) fn first_expiry(&self) -> Option<(String, Timestamp)> {
        let files =
            self.sections.below(layout::PKI).filter(|(name, _)| name.ends_with(".crt") && !name.ends_with("/ca.crt"));
        let files = files.filter_map(|(name, pem)| Some((format!("pki{name}"), certificate::expiry(pem.as_bytes())?)));
        let embedded = self.sections.lines("client-certificates").filter_map(|line| {
            let name = line.split(':').next()?.rsplit('/').next()?;
            Some((name.to_owned(), certificate::expiry(&encoding::from_base64(line.split_whitespace().last()?)?)?))
        });
        files.chain(embedded).min_by_key(|(_, expiry)| *expiry)
    }
}

/// Reads a line of `ip -o address`.
fn interface(line: &str) -> Option<(String, IpNet)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    if words.contains(&"temporary") || words.contains(&"dadfailed") {
        return None;
    }
    let address = words.get(3)?;
    let net = address.parse().or_else(|_| address.parse::<IpAddr>().map(IpNet::from)).ok()?;
    Some((words[1].to_owned(), net))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\x1eaddresses\n\
        2: ens4    inet 192.0.2.11/32 scope global dynamic ens4\\       valid_lft 3000sec\n\
        2: ens4    inet6 2001:db8::5/64 scope global temporary dynamic \\       valid_lft 3000sec\n\
        3: tun0    inet 198.51.100.2 peer 198.51.100.1/32 scope global tun0\n\
        \x1elocal-routes\nlocal 192.0.2.10 dev ens4 proto 66 scope host\nlocal 192.0.2.11 dev ens4 proto kernel\n\
        \x1eresolved api.example.test\n192.0.2.10 STREAM api.example.test\n192.0.2.10 DGRAM\n\x1eend\n";

    #[test]
    fn reads_lasting_addresses_only() {
        let facts = HostFacts::parse(OUTPUT).unwrap();
        let found: Vec<String> = facts.interfaces.iter().map(|(name, net)| format!("{name} {net}")).collect();
        assert_eq!(found, ["ens4 192.0.2.11/32", "tun0 198.51.100.2/32"]);
    }

    #[test]
    fn tells_a_hairpin_route_from_an_own_address() {
        let facts = HostFacts::parse(OUTPUT).unwrap();
        assert!(facts.swallows("api.example.test"));
        assert!(!facts.swallows("192.0.2.11"));
    }

    #[test]
    fn cut_output_is_not_a_blank_host() {
        assert!(HostFacts::parse("\x1eaddresses\n").is_err());
    }
}
