//! Plans from made-up facts. They name the steps that matter, so that a new step breaks none of them.

mod errands;
mod order;
mod others;
mod refusals;
mod repairs;
mod rules;

use std::collections::BTreeSet;

use super::Plan;
use super::goal::Goal;
use crate::cluster::node::Role;
use crate::cluster::records::Owed;
use crate::cluster::testing::{Machine, OTHER_CA, OWN_CA, Scene, mark};
use crate::cluster::world::World;
use crate::engine::Step;
use crate::error::{Kind, Result};

struct Planned {
    world: World,
    plan: Plan,
}

fn attempt(scene: &Scene) -> Result<Planned> {
    let mut world = scene.world_for(|world| Goal::Apply.narrow(world).unwrap());
    Ok(Planned { plan: Goal::Apply.plan(&mut world)?, world })
}

#[track_caller]
fn planned(scene: &Scene) -> Planned {
    match attempt(scene) {
        Ok(planned) => planned,
        Err(error) => panic!("refused: {}", error.report()),
    }
}

#[track_caller]
fn assert_refused(scene: &Scene, words: &[&str]) {
    let error = match attempt(scene) {
        Ok(planned) => panic!("not refused: {:#?}", planned.ids()),
        Err(error) => error,
    };
    assert_eq!(error.kind, Kind::Refused, "{}", error.report());
    for word in words {
        assert!(error.report().contains(word), "{word:?} is not in:\n{}", error.report());
    }
}

impl Planned {
    fn ids(&self) -> Vec<&str> {
        self.plan.graph.steps().iter().map(|step| step.id.as_str()).collect()
    }

    fn has(&self, id: &str) -> bool {
        self.ids().contains(&id)
    }

    #[track_caller]
    fn index(&self, id: &str) -> usize {
        let Some(index) = self.ids().iter().position(|other| *other == id) else {
            panic!("{id} is not in {:#?}", self.ids())
        };
        index
    }

    #[track_caller]
    fn step(&self, id: &str) -> &Step {
        &self.plan.graph.steps()[self.index(id)]
    }

    /// The hosts of a playbook's step.
    fn hosts_of(&self, name: &str) -> Vec<&str> {
        let mut hosts: Vec<&str> =
            self.ids().into_iter().filter_map(|id| id.strip_prefix(name)?.strip_prefix('@')).collect();
        hosts.sort_unstable();
        hosts
    }

    fn destructive(&self) -> Vec<String> {
        let mut ids: Vec<_> =
            self.plan.listed().into_iter().filter(|step| step.destructive).map(|step| step.id).collect();
        ids.sort_unstable();
        ids
    }

    #[track_caller]
    fn details(&self, id: &str) -> String {
        self.plan.work[self.index(id)].change.details.join("\n")
    }

    fn notes(&self) -> String {
        self.world.notes().into_iter().map(|note| note.text + "\n").collect()
    }

    /// The steps that change who is in the cluster, what runs there, or what gets traffic.
    fn disturbing(&self) -> Vec<&str> {
        let groups =
            ["control-plane/", "worker/", "etcd/", "lb/", "certs/", "leave/", "stale/", "host/reset", "node/forget"];
        self.ids().into_iter().filter(|id| groups.iter().any(|group| id.starts_with(group))).collect()
    }

    fn standing(&self, name: &str) -> &'static str {
        self.world.node(name).unwrap().standing.word()
    }

    /// The steps that must have succeeded before this one starts.
    fn prerequisites(&self, index: usize) -> BTreeSet<usize> {
        let (mut found, mut left) = (BTreeSet::new(), vec![index]);
        while let Some(index) = left.pop() {
            left.extend(self.plan.graph.steps()[index].needs.iter().filter(|need| found.insert(**need)));
        }
        found
    }

    #[track_caller]
    fn needs(&self, later: &str, earlier: &str) -> bool {
        self.prerequisites(self.index(later)).contains(&self.index(earlier))
    }

    /// Each step is planned, and needs the one before it.
    #[track_caller]
    fn assert_order(&self, ids: &[&str]) {
        for pair in ids.windows(2) {
            assert!(self.needs(pair[1], pair[0]), "{} does not need {}", pair[1], pair[0]);
        }
    }
}

/// A join that was cut short after etcd had taken the member, before its promotion or after.
fn cut_join_short(scene: &mut Scene, name: &'static str, promoted: bool) {
    let host = scene.host(name);
    (host.owed, host.recorded, host.api_ready) = (vec![Owed::Join, Owed::Rotation], false, false);
    scene.member(name).learner = !promoted;
    scene.objects.remove(name);
    scene.drained.push(name);
}

fn half_initialised(name: &str) -> Machine {
    Machine {
        mark: mark("test", &OWN_CA, name),
        ca: Some(&OWN_CA),
        traces: vec!["configured", "kubelet", "etcd-data"],
        owed: vec![Owed::Init, Owed::Rotation, Owed::Proof],
        ..Machine::default()
    }
}

/// The cluster as kubeadm alone would have left it.
fn remove_marks(scene: &mut Scene) {
    for name in scene.names() {
        let host = scene.host(&name);
        (host.mark, host.recorded) = (None, false);
    }
}

const NONE: [&str; 0] = [];
