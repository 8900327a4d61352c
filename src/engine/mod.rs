//! Runs a graph of steps. It knows edges, locks and limits, and nothing of what the steps do.

mod context;
mod event;
mod execute;
mod graph;
pub(crate) mod journal;
mod schedule;
pub(crate) mod scrub;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub(crate) use self::context::StepContext;
pub(crate) use self::event::{Event, Sink, Through, Wait, What};
pub(crate) use self::execute::{STEP_SPAN, execute};
pub(crate) use self::graph::Graph;
use crate::error::{Error, Result};

/// Chains whose names are the same up to this have places of their own, and close together.
pub(crate) const LANE: &str = " of ";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum When {
    /// Every step in `needs` succeeded.
    #[default]
    OnSuccess,
    /// Every step in `needs` has ended or will never run. Inside a chain: only on a host that was admitted.
    Always,
    /// As `Always`, if one of them failed. Otherwise it is not needed, which counts as success.
    OnFailure,
    /// As `OnSuccess`, for a step that only stands for its `needs`. The steps after it see their failure as its own.
    #[serde(skip)]
    Gathered,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// `STEP@HOST`.
    pub(crate) id: String,
    pub(crate) host: String,
    pub(crate) summary: String,
    /// Indices into the graph's steps.
    pub(crate) needs: Vec<usize>,
    /// Order alone: these must have ended, or be sure never to run, however they fared.
    pub(crate) after: Vec<usize>,
    pub(crate) when: When,
    /// Held while the step runs, or until it calls [`StepContext::release_lock`].
    pub(crate) lock: Option<String>,
    /// Held by a host from its first step of this chain to its last. After a failure in it, no further host is admitted.
    pub(crate) chain: Option<String>,
    /// Of the steps that wait for one place, the lowest rank gets it, and among equals the lowest index.
    pub(crate) rank: usize,
    pub(crate) deadline: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// How many hosts may have a step running at once.
    pub(crate) hosts: usize,
    /// How many may hold a lock or chain of this name. One, if it is not listed.
    pub(crate) holders: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Changed,
    /// The step looked again and found nothing to change.
    Unchanged,
}

#[async_trait]
pub(crate) trait Runner: Send + Sync {
    /// Runs step `index` of the graph.
    async fn run(&self, index: usize, context: StepContext) -> Result<Outcome>;

    /// A last word on a failure or a missed deadline, before it is reported. `tail` is the step's last output.
    async fn explain(&self, _index: usize, error: Error, _tail: &[String]) -> Error {
        error
    }
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    /// Includes the `OnFailure` steps that were not needed.
    pub(crate) finished: Vec<usize>,
    pub(crate) failed: Vec<(usize, Error)>,
    /// Never started: a need failed, a chain closed, or the run was stopped.
    pub(crate) not_run: Vec<usize>,
    /// Why the executor itself stopped starting steps, such as a journal that cannot be written.
    pub(crate) halted: Option<Error>,
}
