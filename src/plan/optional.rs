//! The steps that only some inventories have. One that uses none of them is planned as if they did not exist.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Plan;
use super::playbook::{APPLY, Playbook, in_order};
use super::user_steps::Joined;
use crate::actions::addons::Install;
use crate::actions::{Handle, prepare};
use crate::addons::{Release, network};
use crate::artifacts;
use crate::engine::StepContext;
use crate::error::{Kind, Result};
use crate::inventory::Inventory;
use crate::model::cluster::{Cluster, ClusterState};
use crate::model::encryption::Stage;
use crate::model::operation::Operation;
use crate::observe::Live;

const NETWORK: &str = "network/install";
/// The step that stands for every add-on's.
const ADDON: &str = "addon/NAME";

fn addon_step(name: &str) -> String {
    ADDON.replace("NAME", name)
}

/// Whether the inventory has steps that can be planned only after a closer look.
fn needs_a_look(inventory: &Inventory) -> bool {
    network::is_from_upstream(inventory) || !inventory.addons.is_empty() || !inventory.playbooks.is_empty()
}

impl Playbook {
    pub(super) fn with_optional_steps(self, cluster: &Cluster) -> Result<Self> {
        let used = needs_a_look(&cluster.inventory)
            || cluster.encryption.next > Stage::Off
            || cluster.audit_policy().is_some();
        if used { self.extended(&cluster.inventory) } else { Ok(self) }
    }

    fn extended(self, inventory: &Inventory) -> Result<Self> {
        let Self { mut steps, limits } = self.and(&[
            include_str!("../../playbooks/encryption.yaml"),
            include_str!("../../playbooks/audit.yaml"),
            include_str!("../../playbooks/addons.yaml"),
        ])?;
        let ids: Vec<String> = inventory.addons.iter().map(|addon| addon_step(&addon.name)).collect();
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
    for addon in &inventory.addons {
        Release::of_addon(addon).check().map_err(|error| error.within(addon_step(&addon.name)))?;
    }
    if !inventory.playbooks.is_empty() {
        Joined::new(Playbook::parse(&APPLY)?.extended(inventory)?, inventory)?;
    }
    Ok(())
}

/// Adds to the plan for `apply` what the hosts' facts alone cannot decide. It comes after the safety rules have
/// passed the hosts, so no `unless` runs on a host that is another's.
pub(crate) fn complete<'a>(plan: Plan, cluster: &'a Live, step: &'a StepContext) -> BoxFuture<'a, Result<Plan>> {
    Box::pin(async move {
        if cluster.operation != Operation::Apply
            || cluster.state == ClusterState::Down
            || !needs_a_look(&cluster.inventory)
        {
            return Ok(plan);
        }
        let mut installs = vec![(NETWORK.to_owned(), Install::of_network(cluster, step).await)];
        for addon in &cluster.inventory.addons {
            installs.push((addon_step(&addon.name), Install::of_addon(cluster, &Release::of_addon(addon), step).await));
        }
        let (mut playbook, mut lacking) = (Playbook::of(cluster)?, Vec::new());
        for (id, install) in installs {
            match install.map_err(|error| error.within(&id)) {
                Ok(install) => {
                    lacking.extend(install.lacking(cluster)?);
                    if let Some((_, action)) = playbook.steps.iter_mut().find(|(entry, _)| entry.id == id) {
                        *action = Handle::Made(Arc::new(install));
                    }
                }
                Err(error) if error.kind == Kind::Usage => return Err(error),
                Err(error) => lacking.push(error),
            }
        }
        if !lacking.is_empty() && !cluster.offline && cluster.inventory.provision.artifacts.bundle.is_some() {
            // Each trip across an air gap is dear, so the list is complete.
            lacking.extend(prepare::preflight(cluster, &[], step).await.err());
        }
        artifacts::lacking("the cluster cannot be completed", lacking)?;
        let playbook = Joined::new(playbook, &cluster.inventory)?.look(cluster, step).await?;
        Plan::new(&playbook, cluster)
    })
}
