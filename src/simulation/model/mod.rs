//! A small model of hosts, etcd, the Kubernetes API and a balancer. It knows nothing of Keelson's rules.

pub(super) mod etcd;
pub(super) mod kubernetes;
pub(super) mod machine;
pub(super) mod pki;
pub(super) mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use self::etcd::Etcd;
use self::kubernetes::Store;
use self::machine::Machine;

pub(super) const ENDPOINT: &str = "192.0.2.10";
/// The control plane's hosts come first, and then the workers'.
pub(super) const HOSTS: [&str; 9] = ["cp1", "cp2", "cp3", "cp4", "cp5", "cp6", "w1", "w2", "w3"];
pub(super) const FIRST_WORKER: usize = 6;

/// An index into [`HOSTS`].
pub(super) type Host = usize;

pub(super) fn address(host: Host) -> String {
    format!("192.0.2.{}", 11 + host)
}

pub(super) fn host_at(address: &str) -> Option<Host> {
    address.strip_prefix("192.0.2.")?.parse::<usize>().ok()?.checked_sub(11)
}

pub(super) fn host_named(name: &str) -> Option<Host> {
    HOSTS.iter().position(|other| *other == name)
}

/// Something that a rule may object to.
#[derive(Clone, Debug)]
pub(super) enum Event {
    /// The host's etcd started a cluster of its own.
    Founded(Host),
    /// It lost etcd's data while its member was listed.
    MemberWiped(Host),
    Wiped {
        host: Host,
        ran_pods: bool,
    },
    MemberRemoved(Host),
    NodeDeleted(Host),
    EmptyDirLost,
    /// The program was given an earlier version than it had.
    Lowered(Host, &'static str),
    Enabled(Host),
    /// An edit to a ConfigMap of kubeadm's was overwritten.
    EditUndone,
}

#[derive(Clone)]
pub(super) struct World {
    pub(super) now: Duration,
    pub(super) machines: Vec<Machine>,
    /// By cluster id.
    pub(super) clusters: BTreeMap<u64, Etcd>,
    /// Its members, and whether each is enabled. Like the lab's, it checks only the port.
    pub(super) balancer: BTreeMap<Host, bool>,
    /// What each snapshot holds. A snapshot's file has only its index.
    pub(super) snapshots: Vec<Store>,
    pub(super) events: Vec<Event>,
    /// When something is next to happen by itself.
    pub(super) timers: Vec<Duration>,
    last_id: u64,
}

impl World {
    pub(super) fn blank(control_plane: usize) -> Self {
        Self {
            now: Duration::ZERO,
            machines: (0..HOSTS.len()).map(Machine::blank).collect(),
            clusters: BTreeMap::new(),
            balancer: (0..control_plane).map(|host| (host, true)).collect(),
            snapshots: Vec::new(),
            events: Vec::new(),
            timers: Vec::new(),
            last_id: 0,
        }
    }

    pub(super) fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Lets kubelets, etcd and the controllers act on what has changed.
    pub(super) fn settle(&mut self) {
        for host in 0..HOSTS.len() {
            self.sync_pods(host);
        }
        self.elect();
        self.run_controllers();
    }

    pub(super) fn api_listens(&self, host: Host) -> bool {
        self.machines[host].running.api.as_ref().is_some_and(|process| process.up_at <= self.now)
    }

    pub(super) fn api_is_ready(&self, host: Host) -> bool {
        self.api_listens(host) && self.reads_etcd(host)
    }

    /// The ready API server to which the balancer sends a connection, if it has one.
    pub(super) fn behind_endpoint(&self) -> Option<Host> {
        self.balancer.iter().find(|(host, enabled)| **enabled && self.api_is_ready(**host)).map(|(host, _)| *host)
    }

    /// The objects, as the host's API server reads and writes them.
    pub(super) fn store(&mut self, host: Host) -> Option<&mut Store> {
        let data = self.machines[host].data.filter(|_| self.api_is_ready(host))?;
        self.clusters.get_mut(&data.cluster).map(|etcd| &mut etcd.store)
    }

    /// The objects, as `kubectl` finds them through any API server.
    pub(super) fn any_store(&mut self) -> Option<&mut Store> {
        self.store((0..FIRST_WORKER).find(|host| self.api_is_ready(*host))?)
    }
}
