//! The Kubernetes minors that Keelson supports, and how they differ.

use jiff::civil::{Date, date};
use semver::Version;
use serde_json::Value;

/// A major and a minor.
pub(crate) type Series = (u64, u64);

#[derive(Debug)]
pub(crate) struct Minor {
    pub(crate) minor: u64,
    /// The last day on which upstream supports it.
    pub(crate) ends: Date,
    /// The kubelet still starts on cgroup v1 without being told to.
    pub(crate) accepts_cgroup_v1: bool,
    /// kubeadm reads a node's CRI socket from an annotation on its Node, not from a local file.
    pub(crate) annotates_cri_socket: bool,
    /// The tag of kubeadm's sandbox image.
    pub(crate) pause: &'static str,
    /// What kubeadm deploys unless it is given a tag. Its patch differs from one kubeadm to the next.
    pub(crate) etcd: Series,
    /// An earlier etcd does not know the flags that kubeadm gives it.
    pub(crate) oldest_etcd: Series,
    /// With an earlier containerd, the kubelet does not start.
    pub(crate) oldest_containerd: Version,
    /// The earliest that containerd's maintainers recommend for it.
    pub(crate) tested_containerd: Series,
    /// kubeadm's own feature gates that the minor before still had. kubeadm rejects one that it does not know.
    pub(crate) removed_gates: &'static [&'static str],
    /// The kubelet's flags that the minor before still had.
    pub(crate) removed_kubelet_flags: &'static [&'static str],
}

pub(crate) static MINORS: [Minor; 7] = [
    Minor {
        minor: 32,
        ends: date(2026, 2, 28),
        accepts_cgroup_v1: true,
        annotates_cri_socket: true,
        pause: "3.10",
        etcd: (3, 5),
        oldest_etcd: (3, 5),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (1, 6),
        removed_gates: &[],
        removed_kubelet_flags: &[],
    },
    Minor {
        minor: 33,
        ends: date(2026, 6, 28),
        accepts_cgroup_v1: true,
        annotates_cri_socket: true,
        pause: "3.10",
        etcd: (3, 5),
        oldest_etcd: (3, 5),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (1, 6),
        removed_gates: &["EtcdLearnerMode"],
        removed_kubelet_flags: &[],
    },
    Minor {
        minor: 34,
        ends: date(2026, 10, 27),
        accepts_cgroup_v1: true,
        annotates_cri_socket: false,
        pause: "3.10.1",
        etcd: (3, 6),
        oldest_etcd: (3, 5),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (1, 6),
        removed_gates: &[],
        removed_kubelet_flags: &["cloud-config", "register-schedulable"],
    },
    Minor {
        minor: 35,
        ends: date(2027, 2, 28),
        accepts_cgroup_v1: false,
        annotates_cri_socket: false,
        pause: "3.10.1",
        etcd: (3, 6),
        oldest_etcd: (3, 5),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (1, 7),
        removed_gates: &["WaitForAllControlPlaneComponents"],
        removed_kubelet_flags: &["pod-infra-container-image"],
    },
    Minor {
        minor: 36,
        ends: date(2027, 6, 28),
        accepts_cgroup_v1: false,
        annotates_cri_socket: false,
        pause: "3.10.2",
        etcd: (3, 6),
        oldest_etcd: (3, 6),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (2, 2),
        removed_gates: &["ControlPlaneKubeletLocalMode"],
        removed_kubelet_flags: &[],
    },
    Minor {
        minor: 37,
        ends: date(2027, 10, 28),
        accepts_cgroup_v1: false,
        annotates_cri_socket: false,
        pause: "3.10.2",
        etcd: (3, 7),
        oldest_etcd: (3, 6),
        oldest_containerd: OLDEST_CONTAINERD,
        tested_containerd: (2, 2),
        removed_gates: &["NodeLocalCRISocket", "PublicKeysECDSA"],
        removed_kubelet_flags: &[
            "application-metrics-count-limit",
            "boot-id-file",
            "container-hints",
            "containerd",
            "containerd-namespace",
            "enable-load-reader",
            "event-storage-age-limit",
            "event-storage-event-limit",
            "global-housekeeping-interval",
            "log-cadvisor-usage",
            "machine-id-file",
            "storage-driver-buffer-duration",
            "storage-driver-db",
            "storage-driver-host",
            "storage-driver-password",
            "storage-driver-secure",
            "storage-driver-table",
            "storage-driver-user",
        ],
    },
    Minor {
        minor: 38,
        ends: date(2028, 2, 28),
        accepts_cgroup_v1: false,
        annotates_cri_socket: false,
        pause: "3.10.2",
        etcd: (3, 7),
        oldest_etcd: (3, 6),
        // Upstream has announced that this kubelet must get its cgroup driver from the runtime, which 1.7 cannot tell.
        oldest_containerd: Version::new(2, 0, 0),
        tested_containerd: (2, 2),
        removed_gates: &[],
        removed_kubelet_flags: &[],
    },
];

/// What `keelson new` writes. The examples have it too.
pub(crate) const KUBERNETES: &str = "1.36.5";

/// What a host gets when it has none and the inventory names no version.
pub(crate) const CONTAINERD: Version = Version::new(2, 3, 4);
pub(crate) const RUNC: Version = Version::new(1, 4, 3);
pub(crate) const CNI_PLUGINS: Version = Version::new(1, 9, 1);

/// The first with version 1 of the CRI.
pub(crate) const OLDEST_CONTAINERD: Version = Version::new(1, 6, 0);

pub(crate) fn minor_of(version: &Version) -> Option<&'static Minor> {
    MINORS.iter().find(|row| version.major == 1 && row.minor == version.minor)
}

impl Minor {
    fn and_earlier(&self) -> impl Iterator<Item = &'static Self> {
        MINORS.iter().filter(|row| row.minor <= self.minor)
    }

    pub(crate) fn lacks_gate(&self, name: &str) -> bool {
        self.and_earlier().any(|row| row.removed_gates.contains(&name))
    }

    pub(crate) fn lacks_kubelet_flag(&self, name: &str) -> bool {
        self.and_earlier().any(|row| row.removed_kubelet_flags.contains(&name))
    }
}

pub(crate) fn series(version: &Version) -> Series {
    (version.major, version.minor)
}

/// The supported range, for messages.
pub(crate) fn supported() -> String {
    format!("1.{} to 1.{}", MINORS[0].minor, MINORS[MINORS.len() - 1].minor)
}

/// The numbers of a version or an image's tag, without what a vendor adds to them.
pub(crate) fn parse(text: &str) -> Option<Version> {
    text.trim().trim_start_matches('v').split(['-', '+', '_', '@', '~']).next()?.parse().ok()
}

pub(crate) fn of_image(image: &str) -> Option<Version> {
    parse(image.split('@').next()?.rsplit_once(':')?.1)
}

/// The version in a part's settings.
pub(crate) fn of_settings(settings: &Value) -> Option<Version> {
    parse(settings["version"].as_str().or(settings["cluster"]["kubernetesVersion"].as_str())?)
}
