//! The lab with upstream's own downloads and images. It needs the internet, and a machine that may be thrown away.

#[path = "../rig/mod.rs"]
mod rig;

use rig::*;
use serde_json::json;

const BUSYBOX: &str = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1";

/// The version that `keelson new` writes, unless KEELSON_KUBERNETES names another.
fn version() -> String {
    std::env::var("KEELSON_KUBERNETES").ok().filter(|version| !version.is_empty()).unwrap_or_else(|| {
        let example: serde_json::Value =
            serde_saphyr::from_str(include_str!("../../inventories/builtin.yaml")).unwrap();
        example["kubernetes"].as_str().unwrap().to_owned()
    })
}

fn pod(name: &str, node: &str, command: &str, ports: serde_json::Value) -> serde_json::Value {
    let container = json!({"name": name, "image": BUSYBOX, "command": ["sh", "-c", command], "ports": ports});
    let spec = json!({"nodeName": node, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"run": name}}, "spec": spec})
}

fn carries_traffic(network: &str) {
    assert_eq!(std::env::var("DISPOSABLE").as_deref(), Ok("yes"), "pod networks change this machine's kernel settings");
    let lab = Lab::up(&["--upstream", "--current", "cp1,cp2,cp3,w1,w2", "--kubernetes", &version()]);
    lab.edit(|inventory| inventory["network"]["cni"] = network.into());
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    assert_eq!(lab.run("plan").exits(0).planned(), [""; 0]);

    let serve = "echo from-w2 >/tmp/index.html; httpd -f -h /tmp";
    let server = pod("server", "w2", serve, json!([{"containerPort": 80, "hostPort": 8080}]));
    for pod in [server, pod("client", "w1", "sleep 3600", json!([]))] {
        eventually("the API", || try_sh("cp1", &format!("kubectl apply -f - <<'END'\n{pod}\nEND")));
    }
    sh("cp1", "kubectl expose pod server --port 80");
    let fetch = "kubectl exec client -- timeout 5 wget -qO- http://server.default.svc.cluster.local";
    assert_eq!(eventually("a pod on w1 to reach one on w2 by name", || try_sh("cp1", fetch)), "from-w2");
    let fetch = format!("curl -fsS -m 5 http://{}:8080", address("w2"));
    assert_eq!(eventually("the host port", || try_sh("gw", &fetch)), "from-w2");
}

#[test]
fn flannel() {
    carries_traffic("flannel");
}

#[test]
fn calico() {
    carries_traffic("calico");
}

#[test]
fn cilium() {
    carries_traffic("cilium");
}
