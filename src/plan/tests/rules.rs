//! The safety rules hold for every mix of states that three control-plane nodes can be in.

use State::*;

use super::*;
use crate::model::cluster::ClusterState;

const NAMES: [&str; 3] = ["cp1", "cp2", "cp3"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Healthy,
    Stopped,
    Off,
    NeverJoined,
    Reinstalled,
    Learner,
    HalfJoinedVoter,
    Absent,
}

const STATES: [State; 8] = [Healthy, Stopped, Off, NeverJoined, Reinstalled, Learner, HalfJoinedVoter, Absent];

fn fake(states: [State; 3]) -> FakeCluster {
    let mut fake = FakeCluster::running(3, 0);
    for (name, state) in NAMES.into_iter().zip(states) {
        match state {
            Healthy => {}
            Stopped => fake.stop(name),
            Off => fake.switch_off(name),
            NeverJoined => {
                fake.reinstall(name);
                fake.forget(name);
            }
            Reinstalled => fake.reinstall(name),
            Learner | HalfJoinedVoter => cut_join_short(&mut fake, name, state == HalfJoinedVoter),
            Absent => fake.set_absent(name),
        }
    }
    fake
}

fn check(states: [State; 3], plan: &Planned) {
    let blank = states.iter().all(|state| matches!(state, NeverJoined | Reinstalled));
    assert_eq!(plan.hosts_of("control-plane/init").len(), usize::from(blank), "{states:?}");
    if plan.cluster.state != ClusterState::Running {
        assert_eq!(plan.destructive(), NONE, "{states:?}");
        return;
    }
    let mut voters = Vec::new();
    for (name, state) in NAMES.into_iter().zip(states) {
        let among = |steps: [&str; 2]| steps.map(|step| format!("{step}@{name}")).into_iter().find(|id| plan.has(id));
        let (removal, wipe) = (among(["etcd/remove", "leave/etcd"]), among(["host/reset", "leave/reset"]));
        if !matches!(state, Reinstalled | Learner | Absent) {
            assert!(plan.destructive().iter().all(|id| !id.ends_with(name)), "{states:?}: {:?}", plan.destructive());
        }
        if let Some(wipe) = wipe {
            assert!(removal.as_ref().is_some_and(|removal| plan.needs(&wipe, removal)), "{states:?}: {wipe}");
        }
        let join = format!("control-plane/join@{name}");
        if plan.has(&join) {
            assert!(plan.needs(&format!("lb/add@{name}"), &join), "{states:?}");
            assert!(state == Learner || plan.needs(&join, &format!("lb/drain@{name}")), "{states:?}");
            for stale in plan.hosts_of("etcd/remove") {
                assert!(plan.needs(&join, &format!("etcd/remove@{stale}")), "{states:?}");
            }
        }
        if plan.has(&join) || removal.is_none() {
            voters.push(state != Off);
        }
    }
    assert!(2 * voters.iter().filter(|alive| **alive).count() > voters.len(), "{states:?} would lose the quorum");
}

/// Each mix comes once, and the mixes take turns as to which node has which state.
fn mixes() -> Vec<[State; 3]> {
    let mut mixes = Vec::new();
    for first in 0..STATES.len() {
        for second in first..STATES.len() {
            for third in second..STATES.len() {
                let mut states = [first, second, third].map(|index| STATES[index]);
                states.rotate_left(mixes.len() % 3);
                mixes.push(states);
            }
        }
    }
    // An inventory must have a control-plane node that is present.
    mixes.retain(|states| *states != [Absent; 3]);
    mixes
}

#[test]
fn no_mix_of_states_inits_twice_wipes_a_member_or_loses_the_quorum() {
    let mut phases = Vec::new();
    for states in mixes() {
        match attempt(&fake(states)) {
            Ok(plan) => {
                check(states, &plan);
                phases.push(plan.cluster.state);
            }
            Err(error) => {
                assert_eq!(error.kind, Kind::Refused, "{states:?}: {error}");
                let lost = states.iter().any(|state| matches!(state, Off | Reinstalled));
                assert!(lost, "{states:?} has all of its data, and is refused: {error}");
            }
        }
    }
    assert!(
        [ClusterState::Absent, ClusterState::Running, ClusterState::Down].iter().all(|state| phases.contains(state))
    );
}
