//! The formats of containerd's configuration, and which one a host gets.

use semver::Version;
use serde_json::{Value, json};

use crate::kubeadm::merge;

/// Where a format keeps the CRI's settings.
pub(super) struct Format {
    pub(super) runtime: &'static str,
    pub(super) images: &'static str,
    /// Below `images`.
    pub(super) sandbox: &'static [&'static str],
}

pub(super) const VERSION_2: Format =
    Format { runtime: "io.containerd.grpc.v1.cri", images: "io.containerd.grpc.v1.cri", sandbox: &["sandbox_image"] };
/// Version 4 has the same names.
pub(super) const VERSION_3: Format = Format {
    runtime: "io.containerd.cri.v1.runtime",
    images: "io.containerd.cri.v1.images",
    sandbox: &["pinned_images", "sandbox"],
};

/// containerd moves these to their new places in a file of version 3, and passes over them in one of version 4.
const MOVED: [&str; 8] = [
    "/grpc",
    "/ttrpc",
    "/metrics",
    "/debug/address",
    "/plugins/io.containerd.grpc.v1.cri",
    "/plugins/io.containerd.internal.v1.restart",
    "/plugins/io.containerd.monitor.v1.cgroups",
    "/plugins/io.containerd.runtime.v2.task",
];

pub(super) fn is_at_least(version: &Version, major: u64, minor: u64) -> bool {
    (version.major, version.minor) >= (major, minor)
}

/// The latest format that this containerd reads.
pub(super) fn latest(version: &Version) -> u64 {
    2 + u64::from(is_at_least(version, 2, 0)) + u64::from(is_at_least(version, 2, 3))
}

/// The latest format in which all of `configs` keep their meaning, given that they suit version 3.
pub(super) fn latest_for(version: &Version, configs: [&Value; 2]) -> u64 {
    let has_moved = configs.iter().any(|config| MOVED.iter().any(|path| config.pointer(path).is_some()));
    latest(version).min(if has_moved { 3 } else { 4 })
}

pub(super) fn get<'a>(config: &'a Value, plugin: &str, path: &[&str]) -> &'a Value {
    path.iter().fold(&config["plugins"][plugin], |value, key| &value[key])
}

pub(super) fn set(config: &mut Value, plugin: &str, path: &[&str], value: Value) {
    let nested = path.iter().rev().fold(value, |inner, key| json!({*key: inner}));
    merge(config, &json!({"plugins": {plugin: nested}}));
}
