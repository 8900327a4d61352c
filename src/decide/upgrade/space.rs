//! Room for the snapshot, the programs and the images that an upgrade has yet to put on each host.

use std::collections::BTreeMap;

use super::Objection;
use crate::host::facts::upgrade::{Disk, UpgradeFacts};
use crate::host::layout::{RECORDS, SNAPSHOTS};
use crate::inventory::Care;
use crate::model::cluster::Cluster;
use crate::model::node::Node;
use crate::versions::Minor;

const MB: u64 = 1024 * 1024;
/// Sizes are not known before the download, so these are estimates. containerd keeps an image packed and unpacked.
const PROGRAMS: u64 = 200 * MB;
const CONTROL_PLANE_IMAGES: u64 = 500 * MB;
const WORKER_IMAGES: u64 = 100 * MB;

struct Need {
    what: &'static str,
    folder: String,
    /// `None` for the size of etcd's database.
    bytes: Option<u64>,
}

fn needs(cluster: &Cluster, node: &Node, takes_snapshot: bool) -> Vec<Need> {
    let (Ok(version), Some(facts)) = (cluster.version(), node.facts()) else { return Vec::new() };
    let (image, size) = match node.is_control_plane() {
        true => ("kube-apiserver", CONTROL_PLANE_IMAGES),
        false => ("kube-proxy", WORKER_IMAGES),
    };
    let lacks_images = !facts.software.images.iter().any(|it| it.ends_with(&format!("/{image}:v{version}")))
        && (node.is_control_plane() || cluster.desired.cluster["proxy"]["disabled"] != true);
    let lacks_programs = cluster.inventory.provision.prepare.kubernetes == Care::Manage
        && !facts.software.paths.contains(&format!("{RECORDS}/bin/{version}/kubelet"));
    let snapshot = Need { what: "the snapshot", folder: SNAPSHOTS.to_owned(), bytes: None };
    let programs = Need { what: "the programs", folder: RECORDS.to_owned(), bytes: Some(PROGRAMS) };
    let images = cluster.image_store(node).map(|folder| Need { what: "the images", folder, bytes: Some(size) });
    let needs =
        [takes_snapshot.then_some(snapshot), lacks_programs.then_some(programs), images.filter(|_| lacks_images)];
    needs.into_iter().flatten().collect()
}

/// By default, a kubelet deletes images and then evicts pods when less than this is free, in percent.
const KUBELETS_RESERVE: u64 = 15;

/// A line for each file system that would have less than `reserve` percent left. The error says what could not be measured.
fn shortages(needs: &[Need], facts: &UpgradeFacts, reserve: u64) -> Result<Vec<String>, String> {
    let mut sums: BTreeMap<_, (&Disk, u64, Vec<&str>)> = BTreeMap::new();
    for Need { what, folder, bytes } in needs {
        let disk = facts.disks.get(folder).ok_or_else(|| format!("df says nothing of {folder}"))?;
        let sum = sums.entry(&disk.identity).or_insert((disk, 0, Vec::new()));
        sum.1 += bytes.or(facts.etcd_database).ok_or("the size of etcd's database cannot be read")?;
        sum.2.push(what);
    }
    let line = |(Disk { mount, free, .. }, needed, uses): (&Disk, u64, Vec<&str>)| {
        format!(
            "{mount} has {} MB free, and needs about {} MB for {}",
            free / MB,
            needed.div_ceil(MB),
            uses.join(" and ")
        )
    };
    Ok(sums
        .into_values()
        .filter(|(disk, needed, _)| disk.free < *needed + disk.identity.1 * 1024 / 100 * reserve)
        .map(line)
        .collect())
}

pub(super) fn check(cluster: &Cluster, _: &Minor) -> Vec<Objection> {
    let is_upgraded =
        |node: &&Node| node.control_plane_update.iter().chain(&node.kubelet_update).any(|it| it.from.is_some());
    let keeper = cluster.coordinator().filter(|_| cluster.needs_snapshot());
    let (mut full, mut tight, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for node in cluster.active().filter(|node| !node.is_entering()).filter(is_upgraded) {
        let needs = needs(cluster, node, keeper.is_some_and(|it| it.name == node.name));
        let facts = node.upgrade_facts.as_ref().map_err(ToString::to_string);
        match [0, KUBELETS_RESERVE].map(|reserve| shortages(&needs, facts.clone()?, reserve)) {
            [Ok(lines), _] if !lines.is_empty() => full.push((node, lines.join("; "))),
            [_, Ok(lines)] if !lines.is_empty() => tight.push((node, lines.join("; "))),
            [Err(why), _] if !needs.is_empty() => unknown.push((node, why)),
            _ => {}
        }
    }
    let tight = Objection::about(tight, |hosts| {
        let what = format!("the upgrade leaves less than {KUBELETS_RESERVE}% of a disk free on {hosts}");
        Objection::caution("disk-space-low", what, "free some space, or the kubelet may delete images and evict pods")
    });
    let full = Objection::about(full, |hosts| {
        let fix = "free that much space, or grow the file system";
        Objection::refusal("disk-space-low", format!("the upgrade does not fit on {hosts}"), fix)
    });
    full.into_iter().chain(tight).chain(Objection::unknown("the free space", unknown)).collect()
}
