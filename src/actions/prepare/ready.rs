//! The last step of preparation: the runtime answers, and the kubelet starts at boot.

use crate::actions::prelude::*;

pub(super) struct Prepare;

#[async_trait]
impl Action for Prepare {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        node.is_entering().then(|| Change::new("check the runtime and enable the kubelet"))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        let containerd = run.uses_containerd(node);
        node.ssh.ok(scripts::prepare::Ready { containerd }.command()).await?;
        Ok(Outcome::Changed)
    }
}
