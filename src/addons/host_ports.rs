//! Cilium serves `hostPort` only if it is told to, and a cluster may run one that was not.

use serde_json::{Value, json};

use super::Release;
use crate::error::Result;

pub(super) const GAIN: &str = "it will serve host ports, for pods that are created afterwards. Its agents restart";
pub(super) const LACK: &str = "Keelson installed this Cilium without support for hostPort. That comes with the next rollout, or when Cilium next changes";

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
