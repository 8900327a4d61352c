//! APIs that the new minor removes, and that clients still ask for.

use std::collections::BTreeMap;

use super::Objection;
use crate::host::facts::HostFacts;
use crate::model::cluster::Cluster;
use crate::model::node::{Node, names};
use crate::versions::Minor;

const CAUSE: &str = "removed-api-in-use";

/// Once one API server has moved, the only way is forward, and the others must follow whoever still calls them.
pub(super) fn check(cluster: &Cluster, target: &Minor) -> Vec<Objection> {
    if !cluster.is_about_to_change_minor() {
        return Vec::new();
    }
    let (mut used, mut unread, mut down) = (BTreeMap::<_, Vec<&Node>>::new(), Vec::new(), Vec::new());
    for node in cluster.control_plane().filter(|node| node.is_usable() && node.shows(HostFacts::has_etcd_data)) {
        match &node.deprecated_apis {
            Ok(apis) => {
                for api in apis.iter().filter(|api| api.removed_in == Some((1, target.minor))) {
                    let servers = used.entry(api).or_default();
                    // Each subresource has a line of its own.
                    servers.retain(|other| other.name != node.name);
                    servers.push(node);
                }
            }
            Err(error) if node.api_ready => unread.push((node, error.to_string())),
            Err(error) => down.push((node, error.to_string())),
        }
    }
    let line = |(api, servers): (_, Vec<&Node>)| Some(format!("{api}, asked of {}", names(servers.into_iter())?));
    let seen: Vec<String> = used.into_iter().filter_map(line).collect();
    let what = format!("Kubernetes 1.{} removes APIs that are still in use", target.minor);
    let fix = format!(
        "move their clients to the newer APIs. An API server keeps counting an API until it restarts, so then add `--ignore {CAUSE}`"
    );
    let in_use = (!seen.is_empty()).then(|| Objection::refusal(CAUSE, what, fix).with_seen(seen));
    // Its counts are lost when it starts again, so a refusal would gain nothing and hold up its repair.
    let down = Objection::about(down, |hosts| {
        let what = format!("the API server on {hosts} is down, so it is unknown whether its clients use removed APIs");
        Objection::caution("probe-not-run", what, "only the other API servers were asked")
    });
    [in_use, Objection::unknown("the use of removed APIs", unread), down].into_iter().flatten().collect()
}
