//! Revokes the token that init makes, and any that a run which was killed left behind.

use crate::actions::outcome;
use crate::actions::prelude::*;
use crate::clients::token;

pub(super) struct Revoke;

#[async_trait]
impl Action for Revoke {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let left = cluster.api.as_ref().is_none_or(|api| !api.tokens.is_empty());
        left.then(|| Change::new("revoke Keelson's leftover join tokens"))
    }

    async fn run(&self, run: &Run, _: &Node, _: &StepContext) -> Result<Outcome> {
        let api = run.api().await?;
        let names = token::leftovers(api).await?;
        for name in &names {
            token::revoke(api, name).await?;
        }
        Ok(outcome(!names.is_empty()))
    }
}
