//! Preparing hosts: from systemd and sshd to ready for kubeadm. docs/reference/hosts.md says what each part does.

mod admit;
mod containerd;
mod firewall;
pub(crate) mod images;
mod kernel;
mod kubernetes;
mod packages;
mod part;
mod proxy;
mod ready;
mod runtime;
mod seen;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(crate) use self::admit::{admit, mends, read_secrets};
use self::part::Part;
use crate::artifacts::{Arch, Artifact, releases};
use crate::cluster::kubeadm;
use crate::cluster::node::Node;
use crate::cluster::world::World;
use crate::error::Result;

pub(super) const ACTIONS: super::Actions = &[
    ("install-packages", &packages::PART),
    ("open-firewall", &firewall::PART),
    ("prepare-kernel", &kernel::PART),
    ("install-runtime", &runtime::PART),
    ("install-kubernetes", &kubernetes::PART),
    ("fetch-images", &images::Images),
    ("prepare-host", &ready::Prepare),
];

const PARTS: [Part; 5] = [packages::PART, firewall::PART, kernel::PART, runtime::PART, kubernetes::PART];

/// The first line of every file that Keelson writes here. The scripts tell its own files by it.
const HEADER: &str = "# Written by Keelson. `keelson apply` undoes edits.\n";

/// Every file that a bare host of this inventory needs.
pub(crate) fn programs(world: &World, arch: Arch) -> Result<BTreeSet<Artifact>> {
    let version = world.version()?;
    let own = kubernetes::PROGRAMS.map(|program| releases::kubernetes(program, version, arch));
    Ok(runtime::releases(world, arch).into_iter().chain(own).collect())
}

/// A node whose `criSocket` is another runtime's is left to its owner.
fn uses_containerd(world: &World, node: &Node) -> bool {
    let socket = &kubeadm::kubelet_part(world, node, &world.desired, true)["criSocket"];
    socket.as_str().is_none_or(|socket| socket.ends_with("/run/containerd/containerd.sock"))
}
