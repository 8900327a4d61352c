//! What Git sees of the state folder.

use std::process::Command;

use crate::{Site, on_gcp};

fn git(site: &Site, words: &str) -> String {
    let mut command = Command::new("git");
    command.current_dir(&site.folder).env_clear().env("PATH", "/usr/bin:/bin").args(words.split(' '));
    let output = command.output().expect("this test needs git");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn git_ignores_the_state_and_nothing_of_the_users() {
    for (flag, state) in [("", ".keelson/prod"), (" --state-dir far/away", "far/away"), (" --state-dir .", ".")] {
        let (site, _google) = on_gcp(&["cp1", "cp2", "cp3"]);
        git(&site, "init --quiet");
        site.write(".gitignore", "/token");
        let untracked = || git(&site, "ls-files --others --exclude-standard");
        let before = untracked();
        site.lb(&format!("drain cp2 --yes{flag}")).exits(0);
        assert!(site.folder.path().join(state).join("holds.json").exists());
        assert_eq!(untracked(), before, "{state}");

        let patterns = || std::fs::read_to_string(site.folder.path().join(state).join(".gitignore")).unwrap();
        let first = patterns();
        site.lb(&format!("drain cp3 --yes{flag}")).exits(0);
        assert_eq!(patterns(), first);
    }
}
