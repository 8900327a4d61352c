//! The steps that only some inventories have. One that uses none of them is planned as if they did not exist.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Plan;
use super::own::Joined;
use super::playbook::{APPLY, Playbook, in_order};
use crate::actions::extras::release::Install;
use crate::actions::{Handle, prepare};
use crate::artifacts;
use crate::cluster::addons::{Release, network};
use crate::cluster::encryption::Stage;
use crate::cluster::world::{Phase, World};
use crate::engine::StepContext;
use crate::error::{Kind, Result};
use crate::inventory::Inventory;

const NETWORK: &str = "network/install";
/// The step that stands for every add-on's.
const ADDON: &str = "addon/NAME";

fn addon_step(name: &str) -> String {
    ADDON.replace("NAME", name)
}

/// Whether the inventory has steps that can be planned only after a closer look.
fn needs_a_look(inventory: &Inventory) -> bool {
    network::is_from_upstream(inventory)
        || !inventory.extras.addons.is_empty()
        || !inventory.extras.playbooks.is_empty()
}

impl Playbook {
    pub(super) fn with_extras(self, world: &World) -> Result<Self> {
        let used =
            needs_a_look(&world.inventory) || world.encryption.next > Stage::Off || world.audit_policy().is_some();
        if used { self.extended(&world.inventory) } else { Ok(self) }
    }

    fn extended(self, inventory: &Inventory) -> Result<Self> {
        let Self { mut steps, limits } = self.and(&[include_str!("../../playbooks/extras.yaml")])?;
        let ids: Vec<String> = inventory.extras.addons.iter().map(|addon| addon_step(&addon.name)).collect();
        let models: Vec<_> = steps.extract_if(.., |(entry, _)| entry.id == ADDON).collect();
        for (entry, _) in &mut steps {
            if entry.needs.extract_if(.., |id| id == ADDON).count() > 0 {
                entry.needs.extend(ids.last().cloned());
            }
        }
        for (index, id) in ids.iter().enumerate() {
            steps.extend(models.iter().cloned().map(|(mut entry, action)| {
                entry.id = id.clone();
                entry.needs.extend(ids[..index].last().cloned());
                (entry, action)
            }));
        }
        Ok(Self { steps: in_order(steps)?, limits })
    }
}

/// Finds the mistakes in the files that the inventory names. It dials and downloads nothing.
pub(crate) fn check(inventory: &Inventory) -> Result<()> {
    network::release(inventory, None)?;
    for addon in &inventory.extras.addons {
        Release::of_addon(addon).check().map_err(|error| error.within(addon_step(&addon.name)))?;
    }
    if !inventory.extras.playbooks.is_empty() {
        Joined::new(Playbook::parse(&APPLY)?.extended(inventory)?, inventory)?;
    }
    Ok(())
}

/// Adds to the plan for `apply` what the hosts' facts alone cannot decide. It comes after the safety rules have
/// admitted the hosts, so no `unless` runs on a host that is another's.
pub(crate) fn complete<'a>(plan: Plan, world: &'a World, step: &'a StepContext) -> BoxFuture<'a, Result<Plan>> {
    Box::pin(async move {
        if world.phase == Phase::Dark || !needs_a_look(&world.inventory) {
            return Ok(plan);
        }
        let mut installs = vec![(NETWORK.to_owned(), Install::of_network(world, step).await)];
        for addon in &world.inventory.extras.addons {
            installs.push((addon_step(&addon.name), Install::of_addon(world, &Release::of_addon(addon), step).await));
        }
        let (mut playbook, mut lacking) = (Playbook::apply(world)?, Vec::new());
        for (id, install) in installs {
            match install.map_err(|error| error.within(&id)) {
                Ok(install) => {
                    lacking.extend(install.lacking(world)?);
                    if let Some((_, action)) = playbook.steps.iter_mut().find(|(entry, _)| entry.id == id) {
                        *action = Handle::Made(Arc::new(install));
                    }
                }
                Err(error) if error.kind == Kind::Usage => return Err(error),
                Err(error) => lacking.push(error),
            }
        }
        if !lacking.is_empty() && !world.offline && world.inventory.provision.artifacts.bundle.is_some() {
            // Each trip across an air gap is dear, so the list is complete.
            lacking.extend(prepare::admit(world, &[], step).await.err());
        }
        artifacts::lacking("the cluster cannot be completed", lacking)?;
        let playbook = Joined::new(playbook, &world.inventory)?.look(world, step).await?;
        let plan = Plan::new(&playbook, world)?;
        if !plan.is_empty() {
            world.admit_writes()?;
        }
        Ok(plan)
    })
}
