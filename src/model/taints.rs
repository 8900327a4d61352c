//! The labels and taints that a Node should have.

use serde_json::{Map, Value, json};

use super::cluster::Cluster;
use super::node::Node;
use crate::clients::nodes::{CONTROL_PLANE_ROLE, MANAGED, NodeObject};

/// What kubeadm puts on a control-plane Node.
pub(crate) const ROLE_LABELS: [&str; 2] =
    [CONTROL_PLANE_ROLE, "node.kubernetes.io/exclude-from-external-load-balancers"];

fn control_plane_taint() -> Value {
    json!({"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"})
}

fn listed(node: &Node) -> Vec<Value> {
    let taints = node.config.iter().flat_map(|config| &config.taints);
    let as_json = |taint: &crate::inventory::Taint| match taint.value.as_deref() {
        None | Some("") => json!({"key": taint.key, "effect": taint.effect}),
        Some(value) => json!({"key": taint.key, "value": value, "effect": taint.effect}),
    };
    taints.map(as_json).collect()
}

/// Given to kubeadm, so that no pod lands before the taints do.
pub(crate) fn at_registration(cluster: &Cluster, node: &Node) -> Vec<Value> {
    let reserved = node.is_control_plane() && !cluster.control_plane_takes_workloads;
    reserved.then(control_plane_taint).into_iter().chain(listed(node)).collect()
}

fn identity(taint: &Value) -> String {
    format!("{}:{}", taint["key"].as_str().unwrap_or_default(), taint["effect"].as_str().unwrap_or_default())
}

/// A merge patch that makes the Node match the inventory, and the same in words. What others set is left alone.
pub(crate) fn correction(cluster: &Cluster, node: &Node, object: &NodeObject) -> Option<(Value, Vec<String>)> {
    let config = node.config.as_ref()?;
    let once_set = |kind: &str| object.managed[kind].as_array().into_iter().flatten().filter_map(Value::as_str);
    let (mut labels, mut lines) = (Map::new(), Vec::new());
    for key in once_set("labels").filter(|key| !config.labels.contains_key(*key) && object.labels.contains_key(*key)) {
        labels.insert(key.to_owned(), Value::Null);
        lines.push(format!("- label {key}"));
    }
    for (key, value) in config.labels.iter().filter(|(key, value)| object.labels.get(*key) != Some(value)) {
        labels.insert(key.clone(), json!(value));
        lines.push(format!("+ label {key}={value}"));
    }

    // A kubelet whose Node was deleted makes a new one when it next starts, and may not give it a role.
    let lost_role = node.is_control_plane() && !ROLE_LABELS.iter().any(|key| object.labels.contains_key(*key));
    let others_have_role = || cluster.api.iter().flat_map(|api| api.nodes.values()).any(NodeObject::is_control_plane);
    if lost_role {
        labels.extend(ROLE_LABELS.map(|key| (key.to_owned(), json!(""))));
        lines.push(format!("+ label {CONTROL_PLANE_ROLE}"));
    }
    let mut wanted = listed(node);
    let managed = json!({"labels": config.labels.keys().collect::<Vec<_>>(), "taints": wanted.iter().map(identity).collect::<Vec<_>>()});
    let mut unwanted: Vec<String> = once_set("taints").map(str::to_owned).collect();
    match cluster.inventory.schedule_on_control_plane.filter(|_| node.is_control_plane()) {
        Some(true) => unwanted.push(identity(&control_plane_taint())),
        Some(false) => wanted.push(control_plane_taint()),
        None => wanted.extend(
            (lost_role && !cluster.control_plane_takes_workloads && others_have_role()).then(control_plane_taint),
        ),
    }
    unwanted.extend(wanted.iter().map(identity));
    let same = |a: &Value, b: &Value| identity(a) == identity(b) && a["value"] == b["value"];
    let (mut taints, dropped): (Vec<Value>, Vec<Value>) = object
        .taints
        .iter()
        .cloned()
        .partition(|taint| wanted.iter().any(|it| same(it, taint)) || !unwanted.contains(&identity(taint)));
    lines.extend(dropped.iter().map(|taint| format!("- taint {}", identity(taint))));
    for taint in wanted {
        if !taints.iter().any(|other| same(other, &taint)) {
            lines.push(format!("+ taint {}", identity(&taint)));
            taints.push(taint);
        }
    }

    let untracked = object.managed != managed
        && !(object.managed.is_null() && config.labels.is_empty() && config.taints.is_empty());
    let metadata = json!({"resourceVersion": object.resource_version, "labels": labels, "annotations": {MANAGED: managed.to_string()}});
    (untracked || !lines.is_empty()).then(|| (json!({"metadata": metadata, "spec": {"taints": taints}}), lines))
}
