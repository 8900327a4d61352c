//! The executor and the journal, tried with toy steps.

mod cases;
mod crashes;
mod journal;
mod order;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::journal::storage::Storage;
use super::{Event, Graph, Limits, Outcome, Report, Runner, Sink, Step, StepContext, When, execute};
use crate::error::Result;

pub(crate) fn step(id: &str, needs: &[usize]) -> Step {
    Step {
        id: id.to_owned(),
        host: id.split_once('@').unwrap().1.to_owned(),
        summary: format!("do {id}"),
        needs: needs.to_vec(),
        after: Vec::new(),
        when: When::OnSuccess,
        lock: None,
        chain: None,
        rank: 0,
        deadline: Duration::from_secs(3600),
    }
}

/// Runs the steps with room for every host and a journal in memory.
pub(crate) async fn run<F: Future<Output = Result<Outcome>> + Send>(
    steps: Vec<Step>,
    sink: Arc<dyn Sink>,
    work: impl Fn(usize, StepContext) -> F + Send + Sync + 'static,
) -> Report {
    let (graph, limits) = (Graph::new(steps).unwrap(), limits(usize::MAX, &[]));
    execute(&graph, &limits, Arc::new(Toy(work)), &mut Disk::default().journal(), sink, CancellationToken::new()).await
}

fn limits(hosts: usize, holders: &[(&str, usize)]) -> Limits {
    Limits { hosts, holders: holders.iter().map(|&(name, count)| (name.to_owned(), count)).collect::<BTreeMap<_, _>>() }
}

struct Toy<W>(W);

#[async_trait]
impl<W: Fn(usize, StepContext) -> F + Send + Sync, F: Future<Output = Result<Outcome>> + Send> Runner for Toy<W> {
    async fn run(&self, index: usize, context: StepContext) -> Result<Outcome> {
        self.0(index, context).await
    }
}

#[derive(Default)]
struct Events(Mutex<Vec<Event>>);

impl Sink for Events {
    fn emit(&self, event: &Event) {
        self.0.lock().unwrap().push(event.clone());
    }
}

/// Lets other steps run, in an order that the seed fixes.
async fn pass(turns: usize) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

/// Edges lead from earlier steps to later ones. A host enters the chain by one step, and its further steps in the
/// chain need only its own, so every such graph can be run to its end.
fn random_steps(rng: &mut SmallRng, most: usize) -> Vec<Step> {
    let hosts = rng.random_range(1..=5);
    let mut steps: Vec<Step> = Vec::new();
    for index in 0..rng.random_range(1..=most) {
        let mut next = step(&format!("s{index}@h{}", rng.random_range(0..hosts)), &[]);
        next.needs = (0..index).filter(|_| rng.random_bool(1.0 / index as f64)).collect();
        next.after = (0..index).filter(|_| rng.random_bool(0.3 / index as f64)).collect();
        next.lock = ["one", "two"].get(rng.random_range(0..5)).map(|&name| name.to_owned());
        if rng.random_bool(0.35) {
            next.chain = Some("roll".to_owned());
            if let Some(before) = steps.iter().rposition(|other| other.host == next.host && other.chain.is_some()) {
                (next.needs, next.after) = (vec![before], Vec::new());
            }
        }
        steps.push(next);
    }
    steps
}

/// A disk in memory that breaks on cue.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    bytes: Vec<u8>,
    writes: usize,
    /// The number of the write that fails, and the share of it that is stored. No later write stores anything.
    breaks_at: Option<(usize, f64)>,
}

impl Disk {
    fn journal(&self) -> Journal {
        Journal::with_storage(Path::new("journal"), Box::new(self.clone())).unwrap()
    }

    fn is_broken(&self) -> bool {
        let platter = self.0.lock().unwrap();
        platter.breaks_at.is_some_and(|(write, _)| platter.writes > write)
    }

    fn last_run(&self) -> Option<super::journal::Run> {
        super::journal::last_run_in(Path::new("journal"), &self.0.lock().unwrap().bytes).unwrap()
    }
}

impl Storage for Disk {
    fn exclude_others(&mut self, _: bool) {}

    fn size(&mut self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap().bytes.len() as u64)
    }

    fn read_all(&mut self) -> io::Result<Vec<u8>> {
        Ok(self.0.lock().unwrap().bytes.clone())
    }

    fn cut(&mut self, size: u64) -> io::Result<()> {
        if !self.is_broken() {
            self.0.lock().unwrap().bytes.truncate(size as usize);
        }
        Ok(())
    }

    fn append_and_sync(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut platter = self.0.lock().unwrap();
        platter.writes += 1;
        match platter.breaks_at.filter(|&(write, _)| platter.writes > write) {
            None => platter.bytes.extend(bytes),
            Some((write, share)) => {
                if platter.writes == write + 1 {
                    platter.bytes.extend(&bytes[..(bytes.len() as f64 * share) as usize]);
                }
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        Ok(())
    }
}
