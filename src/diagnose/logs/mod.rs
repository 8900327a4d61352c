//! Names the likely causes in a log, by weighing the catalogue's signatures.

mod patterns;
#[cfg(test)]
mod tests;
mod text;

use std::cmp::Reverse;
use std::io::Read;
use std::sync::LazyLock;

use self::patterns::{Builder, Matcher, Patterns};
use super::catalogue::{self, Cause};
use super::finding::{Finding, Severity};
use crate::error::{Error, Result};
use crate::secret::redact;

/// A signature of this weight settles the matter.
const DECISIVE: u32 = 80;
/// Below this weight, a message beside a decisive one is taken to follow from it.
const STRONG: u32 = 60;
const MOST_CANDIDATES: usize = 6;

/// A signature, with its patterns as numbers.
struct Rule {
    weight: u32,
    line: usize,
    with: Vec<usize>,
    without: Vec<usize>,
}

struct Rules {
    patterns: Patterns,
    fatal: usize,
    recovery: usize,
    by_cause: Vec<(&'static Cause, Vec<Rule>)>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut builder = Builder::new(catalogue::phrases());
    let (fatal, recovery) = (builder.add("$fatal"), builder.add("$recovery"));
    let mut rule = |signature: &catalogue::Signature| Rule {
        weight: signature.weight,
        line: builder.add(&signature.line),
        with: signature.with.iter().map(|pattern| builder.add(pattern)).collect(),
        without: signature.without.iter().map(|pattern| builder.add(pattern)).collect(),
    };
    let by_cause = catalogue::all().map(|cause| (cause, cause.signatures.iter().map(&mut rule).collect())).collect();
    Rules { patterns: builder.build(), fatal, recovery, by_cause }
});

/// The most telling message that matched a pattern.
#[derive(Clone, Default)]
struct Sighting {
    /// Empty if none did.
    message: Vec<u8>,
    is_fatal: bool,
    /// How many recoveries the log had shown by then.
    recoveries: u64,
}

struct Scan {
    sightings: Vec<Sighting>,
    recoveries: u64,
}

impl Scan {
    fn note(&mut self, matcher: &Matcher, message: &[u8]) {
        self.recoveries += u64::from(matcher.matches(RULES.recovery));
        let is_fatal = matcher.matches(RULES.fatal);
        for pattern in matcher.candidates() {
            let sighting = &mut self.sightings[pattern];
            let is_news = sighting.message.is_empty() || is_fatal || sighting.recoveries < self.recoveries;
            if !sighting.is_fatal && is_news && matcher.matches(pattern) {
                message.clone_into(&mut sighting.message);
                (sighting.is_fatal, sighting.recoveries) = (is_fatal, self.recoveries);
            }
        }
    }

    fn holds(&self, rule: &Rule) -> bool {
        let is_seen = |&pattern: &usize| !self.sightings[pattern].message.is_empty();
        let sighting = &self.sightings[rule.line];
        is_seen(&rule.line)
            && (rule.weight >= DECISIVE || sighting.is_fatal || sighting.recoveries == self.recoveries)
            && rule.with.iter().all(is_seen)
            && !rule.without.iter().any(is_seen)
    }

    fn weigh(&self, cause: &'static Cause, rules: &'static [Rule]) -> Option<Candidate> {
        let mut held: Vec<_> = rules.iter().filter(|rule| self.holds(rule)).collect();
        held.sort_by_key(|rule| Reverse(rule.weight));
        let best = *held.first()?;
        let sighting = &self.sightings[best.line];
        // Further messages and a fatal one tip a close call, but noise never adds up to a proof.
        let support = held.iter().filter(|rule| self.sightings[rule.line].message != sighting.message).count();
        let score = best.weight + support.min(3) as u32 + if sighting.is_fatal { 3 } else { 0 };
        Some(Candidate { cause, best, score })
    }
}

struct Candidate {
    cause: &'static Cause,
    best: &'static Rule,
    score: u32,
}

impl Candidate {
    fn is_proven(&self) -> bool {
        self.best.weight >= DECISIVE
    }
}

/// The causes that a log points to, likeliest first. The first is an error, as is any other that the log proves.
pub(crate) fn explain(reader: impl Read) -> Result<Vec<Finding>> {
    Ok(suspects(reader)?.into_iter().map(|suspect| suspect.finding).collect())
}

pub(super) struct Suspect {
    pub(super) finding: Finding,
    /// The log settles it. Otherwise it only fits.
    pub(super) proven: bool,
}

pub(super) fn suspects(reader: impl Read) -> Result<Vec<Suspect>> {
    let mut matcher = RULES.patterns.matcher();
    let mut scan = Scan { sightings: vec![Sighting::default(); RULES.patterns.len()], recoveries: 0 };
    text::messages(reader, |message| {
        matcher.read(message);
        scan.note(&matcher, message);
    })
    .map_err(Error::usage)?;

    let mut candidates: Vec<_> = RULES.by_cause.iter().filter_map(|(cause, rules)| scan.weigh(cause, rules)).collect();
    candidates.sort_by_key(|candidate| Reverse((candidate.is_proven(), candidate.score)));
    let proven = candidates.iter().filter(|candidate| candidate.is_proven()).count();
    let least = if proven > 0 { STRONG } else { candidates.first().map_or(0, |first| first.best.weight * 3 / 5) };
    candidates.retain(|candidate| candidate.best.weight >= least);
    candidates.truncate(MOST_CANDIDATES.max(proven));

    let findings = candidates.iter().enumerate().map(|(rank, candidate)| {
        let Cause { id, fix, command, reading, .. } = candidate.cause;
        let pattern = candidate.best.line;
        let finding = Finding {
            id,
            severity: if rank == 0 || candidate.is_proven() { Severity::Error } else { Severity::Warning },
            hosts: Vec::new(),
            evidence: excerpt(&mut matcher, pattern, &scan.sightings[pattern].message),
            fix: if candidate.is_proven() { fix.clone() } else { format!("{fix}\nTo confirm: {command}\n{reading}") },
        };
        Suspect { finding, proven: candidate.is_proven() }
    });
    Ok(findings.collect())
}

/// The part of a message around the match, on one line, safe to print.
fn excerpt(matcher: &mut Matcher, pattern: usize, message: &[u8]) -> String {
    const LONGEST: usize = 480;
    let message = String::from_utf8_lossy(message).replace(|c: char| c.is_control() && !c.is_whitespace(), "");
    // A line break may stand for a space, or may have split a secret in two.
    let [spaced, glued] = [" ", ""].map(|gap| redact(&message.replace('\n', gap)).into_owned());
    let hidden = |text: &str| text.matches("[hidden]").count();
    let text = if hidden(&glued) > 0 && glued.replace(' ', "") != spaced.replace(' ', "") {
        redact(&glued).into_owned()
    } else {
        spaced
    };
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let at = matcher.locate(pattern, &text).unwrap_or(0);
    let start = text.floor_char_boundary(at.saturating_sub(LONGEST / 2).min(text.len().saturating_sub(LONGEST)));
    let end = text.floor_char_boundary(start + LONGEST);
    format!("{}{}{}", if start > 0 { "..." } else { "" }, &text[start..end], if end < text.len() { "..." } else { "" })
}
