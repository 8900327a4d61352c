//! Keelson's own systemd units on a host.

use super::prelude::*;

pub(super) fn is_current(node: &Node, files: &[File], unit: &str) -> bool {
    node.shows(|facts| facts.runs(unit) && files.iter().all(|file| facts.has_file(file)))
}

/// Writes the files, and has the unit run now and after every boot.
pub(super) async fn install(node: &Node, files: &[File], unit: &str) -> Result<()> {
    node.ssh.write(files).await?;
    node.ssh.ok(scripts::StartUnit { unit }.command()).await.map(drop)
}

/// Stops the unit if it is there, and removes the files.
pub(super) async fn remove(node: &Node, paths: &[&str], unit: &str) -> Result<()> {
    node.ssh.ok(scripts::RemoveUnit { unit, paths: paths.to_vec() }.command()).await.map(drop)
}
