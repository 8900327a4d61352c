//! What a run sets out to do, and the plan that serves it from given facts.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::playbook::Playbook;
use crate::cluster::errand::{Destination, Renewal, Reset, Restore};
use crate::cluster::lock::Quorum;
use crate::cluster::world::{Phase, World};
use crate::error::Result;

const RENEW: [&str; 2] = [include_str!("../../playbooks/renew.yaml"), include_str!("../../playbooks/rollout.yaml")];
const RESTORE: [&str; 2] = [include_str!("../../playbooks/prepare.yaml"), include_str!("../../playbooks/restore.yaml")];
const BACKUP: [&str; 1] = [include_str!("../../playbooks/backup.yaml")];
const RESET: [&str; 1] = [include_str!("../../playbooks/reset.yaml")];
const RESET_NODES: [&str; 1] = [include_str!("../../playbooks/reset-nodes.yaml")];

/// The journal keeps it, so that `resume` goes on with the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub(crate) enum Goal {
    Apply,
    Renew(Renewal),
    Backup(Destination),
    Restore(Restore),
    Reset(Reset),
}

impl Goal {
    pub(crate) fn quorum(&self) -> Quorum {
        match self {
            Self::Backup(_) | Self::Restore(_) => Quorum::Reachable,
            Self::Reset(reset) if reset.is_whole() => Quorum::Reachable,
            _ => Quorum::Majority,
        }
    }

    /// It runs, and resumes, only when it is given the cluster's name.
    pub(crate) fn destroys_data(&self) -> bool {
        matches!(self, Self::Restore(_) | Self::Reset(_))
    }

    /// Comes before the observation.
    pub(crate) fn narrow(&self, world: &mut World) -> Result<()> {
        world.plans_changes =
            matches!(self, Self::Apply | Self::Renew(_)) || matches!(self, Self::Reset(it) if !it.is_whole());
        if let Self::Reset(reset) = self { reset.narrow(world) } else { Ok(()) }
    }

    /// The goal also notes what it first found, by which it later tells how far it has got.
    pub(crate) fn plan(&mut self, world: &mut World) -> Result<Plan> {
        let playbook = match self {
            Self::Apply => {
                world.decide()?;
                if world.phase == Phase::Dark { Playbook::recover() } else { Playbook::apply(world) }
            }
            Self::Renew(renewal) => {
                renewal.decide(world)?;
                if world.phase == Phase::Dark { Playbook::recover() } else { Playbook::parse(&RENEW) }
            }
            Self::Backup(destination) => destination.decide(world).and_then(|()| Playbook::parse(&BACKUP)),
            Self::Restore(restore) => {
                if !restore.decide(world)? {
                    *self = Self::Apply;
                    return self.plan(world);
                }
                Playbook::parse(&RESTORE)
            }
            Self::Reset(reset) => Playbook::parse(if reset.decide(world)? { &RESET_NODES } else { &RESET }),
        };
        let plan = Plan::new(&playbook?, world)?;
        if world.plans_changes && !plan.is_empty() {
            world.admit_writes()?;
        }
        Ok(plan)
    }

    /// What is left once this world's plan has run. Some things can be planned only when the API answers.
    pub(crate) fn then(&self, world: &World) -> Option<Self> {
        let again = match self {
            Self::Apply => {
                world.phase == Phase::Dark
                    || world.encryption.is_halfway()
                    || world.waiting_for_wipes().next().is_some()
            }
            // The last look finds nothing to do, and gets the operator the new credentials.
            Self::Renew(_) => {
                world.phase == Phase::Dark || world.control_plane().any(|node| node.control_plane_update.is_some())
            }
            Self::Restore(_) => return Some(Self::Apply),
            Self::Backup(_) | Self::Reset(_) => false,
        };
        again.then(|| self.clone())
    }
}
