//! A node's container runtime, as it will be once the plan has run.

use semver::Version;

use super::cluster::Cluster;
use super::node::Node;
use super::node_config;
use crate::inventory::CONTAINERD_SOCKET;
use crate::inventory::Care;
use crate::inventory::overlaid;
use crate::versions;

impl Cluster {
    /// A node whose `criSocket` is another runtime's is left to its owner.
    pub(crate) fn uses_containerd(&self, node: &Node) -> bool {
        let socket = node_config::cri_socket(self, node);
        socket.as_str().is_none_or(|socket| socket.ends_with(CONTAINERD_SOCKET))
    }

    /// What the inventory has for the node's `config.toml`.
    pub(crate) fn containerd_settings(&self, node: &Node) -> serde_json::Value {
        overlaid(
            &self.inventory.provision.containerd,
            node.config.as_ref().map_or(&serde_json::Value::Null, |it| &it.containerd),
        )
    }

    fn installed_containerd(&self, node: &Node) -> Option<Version> {
        let line = node.facts()?.software.version_line("containerd").filter(|_| self.uses_containerd(node))?;
        line.split_whitespace().find_map(versions::parse)
    }

    /// Whether `versions.containerd` decides what a node in service runs.
    pub(crate) fn moves_containerd(&self, node: &Node) -> bool {
        self.inventory.provision.prepare.runtime == Care::Manage && self.installed_containerd(node).is_some()
    }

    /// `None` for another runtime, and for one that neither the host nor the Node tells of.
    pub(crate) fn containerd_version(&self, node: &Node) -> Option<Version> {
        let pinned = self.inventory.provision.versions.containerd.clone().filter(|_| self.moves_containerd(node));
        // What runs outranks a package that was upgraded with no restart.
        match node.object.as_ref().and_then(|object| object.runtime.split_once("://")) {
            _ if pinned.is_some() => pinned,
            Some(("containerd", version)) => versions::parse(version).or_else(|| self.installed_containerd(node)),
            _ => self.installed_containerd(node),
        }
    }

    /// Its containerd takes the list in `config_path` for one folder, and so finds no registry's files.
    pub(crate) fn skips_mirrors(&self, node: &Node) -> bool {
        let registries = &self.inventory.provision.registries;
        let has_list = || {
            let config: serde_json::Value =
                toml::from_str(node.facts()?.software.containerd_config.as_deref()?).ok()?;
            let [old, new] =
                ["grpc.v1.cri", "cri.v1.images"].map(|it| &config["plugins"][format!("io.containerd.{it}")]);
            let path = [old, new].into_iter().find_map(|plugin| plugin["registry"]["config_path"].as_str())?;
            Some(path.contains(':') && new["use_local_image_pull"] != true)
        };
        !registries.is_empty()
            && registries.iter().all(|registry| registry.access.user.is_none())
            && self.installed_containerd(node).is_some_and(|version| versions::series(&version) >= (2, 1))
            && has_list() == Some(true)
    }

    /// The folder into which Keelson pulls the node's images. It pulls none for another runtime.
    pub(crate) fn image_store(&self, node: &Node) -> Option<String> {
        let config = node.facts()?.software.containerd_config.as_deref();
        let config = config.and_then(|text| text.parse::<toml::Table>().ok()).unwrap_or_default();
        let root = config.get("root").and_then(toml::Value::as_str).filter(|root| root.starts_with('/'));
        self.uses_containerd(node).then(|| root.unwrap_or("/var/lib/containerd").to_owned())
    }
}
