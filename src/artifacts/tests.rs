//! Downloads and bundles, against servers on loopback.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::bundle::Contents;
use super::testing::{Files, Registry, gzip, step, tar};
use super::*;
use crate::encoding::sha256;

fn store(folder: &Path, mut settings: Value) -> Store {
    settings["artifacts"]["cache"] = json!(folder.join("cache"));
    Store::new(&serde_json::from_value(settings).unwrap())
}

struct Mirror {
    files: Files,
    folder: TempDir,
    artifact: Artifact,
    content: Vec<u8>,
}

impl Mirror {
    async fn start() -> Self {
        let (files, content) = (Files::start().await, (0..=250).cycle().take(1000).collect::<Vec<u8>>());
        let artifact = releases::kubernetes("kubeadm", &semver::Version::new(1, 34, 3), Arch::Arm64);
        files.publish(&artifact, &content);
        Self { files, folder: tempdir().unwrap(), artifact, content }
    }

    /// As a new run would.
    async fn fetch_with(&self, mut artifacts: Value) -> Result<Vec<u8>> {
        artifacts["mirror"] = json!(self.files.url);
        store(self.folder.path(), json!({"artifacts": artifacts})).fetch(&self.artifact, &step()).await?.read().await
    }

    async fn fetch(&self) -> Result<Vec<u8>> {
        self.fetch_with(json!({})).await
    }

    fn path(&self) -> String {
        format!("/{}", self.artifact.name())
    }

    /// The bytes from which the file was asked for, since the last call.
    fn asked(&self) -> Vec<usize> {
        let requests = std::mem::take(&mut self.files.served().requests);
        requests.into_iter().filter(|(path, _)| *path == self.path()).map(|(_, from)| from).collect()
    }

    fn cached(&self, ending: &str) -> std::path::PathBuf {
        self.folder.path().join(format!("cache/v1/{}{ending}", sha256(&self.content)))
    }
}

#[tokio::test]
async fn a_cached_file_needs_no_server_unless_it_is_damaged() {
    let mirror = Mirror::start().await;
    assert_eq!(mirror.path(), "/dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubeadm");
    let (first, second) = tokio::join!(mirror.fetch(), mirror.fetch());
    assert_eq!([first.unwrap(), second.unwrap()], [&*mirror.content; 2]);
    assert_eq!(mirror.asked(), [0]);
    assert_eq!(mirror.fetch().await.unwrap(), mirror.content);
    assert_eq!(mirror.files.served().requests, []);
    std::fs::write(mirror.cached(""), "rot").unwrap();
    assert_eq!(mirror.fetch().await.unwrap(), mirror.content);
}

#[tokio::test]
async fn a_broken_download_goes_on_where_it_stopped() {
    let mirror = Mirror::start().await;
    mirror.files.served().cut_after = Some(300);
    assert_eq!(mirror.fetch().await.unwrap(), mirror.content);
    assert_eq!(mirror.asked(), [0, 300, 600, 900]);
}

#[tokio::test]
async fn a_truncated_download_fails_and_the_next_run_resumes_it() {
    let mirror = Mirror::start().await;
    mirror.files.served().stop_at = Some(400);
    let error = mirror.fetch().await.unwrap_err();
    assert_eq!(error.seen, ["truncated [========            ] 400 B of 1000 B"]);
    assert!(!mirror.cached("").exists());
    mirror.asked();
    mirror.files.served().stop_at = None;
    assert_eq!(mirror.fetch().await.unwrap(), mirror.content);
    assert_eq!(mirror.asked(), [400]);
}

#[tokio::test]
async fn a_bad_leftover_or_a_server_without_ranges_starts_over() {
    for (leftover, ignores_ranges, asked) in [(10, false, &[10, 0][..]), (2000, false, &[2000, 0]), (10, true, &[10])] {
        let mirror = Mirror::start().await;
        mirror.files.served().ignores_ranges = ignores_ranges;
        std::fs::create_dir_all(mirror.cached("").parent().unwrap()).unwrap();
        std::fs::write(mirror.cached(".part"), vec![7; leftover]).unwrap();
        assert_eq!(mirror.fetch().await.unwrap(), mirror.content);
        assert_eq!(mirror.asked(), asked);
    }
}

#[tokio::test]
async fn a_file_that_does_not_match_is_not_kept() {
    let mirror = Mirror::start().await;
    mirror.files.served().files.insert(mirror.path(), mirror.content[..999].to_vec());
    let error = mirror.fetch().await.unwrap_err();
    assert!(error.message.ends_with("/kubeadm does not match its checksum"), "{error}");
    assert!(error.seen[1].ends_with("in 999 bytes"), "{error:?}");
    assert!(!mirror.cached("").exists() && !mirror.cached(".part").exists());
}

#[tokio::test]
async fn a_pinned_checksum_outranks_the_mirrors_and_the_caches() {
    let mirror = Mirror::start().await;
    mirror.fetch().await.unwrap();
    let error = mirror.fetch_with(json!({"checksums": {mirror.artifact.name(): "a".repeat(64)}})).await.unwrap_err();
    assert_eq!(error.seen[0], format!("expected SHA-256 {}", "a".repeat(64)));
}

#[tokio::test]
async fn a_file_with_no_checksum_to_be_found_is_not_downloaded() {
    let mirror = Mirror::start().await;
    mirror.files.served().files.remove(&format!("{}.sha256", mirror.path()));
    assert!(mirror.fetch().await.unwrap_err().report().contains("under artifacts.checksums"));
    assert_eq!(mirror.asked(), [0; 0]);
}

#[tokio::test]
async fn logs_in_to_a_mirror() {
    let mirror = Mirror::start().await;
    mirror.files.served().logins.push(("/", "Basic bWU6b3BlbnNlc2FtZQ=="));
    assert!(mirror.fetch().await.unwrap_err().message.ends_with("HTTP 401 Unauthorized"));
    let login = json!({"user": "me", "password": {"command": ["echo", "opensesame"]}});
    assert_eq!(mirror.fetch_with(login).await.unwrap(), mirror.content);
}

fn contents(files: &[&Artifact], images: &[&str], arches: &[Arch]) -> Contents {
    let wanted = Wanted {
        files: files.iter().map(|&artifact| artifact.clone()).collect(),
        images: images.iter().map(|&image| image.to_owned()).collect(),
    };
    Contents { wanted, arches: arches.iter().copied().collect(), ..Contents::default() }
}

fn through(mirror: &Mirror, registries: &[&str]) -> Store {
    let registries = json!([{"name": "example.test", "mirrors": registries}]);
    store(mirror.folder.path(), json!({"artifacts": {"mirror": mirror.files.url}, "registries": registries}))
}

async fn problems(path: &Path, contents: &Contents) -> Vec<String> {
    let store = store(path.parent().unwrap(), json!({"artifacts": {"bundle": path}}));
    store.gather(&contents.wanted, &contents.arches, &step()).await.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn a_bundle_serves_what_it_holds_and_lists_what_it_lacks_or_has_damaged() {
    let (mirror, registry) = (Mirror::start().await, Registry::start().await);
    let by_digest = format!("example.test/a/b:9@{}", registry.push("a/b", &["arm64", "amd64", "s390x"]).await);
    let images = ["example.test/a/b:1", "example.test/a/b:arm64", &by_digest];
    let (held, path) = (contents(&[&mirror.artifact], &images, &[Arch::Arm64]), mirror.folder.path().join("b.tar"));
    // The first mirror has no images.
    let source = through(&mirror, &[&mirror.files.url, &registry.url]);
    let written = source.write_bundle(&held, &path, &step()).await.unwrap();
    assert_eq!(written.sha256, sha256(&std::fs::read(&path).unwrap()));
    assert_eq!(source.write_bundle(&held, &path, &step()).await.unwrap().sha256, written.sha256);
    drop(registry);
    mirror.files.served().files.clear();
    assert_eq!(problems(&path, &held).await, [""; 0]);

    let other = Artifact { url: "https://example.test/x".to_owned(), checksum: Checksum::Unpublished };
    assert_eq!(
        problems(&path, &contents(&[&other], &images[..1], &[Arch::Amd64, Arch::Arm64])).await,
        ["the bundle lacks example.test/x", "the bundle lacks the image example.test/a/b:1 for amd64"]
    );

    let mut bytes = std::fs::read(&path).unwrap();
    for part in [&mirror.content[..], b"\x1f\x8b\x08"] {
        let at = memchr::memmem::find(&bytes, part).unwrap();
        bytes[at] ^= 1;
    }
    std::fs::write(&path, &bytes).unwrap();
    let found = problems(&path, &held).await;
    assert!(found.len() == 4 && found.iter().all(|it| it.ends_with("does not match its checksum")), "{found:?}");
    std::fs::write(&path, &bytes[..bytes.len() - 1500]).unwrap();
    assert!(problems(&path, &held).await[0].contains("it is truncated"));
}

#[tokio::test]
async fn no_bundle_is_written_unless_every_image_can_be_had() {
    let (mirror, registry) = (Mirror::start().await, Registry::start().await);
    registry.push("arm", &["arm64"]).await;
    let path = mirror.folder.path().join("b.tar");
    let wanted =
        contents(&[], &["example.test/arm:1", "example.test/arm:arm64", "example.test/none:1"], &[Arch::Amd64]);
    let error = through(&mirror, &[&registry.url]).write_bundle(&wanted, &path, &step()).await.err().unwrap();
    let lines: Vec<&str> = error.message.lines().collect();
    assert_eq!(lines[1], "example.test/arm:1: it is not built for linux/amd64");
    assert_eq!(lines[2], "example.test/arm:arm64: it is not built for linux/amd64");
    assert!(lines[3].starts_with("example.test/none:1: ") && lines[3].ends_with("404 Not Found"), "{error}");
    assert!(!path.exists());
}

#[tokio::test]
async fn trades_a_password_for_a_token_and_trusts_no_digest_blindly() {
    let (files, folder) = (Files::start().await, tempdir().unwrap());
    let config = br#"{"os": "linux", "architecture": "amd64"}"#;
    let digest = format!("sha256:{}", sha256(config));
    let manifest = |digest: &str| json!({"schemaVersion": 2, "config": {"digest": digest}}).to_string().into_bytes();
    files.served().logins = vec![("/token", "Basic bWU6b3BlbnNlc2FtZQ=="), ("/v2", "Bearer granted")];
    files.served().files = [
        ("/token".to_owned(), br#"{"token": "granted"}"#.to_vec()),
        (format!("/v2/project/a/blobs/{digest}"), config.to_vec()),
        ("/v2/project/a/manifests/good".to_owned(), manifest(&digest)),
        ("/v2/project/a/manifests/odd".to_owned(), manifest("sha256:../../x")),
        (format!("/v2/project/a/manifests/{digest}"), manifest(&digest)),
    ]
    .into();
    let registries = json!([
        {"name": "example.test", "mirrors": [format!("{}/v2/project", files.url)]},
        {"name": name_of(&files.url), "user": "me", "password": {"command": ["echo", "opensesame"]}},
    ]);
    let (store, arches) = (store(folder.path(), json!({"registries": registries})), BTreeSet::from([Arch::Amd64]));
    let pull = async |name: &str| store.pull(&name.parse().unwrap(), &arches, &step()).await;
    assert_eq!(pull("example.test/a:good").await.unwrap().blobs[&Arch::Amd64][1].read().await.unwrap(), config);
    assert!(pull("example.test/a:odd").await.err().unwrap().message.ends_with("is not a SHA-256 digest"));
    assert!(pull(&format!("example.test/a@{digest}")).await.err().unwrap().message.ends_with("match its digest"));
}

#[tokio::test]
async fn an_archive_path_that_escapes_is_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("archive");
    let mut link = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_size(0);
    link.append_link(&mut header, "bin", "../elsewhere").unwrap();
    for (archive, why) in [
        (tar(&[("ok", b"1"), ("files/../../x", b"1")]), "\"files/../../x\" escapes the archive's folder"),
        (tar(&[("/x", b"1")]), "\"/x\" escapes the archive's folder"),
        (link.into_inner().unwrap(), "\"bin\" is neither a file nor a folder"),
    ] {
        std::fs::write(&path, &archive).unwrap();
        let error = Bundle::open(&path).err().unwrap();
        assert!(error.message.ends_with(why), "{error}");
        std::fs::write(&path, gzip(&archive)).unwrap();
        let error = Blob::measure(&path, 0, u64::MAX).await.unwrap().check_tarball("x.tgz").await.unwrap_err();
        assert!(error.message.ends_with(why), "{error}");
    }
}

#[test]
fn a_bundle_from_a_newer_keelson_is_refused() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("b"), tar(&[("keelson-bundle.json", br#"{"version": 2}"#)])).unwrap();
    assert!(Bundle::open(&folder.path().join("b")).err().unwrap().message.ends_with("a newer Keelson wrote it"));
}

#[test]
fn an_image_is_private_if_its_registry_has_a_login() {
    let registries = json!([
        {"name": "closed.test", "user": "ops", "password": {"env": "CARGO_PKG_NAME"}},
        {"name": "open.test", "mirrors": ["https://mirror.test"]},
    ]);
    let folder = tempdir().unwrap();
    let store = store(folder.path(), json!({"registries": registries}));
    let images = ["closed.test/a:1", "open.test/a:1", "unlisted.test/a:1"];
    assert_eq!(images.map(|image| store.is_private(image)), [true, false, false]);
}
