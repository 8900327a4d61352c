//! Judges what only shows when hosts are compared: clocks, identities and MTUs.

use std::collections::BTreeMap;

use super::Scope;
use super::survey::Surveys;
use crate::diagnose::finding::{Finding, some_of};
use crate::model::node::Node;

/// etcd complains from one second on. A join token lives for minutes, and kubeadm backdates certificates by five.
const NOTABLE_SKEW: f64 = 2.0;
const HARMFUL_SKEW: f64 = 60.0;

pub(super) fn judge(scope: Scope, surveys: &Surveys) -> Vec<Finding> {
    let read = |node: &Node, section: &str| Some(surveys.get(&node.name)?.value(section)?.to_lowercase());
    let host_name = |node: &Node| Some(read(node, "uname")?.split_whitespace().nth(1)?.to_owned());
    let address = |node: &Node| {
        node.addresses.first().filter(|it| node.shows(|facts| facts.has_address(**it))).map(ToString::to_string)
    };
    let mut found = shared(scope, "address", address, |text| Finding::error("wrong-advertise-address", text));
    for (what, section) in [("machine id", "machine-id"), ("product UUID", "product-uuid")] {
        found.extend(shared(
            scope,
            what,
            |node| read(node, section),
            |text| Finding::warning("duplicate-machine-id", text),
        ));
    }
    found.extend(shared(scope, "host name", host_name, |text| {
        Finding::warning("duplicate-node-name", text).with_fix(
            "Give each host its own host name. Keelson names nodes from the inventory, but other tools do not.",
        )
    }));
    found.extend(mtus(scope));
    let mut clocks = Vec::new();
    for (name, survey) in surveys {
        match survey.clock {
            Some(clock) => clocks.push((name.as_str(), clock)),
            None => found.push(Finding::not_run("the clock", "date failed").on(name)),
        }
    }
    found.extend(skew(&clocks));
    found
}

fn shared(
    scope: Scope,
    what: &str,
    value: impl Fn(&Node) -> Option<String>,
    finding: impl Fn(String) -> Finding,
) -> Vec<Finding> {
    let mut holders: BTreeMap<String, Vec<&Node>> = BTreeMap::new();
    for node in scope.nodes() {
        value(node).filter(|it| !it.is_empty()).into_iter().for_each(|it| holders.entry(it).or_default().push(node));
    }
    holders.retain(|_, nodes| nodes.len() > 1 && nodes.iter().any(|node| scope.covers(node)));
    let findings = holders.into_iter().map(|(value, nodes)| {
        let hosts: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
        let finding = finding(format!("{} have the same {what}, {value}", some_of(&hosts)));
        Finding { hosts, ..finding }
    });
    findings.collect()
}

/// TCP agrees on the smaller size, so this breaks only the pod network's own packets.
fn mtus(scope: Scope) -> Option<Finding> {
    let mut by_mtu: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    for node in scope.nodes() {
        let mtu = node.addresses.first().and_then(|address| node.facts()?.mtu(*address));
        mtu.into_iter().for_each(|mtu| by_mtu.entry(mtu).or_default().push(node.name.clone()));
    }
    let sizes: Vec<String> = by_mtu.iter().map(|(mtu, hosts)| format!("{mtu} on {}", some_of(hosts))).collect();
    let hosts = by_mtu.into_values().min_by_key(Vec::len).filter(|_| sizes.len() > 1)?;
    Some(Finding { hosts, ..Finding::warning("mtu-mismatch", format!("the MTU is {}", sizes.join("; "))) })
}

/// Each clock is a range of offsets from this machine's. Only a gap between ranges counts, so a slow link is no skew.
pub(super) fn skew(clocks: &[(&str, (f64, f64))]) -> Vec<Finding> {
    let gap = |(least, most): (f64, f64), from: (f64, f64)| (least - from.1).max(0.0) + (most - from.0).min(0.0);
    let mut sorted = clocks.to_vec();
    sorted.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
    // The median. Of two in the middle, the one that is nearer to this machine.
    let middle =
        [sorted.len().saturating_sub(1) / 2, sorted.len() / 2].into_iter().filter_map(|index| sorted.get(index));
    let Some(&(reference, usual)) = middle.min_by(|a, b| a.1.0.abs().total_cmp(&b.1.0.abs())) else {
        return Vec::new();
    };
    let describe =
        |gap: f64| format!("{:.0} s {} {reference}'s", gap.abs(), if gap > 0.0 { "ahead of" } else { "behind" });

    let off =
        clocks.iter().map(|(name, clock)| (name, gap(*clock, usual))).filter(|(_, gap)| gap.abs() >= NOTABLE_SKEW);
    let off = off.map(|(name, gap)| {
        let finding = Finding::error("clock-skew", format!("its clock is {}", describe(gap))).on(name);
        if gap.abs() >= HARMFUL_SKEW { finding } else { finding.softened() }
    });
    let own = Some(gap((0.0, 0.0), usual)).filter(|gap| gap.abs() >= HARMFUL_SKEW).map(|gap| {
        Finding::warning(
            "clock-skew",
            format!("this machine's clock, which dates the CA and tokens, is {}", describe(gap)),
        )
    });
    off.chain(own).collect()
}
