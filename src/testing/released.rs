//! Every format that 0.2.0 stores still opens. A test that needs a private reader is beside that reader.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::artifacts::testing::step;
use crate::artifacts::{Arch, Artifact, Checksum, Store, Wanted};
use crate::backup::{self, Backup, shelf};
use crate::balancer::builtin::floating;
use crate::clients::nodes::NodeObject;
use crate::engine::journal::Journal;
use crate::host::facts::HostFacts;
use crate::host::job;
use crate::host::layout::{self, DECRYPTION, ENCRYPTION, RECORDS};
use crate::host::records::{self, Component, Pending};
use crate::kubeadm::Recorded;
use crate::kubeadm::rotation::{self, Trust};
use crate::model::history::History;
use crate::model::operation::Operation;
use crate::model::pod_network::Routes;
use crate::plan::saved::Saved;
use crate::reconcile::journals::Context;
use crate::state::manual_drains::Orders;
use crate::state::places::Seat;
use crate::testing::fake::FakeCluster;
use crate::{addons, encoding, model};

const CLUSTER_ID: &str = "d6413a8b7bd3fe5c";
const ROTATION_ID: &str = "26a5e5fd048b8ad6";
/// A restore that is under way knows its backup by this.
const BACKUP_CHECKSUM: &str = "97d3ef5c4291b91c61c56894a7e9d3ba7d080e5f823b4998e6a3ac2d7b3235b5";
/// The backup's passphrase is `Apache-2.0`. Cargo sets this for every test, and a test cannot set one of its own.
const PASSPHRASE_ENV: &str = "CARGO_PKG_LICENSE";

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plan/released/2").join(name)
}

pub(crate) fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// An object of the Kubernetes API.
pub(crate) fn object<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_str(&text(&format!("objects/{name}.json"))).unwrap()
}

/// A later release may add fields.
fn assert_within(stored: &Value, read: &Value, at: &str) {
    match (stored, read) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(key, value)| assert_within(value, &read[key], &format!("{at}.{key}")))
        }
        (Value::Array(stored), Value::Array(read)) if stored.len() == read.len() => {
            stored.iter().zip(read).for_each(|(stored, read)| assert_within(stored, read, at))
        }
        _ => assert_eq!(stored, read, "{at}"),
    }
}

/// The reader has lost no field of the file.
fn assert_whole(name: &str, read: &impl Serialize) {
    let mut read = json!(read);
    read["version"] = 1.into();
    assert_within(&serde_json::from_str(&text(name)).unwrap(), &read, name);
}

fn record<T: DeserializeOwned + Serialize>(name: &str) -> T {
    let record = records::decode(name, &text(name)).unwrap();
    assert_whole(name, &record);
    record
}

/// Of a host that has this folder as its /var/lib/keelson.
pub(crate) fn facts(folder: &str) -> HostFacts {
    fn sections(folder: &Path, on_host: &str) -> String {
        let section = |entry: fs::DirEntry| {
            let name = format!("{on_host}/{}", entry.file_name().display());
            match entry.path().is_dir() {
                true => sections(&entry.path(), &name),
                false => format!("\x1e{name}\n{}", fs::read_to_string(entry.path()).unwrap()),
            }
        };
        fs::read_dir(folder).unwrap().map(Result::unwrap).map(section).collect()
    }
    HostFacts::parse(&(sections(&path(folder), RECORDS) + "\x1eend\n")).unwrap()
}

#[test]
fn the_journals_and_the_plan_open() {
    let run = |name| Journal::last_run(&path(name)).unwrap().unwrap();
    let [apply, lb, backup] = ["journal.jsonl", "state/lb-journal.jsonl", "state/backup-journal.jsonl"].map(run);
    assert_eq!([apply.exit_code, lb.exit_code, backup.exit_code], [Some(0); 3]);
    assert_eq!(apply.finished.len(), text("journal.jsonl").matches("step-finished").count());
    assert_eq!(Context::read(apply.context).unwrap().operation, Operation::Apply);
    assert_eq!(lb.finished, ["lb/hold@cp3", "lb/drain@cp3"]);
    assert_eq!(lb.context["command"], "lb drain cp3");
    assert_eq!(backup.finished, ["etcd/backup@cp1"]);
    let context = Context::read(backup.context.clone()).unwrap();
    assert_within(&backup.context, &json!(context), "context");
    assert!(matches!(context.operation, Operation::Backup(to) if to.shelf.unwrap().keep == Some(2)));
    assert_whole("plan.json", &Saved::read(&path("plan.json")).unwrap());
}

#[tokio::test]
async fn holds_and_places_open() {
    let orders = Orders::read(&path("state")).unwrap();
    assert_whole("state/holds.json", &orders);
    assert!(orders.nodes["cp3"].held && orders.nodes["cp3"].on_host);
    let seat = Seat { state_dir: &path("generated"), host: None, node: "cp3", balancer: "gcp api" };
    assert_eq!(seat.recall().await.unwrap().as_deref(), Some("europe-west1-b/control-plane"));
}

#[test]
fn marks_and_what_was_applied_open() {
    for node in ["cp1", "cp3", "w1"] {
        let mark = facts(&format!("hosts/{node}")).records.mark.unwrap();
        assert_whole(&format!("hosts/{node}/mark.json"), &mark);
        assert_eq!((&*mark.cluster, &*mark.node, mark.id.as_deref()), ("lab", node, Some(CLUSTER_ID)));
    }
    let applied = facts("hosts/cp3").records.applied;
    assert_eq!(applied[&Component::ControlPlane].settings["cluster"]["kubernetesVersion"], "v1.34.3");
    assert_eq!(applied[&Component::Kubelet].settings["kubeletExtraArgs"][0]["value"], "172.29.0.13");
    for (part, applied) in applied {
        assert_eq!(Vec::from_iter(applied.checksums.keys()), part.files());
    }

    let worker = facts("hosts/w1");
    assert_eq!(worker.software.cni_plugins, Some(semver::Version::new(1, 1, 1)));
    let step: Value = serde_json::from_str(&worker.records.steps["/var/lib/keelson/steps/note.json"]).unwrap();
    assert_eq!((&step["step"], &step["cluster"]), (&json!("user/note"), &Value::Null));

    let records = facts("generated/host").records;
    assert_eq!(records.restore.unwrap().id, "00000000000000a1");
    let reboot = records.reboot.unwrap();
    assert_eq!((&*reboot.id, reboot.from.as_deref(), reboot.done), ("00000000000000b2", Some("boot-1"), true));
    assert_eq!(records.files.checksums["/etc/kubernetes/keelson/oidc.yaml"], encoding::sha256(b"a file"));
}

#[test]
fn unfinished_work_of_every_kind_opens() {
    let checksum = encoding::sha256(b"a backup");
    let kinds: [(&str, &str, Pending, &[&str]); 11] = [
        ("hosts/cp1", "rekey", Pending::Rekey, &["encryption-key", "begin", ROTATION_ID]),
        ("hosts/cp1", "rotation", Pending::Rotation, &["haproxy 172.29.0.10/control-plane"]),
        ("hosts/cp1", "update", Pending::Update, &[]),
        ("hosts/cp3", "hold", Pending::ManualDrain, &[]),
        ("generated/host", "init", Pending::Init, &[]),
        ("generated/host", "join", Pending::Join, &[]),
        ("generated/registering", "join", Pending::Join, &[Pending::REGISTERING]),
        ("generated/host", "uncordon", Pending::Uncordon, &[]),
        ("generated/host", "rewrite", Pending::Rewrite, &[]),
        ("generated/host", "proof", Pending::Verify, &[]),
        ("generated/host", "restore", Pending::Restore, &[&checksum, "00000000000000a1"]),
    ];
    for (host, name, kind, items) in kinds {
        let work = &facts(host).records.pending[&kind];
        assert_whole(&format!("{host}/owed/{name}"), work);
        assert_eq!(work.items, items, "{name}");
    }
    let join = &facts("generated/host").records.pending[&Pending::Join];
    assert_eq!(join.settings[Component::Kubelet.name()]["version"], "v1.34.3");
}

/// These hold no format of Keelson's, and say something by being there.
#[test]
fn unfinished_work_is_sought_where_it_was_left() {
    for (sought, left) in [
        (layout::PARKED, "/var/lib/keelson/parked"),
        (layout::PREVIOUS_MANIFESTS, "/var/lib/keelson/previous/manifests"),
        (layout::PREVIOUS_PKI, "/var/lib/keelson/previous/pki"),
        (layout::NEWER_ETCD, "/var/lib/keelson/previous/newer-etcd.yaml"),
        (&floating::drain_mark().path, "/etc/keelson/address/drained"),
        (job::UNIT, "keelson-job.service"),
    ] {
        assert_eq!(sought, left);
    }
}

#[test]
fn a_rotations_keys_open() {
    let keys: rotation::Keys = record("hosts/cp1/rekey.json");
    assert_eq!((&*keys.id, &*keys.new_ciphertext().unwrap()), (ROTATION_ID, "k8s:enc:secretbox:v1:keelson-2:"));
    let both = String::from_utf8_lossy(&keys.files(Trust::OldThenNew).unwrap()[0].content).into_owned();
    let at = |age| both.find(&encoding::base64(format!("made-up {age} key, for tests only!"))).unwrap();
    assert!(at("old") < at("new"));
}

#[test]
fn the_config_maps_open() {
    let recorded = Recorded::parse(&text("config-maps/keelson/settings")).unwrap();
    assert_whole("config-maps/keelson/settings", &recorded);
    assert_eq!((recorded.settings.port, recorded.hardening.len(), recorded.base.is_some()), (6443, 6, true));

    let dns: model::dns::Record = record("config-maps/keelson-dns/record");
    assert_eq!((dns.written.replicas, dns.begun), (Some(3), None));
    let history: History = record("config-maps/keelson-history/history");
    assert_eq!((&*history.runs[0].command, history.runs[0].outcome()), ("apply", "succeeded"));
    let addon: addons::record::Record = record("config-maps/keelson-addon-added/record");
    assert!(addon.ready && addon.network.is_none());
    let network: addons::record::Record = record("generated/keelson-network/record");
    assert_eq!((&*network.network.unwrap().name, network.helm.as_deref()), ("cilium", Some("kube-system")));
}

#[test]
fn a_node_loses_only_the_label_and_the_taint_that_its_inventory_set() {
    let mut node = NodeObject::from(object::<k8s_openapi::api::core::v1::Node>("node"));
    node.taints.push(json!({"key": "example.test/theirs", "effect": "NoSchedule"}));
    let cluster = FakeCluster::running(1, 1).cluster();
    let (_, lines) = model::taints::correction(&cluster, cluster.node("w1").unwrap(), &node).unwrap();
    assert_eq!(lines, ["- label tier", "- taint example.test/gpu:NoSchedule"]);
}

/// Keelson knows the file by its checksum, so other bytes would have it written again on every node.
#[test]
fn the_same_nodes_give_the_same_routes() {
    let nodes = [("cp1", 0, 11), ("cp2", 2, 12), ("cp3", 4, 13), ("w1", 1, 21)].map(|(name, range, host)| {
        let node = NodeObject {
            addresses: vec![[172, 29, 0, host].into()],
            pod_ranges: vec![format!("10.244.{range}.0/24").parse().unwrap()],
            ..NodeObject::default()
        };
        (name.to_owned(), node)
    });
    let routes = Routes::new(&["10.244.0.0/16".parse().unwrap()], &nodes.into());
    assert_eq!(String::from_utf8_lossy(&routes.files[0].content), text("routes"));
}

#[test]
fn the_backup_opens() {
    let keys = backup::Keys { passphrase_env: Some(PASSPHRASE_ENV.to_owned()), ..backup::Keys::default() };
    let mut snapshot = Vec::new();
    let backup = Backup::read(&path("shelf/backup.tar.age"), &keys, &mut snapshot).unwrap();
    assert_whole("shelf/manifest.json", &backup.manifest);
    assert_eq!((&*backup.manifest.cluster, backup.manifest.id.as_deref()), ("lab", Some(CLUSTER_ID)));
    assert!(snapshot.starts_with(b"a stand-in for etcd's database"));
    assert_eq!(backup.snapshot_sum, encoding::sha256(&snapshot));
    assert!(backup.authorities().is_complete());
    assert_eq!(Vec::from_iter(backup.other_files().into_iter().map(|file| file.path)), [DECRYPTION, ENCRYPTION]);
    assert_eq!(backup.checksum, BACKUP_CHECKSUM);
}

#[test]
fn the_backup_opens_for_each_kind_of_recipient() {
    for kind in ["x25519", "post-quantum"] {
        let keys = backup::Keys { identity_file: Some(path(&format!("generated/{kind}.key"))), ..Default::default() };
        let backup = Backup::read(&path(&format!("generated/{kind}.tar.age")), &keys, &mut Vec::new()).unwrap();
        assert_eq!(backup.checksum, BACKUP_CHECKSUM, "{kind}");
    }
}

#[test]
fn a_labelled_backup_counts_as_its_clusters_own() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for name in ["backup.tar.age", ".backup.tar.age.keelson"] {
        fs::copy(path("shelf").join(name), at(name)).unwrap();
    }
    fs::write(at("new"), "").unwrap();
    let deleted = |id| shelf::add(&at("new"), "lab", Some(id), Some(1)).unwrap().deleted;
    assert!(deleted("another").is_empty());
    assert_eq!(deleted(CLUSTER_ID), [at("backup.tar.age")]);
}

#[tokio::test]
async fn the_bundle_serves_its_file_and_its_image() {
    let settings = json!({"artifacts": {"bundle": path("generated/bundle.tar")}});
    let store = Store::new(&serde_json::from_value(settings).unwrap());
    let file = Artifact { url: "https://example.test/tool".to_owned(), checksum: Checksum::Unpublished };
    assert_eq!(store.fetch(&file, &step()).await.unwrap().read().await.unwrap(), b"a made-up program");

    let bundle = store.bundle().unwrap().unwrap();
    assert_eq!(bundle.made_for(), &json!({"kubernetesVersion": "v1.34.3"}));
    assert_eq!(Vec::from_iter(bundle.images(true)), ["example.test/a:1", "example.test/a:amd64"]);
    assert_eq!(Vec::from_iter(bundle.images(false)), ["example.test/a:1"]);
    let wanted = Wanted { images: bundle.images(true).cloned().collect(), ..Wanted::default() };
    assert!(store.gather(&wanted, &[Arch::Amd64].into(), &step()).await.is_empty());
}
