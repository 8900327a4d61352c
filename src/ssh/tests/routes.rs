use futures::future::join_all;
use rustix::process::{Pid, getpgid, getpgrp};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::{assert_fails, assert_root, dialer_with, logins, node};
use crate::error::Kind;
use crate::inventory::Ssh;
use crate::ssh::testing::{Sshd, closed_port, until};

fn block(name: &str, sshd: &Sshd) -> String {
    let (port, folder) = (sshd.port, sshd.folder().display());
    format!(
        "Host {name}\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/key\nUserKnownHostsFile {folder}/known_hosts\n"
    )
}

#[tokio::test]
async fn a_chain_of_jump_hosts_is_shared_and_made_again() {
    let (outer, inner, target) = tokio::join!(Sshd::start(), Sshd::start(), Sshd::start());
    let config = [block("outer", &outer), block("inner", &inner), block("n*", &target)].concat();
    let dialer = dialer_with(&target, target.local(), &format!("{config}ProxyJump outer,root@inner:{}", inner.port));
    let hosts = ["n1", "n2", "n3"].map(|name| dialer.host(name, name, &Ssh::default()));
    join_all(hosts.iter().map(assert_root)).await;
    assert_eq!([&outer, &inner, &target].map(logins), [1, 1, 3]);
    hosts[0].upload(&target.path("large"), 0o600, 6 << 20, tokio::io::repeat(7)).await.unwrap();

    outer.drop_connections();
    assert_root(&hosts[0]).await;
    assert_eq!([&outer, &inner, &target].map(logins), [2, 2, 4]);
}

#[tokio::test]
async fn many_hosts_are_spread_over_several_connections_to_their_jump_host() {
    let (bastion, port) = (Sshd::start().await, closed_port());
    let config = format!("{}Host n*\nHostName 127.0.0.1\nPort {port}\nProxyJump bastion", block("bastion", &bastion));
    let dialer = dialer_with(&bastion, bastion.local(), &config);
    let hosts: Vec<_> = (0..501).map(|n| dialer.host("n", &format!("n{n}"), &Ssh::default())).collect();
    join_all(hosts.iter().map(|host| assert_fails(host, Kind::Unreachable, "connection refused"))).await;
    assert_eq!(logins(&bastion), 3);
}

#[tokio::test]
async fn a_failure_names_its_hop() {
    let (open, shut) = tokio::join!(Sshd::start(), Sshd::with("AllowTcpForwarding no", ""));
    let config = [block("open", &open), block("shut", &shut), "Host loop\nProxyJump loop".into()].concat();
    let (dialer, port) = (dialer_with(&open, open.local(), &config), closed_port());
    for (jump, kind, words) in [
        (
            "open",
            Kind::Unreachable,
            format!("n: cannot connect to 127.0.0.1:{port} from the jump host open: connection refused"),
        ),
        (
            &format!("open:{port},shut"),
            Kind::Unreachable,
            format!("jump host open: cannot connect to 127.0.0.1:{port}"),
        ),
        (
            "open,no-such-user@shut",
            Kind::Refused,
            format!("n: jump host shut: 127.0.0.1:{} refused the login", shut.port),
        ),
        ("shut", Kind::Refused, "the jump host forbids forwarding".into()),
        ("loop", Kind::Usage, "jumphost loop via loop".into()),
        ("open:http", Kind::Usage, "is not a list of jump hosts".into()),
    ] {
        let settings = Ssh { port: Some(port), proxy_jump: Some(jump.into()), ..Ssh::default() };
        assert_fails(&dialer.host("n", "127.0.0.1", &settings), kind, &words).await;
    }
}

#[tokio::test]
async fn a_proxy_command_is_out_of_reach_of_ctrl_c_and_ends_with_its_children() {
    let sshd = Sshd::start().await;
    let pids = sshd.path("pids");
    let config = format!("ProxyCommand sh -c 'sleep 600 & echo $$ $! >{pids}; exec socat - TCP:%h:%p'");
    let host = dialer_with(&sshd, sshd.local(), &config).host("node", "127.0.0.1", &sshd.settings());
    assert_root(&host).await;
    let pids: Vec<i32> = sshd.read("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    assert_ne!(getpgid(Pid::from_raw(pids[0])).unwrap(), getpgrp());
    drop(host);
    let ended = |pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    until(|| pids.iter().all(ended)).await;
}

#[tokio::test]
async fn a_failed_proxy_command_is_quoted_and_not_run_again() {
    let sshd = Sshd::start().await;
    let config = format!("ProxyCommand sh -c 'echo %h >>{}; echo no such gateway >&2; exit 1'", sshd.path("runs"));
    let dialer = dialer_with(&sshd, sshd.local(), &config);
    let host = dialer.host("node", "127.0.0.1", &sshd.settings());
    join_all((0..3).map(|_| assert_fails(&host, Kind::Unreachable, "no such gateway"))).await;
    for name in ["a;b", "$(id)", "-oX", "a b", ""] {
        assert_fails(&dialer.host("node", name, &sshd.settings()), Kind::Usage, "not a valid SSH host").await;
    }
    assert_eq!(sshd.read("runs"), "127.0.0.1\n");
}

#[tokio::test]
async fn what_is_not_an_sshd_is_unreachable() {
    let sshd = Sshd::start().await;
    let at = |port| Ssh { port: Some(port), ..sshd.settings() };
    assert_fails(&node(&sshd, &at(closed_port())), Kind::Unreachable, "Connection refused").await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = at(listener.local_addr().unwrap().port());
    let web = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n").await.unwrap();
        socket.shutdown().await.unwrap();
        socket
    };
    let host = node(&sshd, &settings);
    tokio::join!(web, assert_fails(&host, Kind::Unreachable, "HTTP/1.1 400"));

    let silent = dialer_with(&sshd, sshd.local(), "ConnectTimeout 1").host("node", "127.0.0.1", &settings);
    assert_fails(&silent, Kind::Unreachable, "timed out after 1 s").await;
}
