//! Removes the temporary files of a run that was killed.

use crate::actions::prelude::*;
use crate::host::layout;

pub(super) struct Tidy;

#[async_trait]
impl Action for Tidy {
    fn plan(&self, _: &Cluster, node: &Node) -> Option<Change> {
        node.facts()?.traces.scratch.then(|| Change::new("remove an earlier run's temporary files"))
    }

    async fn run(&self, _: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        node.ssh.ok(Command::new(["rm", "-rf", layout::SCRATCH])).await?;
        Ok(Outcome::Changed)
    }
}
