//! etcd's way to a new minor.

use super::Objection;
use crate::decide::etcd::has_run;
use crate::model::cluster::Cluster;
use crate::model::node::{Node, NodeAction};
use crate::versions::{self, Minor, Series, series};

const CAUSE: &str = "etcd-upgrade-path";
const TAG: &str = "kubeadm.cluster.etcd.local.imageTag";

/// What a minor's members need before the next minor.
struct Departure {
    from: Series,
    /// Before this patch, a member that joined as a learner is one again afterwards, and etcd starts with one at most.
    least: u64,
    /// The patch that etcd's upgrade guide asks for.
    advised: u64,
    /// A tag that kubeadm has deployed, so its registry has it.
    tag: &'static str,
}

const DEPARTURES: [Departure; 2] = [
    Departure { from: (3, 5), least: 20, advised: 32, tag: "3.5.24-0" },
    Departure { from: (3, 6), least: 0, advised: 11, tag: "3.6.8-0" },
];

/// The etcd that the plan writes a manifest for, if it writes any.
pub(super) fn wanted(cluster: &Cluster, target: &Minor) -> Option<Series> {
    let writes = |node: &Node| {
        node.action == NodeAction::Init || node.control_plane_update.iter().any(|it| it.reconfigure && it.restarts_etcd)
    };
    let series = match cluster.desired.cluster["etcd"]["local"]["imageTag"].as_str().filter(|tag| !tag.is_empty()) {
        Some(tag) => series(&versions::parse(tag)?),
        None => target.etcd,
    };
    cluster.control_plane().any(writes).then_some(series)
}

/// How to stop at a version of etcd on the way.
fn by_way_of(cluster: &Cluster, stop: Series, tag: &str) -> String {
    let too_old = cluster.version().ok().and_then(versions::minor_of).is_some_and(|it| stop < it.oldest_etcd);
    let kubernetes = cluster.running_version().filter(|_| too_old).map(|it| format!(", with `kubernetes: {it}`"));
    format!("first apply {TAG}: {tag}{}. Then raise that tag, or remove it", kubernetes.unwrap_or_default())
}

fn path(cluster: &Cluster, wanted: Series) -> Option<Objection> {
    let members = Vec::from_iter(cluster.api_servers().filter_map(|node| Some((node, has_run(node.facts()?)?))));
    // No member can return to the earlier minor, so the others have to follow.
    if members.iter().any(|(_, version)| series(version) >= wanted) {
        return None;
    }
    let from = members.iter().map(|(_, version)| series(version)).min()?;
    let below = |patch: u64| {
        let early = members.iter().filter(|(_, version)| series(version) == from && version.patch < patch);
        Vec::from_iter(early.map(|(node, version)| (*node, format!("etcd {version}"))))
    };
    let departure = |from| DEPARTURES.iter().find(|it| it.from == from);
    let (next, to) = ((from.0, from.1 + 1), format!("{}.{}", wanted.0, wanted.1));
    if wanted > next {
        let tag = departure(next).map_or_else(|| format!("a release of {}.{}", next.0, next.1), |it| it.tag.to_owned());
        return Objection::about(below(u64::MAX), |hosts| {
            let what = format!("etcd on {hosts} would skip a minor on its way to {to}");
            Objection::refusal(CAUSE, what, by_way_of(cluster, next, &tag))
        });
    }
    let Departure { least, advised, tag, .. } = departure(from)?;
    let release = |patch| format!("{}.{}.{patch}", from.0, from.1);
    // kubeadm adds every member but the first as a learner.
    let has_two_joiners = cluster.etcd.as_ref().is_some_and(|etcd| etcd.voters().count() > 2);
    let refusal = Objection::about(below(*least), |hosts| {
        let what = format!("etcd on {hosts} must be {} or later before it moves to {to}", release(least));
        Objection::refusal(CAUSE, what, by_way_of(cluster, from, tag))
    });
    refusal.filter(|_| has_two_joiners).or_else(|| {
        Objection::about(below(*advised), |hosts| {
            let what = format!(
                "etcd on {hosts} moves to {to}, and its maintainers advise {} or later first",
                release(advised)
            );
            Objection::caution(CAUSE, what, format!("to follow that advice, first apply such a release as {TAG}"))
        })
    })
}

pub(super) fn check(cluster: &Cluster, target: &Minor) -> Vec<Objection> {
    let Some(wanted) = wanted(cluster, target) else { return Vec::new() };
    if wanted >= target.oldest_etcd {
        return Vec::from_iter(path(cluster, wanted));
    }
    let ((major, minor), kubeadm) = (target.oldest_etcd, target.minor);
    let found = cluster.control_plane().filter(|node| node.is_active());
    let found = found.map(|node| (node, format!("{TAG} is a release of {}.{}", wanted.0, wanted.1)));
    Vec::from_iter(Objection::about(found.collect(), |hosts| {
        let what = format!(
            "etcd would not start on {hosts}, because kubeadm 1.{kubeadm} gives it the flags of {major}.{minor}"
        );
        Objection::refusal(CAUSE, what, format!("set {TAG} to a release of {major}.{minor}"))
    }))
}
