//! Decides which steps may start. It has no clock and no effects.
//!
//! Once the steps before it are over, a step takes its host's place in its chain, then its lock, then a place
//! under the host limit. The fixed order rules out a deadlock over locks, and since a step joins each queue
//! once, the work stays linear however many wait.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::LANE;
use super::{Graph, Limits, Through, When};
use crate::error::Error;

const GATES: [Through; 3] = [Through::Chain, Through::Lock, Through::HostLimit];
const CHAIN: usize = 0;
const LOCK: usize = 1;
const HOSTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Pending,
    Running,
    Succeeded,
    Failed,
    Skipped,
}

/// Why a step does not run.
#[derive(Clone, Copy)]
pub(super) enum Skip {
    NotNeeded,
    /// It needs this step, which did not succeed.
    Need(usize),
    NotAdmitted,
}

/// What one call of [`Schedule::advance`] decided.
#[derive(Default)]
pub(super) struct Turn {
    /// In index order.
    pub(super) start: Vec<usize>,
    pub(super) skip: Vec<(usize, Skip)>,
}

struct Progress {
    state: State,
    edges_left: usize,
    /// Its claim at each gate, until it gives the claim up.
    claims: [Option<usize>; 3],
    /// How many gates it has passed.
    passed: usize,
    queued_in_turn: usize,
    waited_for: Option<(usize, Through)>,
}

/// A chain, a lock or the host limit.
struct Pool<'a> {
    gate: usize,
    name: &'a str,
    free: usize,
    /// Waiting steps by rank and index, and their claims.
    queue: BTreeMap<(usize, usize), usize>,
    freed_by: Option<usize>,
    closed: bool,
}

/// One place in a pool. A host's steps share their claim on a chain and on the host limit.
#[derive(Default)]
struct Claim {
    pool: usize,
    held: bool,
    /// The place is given back when this falls to zero.
    users: usize,
    waiting: Vec<usize>,
    /// A step of this claim has started.
    admitted: bool,
    /// A step of this claim failed or will never run.
    broken: bool,
}

pub(super) struct Schedule<'a> {
    graph: &'a Graph,
    steps: Vec<Progress>,
    pools: Vec<Pool<'a>>,
    claims: Vec<Claim>,
    /// Steps with no edge left, not yet judged.
    due: BTreeSet<usize>,
    /// Pools that may have a place to give, by gate.
    changed: BTreeSet<(usize, usize)>,
    turn: Turn,
    turns: usize,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(graph: &'a Graph, limits: &Limits) -> Self {
        let (mut pools, mut claims, mut steps) = (Vec::new(), Vec::<Claim>::new(), Vec::new());
        let (mut pool_ids, mut claim_ids) = (HashMap::new(), HashMap::new());
        for step in graph.steps() {
            let mut claim = |gate: usize, name: &'a str, holder: &'a str| {
                let pool = *pool_ids.entry((gate, name)).or_insert_with(|| {
                    let free = if gate == HOSTS { limits.hosts } else { *limits.holders.get(name).unwrap_or(&1) };
                    pools.push(Pool { gate, name, free, queue: BTreeMap::new(), freed_by: None, closed: false });
                    pools.len() - 1
                });
                let claim = *claim_ids.entry((pool, holder)).or_insert_with(|| {
                    claims.push(Claim { pool, ..Claim::default() });
                    claims.len() - 1
                });
                // A chain is held between steps too, so all of them count from the start.
                claims[claim].users += usize::from(gate == CHAIN);
                claim
            };
            steps.push(Progress {
                state: State::Pending,
                edges_left: step.earlier().count(),
                claims: [
                    step.chain.as_deref().map(|name| claim(CHAIN, name, &step.host)),
                    step.lock.as_deref().map(|name| claim(LOCK, name, &step.id)),
                    Some(claim(HOSTS, "", &step.host)),
                ],
                passed: 0,
                queued_in_turn: 0,
                waited_for: None,
            });
        }
        let due = (0..steps.len()).filter(|&index| steps[index].edges_left == 0).collect();
        Self { graph, steps, pools, claims, due, changed: BTreeSet::new(), turn: Turn::default(), turns: 0 }
    }

    /// Everything that follows from what has happened so far.
    pub(super) fn advance(&mut self) -> Turn {
        self.turns += 1;
        loop {
            if let Some(step) = self.due.pop_first() {
                self.judge(step);
            } else if let Some((_, pool)) = self.changed.pop_first() {
                self.grant(pool);
            } else {
                self.turn.start.sort_unstable();
                return std::mem::take(&mut self.turn);
            }
        }
    }

    pub(super) fn release_lock(&mut self, step: usize) {
        self.give_up(step, LOCK, Some(step));
    }

    /// Closes the step's chain to further hosts.
    pub(super) fn failing(&mut self, step: usize) {
        if let Some(claim) = self.steps[step].claims[CHAIN] {
            self.claims[claim].broken = true;
            self.close_if_broken(claim);
        }
    }

    pub(super) fn ended(&mut self, step: usize, succeeded: bool) {
        self.settle(step, if succeeded { State::Succeeded } else { State::Failed }, Some(step));
    }

    pub(super) fn waited_for(&self, step: usize) -> Option<(usize, Through)> {
        self.steps[step].waited_for
    }

    /// With nothing running: why the steps that are left can never start, if any are left.
    pub(super) fn deadlock(&self) -> Option<Error> {
        let steps = self.graph.steps();
        let pending = || (0..steps.len()).filter(|&step| self.steps[step].state == State::Pending);
        pending().next()?;
        let mut error = Error::failed(format!("no step can start, with {} still to run", pending().count()));
        for pool in &self.pools {
            if let Some((&(_, first), _)) = pool.queue.first_key_value() {
                let gate = ["the chain ", "the lock ", "the limit on hosts"][pool.gate];
                error = error.with_seen(format!("{} waits for {gate}{}", steps[first].id, pool.name));
            }
        }
        let holding = pending().filter_map(|step| {
            let claim = self.steps[step].claims[CHAIN].map(|claim| &self.claims[claim]).filter(|claim| claim.held)?;
            let earlier = steps[step].earlier().find(|&earlier| self.steps[earlier].state == State::Pending)?;
            let (step, chain) = (&steps[step], self.pools[claim.pool].name);
            Some(format!("{} holds the chain {chain}, and {} waits for {}", step.host, step.id, steps[earlier].id))
        });
        Some(holding.take(5).fold(error, Error::with_seen))
    }

    /// Even a doomed step is judged only when all before it are over, so that a clean-up behind it cannot overtake
    /// work that is still running.
    fn judge(&mut self, index: usize) {
        let step = &self.graph.steps()[index];
        let state = |need: &usize| self.steps[*need].state;
        let unmet = step.needs.iter().find(|need| state(need) != State::Succeeded);
        let outside = self.steps[index].claims[CHAIN].is_some_and(|claim| !self.claims[claim].admitted);
        let failed = step.needs.iter().any(|need| state(need) == State::Failed);
        match (step.when, unmet) {
            (When::OnFailure, _) if !failed => self.skip(index, Skip::NotNeeded),
            (When::Gathered, Some(&need)) if failed => {
                self.skip(index, Skip::Need(need));
                self.steps[index].state = State::Failed;
            }
            (When::OnSuccess | When::Gathered, Some(&need)) => self.skip(index, Skip::Need(need)),
            (_, Some(_)) if outside => self.skip(index, Skip::NotAdmitted),
            _ => self.proceed(index),
        }
    }

    /// Takes a step through its remaining gates, as far as it can go.
    fn proceed(&mut self, index: usize) {
        let chain = self.steps[index].claims[CHAIN];
        if chain.map(|claim| &self.claims[claim]).is_some_and(|claim| !claim.admitted && self.pools[claim.pool].closed)
        {
            return self.skip(index, Skip::NotAdmitted);
        }
        let step = &mut self.steps[index];
        while step.passed < GATES.len() {
            if let Some(id) = step.claims[step.passed] {
                let claim = &mut self.claims[id];
                if !claim.held {
                    claim.waiting.push(index);
                    self.pools[claim.pool].queue.insert((self.graph.steps()[index].rank, index), id);
                    self.changed.insert((step.passed, claim.pool));
                    step.queued_in_turn = self.turns;
                    return;
                }
                claim.users += usize::from(step.passed != CHAIN);
            }
            step.passed += 1;
        }
        step.state = State::Running;
        self.turn.start.push(index);
        if let Some(claim) = chain {
            self.claims[claim].admitted = true;
            self.close_if_broken(claim);
        }
    }

    /// Gives out one place. A closed chain has none, and its queue is sent on to be skipped.
    fn grant(&mut self, id: usize) {
        let pool = &mut self.pools[id];
        let Some((_, &granted)) = pool.queue.first_key_value().filter(|_| pool.free > 0 || pool.closed) else {
            return;
        };
        self.changed.insert((pool.gate, id));
        let claim = &mut self.claims[granted];
        let waiting = std::mem::take(&mut claim.waiting);
        if !pool.closed {
            pool.free -= 1;
            claim.held = true;
        }
        for &step in &waiting {
            pool.queue.remove(&(self.graph.steps()[step].rank, step));
            if let Some(holder) = pool.freed_by.filter(|_| self.steps[step].queued_in_turn < self.turns) {
                self.steps[step].waited_for = Some((holder, GATES[pool.gate]));
            }
        }
        // One more user for a moment, so that the place comes back even if every one of these steps is skipped.
        claim.users += 1;
        waiting.into_iter().for_each(|step| self.proceed(step));
        self.leave(granted, None);
    }

    fn skip(&mut self, step: usize, why: Skip) {
        self.turn.skip.push((step, why));
        let state = if matches!(why, Skip::NotNeeded) { State::Succeeded } else { State::Skipped };
        self.settle(step, state, self.steps[step].waited_for.map(|(earlier, _)| earlier));
    }

    /// `ran` is the step whose end led to this: the step itself, unless it is skipped.
    fn settle(&mut self, step: usize, state: State, ran: Option<usize>) {
        self.steps[step].state = state;
        if state != State::Succeeded {
            self.failing(step);
        }
        (0..GATES.len()).for_each(|gate| self.give_up(step, gate, ran));
        for index in self.graph.later(step) {
            let later = &mut self.steps[index];
            later.waited_for = ran.map(|ran| (ran, Through::Edge)).or(later.waited_for);
            later.edges_left -= 1;
            if later.edges_left == 0 {
                self.due.insert(index);
            }
        }
    }

    fn give_up(&mut self, step: usize, gate: usize, ran: Option<usize>) {
        let step = &mut self.steps[step];
        if let Some(claim) = step.claims[gate].take().filter(|_| gate == CHAIN || gate < step.passed) {
            self.leave(claim, ran);
        }
    }

    fn leave(&mut self, claim: usize, ran: Option<usize>) {
        let claim = &mut self.claims[claim];
        claim.users -= 1;
        if claim.users == 0 && std::mem::take(&mut claim.held) {
            let pool = &mut self.pools[claim.pool];
            pool.free += 1;
            pool.freed_by = ran.or(pool.freed_by);
            self.changed.insert((pool.gate, claim.pool));
        }
    }

    /// A host that is left half done closes its chain, whether its own step failed or one that it needed.
    fn close_if_broken(&mut self, claim: usize) {
        let claim = &self.claims[claim];
        if claim.admitted && claim.broken {
            let chain = self.pools[claim.pool].name.split(LANE).next();
            for (id, pool) in self.pools.iter_mut().enumerate() {
                if pool.gate == CHAIN && pool.name.split(LANE).next() == chain {
                    pool.closed = true;
                    self.changed.insert((CHAIN, id));
                }
            }
        }
    }
}
