//! Entries of the ConfigMaps in kube-system.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::api::Api;
use crate::error::{Error, Result};

/// `None` if there is no such ConfigMap, and `Some(None)` if it lacks the key.
async fn entry(api: &Api, name: &str, key: &str) -> Result<Option<Option<String>>> {
    Ok(api.system().get(name).await?.map(|map: ConfigMap| map.data?.remove(key)))
}

pub(crate) async fn read(api: &Api, name: &str, key: &str) -> Result<Option<String>> {
    Ok(entry(api, name, key).await?.flatten())
}

/// One of Keelson's own is never without its key.
pub(crate) async fn read_own(api: &Api, name: &str, key: &str) -> Result<Option<String>> {
    let damaged = || Error::failed(format!("the ConfigMap kube-system/{name} is damaged: it has no `{key}`"));
    entry(api, name, key).await?.map(|entry| entry.ok_or_else(damaged)).transpose()
}

/// For one of Keelson's own.
pub(crate) async fn save(api: &Api, name: &str, key: &str, text: &str) -> Result<()> {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: text}});
    api.system::<ConfigMap>().apply(name, &map).await.map(drop)
}

/// For one of kubeadm's.
pub(crate) async fn replace(api: &Api, name: &str, key: &str, text: &str) -> Result<()> {
    let exists = api.system::<ConfigMap>().patch(name, &json!({"data": {key: text}})).await?;
    if exists { Ok(()) } else { Err(Error::failed(format!("there is no ConfigMap kube-system/{name}"))) }
}
