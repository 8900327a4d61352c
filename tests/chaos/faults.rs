//! What befalls a run.

use std::time::Duration;

use rustix::process::Signal;

use crate::rig::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    KillAndLoseState,
    CtrlC,
    KillJob,
    DropSsh,
    Reboot,
    StallEtcd,
    SecondOperator,
    DeleteNode,
}

pub const ALL: [Fault; 11] = {
    use Fault::*;
    [Kill, Kill, Kill, KillAndLoseState, CtrlC, KillJob, DropSsh, Reboot, StallEtcd, SecondOperator, DeleteNode]
};

impl Fault {
    /// `host` is that of the step which began last. Where there is no such process or Node just then, nothing happens.
    pub fn strike(self, lab: &Lab, run: &Running, host: &str) {
        match self {
            Self::Kill => run.signal(Signal::KILL),
            Self::KillAndLoseState => {
                run.signal(Signal::KILL);
                eventually("the folder to go", || std::fs::remove_dir_all(lab.state()).map_err(|it| it.to_string()));
            }
            Self::CtrlC => run.signal(Signal::INT),
            Self::KillJob => drop(try_sh(host, "systemctl kill --signal KILL keelson-job")),
            Self::DropSsh => drop(try_sh(host, "pkill -KILL -f '^sshd: root'")),
            Self::Reboot => {
                power("kill", host);
                power("start", host);
                eventually("the host to boot", || try_sh(host, "systemctl is-active ssh containerd"));
            }
            Self::StallEtcd => {
                let signal =
                    |name: &str| CONTROL_PLANE.map(|host| try_sh(host, &format!("pkill -{name} -x etcd")).is_ok());
                signal("STOP");
                std::thread::sleep(Duration::from_secs(7));
                signal("CONT");
            }
            Self::SecondOperator => {
                let second = lab.run("apply --yes --state-dir colleague");
                // The first run may have ended by then.
                assert!(matches!(second.code, Some(4 | 0)), "{}", second.stderr);
            }
            Self::DeleteNode => drop(
                try_sh(host, &format!("kubectl --request-timeout 3s delete node {host}"))
                    .or_else(|_| try_sh("cp1", &format!("kubectl --request-timeout 3s delete node {host}"))),
            ),
        }
    }
}
