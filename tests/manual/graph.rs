//! The picture of `apply`, from a real plan.

use std::collections::HashMap;

use petgraph::algo::has_path_connecting;
use petgraph::graphmap::DiGraphMap;

use crate::{assert_generated, keelson};

/// Draws a step once for all of its hosts, and leaves out each arrow that others imply.
fn fold(mermaid: &str) -> String {
    let mut steps: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut places = HashMap::new();
    for (key, label) in mermaid.lines().filter_map(|line| line.trim().split_once("[\"")) {
        let (step, host) = label.trim_end_matches("\"]").split_once('@').unwrap();
        let place = steps.iter().position(|(known, _)| *known == step).unwrap_or(steps.len());
        if place == steps.len() {
            steps.push((step, Vec::new()));
        }
        steps[place].1.push(host);
        places.insert(key, place);
    }
    let arrows = mermaid.lines().filter_map(|line| line.trim().split_once(" --> "));
    let graph: DiGraphMap<usize, ()> =
        arrows.map(|(from, to)| (places[from], places[to])).filter(|(from, to)| from != to).collect();
    assert!(graph.edge_count() > 0, "no arrow in:\n{mermaid}");

    let mut picture = "flowchart TD\n".to_owned();
    for (place, (step, hosts)) in steps.iter().enumerate() {
        picture += &format!("  s{place}[\"{step}<br>{}\"]\n", hosts.join(" "));
    }
    for (from, to, ()) in graph.all_edges() {
        if !graph.neighbors(from).any(|next| next != to && has_path_connecting(&graph, next, to, None)) {
            picture += &format!("  s{from} --> s{to}\n");
        }
    }
    picture
}

#[test]
fn the_picture_of_apply_is_current() {
    let mermaid = keelson(&["plan", "vagrant/cluster.yaml", "--offline", "--graph", "mermaid"]);
    assert_generated("docs/internals/apply.md", &format!("\n```mermaid\n{}```\n", fold(&mermaid)));
}
