//! Makes anew the Nodes that were deleted under running hosts, with the pod ranges that their pods still use.

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::actions::prelude::*;
use crate::clients::nodes::list_nodes;
use crate::model::taints;

pub(super) struct Register;

fn unregistered(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    cluster.nodes.iter().filter(|node| node.is_registering(cluster.state))
}

/// A kubelet that starts admits its pods against the Node as it finds it, and kills those that do not fit, etcd among
/// them. So this one has room for anything until the kubelet reports the true figures. It takes no new pod before that,
/// because it is not Ready.
fn object(cluster: &Cluster, node: &Node, ranges: &[IpNet]) -> Value {
    let sizes = ["memory", "ephemeral-storage", "hugepages-2Mi", "hugepages-1Gi"].map(|name| (name, "1Pi"));
    let room: Value = [("cpu", "10000"), ("pods", "10000")].into_iter().chain(sizes).collect();
    let mut labels = node.config.as_ref().map(|config| config.labels.clone()).unwrap_or_default();
    labels.insert("kubernetes.io/os".to_owned(), "linux".to_owned());
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": labels},
        "spec": {"podCIDR": ranges.first(), "podCIDRs": ranges, "taints": taints::at_registration(cluster, node)},
        "status": {"capacity": room, "allocatable": room},
    })
}

#[async_trait]
impl Action for Register {
    fn plan(&self, cluster: &Cluster, _: &Node) -> Option<Change> {
        let names = Vec::from_iter(unregistered(cluster).map(|node| node.name.clone()));
        (!names.is_empty()).then(|| Change::new("create the Nodes that running hosts lack").with_details(names))
    }

    async fn run(&self, run: &Run, _: &Node, _: &StepContext) -> Result<Outcome> {
        let api = run.api().await?;
        let (present, _) = list_nodes(api).await?;
        for node in unregistered(run).filter(|node| !present.contains_key(&node.name)) {
            let mut ranges = run.pod_ranges_in_use(node);
            // The primary family comes first.
            ranges.sort_by_key(|range| Some(range.addr().is_ipv4()) != node.addresses.first().map(|it| it.is_ipv4()));
            if let Some(other) = present.values().find(|other| other.pod_ranges.iter().any(|it| ranges.contains(it))) {
                let error = Error::refused(format!("the pod range of {} has gone to {}", node.name, other.name));
                return Err(error.with_fix(format!("run `keelson reset --node {}`, and apply again", node.name)));
            }
            run.still_locked()?;
            // Until its kubelet has taken the Node over, a later run must not take it for a whole one.
            node.ssh.write(&[Pending::Join.file(&[Pending::REGISTERING.to_owned()])]).await?;
            api.nodes().create(&object(run, node, &ranges)).await?;
        }
        Ok(Outcome::Changed)
    }
}
