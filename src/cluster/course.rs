//! Decides what is to become of each node, or refuses. This is where the safety rules are applied to the facts.

use super::layout::KUBELET_CONFIG;
use super::node::{Course, Node, Role, Standing};
use super::records::{Owed, Part};
use super::update;
use super::world::{Phase, World};
use crate::error::{Error, Kind, Result};
use crate::inventory::Hairpin;

const RESTORE: &str = "restore a backup with `keelson etcd restore`, or start over with `keelson reset`";

/// All of the errors as one refusal.
pub(crate) fn refuse_all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
    const SHOWN: usize = 10;
    let mut errors = errors.into_iter();
    let Some(first) = errors.next() else { return Ok(()) };
    let kind = if first.kind == Kind::Usage { Kind::Usage } else { Kind::Refused };
    let others: Vec<String> = errors.by_ref().take(SHOWN).map(|error| format!("also: {error}")).collect();
    let more = Some(errors.count()).filter(|count| *count > 0).map(|count| format!("and {count} more"));
    Err(others.into_iter().chain(more).fold(first, Error::with_seen).with_kind(kind))
}

pub(super) fn names<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
    let names: Vec<&str> = nodes.map(|node| node.name.as_str()).collect();
    match names.len() {
        0 => None,
        1..=8 => Some(names.join(", ")),
        count => Some(format!("{} and {} more", names[..8].join(", "), count - 8)),
    }
}

impl World {
    /// Refuses hosts that are another's, that cannot be logged in to, or that Keelson has not been told to adopt.
    pub(crate) fn admit_hosts(&self) -> Result<()> {
        let present = || self.nodes.iter().filter(|node| !node.absent);
        refuse_all(present().filter_map(|node| match &node.standing {
            Standing::Foreign(error) => Some(error.clone()),
            _ => node.trouble.clone().filter(|error| !error.is_unreachable()),
        }))?;
        let mut machines = std::collections::HashMap::new();
        refuse_all(present().filter(|node| node.seen.is_some() && node.role != Role::Balancer).filter_map(|node| {
            let address = node.addresses.first()?;
            let other = machines.insert(address, &node.name)?;
            let error = Error::refused(format!("{other} and {} both have the address {address}", node.name));
            Some(error.with_fix("check each one's `host`: they may be the same machine"))
        }))?;
        let unmarked =
            self.nodes.iter().filter(|node| node.is_usable() && !node.is_marked() && node.facts().has_cluster_state());
        match names(unmarked.filter(|_| !self.intent.adopt)) {
            Some(hosts) => Err(Error::refused(format!("{hosts}: part of a cluster that Keelson did not build"))
                .with_cause("leftover-state", "kubeadm has run on these hosts, and they have no mark")
                .with_fix("to manage that cluster, add --adopt. To be rid of it, run `kubeadm reset` on each host")),
            None => Ok(()),
        }
    }

    /// Sets each node's course for `apply`.
    pub(crate) fn decide(&mut self) -> Result<()> {
        self.admit_hosts()?;
        self.refuse_half_restore()?;
        refuse_all(self.ambiguity.clone())?;
        refuse_all(self.control_plane().filter(|node| !node.absent).filter_map(|node| self.moved_data(node)))?;
        match self.phase {
            Phase::Fresh => self.decide_init()?,
            Phase::Dark => return self.decide_recovery(),
            Phase::Running => self.decide_changes()?,
        }
        self.count_courses();
        self.admit_encryption()?;
        self.admit_pod_network()?;
        update::decide(self)?;
        refuse_all(super::bridge::split_segment(self))?;
        self.admit_balancers()
    }

    /// A restore by hand often points etcd at a new folder. Making its manifest anew would point it back at the old.
    fn moved_data(&self, node: &Node) -> Option<Error> {
        let expected = super::observe::etcd_data_dir(&self.current);
        let mut folders = node.facts().sections.lines("etcd-folders");
        let other = folders.find(|folder| std::path::Path::new(folder) != std::path::Path::new(expected))?;
        let error = Error::refused(format!("etcd on {} keeps its data in {other}, not in {expected}", node.name));
        Some(error.with_fix(format!("stop that etcd, move {other} to {expected}, and correct its manifest")))
    }

    pub(crate) fn refuse_half_restore(&self) -> Result<()> {
        match names(self.control_plane().filter(|node| node.is_usable() && node.owes(Owed::Restore))) {
            Some(hosts) => Err(Error::refused(format!("an etcd restore is half done on {hosts}"))
                .with_fix("finish it with `keelson resume`, or run the same `keelson etcd restore` again")),
            None => Ok(()),
        }
    }

    pub(crate) fn count_courses(&mut self) {
        self.totals.entering = self.nodes.iter().filter(|node| node.is_entering()).count();
        self.totals.registering = self.nodes.iter().filter(|node| node.is_registering(self.phase)).count();
        self.totals.leaving = self.nodes.iter().filter(|node| node.course == Course::Leave).count();
    }

    fn decide_init(&mut self) -> Result<()> {
        let silent = self.control_plane().filter(|node| !node.is_usable());
        if let Some(error) = silent.filter_map(|node| node.trouble.clone()).next() {
            return Err(Error::refused("no host that answers holds a cluster, and a control-plane host that does not answer might")
                .with_seen(error)
                .with_fix("a cluster is created only when every control-plane host answers: bring it up, or take it out of the inventory"));
        }
        let candidates = (0..self.control_plane().count()).filter(|index| !self.nodes[*index].absent);
        let rank = |node: &Node| {
            (node.standing != Standing::HalfInitialised, !node.owes(Owed::Init), node.facts().ca_hash != self.ca_hash)
        };
        let first = candidates.min_by_key(|index| rank(&self.nodes[*index])).unwrap_or_default();
        let shows_cluster = |(index, node): &(usize, &Node)| {
            node.is_usable()
                && node.facts().has_cluster_state()
                && !(*index == first && node.standing == Standing::HalfInitialised)
        };
        if let Some(hosts) = names(self.nodes.iter().enumerate().filter(shows_cluster).map(|(_, node)| node)) {
            return Err(Error::refused(format!("{hosts}: still part of a cluster whose control plane is gone"))
                .with_cause(
                    "leftover-state",
                    "no control-plane host holds etcd's data, and a new cluster would orphan these nodes",
                )
                .with_fix(RESTORE));
        }
        let other_ca = |node: &&Node| {
            !node.absent && !node.is_marked() && node.facts().ca_hash.is_some() && node.facts().ca_hash != self.ca_hash
        };
        if let Some(hosts) = names(self.control_plane().filter(other_ca)) {
            return Err(Error::refused(format!(
                "{hosts}: /etc/kubernetes/pki has another CA than {} has",
                self.nodes[first].name
            ))
            .with_fix("remove the CA that the cluster should not use"));
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.course = match node.role {
                _ if node.absent || !node.is_usable() => Course::Skip,
                _ if index == first => Course::Init,
                Role::Balancer => Course::Stay,
                _ => Course::Join,
            };
        }
        Ok(())
    }

    /// With no quorum or no API, the only thing to do is to start what is there.
    fn decide_recovery(&mut self) -> Result<()> {
        let known = self.etcd.is_some();
        let can_vote = |node: &Node| {
            node.is_usable()
                && node.facts().has_etcd_data()
                && node.etcd_member.as_ref().map_or(!known, |member| !member.learner)
        };
        if let Some(etcd) = self.etcd.as_ref().filter(|etcd| !etcd.quorum) {
            let (voters, left) = (etcd.voters().count(), self.control_plane().filter(|node| can_vote(node)).count());
            if left <= voters / 2 {
                return Err(Error::refused(format!(
                    "etcd has no quorum: the data of {left} of its {voters} voters can be reached"
                ))
                .with_cause("etcd-no-quorum", "without a majority, no member can be added or removed")
                .with_fix(format!("bring the other control-plane hosts back. If they are gone for good, {RESTORE}")));
            }
        }
        for node in &mut self.nodes {
            node.course = if node.is_control_plane() && can_vote(node) { Course::Finish } else { Course::Skip };
        }
        refuse_all(
            self.control_plane()
                .filter(|node| node.is_active())
                .filter_map(|node| node.protects(self.broken_manifests(node))),
        )
    }

    fn decide_changes(&mut self) -> Result<()> {
        refuse_all(self.current.conflicts(&self.inventory, &self.desired).into_iter().map(|(key, wanted, actual)| {
            match actual.as_str() {
                "" => Error::refused(format!("the cluster has no {key}"))
                    .with_cause("no-control-plane-endpoint", "it was created without one"),
                _ => Error::refused(format!(
                    "{key} cannot change: the cluster has {actual}, and the inventory has {wanted}"
                ))
                .with_fix(format!("set {key} to {actual}; another value needs a new cluster")),
            }
        }))?;
        refuse_all(self.nodes.iter().filter(|node| !node.absent && node.is_usable()).filter_map(contradiction))?;
        refuse_all(self.nodes.iter().filter(|node| !node.absent).filter_map(|node| self.misnamed(node)))?;
        refuse_all(self.api.as_ref().and_then(|api| api.unadoptable.clone()))?;
        let renamed: Vec<String> = self.nodes.iter().filter_map(|node| node.former_name().map(str::to_owned)).collect();
        for node in &mut self.nodes {
            let balanced = self.pools.iter().any(|pool| pool.is_managed() && pool.departed.contains_key(&node.name));
            (node.course, node.stale) =
                if node.absent { course_out(node, balanced, renamed.contains(&node.name)) } else { course_in(node) };
        }
        self.decide_wipes();
        self.admit_membership()
    }

    /// A host that is being adopted under another name than its Node's would pass for a failed join, and be wiped.
    fn misnamed(&self, node: &Node) -> Option<Error> {
        if node.is_marked() || node.object.is_some() || !node.facts().has_cluster_state() {
            return None;
        }
        let mut objects = self.api.as_ref()?.nodes.values();
        let known = &objects.find(|it| it.addresses.iter().any(|address| node.facts().has_address(*address)))?.name;
        let error = Error::refused(format!("the host of {} is in the cluster as {known}", node.name));
        Some(error.with_fix(format!("call it {known} in the inventory")))
    }

    /// Plays the membership changes through, in the order of the playbook.
    pub(super) fn admit_membership(&self) -> Result<()> {
        let Some(etcd) = &self.etcd else { return Ok(()) };
        let owner =
            |id: u64| self.nodes.iter().find(|node| node.etcd_member.as_ref().is_some_and(|member| member.id == id));
        let mut members: Vec<(bool, Option<&Node>, _)> = Vec::new();
        for member in etcd.members.iter().filter(|member| owner(member.id).is_none_or(|node| !node.stale)) {
            let revived = owner(member.id).is_some_and(|node| node.course == Course::Finish);
            members.push(((member.healthy || revived) && !member.learner, owner(member.id), member));
        }
        let joiners = self.control_plane().filter(|node| node.course == Course::Join).count();
        if let Some((_, _, member)) = members.iter().find(|(sound, ..)| !sound).filter(|_| joiners > 0) {
            let name = if member.name.is_empty() { "its node" } else { &member.name };
            return Err(Error::refused(format!(
                "no control-plane node can join while {member} {}",
                member.condition()
            ))
            .with_cause("etcd-stale-member", "etcd admits a member only when all of its members are healthy")
            .with_fix(format!("bring {name} back, or list it with `state: absent`")));
        }
        let keeps_quorum = |leaving_gone: bool, joined: usize| {
            let stays = |node: &Option<&Node>| !leaving_gone || node.is_none_or(|node| node.course != Course::Leave);
            let voters: Vec<bool> =
                members.iter().filter(|(_, node, member)| !member.learner && stays(node)).map(|it| it.0).collect();
            voters.iter().filter(|sound| **sound).count() + joined > (voters.len() + joined) / 2
        };
        if keeps_quorum(false, 0) && keeps_quorum(true, joiners) {
            return Ok(());
        }
        Err(Error::refused("removing those control-plane nodes would cost etcd its quorum")
            .with_seen(etcd.summary())
            .with_fix("first bring back or remove the members that are not healthy, or add a node on another host"))
    }

    /// No step could finish while an alarm makes etcd refuse every write.
    pub(crate) fn admit_writes(&self) -> Result<()> {
        refuse_all(self.etcd.iter().flat_map(|etcd| etcd.alarms.iter().map(|alarm| alarm.refusal(etcd))))
    }

    /// A node that cannot be told among the members would pass for a stranger.
    pub(crate) fn admit_pruning(&self) -> Result<()> {
        let nameless = self.control_plane().filter(|node| self.intent.prune && !node.absent && node.seen.is_none());
        let hidden = nameless
            .filter(|node| self.pools.iter().any(|pool| pool.members.is_some() && pool.member(&node.name).is_none()));
        refuse_all(hidden.filter_map(|node| node.address().err()).map(|error| error.within("cannot prune")))
    }

    pub(crate) fn admit_balancers(&self) -> Result<()> {
        self.admit_pruning()?;
        let changing = |node: &Node| {
            !matches!(node.course, Course::Skip | Course::Stay)
                || node.control_plane_update.is_some()
                || node.kubelet_update.is_some()
        };
        if !self.control_plane().any(changing) {
            return Ok(());
        }
        // One HAProxy of several may be away.
        let has_twin = |entry: usize| self.pools.iter().any(|pool| pool.entry == entry && pool.trouble.is_none());
        refuse_all(self.pools.iter().filter_map(|pool| {
            pool.trouble.clone().filter(|error| !(error.is_unreachable() && has_twin(pool.entry)))
        }))?;
        let dropping = self.pools.iter().find(|pool| pool.hairpin() == Hairpin::Drop);
        match dropping.filter(|_| !self.redirects_to_self() && self.control_plane().any(Node::is_entering)) {
            Some(pool) => {
                let setting = pool
                    .inspection
                    .hairpin_setting
                    .as_ref()
                    .map(|setting| format!(", or turn off {setting}"))
                    .unwrap_or_default();
                Err(Error::refused(format!("a member's own connections through {} would keep failing", pool.label))
                    .with_cause("lb-hairpin", "the balancer loses a connection that it sends back to its sender")
                    .with_fix(format!("set `selfRedirect: true` under loadBalancer{setting}")))
            }
            None => Ok(()),
        }
    }
}

/// Where the inventory and the cluster disagree about which machine a node is, or what it is for.
fn contradiction(node: &Node) -> Option<Error> {
    let (name, facts) = (&node.name, node.facts());
    let replace = "remove the node with `state: absent` and apply, then list it again";
    let duplicate = |what: String| {
        Error::refused(format!("{name} is running on another machine"))
            .with_cause("duplicate-node-name", "two hosts would have one name")
            .with_seen(what)
            .with_fix("check its `host`. To replace the machine, give the new one another name and mark this one `state: absent`")
    };
    let was_control_plane =
        node.applied(Part::ControlPlane).is_some() || node.object.as_ref().is_some_and(|it| it.is_control_plane());
    let was_worker = !was_control_plane && node.applied(Part::Kubelet).is_some() && node.former_name().is_none();
    if (node.role == Role::Worker && node.etcd_member.is_some()) || (node.is_control_plane() && was_worker) {
        return Some(Error::refused(format!("{name} cannot change its role in place")).with_fix(replace));
    }
    if node.standing == Standing::HalfInitialised {
        return Some(
            Error::refused(format!("{name} has begun a cluster of its own beside the one that runs"))
                .with_fix(format!("wipe it: keelson reset --node {name}")),
        );
    }
    let known = node.etcd_member.as_ref().and_then(|member| member.address).into_iter();
    let known: Vec<_> = known.chain(node.object.iter().flat_map(|object| object.addresses.iter().copied())).collect();
    let moved = !known.is_empty() && !known.iter().any(|address| node.addresses.contains(address));
    if node.standing == Standing::Member && moved {
        return Some(
            Error::refused(format!("{name} is in the cluster as {}, and its address cannot change", known[0]))
                .with_fix(format!("set its `address` to {}; or {replace}", known[0])),
        );
    }
    if let Some(member) =
        node.etcd_member.as_ref().filter(|member| member.alive && !member.learner && !facts.has_etcd_data())
    {
        return Some(duplicate(format!("{member} answers, and this host has no etcd data")));
    }
    let reporting = node.object.as_ref().is_some_and(|object| !object.lost);
    (reporting && moved && node.etcd_member.is_none())
        .then(|| duplicate(format!("the Node {name} still reports from {}", known[0])))
}

pub(super) fn course_in(node: &Node) -> (Course, bool) {
    let facts = node.facts();
    let votes = node.etcd_member.as_ref().is_some_and(|member| !member.learner) && facts.has_etcd_data();
    let reporting = node.object.as_ref().is_none_or(|object| !object.lost);
    let running = facts.runs("kubelet.service") && reporting && (node.api_ready || !node.is_control_plane());
    let join = facts.records.owed.get(&Owed::Join);
    let had_joined = (node.applied(Part::Kubelet).is_some()
        || join.is_none_or(|debt| debt.items == [Owed::REGISTERING]))
        && facts.checksum(KUBELET_CONFIG).is_some();
    match node.standing {
        Standing::Unreachable | Standing::Foreign(_) => (Course::Skip, false),
        _ if node.role == Role::Balancer => (Course::Stay, false),
        Standing::Member if running && !facts.kubelet_certificate_expired() => (Course::Stay, false),
        Standing::Member => (Course::Finish, false),
        _ if node.former_name().is_some() => (Course::Join, true),
        _ if node.is_control_plane() && votes => (Course::Finish, false),
        _ if !node.is_control_plane() && (node.object.is_some() || had_joined) && facts.has_kubelet_credentials() => {
            (Course::Finish, false)
        }
        _ => (Course::Join, facts.has_cluster_state() || node.etcd_member.is_some() || node.object.is_some()),
    }
}

/// A sound node leaves after its successor has joined. A dead member blocks joins, so it goes first.
fn course_out(node: &Node, balanced: bool, renamed: bool) -> (Course, bool) {
    let on_host = node.is_usable() && (node.is_marked() || node.facts().has_cluster_state());
    if !(on_host || balanced || node.etcd_member.is_some() || node.object.is_some()) {
        return (Course::Skip, false);
    }
    (Course::Leave, renamed || node.etcd_member.as_ref().is_some_and(|member| !member.healthy))
}
