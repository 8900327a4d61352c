//! Gives a node back the control plane that it had, after an update that left it unhealthy.

use super::{pods_script, quorum};
use crate::actions::prelude::*;
use crate::host::layout::ETCD_MANIFEST;
use crate::host::{crash_loop, job};

const RESTORE: &str = pods_script!("restore_previous");

pub(in crate::actions) async fn forget_previous(node: &Node) -> Result<()> {
    // Half of the folder would pass for all of it.
    let script = "cd /var/lib/keelson && rm -rf previous.new && if [[ -d previous ]]; then mv previous previous.new && rm -r previous.new; fi";
    node.ssh.ok(Command::script("forget-previous", script, [""; 0])).await?;
    Pending::clear(&node.ssh, &[Pending::Update]).await
}

/// A kubelet that uses its own API server has been silent for as long as that was down.
pub(super) async fn ready_again(run: &Run, node: &Node, step: &StepContext) -> Result<()> {
    if node.object.as_ref().is_some_and(|before| before.ready) {
        run.watch().await?.node(step, &node.name, "its Node to be Ready again", |now| now.ready).await?;
    }
    Ok(())
}

pub(super) struct Rollback;

#[async_trait]
impl Action for Rollback {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        node.control_plane_update
            .as_ref()
            .map(|_| Change::new("only if that fails: restore its previous files, and stop the rollout"))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        if Pending::Update.read(&node.ssh).await?.is_none() {
            return Ok(Outcome::Unchanged);
        }
        job::stop(&node.ssh).await?;
        // With its old manifest back, an etcd that works restarts.
        let now = run.state_now(node).await?;
        let previous = now.previous_checksum(ETCD_MANIFEST);
        if now.has_process("etcd") && previous.is_some() && previous != now.checksum(ETCD_MANIFEST) {
            quorum::allows_restart(run, node, step).await?;
        }
        quorum::is_covered(run, node, step).await?;
        step.waiting("its previous files to be restored");
        run.job(node, step, "rollback", RESTORE, &[]).await?;
        crash_loop::watching(&node.ssh, run.api_ready(node, step)).await?;
        forget_previous(node).await?;
        step.warn(format!("{} has its previous configuration again", node.name));
        ready_again(run, node, step).await?;
        Ok(Outcome::Changed)
    }
}
