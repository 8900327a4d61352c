//! Restarts the pods that were given the old token or only the old CA. Many programs read these only when they start.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;

use super::keys;
use crate::actions::outdated;
use crate::actions::prelude::*;
use crate::clients::api::Api;
use crate::clients::pods::Pod;
use crate::clients::{config_maps, evict, token};
use crate::engine::wait;
use crate::kubeadm::rotation::RotatedKey;
use crate::model::key_rotation::{PODS_NEED_RESTART, Stage};

/// A pod that is newer than this ConfigMap has the new credentials. The API's own clock dates both.
pub(super) const MARKER: &str = "keelson-rotation";
/// Its key, which holds the rotation's id.
const ID: &str = "id";
const WORKLOADS_AT_ONCE: usize = 8;
/// For each batch of one workload's pods.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// No kubelet may be left to confirm that a pod has stopped.
const OVERDUE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(2);

/// What happens to each workload, for the plan.
pub(super) fn lines(cluster: &Cluster) -> BTreeSet<String> {
    cluster.api.iter().flat_map(|api| &api.credentialed_pods).filter(|pod| pod.due.is_none()).map(line).collect()
}

fn line(pod: &Pod) -> String {
    let loss = if pod.loss().is_some() { ", and lose the data in their emptyDir" } else { "" };
    match &pod.owner {
        Some(owner) => format!("the pods of {owner} in {} restart{loss}", pod.namespace),
        None => format!("{pod} has no controller, so you must create it again when the rotation stops for that"),
    }
}

/// `None` if the marker is another rotation's.
fn time_of(marker: ConfigMap, id: &str) -> Option<Timestamp> {
    let created = Timestamp::from_second(marker.metadata.creation_timestamp?.0.as_second()).ok()?;
    (marker.data?.get(ID)? == id).then_some(created)
}

async fn marked_time(api: &Api, id: &str) -> Result<Timestamp> {
    let read = async || Ok::<_, Error>(api.system().get(MARKER).await?.and_then(|marker| time_of(marker, id)));
    if let Some(time) = read().await? {
        return Ok(time);
    }
    api.system::<ConfigMap>().delete(MARKER).await?;
    config_maps::save(api, MARKER, ID, id).await?;
    read().await?.ok_or_else(|| Error::failed(format!("{MARKER} has gone, or is another rotation's")))
}

/// The pods to evict now, out of all that a workload has. `spare` of the new ones need not be ready, since as many old
/// ones were not.
fn next_batch(pods: &[Pod], since: Timestamp, spare: usize) -> Result<Vec<&Pod>, String> {
    if let Some(pod) = pods.iter().find(|pod| pod.due.is_some()) {
        return Err(format!("{pod} is stopping"));
    }
    let (mut old, new): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| pod.created <= since);
    if let Some(pod) = new.iter().filter(|pod| !pod.ready).nth(spare) {
        return Err(format!("{pod} is not ready"));
    }
    old.sort_by_key(|pod| pod.ready);
    let unready = old.iter().filter(|pod| !pod.ready).count();
    old.truncate(if unready > 0 { unready } else { pods.len().div_ceil(10) });
    Ok(old)
}

/// How many pods the pod's controller is to have now. `None` for a kind that Keelson does not know.
async fn wanted_count(api: &Api, pod: &Pod) -> Result<Option<usize>> {
    let (kind, name) = pod.owner.as_deref().and_then(|owner| owner.split_once(' ')).unwrap_or_default();
    let field = match kind {
        "ReplicaSet" | "StatefulSet" => "/spec/replicas",
        "DaemonSet" => "/status/desiredNumberScheduled",
        "Job" => return Ok(Some(0)),
        _ => return Ok(None),
    };
    let owner = api.get(&format!("/apis/apps/v1/namespaces/{}/{}s/{name}", pod.namespace, kind.to_lowercase())).await?;
    Ok(owner.map_or(Some(0), |owner| owner.pointer(field)?.as_u64()?.try_into().ok()))
}

async fn restart(run: &Run, workload: &[Pod], since: Timestamp, step: &StepContext) -> Result<()> {
    let (api, first) = (run.api().await?, &workload[0]);
    let spare = workload.iter().filter(|pod| pod.created <= since && !pod.ready).count();
    let mut evicted = Instant::now();
    loop {
        run.still_locked()?;
        let (mut pods, _) = api.within(&first.namespace).list(Default::default(), Pod::any).await?;
        pods.retain(|pod| {
            pod.controller == first.controller && pod.due.is_none_or(|due| due + OVERDUE > Timestamp::now())
        });
        let wanted = wanted_count(api, first).await?.unwrap_or(workload.len());
        let mut holdup = format!("the workload of {first} has {} of its {wanted} pods", pods.len());
        match next_batch(&pods, since, spare) {
            Err(why) => holdup = why,
            Ok(_) if pods.len() < wanted => {}
            Ok(batch) if batch.is_empty() => return Ok(()),
            Ok(batch) => {
                for pod in batch {
                    match evict::ask_to_leave(api, pod).await? {
                        Some((reason, _)) => holdup = format!("{pod} is held: {reason}"),
                        None => evicted = Instant::now(),
                    }
                }
            }
        }
        if evicted.elapsed() > PATIENCE {
            return Err(wait::gave_up("pods to restart", PATIENCE)
                .with_seen(holdup)
                .with_fix("restart that workload yourself, and resume"));
        }
        step.waiting(format!("pods to restart: {holdup}"));
        tokio::time::sleep(POLL).await;
    }
}

pub(super) struct Restart;

#[async_trait]
impl Action for Restart {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let ((RotatedKey::Ca, Stage::Use) | (RotatedKey::ServiceAccountKey, Stage::Drop)) = cluster.rotation? else {
            return None;
        };
        let change = Change::destructive("restart the pods that still have the old credentials, within their budgets");
        Some(change.with_details(lines(cluster).into_iter().collect()))
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(24 * 60 * 60)
    }

    async fn run(&self, run: &Run, _: &Node, step: &StepContext) -> Result<Outcome> {
        let (api, shown) = (run.api().await?, lines(run));
        let since = marked_time(api, &keys(run).await?.id).await?;
        let (mut workloads, mut bare) = (BTreeMap::<String, Vec<Pod>>::new(), Vec::new());
        let ((pods, _), stored) = (api.all().list(Default::default(), Pod::any).await?, token::stored(api).await?);
        for pod in pods.into_iter().filter(|pod| pod.due.is_none() && pod.has_credentials(&stored)) {
            match pod.controller.clone() {
                Some(_) if pod.created <= since && pod.loss().is_some() && !shown.contains(&line(&pod)) => {
                    return Err(outdated(format!("the plan did not show that {}", line(&pod))));
                }
                Some(controller) => workloads.entry(controller).or_default().push(pod),
                None => bare.extend((pod.created <= since).then_some(pod)),
            }
        }
        workloads.retain(|_, pods| pods.iter().any(|pod| pod.created <= since));
        let restarts = Vec::from_iter(workloads.values().map(|pods| restart(run, pods, since, step)));
        let all = async {
            futures::stream::iter(restarts)
                .buffer_unordered(WORKLOADS_AT_ONCE)
                .collect::<Vec<_>>()
                .await
                .into_iter()
                .collect::<Result<()>>()
        };
        run.unless_interrupted(all).await?;
        if bare.is_empty() || run.ignored.iter().any(|cause| cause == PODS_NEED_RESTART) {
            return Ok(crate::actions::outcome(!workloads.is_empty()));
        }
        let error = Error::failed("these pods have no controller, and still have the old credentials")
            .with_cause(PODS_NEED_RESTART, "Keelson cannot restart them");
        Err(bare.iter().fold(error, Error::with_seen).with_fix(format!(
            "create them again, and resume. If they never use the API, add --ignore {PODS_NEED_RESTART}"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// O is an old pod and N a new one, in lower case if it is not ready. S is stopping.
    fn batch(pods: &str, spare: usize) -> Option<String> {
        let since = Timestamp::from_second(1).unwrap();
        let pod = |kind: char| {
            let mut pod = Pod::default();
            (pod.name, pod.ready, pod.due) = (kind.into(), kind.is_uppercase(), (kind == 'S').then_some(since));
            pod.created = if "Nn".contains(kind) { Timestamp::MAX } else { since };
            pod
        };
        let pods = Vec::from_iter(pods.chars().map(pod));
        next_batch(&pods, since, spare).ok().map(|batch| batch.iter().map(|pod| pod.name.as_str()).collect())
    }

    #[test]
    fn a_released_marker_keeps_its_time_for_its_own_rotation() {
        let time = |id| time_of(crate::testing::released::object("keelson-rotation"), id).map(|it| it.to_string());
        assert_eq!(time("f8e4cb122c7bc70c").as_deref(), Some("2027-01-01T07:46:12Z"));
        assert_eq!(time("another"), None);
    }

    #[test]
    fn a_ready_pod_goes_only_when_its_predecessors_successor_is_ready() {
        for (pods, spare, evicted) in [
            ("OO", 0, Some("O")),
            ("On", 0, None),
            ("OS", 0, None),
            ("ON", 0, Some("O")),
            ("Nn", 0, None),
            ("NN", 0, Some("")),
            ("Ooo", 2, Some("oo")),
            ("Onn", 2, Some("O")),
            ("OOOOOOOOOOO", 0, Some("OO")),
        ] {
            assert_eq!(batch(pods, spare).as_deref(), evicted, "{pods}");
        }
    }
}
