//! Join tokens: one for each join, short-lived, and revoked after it.

use jiff::{SignedDuration, Timestamp};
use rand::seq::IndexedRandom;
use secrecy::SecretString;
use serde_json::json;

use super::api::{Api, escape, text};
use crate::encoding;
use crate::error::Result;

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const KIND: &str = "bootstrap.kubernetes.io/token";
/// Marks a token as Keelson's. The one that init insists on making has it too.
pub(crate) const DESCRIPTION: &str = "Made by Keelson for one join";
/// Outlasts kubeadm's own deadlines, and a clock that is a few minutes out.
const LIFE: SignedDuration = SignedDuration::from_mins(20);

pub(crate) struct Token {
    pub(crate) secret_name: String,
    pub(crate) value: SecretString,
}

fn random(length: usize) -> String {
    let mut rng = rand::rng();
    (0..length)
        .filter_map(|_| b"abcdefghijklmnopqrstuvwxyz0123456789".choose(&mut rng))
        .map(|byte| char::from(*byte))
        .collect()
}

pub(crate) async fn create(api: &Api) -> Result<Token> {
    let (id, secret) = (random(6), random(16));
    let secret_name = format!("bootstrap-token-{id}");
    let object = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": KIND,
        "metadata": {"name": secret_name},
        "stringData": {
            "description": DESCRIPTION,
            "token-id": id,
            "token-secret": secret,
            "expiration": format!("{:.0}", Timestamp::now() + LIFE),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    });
    api.create(SECRETS, &object).await?;
    Ok(Token { secret_name, value: format!("{id}.{secret}").into() })
}

pub(crate) async fn revoke(api: &Api, secret_name: &str) -> Result<()> {
    api.delete(&format!("{SECRETS}/{secret_name}")).await
}

/// The Secrets of all of Keelson's tokens. An operator's own are left out.
pub(crate) async fn leftovers(api: &Api) -> Result<Vec<String>> {
    let query = format!("fieldSelector={}", escape(&format!("type={KIND}")));
    let ours = encoding::base64(DESCRIPTION);
    let read =
        |secret: &serde_json::Value| (secret["data"]["description"] == ours).then(|| text(&secret["metadata"]["name"]));
    Ok(api.list(SECRETS, &query, read).await?.0.into_iter().flatten().collect())
}
