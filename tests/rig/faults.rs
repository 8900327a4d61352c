//! A bootstrap with a fault in the middle, which must end in the cluster that it began.

use rustix::process::Signal;

use super::{Ended, Lab, NODES, Point, Running, eventually, model, sh, try_sh};

pub const LEARNER_ANNOUNCED: Point = Point::Says("control-plane/join", "Announced new etcd member");
pub const PROMOTED: Point = Point::Says("control-plane/join", "its etcd member votes");
/// Differs if init has run again.
pub const IDENTITY: &str = "kubectl get namespace kube-system -o jsonpath='{.metadata.uid}'";
const CA: &str = "cat /etc/kubernetes/pki/ca.crt";
/// It does not go through the balancer, which a fault may have upset.
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/super-admin.conf --server https://127.0.0.1:6443";

#[derive(Clone, Copy, Debug)]
pub enum Then {
    Resume,
    /// With no state folder, as on a colleague's machine.
    FreshApply,
}

/// A bootstrap that has got to a point.
pub struct Bootstrap {
    pub lab: Lab,
    /// The host of the step that got there.
    pub host: String,
    ca: Option<String>,
    witnessed: bool,
}

impl Bootstrap {
    /// The run is paused. If init has got far enough, a ConfigMap has been written.
    pub fn at(point: Point) -> (Self, Running) {
        Self::on(Lab::up(&[]), point)
    }

    pub fn on(lab: Lab, point: Point) -> (Self, Running) {
        let mut apply = lab.start("apply --yes");
        let mut bootstrap = Self { lab, host: String::new(), ca: None, witnessed: false };
        let (Point::Started(step) | Point::Finished(step) | Point::Says(step, _)) = point;
        // A point in a join passes quickly, so the ConfigMap is written on the way there.
        if step.starts_with("control-plane/join") {
            bootstrap.pause_at(&mut apply, Point::Says("control-plane/init", "[upload-config]"));
            apply.signal(Signal::CONT);
        }
        bootstrap.pause_at(&mut apply, point);
        (bootstrap, apply)
    }

    pub fn pause_at(&mut self, run: &mut Running, point: Point) {
        self.host = run.reach(point);
        run.signal(Signal::STOP);
        let (Point::Started(step) | Point::Finished(step) | Point::Says(step, _)) = point;
        let early = ["certs/", "host/", "lb/drain", "control-plane/init"].iter().any(|it| step.starts_with(it));
        let write = format!("{KUBECTL} --request-timeout 5s -n kube-system create configmap witness");
        self.witnessed = self.witnessed || try_sh("cp1", &write).is_ok();
        assert!(self.witnessed || early, "no ConfigMap could be written before the fault");
        self.ca = self.ca.take().or_else(|| try_sh("cp1", CA).ok());
    }

    /// The next run, after one that did not get to the end.
    pub fn start(&self, then: Then) -> Running {
        model::assert_allowed(&NODES);
        if let Then::FreshApply = then {
            std::fs::remove_dir_all(self.lab.state()).unwrap();
        }
        self.lab.start(if let Then::Resume = then { "resume --yes" } else { "apply --yes" })
    }

    /// That run, paused at a later point.
    pub fn go_on_to(&mut self, then: Then, point: Point) -> Running {
        let mut run = self.start(then);
        self.pause_at(&mut run, point);
        run
    }

    pub fn go_on(&self, then: Then) -> Ended {
        let ended = self.start(then).end().exits(0);
        self.assert_whole();
        ended
    }

    /// The paused run then fails.
    pub fn kill_kubeadm(&self, run: Running) {
        sh(&self.host, "pkill -KILL -x kubeadm");
        run.signal(Signal::CONT);
        run.end().exits(1).says("keelson resume");
    }

    /// The cluster is healthy, has what it had before the fault, and needs nothing more.
    #[track_caller]
    pub fn assert_whole(&self) {
        self.lab.assert_healthy();
        if let Some(ca) = &self.ca {
            assert_eq!(&sh("cp3", CA), ca, "the CA was made again");
        }
        if self.witnessed {
            eventually("the ConfigMap", || try_sh("cp3", "kubectl -n kube-system get configmap witness"));
        }
        assert_eq!(self.lab.run("plan").exits(0).planned(), [""; 0]);
    }
}
