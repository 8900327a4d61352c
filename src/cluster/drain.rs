//! Which nodes are drained, which of their pods go, and what that costs.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;

use super::api::{Api, escape, text};
use super::node::{Node, Standing};
use super::objects::NodeObject;
use super::records::{Owed, Part};
use super::world::World;
use crate::error::Result;

const CORDON: &str = "node.kubernetes.io/unschedulable";
/// For more nodes than this, one list of all pods is cheaper than a list for each.
const LISTED_SINGLY: usize = 10;

/// A pod that a drain may move. Static pods, DaemonSets' and finished ones never do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    node: String,
    labels: BTreeMap<String, String>,
    /// The uid of what would make it again.
    controller: Option<String>,
    empty_dirs: Vec<String>,
    ready: bool,
    /// When its grace period ends, if it is being deleted.
    pub(crate) due: Option<Timestamp>,
}

impl std::fmt::Display for Pod {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Pod {
    pub(crate) fn parse(pod: &Value) -> Option<Self> {
        let metadata = &pod["metadata"];
        let controller = items(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
        let stays = controller.is_some_and(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
        let finished = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let empty_dirs = items(&pod["spec"]["volumes"]).filter(|volume| volume["emptyDir"].is_object());
        (!stays && !finished).then(|| Self {
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            node: text(&pod["spec"]["nodeName"]),
            labels: serde_json::from_value(metadata["labels"].clone()).unwrap_or_default(),
            controller: controller.map(|owner| text(&owner["uid"])),
            empty_dirs: empty_dirs.map(|volume| text(&volume["name"])).collect(),
            ready: items(&pod["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True"),
            due: text(&metadata["deletionTimestamp"]).parse().ok(),
        })
    }

    /// A node that comes back keeps the pods that nothing would make again.
    pub(crate) fn must_leave(&self, node: &Node) -> bool {
        self.controller.is_some() || node.absent || node.stale
    }

    /// What its eviction destroys, as a line of the plan.
    pub(crate) fn loss(&self) -> Option<String> {
        match (&self.controller, &self.empty_dirs[..]) {
            _ if self.due.is_some() => None,
            (None, _) => Some(format!("{self} has no controller, and will not come back")),
            (_, []) => None,
            (_, volumes) => Some(format!("{self} loses the data in its emptyDir {}", volumes.join(", "))),
        }
    }

    /// The same for a pod and for the one that replaces it on another node.
    fn workload(&self) -> &str {
        self.controller.as_ref().unwrap_or(&self.uid)
    }
}

/// The pods of one node, or of all.
pub(crate) async fn pods(api: &Api, node: Option<&str>) -> Result<Vec<Pod>> {
    let query = node.map(|name| format!("fieldSelector={}", escape(&format!("spec.nodeName={name}"))));
    Ok(api.list("/api/v1/pods", &query.unwrap_or_default(), Pod::parse).await?.0.into_iter().flatten().collect())
}

/// A disruption budget that allows no eviction.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    namespace: String,
    name: String,
    selector: Value,
}

impl Budget {
    pub(crate) fn parse(budget: &Value) -> Option<Self> {
        let (metadata, selector) = (&budget["metadata"], &budget["spec"]["selector"]);
        (budget["status"]["disruptionsAllowed"].as_u64().unwrap_or(0) == 0 && selector.is_object()).then(|| Self {
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            selector: selector.clone(),
        })
    }

    fn holds(&self, pod: &Pod) -> bool {
        let label = |key: &str| pod.labels.get(key).map(String::as_str);
        let meets = |rule: &Value| {
            let found = label(rule["key"].as_str().unwrap_or_default());
            let listed = found.is_some_and(|found| items(&rule["values"]).any(|value| value == found));
            match rule["operator"].as_str() {
                Some("In") => listed,
                Some("NotIn") => !listed,
                Some("Exists") => found.is_some(),
                _ => found.is_none(),
            }
        };
        let mut labels = self.selector["matchLabels"].as_object().into_iter().flatten();
        pod.namespace == self.namespace
            && pod.ready
            && pod.due.is_none()
            && labels.all(|(key, value)| label(key) == value.as_str())
            && items(&self.selector["matchExpressions"]).all(meets)
    }
}

/// What runs on the nodes that a plan may drain.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workloads {
    by_node: BTreeMap<String, Vec<Pod>>,
    budgets: Vec<Budget>,
}

impl Workloads {
    pub(crate) fn new(pods: Vec<Pod>, budgets: Vec<Budget>) -> Self {
        let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        pods.into_iter().for_each(|pod| by_node.entry(pod.node.clone()).or_default().push(pod));
        Self { by_node, budgets }
    }
}

/// The workloads whose losses the plan shows.
pub(super) struct Drains(HashSet<String>);

impl World {
    pub(super) async fn look_at_workloads(&mut self) -> Result<()> {
        let may_drain = |node: &&Node| {
            let behind = node.version(Part::Kubelet) < self.inventory.kubernetes;
            node.object.is_some()
                && (node.absent || (node.is_usable() && (behind || node.standing != Standing::Member)))
        };
        let names: Vec<&str> = self.nodes.iter().filter(may_drain).map(|node| node.name.as_str()).collect();
        if names.is_empty() || !self.plans_changes {
            return Ok(());
        }
        let (api, mut found) = (self.api().await?, Vec::new());
        for node in if names.len() > LISTED_SINGLY { vec![None] } else { names.into_iter().map(Some).collect() } {
            found.extend(pods(api, node).await?);
        }
        let (budgets, _) = api.list("/apis/policy/v1/poddisruptionbudgets", "", Budget::parse).await?;
        if let Some(facts) = &mut self.api {
            facts.workloads = Workloads::new(found, budgets.into_iter().flatten().collect());
        }
        Ok(())
    }

    /// Whether the node's pods are evicted before it is removed, wiped or upgraded.
    pub(crate) fn drains(&self, node: &Node) -> bool {
        let Some(object) = &node.object else { return false };
        if node.absent || node.stale {
            return !object.lost && (node.absent || node.facts().runs_pods());
        }
        let takes_pods = |other: &NodeObject| {
            let listed = self.node(&other.name);
            let open = !other.cordoned || listed.is_some_and(|it| it.owes(Owed::Uncordon));
            // This node's pods tolerate this node's taints.
            let mut barriers = other.taints.iter().filter(|taint| taint["effect"] != "PreferNoSchedule");
            let tolerated = barriers.all(|taint| taint["key"] == CORDON || object.taints.contains(taint));
            other.name != node.name && other.ready && open && tolerated && listed.is_none_or(|it| !it.absent)
        };
        // With nowhere for them to go, the pods are better left running.
        let upgraded = node.kubelet_update.as_ref().is_some_and(|update| update.from.is_some());
        upgraded && self.api.iter().flat_map(|api| api.nodes.values()).any(takes_pods)
    }

    /// The pods that were on the node when the plan was made, and that its drain evicts.
    pub(crate) fn evicted<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Pod> {
        let pods = self.api.as_ref().and_then(|api| api.workloads.by_node.get(&node.name));
        pods.into_iter().flatten().filter(|pod| pod.must_leave(node))
    }

    fn drained(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.course != super::node::Course::Skip && self.drains(node))
    }

    /// Evicting it destroys nothing, or only what the plan showed of its workload, here or on another node.
    pub(crate) fn has_shown(&self, pod: &Pod) -> bool {
        let shown = self.totals.drains.get_or_init(|| {
            let pods = self.drained().flat_map(|node| self.evicted(node)).filter(|pod| pod.loss().is_some());
            Drains(pods.map(|pod| pod.workload().to_owned()).collect())
        });
        pod.loss().is_none() || shown.0.contains(pod.workload())
    }

    /// Each budget that would hold up a drain, with the first pod that it holds and that pod's node.
    pub(crate) fn blocking_budgets(&self) -> Vec<(String, &Pod, &Node)> {
        let budgets = self.api.as_ref().map_or(&[][..], |api| &api.workloads.budgets);
        let drained: Vec<&Node> = self.drained().take_while(|_| !budgets.is_empty()).collect();
        let held = |budget: &Budget| {
            let mut pods = drained.iter().flat_map(|node| self.evicted(node).map(|pod| (pod, *node)));
            let (pod, node) = pods.find(|(pod, _)| budget.holds(pod))?;
            Some((format!("{}/{}", budget.namespace, budget.name), pod, node))
        };
        budgets.iter().filter_map(held).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_budget_holds_the_ready_pods_that_its_selector_matches() {
        let labels = [("app".to_owned(), "db".to_owned())].into();
        let pod = Pod { namespace: "a".to_owned(), labels, ready: true, ..Pod::default() };
        let holds = |pod: &Pod, selector: Value| {
            Budget::parse(&json!({"metadata": {"namespace": "a"}, "spec": {"selector": selector}}))
                .is_some_and(|it| it.holds(pod))
        };
        let rule = |key: &str, operator: &str| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["db"]}]});
        for selector in [
            json!({}),
            json!({"matchLabels": {"app": "db"}}),
            rule("app", "In"),
            rule("x", "NotIn"),
            rule("x", "DoesNotExist"),
        ] {
            assert!(holds(&pod, selector.clone()), "{selector}");
            assert!(!holds(&Pod { ready: false, ..pod.clone() }, selector.clone()));
            assert!(!holds(&Pod { namespace: "b".to_owned(), ..pod.clone() }, selector));
        }
        for selector in [Value::Null, json!({"matchLabels": {"app": "web"}}), rule("app", "NotIn"), rule("x", "Exists")]
        {
            assert!(!holds(&pod, selector.clone()), "{selector}");
        }
    }
}
