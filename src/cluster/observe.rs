//! Looks at hosts, etcd, the API and the balancers. Nothing here changes anything.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use futures::StreamExt;
use futures::future::join_all;

use super::etcd::Membership;
use super::host::HostFacts;
use super::kubeadm::Settings;
use super::node::{Node, Role, Standing};
use super::objects::{ApiFacts, CONTROL_PLANE_ROLE};
use super::records::Owed;
use super::world::{Intent, Phase, Site, World};
use super::{address, api, classify, endpoint, job};
use crate::balancer::builtin;
use crate::engine::StepContext;
use crate::error::{Error, Result};
use crate::inventory::Driver;

/// Bounds memory and open files. The SSH layer has its own, lower limit on handshakes.
const HOSTS_AT_ONCE: usize = 256;

impl World {
    /// Takes every host to be blank.
    pub(crate) fn offline(site: &Site, intent: Intent) -> Result<Self> {
        let mut world = Self { offline: true, ..Self::new(site, intent)? };
        let ipv4 = site.inventory.network.services.first().is_none_or(|range| range.addr().is_ipv4());
        for (index, node) in (0..).zip(world.nodes.iter_mut().filter(|node| !node.absent)) {
            node.seen = Some(HostFacts::default());
            node.standing = Standing::Blank;
            if node.addresses.is_empty() {
                node.addresses.push(stand_in_address(index, ipv4));
            }
        }
        world.settle_settings()?;
        Ok(world)
    }

    pub(crate) async fn observe(site: &Site, intent: Intent, step: &StepContext) -> Result<Self> {
        let mut world = Self::new(site, intent)?;
        world.look_at_hosts(step, |_| true).await;
        world.look_at_cluster(step).await?;
        Ok(world)
    }

    /// Connects to every host at once.
    pub(crate) async fn dial(&mut self) {
        let dials: Vec<_> =
            self.nodes.iter_mut().map(async |node| node.trouble = node.ssh.connect().await.err()).collect();
        futures::stream::iter(dials).buffer_unordered(HOSTS_AT_ONCE).count().await;
    }

    /// Gathers the facts of the `chosen` hosts, in one round trip each.
    pub(crate) async fn look_at_hosts(&mut self, step: &StepContext, chosen: impl Fn(&Node) -> bool) {
        step.waiting("the hosts' facts");
        let inventory = self.inventory.clone();
        let etcd_data = etcd_data_dir(&self.desired).to_owned();
        let gather = async |node: &mut Node| {
            let names = [inventory.endpoint.host.as_str(), &node.host];
            match HostFacts::gather(&node.ssh, node.is_control_plane(), &etcd_data, &names).await {
                Ok(facts) => {
                    node.trouble = None;
                    if let Some(config) = &node.config {
                        match address::pick(&inventory, &node.host, config.address, &facts) {
                            Ok(addresses) => node.addresses = addresses,
                            Err(error) => node.trouble = Some(error.within(&node.name)),
                        }
                    }
                    node.seen = Some(facts);
                }
                Err(error) => (node.seen, node.trouble) = (None, Some(error)),
            }
        };
        let gathering: Vec<_> = self.nodes.iter_mut().filter(|node| chosen(node)).map(gather).collect();
        futures::stream::iter(gathering).buffer_unordered(HOSTS_AT_ONCE).count().await;
    }

    /// A host's facts as they are now.
    pub(crate) async fn look_again(&self, node: &Node) -> Result<HostFacts> {
        HostFacts::gather(&node.ssh, false, etcd_data_dir(&self.desired), &[&self.inventory.endpoint.host]).await
    }

    /// As [`Self::look_again`], without the programs and images.
    pub(crate) async fn state_now(&self, node: &Node) -> Result<HostFacts> {
        HostFacts::gather_state(&node.ssh, etcd_data_dir(&self.desired), &[&self.inventory.endpoint.host]).await
    }

    /// Waits for the commands that an earlier run left running, and looks at their hosts again.
    pub(crate) async fn outlast_jobs(&mut self, step: &StepContext) -> Result<()> {
        let busy = |node: &Node| {
            node.facts().runs(job::UNIT)
                && node.facts().records.mark.as_ref().is_some_and(|it| it.cluster == self.inventory.name)
        };
        let names: Vec<String> = self.nodes.iter().filter(|node| busy(node)).map(|node| node.name.clone()).collect();
        if names.is_empty() {
            return Ok(());
        }
        step.waiting(format!("the command that an earlier run left running on {}", names.join(", ")));
        let waits =
            join_all(self.nodes.iter().filter(|node| busy(node)).map(|node| super::pods::outlast_job(node, step)))
                .await;
        waits.into_iter().filter(|wait| !wait.as_ref().is_err_and(Error::is_unreachable)).collect::<Result<()>>()?;
        self.look_at_hosts(step, |node| names.contains(&node.name)).await;
        Ok(())
    }

    pub(crate) async fn look_at_cluster(&mut self, step: &StepContext) -> Result<()> {
        self.find_credentials();
        let holds_data = |node: &Node| node.is_usable() && node.facts().has_etcd_data() && !node.owes(Owed::Init);
        if self.control_plane().any(holds_data) {
            step.waiting("etcd and the API");
            self.phase = Phase::Dark;
            self.look_at_control_plane().await?;
        }
        classify::standings(self);
        self.keep_hand_edits().await;
        self.settle_settings()?;
        step.waiting("the balancer");
        self.look_at_pools().await;
        self.look_at_holds()?;
        if self.phase == Phase::Fresh
            && self.ambiguity.is_none()
            && !self.control_plane().any(|node| node.standing == Standing::HalfInitialised)
        {
            self.ambiguity = endpoint::shows_a_cluster(self).await;
        }
        Ok(())
    }

    async fn look_at_control_plane(&mut self) -> Result<()> {
        if !self.has_credentials() {
            return Ok(());
        }
        let holders: Vec<usize> = (0..self.control_plane().count())
            .filter(|index| self.nodes[*index].is_usable() && self.nodes[*index].facts().has_etcd_data())
            .collect();
        let this = &*self;
        let looks = join_all(holders.iter().map(|index| async move {
            let node = &this.nodes[*index];
            let ready = async { api::ready(&this.api_server(node).await?).await };
            let members = async { this.etcd_on(node).await?.list(false).await };
            let (ready, members) = tokio::join!(ready, members);
            (ready.is_ok(), members.ok())
        }))
        .await;

        let mut views: Vec<(usize, Membership)> = Vec::new();
        for (index, (ready, members)) in holders.into_iter().zip(looks) {
            self.nodes[index].api_ready = ready;
            views.extend(members.map(|members| (index, members)));
        }
        if views.iter().any(|(_, view)| view.cluster_id != views[0].1.cluster_id) {
            let seen = views
                .iter()
                .map(|(index, view)| format!("{}: etcd cluster {:x}", self.nodes[*index].name, view.cluster_id));
            let error = Error::refused("the control-plane hosts run more than one etcd cluster");
            self.ambiguity = Some(
                seen.fold(error, Error::with_seen)
                    .with_fix("reset the hosts whose data you do not want: keelson reset --node NAME"),
            );
        }
        if self.control_plane().any(|node| node.api_ready) {
            let api = async { ApiFacts::gather(self.api().await?, self.port()).await };
            let (survivor, api) = tokio::join!(self.survivor(None), api);
            (self.etcd, self.api) = (survivor.ok().map(|(_, membership)| membership), Some(api?));
        } else if !views.is_empty() {
            self.etcd = self.survivor(None).await.ok().map(|(_, membership)| membership);
        }
        if self.etcd.is_some() && self.api.is_some() {
            self.phase = Phase::Running;
        }
        self.etcd = self.etcd.take().or(views.pop().map(|(_, view)| view));
        Ok(())
    }

    fn settle_settings(&mut self) -> Result<()> {
        let mut takes_workloads = !self.nodes.iter().any(|node| node.role == Role::Worker && !node.absent);
        if let Some(api) = &self.api {
            self.current = api.recorded.settings.clone();
            if let Some(version) = &self.inventory.kubernetes {
                self.desired = Settings::desired(&self.inventory, version, api.recorded.adopted.as_ref())?;
                self.desired.keep_key_type(&self.inventory, &self.current);
            }
            takes_workloads =
                api.nodes.values().any(|node| node.is_control_plane() && !node.has_taint(CONTROL_PLANE_ROLE));
        }
        self.control_plane_takes_workloads = self.inventory.schedule_on_control_plane.unwrap_or(takes_workloads);
        self.settle_encryption();
        Ok(())
    }

    pub(crate) async fn look_at_pools(&mut self) {
        let targets = self.targets();
        let former: Vec<_> = self.control_plane().filter_map(|node| node.former_target(self.port())).collect();
        let mut pools = std::mem::take(&mut self.pools);
        let this = &*self;
        join_all(pools.iter_mut().map(async |pool| {
            let host = pool.builtin.as_ref().and_then(|(_, name)| this.node(name));
            if let Some(error) = host.filter(|node| node.seen.is_none()).and_then(|node| node.trouble.clone()) {
                pool.trouble = Some(error);
                return;
            }
            pool.observe(&targets, &former).await;
            if let (Some((builtin, _)), Some(host), None) = (&pool.builtin, host, &pool.trouble) {
                match async { builtin.pending(&this.builtin_config(host)?).await }.await {
                    Ok(pending) => pool.pending = pending,
                    // Its settings name its peers, so they cannot be worked out while one is away.
                    Err(error) if error.is_unreachable() => {}
                    Err(error) => pool.trouble = Some(error),
                }
                // These have yet to be added, under their own names, and must go again when their nodes leave.
                let leaving =
                    pool.first_members(this).into_iter().filter(|node| node.absent && !pool.pending.is_empty());
                pool.departed.extend(leaving.map(|node| (node.name.clone(), vec![node.name.clone()])));
            }
        }))
        .await;
        self.pools = pools;
    }

    /// The configuration of the built-in balancer on `node`.
    pub(crate) fn builtin_config(&self, node: &Node) -> Result<builtin::Config> {
        let settings = self.inventory.load_balancer.iter().find_map(|balancer| match &balancer.driver {
            Driver::Builtin(settings) => Some(settings),
            _ => None,
        });
        let settings = settings.ok_or_else(|| Error::usage("the inventory has no built-in balancer"))?;
        let interfaces = |node: &Node| match &node.seen {
            Some(_) if self.offline => Ok(vec![("eth0".to_owned(), ipnet::IpNet::new_assert(node.address()?, 0))]),
            Some(facts) => Ok(facts.interfaces.clone()),
            None => Err(Error::unreachable(format!("{}, which also runs the balancer, cannot be reached", node.name))),
        };
        let peers = self.nodes.iter().filter(|peer| peer.runs_balancer && !peer.absent && peer.name != node.name);
        let peers: Vec<_> = peers.map(interfaces).collect::<Result<_>>()?;
        let peers: Vec<_> = peers.iter().map(Vec::as_slice).collect();
        builtin::Config::new(&self.inventory.endpoint, settings, self.nodes.len(), &interfaces(node)?, &peers)
    }
}

pub(crate) fn etcd_data_dir(settings: &Settings) -> &str {
    settings.cluster["etcd"]["local"]["dataDir"].as_str().unwrap_or("/var/lib/etcd")
}

/// From the ranges that are set aside for benchmarks and for documentation.
fn stand_in_address(index: u32, ipv4: bool) -> IpAddr {
    if ipv4 {
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + index).into()
    } else {
        Ipv6Addr::from_bits(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1).to_bits() + u128::from(index)).into()
    }
}
