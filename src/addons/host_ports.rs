//! Cilium serves `hostPort` only if it is told to, and a cluster may run one that was not.

use k8s_openapi::api::core::v1::Pod;
use kube::core::params::ListParams;
use serde_json::{Value, json};

use super::Release;
use crate::clients::api::Api;
use crate::error::Result;

pub(super) const GAIN: &str = "it will serve host ports, for pods that are created afterwards. Its agents restart";
pub(super) const LACK: &str = "this cluster's Cilium ignores hostPort. The plan mends that once a pod asks for a host port, or when Cilium next changes";

/// For the chart. Beside kube-proxy, host ports are the portmap plugin's work.
pub(super) fn values() -> [(&'static str, Value); 2] {
    // An agent reads its settings only when it starts.
    [("cni", json!({"chainingMode": "portmap"})), ("rollOutCiliumPods", json!(true))]
}

impl Release {
    /// Whether `digest` is that of this very pod network, short of those values.
    pub(super) fn lacks_only_host_ports(&self, digest: &str) -> Result<bool> {
        let mut without = self.clone();
        let chart = without.chart.as_mut().filter(|_| self.network.is_some());
        let Some(inline) = chart.and_then(|chart| chart.inline.as_object_mut()) else { return Ok(false) };
        inline.retain(|key, _| values().iter().all(|(name, _)| name != key));
        Ok(without.digest()? == digest)
    }
}

/// A pod that waits in vain for traffic on a host port, if there is one.
pub(super) async fn asker(api: &Api) -> Result<Option<String>> {
    let params = ListParams::default().fields("spec.hostNetwork=false");
    Ok(api.all::<Pod>().list(params, asks).await?.0.into_iter().next())
}

/// The pod's name, if it needs the pod network to serve a host port.
pub(super) fn asks(pod: Pod) -> Option<String> {
    let spec = pod.spec.filter(|spec| spec.host_network != Some(true))?;
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let asks = containers.flat_map(|it| it.ports.iter().flatten()).any(|port| port.host_port > Some(0));
    asks.then(|| format!("{}/{}", pod.metadata.namespace.unwrap_or_default(), pod.metadata.name.unwrap_or_default()))
}
