//! Nodes that come and go.

use std::time::Instant;

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
growth: "Grow from 1 to 3 to 5, add a worker, remove one against a disruption budget" => grow_and_shrink();
}

fn grow_and_shrink() -> String {
    let lab = Lab::built(&["--control-planes", "1", "--workers", "1"]);
    let mut nodes = vec!["cp1", "w1"];
    let mut seconds = 0.0;
    for more in [&["w2"][..], &["cp2", "cp3"], &["cp4", "cp5"]] {
        lab.install(more);
        more.iter().for_each(|host| lab.list(host));
        let start = Instant::now();
        let applied = lab.run("apply --yes").exits(0);
        if more == ["w2"] {
            seconds = start.elapsed().as_secs_f32();
        }
        let on_others = applied.steps("step-started").into_iter().filter(|id| id.ends_with("@w1"));
        assert_eq!(on_others.collect::<Vec<_>>(), ["network/routes@w1"]);
        nodes.extend(more);
        lab.assert_serving(&nodes);
    }

    sh(
        "cp1",
        r#"kubectl run guarded --image "$(kubeadm config images list --config /etc/keelson/init.yaml 2>/dev/null | grep pause)" \
          --overrides '{"spec": {"nodeName": "w2"}}'
        kubectl wait --for condition=Ready pod/guarded
        kubectl create poddisruptionbudget guarded --selector run=guarded --min-available 1"#,
    );
    lab.edit(|inventory| inventory["workers"][1]["state"] = "absent".into());
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Says("leave/evict@w2", "guarded"));
    sh("cp1", "kubectl get pod guarded; kubectl delete poddisruptionbudget guarded");
    apply.end().exits(0);
    nodes.retain(|node| *node != "w2");
    lab.assert_serving(&nodes);
    format!("Healthy at each size; the worker is added in {seconds:.1} s; the removal waits for the budget")
}

/// One under a new name, another at a new address, and a worker with no runtime is removed.
pub fn replace_the_dead(lab: &Lab) -> String {
    sh(
        "cp2",
        r#"kubectl run stuck --image "$(kubectl -n kube-system get deployment coredns -o jsonpath='{..image}')" \
          --overrides '{"spec": {"nodeName": "w2", "terminationGracePeriodSeconds": 1}}' --command -- /busybox sleep 900
        kubectl wait --for condition=Ready pod/stuck"#,
    );
    // Its kubelet goes on reporting, and can stop no pod.
    sh("w2", "systemctl stop containerd");
    power("kill", "cp1");
    lab.install(&["cp4"]);
    lab.list("cp4");
    lab.edit(|inventory| inventory["controlPlane"][0]["state"] = "absent".into());
    lab.edit(|inventory| inventory["workers"][1]["state"] = "absent".into());
    lab.run("apply --yes").exits(0);
    lab.assert_serving(&["cp2", "cp3", "cp4", "w1"]);

    power("kill", "cp3");
    lab.install(&["cp5"]);
    lab.edit(|inventory| inventory["controlPlane"][2]["host"] = address("cp5").into());
    lab.run("apply --yes").exits(0);
    let mut members = lab.etcd_members("cp5").unwrap();
    members.sort();
    assert_eq!(members, ["cp2", "cp3", "cp4"]);
    assert!(sh("cp2", "kubectl get node cp3 -o wide").contains(&address("cp5")));
    let servers = lab.haproxy("show servers state control-plane");
    assert!(servers.contains(&address("cp5")) && !servers.contains(&address("cp3")), "{servers}");
    assert_eq!(lab.in_rotation("lb", HAPROXY).unwrap().len(), 3);
    "Three voters and three members in rotation after each, in one `apply`".into()
}
