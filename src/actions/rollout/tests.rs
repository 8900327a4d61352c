//! The stop of an API server, with real iptables in a network namespace and `sleep` for the server.

use std::process::Command;

const HOST: &str = r#"
manifests=manifests parked=parked PODS=()
mkdir manifests
echo '    - --secure-port=6443' >manifests/kube-apiserver.yaml
sleep 30 &
api=$!
{ until [[ -d parked ]]; do sleep 0.01; done; kill $api; } &
pids() { echo $api; }
stop_pods() { :; }
systemd-run() { :; }
systemctl() { echo "$1 timer"; }
iptables() { meddle "$@" && command iptables "$@" && if [[ $* == *-I* ]]; then echo "held $4"; fi; }
"#;

/// What the script did, then the chains that still drop packets. `meddle` runs before each call of iptables.
fn stop(meddle: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let stop = include_str!("../../../templates/rollout/stop.sh");
    let script =
        format!("{HOST}meddle() {{ {meddle}; }}\n{stop}command iptables -S | awk '/DROP/ {{print \"left\", $2}}'");
    let mut bash = Command::new("unshare");
    let output = bash.args(["--net", "bash", "-euo", "pipefail", "-c", &script, "stop", ""]).current_dir(&folder);
    let output = output.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn the_hold_ends_with_the_server() {
    assert_eq!(stop("true"), ["held INPUT", "held OUTPUT", "stop timer"]);
}

#[test]
fn a_hold_that_was_half_made_ends_too() {
    assert_eq!(stop("[[ $* != *-I\\ OUTPUT* ]]"), ["held INPUT", "stop timer"]);
}

#[test]
fn a_rule_that_will_not_go_is_left_to_the_timer() {
    assert_eq!(stop("[[ $* != *-D\\ OUTPUT* ]]"), ["held INPUT", "held OUTPUT", "left OUTPUT"]);
}
