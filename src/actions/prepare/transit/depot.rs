//! One host's folder of downloads, and the listener through which other hosts read it. Both end with the run.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicBool;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::actions::prelude::*;
use crate::artifacts::Blob;
use crate::host::scripts::transit::{Fetch, Stay};
use crate::host::{heartbeat, layout};

const PORT: u16 = 7440;
/// A heartbeat may queue behind an upload.
const SILENCE: Duration = Duration::from_secs(60);

pub(super) struct Depot {
    pub(super) folder: String,
    /// `None` if it could not listen.
    address: Option<IpAddr>,
    /// It admits a reader to these files, and to nothing else on the host.
    ticket: String,
    /// A download of its own has failed, so it tries no other.
    pub(super) is_walled_in: AtomicBool,
    /// Also cancelled when the host's script has ended by itself.
    stop: CancellationToken,
    keeper: tokio::sync::Mutex<Option<AbortOnDropHandle<Result<()>>>>,
}

pub(super) enum Source<'a> {
    /// With the environment of the inventory's proxy.
    Url(&'a str, Option<String>),
    Host(&'a Depot),
    Operator,
}

impl Depot {
    /// Fails if the host has too little room for `bytes` more.
    pub(super) async fn open(node: &Node, bytes: u64) -> Result<Self> {
        let (address, ticket) = (node.address()?, format!("{:032x}", rand::random::<u128>()));
        let folder = format!("{}/transit/{:08x}", layout::RECORDS, rand::random::<u32>());
        let listen = SocketAddr::new(address, PORT).to_string();
        let script = Stay { folder: &folder, bytes, address: &listen, silence_seconds: SILENCE.as_secs() };
        let mut process = node.ssh.spawn(script.command()).await?;
        process.send(format!("{ticket}\n").as_bytes()).await?;
        let first = tokio::time::timeout(SILENCE, process.line()).await.unwrap_or(Ok(None))?;
        let first =
            first.ok_or_else(|| Error::failed("it has no room for a second copy, or another run is using it"))?;
        let stop = CancellationToken::new();
        let (beat, ended) = (heartbeat::keep(process, stop.clone()), stop.clone().drop_guard());
        let keeper = AbortOnDropHandle::new(tokio::spawn(async move {
            let _ended = ended;
            beat.await
        }));
        Ok(Self {
            folder,
            address: first.contains("Listening on").then_some(address),
            ticket,
            is_walled_in: AtomicBool::new(node.shows(|facts| facts.software.program("curl").is_none())),
            stop,
            keeper: tokio::sync::Mutex::new(Some(keeper)),
        })
    }

    /// Nothing would remove a file that arrives once it is not.
    pub(super) fn is_open(&self) -> bool {
        !self.stop.is_cancelled()
    }

    pub(super) fn listens(&self) -> bool {
        self.address.is_some() && self.is_open()
    }

    /// The host checks the file against the SHA-256 that the operator's machine has verified.
    pub(super) async fn fetch(&self, node: &Node, blob: &Blob, source: Source<'_>) -> Result<()> {
        let (url, peer, input) = match source {
            Source::Url(url, environment) => (Some(url), None, environment.unwrap_or_default()),
            Source::Host(other) => (None, other.address.map(|it| it.to_string()), other.ticket.clone()),
            Source::Operator => {
                let content = blob.open().map_err(|error| Error::failed(format!("cannot read it: {error}")))?;
                node.ssh.upload(&format!("{}/{}.part", self.folder, blob.sha256), 0o644, blob.size, content).await?;
                (None, None, String::new())
            }
        };
        let script = Fetch {
            folder: &self.folder,
            sum: &blob.sha256,
            size: blob.size,
            url,
            peer: peer.as_deref(),
            port: PORT.into(),
        };
        node.ssh.ok(script.command().stdin(input).deadline(super::super::task::HOST_DEADLINE)).await.map(drop)
    }

    /// Returns once the folder and the listener are gone, or the host has stopped answering.
    pub(super) async fn close(&self) {
        self.stop.cancel();
        if let Some(keeper) = self.keeper.lock().await.take() {
            let _ = tokio::time::timeout(SILENCE, keeper).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::*;
    use crate::host::scripts::transit::Verify;
    use crate::ssh::testing::Sshd;

    #[tokio::test]
    async fn a_host_keeps_only_the_file_with_the_given_checksum() {
        let (sshd, sum) = (Sshd::start().await, &*crate::encoding::sha256(b"right"));
        let host = sshd.host().await;
        for content in ["right", "wrong"] {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let port = listener.local_addr().unwrap().port().into();
            let _holder = AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    let mut reader = BufReader::new(listener.accept().await.unwrap().0);
                    if reader.read_line(&mut String::new()).await.unwrap() > 0 {
                        reader.write_all(content.as_bytes()).await.unwrap();
                    }
                }
            }));
            let mirror = tempfile::NamedTempFile::new().unwrap();
            fs::write(&mirror, content).unwrap();
            let url = format!("file://{}", mirror.path().display());

            for way in ["url", "host", "upload", "direct"] {
                let depot = tempfile::tempdir().unwrap();
                let folder = depot.path().to_str().unwrap();
                let file = &format!("{folder}/{sum}.part");
                if ["upload", "direct"].contains(&way) {
                    fs::write(file, content).unwrap();
                }
                let (url, peer) = ((way == "url").then_some(&*url), (way == "host").then_some("127.0.0.1"));
                let command = match way {
                    "direct" => Verify { file, sum }.command(),
                    _ => Fetch { folder, sum, size: 5, url, peer, port }.command(),
                };
                let output = host.run(command).await.unwrap();
                let kept = fs::read_dir(folder).unwrap().count();
                let seen = (output.code, kept, output.stderr.contains("is not the file with the SHA-256"));
                assert_eq!(seen, if content == "right" { (0, 1, false) } else { (1, 0, true) }, "{way}: {content}");
            }
        }
    }
}
