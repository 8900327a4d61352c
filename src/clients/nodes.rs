//! Nodes, as the Kubernetes API has them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, text};
use crate::engine::{StepContext, wait};
use crate::error::Result;

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
/// Lists the labels and taints that the inventory set, so that those it drops can be removed.
pub(crate) const MANAGED: &str = "keelson/managed";

pub(crate) fn node_path(name: &str) -> String {
    format!("{NODES}/{name}")
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeObject {
    pub(crate) name: String,
    pub(crate) resource_version: String,
    pub(crate) ready: bool,
    /// The kubelet's own words when it is not ready.
    pub(crate) message: String,
    /// Its kubelet has stopped reporting.
    pub(crate) lost: bool,
    pub(crate) cordoned: bool,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) pod_ranges: Vec<IpNet>,
    pub(crate) kubelet: Option<semver::Version>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Value>,
    pub(crate) managed: Value,
}

impl NodeObject {
    pub(crate) fn parse(node: &Value) -> Self {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let ready =
            list(&node["status"]["conditions"]).into_iter().find(|it| it["type"] == "Ready").unwrap_or_default();
        let internal = list(&node["status"]["addresses"]).into_iter().filter(|it| it["type"] == "InternalIP");
        Self {
            name: text(&node["metadata"]["name"]),
            resource_version: text(&node["metadata"]["resourceVersion"]),
            ready: ready["status"] == "True",
            message: text(&ready["message"]),
            lost: ready["status"] == "Unknown",
            cordoned: node["spec"]["unschedulable"] == true,
            addresses: internal.filter_map(|it| text(&it["address"]).parse().ok()).collect(),
            pod_ranges: list(&node["spec"]["podCIDRs"]).iter().filter_map(|it| text(it).parse().ok()).collect(),
            kubelet: text(&node["status"]["nodeInfo"]["kubeletVersion"]).trim_start_matches('v').parse().ok(),
            labels: serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default(),
            taints: list(&node["spec"]["taints"]),
            managed: serde_json::from_str(&text(&node["metadata"]["annotations"][MANAGED])).unwrap_or_default(),
        }
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.labels.contains_key(CONTROL_PLANE_ROLE)
    }

    /// A kubelet is keeping it up to date. A kubelet adds its own labels only when it starts.
    pub(crate) fn is_tended(&self) -> bool {
        !self.lost && self.labels.contains_key("kubernetes.io/hostname")
    }

    pub(crate) fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint["key"] == key)
    }
}

/// The Node as it is now.
pub(crate) async fn read_node(api: &Api, name: &str) -> Result<Option<NodeObject>> {
    Ok(api.get(&node_path(name)).await?.as_ref().map(NodeObject::parse))
}

pub(crate) type Nodes = BTreeMap<String, NodeObject>;

pub(crate) async fn list_nodes(api: &Api) -> Result<(Nodes, String)> {
    let (nodes, version) = api.list(NODES, "", NodeObject::parse).await?;
    Ok((nodes.into_iter().map(|node| (node.name.clone(), node)).collect(), version))
}

/// All Nodes, kept current by one watch however many steps wait on them.
pub(crate) struct NodeWatch {
    nodes: watch::Receiver<Nodes>,
    _task: AbortOnDropHandle<()>,
}

impl NodeWatch {
    pub(crate) async fn start(api: Arc<Api>) -> Result<Self> {
        let (nodes, mut version) = list_nodes(&api).await?;
        let (sender, nodes) = watch::channel(nodes);
        let task = tokio::spawn(async move {
            loop {
                let ended = follow(&api, &mut version, &sender).await;
                // A server that will not keep a watch must not be asked in a tight loop.
                tokio::time::sleep(Duration::from_millis(200)).await;
                let Err(error) = ended else { continue };
                tracing::debug!("the watch of Nodes broke: {error}");
                if let Ok((nodes, current)) = list_nodes(&api).await {
                    sender.send_replace(nodes);
                    version = current;
                }
            }
        });
        Ok(Self { nodes, _task: AbortOnDropHandle::new(task) })
    }

    /// How many kubelets have stopped reporting.
    pub(crate) fn lost(&self) -> usize {
        self.nodes.borrow().values().filter(|node| node.lost).count()
    }

    /// Waits until `condition` holds. It says what is lacking otherwise.
    pub(crate) async fn until<T>(
        &self,
        step: &StepContext,
        what: &str,
        limit: Duration,
        condition: impl Fn(&Nodes) -> Result<T, String>,
    ) -> Result<T> {
        step.waiting(what);
        let (mut nodes, deadline) = (self.nodes.clone(), tokio::time::Instant::now() + limit);
        loop {
            let lacking = match condition(&nodes.borrow_and_update()) {
                Ok(value) => return Ok(value),
                Err(lacking) => lacking,
            };
            if !matches!(tokio::time::timeout_at(deadline, nodes.changed()).await, Ok(Ok(()))) {
                return Err(wait::gave_up(what, limit).with_seen(lacking));
            }
        }
    }

    /// Waits until the Node is registered and `condition` holds of it.
    pub(crate) async fn node(
        &self,
        step: &StepContext,
        name: &str,
        what: &str,
        condition: impl Fn(&NodeObject) -> bool + Sync,
    ) -> Result<NodeObject> {
        self.until(step, what, Duration::from_secs(240), |nodes| match nodes.get(name) {
            Some(node) if condition(node) => Ok(node.clone()),
            Some(node) => Err(format!("the Node says: {}", node.message)),
            None => Err(format!("there is no Node called {name}")),
        })
        .await
    }
}

/// Leaves in `version` the point from which the next watch goes on.
async fn follow(api: &Api, version: &mut String, sender: &watch::Sender<Nodes>) -> Result<()> {
    let mut events = api.watch(NODES, version).await?;
    while let Some(event) = events.next().await? {
        let node = NodeObject::parse(&event["object"]);
        let reached = node.resource_version.clone();
        match event["type"].as_str() {
            Some("ADDED" | "MODIFIED") => sender.send_modify(|nodes| drop(nodes.insert(node.name.clone(), node))),
            Some("DELETED") => sender.send_modify(|nodes| drop(nodes.remove(&node.name))),
            _ => return wait::not_yet(&event["object"]["message"]),
        }
        *version = reached;
    }
    Ok(())
}
