//! Whatever is interrupted, whenever, the next run ends in the same healthy cluster.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::rig::Point::{Finished, Says, Started};
use crate::rig::faults::Then::{FreshApply, Resume};
use crate::rig::faults::{LEARNER_ANNOUNCED, PROMOTED, Scene, Then, kill_keelson, kill_kubeadm};
use crate::rig::*;
use crate::table::scenarios;

const INIT: &str = "control-plane/init";
const JOINING: Point = Says("control-plane/join", "[kubelet-start] Starting the kubelet");

scenarios! {
    kill_01: "SIGKILL while the CAs are made" => killed(Started("certs/create"), Resume);
    kill_02: "SIGKILL while hosts are marked" => killed(Finished("host/mark"), FreshApply);
    kill_03: "SIGKILL between drain and init" => killed(Finished("lb/drain"), Resume);
    kill_04: "SIGKILL early in init" => killed(Says(INIT, "[certs]"), FreshApply);
    kill_05: "SIGKILL late in init" => killed(Says(INIT, "[bootstrap-token]"), Resume);
    kill_06: "SIGKILL between drain and join" => killed(Finished("lb/ready"), FreshApply);
    kill_07: "SIGKILL during a worker's join" => killed(Says("worker/join", "[preflight]"), Resume);
    kill_08: "SIGKILL once the learner is announced" => killed(LEARNER_ANNOUNCED, Resume);
    kill_09: "SIGKILL once the learner is promoted" => killed(PROMOTED, FreshApply);
    kill_10: "SIGKILL as kubeadm join ends" => killed(Says("control-plane/join", "its API server to be"), Resume);
    kill_11: "SIGKILL between join and re-add" => killed(Finished("control-plane/join"), FreshApply);
    kill_12: "SIGKILL while routes are laid" => killed(Started("network/routes"), Resume);
    kill_13: "SIGKILL during the final proof" => killed(Says("cluster/verify", "CoreDNS"), FreshApply);

    kubeadm_killed_early_in_init: "kubeadm killed while init writes its files" =>
        healthy("`resume`", &kill_kubeadm(Says(INIT, "[kubeconfig]")));
    kubeadm_killed_late_in_init: "kubeadm killed in init, with the API up" =>
        healthy("`resume`", &kill_kubeadm(Says(INIT, "[upload-config]")));
    kubeadm_killed_as_learner: "kubeadm killed once the learner is announced" =>
        healthy("`resume`", &kill_kubeadm(LEARNER_ANNOUNCED));
    kubeadm_killed_as_voter: "kubeadm killed once the learner is promoted" => killed_as_voter();
    joiner_restarted: "The joiner restarted mid-join" => restart_joiner();
    ssh_cut: "SSH cut for 30 s" => cut_ssh();
    haproxy_reloaded: "HAProxy reloaded mid-run" => reload_haproxy();
    state_deleted: "The state folder deleted mid-run" => delete_state();
    token_expired: "The join tokens expired before `resume`" => expire_tokens();
    two_applies: "Two applies at once" => apply_twice();
    holder_frozen: "The lock's holder frozen" => freeze_holder();
    interrupted: "Ctrl-C once, then twice" => interrupt();
    worker_unreachable: "A worker unreachable from the start" => lose_worker();
    cp1_unreachable: "cp1 unreachable on a finished cluster" => lose_cp1();
    node_deleted: "cp2's Node deleted just after its kubelet started" => delete_node();
    control_plane_wiped: "All control-plane hosts wiped while the workers live" => wipe_control_plane();
    foreign_inventory: "Another cluster's inventory aimed at these hosts" => aim_another_inventory();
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

fn killed(point: Point, then: Then) -> String {
    healthy(if matches!(then, Resume) { "`resume`" } else { "a fresh `apply`" }, &kill_keelson(point, then))
}

/// With two voters, wiping either loses the cluster.
fn killed_as_voter() -> String {
    let resumed = kill_kubeadm(PROMOTED);
    assert!(resumed.ran("control-plane/finish") && !resumed.ran("etcd/remove") && !resumed.ran("host/reset"));
    healthy("`resume`", &resumed)
}

/// The run may get over the fault, or fail and leave it to `resume`.
fn carry_on(scene: &Scene, apply: Running) -> String {
    apply.signal(Signal::CONT);
    let ended = apply.end();
    if ended.code == Some(0) {
        scene.assert_whole();
        return "Healthy after the same run".to_owned();
    }
    ended.exits(1).says("keelson resume");
    healthy("`resume`", &scene.go_on(Resume))
}

fn restart_joiner() -> String {
    let (scene, apply) = Scene::at(LEARNER_ANNOUNCED);
    power("kill", &scene.host);
    apply.signal(Signal::CONT);
    power("start", &scene.host);
    carry_on(&scene, apply)
}

fn cut_ssh() -> String {
    let (scene, apply) = Scene::at(JOINING);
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
    scene.assert_whole();
    assert!(!ended.ran("host/reset"), "a join that went on without the connection was wiped");
    "Healthy after the same run".to_owned()
}

fn reload_haproxy() -> String {
    let (scene, mut apply) = Scene::at(Says(INIT, "[upload-config]"));
    assert_eq!(enabled(), ["cp1"]);
    sh("lb", "systemctl reload haproxy");
    eventually(
        "the reload to undo the drains",
        || if enabled() == CONTROL_PLANE { Ok(()) } else { Err(String::new()) },
    );
    apply.signal(Signal::CONT);
    let joiner = apply.reach(JOINING);
    assert!(!enabled().contains(&joiner), "{joiner} joins while it is in rotation");
    carry_on(&scene, apply)
}

fn delete_state() -> String {
    let (scene, apply) = Scene::at(JOINING);
    std::fs::remove_dir_all(scene.lab.state()).unwrap();
    carry_on(&scene, apply)
}

fn expire_tokens() -> String {
    let (scene, apply) = Scene::at(Says("worker/join", "kubeadm join"));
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
    healthy("`resume`", &scene.go_on(Resume))
}

fn apply_twice() -> String {
    let lab = Lab::up(&[]);
    let (one, other) = (lab.start("apply --yes"), lab.start("apply --yes --state-dir colleague"));
    let mut ended =
        std::thread::scope(|scope| [one, other].map(|run| scope.spawn(|| run.end())).map(|it| it.join().unwrap()));
    ended.sort_by_key(|run| run.code);
    let [winner, loser] = ended;
    winner.exits(0);
    assert_eq!(loser.exits(4).says("held by").steps("step-started"), [""; 0]);
    lab.assert_healthy();
    "One exits 4 having run no step; healthy after the other".to_owned()
}

/// As when a laptop is suspended: its connections stay open and say nothing.
fn freeze_holder() -> String {
    let (scene, frozen) = Scene::at(Finished("lb/ready"));
    let start = Instant::now();
    scene.lab.run("apply --yes --state-dir colleague").exits(4);
    eventually("the lock to free itself", || try_sh("cp1", "flock --nonblock /run/keelson.lock true"));
    let waited = start.elapsed().as_secs();
    scene.lab.run("apply --yes --state-dir colleague").exits(0);
    frozen.signal(Signal::CONT);
    frozen.end();
    scene.assert_whole();
    format!("The lock frees itself in {waited} s; healthy after a colleague's `apply`, and after the holder wakes")
}

fn interrupt() -> String {
    let (scene, apply) = Scene::at(Says(INIT, "[certs]"));
    apply.signal(Signal::CONT);
    apply.signal(Signal::INT);
    let first = apply.end().exits(130).says("keelson resume");
    assert!(first.steps("step-finished").contains(&format!("{INIT}@cp1")) && !first.ran("lb/ready"));

    let mut resume = scene.lab.start("resume --yes");
    let joiner = resume.reach(JOINING);
    resume.signal(Signal::TERM);
    resume.signal(Signal::INT);
    let second = resume.end().exits(130).says("Left at once");
    assert!(!second.steps("step-finished").contains(&format!("control-plane/join@{joiner}")));

    scene.lab.edit(|inventory| inventory["workers"][0]["labels"]["tier"] = "web".into());
    let last = scene.go_on(Resume).says("The inventory has changed");
    assert_eq!(sh("cp1", "kubectl get nodes -l tier=web -o name"), "node/w1");
    healthy("exit 130 twice and `resume` with an edited inventory", &last)
}

fn lose_worker() -> String {
    let lab = Lab::up(&[]);
    power("kill", "w2");
    lab.run("apply --yes").exits(6).says("cannot be reached: w2");
    lab.assert_serving(&NODES[..4]);
    power("start", "w2");
    eventually("w2 to boot", || try_sh("w2", "systemctl is-active ssh containerd"));
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    "Exit 6 with the other four Ready; healthy after `apply` once it is back".to_owned()
}

fn lose_cp1() -> String {
    let lab = Lab::built(&[]);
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
    "Exit 6 with nothing changed; healthy after `apply` once it is back".to_owned()
}

fn delete_node() -> String {
    let lab = Lab::built(&[]);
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
    healthy("`apply`", &ended)
}

fn refused(lab: &Lab, reason: &str) -> String {
    let before = lab.fingerprint(&NODES);
    assert_eq!(lab.run("apply --yes").exits(5).says(reason).steps("step-started"), [""; 0]);
    assert_eq!(lab.fingerprint(&NODES), before);
    assert_eq!(enabled(), CONTROL_PLANE);
    "Exit 5 with nothing changed".to_owned()
}

fn wipe_control_plane() -> String {
    let lab = Lab::built(&[]);
    lab.install(&CONTROL_PLANE);
    refused(&lab, "keelson etcd restore")
}

fn aim_another_inventory() -> String {
    let lab = Lab::built(&[]);
    lab.edit(|inventory| inventory["name"] = "other".into());
    let outcome = refused(&lab, "cp1 belongs to the cluster \"lab\"");
    lab.assert_healthy();
    outcome
}
