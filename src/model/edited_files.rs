//! Files on a host that someone has edited.

use super::cluster::{Cluster, ClusterState};
use super::node::Node;
use crate::error::Error;
use crate::host::facts::HostFacts;
use crate::host::layout::{API_SERVER_MANIFEST, ETCD_MANIFEST};
use crate::host::records::{Component, Pending};

/// A file whose content is neither what Keelson wrote nor what it would write now.
#[derive(Clone, Debug)]
pub(crate) struct EditedFile {
    pub(crate) path: &'static str,
    /// `-` for what is there, and `+` for what would take its place.
    pub(crate) lines: Vec<String>,
    /// Why it must not be made anew.
    pub(crate) obstacle: Option<Error>,
}

impl Node {
    /// The part's files that are there, and whose checksums are not the recorded ones.
    pub(crate) fn changed_files(&self, part: Component) -> Vec<&'static str> {
        let recorded = |path: &str| self.applied(part).and_then(|applied| applied.checksums.get(path));
        let differs = |path: &&str| self.checksum(path).zip(recorded(path)).is_some_and(|(now, sum)| now != sum);
        part.files().iter().copied().filter(differs).collect()
    }

    /// The refusal to make these files anew, if there is one.
    pub(crate) fn protects<'a>(&self, files: impl IntoIterator<Item = &'a EditedFile>) -> Option<Error> {
        files.into_iter().find_map(|file| {
            let error = file
                .obstacle
                .clone()?
                .within(format!("{} was edited on {}, and is not made anew", file.path, self.name));
            Some(file.lines.iter().fold(error, Error::with_seen))
        })
    }
}

impl Cluster {
    /// The edited manifests that keep a node of a cluster that is down from starting. With no API, no rollout can mend
    /// them. An API server that only lacks a quorum is not at fault, and neither is an etcd that runs.
    pub(crate) fn broken_manifests<'a>(&self, node: &'a Node) -> Vec<&'a EditedFile> {
        let quorum = self.etcd.as_ref().is_some_and(|etcd| etcd.quorum);
        let is_broken = |file: &&EditedFile| match file.path {
            ETCD_MANIFEST => {
                node.shows(|facts| !facts.static_pods.runs("etcd"))
                    && node.etcd_member.as_ref().is_none_or(|it| !it.alive)
            }
            API_SERVER_MANIFEST => quorum && !node.api_ready && node.etcd_member.as_ref().is_some_and(|it| it.healthy),
            _ => false,
        };
        let has_tried = self.state == ClusterState::Down
            && node.shows(HostFacts::runs_kubelet)
            && !node.is_pending(Pending::Update);
        node.edited_files.iter().filter(|_| has_tried).filter(is_broken).collect()
    }
}
