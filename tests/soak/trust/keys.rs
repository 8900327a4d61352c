//! What stays on a host after its cluster has gone.

use serde_json::json;

use crate::rig::*;

const SNAPSHOT: &str = "/var/backups/keelson/lab-before-1.34.3.tar";

/// Comes before the cluster is built.
pub fn prepare(lab: &Lab) {
    let step = json!({"id": "user/seed", "hosts": "coordinator", "action": "run", "once": true, "needs": ["nodes/ready"],
        "command": "kubectl --kubeconfig /etc/kubernetes/admin.conf create configmap seeded"});
    std::fs::write(lab.folder.join("steps.yaml"), json!({"steps": [step]}).to_string()).unwrap();
    lab.edit(|inventory| {
        inventory["encryptSecrets"] = true.into();
        inventory["playbooks"] = json!(["steps.yaml"]);
    });
}

/// The files that hold one of the lines, or are a database of etcd's.
fn holding(host: &str, secrets: &str) -> String {
    let places = "/etc /root /run /var/backups /var/lib/keelson /var/lib/etcd /var/log";
    sh(host, &format!("grep -rlsF -D skip '{secrets}' {places} || true; find {places} -name db 2>/dev/null || true"))
}

pub fn no_key_stays_behind(lab: &Lab) {
    lab.edit(|inventory| inventory["kubernetes"] = "1.34.3".into());
    lab.run("apply --yes").exits(0);
    let read = "cd /etc/kubernetes; sed -n 2p pki/ca.key; sed -n 2p pki/etcd/ca.key; grep -om1 '[A-Za-z0-9+/]\\{43\\}=' keelson/encryption.yaml";
    let (secrets, sum) = (sh("cp1", read), sh("cp1", &format!("sha256sum {SNAPSHOT}")));
    assert!(secrets.lines().count() == 3 && holding("cp1", &secrets).contains(SNAPSHOT));

    lab.edit(|inventory| inventory["controlPlane"][0]["state"] = "absent".into());
    let plan = lab.run("plan").exits(0);
    lab.run("apply --yes").exits(0);
    assert_eq!(holding("cp1", &secrets), "");
    assert!(plan.destroys("leave/reset@cp1").contains(SNAPSHOT));
    assert_eq!(sh("cp2", &format!("sha256sum {SNAPSHOT}")), sum);

    assert!(lab.run("reset --dry-run").exits(0).destroys("reset/control-plane@cp2").contains(SNAPSHOT));
    lab.run("reset --confirm lab --yes").exits(0);
    assert_eq!(holding("cp2", &secrets), "");
}

pub fn a_new_cluster_runs_its_once_steps(lab: &Lab) {
    lab.run("reset --confirm lab --yes").exits(0);
    lab.edit(|inventory| {
        inventory["controlPlane"] = json!([{"name": "cp2", "host": address("cp2")}]);
        inventory["workers"] = json!([]);
    });
    lab.run("apply --yes").exits(0);
    sh("cp2", "kubectl get configmap seeded");
    lab.run("plan --fail-on-changes").exits(0);
}
