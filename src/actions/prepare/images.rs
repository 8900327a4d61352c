//! Gets a node its images ahead of kubeadm: from the bundle, or from registries.

use serde_json::{Value, json};

use super::seen::Seen;
use super::task::{DEADLINE, HOST_DEADLINE};
use super::{registries, runtime, send};
use crate::actions::prelude::*;
use crate::actions::rollout::staged_for;
use crate::artifacts::Reference;
use crate::artifacts::bundle::REMAKE;
use crate::encoding::sha256;
use crate::inventory::CONTAINERD_SOCKET;
use crate::kubeadm::diff;
use crate::versions;

pub(super) struct Images;

fn repository(cluster: &Cluster) -> &str {
    cluster.desired.cluster["imageRepository"].as_str().unwrap_or("registry.k8s.io")
}

pub(crate) fn sandbox(cluster: &Cluster) -> Result<String> {
    let minor = versions::minor_of(cluster.version()?).ok_or_else(|| Error::usage("the version is not supported"))?;
    Ok(format!("{}/pause:{}", repository(cluster), minor.pause))
}

/// The part of the ClusterConfiguration from which kubeadm works out its images.
pub(crate) fn settings(cluster: &Cluster) -> Value {
    let cluster = &cluster.desired.cluster;
    let pick = |from: &Value, keys: &[&str]| -> Value {
        keys.iter().filter_map(|key| Some((*key, from.get(key)?.clone()))).collect()
    };
    let mut settings = pick(cluster, &["kubernetesVersion", "imageRepository", "proxy"]);
    settings["dns"] = pick(&cluster["dns"], &["imageRepository", "imageTag", "disabled"]);
    settings["etcd"] = json!({"local": pick(&cluster["etcd"]["local"], &["imageRepository", "imageTag"])});
    settings
}

/// For `kubeadm config images`. The node is made up, so that kubeadm does not look at the machine.
pub(crate) fn kubeadm_config(cluster: &Cluster) -> String {
    let version = "kubeadm.k8s.io/v1beta4";
    let mut config = settings(cluster);
    (config["apiVersion"], config["kind"]) = (version.into(), "ClusterConfiguration".into());
    let node = json!({
        "apiVersion": version,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "node", "criSocket": format!("unix://{CONTAINERD_SOCKET}")},
    });
    format!("{node}\n---\n{config}\n")
}

/// Whether one of kubeadm's images runs only on the control plane.
pub(crate) fn is_control_plane_only(image: &str) -> bool {
    let name = image.rsplit('/').next().and_then(|last| last.split(':').next());
    matches!(name, Some("etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler"))
}

fn changes_images(node: &Node) -> bool {
    node.control_plane_update.iter().chain(&node.kubelet_update).any(|update| update.needs_images)
}

/// The bundle's images that the node needs. A node that stays as it is does not depend on the bundle.
fn in_bundle(cluster: &Cluster, node: &Node) -> Result<Vec<String>> {
    if !cluster.uses_containerd(node) {
        return Ok(Vec::new());
    }
    let bundle = cluster.artifacts.bundle().and_then(|bundle| {
        let differences = bundle.map(|bundle| diff(bundle.made_for(), &settings(cluster))).unwrap_or_default();
        let error = Error::refused("the bundle was made for another version or other images").with_fix(REMAKE);
        if differences.is_empty() { Ok(bundle) } else { Err(differences.into_iter().fold(error, Error::with_seen)) }
    });
    let seen = Seen::of(node)?;
    let bundle = match bundle {
        bundle if node.is_entering() || changes_images(node) => bundle?,
        bundle => bundle.ok().flatten().filter(|_| seen.0.runs("containerd.service") && seen.program("ctr").is_some()),
    };
    let images = bundle.into_iter().flat_map(|bundle| bundle.images(node.is_control_plane()));
    Ok(images.cloned().collect())
}

/// The bundle's images that the node lacks.
pub(super) fn from_bundle(cluster: &Cluster, node: &Node) -> Result<Vec<String>> {
    let (images, seen) = (in_bundle(cluster, node)?, Seen::of(node)?);
    Ok(images.into_iter().filter(|image| !seen.has_image(image)).collect())
}

/// What a host records once it has pinned them.
fn receipt(images: &[String]) -> String {
    sha256(images.join("\n").as_bytes())
}

/// A node in service gets its pins with a rollout.
fn lacks_pins(cluster: &Cluster, node: &Node) -> bool {
    let is_pinned = |images: &[String]| node.shows(|facts| facts.software.pinned == Some(receipt(images)));
    (node.is_entering() || node.rolls_out())
        && in_bundle(cluster, node).is_ok_and(|it| !it.is_empty() && !is_pinned(&it))
}

async fn pin(cluster: &Cluster, node: &Node) -> Result<Outcome> {
    let images = in_bundle(cluster, node)?;
    node.ssh.ok(scripts::prepare::Pin { receipt: &receipt(&images), images }.command()).await?;
    Ok(Outcome::Changed)
}

/// Only kubeadm knows the tags of etcd and CoreDNS, so here any will do. It pulls them itself if they are wrong.
fn seems_complete(cluster: &Cluster, node: &Node) -> Result<bool> {
    let (seen, config, version) = (Seen::of(node)?, &cluster.desired.cluster, cluster.version()?);
    let mut names = Vec::from_iter((config["proxy"]["disabled"] != true).then_some("kube-proxy"));
    let mut others = Vec::new();
    if node.is_control_plane() {
        names.extend(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
        others.push(format!("/etcd:{}", config["etcd"]["local"]["imageTag"].as_str().unwrap_or_default()));
        others.extend((config["dns"]["disabled"] != true).then(|| "/coredns:".to_owned()));
    }
    let exact = names.iter().map(|name| format!("{}/{name}:v{version}", repository(cluster)));
    Ok(exact.chain([sandbox(cluster)?]).all(|image| seen.has_image(&image))
        && others.iter().all(|task| seen.images.iter().any(|image| image.contains(task))))
}

async fn lacking(node: &Node, images: &[String]) -> Result<Vec<String>> {
    let present = node.ssh.ok(Command::new(["ctr", "-n", "k8s.io", "images", "list", "-q"])).await?;
    Ok(images.iter().filter(|image| !present.lines().any(|line| line == *image)).cloned().collect())
}

fn kubeadm(run: &Run, node: &Node, verb: &str) -> Result<Command> {
    let staged = staged_for(run, node)?;
    Ok(scripts::prepare::KubeadmImages { staged: staged.as_deref(), verb }.command().stdin(kubeadm_config(run)))
}

/// The images that the node's next kubeadm asks for, a line each.
pub(in crate::actions) async fn listed(run: &Run, node: &Node) -> Result<String> {
    node.ssh.ok(kubeadm(run, node, "list")?).await
}

/// ctr pulls just what is asked for, side by side, but knows nothing of the CRI's own mirrors and credentials.
/// kubeadm pulls through the CRI, but all of the control plane's images, one by one.
fn pull(run: &Run, node: &Node, images: &[String]) -> Result<Command> {
    let (seen, provision) = (Seen::of(node)?, &run.inventory.provision);
    let plain = runtime::TASK.is_managed(run)
        && provision.registries.iter().all(|registry| registry.access.user.is_none())
        && registries::are_all_in_files(run, node, seen);
    if plain { Ok(scripts::prepare::Pull { images: images.to_vec() }.command()) } else { kubeadm(run, node, "pull") }
}

#[async_trait]
impl Action for Images {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        if cluster.inventory.provision.artifacts.bundle.is_some() {
            let details =
                from_bundle(cluster, node).unwrap_or_else(|error| vec![format!("apply will refuse: {error}")]);
            if details.is_empty() {
                return lacks_pins(cluster, node)
                    .then(|| Change::new("keep the kubelet from deleting the bundle's images"));
            }
            return Some(Change::new("import images from the bundle").with_details(details));
        }
        let needed = if node.is_entering() { !seems_complete(cluster, node).ok()? } else { changes_images(node) };
        let summary = format!("pull the images of Kubernetes {}", cluster.version().ok()?);
        (needed && cluster.uses_containerd(node)).then(|| Change::new(summary))
    }

    fn deadline(&self) -> Duration {
        DEADLINE
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let bundled = run.inventory.provision.artifacts.bundle.is_some();
        let wanted = if bundled {
            from_bundle(run, node)?
        } else {
            let listed = listed(run, node).await?;
            let own = listed.lines().filter(|image| node.is_control_plane() || !is_control_plane_only(image));
            own.map(|image| Ok(image.parse::<Reference>()?.to_string())).collect::<Result<_>>()?
        };
        let missing = lacking(node, &wanted).await?;
        if missing.is_empty() {
            if !wanted.is_empty() && bundled {
                run.transit.step_is_served(run, step).await;
            }
            return if bundled { pin(run, node).await } else { Ok(Outcome::Unchanged) };
        }
        let output = if bundled {
            send::images(run, node, &missing, step).await?
        } else {
            step.waiting(format!("{} images to be pulled", missing.len()));
            node.ssh.run(pull(run, node, &missing)?.deadline(HOST_DEADLINE)).await?
        };
        output.stdout.lines().chain(output.stderr.lines()).for_each(|line| step.output(line));
        let left = lacking(node, &missing).await?;
        match (&left[..], output.code) {
            ([], 0) if bundled => pin(run, node).await,
            ([], 0) => Ok(Outcome::Changed),
            ([], code) => Err(Error::failed(format!("containerd failed on the images, with exit code {code}"))),
            _ if bundled => Err(Error::failed(format!("containerd did not import {}", left.join(", ")))),
            _ => Err(Error::failed(format!("cannot pull {}", left.join(", ")))
                .with_likely_cause("image-pull-failure", "the host cannot get images from their registry")
                .with_fix("set `proxy`, name a mirror under `registries`, or use a bundle")),
        }
    }
}

#[cfg(test)]
mod tests {
    /// Another checksum would have every node pin its images again.
    #[test]
    fn the_same_images_give_the_same_receipt() {
        let stored = crate::testing::released::facts("generated/host").software.pinned;
        assert_eq!(stored, Some(super::receipt(&["example.test/a:1", "example.test/b:2"].map(str::to_owned))));
    }
}
