use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::record::Installed;
use super::*;
use crate::error::Kind;
use crate::host::facts::HostFacts;
use crate::model::node::NodeState;
use crate::observe::Live;
use crate::testing::hosts::{self, plan, step, waits};

const IPV4: &str = "pods: 10.32.0.0/16";
const IPV6: &str = "pods: 'fd00:1::/56', services: 'fd00:2::/112'";
const IPV6_FIRST: &str = "pods: ['2001:db8:1::/56', 10.32.0.0/16], services: ['fd00:2::/112', 10.96.0.0/16]";

fn cluster(lines: &str) -> Live {
    hosts::cluster(Path::new("/"), lines).unwrap()
}

/// A ConfigMap and a DaemonSet with the names that a network's release has.
fn outline(config_map: &str, data: Value, daemon_set: &str, container: &str) -> Vec<Value> {
    let container = json!({"name": container, "args": [], "env": [{"name": "IP", "value": "old"}]});
    let template = json!({"metadata": {}, "spec": {"containers": [container]}});
    vec![
        json!({"kind": "ConfigMap", "metadata": {"name": config_map}, "data": data}),
        json!({"kind": "DaemonSet", "metadata": {"name": daemon_set}, "spec": {"template": template}}),
    ]
}

fn pod_network(cni: &str, ranges: &str) -> Release {
    network::release(&cluster(&format!("network: {{cni: {cni}, {ranges}}}")).inventory, None).unwrap().unwrap()
}

fn tuned(cni: &str, ranges: &str, mut objects: Vec<Value>) -> Result<Vec<Value>> {
    pod_network(cni, ranges).network.unwrap().tune(&mut objects).map(|()| objects)
}

#[test]
fn flannel_gets_the_ranges_and_the_nodes_own_address() {
    let flannel = |ranges| {
        let data = json!({"net-conf.json": r#"{"Network": "old", "Kept": 1}"#});
        let objects =
            tuned("flannel", ranges, outline("kube-flannel-cfg", data, "kube-flannel-ds", "kube-flannel")).unwrap();
        let config: Value = serde_json::from_str(objects[0]["data"]["net-conf.json"].as_str().unwrap()).unwrap();
        let keys = ["EnableIPv4", "Network", "EnableIPv6", "IPv6Network", "Kept"].map(|key| config[key].clone());
        (json!(keys), objects[1]["spec"]["template"]["spec"]["containers"][0]["args"].clone())
    };
    assert_eq!(flannel(IPV4), (json!([true, "10.32.0.0/16", false, null, 1]), json!(["--iface=$(NODE_IP)"])));
    assert_eq!(flannel(IPV6).0, json!([false, null, true, "fd00:1::/56", 1]));
    let both = json!(["--iface=$(NODE_IP)", "--public-ipv6=$(NODE_IP)"]);
    assert_eq!(flannel(IPV6_FIRST), (json!([true, "10.32.0.0/16", true, "2001:db8:1::/56", 1]), both));
    assert_eq!(tuned("flannel", IPV4, Vec::new()).unwrap_err().kind, Kind::Refused);
}

#[test]
fn calico_gets_a_pool_for_each_family() {
    let calico = |ranges| {
        let data = json!({"cni_network_config": r#"{"type": "calico-ipam"}"#});
        let objects = tuned("calico", ranges, outline("calico-config", data, "calico-node", "calico-node")).unwrap();
        let ipam: Value = serde_json::from_str(objects[0]["data"]["cni_network_config"].as_str().unwrap()).unwrap();
        let env = objects[1]["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
        let value = |name: &str| &env.iter().find(|it| it["name"] == name).unwrap()["value"];
        let env = ["IP", "IP6", "CALICO_IPV4POOL_CIDR", "CALICO_IPV6POOL_CIDR"].map(value);
        json!([env, ipam["assign_ipv4"], ipam["assign_ipv6"], objects.get(2).map(|pool| &pool["spec"]["cidr"])])
    };
    assert_eq!(calico(IPV4), json!([["autodetect", "none", "10.32.0.0/16", "none"], "true", "false", null]));
    assert_eq!(calico(IPV6), json!([["none", "autodetect", "none", "none"], "false", "true", "fd00:1::/56"]));
    assert_eq!(
        calico(IPV6_FIRST),
        json!([["autodetect", "autodetect", "10.32.0.0/16", "2001:db8:1::/56"], "true", "true", null])
    );
}

#[test]
fn cilium_tunnels_over_the_first_family_and_translates_only_private_ipv6() {
    let cilium = |ranges| {
        let values = pod_network("cilium", ranges).chart.unwrap().inline;
        json!([
            values["ipv4"]["enabled"],
            values["ipv6"]["enabled"],
            values["underlayProtocol"],
            values["enableIPv6Masquerade"]
        ])
    };
    assert_eq!(cilium(IPV4), json!([true, false, "ipv4", false]));
    assert_eq!(cilium(IPV6), json!([false, true, "ipv6", true]));
    assert_eq!(cilium(IPV6_FIRST), json!([true, true, "ipv6", false]));
}

#[test]
fn cilium_serves_host_ports_and_one_that_does_not_is_told_from_a_change() {
    let cilium = pod_network("cilium", IPV4);
    let values = cilium.chart.clone().unwrap().inline;
    assert_eq!([&values["cni"]["chainingMode"], &values["rollOutCiliumPods"]], [&json!("portmap"), &json!(true)]);

    // What a cluster has on record whose Cilium was installed without them.
    let recorded = "801e4ccda3808058ea69b58a91b2437f4a75118ad8858da7dae8e3a3bc2f0437";
    assert!(cilium.lacks_only_host_ports(recorded).unwrap());
    assert!(!cilium.lacks_only_host_ports(&cilium.digest().unwrap()).unwrap());
    assert!(!pod_network("cilium", IPV6).lacks_only_host_ports(recorded).unwrap());
    let flannel = pod_network("flannel", IPV4);
    assert!(!flannel.lacks_only_host_ports(&flannel.digest().unwrap()).unwrap());
}

#[test]
fn cilium_stands_in_for_kube_proxy_and_takes_the_users_values_last() {
    let lines = "network: {cni: cilium, mtu: 1400, values: {ipv4: {more: 1}, hubble: null}}\nkubeadm: {cluster: {proxy: {disabled: true}}}";
    let cluster = cluster(lines);
    let values = network::release(&cluster.inventory, None).unwrap().unwrap().chart.unwrap().inline;
    let picked = ["kubeProxyReplacement", "k8sServiceHost", "cni", "MTU", "ipv4"].map(|key| &values[key]);
    assert_eq!(json!(picked), json!([true, cluster.inventory.endpoint.host, null, 1400, {"enabled": true, "more": 1}]));
    assert_eq!(values.get("hubble"), Some(&Value::Null));
}

#[test]
fn each_network_is_given_the_mtu_in_its_own_terms() {
    let ranges = format!("{IPV4}, mtu: 1400");
    let flannel = outline("kube-flannel-cfg", json!({"net-conf.json": "{}"}), "kube-flannel-ds", "kube-flannel");
    assert!(tuned("flannel", &ranges, flannel).unwrap()[0]["data"].to_string().contains("1400"));
    let data = json!({"cni_network_config": r#"{"type": "calico-ipam"}"#, "veth_mtu": "0"});
    let calico = tuned("calico", &ranges, outline("calico-config", data, "calico-node", "calico-node")).unwrap();
    assert_eq!(calico[0]["data"]["veth_mtu"], "1350");
    assert_ne!(pod_network("flannel", &ranges).digest().unwrap(), pod_network("flannel", IPV4).digest().unwrap());
}

#[test]
fn only_what_a_release_made_and_no_other_needs_is_deleted() {
    use prune::{Claims, Dropped, Fate};
    let shared =
        record::Record { objects: vec!["/api/v1/namespaces/shared/configmaps/b".into()], ..Default::default() };
    let (none, all) = (Claims::default(), [Claims::of(None, Some(&shared))]);
    let fate = |path: &str, kind: &str, manager: &str, annotations: Value| {
        let name = path.rsplit('/').next();
        let writers =
            manager.split(' ').enumerate().map(|(time, it)| json!({"manager": it, "operation": "Apply", "time": time}));
        let metadata = json!({"name": name, "creationTimestamp": 0, "managedFields": Vec::from_iter(writers), "annotations": annotations});
        let live = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        Dropped::judge("app", &format!("/api/v1/namespaces/{path}"), &live, &none, &all).unwrap().fate
    };
    assert_eq!(fate("own/configmaps/a", "ConfigMap", "keelson", json!({})), Fate::Deleted);
    assert_eq!(fate("own", "Namespace", "keelson kubectl-edit", json!({})), Fate::Deleted);
    let helm = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "own"});
    assert_eq!(fate("own/configmaps/a", "ConfigMap", "helm", helm), Fate::LeftToHelm("own".into()));
    for kept in [
        fate("own/configmaps/a", "ConfigMap", "kubectl-create", json!({})),
        fate("own/configmaps/a", "ConfigMap", "kubectl-create keelson", json!({})),
        fate("own/configmaps/a", "ConfigMap", "keelson", json!({"keelson/found": "true"})),
        fate("shared/configmaps/b", "ConfigMap", "keelson", json!({})),
        fate("shared", "Namespace", "keelson", json!({})),
        fate("kube-system", "Namespace", "keelson", json!({})),
    ] {
        assert!(matches!(kept, Fate::Kept(_)));
    }
}

#[test]
fn a_released_object_is_known_by_its_mark() {
    for (name, is_made) in [("addon-made", true), ("addon-found", false)] {
        let mut live: Value = crate::testing::released::object(name);
        assert_eq!(apply::has_made(&live), is_made, "{name}");
        // Judged by its writers alone, each would now pass for the other.
        live["metadata"]["managedFields"] =
            if is_made { json!([]) } else { json!([{"manager": "keelson", "operation": "Apply"}]) };
        assert_eq!(apply::has_made(&live), is_made, "{name}");
    }
}

#[test]
fn an_installed_network_moves_only_when_the_inventory_says_so() {
    let installed = Installed { name: "flannel".into(), release: "0.1.0".parse().unwrap(), sha256: "0".repeat(64) };
    let release =
        |lines: &str| network::release(&cluster(lines).inventory, Some(&installed)).map(|it| it.unwrap().describe());
    let flannel = "network: {cni: flannel}";
    assert_eq!(release(flannel).unwrap(), "flannel 0.1.0");
    assert!(
        release("network: {cni: calico}").unwrap_err().message.contains("is flannel, and cannot be changed to calico")
    );

    let other = format!("{flannel}\nversions: {{podNetwork: 0.2.0}}");
    let error = hosts::cluster(Path::new("/"), &other).err().unwrap();
    let name = error.fix.as_ref().unwrap().split(' ').find(|word| word.contains("v0.2.0")).unwrap();
    let pinned = format!("{other}\nartifacts: {{checksums: {{{name} '{}'}}}}", "1".repeat(64));
    assert_eq!(release(&pinned).unwrap(), "flannel 0.2.0");
}

#[test]
fn a_second_pod_network_is_refused() {
    let admit = |cni: &str, file: &str, state| {
        let mut cluster = cluster(&format!("network: {{cni: {cni}}}"));
        cluster.nodes[3].seen =
            Some(HostFacts::parse(&format!("\x1epod-networks\n/etc/cni/net.d/{file}\n\x1eend\n")).unwrap());
        cluster.nodes[3].state = state;
        crate::decide::network::check_pod_network(&cluster).is_ok()
    };
    assert!(!admit("flannel", "10-keelson.conflist", NodeState::Member));
    assert!(!admit("bridge", "05-cilium.conflist", NodeState::Member));
    assert!(admit("calico", "10-calico.conflist", NodeState::Member));
    assert!(admit("none", "10-calico.conflist", NodeState::Member));
    assert!(admit("bridge", "10-calico.conflist", NodeState::Blank));
}

const MANIFEST: &str = "
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2222}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: j}
    spec: {mode: 0644, template: {spec: {initContainers: [{image: 'a.test/init:1'}], containers: [{image: 'a.test/main:1'}]}}}
---
# Nothing here.
---
{apiVersion: v1, kind: Namespace, metadata: {name: web}}
";

#[test]
fn a_manifest_is_read_as_kubectl_would_with_namespaces_first() {
    let objects = manifest::parse(MANIFEST.as_bytes()).unwrap();
    assert_eq!(objects.iter().map(manifest::title).collect::<Vec<_>>(), ["Namespace web", "Secret s", "CronJob j"]);
    assert_eq!(objects[2]["spec"]["mode"], 0o644);
    let repeated = manifest::parse(b"{apiVersion: v1, kind: Pod, metadata: {name: first, name: last}}").unwrap();
    assert_eq!(manifest::title(&repeated[0]), "Pod last");
    assert_eq!(manifest::parse(b"apiVersion: v1\nkind: Pod").unwrap_err().message, "document 1 has no metadata.name");
    assert!(!manifest::parse(b"password: hunter2222\n  - [").unwrap_err().report().contains("hunter"));
    assert!(!apply::without_secrets(Error::failed("got hunter2222"), &objects[1]).report().contains("hunter"));
}

#[tokio::test]
async fn addons_follow_the_nodes_and_each_other_and_a_bundle_gets_their_images() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("app")).unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("app/all.yaml", MANIFEST);
    write("app/README", "Not a manifest.");
    let addons = "addons: [{name: z, manifest: app, images: ['a.test/more:1']}, {name: a, manifest: app/all.yaml}]";
    let mut cluster = hosts::cluster(folder.path(), &format!("network: {{cni: calico}}\n{addons}")).unwrap();
    let plan = plan(&mut cluster).await.unwrap();
    let order = ["control-plane/init", "network/install", "nodes/ready", "addon/z", "addon/a", "cluster/verify"];
    assert!(order.windows(2).all(|pair| waits(&plan, &format!("{}@cp1", pair[1]), &format!("{}@cp1", pair[0]))));
    assert!(!waits(&plan, "network/install@cp1", "worker/join@w1"));

    let cluster = hosts::cluster(folder.path(), addons).unwrap();
    let images = wanted(&cluster.inventory, &cluster.artifacts, &step()).await.unwrap().images;
    assert_eq!(images, BTreeSet::from(["init", "main", "more"].map(|name| format!("a.test/{name}:1"))));

    let release = Release::of_addon(&cluster.inventory.addons[0]);
    let loaded = release.load(&cluster.inventory, &cluster.artifacts, &step()).await.unwrap();
    assert!(loaded.rendered().unwrap().contains("password") && !loaded.rendered().unwrap().contains("hunter"));
    write("app/all.yaml", &MANIFEST.replace("main:1", "main:2"));
    assert_ne!(release.digest().unwrap(), loaded.digest);
}

#[test]
fn a_mistake_in_an_addon_is_a_usage_error() {
    for (addon, said) in [
        ("name: a", "one source"),
        ("name: a, manifest: /nowhere.yaml", "cannot read /nowhere.yaml"),
        ("name: a, manifest: /dev/null", "holds no Kubernetes objects"),
        ("name: a, manifest: 'https://a.test/a.yaml'", "needs its checksum"),
        ("name: a, manifest: a.yaml, values: {a: 1}", "only a chart has values"),
        ("name: a, chart: web", "write ./web for a folder"),
        ("name: a, chart: 'oci://a.test/web'", "helm pull"),
        ("name: A_b, chart: ./web", "write a-b"),
        ("name: a, chart: ./a}, {name: a, chart: ./b", "two add-ons are called a"),
    ] {
        let error = hosts::cluster(Path::new("/"), &format!("addons: [{{{addon}}}]")).err().unwrap();
        assert!(error.kind == Kind::Usage && error.report().contains(said), "{addon}\n{}", error.report());
    }
}

#[test]
fn a_chart_is_found_in_its_index_with_its_checksum() {
    let sum = "a".repeat(64);
    let index = format!(
        "entries:\n  web:\n  - {{version: v1.10, digest: {sum}, urls: [web.tgz]}}\n  - {{version: 1.0.0, urls: [b]}}"
    );
    let find = |version| load::look_up("https://a.test/charts/index.yaml#x", index.as_bytes(), "web", version, None);
    assert_eq!(
        find("1.10").unwrap(),
        Artifact { url: "https://a.test/charts/web.tgz".into(), checksum: Checksum::Pinned(sum) }
    );
    assert!(find("1.0.0").unwrap_err().message.contains("has no checksum"));
    assert_eq!(find("2").unwrap_err().seen, ["it has v1.10, 1.0.0"]);
}

#[test]
fn a_workload_is_ready_only_once_its_new_pods_are() {
    let verdict = |kind: &str, status: Value, lost| {
        let mut object = json!({"kind": kind, "metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": {"observedGeneration": 2}});
        crate::kubeadm::merge(&mut object["status"], &status);
        ready::check(&object, lost).err().map(|miss| miss.may_pass())
    };
    let (waiting, failed) = (Some(true), Some(false));
    let deployment =
        |all, seen| json!({"replicas": all, "updatedReplicas": 2, "availableReplicas": 2, "observedGeneration": seen});
    assert_eq!(verdict("Deployment", deployment(2, 2), 0), None);
    assert_eq!(verdict("Deployment", deployment(3, 2), 0), waiting);
    assert_eq!(verdict("Deployment", deployment(2, 1), 0), waiting);
    let daemons = json!({"desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 2});
    assert_eq!((verdict("DaemonSet", daemons.clone(), 0), verdict("DaemonSet", daemons, 1)), (waiting, None));
    assert_eq!(verdict("StatefulSet", json!({"readyReplicas": 2, "updatedReplicas": 1}), 0), waiting);
    let job = |kind| json!({"conditions": [{"type": kind, "status": "True"}]});
    assert_eq!([job("Complete"), job("Failed"), json!({})].map(|it| verdict("Job", it, 0)), [None, failed, waiting]);
}
