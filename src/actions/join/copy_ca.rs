//! Gives a joiner the CAs and service-account keys. They cross in memory, and never through the cluster.

use crate::actions::prelude::*;

pub(super) struct CopyCa;

pub(super) fn is_held(cluster: &Cluster, node: &Node) -> bool {
    // An operator may have put the cluster's own CA on every host, and nothing else.
    let etcd_ca = |node: &Node| Some(node.facts()?.pki.etcd_ca.as_ref()?.checksum.clone());
    let same = cluster.ca_hash.is_some()
        && node.ca_hash() == cluster.ca_hash.as_ref()
        && etcd_ca(node).is_some()
        && etcd_ca(node) == cluster.coordinator().and_then(etcd_ca);
    same && !node.needs_cleanup && node.is_marked()
}

#[async_trait]
impl Action for CopyCa {
    fn plan(&self, cluster: &Cluster, node: &Node) -> Option<Change> {
        (!is_held(cluster, node)).then(|| Change::new("copy the cluster's CAs and service-account keys"))
    }

    async fn run(&self, run: &Run, node: &Node, _: &StepContext) -> Result<Outcome> {
        node.ssh.write(&run.authorities().await?.files()).await?;
        Ok(Outcome::Changed)
    }
}
