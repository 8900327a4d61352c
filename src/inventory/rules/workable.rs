//! Settings that kubeadm accepts, and that cannot work or would reach only some of the nodes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Component, Path};

use serde_json::Value;

use super::kubeadm::{ARGUMENT_LISTS, setting};
use crate::inventory::report::Report;
use crate::inventory::{CONTAINERD_SOCKET, Cni, FILES_FOLDER, Inventory, Kubeadm, flag_in, paths_in};

/// etcd's data can be below these, and cannot be one of them.
const SHARED_FOLDERS: [&str; 8] = ["/", "/etc", "/etc/kubernetes", "/home", "/usr", "/var", "/var/lib", "/var/log"];
/// A reboot or a reset empties these, or they belong to the system.
const UNFIT_FOLDERS: [&str; 17] = [
    "/bin",
    "/boot",
    "/dev",
    "/etc/keelson",
    "/etc/kubernetes/pki",
    "/lib",
    "/proc",
    "/run",
    "/sbin",
    "/sys",
    "/tmp",
    "/usr/bin",
    "/usr/lib",
    "/var/lib/containerd",
    "/var/lib/keelson",
    "/var/lib/kubelet",
    "/var/run",
];

/// `nodes` is how many are present.
pub(super) fn check(inventory: &Inventory, nodes: usize, report: &mut Report) {
    let kubeadm = &inventory.kubeadm;
    one_nodes_own(kubeadm, nodes, report);
    runtimes(kubeadm, nodes, report);
    partial(kubeadm, nodes, report);
    data_dir(kubeadm, report);
    proxy(inventory, report);
    files(inventory, report);
}

fn is_one_address(text: &str) -> bool {
    text.split(',')
        .filter_map(|it| it.trim().parse::<IpAddr>().ok())
        .any(|it| !it.is_unspecified() && !it.is_loopback())
}

/// Values that are one node's, in a place from which several would get them.
fn one_nodes_own(kubeadm: &Kubeadm, nodes: usize, report: &mut Report) {
    let flag = |part: &Value, name| flag_in(&part["nodeRegistration"]["kubeletExtraArgs"], name).map(str::to_owned);
    for (name, fix) in [
        ("node-ip", "remove it; set each node's address, or network.nodes"),
        ("provider-id", "remove it; the cloud's controller sets each node's"),
    ] {
        let value = flag(&kubeadm.join, name).filter(|value| name != "node-ip" || is_one_address(value));
        if value.is_some() && (nodes > 2 || (nodes == 2 && flag(&kubeadm.init, name) == value)) {
            let what = format!("several nodes would get this one {name}");
            report.add("kubeadm.join.nodeRegistration.kubeletExtraArgs", what, fix);
        }
    }
    for path in ["kubelet.address", "kubelet.healthzBindAddress", "kubelet.providerID", "kubeProxy.bindAddress"] {
        let value = setting(kubeadm, path).and_then(Value::as_str).unwrap_or_default();
        if nodes > 1 && if path.ends_with("ID") { !value.is_empty() } else { is_one_address(value) } {
            report.add(&format!("kubeadm.{path}"), "every node would get this one value", "remove it");
        }
    }
}

fn socket(text: &str) -> String {
    text.trim_start_matches("unix://").replacen("/var/run/", "/run/", 1)
}

fn runtimes(kubeadm: &Kubeadm, nodes: usize, report: &mut Report) {
    let given = |part: &Value| part["nodeRegistration"]["criSocket"].as_str().map(socket);
    let [init, join] =
        [&kubeadm.init, &kubeadm.join].map(|part| given(part).unwrap_or_else(|| CONTAINERD_SOCKET.to_owned()));
    if init != join && nodes > 1 {
        let part = if given(&kubeadm.join).is_some() { "join" } else { "init" };
        report.add(
            &format!("kubeadm.{part}.nodeRegistration.criSocket"),
            format!("the first node would use the runtime at {init:?}, and the others the one at {join:?}"),
            "give the same criSocket under init and join",
        );
    }
    let endpoint = kubeadm.kubelet["containerRuntimeEndpoint"].as_str().filter(|text| !text.is_empty());
    if endpoint.is_some_and(|endpoint| socket(endpoint) != init) {
        report.add(
            "kubeadm.kubelet.containerRuntimeEndpoint",
            "kubeadm overrides this with each node's criSocket",
            "set nodeRegistration.criSocket under init and join",
        );
    }
}

/// The settings of `init` or `join` that last, each with its path below there.
fn lasting(part: &Value) -> Vec<(String, &Value)> {
    let registration = part["nodeRegistration"].as_object().into_iter().flatten();
    let plain = registration.filter(|(key, _)| !matches!(key.as_str(), "criSocket" | "kubeletExtraArgs"));
    let flags = part["nodeRegistration"]["kubeletExtraArgs"].as_array().into_iter().flatten().enumerate();
    let flags = flags.map(|(at, flag)| (format!("nodeRegistration.kubeletExtraArgs[{at}]"), flag));
    let all = plain.map(|(key, value)| (format!("nodeRegistration.{}", key.escape_debug()), value)).chain(flags);
    all.chain([("patches".to_owned(), &part["patches"])]).filter(|(_, value)| !value.is_null()).collect()
}

fn partial(kubeadm: &Kubeadm, nodes: usize, report: &mut Report) {
    let (init, join) = (lasting(&kubeadm.init), lasting(&kubeadm.join));
    let field = |path: &str| path.split('[').next().unwrap_or(path).to_owned();
    for (part, own, other, others, reach) in [
        ("init", &init, "join", &join, "only the first node"),
        ("join", &join, "init", &init, "every node but the first"),
    ] {
        for (path, value) in own.iter().filter(|_| nodes > 1 || part == "join") {
            if !others.iter().any(|(other, same)| field(other) == field(path) && same == value) {
                let name = value["name"].as_str().map(|name| format!(" ({})", name.escape_debug())).unwrap_or_default();
                let path = format!("kubeadm.{part}.{path}");
                report.warn(
                    &path,
                    format!("{path}{name} reaches {reach}. For all nodes, put it under kubeadm.{other} too"),
                );
            }
        }
    }
}

fn data_dir(kubeadm: &Kubeadm, report: &mut Report) {
    const PATH: &str = "cluster.etcd.local.dataDir";
    let Some(text) = setting(kubeadm, PATH).and_then(Value::as_str) else { return };
    let folder = Path::new(text);
    let is_plain = folder.is_absolute() && !folder.components().any(|part| part == Component::ParentDir);
    let what = match UNFIT_FOLDERS.into_iter().find(|unfit| folder.starts_with(unfit)) {
        _ if !is_plain || text.contains(char::is_control) => "this is not the full path of a folder".to_owned(),
        _ if SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared)) => {
            format!("{text} holds other things, and etcd would take it over")
        }
        Some(unfit) => format!("etcd's data would not be safe in {unfit}"),
        None => return,
    };
    report.add(&format!("kubeadm.{PATH}"), what, "give etcd a folder of its own on a disk, such as /var/lib/etcd");
}

fn proxy(inventory: &Inventory, report: &mut Report) {
    let kubeadm = &inventory.kubeadm;
    if !kubeadm.leaves_out_proxy() {
        return;
    }
    if matches!(inventory.network.cni, Some(Cni::Bridge | Cni::Flannel | Cni::Calico)) && report.is_read("network.cni")
    {
        report.add(
            if kubeadm.disables_proxy() { "kubeadm.cluster.proxy.disabled" } else { "kubeadm.init.skipPhases" },
            "this pod network needs kube-proxy: without it, no Service works",
            "keep kube-proxy, or set network.cni to cilium, or to none with a replacement of your own",
        );
    } else if kubeadm.kube_proxy.as_object().is_some_and(|settings| !settings.is_empty()) {
        report.warn("kubeadm.kubeProxy", "kubeadm.kubeProxy has no effect, because there is no kube-proxy".to_owned());
    }
}

fn files(inventory: &Inventory, report: &mut Report) {
    let (kubeadm, mut named) = (&inventory.kubeadm, BTreeSet::new());
    for list in ARGUMENT_LISTS {
        let flags = setting(kubeadm, list).unwrap_or(&Value::Null);
        for name in paths_in(flags).filter_map(|path| path.strip_prefix(FILES_FOLDER)?.strip_prefix('/')) {
            named.insert(name);
            let (path, shown) = (format!("kubeadm.{list}"), name.escape_debug());
            // A playbook may put a file there.
            let is_known = inventory.control_plane_files.contains_key(name) || !inventory.playbooks.is_empty();
            if list.contains("etcd") || list.contains("kubelet") {
                let fix = "only the API server, the controller manager and the scheduler do. Use an upload step";
                report.add(&path, format!("this program does not see {shown} of controlPlaneFiles"), fix);
            } else if !is_known && report.is_sound("controlPlaneFiles") {
                let fix = format!("under controlPlaneFiles, add {shown}: PATH");
                report.add(&path, format!("a flag names {shown}, and controlPlaneFiles has no such file"), fix);
            }
        }
    }
    if named.is_empty() && !inventory.control_plane_files.is_empty() {
        let text = format!("no flag under kubeadm.cluster names a file in {FILES_FOLDER}, so nothing may read these");
        report.warn("controlPlaneFiles", text);
    }
    let mut flags = kubeadm.cluster["apiServer"]["extraArgs"].as_array().into_iter().flatten();
    let has_oidc = flags.any(|flag| flag["name"].as_str().is_some_and(|name| name.starts_with("oidc-")));
    if has_oidc && kubeadm.has_api_server_flag("authentication-config") {
        report.add(
            "kubeadm.cluster.apiServer.extraArgs",
            "the API server does not start with both authentication-config and oidc- flags",
            "move the issuer into the file",
        );
    }
}
