//! Before anything changes: fetches and verifies what the hosts need, and lists all that is missing.

use std::collections::{BTreeMap, BTreeSet};

use super::seen::Seen;
use super::task::Task;
use super::{TASKS, firewall, images, runtime};
use crate::actions::prelude::*;
use crate::artifacts::{self, Arch, Wanted};
use crate::model::cluster::ClusterState;
use crate::model::node::Role;
use crate::model::operation::Operation;

/// Problems, each with the hosts that have it.
#[derive(Default)]
struct Problems<'a>(Vec<(Error, Vec<&'a str>)>);

impl<'a> Problems<'a> {
    fn add(&mut self, node: &'a Node, error: Error) {
        match self.0.iter_mut().find(|(known, _)| *known == error) {
            Some((_, hosts)) => hosts.push(&node.name),
            None => self.0.push((error, vec![&node.name])),
        }
    }

    fn into_errors(self) -> impl Iterator<Item = Error> {
        self.0.into_iter().map(|(error, hosts)| error.within(hosts.join(", ")))
    }
}

fn tasks(node: &Node) -> impl Iterator<Item = Task> {
    TASKS.into_iter().filter(|task| task.on_balancers || node.role != Role::Balancer)
}

/// Reads the passwords that go into hosts' files, so that a plan shows one that has changed.
pub(crate) async fn read_secrets(cluster: &Cluster) -> Result<()> {
    let provision = &cluster.inventory.provision;
    let registries = provision.registries.iter().filter_map(|registry| registry.access.password.as_ref());
    for source in registries.chain(provision.proxy.iter().filter_map(|proxy| proxy.password.as_ref())) {
        cluster.artifacts.secret(source).await?;
    }
    Ok(())
}

/// Whether `apply` would remove this cause from the host by itself.
pub(crate) fn mends(cluster: &Cluster, node: &Node, cause: &str) -> bool {
    if cause == "sandbox-image-mismatch" {
        return node.is_entering() && runtime::TASK.is_managed(cluster) && cluster.uses_containerd(node);
    }
    let has_it =
        |task: &Task| task.look(cluster, node).is_ok_and(|it| it.gaps.iter().any(|gap| gap.cause == Some(cause)));
    let concerned: Vec<Task> = tasks(node).filter(has_it).collect();
    !concerned.is_empty() && concerned.iter().all(|task| task.is_managed(cluster))
}

/// Refuses a run that lacks something. `ignored` are the causes that the operator has waved through.
pub(crate) async fn preflight(cluster: &Cluster, ignored: &[String], step: &StepContext) -> Result<()> {
    if cluster.state == ClusterState::Down && !matches!(cluster.operation, Operation::Restore(_)) {
        // Until the API answers, only a restore prepares anything.
        return Ok(());
    }
    let (mut refusals, mut warnings) = (Problems::default(), Problems::default());
    let mut wanted: BTreeMap<Arch, Wanted> = BTreeMap::new();
    let mut tarballs = BTreeSet::new();
    for node in cluster.nodes.iter().filter(|node| node.is_active()) {
        let seen = Seen::of(node)?;
        let wanted = wanted.entry(seen.arch().unwrap_or_default()).or_default();
        if !seen.has_systemd {
            let error = Error::refused("systemd is not running").with_cause("os-unsupported", "Keelson needs systemd");
            refusals.add(node, error);
        }
        for task in tasks(node) {
            let survey = match task.look(cluster, node) {
                Ok(survey) if task.is_managed(cluster) => {
                    let packed = survey.downloads.iter().filter(|(name, _)| name.ends_with(".tgz"));
                    tarballs.extend(packed.map(|(_, artifact)| artifact.clone()));
                    wanted.files.extend(survey.downloads.into_iter().map(|(_, artifact)| artifact));
                    continue;
                }
                Ok(survey) => survey,
                Err(error) => {
                    if task.is_managed(cluster) { &mut refusals } else { &mut warnings }.add(node, error);
                    continue;
                }
            };
            // Rules that Keelson does not read may open a port, and a node in service has shown that it works.
            let binding = task.key != firewall::TASK.key && (node.is_entering() || task.key == "kubernetes");
            for gap in survey.gaps {
                let Some(cause) = gap.cause.filter(|cause| !ignored.iter().any(|it| it == cause)) else { continue };
                let error = Error::refused(format!("someone must {} ({cause})", gap.action))
                    .with_fix(format!("do that, or have Keelson do it with `prepare: {{{}: manage}}`", task.key));
                if binding { &mut refusals } else { &mut warnings }.add(node, error);
            }
        }
        if node.role != Role::Balancer {
            match images::from_bundle(cluster, node) {
                Ok(images) => wanted.images.extend(images),
                Err(error) => refusals.add(node, error),
            }
        }
    }
    warnings.into_errors().for_each(|error| step.warn(error.message.clone()));

    let mut errors: Vec<Error> = Vec::new();
    for (arch, wanted) in &wanted {
        errors.extend(cluster.artifacts.gather(wanted, &BTreeSet::from([*arch]), step).await);
    }
    // A bundle that cannot be opened has been reported with the hosts.
    errors.retain(|error| refusals.0.iter().all(|(known, _)| known != error));
    for artifact in tarballs.iter().filter(|_| errors.is_empty()).collect::<Vec<_>>() {
        errors.extend(cluster.artifacts.fetch(artifact, step).await?.check_tarball(artifact.file_name()).await.err());
    }
    artifacts::lacking("the hosts cannot be prepared", refusals.into_errors().chain(errors).collect())
}
