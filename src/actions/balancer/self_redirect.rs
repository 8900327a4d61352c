//! `selfRedirect`: a control-plane node's own traffic for the endpoint goes to its own API server, for good.

use std::net::SocketAddr;

use serde_json::json;

use crate::actions::prelude::*;
use crate::actions::units;
use crate::template::{self, Syntax};

const UNIT: &str = "keelson-redirect.service";
const UNIT_PATH: &str = "/etc/systemd/system/keelson-redirect.service";
const SCRIPT_PATH: &str = "/etc/keelson/redirect/redirect.sh";

pub(super) struct Redirect;

#[async_trait]
impl Action for Redirect {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        if !cluster.redirects_to_self() {
            return node.checksum(UNIT_PATH).map(|_| Change::new("remove the redirect to its own API server"));
        }
        let current =
            !node.needs_cleanup && self.files(cluster, node).is_ok_and(|files| units::is_current(node, &files, UNIT));
        (!current).then(|| {
            Change::new(format!(
                "redirect its own traffic for {} to its own API server, for good",
                cluster.inventory.endpoint
            ))
        })
    }

    fn files(&self, cluster: &Cluster, node: &Node) -> Result<Vec<File>> {
        let (endpoint, server) = (&cluster.inventory.endpoint, SocketAddr::new(node.address()?, cluster.port()));
        let values = json!({"script": SCRIPT_PATH, "endpoint": endpoint.host, "port": endpoint.port, "server": server});
        let unit = template::render(
            UNIT,
            include_str!("../../../templates/redirect/keelson-redirect.service"),
            Syntax::Word,
            &values,
        )?;
        Ok(vec![File::new(SCRIPT_PATH, 0o755, super::join_redirect::RULES), File::new(UNIT_PATH, 0o644, unit)])
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        if run.redirects_to_self() {
            units::install(node, &self.files(run, node)?, UNIT).await?;
        } else {
            units::remove(node, &[SCRIPT_PATH, UNIT_PATH], UNIT).await?;
        }
        Ok(Outcome::Changed)
    }
}
