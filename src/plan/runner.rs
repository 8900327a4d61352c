//! Gives the executor a plan's actions to run.

use async_trait::async_trait;

use super::Plan;
use crate::actions::Run;
use crate::diagnose::failure::Failures;
use crate::engine::{self, Outcome, StepContext};
use crate::error::{Error, Result, Symptom};

pub(crate) struct Runner {
    pub(crate) plan: Plan,
    pub(crate) run: Run,
    pub(crate) failures: Failures,
}

#[async_trait]
impl engine::Runner for Runner {
    async fn run(&self, index: usize, step: StepContext) -> Result<Outcome> {
        let work = &self.plan.work[index];
        work.action.run(&self.run, &self.run.nodes[work.node], &step).await
    }

    async fn explain(&self, index: usize, error: Error, tail: &[String]) -> Error {
        if error.shows(Symptom::Outdated) || error.shows(Symptom::Interrupted) {
            return error;
        }
        self.failures.explain(&self.run, &self.run.nodes[self.plan.work[index].node], error, tail).await
    }
}
