//! containerd 2 as Keelson sets it up, and the registries that it pulls from.

use serde_json::json;

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    with_containerd_2: "containerd 2 with a drop-in, a migrated file, a late mirror, and then a private registry" => containerd_2();
    pinned_images: "A bundle's images under the kubelet's garbage collection" => pinned();
}

const MIRROR: &str = "172.29.0.6";

fn two_bare_hosts() -> Lab {
    let lab = Lab::up(&["--bare", "--current", "cp1,w1", "--control-planes", "1", "--workers", "1"]);
    script(&["mirror"]).unwrap();
    lab
}

/// Has the node's kubelet pull an image of kubeadm's from its registry. Returns the end of the pod's first attempt.
fn pull(node: &str, pod: &str) -> String {
    let image = "$(kubectl -n kube-system get deployment coredns -o jsonpath='{..image}')";
    let place = json!({"spec": {"nodeName": node}});
    let run =
        format!("kubectl run {pod} --image {image} --image-pull-policy Always --restart Never --overrides '{place}'");
    eventually("the API", || try_sh("cp1", &format!("{run} --command -- /busybox true")));
    let state = format!("kubectl get pod {pod} -o jsonpath='{{..state..reason}}' | grep -E 'Completed|ImagePull'");
    eventually("the pod to end", || try_sh("cp1", &state))
}

fn containerd_2() -> String {
    let lab = two_bare_hosts();
    // No pod starts here without this setting, so the drop-in must have been read.
    lab.edit(|inventory| drop(inventory.as_object_mut().unwrap().remove("containerd")));
    let drop_in = "version = 3\n[plugins.\"io.containerd.cri.v1.runtime\"]\nrestrict_oom_score_adj = true";
    for host in ["cp1", "w1"] {
        sh(host, &format!("mkdir -p /etc/containerd/conf.d; echo '{drop_in}' >/etc/containerd/conf.d/99-lab.toml"));
    }
    sh(
        "w1",
        r#"/lab/seed/current/runtime/bin/containerd -c /lab/seed/current/debian.toml config migrate |
            sed -E "/^imports/d; 0,/config_path = ''/s||config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'|" >/etc/containerd/config.toml
        grep -q "bin_dirs = ..\/usr/lib/cni" /etc/containerd/config.toml
        grep -q certs.d:/etc/docker /etc/containerd/config.toml"#,
    );

    sh("mirror", "iptables -I INPUT -p tcp --dport 5000 -j REJECT --reject-with tcp-reset");
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Says("host/images", "to be pulled"));
    eventually("a pull to fail", || try_sh("mirror", "iptables -nvxL INPUT 1 | awk '{exit $1 == 0}'"));
    sh("mirror", "iptables -D INPUT 1");
    apply.end().exits(0);
    lab.assert_cluster(&["cp1", "w1"]);
    assert_eq!(lab.run("plan").exits(0).planned(), [""; 0]);
    assert_eq!(pull("w1", "mirrored"), "Completed");

    private_registry(&lab);
    "Pods start, and the kubelet pulls through the mirror; with the right password and CA only".into()
}

fn private_registry(lab: &Lab) {
    let ca = sh(
        "mirror",
        &format!(
            r#"cd /run
            key() {{ openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout $1.key -out $1.crt -subj /CN=$1 "${{@:2}}" 2>/dev/null; }}
            key ca
            key server -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:{MIRROR} -addext basicConstraints=CA:false
            python3 -W ignore -c 'import crypt; print("robot:" + crypt.crypt("pull-me \"now\"", crypt.METHOD_BLOWFISH))' >users
            sed "s|http: {{addr: ':5000'}}|http: {{addr: ':5443', tls: {{certificate: /run/server.crt, key: /run/server.key}}}}, \
              auth: {{htpasswd: {{realm: lab, path: /run/users}}}}|" /etc/registry.yaml >private.yaml
            systemctl stop registry
            systemd-run --quiet /usr/local/bin/docker-registry serve /run/private.yaml
            cat ca.crt"#
        ),
    );
    std::fs::write(lab.folder.join("ca.pem"), ca).unwrap();
    let login = |password: &str, ca: Option<&str>| {
        lab.edit(|inventory| {
            let mut private = json!({"name": format!("{MIRROR}:5443"), "user": "robot"});
            private["password"] = json!({"command": ["echo", password]});
            ca.into_iter().for_each(|ca| private["caFile"] = ca.into());
            inventory["registries"] =
                json!([{"name": "registry.k8s.io", "mirrors": [format!("https://{MIRROR}:5443")]}, private]);
        });
        assert!(!lab.run("apply --yes").exits(0).stdout.contains("pull-me"));
    };
    login("pull-me \"now\"", None);
    assert!(pull("w1", "no-ca").contains("ImagePull"));
    login("pull-me later", Some("ca.pem"));
    assert!(pull("w1", "wrong-password").contains("ImagePull"));
    login("pull-me \"now\"", Some("ca.pem"));
    assert_eq!(pull("w1", "private"), "Completed");

    // A new host gets its images from there too, with either major of containerd.
    lab.install(&["w2"]);
    let old =
        "cp -a /lab/seed/runtime/. /usr/; mkdir /opt/cni; ln -s /usr/lib/cni /opt/cni/bin; systemctl daemon-reload";
    sh("w2", old);
    lab.list("w2");
    lab.edit(|inventory| {
        inventory.as_object_mut().unwrap().remove("versions");
        inventory["containerd"] = json!({"plugins": {"io.containerd.grpc.v1.cri": {"restrict_oom_score_adj": true}}});
    });
    lab.run("apply --yes").exits(0);
    assert!(sh("w2", "containerd --version").contains("1.6."));
    assert_eq!(pull("w2", "private-1"), "Completed");
}

fn pinned() -> String {
    let lab = two_bare_hosts();
    std::fs::copy(lab.folder.join("bundled.yaml"), lab.folder.join("cluster.yaml")).unwrap();
    lab.run("bundle").exits(0);
    power("kill", "mirror");
    lab.run("apply --yes").exits(0);

    // The worker's CoreDNS image is unused once its pods are gone, and the scheduler's is one that came by other means.
    sh("cp1", "kubectl -n kube-system scale deployment coredns --replicas 0");
    eventually("CoreDNS to go", || try_sh("w1", "! ctr -n k8s.io containers list | grep coredns"));
    sh("w1", "ctr -n k8s.io images import /lab/seed/1.34.3/images/kube-scheduler.tar");
    let has = |name: &str| try_sh("w1", &format!("ctr -n k8s.io images list -q | grep {name}"));
    has("kube-scheduler").unwrap();
    sh(
        "w1",
        "sed -i 's/^imageMinimumGCAge.*/imageMinimumGCAge: 1s/' /var/lib/kubelet/config.yaml
        echo 'evictionHard: {imagefs.available: 99.9%}' >>/var/lib/kubelet/config.yaml
        systemctl restart kubelet",
    );
    eventually("the other image to be collected", || has("kube-scheduler").map_or(Ok(()), Err));
    has("coredns").unwrap();
    "An unused image from the bundle stays, while another is collected".into()
}
