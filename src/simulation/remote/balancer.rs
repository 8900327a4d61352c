//! A driver for the model's balancer.

use async_trait::async_trait;

use super::Link;
use crate::balancer::{Balancer, Health, Inspection, Member, Target};
use crate::error::{Error, Result};
use crate::simulation::model::{Event, HOSTS, Host, World, host_at, host_named};

pub(crate) struct Driver(pub(crate) Link);

fn host_of(target: &Target) -> Option<Host> {
    host_at(&target.address?.to_string())
}

impl Driver {
    async fn change(&self, host: Option<Host>, what: &str, change: impl FnOnce(&mut World, Host)) -> Result<()> {
        self.0.travel().await;
        let host = host.unwrap();
        self.0.sim.effect(host, what, |world| change(world, host));
        let is_lost = std::mem::take(&mut self.0.sim.state().loses_reply);
        if is_lost { Err(Error::unreachable("the balancer's reply was lost")) } else { Ok(()) }
    }
}

#[async_trait]
impl Balancer for Driver {
    fn label(&self) -> String {
        "the balancer".to_owned()
    }

    async fn inspect(&self, _: &[Target]) -> Result<Inspection> {
        Ok(Inspection::default())
    }

    async fn members(&self, targets: &[Target]) -> Result<Vec<Member>> {
        self.0.travel().await;
        let world = &self.0.sim.state().world;
        let member = |(host, enabled): (&Host, &bool)| Member {
            id: HOSTS[*host].to_owned(),
            node: targets.iter().find(|target| host_of(target) == Some(*host)).map(|target| target.name.clone()),
            enabled: *enabled,
            health: if world.api_listens(*host) { Health::Healthy } else { Health::Unhealthy },
            detail: String::new(),
        };
        Ok(world.balancer.iter().map(member).collect())
    }

    async fn add(&self, target: &Target) -> Result<Vec<String>> {
        let enable = |world: &mut World, host| {
            let was_enabled = world.balancer.insert(host, true) == Some(true);
            world.events.extend((!was_enabled).then_some(Event::Enabled(host)));
        };
        self.change(host_of(target), "enable it in the balancer", enable).await.map(|()| Vec::new())
    }

    async fn drain(&self, target: &Target) -> Result<()> {
        let disable = |world: &mut World, host| _ = world.balancer.entry(host).and_modify(|enabled| *enabled = false);
        self.change(host_of(target), "disable it in the balancer", disable).await
    }

    async fn remove(&self, id: &str) -> Result<Vec<String>> {
        let remove = |world: &mut World, host| world.balancer.retain(|other, _| *other != host);
        self.change(host_named(id), "remove it from the balancer", remove).await.map(|()| Vec::new())
    }
}
