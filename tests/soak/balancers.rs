//! Bootstraps behind each kind of balancer. GCP's and F5's control APIs are doubles; the packets are real.

use std::time::Instant;

use serde_json::json;

use crate::doubles::{f5, gcp};
use crate::rig::faults::{Bootstrap, Then};
use crate::rig::*;
use crate::steering;
use crate::table::scenarios;

scenarios! {
    gcp_backend_service: "GCP backend service: all three start as members, and a node is then lost from its group" =>
        behind_backend_service();
    gcp_target_pool: "GCP target pool, with the relay to `/readyz`" => behind_target_pool();
    unmanaged_hairpin: "`unmanaged`, with GCP's hairpin, and Keelson killed while a joining node's traffic is redirected" => behind_unmanaged();
    dropped_hairpin: "`unmanaged`, dropping members' own connections" => behind_dropping();
    f5_virtual_server: "F5, first with a client-ssl profile" => behind_f5();
    builtin_on_two_hosts: "`builtin` on two hosts, and the one with the address stopped" => builtin_failover();
    builtin_on_the_nodes: "`builtin` on the control-plane nodes, every host restarted, the holder replaced, one reset and one unlisted" => builtin_on_nodes();
    haproxy_lacking_a_server: "`haproxy` with no server for cp3, and one for a stranger" => incomplete_haproxy();
}

fn google(lab: &Lab, kind: gcp::Kind) -> gcp::Gcp {
    steering::check_readiness();
    let instances =
        CONTROL_PLANE.iter().zip(gcp::ZONES).map(|(name, zone)| gcp::Instance::new(name, zone, &address(name)));
    let google = gcp::Gcp::start(kind, instances.collect(), &CONTROL_PLANE);
    CONTROL_PLANE.iter().for_each(|host| steering::hairpin(host, true));
    let agent = steering::guest_agent();
    agent.send(google.members()).unwrap();
    google.on_change(move |members| {
        steering::rotate(members);
        agent.send(members.to_vec()).unwrap();
    });
    lab.edit(|inventory| {
        inventory["loadBalancer"] = json!({
            "type": "gcp", "project": gcp::PROJECT, "region": gcp::REGION, "name": gcp::NAME,
            "apiUrl": google.url(), "accessToken": {"command": ["echo", gcp::TOKEN]},
        })
    });
    google
}

/// What the lab must reproduce for the other scenarios to mean anything.
fn plain_join_is_refused(lab: &Lab) {
    lab.install(&["cp4"]);
    steering::hairpin("cp4", true);
    let join = sh("cp1", "kubeadm token create --print-join-command");
    let printed = try_sh("cp4", &format!("timeout 12 {join} --control-plane -v 1 2>&1")).unwrap_err();
    assert!(printed.contains(&format!("dial tcp {ENDPOINT}:6443: connect: connection refused")), "{printed}");
}

fn behind_backend_service() -> String {
    let lab = Lab::up(&[]);
    let google = google(&lab, gcp::Kind::BackendService);
    google.health_from(steering::is_ready);
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Started("control-plane/init"));
    let joiners = lab.watch_joiners();
    assert!(!apply.end().exits(0).ran("lb/detour"));
    joiners.assert_none_was_early();
    lab.assert_healthy();
    assert_eq!(google.members(), CONTROL_PLANE);

    google.set_members(&["cp1", "cp3"]);
    assert_eq!(enabled(), ["cp1", "cp3"]);
    lab.run("plan --fail-on-changes").exits(3).says("cp2 is missing from");
    lab.run("lb sync --yes").exits(0);
    assert_eq!(google.members(), CONTROL_PLANE);
    lab.assert_healthy();

    plain_join_is_refused(&lab);
    "Healthy; `plan` shows the lost node and `lb sync` restores it; a plain `kubeadm join` gets `connection refused`"
        .into()
}

fn behind_target_pool() -> String {
    let lab = Lab::up(&[]);
    let google = google(&lab, gcp::Kind::TargetPool);
    google.health_from(|host| {
        Some(try_sh("gw", &format!("curl -fsS -m 3 http://{}:6080/readyz", address(host))).is_ok())
    });
    lab.edit(|inventory| inventory["loadBalancer"]["healthRelayPort"] = 6080.into());
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    assert_eq!(google.members(), CONTROL_PLANE);
    "Healthy".into()
}

fn behind_unmanaged() -> String {
    let lab = Lab::up(&[]);
    steering::check_readiness();
    CONTROL_PLANE.iter().for_each(|host| steering::hairpin(host, true));
    lab.edit(|inventory| inventory["loadBalancer"] = json!({"type": "unmanaged"}));
    let plan = lab.run("plan").exits(0).says("you must make these members");
    assert!(plan.planned().contains(&"lb/detour@cp2".to_owned()));

    let (bootstrap, apply) = Bootstrap::on(lab, faults::LEARNER_ANNOUNCED);
    apply.kill();
    sh(&bootstrap.host, "iptables-save | grep -q KEELSON-DETOUR");
    bootstrap.go_on(Then::FreshApply);
    "Healthy after a fresh `apply`, with no redirect left".into()
}

/// Harsher than AWS or Azure, which lose only the connections that they send back to their sender.
fn behind_dropping() -> String {
    let lab = Lab::up(&[]);
    steering::check_readiness();
    sh("lb", "iptables -I INPUT -p tcp --dport 6443 -m iprange --src-range 172.29.0.11-172.29.0.13 -j DROP");
    lab.edit(|inventory| inventory["loadBalancer"] = json!({"type": "unmanaged", "hairpin": "drop"}));
    let before = lab.fingerprint(&NODES);
    lab.run("apply --yes").exits(5).says("selfRedirect");
    assert_eq!(lab.fingerprint(&NODES), before);

    lab.edit(|inventory| inventory["loadBalancer"]["selfRedirect"] = true.into());
    lab.run("apply --yes").exits(0);
    lab.assert_healthy();
    power("restart", "cp2");
    eventually("cp2 to reach the endpoint after a reboot", || try_sh("cp2", "kubectl --request-timeout 3s get nodes"));
    "Refused with nothing changed; healthy with `selfRedirect`, which survives a reboot".into()
}

fn behind_f5() -> String {
    let lab = Lab::up(&[]);
    steering::check_readiness();
    let member = |host: &str| format!("{}:6443", address(host));
    let host = move |name: &str| CONTROL_PLANE.into_iter().find(|host| member(host) == name).unwrap();
    let device = f5::F5::start(&[&member("cp1"), &member("cp2")]);
    device.with(|device| device.destination = "172.29.0.10:6443");
    device.on_change(move |members| {
        steering::rotate(&members.iter().map(|name| host(name).to_owned()).collect::<Vec<_>>())
    });
    device.health_from(move |name| steering::is_ready(host(name)));
    steering::rotate(&["cp1".into(), "cp2".into()]);
    std::fs::write(lab.folder.join("f5.pem"), device.ca_pem()).unwrap();
    lab.edit(|inventory| {
        inventory["loadBalancer"] = json!({
            "type": "f5", "url": device.url(), "virtualServer": f5::VIRTUAL_SERVER, "caFile": "f5.pem",
            "user": f5::USER, "password": {"command": ["echo", f5::PASSWORD]},
        })
    });

    device.set_profiles(&[("tcp", "tcp"), ("client-ssl", "clientssl")]);
    let before = lab.fingerprint(&NODES);
    lab.run("apply --yes").exits(5).says("lb-tls-termination");
    assert_eq!((lab.fingerprint(&NODES), enabled()), (before, vec!["cp1".to_owned(), "cp2".to_owned()]));

    device.set_profiles(&[("fastl4", "fastL4")]);
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Started("control-plane/init"));
    let joiners = lab.watch_joiners();
    assert!(!apply.end().exits(0).stdout.contains(f5::PASSWORD));
    joiners.assert_none_was_early();
    lab.assert_healthy();
    "Refused with nothing changed; healthy with fastL4, and cp3 added to the pool".into()
}

const BUILTIN: &str = "/run/keelson-haproxy/admin.sock";

fn assert_builtin_serves(lab: &Lab, hosts: &[&str]) {
    for host in hosts {
        eventually("three members in rotation", || match lab.in_rotation(host, BUILTIN)? {
            members if members.len() == 3 => Ok(()),
            members => Err(format!("{host} has {members:?}")),
        });
    }
}

fn builtin_failover() -> String {
    let (lab, hosts) = (Lab::up(&["--no-haproxy"]), ["lb1", "lb2"]);
    lab.install(&hosts);
    lab.edit(|inventory| inventory["loadBalancer"] = json!({"type": "builtin", "hosts": hosts.map(address)}));
    lab.run("apply --yes").exits(0);
    lab.assert_cluster(&NODES);
    assert_builtin_serves(&lab, &hosts);
    assert_eq!(lab.run("plan").exits(0).planned(), [""; 0]);

    let holds = |host: &&str| sh(host, "ip -o address").contains(&format!("{ENDPOINT}/"));
    let [holder] = hosts.into_iter().filter(holds).collect::<Vec<_>>()[..] else { panic!("not one holder") };
    let stopped = Instant::now();
    power("kill", holder);
    let ask = format!(
        "for _ in {{1..240}}; do curl -fsk --connect-timeout 0.2 https://{ENDPOINT}:6443/readyz && exit; sleep 0.05; done; false"
    );
    sh("w1", &ask);
    let gap = stopped.elapsed().as_secs_f32();

    power("start", holder);
    assert_builtin_serves(&lab, &hosts);
    format!("Healthy; the API answers again after {gap:.1} s, and the members survive the host's restart")
}

fn builtin_on_nodes() -> String {
    let lab = Lab::up(&["--no-haproxy"]);
    lab.edit(|inventory| {
        inventory["loadBalancer"] = json!({"type": "builtin"});
        inventory["endpoint"] = format!("{ENDPOINT}:8443").into();
    });
    lab.hurry();
    lab.run("apply --yes").exits(0);
    lab.assert_cluster(&NODES);
    assert_builtin_serves(&lab, &CONTROL_PLANE);

    NODES.iter().for_each(|host| power("kill", host));
    NODES.iter().for_each(|host| power("start", host));
    assert_builtin_serves(&lab, &CONTROL_PLANE);
    lab.assert_pods_reach_each_other();

    let holders = |hosts: &[&'static str]| {
        let holds = |host: &&str| sh(host, "ip -o address").contains(&format!("{ENDPOINT}/"));
        hosts.iter().copied().filter(holds).collect::<Vec<_>>()
    };
    let [holder] = holders(&CONTROL_PLANE)[..] else { panic!("not one holder") };
    let place = CONTROL_PLANE.iter().position(|host| *host == holder).unwrap();
    lab.install(&["cp4"]);
    lab.list("cp4");
    lab.edit(|inventory| inventory["controlPlane"][place]["state"] = "absent".into());
    let mut apply = lab.start("apply --yes");
    apply.reach(Point::Finished("lb/add@cp4"));
    let now = holders(&["cp1", "cp2", "cp3", "cp4"]);
    assert!(now.len() == 1 && now != [holder], "{now:?} hold the address");
    apply.end().exits(0);
    let staying: Vec<&str> = ["cp1", "cp2", "cp3", "cp4"].into_iter().filter(|host| *host != holder).collect();
    lab.assert_cluster(&[&staying, &NODES[3..]].concat());
    assert_builtin_serves(&lab, &staying);
    assert_eq!(lab.run("plan").exits(0).planned(), [""; 0]);

    lab.run("reset --node cp4 --confirm lab --yes").exits(0);
    sh("cp4", "! pgrep -x 'haproxy|keepalived|etcd'");
    lab.run("apply --yes").exits(0);
    assert_builtin_serves(&lab, &staying);

    lab.edit(|inventory| inventory["loadBalancer"]["hosts"] = json!(staying[..2]));
    lab.run("apply --yes").exits(0);
    sh("cp4", "! pgrep -x 'haproxy|keepalived'");
    eventually("one holder", || Some(holders(&staying)).filter(|it| it.len() == 1).ok_or("not one".to_owned()));
    lab.assert_cluster(&[&staying, &NODES[3..]].concat());
    "Healthy; the cluster and pod traffic come back by themselves; the address has one holder in the replacement".into()
}

fn incomplete_haproxy() -> String {
    let lab = Lab::up(&[]);
    sh(
        "lb",
        "sed -i 's/server cp3 172.29.0.13/server old 172.29.0.19/' /etc/haproxy/haproxy.cfg; systemctl restart haproxy",
    );
    lab.run("apply --yes").exits(0).says("reload").says("--prune");
    assert_eq!(enabled(), ["cp1", "cp2", "old", "cp3"]);
    lab.run("apply --yes --prune").exits(0);
    assert_eq!(enabled(), CONTROL_PLANE);
    lab.assert_healthy();

    lab.run("lb drain cp2 --yes").exits(0);
    lab.edit(|inventory| inventory["kubeadm"]["kubelet"]["maxPods"] = 50.into());
    lab.run("apply --yes --state-dir colleague").exits(0);
    lab.run("lb sync --yes --state-dir colleague").exits(0);
    assert_eq!(enabled(), ["cp1", "cp3"]);
    lab.run("lb enable cp2 --yes --state-dir colleague").exits(0);
    lab.assert_healthy();
    "Healthy with a server added; `--prune` removes the stranger; `lb drain` holds through a colleague's rollout".into()
}
