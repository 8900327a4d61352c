//! The manual agrees with the program, and its links lead somewhere. UPDATE_DOCS=1 rewrites what is generated.

mod commands;
mod graph;
mod links;

use std::path::Path;
use std::process::{Command, Stdio};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What the program prints. With a wide screen, its help has each paragraph on one line.
fn keelson(args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelson"));
    command.args(args).current_dir(ROOT).env("COLUMNS", "1000").env("NO_COLOR", "1").stdin(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "keelson {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A page is written by hand down to its first comment, and generated from there on.
#[track_caller]
fn assert_generated(page: &str, generated: &str) {
    let path = Path::new(ROOT).join(page);
    let found = std::fs::read_to_string(&path).unwrap();
    let (by_hand, _) = found.split_once("-->\n").expect("a comment before the generated part");
    let current = format!("{by_hand}-->\n{generated}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, current).unwrap();
    } else {
        assert!(found == current, "{page} is out of date. Run: UPDATE_DOCS=1 cargo test --test manual");
    }
}
