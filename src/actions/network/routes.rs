//! Routes between the nodes' pod ranges. One step reads the ranges and one for each node lays them,
//! so neither edges nor commands grow with the square of the hosts.

use std::sync::{Arc, PoisonError};

use crate::actions::prelude::*;
use crate::inventory::Cni;
use crate::model::pod_network::{self, Keeper, Routes};

#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Joins,
    Removals,
}

fn keeper(cluster: &Cluster, node: &Node) -> Keeper {
    node.facts().filter(|_| !node.is_entering()).map_or(Keeper::Stopped, |facts| cluster.routes().keeper_on(facts))
}

fn is_current(cluster: &Cluster, node: &Node) -> bool {
    cluster.routes().are_laid_on(node)
        && match keeper(cluster, node) {
            Keeper::Running => true,
            Keeper::Stopped => false,
            Keeper::Different => !node.rolls_out(),
        }
}

fn is_needed(occasion: Occasion, cluster: &Cluster, node: &Node) -> bool {
    cluster.cni() == Cni::Bridge
        && match occasion {
            Occasion::Joins => cluster.any_entering() || cluster.any_registering() || !is_current(cluster, node),
            Occasion::Removals => cluster.any_leaving(),
        }
}

pub(super) struct Collect(pub(super) Occasion);

#[async_trait]
impl Action for Collect {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        cluster.active().any(|node| is_needed(self.0, cluster, node)).then(|| Change::new("read the nodes' pod ranges"))
    }

    async fn run(&self, run: &Run, _: &Node, _: &StepContext) -> Result<Outcome> {
        let (nodes, _) = crate::clients::nodes::list_nodes(run.api().await?).await?;
        *run.routes.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Arc::new(Routes::new(&run.inventory.network.pods, &nodes)));
        Ok(Outcome::Unchanged)
    }
}

pub(super) struct Lay(pub(super) Occasion);

#[async_trait]
impl Action for Lay {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let summary = match self.0 {
            Occasion::Joins => "route to the other nodes' pods",
            Occasion::Removals => "drop the routes to the nodes that left",
        };
        let starts = !node.is_entering() && keeper(cluster, node) != Keeper::Running;
        let details = starts.then(|| format!("start {}, which lays them again when they are lost", pod_network::UNIT));
        is_needed(self.0, cluster, node).then(|| Change::new(summary).with_details(Vec::from_iter(details)))
    }

    fn files(&self, cluster: &Cluster, _: &Node) -> Result<Vec<File>> {
        Ok(cluster.routes().files.iter().map(|file| File::new(&file.path, file.mode, file.content.clone())).collect())
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        let routes = run.routes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let routes = routes.ok_or_else(|| Error::failed("the pod ranges have not been read"))?;
        node.ssh.write(&routes.files).await?;
        let (unit, starts) = (pod_network::UNIT, keeper(run, node) != Keeper::Running);
        node.ssh.ok(scripts::LayRoutes { unit, routes_script: pod_network::SCRIPT, starts }.command()).await?;
        Ok(Outcome::Changed)
    }
}
