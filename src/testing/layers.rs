//! Holds the source to the layout in docs/architecture.md.

use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top down. A module may import from later rows, and not from its own or from earlier ones.
const LAYERS: [&[&str]; 16] = [
    &["cli"],
    &["reconcile"],
    &["plan"],
    &["diagnose"],
    &["actions"],
    &["addons"],
    &["decide", "observe"],
    &["model"],
    &["backup", "state"],
    &["kubeadm"],
    &["artifacts", "balancer", "clients", "host"],
    &["engine", "ssh"],
    &["inventory"],
    &["certificate", "exit", "files", "template", "versions", "web"],
    &["secret"],
    &["encoding", "error", "shared"],
];

struct Source {
    path: PathBuf,
    module: String,
    /// Without its comments and its tests.
    code: String,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn product() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let left_out = Regex::new(r"(^|/)(tests|testing|simulation|simulated|contract|moto)(/|\.rs$)|^main\.rs$").unwrap();
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&root).unwrap().to_owned();
        let name = path.to_str().filter(|name| name.ends_with(".rs") && !left_out.is_match(name))?;
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next()?.lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        Some(Source { module: name.split(['/', '.']).next()?.to_owned(), path, code })
    };
    files_in(&root).into_iter().filter_map(read).collect()
}

/// Each match of `pattern` in the chosen files, with its file.
fn found(pattern: &str, chosen: impl Fn(&Source) -> bool) -> Vec<String> {
    let (pattern, sources) = (Regex::new(pattern).unwrap(), product());
    assert!(sources.iter().any(|source| pattern.is_match(&source.code)), "{pattern} is nowhere, so it guards nothing");
    let matches = |source: &Source| {
        Vec::from_iter(pattern.find_iter(&source.code).map(|it| format!("{}: {}", source.path.display(), it.as_str())))
    };
    sources.iter().filter(|source| chosen(source)).flat_map(matches).collect()
}

#[test]
fn imports_run_from_top_to_bottom() {
    let layer = |module: &str| {
        LAYERS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let paths = Regex::new(r"\bcrate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut upward = Vec::new();
    for Source { path, module, code } in product() {
        for (_, [names]) in paths.captures_iter(&code).map(|it| it.extract()) {
            let others = names.split(',').map(str::trim).filter(|other| *other != module && !other.is_empty());
            // An error's report hides secrets, and reading a secret can fail.
            let others = others.filter(|other| (module.as_str(), *other) != ("error", "secret"));
            let wrong = others.filter(|other| layer(other) <= layer(&module));
            upward.extend(wrong.map(|other| format!("{} imports {other}", path.display())));
        }
    }
    assert_eq!(upward, [""; 0]);
}

#[test]
fn decisions_and_the_model_wait_for_nothing_and_read_no_clock_or_file() {
    let effects = r"\basync\b|\.await\b|::now\(|\brand::|\bstd::(fs|env|io|process)\b|\btokio::";
    assert_eq!(found(effects, |source| ["decide", "model"].contains(&source.module.as_str())), [""; 0]);
}

#[test]
fn only_observation_changes_a_fact() {
    assert_eq!(found(r"\bobserved_mut\b", |source| !["observe", "model"].contains(&source.module.as_str())), [""; 0]);
}

#[test]
fn no_other_folder_adds_methods_to_the_model() {
    assert_eq!(found(r"\bimpl (Cluster|Node|Operation) \{", |source| source.module != "model"), [""; 0]);
}
