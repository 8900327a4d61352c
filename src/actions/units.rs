//! Keelson's own systemd units on a host.

use super::prelude::*;

pub(super) fn is_current(node: &Node, files: &[File], unit: &str) -> bool {
    node.facts().runs(unit) && files.iter().all(|file| node.facts().has_file(file))
}

/// Writes the files, and has the unit run now and after every boot.
pub(super) async fn install(node: &Node, files: &[File], unit: &str) -> Result<()> {
    node.ssh.write(files).await?;
    let script = r#"systemctl --quiet enable "$1" && systemctl restart "$1" || { journalctl --no-pager -n 10 -u "$1"; exit 1; }"#;
    node.ssh.ok(Command::script("start-unit", script, [unit])).await.map(drop)
}

/// Stops the unit if it is there, and removes the files.
pub(super) async fn remove(node: &Node, paths: &[&str], unit: &str) -> Result<()> {
    let script = r#"systemctl stop "$1"; systemctl --quiet disable "$1"; rm -rf -- "${@:2}"; ! systemctl --quiet is-active "$1""#;
    node.ssh.ok(Command::script("remove-unit", script, [unit].iter().chain(paths))).await.map(drop)
}
