//! Waits for the new nodes. Removals and rollouts start from here, which also keeps their edges linear in hosts.

use crate::actions::prelude::*;
use crate::inventory::Cni;

pub(super) struct Ready;

/// With no pod network, a Node is never Ready, so being registered is enough.
pub(super) async fn nodes_ready(run: &Run, step: &StepContext, nodes: &[&Node]) -> Result<()> {
    let any_state = run.cni() == Cni::None;
    let what = if any_state { "the nodes to register" } else { "the nodes to be Ready" };
    let all_ready = |objects: &crate::clients::nodes::Nodes| {
        let lacking = nodes.iter().find_map(|node| match objects.get(&node.name) {
            Some(object) if object.ready || any_state => None,
            Some(object) => Some(format!("{} is not Ready: {}", node.name, object.message)),
            None => Some(format!("there is no Node called {}", node.name)),
        });
        lacking.map_or(Ok(()), Err)
    };
    run.unless_interrupted(run.watch().await?.until(step, what, Duration::from_secs(300), all_ready)).await
}

#[async_trait]
impl Action for Ready {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let summary =
            if cluster.any_entering() { "wait for the new nodes" } else { "wait until every host is prepared" };
        Some(Change { follows: true, ..Change::new(summary) })
    }

    async fn run(&self, run: &Run, _: &Node, step: &StepContext) -> Result<Outcome> {
        nodes_ready(run, step, &run.active().filter(|node| node.is_entering()).collect::<Vec<_>>()).await?;
        Ok(Outcome::Unchanged)
    }
}

/// Waits for the nodes that had stopped and were started, where no proof of the whole cluster follows.
pub(super) struct Started;

#[async_trait]
impl Action for Started {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        (node.action == NodeAction::Repair).then(|| Change::new("wait for its Node to be Ready"))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        nodes_ready(run, step, &[node]).await.map(|()| Outcome::Unchanged)
    }
}
