//! Puts the first node in the balancer before it is ready, because kubeadm init may dial the endpoint.

use super::rotation::{enable, labels, managed};
use crate::actions::prelude::*;

pub(super) struct Seed;

#[async_trait]
impl Action for Seed {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let lacking = managed(cluster).map(|(pool, _)| pool).filter(|pool| pool.enables(&node.name) != Some(true));
        Some(Change::new(format!("put it in {}, for init", labels(lacking)?)))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        for (pool, driver) in managed(run) {
            enable(run, driver, node, step).await?;
            step.rotation(&pool.label, true);
        }
        Ok(Outcome::Changed)
    }
}
