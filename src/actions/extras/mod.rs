//! Encryption, the audit policy, pod networks from upstream, add-ons and users' own steps.

pub(super) mod key;
pub(crate) mod own;
pub(crate) mod release;
mod rewrite;
#[cfg(test)]
pub(crate) mod testing;

pub(super) const ACTIONS: super::Actions = &[
    ("create-encryption-key", &key::Create),
    ("copy-encryption-key", &key::Distribute),
    ("remove-encryption-key", &key::Withdraw),
    ("rewrite-secrets", &rewrite::Rewrite),
    ("write-audit-policy", &key::Policy),
    ("install-release", &release::Install(None)),
];
