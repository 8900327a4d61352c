//! Where things are on a host. The scripts in `remote/` use the same paths.

pub(crate) const PKI: &str = "/etc/kubernetes/pki";
pub(crate) const CA_CERTIFICATE: &str = "/etc/kubernetes/pki/ca.crt";
pub(crate) const SERVICE_ACCOUNT_KEY: &str = "/etc/kubernetes/pki/sa.pub";
pub(crate) const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";
pub(crate) const ETCD_CA: &str = "/etc/kubernetes/pki/etcd/ca.crt";
pub(crate) const ETCD_CLIENT_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver-etcd-client.crt";
pub(crate) const ETCD_CLIENT_KEY: &str = "/etc/kubernetes/pki/apiserver-etcd-client.key";

/// What reaches the API and etcd.
pub(crate) const CREDENTIALS: [&str; 4] = [ADMIN_CONF, ETCD_CA, ETCD_CLIENT_CERTIFICATE, ETCD_CLIENT_KEY];

pub(crate) const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub(super) const CONTAINERD_ORIGINAL: &str = "/var/lib/keelson/backup/etc/containerd/config.toml";

pub(crate) const INIT_CONFIG: &str = "/etc/keelson/init.yaml";
pub(crate) const JOIN_CONFIG: &str = "/etc/keelson/join.yaml";
pub(crate) const PATCHES: &str = "/etc/keelson/patches";

/// Files that the API server reads. They stay when a host is wiped to join again.
pub(crate) const API_SERVER_FILES: &str = "/etc/kubernetes/keelson";
pub(crate) const ENCRYPTION: &str = "/etc/kubernetes/keelson/encryption.yaml";
/// The same key, for reading alone.
pub(crate) const DECRYPTION: &str = "/etc/kubernetes/keelson/decryption.yaml";
pub(crate) const AUDIT_POLICY: &str = "/etc/kubernetes/keelson/audit-policy.yaml";

/// What Keelson records about the host: see `records`.
pub(crate) const RECORDS: &str = "/var/lib/keelson";

/// In memory, and emptied after every run.
pub(crate) const SCRATCH: &str = "/run/keelson";
/// Holds a join token.
pub(crate) const DISCOVERY: &str = "/run/keelson/discovery.conf";
/// The configuration for single `kubeadm init phase` commands.
pub(crate) const PHASE_CONFIG: &str = "/run/keelson/phases.yaml";

pub(crate) const MANIFESTS: &str = "/etc/kubernetes/manifests";
pub(crate) const STATIC_PODS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
pub(crate) const ETCD_MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
pub(crate) const API_SERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub(crate) const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub(crate) const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// Where a manifest is moved to stop its pod.
pub(crate) const PARKED: &str = "/var/lib/keelson/parked";
/// The control plane's files from before the change that is under way.
pub(crate) const PREVIOUS_MANIFESTS: &str = "/var/lib/keelson/previous/manifests";
pub(crate) const PREVIOUS_PKI: &str = "/var/lib/keelson/previous/pki";
/// The manifest with which that change has had a later minor of etcd running.
pub(crate) const NEWER_ETCD: &str = "/var/lib/keelson/previous/newer-etcd.yaml";
/// The files that each rollout replaced, in a folder named after its time.
pub(crate) const REPLACED: &str = "/var/lib/keelson/replaced";
/// The snapshot from before the last upgrade.
pub(crate) const SNAPSHOTS: &str = "/var/backups/keelson";
/// The kubelet serves this unless it is told otherwise.
pub(crate) const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet.crt";
