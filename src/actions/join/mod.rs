//! From a blank host to a node, and the proof that the cluster works.

mod claim;
mod copy_ca;
mod create_ca;
mod init;
mod issue;
pub(super) mod kubeadm_join;
mod labels;
mod ready;
mod revoke;
mod verify;

pub(super) const ACTIONS: super::Actions = &[
    ("create-cluster-ca", &create_ca::CreateCa),
    ("mark-host", &claim::MarkHost),
    ("copy-cluster-ca", &copy_ca::CopyCa),
    ("issue-certificates", &issue::Issue),
    ("kubeadm-init", &init::Init),
    ("kubeadm-join", &kubeadm_join::Join),
    ("label-node", &labels::Labels),
    ("revoke-tokens", &revoke::Revoke),
    ("nodes-ready", &ready::Ready),
    ("node-ready", &ready::Started),
    ("verify-cluster", &verify::Verify),
];
