//! What preparation asks of the software on a host.

use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use crate::artifacts::Arch;
use crate::encoding::sha256;
use crate::error::{Error, Result};
use crate::host::facts::{HostFacts, Software};
use crate::model::node::Node;
use crate::ssh::File;

#[derive(Clone, Copy)]
pub(super) struct Seen<'a>(pub(super) &'a HostFacts);

impl std::ops::Deref for Seen<'_> {
    type Target = Software;

    fn deref(&self) -> &Software {
        &self.0.software
    }
}

/// Without what a distribution or a vendor adds to it.
pub(super) fn release(version: &Version) -> Version {
    Version::new(version.major, version.minor, version.patch)
}

impl<'a> Seen<'a> {
    pub(super) fn of(node: &'a Node) -> Result<Self> {
        node.answer().map(Self)
    }

    /// amd64 in an offline plan.
    pub(super) fn arch(self) -> Result<Arch> {
        self.machine.as_deref().map_or(Ok(Arch::Amd64), |machine| {
            Arch::of_machine(machine).ok_or_else(|| {
                Error::refused(format!("Keelson has no programs for {machine}"))
                    .with_cause("os-unsupported", "it installs only on amd64 and arm64")
                    .with_fix("install containerd, runc, the CNI plugins and Kubernetes there yourself")
            })
        })
    }

    pub(super) fn version(self, program: &str) -> Option<Version> {
        static NUMBERS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+\.\d+\.\d+").expect("the pattern is valid"));
        NUMBERS.find(self.version_line(program)?)?.as_str().parse().ok()
    }

    pub(super) fn has_path(self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub(super) fn has_any_in(self, folder: &str) -> bool {
        self.paths.iter().any(|path| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
    }

    pub(super) fn has_unit(self, unit: &str) -> bool {
        ["/etc", "/usr/local/lib", "/usr/lib", "/lib"]
            .iter()
            .any(|at| self.has_path(&format!("{at}/systemd/system/{unit}")))
    }

    pub(super) fn starts_at_boot(self, unit: &str) -> bool {
        self.paths.iter().any(|path| path.ends_with(&format!(".wants/{unit}")))
    }

    pub(super) fn has_file(self, file: &File) -> bool {
        self.own_files.get(&file.path) == Some(&sha256(&file.content))
    }

    pub(super) fn has_image(self, name: &str) -> bool {
        self.images.contains(name)
    }
}
