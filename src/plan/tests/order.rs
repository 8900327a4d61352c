//! The order that the built-in playbooks give.

use super::*;
use crate::engine::When;
use crate::inventory::{Driver, Hairpin};
use crate::plan::playbook::Playbook;

fn behind_unmanaged(fake: &mut FakeCluster, hairpin: Hairpin) {
    let balancer = &mut fake.inventory.load_balancer[0];
    (balancer.driver, balancer.hairpin) = (Driver::Unmanaged, Some(hairpin));
}

#[test]
fn joiners_are_out_before_init_and_return_after_their_join() {
    let mut fake = FakeCluster::blank(5, 2);
    fake.drained.push("cp1");
    let plan = planned(&fake);
    assert_eq!(plan.hosts_of("control-plane/init"), ["cp1"]);
    assert_eq!(plan.hosts_of("lb/seed"), ["cp1"]);
    plan.assert_order(&["certs/create@cp1", "lb/seed@cp1", "control-plane/init@cp1", "lb/ready@cp1"]);
    for name in ["cp2", "cp3", "cp4", "cp5"] {
        let [drain, copy, join, add] =
            ["lb/drain", "certs/distribute", "control-plane/join", "lb/add"].map(|step| format!("{step}@{name}"));
        plan.assert_order(&[&drain, "control-plane/init@cp1", "lb/ready@cp1", &join, &add, "cluster/verify@cp1"]);
        plan.assert_order(&["certs/create@cp1", &copy, &join]);
        assert_eq!(plan.step(&join).lock.as_deref(), Some("etcd-membership"));
    }
    assert!(plan.plan.limits.holders.get("etcd-membership").is_none_or(|holders| *holders == 1));
    assert_eq!(plan.destructive(), NONE);
}

#[test]
fn a_host_is_marked_before_anything_else_is_done_to_it() {
    let plan = planned(&FakeCluster::blank(3, 2));
    for step in plan.plan.graph.steps() {
        let mark = if step.host == "cp1" { "certs/create@cp1".to_owned() } else { format!("host/mark@{}", step.host) };
        assert!(step.id == mark || plan.needs(&step.id, &mark), "{} does not need {mark}", step.id);
    }
}

#[test]
fn workers_wait_for_the_endpoint_and_for_no_other_join() {
    let plan = planned(&FakeCluster::blank(3, 2));
    plan.assert_order(&["lb/ready@cp1", "worker/join@w1", "network/routes@w1", "cluster/verify@cp1"]);
    for other in ["worker/join@w2", "control-plane/join@cp2", "control-plane/join@cp3"] {
        assert!(!plan.needs("worker/join@w1", other) && !plan.needs(other, "worker/join@w1"), "{other}");
    }
}

#[test]
fn many_workers_hold_up_neither_init_nor_each_other() {
    let plan = planned(&FakeCluster::blank(3, 2));
    let ids = ["control-plane/init@cp1", "worker/join@w1", "host/mark@w2"];
    assert!(ids.map(|id| plan.step(id).rank).is_sorted_by(|one, next| one < next));
    assert_eq!(plan.plan.limits.holders[plan.step("worker/join@w1").lock.as_deref().unwrap()], 25);
}

#[test]
fn joiners_get_their_certificates_during_init() {
    let plan = planned(&FakeCluster::blank(3, 0));
    plan.assert_order(&["certs/issue@cp2", "control-plane/join@cp2"]);
    assert!(!plan.needs("certs/issue@cp2", "control-plane/init@cp1"));
}

#[test]
fn tokens_are_revoked_however_the_joins_fare() {
    let plan = planned(&FakeCluster::blank(3, 1));
    for join in ["control-plane/join@cp2", "control-plane/join@cp3", "worker/join@w1"] {
        assert!(plan.step("tokens/revoke@cp1").after.contains(&plan.index(join)), "{join}");
        assert!(!plan.needs("tokens/revoke@cp1", join), "{join}");
    }
}

#[test]
fn a_detour_spans_the_join_and_always_ends() {
    let mut fake = FakeCluster::blank(3, 0);
    behind_unmanaged(&mut fake, Hairpin::Local);
    let plan = planned(&fake);
    plan.assert_order(&["lb/ready@cp1", "lb/detour@cp2", "control-plane/join@cp2", "lb/end-detour@cp2", "lb/add@cp2"]);
    assert_eq!(plan.step("lb/end-detour@cp2").when, When::Always);
    assert_eq!(plan.hosts_of("lb/drain"), NONE);
    assert_eq!(planned(&FakeCluster::blank(3, 0)).hosts_of("lb/detour"), NONE);
}

#[test]
fn a_detour_starts_after_the_wipe_that_would_end_it() {
    let mut fake = FakeCluster::running(2, 0);
    behind_unmanaged(&mut fake, Hairpin::Local);
    cut_join_short(&mut fake, "cp2", false);
    planned(&fake).assert_order(&["host/reset@cp2", "lb/detour@cp2", "control-plane/join@cp2"]);
}

#[test]
fn a_hairpin_that_drops_connections_needs_a_declared_redirect() {
    let mut fake = FakeCluster::blank(3, 0);
    behind_unmanaged(&mut fake, Hairpin::Drop);
    assert_refused(&fake, &["lb-hairpin", "selfRedirect: true"]);
    fake.inventory.load_balancer[0].self_redirect = true;
    let plan = planned(&fake);
    plan.assert_order(&["lb/redirect-first@cp1", "control-plane/init@cp1"]);
    plan.assert_order(&["control-plane/join@cp2", "lb/redirect@cp2", "lb/add@cp2"]);
}

#[test]
fn a_working_node_leaves_after_its_successor_serves() {
    let mut fake = FakeCluster::running(3, 1);
    fake.set_absent("cp1");
    fake.list(Role::ControlPlane, "cp4", "192.0.2.14");
    let plan = planned(&fake);
    plan.assert_order(&[
        "control-plane/join@cp4",
        "lb/add@cp4",
        "leave/withdraw@cp1",
        "leave/evict@cp1",
        "leave/stop@cp1",
        "leave/etcd@cp1",
        "leave/reset@cp1",
        "leave/forget@cp1",
    ]);
    assert_eq!(plan.step("leave/etcd@cp1").lock.as_deref(), Some("etcd-membership"));
    assert!(plan.destructive().iter().all(|id| id.ends_with("@cp1")), "{:?}", plan.destructive());
}

#[test]
fn a_dead_member_goes_before_its_successor_joins() {
    let mut fake = FakeCluster::running(3, 1);
    fake.switch_off("cp3");
    fake.set_absent("cp3");
    fake.list(Role::ControlPlane, "cp4", "192.0.2.14");
    let plan = planned(&fake);
    plan.assert_order(&["lb/remove@cp3", "etcd/remove@cp3", "control-plane/join@cp4"]);
    assert_eq!(plan.destructive(), ["etcd/remove@cp3", "lb/remove@cp3", "node/forget@cp3"]);
}

#[test]
fn an_upgrade_takes_one_control_plane_node_at_a_time_and_the_workers_last() {
    let mut fake = FakeCluster::running(3, 1);
    fake.inventory.kubernetes = Some("1.35.0".parse().unwrap());
    let plan = planned(&fake);
    for name in ["cp1", "cp2", "cp3"] {
        let ids = ["lb/withdraw", "control-plane/update", "control-plane/kubelet", "lb/return"]
            .map(|id| format!("{id}@{name}"));
        let ids = ids.each_ref().map(String::as_str);
        plan.assert_order(&[&ids[..], &["settings/upload@cp1", "worker/kubelet@w1"]].concat());
        assert!(ids.iter().all(|id| plan.step(id).chain.as_deref() == Some("control-plane")));
        assert_eq!(plan.step(ids[3]).when, When::Always);
        assert_eq!(plan.step(&format!("control-plane/roll-back@{name}")).when, When::OnFailure);
    }
    assert!(plan.plan.limits.holders.get("control-plane").is_none_or(|holders| *holders == 1));
}

#[test]
fn a_rollout_goes_on_with_the_node_that_it_left_half_done() {
    for (work, api_ready) in [(vec![Pending::Update, Pending::Rotation], false), (vec![Pending::Rotation], true)] {
        let mut fake = FakeCluster::running(3, 0);
        fake.inventory.kubeadm.cluster = serde_json::json!({"apiServer": {"certSANs": ["api.example.test"]}});
        (fake.host("cp3").pending, fake.host("cp3").api_ready) = (work, api_ready);
        fake.drained.push("cp3");
        let plan = planned(&fake);
        assert!(plan.step("control-plane/update@cp3").rank < plan.step("lb/withdraw@cp1").rank);
    }
}

#[test]
fn an_upgrade_evicts_only_pods_that_have_somewhere_to_go() {
    let evicts = |change: fn(&mut FakeCluster)| {
        let mut fake = FakeCluster::running(1, 2);
        fake.inventory.kubernetes = Some("1.34.4".parse().unwrap());
        fake.objects.get_mut("cp1").unwrap().taints.push(serde_json::json!({"key": "role", "effect": "NoSchedule"}));
        change(&mut fake);
        planned(&fake).has("worker/evict@w1")
    };
    assert!(evicts(|_| {}));
    assert!(!evicts(|fake| fake.set_absent("w2")));
    assert!(!evicts(|fake| fake.objects.get_mut("w2").unwrap().cordoned = true));
    assert!(!evicts(|fake| fake.objects.get_mut("w2").unwrap().taints = fake.objects["cp1"].taints.clone()));
}

#[test]
fn a_leaving_node_gives_up_the_built_in_balancer_before_another_takes_it_on() {
    let mut fake = FakeCluster::running_behind(3, "endpoint: 192.0.2.10:8443\nloadBalancer: {type: builtin}");
    fake.host("cp1").units.push("keelson-haproxy.service");
    fake.set_absent("cp1");
    fake.list(Role::ControlPlane, "cp4", "192.0.2.14");
    let mut cluster = fake.cluster();
    cluster.pools.iter_mut().for_each(|pool| pool.pending.push("update keepalived.conf".to_owned()));
    let plan = Planned::of(&cluster).unwrap();
    plan.assert_order(&["host/prepare@cp4", "leave/retire@cp1", "lb/configure@cp4", "leave/withdraw@cp1"]);
    plan.assert_order(&["leave/retire@cp1", "lb/configure@cp2"]);
}

#[test]
fn a_node_that_the_built_in_balancer_no_longer_lists_gives_it_up() {
    let retiring = |driver: serde_json::Value| {
        let mut fake = FakeCluster::running(3, 2);
        fake.inventory.load_balancer[0].driver = serde_json::from_value(driver).unwrap();
        ["cp1", "cp2", "w1"].iter().for_each(|name| fake.host(name).units.push("keelson-haproxy.service"));
        fake.set_absent("w1");
        let plan = planned(&fake);
        [plan.hosts_of("lb/retire").join(" "), plan.hosts_of("leave/retire").join(" ")]
    };
    assert_eq!(retiring(serde_json::json!({"type": "builtin", "hosts": ["cp1", "w2"]})), ["cp2", "w1"]);
    // It may be what serves the endpoint.
    assert_eq!(retiring(serde_json::json!({"type": "unmanaged"})), ["", "w1"]);
}

#[test]
fn a_control_plane_node_joins_an_adopted_cluster_once_kubeadm_has_the_hand_edits() {
    let mut fake = FakeCluster::running(1, 0);
    remove_marks(&mut fake);
    fake.flags.adopt = true;
    fake.list(Role::ControlPlane, "cp2", "192.0.2.14");
    let mut cluster = fake.cluster();
    let api = cluster.api.as_mut().unwrap();
    api.recorded.saved = false;
    api.hand_edits = Some(serde_json::json!({"apiServer": {"extraArgs": [{"name": "v", "value": "1"}]}}));
    let plan = Planned::of(&cluster).unwrap();
    plan.assert_order(&["cluster/adopt@cp1", "control-plane/join@cp2"]);
    let listed = plan.plan.listed().into_iter().find(|step| step.id == "cluster/adopt@cp1").unwrap();
    assert_eq!(listed.details, ["+ cluster.apiServer.extraArgs[v]: 1 (edited by hand)"]);
}

#[test]
fn the_last_member_restarts_in_place_and_the_plan_shows_the_outage() {
    let mut fake = FakeCluster::running(1, 0);
    fake.inventory.kubernetes = Some("1.34.4".parse().unwrap());
    let plan = planned(&fake);
    assert_eq!(plan.hosts_of("lb/withdraw"), NONE);
    assert!(plan.step("control-plane/update@cp1").summary.contains("Outage"));
}

#[test]
fn edges_grow_with_the_hosts_and_not_with_their_square() {
    type Change = fn(&mut FakeCluster, &str);
    let changes: [(&str, Change); 7] = [
        ("new", |fake, name| {
            fake.reinstall(name);
            fake.forget(name);
        }),
        ("reinstalled", FakeCluster::reinstall),
        ("stopped", FakeCluster::stop),
        ("absent", FakeCluster::set_absent),
        ("half joined", |fake, name| {
            fake.host(name).pending.push(Pending::Join);
            fake.forget(name);
        }),
        ("upgraded", |fake, _| fake.inventory.kubernetes = Some("1.35.0".parse().unwrap())),
        ("adopted", |fake, _| {
            remove_marks(fake);
            fake.flags.adopt = true;
        }),
    ];
    let assert_linear = |what: &str, fake: &dyn Fn(usize) -> FakeCluster| {
        let edges = |workers| planned(&fake(workers)).plan.listed().iter().map(|step| step.needs.len()).sum::<usize>();
        let (few, more, many) = (edges(10), edges(20), edges(60));
        assert!(more > few && many - more == (more - few) * 4, "{what}: {few}, {more} and {many} edges");
    };
    assert_linear("blank", &|workers| FakeCluster::blank(3, workers));
    for (what, change) in changes {
        assert_linear(what, &|workers| {
            let mut fake = FakeCluster::running(3, workers);
            (1..=workers).for_each(|number| change(&mut fake, &format!("w{number}")));
            fake
        });
    }
}

#[test]
fn a_reinstalled_worker_holds_up_no_other_node() {
    let mut fake = FakeCluster::running(3, 2);
    ["cp3", "w1", "w2"].into_iter().for_each(|name| fake.reinstall(name));
    let plan = planned(&fake);
    plan.assert_order(&["host/mark@cp3", "etcd/remove@cp3", "control-plane/join@cp3"]);
    plan.assert_order(&["host/mark@w1", "node/forget@w1", "worker/join@w1"]);
    assert!(!plan.needs("worker/join@w2", "host/mark@w1") && !plan.needs("control-plane/join@cp3", "host/mark@w1"));
}

#[test]
fn many_hosts_that_wait_for_many_wait_through_one_step() {
    let playbook = "steps:
      - {id: first, hosts: workers, action: kubeadm-join}
      - {id: skipped, hosts: workers, action: tidy-host, needsAll: [first]}
      - {id: second, hosts: workers, action: kubeadm-join, needs: [skipped]}
      - {id: soft, hosts: workers, action: kubeadm-join, afterAll: [second]}
      - {id: undo, hosts: workers, action: kubeadm-join, needsAll: [soft], when: onFailure}";
    let cluster = planned(&FakeCluster::blank(1, 300)).cluster;
    let planned = Planned { plan: Plan::new(&Playbook::parse(&[playbook]).unwrap(), &cluster).unwrap(), cluster };
    assert_eq!(planned.plan.listed().iter().map(|step| step.needs.len()).sum::<usize>(), 6 * 300);
    assert!(planned.needs("second@w300", "first@w7"));
    // A failure among those must not hold the last ones back.
    let gather = planned.step("steps/gather-2@w1");
    assert_eq!((gather.needs.len(), gather.after.len()), (0, 300));
    assert_eq!(planned.step("soft@w9").needs, [planned.index("steps/gather-2@w1")]);
    assert_eq!(planned.step("undo@w9").needs, [planned.index("steps/gather-3@w1")]);
    assert_eq!(planned.step("steps/gather-3@w1").when, When::Gathered);
    assert!(Playbook::parse(&["steps: [{id: a, hosts: workers, action: tidy-host, when: gathered}]"]).is_err());
}

#[test]
fn many_renamed_workers_make_no_square() {
    let edges = |workers: usize| {
        let mut fake = FakeCluster::running(3, workers);
        fake.inventory.upkeep.max_unavailable = serde_json::from_value("100%".into()).unwrap();
        for name in (1..=workers).map(|n| format!("w{n}")) {
            let host = fake.listed(&name).host.clone();
            fake.set_absent(&name);
            fake.list(Role::Worker, &format!("new-{name}"), &host);
        }
        planned(&fake).plan.listed().iter().map(|step| step.needs.len()).sum::<usize>()
    };
    let (few, many) = (edges(120), edges(360));
    assert!(many < 4 * few, "{few} edges, and {many} for three times the workers");
}

#[test]
fn a_step_that_is_not_needed_passes_its_edges_on() {
    // Nothing needs tidying on a blank host.
    let playbook = "steps:
      - {id: first, hosts: joiners, action: issue-certificates}
      - {id: skipped, hosts: joiners, action: tidy-host, needs: [first]}
      - {id: same-host, hosts: joiners, action: issue-certificates, needs: [skipped]}
      - {id: every-host, hosts: first, action: issue-certificates, needsAll: [skipped]}";
    let cluster = planned(&FakeCluster::blank(3, 0)).cluster;
    let listed = Plan::new(&Playbook::parse(&[playbook]).unwrap(), &cluster).unwrap().listed();
    let needs = |id: &str| listed.iter().find(|step| step.id == id).map(|step| step.needs.join(" "));
    assert_eq!(needs("skipped@cp2"), None);
    assert_eq!(needs("same-host@cp2").unwrap(), "first@cp2");
    assert_eq!(needs("every-host@cp1").unwrap(), "first@cp2 first@cp3");
}

#[test]
fn a_cycle_or_an_unknown_step_is_found_across_playbooks() {
    let playbook = |id: &str, edge: &str| format!("steps: [{{id: {id}, hosts: all, action: mark-host, {edge}}}]");
    let error = |second: &str| Playbook::parse(&[&playbook("one", "needsAll: [two]"), second]).err().unwrap();
    let cycle = error(&playbook("two", "afterAll: [one]"));
    assert_eq!((cycle.kind, &*cycle.message), (Kind::Usage, "these steps wait for each other in a cycle: one, two"));
    let unknown = error(&playbook("too", "needs: []"));
    assert_eq!((unknown.kind, &*unknown.message), (Kind::Usage, "one waits for two, and there is no such step"));
    assert!(error(&playbook("two", "unless: [one]")).message.contains("unless"));
}
