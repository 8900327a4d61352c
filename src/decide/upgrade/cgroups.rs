//! Hosts with cgroup v1, on which a newer kubelet starts only if it is told to.

use serde_json::Value;

use super::{Objection, new_kubelets};
use crate::host::facts::upgrade::UpgradeFacts;
use crate::host::records::Component;
use crate::model::cluster::Cluster;
use crate::model::component;
use crate::versions::Minor;

const CAUSE: &str = "cgroup-v1-unsupported";
const SETTING: &str = "failCgroupV1";
const FLAG: &str = "fail-cgroupv1";

/// The host's own flags outrank kubeadm's, those outrank the patches, and those the shared settings.
fn is_allowed(kubelet: &Value, facts: &UpgradeFacts) -> bool {
    let list = |key: &str| kubelet[key].as_array().into_iter().flatten();
    let own = facts.kubelet_flags.iter().rfind(|(name, _)| name == FLAG).map(|(_, value)| value.as_str());
    let flag = own.or_else(|| list("kubeletExtraArgs").rfind(|flag| flag["name"] == FLAG)?["value"].as_str());
    let patched = list("patches").rev().find_map(|patch| match &patch["patch"] {
        Value::Array(steps) => steps.iter().rfind(|it| it["path"] == format!("/{SETTING}")).map(|it| &it["value"]),
        fields => fields.get(SETTING),
    });
    match flag {
        Some(value) => matches!(value.to_lowercase().as_str(), "false" | "f" | "0"),
        None => *patched.unwrap_or(&kubelet["kubelet"][SETTING]) == false,
    }
}

/// The phases of an upgrade have no preflight, and a join does.
fn joins_may_skip_the_check(cluster: &Cluster) -> bool {
    let ignored = cluster.inventory.kubeadm.join["nodeRegistration"]["ignorePreflightErrors"].as_array();
    let mut names = ignored.into_iter().flatten().filter_map(Value::as_str);
    names.any(|name| ["all", "systemverification"].contains(&name.to_lowercase().as_str()))
}

pub(super) fn check(cluster: &Cluster, target: &Minor) -> Vec<Objection> {
    let (mut refused, mut allowed, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for node in new_kubelets(cluster).filter(|_| !target.accepts_cgroup_v1) {
        match &node.upgrade_facts {
            Ok(UpgradeFacts { has_cgroup_v2: Some(true), .. }) => {}
            Ok(facts) if is_allowed(&component::desired(cluster, node, Component::Kubelet), facts) => {
                allowed.extend(facts.has_cgroup_v2.map(|_| (node, "/sys/fs/cgroup is v1".to_owned())));
            }
            Ok(UpgradeFacts { has_cgroup_v2: Some(false), .. }) => {
                refused.push((node, "/sys/fs/cgroup is v1".to_owned()))
            }
            Ok(_) => unknown.push((node, "/sys/fs/cgroup cannot be read".to_owned())),
            Err(error) => unknown.push((node, error.to_string())),
        }
    }
    let minor = target.minor;
    let refused = Objection::about(refused, |hosts| {
        let fix = "boot them with `systemd.unified_cgroup_hierarchy=1`, one at a time, or set `kubeadm.kubelet.failCgroupV1: false`";
        Objection::refusal(CAUSE, format!("the kubelet of Kubernetes 1.{minor} would not start on {hosts}"), fix)
    });
    let allowed = Objection::about(allowed, |hosts| {
        let what = format!("{hosts} can be upgraded, but kubeadm 1.{minor} lets no such host join");
        Objection::caution(
            CAUSE,
            what,
            "to allow that, add SystemVerification to kubeadm.join.nodeRegistration.ignorePreflightErrors",
        )
    });
    let allowed = allowed.filter(|_| !joins_may_skip_the_check(cluster));
    [refused, allowed, Objection::unknown("the version of cgroups", unknown)].into_iter().flatten().collect()
}
