//! The pods that a drain may move, and the budgets that may hold them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::api::{Api, escape, text};
use crate::error::Result;

/// A pod that a drain may move. Static pods, DaemonSets' and finished ones never do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) node: String,
    labels: BTreeMap<String, String>,
    /// The uid of what would make it again.
    pub(crate) controller: Option<String>,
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
    pub(crate) fn workload(&self) -> &str {
        self.controller.as_ref().unwrap_or(&self.uid)
    }
}

/// The pods of one node, or of all.
pub(crate) async fn list(api: &Api, node: Option<&str>) -> Result<Vec<Pod>> {
    let query = node.map(|name| format!("fieldSelector={}", escape(&format!("spec.nodeName={name}"))));
    Ok(api.list("/api/v1/pods", &query.unwrap_or_default(), Pod::parse).await?.0.into_iter().flatten().collect())
}

/// A disruption budget that allows no eviction.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) namespace: String,
    pub(crate) name: String,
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

    pub(crate) fn holds(&self, pod: &Pod) -> bool {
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
