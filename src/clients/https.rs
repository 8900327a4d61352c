//! HTTPS with a client certificate, through a host's SSH connection.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use serde_json::Value;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::error::{Error, OrFail, Result, Symptom};
use crate::shared::Shared;
use crate::ssh::{Host, Stream};

pub(crate) const DEADLINE: Duration = Duration::from_secs(15);
const IDLE_CONNECTIONS: usize = 4;

/// Whom to trust, and who to be.
#[derive(Clone)]
pub(crate) struct Identity(pub(crate) Arc<ClientConfig>);

impl Identity {
    pub(crate) fn new(ca: &[u8], certificate: &[u8], key: &[u8]) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca).flatten());
        let chain = CertificateDer::pem_slice_iter(certificate).flatten().collect();
        // The parser's error could quote the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::failed("a client key cannot be read"))?;
        let config = builder().with_root_certificates(roots).with_client_auth_cert(chain, key);
        Ok(Self(Arc::new(config.or_fail("a client certificate cannot be used")?)))
    }
}

/// ring is the only provider in the build. Its lack of post-quantum key exchange matters little inside SSH, which has one.
#[expect(deprecated)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(crate) fn builder() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Bytes,
    /// How long the server asks to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

impl Answer {
    /// The API and etcd answer with objects. Anything else must not pass for an empty one.
    pub(crate) fn json(&self) -> Result<Value> {
        let object = serde_json::from_slice(&self.body).ok().filter(Value::is_object);
        object.ok_or_else(|| {
            Error::failed(format!("the reply cannot be read: its {} bytes are not a JSON object", self.body.len()))
        })
    }

    /// The server's own words for an error.
    pub(crate) fn message(&self) -> String {
        let text = String::from_utf8_lossy(&self.body);
        let failed: Vec<&str> = text.lines().filter(|line| line.starts_with("[-]")).take(3).collect();
        match self.json().unwrap_or_default()["message"].as_str() {
            Some(message) => message.to_owned(),
            None if !failed.is_empty() => failed.join("; "),
            None => format!("{} {}", self.status, text.trim().chars().take(200).collect::<String>()),
        }
    }
}

/// A server as one host sees it. Whatever keeps it from answering is `Kind::Unreachable`.
pub(crate) struct Https {
    from: Host,
    host: String,
    port: u16,
    /// The name that the server's certificate must have.
    name: String,
    identity: Shared<Identity>,
    idle: Shared<Mutex<Vec<SendRequest<Full<Bytes>>>>>,
}

impl Https {
    pub(crate) fn new(from: &Host, host: impl ToString, port: u16, name: &str, identity: &Identity) -> Self {
        let (from, host, name, identity) =
            (from.clone(), host.to_string(), name.to_owned(), Shared::new(identity.clone()));
        Self { from, host, port, name, identity, idle: Shared::default() }
    }

    fn silent(&self, why: impl std::fmt::Display) -> Error {
        Error::unreachable(format!("{} port {}, from {}: {why}", self.host, self.port, self.from.label()))
    }

    /// In TLS 1.3, a server rejects the client's certificate only after the handshake.
    fn broken(&self, error: &hyper::Error) -> Error {
        let cause = std::error::Error::source(error).and_then(|source| source.downcast_ref());
        self.silent(with_source(error)).with_symptom(cause.and_then(tls_symptom))
    }

    pub(crate) fn handshake(&self) -> BoxFuture<'_, Result<TlsStream<Stream>>> {
        Box::pin(async move {
            let name = ServerName::try_from(self.name.clone()).or_fail("not a server name")?;
            let connecting = async {
                let stream = self
                    .from
                    .tunnel(&self.host, self.port)
                    .await
                    .map_err(|error| self.silent(&error).with_symptom(error.symptom.clone()))?;
                TlsConnector::from(self.identity.0.clone())
                    .connect(name, stream)
                    .await
                    .map_err(|error| self.silent(&error).with_symptom(tls_symptom(&error)))
            };
            tokio::time::timeout(DEADLINE, connecting).await.map_err(|_| self.silent("the TLS handshake timed out"))?
        })
    }

    async fn connection(&self) -> Result<SendRequest<Full<Bytes>>> {
        loop {
            let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
            let Some(mut sender) = idle else { break };
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        let (sender, connection) =
            http1::handshake(TokioIo::new(self.handshake().await?)).await.map_err(|it| self.silent(it))?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn send(
        &self,
        sender: &mut SendRequest<Full<Bytes>>,
        method: Method,
        path: &str,
        body: Body<'_>,
    ) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(method).uri(path).header(header::HOST, "kubernetes");
        request = request.header(header::USER_AGENT, concat!("keelson/", env!("CARGO_PKG_VERSION")));
        if let Some((kind, _)) = body {
            request = request.header(header::CONTENT_TYPE, kind);
        }
        let bytes = body.map(|(_, value)| Bytes::from(value.to_string())).unwrap_or_default();
        let request = request.body(Full::new(bytes)).or_fail("cannot build a request")?;
        sender.send_request(request).await.map_err(|error| self.broken(&error))
    }

    pub(crate) fn request<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        body: Body<'a>,
    ) -> BoxFuture<'a, Result<Answer>> {
        self.request_within(DEADLINE, method, path, body)
    }

    pub(crate) fn request_within<'a>(
        &'a self,
        deadline: Duration,
        method: Method,
        path: &'a str,
        body: Body<'a>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let exchange = async {
                let mut sender = self.connection().await?;
                let (head, body) = self.send(&mut sender, method, path, body).await?.into_parts();
                let body = body.collect().await.map_err(|error| self.silent(error))?.to_bytes();
                let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
                if idle.len() < IDLE_CONNECTIONS {
                    idle.push(sender);
                }
                let seconds = head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                Ok(Answer { status: head.status, body, retry_after: seconds.map(Duration::from_secs) })
            };
            tokio::time::timeout(deadline, exchange).await.map_err(|_| self.silent("the request timed out"))?
        })
    }

    /// An answer of any length that is a JSON value a line.
    pub(crate) fn stream<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        body: Body<'a>,
    ) -> BoxFuture<'a, Result<JsonLines>> {
        Box::pin(async move {
            let opening = async { self.send(&mut self.connection().await?, method, path, body).await };
            let response =
                tokio::time::timeout(DEADLINE, opening).await.map_err(|_| self.silent("the request timed out"))??;
            if !response.status().is_success() {
                return Err(self.silent(response.status()));
            }
            Ok(JsonLines { body: response.into_body(), buffer: Vec::new() })
        })
    }
}

/// A content type and the value to send.
pub(crate) type Body<'a> = Option<(&'static str, &'a Value)>;

pub(crate) const JSON: &str = "application/json";

fn tls_symptom(error: &std::io::Error) -> Option<Symptom> {
    use CertificateError::{Expired, ExpiredContext, NotValidForName, NotValidForNameContext};
    Some(match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => Symptom::WrongName,
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => Symptom::Expired,
        rustls::Error::AlertReceived(rustls::AlertDescription::CertificateExpired) => Symptom::Expired,
        rustls::Error::InvalidCertificate(_) => Symptom::Untrusted,
        rustls::Error::InvalidMessage(_) => Symptom::NotTls,
        _ => return None,
    })
}

fn with_source(error: &hyper::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), |source| format!("{error}: {source}"))
}

pub(crate) struct JsonLines {
    body: Incoming,
    buffer: Vec<u8>,
}

impl JsonLines {
    pub(crate) async fn next(&mut self) -> Result<Option<Value>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer) {
                let value = serde_json::from_slice(&self.buffer[..end]).or_fail("a streamed answer is not JSON");
                self.buffer.drain(..=end);
                return value.map(Some);
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            let frame = frame.map_err(|error| Error::unreachable(format!("a streamed answer broke off: {error}")))?;
            self.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_failed_handshake_has_a_symptom() {
        let (near, mut far) = tokio::io::duplex(1 << 16);
        far.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        let config = builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        let connecting = TlsConnector::from(Arc::new(config)).connect("kubernetes".try_into().unwrap(), near);
        assert_eq!(tls_symptom(&connecting.await.unwrap_err()), Some(Symptom::NotTls));

        let of = |fault| tls_symptom(&std::io::Error::other(rustls::Error::InvalidCertificate(fault)));
        assert_eq!(of(CertificateError::NotValidForName), Some(Symptom::WrongName));
        assert_eq!(of(CertificateError::Expired), Some(Symptom::Expired));
        assert_eq!(of(CertificateError::UnknownIssuer), Some(Symptom::Untrusted));
    }
}
