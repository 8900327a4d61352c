//! The containerd that a new kubelet will find.

use super::{Objection, new_kubelets};
use crate::model::cluster::Cluster;
use crate::model::node::Node;
use crate::versions::{self, Minor, series};

const CAUSE: &str = "runtime-too-old";

fn fix(cluster: &Cluster, found: &[(&Node, String)]) -> String {
    let moved = found.iter().filter(|(node, _)| cluster.moves_containerd(node)).count();
    let pin = format!("set `versions.containerd: {}`, which this run then installs first", versions::CONTAINERD);
    match moved {
        0 => "upgrade containerd there yourself, because Keelson does not manage it".to_owned(),
        _ if moved == found.len() => pin,
        _ => format!("{pin}, and upgrade it yourself where Keelson does not manage it"),
    }
}

/// Without a pin, preparation replaces a containerd that is too old for a node that enters.
fn pinned_for_joiners(cluster: &Cluster, target: &Minor) -> Option<Objection> {
    let Minor { minor, oldest_containerd: oldest, .. } = target;
    let pinned = cluster.inventory.provision.versions.containerd.as_ref().filter(|pinned| *pinned < oldest)?;
    let entering = cluster.active().filter(|node| node.is_entering() && cluster.uses_containerd(node));
    Objection::about(entering.map(|node| (node, format!("versions.containerd is {pinned}"))).collect(), |hosts| {
        let what = format!("Kubernetes 1.{minor} needs containerd {oldest} or later on {hosts}");
        Objection::refusal(CAUSE, what, "raise `versions.containerd`, or remove it")
    })
}

pub(super) fn check(cluster: &Cluster, target: &Minor) -> Vec<Objection> {
    let Minor { minor, oldest_containerd: oldest, tested_containerd: tested, .. } = target;
    let (mut refused, mut untested, mut others) = (Vec::new(), Vec::new(), Vec::new());
    let changes_minor = |node: &&Node| node.kubelet_update.iter().flat_map(|it| &it.from).any(|it| it.minor < *minor);
    for node in new_kubelets(cluster).filter(changes_minor) {
        match cluster.containerd_version(node) {
            Some(version) if version < *oldest => refused.push((node, format!("containerd {version}"))),
            Some(version) if series(&version) < *tested => untested.push((node, format!("containerd {version}"))),
            Some(_) => {}
            None => {
                let reported = node.object.as_ref().map(|object| object.runtime.as_str()).filter(|it| !it.is_empty());
                others.push((node, reported.unwrap_or("it reports no runtime").to_owned()));
            }
        }
    }
    let fixes = (fix(cluster, &refused), fix(cluster, &untested));
    let refused = Objection::about(refused, |hosts| {
        Objection::refusal(
            CAUSE,
            format!("Kubernetes 1.{minor} needs containerd {oldest} or later on {hosts}"),
            fixes.0,
        )
    });
    let untested = Objection::about(untested, |hosts| {
        let what =
            format!("containerd {}.{} or later is recommended for Kubernetes 1.{minor} on {hosts}", tested.0, tested.1);
        Objection::caution(CAUSE, what, fixes.1)
    });
    let others = Objection::about(others, |hosts| {
        let what = format!("Keelson cannot tell whether the runtime on {hosts} suits Kubernetes 1.{minor}");
        Objection::caution("probe-not-run", what, "see the runtime's own list of supported versions")
    });
    [refused, pinned_for_joiners(cluster, target), untested, others].into_iter().flatten().collect()
}
