//! HAProxy and both config checks are real. systemd is a script, and keepalived is never started.

mod confined;
mod reloads;

use std::fs;
use std::path::PathBuf;

use ipnet::IpNet;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::*;
use crate::balancer::contract::{Fixture, suite};
use crate::balancer::haproxy::testing::{ApiServer, Bench, Detour, ask, closed_port, eventually, target};
use crate::error::Kind;
use crate::inventory::{self, Endpoint};
use crate::ssh::testing::Sshd;

const SYSTEMCTL: &str = include_str!("systemctl.sh");

/// keepalived's check wants the interface to exist, so it runs in a network of its own that has a lan0.
const KEEPALIVED: &str = r#"#!/bin/sh
exec unshare --net sh -c 'PATH=/usr/sbin:$PATH; ip link add lan0 type veth && exec keepalived "$@"' sh "$@"
"#;

/// A folder that stands for a host's root.
struct Root(TempDir);

impl Root {
    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path.trim_start_matches('/'))
    }

    /// Copied by another process, since a file that this one had open for writing may be too busy to run.
    fn install(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        let mut install = std::process::Command::new("install");
        assert!(install.arg(self.path(name)).arg(self.path("usr/local/sbin")).status().unwrap().success());
    }

    fn systemctl(&self, verb: &str) {
        let mut command = std::process::Command::new(self.path("usr/local/sbin/systemctl"));
        assert!(command.args([verb, "keelson-haproxy.service"]).status().unwrap().success());
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.systemctl("stop");
    }
}

fn interfaces(list: &[&str]) -> Vec<(String, IpNet)> {
    let parse = |(name, net): (&str, &str)| (name.to_owned(), net.parse().unwrap());
    list.iter().map(|item| parse(item.split_once(' ').unwrap())).collect()
}

fn config(endpoint: &str, interface: Option<&str>, own: &[&str], others: &[&str]) -> Result<Config> {
    let interface = interface.map(str::to_owned);
    let settings = inventory::Builtin { hosts: Vec::new(), ssh: Default::default(), interface, router_id: None };
    let others: Vec<_> = others.iter().map(|other| interfaces(&[other])).collect();
    let others: Vec<_> = others.iter().map(Vec::as_slice).collect();
    Config::new(&Endpoint { host: endpoint.to_owned(), port: 8443 }, &settings, 5, &interfaces(own), &others)
}

/// On a free loopback port.
fn local(config: Result<Config>) -> Config {
    let mut config = config.unwrap();
    config.listen = closed_port().1;
    config
}

fn alone() -> Config {
    local(config("api.example.test", None, &[], &[]))
}

fn paired() -> Config {
    local(config("192.0.2.10", None, &["lan0 192.0.2.11/24"], &["lan0 192.0.2.12/24"]))
}

async fn blank(sshd: Sshd) -> Bench<Builtin, Root> {
    let root = Root(TempDir::new().unwrap());
    fs::create_dir_all(root.path("usr/local/sbin")).unwrap();
    for (name, text) in [("systemctl", SYSTEMCTL), ("keepalived", KEEPALIVED)] {
        root.install(name, text);
    }
    let socket = root.path(SOCKET);
    let detour = Detour::new(&root.path("detour"), &socket);
    let host = sshd.host().await;
    let mut driver = Builtin::under(root.0.path().to_str().unwrap(), host.clone(), "prod");
    driver.haproxy = Haproxy::new(host, &detour.path, "control-plane");
    Bench { driver, apis: [ApiServer::start().await, ApiServer::start().await], socket, haproxy: root, sshd, detour }
}

async fn configured(config: &Config) -> Bench<Builtin, Root> {
    let bench = blank(Sshd::start().await).await;
    bench.driver.configure(config).await.map_err(|error| error.report()).unwrap();
    bench
}

impl Bench<Builtin, Root> {
    async fn pending(&self, config: &Config) -> Vec<String> {
        let changes = self.driver.pending(config).await.unwrap();
        changes.iter().map(|change| change.replace(&self.driver.root, "")).collect()
    }

    async fn restart(&self) {
        self.haproxy.systemctl("stop");
        self.haproxy.systemctl("start");
        eventually("HAProxy answers", async || !ask(&self.socket, "show info").await.is_empty()).await;
    }
}

suite!(configured(&alone()));

#[tokio::test]
async fn a_host_is_set_up_repaired_and_cleared() {
    let (bench, config) = (blank(Sshd::start().await).await, paired());
    let [cp1, _] = bench.targets();
    let at_first = bench.pending(&config).await;
    assert!(at_first.contains(&"start keelson-keepalived.service".to_owned()), "{at_first:?}");
    assert_eq!(bench.driver.members(&[]).await.unwrap(), []);
    bench.driver.drain(&cp1).await.unwrap();
    assert!(bench.driver.add(&cp1).await.is_err());
    assert!(!bench.haproxy.path("etc").exists());

    bench.driver.configure(&config).await.map_err(|error| error.report()).unwrap();
    assert_eq!(bench.pending(&config).await, [""; 0]);
    fs::write(bench.haproxy.path(FOLDER).join("keepalived.conf"), "edited").unwrap();
    bench.haproxy.systemctl("stop");
    assert_eq!(
        bench.pending(&config).await,
        [
            "update /etc/keelson/balancer/keepalived.conf",
            "start keelson-haproxy.service",
            "reload keelson-keepalived.service"
        ]
    );
    bench.driver.configure(&config).await.unwrap();

    let mut lone = config.clone();
    lone.vrrp = None;
    assert_eq!(bench.pending(&lone).await, ["stop and remove keelson-keepalived.service"]);
    bench.driver.configure(&lone).await.unwrap();
    for _ in 0..2 {
        bench.driver.unconfigure().await.unwrap();
        assert_eq!(bench.pending(&config).await, at_first);
    }
}

#[tokio::test]
async fn a_missing_program_stops_configure_but_not_the_plan() {
    let bench = blank(Sshd::with("", "mount --bind /dev/null /usr/sbin/keepalived").await).await;
    fs::remove_file(bench.haproxy.path("usr/local/sbin/keepalived")).unwrap();
    assert!(!bench.pending(&paired()).await.is_empty());
    let error = bench.driver.configure(&paired()).await.unwrap_err();
    assert_eq!(error.message, "the built-in balancer needs keepalived on node");
    assert!(!bench.haproxy.path("etc").exists());
}

#[tokio::test]
async fn membership_survives_a_restart() {
    let bench = configured(&alone()).await;
    let [cp1, cp2] = bench.targets();
    let (v6, gone) = (target("v6", "[::1]:1".parse().unwrap()), target("gone", "127.0.0.1:1".parse().unwrap()));
    futures::future::try_join_all([&cp1, &cp2, &v6, &gone].map(|node| bench.driver.add(node))).await.unwrap();
    bench.driver.drain(&cp2).await.unwrap();
    bench.driver.remove("gone").await.unwrap();
    bench.restart().await;
    assert_eq!(bench.in_rotation().await, ["cp1"]);
    let mut names = bench.column("svname").await;
    names.sort();
    assert_eq!(names, ["cp1", "cp2", "v6"]);

    bench.driver.add(&cp2).await.unwrap();
    bench.haproxy.systemctl("stop");
    assert_eq!(bench.member("cp1").await.detail, "HAProxy is not running");
    bench.driver.drain(&cp1).await.unwrap();
    bench.restart().await;
    assert_eq!(bench.in_rotation().await, ["cp2"]);
}

#[tokio::test]
async fn health_follows_readyz_and_401_passes_with_a_warning() {
    let bench = configured(&alone()).await;
    bench.driver.add(&bench.targets()[0]).await.unwrap();
    bench.await_health("cp1", Health::Healthy).await;
    assert!(bench.driver.inspect(&bench.targets()).await.unwrap().warnings.is_empty());
    bench.apis[0].answer(500);
    bench.await_health("cp1", Health::Unhealthy).await;
    bench.apis[0].answer(401);
    bench.await_health("cp1", Health::Healthy).await;
    assert!(bench.driver.inspect(&bench.targets()).await.unwrap().warnings[0].contains("401"));
}

#[tokio::test]
async fn a_reload_keeps_connections_and_an_operators_maintenance() {
    let old = alone();
    let bench = configured(&old).await;
    for node in bench.targets() {
        bench.driver.add(&node).await.unwrap();
    }
    ask(&bench.socket, "set server control-plane/cp2 state maint").await;
    bench.await_health("cp1", Health::Healthy).await;
    let mut client = TcpStream::connect(old.listen).await.unwrap();
    eventually("it is connected", async || bench.column("scur").await == ["1", "0"]).await;

    let new = alone();
    assert_eq!(
        bench.pending(&new).await,
        ["update /etc/keelson/balancer/haproxy.cfg", "reload keelson-haproxy.service"]
    );
    bench.driver.configure(&new).await.unwrap();
    assert_eq!(bench.in_rotation().await, ["cp1"]);
    // Only the API server would answer rubbish with a TLS alert.
    tokio::io::AsyncWriteExt::write_all(&mut client, b"rubbish").await.unwrap();
    assert_eq!(tokio::io::AsyncReadExt::read_u8(&mut client).await.unwrap(), 21);
}

#[tokio::test]
async fn a_rejected_config_replaces_nothing() {
    let good = alone();
    let bench = configured(&good).await;
    let mut bad_port = good.clone();
    bad_port.listen.set_port(0);
    let bad_interface = local(config("192.0.2.10", None, &["absent0 192.0.2.11/24"], &["lan0 192.0.2.12/24"]));
    for (bad, words) in [(bad_port, "port"), (bad_interface, "absent0")] {
        let error = bench.driver.configure(&bad).await.unwrap_err();
        assert!(error.seen.iter().any(|line| line.contains(words)), "{}", error.report());
        assert_eq!(bench.pending(&good).await, [""; 0]);
    }
}

#[tokio::test]
async fn another_clusters_balancer_is_left_alone() {
    let config = alone();
    let bench = configured(&config).await;
    let other = Builtin::under(&bench.driver.root, bench.sshd.host().await, "staging");
    for outcome in [other.configure(&alone()).await, other.unconfigure().await, other.drain(&bench.targets()[0]).await]
    {
        assert_eq!(outcome.unwrap_err().kind, Kind::Refused);
    }
    assert_eq!(bench.pending(&config).await, [""; 0]);
}

#[test]
fn the_real_programs_accept_the_files() {
    let ipv6 = config("2001:db8::10", None, &["lan0 fe80::1/64", "lan0 2001:db8::11/64"], &["lan0 2001:db8::12/64"]);
    let lone = config("192.0.2.10", Some("lan0"), &["lan0 192.0.2.11/24"], &[]);
    for config in [ipv6.unwrap(), lone.unwrap()] {
        let folder = TempDir::new().unwrap();
        for file in
            config.files().unwrap().into_iter().chain(relay::relay_files(6080, "[::1]:6443".parse().unwrap()).unwrap())
        {
            fs::write(folder.path().join(file.path.rsplit('/').next().unwrap()), file.content).unwrap();
        }
        fs::write(folder.path().join("members.cfg"), "backend control-plane\n").unwrap();
        fs::write(folder.path().join("keepalived"), KEEPALIVED).unwrap();
        for line in [
            "/usr/sbin/haproxy -c -f haproxy.cfg -f members.cfg",
            "sh keepalived -t -f \"$PWD/keepalived.conf\"",
            "systemd-analyze verify ./*.service ./*.socket",
        ] {
            let mut command = std::process::Command::new("sh");
            let output = command.args(["-c", line]).current_dir(&folder).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        }
    }
}

#[test]
fn the_address_floats_unless_it_is_the_lone_hosts_own() {
    let own = ["lo 127.0.0.1/8", "eth0 198.51.100.5/24", "eth1 192.0.2.11/24"];
    let floats = |endpoint| config(endpoint, None, &own, &[]).unwrap().floating_address().is_some();
    assert_eq!(
        ["192.0.2.10", "192.0.2.11", "203.0.113.1", "api.example.test"].map(floats),
        [true, false, false, false]
    );

    let text = |own: &[&str]| {
        let files = config("192.0.2.10", None, own, &["ens3 192.0.2.12/24"]).unwrap().files().unwrap();
        files.into_iter().map(|file| String::from_utf8(file.content).unwrap()).collect::<String>()
    };
    let waiting = text(&own);
    for line in ["interface eth1", "virtual_router_id 10", "unicast_src_ip 192.0.2.11", "192.0.2.12", "192.0.2.10/32"] {
        assert!(waiting.lines().any(|has| has.trim() == line), "{line} in {waiting}");
    }
    assert_eq!(text(&["eth1 192.0.2.10/32", own[2]]), waiting);
}

#[test]
fn an_endpoint_that_cannot_move_is_refused() {
    for (endpoint, interface, words) in [
        ("api.example.test", None, "cannot move the name"),
        ("192.0.2.12", None, "a balancer host's own address"),
        ("203.0.113.1", None, "no interface in the subnet"),
        ("192.0.2.10", Some("eth9"), "on eth9"),
    ] {
        let error = config(endpoint, interface, &["eth0 192.0.2.11/24"], &["eth0 192.0.2.12/24"]).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_released_balancer_keeps_its_members_and_its_cluster() {
    let bench = blank(Sshd::start().await).await;
    let folder = bench.haproxy.path(FOLDER);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("members.cfg"), crate::testing::released::text("generated/members.cfg")).unwrap();
    fs::write(folder.join("cluster"), crate::testing::released::text("generated/balancer-cluster")).unwrap();
    let other = Builtin::under(&bench.driver.root, bench.sshd.host().await, "staging");
    assert!(other.unconfigure().await.unwrap_err().message.ends_with(r#"is the balancer of cluster "prod""#));
    let entries = bench.driver.view().await.unwrap().unwrap().entries;
    let entries = Vec::from_iter(entries.iter().map(|it| format!("{} {} {}", it.name, it.address, it.enabled)));
    assert_eq!(entries, ["cp1 192.0.2.11:6443 true", "cp2 [2001:db8::12]:6443 false"]);
}
