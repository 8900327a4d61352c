//! Reads a file as text, however an editor or a shell saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::encoding;
use crate::error::{Error, Result};

const MAX_BYTES: usize = 16 << 20;

/// Reads `path`, or standard input for `-`.
pub(super) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| encoding::decoded(source).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    let read = if path == Path::new("-") {
        read(&mut std::io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    read.map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))?;
    check_size(bytes.len(), path)?;
    let text = bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().split('\0').next()).unwrap_or_default();
    if text.len() < bytes.len() {
        let line = text.matches('\n').count() + 1;
        let error =
            Error::usage(format!("{}:{line}: this is not UTF-8, or UTF-16 with a byte-order mark", path.display()));
        return Err(error.with_fix("save the file as UTF-8"));
    }
    Ok(text.to_owned())
}

pub(super) fn check_size(bytes: usize, path: &Path) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::usage(format!("{} is larger than the limit of {} MB", path.display(), MAX_BYTES >> 20))
            .with_fix("check that it is the right file; a host range such as w[001:500] shortens a long list"));
    }
    Ok(())
}

/// Drops byte-order marks and DOS's end-of-file mark, and ends every line with a line feed.
pub(super) fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}
