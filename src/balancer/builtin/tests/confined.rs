//! SELinux's programs are stand-ins, so these show what Keelson does and not what the policy allows.

use super::*;
use crate::balancer::builtin::config::{SocketCheck, sha256};
use crate::balancer::builtin::selinux::SET_BOOLEAN;
use crate::balancer::contract::expect_error;

const NEW_CHECK: [&str; 2] = ["update /etc/keelson/balancer/keepalived.conf", "reload keelson-keepalived.service"];

impl Root {
    fn selinux(&self, mode: &str, boolean: &str) {
        for name in ["getenforce", "getsebool", "setsebool"] {
            self.install(name, include_str!("selinux.sh"));
        }
        for folder in ["etc/selinux", "var/lib/selinux/targeted/active"] {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        for (path, text) in [("etc/selinux/config", "SELINUXTYPE=targeted\n"), ("mode", mode), ("boolean", boolean)] {
            fs::write(self.path(path), text).unwrap();
        }
    }
}

#[tokio::test]
async fn a_new_balancer_gets_the_boolean_for_good() {
    for (mode, boolean, sets) in
        [("Enforcing", "off", true), ("Enforcing", "on", true), ("Permissive", "off", true), ("Disabled", "", false)]
    {
        let (bench, config) = (blank(Sshd::start().await).await, alone());
        bench.haproxy.selinux(mode, boolean);
        assert_eq!(bench.pending(&config).await[0] == SET_BOOLEAN, sets, "{mode} {boolean}");
        bench.driver.configure(&config).await.map_err(|error| error.report()).unwrap();
        assert_eq!(bench.haproxy.path("var/lib/selinux/targeted/active/booleans.local").exists(), sets);
    }
}

#[tokio::test]
async fn a_blocked_host_that_keelson_may_not_mend_is_refused() {
    let (bench, mut config) = (blank(Sshd::start().await).await, alone());
    config.sets_boolean = false;
    bench.haproxy.selinux("Enforcing", "off");
    let error = bench.driver.pending(&config).await.unwrap_err();
    assert_eq!(error.cause.as_ref().unwrap().id, "selinux-blocking");
    expect_error(bench.driver.configure(&config).await, Kind::Refused, "setsebool -P haproxy_connect_any on");
    assert!(!bench.haproxy.path(FOLDER).exists());
    for (mode, boolean) in [("Enforcing", "on"), ("Permissive", "off")] {
        bench.haproxy.selinux(mode, boolean);
        assert_ne!(bench.pending(&config).await[0], SET_BOOLEAN);
    }
}

#[tokio::test]
async fn a_running_balancer_changes_only_once_selinux_is_in_its_way() {
    let config = paired();
    let bench = configured(&config).await;
    for file in config.rendered(&bench.driver.root, SocketCheck::ByType).unwrap().files {
        fs::write(file.path, file.content).unwrap();
    }
    assert_eq!(bench.pending(&config).await, [""; 0]);
    bench.haproxy.selinux("Permissive", "off");
    assert_eq!(bench.pending(&config).await, [""; 0]);
    bench.haproxy.systemctl("stop");
    bench.driver.configure(&config).await.unwrap();

    bench.haproxy.selinux("Enforcing", "off");
    assert_eq!(bench.pending(&config).await, [SET_BOOLEAN, NEW_CHECK[0], NEW_CHECK[1]]);
    // As if the operator had a rule of their own.
    bench.driver.add(&bench.targets()[0]).await.unwrap();
    bench.await_health("cp1", Health::Healthy).await;
    assert_eq!(bench.pending(&config).await, NEW_CHECK);
    bench.driver.configure(&config).await.unwrap();
    bench.haproxy.selinux("Permissive", "off");
    assert_eq!(bench.pending(&config).await, [""; 0]);
}

/// Running balancers have these very bytes, and would be reloaded for any other.
#[test]
fn the_files_of_running_balancers_are_still_wanted() {
    let config = config("192.0.2.10", None, &["lan0 192.0.2.11/24"], &["lan0 192.0.2.12/24"]).unwrap();
    let files = config.rendered("", SocketCheck::ByType).unwrap().files;
    let bytes: Vec<u8> = files.into_iter().flat_map(|file| file.content).collect();
    assert_eq!(sha256(&bytes), "acccb15324b2a0dead3d67061730bf8efc539c8c09e58def6698a75398e0c0b5");
}

#[tokio::test]
async fn keepaliveds_check_follows_the_socket() {
    let bench = configured(&paired()).await;
    let conf = fs::read_to_string(bench.haproxy.path(FOLDER).join("keepalived.conf")).unwrap();
    let check = conf.lines().find_map(|line| line.strip_prefix("  script ")).unwrap().trim_matches('"');
    let passes = || std::process::Command::new("sh").args(["-c", check]).output().unwrap().status.success();
    assert!(passes());
    bench.haproxy.systemctl("stop");
    assert!(!passes());
    // systemd makes the folder before HAProxy has started.
    fs::create_dir(bench.socket.parent().unwrap()).unwrap();
    assert!(!passes());
}
