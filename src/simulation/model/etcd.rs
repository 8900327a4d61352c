//! etcd's membership and quorum. Unlike the real one, it accepts a removal that costs the quorum.

use super::kubernetes::Store;
use super::{Event, FIRST_WORKER, Host, World};

/// What a host's data folder belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Data {
    pub(crate) cluster: u64,
    pub(crate) member: u64,
    /// The latest minor of etcd that has run on it.
    pub(crate) minor: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) id: u64,
    pub(crate) host: Host,
    pub(crate) learner: bool,
    /// It has a name only then.
    pub(crate) started: bool,
}

#[derive(Clone)]
pub(crate) struct Etcd {
    pub(crate) members: Vec<Member>,
    /// 0 without a quorum.
    pub(crate) leader: u64,
    pub(crate) store: Store,
}

impl World {
    /// Makes a cluster of one, with its data on the host.
    pub(crate) fn found(&mut self, host: Host, store: Store) {
        let (cluster, member) = (self.new_id(), self.new_id());
        let members = vec![Member { id: member, host, learner: false, started: true }];
        self.clusters.insert(cluster, Etcd { members, leader: 0, store });
        self.machines[host].data = Some(Data { cluster, member, minor: 0 });
    }

    /// What a starting etcd does with its data folder. One that is no longer a member exits.
    pub(super) fn open_data(&mut self, host: Host) {
        let Some(process) = &self.machines[host].running.etcd else { return };
        let (joins_as, minor, is_up) =
            (process.manifest.joins_as, process.manifest.version.minor, process.up_at <= self.now);
        match (self.machines[host].data, joins_as) {
            (None, None) => {
                self.events.push(Event::Founded(host));
                self.found(host, Store::default());
            }
            (None, Some(id)) => {
                for (cluster, etcd) in &mut self.clusters {
                    if let Some(member) = etcd.members.iter_mut().find(|member| member.id == id && !member.started) {
                        member.started = true;
                        self.machines[host].data = Some(Data { cluster: *cluster, member: id, minor: 0 });
                    }
                }
            }
            (Some(_), _) => {}
        }
        let is_member = self.member_on(host).is_some();
        let machine = &mut self.machines[host];
        match machine.data.as_mut().filter(|_| is_member) {
            Some(data) if minor < data.minor => {
                self.events.push(Event::Lowered(host, "etcd"));
                machine.running.etcd = None;
            }
            Some(data) if is_up => data.minor = minor,
            Some(_) => {}
            None => machine.running.etcd = None,
        }
    }

    pub(crate) fn etcd_of(&self, host: Host) -> Option<&Etcd> {
        self.clusters.get(&self.machines[host].data?.cluster)
    }

    /// The member whose data the host has.
    pub(crate) fn member_on(&self, host: Host) -> Option<&Member> {
        let id = self.machines[host].data?.member;
        self.etcd_of(host)?.members.iter().find(|member| member.id == id)
    }

    pub(crate) fn etcd_listens(&self, host: Host) -> bool {
        self.machines[host].running.etcd.as_ref().is_some_and(|process| process.up_at <= self.now)
    }

    /// It runs, and exchanges messages with the others.
    pub(crate) fn takes_part(&self, etcd: &Etcd, member: &Member) -> bool {
        let machine = &self.machines[member.host];
        let mut voters = etcd.members.iter().filter(|member| !member.learner);
        self.etcd_listens(member.host)
            && machine.data.is_some_and(|data| data.member == member.id)
            && machine.stalls == 0
            && if member.learner {
                machine.peer_cuts == 0 && voters.any(|voter| self.machines[voter.host].peer_cuts == 0)
            } else {
                machine.peer_cuts == 0 || voters.count() == 1
            }
    }

    /// The host's member votes, and has a leader.
    pub(crate) fn reads_etcd(&self, host: Host) -> bool {
        let found = self.etcd_of(host).zip(self.member_on(host));
        found.is_some_and(|(etcd, member)| etcd.leader != 0 && !member.learner && self.takes_part(etcd, member))
    }

    pub(crate) fn has_quorum(&self) -> bool {
        (0..FIRST_WORKER).any(|host| self.reads_etcd(host))
    }

    /// No cluster has the data of a majority of its voters, so none can ever have a quorum again.
    pub(crate) fn has_lost_its_voters(&self) -> bool {
        self.clusters.values().all(|etcd| {
            let voters = etcd.members.iter().filter(|member| !member.learner);
            let has_data = |member: &&Member| self.machines[member.host].data.is_some_and(|it| it.member == member.id);
            voters.clone().filter(has_data).count() <= voters.count() / 2
        })
    }

    pub(super) fn elect(&mut self) {
        let leader = |etcd: &Etcd| {
            let voters = etcd.members.iter().filter(|member| !member.learner);
            let present = voters.clone().filter(|member| self.takes_part(etcd, member)).map(|member| member.id);
            let has_quorum = present.clone().count() > voters.count() / 2;
            present.min_by_key(|id| *id != etcd.leader).filter(|_| has_quorum).unwrap_or(0)
        };
        let leaders: Vec<u64> = self.clusters.values().map(leader).collect();
        self.clusters.values_mut().zip(leaders).for_each(|(etcd, leader)| etcd.leader = leader);
    }

    /// The cluster as the host's member may change it.
    pub(crate) fn etcd_through(&mut self, host: Host) -> Option<&mut Etcd> {
        let data = self.machines[host].data.filter(|_| self.reads_etcd(host))?;
        self.clusters.get_mut(&data.cluster)
    }
}
