//! Drains, and the wipes that follow them.

use rustix::process::Signal;
use serde_json::json;

use super::{budget, deploy, prefers, worker};
use crate::rig::*;

fn node_of_w2(lab: &Lab) -> String {
    worker(&mut lab.inventory(), "w2")["name"].as_str().unwrap().to_owned()
}

/// Puts a pod on w2's host, which is then marked absent.
fn remove_w2_under(lab: &Lab, app: &str, mut spec: serde_json::Value) -> String {
    let node = node_of_w2(lab);
    sh("cp1", &format!("kubectl uncordon {node}"));
    spec["affinity"] = prefers(&node);
    let pod = deploy(app, spec);
    assert_eq!(sh("cp1", &format!("kubectl get pod {pod} -o jsonpath='{{.spec.nodeName}}'")), node);
    lab.edit(|inventory| worker(inventory, "w2")["state"] = "absent".into());
    pod
}

pub fn renamed_workers_are_wiped_in_turn(lab: &Lab) {
    lab.edit(|inventory| {
        for host in ["w1", "w2"] {
            worker(inventory, host)["state"] = "absent".into();
            inventory["workers"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": format!("new-{host}"), "host": address(host)}));
        }
    });
    let started = lab.run("apply --yes").exits(0).steps("step-started");
    let order = ["stale/evict@w1", "host/reset@new-w1", "worker/join@new-w1", "stale/evict@w2", "host/reset@new-w2"];
    assert_eq!(Vec::from_iter(started.iter().filter(|id| order.contains(&id.as_str()))), order);
    assert_eq!(sh("cp1", "kubectl get nodes --no-headers | awk '$2 == \"Ready\" {print $1}'"), "cp1\nnew-w1\nnew-w2");
    lab.edit(|inventory| drop(inventory["workers"].as_array_mut().unwrap().drain(..2)));
}

pub fn two_budgets_fail_at_once(lab: &Lab) {
    let pod = remove_w2_under(lab, "twice", json!({}));
    ["one", "two"].iter().for_each(|name| budget(name, "twice"));
    lab.run("apply --yes")
        .exits(1)
        .says(&format!("cannot evict default/{pod}"))
        .says("more than one PodDisruptionBudget");
    sh("cp1", "kubectl delete poddisruptionbudget/one poddisruptionbudget/two deployment/twice");
}

pub fn ctrl_c_ends_the_wait(lab: &Lab) {
    let pod = remove_w2_under(lab, "guarded", json!({}));
    budget("guard", "guarded");
    lab.run("plan").exits(0).says("default/guard allows no eviction");
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Says("leave/evict", "guard"));
    apply.signal(Signal::INT);
    assert!(!apply.end().exits(130).ran("leave/reset"));
    sh("cp1", &format!("kubectl get pod {pod}; kubectl delete poddisruptionbudget/guard deployment/guarded"));
}

pub fn a_pod_that_comes_back_is_not_chased(lab: &Lab) {
    let node = node_of_w2(lab);
    remove_w2_under(lab, "tolerant", json!({"tolerations": [{"operator": "Exists"}]}));
    let evictions = || {
        let counts = sh(
            "cp1",
            r#"kubectl get --raw /metrics | awk '/^apiserver_request_total.*code="201".*eviction/ {print $NF}'"#,
        );
        counts.lines().map(|count| count.parse::<usize>().unwrap()).sum::<usize>()
    };
    let pods = sh("cp1", &format!("kubectl get pods -A --field-selector spec.nodeName={node} -o name")).lines().count();
    let before = evictions();
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Started("leave/evict"));
    eventually("the Node to go", || try_sh("cp1", &format!("! kubectl get node {node}")));
    apply.end().exits(0);
    assert!((1..=pods).contains(&(evictions() - before)), "{} evictions of {pods} pods", evictions() - before);
}
