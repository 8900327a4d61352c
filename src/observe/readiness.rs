//! Whether a node's API server is ready, for commands that cannot count on SSH or on kubeadm's files.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;

use crate::clients::https::{self, Https, Identity};
use crate::clients::kubeconfig::Admin;
use crate::clients::tls;
use crate::error::Error;
use crate::model::node::{Node, Readiness};

const ON_THE_HOST: Duration = Duration::from_secs(15);
/// The nodes' network is often out of this machine's reach.
const FROM_HERE: Duration = Duration::from_secs(3);

/// Asks `/readyz` on the host if SSH reaches it, and otherwise from this machine, where silence says nothing.
pub(crate) fn of(node: &Node, port: u16) -> BoxFuture<'_, Readiness> {
    Box::pin(async move {
        let Ok(address) = node.address() else { return Readiness::Unknown("its address is not known".to_owned()) };
        let (server, on_host) = (SocketAddr::new(address, port), node.seen.is_some());
        let https = Https::new(on_host.then_some(&node.ssh), address, port, "kubernetes", &identity(node));
        let asking = async { https.request(https::get("/readyz")?).await };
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
    let admin = node.facts().and_then(|facts| facts.pki.admin_conf());
    admin.and_then(|text| Admin::parse(text).and_then(|admin| admin.identity()).ok()).unwrap_or_else(tls::anonymous)
}
