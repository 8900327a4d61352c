//! Kubernetes' rules for moving from one version to another.

use crate::error::{Error, Result, refuse_all};
use crate::host::records::Component;
use crate::model::cluster::Cluster;
use crate::model::versions::skew;

pub(crate) fn check_versions(cluster: &Cluster) -> Result<()> {
    refuse_all(cluster.version_conflict())?;
    let target = cluster.version()?;
    let running = || {
        let servers = cluster.api_servers().filter_map(|node| node.version(Component::ControlPlane));
        servers.chain(cluster.current.version())
    };
    let (Some(oldest), Some(newest)) = (running().min(), running().max()) else { return Ok(()) };
    if *target == oldest {
        return Ok(());
    }
    let objects = || cluster.api.iter().flat_map(|api| api.nodes.values());
    let left_behind = objects().filter_map(|object| {
        let version = object.kubelet.as_ref().filter(|version| version.minor + 3 < target.minor)?;
        Some(skew(
            format!("the kubelet of {} is {version}, too old for {target}", object.name),
            format!("bring it to {oldest} first, or remove it"),
        ))
    });
    let away = cluster.control_plane().filter(|node| !node.absent && !node.is_usable()).map(|node| {
        Error::refused(format!("an upgrade needs every control-plane node, and {} cannot be reached", node.name))
            .with_fix("bring it back, or list it with `state: absent`")
    });
    let unlisted = objects().filter(|object| {
        let other_minor = object.kubelet.as_ref().is_none_or(|version| version.minor != target.minor);
        object.is_control_plane() && other_minor && cluster.node(&object.name).is_none()
    });
    let unlisted = unlisted.map(|object| {
        skew(
            format!("the control-plane node {} is not in the inventory, and would stay behind", object.name),
            "list it, with `state: absent` if it is to go".to_owned(),
        )
    });
    let joining = cluster.nodes.iter().filter(|node| node.is_entering()).map(|node| {
        let fix = if newest == oldest {
            format!("keep `kubernetes: {oldest}` until it has joined")
        } else if node.needs_cleanup {
            "give it `state: absent` until the upgrade is done".to_owned()
        } else {
            "leave it out until the upgrade is done".to_owned()
        };
        Error::refused(format!("{} cannot join while the cluster moves from {oldest} to {target}", node.name))
            .with_fix(fix)
    });
    refuse_all(left_behind.chain(away).chain(unlisted).chain(joining))
}
