//! `etcd restore`: every control-plane host is wiped, one starts from the backup, and `apply` joins the others to it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Errand;
use crate::cluster::backup::{Backup, Keys};
use crate::cluster::course::refuse_all;
use crate::cluster::kubeadm::merge;
use crate::cluster::node::{Course, Node, Role};
use crate::cluster::records::{self, Owed, Part};
use crate::cluster::world::{Phase, World};
use crate::error::{Error, Result};
use crate::sealed::Sealed;
use crate::ssh::File;

/// Says which restore a node's data came from. The facts include this folder, and a reset clears it.
const RECEIPT: &str = "/var/lib/keelson/applied/restore";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub(crate) file: PathBuf,
    pub(crate) keys: Keys,
    checksum: String,
    /// Tells this restore from another of the same backup. It also seeds the new etcd cluster's id.
    pub(crate) id: String,
}

pub(crate) struct Restoring {
    pub(crate) order: Restore,
    pub(crate) backup: Backup,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    id: String,
}

impl Restore {
    /// Reads the whole backup, so that a damaged one is refused before anything is dialled.
    pub(crate) fn new(file: PathBuf, keys: Keys) -> Result<Self> {
        let checksum = Backup::read(&file, &keys, &mut std::io::sink())?.checksum;
        Ok(Self { file, keys, checksum, id: format!("{:016x}", rand::random::<u64>()) })
    }

    /// From the first step that stops anything until the data is served, nothing but this restore may run.
    pub(crate) fn debt(&self) -> File {
        Owed::Restore.file(&[self.checksum.clone(), self.id.clone()])
    }

    pub(crate) fn receipt(&self) -> File {
        File::new(RECEIPT, 0o644, records::encode(&Receipt { id: self.id.clone() }))
    }

    fn has_receipt(&self, node: &Node) -> bool {
        let receipt =
            node.facts().sections.get(RECEIPT).and_then(|text| records::decode::<Receipt>(RECEIPT, text).ok());
        receipt.is_some_and(|receipt| receipt.id == self.id)
    }

    /// Returns false if the data is back already, so that only `apply` has work left.
    pub(crate) fn decide(&mut self, world: &mut World) -> Result<bool> {
        world.admit_hosts()?;
        refuse_all(world.control_plane().filter(|node| !node.absent && !node.is_usable()).map(|node| {
            Error::refused(format!("{} cannot be reached, and could come back with the old data", node.name))
                .with_fix("bring it back, or see that it stays off and list it with `state: absent`")
        }))?;
        let debt = world.control_plane().find_map(|node| node.facts().records.owed.get(&Owed::Restore));
        match debt.map(|debt| debt.items.as_slice()) {
            None if world.control_plane().any(|node| self.has_receipt(node)) => return Ok(false),
            None => {}
            Some([checksum, id]) if *checksum == self.checksum => self.id.clone_from(id),
            Some(_) => {
                return Err(Error::refused("the restore of another backup is half done")
                    .with_fix("finish that one first. If its file is lost, run `keelson reset` and then this again"));
            }
        }
        let backup = Backup::read(&self.file, &self.keys, &mut std::io::sink())?;
        if backup.checksum != self.checksum {
            return Err(Error::refused(format!("{} has changed since the restore began", self.file.display())));
        }
        admit(world, &backup)?;
        set_courses(world);
        (world.ca_hash, world.current) = (Some(backup.ca_hash.clone()), backup.manifest.settings.clone());
        if !world.nodes.iter().any(|node| node.is_usable() && node.role != Role::Balancer && node.is_marked()) {
            world.cluster_id.clone_from(&backup.manifest.id);
        }
        // Data that has outgrown the backup's quota would raise its alarm again.
        let mut flags = world.inventory.kubeadm.cluster["etcd"]["local"]["extraArgs"].as_array().into_iter().flatten();
        if let Some(quota) = flags.rfind(|flag| flag["name"] == "quota-backend-bytes") {
            merge(&mut world.current.cluster, &json!({"etcd": {"local": {"extraArgs": [quota]}}}));
        }
        world.errand = Errand::Restore(Sealed::new(Restoring { order: self.clone(), backup }));
        world.admit_balancers().map(|()| true)
    }
}

fn admit(world: &World, backup: &Backup) -> Result<()> {
    let (manifest, name) = (&backup.manifest, &world.inventory.name);
    if manifest.cluster != *name {
        return Err(Error::refused(format!("the backup is of the cluster {:?}, not of {name:?}", manifest.cluster))
            .with_fix("use that cluster's inventory"));
    }
    refuse_all(manifest.settings.conflicts(&world.inventory, &world.desired).into_iter().map(
        |(key, wanted, actual)| {
            Error::refused(format!("{key} is {actual} in the backup, and {wanted} in the inventory"))
                .with_fix(format!("set {key} to {actual}"))
        },
    ))?;
    let wanted = world.version()?;
    if let Some(version) = manifest.settings.version().filter(|version| version != wanted) {
        return Err(Error::refused(format!("the backup is of Kubernetes {version}, and the inventory has {wanted}"))
            .with_fix(format!("set `kubernetes: {version}`, and upgrade afterwards")));
    }
    let wipe_first = "wipe the hosts with `keelson reset`, then restore";
    refuse_all(world.nodes.iter().filter(|node| node.is_usable() && !node.absent).filter_map(|node| {
        if node.facts().ca_hash.as_ref().is_some_and(|hash| *hash != backup.ca_hash) {
            return Some(Error::refused(format!("{} has another CA than the backup", node.name)).with_fix(wipe_first));
        }
        let newer = node
            .newest_version(Part::Kubelet)
            .filter(|version| node.facts().has_cluster_state() && version > wanted)?;
        Some(Error::refused(format!("{} runs {newer}, which is newer than the backup", node.name)).with_fix(wipe_first))
    }))?;
    // Hosts that run two etcd clusters are all wiped. A cluster on other hosts would go on beside this one.
    refuse_all(world.ambiguity.clone().filter(|_| world.phase == Phase::Fresh))
}

fn set_courses(world: &mut World) {
    let candidates = world.control_plane().filter(|node| !node.absent);
    let first = candidates.min_by_key(|node| node.held).map(|node| node.name.clone());
    for node in &mut world.nodes {
        node.course = match node.role {
            Role::Balancer if node.is_usable() => Course::Stay,
            Role::Balancer | Role::Worker => Course::Skip,
            Role::ControlPlane if node.absent => Course::Leave,
            Role::ControlPlane if Some(&node.name) == first.as_ref() => Course::Init,
            Role::ControlPlane => Course::Join,
        };
        (node.stale, node.api_ready) = (node.is_control_plane() && node.is_usable(), false);
    }
    // All that was seen of the cluster is about to go, and its credentials may have expired.
    (world.phase, world.etcd, world.api, world.access) = (Phase::Dark, None, None, Sealed::default());
    world.count_courses();
}
