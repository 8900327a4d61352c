//! The audit policy, which an API server needs before it starts.

use super::encryption::key::has_file;
use super::prelude::*;

pub(super) const ACTIONS: super::Actions = &[("write-audit-policy", &Policy)];

struct Policy;

#[async_trait]
impl Action for Policy {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        cluster.audit_policy().filter(|file| !has_file(node, file)).map(|_| Change::new("write the audit policy"))
    }

    fn files(&self, cluster: &Cluster, _: &Node) -> Result<Vec<File>> {
        Ok(cluster.audit_policy().into_iter().collect())
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        node.ssh.write(&self.files(run, node)?).await?;
        Ok(Outcome::Changed)
    }
}
