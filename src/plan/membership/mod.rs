//! Plans for balancer membership alone. They use no playbook, because they must work with no cluster in sight.

mod decide;
mod run;

use std::collections::BTreeMap;

use futures::future::join_all;

pub(crate) use self::run::Runner;
use super::Listed;
use crate::actions::Change;
use crate::balancer::Member;
use crate::cluster::holds;
use crate::cluster::lock::{Lock, Quorum};
use crate::cluster::node::Node;
use crate::cluster::notes::Note;
use crate::cluster::pool::Pool;
use crate::cluster::readiness::Readiness;
use crate::cluster::records::Owed;
use crate::cluster::world::World;
use crate::engine::StepContext;
use crate::error::{Error, Kind, Result};

pub(crate) enum Order {
    Sync,
    Drain(String),
    Enable(String),
}

/// The balancers, and whatever could be learnt of the control-plane nodes.
pub(crate) struct Survey {
    pub(crate) world: World,
    readiness: BTreeMap<String, Readiness>,
}

/// Pools are indices into the world's.
enum Effect {
    Hold,
    Release,
    Add(Vec<usize>),
    Drain(Vec<usize>),
    Remove(Doomed),
    Prune(Doomed),
}

/// Each is a pool and a member's id.
type Doomed = Vec<(usize, String)>;

struct Task {
    name: &'static str,
    /// An index into the world's nodes.
    node: usize,
    effect: Effect,
    change: Change,
    /// Indices of the tasks that must succeed first.
    needs: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Plan {
    tasks: Vec<Task>,
    /// What is due, and may not be done.
    pub(crate) withheld: Vec<Error>,
}

impl Plan {
    pub(crate) fn listed(&self, world: &World) -> Vec<Listed> {
        let id = |task: &Task| format!("{}@{}", task.name, world.nodes[task.node].name);
        let list = |task: &Task| Listed {
            id: id(task),
            host: world.nodes[task.node].name.clone(),
            summary: task.change.summary.clone(),
            destructive: task.change.destructive,
            outage: task.change.outage,
            needs: task.needs.iter().map(|index| id(&self.tasks[*index])).collect(),
            details: task.change.details.clone(),
        };
        self.tasks.iter().map(list).collect()
    }
}

/// Dials the control-plane hosts, if `ssh`, and those of a built-in balancer. None of them has to let Keelson in.
pub(crate) async fn dial(world: &mut World, ssh: bool, step: &StepContext) {
    step.waiting("the hosts that SSH reaches");
    join_all(world.nodes.iter_mut().map(async |node| {
        let wanted = !node.absent && (node.runs_balancer || (ssh && node.is_control_plane()));
        let dialled = if wanted { node.ssh.connect().await } else { Err(Error::unreachable("it was not dialled")) };
        node.trouble = dialled.err().map(|error| error.with_kind(Kind::Unreachable));
    }))
    .await;
}

/// Keeps other runs away, as far as the hosts can be reached.
pub(crate) async fn lock(world: &World) -> Result<Lock> {
    Lock::take(&world.nodes, Quorum::Reachable).await
}

impl Survey {
    /// The world has been through [`dial`].
    pub(crate) async fn take(mut world: World, step: &StepContext) -> Result<Self> {
        world.look_at_hosts(step, |node| node.trouble.is_none()).await;
        step.waiting("the balancer");
        world.look_at_pools().await;
        world.look_at_holds()?;
        let port = world.port();
        let present = world.control_plane().filter(|node| !node.absent);
        let readiness = join_all(present.map(async |node| (node.name.clone(), Readiness::of(node, port).await))).await;
        let readiness: BTreeMap<String, Readiness> = readiness.into_iter().collect();
        world.nodes.iter_mut().for_each(|node| node.api_ready = readiness.get(&node.name) == Some(&Readiness::Ready));
        Ok(Self { world, readiness })
    }

    /// The control-plane nodes that are not absent, each with its index.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.world.control_plane().enumerate().filter(|(_, node)| !node.absent)
    }

    /// `node` is one of [`Self::nodes`].
    pub(crate) fn readiness(&self, node: &Node) -> &Readiness {
        &self.readiness[&node.name]
    }

    /// Refuses if those that are `leaving` include the last member that may be healthy.
    fn spare(&self, pool: &Pool, members: &[Member], leaving: impl Fn(&Member) -> bool) -> Result<()> {
        pool.spare(members, leaving, |name| matches!(self.readiness.get(name), Some(Readiness::Unready(_))))
    }

    pub(crate) fn notes(&self) -> Vec<Note> {
        let world = &self.world;
        let mut notes: Vec<Note> = world.pools.iter().flat_map(|pool| world.pool_notes(pool)).collect();
        let mut note = |host: Option<&String>, text| notes.push(Note { id: None, host: host.cloned(), text });
        for pool in &world.pools {
            if let Some(error) = pool.trouble.as_ref().filter(|error| error.is_unreachable()) {
                note(None, format!("{} is left out: {error}", pool.label));
            } else if !pool.is_managed() {
                note(None, format!("Keelson may not change {}", pool.label));
            }
        }
        for (_, node) in self.nodes() {
            let name = &node.name;
            if node.owes(Owed::Rotation) {
                note(Some(name), format!("a run took {name} out of rotation; `keelson resume` puts it back"));
            }
            if node.held && world.pools.iter().any(|pool| pool.enables(name) == Some(true)) {
                note(
                    Some(name),
                    format!("{name} is held, and yet in rotation; `keelson lb enable {name}` lifts the hold"),
                );
            }
            if node.seen.is_some() && !holds::can_record(world, node) {
                note(Some(name), format!("the host of {name} belongs to another cluster"));
            }
        }
        notes
    }
}
