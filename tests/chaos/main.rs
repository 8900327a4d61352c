//! Random operations on one real cluster, each with a fault at a random instant. See `make chaos`.

#[path = "../rig/mod.rs"]
mod rig;

mod faults;
mod operations;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use self::operations::Cluster;
use crate::rig::*;

/// For how long an operator watches a run after a fault, before killing it and resuming.
const PATIENCE: Duration = Duration::from_secs(60);

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().filter(|text| !text.is_empty()).map(|text| text.parse().expect(name))
}

#[test]
fn every_round_ends_healthy() {
    let seed = setting("KEELSON_SEED").unwrap_or_else(|| rand::random::<u32>().into());
    let rounds = setting("KEELSON_ROUNDS").unwrap_or(50);
    println!("make chaos SEED={seed} ROUNDS={rounds}");
    let (random, mut cluster, mut states) = (&mut SmallRng::seed_from_u64(seed), Cluster::built(), BTreeSet::new());
    for round in 1..=rounds {
        let (start, operation) = (Instant::now(), cluster.draw(random));
        let (fault, instant) = (*faults::ALL.choose(random).unwrap(), random.random::<f64>());
        let command = cluster.prepare(operation, round);
        let lab = &cluster.lab;

        // The instant is a share of the plan's steps: its whole part picks one, and the rest is a pause after its start.
        let steps = lab.run(&format!("{command} --dry-run")).exits(0).planned().len() as f64 * instant;
        let mut run = lab.start(&format!("{command} --yes"));
        let host = (0..=steps as usize).map_while(|_| run.try_reach(Point::Started(""))).last().expect("no step ran");
        std::thread::sleep(Duration::from_secs_f64(steps.fract()));
        println!("round {round}: {operation:?}, with {fault:?} on {host} in step {}", steps as usize + 1);
        fault.strike(lab, &run, &host);
        let ended = run.end_within(PATIENCE);
        states.extend(model::assert_allowed(&NODES));

        if ended.code != Some(0) {
            let has_journal = lab.state().join("journal.jsonl").exists();
            lab.run(&format!("{} --yes", if has_journal { "resume --confirm lab" } else { command })).exits(0);
        }
        // What is left to `apply`: hosts that were reset, and whatever the fault did behind the run's back.
        lab.run("apply --yes").exits(0);
        cluster.assert_as_asked(operation, round);
        println!("round {round}: the run ended with {:?}; healthy after {} s", ended.code, start.elapsed().as_secs());
    }
    println!("{rounds} rounds ended healthy. Hosts were seen in {} states, all of which the model has", states.len());
}
