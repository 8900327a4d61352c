use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};

use super::{PASSWORD, as_user, assert_root, node, secret, with_users};
use crate::error::{Kind, Result, Symptom};
use crate::inventory::Ssh;
use crate::ssh::testing::{self, Sshd, closed_port, until};
use crate::ssh::{Duplex, Stream};

const NO_FORWARDING: &str = "AllowTcpForwarding no\nAllowStreamLocalForwarding no";

/// The server speaks first, so any noise would show. Then it echoes, and ends the connection itself.
async fn converse(client: Result<Stream>, server: impl Future<Output = impl Duplex>) {
    let client = client.unwrap_or_else(|error| panic!("{}", error.report()));
    let request: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let serve = async {
        let (reader, mut writer) = tokio::io::split(server.await);
        writer.write_all(b"hello").await.unwrap();
        tokio::io::copy(&mut reader.take(request.len() as u64), &mut writer).await.unwrap();
    };
    let (mut reader, mut writer) = tokio::io::split(client);
    let mut answer = Vec::new();
    let ((), written, read) = tokio::join!(serve, writer.write_all(&request), reader.read_to_end(&mut answer));
    written.and(read).unwrap();
    assert!(answer == [b"hello", &request[..]].concat(), "{} bytes", answer.len());
}

fn failure(result: Result<Stream>) -> String {
    let error = result.err().expect("it connected");
    assert_eq!(error.kind, Kind::Failed, "{}", error.report());
    error.message.clone()
}

#[tokio::test]
async fn a_tunnel_works_with_and_without_forwarding() {
    for config in ["", &format!("{NO_FORWARDING}\nMaxSessions 1")] {
        let sshd = Sshd::with(config, "echo 'echo noise' >home/.bashrc").await;
        let host = sshd.host().await;
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = server.local_addr().unwrap().port();
        let tunnel = host.tunnel("127.0.0.1", port).await;
        assert_root(&host).await;
        converse(tunnel, async { server.accept().await.unwrap().0 }).await;

        drop(host.tunnel("127.0.0.1", port).await.unwrap());
        assert_eq!(server.accept().await.unwrap().0.read(&mut [0]).await.unwrap(), 0);

        let port = closed_port();
        for result in join_all((0..3).map(|_| host.tunnel("127.0.0.1", port))).await {
            assert!(result.as_ref().is_err_and(|error| error.shows(Symptom::NothingListens)));
            assert_eq!(failure(result), format!("node cannot connect to 127.0.0.1:{port}: connection refused"));
        }

        // Linux drops a SYN once the queue of connections to accept is full.
        let full = TcpSocket::new_v4().unwrap();
        full.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let full = full.listen(0).unwrap();
        let _queued = TcpStream::connect(full.local_addr().unwrap()).await.unwrap();
        assert!(failure(host.tunnel("127.0.0.1", full.local_addr().unwrap().port()).await).contains("timed out"));
    }
}

#[tokio::test]
async fn a_tunnel_that_loses_its_connection_does_not_look_finished() {
    let (sshd, host) = testing::host().await;
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut tunnel = host.tunnel("127.0.0.1", server.local_addr().unwrap().port()).await.unwrap();
    sshd.drop_connections();
    assert!(tunnel.read(&mut [0]).await.is_err());
}

#[tokio::test]
async fn a_socket_that_only_root_may_use_is_reached_by_any_login() {
    let sshd = with_users("", "").await;
    let path = sshd.path("admin.sock");
    let server = UnixListener::bind(&path).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
    for user in ["root", "free", "asked"] {
        let host = node(&sshd, &Ssh { sudo_password: secret(PASSWORD), ..as_user(&sshd, user) });
        converse(host.unix_socket(&path).await, async { server.accept().await.unwrap().0 }).await;
        let absent = host.unix_socket(&sshd.path("absent")).await;
        assert!(absent.as_ref().is_err_and(|error| error.shows(Symptom::NothingListens)));
        assert!(failure(absent).ends_with("there is no such socket"));
    }
}

#[tokio::test]
async fn any_one_relay_program_is_enough() {
    for program in ["perl", "python3", "socat", "nc", "true"] {
        let only = format!(
            "mkdir bin; cp /usr/bin/{{bash,{program}}} bin; mount -t tmpfs none /usr/local; mount --bind bin /usr/bin"
        );
        let sshd = Sshd::with(NO_FORWARDING, &only).await;
        let (host, path) = (sshd.host().await, sshd.path("it's, a:socket!!"));
        let server = UnixListener::bind(&path).unwrap();
        if program == "true" {
            assert!(failure(host.unix_socket(&path).await).contains("none of socat, nc, python3 and perl"));
            continue;
        }
        let mut client = host.unix_socket(&path).await.unwrap();
        client.write_all(b"show stat\n").await.unwrap();
        client.shutdown().await.unwrap();
        let (mut peer, mut heard) = (server.accept().await.unwrap().0, String::new());
        peer.read_to_string(&mut heard).await.unwrap();
        peer.write_all(b"UP\n").await.unwrap();
        drop(peer);
        client.read_to_string(&mut heard).await.unwrap();
        assert_eq!(heard, "show stat\nUP\n", "{program}");

        drop(server);
        let read = async { host.unix_socket(&path).await.map_err(std::io::Error::other)?.read(&mut [0]).await };
        let error = read.await.unwrap_err().to_string();
        assert!(error.to_lowercase().contains("connection refused"), "{program}: {error}");
    }
}

#[tokio::test]
async fn a_listener_takes_connections_until_it_is_dropped() {
    let (_sshd, host) = testing::host().await;
    let mut listener = host.listen().await.unwrap();
    let address = ("127.0.0.1", listener.port);
    let caller = TcpStream::connect(address).await.unwrap();
    converse(Ok(listener.accept().await.unwrap()), async { caller }).await;
    drop(listener);
    until(|| std::net::TcpStream::connect(address).is_err()).await;

    let sshd = Sshd::with(NO_FORWARDING, "").await;
    assert!(sshd.host().await.listen().await.err().unwrap().report().contains("AllowTcpForwarding yes"));
}
