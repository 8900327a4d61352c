//! The versions that run, and Kubernetes' rules for moving between them. No path lowers one.

use jiff::tz::TimeZone;
use semver::Version;

use super::cluster::{Cluster, ClusterState};
use super::node::Node;
use super::operation::Operation;
use crate::error::Error;
use crate::host::facts::HostFacts;
use crate::host::records::{Component, Pending};
use crate::versions::{self, Minor};

pub(crate) const SKEW: &str = "version-skew";

impl Node {
    /// The version in a static pod's manifest.
    pub(crate) fn manifest_version(&self, pod: &str) -> Option<Version> {
        self.facts()?.static_pods.version(pod).cloned()
    }

    /// That of an installed program, if the facts have it.
    pub(crate) fn program_version(&self, program: &str) -> Option<Version> {
        versions::parse(self.facts()?.software.version_line(program)?.rsplit(' ').next()?)
    }

    fn recorded_version(&self, part: Component) -> Option<Version> {
        versions::of_settings(&self.applied(part)?.settings)
    }

    /// What the part runs or, if it is down, would start with. The record counts only where nothing else tells.
    pub(crate) fn version(&self, part: Component) -> Option<Version> {
        let seen = match part {
            // An upgrade that was cut short, and whose API server does not come up, can still be undone.
            Component::ControlPlane if self.is_pending(Pending::Update) && !self.api_ready => None,
            Component::ControlPlane => self.server_version.clone().or_else(|| self.manifest_version("kube-apiserver")),
            Component::Kubelet => {
                let reported = self.object.as_ref().and_then(|object| object.kubelet.clone());
                reported.or_else(|| self.program_version("kubelet"))
            }
        };
        seen.or_else(|| self.recorded_version(part))
    }

    /// The highest version that any of the part's programs has.
    pub(crate) fn newest_version(&self, part: Component) -> Option<Version> {
        let others = match part {
            Component::ControlPlane if self.is_pending(Pending::Update) && !self.api_ready => None,
            Component::ControlPlane => {
                let pods = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
                pods.into_iter().filter_map(|pod| self.manifest_version(pod)).max()
            }
            Component::Kubelet => self.program_version("kubelet"),
        };
        self.version(part).max(others)
    }
}

pub(crate) fn skew(message: String, fix: String) -> Error {
    Error::refused(message).with_cause(SKEW, "Kubernetes moves forward only, one minor at a time").with_fix(fix)
}

impl Cluster {
    pub(crate) fn api_servers(&self) -> impl Iterator<Item = &Node> {
        let serves = |node: &&Node| node.is_usable() && node.shows(HostFacts::has_etcd_data) && !node.is_entering();
        self.control_plane().filter(|node| !node.absent).filter(serves)
    }

    /// The oldest API server's, which is what every kubelet must fit.
    pub(crate) fn running_version(&self) -> Option<Version> {
        self.api_servers().filter_map(|node| node.version(Component::ControlPlane)).min().or(self.current.version())
    }

    /// Why the inventory's version cannot be applied to what runs.
    pub(crate) fn version_conflict(&self) -> Option<Error> {
        let target = self.inventory.kubernetes.as_ref()?;
        let servers =
            self.api_servers().filter_map(|node| Some((node.newest_version(Component::ControlPlane)?, &node.name)));
        let mut places: Vec<(Version, String)> = servers
            .map(|(version, name)| (version.clone(), format!("the control plane of {name} is {version}")))
            .collect();
        let shared = self.api.as_ref().and(self.current.version());
        places.extend(shared.map(|version| (version.clone(), format!("kubeadm-config says {version}"))));
        let newest = &places.iter().max()?.0;
        if target < newest {
            let fix = format!(
                "set `kubernetes: {newest}`. The only way back is `keelson reset`, then `keelson etcd restore` with a backup from {target}"
            );
            let error = skew(format!("the cluster runs {newest}, and cannot be downgraded to {target}"), fix);
            return Some(places.iter().map(|(_, line)| line).fold(error, Error::with_seen));
        }
        let oldest = self.running_version().filter(|oldest| target.minor > oldest.minor + 1)?;
        let path: Vec<String> = (oldest.minor + 1..target.minor).map(|minor| format!("the latest 1.{minor}")).collect();
        Some(skew(
            format!("the cluster runs {oldest}, and {target} would skip a minor"),
            format!("apply {}, then {target}", path.join(", then ")),
        ))
    }

    /// An API server runs the inventory's minor, or a run was cut short while it brought the first one there.
    fn has_entered_minor(&self) -> bool {
        let Some(target) = &self.inventory.kubernetes else { return false };
        let runs =
            |node: &Node| node.newest_version(Component::ControlPlane).is_some_and(|it| it.minor >= target.minor);
        // The snapshot tells an upgrade from any other change that was cut short.
        let snapshots = self.control_plane().flat_map(|node| self.leftovers(node)).filter_map(|it| it.before);
        let was_begun = snapshots.max().is_some_and(|it| it.minor == target.minor);
        self.api_servers().any(|node| runs(node) || (was_begun && node.is_pending(Pending::Update)))
    }

    /// The API servers are about to move to another minor, and none has begun to.
    pub(crate) fn is_about_to_change_minor(&self) -> bool {
        let versions = self.running_version().zip(self.inventory.kubernetes.as_ref());
        self.state == ClusterState::Running
            && versions.is_some_and(|(running, target)| running.minor < target.minor)
            && !self.has_entered_minor()
    }

    /// Says so if upstream no longer supported the inventory's minor when the hosts were seen.
    pub(super) fn end_of_support(&self) -> Option<String> {
        let wanted = self.inventory.kubernetes.as_ref()?;
        let row =
            versions::minor_of(wanted).filter(|_| matches!(self.operation, Operation::Apply | Operation::Inspect))?;
        let today = TimeZone::UTC.to_datetime(self.nodes.iter().find_map(Node::facts)?.at).date();
        let remedy = match versions::MINORS.iter().find(|it| today <= it.ends) {
            Some(oldest) => format!("The oldest minor that still gets them is 1.{}", oldest.minor),
            None => "The minors that still get them need a newer Keelson".to_owned(),
        };
        let Minor { minor, ends, .. } = row;
        (today > *ends)
            .then(|| format!("Kubernetes 1.{minor} ended on {ends}, and gets no more security fixes.\n{remedy}"))
    }

    /// Kubelets that someone upgraded past the inventory, which `apply` leaves at their versions.
    pub(crate) fn kubelets_ahead(&self) -> impl Iterator<Item = (&Node, Version)> {
        let members = self.nodes.iter().filter(|node| !node.absent && node.object.is_some() && !node.is_entering());
        let versions = members.filter_map(|node| Some((node, node.newest_version(Component::Kubelet)?)));
        versions.filter(|(_, version)| self.inventory.kubernetes.as_ref().is_some_and(|target| version > target))
    }

    /// Kubernetes supports no kubelet of a later minor than an API server, and none more than three minors behind.
    pub(crate) fn supports_kubelet(&self, kubelet: &Version) -> bool {
        self.running_version().is_none_or(|server| (kubelet.minor..=kubelet.minor + 3).contains(&server.minor))
    }
}
