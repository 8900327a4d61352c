//! Carries out a membership plan. Each step looks again first, since the question may have stood for long.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::{Effect, Plan, Survey, Task};
use crate::actions::balancer::rotation::{enable, seen_healthy};
use crate::balancer::{Balancer, Member};
use crate::cluster::node::Node;
use crate::cluster::pool::Pool;
use crate::cluster::readiness::Readiness;
use crate::engine::{self, Graph, Outcome, Step, StepContext, When};
use crate::error::{Error, Result};
use crate::sealed::Sealed;

const DEADLINE: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Runner {
    pub(crate) survey: Sealed<Survey>,
    pub(crate) plan: Plan,
    pub(crate) lock_lost: CancellationToken,
}

impl Runner {
    pub(crate) fn graph(&self) -> Result<Graph> {
        let step = |(listed, task): (super::Listed, &Task)| Step {
            id: listed.id,
            host: listed.host,
            summary: listed.summary,
            needs: task.needs.clone(),
            after: Vec::new(),
            when: When::OnSuccess,
            // Two members that leave at once would each count on the other.
            lock: matches!(task.effect, Effect::Drain(_) | Effect::Remove(_) | Effect::Prune(_))
                .then(|| "leaving".to_owned()),
            chain: None,
            rank: 0,
            deadline: DEADLINE,
        };
        Graph::new(self.plan.listed(&self.survey.world).into_iter().zip(&self.plan.tasks).map(step).collect())
    }

    fn pool(&self, index: usize) -> Result<(&Pool, &dyn Balancer)> {
        let pool = &self.survey.world.pools[index];
        Ok((pool, pool.manager().ok_or_else(|| Error::failed(format!("{} cannot be changed", pool.label)))?))
    }

    async fn add(&self, index: usize, node: &Node, readiness: &Readiness, step: &StepContext) -> Result<()> {
        let (world, (pool, driver)) = (&self.survey.world, self.pool(index)?);
        enable(world, driver, node, step).await?;
        if *readiness == Readiness::Ready {
            driver.expedite(&node.target(world.port())).await?;
        }
        match seen_healthy(world, driver, node, step).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::failed(format!("something took {} out of {} again", node.name, pool.label))),
            Err(error) if *readiness == Readiness::Ready => Err(error),
            Err(error) => {
                Err(error.with_cause("lb-backend-unavailable", "it is a member, and has not passed the check"))
            }
        }
    }

    async fn spare(&self, index: usize, leaving: impl Fn(&Member) -> bool) -> Result<(&Pool, &dyn Balancer)> {
        let (pool, driver) = self.pool(index)?;
        self.survey.spare(pool, &driver.members(&self.survey.world.targets()).await?, leaving)?;
        Ok((pool, driver))
    }
}

#[async_trait]
impl engine::Runner for Runner {
    async fn run(&self, index: usize, step: StepContext) -> Result<Outcome> {
        if self.lock_lost.is_cancelled() {
            return Err(Error::failed("the cluster's lock was lost"));
        }
        let (world, task) = (&self.survey.world, &self.plan.tasks[index]);
        let node = &world.nodes[task.node];
        match &task.effect {
            Effect::Hold => world.hold(node, true).await?,
            Effect::Release => world.hold(node, false).await?,
            Effect::Add(pools) => {
                let readiness = match self.survey.readiness(node) {
                    Readiness::Ready => Readiness::of(node, world.port()).await,
                    doubt => doubt.clone(),
                };
                self.survey.admit_to_rotation(node, &readiness)?;
                try_join_all(pools.iter().map(|pool| self.add(*pool, node, &readiness, &step))).await?;
            }
            Effect::Drain(pools) => {
                for pool in pools {
                    let (pool, driver) = self.spare(*pool, |member| member.node.as_ref() == Some(&node.name)).await?;
                    driver.drain(&node.target(world.port())).await?;
                    step.rotation(&pool.label, false);
                }
            }
            Effect::Prune(doomed) => {
                for (pool, id) in doomed {
                    let (pool, driver) = self.pool(*pool)?;
                    pool.prune(world, driver, id).await?.into_iter().for_each(|warning| step.warn(warning));
                }
            }
            Effect::Remove(doomed) => {
                for (pool, id) in doomed {
                    let (_, driver) = self.spare(*pool, |member| member.id == *id).await?;
                    driver.remove(id).await?.into_iter().for_each(|warning| step.warn(warning));
                }
            }
        }
        Ok(Outcome::Changed)
    }
}
