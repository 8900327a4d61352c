use std::os::unix::fs::PermissionsExt;

use crate::engine::Outcome::{Changed, Unchanged};
use crate::error::Kind;
use crate::plan::Plan;
use crate::ssh::testing::{Sshd, until};
use crate::testing::hosts::{self, host, observed, plan, run, waits};

const LINES: &str = "playbooks: own.yaml";

async fn offline(playbook: &str) -> crate::error::Result<Plan> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own.yaml"), playbook).unwrap();
    plan(&mut hosts::cluster(folder.path(), LINES)?).await
}

async fn apply(sshd: &Sshd) -> crate::error::Result<Vec<(String, crate::engine::Outcome)>> {
    run(observed(sshd.folder(), LINES, &[sshd]).await, "user/").await
}

async fn host_with(steps: &str) -> Sshd {
    let sshd = host().await;
    sshd.write("own.yaml", &format!("steps:\n{steps}"));
    sshd
}

#[tokio::test]
async fn steps_go_before_and_after_built_in_ones() {
    let plan = offline(
        "steps:
        - {id: user/early, hosts: nodes, action: run, command: a, once: true, neededBy: [host/prepare]}
        - {id: user/gate, hosts: workers, action: run, command: a, once: true, neededByAll: [control-plane/init]}
        - {id: user/late, hosts: workers, action: upload, content: a, to: /a, needs: [cluster/verify]}",
    );
    let plan = plan.await.unwrap();
    assert!(waits(&plan, "user/early@w1", "host/mark@w1") && waits(&plan, "user/early@cp1", "certs/create@cp1"));
    assert!(waits(&plan, "worker/join@w1", "user/early@w1"));
    assert!(!waits(&plan, "control-plane/init@cp1", "user/early@cp2"));
    assert!(waits(&plan, "control-plane/init@cp1", "user/gate@w1"));
    assert!(waits(&plan, "user/late@w1", "cluster/verify@cp1"));
}

#[tokio::test]
async fn every_mistake_is_a_usage_error_that_says_what_is_wrong() {
    let run = "id: user/a, hosts: workers, action: run, command: x";
    let upload = "id: user/a, hosts: all, action: upload";
    for (step, said) in [
        (run.to_owned(), "needs `unless` or `once: true`"),
        (format!("{run}, once: false, unless: ' '"), "needs `unless` or `once: true`"),
        (format!("{run}, once: true, to: /a"), "to does not belong in `run`"),
        (format!("{run}, onse: true"), "onse"),
        (format!("{run}, once: true, neededBy: [worker/jion]"), "the nearest is worker/join"),
        (format!("{run}, once: true, needs: [lb/add]"), "write needsAll"),
        (format!("{run}, once: true, neededBy: [host/mark]"), "always come after host/mark"),
        (format!("{run}, once: true, needs: [worker/join], neededBy: [host/prepare]"), "in a cycle"),
        (
            format!("{run}, once: true, needsAll: [worker/evict], neededBy: [worker/kubelet]"),
            "inside the chain workers",
        ),
        (format!("{run}, once: true, lock: workers"), "both a lock and a chain"),
        (format!("{run}, once: true}}, {{{run}, once: true"), "two steps are called user/a"),
        ("id: mine, hosts: all, action: run".into(), "is user/NAME"),
        ("id: user/../x, hosts: all, action: run".into(), "is user/NAME"),
        ("id: user/a, hosts: all, action: reset-host".into(), "choose run or upload"),
        (format!("{upload}, to: /a"), "one source"),
        (format!("{upload}, to: /a, from: nowhere"), "nowhere is not a file"),
        (format!("{upload}, content: x, to: etc/a"), "not the full path"),
        (format!("{upload}, content: x, to: /etc/kubernetes/x/../keelson/encryption.yaml"), "not the full path"),
        (format!("{upload}, content: x, to: /etc/kubernetes/keelson/encryption.yaml"), "is Keelson's own"),
        (format!("{upload}, content: x, to: /a, mode: 0649"), "is not a mode"),
        (
            format!("{upload}, content: x, to: /a}}, {{id: user/b, hosts: first, action: upload, content: z, to: /a"),
            "both write /a on cp1",
        ),
    ] {
        let error = offline(&format!("steps: [{{{step}}}]")).await.err().unwrap_or_else(|| panic!("{step} passed"));
        assert!(error.kind == Kind::Usage && error.report().contains(said), "{step}\n{}", error.report());
    }
    let raised = format!("limits: {{etcd-membership: 3}}\nsteps: [{{{run}, once: true, lock: etcd-membership}}]");
    assert_eq!(offline(&raised).await.err().unwrap().message, "limits: etcd-membership cannot be set to 3");
}

#[tokio::test]
async fn a_second_apply_plans_nothing_and_a_change_is_followed_through() {
    let sshd = host_with(
        r#"
- {id: user/file, hosts: first, action: upload, from: source, to: "/etc/it's $(here)", mode: 0640}
- {id: user/copy, hosts: first, action: run, needs: [user/file], command: "cp /etc/it* /etc/copy", unless: "[[ $(</etc/copy) == $(cat /etc/it*) ]]"}
- {id: user/a/count, hosts: first, action: run, command: 'echo "$KEELSON_NODE $KEELSON_ADDRESS" >>/etc/count', once: true}
"#,
    )
    .await;
    sshd.write("source", "one");
    sshd.write("etc/it's $(here)", "original");
    let outcomes = apply(&sshd).await.unwrap();
    assert_eq!(outcomes.iter().map(|(_, outcome)| *outcome).collect::<Vec<_>>(), [Changed; 3]);
    assert_eq!(std::fs::metadata(sshd.path("etc/it's $(here)")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(apply(&sshd).await.unwrap(), []);

    sshd.write("source", "two");
    assert_eq!(apply(&sshd).await.unwrap(), [("user/file@cp1".into(), Changed), ("user/copy@cp1".into(), Changed)]);
    std::fs::set_permissions(sshd.path("etc/it's $(here)"), std::fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(apply(&sshd).await.unwrap(), [("user/file@cp1".into(), Changed), ("user/copy@cp1".into(), Unchanged)]);

    assert_eq!((sshd.read("etc/copy"), sshd.read("etc/count")), ("two".into(), "cp1 192.0.2.11\n".into()));
    assert_eq!(sshd.read("lib/keelson/originals/etc/it's $(here)"), "original");
}

#[tokio::test]
async fn a_command_that_fails_proves_nothing_or_overruns_is_not_done() {
    let sshd = host().await;
    for (keys, said) in [
        ("command: 'false | true; echo', once: true", "the command exited with code 1"),
        ("command: 'true', unless: 'false'", "its unless still fails"),
        ("command: 'tail -f /dev/null', once: true, timeoutSeconds: 1", "stopped after 1 s"),
        ("command: 'true', unless: 'if then'", "is not valid bash"),
    ] {
        sshd.write("own.yaml", &format!("steps: [{{id: user/a, hosts: first, action: run, {keys}}}]"));
        let error = apply(&sshd).await.unwrap_err();
        assert!(error.message.contains(said), "{keys}: {error}");
    }
    assert!(!sshd.folder().join("lib/keelson/steps/a.json").exists());
}

#[tokio::test]
async fn a_command_outlives_its_run_and_is_not_started_twice() {
    let command = "echo began >>/etc/count; until [[ -e /etc/go ]]; do echo waiting; sleep 0.05; done";
    let sshd =
        host_with(&format!("- {{id: user/a, hosts: first, action: run, once: true, command: '{command}'}}")).await;
    tokio::select! {
        ended = apply(&sshd) => panic!("{ended:?}"),
        () = until(|| sshd.folder().join("etc/count").exists()) => {}
    }
    let unaware = observed(sshd.folder(), LINES, &[&sshd]).await;
    sshd.write("etc/go", "");
    assert_eq!(run(unaware, "user/").await.unwrap(), [("user/a@cp1".into(), Unchanged)]);
    assert_eq!(sshd.read("etc/count"), "began\n");
}

#[tokio::test]
async fn once_for_the_cluster_is_recorded_on_every_control_plane_node() {
    let cp1 =
        host_with("- {id: user/a, hosts: coordinator, action: run, once: true, command: 'echo ran >>/etc/count'}")
            .await;
    let (cp2, cp3) = (host().await, host().await);
    let apply = async |id: &str| {
        let mut cluster = observed(cp1.folder(), LINES, &[&cp1, &cp2, &cp3]).await;
        cluster.cluster_id = Some(id.to_owned());
        for facts in cluster.nodes.iter_mut().filter_map(|node| node.seen.as_mut()) {
            facts.records.mark = crate::testing::fake::mark("test", &crate::testing::fake::OWN_CA, "");
        }
        run(cluster, "user/").await.unwrap()
    };
    let has_record = |host: &Sshd| host.folder().join("lib/keelson/steps/a.json").exists();
    assert_eq!(apply("first").await, [("user/a@cp1".into(), Changed)]);
    std::fs::remove_dir_all(cp1.path("lib/keelson")).unwrap();
    // These hosts are about to join, so the one that lacks the record gets it.
    apply("first").await;
    assert!([&cp1, &cp2, &cp3].into_iter().all(has_record));
    assert_eq!((apply("first").await, cp1.read("etc/count")), (Vec::new(), "ran\n".to_owned()));

    apply("second").await;
    assert_eq!(cp1.read("etc/count"), "ran\nran\n");
}
