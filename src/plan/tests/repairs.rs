//! Each class of host, and what becomes of it.

use super::*;

#[test]
fn a_healthy_cluster_is_left_alone() {
    let plan = planned(&FakeCluster::running(3, 2));
    assert_eq!(["cp1", "cp3", "w2"].map(|name| plan.state(name)), ["member"; 3]);
    assert_eq!(plan.disturbing(), NONE);
}

#[test]
fn a_blank_first_node_joins_the_cluster_that_the_others_hold() {
    let mut fake = FakeCluster::running(3, 0);
    fake.reinstall("cp1");
    let plan = planned(&fake);
    assert_eq!(plan.state("cp1"), "blank");
    assert_eq!(plan.hosts_of("control-plane/init"), NONE);
    plan.assert_order(&["etcd/remove@cp1", "node/forget@cp1", "control-plane/join@cp1", "lb/add@cp1"]);
    plan.assert_order(&["lb/drain@cp1", "control-plane/join@cp1"]);
    assert_eq!(plan.destructive(), ["etcd/remove@cp1", "node/forget@cp1"]);
}

#[test]
fn a_half_done_init_is_finished_where_it_began() {
    let mut fake = FakeCluster::blank(3, 1);
    *fake.host("cp2") = half_initialised("cp2");
    let plan = planned(&fake);
    assert_eq!(plan.state("cp2"), "half-initialised");
    assert_eq!(plan.hosts_of("control-plane/init"), ["cp2"]);
    assert_eq!(plan.hosts_of("control-plane/join"), ["cp1", "cp3"]);
    assert_eq!(plan.destructive(), NONE);
}

#[test]
fn a_retry_reuses_the_ca() {
    let mut fake = FakeCluster::blank(3, 0);
    *fake.host("cp3") = FakeHost { mark: mark("test", &OWN_CA, "cp3"), ca: Some(&OWN_CA), ..FakeHost::default() };
    let plan = planned(&fake);
    assert_eq!(plan.cluster.ca_hash, fake.host("cp3").mark.clone().map(|mark| mark.ca_hash));
    assert!(plan.step("certs/create@cp3").summary.starts_with("reuse the CA"));
}

#[test]
fn a_joiner_that_has_only_the_operators_ca_gets_the_other_keys() {
    let mut fake = FakeCluster::blank(3, 0);
    for name in fake.names() {
        *fake.host(&name) = FakeHost { mark: mark("test", &OWN_CA, &name), ca: Some(&OWN_CA), ..FakeHost::default() };
    }
    planned(&fake).assert_order(&["certs/create@cp1", "certs/distribute@cp2", "certs/issue@cp2"]);
}

#[test]
fn a_mark_whose_ca_was_never_written_binds_nothing() {
    let mut fake = FakeCluster::blank(3, 0);
    fake.host("cp1").mark = mark("test", &OTHER_CA, "cp1");
    let plan = planned(&fake);
    assert_eq!(plan.cluster.ca_hash, None);
    plan.assert_order(&["certs/create@cp1", "control-plane/init@cp1"]);
}

#[test]
fn a_learner_is_removed_before_its_host_is_wiped_and_before_any_join() {
    let mut fake = FakeCluster::running(2, 0);
    fake.list(Role::ControlPlane, "cp3", "192.0.2.13");
    cut_join_short(&mut fake, "cp2", false);
    let plan = planned(&fake);
    assert_eq!(plan.state("cp2"), "half-joined");
    plan.assert_order(&[
        "etcd/remove@cp2",
        "host/reset@cp2",
        "certs/distribute@cp2",
        "control-plane/join@cp2",
        "lb/add@cp2",
    ]);
    plan.assert_order(&["etcd/remove@cp2", "control-plane/join@cp3"]);
    assert_eq!(plan.step("etcd/remove@cp2").lock.as_deref(), Some("etcd-membership"));
    assert_eq!(plan.destructive(), ["etcd/remove@cp2", "host/reset@cp2"]);
}

#[test]
fn a_learner_that_never_started_is_known_by_its_address() {
    let mut fake = FakeCluster::running(2, 0);
    cut_join_short(&mut fake, "cp2", false);
    fake.host("cp2").traces.retain(|trace| *trace != "etcd-data");
    let member = fake.member("cp2");
    (member.name, member.alive, member.healthy) = (String::new(), false, false);
    planned(&fake).assert_order(&["etcd/remove@cp2", "host/reset@cp2", "control-plane/join@cp2"]);
}

#[test]
fn a_half_joined_voter_is_repaired_forward() {
    let mut fake = FakeCluster::running(2, 0);
    fake.list(Role::ControlPlane, "cp3", "192.0.2.13");
    cut_join_short(&mut fake, "cp2", true);
    let plan = planned(&fake);
    assert_eq!(plan.state("cp2"), "half-joined");
    plan.assert_order(&["control-plane/finish@cp2", "lb/restore@cp2", "control-plane/join@cp3"]);
    assert_eq!(plan.hosts_of("control-plane/join"), ["cp3"]);
    assert_eq!(plan.destructive(), NONE);
}

#[test]
fn the_second_voter_is_started_when_the_quorum_needs_it() {
    let mut fake = FakeCluster::running(2, 1);
    fake.list(Role::ControlPlane, "cp3", "192.0.2.13");
    cut_join_short(&mut fake, "cp2", true);
    fake.stop("cp2");
    let plan = planned(&fake);
    assert_eq!(plan.disturbing(), ["control-plane/revive@cp1", "control-plane/revive@cp2"]);
    assert!(!plan.needs("control-plane/revive@cp2", "control-plane/revive@cp1"));
    assert_eq!(decide::next(&plan.cluster), Some(Operation::Apply));
}

#[test]
fn a_cluster_that_is_all_stopped_is_started() {
    let mut fake = FakeCluster::running(3, 1);
    fake.names().iter().for_each(|name| fake.stop(name));
    let plan = planned(&fake);
    assert_eq!(plan.hosts_of("control-plane/revive"), ["cp1", "cp2", "cp3"]);
    assert_eq!(plan.disturbing().len(), 3);
}

#[test]
fn a_worker_is_finished_if_it_has_registered_and_wiped_if_not() {
    let mut fake = FakeCluster::running(1, 2);
    fake.host("w1").pending.push(Pending::Join);
    fake.host("w2").pending.push(Pending::Join);
    fake.host("w2").recorded = false;
    fake.forget("w2");
    let plan = planned(&fake);
    assert_eq!([plan.state("w1"), plan.state("w2")], ["half-joined"; 2]);
    assert_eq!(plan.hosts_of("worker/finish"), ["w1"]);
    plan.assert_order(&["host/reset@w2", "worker/join@w2"]);
    assert_eq!(plan.destructive(), ["host/reset@w2"]);
}

#[test]
fn unreachable_hosts_are_left_out_and_hold_nothing_up() {
    let mut fake = FakeCluster::running(3, 1);
    fake.switch_off("cp1");
    fake.switch_off("w1");
    fake.list(Role::Worker, "w2", "198.18.0.3");
    let plan = planned(&fake);
    assert_eq!(plan.cluster.unreachable().iter().map(|(name, _)| *name).collect::<Vec<_>>(), ["cp1", "w1"]);
    assert_eq!(plan.disturbing(), ["worker/join@w2"]);
    assert!(plan.plan.graph.steps().iter().all(|step| step.host != "cp1" && step.host != "w1"));

    let mut fresh = FakeCluster::blank(1, 2);
    fresh.switch_off("w1");
    assert_eq!(planned(&fresh).hosts_of("worker/join"), ["w2"]);
}

#[test]
fn only_a_node_that_a_run_drained_is_put_back() {
    let mut fake = FakeCluster::running(3, 0);
    fake.drained = vec!["cp2", "cp3"];
    fake.host("cp2").pending.push(Pending::Rotation);
    let plan = planned(&fake);
    assert_eq!(plan.disturbing(), ["lb/restore@cp2"]);
    let drained = plan.cluster.notes().into_iter().filter(|note| note.id == Some("lb-member-drained"));
    assert_eq!(drained.filter_map(|note| note.host).collect::<Vec<_>>(), ["cp3"]);
}

#[test]
fn what_a_killed_run_left_is_cleared_away() {
    let mut fake = FakeCluster::running(3, 1);
    fake.host("cp2").units.push("keelson-detour.service");
    fake.host("cp3").traces.push("scratch");
    fake.host("w1").pending.push(Pending::Uncordon);
    let mut cluster = fake.cluster();
    cluster.api.as_mut().unwrap().tokens.push("bootstrap-token-abcdef".to_owned());
    let plan = Planned::of(&cluster).unwrap();
    for id in ["lb/end-detour@cp2", "host/tidy@cp3", "worker/uncordon@w1", "tokens/revoke@cp1"] {
        assert!(plan.has(id), "{id} is not in {:#?}", plan.ids());
    }
}

#[test]
fn a_node_that_the_inventory_leaves_out_is_reported_and_kept() {
    let mut fake = FakeCluster::running(3, 2);
    fake.unlist("cp3");
    fake.unlist("w2");
    let plan = planned(&fake);
    assert_eq!((plan.disturbing(), plan.destructive()), (vec![], vec![]));
    let notes: Vec<String> = plan.cluster.notes().into_iter().map(|note| note.text).collect();
    for subject in ["the Node w2", "the Node cp3", "etcd member 3 (cp3)"] {
        assert!(notes.iter().any(|note| note.starts_with(subject) && note.contains("left alone")), "{notes:#?}");
    }
}

#[test]
fn an_absent_worker_is_emptied_and_wiped_once() {
    let mut fake = FakeCluster::running(1, 2);
    fake.set_absent("w1");
    let plan = planned(&fake);
    plan.assert_order(&["leave/evict@w1", "leave/reset@w1", "leave/forget@w1"]);
    assert_eq!(plan.destructive(), ["leave/evict@w1", "leave/forget@w1", "leave/reset@w1"]);

    fake.reinstall("w1");
    fake.forget("w1");
    assert_eq!(planned(&fake).disturbing(), NONE);
}

#[test]
fn an_absent_nodes_host_that_another_cluster_has_taken_is_not_wiped() {
    let mut fake = FakeCluster::running(1, 1);
    fake.stop("w1");
    fake.set_absent("w1");
    let host = fake.host("w1");
    (host.mark, host.ca) = (mark("other", &OTHER_CA, "w1"), Some(OTHER_CA.as_str()));
    assert_eq!(planned(&fake).destructive(), ["leave/forget@w1"]);
}

#[test]
fn an_absent_nodes_host_is_not_wiped_under_its_successor() {
    for (role, old) in [(Role::Worker, "w1"), (Role::ControlPlane, "cp3")] {
        // The host was reinstalled, or a run was killed just after it had wiped it for the new name.
        for mark in [None, mark("test", &OWN_CA, old)] {
            let mut fake = FakeCluster::running(3, 1);
            fake.reinstall(old);
            fake.host(old).mark = mark;
            fake.set_absent(old);
            let host = fake.listed(old).host.clone();
            fake.list(role, "new", &host);
            let plan = planned(&fake);
            assert_eq!([plan.hosts_of("leave/reset"), plan.hosts_of("host/reset")], [NONE; 2], "{old}");
        }
    }
}

#[test]
fn an_unmarked_machine_at_an_absent_nodes_address_is_not_wiped() {
    let mut fake = FakeCluster::running(1, 1);
    fake.reinstall("w1");
    fake.set_absent("w1");
    assert_eq!(planned(&fake).destructive(), ["leave/forget@w1"]);
}

#[test]
fn a_renamed_node_leaves_etcd_and_is_wiped_in_its_new_name() {
    let mut fake = FakeCluster::running(3, 0);
    fake.set_absent("cp3");
    fake.list(Role::ControlPlane, "third", "192.0.2.13");
    let plan = planned(&fake);
    plan.assert_order(&["stale/stop@cp3", "etcd/remove@cp3", "host/reset@third", "control-plane/join@third"]);
    assert_eq!((plan.hosts_of("host/reset"), plan.hosts_of("leave/reset")), (vec!["third"], vec![]));
}

#[test]
fn a_half_done_init_keeps_its_address_and_service_range() {
    for (flag, what) in [
        ("--initial-advertise-peer-urls=https://192.0.2.99:2380", "etcd's address https://192.0.2.99:2380"),
        ("--service-cluster-ip-range=10.7.0.0/16", "network.services 10.7.0.0/16"),
    ] {
        let mut fake = FakeCluster::blank(1, 0);
        *fake.host("cp1") = FakeHost { files: vec![("pod-flags".into(), flag.into())], ..half_initialised("cp1") };
        assert_refused(&fake, &["init began on cp1", what]);
    }
}

#[test]
fn a_node_that_lost_its_object_in_a_rollout_is_registered_again() {
    let mut fake = FakeCluster::running(3, 0);
    fake.host("cp2").pending.push(Pending::Update);
    fake.objects.remove("cp2");
    assert_eq!(planned(&fake).hosts_of("control-plane/finish"), ["cp2"]);
}

#[test]
fn a_control_plane_node_that_registered_without_its_role_gets_it_back() {
    let mut fake = FakeCluster::running(3, 1);
    fake.objects.get_mut("cp2").unwrap().labels.clear();
    let plan = planned(&fake);
    assert_eq!(plan.hosts_of("node/label"), ["cp2"]);
    assert!(plan.details("node/label@cp2").contains("+ label node-role.kubernetes.io/control-plane"));

    // With the other label left, someone took this one off.
    fake.objects.get_mut("cp2").unwrap().labels.insert(crate::model::taints::ROLE_LABELS[1].to_owned(), String::new());
    assert!(!planned(&fake).has("node/label@cp2"));
}
