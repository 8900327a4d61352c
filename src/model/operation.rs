//! What the operator asked for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::node::Node;
use crate::backup::{Backup, Keys};
use crate::host::lock::Quorum;
use crate::host::records::{Pending, Receipt};
use crate::ssh::File;

/// The journal keeps it, so that `resume` goes on with the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub(crate) enum Operation {
    Apply,
    Renew(Renewal),
    Backup(Destination),
    Restore(Restore),
    Reset(Reset),
    /// It has a journal of its own, and is run again instead of being resumed.
    #[serde(skip)]
    Lb(LbCommand),
    /// The command only reports.
    #[serde(skip)]
    Inspect,
}

/// What an operation may do beyond the inventory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Flags {
    pub(crate) adopt: bool,
    pub(crate) prune: bool,
    /// An `lb` command dials no node but those of a built-in balancer.
    #[serde(skip)]
    pub(crate) no_ssh: bool,
}

impl Operation {
    pub(crate) fn quorum(&self) -> Quorum {
        match self {
            Self::Backup(_) | Self::Restore(_) | Self::Lb(_) | Self::Inspect => Quorum::Reachable,
            _ if self.resets_all() => Quorum::Reachable,
            _ => Quorum::Majority,
        }
    }

    /// It runs, and resumes, only when it is given the cluster's name.
    pub(crate) fn destroys_data(&self) -> bool {
        matches!(self, Self::Restore(_) | Self::Reset(_))
    }

    /// It may restart or drain nodes on what is seen. So an outage counts only once it has lasted, and pods are listed.
    pub(crate) fn may_disrupt(&self) -> bool {
        matches!(self, Self::Apply | Self::Renew(_)) || !self.resets().is_empty()
    }

    /// It installs what the hosts lack.
    pub(crate) fn prepares_hosts(&self) -> bool {
        matches!(self, Self::Apply | Self::Restore(_))
    }

    /// The nodes that `reset --node` names. For this run they are absent.
    pub(crate) fn resets(&self) -> &[String] {
        if let Self::Reset(reset) = self { &reset.nodes } else { &[] }
    }

    pub(crate) fn resets_all(&self) -> bool {
        matches!(self, Self::Reset(reset) if reset.nodes.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LbCommand {
    Sync,
    Drain(String),
    Enable(String),
}

impl LbCommand {
    /// As it is typed.
    pub(crate) fn words(&self, flags: Flags) -> String {
        match self {
            Self::Sync => format!("lb sync{}", if flags.prune { " --prune" } else { "" }),
            Self::Drain(node) => format!("lb drain {node}"),
            Self::Enable(node) => format!("lb enable {node}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Renewal {
    /// By node: the checksum of the certificate that it had when it was first seen. One that has another is done.
    pub(crate) before: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub(crate) file: PathBuf,
    pub(crate) keys: Keys,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reset {
    /// Empty for the whole cluster.
    pub(crate) nodes: Vec<String>,
    /// Of the cluster that was confirmed, so that `resume` never wipes one that has been built since.
    pub(crate) ca_hash: Option<String>,
}

impl Reset {
    pub(crate) fn new(nodes: Vec<String>) -> Self {
        Self { nodes, ca_hash: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub(crate) file: PathBuf,
    pub(crate) keys: Keys,
    pub(crate) checksum: String,
    /// Tells this restore from another of the same backup. It also seeds the new etcd cluster's id.
    pub(crate) id: String,
}

impl Restore {
    pub(crate) fn new(file: PathBuf, keys: Keys, backup: &Backup, id: u64) -> Self {
        Self { file, keys, checksum: backup.checksum.clone(), id: format!("{id:016x}") }
    }

    /// From the first step that stops anything until the data is served, nothing but this restore may run.
    pub(crate) fn work(&self) -> File {
        Pending::Restore.file(&[self.checksum.clone(), self.id.clone()])
    }

    pub(crate) fn receipt(&self) -> File {
        Receipt { id: self.id.clone() }.file()
    }

    pub(crate) fn has_receipt(&self, node: &Node) -> bool {
        node.shows(|facts| facts.records.restore.as_ref().is_some_and(|receipt| receipt.id == self.id))
    }
}
