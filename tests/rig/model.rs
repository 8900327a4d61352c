//! Holds the simulation's model to what real hosts show.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ETCDCTL, address, try_sh};

/// The simulation writes it: each line is a state that one of its hosts has been in.
const ALLOWED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rig/model-states.txt");
const FROM_THE_CLUSTER: [&str; 3] = ["learner", "voter", "node"];

const ON_THE_HOST: &str = r#"shopt -s nullglob; cd /etc/kubernetes 2>/dev/null || cd /
any() { local word=$1; shift; for file; do if [[ -e $file ]]; then echo $word; return; fi; done; }
any marked /var/lib/keelson/mark.json
any configured manifests/*.yaml /var/lib/kubelet/kubeadm-flags.env
any credentials *kubelet.conf
any etcd-data /var/lib/etcd/member/*
for record in init join update restore; do any $record /var/lib/keelson/owed/$record; done"#;

/// The words for each host that is up, and whether an API server could be asked.
fn sample(hosts: &[&str]) -> (Vec<(String, BTreeSet<String>)>, bool) {
    let ask = format!(
        "kubectl --server https://127.0.0.1:6443 --request-timeout 3s get nodes -o name; {ETCDCTL} member list -w json"
    );
    let cluster = hosts.iter().filter(|host| host.starts_with("cp")).find_map(|host| try_sh(host, &ask).ok());
    let lines = Vec::from_iter(cluster.iter().flat_map(|text| text.lines()));
    let members: Value = lines.last().map_or(Value::Null, |line| serde_json::from_str(line).unwrap());
    let state = |host: &&str| {
        let mut words = BTreeSet::from_iter(try_sh(host, ON_THE_HOST).ok()?.lines().map(str::to_owned));
        let url = format!("https://{}:2380", address(host));
        let member = members["members"].as_array().into_iter().flatten().find(|member| member["peerURLs"][0] == url);
        words.insert(if host.starts_with("cp") { "control-plane" } else { "worker" }.to_owned());
        words.extend(member.map(|member| if member["isLearner"] == true { "learner" } else { "voter" }.to_owned()));
        words.extend(lines.contains(&&*format!("node/{host}")).then(|| "node".to_owned()));
        Some((host.to_string(), words))
    };
    (hosts.iter().filter_map(state).collect(), cluster.is_some())
}

/// Returns the states that it saw. A sample is not taken at one instant, so a state counts as one that the model lacks
/// only if a second sample shows it too.
#[track_caller]
pub fn assert_allowed(hosts: &[&str]) -> BTreeSet<String> {
    let allowed = std::fs::read_to_string(ALLOWED).unwrap();
    let unknown = |(states, has_api): &(Vec<(String, BTreeSet<String>)>, bool)| {
        let counts = |word: &&str| *has_api || !FROM_THE_CLUSTER.contains(word);
        let is_allowed = |words: &BTreeSet<String>| {
            allowed.lines().any(|line| BTreeSet::from_iter(line.split(' ').filter(counts).map(str::to_owned)) == *words)
        };
        Vec::from_iter(states.iter().filter(|(_, words)| !is_allowed(words)).cloned())
    };
    let first = sample(hosts);
    let mut lacking = unknown(&first);
    let seen = first.0.iter().filter(|state| !lacking.contains(state));
    let seen = seen.map(|(_, words)| Vec::from_iter(words.iter().cloned()).join(" ")).collect();
    if !lacking.is_empty() {
        let again = unknown(&sample(hosts));
        lacking.retain(|state| again.contains(state));
    }
    assert_eq!(lacking, [], "the simulation's model has no such state");
    seen
}
