//! A cluster that was built by hand.

use rustix::process::Signal;
use serde_json::json;

use super::{assert_reset, running_with, served_serial};
use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    as_kubeadm_left_it: "Adopt a cluster built by hand, change a flag, add a worker, and replace the node that leads etcd" => {
        let lab = Lab::up(&["--workers", "1"]);
        format!("{}. {}", adopt(&lab), replace_the_leader(&lab))
    };
    edited_by_hand: "Adopt one whose manifests were edited to encrypt Secrets, killed while a node joins; upgrade, renew, restore and reset it" =>
        adopt_edited();
}

fn build_by_hand(lab: &Lab) {
    script(&["baseline"]).unwrap();
    // The baseline brings its own pod network.
    lab.edit(|inventory| inventory["network"]["cni"] = "none".into());
    lab.edit(|inventory| inventory["kubeadm"] = json!({}));
}

fn adopt(lab: &Lab) -> String {
    build_by_hand(lab);
    lab.run("apply --yes").exits(5).says("--adopt");
    let pids = || CONTROL_PLANE.map(|host| sh(host, "pgrep -x 'etcd|kube-apiserver|kubelet'"));
    let before = pids();
    lab.run("apply --adopt --yes").exits(0);
    assert_eq!(pids(), before, "adoption restarted something");

    lab.hurry();
    lab.set_flag("event-ttl", "2h");
    lab.install(&["w2"]);
    lab.list("w2");
    lab.run("apply --yes").exits(0);
    assert_eq!(running_with("event-ttl=2h"), CONTROL_PLANE);
    sh(
        "cp1",
        "kubectl get node w2; kubectl -n kube-system get configmap kubeadm-config -o yaml | grep -q 'imageTag: 3.5.16'",
    );
    assert_eq!(lab.run("plan").exits(0).planned(), [""; 0]);
    "Adoption restarts nothing, and settings that the inventory leaves out are kept".into()
}

/// Gives a new host its part of the baseline's pod network.
fn extend_network(host: &str) {
    const RANGE: &str = "10.244.200.0/24";
    let config = sh("cp1", &format!("sed 's|10.244.[0-9]*.0/24|{RANGE}|' /etc/cni/net.d/10-baseline.conflist"));
    sh(host, &format!("install -D /dev/stdin /etc/cni/net.d/10-baseline.conflist <<<'{config}'"));
    NODES.iter().for_each(|peer| drop(sh(peer, &format!("ip route add {RANGE} via {}", address(host)))));
}

fn replace_the_leader(lab: &Lab) -> String {
    // The baseline's own tokens, which are not Keelson's to revoke.
    sh("cp1", "kubectl -n kube-system delete secrets --field-selector type=bootstrap.kubernetes.io/token");

    lab.install(&["cp4"]);
    extend_network("cp4");
    lab.list("cp4");
    let place = CONTROL_PLANE.iter().position(|host| lab.leads_etcd(host)).unwrap();
    let leader = CONTROL_PLANE[place];
    lab.edit(|inventory| inventory["controlPlane"][place]["state"] = "absent".into());
    lab.edit(|inventory| inventory["workers"][1]["state"] = "absent".into());
    let mut apply = lab.start("apply --yes");
    assert_eq!(apply.reach(Point::Says("leave/stop", "its API server to stop")), leader);
    // Held before the member is removed, which would change the leader too.
    apply.signal(Signal::STOP);
    let still_leads = lab.leads_etcd(leader);
    apply.signal(Signal::CONT);
    apply.end().exits(0);
    assert!(!still_leads, "{leader} led etcd while its API server stopped");

    let mut left = vec!["cp1", "cp2", "cp3", "cp4", "w1"];
    left.remove(place);
    lab.assert_serving(&left);
    assert_reset(&[leader, "w2"]);
    "Another member leads before its API server stops; three voters in rotation; both hosts are reset".into()
}

/// As upstream's manual has it done.
fn encrypt_by_hand(host: &str) {
    put_key(host);
    sh(
        host,
        r"sed -e 's|^    - kube-apiserver$|&\n    - --encryption-provider-config=/etc/own/keys.yaml|' \
          -e 's|^    volumeMounts:$|&\n    - {name: own, mountPath: /etc/own, readOnly: true}|' \
          -e 's|^  volumes:$|&\n  - {name: own, hostPath: {path: /etc/own}}|' /etc/kubernetes/manifests/kube-apiserver.yaml >/etc/new
        mv /etc/new /etc/kubernetes/manifests/kube-apiserver.yaml",
    );
    let serves = "pgrep -f own/key[s] && curl -fsk https://127.0.0.1:6443/readyz";
    eventually("the edit to take effect", || try_sh(host, serves));
}

fn put_key(host: &str) {
    let provider = json!({"secretbox": {"keys": [{"name": "own", "secret": format!("{}=", "A".repeat(43))}]}});
    let resources = json!([{"resources": ["secrets"], "providers": [provider, {"identity": {}}]}]);
    let config =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    sh(host, &format!("install -D /dev/stdin /etc/own/keys.yaml <<<'{config}'"));
}

fn adopt_edited() -> String {
    let lab = Lab::up(&["--kubernetes", "1.33.4", "--control-planes", "2", "--workers", "1"]);
    script(&["mirror"]).unwrap();
    build_by_hand(&lab);
    let nodes = &NODES[..4];
    encrypt_by_hand("cp1");
    lab.run("plan --adopt").exits(5).says("edited in different ways").says("encryption-provider-config");
    encrypt_by_hand("cp2");
    eventually("the API", || try_sh("cp1", "kubectl create secret generic witness --from-literal a=b"));

    lab.run("plan --adopt").exits(0).says("+ cluster.apiServer.extraArgs[encryption-provider-config]");
    lab.install(&["cp3"]);
    lab.list("cp3");
    put_key("cp3");
    let mut apply = lab.start("apply --adopt --yes");
    apply.reach(Point::Finished("cluster/adopt@cp1"));
    apply.kill();
    assert!(!lab.run("resume --yes").exits(0).ran("control-plane/update"));
    assert_eq!(running_with("own/keys.yaml"), CONTROL_PLANE);

    lab.hurry();
    lab.edit(|inventory| inventory["kubernetes"] = "1.34.3".into());
    lab.run("apply --yes").exits(0);
    assert_eq!(sh("cp1", "kubectl get nodes | grep -c v1.34.3"), "4");
    assert_eq!(running_with("own/keys.yaml"), CONTROL_PLANE);

    let before = served_serial("cp2");
    lab.run("certs renew --yes").exits(0);
    assert_ne!(served_serial("cp2"), before);

    lab.run("etcd backup --out backup.tar").exits(0);
    sh("cp1", "kubectl delete secret witness");
    lab.run("etcd restore backup.tar --confirm lab --yes").exits(0);
    sh("cp2", "kubectl get secret witness");
    lab.run("reset --confirm lab --yes").exits(0);
    assert_reset(nodes);
    "Nodes that disagree are refused; the flag and its folder survive, and the Secret can be read after the restore"
        .into()
}
