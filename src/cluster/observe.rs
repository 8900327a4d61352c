//! Looks at hosts, etcd, the API and the balancers. Nothing here changes anything.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;

use super::etcd::Membership;
use super::host::HostFacts;
use super::kubeadm::Settings;
use super::node::{Node, Role, Standing};
use super::objects::{ApiFacts, CONTROL_PLANE_ROLE};
use super::records::Owed;
use super::world::{Intent, Phase, Site, World};
use super::{address, api, classify, endpoint, job, wait};
use crate::balancer::builtin;
use crate::engine::StepContext;
use crate::error::{Error, Result};
use crate::inventory::Driver;

/// Bounds memory and open files. The SSH layer has its own, lower limit on handshakes.
const HOSTS_AT_ONCE: usize = 256;
/// An election, a slow disk or a restart is over by then. What stays down for longer will not come back by itself.
pub(crate) const OUTAGE: Duration = Duration::from_secs(30);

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

    pub(crate) async fn observed(mut self, step: &StepContext) -> Result<Self> {
        self.look_at_hosts(step, |_| true).await;
        self.look_at_cluster(step).await?;
        Ok(self)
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
            self.look_at_control_plane().await?;
            self.wait_out_outage(step).await?;
        }
        classify::standings(self);
        self.keep_hand_edits().await;
        self.look_for_shared_edits().await;
        self.settle_settings()?;
        self.look_for_file_edits().await?;
        self.look_at_workloads().await?;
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

    /// Once the cluster has been seen down, its nodes come back one by one, so all of them are waited for.
    async fn wait_out_outage(&mut self, step: &StepContext) -> Result<()> {
        let may_start = |node: &Node| {
            let facts = node.facts();
            node.is_usable()
                && facts.has_etcd_data()
                && (facts.runs("kubelet.service") || facts.has_process("kube-apiserver"))
        };
        let (start, mut was_down) = (tokio::time::Instant::now(), false);
        while self.plans_changes && self.has_credentials() && start.elapsed() < OUTAGE {
            let lagging =
                self.control_plane().any(|node| may_start(node) && (!node.api_ready || self.phase == Phase::Dark));
            was_down |= self.phase == Phase::Dark;
            if !(was_down && lagging) {
                break;
            }
            step.waiting("the control plane, which may come back by itself");
            tokio::time::sleep(wait::LONGEST_PAUSE).await;
            self.look_at_control_plane().await?;
        }
        Ok(())
    }

    async fn look_at_control_plane(&mut self) -> Result<()> {
        (self.phase, self.etcd, self.api) = (Phase::Dark, None, None);
        if !self.has_credentials() {
            return Ok(());
        }
        let holders: Vec<usize> = (0..self.control_plane().count())
            .filter(|index| self.nodes[*index].is_usable() && self.nodes[*index].facts().has_etcd_data())
            .collect();
        let this = &*self;
        let looks = join_all(holders.iter().map(|index| async move {
            let node = &this.nodes[*index];
            let ready = async {
                let server = this.api_server(node).await?;
                api::ready(&server).await?;
                api::version(&server).await
            };
            let members = async { this.etcd_on(node).await?.list(false).await };
            let (ready, members) = tokio::join!(ready, members);
            (ready.ok(), members.ok())
        }))
        .await;

        let mut views: Vec<(usize, Membership)> = Vec::new();
        for (index, (version, members)) in holders.into_iter().zip(looks) {
            (self.nodes[index].api_ready, self.nodes[index].server_version) = (version.is_some(), version);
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
        if let Some((_, view)) = views.last().filter(|_| self.etcd.is_none()) {
            let mut view = view.clone();
            let answered = |name: &str| views.iter().any(|(index, _)| self.nodes[*index].name == name);
            view.members.iter_mut().for_each(|member| member.alive = answered(&member.name));
            self.etcd = Some(view);
        }
        Ok(())
    }

    pub(super) fn settle_settings(&mut self) -> Result<()> {
        let mut takes_workloads = !self.nodes.iter().any(|node| node.role == Role::Worker && !node.absent);
        if let Some(api) = &self.api {
            takes_workloads =
                api.nodes.values().any(|node| node.is_control_plane() && !node.has_taint(CONTROL_PLANE_ROLE));
        }
        self.control_plane_takes_workloads = self.inventory.schedule_on_control_plane.unwrap_or(takes_workloads);
        self.compare_settings()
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
