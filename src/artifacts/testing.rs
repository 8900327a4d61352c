//! Servers on loopback: one for files that can misbehave, and a real registry.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::encoding::sha256;
use crate::engine::{Event, Sink, StepContext};
use crate::ssh::testing::{closed_port, until};

pub(crate) fn step() -> StepContext {
    struct Quiet;
    impl Sink for Quiet {
        fn emit(&self, _: &Event) {}
    }
    StepContext::detached("test", Arc::new(Quiet))
}

/// Of executable files. The paths are written as they are, however bad.
pub(crate) fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Default)]
pub(crate) struct Served {
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// Hangs up after this many bytes of a body.
    pub(crate) cut_after: Option<usize>,
    /// Hangs up at this byte of a file.
    pub(crate) stop_at: Option<usize>,
    pub(crate) ignores_ranges: bool,
    /// The Authorization header that each path with this start needs.
    pub(crate) logins: Vec<(&'static str, &'static str)>,
    /// Each path, and the byte that it was asked for from.
    pub(crate) requests: Vec<(String, usize)>,
}

pub(crate) struct Files {
    pub(crate) url: String,
    served: Arc<Mutex<Served>>,
}

impl Files {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let files = Self { url: format!("http://{}", listener.local_addr().unwrap()), served: Arc::default() };
        let served = files.served.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, served.clone()));
            }
        });
        files
    }

    pub(crate) fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap()
    }

    /// Mirrors the file, and its checksum if upstream publishes one.
    pub(crate) fn publish(&self, artifact: &super::Artifact, content: &[u8]) {
        self.served().files.insert(format!("/{}", artifact.name()), content.to_vec());
        if let super::Checksum::Published(url) = &artifact.checksum {
            let line = format!("{}  {}\n", sha256(content), artifact.file_name());
            self.served().files.insert(format!("/{}", super::name_of(url)), line.into_bytes());
        }
    }
}

async fn answer(stream: TcpStream, served: Arc<Mutex<Served>>) {
    let (own, mut stream, mut head) = (stream.local_addr().unwrap(), BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.is_ok_and(|count| count > 0) {}
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let path = head.split([' ', '?']).nth(1).unwrap_or_default();
    let asked = header("range").map_or(0, |range| range.trim_matches(|c: char| !c.is_numeric()).parse().unwrap());
    let reply = {
        let mut served = served.lock().unwrap();
        served.requests.push((path.to_owned(), asked));
        let from = if served.ignores_ranges { 0 } else { asked };
        let denied = served.logins.iter().any(|it| path.starts_with(it.0) && header("authorization") != Some(it.1));
        let (status, body) = match served.files.get(path) {
            _ if denied => (401, &[][..]),
            None => (404, &[][..]),
            Some(file) if from >= file.len() => (416, &[][..]),
            Some(file) => (if from > 0 { 206 } else { 200 }, &file[from..]),
        };
        let limits = served.cut_after.into_iter().chain(served.stop_at.map(|end| end.saturating_sub(from)));
        let head = format!(
            "HTTP/1.1 {status} -\r\ncontent-length: {}\r\nconnection: close\r\n\
             www-authenticate: Bearer realm=\"http://{own}/token\",service=\"test\"\r\n\r\n",
            body.len()
        );
        [head.as_bytes(), &body[..limits.fold(body.len(), usize::min)]].concat()
    };
    // The client may have seen enough.
    let _ = stream.write_all(&reply).await;
}

/// docker-registry. It stops when dropped.
pub(crate) struct Registry {
    pub(crate) url: String,
    _storage: tempfile::TempDir,
    child: Child,
}

impl Registry {
    pub(crate) async fn start() -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", closed_port()));
        let storage = json!({"filesystem": {"rootdirectory": folder.path()}});
        let config = folder.path().join("config.yaml");
        std::fs::write(&config, json!({"version": 0.1, "http": {"addr": address}, "storage": storage}).to_string())
            .unwrap();
        let mut command = std::process::Command::new("docker-registry");
        let child = command.arg("serve").arg(config).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let registry =
            Self { url: format!("http://{address}"), _storage: folder, child: child.expect("run scripts/setup test") };
        until(|| std::net::TcpStream::connect(&address).is_ok()).await;
        registry
    }

    /// Stores a blob or, with a `name`, a manifest. Gives its descriptor.
    async fn put(&self, repository: &str, name: Option<&str>, kind: &str, content: Vec<u8>) -> Value {
        #[expect(deprecated, reason = "the other provider needs a C toolchain")]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (digest, kind) = (format!("sha256:{}", sha256(&content)), format!("application/vnd.oci.image.{kind}"));
        let descriptor = json!({"mediaType": kind, "digest": digest, "size": content.len()});
        let url = match name {
            Some(name) => format!("{}/v2/{repository}/manifests/{name}", self.url),
            None => {
                let begun = client.post(format!("{}/v2/{repository}/blobs/uploads/", self.url)).send().await.unwrap();
                format!("{}&digest={digest}", begun.headers()["location"].to_str().unwrap())
            }
        };
        let response = client.put(url).header("content-type", kind).body(content).send().await.unwrap();
        assert_eq!(response.status(), 201, "{:?}", response.text().await);
        descriptor
    }

    /// An index under the tag `1`, of images that are tagged with their architectures. Gives the index's digest.
    pub(crate) async fn push(&self, repository: &str, arches: &[&str]) -> String {
        let mut manifests = Vec::new();
        for arch in arches {
            let layer = tar(&[("name", format!("{repository} for {arch}").as_bytes())]);
            let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]});
            let config = json!({"os": "linux", "architecture": arch, "rootfs": rootfs}).to_string();
            let config = self.put(repository, None, "config.v1+json", config.into()).await;
            let layer = self.put(repository, None, "layer.v1.tar+gzip", gzip(&layer)).await;
            let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string();
            let mut entry = self.put(repository, Some(arch), "manifest.v1+json", manifest.into()).await;
            entry["platform"] = json!({"os": "linux", "architecture": arch});
            manifests.push(entry);
        }
        let index = json!({"schemaVersion": 2, "manifests": manifests}).to_string();
        self.put(repository, Some("1"), "index.v1+json", index.into()).await["digest"].as_str().unwrap().to_owned()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
