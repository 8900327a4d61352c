//! The model in virtual time: each change is followed by the rules, and each of Keelson's effects by the faults that
//! are due.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::faults::{Fault, Signal};
use super::model::{HOSTS, Host, World};
use super::rules::{Health, Referee};
use super::states;

/// An index into [`State::runs`].
pub(super) type RunId = usize;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Life {
    #[default]
    Alive,
    /// Its connections were closed.
    Killed,
    /// Its machine went away, so the hosts still count on its locks.
    Vanished,
}

/// A host's lock.
pub(super) struct Lease {
    pub(super) run: RunId,
    /// Set once its holder has fallen silent.
    pub(super) ends: Option<Duration>,
}

pub(super) struct Job {
    pub(super) id: String,
    pub(super) task: AbortHandle,
    /// `None` while it runs.
    pub(super) exit: Option<u32>,
}

pub(super) struct State {
    pub(super) world: World,
    pub(super) referee: Referee,
    pub(super) runs: Vec<Life>,
    pub(super) locks: BTreeMap<Host, Lease>,
    pub(super) jobs: BTreeMap<Host, Job>,
    /// Those that are yet to happen.
    pub(super) faults: Vec<Fault>,
    /// How many faults have yet to end.
    pub(super) ongoing: usize,
    pub(super) loses_reply: bool,
    pub(super) effects: usize,
    pub(super) states: BTreeSet<states::Seen>,
    /// `None` if nobody will read it.
    pub(super) trace: Option<Vec<String>>,
    pub(super) random: SmallRng,
    timers: BTreeSet<Duration>,
}

impl State {
    pub(super) fn log(&mut self, line: impl Display) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:8.3} {line}", self.world.now.as_secs_f64()));
        }
    }

    pub(super) fn end_job(&mut self, host: Host, exit: u32) {
        if let Some(job) = self.jobs.get_mut(&host).filter(|job| job.exit.is_none()) {
            job.task.abort();
            job.exit = Some(exit);
        }
    }

    pub(super) fn holder(&self, host: Host) -> Option<RunId> {
        self.locks.get(&host).filter(|lease| lease.ends.is_none_or(|ends| ends > self.world.now)).map(|lease| lease.run)
    }
}

#[derive(Clone)]
pub(super) struct Sim(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// When the world's clock read zero.
    zero: Instant,
    changed: Notify,
    signals: mpsc::UnboundedSender<Signal>,
}

impl Sim {
    pub(super) fn new(
        mut world: World,
        referee: Referee,
        seed: u64,
        traced: bool,
    ) -> (Self, mpsc::UnboundedReceiver<Signal>) {
        // Whatever runs has been up for long.
        let pods = world.machines.iter_mut().flat_map(|it| [&mut it.running.etcd, &mut it.running.api]);
        pods.flatten().for_each(|process| process.up_at = Duration::ZERO);
        let state = State {
            world,
            referee,
            runs: Vec::new(),
            locks: BTreeMap::new(),
            jobs: BTreeMap::new(),
            faults: Vec::new(),
            ongoing: 0,
            loses_reply: false,
            effects: 0,
            states: BTreeSet::new(),
            trace: traced.then(Vec::new),
            random: SmallRng::seed_from_u64(seed),
            timers: BTreeSet::new(),
        };
        let (signals, receiver) = mpsc::unbounded_channel();
        (
            Self(Arc::new(Shared { state: Mutex::new(state), zero: Instant::now(), changed: Notify::new(), signals })),
            receiver,
        )
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        state.world.now = self.0.zero.elapsed();
        state
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _the_history_is_over = self.0.signals.send(signal);
    }

    /// A message's time on the wire. It decides which of two concurrent steps goes first.
    pub(super) async fn latency(&self) {
        let milliseconds = self.state().random.random_range(1..8);
        sleep(Duration::from_millis(milliseconds)).await;
    }

    /// Waits until there is an answer.
    pub(super) async fn until<T>(&self, mut ask: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            if let Some(answer) = ask(&mut self.state()) {
                return answer;
            }
            changed.await;
        }
    }

    /// Something that is not Keelson's doing.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        self.settle(&mut state);
        let State { world, referee, .. } = &mut *state;
        referee.judge_events(world);
        result
    }

    /// Something that a run, or a job that it started, does to a host or to the cluster.
    pub(super) fn effect<T>(&self, host: Host, what: impl Display, change: impl FnOnce(&mut World) -> T) -> T {
        let mut state = self.state();
        let before = Health::of(&state.world);
        let result = change(&mut state.world);
        state.effects += 1;
        let number = state.effects;
        state.log(format_args!("{number:3} {}: {what}", HOSTS[host]));
        self.settle(&mut state);
        let State { world, referee, .. } = &mut *state;
        referee.judge_effect(before, world, host);
        drop(state);
        self.strike(host);
        result
    }

    /// Lets the faults happen that are due after the last effect, which was on `host`.
    pub(super) fn strike(&self, host: Host) {
        let due: Vec<Fault> = {
            let State { faults, effects, .. } = &mut *self.state();
            faults.extract_if(.., |fault| fault.after <= *effects).collect()
        };
        due.into_iter().for_each(|fault| fault.begin(self, host));
    }

    fn settle(&self, state: &mut State) {
        state.world.settle();
        states::note(&state.world, &mut state.states);
        for due in std::mem::take(&mut state.world.timers).into_iter().filter(|due| state.timers.insert(*due)) {
            let sim = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(sim.0.zero + due).await;
                sim.change(|_| ());
            });
        }
        self.0.changed.notify_waiters();
    }
}
