//! An HAProxy that seems to be 2.4, so that its servers come and go by reloads.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

async fn old(config: &Config) -> Bench<Builtin, Root> {
    let bench = configured(config).await;
    bench.detour.age();
    bench
}

fn idle(name: &str, port: u16) -> Target {
    target(name, ([127, 0, 0, 1], port).into())
}

impl Bench<Builtin, Root> {
    async fn names(&self) -> Vec<String> {
        let mut names = self.column("svname").await;
        names.sort();
        names
    }

    fn before_reload(&self, commands: &str) {
        fs::write(self.haproxy.path("before-reload"), commands).unwrap();
    }
}

// The other rules spoil a command on the socket, and here `add` sends none.
suite!(@each contract, old(&alone()), add_twice, remove_twice, drain, strangers, expired_login);

#[tokio::test]
async fn connections_and_health_outlive_other_members_coming_and_going() {
    let config = alone();
    let bench = old(&config).await;
    let [cp1, cp2] = bench.targets();
    bench.driver.add(&cp1).await.unwrap();
    bench.await_health("cp1", Health::Healthy).await;
    let mut client = TcpStream::connect(config.listen).await.unwrap();
    eventually("it is connected", async || bench.column("scur").await == ["1"]).await;

    bench.driver.add(&cp2).await.unwrap();
    assert_eq!(bench.member("cp1").await.health, Health::Healthy);
    bench.driver.drain(&cp1).await.unwrap();
    bench.driver.remove("cp2").await.unwrap();
    assert_eq!(bench.names().await, ["cp1"]);
    assert_eq!(bench.in_rotation().await, [""; 0]);
    assert_eq!(bench.pending(&config).await, [""; 0]);
    // Only the API server would answer rubbish with a TLS alert.
    client.write_all(b"rubbish").await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 21);
}

#[tokio::test]
async fn a_reload_keeps_what_runs_and_not_what_was_left_half_done() {
    let bench = old(&alone()).await;
    for node in bench.targets() {
        bench.driver.add(&node).await.unwrap();
    }
    ask(&bench.socket, "set server control-plane/cp2 state drain").await;
    // What a killed drain and a killed add leave.
    bench.driver.record("cp1", bench.apis[0].address, false).await.unwrap();
    bench.driver.record("unready", "127.0.0.1:2".parse().unwrap(), true).await.unwrap();
    bench.driver.add(&idle("cp3", 1)).await.unwrap();
    assert_eq!(bench.names().await, ["cp1", "cp2", "cp3"]);
    assert_eq!(bench.in_rotation().await, ["cp1"]);

    ask(&bench.socket, "set server control-plane/cp2 state ready").await;
    bench.await_health("cp2", Health::Healthy).await;
    bench.driver.remove("cp3").await.unwrap();
    bench.restart().await;
    assert_eq!(bench.in_rotation().await, ["cp1", "cp2"]);
}

#[tokio::test]
async fn a_second_operators_drain_waits_for_a_reload() {
    let bench = old(&alone()).await;
    let [cp1, cp2] = bench.targets();
    bench.driver.add(&cp1).await.unwrap();
    let other = Builtin::under(&bench.driver.root, bench.sshd.host().await, "prod");
    let other = Builtin { haproxy: Haproxy::new(other.host.clone(), &bench.detour.path, "control-plane"), ..other };

    // The first operator has looked, and has yet to reload.
    let (view, turn) = bench.driver.begin().await.unwrap();
    let backend = view.unwrap().running.unwrap();
    let mut entries = entries_of(&backend);
    entries.push(Entry { name: cp2.name, address: bench.apis[1].address, enabled: true });
    let mut draining = Box::pin(other.drain(&cp1));
    assert!(tokio::time::timeout(std::time::Duration::from_secs(3), &mut draining).await.is_err());
    let (reloaded, drained) = tokio::join!(bench.driver.reload(turn.unwrap(), &backend, &entries), draining);
    reloaded.and(drained).unwrap();
    assert_eq!(bench.in_rotation().await, ["cp2"]);
}

#[tokio::test]
async fn changes_at_one_time_are_all_kept() {
    let bench = old(&alone()).await;
    let nodes = [idle("a", 1), idle("b", 2), idle("c", 3)];
    futures::future::try_join_all(nodes.iter().map(|node| bench.driver.add(node))).await.unwrap();
    assert_eq!(bench.names().await, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_reload_that_fails_or_loses_its_operator_is_made_good_by_the_next_try() {
    let bench = old(&alone()).await;
    let [cp1, cp2] = bench.targets();
    bench.before_reload("echo no reload today >&2; exit 1");
    assert!(bench.driver.add(&cp1).await.unwrap_err().report().contains("no reload today"));
    assert_eq!(bench.driver.members(&[]).await.unwrap(), []);
    bench.driver.add(&cp1).await.unwrap();

    let (reached, go) = (bench.haproxy.path("reached"), bench.haproxy.path("go"));
    bench.before_reload(&format!("touch {reached:?}; timeout 60 sh -c 'until [ -e {go:?} ]; do sleep 0.05; done'"));
    tokio::select! {
        added = bench.driver.add(&cp2) => panic!("{added:?}"),
        () = eventually("the reload is due", async || reached.exists()) => bench.sshd.drop_connections(),
    }
    fs::write(go, "").unwrap();
    bench.driver.add(&cp2).await.unwrap();
    assert_eq!(bench.names().await, ["cp1", "cp2"]);
    assert_eq!(bench.in_rotation().await, ["cp1", "cp2"]);
}
