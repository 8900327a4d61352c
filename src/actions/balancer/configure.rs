//! Sets up the built-in balancer on one of its hosts.

use crate::actions::prelude::*;
use crate::model::pool::Pool;

pub(super) struct Configure;

fn pool<'a>(cluster: &'a Cluster, node: &Node) -> Option<&'a Pool> {
    cluster.pools.iter().find(|pool| pool.builtin.as_ref().is_some_and(|(_, host)| *host == node.name))
}

#[async_trait]
impl Action for Configure {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let pending = &pool(cluster, node)?.pending;
        (cluster.offline || !pending.is_empty())
            .then(|| Change::new("set up the built-in balancer").with_details(pending.clone()))
    }

    fn files(&self, cluster: &Cluster, node: &Node) -> Result<Vec<File>> {
        cluster.builtin_config(node)?.files()
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let Some(pool) = pool(run, node) else { return Ok(Outcome::Unchanged) };
        let Some((builtin, _)) = &pool.builtin else { return Ok(Outcome::Unchanged) };
        step.waiting("HAProxy to start");
        builtin.configure(&run.builtin_config(node)?).await?;
        for member in pool.first_members(run) {
            crate::balancer::Balancer::add(builtin.as_ref(), &member.target(run.port())).await?;
        }
        Ok(Outcome::Changed)
    }
}
