//! Causes planted on the lab, which `check`, `doctor` and a failed step must each name.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::{Value, json};

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    on_blank_hosts: "Causes planted on blank hosts, for `check`" => before_a_bootstrap();
    on_a_cluster: "Causes planted on a cluster built by hand, for `doctor`" => on_a_running_cluster();
    in_a_step: "An API server flag that does not exist" => with_a_bad_flag();
}

/// The cause, the host, and the script that plants it there.
const ON_HOSTS: &[(&str, &str, &str)] = &[
    ("swap-enabled", "w1", r"printf 'Filename Type Size Used Priority\n/swap file 1024 0 -2\n' | pretend /proc/swaps"),
    ("host-too-small", "cp3", "sed 's/^MemTotal:.*/MemTotal: 900000 kB/' /proc/meminfo | pretend /proc/meminfo"),
    ("disk-space-low", "w2", "mkdir -p /var/lib/kubelet; mount -t tmpfs -o size=100m none /var/lib/kubelet"),
    ("kernel-net-prereqs", "w1", "echo 0 >/proc/sys/net/ipv4/ip_forward"),
    ("cgroup-driver-mismatch", "cp2", "edit_containerd 's/SystemdCgroup = true/SystemdCgroup = false/'"),
    ("cri-plugin-disabled", "w1", r#"edit_containerd '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]'"#),
    ("runtime-down", "w2", "systemctl stop containerd"),
    ("sandbox-image-mismatch", "cp3", r#"edit_containerd 's|^sandbox_image.*|sandbox_image = "pause:3.6"|'"#),
    ("missing-program", "w2", "rm /usr/local/bin/kubeadm"),
    ("port-in-use", "cp1", "systemd-run --socket-property ListenStream=10259 true"),
    ("leftover-state", "cp2", "mkdir -p /var/lib/etcd; touch /var/lib/etcd/old"),
    ("clock-skew", "w1", r#"shim date 'exec /usr/bin/date -d "-10 minutes" "$@"'"#),
    ("duplicate-machine-id", "w1", "pretend /etc/machine-id <<<0123456789abcdef0123456789abcdef"),
    ("duplicate-machine-id", "w2", "pretend /etc/machine-id <<<0123456789abcdef0123456789abcdef"),
    ("duplicate-node-name", "w2", "hostname w1"),
    ("proxy-no-proxy-missing", "cp1", "systemctl set-environment HTTPS_PROXY=http://172.29.0.5:3128"),
    ("coredns-loop", "w2", "echo nameserver 127.0.0.53 >/etc/resolv.conf"),
    ("selinux-blocking", "cp3", "shim getenforce 'echo Enforcing'"),
    ("fapolicyd-blocking", "cp2", "systemd-run --unit fapolicyd sleep 600"),
    ("cidr-overlap", "cp3", "ip link add plant type bridge; ip address add 10.244.7.1/24 dev plant"),
    ("mtu-mismatch", "w1", "block tcp dport 10250 meta length gt 1300 drop"),
];

pub fn plant(host: &str, script: &str) {
    sh(host, &format!("{}\n{script}", include_str!("plants.sh")));
}

/// Asks one command about one cause after another, and fails at the end with all that it got wrong.
struct Exam<'a> {
    lab: &'a Lab,
    command: &'static str,
    named: BTreeSet<&'static str>,
    missed: Vec<String>,
}

impl<'a> Exam<'a> {
    fn new(lab: &'a Lab, command: &'static str) -> Self {
        Self { lab, command, named: BTreeSet::new(), missed: Vec::new() }
    }

    /// Returns the seconds that it took.
    fn finds_no_error(&mut self) -> f32 {
        let start = Instant::now();
        let ended = self.lab.run(self.command);
        if ended.code != Some(0) {
            self.missed.push(format!("a healthy lab: {}{}", ended.stdout, ended.stderr));
        }
        start.elapsed().as_secs_f32()
    }

    /// Each is a cause, and the host that it must be pinned on, if any. Returns the seconds that it took.
    fn finds(&mut self, causes: &[(&'static str, &str)]) -> f32 {
        let start = Instant::now();
        let ended = self.lab.run(self.command);
        let findings = ended.json()["findings"].as_array().unwrap().clone();
        assert_eq!(ended.code, Some(findings.iter().any(|it| it["severity"] == "error").into()));
        for (id, host) in causes {
            let on_host = |it: &Value| host.is_empty() || it["hosts"].as_array().unwrap().contains(&json!(host));
            if findings.iter().any(|it| it["id"] == *id && on_host(it)) {
                self.named.insert(id);
            } else {
                let found: Vec<_> = findings.iter().map(|it| json!([it["id"], it["hosts"], it["evidence"]])).collect();
                self.missed.push(format!("{id} on {host}: {}", json!(found)));
            }
        }
        start.elapsed().as_secs_f32()
    }

    fn planted(&mut self, id: &'static str, blamed: &str, host: &str, script: &str, undo: &str) -> f32 {
        plant(host, script);
        let seconds = self.finds(&[(id, blamed)]);
        plant(host, undo);
        seconds
    }

    fn edited(&mut self, id: &'static str, blamed: &str, change: impl FnOnce(&mut Value)) {
        let before = self.lab.inventory();
        self.lab.edit(change);
        self.finds(&[(id, blamed)]);
        self.lab.edit(|inventory| *inventory = before);
    }

    fn apply_refuses(&self, id: &str) {
        let before = (self.lab.fingerprint(&NODES), enabled());
        self.lab.run("apply --yes").exits(5).says(id);
        assert_eq!((self.lab.fingerprint(&NODES), enabled()), before, "{id}");
    }

    fn count(self) -> usize {
        assert!(self.missed.is_empty(), "{}", self.missed.join("\n"));
        self.named.len()
    }
}

fn unmanaged(inventory: &mut Value) {
    inventory["loadBalancer"] = json!({"type": "unmanaged"});
}

fn before_a_bootstrap() -> String {
    let lab = Lab::up(&[]);
    let mut exam = Exam::new(&lab, "check");
    let blank = lab.fingerprint(&NODES);
    let healthy = exam.finds_no_error();
    assert_eq!((lab.fingerprint(&NODES), enabled()), (blank, CONTROL_PLANE.map(String::from).into()));

    plant("cp2", "block tcp dport 2380 drop");
    let blocked = exam.finds(&[("ports-blocked", "cp2")]);
    exam.apply_refuses("ports-blocked");
    lab.run("check --ignore ports-blocked").exits(0);
    plant("cp2", "unblock");

    plant("lb", "end_tls");
    exam.edited("lb-tls-termination", "", unmanaged);
    exam.apply_refuses("lb-tls-termination");
    plant("lb", "restore_haproxy; edit_haproxy '/server cp3/d'");
    exam.edited("lb-member-missing", "cp3", unmanaged);
    plant("lb", "restore_haproxy");
    exam.planted(
        "lb-backend-unavailable",
        "",
        "lb",
        "edit_haproxy 's/check fall/check port 1 fall/'",
        "restore_haproxy",
    );
    exam.planted("lb-member-unknown", "", "lb", r"edit_haproxy '$a\  server old 172.29.0.19:6443'", "restore_haproxy");
    let own_haproxy = r"printf 'global\n maxconn 50\nlisten x\n bind :6443\n' >/run/x.cfg; haproxy -D -f /run/x.cfg";
    exam.planted("lb-port-conflict", "cp1", "cp1", own_haproxy, "pkill haproxy");

    exam.edited("lb-port-mismatch", "", |it| it["endpoint"] = format!("{ENDPOINT}:8443").into());
    exam.edited("lb-access", "", |it| it["loadBalancer"]["backend"] = "other".into());
    exam.edited("node-network-mismatch", "w1", |it| it["network"]["nodes"] = "10.0.0.0/16".into());
    exam.edited("wrong-advertise-address", "w1", |it| it["workers"][0]["address"] = "172.29.0.99".into());
    exam.edited("host-unreachable", "w2", |it| it["workers"][1]["ssh"] = json!({"port": 23}));
    plant("w2", "useradd -m -p '*' plain; cp -r /root/.ssh /home/plain/; chown -R plain /home/plain");
    exam.edited("no-privilege", "w2", |it| it["workers"][1]["ssh"] = json!({"user": "plain"}));

    crate::steering::check_readiness();
    crate::steering::hairpin("cp2", true);
    exam.finds(&[("lb-hairpin", "cp2")]);
    crate::steering::hairpin("cp2", false);

    ON_HOSTS.iter().for_each(|(_, host, script)| plant(host, script));
    exam.finds(&ON_HOSTS.iter().map(|(id, host, _)| (*id, *host)).collect::<Vec<_>>());
    exam.apply_refuses("swap-enabled");
    format!(
        "All {} named; `check` takes {healthy:.1} s when healthy and {blocked:.1} s with a port blocked",
        exam.count()
    )
}

fn on_a_running_cluster() -> String {
    let lab = Lab::up(&[]);
    script(&["baseline"]).unwrap();
    let mut exam = Exam::new(&lab, "doctor");
    exam.finds_no_error();

    lab.run("doctor --bundle evidence.tar.gz").exits(0);
    let evidence =
        output(std::process::Command::new("tar").arg("-xOf").arg(lab.folder.join("evidence.tar.gz"))).unwrap();
    let key = sh("cp1", "sed -n 2p /etc/kubernetes/pki/apiserver-etcd-client.key");
    assert!(evidence.contains("kube-apiserver") && !evidence.contains("PRIVATE KEY-") && !evidence.contains(&key));

    let binding = "rolebinding -n kube-public kubeadm:bootstrap-signer-clusterinfo";
    let (delete, restore) = (
        format!("kubectl get {binding} -o yaml >/root/kept; kubectl delete {binding}"),
        "kubectl create -f /root/kept",
    );
    exam.planted("cluster-info-rbac-missing", "", "cp1", &delete, restore);
    exam.planted("ports-blocked", "w1", "w1", "block tcp dport 10250 drop", "unblock");
    exam.planted("etcd-learner-not-started", "", "cp1", "add_member --learner", "remove_member");
    exam.planted("etcd-stale-member", "", "cp1", "add_member", "remove_member");
    let restore = "mv /etc/kubernetes/pki/front-proxy-client.{first,crt}";
    exam.planted("certs-expiring", "cp2", "cp2", "reissue front-proxy-client front-proxy-ca 5", restore);
    exam.planted("certs-expired", "cp2", "cp2", "reissue front-proxy-client front-proxy-ca -1", restore);
    exam.planted("lb-member-missing", "cp3", "lb", "edit_haproxy '/server cp3/d'", "restore_haproxy");

    // An appliance may hold the API server's real key.
    let pem = sh("cp1", "cat /etc/kubernetes/pki/apiserver.{crt,key}");
    plant("lb", &format!("echo '{pem}' >/etc/haproxy/lb.pem; end_tls"));
    exam.edited("lb-tls-termination", "", unmanaged);
    plant("lb", "restore_haproxy");

    lab.haproxy("set server control-plane/cp2 state drain");
    plant("w2", "systemctl stop kubelet");
    plant(
        "cp3",
        r"sed -i 's/^    - kube-scheduler$/&\n    - --no-such-flag/' /etc/kubernetes/manifests/kube-scheduler.yaml
        until grep -qs no-such-flag /var/log/pods/*/kube-scheduler/*.log; do sleep 0.5; done",
    );
    exam.finds(&[("lb-member-drained", "cp2"), ("node-not-ready", "w2"), ("invalid-component-flag", "cp3")]);
    format!("All {} named, and none before they were planted", exam.count())
}

fn with_a_bad_flag() -> String {
    let lab = Lab::up(&["--control-planes", "1", "--workers", "0"]);
    let good = lab.inventory();
    lab.edit(|it| it["kubeadm"]["cluster"]["apiServer"]["extraArgs"] = json!([{"name": "no-such-flag", "value": "x"}]));
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Says("control-plane/init", "Starting the kubelet"));
    let start = Instant::now();
    apply.end().exits(1).says("invalid-component-flag").says("no-such-flag");
    let seconds = start.elapsed().as_secs();

    lab.edit(|inventory| *inventory = good);
    lab.run("resume --yes").exits(0);
    lab.assert_serving(&["cp1"]);
    format!("Named {seconds} s after the kubelet starts; healthy after a corrected inventory and `resume`")
}
