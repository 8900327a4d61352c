//! Works out what must roll out to the nodes that stay: versions, settings, drift and certificates.

use jiff::Timestamp;
use semver::Version;
use serde_json::Value;

use super::course::refuse_all;
use super::kubeadm::{self, diff};
use super::node::{Course, Node, Role, Standing};
use super::records::{Owed, Part};
use super::world::{Phase, World};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    /// Why, a line each, for the plan.
    pub(crate) reasons: Vec<String>,
    /// The version that it runs now, if that changes.
    pub(crate) from: Option<Version>,
    /// Its files are made anew from the inventory. Otherwise only its certificates change.
    pub(crate) reconfigure: bool,
    pub(crate) renew: bool,
    pub(crate) restarts_etcd: bool,
}

impl Update {
    pub(crate) fn renewal(reason: String) -> Self {
        Self { reasons: vec![reason], renew: true, restarts_etcd: true, ..Self::default() }
    }
}

/// The settings that a part of the node has now, or will have once it has joined.
pub(crate) fn applied(world: &World, node: &Node, part: Part) -> Value {
    match (node.applied(part).filter(|_| !node.is_entering()), part) {
        (Some(applied), _) => applied.settings.clone(),
        (None, Part::ControlPlane) => world.current.control_plane_part(),
        (None, Part::Kubelet) => {
            let adopted = node.standing == Standing::Member;
            let mut settings = kubeadm::kubelet_part(world, node, &world.current, !adopted);
            if let Some(version) = node.object.as_ref().and_then(|object| object.kubelet.as_ref()).filter(|_| adopted) {
                settings["version"] = format!("v{version}").into();
            }
            settings
        }
    }
}

pub(crate) fn desired(world: &World, node: &Node, part: Part) -> Value {
    match part {
        Part::ControlPlane => world.desired.control_plane_part(),
        Part::Kubelet => kubeadm::kubelet_part(world, node, &world.desired, true),
    }
}

pub(crate) fn version_of(settings: &Value) -> Option<Version> {
    let text = settings["version"].as_str().or(settings["cluster"]["kubernetesVersion"].as_str())?;
    text.trim_start_matches('v').parse().ok()
}

/// The part's files that have changed since Keelson made them.
pub(crate) fn drift(node: &Node, part: Part) -> Vec<String> {
    let recorded =
        node.applied(part).filter(|_| !node.is_entering()).into_iter().flat_map(|applied| &applied.checksums);
    let changed = |(path, sum): (&String, &String)| match node.facts().checksum(path) {
        Some(now) if now == sum => None,
        Some(_) => Some(format!("drift: {path} was edited on the host")),
        None => Some(format!("drift: {path} is missing")),
    };
    recorded.filter_map(changed).collect()
}

fn changes(world: &World, node: &Node, part: Part) -> Update {
    let (old, new) = (applied(world, node, part), desired(world, node, part));
    let mut reasons = diff(&old, &new);
    if part == Part::ControlPlane && node.owes(Owed::Update) {
        reasons.push("an earlier change to its etcd or API server was cut short".to_owned());
    } else {
        reasons.extend(drift(node, part));
    }
    let from = version_of(&old).filter(|old| Some(old) != version_of(&new).as_ref());
    let restarts_etcd =
        from.is_some() || reasons.iter().any(|reason| reason.contains("etcd") || reason.contains("imageRepository"));
    Update { reconfigure: !reasons.is_empty(), renew: from.is_some(), from, restarts_etcd, reasons }
}

pub(super) fn first_expiry(node: &Node) -> String {
    match node.facts().first_expiry() {
        Some((file, expiry)) => format!("{file} expires on {}", expiry.strftime("%F")),
        None => "its certificates cannot be read".to_owned(),
    }
}

fn control_plane_update(world: &World, node: &Node) -> Option<Update> {
    let mut update = changes(world, node, Part::ControlPlane);
    let soon = Timestamp::now() + world.inventory.upkeep.certificates.renew_before();
    if node.facts().first_expiry().is_some_and(|(_, expiry)| expiry < soon && !node.is_entering()) {
        update.reasons.push(first_expiry(node));
        (update.renew, update.restarts_etcd) = (true, true);
    }
    (!update.reasons.is_empty()).then_some(update)
}

pub(super) fn decide(world: &mut World) -> Result<()> {
    if world.phase != Phase::Running {
        return Ok(());
    }
    for index in 0..world.nodes.len() {
        let node = &world.nodes[index];
        if node.is_active() && node.role != Role::Balancer {
            let control_plane = node.is_control_plane().then(|| control_plane_update(world, node)).flatten();
            let kubelet = Some(changes(world, node, Part::Kubelet)).filter(|update| update.reconfigure);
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
    admit_versions(world)
}

/// Kubernetes' skew rules.
fn admit_versions(world: &World) -> Result<()> {
    let target = world.version()?;
    let servers = world.control_plane().filter(|node| node.is_active() && !node.is_entering());
    let running: Vec<Version> = servers
        .filter_map(|node| version_of(&applied(world, node, Part::ControlPlane)))
        .chain(world.current.version())
        .collect();
    let (Some(oldest), Some(newest)) = (running.iter().min(), running.iter().max()) else { return Ok(()) };
    let skew = |message: String, fix: String| {
        Error::refused(message)
            .with_cause("version-skew", "Kubernetes moves forward only, one minor at a time")
            .with_fix(fix)
    };
    if target < newest {
        let fix = format!(
            "set `kubernetes: {newest}`. The only way back is `keelson reset`, then `keelson etcd restore` with a backup from {target}"
        );
        return Err(skew(format!("the cluster runs {newest}, and cannot be downgraded to {target}"), fix));
    }
    if target.minor > oldest.minor + 1 {
        let path: Vec<String> = (oldest.minor + 1..target.minor).map(|minor| format!("the latest 1.{minor}")).collect();
        return Err(skew(
            format!("the cluster runs {oldest}, and {target} would skip a minor"),
            format!("apply {}, then {target}", path.join(", then ")),
        ));
    }
    if target == oldest {
        return Ok(());
    }
    let objects = || world.api.iter().flat_map(|api| api.nodes.values());
    let left_behind = objects().filter_map(|object| {
        let version = object.kubelet.as_ref().filter(|version| version.minor + 3 < target.minor)?;
        Some(skew(
            format!("the kubelet of {} is {version}, too old for {target}", object.name),
            format!("bring it to {oldest} first, or remove it"),
        ))
    });
    let away = world.control_plane().filter(|node| !node.absent && !node.is_usable()).map(|node| {
        Error::refused(format!("an upgrade needs every control-plane node, and {} cannot be reached", node.name))
            .with_fix("bring it back, or list it with `state: absent`")
    });
    let unlisted = objects().filter(|object| {
        let other_minor = object.kubelet.as_ref().is_none_or(|version| version.minor != target.minor);
        object.is_control_plane() && other_minor && world.node(&object.name).is_none()
    });
    let unlisted = unlisted.map(|object| {
        skew(
            format!("the control-plane node {} is not in the inventory, and would stay behind", object.name),
            "list it, with `state: absent` if it is to go".to_owned(),
        )
    });
    let joining = world.nodes.iter().filter(|node| node.is_entering()).map(|node| {
        let fix = if newest == oldest {
            format!("keep `kubernetes: {oldest}` until it has joined")
        } else if node.stale {
            "give it `state: absent` until the upgrade is done".to_owned()
        } else {
            "leave it out until the upgrade is done".to_owned()
        };
        Error::refused(format!("{} cannot join while the cluster moves from {oldest} to {target}", node.name))
            .with_fix(fix)
    });
    refuse_all(left_behind.chain(away).chain(unlisted).chain(joining))
}
