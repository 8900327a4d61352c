//! The kubelet's flags, as kubeadm writes them.

/// kubeadm works these out anew each time that it writes the kubelet's flags.
pub(crate) const DERIVED_FLAGS: [&str; 4] =
    ["pod-infra-container-image", "container-runtime-endpoint", "hostname-override", "register-with-taints"];

/// The names and values in a `kubeadm-flags.env`.
pub(crate) fn kubelet_flags(file: &str) -> Vec<(&str, &str)> {
    let line = file.lines().find_map(|line| line.strip_prefix("KUBELET_KUBEADM_ARGS=")).unwrap_or_default();
    let words = line.trim().trim_matches('"').split_whitespace().filter_map(|word| word.strip_prefix("--"));
    words.map(|flag| flag.split_once('=').unwrap_or((flag, "true"))).collect()
}
