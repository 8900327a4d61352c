//! Feature gates and flags that the new programs no longer have.

use serde_json::Value;

use super::{Objection, etcd, new_kubelets};
use crate::host::records::Component;
use crate::kubeadm::Settings;
use crate::model::cluster::{Cluster, ClusterState};
use crate::model::component;
use crate::model::node::{Node, names};
use crate::versions::{Minor, Series};

const CAUSE: &str = "removed-setting";
const NO_EXPERIMENTAL_FLAGS: Series = (3, 7);

fn flag_names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(|flag| flag["name"].as_str())
}

fn gates(cluster: &Cluster, target: &Minor) -> Option<Objection> {
    let removed = |settings: &Settings| {
        let gates = settings.cluster["featureGates"].as_object().into_iter().flat_map(|gates| gates.keys());
        Vec::from_iter(gates.filter(|gate| target.lacks_gate(gate)).cloned())
    };
    let mut found = removed(&cluster.desired);
    // Until the ConfigMaps are updated, the new kubeadm also has to read the present settings.
    let is_ahead = cluster.is_about_to_change_minor();
    if is_ahead && found.is_empty() {
        found = removed(&cluster.current);
    }
    let runs_kubeadm = |node: &&Node| cluster.state == ClusterState::Absent || node.needs_programs();
    let hosts = names(cluster.active().filter(runs_kubeadm)).filter(|_| !found.is_empty())?;
    let what = format!("kubeadm 1.{} would reject the cluster's feature gates on {hosts}", target.minor);
    let first = cluster
        .running_version()
        .filter(|_| is_ahead)
        .map(|it| format!(", and first apply that with `kubernetes: {it}`"));
    let fix = format!("set each to null under kubeadm.cluster.featureGates{}", first.unwrap_or_default());
    Some(
        Objection::refusal(CAUSE, what, fix)
            .with_seen(found.iter().map(|gate| format!("it no longer has {gate}")).collect()),
    )
}

fn kubelet_flags(cluster: &Cluster, target: &Minor) -> Option<Objection> {
    let entering = cluster.active().filter(|node| node.is_entering());
    let found = new_kubelets(cluster).chain(entering).filter_map(|node| {
        let kubelet = component::desired(cluster, node, Component::Kubelet);
        let listed = flag_names(&kubelet["kubeletExtraArgs"]).map(|name| (name, "the inventory's kubeletExtraArgs"));
        let own = node.upgrade_facts.iter().flat_map(|facts| &facts.kubelet_flags);
        let flags = listed.chain(own.map(|(name, _)| (name.as_str(), "KUBELET_EXTRA_ARGS")));
        let removed = flags.filter(|(name, _)| target.lacks_kubelet_flag(name));
        let seen = Vec::from_iter(removed.map(|(name, place)| format!("--{name} in {place}")));
        (!seen.is_empty()).then(|| (node, seen.join(", ")))
    });
    Objection::about(found.collect(), |hosts| {
        let what =
            format!("the kubelet of Kubernetes 1.{} no longer has flags that {hosts} would give it", target.minor);
        Objection::refusal(
            CAUSE,
            what,
            "remove them. KUBELET_EXTRA_ARGS is in /etc/default/kubelet or /etc/sysconfig/kubelet",
        )
    })
}

fn etcd_flags(cluster: &Cluster, target: &Minor) -> Option<Objection> {
    let (major, minor) = etcd::wanted(cluster, target).filter(|wanted| *wanted >= NO_EXPERIMENTAL_FLAGS)?;
    let flags = flag_names(&cluster.desired.cluster["etcd"]["local"]["extraArgs"]);
    let seen = Vec::from_iter(flags.filter(|name| name.starts_with("experimental-")).map(|name| format!("--{name}")));
    let hosts = names(cluster.control_plane().filter(|node| node.is_active())).filter(|_| !seen.is_empty())?;
    let what = format!("etcd {major}.{minor} no longer has flags that {hosts} would give it");
    let fix = "replace each with its stable flag or feature gate in etcd.local.extraArgs: under kubeadm.cluster, or else in the ConfigMap kubeadm-config";
    Some(Objection::refusal(CAUSE, what, fix).with_seen(seen))
}

pub(super) fn check(cluster: &Cluster, target: &Minor) -> Vec<Objection> {
    [gates, kubelet_flags, etcd_flags].into_iter().filter_map(|check| check(cluster, target)).collect()
}
