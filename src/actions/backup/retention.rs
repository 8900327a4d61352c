//! Keeps one snapshot from before an upgrade, the latest, on a host that stays. Each holds the cluster's keys.

use super::snapshot::DEADLINE;
use crate::actions::prelude::*;
use crate::encoding;
use crate::host::layout::SNAPSHOTS;
use crate::model::leftovers::Leftover;

pub(super) struct Prune;

/// All but the one that the coordinator is about to write.
fn superseded<'a>(cluster: &Cluster, node: &'a Node) -> Vec<Leftover<'a>> {
    let is_coordinator = cluster.coordinator().is_some_and(|it| it.name == node.name);
    let new = cluster.snapshot_path().filter(|_| is_coordinator);
    let mut found = cluster.leftovers(node);
    found.retain(|it| it.path.starts_with(SNAPSHOTS) && Some(it.path) != new.as_deref());
    found
}

#[async_trait]
impl Action for Prune {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let lines: Vec<String> = superseded(cluster, node).iter().map(Leftover::deletion).collect();
        (!lines.is_empty() && cluster.needs_snapshot())
            .then(|| Change::destructive("delete the snapshots that the new one supersedes").with_details(lines))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        run.still_locked()?;
        let paths = superseded(run, node).into_iter().map(|leftover| leftover.path);
        node.ssh.ok(Command::new(["rm", "-f", "--"].into_iter().chain(paths))).await?;
        Ok(Outcome::Changed)
    }
}

pub(super) struct Move;

#[async_trait]
impl Action for Move {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let (from, path) = cluster.endangered_snapshot()?;
        Some(Change::new(format!("take over {path} from {}, which leaves", from.name)))
    }

    fn deadline(&self) -> Duration {
        DEADLINE
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let Some((from, path)) = run.endangered_snapshot() else { return Ok(Outcome::Unchanged) };
        step.waiting(format!("{path} to arrive"));
        let mut source = from.ssh.spawn(Command::new(["base64", "-w", "65536", "--", path])).await?;
        let mut sink = node.ssh.spawn(scripts::ReceiveBackup { file: path }.command()).await?;
        while let Some(bytes) = source.line().await?.and_then(|line| encoding::from_base64(&line)) {
            // If the host could not write it, its output says why.
            if sink.send(&bytes).await.is_err() {
                break;
            }
        }
        let output = sink.finish().await?;
        if output.code == 0 {
            return Ok(Outcome::Changed);
        }
        let error = Error::failed(format!("{path} did not arrive whole from {}", from.name));
        let fix =
            format!("make room on {}. If the file is damaged or not needed, delete it on {}", node.name, from.name);
        Err(output.stderr.lines().fold(error, Error::with_seen).with_fix(fix))
    }
}
