//! A workaround for every Kubernetes version. A static pod whose manifest comes back unchanged has the id that it had
//! before, and upstream keeps that so: https://github.com/kubernetes/kubernetes/pull/104712
//!
//! While the runtime has the pod's ended container, the kubelet counts the stop as a crash, and doubles its delay before
//! the next start, up to five minutes.

use crate::actions::prelude::*;
use crate::clients::cri;
use crate::host::layout::STATIC_PODS;
use crate::inventory::CONTAINERD_SOCKET;
use crate::model::node_config;

/// The kubelet's longest delay, and a minute for the program to start.
pub(super) const LONGEST: Duration = Duration::from_secs(360);

/// Removes the control plane's ended containers, as the kubelet's garbage collection would. Their logs stay. If this
/// fails, the kubelet may hold the pods back.
pub(super) async fn forget_stops(cluster: &Cluster, node: &Node) {
    let socket = node_config::cri_socket(cluster, node);
    let socket = socket.as_str().unwrap_or(CONTAINERD_SOCKET).trim_start_matches("unix://");
    let pods = STATIC_PODS.map(|pod| format!("{pod}-{}", node.name));
    if let Err(error) = cri::remove_ended(&node.ssh, socket, &pods).await {
        tracing::debug!("the ended containers of {} stay: {error}", node.name);
    }
}
