//! Writes files on the operator's machine, whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{OrFail, Result};

/// Writes a file that only its owner can read, all at once.
pub(crate) fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        // Root could replace even /dev/null.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return File::options().write(true).open(path)?.write_all(content);
        }
        // A kubeconfig is often a link, and the link is kept.
        let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let file = filled_beside(&path, content, 0o600)?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().or_fail(format_args!("cannot write {}", path.display()))
}

/// Puts a new file in the place of whatever is there, so neither a link nor an old file's reader gets the content.
pub(crate) fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    filled_beside(path, content, mode)?.persist(path).map(drop).map_err(io::Error::from)
}

/// Only its owner can read it until it has its mode.
fn filled_beside(path: &Path, content: &[u8], mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    // Some shared folders have no modes, and a private file must still be written there.
    if mode != 0o600 {
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(file)
}
