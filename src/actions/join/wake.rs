//! Ends the back-offs of a joiner's kubelet.
//!
//! One that uses its own API server has been refused for as long as that took to start, and would now wait up to half
//! a minute before it asks again.

use std::net::SocketAddr;

use crate::actions::prelude::*;
use crate::cluster::{endpoint, wait};

const SCRIPT: &str = include_str!("../../../templates/join/wake.sh");

/// Acts once the API server answers at all. By the time it is ready, the kubelet may be starting pods.
pub(super) async fn kubelet(run: &Run, node: &Node) -> Result<()> {
    let own = SocketAddr::new(node.address()?, run.port());
    let host = own.ip().to_string();
    wait::retry(Duration::MAX, || endpoint::served(node, &host, own.port())).await?;
    let args = [&own.to_string(), "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/pods"];
    node.ssh.ok(Command::script("wake-kubelet", SCRIPT, args)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::SCRIPT;

    const STATIC_POD: &str = "d91cc6162c7472a06880b08d1f918ad3";

    /// What the script asks of systemd.
    fn asked(server: &str, pods: &[&str]) -> String {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("conf"), format!("    server: https://{server}\n")).unwrap();
        pods.iter().for_each(|pod| std::fs::create_dir_all(folder.path().join("pods").join(pod)).unwrap());
        let script = format!("systemctl() {{ echo \"$*\"; }}\n{SCRIPT}");
        let mut bash = std::process::Command::new("bash");
        let output =
            bash.args(["-c", &script, "-", "[::1]:6443", "conf", "pods"]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn only_a_kubelet_that_still_waits_for_its_own_api_server_is_restarted() {
        assert_eq!(asked("[::1]:6443", &[]), "restart kubelet\n");
        assert_eq!(asked("[::1]:6443", &[STATIC_POD]), "restart kubelet\n");
        assert_eq!(asked("[::1]:6443", &[STATIC_POD, "d95590eb-25ac-4b58-a745-367810f1edb1"]), "");
        assert_eq!(asked("api.example.test:6443", &[STATIC_POD]), "");
    }
}
