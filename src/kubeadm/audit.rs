//! The API servers' audit log.

use serde_json::{Value, json};

use super::{Settings, merge};
use crate::host::layout::{API_SERVER_FILES, AUDIT_POLICY};

const LOGS: &str = "/var/log/kubernetes/audit";

/// Shows the API server the folder of its policy and key. A folder, because a mounted file would not follow a rename.
pub(crate) fn mount_own_files(cluster: &mut Value) {
    mount(cluster, "keelson", API_SERVER_FILES, true);
}

/// A pod with two volumes at one path does not start, so one that is there already is left to serve.
fn mount(cluster: &mut Value, name: &str, path: &str, read_only: bool) {
    let mut volumes = cluster["apiServer"]["extraVolumes"].as_array().into_iter().flatten();
    if !volumes.any(|volume| volume["mountPath"].as_str().is_some_and(|it| it.trim_end_matches('/') == path)) {
        let volume = json!({"name": name, "hostPath": path, "mountPath": path, "readOnly": read_only, "pathType": "DirectoryOrCreate"});
        merge(cluster, &json!({"apiServer": {"extraVolumes": [volume]}}));
    }
}

/// A flag that the inventory or an adopted cluster has set stays as it is.
pub(crate) fn switch_on(settings: &mut Settings) {
    let flags = [
        ("audit-policy-file", AUDIT_POLICY),
        ("audit-log-path", &format!("{LOGS}/audit.log")),
        ("audit-log-maxage", "30"),
        ("audit-log-maxbackup", "10"),
        ("audit-log-maxsize", "100"),
    ];
    let unset = flags.iter().filter(|(name, _)| settings.api_server_flag(name).is_none());
    let flags: Vec<Value> = unset.map(|(name, value)| json!({"name": name, "value": value})).collect();
    merge(&mut settings.cluster, &json!({"apiServer": {"extraArgs": flags}}));
    mount_own_files(&mut settings.cluster);
    mount(&mut settings.cluster, "keelson-audit", LOGS, false);
}
