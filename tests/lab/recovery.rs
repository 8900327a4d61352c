//! Runs that fail or are killed, and then go on.

use crate::rig::faults::{self, Bootstrap, Then};
use crate::rig::*;

#[test]
fn resumes_a_join_that_a_blocked_port_failed() {
    let lab = Lab::up(&[]);
    // kubeadm would wait for two minutes.
    lab.edit(|inventory| inventory["kubeadm"]["join"]["timeouts"]["etcdAPICall"] = "20s".into());
    let rules = |verb: &str| {
        sh("cp2", &format!("for chain in INPUT OUTPUT; do iptables {verb} $chain -p tcp --dport 2380 -j DROP; done"))
    };
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Started("control-plane/init"));
    rules("-I");
    let joiners = lab.watch_joiners();
    let failed = apply.end().exits(1).says("control-plane/join@cp2").says("keelson resume");
    assert!(failed.steps("step-finished").contains(&"worker/join@w1".to_owned()));
    assert!(lab.etcd_members("cp1").unwrap().iter().any(|name| name.ends_with("(learner)")));
    let cluster = sh("cp1", faults::IDENTITY);

    rules("-D");
    let resumed = lab.run("resume --yes").exits(0);
    joiners.assert_none_was_early();
    assert!(resumed.ran("etcd/remove@cp2"));
    for done in ["certs/create", "control-plane/init", "worker/join"] {
        assert!(!resumed.ran(done), "{done} ran again");
    }
    assert_eq!(sh("cp1", faults::IDENTITY), cluster);
    lab.assert_healthy();
}

#[test]
fn removes_the_learner_that_a_killed_kubeadm_left() {
    let (bootstrap, apply) = Bootstrap::at(faults::LEARNER_ANNOUNCED);
    bootstrap.kill_kubeadm(apply);
    let resumed = bootstrap.go_on(Then::Resume);
    assert!(resumed.ran("etcd/remove") && resumed.ran("host/reset"));
}

#[test]
fn a_fresh_apply_follows_the_join_of_a_killed_run() {
    let (bootstrap, apply) = Bootstrap::at(faults::LEARNER_ANNOUNCED);
    assert_eq!(apply.kill().code, None);
    let applied = bootstrap.go_on(Then::FreshApply);
    assert!(!applied.ran("host/reset"), "a join that was still running was wiped");
}
