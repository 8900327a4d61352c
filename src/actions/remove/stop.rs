//! Stops a leaving node's API server gracefully, before its etcd member goes.

use crate::actions::prelude::*;
use crate::actions::rollout::quorum;

pub(super) struct Stop;

#[async_trait]
impl Action for Stop {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        let running = node.action == NodeAction::Leave
            && node.is_usable()
            && node.etcd_member.as_ref().is_some_and(|member| member.alive && !member.learner);
        running.then(|| Change::new("move etcd's leadership away, and stop its API server"))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        quorum::stop_api_server(run, node, step, quorum::Previous::Kept).await?;
        Ok(Outcome::Changed)
    }
}
