//! Reads what facts-prepare.sh printed.

use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use crate::artifacts::Arch;
use crate::encoding::sha256;
use crate::error::{Error, Result};
use crate::host::facts::HostFacts;
use crate::ssh::File;

#[derive(Clone, Copy)]
pub(super) struct Seen<'a>(pub(super) &'a HostFacts);

/// Without what a distribution or a vendor adds to it.
pub(super) fn release(version: &Version) -> Version {
    Version::new(version.major, version.minor, version.patch)
}

impl<'a> Seen<'a> {
    /// The rest of the line that starts with these words.
    fn after(self, words: &str) -> Option<&'a str> {
        self.0.sections.lines("prepare").find_map(|line| line.strip_prefix(words)?.strip_prefix(' '))
    }

    pub(super) fn text(self, section: &str) -> Option<&'a str> {
        self.0.sections.get(section)
    }

    pub(super) fn lines(self, section: &str) -> std::str::Lines<'a> {
        self.0.sections.lines(section)
    }

    /// amd64 for a host that was not asked.
    pub(super) fn arch(self) -> Result<Arch> {
        self.after("machine").map_or(Ok(Arch::Amd64), |machine| {
            Arch::of_machine(machine).ok_or_else(|| {
                Error::refused(format!("Keelson has no programs for {machine}"))
                    .with_cause("os-unsupported", "it installs only on amd64 and arm64")
                    .with_fix("install containerd, runc, the CNI plugins and Kubernetes there yourself")
            })
        })
    }

    pub(super) fn has_systemd(self) -> bool {
        self.after("init").is_some()
    }

    /// Where it is on the PATH.
    pub(super) fn program(self, name: &str) -> Option<&'a str> {
        self.after(&format!("program {name}"))
    }

    pub(super) fn version(self, program: &str) -> Option<Version> {
        static NUMBERS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+\.\d+\.\d+").expect("the pattern is valid"));
        NUMBERS.find(self.0.version_line(program)?)?.as_str().parse().ok()
    }

    pub(super) fn sysctl(self, key: &str) -> Option<&'a str> {
        self.after(&format!("sysctl {key}"))
    }

    pub(super) fn has_path(self, path: &str) -> bool {
        self.0.sections.has_line("prepare", &format!("path {path}"))
    }

    pub(super) fn has_unit(self, unit: &str) -> bool {
        ["/etc", "/usr/local/lib", "/usr/lib", "/lib"]
            .iter()
            .any(|at| self.has_path(&format!("{at}/systemd/system/{unit}")))
    }

    pub(super) fn starts_at_boot(self, unit: &str) -> bool {
        self.lines("prepare").any(|line| line.ends_with(&format!(".wants/{unit}")))
    }

    /// The registry, proxy and firewall files that Keelson wrote: each one's checksum and path.
    pub(super) fn own_files(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.lines("own-files").filter_map(|line| line.split_once("  "))
    }

    pub(super) fn has_file(self, file: &File) -> bool {
        self.own_files().any(|(sum, path)| path == file.path && sum == sha256(&file.content))
    }

    pub(super) fn has_image(self, name: &str) -> bool {
        self.0.sections.has_line("images", name)
    }
}
