//! The command reference, from each command's help.

use crate::{assert_generated, keelson};

/// A command, argument or flag, and what it means.
type Entry = (String, String);

/// A list in the help, such as `Options:`.
struct Section {
    title: String,
    lines: Vec<String>,
}

impl Section {
    fn entries(&self) -> Vec<Entry> {
        // Long help puts the meaning on lines of its own, and short help puts it beside the name.
        const MEANING: &str = "          ";
        let mut entries: Vec<Entry> = Vec::new();
        for line in &self.lines {
            if line.starts_with(MEANING) {
                let (_, meaning) = entries.last_mut().expect("a name before its meaning");
                *meaning = format!("{meaning} {}", line.trim()).trim().to_owned();
            } else {
                let (name, meaning) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                entries.push((name.to_owned(), meaning.trim().to_owned()));
            }
        }
        entries.retain(|(name, _)| !["help", "-h, --help"].contains(&name.as_str()));
        entries
    }
}

struct Help {
    command: Vec<String>,
    about: String,
    usage: String,
    sections: Vec<Section>,
}

impl Help {
    fn of(command: Vec<String>) -> Self {
        let text = keelson(&command.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>());
        let (about, rest) = text.split_once("\nUsage: ").unwrap();
        let (usage, rest) = rest.split_once("\n\n").unwrap();
        let sentence = |paragraph: &str| format!("{}.", paragraph.trim().trim_end_matches('.'));
        let mut about: Vec<String> = about.split("\n\n").map(sentence).collect();
        let mut sections: Vec<Section> = Vec::new();
        for line in rest.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with(' ') {
                sections.last_mut().expect("a title before the first list").lines.push(line.to_owned());
            } else if let Some(title) = line.strip_suffix(':') {
                sections.push(Section { title: title.to_owned(), lines: Vec::new() });
            } else {
                about.push(line.to_owned());
            }
        }
        Self { command, about: about.join(" "), usage: usage.to_owned(), sections }
    }

    fn titled(&self, titles: &'static [&str]) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(|section| titles.contains(&section.title.as_str()))
    }

    /// Empty for a group of commands, whose flags its subcommands repeat.
    fn arguments(&self) -> Vec<Entry> {
        if self.titled(&["Commands"]).next().is_some() {
            return Vec::new();
        }
        let others = ["Commands", "Global options", "Example", "Examples"];
        let lists = self.sections.iter().filter(|section| !others.contains(&section.title.as_str()));
        lists.flat_map(Section::entries).collect()
    }

    /// Every command below this one, each before its own subcommands.
    fn descendants(&self) -> Vec<Self> {
        let mut all = Vec::new();
        for (name, _) in self.titled(&["Commands"]).flat_map(Section::entries) {
            let child = Self::of([self.command.clone(), vec![name]].concat());
            let below = child.descendants();
            all.push(child);
            all.extend(below);
        }
        all
    }

    fn markdown(&self, common: &[Entry]) -> String {
        let (level, name) = ("#".repeat(self.command.len() + 1), self.command.join(" "));
        let mut text = format!("\n{level} {name}\n\n{}\n\n```sh\n{}\n", escape(&self.about), self.usage);
        for example in self.titled(&["Example", "Examples"]).flat_map(|section| &section.lines) {
            text += &format!("{}\n", example.strip_prefix("  ").unwrap_or(example));
        }
        let (shared, own): (Vec<Entry>, Vec<Entry>) = self.arguments().into_iter().partition(|it| common.contains(it));
        text += &format!("```\n{}", table(&own));
        let flags: Vec<&str> =
            shared.iter().filter_map(|(name, _)| name.split(' ').find(|word| word.starts_with("--"))).collect();
        if !flags.is_empty() {
            text += &format!("\n[Common flags](#common-arguments): `{}`.\n", flags.join("`, `"));
        }
        text
    }
}

fn escape(text: &str) -> String {
    text.replace('|', "\\|").replace('~', "\\~")
}

fn table(entries: &[Entry]) -> String {
    let rows: String =
        entries.iter().map(|(name, meaning)| format!("| `{}` | {} |\n", escape(name), escape(meaning))).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

/// The arguments that more than three commands take, with the same meaning.
fn common_arguments(commands: &[Help]) -> Vec<Entry> {
    let all: Vec<Entry> = commands.iter().flat_map(Help::arguments).collect();
    let mut common = Vec::new();
    for entry in &all {
        if !common.contains(entry) && all.iter().filter(|other| *other == entry).count() > 3 {
            common.push(entry.clone());
        }
    }
    common
}

#[test]
fn the_command_reference_is_current() {
    let program = Help::of(Vec::new());
    let commands = program.descendants();
    let common = common_arguments(&commands);
    let global: Vec<Entry> = program.titled(&["Global options"]).flat_map(Section::entries).collect();
    let top = program.titled(&["Commands"]).flat_map(Section::entries);
    let links: Vec<String> = top.map(|(name, _)| format!("[`{name}`](#{name})")).collect();

    let mut page = format!("\n{}\n", links.join(", "));
    page += &format!("\n## Global options\n{}\n## Common arguments\n{}", table(&global), table(&common));
    page.extend(commands.iter().map(|command| command.markdown(&common)));
    assert_generated("docs/reference/commands.md", &page);
}
