//! Secrets encrypted at rest: the stage that each API server is at, and the one that it may move to.
//!
//! API servers restart one at a time, so none may write ciphertext until all can read it. The stage is the file that
//! a server's flag names, so that it rolls out, and back, like any other setting.

mod key;
#[cfg(test)]
mod tests;

use serde_json::json;

pub(crate) use self::key::{CIPHERTEXT, Key};
use super::audit;
use super::course::refuse_all;
use super::kubeadm::{Settings, merge};
use super::layout::{DECRYPTION, ENCRYPTION};
use super::node::{Course, Node};
use super::world::{Phase, World};
use crate::error::{Error, Result};

pub(crate) const FLAG: &str = "encryption-provider-config";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Off,
    /// Reads both forms, and writes clear text. A cluster never goes back from here, so old backups stay readable.
    Reading,
    Writing,
}

impl Stage {
    fn of(file: Option<&str>) -> Self {
        match file {
            Some(ENCRYPTION) => Self::Writing,
            Some(DECRYPTION) => Self::Reading,
            _ => Self::Off,
        }
    }

    fn file(self) -> Option<&'static str> {
        match self {
            Self::Off => None,
            Self::Reading => Some(DECRYPTION),
            Self::Writing => Some(ENCRYPTION),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Encryption {
    /// The range of what the API servers and the cluster's shared settings have.
    lowest: Stage,
    highest: Stage,
    /// What this plan brings them to.
    pub(crate) next: Stage,
    wanted: bool,
}

impl Encryption {
    /// Another round of restarts must follow this plan's.
    pub(crate) fn is_halfway(self) -> bool {
        self.wanted && self.next != Stage::Writing
    }

    /// Puts the next stage in the settings.
    pub(super) fn configure(self, settings: &mut Settings) {
        if let Some(file) = self.next.file() {
            merge(&mut settings.cluster, &json!({"apiServer": {"extraArgs": [{"name": FLAG, "value": file}]}}));
            audit::mount_own_files(&mut settings.cluster);
        }
    }

    pub(crate) fn is_changing(self) -> bool {
        (self.lowest, self.highest) != (self.next, self.next)
    }
}

fn refusal(message: impl std::fmt::Display, fix: impl std::fmt::Display) -> Result<()> {
    Err(Error::refused(message).with_fix(fix))
}

impl World {
    fn servers(&self) -> impl Iterator<Item = &Node> {
        self.control_plane().filter(|node| node.is_usable())
    }

    /// What the flag says in every place that an API server may start from. Empty where there is no flag.
    fn encryption_files(&self) -> impl Iterator<Item = &str> {
        let shared = self.api.as_ref().map(|_| self.current.api_server_flag(FLAG).unwrap_or_default());
        self.servers().flat_map(|node| node.facts().sections.lines("encryption")).chain(shared)
    }

    /// Picks the next stage.
    pub(super) fn next_encryption(&self) -> Encryption {
        let stages = || self.encryption_files().map(|file| Stage::of(Some(file)));
        let (lowest, highest) = (stages().min().unwrap_or_default(), stages().max().unwrap_or_default());
        let wanted = self.inventory.extras.encrypt_secrets == Some(true);
        let next = match (wanted, self.phase) {
            (true, Phase::Fresh) => Stage::Writing,
            (false, Phase::Fresh) => Stage::Off,
            (true, _) if lowest > Stage::Off || highest == Stage::Writing => Stage::Writing,
            (true, _) => Stage::Reading,
            (false, _) => highest.min(Stage::Reading),
        };
        Encryption { lowest, highest, next, wanted }
    }

    /// Refuses whatever could leave an API server with a Secret that it cannot read.
    pub(super) fn admit_encryption(&self) -> Result<()> {
        let Encryption { highest, next, .. } = self.encryption;
        let setting = self.inventory.extras.encrypt_secrets;
        if setting.is_none() && highest == Stage::Off {
            return Ok(());
        }
        let mut files = self.encryption_files();
        if let Some(file) = files.find(|file| !file.is_empty() && Stage::of(Some(file)) == Stage::Off) {
            return refusal(
                format!("the API servers encrypt with {file}, which is not Keelson's"),
                "remove encryptSecrets from the inventory: Keelson does not move Secrets from one key to another",
            );
        }
        if self.inventory.kubeadm.has_api_server_flag(FLAG) {
            return refusal(
                format!("the API servers need the key in {ENCRYPTION}, and the inventory sets {FLAG}"),
                "remove that flag from kubeadm.cluster.apiServer.extraArgs",
            );
        }
        if self.phase == Phase::Fresh {
            let begun = self.encryption_files().next().is_some();
            if begun && self.encryption.is_changing() {
                return refusal(
                    "encryptSecrets has changed since the cluster's creation began",
                    format!("finish it with `encryptSecrets: {}`, then switch", highest == Stage::Writing),
                );
            }
        } else if setting.is_none() && highest == Stage::Writing {
            return refusal(
                "the cluster encrypts its Secrets, and the inventory has no encryptSecrets",
                "add `encryptSecrets: true`, or `encryptSecrets: false` to decrypt them",
            );
        } else if self.encryption.is_changing() {
            self.admit_switch()?;
        }
        if next == Stage::Off { Ok(()) } else { self.encryption_key().map(drop) }
    }

    fn admit_switch(&self) -> Result<()> {
        let unseen = |what: String, fix: &str| {
            Error::refused(format!("encryption is switched on every API server or none, and {what}")).with_fix(fix)
        };
        let away = self.control_plane().filter(|node| !node.absent && !node.is_usable());
        let away = away.map(|node| {
            unseen(format!("{} cannot be reached", node.name), "bring it back, or list it with `state: absent`")
        });
        let listed = |id: u64| self.control_plane().any(|node| node.etcd_member.as_ref().is_some_and(|it| it.id == id));
        let strangers = self.etcd.iter().flat_map(|etcd| &etcd.members).filter(|member| !listed(member.id));
        let strangers =
            strangers.map(|member| unseen(format!("{member} is not in the inventory"), "list it under controlPlane"));
        refuse_all(away.chain(strangers))?;

        let joins_blind = self.encryption.highest == Stage::Writing && self.current.api_server_flag(FLAG).is_none();
        match self.control_plane().find(|node| joins_blind && node.course == Course::Join) {
            Some(node) => refusal(
                format!("{} would join without the key: the cluster's shared settings do not name it yet", node.name),
                "apply once without that node",
            ),
            None => Ok(()),
        }
    }

    /// A wipe removes the key, so a node that stays must have it too.
    pub(super) fn admit_loss_of_key(&self, leaving: &Node) -> Result<()> {
        let key = leaving.facts().sections.get(ENCRYPTION).filter(|_| self.encryption.highest > Stage::Off);
        let mut staying = self.control_plane().filter(|node| node.is_active());
        if key.is_none() || staying.any(|node| node.facts().sections.get(ENCRYPTION) == key) {
            return Ok(());
        }
        refusal(
            format!("no node that stays has the {ENCRYPTION} that {} has", leaving.name),
            "run `keelson apply` first, which copies the key to every control-plane node",
        )
    }

    /// The cluster's key as the hosts hold it. `None` if it is yet to be made.
    pub(crate) fn encryption_key(&self) -> Result<Option<Key>> {
        let in_use = self.encryption.highest > Stage::Off;
        // A host that is yet to join may hold the key of a cluster that it once belonged to.
        let trusted = |node: &&Node| {
            !in_use || node.course == Course::Init || (node.facts().has_etcd_data() && node.course != Course::Join)
        };
        let holders: Vec<(&str, &str)> = self
            .servers()
            .filter(trusted)
            .filter_map(|node| Some((node.name.as_str(), node.facts().sections.get(ENCRYPTION)?)))
            .collect();
        let Some((first, text)) = holders.first() else {
            let lost = Error::refused(format!("no control-plane node has {ENCRYPTION}, and the Secrets need its key"))
                .with_fix(
                    "put the file back on one of them from a backup, and do not restart an API server until then",
                );
            return if in_use { Err(lost) } else { Ok(None) };
        };
        if let Some((other, _)) = holders.iter().find(|(_, other)| in_use && other != text) {
            return Err(Error::refused(format!("{ENCRYPTION} differs between {first} and {other}")).with_fix(
                "move the wrong one aside, and apply copies the other. Keelson never picks between two keys",
            ));
        }
        Key::parse(text).map(Some).map_err(|error| error.within(first))
    }
}
