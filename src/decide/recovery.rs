//! What it takes to bring up a control-plane node that has etcd's data.

use super::etcd::Undo;
use crate::encoding;
use crate::host::facts::{HostFacts, KubeletCertificate, KubeletConf};
use crate::host::layout::{ETCD_MANIFEST, KUBELET_CONFIG, KUBELET_FLAGS, STATIC_PODS};
use crate::host::records::Component;
use crate::host::scripts::StartControlPlane;

/// The phases of `kubeadm init` that write the static pods' manifests.
const PHASES: [&str; 4] =
    ["etcd local", "control-plane apiserver", "control-plane controller-manager", "control-plane scheduler"];

/// What the plan showed beyond starting what has stopped and making what is missing.
#[derive(Default)]
pub(crate) struct Mending<'a> {
    pub(crate) undo: Undo,
    pub(crate) renews: bool,
    /// Edited manifests that are made anew.
    pub(crate) replaced: Vec<&'a str>,
    /// The API is up, and no kubelet looks after the Node.
    pub(crate) unregistered: bool,
}

pub(crate) fn start<'a>(now: &HostFacts, mending: &'a Mending) -> StartControlPlane<'a> {
    let (undo, empty) = (&mending.undo, encoding::sha256(b""));
    let lacks = |checksum: Option<&str>| checksum.is_none_or(|checksum| checksum == empty);
    let lacks_manifest = |path: &str| {
        let restored = match path {
            ETCD_MANIFEST => undo.etcd_manifest.as_ref().map(|(_, checksum)| checksum.as_str()),
            _ => now.previous_checksum(path).filter(|_| undo.restores),
        };
        mending.replaced.contains(&path) || lacks(restored.or(now.manifest_checksum(path)))
    };
    let conf = now.traces.kubelet_conf;
    let new_kubelet_conf = now.kubelet_certificate_expired()
        || conf == KubeletConf::Missing
        || (conf == KubeletConf::Stored && now.pki.kubelet == KubeletCertificate::Missing);
    // A kubelet may have backed off from a pod for five minutes, and it registers its Node only when it starts.
    let is_stuck = mending.unregistered || !STATIC_PODS.iter().all(|pod| now.static_pods.runs(pod));
    let manifests = Component::ControlPlane.files().iter().zip(PHASES);
    StartControlPlane {
        new_kubelet_conf,
        new_kubelet_config: lacks(now.checksum(KUBELET_CONFIG)) || lacks(now.checksum(KUBELET_FLAGS)),
        new_admin_conf: !now.traces.admin_conf,
        restores: undo.restores,
        etcd_manifest: undo.etcd_path(),
        restarts_etcd: undo.restarts_etcd,
        renews: mending.renews,
        replaced: mending.replaced.clone(),
        phases: manifests.filter(|(path, _)| lacks_manifest(path)).map(|(_, phase)| phase).collect(),
        restarts_kubelet: now.runs_kubelet() && is_stuck,
        finalizes_kubelet: new_kubelet_conf || conf == KubeletConf::Embedded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::layout::API_SERVER_MANIFEST;

    /// A node that works, less the lines that hold any of `without`.
    fn host(without: &[&str]) -> HostFacts {
        let files = [Component::ControlPlane, Component::Kubelet].into_iter().flat_map(Component::files);
        let text = format!(
            "#traces\nadmin-conf\n#kubelet-conf\nstored\n#units\nkubelet.service\n\
             #processes\netcd\nkube-apiserver\nkube-controller\nkube-scheduler\n#checksums\n{}#end\n",
            files.map(|file| format!("1  {file}\n")).collect::<Vec<_>>().concat()
        );
        let kept = text.split_inclusive('\n').filter(|line| !without.iter().any(|word| line.contains(word)));
        HostFacts::parse(&kept.collect::<String>().replace('#', "\x1e")).unwrap()
    }

    #[test]
    fn only_what_is_missing_is_made_and_only_a_stuck_kubelet_restarts() {
        let nothing = Mending::default();
        let whole = start(&host(&[]), &nothing);
        assert!(
            whole.phases.is_empty() && !(whole.restarts_kubelet || whole.new_kubelet_conf || whole.new_kubelet_config)
        );

        let broken = start(&host(&["scheduler", "stored", "admin"]), &nothing);
        assert_eq!(broken.phases, ["control-plane scheduler"]);
        assert!(
            broken.restarts_kubelet && broken.new_kubelet_conf && broken.finalizes_kubelet && broken.new_admin_conf
        );
        assert!(!start(&host(&["scheduler", "kubelet.service"]), &nothing).restarts_kubelet);

        let edited = Mending { replaced: vec![API_SERVER_MANIFEST], ..Mending::default() };
        assert_eq!(start(&host(&[]), &edited).phases, ["control-plane apiserver"]);
    }
}
