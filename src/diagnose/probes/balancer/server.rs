//! Both ends of a TLS request through the balancer, with keys that exist only in this process.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

use crate::clients::https;
use crate::clients::tls::Anyone;
use crate::error::{OrFail, Result, Symptom};
use crate::shared::Shared;
use crate::ssh::{Host, Listener, Stream};

const DEADLINE: Duration = Duration::from_secs(3);
const NODE: &str = "keelson-node: ";
const IDENTIFIED: &str = "keelson-client: identified";

/// What became of one request to the endpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) enum Reply {
    /// This node's listener answered, and saw the client's certificate.
    Passed(String),
    /// This node's listener answered, and saw no certificate.
    Stripped(String),
    /// Something else answered, with its own certificate or with no TLS.
    Foreign,
    Refused,
    Closed,
    Silent,
    Failed(String),
}

impl std::fmt::Display for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passed(node) => write!(f, "answered by {node}"),
            Self::Stripped(node) => write!(f, "reached {node} without the client certificate"),
            Self::Foreign => f.write_str("answered by something other than these hosts"),
            Self::Refused => f.write_str("refused"),
            Self::Closed => f.write_str("closed with no answer"),
            Self::Silent => write!(f, "no answer in {} s", DEADLINE.as_secs()),
            Self::Failed(why) => f.write_str(why),
        }
    }
}

pub(in super::super) struct ProbeServer {
    acceptor: Shared<TlsAcceptor>,
    connector: Shared<TlsConnector>,
    certificate: CertificateDer<'static>,
}

impl ProbeServer {
    pub(super) fn new() -> Result<Self> {
        let make = || -> Result<Self, Box<dyn std::error::Error>> {
            let made = rcgen::generate_simple_self_signed(["keelson-probe".to_owned()])?;
            let certificate = made.cert.der().clone();
            let key = || PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
            let (provider, mut roots) = (crate::web::provider(), RootCertStore::empty());
            roots.add(certificate.clone())?;
            // Health checks bring no certificate.
            let clients =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).allow_unauthenticated();
            let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            let server = server
                .with_client_cert_verifier(clients.build()?)
                .with_single_cert(vec![certificate.clone()], key())?;
            let client = https::builder().dangerous().with_custom_certificate_verifier(Arc::new(Anyone));
            let mut client = client.with_client_auth_cert(vec![certificate.clone()], key())?;
            client.resumption = rustls::client::Resumption::disabled();
            let (acceptor, connector) = (Shared::new(Arc::new(server).into()), Shared::new(Arc::new(client).into()));
            Ok(Self { acceptor, connector, certificate })
        };
        make().or_fail("cannot make a certificate for the probe")
    }

    /// Answers every request as a ready API server would answer `/readyz`, and adds the node's name.
    pub(in super::super) fn serve(&self, node: &str, mut listener: Listener) -> AbortOnDropHandle<()> {
        let (acceptor, node) = (self.acceptor.clone(), node.to_owned());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut answers = JoinSet::new();
            while let Some(stream) = listener.accept().await {
                while answers.try_join_next().is_some() {}
                answers.spawn(timeout(DEADLINE * 2, answer(acceptor.clone(), node.clone(), stream)));
            }
        }))
    }

    pub(super) fn dial<'a>(&'a self, from: &'a Host, host: &'a str, port: u16) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let mut late = Reply::Silent;
            let exchange = async {
                let stream = match from.tunnel(host, port).await {
                    Ok(stream) => stream,
                    Err(error) => {
                        return match &error.symptom {
                            Some(Symptom::NothingListens) => Reply::Refused,
                            Some(Symptom::Blocked(why)) => Reply::Failed(why.clone()),
                            _ => Reply::Failed(error.to_string()),
                        };
                    }
                };
                let Ok(name) = ServerName::try_from(host.to_owned()) else { return Reply::Failed("not a name".into()) };
                let mut stream = match self.connector.connect(name, stream).await {
                    Ok(stream) => stream,
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidData => return Reply::Foreign,
                    Err(_) => return Reply::Closed,
                };
                let own = stream.get_ref().1.peer_certificates().and_then(<[_]>::first) == Some(&self.certificate);
                late = if own { Reply::Silent } else { Reply::Foreign };
                let request = b"GET /readyz HTTP/1.1\r\nHost: kubernetes\r\nConnection: close\r\n\r\n";
                let asking = async {
                    stream.write_all(request).await?;
                    stream.flush().await?;
                    head(&mut stream).await
                };
                let head = asking.await.unwrap_or_default().to_lowercase();
                match head.lines().find_map(|line| line.strip_prefix(NODE)) {
                    Some(node) if head.contains(IDENTIFIED) => Reply::Passed(node.to_owned()),
                    Some(node) => Reply::Stripped(node.to_owned()),
                    None if own => Reply::Closed,
                    None => Reply::Foreign,
                }
            };
            timeout(DEADLINE, exchange).await.unwrap_or(late)
        })
    }
}

fn answer(acceptor: Shared<TlsAcceptor>, node: String, stream: Stream) -> BoxFuture<'static, std::io::Result<()>> {
    Box::pin(async move {
        let mut stream = acceptor.accept(stream).await?;
        head(&mut stream).await?;
        let client =
            if stream.get_ref().1.peer_certificates().is_some() { IDENTIFIED } else { "keelson-client: anonymous" };
        let text =
            format!("HTTP/1.1 200 OK\r\n{NODE}{node}\r\n{client}\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok");
        stream.write_all(text.as_bytes()).await?;
        stream.shutdown().await
    })
}

/// A request or a response, up to its body.
async fn head(stream: impl AsyncRead + Unpin) -> std::io::Result<String> {
    let (mut reader, mut head) = (BufReader::new(stream.take(16 * 1024)), String::new());
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}
