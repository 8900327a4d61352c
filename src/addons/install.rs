//! Puts a release into the cluster, and waits until it is ready.

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use tokio::time::Instant;

use super::apply::{Applier, Place};
use super::load::Content;
use super::record::Record;
use super::{Loaded, ready};
use crate::clients::api::{Api, text};
use crate::clients::objects::labelled;
use crate::engine::StepContext;
use crate::engine::wait::{self, Check, Miss};
use crate::error::{Error, Result};
use crate::observe::Live;

/// These end, and may then be cleared away.
const PASSING: [&str; 2] = ["Job", "Pod"];
const SHOWN_PODS: usize = 3;

pub(crate) fn install<'a>(cluster: &'a Live, loaded: &'a Loaded, step: &'a StepContext) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let (api, release) = (cluster.api().await?, &loaded.release);
        let name = release.record_name();
        let cut_short = Record::read(api, &name).await?.is_some_and(|record| !record.ready);
        let mut record = Record { digest: loaded.digest.clone(), network: release.installed(), ..Record::default() };
        record.save(api, &name).await?;

        let (mut applier, mut places) = (Applier::new(api, &release.namespace), Vec::new());
        applier.make_namespace().await?;
        match &loaded.content {
            Content::Manifest(objects) => {
                step.waiting(format!("the API to accept {} objects", objects.len()));
                for object in objects {
                    places.push(applier.apply(object, step).await?);
                }
            }
            Content::Chart(chart) => {
                for object in chart.install(cluster, release, cut_short, step).await? {
                    places.push(applier.locate(&object, step).await?);
                }
            }
        }

        let deadline = Instant::now() + release.timeout;
        for place in places.iter().filter(|place| ready::KINDS.contains(&place.kind.as_str())) {
            let what = format!("{} to be ready", place.title);
            if is_ready(cluster, place).await.is_ok() {
                continue;
            }
            step.waiting(&what);
            match wait::poll(deadline.saturating_duration_since(Instant::now()), || is_ready(cluster, place)).await {
                Err(miss) if miss.may_pass() => {
                    let reasons = reasons(api, place).await.unwrap_or_default();
                    let error = wait::gave_up(&what, release.timeout).with_seen(miss);
                    return Err(reasons.into_iter().fold(error, Error::with_seen));
                }
                result => result.map_err(Miss::into_error).map_err(|error| error.within(&place.title))?,
            }
        }
        let lasting = places.into_iter().filter(|place| !PASSING.contains(&place.kind.as_str()));
        (record.objects, record.ready) = (lasting.map(|place| place.path).collect(), true);
        record.save(api, &name).await
    })
}

async fn is_ready(cluster: &Live, place: &Place) -> Check<()> {
    let Some(object) = cluster.api().await?.get(&place.path).await? else {
        return if PASSING.contains(&place.kind.as_str()) {
            Ok(())
        } else {
            Err(Error::failed("it has been deleted").into())
        };
    };
    match ready::check(&object, 0) {
        Err(_) if place.kind == "DaemonSet" => ready::check(&object, cluster.watch().await?.lost() as u64),
        verdict => verdict,
    }
}

/// Why the object's pods do not run.
async fn reasons(api: &Api, place: &Place) -> Result<Vec<String>> {
    let object = api.get(&place.path).await?.unwrap_or_default();
    let pods = api.within::<Pod>(&text(&object["metadata"]["namespace"]));
    let Value::Object(labels) = &object["spec"]["selector"]["matchLabels"] else {
        let Some(name) = object["metadata"]["name"].as_str().filter(|_| place.kind == "Pod") else {
            return Ok(Vec::new());
        };
        return Ok(pods.get(name).await?.and_then(ready::why_not_running).into_iter().collect());
    };
    let selector: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();

    let (reasons, _) = pods.list(labelled(&selector.join(",")), ready::why_not_running).await?;
    Ok(reasons.into_iter().take(SHOWN_PODS).collect())
}
