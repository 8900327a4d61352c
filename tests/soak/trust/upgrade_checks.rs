//! What cannot work is refused before an upgrade touches any node.

use serde_json::json;

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    refusals: "An upgrade with an early etcd, a full disk, a removed API in use and cgroup v1" => {
        let lab = Lab::up(&["--kubernetes", "1.33.4", "--workers", "1"]);
        script(&["mirror"]).unwrap();
        lab.hurry();
        lab.set_flag("runtime-config", &format!("{OLD_API}=true"));
        lab.run("apply --yes").exits(0);
        lab.follow(&[
            ("etcd", etcd_takes_no_short_cut),
            ("disk", the_snapshot_must_fit),
            ("removed-api", one_server_that_saw_a_removed_api_is_enough),
            ("cgroups", cgroup_v1_must_be_allowed),
        ]);
        "Each is refused with nothing restarted, and the upgrade goes through once the API's use is waived".into()
    };
}

/// Its policies are served up to 1.33.
const OLD_API: &str = "admissionregistration.k8s.io/v1beta1";

fn set_version(lab: &Lab, version: &str) {
    lab.edit(|inventory| inventory["kubernetes"] = version.into());
}

#[track_caller]
fn assert_refused(lab: &Lab, words: &[&str]) {
    let running = || pids(&CONTROL_PLANE, "kube-apiserver");
    let before = running();
    for command in ["plan", "apply --yes"] {
        words.iter().fold(lab.run(command).exits(5), |ended, words| ended.says(words));
    }
    assert_eq!(running(), before);
}

/// The tags need not exist, because nothing is pulled.
fn etcd_takes_no_short_cut(lab: &Lab) {
    let before = lab.inventory();
    for (tag, words) in [("3.6.5-0", "must be 3.5.20 or later"), ("3.7.0-0", "would skip a minor")] {
        lab.edit(|inventory| inventory["kubeadm"]["cluster"]["etcd"]["local"]["imageTag"] = tag.into());
        assert_refused(lab, &[words, "cp1, cp2, cp3: etcd 3.5.16"]);
    }
    lab.edit(|inventory| *inventory = before);
}

fn the_snapshot_must_fit(lab: &Lab) {
    set_version(lab, "1.34.3");
    sh("cp1", "mkdir -p /var/backups && mount -t tmpfs -o size=64k none /var/backups");
    assert_refused(lab, &["does not fit on cp1", "/var/backups has 0 MB free", "for the snapshot"]);
    sh("cp1", "umount /var/backups");
    lab.run("plan").exits(0);
}

fn one_server_that_saw_a_removed_api_is_enough(lab: &Lab) {
    set_version(lab, "1.34.3");
    lab.set_flag("runtime-config", &format!("{OLD_API}=false"));
    let server = address("cp3");
    sh("cp3", &format!("kubectl --server https://{server}:6443 get --raw /apis/{OLD_API}/validatingadmissionpolicies"));
    assert_refused(lab, &[&format!("validatingadmissionpolicies in {OLD_API}, asked of cp3")]);
    lab.run("plan --ignore removed-api-in-use").exits(0).says("lets it pass");

    // cp3 still has its count when the run is resumed.
    let mut apply = lab.start("apply --yes --ignore removed-api-in-use");
    apply.reach(Point::Finished("control-plane/update@cp1"));
    apply.kill();
    lab.run("resume --yes").exits(0);
    assert_eq!(sh("cp1", "kubectl get nodes | grep -c v1.34.3"), "4");
}

/// It follows the upgrade to 1.34. The lab has no 1.35, so that one is only planned.
fn cgroup_v1_must_be_allowed(lab: &Lab) {
    set_version(lab, "1.35.9");
    if sh("w1", "stat -fc %T /sys/fs/cgroup") != "cgroup2fs" {
        assert_refused(lab, &["cgroup-v1-unsupported", "would not start on cp1, cp2, cp3, w1"]);
        lab.edit(|inventory| inventory["kubeadm"]["kubelet"]["failCgroupV1"] = json!(false));
    }
    lab.run("plan").exits(0).says("from 1.34.3 to 1.35.9");
}
