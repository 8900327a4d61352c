//! The settings that go to kubeadm as they are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where the control plane finds each of `controlPlaneFiles`.
pub(crate) const FILES_FOLDER: &str = "/etc/kubernetes/keelson/files";
/// The `criSocket` of a node that is given none.
pub(crate) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";

fn strategic() -> String {
    "strategic".into()
}

/// Merged as data over what Keelson renders. Each part is a map, or null when left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Kubeadm {
    /// Merged over the ClusterConfiguration.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(extend("type" = "object"))]
    pub(crate) cluster: Value,
    /// Merged over the InitConfiguration.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(extend("type" = "object"))]
    pub(crate) init: Value,
    /// Merged over the JoinConfiguration.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(extend("type" = "object"))]
    pub(crate) join: Value,
    /// Merged over the KubeletConfiguration.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(extend("type" = "object"))]
    pub(crate) kubelet: Value,
    /// Merged over the KubeProxyConfiguration.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(extend("type" = "object"))]
    pub(crate) kube_proxy: Value,
    /// Patches to the static pods, the kubelet's configuration or CoreDNS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) patches: Vec<Patch>,
}

/// One of kubeadm's patches to a static pod, the kubelet's configuration or CoreDNS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "Patch")]
pub(crate) struct Patch {
    /// What is patched.
    #[schemars(extend("enum" = [
        "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubeletconfiguration", "corednsdeployment"
    ]))]
    pub(crate) target: String,
    /// How the patch is applied.
    #[serde(rename = "type", default = "strategic")]
    #[schemars(extend("enum" = ["strategic", "merge", "json"]))]
    pub(crate) kind: String,
    /// A map, or for `json` a list of operations.
    #[schemars(extend("format" = "verbatim"))]
    pub(crate) patch: Value,
}

/// The last value that a list of `{name, value}` gives the flag.
pub(crate) fn flag_in<'a>(list: &'a Value, name: &str) -> Option<&'a str> {
    list.as_array()?.iter().rfind(|flag| flag["name"] == name)?["value"].as_str()
}

/// Each part of the flags' values that could be a path.
pub(crate) fn paths_in(list: &Value) -> impl Iterator<Item = &str> {
    let values = list.as_array().into_iter().flatten().filter_map(|flag| flag["value"].as_str());
    values.flat_map(|value| value.split([',', '=', ':'])).filter(|part| part.starts_with('/'))
}

impl Kubeadm {
    pub(crate) fn has_api_server_flag(&self, name: &str) -> bool {
        flag_in(&self.cluster["apiServer"]["extraArgs"], name).is_some()
    }

    /// The inventory gives the API server this flag, if only through a patch.
    pub(crate) fn mentions_api_server_flag(&self, name: &str) -> bool {
        let patches = |patch: &Patch| patch.target == "kube-apiserver" && patch.patch.to_string().contains(name);
        self.has_api_server_flag(name) || self.patches.iter().any(patches)
    }

    pub(crate) fn disables_proxy(&self) -> bool {
        self.cluster["proxy"]["disabled"] == true
    }

    /// A cluster that is created with these settings gets no kube-proxy.
    pub(crate) fn leaves_out_proxy(&self) -> bool {
        let mut skipped = self.init["skipPhases"].as_array().into_iter().flatten();
        self.disables_proxy() || skipped.any(|phase| phase == "addon" || phase == "addon/kube-proxy")
    }

    /// The kubelets are told where their serving certificates are.
    pub(crate) fn places_kubelet_certificates(&self) -> bool {
        let by_flag = |part: &Value| {
            let flags = &part["nodeRegistration"]["kubeletExtraArgs"];
            flag_in(flags, "tls-cert-file").or(flag_in(flags, "cert-dir")).is_some()
        };
        self.kubelet["tlsCertFile"].is_string() || by_flag(&self.init) || by_flag(&self.join)
    }
}
