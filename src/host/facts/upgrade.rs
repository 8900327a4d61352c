//! What only an upgrade asks of a host, in a round trip of its own, so that no other plan waits for it.

use std::collections::BTreeMap;

use super::{Sections, scripts};
use crate::error::Result;
use crate::ssh::Host;

/// What could not be read is `None`, or has no entry. A flag may hold a password, so there is no `Debug`.
#[derive(Clone)]
pub(crate) struct UpgradeFacts {
    pub(crate) has_cgroup_v2: Option<bool>,
    /// The one that holds each folder that was asked about.
    pub(crate) disks: BTreeMap<String, Disk>,
    /// In bytes. A snapshot is a copy of that file.
    pub(crate) etcd_database: Option<u64>,
    /// The names and values in the host's own `KUBELET_EXTRA_ARGS`, which outrank kubeadm's.
    pub(crate) kubelet_flags: Vec<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Disk {
    /// Its device and size. Bind mounts and subvolumes share their space, and have other mount points.
    pub(crate) identity: (String, u64),
    pub(crate) mount: String,
    /// In bytes.
    pub(crate) free: u64,
}

impl Disk {
    /// Reads a line of `df -Pk`, whose first and last columns may have spaces.
    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let share = words.iter().position(|word| word.ends_with('%'))?;
        let [device @ .., size, _, free] = &words[..share] else { return None };
        Some(Self {
            identity: (device.join(" "), size.parse().ok()?),
            mount: words[share + 1..].join(" "),
            free: u64::try_from(free.parse::<i64>().ok()?).unwrap_or(0).saturating_mul(1024),
        })
    }
}

fn flags(line: &str) -> Vec<(String, String)> {
    let words = line.split_once('=').map_or("", |(_, words)| words).split_whitespace();
    let flags = words.filter_map(|word| word.trim_matches(['"', '\'']).strip_prefix("--"));
    let pairs = flags.map(|flag| flag.split_once('=').unwrap_or((flag, "true")));
    pairs.map(|(name, value)| (name.replace('_', "-"), value.to_owned())).collect()
}

impl UpgradeFacts {
    pub(crate) async fn gather(host: &Host, folders: Vec<&str>, etcd_data: &str) -> Result<Self> {
        Ok(Self::parse(&host.ok(scripts::UpgradeFacts { folders, etcd_data }.command()).await?))
    }

    pub(crate) fn parse(output: &str) -> Self {
        let sections = Sections::parse(output);
        let disks = sections.below("space ").filter_map(|(folder, line)| Some((folder.to_owned(), Disk::parse(line)?)));
        Self {
            has_cgroup_v2: sections.lines("cgroups").find(|kind| !kind.is_empty()).map(|kind| kind == "cgroup2fs"),
            disks: disks.collect(),
            etcd_database: sections.lines("database").next().and_then(|size| size.parse().ok()),
            kubelet_flags: sections.lines("kubelet-arguments").last().map(flags).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_measures_a_folder_that_does_not_exist_yet() {
        let data = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(data.path().join("member/snap")).unwrap();
        std::fs::write(data.path().join("member/snap/db"), [0; 123]).unwrap();
        let script = format!("folders=(\"$1\" \"$1/not yet/there\") etcd_data=$1\n{}", scripts::UpgradeFacts::TEXT);
        let output = std::process::Command::new("bash").args(["-c", &script, "-"]).arg(data.path()).output().unwrap();
        let facts = UpgradeFacts::parse(&String::from_utf8(output.stdout).unwrap());
        let [existing, missing] = Vec::from_iter(facts.disks.values())[..] else { panic!("not two disks") };
        assert!(output.status.success() && existing.free > 0 && existing.identity == missing.identity);
        assert_eq!(facts.etcd_database, Some(123));
    }
}
