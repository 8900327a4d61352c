//! What `plan --offline` prints.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

fn steps(site: &Site) -> Vec<Value> {
    site.keelson("plan --offline --output json").exits(0).json()["steps"].as_array().unwrap().clone()
}

/// Each is a step and one that needs it.
fn edges(steps: &[Value]) -> BTreeSet<(&str, &str)> {
    let needs = steps.iter().flat_map(|step| step["needs"].as_array().unwrap().iter().map(move |need| (need, step)));
    needs.map(|(need, step)| (need.as_str().unwrap(), step["id"].as_str().unwrap())).collect()
}

#[test]
fn json_lists_each_step_after_those_that_it_needs() {
    let steps = steps(&Site::new(CLUSTER));
    let mut seen = BTreeSet::new();
    for step in &steps {
        let id = step["id"].as_str().unwrap();
        assert_eq!(id.split_once('@').unwrap().1, step["host"]);
        assert!(!step["summary"].as_str().unwrap().is_empty());
        assert_eq!((&step["destructive"], step.get("outage")), (&Value::Bool(false), None));
        assert!(step["needs"].as_array().unwrap().iter().all(|need| seen.contains(need.as_str().unwrap())), "{step}");
        assert!(seen.insert(id), "{id} is there twice");
    }
    let public = [
        "control-plane/init@cp1",
        "certs/distribute@cp2",
        "lb/drain@cp2",
        "control-plane/join@cp2",
        "lb/add@cp2",
        "worker/join@w1",
    ];
    assert!(public.iter().all(|id| seen.contains(id)), "{seen:#?}");
}

#[test]
fn verbose_text_shows_the_same_steps_and_counts_them() {
    let site = Site::new(CLUSTER);
    let (steps, run) = (steps(&site), site.keelson("plan --offline -v").exits(0));
    for step in &steps {
        let line = run.out.lines().find(|line| line.split_whitespace().next() == step["id"].as_str());
        assert!(line.is_some_and(|line| line.ends_with(step["summary"].as_str().unwrap())), "{step}\n{}", run.out);
    }
    assert_eq!(run.out.lines().last().unwrap(), format!("prod: {} steps, none destructive.", steps.len()));
    assert_eq!(run.err, "");
}

#[test]
fn a_bootstrap_of_six_hosts_fits_on_one_screen() {
    let workers: String = (2..=3).map(|n| format!("  - {{name: w{n}, host: worker{n}}}\n")).collect();
    let out = Site::new(&format!("{CLUSTER}{workers}")).keelson("plan --offline").exits(0).out;
    assert!(out.lines().count() <= 40 && out.lines().all(|line| line.len() <= 100), "{out}");
    assert!(out.contains("worker/join@w1,w2,w3 ") && out.contains("Nodes: 6 added, 0 changed"), "{out}");
}

#[test]
fn text_gives_many_like_hosts_one_line() {
    let workers: String = (2..=40).map(|n| format!("  - {{name: w{n}, host: worker{n}}}\n")).collect();
    let out = Site::new(&format!("{CLUSTER}{workers}")).keelson("plan --offline").exits(0).out;
    assert!(out.contains("worker/join@w1 .. w40 (40 hosts)") && !out.contains("worker/join@w2"), "{out}");
}

#[test]
fn both_graphs_have_the_plans_edges() {
    let site = Site::new(CLUSTER);
    let steps = steps(&site);
    assert!(edges(&steps).contains(&("lb/drain@cp2", "control-plane/init@cp1")));

    let dot = site.keelson("plan --offline --graph dot").exits(0).out;
    assert!(dot.starts_with("digraph ") && dot.ends_with("}\n"), "{dot}");
    let arrows = dot.lines().filter_map(|line| line.trim_matches([' ', '"', ';']).split_once("\" -> \""));
    assert_eq!(arrows.collect::<BTreeSet<_>>(), edges(&steps));

    let mermaid = site.keelson("plan --offline --graph mermaid").exits(0).out;
    assert!(mermaid.starts_with("flowchart "), "{mermaid}");
    let ids: BTreeMap<_, _> =
        mermaid.lines().filter_map(|line| line.trim_matches([' ', '"', ']']).split_once("[\"")).collect();
    let arrows = mermaid.lines().filter_map(|line| line.trim().split_once(" --> "));
    assert_eq!(arrows.map(|(from, to)| (ids[from], ids[to])).collect::<BTreeSet<_>>(), edges(&steps));
}

#[test]
fn it_dials_nothing_and_writes_nothing() {
    let site = Site::new(CLUSTER);
    site.write("ssh_config", "Host *\n  ProxyCommand /bin/sh -c ': >dialled'\n");
    site.keelson("plan --offline").exits(0);
    assert_eq!(std::fs::read_dir(&site.folder).unwrap().count(), 2);
    site.keelson("plan").exits(5);
    assert!(site.path("dialled").exists());
}

#[test]
fn pending_changes_fail_on_request() {
    let site = Site::new(CLUSTER);
    assert_eq!(site.keelson("plan --offline --fail-on-changes").exits(3).out, site.keelson("plan --offline").out);
}

#[test]
fn bad_usage_and_a_bad_inventory_exit_2() {
    let site = Site::new(&CLUSTER.replace("workers:", "wrokers:"));
    for (words, said) in [
        ("plan --offline", "workers"),
        ("apply --yes", "workers"),
        ("resume --yes", "workers"),
        ("plan --offline missing.yaml", "missing.yaml"),
        ("plan --graph svg", "mermaid"),
        ("apply --dry-run --plan saved.json", "--dry-run"),
    ] {
        assert_eq!(site.keelson(words).exits(2).says(said).out, "");
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    Site::new(CLUSTER).keelson("plan --offline --render cluster.yaml").exits(1).says("cannot write cluster.yaml/");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let site = Site::new(CLUSTER);
    for (words, code) in [("plan --offline", 0), ("plan --offline --output json --fail-on-changes", 3)] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(Run::from(site.command(words).stdout(writer).output().unwrap()).exits(code).err, "");
    }
}

/// What a command shows on a terminal, which util-linux's `script` provides.
fn on_terminal(site: &Site, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new("script");
    command.args(["-qec", "\"$KEELSON\" --ssh-config ssh_config plan --offline", "/dev/null"]);
    command.current_dir(&site.folder).env_clear().stdin(Stdio::null()).envs(variables.iter().copied());
    command.env("KEELSON", env!("CARGO_BIN_EXE_keelson")).env("TERM", "xterm").env("SHELL", "/bin/sh");
    Run::from(command.output().expect("this test needs `script`, from util-linux")).exits(0).out
}

#[test]
fn colour_needs_a_terminal_and_gives_way_to_no_color() {
    // An unmanaged balancer gets a note, whose label has a colour.
    let site = Site::new(&CLUSTER.replace("haproxy, hosts: [balancer], backend: api", "unmanaged"));
    assert!(on_terminal(&site, &[]).contains('\x1b'));
    for plain in [on_terminal(&site, &[("NO_COLOR", "1")]), site.keelson("plan --offline").exits(0).out] {
        assert!(plain.contains("note: ") && !plain.contains('\x1b'), "{plain:?}");
    }
}

#[test]
fn a_saved_plan_is_refused_once_the_inventory_has_changed() {
    let site = Site::new(CLUSTER);
    site.keelson("plan --offline --out saved.json").exits(0);
    site.set_inventory(&CLUSTER.replace("192.0.2.21", "192.0.2.22"));
    site.keelson("apply --yes --plan saved.json").exits(5).says("the inventory has changed").says("192.0.2.22");
    // A comment is no change, so this gets as far as the hosts.
    site.set_inventory(&format!("# reviewed\n{CLUSTER}"));
    site.keelson("apply --yes --plan saved.json").exits(5).says("0 of 3 control-plane hosts");
}

#[test]
fn a_saved_plan_that_cannot_be_read_exits_2() {
    let site = Site::new(CLUSTER);
    site.keelson("apply --yes --plan saved.json").exits(2).says("cannot read the plan in saved.json");
    site.write("saved.json", "{\"version\": 1");
    site.keelson("apply --yes --plan saved.json").exits(2).says("keelson plan --out");
    site.write("saved.json", "{\"version\": 2}");
    site.keelson("apply --yes --plan saved.json").exits(2).says("a newer Keelson");
}

/// Steps that are not needed pass their edges on, which must not copy one edge for each pair of hosts.
#[test]
fn thousands_of_workers_fit_in_little_memory() {
    let workers: String =
        (0..5000).map(|n| format!("  - {{name: n{n}, host: 10.98.{}.{}}}\n", n / 250, 1 + n % 250)).collect();
    let network = "cni: none, pods: 10.128.0.0/9, services: 10.0.0.0/16";
    let site = Site::new(&(CLUSTER.replace("cni: bridge", network) + &workers));
    let mut limited = Command::new("prlimit");
    limited.args(["--data=400000000", env!("CARGO_BIN_EXE_keelson"), "plan", "--offline", "--output", "json"]);
    limited.current_dir(&site.folder).env("TOKIO_WORKER_THREADS", "2");
    let plan = Run::from(limited.output().unwrap()).exits(0).json();
    let steps = plan["steps"].as_array().unwrap();
    let edges: usize = steps.iter().map(|step| step["needs"].as_array().unwrap().len()).sum();
    assert!(steps.len() > 5000 && edges < 3 * steps.len(), "{edges} edges for {} steps", steps.len());
}
