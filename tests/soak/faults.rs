//! Whatever is interrupted, whenever, the next run ends in the same healthy cluster.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::rig::Point::{Finished, Says, Started};
use crate::rig::faults::Then::{FreshApply, Resume};
use crate::rig::faults::{Bootstrap, LEARNER_ANNOUNCED, PROMOTED, Then};
use crate::rig::*;
use crate::table::scenarios;

const INIT: &str = "control-plane/init";
const JOINING: Point = Says("control-plane/join", "[kubelet-start] Starting the kubelet");

scenarios! {
    killed_and_resumed: "SIGKILL while the CAs are made, before init, late in init, in a worker's join, after a promotion and at the routes" =>
        killed(Resume, &[Started("certs/create"), Finished("lb/drain"), Says(INIT, "[bootstrap-token]"),
            Says("worker/join", "[preflight]"), PROMOTED, Started("network/routes")]);
    killed_and_applied_afresh: "SIGKILL while hosts are marked, early in init, before the joins, after a join and in the final check" =>
        killed(FreshApply, &[Finished("host/mark"), Says(INIT, "[certs]"), Finished("lb/ready"),
            Finished("control-plane/join"), Says("cluster/verify", "CoreDNS")]);
    kubeadm_killed: "kubeadm killed while init writes its files, in init with the API up, and once a learner is promoted" =>
        kill_kubeadm();
    reload_and_cut: "HAProxy reloaded in init, and SSH cut for 30 s in a join" => reload_and_cut_ssh();
    joiner_restarted: "The state folder deleted, and the joiner restarted mid-join" => restart_joiner();
    two_applies: "Two applies at once, with a worker unreachable" => apply_twice();
    holder_frozen: "The lock's holder frozen" => freeze_holder();
    interrupted: "Ctrl-C once, then twice" => interrupt();
    tokens_and_lost_hosts: "The join tokens expired; then cp1 unreachable, a Node deleted, another inventory, and the control plane wiped" => {
        let (bootstrap, resumed) = expire_tokens();
        bootstrap.lab.follow(&[
            ("cp1-unreachable", lose_cp1),
            ("node-deleted", delete_node),
            ("foreign", aim_another_inventory),
            ("wiped", wipe_control_plane),
        ]);
        format!("{resumed}; exit 6 with nothing changed; the Node is back; the last two are refused with nothing changed")
    };
}

/// Names the repairs that a run made.
fn healthy(run: &str, ended: &Ended) -> String {
    let repairs = [INIT, "control-plane/revive", "control-plane/finish", "worker/finish", "etcd/remove", "host/reset"];
    let repairs = repairs.into_iter().chain(["node/forget", "lb/restore"]).filter(|step| ended.ran(step));
    match repairs.map(|step| format!("`{step}`")).collect::<Vec<_>>().join(", ") {
        steps if steps.is_empty() => format!("Healthy after {run}"),
        steps => format!("Healthy after {run}, which ran {steps}"),
    }
}

/// One bootstrap, killed at each point in turn.
fn killed(then: Then, points: &[Point]) -> String {
    let (mut bootstrap, first) = Bootstrap::at(points[0]);
    assert_eq!(first.kill().code, None);
    for point in &points[1..] {
        assert_eq!(bootstrap.go_on_to(then, *point).kill().code, None);
    }
    healthy(if matches!(then, Resume) { "`resume`" } else { "a fresh `apply`" }, &bootstrap.go_on(then))
}

fn kill_kubeadm() -> String {
    let (mut bootstrap, apply) = Bootstrap::at(Says(INIT, "[kubeconfig]"));
    bootstrap.kill_kubeadm(apply);
    for point in [Says(INIT, "[upload-config]"), PROMOTED] {
        let resume = bootstrap.go_on_to(Resume, point);
        bootstrap.kill_kubeadm(resume);
    }
    // With two voters, wiping either loses the cluster.
    let resumed = bootstrap.go_on(Resume);
    assert!(resumed.ran("control-plane/finish") && !resumed.ran("etcd/remove") && !resumed.ran("host/reset"));
    healthy("`resume`", &resumed)
}

/// The run may get over the fault, or fail and leave it to `resume`.
fn carry_on(bootstrap: &Bootstrap, apply: Running) -> String {
    apply.signal(Signal::CONT);
    let ended = apply.end();
    if ended.code == Some(0) {
        bootstrap.assert_whole();
        return "Healthy after the same run".to_owned();
    }
    ended.exits(1).says("keelson resume");
    healthy("`resume`", &bootstrap.go_on(Resume))
}

fn restart_joiner() -> String {
    let (bootstrap, apply) = Bootstrap::at(LEARNER_ANNOUNCED);
    std::fs::remove_dir_all(bootstrap.lab.state()).unwrap();
    power("kill", &bootstrap.host);
    apply.signal(Signal::CONT);
    power("start", &bootstrap.host);
    carry_on(&bootstrap, apply)
}

fn reload_and_cut_ssh() -> String {
    let (mut bootstrap, mut apply) = Bootstrap::at(Says(INIT, "[upload-config]"));
    assert_eq!(enabled(), ["cp1"]);
    sh("lb", "systemctl reload haproxy");
    eventually(
        "the reload to undo the drains",
        || if enabled() == CONTROL_PLANE { Ok(()) } else { Err(String::new()) },
    );
    apply.signal(Signal::CONT);
    bootstrap.pause_at(&mut apply, JOINING);
    assert!(!enabled().contains(&bootstrap.host), "{} joins while it is in rotation", bootstrap.host);

    let rules = |verb: &str| {
        sh(
            "gw",
            &format!(
                "iptables {verb} OUTPUT -p tcp --dport 22 -j DROP; iptables {verb} INPUT -p tcp --sport 22 -j DROP"
            ),
        )
    };
    rules("-I");
    apply.signal(Signal::CONT);
    std::thread::sleep(Duration::from_secs(30));
    rules("-D");
    let ended = apply.end().exits(0);
    bootstrap.assert_whole();
    assert!(!ended.ran("host/reset"), "a join that went on without the connection was wiped");
    "Healthy after the same run".to_owned()
}

fn expire_tokens() -> (Bootstrap, String) {
    let (bootstrap, apply) = Bootstrap::at(Says("worker/join", "kubeadm join"));
    apply.kill();
    for node in &NODES[1..] {
        sh(node, "systemctl stop keelson-job || true");
    }
    let expired = sh(
        "cp1",
        r#"kubectl -n kube-system get secrets -o name --field-selector type=bootstrap.kubernetes.io/token |
        xargs -I@ kubectl -n kube-system patch @ -p '{"stringData": {"expiration": "2020-01-01T00:00:00Z"}}'"#,
    );
    assert!(expired.lines().count() > 1, "no join had a token");
    let outcome = healthy("`resume`", &bootstrap.go_on(Resume));
    (bootstrap, outcome)
}

fn apply_twice() -> String {
    let lab = Lab::up(&[]);
    power("kill", "w2");
    let (one, other) = (lab.start("apply --yes"), lab.start("apply --yes --state-dir colleague"));
    let mut ended =
        std::thread::scope(|scope| [one, other].map(|run| scope.spawn(|| run.end())).map(|it| it.join().unwrap()));
    ended.sort_by_key(|run| run.code);
    let [loser, winner] = ended;
    winner.exits(6).says("cannot be reached: w2");
    assert_eq!(loser.exits(4).says("held by").steps("step-started"), [""; 0]);
    lab.assert_serving(&NODES[..4]);

    power("start", "w2");
    eventually("w2 to boot", || try_sh("w2", "systemctl is-active ssh containerd"));
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    "One exits 4 having run no step, and the other 6 with four nodes Ready; healthy after `apply` once the worker is back".to_owned()
}

/// As when a laptop is suspended: its connections stay open and say nothing.
fn freeze_holder() -> String {
    let (bootstrap, frozen) = Bootstrap::at(Finished("lb/ready"));
    let start = Instant::now();
    bootstrap.lab.run("apply --yes --state-dir colleague").exits(4);
    eventually("the lock to free itself", || try_sh("cp1", "flock --nonblock /run/keelson.lock true"));
    let waited = start.elapsed().as_secs();
    bootstrap.lab.run("apply --yes --state-dir colleague").exits(0);
    frozen.signal(Signal::CONT);
    frozen.end();
    bootstrap.assert_whole();
    format!("The lock frees itself in {waited} s; healthy after a colleague's `apply`, and after the holder wakes")
}

fn interrupt() -> String {
    let (bootstrap, apply) = Bootstrap::at(Says(INIT, "[certs]"));
    apply.signal(Signal::CONT);
    apply.signal(Signal::INT);
    let first = apply.end().exits(130).says("keelson resume");
    assert!(first.steps("step-finished").contains(&format!("{INIT}@cp1")) && !first.ran("lb/ready"));

    let mut resume = bootstrap.lab.start("resume --yes");
    let joiner = resume.reach(JOINING);
    resume.signal(Signal::TERM);
    resume.signal(Signal::INT);
    let second = resume.end().exits(130).says("Left at once");
    assert!(!second.steps("step-finished").contains(&format!("control-plane/join@{joiner}")));

    bootstrap.lab.edit(|inventory| inventory["workers"][0]["labels"]["tier"] = "web".into());
    let last = bootstrap.go_on(Resume).says("The inventory has changed");
    assert_eq!(sh("cp1", "kubectl get nodes -l tier=web -o name"), "node/w1");
    healthy("exit 130 twice and `resume` with an edited inventory", &last)
}

fn lose_cp1(lab: &Lab) {
    sh("cp1", "kubectl create configmap witness");
    power("kill", "cp1");
    let before = lab.fingerprint(&NODES[1..]);
    assert_eq!(lab.run("apply --yes").exits(6).says("cannot be reached: cp1").steps("step-started"), [""; 0]);
    assert_eq!(lab.fingerprint(&NODES[1..]), before);
    power("start", "cp1");
    eventually("cp1 to boot", || try_sh("cp1", "systemctl is-active ssh containerd"));
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    sh("cp1", "kubectl get configmap witness");
}

fn delete_node(lab: &Lab) {
    sh("cp2", "systemctl restart kubelet");
    eventually("cp2's kubelet to register", || {
        try_sh(
            "cp2",
            "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID kubelet) | grep 'Successfully registered'",
        )
    });
    sh("cp1", "kubectl delete node cp2");
    let ended = lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    assert!(!ended.ran("etcd/remove") && !ended.ran("host/reset"));
}

fn refused(lab: &Lab, reason: &str) {
    let before = lab.fingerprint(&NODES);
    assert_eq!(lab.run("apply --yes").exits(5).says(reason).steps("step-started"), [""; 0]);
    assert_eq!(lab.fingerprint(&NODES), before);
    assert_eq!(enabled(), CONTROL_PLANE);
}

fn wipe_control_plane(lab: &Lab) {
    lab.install(&CONTROL_PLANE);
    refused(lab, "keelson etcd restore");
}

fn aim_another_inventory(lab: &Lab) {
    lab.edit(|inventory| inventory["name"] = "other".into());
    refused(lab, "cp1 belongs to the cluster \"lab\"");
    lab.assert_healthy();
    lab.edit(|inventory| inventory["name"] = "lab".into());
}
