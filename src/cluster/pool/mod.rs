//! The inventory's balancers, each with what was seen of it and what Keelson may do to it.

mod prune;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::prune::Leads;
use super::node::Node;
use super::records::Owed;
use super::world::{Site, World};
use crate::balancer::builtin::Builtin;
use crate::balancer::{Balancer, Health, Inspection, Member, Target, aws, exec, f5, gcp, haproxy};
use crate::error::{Error, Result};
use crate::inventory::{Driver, Hairpin, LoadBalancer, Membership};
use crate::sealed::Sealed;

/// One list of members. An HAProxy on two hosts is two pools.
pub(crate) struct Pool {
    pub(crate) label: String,
    /// Its place in the inventory's `loadBalancer` list.
    pub(crate) entry: usize,
    pub(crate) settings: Sealed<LoadBalancer>,
    /// `None` for `unmanaged`.
    pub(crate) driver: Option<Arc<dyn Balancer>>,
    /// The built-in balancer, and the node that runs it.
    pub(crate) builtin: Option<(Arc<Builtin>, String)>,

    /// `None` if they were not read.
    pub(crate) members: Option<Vec<Member>>,
    /// By node: the ids of members that stand for a machine which is leaving or was replaced.
    pub(crate) departed: BTreeMap<String, Vec<String>>,
    leads: Leads,
    pub(crate) inspection: Inspection,
    /// What configuring the built-in balancer would change.
    pub(crate) pending: Vec<String>,
    pub(crate) trouble: Option<Error>,
}

impl Pool {
    /// Dials nothing.
    pub(super) fn all(site: &Site, nodes: &[Node]) -> Result<Vec<Self>> {
        let mut pools = Vec::new();
        for (entry, settings) in site.inventory.load_balancer.iter().enumerate() {
            let pool = |driver: Option<Arc<dyn Balancer>>| Self {
                label: driver
                    .as_ref()
                    .map_or_else(|| format!("the balancer at {}", site.inventory.endpoint), |driver| driver.label()),
                entry,
                settings: Sealed::new(settings.clone()),
                driver,
                builtin: None,
                members: None,
                departed: BTreeMap::new(),
                leads: Leads::new(nodes),
                inspection: Inspection::default(),
                pending: Vec::new(),
                trouble: None,
            };
            match &settings.driver {
                Driver::Haproxy(it) => pools.extend(it.hosts.iter().map(|host| {
                    let ssh = site.dialer.host(host, host, &it.ssh.over(&site.inventory.ssh));
                    pool(Some(Arc::new(haproxy::Haproxy::new(ssh, &it.socket, &it.backend))))
                })),
                Driver::Builtin(_) => {
                    pools.extend(nodes.iter().filter(|node| node.runs_balancer && !node.absent).map(|node| {
                        let builtin = Arc::new(Builtin::new(node.ssh.clone(), &site.inventory.name));
                        Self { builtin: Some((builtin.clone(), node.name.clone())), ..pool(Some(builtin)) }
                    }))
                }
                Driver::Gcp(it) => pools.push(pool(Some(Arc::new(gcp::Gcp::new(it)?)))),
                Driver::F5(it) => pools.push(pool(Some(Arc::new(f5::F5::new(it)?)))),
                Driver::Aws(it) => pools.push(pool(Some(Arc::new(aws::Aws::new(it)?)))),
                Driver::Exec(it) => pools.push(pool(Some(Arc::new(exec::Exec::new(it, &site.folder))))),
                Driver::Unmanaged => pools.push(pool(None)),
            }
        }
        Ok(pools)
    }

    /// `former` are the machines that are leaving or were replaced.
    pub(super) async fn observe(&mut self, targets: &[Target], former: &[Target]) {
        let Some(driver) = self.driver.clone() else { return };
        let looking = async {
            let (inspection, members) = tokio::try_join!(driver.inspect(targets), driver.members(targets))?;
            if !former.is_empty() {
                let unclaimed = |id: &str| members.iter().any(|member| member.id == id && member.node.is_none());
                for Member { id, node, .. } in driver.members(former).await? {
                    if let Some(node) = node.filter(|_| unclaimed(&id)) {
                        self.departed.entry(node).or_default().push(id);
                    }
                }
            }
            if members.iter().any(|member| member.node.is_none()) {
                self.leads = self.leads.follow(&*driver).await?;
            }
            (self.inspection, self.members) = (inspection, Some(members));
            Ok::<_, Error>(())
        };
        self.trouble = looking.await.err();
    }

    /// A new built-in balancer may get the endpoint's address at once, so it starts with the nodes that are serving.
    pub(crate) fn first_members<'a>(&self, world: &'a World) -> Vec<&'a Node> {
        let new = self.builtin.is_some() && self.members.as_ref().is_none_or(Vec::is_empty);
        let serving = |node: &&Node| node.api_ready && !node.held && !node.owes(Owed::Rotation) && !node.stale;
        world.control_plane().filter(|node| new && serving(node)).collect()
    }

    /// The driver, if the balancer answered.
    pub(crate) fn reader(&self) -> Option<&dyn Balancer> {
        self.driver.as_deref().filter(|_| self.trouble.is_none())
    }

    pub(crate) fn is_managed(&self) -> bool {
        self.driver.is_some() && self.settings.membership == Membership::Manage
    }

    /// The driver, if the balancer answered and Keelson may change its membership.
    pub(crate) fn manager(&self) -> Option<&dyn Balancer> {
        self.reader().filter(|_| self.is_managed())
    }

    pub(crate) fn hairpin(&self) -> Hairpin {
        let known = if matches!(self.settings.driver, Driver::Gcp(_)) && self.members.is_none() {
            Hairpin::Local
        } else {
            self.inspection.hairpin
        };
        self.settings.hairpin.unwrap_or(known)
    }

    pub(crate) fn member(&self, node: &str) -> Option<&Member> {
        member_of(self.members.as_deref()?, node)
    }

    /// `None` if the members were not read.
    pub(crate) fn enables(&self, node: &str) -> Option<bool> {
        self.members.as_ref().map(|_| self.member(node).is_some_and(|member| member.enabled))
    }

    /// Members that the inventory does not name.
    pub(crate) fn strangers(&self) -> impl Iterator<Item = &Member> {
        let departed = |member: &Member| self.departed.values().flatten().any(|id| *id == member.id);
        self.members.iter().flatten().filter(move |member| member.node.is_none() && !departed(member))
    }
}

/// An enabled one, if the node is listed twice.
pub(crate) fn member_of<'a>(members: &'a [Member], node: &str) -> Option<&'a Member> {
    members.iter().filter(|member| member.node.as_deref() == Some(node)).max_by_key(|member| member.enabled)
}

/// It gets traffic, as far as the balancer can tell.
pub(crate) fn serves(member: &Member) -> bool {
    member.enabled && matches!(member.health, Health::Healthy | Health::Unchecked)
}
