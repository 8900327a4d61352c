//! Creates the cluster on the first node, or finishes an init that was cut short.

use super::kubeadm_join::finish_join;

use crate::actions::prelude::*;
use crate::host::crash_loop;
use crate::model::node::NodeState;
use crate::model::node_config;

pub(super) struct Init;

#[async_trait]
impl Action for Init {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        Some(match node.state {
            NodeState::HalfInitialised => Change::new("finish the phases that an earlier kubeadm init left undone")
                .with_details(vec!["kubeadm's ConfigMaps are written anew from the inventory".to_owned()]),
            _ => Change::new(format!("create the cluster with kubeadm init, Kubernetes {}", cluster.version().ok()?)),
        })
    }

    fn files(&self, cluster: &Cluster, node: &Node) -> Result<Vec<File>> {
        node_config::init_files(cluster, node)
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let again = node.state == NodeState::HalfInitialised;
        if !again && run.state_now(node).await?.has_cluster_state() {
            return Err(Error::refused(format!("kubeadm has run on {} since the plan was made", node.name)));
        }
        let mut files = [Pending::Init, Pending::Rotation, Pending::Verify]
            .map(|work| work.file(&[]))
            .into_iter()
            .collect::<Vec<_>>();
        files.extend(self.files(run, node)?);
        node.ssh.write(&files).await?;

        // The flag replaces the list in the file.
        let own = run.inventory.kubeadm.init["skipPhases"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|phase| phase.as_str());
        // Preflight would object to what an earlier attempt left.
        let skipped = ["show-join-command"]
            .into_iter()
            .chain(own)
            .chain(again.then_some("preflight"))
            .collect::<Vec<_>>()
            .join(",");
        let script = scripts::Init { skipped: &skipped, again }.command();
        step.waiting("kubeadm init");
        crash_loop::watching(&node.ssh, run.job(node, step, script)).await?;

        run.comparison.record.save(run.api().await?).await?;
        finish_join(run, node, step).await?;
        Ok(Outcome::Changed)
    }
}
