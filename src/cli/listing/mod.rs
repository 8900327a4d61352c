//! A plan as people read it: what is dangerous, then the other steps, the notes and a summary.

mod graph;
mod rows;
mod summary;
#[cfg(test)]
mod tests;

use console::style;

pub(super) use self::graph::{dot, mermaid};
use self::rows::Row;
use super::Global;
use crate::engine::scrub;
use crate::model::cluster::Cluster;
use crate::model::notes::Note;
use crate::plan::Listed;

const COLUMNS: usize = 100;
/// A longer label does not push the other rows' summaries to the right.
const LABEL_COLUMN: usize = 40;
const INDENT: &str = "      ";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Outage,
    Destructive,
    Other,
}

impl Section {
    fn of(row: &Row) -> Self {
        match row.step {
            Listed { outage: true, .. } => Self::Outage,
            Listed { destructive: true, .. } => Self::Destructive,
            _ => Self::Other,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Outage => "The API is down during these steps:",
            Self::Destructive => "These steps are destructive:",
            Self::Other => "The other steps:",
        }
    }
}

pub(super) fn text(global: &Global, cluster: &Cluster, steps: &[Listed], notes: &[Note]) -> String {
    let mut rows = if global.verbose > 0 { rows::each(steps) } else { rows::grouped(cluster, steps) };
    rows.sort_by_key(Section::of);
    let width = rows.iter().map(|row| row.label().len()).filter(|width| *width <= LABEL_COLUMN).max().unwrap_or(0);
    let has_danger = rows.first().is_some_and(|row| Section::of(row) != Section::Other);
    let mut lines = Vec::new();
    for section in rows.chunk_by(|a, b| Section::of(a) == Section::of(b)) {
        lines.extend(has_danger.then(|| style(Section::of(&section[0]).heading()).bold().to_string()));
        // A diff that the next row shares is shown once, below the last of them.
        for alike in section.chunk_by(|a, b| a.name() == b.name() && a.details == b.details) {
            lines.extend(alike.iter().flat_map(|row| row_lines(row, width)));
            lines.extend(alike[0].details.iter().map(|detail| format!("{INDENT}{}", hanging(detail))));
        }
    }
    lines.extend(notes.iter().map(|note| format!("{} {}", style("note:").cyan().bold(), hanging(&note.text))));
    if rows.iter().any(Row::is_abridged) {
        lines.push("Add -v to see every step, with all of its details.".to_owned());
    }
    lines.extend(summary::nodes(cluster, steps));
    lines.push(summary::steps(&cluster.inventory.name, steps));
    crate::secret::redact(&(lines.join("\n") + "\n")).into_owned()
}

fn row_lines(row: &Row, width: usize) -> Vec<String> {
    let mark = if row.step.destructive { style("!").red().bold() } else { style(" ") };
    let summary = scrub::line(&row.step.summary);
    let width = width.min(COLUMNS.saturating_sub(console::measure_text_width(&summary) + "!   ".len()));
    let mut lines = vec![format!("{mark} {:<width$}  {summary}", scrub::line(&row.label()))];
    let mut hosts: Vec<String> = Vec::new();
    for host in row.hosts_to_spell_out() {
        match hosts.last_mut().filter(|line| line.len() + 1 + host.len() <= COLUMNS) {
            Some(line) => line.extend([" ", host]),
            None => hosts.push(format!("{INDENT}on {host}")),
        }
    }
    lines.append(&mut hosts);
    lines
}

/// Indents the later lines, so that none of them can pass for a step.
fn hanging(text: &str) -> String {
    scrub::text(text).trim_end().replace('\n', &format!("\n{INDENT}"))
}
