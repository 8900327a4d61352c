//! Holding the API servers still while etcd's leader changes.

use futures::future::join_all;
use tokio::time::timeout;

use crate::actions::prelude::*;
use crate::ssh::Process;

const SCRIPT: &str =
    concat!(include_str!("../../../templates/rollout/pods.sh"), include_str!("../../../templates/rollout/pause.sh"));

/// etcd drops the writes that reach it while its leader changes, and each then fails after 7 s. A paused API server
/// only delays them. Each goes on when its process here is dropped, or by itself; one that cannot be paused is left out.
pub(super) async fn api_servers(run: &Run) -> Vec<Process> {
    async fn answered(mut process: Process) -> Option<Process> {
        process.line().await.ok()?.map(|_| process)
    }
    let arm = |node| async move {
        let node: &Node = node;
        let armed = async { answered(node.ssh.spawn(Command::script("pause", SCRIPT, [""; 0])).await.ok()?).await };
        timeout(Duration::from_secs(5), armed).await.ok()?
    };
    let pause = |mut process: Process| async move {
        process.send(b"\n").await.ok()?;
        timeout(Duration::from_millis(500), answered(process)).await.ok()?
    };
    let armed = join_all(run.control_plane().filter(|node| node.is_usable()).map(arm).collect::<Vec<_>>()).await;
    join_all(armed.into_iter().flatten().map(pause).collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
