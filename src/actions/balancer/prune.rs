//! Removes a member that leads to no node, if a fresh look still allows it.

use futures::future::join_all;

use crate::balancer::Balancer;
use crate::error::Result;
use crate::model::cluster::Cluster;
use crate::model::node::{Node, Readiness};
use crate::model::pool::Pool;
use crate::observe::{balancers, readiness};

/// `id` is one of [`Pool::prunable`]. Returns warnings.
pub(crate) async fn prune<'a>(
    cluster: &'a Cluster,
    pool: &Pool,
    driver: &dyn Balancer,
    id: &str,
) -> Result<Vec<String>> {
    let ask = |node: &'a Node| async move {
        matches!(readiness::of(node, cluster.port()).await, Readiness::Unready(_)).then_some(&node.name)
    };
    let down = join_all(cluster.control_plane().filter(|node| !node.absent).map(ask).collect::<Vec<_>>()).await;
    let leads = balancers::follow(&pool.leads, driver).await?;
    let members = driver.members(&cluster.targets()).await?;
    let matched = members.iter().filter(|member| member.id == id).find_map(|member| member.node.as_ref());
    if let Some(name) = matched.or(leads.node_behind(cluster, id).map(|node| &node.name)) {
        return Ok(vec![format!("{id} stays in {}: it now leads to {name}", pool.label)]);
    }
    pool.spare(&members, |member| member.id == id, |name| down.contains(&Some(name)))?;
    driver.remove(id).await
}
