//! Whether the version that is wanted can work here. What cannot is refused before any node is touched, and what
//! upstream only advises against becomes a note. Each check looks only at the work that is still to do.

mod apis;
mod cgroups;
mod etcd;
mod runtime;
mod settings;
mod space;

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::cluster::Cluster;
use crate::model::node::{Node, names};
use crate::model::notes::Note;
use crate::versions;

/// A long list of hosts is cut short at this.
const LINES: usize = 10;

struct Objection {
    /// Its id in the catalogue, by which `--ignore` waives it.
    cause: &'static str,
    what: String,
    seen: Vec<String>,
    fix: String,
    refuses: bool,
}

impl Objection {
    fn refusal(cause: &'static str, what: String, fix: impl Into<String>) -> Self {
        Self { cause, what, seen: Vec::new(), fix: fix.into(), refuses: true }
    }

    fn caution(cause: &'static str, what: String, fix: impl Into<String>) -> Self {
        Self { refuses: false, ..Self::refusal(cause, what, fix) }
    }

    fn with_seen(self, mut seen: Vec<String>) -> Self {
        if seen.len() > LINES {
            let more = seen.split_off(LINES).len();
            seen.push(format!("and {more} more"));
        }
        Self { seen, ..self }
    }

    /// `None` if there is no such host. `what` gets their names.
    fn about(found: Vec<(&Node, String)>, what: impl FnOnce(String) -> Self) -> Option<Self> {
        let hosts = names(found.iter().map(|(node, _)| *node))?;
        let mut alike: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        found.iter().for_each(|(node, seen)| alike.entry(seen).or_default().push(node));
        let lines =
            alike.into_iter().filter_map(|(seen, nodes)| Some(format!("{}: {seen}", names(nodes.into_iter())?)));
        Some(what(hosts).with_seen(lines.collect()))
    }

    /// What could not be read does not count as a pass.
    fn unknown(subject: &str, found: Vec<(&Node, String)>) -> Option<Self> {
        let fix = "mend what keeps it from being read, or check it yourself and add `--ignore probe-not-run`";
        Self::about(found, |hosts| Self::refusal("probe-not-run", format!("{subject} on {hosts} cannot be told"), fix))
    }

    fn note(self) -> Note {
        let last = if self.refuses { format!("--ignore {} lets it pass", self.cause) } else { self.fix };
        let lines: Vec<String> = [self.what].into_iter().chain(self.seen).chain([last]).collect();
        Note { id: Some(self.cause), host: None, text: lines.join("\n") }
    }
}

/// The nodes whose kubelets are yet to change their version.
fn new_kubelets(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    let changes = |node: &&Node| node.kubelet_update.as_ref().is_some_and(|update| update.from.is_some());
    cluster.active().filter(|node| !node.is_entering()).filter(changes)
}

/// All of them at once, each with its fix, so that the operator needs only one round.
fn refusal(objections: &[Objection]) -> Option<Error> {
    let (first, others) = objections.split_first()?;
    let error = Error::refused(&first.what).with_cause(first.cause, "the checks of the new version found this");
    let others = others.iter().flat_map(|it| {
        [format!("also: {} ({})", it.what, it.cause)].into_iter().chain(it.seen.iter().map(|line| format!("  {line}")))
    });
    let mut fixes = Vec::from_iter(objections.iter().map(|it| it.fix.as_str()));
    fixes.dedup();
    Some(first.seen.iter().cloned().chain(others).fold(error, Error::with_seen).with_fix(fixes.join("\n")))
}

/// Comes after the nodes' updates are decided.
pub(super) fn check(cluster: &mut Cluster) -> Result<()> {
    let Some(target) = versions::minor_of(cluster.version()?) else { return Ok(()) };
    let checks = [cgroups::check, runtime::check, etcd::check, settings::check, apis::check, space::check];
    let objections = checks.into_iter().flat_map(|check| check(cluster, target));
    let (refused, passed): (Vec<_>, Vec<_>) =
        objections.partition(|it| it.refuses && !cluster.ignored.iter().any(|cause| cause == it.cause));
    cluster.cautions = passed.into_iter().map(Objection::note).collect();
    refusal(&refused).map_or(Ok(()), Err)
}
