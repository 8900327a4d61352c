//! The checks before an upgrade, and what differs between minors.

use serde_json::json;

use super::*;
use crate::clients::deprecations::DeprecatedApi;
use crate::error::Error;
use crate::host::layout::{CONTAINERD_CONFIG, KUBELET_FLAGS};
use crate::inventory::Care;
use crate::versions;

const CONTROL_PLANE: [&str; 3] = ["cp1", "cp2", "cp3"];

fn upgrade(from: &str, to: &str) -> FakeCluster {
    let mut fake = FakeCluster::at_version(from);
    fake.inventory.kubernetes = to.parse().ok();
    fake
}

fn show(fake: &mut FakeCluster, name: &str, section: &str, text: &str) {
    fake.host(name).files.push((section.to_owned(), text.to_owned()));
}

fn run_etcd(fake: &mut FakeCluster, tag: &str) {
    CONTROL_PLANE.iter().for_each(|name| show(fake, name, "pod-images", &format!("etcd r/etcd:{tag}")));
}

fn pin_etcd(fake: &mut FakeCluster, tag: &str) {
    fake.inventory.kubeadm.cluster = json!({"etcd": {"local": {"imageTag": tag}}});
}

/// The plan once `change` has been made to what was seen.
fn changed(fake: &FakeCluster, change: impl FnOnce(&mut Cluster)) -> Result<Planned> {
    let mut cluster = fake.cluster();
    change(&mut cluster);
    Planned::of(&cluster)
}

fn ignoring(fake: &FakeCluster, cause: &str) -> Result<Planned> {
    changed(fake, |cluster| cluster.ignored = vec![cause.to_owned()])
}

#[track_caller]
fn assert_notes(fake: &FakeCluster, words: &str, expected: bool) {
    let notes = planned(fake).notes();
    assert_eq!(notes.contains(words), expected, "{words:?} in:\n{notes}");
}

#[test]
fn cgroup_v1_is_refused_from_the_minor_whose_kubelet_does() {
    let on_v1 = |from, to| {
        let mut fake = upgrade(from, to);
        ["cp2", "w1"].iter().for_each(|name| show(&mut fake, name, "cgroups", "tmpfs"));
        fake
    };
    assert!(planned(&on_v1("1.33.4", "1.34.3")).has("control-plane/kubelet@cp2"));
    let mut fake = on_v1("1.34.3", "1.35.9");
    assert_refused(&fake, &["would not start on cp2, w1", "cgroup-v1-unsupported", "failCgroupV1: false"]);

    fake.inventory.kubeadm.kubelet = json!({"failCgroupV1": false});
    assert_notes(&fake, "add SystemVerification", true);
    fake.inventory.kubeadm.join = json!({"nodeRegistration": {"ignorePreflightErrors": ["SystemVerification"]}});
    assert_notes(&fake, "add SystemVerification", false);

    let patch = json!({"target": "kubeletconfiguration", "patch": {"failCgroupV1": true}});
    fake.inventory.kubeadm.patches = vec![serde_json::from_value(patch).unwrap()];
    show(&mut fake, "cp2", "kubelet-arguments", "KUBELET_EXTRA_ARGS=\"--v=2 --fail-cgroupv1=false\"");
    assert_refused(&fake, &["would not start on w1\n"]);
}

#[test]
fn a_containerd_that_is_too_old_is_refused_unless_the_run_replaces_it() {
    assert!(attempt(&upgrade("1.36.5", "1.37.2")).is_ok());
    let mut fake = upgrade("1.37.2", "1.38.0");
    fake.objects.get_mut("w1").unwrap().runtime = "containerd://2.1.4-k3s1".to_owned();
    assert_refused(
        &fake,
        &["needs containerd 2.0.0", "cp1, cp2, cp3, w2: containerd 1.6.20", "set `versions.containerd"],
    );
    fake.inventory.provision.versions.containerd = "1.7.28".parse().ok();
    assert_refused(&fake, &["cp1, cp2, cp3, w1, w2: containerd 1.7.28"]);

    let mut new = FakeCluster::blank(1, 0);
    (new.inventory.kubernetes, new.inventory.provision) =
        (fake.inventory.kubernetes.clone(), fake.inventory.provision.clone());
    assert_refused(&new, &["cp1: versions.containerd is 1.7.28"]);

    fake.inventory.provision.versions.containerd = "2.0.0".parse().ok();
    assert!(attempt(&fake).is_ok());
    fake.inventory.provision.prepare.runtime = Care::Check;
    assert_refused(&fake, &["upgrade containerd there yourself"]);
}

#[test]
fn an_untested_containerd_is_a_note_until_the_inventory_moves_it() {
    assert_notes(&upgrade("1.33.4", "1.34.3"), "containerd", false);
    assert_notes(&upgrade("1.36.4", "1.36.5"), "containerd", false);
    let mut fake = upgrade("1.35.9", "1.36.5");
    assert_notes(&fake, "containerd 2.2 or later is recommended", true);
    fake.inventory.provision.versions.containerd = Some(versions::CONTAINERD);
    assert_notes(&fake, "containerd", false);
    let plan = planned(&fake);
    assert!(
        plan.needs("control-plane/kubelet@cp1", "host/runtime@cp1")
            && plan.needs("worker/kubelet@w1", "host/runtime@w1")
    );

    fake.inventory.kubeadm.join = json!({"nodeRegistration": {"criSocket": "unix:///run/crio/crio.sock"}});
    fake.objects.get_mut("w1").unwrap().runtime = "cri-o://1.35.0".to_owned();
    assert_notes(&fake, "w1: cri-o://1.35.0", true);
}

#[test]
fn etcd_leaves_a_minor_only_from_a_patch_that_can() {
    let mut fake = upgrade("1.33.4", "1.34.3");
    run_etcd(&mut fake, "3.5.16-0");
    assert_refused(&fake, &["cp1, cp2, cp3: etcd 3.5.16", "must be 3.5.20 or later", "imageTag: 3.5.24-0"]);
    for tag in ["3.5.16-0", "3.5.24-0"] {
        pin_etcd(&mut fake, tag);
        assert_notes(&fake, "etcd on", false);
    }
    pin_etcd(&mut fake, "3.6.5-0");
    run_etcd(&mut fake, "3.5.20-0");
    assert_notes(&fake, "advise 3.5.32 or later", true);
    run_etcd(&mut fake, "3.5.32-0");
    assert_notes(&fake, "etcd on", false);

    let mut alone = FakeCluster::running(1, 0);
    show(&mut alone, "cp1", "pod-images", "etcd r/etcd:3.5.16-0");
    pin_etcd(&mut alone, "3.6.5-0");
    assert_notes(&alone, "advise 3.5.32 or later", true);
}

#[test]
fn etcd_skips_no_minor_and_keeps_up_with_kubeadm() {
    let mut fake = FakeCluster::at_version("1.35.9");
    run_etcd(&mut fake, "3.5.32-0");
    pin_etcd(&mut fake, "3.7.0-0");
    assert_refused(&fake, &["would skip a minor on its way to 3.7", "imageTag: 3.6.8-0"]);

    fake.inventory.kubernetes = "1.36.5".parse().ok();
    pin_etcd(&mut fake, "3.5.32-0");
    assert_refused(&fake, &["kubeadm 1.36 gives it the flags of 3.6"]);
    pin_etcd(&mut fake, "3.6.8-0");
    run_etcd(&mut fake, "3.5.16-0");
    assert_refused(&fake, &["3.5.24-0, with `kubernetes: 1.35.9`"]);

    let mut new = FakeCluster::blank(1, 0);
    new.inventory.kubernetes = "1.36.5".parse().ok();
    pin_etcd(&mut new, "3.5.32-0");
    assert_refused(&new, &["etcd would not start on cp1"]);
}

#[test]
fn etcd_members_follow_one_that_has_moved() {
    let mut fake = upgrade("1.33.4", "1.34.3");
    run_etcd(&mut fake, "3.5.16-0");
    show(&mut fake, "cp1", "pod-images", "etcd r/etcd:3.6.5-0");
    show(&mut fake, "cp1", "previous-images", "etcd r/etcd:3.5.16-0");
    assert_refused(&fake, &["must be 3.5.20 or later"]);
    show(&mut fake, "cp1", "processes", "etcd");
    assert_eq!(planned(&fake).hosts_of("control-plane/update"), CONTROL_PLANE);
}

fn disk(device: &str, free_mb: u64, mount: &str) -> String {
    format!("{device} 9000000 1 {} 99% {mount}", free_mb * 1024)
}

#[test]
fn what_shares_a_file_system_must_fit_on_it_together() {
    let mut fake = upgrade("1.34.3", "1.34.4");
    for name in CONTROL_PLANE {
        show(&mut fake, name, "database", &(300 * 1024 * 1024).to_string());
        for folder in ["/var/backups/keelson", "/var/lib/keelson", "/var/lib/containerd"] {
            show(&mut fake, name, &format!("space {folder}"), &disk("/dev/vdb", 900, "/var"));
        }
    }
    let seen = "cp1: /var has 900 MB free, and needs about 1000 MB for the snapshot and the programs and the images";
    assert_refused(&fake, &["does not fit on cp1\n", seen]);

    show(&mut fake, "cp1", CONTAINERD_CONFIG, "root = '/data/containerd'");
    assert_refused(&fake, &["the free space on cp1 cannot be told", "df says nothing of /data/containerd"]);
    show(&mut fake, "cp1", "space /data/containerd", &disk("/dev/vdc", 499, "/data"));
    assert_refused(&fake, &["/data has 499 MB free"]);
    show(&mut fake, "cp1", "space /data/containerd", &disk("/dev/vdc", 500, "/data"));
    assert!(planned(&fake).has("etcd/snapshot@cp1"));
}

#[test]
fn what_a_host_already_has_needs_no_room() {
    // The hosts have the images of this version.
    let mut fake = upgrade("1.34.2", "1.34.3");
    show(&mut fake, "w1", "space /var/lib/containerd", &disk("/dev/vdb", 1, "/var/lib/containerd"));
    show(&mut fake, "w1", "space /var/lib/keelson", &disk("/dev/vdc", 1, "/"));
    assert_refused(&fake, &["w1: / has 1 MB free, and needs about 200 MB for the programs\n"]);
    let staged = |cluster: &mut Cluster| {
        let facts = cluster.nodes[3].seen.as_mut().unwrap();
        facts.software.paths.insert("/var/lib/keelson/bin/1.34.3/kubelet".to_owned());
    };
    assert!(changed(&fake, staged).is_ok());

    // The disk has 8,789 MB, of which 15% are 1,318.
    for (free, is_tight) in [(1500, true), (1530, false)] {
        show(&mut fake, "w1", "space /var/lib/keelson", &disk("/dev/vdc", free, "/"));
        assert_notes(&fake, "less than 15% of a disk free on w1", is_tight);
    }
}

fn with_old_client(from: &str, to: &str) -> FakeCluster {
    let mut fake = upgrade(from, to);
    let api = |resource: &str, removed_in| DeprecatedApi {
        version: "a.test/v1beta1".into(),
        resource: resource.into(),
        removed_in,
    };
    fake.host("cp1").deprecated_apis = vec![api("later", Some((1, 36))), api("kept", None)];
    fake.host("cp3").deprecated_apis = vec![api("things", Some((1, 35))); 2];
    fake
}

#[test]
fn a_removed_api_that_any_server_has_served_is_refused_until_it_is_waived() {
    let mut fake = with_old_client("1.34.3", "1.35.9");
    assert_refused(&fake, &["seen:  things in a.test/v1beta1, asked of cp3\n  fix:", "--ignore removed-api-in-use"]);
    assert!(ignoring(&fake, "probe-not-run").is_err());
    assert!(ignoring(&fake, "removed-api-in-use").unwrap().notes().contains("things in a.test/v1beta1"));
    assert_notes(&with_old_client("1.34.3", "1.34.4"), "a.test", false);

    show(&mut fake, "w2", "cgroups", "tmpfs");
    assert_refused(&fake, &["would not start on w2", "failCgroupV1", "asked of cp3", "--ignore removed-api-in-use"]);
}

#[test]
fn what_could_not_be_read_does_not_pass() {
    let mut fake = upgrade("1.34.3", "1.35.9");
    let no_metrics = |cluster: &mut Cluster| cluster.nodes[1].deprecated_apis = Err(Error::failed("/metrics: 403"));
    let report = changed(&fake, no_metrics).err().unwrap().report();
    assert!(report.contains("cp2: /metrics: 403") && report.contains("--ignore probe-not-run"), "{report}");
    let no_facts = |cluster: &mut Cluster| cluster.nodes[3].upgrade_facts = Err(Error::failed("no answer"));
    let report = changed(&fake, no_facts).err().unwrap().report();
    assert!(report.contains("cgroups on w1 cannot") && report.contains("space on w1 cannot"), "{report}");

    fake.stop("cp2");
    assert!(changed(&fake, no_metrics).unwrap().notes().contains("the API server on cp2 is down"));
}

#[test]
fn an_upgrade_that_is_under_way_can_be_finished_or_undone() {
    let mut moved = with_old_client("1.34.3", "1.35.9");
    show(&mut moved, "cp1", "pod-images", "kube-apiserver r/kube-apiserver:v1.35.9");
    assert!(planned(&moved).has("control-plane/update@cp3"));

    let mut cut = with_old_client("1.34.3", "1.35.9");
    (cut.host("cp1").pending, cut.host("cp1").api_ready) = (vec![Pending::Update], false);
    assert_refused(&cut, &["removed-api-in-use"]);
    show(&mut cut, "cp1", "leftovers", "/var/backups/keelson/test-before-1.35.9.tar");
    show(&mut cut, "cp1", "space /var/backups/keelson", &disk("/dev/vdb", 0, "/var/backups"));
    assert!(planned(&cut).has("control-plane/update@cp1"));

    show(&mut cut, "cp1", "cgroups", "tmpfs");
    assert_refused(&cut, &["cgroup-v1-unsupported"]);
    cut.inventory.kubernetes = "1.34.3".parse().ok();
    assert_eq!(planned(&cut).hosts_of("control-plane/update"), ["cp1"]);
}

#[test]
fn a_removed_gate_must_be_gone_before_the_upgrade() {
    let gates = json!({"featureGates": {"ControlPlaneKubeletLocalMode": true}});
    let mut fake = upgrade("1.34.3", "1.35.9");
    fake.inventory.kubeadm.cluster = gates.clone();
    assert!(attempt(&fake).is_ok());

    let mut fake = upgrade("1.35.9", "1.36.5");
    fake.inventory.kubeadm.cluster = gates.clone();
    assert_refused(&fake, &["no longer has ControlPlaneKubeletLocalMode"]);
    fake.inventory.kubeadm.cluster = json!({});
    crate::kubeadm::merge(&mut fake.built_with.cluster, &gates);
    assert_refused(&fake, &["first apply that with `kubernetes: 1.35.9`"]);
}

#[test]
fn a_removed_flag_is_refused_where_the_operator_set_it() {
    let mut fake = upgrade("1.36.5", "1.37.2");
    fake.inventory.kubeadm.cluster =
        json!({"etcd": {"local": {"extraArgs": [{"name": "experimental-a", "value": "1"}]}}});
    fake.inventory.kubeadm.join =
        json!({"nodeRegistration": {"kubeletExtraArgs": [{"name": "containerd", "value": "/a"}]}});
    show(&mut fake, "w2", "kubelet-arguments", "KUBELET_EXTRA_ARGS=--pod-infra-container-image r/pause");
    let seen =
        ["--containerd in the inventory", "--pod-infra-container-image in KUBELET_EXTRA_ARGS", "--experimental-a"];
    assert_refused(&fake, &seen);
}

#[test]
fn an_adopted_node_loses_a_flag_with_the_minor_that_removes_it() {
    for (version, is_dropped) in [("1.36.6", false), ("1.37.2", true)] {
        let mut fake = upgrade("1.36.5", version);
        show(&mut fake, "w1", KUBELET_FLAGS, "KUBELET_KUBEADM_ARGS=\"--containerd=/a --v=2\"");
        let details = planned(&fake).details("worker/kubelet@w1");
        assert_eq!(details.contains("- kubeletExtraArgs[containerd]"), is_dropped, "{details}");
        assert!(!details.contains("kubeletExtraArgs[v]"), "{details}");
    }
}

#[test]
fn a_plan_says_when_the_minor_has_ended() {
    let note = |version, day: &str| {
        let at = format!("{day}T12:00:00Z").parse().unwrap();
        let mut cluster = upgrade("1.34.3", version).cluster();
        cluster.nodes.iter_mut().for_each(|node| node.seen.as_mut().unwrap().at = at);
        cluster.notes().into_iter().find(|note| note.id == Some("minor-ended")).map(|note| note.text)
    };
    assert_eq!([note("1.34.3", "2026-10-27"), note("1.35.9", "2026-10-28")], [None, None]);
    let ended = note("1.34.3", "2026-10-28").unwrap();
    assert!(ended.starts_with("Kubernetes 1.34 ended on 2026-10-27") && ended.ends_with("is 1.35"), "{ended}");
    assert!(note("1.34.3", "2040-01-01").unwrap().ends_with("a newer Keelson"));
}
