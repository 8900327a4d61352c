//! Takes members out of a balancer for good.

use super::rotation::managed;
use crate::actions::prelude::*;
use crate::balancer::Balancer;

type Doomed<'a> = Vec<(&'a dyn Balancer, &'a str)>;

fn change(doomed: &Doomed) -> Option<Change> {
    let lines: Vec<String> = doomed.iter().map(|(driver, id)| format!("{id} from {}", driver.label())).collect();
    (!lines.is_empty()).then(|| Change::destructive(format!("remove {}", lines.join(", "))))
}

/// The members that stand for a machine which is leaving or was replaced.
pub(super) struct Remove;

fn departed<'a>(world: &'a World, node: &Node) -> Doomed<'a> {
    managed(world)
        .flat_map(|(pool, driver)| {
            pool.departed.get(&node.name).into_iter().flatten().map(move |id| (driver, id.as_str()))
        })
        .collect()
}

#[async_trait]
impl Action for Remove {
    fn plan(&self, world: &World, node: &Node) -> Option<Change> {
        change(&departed(world, node))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        for (driver, id) in departed(run, node) {
            driver.remove(id).await?.into_iter().for_each(|warning| step.warn(warning));
        }
        Ok(Outcome::Changed)
    }
}

/// The members that the inventory does not name.
pub(super) struct Prune;

fn strangers(world: &World) -> Doomed<'_> {
    managed(world)
        .flat_map(|(pool, driver)| pool.prunable(world).map(move |member| (driver, member.id.as_str())))
        .collect()
}

#[async_trait]
impl Action for Prune {
    fn plan(&self, world: &World, _: &Node) -> Option<Change> {
        change(&strangers(world)).filter(|_| world.intent.prune)
    }

    async fn run(&self, run: &Run, _: &Node, step: &StepContext) -> Result<Outcome> {
        for (pool, driver) in managed(run).collect::<Vec<_>>() {
            for member in pool.prunable(run).collect::<Vec<_>>() {
                pool.prune(run, driver, &member.id).await?.into_iter().for_each(|warning| step.warn(warning));
            }
        }
        Ok(Outcome::Changed)
    }
}
