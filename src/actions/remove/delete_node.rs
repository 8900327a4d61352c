//! Deletes the Node of a machine that has left, or that is about to join afresh.

use crate::actions::prelude::*;

pub(super) struct DeleteNode;

#[async_trait]
impl Action for DeleteNode {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        node.object
            .as_ref()
            .map(|_| Change::destructive(if node.absent { "delete its Node" } else { "delete its stale Node" }))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        run.still_locked()?;
        let watch = run.watch().await?;
        run.api().await?.nodes().delete(&node.name).await?;
        let gone = |nodes: &crate::clients::nodes::Nodes| {
            if nodes.contains_key(&node.name) { Err("it is still there".to_owned()) } else { Ok(()) }
        };
        watch.until(step, "the Node to go", Duration::from_secs(120), gone).await?;
        Ok(Outcome::Changed)
    }
}
