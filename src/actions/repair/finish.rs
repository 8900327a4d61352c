//! Repairs a node forward: one whose join got too far to be undone, or that has only stopped.

use secrecy::ExposeSecret;
use serde_json::json;

use super::start;
use crate::actions::join::kubeadm_join::{discovery, finish_join};
use crate::actions::prelude::*;
use crate::clients::nodes::{NodeObject, read_node};
use crate::clients::token;
use crate::engine::wait;
use crate::host::records::Component;
use crate::model::{component, taints};
use crate::versions;

pub(super) struct Finish;

#[async_trait]
impl Action for Finish {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let summary = match (node.is_half_joined(), node.is_control_plane()) {
            _ if node.is_unregistered(cluster.state) && !node.is_pending(Pending::Join) => {
                "restart its kubelet, so that it registers again"
            }
            (true, true) => "finish its join: its etcd member votes, so nothing is wiped",
            (true, false) => "finish its join",
            _ if node.shows(HostFacts::kubelet_certificate_expired) => "replace its kubelet's expired certificate",
            (false, true) => "start its control plane",
            (false, false) => "start its kubelet",
        };
        (node.action == NodeAction::Repair)
            .then(|| Change::new(summary).with_details(Vec::from_iter(start::expired(node))))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        if node.is_control_plane() {
            start::control_plane(run, node, step).await?;
        } else if node.shows(HostFacts::needs_kubelet_certificate) {
            bootstrap_again(run, node).await?;
        } else {
            node.ssh.ok(scripts::StartKubelet { restart: !is_tended(run, node).await? }.command()).await?;
        }
        if node.is_half_joined() {
            run.watch().await?.node(step, &node.name, "its Node to register", NodeObject::is_tended).await?;
            wait::until(step, "the Node to take its role", Duration::from_secs(60), || {
                mark_as_kubeadm_would(run, node)
            })
            .await?;
        }
        finish_join(run, node, step).await?;
        Ok(Outcome::Changed)
    }
}

/// Whether the node's kubelet is looking after its Node by now.
pub(super) async fn is_tended(run: &Run, node: &Node) -> Result<bool> {
    Ok(read_node(run.api().await?, &node.name).await?.is_some_and(|object| object.is_tended()))
}

async fn bootstrap_again(run: &Run, node: &Node) -> Result<()> {
    let api = run.api().await?;
    let token = token::create(api).await?;
    let kubeconfig = discovery(run, &run.credentials().await?.admin.ca, token.value.expose_secret())?;
    let script = scripts::Rebootstrap {}.command();
    let done = node.ssh.ok(script.stdin(kubeconfig)).await;
    done.and(token::revoke(api, &token.secret_name).await)
}

/// The last things that `kubeadm join` does.
async fn mark_as_kubeadm_would(run: &Run, node: &Node) -> Check<()> {
    let api = run.api().await?;
    let mut object =
        read_node(api, &node.name).await?.ok_or_else(|| Error::failed(format!("the Node {} is gone", node.name)))?;
    let mut patch = json!({"metadata": {"resourceVersion": object.resource_version}});
    if run.current.version().as_ref().and_then(versions::minor_of).is_some_and(|minor| minor.annotates_cri_socket) {
        patch["metadata"]["annotations"] = json!({"kubeadm.alpha.kubernetes.io/cri-socket": component::applied(run, node, Component::Kubelet)["criSocket"]});
    }
    if node.is_control_plane() {
        patch["metadata"]["labels"] = taints::ROLE_LABELS.into_iter().map(|key| (key, "")).collect();
        let missing: Vec<_> =
            taints::at_registration(run, node).into_iter().filter(|taint| !object.taints.contains(taint)).collect();
        object.taints.extend(missing);
        patch["spec"] = json!({"taints": object.taints});
    }
    api.nodes().patch_unless_changed(&node.name, &patch).await
}
