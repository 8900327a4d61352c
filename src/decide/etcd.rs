//! Whether a node's etcd may change its minor, and whether it may go back. Once a later minor has run, the earlier one
//! may refuse its data for good.

use semver::Version;

use crate::error::{Error, Result};
use crate::host::facts::HostFacts;
use crate::host::layout::{API_SERVER_MANIFEST, ETCD_MANIFEST, NEWER_ETCD, PREVIOUS_MANIFESTS};
use crate::versions::series as minor;

/// The latest version that may have written to the member's data.
pub(super) fn has_run(facts: &HostFacts) -> Option<&Version> {
    let (now, before) = (facts.static_pods.version("etcd"), facts.static_pods.previous_etcd.as_ref());
    // A change that was cut short may have written a manifest that never worked.
    let may_have_run = facts.checksum(NEWER_ETCD).is_some() || facts.static_pods.runs("etcd");
    if may_have_run { now.max(before) } else { before.or(now) }
}

/// Whether `wanted` is a later minor than the one to which a rollback would return. An earlier one is refused.
pub(crate) fn moves_up(name: &str, facts: &HostFacts, wanted: &Version) -> Result<bool> {
    let (now, before) = (facts.static_pods.version("etcd"), facts.static_pods.previous_etcd.as_ref());
    if let Some(ran) = has_run(facts).filter(|ran| minor(ran) > minor(wanted)) {
        let error = Error::refused(format!("etcd on {name} is {ran}, and {wanted} may refuse its data"));
        let fix = format!("set kubeadm.cluster.etcd.local.imageTag to a release of {}.{}", ran.major, ran.minor);
        return Err(error.with_fix(fix));
    }
    Ok(before.or(now).is_some_and(|before| minor(before) < minor(wanted)))
}

/// How a node gets back the control plane that it had before a change.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Undo {
    /// There are previous files. Otherwise its pods were only stopped.
    pub(crate) restores: bool,
    /// The path and the checksum of the manifest that etcd is to have.
    pub(crate) etcd_manifest: Option<(String, String)>,
    /// That is not the previous one, so the node's record must not take it for an edit.
    pub(crate) keeps_newer_etcd: bool,
    pub(crate) restarts_etcd: bool,
}

impl Undo {
    /// `etcd_is_up` says whether the node's own member has come up with its present manifest.
    pub(crate) fn new(now: &HostFacts, etcd_is_up: bool) -> Self {
        if [ETCD_MANIFEST, API_SERVER_MANIFEST].iter().all(|manifest| now.previous_checksum(manifest).is_none()) {
            return Self::default();
        }
        let file = |path: &str| Some((path.to_owned(), now.checksum(path)?.to_owned()));
        let versions = now.static_pods.version("etcd").zip(now.static_pods.previous_etcd.as_ref());
        let runs_newer = etcd_is_up && versions.is_some_and(|(now, before)| minor(now) > minor(before));
        let newer = file(NEWER_ETCD).or_else(|| file(ETCD_MANIFEST).filter(|_| runs_newer));
        let keeps_newer_etcd = newer.is_some();
        let etcd_manifest = newer.or_else(|| file(&format!("{PREVIOUS_MANIFESTS}/etcd.yaml")));
        let restarts_etcd = etcd_manifest.as_ref().is_some_and(|(_, sum)| Some(&**sum) != now.checksum(ETCD_MANIFEST));
        Self { restores: true, etcd_manifest, keeps_newer_etcd, restarts_etcd }
    }

    pub(crate) fn etcd_path(&self) -> Option<&str> {
        self.etcd_manifest.as_ref().map(|(path, _)| path.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A host in the middle of a change, with these tags in etcd's manifest and in the previous one.
    fn host(now: &str, before: &str, newer_ran: bool) -> HostFacts {
        let ran = if newer_ran { format!("{now}  {NEWER_ETCD}\n") } else { String::new() };
        let text = format!(
            "#pod-images\netcd r/etcd:{now}\n#previous-images\netcd r/etcd:{before}\n\
             #checksums\n{now}  {ETCD_MANIFEST}\n{before}  {PREVIOUS_MANIFESTS}/etcd.yaml\n{ran}#end\n"
        );
        HostFacts::parse(&text.replace('#', "\x1e")).unwrap()
    }

    #[test]
    fn a_later_minor_that_has_run_is_never_rolled_back() {
        for (now, newer_ran, answers, from, restarts) in [
            ("3.5.16-0", false, true, "/var/lib/keelson/previous/manifests/etcd.yaml", false),
            ("3.5.21-0", false, true, "/var/lib/keelson/previous/manifests/etcd.yaml", true),
            ("3.6.5-0", false, false, "/var/lib/keelson/previous/manifests/etcd.yaml", true),
            ("3.6.5-0", false, true, ETCD_MANIFEST, false),
            ("3.6.5-0", true, false, NEWER_ETCD, false),
        ] {
            let undo = Undo::new(&host(now, "3.5.16-0", newer_ran), answers);
            assert_eq!((undo.etcd_path(), undo.restarts_etcd), (Some(from), restarts), "{now} {newer_ran} {answers}");
        }
        assert_eq!(Undo::new(&HostFacts::blank(), true), Undo::default());
    }

    #[test]
    fn an_earlier_minor_is_refused_once_the_later_has_run() {
        let verdict =
            |ran, wanted: &str| moves_up("cp1", &host("3.6.5-0", "3.5.16-0", ran), &wanted.parse().unwrap()).ok();
        assert_eq!(
            [verdict(false, "3.5.16"), verdict(true, "3.5.21"), verdict(true, "3.6.5")],
            [Some(false), None, Some(true)]
        );
    }
}
