//! Moves a node's pods away before it is upgraded or removed, and lets pods back afterwards.

use serde_json::json;

use crate::actions::prelude::*;
use crate::cluster::evict::{self, Reach};
use crate::cluster::objects::{NodeObject, node_path};
use crate::cluster::wait;

const CORDON: &str = "node.kubernetes.io/unschedulable";

fn is_emptied(world: &World, node: &Node) -> bool {
    let Some(object) = &node.object else { return false };
    if node.absent {
        return !object.lost;
    }
    let takes_pods = |other: &NodeObject| {
        let listed = world.node(&other.name);
        let open = !other.cordoned || listed.is_some_and(|it| it.owes(Owed::Uncordon));
        // This node's pods tolerate this node's taints.
        let mut barriers = other.taints.iter().filter(|taint| taint["effect"] != "PreferNoSchedule");
        let tolerated = barriers.all(|taint| taint["key"] == CORDON || object.taints.contains(taint));
        other.name != node.name && other.ready && open && tolerated && listed.is_none_or(|it| !it.absent)
    };
    // With nowhere for them to go, the pods are better left running.
    let upgraded = node.kubelet_update.as_ref().is_some_and(|update| update.from.is_some());
    upgraded && world.api.iter().flat_map(|api| api.nodes.values()).any(takes_pods)
}

pub(super) struct Evict;

#[async_trait]
impl Action for Evict {
    fn plan(&self, world: &World, node: &Node) -> Option<Change> {
        let change = Change::new("cordon it and evict its pods, within their disruption budgets");
        is_emptied(world, node).then_some(Change { destructive: node.absent, ..change })
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(35 * 60)
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let (api, path) = (run.api().await?, node_path(&node.name));
        let Some(object) = api.get(&path).await? else { return Ok(Outcome::Unchanged) };
        // An operator's own cordon is not Keelson's to lift.
        if !NodeObject::parse(&object).cordoned {
            if node.is_usable() {
                node.ssh.write(&[Owed::Uncordon.file(&[])]).await?;
            }
            api.patch(&path, &json!({"spec": {"unschedulable": true}})).await?;
        }
        let emptying = || async {
            run.still_locked().map_err(|error| error.with_kind(crate::error::Kind::Failed))?;
            let now = api.get(&path).await?.as_ref().map(NodeObject::parse).filter(|it| !it.lost);
            let reach = match now {
                _ if !node.absent => Reach::Recreated,
                Some(now) if now.ready => Reach::All,
                Some(_) => Reach::AllOfBrokenNode,
                None => return Ok(()),
            };
            let left = evict::round(api, &node.name, reach).await?;
            left.first().map_or(Ok(()), |first| {
                step.waiting(format!("{} of its pods to leave: {first}", left.len()));
                wait::not_yet(left.join("\n"))
            })
        };
        wait::until(step, "its pods to leave", Duration::from_secs(30 * 60), emptying).await?;
        Ok(Outcome::Changed)
    }
}

pub(super) struct Uncordon;

#[async_trait]
impl Action for Uncordon {
    fn plan(&self, world: &World, node: &Node) -> Option<Change> {
        (is_emptied(world, node) || (node.owes(Owed::Uncordon) && !node.is_entering()))
            .then(|| Change::new("let pods back onto it"))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        if Owed::Uncordon.read(&node.ssh).await?.is_none() {
            return Ok(Outcome::Unchanged);
        }
        run.api().await?.patch(&node_path(&node.name), &json!({"spec": {"unschedulable": null}})).await?;
        Owed::settle(&node.ssh, &[Owed::Uncordon]).await?;
        Ok(Outcome::Changed)
    }
}
