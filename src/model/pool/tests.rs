use super::*;
use crate::balancer::Destination;
use crate::inventory::Exec;
use crate::testing::fake::FakeCluster;

fn is_pruned(cluster: &mut Cluster, words: &[&str]) -> bool {
    let member = Member { id: "x".into(), node: None, enabled: true, health: Health::Healthy, detail: String::new() };
    cluster.pools[0].members = Some(vec![member]);
    cluster.pools[0].leads.members = vec![Destination::new("x", words.iter().copied())];
    cluster.pools[0].prunable(cluster).count() == 1
}

#[test]
fn a_member_that_may_lead_to_a_node_is_not_pruned() {
    let mut cluster = FakeCluster::running(3, 1).cluster();
    cluster.nodes[0].seen.as_mut().unwrap().interfaces.push(("eth1".into(), "198.51.100.7/24".parse().unwrap()));
    cluster.nodes[1].seen = None;
    let worker = cluster.nodes[3].host.clone();
    let kept: [&[&str]; 5] = [
        &["198.51.100.7:6443"],
        &["CP1.example.test.:6443"],
        &["zones/a/instances/cp3"],
        &["cp2", "203.0.113.9"],
        &[&worker],
    ];
    for words in kept {
        assert!(!is_pruned(&mut cluster, words), "{words:?}");
    }
    let unknown_members: [&[&str]; 4] =
        [&["198.51.100.8"], &["cp10.example.test"], &["cp1", "203.0.113.9"], &["old", "", "-"]];
    for words in unknown_members {
        assert!(is_pruned(&mut cluster, words), "{words:?}");
    }
}

#[tokio::test]
async fn each_removal_looks_at_the_balancer_again() {
    let folder = tempfile::tempdir().unwrap();
    let commands = r#"{"list": ["cat", "pool"], "add": ["false"], "remove": ["sed", "-i", "/^old/d", "pool"]}"#;
    let driver = exec::Exec::new(&serde_json::from_str::<Exec>(commands).unwrap(), folder.path());
    let mut cluster = FakeCluster::running(3, 0).cluster();
    // With no address, no API server is dialled.
    cluster.nodes.iter_mut().for_each(|node| node.addresses.clear());
    let file = folder.path().join("pool");
    let prune = async |listed: &str| {
        std::fs::write(&file, listed).unwrap();
        let result = crate::actions::balancer::prune::prune(&cluster, &cluster.pools[0], &driver, "old").await;
        (result.map_err(|error| error.message.clone()), std::fs::read_to_string(&file).unwrap().contains("old"))
    };
    let (refusal, stays) = prune("cp1 unhealthy\nold healthy\n").await;
    assert!(stays && refusal.unwrap_err().contains("would have no healthy node"));
    for node in ["cp2", "CP2:6443"] {
        let (warnings, stays) = prune(&format!("cp1 healthy\nold healthy node={node}\n")).await;
        assert!(stays && warnings.unwrap()[0].ends_with("it now leads to cp2"), "{node}");
    }
    assert_eq!(prune("cp1 healthy\nold healthy\n").await, (Ok(Vec::new()), false));
}
