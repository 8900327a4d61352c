//! The plans of `certs renew`, `etcd backup`, `etcd restore` and `reset`, and the upkeep that `apply` does.

use serde_json::json;
use tempfile::NamedTempFile;

use super::*;
use crate::cluster::backup::{Keys, Manifest, tests::sample};
use crate::cluster::errand::{Destination, Reset, Restore};
use crate::ssh::File;

const ALL: [&str; 3] = ["cp1", "cp2", "cp3"];

/// The goal goes through the journal's form after each plan, as it does for `resume`.
fn pursue(goal: &mut Goal, scene: &Scene) -> Result<Planned> {
    let mut world = scene.world_for(|world| goal.narrow(world).unwrap());
    let plan = goal.plan(&mut world)?;
    *goal = serde_json::from_value(json!(goal)).unwrap();
    Ok(Planned { plan, world })
}

#[track_caller]
fn plan_of(goal: &mut Goal, scene: &Scene) -> Planned {
    pursue(goal, scene).unwrap_or_else(|error| panic!("refused: {}", error.report()))
}

#[track_caller]
fn refuses(goal: &Goal, scene: &Scene, words: &str) {
    let error = pursue(&mut goal.clone(), scene).err().expect("not refused");
    assert!(error.kind == Kind::Refused && error.report().contains(words), "{}", error.report());
}

fn give(scene: &mut Scene, name: &str, file: File) {
    scene.host(name).files.push((file.path, String::from_utf8(file.content).unwrap()));
}

fn certify(scene: &mut Scene, name: &str, days_left: i64) {
    let mut params = rcgen::CertificateParams::new(["192.0.2.10".to_owned()]).unwrap();
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(days_left);
    let pem = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    give(scene, name, File::new("/etc/kubernetes/pki/apiserver.crt", 0o644, pem));
}

fn certified(days_left: i64) -> Scene {
    let mut scene = Scene::running(3, 2);
    ALL.iter().for_each(|name| certify(&mut scene, name, days_left));
    scene
}

fn renew() -> Goal {
    Goal::Renew(Default::default())
}

#[test]
fn a_renewal_rolls_and_leaves_the_inventorys_changes_to_apply() {
    let mut scene = certified(200);
    scene.inventory.kubernetes = Some("1.35.0".parse().unwrap());
    scene.list(Role::Worker, "w3", "198.18.9.9");
    scene.set_absent("w1");
    let planned = plan_of(&mut renew(), &scene);
    for name in ALL {
        let ids = ["lb/withdraw", "control-plane/update", "lb/return"].map(|step| format!("{step}@{name}"));
        planned.assert_order(&ids.each_ref().map(String::as_str));
        assert!(planned.step(&ids[1]).summary.starts_with("renew") && planned.step(&ids[1]).chain.is_some());
    }
    let other =
        |id: &&str| !id.starts_with("lb/") && !id.starts_with("control-plane/update") && !id.contains("roll-back");
    assert_eq!(planned.ids().into_iter().filter(other).collect::<Vec<_>>(), NONE);
}

#[test]
fn a_resumed_renewal_skips_the_nodes_that_are_done() {
    let (mut scene, mut goal) = (certified(200), renew());
    let first = plan_of(&mut goal, &scene);
    assert_eq!(goal.then(&first.world).as_ref(), Some(&goal));
    ["cp1", "cp2"].iter().for_each(|name| certify(&mut scene, name, 365));
    scene.host("cp2").owed.push(Owed::Update);
    assert_eq!(plan_of(&mut goal, &scene).hosts_of("control-plane/update"), ["cp2", "cp3"]);

    scene.host("cp2").owed.clear();
    certify(&mut scene, "cp3", 365);
    let last = plan_of(&mut goal, &scene);
    assert!(last.plan.is_empty() && goal.then(&last.world).is_none());
}

#[test]
fn an_expired_cluster_is_renewed_on_all_nodes_at_once() {
    let (mut scene, mut goal) = (certified(-1), renew());
    ALL.iter().for_each(|name| scene.stop(name));
    let planned = plan_of(&mut goal, &scene);
    assert_eq!(planned.hosts_of("control-plane/revive"), ALL);
    assert!(planned.plan.listed().iter().all(|step| step.needs.is_empty() && step.details[0].contains("expired")));
    assert!(goal.then(&planned.world).is_some());
    assert!(plan_of(&mut goal, &certified(365)).plan.is_empty());
}

#[test]
fn a_renewal_needs_a_cluster_a_spare_voter_and_no_half_done_change() {
    refuses(&renew(), &Scene::blank(3, 0), "holds this cluster");
    let mut scene = certified(200);
    scene.switch_off("cp3");
    refuses(&renew(), &scene, "quorum");
    let mut scene = certified(200);
    scene.inventory.kubernetes = Some("1.35.0".parse().unwrap());
    scene.host("cp1").owed.push(Owed::Update);
    refuses(&renew(), &scene, "cut short");
}

#[test]
fn apply_renews_within_renew_before() {
    let mut scene = certified(200);
    certify(&mut scene, "cp2", 29);
    certify(&mut scene, "cp3", 31);
    assert_eq!(planned(&scene).hosts_of("control-plane/update"), ["cp2"]);
    scene.inventory.upkeep.certificates = serde_json::from_value(json!({"renewBefore": "1440h"})).unwrap();
    assert_eq!(planned(&scene).hosts_of("control-plane/update"), ["cp2", "cp3"]);
    assert_eq!(planned(&scene).hosts_of("etcd/snapshot"), NONE);
}

#[test]
fn an_upgrade_begins_with_one_snapshot_and_takes_workers_in_batches() {
    let mut scene = Scene::running(3, 4);
    scene.inventory.kubernetes = Some("1.34.4".parse().unwrap());
    scene.inventory.upkeep.max_unavailable = 3;
    let first = planned(&scene);
    assert!(ALL.iter().all(|name| first.needs(&format!("lb/withdraw@{name}"), "etcd/snapshot@cp1")));
    assert_eq!(first.plan.limits.holders[first.step("worker/kubelet@w1").chain.as_ref().unwrap()], 3);
    scene.host("cp1").owed.push(Owed::Update);
    assert_eq!(planned(&scene).hosts_of("etcd/snapshot").len(), 1, "no host has one yet");
    give(&mut scene, "cp1", File::new("leftovers", 0o600, "/var/backups/keelson/test-before-1.34.4.tar"));
    assert_eq!(planned(&scene).hosts_of("etcd/snapshot"), NONE);
}

#[test]
fn a_backup_needs_one_member_that_answers() {
    let mut goal = Goal::Backup(Destination { file: "/backups/test.tar".into(), keys: Keys::default() });
    let mut scene = Scene::running(3, 1);
    scene.stop("cp1");
    assert_eq!(plan_of(&mut goal, &scene).ids(), ["etcd/backup@cp2"]);
    scene.switch_off("cp2");
    assert!(plan_of(&mut goal, &scene).plan.listed()[0].details[0].contains("no quorum"));
    scene.stop("cp3");
    refuses(&goal, &scene, "no etcd member answers");
}

async fn backup_of(scene: &Scene, cluster: &str, ca: &str) -> (NamedTempFile, Restore) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, sample(&Manifest::new(cluster, scene.world().current), ca).await).unwrap();
    let restore = Restore::new(file.path().to_owned(), Keys::default()).unwrap();
    (file, restore)
}

#[tokio::test]
async fn a_restore_stops_nothing_until_the_data_is_staged_and_starts_after_every_wipe() {
    let mut scene = Scene::running(3, 2);
    let (_file, restore) = backup_of(&scene, "test", &OWN_CA).await;
    scene.list(Role::ControlPlane, "cp4", "192.0.2.14");
    scene.set_absent("cp3");
    let mut goal = Goal::Restore(restore);
    let planned = plan_of(&mut goal, &scene);
    assert_eq!(planned.destructive(), ALL.map(|name| format!("restore/wipe@{name}")));
    for wipe in planned.destructive() {
        planned.assert_order(&["restore/stage@cp1", "restore/begin@cp2", &wipe, "restore/start@cp1", "lb/ready@cp1"]);
    }
    assert!(planned.needs("restore/start@cp1", "lb/drain@cp2"));
    assert!(planned.ids().iter().all(|id| !id.contains("@w")));
    assert_eq!(goal.then(&planned.world), Some(Goal::Apply));
}

#[tokio::test]
async fn a_restore_goes_onto_fresh_hosts_and_needs_no_quorum() {
    let mut scene = Scene::running(3, 2);
    let (_file, restore) = backup_of(&scene, "test", &OWN_CA).await;
    let mut goal = Goal::Restore(restore);
    ["cp1", "cp2"].iter().for_each(|name| scene.switch_off(name));
    refuses(&goal, &scene, "could come back with the old data");
    ["cp1", "cp2"].iter().for_each(|name| scene.set_absent(name));
    assert_eq!(plan_of(&mut goal, &scene).hosts_of("restore/start"), ["cp3"]);

    let mut scene = Scene::running(3, 2);
    ALL.iter().for_each(|name| scene.reinstall(name));
    let planned = plan_of(&mut goal, &scene);
    assert_eq!((planned.hosts_of("host/mark"), planned.destructive().len()), (ALL.to_vec(), 0));
    planned.assert_order(&["host/mark@cp1", "host/prepare@cp1", "restore/stage@cp1"]);

    scene.reinstall("w2");
    let listed = plan_of(&mut goal, &scene).plan.listed();
    let start = listed.iter().find(|step| step.id == "restore/start@cp1").unwrap();
    assert_eq!(start.details[0], "delete the restored Nodes of cp2, cp3, w2");
}

#[tokio::test]
async fn a_restore_refuses_a_backup_that_does_not_fit() {
    let mut scene = Scene::running(3, 1);
    for (cluster, ca, words) in [("other", &OWN_CA, "cluster \"other\""), ("test", &OTHER_CA, "another CA")] {
        let (_file, restore) = backup_of(&scene, cluster, ca).await;
        refuses(&Goal::Restore(restore), &scene, words);
    }
    let (file, restore) = backup_of(&scene, "test", &OWN_CA).await;
    let goal = Goal::Restore(restore);
    scene.inventory.kubernetes = Some("1.35.0".parse().unwrap());
    refuses(&goal, &scene, "set `kubernetes: 1.34.3`");
    scene.inventory.endpoint.port = 8443;
    refuses(&goal, &scene, "endpoint is 192.0.2.10:6443 in the backup");
    file.as_file().set_len(4000).unwrap();
    refuses(&goal, &Scene::running(3, 1), "damaged");
}

#[tokio::test]
async fn a_half_done_restore_can_only_be_resumed_and_a_done_one_is_not_repeated() {
    let mut scene = Scene::running(3, 1);
    let ((file, begun), (_other, other)) =
        (backup_of(&scene, "test", &OWN_CA).await, backup_of(&scene, "test", &OWN_CA).await);
    give(&mut scene, "cp1", begun.debt());
    let backup = Goal::Backup(Destination { file: "/backups/test.tar".into(), keys: Keys::default() });
    for goal in [Goal::Apply, renew(), backup, Goal::Restore(other)] {
        refuses(&goal, &scene, "half done");
    }
    let again = || Goal::Restore(Restore::new(file.path().to_owned(), Keys::default()).unwrap());
    let mut goal = again();
    assert!(plan_of(&mut goal, &scene).has("restore/start@cp1"));
    assert_eq!(goal, Goal::Restore(begun.clone()));

    // What the restore leaves behind.
    scene.host("cp1").files.clear();
    give(&mut scene, "cp1", begun.receipt());
    scene.host("cp1").owed = vec![Owed::Join, Owed::Proof];
    for name in ["cp2", "cp3"] {
        scene.forget(name);
        *scene.host(name) = Machine { mark: mark("test", &OWN_CA, name), ..Machine::default() };
    }
    let planned = plan_of(&mut goal, &scene);
    assert_eq!((goal, planned.destructive().len()), (Goal::Apply, 0));
    planned.assert_order(&["control-plane/finish@cp1", "control-plane/join@cp2"]);
    assert!(plan_of(&mut again(), &scene).has("restore/start@cp1"));
}

fn reset(names: &[&str]) -> Goal {
    Goal::Reset(Reset::new(names.iter().map(ToString::to_string).collect()))
}

#[test]
fn a_whole_reset_wipes_what_answers_and_is_this_clusters() {
    let mut scene = Scene::running(3, 2);
    let mut goal = reset(&[]);
    ["cp2", "cp3"].iter().for_each(|name| scene.switch_off(name));
    scene.reinstall("w2");
    let planned = plan_of(&mut goal, &scene);
    assert_eq!(planned.ids(), ["reset/worker@w1", "reset/control-plane@cp1"]);
    assert_eq!(planned.destructive().len(), 2);

    scene.host("w2").mark = mark("other", &OTHER_CA, "w2");
    refuses(&goal, &scene, "belongs to the cluster \"other\"");
    let mut unmarked = Scene::running(1, 0);
    remove_marks(&mut unmarked);
    refuses(&goal, &unmarked, "--adopt");
    let mut rebuilt = Scene::running(1, 0);
    (rebuilt.host("cp1").mark, rebuilt.host("cp1").ca) = (mark("test", &OTHER_CA, "cp1"), Some(OTHER_CA.as_str()));
    refuses(&goal, &rebuilt, "another cluster than the one whose reset was confirmed");
}

#[test]
fn a_named_node_leaves_in_good_order_and_no_other_is_touched() {
    let mut scene = Scene::running(3, 2);
    let mut goal = reset(&["cp1"]);
    scene.set_absent("w2");
    scene.list(Role::Worker, "w3", "198.18.9.9");
    let planned = plan_of(&mut goal, &scene);
    let steps = ["withdraw", "evict", "stop", "etcd", "reset", "forget"].map(|step| format!("leave/{step}@cp1"));
    planned.assert_order(&steps.each_ref().map(String::as_str));
    assert!(planned.destructive().iter().all(|id| id.ends_with("@cp1")) && !planned.has("worker/join@w3"));
    assert_eq!(planned.hosts_of("leave/routes"), ["cp2", "cp3", "w1"]);

    // Cut short after the wipe.
    scene.reinstall("cp1");
    scene.members.remove(0);
    assert_eq!(plan_of(&mut goal, &scene).destructive(), ["leave/forget@cp1"]);
}

#[test]
fn a_named_node_is_not_wiped_at_the_clusters_cost() {
    let refused = |names: &[&str], harm: fn(&mut Scene), words| {
        let mut scene = Scene::running(3, 1);
        harm(&mut scene);
        refuses(&reset(names), &scene, words);
    };
    refused(&ALL, |_| {}, "no working control-plane node");
    refused(&["cp1"], |scene| scene.switch_off("cp2"), "quorum");
    refused(&["cp1"], |scene| ["cp2", "cp3"].iter().for_each(|name| scene.stop(name)), "the cluster is down");
    refused(&["w1"], |scene| scene.switch_off("w1"), "cannot be reached");
}

#[test]
fn a_named_node_takes_its_built_in_balancer_along_unless_it_is_the_last() {
    let mut scene = Scene::running(3, 1);
    scene.inventory.load_balancer[0].driver = serde_json::from_value(json!({"type": "builtin"})).unwrap();
    scene.host("cp1").units.push("keelson-haproxy.service");
    let planned = plan_of(&mut reset(&["cp1"]), &scene);
    planned.assert_order(&["leave/retire@cp1", "leave/withdraw@cp1"]);
    let hosts = planned.world.pools.iter().filter_map(|pool| Some(pool.builtin.as_ref()?.1.as_str()));
    assert_eq!(hosts.collect::<Vec<_>>(), ["cp2", "cp3"]);

    let driver = json!({"type": "builtin", "hosts": ["w1"]});
    scene.inventory.load_balancer[0].driver = serde_json::from_value(driver).unwrap();
    refuses(&reset(&["w1"]), &scene, "with no host");
}
