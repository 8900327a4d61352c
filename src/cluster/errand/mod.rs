//! Decides what is to become of each node, or refuses, for the commands other than `apply`.

mod renew;
mod reset;
mod restore;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::renew::Renewal;
pub(crate) use self::reset::Reset;
pub(crate) use self::restore::{Restore, Restoring};
use super::backup::Keys;
use super::course::refuse_all;
use super::node::{Course, Standing};
use super::world::{Phase, World};
use crate::error::{Error, Result};
use crate::sealed::Sealed;

/// What the steps of a backup or a restore need beyond the facts.
#[derive(Clone, Default)]
pub(crate) enum Errand {
    #[default]
    None,
    /// Of the whole cluster.
    Reset,
    Backup(Destination),
    Restore(Sealed<Restoring>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub(crate) file: PathBuf,
    pub(crate) keys: Keys,
}

impl Destination {
    /// Any member that answers will do, so a cluster that has lost its quorum can still be backed up.
    pub(crate) fn decide(&self, world: &mut World) -> Result<()> {
        world.refuse_no_cluster()?;
        world.refuse_half_restore()?;
        refuse_all(world.ambiguity.clone())?;
        let quorum = world.etcd.as_ref().is_some_and(|etcd| etcd.quorum);
        for node in world.nodes.iter_mut().filter(|node| node.is_usable() && node.facts().has_etcd_data()) {
            // Without a quorum, only a ready API server or the step itself can show which member answers.
            if node.etcd_member.as_ref().is_some_and(|member| !member.learner && (member.alive || !quorum)) {
                node.course = Course::Stay;
            }
        }
        if world.coordinator().is_none() {
            return Err(Error::refused("no etcd member answers, so there is nothing to take a snapshot from")
                .with_fix("start the control plane with `keelson apply`"));
        }
        world.errand = Errand::Backup(self.clone());
        Ok(())
    }
}

impl World {
    fn refuse_no_cluster(&self) -> Result<()> {
        if self.phase != Phase::Fresh {
            return Ok(());
        }
        let error = Error::refused("no control-plane host that answers holds this cluster")
            .with_fix("check the inventory, or create the cluster with `keelson apply`");
        let reasons = self.control_plane().filter_map(|node| match &node.standing {
            Standing::Foreign(error) => Some(error),
            _ => node.trouble.as_ref(),
        });
        Err(reasons.fold(error, Error::with_seen))
    }
}
