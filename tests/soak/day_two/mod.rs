//! Changes to a cluster that is in use.

mod adoption;
mod disaster;
mod loaded;
mod membership;
mod settings;

use crate::rig::*;

fn running_with(text: &str) -> Vec<&'static str> {
    let runs = |host: &&str| try_sh(host, &format!("pgrep -ax kube-apiserver | grep -q -- {text}")).is_ok();
    CONTROL_PLANE.into_iter().filter(runs).collect()
}

#[track_caller]
fn assert_reset(hosts: &[&str]) {
    for host in hosts {
        sh(
            host,
            "! pgrep -x 'etcd|kubelet' && ! test -e /etc/kubernetes/pki/ca.crt && ! test -e /etc/kubernetes/pki/ca.key",
        );
    }
}

fn served_serial(host: &str) -> String {
    sh(host, "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial")
}
