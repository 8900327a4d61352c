//! A playbook and the facts make a plan: the steps that would run, as a graph.

pub(crate) mod digest;
mod edges;
pub(crate) mod lb;
mod limit;
pub(crate) mod optional;
pub(crate) mod playbook;

pub(crate) mod saved;
#[cfg(test)]
mod tests;
mod user_steps;

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use self::edges::{Done, Edges, Gathered, across_hosts, distinct};
use self::playbook::Playbook;
use crate::actions::{Change, Handle, Nothing};
use crate::decide;
use crate::engine::LANE;
use crate::engine::{Graph, Limits, Step, When};
use crate::error::{Error, Result};
use crate::host::records::Pending;
use crate::model::cluster::Cluster;
use crate::model::errand::Errand;
use crate::model::node::{Node, Role};
use crate::model::operation::Operation;

/// Spares a bastion and the operator's machine. Joins have a lower limit of their own.
const HOSTS_AT_ONCE: usize = 100;
/// As many as a control plane has. These may each wait for every other host directly.
const FEW_HOSTS: usize = 9;
/// The chains that admit `maxUnavailable` hosts.
const WINDOWS: [&str; 3] = ["workers", "kubelets", "moves"];

pub(crate) struct Plan {
    pub(crate) graph: Graph,
    /// One for each step of the graph.
    pub(crate) work: Vec<Work>,
    pub(crate) limits: Limits,
    /// What is due, and may not be done.
    pub(crate) withheld: Vec<Error>,
    /// What `--limit` leaves for a later run: each step's host and summary.
    pub(crate) deferred: Vec<(String, String)>,
}

pub(crate) struct Work {
    pub(crate) action: Handle,
    /// An index into the cluster's nodes.
    pub(crate) node: usize,
    pub(crate) change: Change,
}

/// A step as `plan` prints and saves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) host: String,
    pub(crate) summary: String,
    pub(crate) destructive: bool,
    #[serde(skip)]
    pub(crate) outage: bool,
    pub(crate) needs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) details: Vec<String>,
}

impl Plan {
    /// The steps that carry out what was decided.
    pub(crate) fn of(cluster: &Cluster) -> Result<Self> {
        match &cluster.operation {
            Operation::Lb(command) => lb::plan(cluster, command),
            _ => Self::new(&Playbook::of(cluster)?, cluster),
        }
    }

    fn new(playbook: &Playbook, cluster: &Cluster) -> Result<Self> {
        let (mut steps, mut work) = (Vec::new(), Vec::new());
        let (mut done, mut deferred) = (Done::new(), Vec::new());
        let mut gathered = Gathered::default();
        for (entry, action) in &playbook.steps {
            let shared =
                Some(across_hosts(&done, &entry.needs_all, &entry.after_all)).filter(|it| it.len() > 0).map(Rc::new);
            let mut on_host = HashMap::new();
            let hosts = entry.hosts.select(cluster);
            let gathers = hosts.len() > FEW_HOSTS;
            for index in hosts {
                let node = &cluster.nodes[index];
                let own = entry.needs.iter().filter_map(|id| done.get(id.as_str())?.get(&index)).flatten();
                let mut parts = distinct(own.chain(&shared));
                let mut change = action.plan(cluster, node).filter(|change| !change.follows || !parts.is_empty());
                let left = change.take_if(|_| !limit::allows(cluster, entry, node));
                deferred.extend(left.map(|change| (node.name.clone(), change.summary)));
                if let Some(change) = change {
                    let mut gather = |number: usize, long: &Edges| {
                        let change = Change::new(format!("wait for {} steps before {}", long.len(), entry.id));
                        steps.push(Step {
                            id: format!("steps/gather-{number}@{}", node.name),
                            host: node.name.clone(),
                            summary: change.summary.clone(),
                            needs: long.needs.clone(),
                            after: long.after.clone(),
                            when: When::Gathered,
                            lock: None,
                            chain: None,
                            rank: 0,
                            deadline: action.deadline(),
                        });
                        work.push(Work { action: Handle::BuiltIn(&Nothing), node: index, change });
                        steps.len() - 1
                    };
                    if gathers {
                        gathered.shorten(&mut parts, &mut gather);
                    }
                    let edges = Edges::union(&parts).tidy();
                    steps.push(Step {
                        id: format!("{}@{}", entry.id, node.name),
                        host: node.name.clone(),
                        summary: change.summary.clone(),
                        needs: edges.needs,
                        after: edges.after,
                        when: entry.when,
                        lock: entry.lock.clone(),
                        chain: entry.chain.as_deref().map(|chain| lane(cluster, chain, node)),
                        rank: if entry.chain.is_some() { turn(cluster, node) } else { place(node, index) },
                        deadline: action.deadline() + change.waits,
                    });
                    work.push(Work { action: action.clone(), node: index, change });
                    parts = vec![Edges::to(steps.len() - 1)];
                }
                on_host.insert(index, parts);
            }
            done.insert(&entry.id, on_host);
        }
        let mut limits = Limits { hosts: HOSTS_AT_ONCE, holders: playbook.limits.clone() };
        let inventory = &cluster.inventory;
        limits
            .holders
            .extend(WINDOWS.into_iter().chain(["wipes"]).map(|name| (name.to_owned(), inventory.window(None))));
        for group in inventory.groups.keys() {
            limits
                .holders
                .extend(WINDOWS.map(|chain| (format!("{chain}{LANE}{group}"), inventory.window(Some(group)))));
        }
        if cluster.operation.may_disrupt() && !work.is_empty() {
            decide::check_writes(cluster)?;
        }
        Ok(Self { graph: Graph::new(steps)?, work, limits, withheld: Vec::new(), deferred })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.work.is_empty()
    }

    pub(crate) fn listed(&self) -> Vec<Listed> {
        let steps = self.graph.steps();
        let list = |(step, work): (&Step, &Work)| Listed {
            id: step.id.clone(),
            host: step.host.clone(),
            summary: step.summary.clone(),
            destructive: work.change.destructive,
            outage: work.change.outage,
            needs: step.needs.iter().chain(&step.after).map(|index| steps[*index].id.clone()).collect(),
            details: work.change.details.iter().map(|line| crate::secret::redact(line).into_owned()).collect(),
        };
        steps.iter().zip(&self.work).map(list).collect()
    }
}

/// A group with its own `maxUnavailable` has its own places in those chains.
fn lane(cluster: &Cluster, chain: &str, node: &Node) -> String {
    let config = node.config.as_ref().filter(|_| node.role == Role::Worker && WINDOWS.contains(&chain));
    config
        .and_then(|it| cluster.inventory.window_of(it))
        .map_or(chain.to_owned(), |group| format!("{chain}{LANE}{group}"))
}

/// A chain first takes a node that is down, while the others can still cover for it, then one that a run left half done.
fn turn(cluster: &Cluster, node: &Node) -> usize {
    if node.errand == Some(Errand::Defragment) {
        // The leader is last, unless a run has left it out of the balancer.
        let leads = cluster.etcd.as_ref().map(|etcd| etcd.leader) == node.etcd_member.as_ref().map(|it| it.id);
        return if node.is_pending(Pending::Rotation) { 0 } else { 1 + usize::from(leads) };
    }
    let down = node.is_control_plane() && !node.api_ready && (node.needs_cleanup || !node.is_entering());
    let half_done =
        [Pending::Update, Pending::Rotation, Pending::Uncordon].into_iter().any(|work| node.is_pending(work));
    2 * usize::from(!down) + usize::from(!half_done)
}

/// Over the limit on hosts, workers go last, and each as far as it can before the next. So init and the first joins
/// run while other workers are still being prepared.
fn place(node: &Node, index: usize) -> usize {
    const TURNS: usize = 4;
    if node.role == Role::Worker { TURNS + index } else { 0 }
}
