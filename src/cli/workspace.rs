//! The inventory argument, and what every command makes of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::view::View;
use super::{Global, print};
use crate::engine::StepContext;
use crate::error::{OrFail, Result};
use crate::inventory::{self, Loaded, Purpose};
use crate::model::workspace::Workspace;
use crate::shared::Shared;
use crate::ssh::Dialer;

#[derive(Clone, clap::Args)]
pub(crate) struct InventoryArg {
    /// The cluster's inventory
    #[arg(default_value = "cluster.yaml")]
    pub(super) inventory: PathBuf,
}

impl InventoryArg {
    pub(super) fn open(&self, global: &Global, purpose: Purpose) -> Result<Workspace> {
        let Loaded { inventory, warnings } = inventory::load(&self.inventory, purpose)?;
        warnings.iter().for_each(|warning| print::warning(warning));
        let file = std::path::absolute(&self.inventory).or_fail("cannot find the inventory's folder")?;
        let folder = file.parent().unwrap_or(&file).to_owned();
        let state_dir = global.state_dir.clone().unwrap_or_else(|| folder.join(".keelson").join(&inventory.name));
        Ok(Workspace {
            dialer: Shared::new(Dialer::new(global.ssh_config.as_deref())?),
            inventory: Shared::new(inventory),
            folder,
            state_dir,
        })
    }

    /// The command line that runs `command` on the same inventory, in the same way.
    pub(super) fn command(&self, global: &Global, command: &str) -> String {
        let quoted =
            |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(|it| it.into_owned()).unwrap_or_default();
        let flags = [("--ssh-config", &global.ssh_config), ("--state-dir", &global.state_dir)];
        let flags: String =
            flags.iter().filter_map(|(flag, path)| Some(format!(" {flag} {}", quoted(path.as_ref()?)))).collect();
        format!("keelson {command} {}{flags}", quoted(&self.inventory))
    }
}

/// Shows what is awaited outside any step, on standard error alone.
pub(super) fn progress(global: &Global, label: &str) -> (Arc<View>, StepContext) {
    let view = View::new(super::Format::Text, global.verbose > 0);
    (view.clone(), StepContext::detached(label, view))
}
