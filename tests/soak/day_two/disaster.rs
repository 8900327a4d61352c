//! Backups, restores and resets.

use serde_json::json;

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    fresh_hosts: "Back up, destroy the control plane, restore; `reset` and build again; then replace dead nodes" => {
        let lab = Lab::hurried(&[]);
        format!("{}. {}", restore_and_reset(&lab), super::membership::replace_the_dead(&lab))
    };
    lost_quorum: "Restore from an encrypted backup after two of three members are lost, with a file of the operator's in `pki`" => restore_in_place();
}

fn restore_and_reset(lab: &Lab) -> String {
    sh("cp1", "kubectl create configmap witness; kubectl create secret generic witness --from-literal a=b");
    lab.run("etcd backup --out backup.tar --yes").exits(0);
    let mut bytes = std::fs::read(lab.folder.join("backup.tar")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(lab.folder.join("damaged.tar"), bytes).unwrap();
    let before = lab.fingerprint(&NODES);
    let refused = lab.run("etcd restore damaged.tar --confirm lab --yes");
    assert!(matches!(refused.code, Some(2 | 5)), "{}", refused.stderr);
    assert_eq!(lab.fingerprint(&NODES), before);

    lab.install(&CONTROL_PLANE);
    let mut restore = lab.start("etcd restore backup.tar --confirm lab --yes");
    restore.reach(Point::Started("restore/start"));
    restore.kill();
    lab.run("apply --yes").exits(5).says("half done");
    lab.run("resume --confirm lab --yes").exits(0);
    lab.assert_healthy();
    sh("cp2", "kubectl get configmap/witness secret/witness");
    lab.assert_pods_reach_each_other();

    lab.run("reset --node cp3 --confirm lab --yes").exits(0);
    lab.assert_serving(&["cp1", "cp2", "w1", "w2"]);
    lab.run("reset --confirm lab --yes").exits(0);
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    assert!(try_sh("cp1", "kubectl get configmap witness").is_err());
    "A damaged backup is refused; a killed restore resumes; the objects are back and the workers run pods".into()
}

fn restore_in_place() -> String {
    const OWN: &str = "/etc/kubernetes/pki/audit.yaml";
    let lab = Lab::up(&["--workers", "1"]);
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]});
    CONTROL_PLANE.iter().for_each(|host| drop(sh(host, &format!("install -D /dev/stdin {OWN} <<<'{policy}'"))));
    lab.hurry();
    lab.set_flag("audit-policy-file", OWN);
    lab.run("apply --yes").exits(0);
    sh("cp1", "kubectl create configmap before");
    lab.run("etcd backup --out backup.age --passphrase-env PASSPHRASE").exits(0);
    assert!(std::fs::read(lab.folder.join("backup.age")).unwrap().starts_with(b"age-encryption.org/v1\n"));
    sh("cp1", "kubectl create configmap after");

    for host in ["cp2", "cp3"] {
        sh(host, "systemctl stop kubelet; pkill -KILL -x etcd; rm -r /var/lib/etcd/member");
    }
    lab.install(&["w1"]);
    lab.run("apply --yes").exits(5).says("etcd restore");
    lab.run("etcd restore backup.age --passphrase-env PASSPHRASE --confirm lab --yes").exits(0);
    lab.assert_serving(&NODES[..4]);
    sh("cp2", "kubectl get configmap before; ! kubectl get configmap after");
    sh("cp1", "grep -q configmaps/default/after /var/lib/keelson/restore/replaced/*/db");

    lab.run("reset --node cp1 --confirm lab --yes").exits(0);
    sh("cp1", "! test -e /var/lib/keelson/restore");
    lab.run("apply --yes").exits(0);
    lab.assert_serving(&NODES[..4]);
    "The backup's objects are back, the old database is kept, a reinstalled worker joins, and so does a reset node"
        .into()
}
