//! Before anything changes: fetches and verifies what the hosts need, and lists all that is missing.

use std::collections::{BTreeMap, BTreeSet};

use super::part::Part;
use super::seen::Seen;
use super::{PARTS, firewall, images, runtime};
use crate::actions::prelude::*;
use crate::artifacts::{self, Arch, Wanted};
use crate::cluster::errand::Errand;
use crate::cluster::node::Role;
use crate::cluster::world::Phase;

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

fn parts(node: &Node) -> impl Iterator<Item = Part> {
    PARTS.into_iter().filter(|part| part.on_balancers || node.role != Role::Balancer)
}

/// Reads the passwords that go into hosts' files, so that a plan shows one that has changed.
pub(crate) async fn read_secrets(world: &World) -> Result<()> {
    let provision = &world.inventory.provision;
    let registries = provision.registries.iter().filter_map(|registry| registry.access.password.as_ref());
    for source in registries.chain(provision.proxy.iter().filter_map(|proxy| proxy.password.as_ref())) {
        world.artifacts.secret(source).await?;
    }
    Ok(())
}

/// Whether `apply` would remove this cause from the host by itself.
pub(crate) fn mends(world: &World, node: &Node, cause: &str) -> bool {
    if cause == "sandbox-image-mismatch" {
        return node.is_entering() && runtime::PART.is_managed(world) && super::uses_containerd(world, node);
    }
    let has_it =
        |part: &Part| part.look(world, node).is_ok_and(|it| it.gaps.iter().any(|gap| gap.cause == Some(cause)));
    let concerned: Vec<Part> = parts(node).filter(has_it).collect();
    !concerned.is_empty() && concerned.iter().all(|part| part.is_managed(world))
}

/// Refuses a run that lacks something. `ignored` are the causes that the operator has waved through.
pub(crate) async fn admit(world: &World, ignored: &[String], step: &StepContext) -> Result<()> {
    if world.phase == Phase::Dark && !matches!(world.errand, Errand::Restore(_)) {
        // Until the API answers, only a restore prepares anything.
        return Ok(());
    }
    let (mut refusals, mut warnings) = (Problems::default(), Problems::default());
    let mut wanted: BTreeMap<Arch, Wanted> = BTreeMap::new();
    let mut tarballs = BTreeSet::new();
    for node in world.nodes.iter().filter(|node| node.is_active()) {
        let seen = Seen(node.facts());
        let wanted = wanted.entry(seen.arch().unwrap_or_default()).or_default();
        if !seen.has_systemd() {
            let error = Error::refused("systemd is not running").with_cause("os-unsupported", "Keelson needs systemd");
            refusals.add(node, error);
        }
        for part in parts(node) {
            let survey = match part.look(world, node) {
                Ok(survey) if part.is_managed(world) => {
                    let packed = survey.downloads.iter().filter(|(name, _)| name.ends_with(".tgz"));
                    tarballs.extend(packed.map(|(_, artifact)| artifact.clone()));
                    wanted.files.extend(survey.downloads.into_iter().map(|(_, artifact)| artifact));
                    continue;
                }
                Ok(survey) => survey,
                Err(error) => {
                    if part.is_managed(world) { &mut refusals } else { &mut warnings }.add(node, error);
                    continue;
                }
            };
            // Rules that Keelson does not read may open a port, and a node in service has shown that it works.
            let binding = part.key != firewall::PART.key && (node.is_entering() || part.key == "kubernetes");
            for gap in survey.gaps {
                let Some(cause) = gap.cause.filter(|cause| !ignored.iter().any(|it| it == cause)) else { continue };
                let error = Error::refused(format!("someone must {} ({cause})", gap.action))
                    .with_fix(format!("do that, or have Keelson do it with `prepare: {{{}: manage}}`", part.key));
                if binding { &mut refusals } else { &mut warnings }.add(node, error);
            }
        }
        if node.role != Role::Balancer {
            match images::from_bundle(world, node) {
                Ok(images) => wanted.images.extend(images),
                Err(error) => refusals.add(node, error),
            }
        }
    }
    warnings.into_errors().for_each(|error| step.warn(error.message.clone()));

    let mut errors: Vec<Error> = Vec::new();
    for (arch, wanted) in &wanted {
        errors.extend(world.artifacts.gather(wanted, &BTreeSet::from([*arch]), step).await);
    }
    // A bundle that cannot be opened has been reported with the hosts.
    errors.retain(|error| refusals.0.iter().all(|(known, _)| known != error));
    for artifact in tarballs.iter().filter(|_| errors.is_empty()).collect::<Vec<_>>() {
        errors.extend(world.artifacts.fetch(artifact, step).await?.admit_tarball(artifact.file_name()).await.err());
    }
    artifacts::lacking("the hosts cannot be prepared", refusals.into_errors().chain(errors).collect())
}
