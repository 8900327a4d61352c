//! The settings that the whole cluster shares.

use ipnet::IpNet;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Edit, defaults, edited, merge, render};
use crate::error::Result;
use crate::host::layout::STATIC_PODS;
use crate::inventory::{Endpoint, Inventory, flag_in};

const KUBE_PROXY: &str = include_str!("../../templates/kubeadm/kube-proxy.yaml");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    pub(crate) cluster: Value,
    pub(crate) kubelet: Value,
    pub(crate) kube_proxy: Value,
    pub(crate) patches: Vec<Value>,
    /// The API servers' own port.
    pub(crate) port: u16,
}

fn ranges(ranges: &[IpNet]) -> String {
    ranges.iter().map(IpNet::to_string).collect::<Vec<_>>().join(",")
}

impl Settings {
    /// What the templates give. Every cluster that Keelson builds has these, and its age decides which defaults join them.
    pub(crate) fn from_templates(inventory: &Inventory, version: &Version) -> Result<Self> {
        let values = json!({
            "name": inventory.name,
            "version": format!("v{version}"),
            "endpoint": inventory.endpoint.to_string(),
            "endpoint_host": inventory.endpoint.host,
            "pods": ranges(&inventory.network.pods),
            "services": ranges(&inventory.network.services),
        });
        Ok(Self {
            cluster: render("cluster.yaml", include_str!("../../templates/kubeadm/cluster.yaml"), &values)?,
            kubelet: render("kubelet.yaml", include_str!("../../templates/kubeadm/kubelet.yaml"), &values)?,
            kube_proxy: render("kube-proxy.yaml", KUBE_PROXY, &values)?,
            ..Self::default()
        })
    }

    /// The base of a cluster that is created today.
    pub(crate) fn for_new_cluster(inventory: &Inventory, version: &Version) -> Result<Self> {
        Ok(defaults::all().iter().fold(Self::from_templates(inventory, version)?, |base, it| it.added_to(&base)))
    }

    /// What the inventory asks of a cluster that has this base.
    pub(crate) fn with_inventory(&self, inventory: &Inventory, version: &Version) -> Self {
        let (mut settings, overrides) = (self.with_version(version), &inventory.kubeadm);
        merge(&mut settings.cluster, &overrides.cluster);
        settings.mount_files(!inventory.control_plane_files.is_empty());
        merge(&mut settings.kubelet, &overrides.kubelet);
        // A cluster that was adopted without kube-proxy has no settings for it.
        if settings.kube_proxy.is_null() && overrides.cluster["proxy"]["disabled"] == false {
            settings.kube_proxy = serde_saphyr::from_str(KUBE_PROXY).expect("tests read this file");
        }
        if !settings.kube_proxy.is_null() {
            merge(&mut settings.kube_proxy, &overrides.kube_proxy);
        }
        settings.patches = overrides.patches.iter().map(|patch| json!(patch)).collect();
        settings.port = inventory.api_server_port;
        settings
    }

    pub(crate) fn with_version(&self, version: &Version) -> Self {
        let mut settings = self.clone();
        merge(&mut settings.cluster, &json!({"kubernetesVersion": format!("v{version}")}));
        settings
    }

    /// The three documents that kubeadm keeps in ConfigMaps, under the inventory's names for them.
    pub(crate) fn documents(&self) -> Value {
        json!({"cluster": self.cluster, "kubelet": self.kubelet, "kubeProxy": self.kube_proxy})
    }

    /// The edits are to [`Self::documents`].
    pub(crate) fn with_edits<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Self {
        let mut documents = edited(&self.documents(), edits);
        let [cluster, kubelet, kube_proxy] = ["cluster", "kubelet", "kubeProxy"].map(|key| documents[key].take());
        Self { cluster, kubelet, kube_proxy, ..self.clone() }
    }

    /// Keelson's default is for new clusters. One that exists keeps its type of key, unless the inventory names one.
    pub(crate) fn keep_key_type(&mut self, inventory: &Inventory, current: &Self) {
        const KEY: &str = "encryptionAlgorithm";
        if inventory.kubeadm.cluster.get(KEY).is_none() && current.cluster.is_object() {
            merge(&mut self.cluster, &json!({KEY: current.cluster[KEY]}));
        }
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.cluster["kubernetesVersion"].as_str()?.trim_start_matches('v').parse().ok()
    }

    /// kubeadm lets it leave out the API servers' own port.
    pub(crate) fn endpoint(&self) -> Option<Endpoint> {
        let text = self.cluster["controlPlaneEndpoint"].as_str()?.to_lowercase();
        let host = text.trim_matches(['[', ']']);
        if host.parse::<std::net::IpAddr>().is_ok() || !(text.is_empty() || text.contains(':')) {
            return Some(Endpoint { host: host.to_owned(), port: self.port });
        }
        text.try_into().ok()
    }

    pub(crate) fn etcd_data_dir(&self) -> &str {
        self.cluster["etcd"]["local"]["dataDir"].as_str().unwrap_or("/var/lib/etcd")
    }

    pub(crate) fn dns_domain(&self) -> &str {
        self.cluster["networking"]["dnsDomain"].as_str().unwrap_or("cluster.local")
    }

    pub(crate) fn api_server_flag(&self, name: &str) -> Option<&str> {
        flag_in(&self.cluster["apiServer"]["extraArgs"], name)
    }

    pub(crate) fn disables_proxy(&self) -> bool {
        self.cluster["proxy"]["disabled"] == true
    }

    /// Each kubelet asks the API for its serving certificate.
    pub(crate) fn kubelets_request_certificates(&self) -> bool {
        self.kubelet["serverTLSBootstrap"] == true
    }

    pub(crate) fn patches_for(&self, targets: &[&str]) -> Vec<&Value> {
        self.patches.iter().filter(|patch| targets.iter().any(|target| patch["target"] == *target)).collect()
    }

    /// What a control-plane node's static pods and certificates are made from.
    pub(crate) fn control_plane_part(&self) -> Value {
        let mut cluster = self.cluster.clone();
        merge(&mut cluster, &json!({"dns": null, "proxy": null}));
        json!({"cluster": cluster, "patches": self.patches_for(&STATIC_PODS)})
    }

    /// These settings, with the control plane as a node's record has it.
    pub(crate) fn with_control_plane_part(&self, part: &Value) -> Self {
        Self {
            cluster: part["cluster"].clone(),
            patches: part["patches"].as_array().cloned().unwrap_or_default(),
            ..self.clone()
        }
    }

    /// These settings, with the kubelet as a node's record has it.
    pub(crate) fn with_kubelet_part(&self, part: &Value) -> Self {
        let patches = part["patches"].as_array().cloned().unwrap_or_default();
        Self { kubelet: part["kubelet"].clone(), patches, ..self.clone() }
    }

    /// The inventory's value and this one, for each setting that is fixed for a cluster's life and differs.
    pub(crate) fn conflicts(&self, inventory: &Inventory, desired: &Self) -> Vec<(&'static str, String, String)> {
        let text = |pointer: &str| self.cluster.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let endpoint = self.endpoint().map_or_else(|| text("/controlPlaneEndpoint"), String::from);
        // A cluster made with no pod range leaves that to its pod network.
        let pods = Some(text("/networking/podSubnet")).filter(|pods| !pods.is_empty());
        let fixed = [
            ("endpoint", inventory.endpoint.to_string(), endpoint),
            ("apiServerPort", inventory.api_server_port.to_string(), self.port.to_string()),
            ("network.pods", ranges(&inventory.network.pods), pods.unwrap_or_else(|| ranges(&inventory.network.pods))),
            ("network.services", ranges(&inventory.network.services), text("/networking/serviceSubnet")),
            ("kubeadm.cluster.networking.dnsDomain", desired.dns_domain().to_owned(), self.dns_domain().to_owned()),
            ("kubeadm.cluster.etcd.local.dataDir", desired.etcd_data_dir().to_owned(), self.etcd_data_dir().to_owned()),
        ];
        fixed.into_iter().filter(|(_, wanted, actual)| wanted != actual).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_keeps_its_type_of_key_unless_the_inventory_names_one() {
        let settled = |named: Value, current: Value| {
            let mut inventory = crate::testing::fake::inventory(1, 0);
            inventory.kubeadm.cluster = named;
            let version = inventory.kubernetes.as_ref().unwrap();
            let mut desired =
                Settings::for_new_cluster(&inventory, version).unwrap().with_inventory(&inventory, version);
            desired.keep_key_type(&inventory, &Settings { cluster: current, ..Settings::default() });
            desired.cluster.get("encryptionAlgorithm").cloned()
        };
        let key = |name: &str| json!({"encryptionAlgorithm": name});
        assert_eq!(settled(json!({}), Value::Null), Some("ECDSA-P256".into()));
        assert_eq!(settled(json!({}), json!({})), None);
        assert_eq!(settled(json!({}), key("RSA-2048")), Some("RSA-2048".into()));
        assert_eq!(settled(key("RSA-4096"), key("RSA-2048")), Some("RSA-4096".into()));
    }
}
