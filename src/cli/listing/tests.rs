use super::*;
use crate::cli::Format;
use crate::model::component::Update;
use crate::model::node::NodeAction;
use crate::testing::fake::FakeCluster;

fn step(name: &str, host: &str, details: &[&str]) -> Listed {
    Listed {
        id: format!("{name}@{host}"),
        host: host.into(),
        summary: "do it".into(),
        destructive: false,
        outage: false,
        needs: Vec::new(),
        details: details.iter().map(|line| line.to_string()).collect(),
    }
}

fn shown(cluster: &Cluster, steps: &[Listed], notes: &[Note]) -> String {
    let global = Global { output: Format::Text, state_dir: None, ssh_config: None, verbose: 0 };
    text(&global, cluster, steps, notes)
}

fn plain(cluster: &Cluster, steps: &[Listed]) -> String {
    console::strip_ansi_codes(&shown(cluster, steps, &[])).into_owned()
}

#[test]
fn danger_leads_diffs_stay_and_counts_end() {
    let mut cluster = FakeCluster::running(3, 2).cluster();
    let actions = [NodeAction::Keep, NodeAction::Keep, NodeAction::Keep, NodeAction::Leave, NodeAction::Join];
    cluster.nodes.iter_mut().zip(actions).for_each(|(node, action)| node.action = action);
    cluster.nodes[0].control_plane_update = Some(Update { reconfigure: true, ..Update::default() });
    cluster.nodes[1].kubelet_update = Some(Update::default());
    let steps = [
        step("host/kernel", "cp1", &["a", "b"]),
        step("host/kernel", "w2", &["a", "b"]),
        step("kubelet", "cp1", &["maxPods: 110 -> 50"]),
        Listed { destructive: true, ..step("wipe", "w1", &["a pod"]) },
        step("kubelet", "cp2", &["maxPods: 110 -> 50"]),
        Listed { outage: true, ..step("stop", "cp1", &[]) },
    ];
    let expected = format!(
        "\
The API is down during these steps:
  stop@cp1         do it
These steps are destructive:
! wipe@w1          do it
      a pod
The other steps:
  host/kernel@cp1  do it
      a
      b
  host/kernel@w2   do it
  kubelet@cp1,cp2  do it
      maxPods: 110 -> 50
Add -v to see every step, with all of its details.
Nodes: 1 added, 1 changed, 2 restarted, 1 removed.
{}: 6 steps, 1 destructive (!), 1 with the API down.
",
        cluster.inventory.name
    );
    assert_eq!(plain(&cluster, &steps), expected);
}

#[test]
fn a_destructive_step_names_each_of_many_hosts() {
    let hosts: Vec<String> = (1..=60).map(|n| format!("w{n}")).collect();
    let steps: Vec<_> = hosts.iter().map(|host| Listed { destructive: true, ..step("wipe", host, &[]) }).collect();
    let text = plain(&FakeCluster::running(1, 60).cluster(), &steps);
    assert!(text.contains("! wipe (60 hosts)") && text.lines().all(|line| line.len() <= COLUMNS), "{text}");
    assert!(hosts.iter().all(|host| text.split_whitespace().any(|word| word == host)), "{text}");
}

#[test]
fn users_text_cannot_steer_the_terminal_or_pass_for_a_step() {
    let steps = [Listed { summary: "run a\x1b[2J\r\nb".into(), ..step("user/a", "cp1", &["c\x07\n! d"]) }];
    let note = Note { id: None, host: None, text: "add\u{8} this:\nkubelet:\n  maxPods: 50\n".into() };
    let text = shown(&FakeCluster::running(1, 0).cluster(), &steps, &[note]);
    assert!(text.contains("run a b\n      c\n      ! d\n"), "{text:?}");
    assert!(text.contains(" add this:\n      kubelet:\n        maxPods: 50\n"), "{text:?}");
}
