//! Whether a node's API server is ready, for commands that cannot count on SSH or on kubeadm's files.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::clients::https::{self, Answer, Identity};
use crate::clients::kubeconfig::Admin;
use crate::clients::tls::Anyone;
use crate::error::{Error, OrFail, Result};
use crate::host::layout;
use crate::model::node::{Node, Readiness};
use crate::ssh::Stream;

const ON_THE_HOST: Duration = Duration::from_secs(15);
/// The nodes' network is often out of this machine's reach.
const FROM_HERE: Duration = Duration::from_secs(3);
const LONGEST_ANSWER: usize = 64 << 10;

/// Asks `/readyz` on the host if SSH reaches it, and otherwise from this machine, where silence says nothing.
pub(crate) fn of(node: &Node, port: u16) -> BoxFuture<'_, Readiness> {
    Box::pin(async move {
        let Ok(address) = node.address() else { return Readiness::Unknown("its address is not known".to_owned()) };
        let (server, on_host) = (SocketAddr::new(address, port), node.seen.is_some());
        let asking = async {
            let stream: Stream = if on_host {
                node.ssh.tunnel(&address.to_string(), port).await?
            } else {
                Box::new(TcpStream::connect(server).await.or_fail(server)?)
            };
            ask(stream, identity(node)).await
        };
        let answer = tokio::time::timeout(if on_host { ON_THE_HOST } else { FROM_HERE }, asking).await;
        match answer.unwrap_or_else(|_| Err(Error::unreachable(format!("{server} does not answer")))) {
            Ok(answer) if answer.status == StatusCode::OK => Readiness::Ready,
            Ok(answer) if answer.status.is_server_error() => {
                Readiness::Unready(format!("/readyz: {}", answer.message()))
            }
            Ok(answer) => Readiness::Unknown(format!("/readyz answers {}", answer.status)),
            Err(error) if on_host => Readiness::Unready(error.to_string()),
            Err(_) => Readiness::Unknown(format!("neither SSH nor {server} can be reached from here")),
        }
    })
}

/// The admin's, where kubeadm left one. Otherwise the request is anonymous, so it has nothing to give away.
fn identity(node: &Node) -> Identity {
    let admin = node.facts().sections.get(layout::ADMIN_CONF);
    admin.and_then(|text| Admin::parse(text).and_then(|admin| admin.identity()).ok()).unwrap_or_else(|| {
        let config = https::builder().dangerous().with_custom_certificate_verifier(Arc::new(Anyone));
        Identity(Arc::new(config.with_no_client_auth()))
    })
}

async fn ask(stream: Stream, identity: Identity) -> Result<Answer> {
    let name = ServerName::try_from("kubernetes").or_fail("not a server name")?;
    let stream = TlsConnector::from(identity.0).connect(name, stream).await.or_fail("no TLS handshake")?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.or_fail("HTTP")?;
    tokio::spawn(connection);
    let request = Request::get("/readyz").header(header::HOST, "kubernetes").body(Empty::<Bytes>::new());
    let response = sender.send_request(request.or_fail("cannot build a request")?).await;
    let (head, body) = response.or_fail("/readyz")?.into_parts();
    let body = Limited::new(body, LONGEST_ANSWER).collect().await.map(|body| body.to_bytes());
    Ok(Answer { status: head.status, body: body.unwrap_or_default(), retry_after: None })
}
