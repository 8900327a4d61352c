//! Gives a node's runtime the bridge for the pod range that the cluster allots it.

use crate::actions::prelude::*;
use crate::inventory::Cni;
use crate::model::pod_network;

pub(super) struct Bridge;

fn config(node: &Node, ranges: &[ipnet::IpNet]) -> Result<File> {
    pod_network::cni_config(ranges, node.answer()?.mtu(node.address()?).unwrap_or(1500))
}

#[async_trait]
impl Action for Bridge {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        let current = || {
            let object = node.object.as_ref().filter(|_| !node.is_entering());
            object.is_some_and(|object| {
                config(node, &object.pod_ranges).is_ok_and(|file| node.shows(|facts| facts.has_file(&file)))
            })
        };
        (cluster.cni() == Cni::Bridge && !current()).then(|| Change::new("set up the bridge for its pods"))
    }

    async fn run(&self, run: &Run, node: &Node, step: &StepContext) -> Result<Outcome> {
        let object =
            run.watch().await?.node(step, &node.name, "its pod range", |object| !object.pod_ranges.is_empty()).await?;
        node.ssh.write(&[config(node, &object.pod_ranges)?]).await?;
        Ok(Outcome::Changed)
    }
}
