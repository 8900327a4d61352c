//! Relative links and their anchors.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::ROOT;

#[derive(Default)]
struct Page {
    links: Vec<String>,
    anchors: HashSet<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let (mut page, mut heading) = (Self::default(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(words) | Event::Code(words) => heading += &words,
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&heading),
                _ => {}
            }
        }
        page
    }

    /// As GitHub names them, with a number after one that repeats.
    fn add_anchor(&mut self, heading: &str) {
        let name = heading.to_lowercase().replace(' ', "-");
        let name = name.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "md")
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let paths = entries(folder).flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] });
    paths.filter(|path| is_page(path)).collect()
}

fn broken_links(path: &Path) -> Vec<String> {
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { path.to_owned() } else { path.parent().unwrap().join(file) };
        target.exists() && (anchor.is_empty() || is_page(&target) && Page::read(&target).anchors.contains(anchor))
    };
    Page::read(path).links.into_iter().filter(|link| !link.contains("://") && !resolves(link)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(ROOT);
    let mut broken = String::new();
    for page in entries(root).filter(|path| is_page(path)).chain(pages_under(&root.join("docs"))) {
        for link in broken_links(&page) {
            broken += &format!("{}: {link}\n", page.strip_prefix(root).unwrap().display());
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{broken}");
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.md");
    let text = "# The `lb` commands\n## Twice\n## Twice\n\n\
                [a](#the-lb-commands) [b](page.md#twice-1) [c](#twice-2) ![d](gone.png) `[e](code.md)`";
    std::fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["#twice-2", "gone.png"]);
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let index = docs.join("README.md");
    let listed: Vec<PathBuf> = Page::read(&index).links.iter().map(|link| docs.join(link)).collect();
    let missing: Vec<PathBuf> =
        pages_under(&docs).into_iter().filter(|page| *page != index && !listed.contains(page)).collect();
    assert!(missing.is_empty(), "docs/README.md does not list {missing:?}");
}
