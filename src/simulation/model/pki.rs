//! Real certificates, made once. Nothing checks a signature in the model, but Keelson parses them.

use std::sync::LazyLock;

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};

use super::ENDPOINT;
use crate::encoding::base64;

const GENERATIONS: usize = 32;

pub(crate) struct Leaf {
    pub(crate) pem: String,
    pub(crate) der: Vec<u8>,
}

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap());
pub(crate) static KEY_PEM: LazyLock<String> = LazyLock::new(|| KEY.serialize_pem());

/// Each expires a second after the one before it.
pub(crate) fn leaf(generation: usize) -> &'static Leaf {
    static LEAVES: LazyLock<Vec<Leaf>> = LazyLock::new(|| {
        let year = time::OffsetDateTime::now_utc() + time::Duration::days(365);
        let make = |generation| {
            let mut params =
                CertificateParams::new([ENDPOINT.to_owned(), "kubernetes.default.svc".to_owned()]).unwrap();
            params.not_after = year + time::Duration::seconds(generation as i64);
            let certificate = params.self_signed(&*KEY).unwrap();
            Leaf { pem: certificate.pem(), der: certificate.der().to_vec() }
        };
        (0..GENERATIONS).map(make).collect()
    });
    &LEAVES[generation % GENERATIONS]
}

pub(crate) static ADMIN_CONF: LazyLock<String> = LazyLock::new(|| {
    let (certificate, key) = (base64(&leaf(0).pem), base64(&*KEY_PEM));
    format!(
        "clusters: [{{cluster: {{certificate-authority-data: {certificate}}}}}]\n\
         users: [{{user: {{client-certificate-data: {certificate}, client-key-data: {key}}}}}]"
    )
});
