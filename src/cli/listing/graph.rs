//! A plan as a graph, for Graphviz and Mermaid.

use std::fmt::Write;

use crate::plan::Listed;

/// Step ids hold only names that need no escaping.
pub(in crate::cli) fn dot(steps: &[Listed]) -> String {
    let mut text = "digraph plan {\n  rankdir=LR;\n  node [shape=box];\n".to_owned();
    for step in steps {
        let _ = writeln!(text, "  \"{}\"{};", step.id, if step.destructive { " [color=red]" } else { "" });
        text.extend(step.needs.iter().map(|need| format!("  \"{need}\" -> \"{}\";\n", step.id)));
    }
    text + "}\n"
}

pub(in crate::cli) fn mermaid(steps: &[Listed]) -> String {
    let number: std::collections::HashMap<&str, usize> = steps.iter().map(|step| step.id.as_str()).zip(0..).collect();
    let mut text = "flowchart LR\n".to_owned();
    for (index, step) in steps.iter().enumerate() {
        let _ = writeln!(text, "  s{index}[\"{}\"]", step.id);
        text.extend(step.needs.iter().map(|need| format!("  s{} --> s{index}\n", number[need.as_str()])));
    }
    text
}
