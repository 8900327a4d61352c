//! Names the cause of a failed step, from its output, the node's logs, and the probes that separate the candidates.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::timeout;

use super::finding::Finding;
use super::logs::{self, Suspect};
use super::{evidence, probes};
use crate::error::{Error, Kind, Symptom};
use crate::host::sections::Sections;
use crate::model::node::Node;
use crate::observe::Live;

/// With the watch for crash loops, this keeps a report within half a minute or so of the first crash.
const PATIENCE: Duration = Duration::from_secs(15);
const LAST_WORDS: usize = 5;
/// The probes load the control plane, and one fault may fail every worker. Later failures are judged by their logs.
const PROBED: usize = 10;

/// The failures of one run.
#[derive(Default)]
pub(crate) struct Failures(AtomicUsize);

impl Failures {
    pub(crate) fn explain<'a>(
        &'a self,
        cluster: &'a Live,
        node: &'a Node,
        error: Error,
        tail: &'a [String],
    ) -> BoxFuture<'a, Error> {
        Box::pin(async move {
            // A broken connection is tried again, and a refusal has given its reason.
            if error.cause.is_some() || error.kind != Kind::Failed {
                return error;
            }
            let probing = async {
                let early = self.0.fetch_add(1, Ordering::Relaxed) < PROBED;
                if early { probes::after_failure(cluster, node).await } else { Vec::new() }
            };
            let (logs, probed) =
                tokio::join!(timeout(PATIENCE, evidence::logs_of(node, evidence::RECENT)), timeout(PATIENCE, probing));
            let probed =
                probed.unwrap_or_else(|_| vec![Finding::not_run("the node", "the probes did not end in time")]);
            conclude(error, tail, &node.name, &logs.ok().and_then(Result::ok).unwrap_or_default(), &probed)
        })
    }
}

fn conclude(mut error: Error, tail: &[String], host: &str, logs: &Sections, probed: &[Finding]) -> Error {
    let own = logs::suspects(format!("{}\n{}", tail.join("\n"), error.report()).as_bytes()).unwrap_or_default();
    let on_host = evidence::suspects(host, logs);
    let crashing = logs.below("").find(|(program, _)| error.shows(Symptom::Crashing(program.to_string())));
    let faults = || probed.iter().filter(|finding| finding.is_error());
    let confirmation = |suspect: &Suspect| faults().find(|fault| fault.id == suspect.finding.id);
    let proof = |suspects: &'_ [Suspect]| suspects.iter().find(|it| it.proven).map(|it| it.finding.clone());
    // A slow disk shows in many a healthy etcd's log.
    let (noisy, telling): (Vec<_>, Vec<_>) = on_host.into_iter().partition(|it| it.finding.id == "etcd-slow-disk");

    let certain = proof(&own)
        .or_else(|| own.iter().find_map(confirmation).cloned())
        .or_else(|| proof(&telling))
        .or_else(|| telling.iter().find_map(confirmation).cloned());
    let likely = || {
        let down = crashing.map(|(program, _)| match program {
            "kubelet" => Finding::error("node-not-ready", ""),
            _ => Finding::error("control-plane-down", ""),
        });
        let unprompted = faults().next().filter(|_| error.fix.is_none()).cloned();
        let fits = |suspect: &&Suspect| own.iter().any(|other| other.finding.id == suspect.finding.id);
        let guess = noisy.iter().find(fits).or(own.first()).map(|it| it.finding.clone());
        down.or(unprompted).or(guess)
    };
    let Some((cause, hedge)) = certain.map(|it| (it, "")).or_else(|| likely().map(|it| (it, "probably "))) else {
        return error;
    };

    error = error.with_cause(cause.id, format!("{hedge}{}", cause.summary()));
    if !cause.hosts.is_empty() || probed.contains(&cause) {
        error = error.with_seen(cause.located());
    }
    if let Some((program, log)) = crashing.filter(|_| !hedge.is_empty()) {
        let lines: Vec<&str> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(LAST_WORDS)..];
        error = last.iter().fold(error, |error, line| error.with_seen(format!("{program} says: {line:.300}")));
    }
    let others = probed.iter().filter(|it| it.id != cause.id && (it.is_error() || it.id == "probe-not-run"));
    error = others.take(3).fold(error, |error, it| error.with_seen(format!("also ({}) {}", it.id, it.located())));
    if error.fix.is_some() && !hedge.is_empty() { error } else { error.with_fix(cause.fix) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn concluded(error: Error, output: &str, logs: &str, probed: &[Finding]) -> String {
        let tail: Vec<String> = output.lines().map(str::to_owned).collect();
        conclude(error, &tail, "cp2", &Sections::parse(logs), probed).report()
    }

    #[test]
    fn a_probe_picks_among_the_candidates() {
        let output = include_str!("../../tests/explain/failed/lb-hairpin.log");
        let guess = concluded(Error::failed("kubeadm join failed"), output, "", &[]);
        assert!(guess.contains("cause: probably a member") && guess.contains("To confirm"), "{guess}");

        let probed =
            [Finding::error("swap-enabled", "/swap.img").on("cp2"), Finding::error("lb-port-mismatch", "refused")];
        let report = concluded(Error::failed("kubeadm join failed"), output, "", &probed);
        assert!(report.contains("cause: the endpoint names a port"), "{report}");
        assert!(report.contains("also (swap-enabled) cp2: /swap.img"), "{report}");
    }

    #[test]
    fn a_crashing_program_is_explained_by_its_log() {
        let crashing = |program: &str| Error::failed("no").with_symptom(Symptom::Crashing(program.into()));
        let log = "\x1ekube-apiserver\n2026-01-05T10:00:00Z stderr F Error: unknown flag: --audit-logs\n";
        let report = concluded(crashing("kube-apiserver"), "", log, &[]);
        assert!(report.contains("(invalid-component-flag)") && report.contains("--audit-logs"), "{report}");

        let report = concluded(crashing("etcd"), "", "\x1eetcd\nsomething new\n", &[]);
        assert!(report.contains("(control-plane-down)") && report.contains("etcd says: something new"), "{report}");
    }

    #[test]
    fn noise_in_the_logs_is_not_blamed_for_an_unrelated_failure() {
        let logs = format!(
            "\x1eetcd\nslow fdatasync\n\x1ekubelet\n{}",
            include_str!("../../tests/explain/failed/lb-hairpin.log")
        );
        assert_eq!(concluded(Error::failed("the label was refused"), "", &logs, &[]), "the label was refused");
    }
}
