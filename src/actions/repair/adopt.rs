//! Takes in a cluster that was built by hand: its settings as they are become the base for the inventory's.

use serde_json::json;

use crate::actions::join::kubeadm_join::record;
use crate::actions::prelude::*;
use crate::cluster::kubeadm::{ConfigMaps, diff};
use crate::cluster::node::Standing;
use crate::cluster::records::Part;

pub(super) struct Cluster;

#[async_trait]
impl Action for Cluster {
    fn plan(&self, world: &World, _: &Node) -> Option<Change> {
        let facts = world.api.as_ref().filter(|facts| !facts.recorded.saved)?;
        let edits = diff(&json!({}), &json!({"cluster": facts.hand_edits}));
        let edits = edits.into_iter().map(|line| format!("{line} (edited by hand)")).collect();
        Some(Change::new("record the cluster's present settings, so that they are kept").with_details(edits))
    }

    async fn run(&self, run: &Run, _: &Node, _: &StepContext) -> Result<Outcome> {
        if let Some(facts) = &run.api {
            // A control-plane node that joins gets its static pods from there. Once the record exists, nothing looks for edits.
            if facts.hand_edits.is_some() {
                ConfigMaps::write_cluster(run.api().await?, &facts.recorded.settings).await?;
            }
            facts.recorded.save(run.api().await?).await?;
        }
        Ok(Outcome::Changed)
    }
}

pub(super) struct Member;

#[async_trait]
impl Action for Member {
    fn plan(&self, _: &World, node: &Node) -> Option<Change> {
        let unrecorded =
            node.standing == Standing::Member && node.course == Course::Stay && node.applied(Part::Kubelet).is_none();
        unrecorded.then(|| Change::new("record the node's present files, so that later edits show as drift"))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        record(run, node).await?;
        Ok(Outcome::Changed)
    }
}
