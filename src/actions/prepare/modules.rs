//! The kernel modules that a node needs, and whether its kernel has them.

use super::seen::Seen;
use crate::actions::prelude::*;
use crate::inventory::Cni;

pub(super) const CAUSE: &str = "kernel-net-prereqs";

/// These must be loaded by name.
pub(super) fn to_load(cluster: &Cluster) -> Vec<&'static str> {
    let mut modules = vec!["overlay"];
    modules.extend(matches!(cluster.cni(), Cni::Bridge | Cni::Flannel).then_some("br_netfilter"));
    if cluster.desired.kube_proxy["mode"] == "ipvs" {
        modules.extend(["ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh"]);
    }
    modules
}

/// These load by themselves when they are first used.
fn on_demand(cluster: &Cluster) -> Vec<&'static str> {
    let (cni, mode) = (cluster.cni(), &cluster.desired.kube_proxy["mode"]);
    let has_proxy = cluster.desired.cluster["proxy"]["disabled"] != true;
    let mut modules = Vec::new();
    if cni != Cni::None || (has_proxy && mode != "nftables") {
        modules.extend(["xt_addrtype", "xt_comment", "xt_conntrack"]);
    }
    modules.extend(matches!(cni, Cni::Flannel | Cni::Calico | Cni::Cilium).then_some("vxlan"));
    modules.extend((cni == Cni::Calico || mode == "ipvs").then_some("ip_set"));
    modules
}

/// The modules that a new node's kernel lacks.
pub(super) struct Lacking<'a> {
    names: String,
    kernel: &'a str,
}

impl<'a> Lacking<'a> {
    /// It refuses a host whose running kernel has been uninstalled.
    pub(super) fn on(cluster: &Cluster, node: &Node, seen: Seen<'a>) -> Result<Option<Self>> {
        // With no modules on the disk at all, as in a container, nothing can be told.
        let kernel =
            seen.0.software.kernel.as_deref().filter(|_| node.is_entering() && seen.has_any_in("/lib/modules"));
        let Some(kernel) = kernel else { return Ok(None) };
        let is_there = |name: &str| seen.module_files.contains(name) || seen.has_path(&format!("/sys/module/{name}"));
        let mut names = [to_load(cluster), on_demand(cluster)].concat();
        names.retain(|name| !is_there(name));
        let names = names.join(", ");
        if names.is_empty() || cluster.ignored.iter().any(|cause| cause == CAUSE) {
            return Ok(None);
        }
        if !seen.has_path(&format!("/lib/modules/{kernel}/modules.dep")) {
            return Err(Error::refused(format!(
                "a reboot is needed: the kernel that runs, {kernel}, is not installed"
            ))
            .with_cause(CAUSE, format!("it cannot load {names}"))
            .with_fix(format!(
                "reboot the host. If its kernel comes from outside and has them, add `--ignore {CAUSE}`"
            )));
        }
        Ok(Some(Self { names, kernel }))
    }

    /// The plain name would bring the modules of the newest kernel, which may not be the one that runs.
    pub(super) fn package(&self, manager: &str) -> Result<String> {
        match manager {
            "dnf" => Ok(format!("kernel-modules-extra-{}", self.kernel)),
            "apt-get" => Ok(format!("linux-modules-extra-{}", self.kernel)),
            _ => Err(Error::refused(format!("the kernel {} lacks these modules: {}", self.kernel, self.names))
                .with_fix("install a kernel that has them, and reboot the host")),
        }
    }

    pub(super) fn describe(&self, package: &str) -> String {
        format!(
            "install {package}, for {}; if no repository has it, a newer kernel and a reboot are needed",
            self.names
        )
    }

    pub(super) fn fix(&self) -> String {
        format!(
            "if no repository has the modules of {}, install a kernel that has {}, and reboot",
            self.kernel, self.names
        )
    }
}
