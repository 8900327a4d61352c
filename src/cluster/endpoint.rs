//! The endpoint as a host sees it, through the balancer.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use serde_json::json;

use super::https::{self, Https, Identity, JSON};
use super::node::{Node, Role};
use super::world::World;
use super::{pki, wait};
use crate::error::{Error, Result, Symptom};
use crate::inventory::Hairpin;

/// A balancer with no healthy member may swallow the connection.
const GLANCE: Duration = Duration::from_secs(3);

/// What a server's certificate says of it.
pub(crate) struct Served {
    pub(crate) is_api_server: bool,
    /// kubeadm puts the node's name among them.
    pub(crate) names: Vec<String>,
    pub(crate) expiry: Option<Timestamp>,
}

/// Reads the certificate at an address without trusting it. Nothing is sent after the handshake.
pub(crate) async fn served(from: &Node, host: &str, port: u16) -> Result<Served> {
    let config = https::builder().dangerous().with_custom_certificate_verifier(Arc::new(Anyone)).with_no_client_auth();
    let server = Https::new(&from.ssh, host, port, host, &Identity(Arc::new(config)));
    let silent = || {
        Error::unreachable(format!("{host} port {port}, from {}: no answer in {} s", from.name, GLANCE.as_secs()))
            .with_symptom(Symptom::Silence)
    };
    let stream = tokio::time::timeout(GLANCE, server.handshake()).await.map_err(|_| silent())??;
    let der = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).ok_or_else(silent)?;
    let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| silent())?;
    let names = pki::alternative_names(&certificate);
    Ok(Served {
        is_api_server: names.iter().any(|name| name == "kubernetes.default.svc"),
        names,
        expiry: pki::not_after(&certificate),
    })
}

/// A host whose connections to the endpoint really cross the balancer, if there is one.
pub(crate) fn outsider(world: &World) -> Option<&Node> {
    let endpoint = &world.inventory.endpoint.host;
    let members_will_do = world.hairpin() == Hairpin::None && !world.redirects_to_self();
    let usable = world.nodes.iter().filter(|node| node.is_usable() && !node.absent && !node.facts().swallows(endpoint));
    usable.filter(|node| members_will_do || !node.is_control_plane()).min_by_key(|node| node.role != Role::Worker)
}

/// A refusal if an API server answers at the endpoint although no host holds a cluster.
pub(super) async fn shows_a_cluster(world: &World) -> Option<Error> {
    let endpoint = &world.inventory.endpoint;
    let from = outsider(world).or_else(|| world.sources().into_iter().next())?;
    let served = served(from, &endpoint.host, endpoint.port).await.ok().filter(|served| served.is_api_server)?;
    let error = Error::refused(format!("a cluster already answers at {endpoint}, and it is on none of these hosts"));
    Some(error.with_seen(format!("from {}: a certificate for {}", from.name, served.names.join(", "))).with_fix(
        "list that cluster's control-plane nodes in the inventory, or give this cluster an endpoint of its own",
    ))
}

/// Passes if a request through the endpoint reaches the API with the admin's identity.
pub(crate) async fn authenticates(world: &World, from: &Node) -> Result<()> {
    let endpoint = &world.inventory.endpoint;
    let server = Https::new(&from.ssh, &endpoint.host, endpoint.port, &endpoint.host, &world.credentials().await?.api);
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let asking =
        server.request(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews", Some((JSON, &review)));
    let answer = tokio::time::timeout(GLANCE, asking)
        .await
        .or_else(|_| wait::not_yet(format!("from {}: no answer at {endpoint}", from.name)))??;
    let anonymous = answer.status == 401 || (answer.status == 403 && answer.complaint().contains("system:anonymous"));
    match answer.status {
        status if status.is_success() => Ok(()),
        _ if anonymous => Err(Error::failed(format!("requests through {endpoint} lose their client certificate"))
            .with_cause("lb-tls-termination", "the balancer ends TLS")
            .with_seen(format!("from {}: {}", from.name, answer.complaint()))
            .with_fix("have the balancer pass TCP through")),
        _ => wait::not_yet(format!("from {}: {}", from.name, answer.complaint())),
    }
}

/// Accepts any certificate, for looking at it.
#[derive(Debug)]
pub(crate) struct Anyone;

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        https::provider().signature_verification_algorithms.supported_schemes()
    }
}
