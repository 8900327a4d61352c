//! What the tests put around a real HAProxy: API servers behind it, and a faulty way to its socket.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use crate::balancer::contract::{Fault, Fixture};
use crate::balancer::{Balancer, Health, Member, Target};
use crate::ssh::testing::Sshd;

pub(crate) async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap_or_else(|_| panic!("it never holds that {what}"));
}

/// A port that refuses connections for as long as the socket is kept.
pub(crate) fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub(crate) fn target(name: &str, address: SocketAddr) -> Target {
    Target { name: name.to_owned(), address: Some(address.ip()), port: address.port(), instance: None }
}

/// Answers /readyz over TLS.
pub(crate) struct ApiServer {
    pub(crate) address: SocketAddr,
    status: Arc<AtomicU16>,
    _task: AbortOnDropHandle<()>,
}

impl ApiServer {
    pub(crate) async fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "ring is the only provider in the build")]
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, status) = (listener.local_addr().unwrap(), Arc::new(AtomicU16::new(200)));
        let readiness = Arc::clone(&status);
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, readiness) = (acceptor.clone(), Arc::clone(&readiness));
                tokio::spawn(async move {
                    let mut stream = BufReader::new(acceptor.accept(stream).await?);
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
                    let status = if head.starts_with("GET /readyz ") { readiness.load(Ordering::Relaxed) } else { 404 };
                    stream.write_all(format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").as_bytes()).await?;
                    stream.shutdown().await
                });
            }
        });
        Self { address, status, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) fn answer(&self, status: u16) {
        self.status.store(status, Ordering::Relaxed);
    }
}

/// Asks HAProxy with no driver in between. Empty if it is not there.
pub(crate) async fn ask(socket: &Path, line: &str) -> String {
    let mut reply = String::new();
    if let Ok(mut stream) = UnixStream::connect(socket).await {
        let _ = stream.write_all(format!("{}\n", line.trim_end()).as_bytes()).await;
        let _ = stream.read_to_string(&mut reply).await;
    }
    reply
}

/// A driver, and an HAProxy whose backend is named control-plane.
pub(crate) struct Bench<B, R> {
    pub(crate) driver: B,
    pub(crate) apis: [ApiServer; 2],
    pub(crate) socket: PathBuf,
    pub(crate) haproxy: R,
    pub(crate) sshd: Sshd,
    pub(crate) detour: Detour,
}

/// A socket that passes lines on to HAProxy's, and spoils one change when told to.
pub(crate) struct Detour {
    pub(crate) path: String,
    armed: Arc<Mutex<Option<Fault>>>,
    old: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Detour {
    pub(crate) fn new(path: &Path, socket: &Path) -> Self {
        let (listener, socket) = (UnixListener::bind(path).unwrap(), socket.to_owned());
        let armed = Arc::new(Mutex::new(None));
        let old = Arc::new(AtomicBool::new(false));
        let (shared, is_old) = (Arc::clone(&armed), Arc::clone(&old));
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (socket, armed, old) = (socket.clone(), Arc::clone(&shared), is_old.load(Ordering::Relaxed));
                tokio::spawn(async move {
                    let (mut stream, mut line) = (BufReader::new(stream), String::new());
                    stream.read_line(&mut line).await?;
                    let fault = armed.lock().unwrap().take_if(|_| !line.starts_with("show "));
                    if fault == Some(Fault::Slow) {
                        tokio::time::sleep(Duration::from_millis(500)).await;
                    }
                    let reply = if old { ask_as_old(&socket, &line).await } else { ask(&socket, &line).await };
                    let kept = if fault == Some(Fault::LostReply) { reply.len() / 2 } else { reply.len() };
                    stream.write_all(&reply.as_bytes()[..kept]).await
                });
            }
        });
        Self { path: path.to_str().unwrap().to_owned(), armed, old, _task: AbortOnDropHandle::new(task) }
    }

    /// From now on, HAProxy seems to be 2.4.
    pub(crate) fn age(&self) {
        self.old.store(true, Ordering::Relaxed);
    }
}

/// Names another version, and refuses the commands that 2.4 refuses.
async fn ask_as_old(socket: &Path, line: &str) -> String {
    let is_refused = |command: &&str| command.starts_with("add server") || command.starts_with("del server");
    let (refused, passed): (Vec<_>, Vec<_>) = line.split("; ").partition(is_refused);
    let reply = ask(socket, &passed.join("; ")).await.replace("\nVersion: ", "\nVersion: 2.4.24-as-");
    "Only in experimental mode.\n\n".repeat(refused.len()) + &reply
}

impl<B: Balancer, R: Send + Sync> Bench<B, R> {
    pub(crate) async fn member(&self, node: &str) -> Member {
        let members = self.driver.members(&self.targets()).await.unwrap();
        members.into_iter().find(|member| member.node.as_deref() == Some(node)).expect("the node is a member")
    }

    pub(crate) async fn await_health(&self, node: &str, health: Health) {
        eventually(&format!("{node} is {health:?}"), async || self.member(node).await.health == health).await;
    }

    /// One column of `show stat`, for each server.
    pub(crate) async fn column(&self, name: &str) -> Vec<String> {
        let stat = ask(&self.socket, "show stat -1 4 -1 typed").await;
        let lines = stat.lines().filter(|line| line.contains(&format!(".{name}.1:")));
        lines.map(|line| line.splitn(4, ':').last().unwrap().to_owned()).collect()
    }
}

#[async_trait]
impl<B: Balancer, R: Send + Sync> Fixture for Bench<B, R> {
    fn balancer(&self) -> &dyn Balancer {
        &self.driver
    }

    fn targets(&self) -> [Target; 2] {
        [target("cp1", self.apis[0].address), target("cp2", self.apis[1].address)]
    }

    async fn in_rotation(&self) -> Vec<String> {
        let state = ask(&self.socket, "show servers state control-plane").await;
        let rows: Vec<Vec<&str>> = state.lines().skip(2).map(|line| line.split(' ').collect()).collect();
        let ready = |port: u16| {
            rows.iter().any(|row| row.len() > 18 && row[18] == port.to_string() && ["0", "4"].contains(&row[6]))
        };
        self.targets().into_iter().filter(|target| ready(target.port)).map(|target| target.name).collect()
    }

    async fn inject(&self, fault: Fault) {
        match fault {
            Fault::ExpiredLogin => self.sshd.drop_connections(),
            _ => *self.detour.armed.lock().unwrap() = Some(fault),
        }
    }

    /// A dropped SSH connection cannot be missed: there is no other way to the socket.
    async fn fault_was_met(&self) -> bool {
        self.detour.armed.lock().unwrap().is_none()
    }
}
