//! A cluster that other people also change, and whose etcd stalls.

use serde_json::json;

use crate::rig::*;

const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[test]
fn keeps_what_others_did_and_waits_out_a_stall() {
    Lab::built(&["--workers", "0"]).follow(&[
        ("stall", a_stall_restarts_nothing_at_once),
        ("edits", a_rollout_keeps_names_and_settings),
        ("overruled", the_inventory_overrules_an_edit),
    ]);
}

fn edit_config_map(name: &str, sed: &str) {
    let get = format!("kubectl -n kube-system get configmap {name} -o yaml");
    eventually("the API", || try_sh("cp1", &format!("set -o pipefail; {get} | sed '{sed}' | kubectl replace -f -")));
}

fn config_map(name: &str) -> String {
    eventually("the API", || try_sh("cp1", &format!("kubectl -n kube-system get configmap {name} -o yaml")))
}

fn add_flag(host: &str, pod: &str, flag: &str) {
    sh(
        host,
        &format!(
            r"sed 's/^    - {pod}$/&\n    - {flag}/' {MANIFESTS}/{pod}.yaml >/etc/new; mv /etc/new {MANIFESTS}/{pod}.yaml"
        ),
    );
    eventually("the edit to take effect", || {
        try_sh(host, &format!("pgrep -ax {pod} | grep -e {flag} && curl -fsk https://127.0.0.1:6443/readyz"))
    });
}

fn a_stall_restarts_nothing_at_once(lab: &Lab) {
    add_flag("cp2", "kube-scheduler", "--v=3");
    let before = (pids(&CONTROL_PLANE, "kubelet|etcd"), pids(&["cp1", "cp3"], "kube-apiserver"));
    CONTROL_PLANE.iter().for_each(|host| drop(sh(host, "pkill -STOP -x etcd")));
    let apply = lab.start("apply --yes");
    std::thread::sleep(std::time::Duration::from_secs(7));
    CONTROL_PLANE.iter().for_each(|host| drop(sh(host, "pkill -CONT -x etcd")));
    let applied = apply.end().exits(0).says("- extraArgs[v]: 3");
    assert!(!applied.ran("control-plane/revive"), "a stall passed for an outage");
    assert_eq!((pids(&CONTROL_PLANE, "kubelet|etcd"), pids(&["cp1", "cp3"], "kube-apiserver")), before);
    sh(
        "cp2",
        &format!("grep -r -e --v=3 /var/lib/keelson/replaced && ! grep -e --v=3 {MANIFESTS}/kube-scheduler.yaml"),
    );
    lab.assert_serving(&CONTROL_PLANE);
}

fn a_rollout_keeps_names_and_settings(lab: &Lab) {
    let copies = || sh("cp2", "grep -rl -e --v=3 /var/lib/keelson/replaced || true");
    let copied = copies();
    // One name is in kubeadm-config too, and the other is only in cp1's certificate.
    edit_config_map("kubeadm-config", r"s/^      certSANs:$/&\n      - shared.example.test/");
    edit_config_map("kubelet-config", r"s/^    kind: KubeletConfiguration$/&\n    maxPods: 77/");
    edit_config_map("kube-proxy", r"s/^    metricsBindAddress: .*/    metricsBindAddress: 0.0.0.0:10249/");
    sh(
        "cp1",
        r"sed 's/^  certSANs:$/&\n  - shared.example.test\n  - own.example.test/' /etc/keelson/init.yaml >/run/names.yaml
        rm /etc/kubernetes/pki/apiserver.{crt,key}; kubeadm init phase certs apiserver --config /run/names.yaml",
    );
    let plan = lab.run("plan --fail-on-changes").exits(0);
    let kept = ["shared.example.test", "own.example.test", "maxPods: 77", "metricsBindAddress: 0.0.0.0:10249"];
    kept.iter().fold(plan, |plan, text| plan.says(text));

    lab.edit(|inventory| {
        inventory["kubeadm"]["cluster"]["apiServer"]["extraArgs"] = json!([{"name": "event-ttl", "value": "2h"}]);
        inventory["kubeadm"]["kubeProxy"]["iptables"]["syncPeriod"] = "40s".into();
    });
    lab.run("apply --yes").exits(0);
    let served = |host| sh(host, "openssl s_client -connect 127.0.0.1:6443 </dev/null | openssl x509 -noout -text");
    assert!(CONTROL_PLANE.iter().all(|host| served(host).contains("DNS:shared.example.test")));
    assert!(served("cp1").contains("DNS:own.example.test"));
    for (name, texts) in [
        ("kubeadm-config", &["shared.example.test", "event-ttl"][..]),
        ("kubelet-config", &["maxPods: 77"]),
        ("kube-proxy", &["metricsBindAddress: 0.0.0.0:10249", "syncPeriod: 40s"]),
    ] {
        let found = config_map(name);
        assert!(texts.iter().all(|text| found.contains(text)), "{found}");
    }
    lab.run("plan --fail-on-changes").exits(0);
    assert_eq!(copies(), copied, "a copy of an edited manifest has gone");
}

fn the_inventory_overrules_an_edit(lab: &Lab) {
    edit_config_map("kubeadm-config", "s/imageTag: 3.5.16-0/imageTag: 3.5.17-0/");
    let details = lab.run("plan --fail-on-changes").exits(3).destroys("settings/upload@cp1");
    assert!(details.contains("- cluster.etcd.local.imageTag: 3.5.17-0"), "{details}");
    assert!(details.contains("+ cluster.etcd.local.imageTag: 3.5.16-0"), "{details}");
    assert!(!lab.run("apply --yes").exits(0).ran("control-plane/"));
    assert!(config_map("kubeadm-config").contains("imageTag: 3.5.16-0"));
    lab.run("plan --fail-on-changes").exits(0);
}
