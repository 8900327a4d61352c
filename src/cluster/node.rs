//! One host: what the inventory says of it, what was seen there, and what is to become of it.

use std::net::IpAddr;
use std::sync::LazyLock;

use super::etcd::Member;
use super::file_edits::EditedFile;
use super::host::HostFacts;
use super::objects::NodeObject;
use super::records::{Applied, Owed, Part};
use super::update::Update;
use super::world::Phase;
use crate::balancer::Target;
use crate::error::{Error, Result};
use crate::inventory::{self, Driver, Inventory, State};
use crate::sealed::Sealed;
use crate::ssh::{Dialer, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    ControlPlane,
    Worker,
    /// A host that only runs the built-in balancer.
    Balancer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Unreachable,
    /// It belongs to something else, and is never changed.
    Foreign(Error),
    Blank,
    HalfInitialised,
    HalfJoined,
    Member,
}

impl Standing {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::Foreign(_) => "foreign",
            Self::Blank => "blank",
            Self::HalfInitialised => "half-initialised",
            Self::HalfJoined => "half-joined",
            Self::Member => "member",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Course {
    /// Nothing is done to it or about it.
    Skip,
    Stay,
    Init,
    Join,
    /// It is in too far to be wiped, or has only stopped: it is repaired forward.
    Finish,
    Leave,
}

pub(crate) struct Node {
    pub(crate) name: String,
    /// What SSH dials.
    pub(crate) host: String,
    pub(crate) role: Role,
    pub(crate) absent: bool,
    pub(crate) runs_balancer: bool,
    /// `None` for a host that is only a balancer.
    pub(crate) config: Option<Sealed<inventory::Node>>,
    pub(crate) ssh: Host,

    /// `None` if the host was not asked, did not answer, or is no longer this node's.
    pub(crate) seen: Option<HostFacts>,
    /// Why the host could not be asked, or why it has no address.
    pub(crate) trouble: Option<Error>,
    /// One for each family, the primary first.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) api_ready: bool,
    /// What its API server says of itself.
    pub(crate) server_version: Option<semver::Version>,
    pub(crate) edited_files: Vec<EditedFile>,
    pub(crate) etcd_member: Option<Member>,
    pub(crate) object: Option<NodeObject>,
    pub(crate) standing: Standing,
    /// `lb drain` keeps it out of rotation.
    pub(crate) held: bool,

    pub(crate) course: Course,
    /// What is left of it in the cluster or on the host must go before any node joins.
    pub(crate) stale: bool,
    /// It still runs pods and must be wiped, which waits for a later plan because of `maxUnavailable`.
    pub(crate) waits_for_wipe: bool,
    pub(crate) control_plane_update: Option<Update>,
    pub(crate) kubelet_update: Option<Update>,
}

impl Node {
    /// Control-plane nodes first, then workers, then hosts that are only balancers. Dials nothing.
    pub(crate) fn all(inventory: &Inventory, dialer: &Dialer) -> Vec<Self> {
        let listed = |role: Role| {
            move |config: &inventory::Node| {
                let ssh = dialer.host(&config.name, &config.host, &config.ssh.over(&inventory.ssh));
                Self {
                    absent: config.state == State::Absent,
                    addresses: config.address.or_else(|| config.host.parse().ok()).into_iter().collect(),
                    config: Some(Sealed::new(config.clone())),
                    ..Self::new(&config.name, &config.host, role, ssh)
                }
            }
        };
        let control_plane = inventory.control_plane.iter().map(listed(Role::ControlPlane));
        let mut nodes: Vec<Self> = control_plane.chain(inventory.workers.iter().map(listed(Role::Worker))).collect();
        for balancer in &inventory.load_balancer {
            let Driver::Builtin(builtin) = &balancer.driver else { continue };
            if builtin.hosts.is_empty() {
                nodes.iter_mut().for_each(|node| node.runs_balancer |= node.is_control_plane());
            }
            for host in &builtin.hosts {
                match nodes.iter_mut().find(|node| !node.absent && (node.host == *host || node.name == *host)) {
                    Some(node) => node.runs_balancer = true,
                    None => {
                        let ssh = dialer.host(host, host, &builtin.ssh.over(&inventory.ssh));
                        let addresses = host.parse().into_iter().collect();
                        nodes.push(Self {
                            runs_balancer: true,
                            addresses,
                            ..Self::new(host, host, Role::Balancer, ssh)
                        });
                    }
                }
            }
        }
        nodes
    }

    fn new(name: &str, host: &str, role: Role, ssh: Host) -> Self {
        Self {
            name: name.to_owned(),
            host: host.to_owned(),
            role,
            absent: false,
            runs_balancer: false,
            config: None,
            ssh,
            seen: None,
            trouble: None,
            addresses: Vec::new(),
            api_ready: false,
            server_version: None,
            edited_files: Vec::new(),
            waits_for_wipe: false,
            etcd_member: None,
            object: None,
            standing: Standing::Unreachable,
            held: false,
            course: Course::Skip,
            stale: false,
            control_plane_update: None,
            kubelet_update: None,
        }
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }

    /// It answered, and is not another cluster's.
    pub(crate) fn is_usable(&self) -> bool {
        !matches!(self.standing, Standing::Unreachable | Standing::Foreign(_))
    }

    /// It is to be part of the cluster, and can be worked on.
    pub(crate) fn is_active(&self) -> bool {
        !matches!(self.course, Course::Skip | Course::Leave)
    }

    pub(crate) fn is_entering(&self) -> bool {
        matches!(self.course, Course::Init | Course::Join)
    }

    /// Newer programs wait on the host until its turn comes.
    pub(crate) fn needs_programs(&self) -> bool {
        self.kubelet_update.iter().chain(&self.control_plane_update).any(|update| update.needs_programs)
    }

    pub(crate) fn is_half_joined(&self) -> bool {
        self.standing == Standing::HalfJoined
    }

    /// Only a running API can tell that the Node is missing.
    pub(crate) fn is_unregistered(&self, phase: Phase) -> bool {
        phase == Phase::Running && self.object.is_none()
    }

    /// It stays as it is, and gets back the Node that it has lost.
    pub(crate) fn is_registering(&self, phase: Phase) -> bool {
        self.course == Course::Finish && self.is_unregistered(phase)
    }

    /// Those of a blank host, if it was not seen.
    pub(crate) fn facts(&self) -> &HostFacts {
        static BLANK: LazyLock<HostFacts> = LazyLock::new(HostFacts::default);
        self.seen.as_ref().unwrap_or(&BLANK)
    }

    pub(crate) fn owes(&self, debt: Owed) -> bool {
        self.facts().records.owed.contains_key(&debt)
    }

    pub(crate) fn applied(&self, part: Part) -> Option<&Applied> {
        self.facts().records.applied.get(&part)
    }

    /// The built-in balancer is running there, whatever the inventory says.
    pub(crate) fn shows_balancer(&self) -> bool {
        self.facts().runs("keelson-haproxy.service")
    }

    pub(crate) fn is_marked(&self) -> bool {
        self.facts().records.mark.is_some()
    }

    /// The name under which this host is still in the cluster, if that is another node's.
    pub(crate) fn former_name(&self) -> Option<&str> {
        let mark = self.facts().records.mark.as_ref().filter(|_| self.facts().has_cluster_state())?;
        (mark.node != self.name).then_some(mark.node.as_str())
    }

    pub(crate) fn address(&self) -> Result<IpAddr> {
        let unknown = || {
            Error::refused(format!("the address of {} is not known", self.name))
                .with_fix("set its `address` in the inventory")
        };
        self.addresses.first().copied().ok_or_else(unknown)
    }

    pub(crate) fn target(&self, port: u16) -> Target {
        let instance = self.config.as_ref().and_then(|config| config.instance.clone());
        Target { name: self.name.clone(), address: self.addresses.first().copied(), port, instance }
    }

    /// The machine that had this node's place, if it is leaving or had another address.
    pub(crate) fn former_target(&self, port: u16) -> Option<Target> {
        let known = self.etcd_member.as_ref().and_then(|member| member.address);
        let target = self.target(port);
        if self.absent {
            return self.is_control_plane().then(|| Target { address: known.or(target.address), ..target });
        }
        let moved = self.seen.is_some() && known.is_some() && known != target.address;
        moved.then_some(Target { address: known, instance: None, ..target })
    }
}
