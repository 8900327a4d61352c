//! Reads the balancers' members and settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::Live;
use crate::balancer::builtin::floating::Floating;
use crate::balancer::local::{self, Local};
use crate::balancer::{Balancer, Destination, Inspection, Member, Target, resolve};
use crate::error::{Error, Result};
use crate::model::node::Node;
use crate::model::pool::{Leads, Pool};

type Listing = Result<(Inspection, Vec<Member>)>;

/// How much older than the view of the cluster a balancer's answer may be.
const FRESH: Duration = Duration::from_secs(2);

/// By the pool's place in the list, each with the time at which it came.
#[derive(Default)]
pub(super) struct Listings(BTreeMap<usize, (Listing, Instant)>);

impl Listings {
    /// An error from a balancer that was reached never ages: it may be a wrong password, which must not be tried again.
    pub(super) fn still_good_at(mut self, time: Instant) -> Self {
        self.0.retain(|_, (listing, came)| {
            *came + FRESH >= time || listing.as_ref().is_err_and(|error| !error.is_unreachable())
        });
        self
    }
}

impl Live {
    /// Asks the balancers that Keelson does not run. That needs only the nodes' addresses, so it can go on while the
    /// cluster is looked at.
    pub(super) fn list_outside_pools(&self) -> impl Future<Output = Listings> + use<> {
        let outside = self.pools.iter().enumerate().filter(|(_, pool)| !pool.is_keelsons());
        let drivers = Vec::from_iter(outside.filter_map(|(index, pool)| Some((index, pool.driver.clone()?))));
        let targets = self.targets();
        async move {
            let lists =
                drivers.iter().map(async |(index, driver)| (*index, (list(&**driver, &targets).await, Instant::now())));
            Listings(join_all(Vec::from_iter(lists)).await.into_iter().collect())
        }
    }

    /// Gives a balancer that runs on the nodes those of their hosts that have answered.
    fn reach_nodes(&self, pool: &mut Pool) -> Result<()> {
        let answered = |node: &&Node| node.seen.is_some() && self.can_record(node);
        let hosts = self.control_plane().filter(answered).map(|node| node.ssh.clone());
        if pool.is_local() {
            // A worker is the last to see a change, since it checks least often.
            let works = |node: &&Node| {
                node.is_usable() && node.has(local::SITE) && node.object.as_ref().is_some_and(|it| it.ready)
            };
            let worker = self.nodes.iter().filter(|node| !node.is_control_plane() && !node.absent).find(works);
            pool.driver =
                Some(Arc::new(Local { hosts: worker.map(|node| node.ssh.clone()).into_iter().chain(hosts).collect() }));
        } else if pool.is_keelsons() && self.inventory.floats() {
            let silent =
                self.present_control_plane().filter(|(_, node)| !answered(node)).map(|(_, node)| node.name.clone());
            pool.driver =
                Some(Arc::new(Floating::new(self.inventory.shared_endpoint(), hosts.collect(), silent.collect())?));
        }
        Ok(())
    }

    /// A pool that is not among the `listed` is asked now.
    pub(super) async fn observe_pools(&mut self, mut listed: Listings) {
        let targets = self.targets();
        let former: Vec<_> = self.control_plane().filter_map(|node| node.former_target(self.port())).collect();
        let mut pools = std::mem::take(&mut self.observed_mut().pools);
        let this = &*self;
        let listed = Vec::from_iter((0..pools.len()).map(|index| Some(listed.0.remove(&index)?.0)));
        join_all(pools.iter_mut().zip(listed).map(async |(pool, listed)| {
            let host = pool.builtin.as_ref().and_then(|(_, name)| this.node(name));
            if let Some(error) = host.filter(|node| node.seen.is_none()).and_then(|node| node.error.clone()) {
                pool.error = Some(error);
                return;
            }
            if let Err(error) = this.reach_nodes(pool) {
                pool.error = Some(error);
                return;
            }
            observe(pool, listed, &targets, &former).await;
            if let (Some((builtin, _)), Some(host), None) = (&pool.builtin, host, &pool.error) {
                match async { builtin.pending(&this.builtin_config(host)?).await }.await {
                    Ok(pending) => pool.pending = pending,
                    // Its settings name its peers, so they cannot be worked out while one is away.
                    Err(error) if error.is_unreachable() => {}
                    Err(error) => pool.error = Some(error),
                }
                // These have yet to be added, under their own names, and must go again when their nodes leave.
                let leaving =
                    pool.first_members(this).into_iter().filter(|node| node.absent && !pool.pending.is_empty());
                pool.removed.extend(leaving.map(|node| (node.name.clone(), vec![node.name.clone()])));
            }
        }))
        .await;
        self.observed_mut().pools = pools;
    }
}

async fn list(driver: &dyn Balancer, targets: &[Target]) -> Listing {
    tokio::try_join!(driver.inspect(targets), driver.members(targets))
}

/// `former` are the machines that are leaving or were replaced.
async fn observe(pool: &mut Pool, listed: Option<Listing>, targets: &[Target], former: &[Target]) {
    let Some(driver) = pool.driver.clone() else { return };
    let looking = async {
        let (inspection, members) = match listed {
            Some(listed) => listed?,
            None => list(&*driver, targets).await?,
        };
        if !former.is_empty() {
            let unclaimed = |id: &str| members.iter().any(|member| member.id == id && member.node.is_none());
            for Member { id, node, .. } in driver.members(former).await? {
                if let Some(node) = node.filter(|_| unclaimed(&id)) {
                    pool.removed.entry(node).or_default().push(id);
                }
            }
        }
        if members.iter().any(|member| member.node.is_none()) {
            pool.leads = follow(&pool.leads, &*driver).await?;
        }
        (pool.inspection, pool.members) = (inspection, Some(members));
        Ok::<_, Error>(())
    };
    pool.error = looking.await.err();
}

/// Where the members lead now.
pub(crate) async fn follow(leads: &Leads, driver: &dyn Balancer) -> Result<Leads> {
    let members = join_all(driver.destinations().await?.into_iter().map(Destination::resolved)).await;
    let hosts: Vec<String> = leads.hosts.keys().cloned().collect();
    let hosts = join_all(hosts.into_iter().map(|host| async move { (host.clone(), resolve(&host).await) })).await;
    Ok(Leads { members, hosts: hosts.into_iter().collect() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::balancer::Health;
    use crate::balancer::exec::Exec;
    use crate::testing::fake::FakeCluster;

    #[test]
    fn only_the_error_of_a_reached_balancer_outlasts_a_slow_look_at_the_cluster() {
        let now = Instant::now();
        let kept = |later: Duration| {
            let answers = [Ok(Default::default()), Err(Error::unreachable("away")), Err(Error::refused("password"))];
            let listed = Listings(answers.into_iter().map(|answer| (answer, now)).enumerate().collect());
            Vec::from_iter(listed.still_good_at(now + later).0.into_keys())
        };
        assert_eq!(kept(FRESH), [0, 1, 2]);
        assert_eq!(kept(2 * FRESH), [2]);
    }

    #[tokio::test]
    async fn a_balancer_is_asked_again_only_without_an_earlier_answer() {
        let folder = tempfile::tempdir().unwrap();
        let commands = serde_json::from_str(r#"{"list": ["cat", "pool"], "add": ["false"], "remove": ["false"]}"#);
        let mut live = Live::from(FakeCluster::running(3, 0).cluster());
        live.observed_mut().pools[0].driver = Some(Arc::new(Exec::new(&commands.unwrap(), folder.path())));
        let says = |text: &str| std::fs::write(folder.path().join("pool"), text).unwrap();
        let health = |live: &Live| live.pools[0].members.as_ref().unwrap()[0].health;

        let failed = live.list_outside_pools().await;
        says("cp1 unhealthy\n");
        live.observe_pools(failed).await;
        assert!(live.pools[0].error.is_some());

        let listed = live.list_outside_pools().await;
        says("cp1 healthy\n");
        live.observe_pools(listed).await;
        assert_eq!(health(&live), Health::Unhealthy);
        live.observe_pools(Listings::default()).await;
        assert_eq!(health(&live), Health::Healthy);
    }
}
