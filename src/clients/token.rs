//! Tokens in Secrets. A join has one of its own, which is short-lived and is revoked after it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::core::params::ListParams;
use rand::seq::IndexedRandom;
use secrecy::SecretString;
use serde_json::json;

use super::api::Api;
use crate::error::Result;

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
    api.system::<Secret>().create(&object).await?;
    Ok(Token { secret_name, value: format!("{id}.{secret}").into() })
}

pub(crate) async fn revoke(api: &Api, secret_name: &str) -> Result<()> {
    api.system::<Secret>().delete(secret_name).await
}

fn name_if_own(secret: Secret) -> Option<String> {
    let is_own = secret.data?.get("description")?.0 == DESCRIPTION.as_bytes();
    secret.metadata.name.filter(|_| is_own)
}

/// The Secrets of all of Keelson's tokens. An operator's own are left out.
pub(crate) async fn leftovers(api: &Api) -> Result<Vec<String>> {
    Ok(api.system().list(ListParams::default().fields(&format!("type={KIND}")), name_if_own).await?.0)
}

/// A Secret that holds a service account's token.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The id of the rotation that last had it issued again.
    pub(crate) rotation: Option<String>,
}

/// The annotation for [`Stored::rotation`].
pub(crate) const ROTATION: &str = "keelson/rotation";

impl Stored {
    fn of(Secret { metadata, .. }: Secret) -> Option<Self> {
        let rotation = metadata.annotations.and_then(|mut all| all.remove(ROTATION));
        Some(Self { namespace: metadata.namespace?, name: metadata.name?, rotation })
    }
}

pub(crate) async fn stored(api: &Api) -> Result<Vec<Stored>> {
    Ok(api.all().list(ListParams::default().fields("type=kubernetes.io/service-account-token"), Stored::of).await?.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::released::object;

    #[test]
    fn released_secrets_are_known_by_their_marks() {
        assert_eq!(name_if_own(object("join-token")).as_deref(), Some("bootstrap-token-pmb1fg"));
        let mut operators: Secret = object("join-token");
        operators.data.as_mut().unwrap().get_mut("description").unwrap().0 = b"For the new rack".into();
        assert_eq!(name_if_own(operators), None);
        let Stored { namespace, name, rotation } = Stored::of(object("reissued-token")).unwrap();
        assert_eq!((&*namespace, &*name, rotation.as_deref()), ("default", "legacy", Some("f8e4cb122c7bc70c")));
    }
}
