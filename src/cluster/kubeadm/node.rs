//! The configuration files of one node.

use serde_json::{Value, json};

use super::{Settings, merge, render, to_yaml};
use crate::cluster::node::{Course, Node};
use crate::cluster::records::Part;
use crate::cluster::world::World;
use crate::cluster::{layout, pki, taints, token};
use crate::error::Result;
use crate::ssh::File;

const INIT: &str = include_str!("../../../templates/kubeadm/init.yaml");
const JOIN: &str = include_str!("../../../templates/kubeadm/join.yaml");

/// kubeadm works these out anew each time that it writes the kubelet's flags.
pub(crate) const DERIVED_FLAGS: [&str; 4] =
    ["pod-infra-container-image", "container-runtime-endpoint", "hostname-override", "register-with-taints"];

/// The names and values in a `kubeadm-flags.env`.
pub(crate) fn kubelet_flags(file: &str) -> Vec<(&str, &str)> {
    let line = file.lines().find_map(|line| line.strip_prefix("KUBELET_KUBEADM_ARGS=")).unwrap_or_default();
    let words = line.trim().trim_matches('"').split_whitespace().filter_map(|word| word.strip_prefix("--"));
    words.map(|flag| flag.split_once('=').unwrap_or((flag, "true"))).collect()
}

/// Where a node's own kubelet settings start from. It is fixed when the node enters the cluster.
fn origin(node: &Node) -> Value {
    if let Some(applied) = node.applied(Part::Kubelet).filter(|_| !node.is_entering()) {
        return applied.settings["origin"].clone();
    }
    if node.is_entering() || node.is_half_joined() {
        return json!({"overrides": if node.course == Course::Init { "init" } else { "join" }});
    }
    // An adopted node keeps the flags that it has.
    let flags = kubelet_flags(node.facts().sections.get(layout::KUBELET_FLAGS).unwrap_or_default());
    let socket = flags.iter().find(|(name, _)| *name == "container-runtime-endpoint").map(|(_, value)| value);
    let kept = flags
        .iter()
        .filter(|(name, _)| !DERIVED_FLAGS.contains(name))
        .map(|(name, value)| json!({"name": name, "value": value}));
    json!({"overrides": "join", "kept": {"criSocket": socket, "kubeletExtraArgs": kept.collect::<Vec<_>>()}})
}

fn registration(world: &World, node: &Node, origin: &Value, with_overrides: bool) -> Value {
    let addresses: Vec<String> = node.addresses.iter().map(ToString::to_string).collect();
    let mut registration = json!({
        "name": node.name,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "kubeletExtraArgs": [{"name": "node-ip", "value": addresses.join(",")}],
    });
    merge(&mut registration, &origin["kept"]);
    if with_overrides {
        let kubeadm = &world.inventory.kubeadm;
        merge(
            &mut registration,
            &(if origin["overrides"] == "init" { &kubeadm.init } else { &kubeadm.join })["nodeRegistration"],
        );
    }
    registration
}

/// What a node's kubelet is configured from. `with_overrides` is false for a node that Keelson has yet to configure.
pub(crate) fn kubelet_part(world: &World, node: &Node, settings: &Settings, with_overrides: bool) -> Value {
    let origin = origin(node);
    let registration = registration(world, node, &origin, with_overrides);
    json!({
        "version": settings.cluster["kubernetesVersion"],
        "kubelet": settings.kubelet,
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
    let folder = format!("{}/{}", layout::PATCHES, &pki::sha256(json!(settings.patches).to_string().as_bytes())[..12]);
    let file = |(index, patch): (usize, &Value)| {
        let (target, kind) =
            (patch["target"].as_str().unwrap_or_default(), patch["type"].as_str().unwrap_or("strategic"));
        Ok(File::new(format!("{folder}/{target}{index:03}+{kind}.yaml"), 0o600, to_yaml(&[&patch["patch"]])?))
    };
    let files = settings.patches.iter().enumerate().map(file).collect::<Result<_>>()?;
    Ok((Some(folder), files))
}

fn files(world: &World, node: &Node, settings: &Settings, path: &str) -> Result<Vec<File>> {
    let (patches, mut files) = patch_files(settings)?;
    let values = json!({
        "address": node.address()?,
        "port": settings.port,
        "control_plane": node.is_control_plane(),
        "token_description": token::DESCRIPTION,
        "patches": patches,
    });
    let (joining, kubeadm) = (path == layout::JOIN_CONFIG, &world.inventory.kubeadm);
    let mut document = render(path, if joining { JOIN } else { INIT }, &values)?;
    merge(&mut document, if joining { &kubeadm.join } else { &kubeadm.init });
    if path == layout::PHASE_CONFIG {
        merge(&mut document, &json!({"skipPhases": null}));
    }
    if joining && !node.is_control_plane() {
        merge(&mut document, &json!({"controlPlane": null}));
    }
    let mut registration = json!({"taints": taints::at_registration(world, node)});
    merge(&mut registration, &self::registration(world, node, &origin(node), true));
    document["nodeRegistration"] = registration;

    let shared =
        [&settings.cluster, &settings.kubelet, &settings.kube_proxy].into_iter().filter(|it| !joining && !it.is_null());
    let documents: Vec<&Value> = [&document].into_iter().chain(shared).collect();
    files.push(File::new(path, 0o600, to_yaml(&documents)?));
    Ok(files)
}

pub(crate) fn init_files(world: &World, node: &Node) -> Result<Vec<File>> {
    files(world, node, &world.desired, layout::INIT_CONFIG)
}

/// A joiner gets the cluster's settings as they are. Changes to them roll out afterwards.
pub(crate) fn join_files(world: &World, node: &Node) -> Result<Vec<File>> {
    files(world, node, &world.current, layout::JOIN_CONFIG)
}

/// For `kubeadm init phase` commands on any node.
pub(crate) fn phase_files(world: &World, node: &Node, settings: &Settings) -> Result<Vec<File>> {
    files(world, node, settings, layout::PHASE_CONFIG)
}
