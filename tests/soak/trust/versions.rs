//! Versions that others have raised, and an upgrade that Keelson finishes.

use serde_json::json;

use super::{deploy, prefers};
use crate::rig::*;

const NEWER: &str = "/lab/seed/1.34.3/tools/local/bin";

fn server_version(host: &str) -> String {
    eventually("the API server", || try_sh(host, "curl -fsk https://127.0.0.1:6443/version | grep gitVersion"))
}

pub fn a_newer_kubelet_is_reported_and_left(lab: &Lab) {
    sh("w1", &format!("cp --remove-destination {NEWER}/kubelet $(command -v kubelet); systemctl restart kubelet"));
    eventually("the Node to show it", || try_sh("cp1", "kubectl get node w1 | grep ' Ready .*v1.34.3'"));
    assert_eq!(lab.run("plan").exits(0).says("the kubelet of w1 is 1.34.3").planned(), [""; 0]);
    lab.run("status").exits(1);
    lab.run("doctor").exits(1).says("Set `kubernetes: 1.34.3`");
}

pub fn a_newer_control_plane_is_not_lowered(lab: &Lab) {
    sh("cp1", &format!("{NEWER}/kubeadm upgrade apply v1.34.3 --force --ignore-preflight-errors all"));
    assert!(server_version("cp1").contains("v1.34.3"));
    let before = pids(&CONTROL_PLANE, "kube-apiserver");
    lab.run("apply --yes").exits(5).says("cannot be downgraded to 1.33.4");
    assert_eq!(pids(&CONTROL_PLANE, "kube-apiserver"), before);
    assert_eq!(lab.run("status").exits(1).json()["nodes"][0]["apiVersion"], "1.34.3");
    lab.run("doctor").exits(1).says("the cluster runs 1.34.3");
}

pub fn the_plan_names_what_a_drain_destroys(lab: &Lab) {
    let pod = deploy("scratch", json!({"affinity": prefers("w2"), "volumes": [{"name": "work", "emptyDir": {}}]}));
    lab.edit(|inventory| inventory["kubernetes"] = "1.34.3".into());
    let details = lab.run("plan").exits(0).destroys("worker/evict@w2");
    assert!(details.contains(&format!("default/{pod} loses the data in its emptyDir work")), "{details}");
}

pub fn a_reboot_does_not_strand_the_manifests(lab: &Lab) {
    lab.edit(|inventory| inventory["kubernetes"] = "1.34.3".into());
    let mut apply = lab.start("apply --yes");
    let host = apply.reach(Point::Says("control-plane/kubelet", "its kubelet to restart"));
    eventually("its etcd to be stopped", || try_sh(&host, "test -f /var/lib/keelson/parked/etcd.yaml"));
    power("kill", &host);
    power("start", &host);
    // The run may get over it, or fail and leave the rest to `resume`.
    let ended = apply.end();
    sh(&host, "curl -fsk https://127.0.0.1:6443/readyz");
    if ended.code != Some(0) {
        ended.exits(1).says("was cut short");
        lab.run("resume --yes").exits(0);
    }
    assert_eq!(sh("cp1", "kubectl get nodes | grep -c ' Ready .*v1.34.3'"), "5");
    assert!(CONTROL_PLANE.iter().all(|host| server_version(host).contains("v1.34.3")));
    lab.run("plan --fail-on-changes").exits(0);
    lab.run("status").exits(0);
}
