//! Proves that the cluster works: voters, Ready nodes, the endpoint, and DNS across nodes.

use super::ready::nodes_ready;
use crate::actions::prelude::*;
use crate::cluster::{dns, endpoint, wait};
use crate::inventory::Cni;

const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Verify;

#[async_trait]
impl Action for Verify {
    fn plan(&self, world: &World, _: &Node) -> Option<Change> {
        let networked = world.cni() != Cni::None;
        let unready = world.active().any(|node| node.object.as_ref().is_none_or(|object| !object.ready));
        let ailing = networked && (unready || world.api.as_ref().is_some_and(|api| api.dns_down));
        let owed = world.control_plane().any(|node| node.is_active() && node.owes(Owed::Proof));
        let summary = if networked {
            "prove the result: etcd, nodes, the endpoint and DNS"
        } else {
            "prove the result: etcd, nodes and the endpoint"
        };
        Some(Change { follows: !ailing && !owed, ..Change::new(summary) })
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        node.ssh.write(&[Owed::Proof.file(&[])]).await?;
        run.unless_interrupted(wait::until(step, "every etcd member to vote", PATIENCE, || voters(run))).await?;
        nodes_ready(run, step, &run.active().collect::<Vec<_>>()).await?;
        let from = endpoint::outsider(run).unwrap_or(node);
        let answered =
            wait::until(step, "a request through the endpoint", PATIENCE, || endpoint::authenticates(run, from));
        run.unless_interrupted(answered).await?;
        if run.cni() != Cni::None {
            let resolved =
                wait::until(step, "CoreDNS to answer across nodes", 2 * PATIENCE, || dns::answers(run, step));
            run.unless_interrupted(resolved).await?;
        }
        for debtor in run.control_plane().filter(|it| it.name == node.name || (it.is_active() && it.owes(Owed::Proof)))
        {
            Owed::settle(&debtor.ssh, &[Owed::Proof]).await?;
        }
        Ok(Outcome::Unchanged)
    }
}

async fn voters(run: &Run) -> Result<()> {
    let (_, membership) = run.survivor(None).await?;
    let votes = |node: &Node| membership.voters().any(|member| member.name == node.name && member.healthy);
    if run.control_plane().filter(|node| node.is_active()).all(votes) {
        Ok(())
    } else {
        wait::not_yet(membership.summary())
    }
}
