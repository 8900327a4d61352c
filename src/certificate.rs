//! What an X.509 certificate says.

use std::net::IpAddr;

use jiff::Timestamp;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use crate::encoding;
use crate::error::{Error, Result};

fn inspect<T>(pem: &[u8], read: impl FnOnce(&X509Certificate) -> T) -> Option<T> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    Some(read(&pem.parse_x509().ok()?))
}

/// The hash that kubeadm pins: that of the public key, so it outlives a renewal of the CA.
pub(crate) fn ca_hash(pem: &str) -> Result<String> {
    inspect(pem.as_bytes(), |certificate| format!("sha256:{}", encoding::sha256(certificate.public_key().raw)))
        .ok_or_else(|| Error::failed("the cluster's CA certificate cannot be read"))
}

pub(crate) fn expiry(pem: &[u8]) -> Option<Timestamp> {
    inspect(pem, not_after)?
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Certificate {
    pub(crate) expiry: Timestamp,
    /// The DNS names and addresses that it is for.
    pub(crate) names: Vec<String>,
    /// That of its text.
    pub(crate) checksum: String,
}

impl Certificate {
    pub(crate) fn parse(pem: &str) -> Option<Self> {
        let (expiry, names) = inspect(pem.as_bytes(), |it| (not_after(it), alternative_names(it)))?;
        Some(Self { expiry: expiry?, names, checksum: encoding::sha256(pem.as_bytes()) })
    }
}

pub(crate) fn alternative_names(certificate: &X509Certificate) -> Vec<String> {
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            address.ok().map(|address| address.to_string())
        }
        _ => None,
    };
    let extension = certificate.subject_alternative_name().ok().flatten();
    extension.into_iter().flat_map(|it| &it.value.general_names).filter_map(name).collect()
}

pub(crate) fn not_after(certificate: &X509Certificate) -> Option<Timestamp> {
    Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()
}
