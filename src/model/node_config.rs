//! kubeadm's configuration files for one node.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::node::{Node, NodeAction};
use super::taints;
use crate::clients::token;
use crate::error::Result;
use crate::host::layout;
use crate::host::records::Component;
use crate::inventory::CONTAINERD_SOCKET;
use crate::kubeadm::{DERIVED_FLAGS, Edit, Settings, edited, kubelet_flags, merge, merged, render, to_yaml};
use crate::ssh::File;
use crate::{encoding, versions};

const INIT: &str = include_str!("../../templates/kubeadm/init.yaml");
const JOIN: &str = include_str!("../../templates/kubeadm/join.yaml");

impl Node {
    /// What the inventory has for its kubelet alone, its group's settings included.
    pub(crate) fn own_kubelet(&self) -> &Value {
        self.config.as_ref().map_or(&Value::Null, |config| &config.kubelet)
    }

    pub(crate) fn kubelet_from(&self, shared: &Settings) -> Value {
        merged(&shared.kubelet, self.own_kubelet())
    }

    /// The shared settings, with those of the inventory that its kubelet runs with already.
    fn kubelet_as_found(&self, cluster: &Cluster, shared: &Settings) -> Value {
        if self.running_kubelet.is_null() {
            return shared.kubelet.clone();
        }
        let wanted = merged(&merged(&shared.kubelet, &cluster.inventory.kubeadm.kubelet), self.own_kubelet());
        let edits = Edit::between(&shared.kubelet, &wanted);
        edited(&shared.kubelet, edits.iter().filter(|edit| edit.holds_in(&self.running_kubelet)))
    }

    /// For the phase that configures its kubelet.
    pub(crate) fn settings_from(&self, shared: &Settings) -> Settings {
        Settings { kubelet: self.kubelet_from(shared), ..shared.clone() }
    }

    /// Init uploads the kubelet's settings and a join downloads them, so for those two a node's own must be a patch.
    fn patched(&self, shared: &Settings) -> Settings {
        let own = self
            .own_kubelet()
            .is_object()
            .then(|| json!({"target": "kubeletconfiguration", "type": "merge", "patch": self.own_kubelet()}));
        Settings { patches: own.into_iter().chain(shared.patches.clone()).collect(), ..shared.clone() }
    }
}

/// Where a node's own kubelet settings start from. It is fixed when the node enters the cluster.
fn origin(node: &Node) -> Value {
    if let Some(applied) = node.applied(Component::Kubelet).filter(|_| !node.is_entering()) {
        return applied.settings["origin"].clone();
    }
    if node.is_entering() || node.is_half_joined() {
        return json!({"overrides": if node.action == NodeAction::Init { "init" } else { "join" }});
    }
    // An adopted node keeps the flags that it has.
    let flags = kubelet_flags(node.facts().and_then(|facts| facts.kubelet_flags.as_deref()).unwrap_or_default());
    let socket = flags.iter().find(|(name, _)| *name == "container-runtime-endpoint").map(|(_, value)| value);
    let kept = flags
        .iter()
        .filter(|(name, _)| !DERIVED_FLAGS.contains(name))
        .map(|(name, value)| json!({"name": name, "value": value}));
    json!({"overrides": "join", "kept": {"criSocket": socket, "kubeletExtraArgs": kept.collect::<Vec<_>>()}})
}

fn registration(cluster: &Cluster, node: &Node, settings: &Settings, origin: &Value, with_overrides: bool) -> Value {
    let addresses: Vec<String> = node.addresses.iter().map(ToString::to_string).collect();
    let mut registration = json!({
        "name": node.name,
        "criSocket": format!("unix://{}", CONTAINERD_SOCKET),
        "kubeletExtraArgs": [{"name": "node-ip", "value": addresses.join(",")}],
    });
    merge(&mut registration, &origin["kept"]);
    // The inventory cannot take away a flag that a node had when it was adopted, and the kubelet would not start.
    let minor = settings.version().as_ref().and_then(versions::minor_of);
    if let Some((minor, flags)) = minor.zip(registration["kubeletExtraArgs"].as_array_mut()) {
        flags.retain(|flag| !flag["name"].as_str().is_some_and(|name| minor.lacks_kubelet_flag(name)));
    }
    if with_overrides {
        let kubeadm = &cluster.inventory.kubeadm;
        merge(
            &mut registration,
            &(if origin["overrides"] == "init" { &kubeadm.init } else { &kubeadm.join })["nodeRegistration"],
        );
    }
    registration
}

/// The socket of the runtime that the node's kubelet is to use.
pub(crate) fn cri_socket(cluster: &Cluster, node: &Node) -> Value {
    registration(cluster, node, &cluster.desired, &origin(node), true)["criSocket"].take()
}

/// What a node's kubelet is configured from. `with_overrides` is false for a node that Keelson has yet to configure.
pub(crate) fn kubelet_part(cluster: &Cluster, node: &Node, settings: &Settings, with_overrides: bool) -> Value {
    let origin = origin(node);
    let registration = registration(cluster, node, settings, &origin, with_overrides);
    json!({
        "version": settings.cluster["kubernetesVersion"],
        "kubelet": if with_overrides { node.kubelet_from(settings) } else { node.kubelet_as_found(cluster, settings) },
        "criSocket": registration["criSocket"],
        "kubeletExtraArgs": registration["kubeletExtraArgs"],
        "patches": settings.patches_for(&["kubeletconfiguration"]),
        "origin": origin,
    })
}

/// The patches, in a folder named after their content, so that one dropped from the inventory is never picked up.
fn patch_files(settings: &Settings) -> Result<(Option<String>, Vec<File>)> {
    if settings.patches.is_empty() {
        return Ok((None, Vec::new()));
    }
    let folder =
        format!("{}/{}", layout::PATCHES, &encoding::sha256(json!(settings.patches).to_string().as_bytes())[..12]);
    let file = |(index, patch): (usize, &Value)| {
        let (target, kind) =
            (patch["target"].as_str().unwrap_or_default(), patch["type"].as_str().unwrap_or("strategic"));
        Ok(File::new(format!("{folder}/{target}{index:03}+{kind}.yaml"), 0o600, to_yaml(&[&patch["patch"]])?))
    };
    let files = settings.patches.iter().enumerate().map(file).collect::<Result<_>>()?;
    Ok((Some(folder), files))
}

fn files(cluster: &Cluster, node: &Node, settings: &Settings, path: &str) -> Result<Vec<File>> {
    let (patches, mut files) = patch_files(settings)?;
    let values = json!({
        "address": node.address()?,
        "port": settings.port,
        "control_plane": node.is_control_plane(),
        "token_description": token::DESCRIPTION,
        "patches": patches,
    });
    let (joining, kubeadm) = (path == layout::JOIN_CONFIG, &cluster.inventory.kubeadm);
    let mut document = render(path, if joining { JOIN } else { INIT }, &values)?;
    merge(&mut document, if joining { &kubeadm.join } else { &kubeadm.init });
    if path == layout::PHASE_CONFIG {
        merge(&mut document, &json!({"skipPhases": null}));
    }
    if joining && !node.is_control_plane() {
        merge(&mut document, &json!({"controlPlane": null}));
    }
    let mut registration = json!({"taints": taints::at_registration(cluster, node)});
    merge(&mut registration, &self::registration(cluster, node, settings, &origin(node), true));
    document["nodeRegistration"] = registration;

    let shared =
        [&settings.cluster, &settings.kubelet, &settings.kube_proxy].into_iter().filter(|it| !joining && !it.is_null());
    let documents: Vec<&Value> = [&document].into_iter().chain(shared).collect();
    files.push(File::new(path, 0o600, to_yaml(&documents)?));
    Ok(files)
}

pub(crate) fn init_files(cluster: &Cluster, node: &Node) -> Result<Vec<File>> {
    files(cluster, node, &node.patched(&cluster.desired), layout::INIT_CONFIG)
}

/// A joiner gets the cluster's settings as they are. Changes to them roll out afterwards.
pub(crate) fn join_files(cluster: &Cluster, node: &Node) -> Result<Vec<File>> {
    files(cluster, node, &node.patched(&cluster.current), layout::JOIN_CONFIG)
}

/// For `kubeadm init phase` commands on any node.
pub(crate) fn phase_files(cluster: &Cluster, node: &Node, settings: &Settings) -> Result<Vec<File>> {
    files(cluster, node, settings, layout::PHASE_CONFIG)
}
