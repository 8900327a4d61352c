//! The files that a command writes where the user says.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Output {
    Report,
    Plan,
    Evidence,
    Bundle,
}

impl Output {
    /// Call before the work. It lets a file be replaced only by another of its kind: in `plan --out prod.yaml`, the
    /// user may have meant the inventory.
    pub(super) fn check(self, path: &Path) -> Result<()> {
        let refusal = |why: &dyn std::fmt::Display| {
            Error::usage(format!("cannot write the {} to {}: {why}", self.name(), path.display()))
        };
        match path.metadata() {
            Ok(found) if found.is_dir() => return Err(refusal(&"it is a folder").with_fix("name a file")),
            Ok(found) if !found.is_file() => {
                return match self {
                    Self::Bundle => Err(refusal(&"it is not a regular file")),
                    _ => Ok(()),
                };
            }
            Ok(found) if found.len() > 0 && !self.is_in(File::open(path).map_err(|error| refusal(&error))?) => {
                return Err(refusal(&format_args!("that file is no {} of Keelson's", self.name()))
                    .with_fix("choose another name, or delete that file first"));
            }
            _ => {}
        }
        let whole = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| refusal(&error))?;
        let folder = whole.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&whole);
        tempfile::tempfile_in(folder).map(drop).map_err(|error| refusal(&error))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::Plan => "plan",
            Self::Evidence => "evidence",
            Self::Bundle => "bundle",
        }
    }

    /// Tells by how the file begins. A tar archive begins with its first entry's name.
    fn is_in(self, file: File) -> bool {
        match self {
            Self::Report => head(file).contains(r#"<metaname="generator"content="Keelson">"#),
            Self::Plan => head(file).strip_prefix(r#"{"version":"#).is_some_and(|rest| rest.contains(r#","cluster":"#)),
            Self::Evidence => head(GzDecoder::new(file)).starts_with("keelson-doctor/"),
            Self::Bundle => head(file).starts_with("keelson-bundle.json"),
        }
    }
}

/// The first bytes that can be read, without white space.
fn head(source: impl Read) -> String {
    let mut bytes = Vec::new();
    source.take(256).read_to_end(&mut bytes).ok();
    String::from_utf8_lossy(&bytes).split_whitespace().collect()
}
