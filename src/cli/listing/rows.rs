//! Groups the steps that are the same on several hosts.

use std::collections::HashMap;

use crate::model::cluster::Cluster;
use crate::model::node::Node;
use crate::plan::Listed;

/// The longest list of hosts that a label holds.
const LONGEST_LIST: usize = 28;
/// How the ids of the steps that prepare a host begin.
const PREPARATION: &str = "host/";

pub(super) struct Row<'a> {
    /// The first of the steps that it stands for.
    pub(super) step: &'a Listed,
    /// Those that are shown.
    pub(super) details: &'a [String],
    hosts: Vec<&'a str>,
}

fn name(step: &Listed) -> &str {
    step.id.split('@').next().unwrap_or_default()
}

fn is_dangerous(step: &Listed) -> bool {
    step.destructive || step.outage
}

impl<'a> Row<'a> {
    fn new(step: &'a Listed) -> Self {
        Self { step, details: &step.details, hosts: vec![&step.host] }
    }

    pub(super) fn name(&self) -> &str {
        name(self.step)
    }

    fn fits(&self) -> bool {
        self.hosts.len() <= 2 || self.hosts.join(",").len() <= LONGEST_LIST
    }

    pub(super) fn label(&self) -> String {
        let (name, count) = (self.name(), self.hosts.len());
        match self.hosts[..] {
            [_, .., _] if !self.fits() && is_dangerous(self.step) => format!("{name} ({count} hosts)"),
            [first, .., last] if !self.fits() => format!("{name}@{first} .. {last} ({count} hosts)"),
            _ => format!("{name}@{}", self.hosts.join(",")),
        }
    }

    /// A dangerous step names all of its hosts, also where its label cannot.
    pub(super) fn hosts_to_spell_out(&self) -> &[&str] {
        if is_dangerous(self.step) && !self.fits() { &self.hosts } else { &[] }
    }

    /// `-v` would show more of it.
    pub(super) fn is_abridged(&self) -> bool {
        self.details.len() < self.step.details.len() || !(self.fits() || is_dangerous(self.step))
    }
}

pub(super) fn each(steps: &[Listed]) -> Vec<Row<'_>> {
    steps.iter().map(Row::new).collect()
}

/// A list of what is installed on a host that is not in the cluster yet. A single line may be a warning, and stays.
fn has_routine_details(cluster: &Cluster, step: &Listed) -> bool {
    let is_new = cluster.node(&step.host).is_some_and(Node::is_entering);
    is_new && step.id.starts_with(PREPARATION) && step.details.len() > 1 && !is_dangerous(step)
}

/// In the order of each group's first step.
pub(super) fn grouped<'a>(cluster: &Cluster, steps: &'a [Listed]) -> Vec<Row<'a>> {
    let (mut rows, mut places) = (Vec::<Row>::new(), HashMap::new());
    for step in steps {
        let details = if has_routine_details(cluster, step) { &[] } else { &step.details[..] };
        let likeness = (name(step), &step.summary, details, step.destructive, step.outage);
        let place = *places.entry(likeness).or_insert(rows.len());
        match rows.get_mut(place) {
            Some(row) => row.hosts.push(&step.host),
            None => rows.push(Row { details, ..Row::new(step) }),
        }
    }
    rows
}
