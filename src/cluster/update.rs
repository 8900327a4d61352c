//! Works out what must roll out to the nodes that stay: versions, settings, edited files and certificates.

use jiff::Timestamp;
use semver::Version;
use serde_json::{Value, json};

use super::certificate_names::Certificate;
use super::course::refuse_all;
use super::file_edits::EditedFile;
use super::kubeadm::{self, diff};
use super::layout::{ETCD_MANIFEST, REPLACED};
use super::node::{Course, Node, Role, Standing};
use super::records::{Owed, Part};
use super::versions;
use super::world::{Phase, World};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    /// Why, a line each, for the plan. Nothing is decided by them.
    pub(crate) reasons: Vec<String>,
    /// The version that it runs now, if that changes.
    pub(crate) from: Option<Version>,
    /// Its files are made anew from the inventory. Otherwise only its certificates change.
    pub(crate) reconfigure: bool,
    pub(crate) renew: bool,
    pub(crate) restarts_etcd: bool,
    /// Newer programs must be put on the host first.
    pub(crate) needs_programs: bool,
    pub(crate) needs_images: bool,
    /// Someone's edit on the host is lost.
    pub(crate) undoes_edits: bool,
}

impl Update {
    pub(crate) fn renewal(reason: String) -> Self {
        Self { reasons: vec![reason], renew: true, restarts_etcd: true, ..Self::default() }
    }
}

/// The settings that a part of the node was last made from, or will be made from when it joins.
pub(crate) fn applied(world: &World, node: &Node, part: Part) -> Value {
    match (node.applied(part).filter(|_| !node.is_entering()), part) {
        (Some(applied), _) => applied.settings.clone(),
        (None, Part::ControlPlane) => world.current.control_plane_part(),
        (None, Part::Kubelet) => kubeadm::kubelet_part(world, node, &world.current, node.standing != Standing::Member),
    }
}

pub(crate) fn desired(world: &World, node: &Node, part: Part) -> Value {
    match part {
        Part::ControlPlane => world.desired.control_plane_part(),
        Part::Kubelet => kubeadm::kubelet_part(world, node, &world.desired, true),
    }
}

/// What the part has and what it is to have. The first has the version that runs, unless that is past the second's.
fn old_and_new(world: &World, node: &Node, part: Part) -> (Value, Value) {
    let (mut old, new) = (applied(world, node, part), desired(world, node, part));
    let running = node.version(part).filter(|_| !node.is_entering());
    if let Some((running, target)) = running.zip(versions::of_settings(&new)) {
        let version = json!(format!("v{}", running.min(target)));
        match part {
            Part::ControlPlane => old["cluster"]["kubernetesVersion"] = version,
            Part::Kubelet => old["version"] = version,
        }
    }
    (old, new)
}

/// Whether the inventory's version or settings call for the part to be made anew.
pub(super) fn is_outdated(world: &World, node: &Node, part: Part) -> bool {
    let (old, new) = old_and_new(world, node, part);
    world.calls_for_rollout(&old, &new)
}

fn missing_files(node: &Node, part: Part) -> Vec<&str> {
    let recorded = node.applied(part).filter(|_| !node.is_entering()).into_iter().flat_map(|it| it.checksums.keys());
    recorded.map(String::as_str).filter(|path| node.facts().checksum(path).is_none()).collect()
}

fn edited_files(node: &Node, part: Part) -> impl Iterator<Item = &EditedFile> {
    node.edited_files.iter().filter(move |file| !node.is_entering() && part.files().contains(&file.path))
}

/// The lines of a plan for making an edited file anew.
pub(crate) fn edit_lines(file: &EditedFile) -> impl Iterator<Item = String> {
    let heading = format!("drift: {} was edited on the host; a copy stays in {REPLACED}", file.path);
    [heading].into_iter().chain(file.lines.iter().map(|line| format!("  {line}")))
}

/// What etcd's manifest and certificates are made from.
fn etcd_settings(part: &Value) -> Value {
    let patches = part["patches"].as_array().into_iter().flatten().filter(|patch| patch["target"] == "etcd");
    let shared = ["etcd", "kubernetesVersion", "imageRepository", "certificatesDir"];
    let mut settings: Value = shared.into_iter().map(|key| (key, part["cluster"][key].clone())).collect();
    settings["patches"] = patches.cloned().collect();
    settings
}

fn image_settings(part: &Value) -> [&Value; 4] {
    let (cluster, etcd) = (&part["cluster"], &part["cluster"]["etcd"]["local"]);
    [&cluster["kubernetesVersion"], &cluster["imageRepository"], &etcd["imageRepository"], &etcd["imageTag"]]
}

fn changes(world: &World, node: &Node, part: Part) -> Update {
    let (old, new) = old_and_new(world, node, part);
    let from = versions::of_settings(&old).filter(|old| Some(old) != versions::of_settings(&new).as_ref());
    let mut update = Update {
        reconfigure: world.calls_for_rollout(&old, &new),
        renew: from.is_some(),
        needs_programs: from.is_some(),
        needs_images: from.is_some() || image_settings(&old) != image_settings(&new),
        restarts_etcd: part == Part::ControlPlane && !diff(&etcd_settings(&old), &etcd_settings(&new)).is_empty(),
        from,
        ..Update::default()
    };
    let mut others = Vec::new();
    if part == Part::ControlPlane && node.owes(Owed::Update) {
        others.push("an earlier change to its etcd or API server was cut short".to_owned());
        update.restarts_etcd = true;
    } else {
        others.extend(missing_files(node, part).iter().map(|path| format!("drift: {path} is missing")));
        update.restarts_etcd |= missing_files(node, part).contains(&ETCD_MANIFEST);
    }
    for certificate in Certificate::ALL.into_iter().filter(|_| part == Part::ControlPlane) {
        for name in certificate.removed(world, node) {
            others.push(format!("drift: {} lacks the name {name}", certificate.file()));
            update.restarts_etcd |= certificate != Certificate::ApiServer;
        }
    }
    let kubeadm = node.program_version("kubeadm").filter(|_| part == Part::Kubelet && !node.is_entering());
    if let Some(version) = kubeadm.filter(|it| update.from.is_none() && Some(it) < versions::of_settings(&new).as_ref())
    {
        others.push(format!("its kubeadm is still {version}"));
        update.needs_programs = true;
    }

    // What was edited before the node was adopted is no reason to restart it, but is lost when it does restart.
    let changed = node.changed_files(part);
    update.restarts_etcd |=
        changed.contains(&ETCD_MANIFEST) && edited_files(node, part).any(|it| it.path == ETCD_MANIFEST);
    update.reconfigure |= !others.is_empty() || edited_files(node, part).any(|file| changed.contains(&file.path));
    update.reasons = [diff(&old, &new), others].concat();
    if update.reconfigure { update } else { Update::default() }
}

/// The edited files that the update makes anew.
fn replaced<'a>(node: &'a Node, part: Part, update: &Update) -> Vec<&'a EditedFile> {
    let files = edited_files(node, part).filter(|file| update.restarts_etcd || file.path != ETCD_MANIFEST);
    files.filter(|_| update.reconfigure).collect()
}

pub(super) fn first_expiry(node: &Node) -> String {
    match node.facts().first_expiry() {
        Some((file, expiry)) => format!("{file} expires on {}", expiry.strftime("%F")),
        None => "its certificates cannot be read".to_owned(),
    }
}

/// An etcd may refuse the data of a later minor for good.
fn lowers_etcd(world: &World, node: &Node) -> Option<Error> {
    let wanted = versions::parse(world.desired.cluster["etcd"]["local"]["imageTag"].as_str()?)?;
    let running = node.manifest_version("etcd").filter(|it| (it.major, it.minor) > (wanted.major, wanted.minor))?;
    let error = Error::refused(format!("etcd on {} is {running}, and {wanted} may refuse its data", node.name));
    Some(error.with_fix(format!(
        "set kubeadm.cluster.etcd.local.imageTag to a release of {}.{}",
        running.major, running.minor
    )))
}

fn of_part(world: &World, node: &Node, part: Part) -> Result<Option<Update>> {
    let mut update = changes(world, node, part);
    let soon = Timestamp::now() + world.inventory.upkeep.certificates.renew_before();
    let expiring = node.facts().first_expiry().is_some_and(|(_, expiry)| expiry < soon && !node.is_entering());
    if part == Part::ControlPlane && expiring {
        update.reasons.push(first_expiry(node));
        (update.renew, update.restarts_etcd) = (true, true);
    }
    let replaced = replaced(node, part, &update);
    refuse_all(node.protects(replaced.iter().copied()))?;
    refuse_all(lowers_etcd(world, node).filter(|_| update.reconfigure && update.restarts_etcd))?;
    update.undoes_edits = !replaced.is_empty();
    update.reasons.extend(replaced.into_iter().flat_map(edit_lines));
    Ok((update.reconfigure || update.renew).then_some(update))
}

pub(super) fn decide(world: &mut World) -> Result<()> {
    if world.phase != Phase::Running {
        return Ok(());
    }
    world.admit_versions()?;
    for index in 0..world.nodes.len() {
        let node = &world.nodes[index];
        if node.is_active() && node.role != Role::Balancer {
            let control_plane = if node.is_control_plane() { of_part(world, node, Part::ControlPlane)? } else { None };
            let kubelet = of_part(world, node, Part::Kubelet)?;
            let node = &mut world.nodes[index];
            // Starting it as it is would only run into the fault that the update mends.
            let broken = node.owes(Owed::Update)
                || (node.standing == Standing::Member && !node.api_ready && node.facts().runs("kubelet.service"));
            if control_plane.is_some() && node.course == Course::Finish && broken {
                node.course = Course::Stay;
            }
            (node.control_plane_update, node.kubelet_update) = (control_plane, kubelet);
        }
    }
    let rolls_out = world
        .active()
        .flat_map(|node| node.control_plane_update.iter().chain(&node.kubelet_update))
        .any(|it| it.reconfigure);
    let unknown = world.api.as_ref().and_then(|api| api.unknown_settings.clone());
    refuse_all(unknown.filter(|_| rolls_out || world.needs_upload()))
}
