//! Whether an object has become what it was asked to be.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::clients::api::text;
use crate::engine::wait::{Check, not_yet};
use crate::error::Error;

/// The kinds that take time.
pub(super) const KINDS: [&str; 7] =
    ["CustomResourceDefinition", "APIService", "Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"];

/// `lost` is the number of nodes that have stopped reporting. A DaemonSet cannot be expected to run on them.
pub(super) fn check(object: &Value, lost: u64) -> Check<()> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |key: &str| status[key].as_u64().unwrap_or(0);
    let condition = |kind: &str| status["conditions"].as_array()?.iter().find(|it| it["type"] == kind);
    let holds = |kind: &str| condition(kind).is_some_and(|it| it["status"] == "True");
    let await_condition = |kind: &str| match condition(kind).map(|it| text(&it["message"])) {
        _ if holds(kind) => Ok(()),
        Some(message) if !message.is_empty() => not_yet(format!("not {kind}: {message}")),
        _ => not_yet(format!("not {kind}")),
    };
    let pods = |wanted: u64, updated: u64, ready: u64| {
        if count("observedGeneration") < object["metadata"]["generation"].as_u64().unwrap_or(0) {
            not_yet("its controller has not seen the change")
        } else if updated < wanted || ready < wanted {
            not_yet(format!("of {wanted} pods, {updated} are up to date and {ready} are ready"))
        } else {
            Ok(())
        }
    };
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    // With these strategies, old pods stay until someone deletes them.
    let strategy = &spec["updateStrategy"];
    let by_hand = strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let updated = |key: &str, wanted: u64| if by_hand { wanted } else { count(key) };
    match object["kind"].as_str().unwrap_or_default() {
        "CustomResourceDefinition" => await_condition("Established"),
        "APIService" => await_condition("Available"),
        "Deployment" => {
            // Old pods count as available too.
            let old = count("replicas").saturating_sub(count("updatedReplicas"));
            pods(replicas, count("updatedReplicas"), count("availableReplicas").saturating_sub(old))
        }
        "StatefulSet" => pods(replicas, updated("updatedReplicas", replicas), count("readyReplicas")),
        "DaemonSet" => {
            let wanted = count("desiredNumberScheduled").saturating_sub(lost);
            pods(wanted, updated("updatedNumberScheduled", wanted), count("numberAvailable"))
        }
        "Job" if holds("Failed") => {
            let why = condition("Failed").map(|it| text(&it["message"])).unwrap_or_default();
            Err(Error::failed(format!("it failed: {why}"))
                .with_fix("read its pods' logs, delete it, and apply again")
                .into())
        }
        "Job" if spec["suspend"] != true => await_condition("Complete"),
        "Pod" if status["phase"] != "Succeeded" => await_condition("Ready"),
        _ => Ok(()),
    }
}

/// Why a pod does not run, in the words of its kubelet or the scheduler.
pub(super) fn why_not_running(pod: Pod) -> Option<String> {
    let status = pod.status?;
    let containers = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
    let waiting = containers.filter_map(|it| it.state?.waiting).map(|it| (it.reason, it.message));
    let unplaced =
        status.conditions.into_iter().flatten().filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    let mut states = waiting.chain(unplaced.map(|it| (it.reason, it.message)));
    let (reason, message) = states.find_map(|(reason, message)| Some((reason.unwrap_or_default(), message?)))?;
    Some(format!("pod {}: {reason}: {message}", pod.metadata.name?))
}
