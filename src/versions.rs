//! The Kubernetes minors that Keelson supports, and how they differ.

use semver::Version;
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Minor {
    pub(crate) minor: u64,
    /// The kubelet still starts on cgroup v1 without being told to.
    pub(crate) accepts_cgroup_v1: bool,
    /// kubeadm reads a node's CRI socket from an annotation on its Node, not from a local file.
    pub(crate) annotates_cri_socket: bool,
    /// The tag of kubeadm's sandbox image.
    pub(crate) pause: &'static str,
}

pub(crate) const MINORS: [Minor; 6] = [
    Minor { minor: 32, accepts_cgroup_v1: true, annotates_cri_socket: true, pause: "3.10" },
    Minor { minor: 33, accepts_cgroup_v1: true, annotates_cri_socket: true, pause: "3.10" },
    Minor { minor: 34, accepts_cgroup_v1: true, annotates_cri_socket: false, pause: "3.10.1" },
    Minor { minor: 35, accepts_cgroup_v1: false, annotates_cri_socket: false, pause: "3.10.1" },
    Minor { minor: 36, accepts_cgroup_v1: false, annotates_cri_socket: false, pause: "3.10.2" },
    Minor { minor: 37, accepts_cgroup_v1: false, annotates_cri_socket: false, pause: "3.10.2" },
];

/// What a host gets when it has none and the inventory names no version.
pub(crate) const CONTAINERD: Version = Version::new(2, 3, 4);
pub(crate) const RUNC: Version = Version::new(1, 4, 3);
pub(crate) const CNI_PLUGINS: Version = Version::new(1, 9, 1);

/// The first with version 1 of the CRI.
pub(crate) const OLDEST_CONTAINERD: Version = Version::new(1, 6, 0);

pub(crate) fn minor_of(version: &Version) -> Option<&'static Minor> {
    MINORS.iter().find(|row| version.major == 1 && row.minor == version.minor)
}

/// The supported range, for messages.
pub(crate) fn supported() -> String {
    format!("1.{} to 1.{}", MINORS[0].minor, MINORS[MINORS.len() - 1].minor)
}

/// The numbers of a version or an image's tag, without what a vendor adds to them.
pub(crate) fn parse(text: &str) -> Option<Version> {
    text.trim().trim_start_matches('v').split(['-', '+', '_', '@']).next()?.parse().ok()
}

pub(crate) fn of_image(image: &str) -> Option<Version> {
    parse(image.split('@').next()?.rsplit_once(':')?.1)
}

/// The version in a part's settings.
pub(crate) fn of_settings(settings: &Value) -> Option<Version> {
    parse(settings["version"].as_str().or(settings["cluster"]["kubernetesVersion"].as_str())?)
}
