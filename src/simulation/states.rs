//! The states that a host goes through in the model. A scenario on the lab checks that real hosts stay within them.

use std::collections::BTreeSet;

use super::model::{FIRST_WORKER, World};

pub(super) const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rig/model-states.txt");
const WORDS: [&str; 12] = [
    "control-plane",
    "marked",
    "configured",
    "credentials",
    "etcd-data",
    "learner",
    "voter",
    "node",
    "init",
    "join",
    "update",
    "restore",
];

/// One bit for each of the words.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seen(u16);

impl std::fmt::Display for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = WORDS.iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1).map(|(_, word)| *word);
        let role = (self.0 & 1 == 0).then_some("worker");
        f.write_str(&role.into_iter().chain(words).collect::<Vec<_>>().join(" "))
    }
}

/// With no API server to ask, no host has a member or a Node.
pub(super) fn note(world: &World, seen: &mut BTreeSet<Seen>) {
    let etcd = (0..FIRST_WORKER).find(|host| world.api_is_ready(*host)).and_then(|host| world.etcd_of(host));
    for (host, machine) in world.machines.iter().enumerate() {
        let member = etcd.and_then(|etcd| etcd.members.iter().find(|member| member.host == host));
        let has = |path: &str| machine.files.contains_key(path);
        let bits = [
            host < FIRST_WORKER,
            has("/var/lib/keelson/mark.json"),
            machine.is_configured(),
            machine.kubelet.credentials,
            machine.data.is_some(),
            member.is_some_and(|member| member.learner),
            member.is_some_and(|member| !member.learner),
            etcd.is_some_and(|etcd| etcd.store.nodes.contains_key(&host)),
            has("/var/lib/keelson/owed/init"),
            has("/var/lib/keelson/owed/join"),
            has("/var/lib/keelson/owed/update"),
            has("/var/lib/keelson/owed/restore"),
        ];
        seen.insert(Seen(bits.iter().rfold(0, |all, bit| all << 1 | u16::from(*bit))));
    }
}
