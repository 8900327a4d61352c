//! Makes a joiner's own certificates ahead of its turn to join.

use crate::actions::prelude::*;
use crate::model::node_config;

/// The script leaves its configuration here once it has made everything.
const ISSUED_FROM: &str = "/etc/keelson/issued.yaml";
const FRESH: jiff::SignedDuration = jiff::SignedDuration::from_hours(300 * 24);

pub(super) struct Issue;

#[async_trait]
impl Action for Issue {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let fresh = node.first_expiry().is_some_and(|(_, expiry)| node.shows(|facts| expiry > facts.at + FRESH));
        let config = node_config::phase_files(cluster, node, &cluster.current).ok().and_then(|mut files| files.pop());
        let same = config
            .is_some_and(|config| node.shows(|facts| facts.has_file(&File::new(ISSUED_FROM, 0o600, config.content))));
        (!(fresh && same && super::copy_ca::is_held(cluster, node)))
            .then(|| Change::new("issue this node's certificates"))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let for_kubelet = run.current.version().is_some_and(|version| version.minor >= 33);
        run.phases(node, step, &run.current, scripts::Issue { for_kubelet }.command()).await?;
        Ok(Outcome::Changed)
    }
}
