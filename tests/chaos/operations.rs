//! What is asked of the cluster, and how kubectl, etcdctl and HAProxy must find it afterwards.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Upgrade,
    ApiServerFlag,
    KubeletSetting,
    Renew,
    /// w2 leaves, or comes back.
    Worker,
    /// cp3 leaves, or comes back.
    ControlPlane,
    ResetNode,
    Restore,
    /// The whole cluster is reset, and then built again.
    Reset,
    /// As `Reset`, with the fault in the build.
    Build,
}

/// Those that take least time come most often.
const ALL: [Operation; 16] = {
    use Operation::*;
    [
        Upgrade,
        ApiServerFlag,
        ApiServerFlag,
        KubeletSetting,
        KubeletSetting,
        Renew,
        Worker,
        Worker,
        Worker,
        ControlPlane,
        ControlPlane,
        ControlPlane,
        ResetNode,
        Restore,
        Reset,
        Build,
    ]
};

pub struct Cluster {
    pub lab: Lab,
    nodes: Vec<&'static str>,
    version: &'static str,
    /// What was written in earlier rounds, and is to be there still.
    witnesses: Vec<String>,
    serial: String,
}

fn kubectl(words: &str) -> String {
    eventually(words, || try_sh("cp1", &format!("kubectl {words}")))
}

fn serial() -> String {
    sh("cp1", "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial")
}

impl Cluster {
    pub fn built() -> Self {
        let lab = Lab::up(&["--kubernetes", "1.33.4"]);
        script(&["mirror"]).unwrap();
        lab.hurry();
        lab.run("apply --yes").exits(0);
        Self { lab, nodes: NODES.into(), version: "1.33.4", witnesses: Vec::new(), serial: String::new() }
    }

    pub fn draw(&self, random: &mut SmallRng) -> Operation {
        // A host that is out during an upgrade keeps its old programs, which is another test's concern.
        let fits = |operation: &&Operation| {
            **operation != Operation::Upgrade || (self.version == "1.33.4" && self.nodes.len() == 5)
        };
        **Vec::from_iter(ALL.iter().filter(fits)).choose(random).unwrap()
    }

    fn toggle(&mut self, list: &str, index: usize, host: &'static str) {
        let leaves = self.nodes.extract_if(.., |node| *node == host).count() > 0;
        self.nodes.extend((!leaves).then_some(host));
        self.lab.edit(|inventory| inventory[list][index]["state"] = if leaves { "absent" } else { "present" }.into());
    }

    /// Returns the command.
    pub fn prepare(&mut self, operation: Operation, round: u64) -> &'static str {
        let witness = format!("configmap/round-{round}");
        kubectl(&format!("create configmap round-{round} --dry-run=client -o yaml | kubectl apply -f -"));
        self.witnesses.push(witness);
        self.serial = serial();
        match operation {
            Operation::Upgrade => {
                self.version = "1.34.3";
                self.lab.edit(|inventory| inventory["kubernetes"] = self.version.into());
            }
            Operation::ApiServerFlag => self.lab.set_flag("event-ttl", &format!("{round}m")),
            Operation::KubeletSetting => {
                self.lab.edit(|inventory| inventory["kubeadm"]["kubelet"]["maxPods"] = (200 + round).into())
            }
            Operation::Renew => return "certs renew",
            Operation::Worker => self.toggle("workers", 1, "w2"),
            Operation::ControlPlane => self.toggle("controlPlane", 2, "cp3"),
            Operation::ResetNode => return "reset --node cp2 --confirm lab",
            Operation::Restore => {
                let _ = std::fs::remove_file(self.lab.folder.join("backup.tar"));
                self.lab.run("etcd backup --out backup.tar").exits(0);
                kubectl("create configmap after-the-backup");
                return "etcd restore backup.tar --confirm lab";
            }
            Operation::Reset => {
                self.witnesses.clear();
                return "reset --confirm lab";
            }
            Operation::Build => {
                self.witnesses.clear();
                self.lab.run("reset --confirm lab --yes").exits(0);
            }
        }
        "apply"
    }

    #[track_caller]
    pub fn assert_as_asked(&self, operation: Operation, round: u64) {
        let count = self.nodes.len().to_string();
        // A host that has just booted is still shown as it was before.
        let ready = format!("get nodes --no-headers | grep -c ' Ready .*v{}' | grep -x {count}", self.version);
        kubectl(&ready);
        self.lab.assert_serving(&self.nodes);
        let mut found = Vec::from_iter(
            kubectl("get configmaps -o name | { grep -v kube-root-ca || true; }").lines().map(str::to_owned),
        );
        let mut witnesses = self.witnesses.clone();
        [&mut found, &mut witnesses].into_iter().for_each(|names| names.sort());
        assert_eq!(found, witnesses);
        let control_plane = Vec::from_iter(self.nodes.iter().filter(|node| node.starts_with("cp")));
        let with_role = kubectl("get nodes -l node-role.kubernetes.io/control-plane -o name");
        assert_eq!(with_role.lines().count(), control_plane.len());
        for host in NODES.iter().filter(|host| !self.nodes.contains(host)) {
            sh(host, "! pgrep -x 'etcd|kubelet' && ! test -e /etc/kubernetes/pki/ca.key");
        }
        match operation {
            Operation::ApiServerFlag => {
                control_plane
                    .iter()
                    .for_each(|host| drop(sh(host, &format!("pgrep -ax kube-apiserver | grep -e event-ttl={round}m"))));
            }
            Operation::KubeletSetting => {
                let capacities = "get nodes -o custom-columns=:.status.capacity.pods";
                kubectl(&format!("{capacities} | grep -cx {} | grep -x {count}", 200 + round));
            }
            Operation::Renew => assert_ne!(serial(), self.serial),
            _ => {}
        }
        assert_eq!(self.lab.run("plan").exits(0).planned(), [""; 0]);
    }
}
