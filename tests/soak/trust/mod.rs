//! Nothing is undone, stopped or destroyed that the plan did not show.

mod drains;
mod keys;
mod outages;
mod upgrade_checks;
mod versions;

use serde_json::{Value, json};

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    workers: "Nodes deleted, a wrong `host`, drains that budgets hold up, and two workers renamed" => {
        Lab::built(&["--control-planes", "1", "--workers", "2"]).follow(&[
            ("lost-nodes", outages::deleted_nodes_register_again),
            ("wrong-host", outages::a_wrong_host_is_not_reset),
            ("renamed", drains::renamed_workers_are_wiped_in_turn),
            ("two-budgets", drains::two_budgets_fail_at_once),
            ("interrupt", drains::ctrl_c_ends_the_wait),
            ("tolerant", drains::a_pod_that_comes_back_is_not_chased),
        ]);
        "No worker is wiped for a lost Node; wipes go one at a time; drains end as kubectl's do".into()
    };
    etcd: "A member cut off during `certs renew`, a broken manifest in a cluster that is down, and NOSPACE" => {
        let lab = Lab::up(&["--workers", "0"]);
        // Long enough for a member to be cut off while an API server stops.
        lab.set_flag("shutdown-delay-duration", "3s");
        lab.run("apply --yes").exits(0);
        lab.follow(&[
            ("cut-off", outages::a_member_with_no_leader_does_not_count),
            ("broken-manifests", outages::only_what_is_broken_is_replaced),
            ("alarm", outages::an_alarm_is_reported_and_not_restored),
        ]);
        "No second member stops; only the broken manifests are replaced; the alarm is named, and a restore clears it".into()
    };
    upgrade: "A kubelet and a control plane upgraded by hand; then an upgrade with a reboot, a removal, `reset` and a new cluster" => {
        let lab = Lab::up(&["--kubernetes", "1.33.4"]);
        script(&["mirror"]).unwrap();
        keys::prepare(&lab);
        lab.hurry();
        lab.run("apply --yes").exits(0);
        lab.follow(&[
            ("kubelet-ahead", versions::a_newer_kubelet_is_reported_and_left),
            ("upgraded-by-hand", versions::a_newer_control_plane_is_not_lowered),
            ("empty-dir", versions::the_plan_names_what_a_drain_destroys),
            ("reboot", versions::a_reboot_does_not_strand_the_manifests),
            ("keys", keys::no_key_stays_behind),
            ("once", keys::a_new_cluster_runs_its_once_steps),
        ]);
        "No version is lowered; the plan names the data that goes; no key stays behind; the new cluster runs its `once` step".into()
    };
}

/// A Deployment of one pod that stops at once, with `spec` added to the pod's. Returns that pod's name.
fn deploy(name: &str, spec: Value) -> String {
    let image = sh("cp1", "kubectl -n kube-system get deployment coredns -o jsonpath='{..image}'");
    let mut pod = json!({"terminationGracePeriodSeconds": 1, "containers": [{"name": "main", "image": image, "command": ["/busybox", "sleep", "3600"]}]});
    pod.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
    sh(
        "cp1",
        &format!("kubectl apply -f - <<<'{deployment}'; kubectl rollout status deployment/{name} --timeout 150s"),
    );
    sh("cp1", &format!("kubectl get pods -l app={name} -o jsonpath='{{.items[0].metadata.name}}'"))
}

fn prefers(host: &str) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]});
    json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}})
}

fn budget(name: &str, app: &str) {
    sh("cp1", &format!("kubectl create poddisruptionbudget {name} --selector app={app} --min-available 1"));
}

fn worker<'a>(inventory: &'a mut Value, host: &str) -> &'a mut Value {
    inventory["workers"].as_array_mut().unwrap().iter_mut().rfind(|node| node["host"] == address(host)).unwrap()
}
