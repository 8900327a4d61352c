//! Whether the cluster's DNS answers its nodes.

use std::net::IpAddr;

use serde_json::Value;

use super::Live;
use crate::clients::api::{escape, text};
use crate::clients::dns::{CORE_DNS, ask, question};
use crate::engine::StepContext;
use crate::engine::wait::not_yet;
use crate::error::Result;
use crate::model::node::Node;

/// Asking from every node would not scale, and would show little more.
const SAMPLE: usize = 3;

/// Passes if a CoreDNS pod answers other nodes directly, which proves the pod network, and through its Service.
pub(crate) async fn answers(cluster: &Live, step: &StepContext) -> Result<()> {
    let api = cluster.api().await?;
    let query = format!("labelSelector={}", escape("k8s-app=kube-dns"));
    let (pods, _) = api.list("/api/v1/namespaces/kube-system/pods", &query, ready_pod).await?;
    let Some((home, pod)) = pods.into_iter().flatten().find(|(home, _)| cluster.node(home).is_none_or(Node::is_active))
    else {
        if api.get(CORE_DNS).await?.is_none_or(|dns| dns["spec"]["replicas"] == 0) {
            step.warn("the cluster has no CoreDNS, so DNS was not tested");
            return Ok(());
        }
        return not_yet("no CoreDNS pod is ready");
    };
    let service = api.get("/api/v1/namespaces/kube-system/services/kube-dns").await?.unwrap_or_default();
    let service: Option<IpAddr> = text(&service["spec"]["clusterIP"]).parse().ok();
    let domain = cluster.desired.dns_domain();
    let question = question(&format!("kubernetes.default.svc.{domain}"), service.is_some_and(|it| it.is_ipv6()));

    let mut nodes: Vec<&Node> = cluster.active().collect();
    nodes.sort_by_key(|node| (node.name == home, !node.is_entering(), node.is_control_plane()));
    let asks = nodes
        .into_iter()
        .take(SAMPLE)
        .flat_map(|node| [pod].into_iter().chain(service).map(move |server| (node, server)));
    futures::future::try_join_all(asks.map(|(node, server)| ask(&node.ssh, server, &question))).await.map(drop)
}

/// The pod's node and address, if it is ready.
fn ready_pod(pod: &Value) -> Option<(String, IpAddr)> {
    let mut conditions = pod["status"]["conditions"].as_array()?.iter();
    let ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        && pod["metadata"]["deletionTimestamp"].is_null();
    ready.then_some((text(&pod["spec"]["nodeName"]), text(&pod["status"]["podIP"]).parse().ok()?))
}
