//! Which members to add, drain or remove, from the facts alone.

use super::{Doomed, Effect, Order, Plan, Survey, Task};
use crate::actions::Change;
use crate::balancer::{Health, Member};
use crate::cluster::course::refuse_all;
use crate::cluster::holds::can_record;
use crate::cluster::node::Node;
use crate::cluster::pool::Pool;
use crate::cluster::readiness::Readiness;
use crate::cluster::records::Owed;
use crate::cluster::world::World;
use crate::error::{Error, Result};

impl Order {
    /// Needs only the inventory, so that a mistake is named before anything is dialled.
    pub(crate) fn admit(&self, world: &World) -> Result<()> {
        if let Self::Drain(name) | Self::Enable(name) = self {
            place_of(world, name)?;
        }
        if world.pools.iter().any(Pool::is_managed) {
            return Ok(());
        }
        Err(Error::refused("Keelson may not change any balancer of this inventory")
            .with_fix("make the change on the balancer, or give loadBalancer a driver and `membership: manage`"))
    }
}

fn place_of(world: &World, name: &str) -> Result<usize> {
    world.control_plane().position(|node| !node.absent && node.name == name).ok_or_else(|| {
        let known: Vec<&str> = world.control_plane().filter(|it| !it.absent).map(|it| it.name.as_str()).collect();
        let message = match world.node(name) {
            Some(node) if node.absent => format!("{name} is marked `state: absent`"),
            Some(_) => format!("{name} is not a control-plane node, so no balancer sends it traffic"),
            None => format!("the inventory has no node {name:?}"),
        };
        Error::usage(message).with_fix(format!("name one of {}", known.join(", ")))
    })
}

impl Plan {
    /// Returns its index.
    fn push(&mut self, name: &'static str, node: usize, effect: Effect, change: Change, needs: Vec<usize>) -> usize {
        self.tasks.push(Task { name, node, effect, change, needs });
        self.tasks.len() - 1
    }
}

impl Survey {
    pub(crate) fn plan(&self, order: &Order) -> Result<Plan> {
        let world = &self.world;
        // One HAProxy of several may be away.
        let has_twin = |entry: usize| world.pools.iter().any(|pool| pool.entry == entry && pool.trouble.is_none());
        refuse_all(world.pools.iter().filter(|pool| pool.is_managed()).filter_map(|pool| {
            pool.trouble.clone().filter(|error| !(error.is_unreachable() && has_twin(pool.entry)))
        }))?;
        world.admit_pruning()?;
        let mut plan = Plan::default();
        match order {
            Order::Sync => self.sync(&mut plan),
            Order::Drain(name) => self.drain(&mut plan, place_of(world, name)?)?,
            Order::Enable(name) => self.enable(&mut plan, place_of(world, name)?)?,
        }
        Ok(plan)
    }

    fn managed(&self, chosen: impl Fn(&Pool) -> bool) -> Vec<usize> {
        let pools = self.world.pools.iter().enumerate();
        pools.filter(|(_, pool)| pool.manager().is_some() && chosen(pool)).map(|(index, _)| index).collect()
    }

    fn labels(&self, pools: &[usize]) -> String {
        pools.iter().map(|index| self.world.pools[*index].label.as_str()).collect::<Vec<_>>().join(" and ")
    }

    fn where_recorded(&self, node: &Node) -> Vec<String> {
        let alone = "its host cannot be told, so only runs with this state folder will know".to_owned();
        Vec::from_iter((!can_record(&self.world, node)).then_some(alone))
    }

    fn drain(&self, plan: &mut Plan, index: usize) -> Result<()> {
        let node = &self.world.nodes[index];
        let mut needs = Vec::new();
        if !node.held || (can_record(&self.world, node) && !node.owes(Owed::Hold)) {
            let change = Change::new(format!("hold it out of rotation until `keelson lb enable {}`", node.name));
            needs.push(plan.push(
                "lb/hold",
                index,
                Effect::Hold,
                change.with_details(self.where_recorded(node)),
                vec![],
            ));
        }
        self.take_out(plan, index, needs)
    }

    fn enable(&self, plan: &mut Plan, index: usize) -> Result<()> {
        let node = &self.world.nodes[index];
        let pools = self.managed(|pool| pool.enables(&node.name) != Some(true));
        let mut needs = Vec::new();
        // A host that cannot be asked may have a hold that another machine placed.
        if node.held
            || (can_record(&self.world, node) && node.owes(Owed::Hold))
            || (node.seen.is_none() && !pools.is_empty())
        {
            let change = Change::new("lift any hold on it").with_details(self.where_recorded(node));
            needs.push(plan.push("lb/release", index, Effect::Release, change, vec![]));
        }
        self.put_in(plan, index, pools, needs)
    }

    /// A member that was drained on the balancer, or that a run still owes its place, is left alone.
    fn sync(&self, plan: &mut Plan) {
        for (index, node) in self.nodes().filter(|(_, node)| !node.held && !node.owes(Owed::Rotation)) {
            let pools = self.managed(|pool| pool.member(&node.name).is_none());
            let refusal = self.put_in(plan, index, pools, Vec::new()).err();
            plan.withheld.extend(refusal);
        }
        let adds: Vec<usize> = (0..plan.tasks.len()).collect();
        // A reload undoes a drain. Only the host's record shows that no other machine has lifted the hold.
        for (index, _) in self.nodes().filter(|(_, node)| node.held && node.owes(Owed::Hold)) {
            let refusal = self.take_out(plan, index, adds.clone()).err();
            plan.withheld.extend(refusal);
        }
        let each = |ids: &dyn Fn(&Pool) -> Vec<String>| -> Vec<(usize, String)> {
            let in_pool = |pool: usize| ids(&self.world.pools[pool]).into_iter().map(move |id| (pool, id));
            self.managed(|_| true).into_iter().flat_map(in_pool).collect()
        };
        for (index, node) in self.world.control_plane().enumerate() {
            let departed = each(&|pool| pool.departed.get(&node.name).cloned().unwrap_or_default());
            self.remove(plan, "lb/remove", Effect::Remove, index, departed, &adds);
        }
        if let Some((first, _)) = self.nodes().next().filter(|_| self.world.intent.prune) {
            let strangers = each(&|pool| pool.prunable(&self.world).map(|member| member.id.clone()).collect());
            self.remove(plan, "lb/prune", Effect::Prune, first, strangers, &adds);
        }
    }

    fn put_in(&self, plan: &mut Plan, index: usize, pools: Vec<usize>, needs: Vec<usize>) -> Result<()> {
        if pools.is_empty() {
            return Ok(());
        }
        let node = &self.world.nodes[index];
        let readiness = self.readiness(node);
        self.admit_to_rotation(node, readiness)?;
        let doubt = match readiness {
            Readiness::Unknown(why) => vec![format!("only the balancer's check can tell whether it is ready: {why}")],
            _ => Vec::new(),
        };
        let change = Change::new(format!("add it to {}, and see it healthy", self.labels(&pools)));
        plan.push("lb/add", index, Effect::Add(pools), change.with_details(doubt), needs);
        Ok(())
    }

    pub(super) fn admit_to_rotation(&self, node: &Node, readiness: &Readiness) -> Result<()> {
        let refusal = |why: &str| Error::refused(format!("{} stays out of rotation: {why}", node.name));
        let unready =
            |seen: &str| refusal("its API server is not ready").with_seen(seen).with_fix("run this again once it is");
        if node.seen.is_some() && !can_record(&self.world, node) {
            return Err(refusal("its host belongs to another cluster").with_fix("check its `host`"));
        }
        if [Owed::Init, Owed::Join, Owed::Update, Owed::Restore].into_iter().any(|debt| node.owes(debt)) {
            return Err(refusal("a run has left it half done").with_fix("finish that with `keelson resume`"));
        }
        let failing = self.world.pools.iter().find_map(|pool| {
            let member = pool.member(&node.name).filter(|member| member.health == Health::Unhealthy)?;
            Some(format!("{} says: {}", pool.label, member.detail))
        });
        match (readiness, failing) {
            (Readiness::Unready(seen), _) => Err(unready(seen)),
            (Readiness::Unknown(_), Some(seen)) => Err(unready(&seen)),
            _ => Ok(()),
        }
    }

    fn take_out(&self, plan: &mut Plan, index: usize, needs: Vec<usize>) -> Result<()> {
        let name = &self.world.nodes[index].name;
        // Without an address, finding no member does not show that there is none. The driver can tell.
        let unsure = self.world.nodes[index].addresses.is_empty();
        let pools = self.managed(|pool| pool.enables(name) == Some(true) || (unsure && pool.strangers().count() > 0));
        for pool in &pools {
            self.admit_leaving(plan, *pool, |member| member.node.as_ref() == Some(name))?;
        }
        if !pools.is_empty() {
            let change = Change::new(format!("take it out of {}", self.labels(&pools)));
            plan.push("lb/drain", index, Effect::Drain(pools), change, needs);
        }
        Ok(())
    }

    fn remove(
        &self,
        plan: &mut Plan,
        name: &'static str,
        effect: fn(Doomed) -> Effect,
        index: usize,
        doomed: Doomed,
        needs: &[usize],
    ) {
        let admit = |(pool, id): &(usize, String)| self.admit_leaving(plan, *pool, |member| member.id == *id);
        if let Err(refusal) = doomed.iter().try_for_each(admit) {
            plan.withheld.push(refusal);
        } else if !doomed.is_empty() {
            let lines: Vec<String> =
                doomed.iter().map(|(pool, id)| format!("{id} from {}", self.world.pools[*pool].label)).collect();
            let change = Change::destructive(format!("remove {}", lines.join(", ")));
            plan.push(name, index, effect(doomed), change, needs.to_vec());
        }
    }

    /// A node that this plan adds will be seen healthy before another leaves.
    fn admit_leaving(&self, plan: &Plan, index: usize, leaving: impl Fn(&Member) -> bool) -> Result<()> {
        if plan.tasks.iter().any(|task| matches!(&task.effect, Effect::Add(pools) if pools.contains(&index))) {
            return Ok(());
        }
        let pool = &self.world.pools[index];
        self.spare(pool, pool.members.as_deref().unwrap_or_default(), leaving)
    }
}
