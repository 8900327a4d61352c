//! Takes in a cluster that was built by hand: its settings as they are become the base for the inventory's.

use serde_json::json;

use super::join::kubeadm_join::record;
use super::prelude::*;
use crate::host::records::Component;
use crate::kubeadm::{ConfigMaps, diff};
use crate::model::node::NodeState;

pub(super) const ACTIONS: super::Actions = &[("adopt-cluster", &Settings), ("adopt-node", &Member)];

struct Settings;

#[async_trait]
impl Action for Settings {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let facts = cluster.api.as_ref().filter(|facts| !facts.recorded.saved)?;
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

struct Member;

#[async_trait]
impl Action for Member {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        let unrecorded = node.state == NodeState::Member
            && node.action == NodeAction::Keep
            && node.applied(Component::Kubelet).is_none();
        unrecorded.then(|| Change::new("record the node's present files, so that later edits show as drift"))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        record(run, node).await?;
        Ok(Outcome::Changed)
    }
}
