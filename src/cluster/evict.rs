//! Evicts a node's pods through the API, which honours disruption budgets.

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Api, escape, text};
use super::https::JSON;
use crate::error::{Error, Result};

struct Pod {
    namespace: String,
    name: String,
    leaving: bool,
}

/// Which pods must go. Static pods, DaemonSets' and finished ones never do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Those that a controller would make again.
    Recreated,
    All,
    /// Its kubelet may never confirm that a pod has stopped, so one whose grace period is over counts as gone.
    AllOfBrokenNode,
}

fn evictable(pod: &Value, reach: Reach) -> Option<Pod> {
    let metadata = &pod["metadata"];
    let controller =
        metadata["ownerReferences"].as_array().into_iter().flatten().find(|owner| owner["controller"] == true);
    let stays =
        controller.map_or(reach == Reach::Recreated, |owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
    let finished = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let overdue = text(&metadata["deletionTimestamp"]).parse().is_ok_and(|due: Timestamp| due < Timestamp::now());
    let gone = finished || (overdue && reach == Reach::AllOfBrokenNode);
    (!stays && !gone).then(|| Pod {
        namespace: text(&metadata["namespace"]),
        name: text(&metadata["name"]),
        leaving: !metadata["deletionTimestamp"].is_null(),
    })
}

/// Asks each pod to leave, and says what keeps those that are still there.
pub(crate) async fn round(api: &Api, node: &str, reach: Reach) -> Result<Vec<String>> {
    let query = format!("fieldSelector={}", escape(&format!("spec.nodeName={node}")));
    let mut left = Vec::new();
    for Pod { namespace, name, leaving } in
        api.list("/api/v1/pods", &query, |pod| evictable(pod, reach)).await?.0.into_iter().flatten()
    {
        let mut state = "is stopping".to_owned();
        if !leaving {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
            let answer = api
                .request(
                    Method::POST,
                    &format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"),
                    Some((JSON, &eviction)),
                )
                .await?;
            match answer.status {
                StatusCode::TOO_MANY_REQUESTS => state = "is held by its disruption budget".to_owned(),
                status if status.is_success() || status == StatusCode::NOT_FOUND => {}
                _ => return Err(Error::failed(format!("cannot evict {namespace}/{name}: {}", answer.complaint()))),
            }
        }
        left.push(format!("{namespace}/{name} {state}"));
    }
    Ok(left)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reach_takes_its_own_pods() {
        let taken = |metadata: Value| {
            let pod = json!({ "metadata": metadata });
            [Reach::Recreated, Reach::All, Reach::AllOfBrokenNode].map(|reach| evictable(&pod, reach).is_some())
        };
        let owner = |kind: &str| json!({"ownerReferences": [{"kind": kind, "controller": true}]});
        assert_eq!(taken(owner("ReplicaSet")), [true; 3]);
        assert_eq!(taken(owner("DaemonSet")), [false; 3]);
        assert_eq!(taken(json!({})), [false, true, true]);
        assert_eq!(taken(json!({"deletionTimestamp": "2999-01-01T00:00:00Z"})), [false, true, true]);
        assert_eq!(taken(json!({"deletionTimestamp": "2001-01-01T00:00:00Z"})), [false, true, false]);
    }
}
