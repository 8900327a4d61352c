//! The tutorial and the lost-quorum task, followed word for word.
//!
//! What their commands print goes to `tutorial.txt` and `lost-quorum.txt` in `target/tmp`, ready for the pages.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::rig::*;
use crate::table::scenarios;

scenarios! {
    first_cluster: "The tutorial, word for word" => builds_backs_up_and_upgrades();
    lost_quorum: "The task that recovers a lost quorum, word for word" => brings_a_cluster_back();
}

const EXAMPLE_NETWORK: &str = "192.0.2.";
const LAB_NETWORK: &str = "172.29.0.";
/// Each version that the tutorial names, and the one that the lab has in its place.
const VERSIONS: [(&str, &str); 2] = [("1.35.9", "1.33.4"), ("1.36.5", "1.34.3")];

/// This machine reaches the lab only by SSH, so kubectl runs on cp1, with the kubeconfig that the reader names.
const SHELL: &str = r#"exec 2>&1
keelson() { "$PROGRAM" --ssh-config "$LAB_SSH_CONFIG" "$@"; }
kubectl() {
  docker exec -i keelson-lab-cp1 \
    sh -c 'cat >/run/reader.conf && exec kubectl --kubeconfig /run/reader.conf "$@"' - "$@" <"${KUBECONFIG:?}"
}
"#;

/// The commands in a page's `console` blocks, each with the heading above it.
fn commands(page: &str) -> VecDeque<(String, String)> {
    let (mut commands, mut heading, mut text) = (VecDeque::new(), String::new(), String::new());
    let mut in_console = false;
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::End(TagEnd::Heading(_)) => heading.clone_from(&text),
            Event::Start(Tag::CodeBlock(kind)) => {
                in_console = kind == CodeBlockKind::Fenced("console".into());
                text.clear();
            }
            Event::End(TagEnd::CodeBlock) if in_console => {
                let mut lines = text.lines();
                while let Some(first) = lines.find_map(|line| line.strip_prefix("$ ")) {
                    let mut command = first.to_owned();
                    while command.ends_with('\\') {
                        command = format!("{command}\n{}", lines.next().unwrap());
                    }
                    commands.push_back((heading.clone(), command));
                }
            }
            Event::Text(words) | Event::Code(words) => text += &words,
            _ => {}
        }
    }
    commands
}

/// Types a page's commands into a shell, one section at a time.
struct Reader {
    commands: VecDeque<(String, String)>,
    folder: PathBuf,
    ssh_config: PathBuf,
    /// `SHELL`, and each `export` so far.
    profile: String,
    transcript: File,
}

impl Reader {
    fn open(page: &str, lab: &Lab, folder: &Path) -> Self {
        let page = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
        let transcript = Path::new(env!("CARGO_TARGET_TMPDIR")).join(page.file_name().unwrap()).with_extension("txt");
        Self {
            commands: commands(&std::fs::read_to_string(page).unwrap()),
            folder: folder.canonicalize().unwrap(),
            ssh_config: lab.folder.join("ssh_config"),
            profile: SHELL.to_owned(),
            transcript: File::create(transcript).unwrap(),
        }
    }

    /// Runs the commands under the next heading, and returns what the last one printed.
    #[track_caller]
    fn follow(&mut self, heading: &str, exit_code: i32) -> String {
        let mut printed = None;
        while let Some((_, command)) = self.commands.pop_front_if(|(above, _)| above == heading) {
            printed = Some(self.run(&command, exit_code));
        }
        printed.unwrap_or_else(|| panic!("the page goes on with {:?}, not with {heading:?}", self.commands.front()))
    }

    #[track_caller]
    fn run(&mut self, command: &str, exit_code: i32) -> String {
        let typed = command.replace(EXAMPLE_NETWORK, LAB_NETWORK);
        let typed = VERSIONS.iter().fold(typed, |text, (example, lab)| text.replace(example, lab));
        let ended = Command::new("timeout")
            .args(["1200", "bash", "-c", &format!("{}{typed}", self.profile)])
            .current_dir(&self.folder)
            .env("PROGRAM", program())
            .env("LAB_SSH_CONFIG", &self.ssh_config)
            .env_remove("KUBECONFIG")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&ended.stdout)
            .replace(LAB_NETWORK, EXAMPLE_NETWORK)
            .replace(self.folder.to_str().unwrap(), ".");
        let shown = VERSIONS.iter().fold(printed.clone(), |text, (example, lab)| text.replace(lab, example));
        writeln!(self.transcript, "$ {command}\n{shown}").unwrap();
        assert_eq!(ended.status.code(), Some(exit_code), "$ {command}\n{printed}");
        if typed.starts_with("export ") {
            self.profile += &format!("{typed}\n");
        }
        printed
    }

    #[track_caller]
    fn assert_finished(self) {
        assert!(self.commands.is_empty(), "these were not run: {:?}", self.commands);
    }
}

/// The lab shares a kernel and has no internet. The lines are added as text, because the reader goes on to edit it.
fn add_lab_settings(lab: &Lab, inventory: &Path) {
    let (settings, mut file) = (lab.inventory(), File::options().append(true).open(inventory).unwrap());
    for key in ["prepare", "kubeadm", "artifacts", "registries", "containerd", "versions"] {
        writeln!(file, "{key}: {}", settings.get(key).unwrap()).unwrap();
    }
}

#[track_caller]
fn assert_runs(lab: &Lab, version: &str, listed: &str) {
    lab.assert_cluster(&CONTROL_PLANE);
    let ready = listed.lines().filter(|line| line.contains(" Ready ") && line.ends_with(version));
    assert_eq!(ready.count(), CONTROL_PLANE.len(), "{listed}");
    for host in CONTROL_PLANE {
        let served = sh(host, "kubectl --server https://127.0.0.1:6443 get --raw /version");
        assert!(served.contains(version), "on {host}: {served}");
    }
}

fn builds_backs_up_and_upgrades() -> String {
    let lab = Lab::up(&["--bare", "--no-haproxy", "--workers", "0", "--kubernetes", "1.33.4"]);
    script(&["mirror"]).unwrap();
    lab.hurry();
    let folder = lab.folder.join("demo");
    std::fs::create_dir(&folder).unwrap();
    let mut reader = Reader::open("docs/tutorial.md", &lab, &folder);

    reader.follow("Describe the cluster", 0);
    add_lab_settings(&lab, &folder.join("cluster.yaml"));
    reader.follow("Build it", 0);
    assert_runs(&lab, "v1.33.4", &reader.follow("Use it", 0));

    reader.follow("Back it up", 0);
    let backups: Vec<_> = std::fs::read_dir(folder.join(".keelson/demo/backups")).unwrap().flatten().collect();
    let [backup] = &backups[..] else { panic!("not one backup: {backups:?}") };
    let entries = output(Command::new("tar").arg("-tf").arg(backup.path())).unwrap();
    assert!(entries.contains("snapshot.db"), "{entries}");

    sh("cp1", "kubectl create configmap witness");
    assert_runs(&lab, "v1.34.3", &reader.follow("Upgrade it", 0));
    sh("cp1", "kubectl get configmap witness");
    reader.assert_finished();
    "Every command does what the page says".into()
}

fn brings_a_cluster_back() -> String {
    const LOST: [&str; 2] = ["cp2", "cp3"];
    let lab = Lab::up(&["--workers", "1"]);
    lab.edit(|inventory| inventory["name"] = "prod".into());
    lab.run("apply --yes").exits(0);
    let mut reader = Reader::open("docs/tasks/lost-quorum.md", &lab, &lab.folder);

    LOST.iter().for_each(|host| power("kill", host));
    let seen = reader.follow("See what is left", 1);
    assert!(seen.contains("etcd has no quorum") && seen.contains("(cp1) answers"), "{seen}");

    for host in LOST {
        power("start", host);
        eventually("sshd", || try_sh(host, "systemctl is-active ssh"));
    }
    reader.follow("If the hosts can come back", 0);
    lab.assert_serving(&NODES[..4]);

    // Through cp1's own API server and etcd member, so that the survivor has the write.
    sh("cp1", "kubectl --server https://127.0.0.1:6443 create configmap witness");
    LOST.iter().for_each(|host| power("kill", host));
    reader.follow("Save the survivor's data", 6);
    lab.install(&LOST);
    reader.follow("Restore", 0);
    reader.follow("Check the result", 0);
    lab.assert_serving(&NODES[..4]);
    sh("cp2", "kubectl get configmap witness");
    reader.assert_finished();
    "Every command does what the page says".into()
}
