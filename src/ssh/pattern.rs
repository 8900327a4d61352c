//! OpenSSH's host patterns, and an index that finds a host's entries without a pass over all of them.

use std::collections::HashMap;

/// `*` is any run of characters and `?` is any one.
pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut p, mut t, mut star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), star) {
            (Some(b'*'), _) => (p, star) = (p + 1, Some((p + 1, t))),
            (Some(&byte), _) if byte == b'?' || byte == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after, from))) => (p, t, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

/// Whether a pattern matches `name`, and no negated one does.
fn matches(patterns: &[String], name: &str) -> bool {
    let excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(|not| wildcard(not, name));
    !excluded && patterns.iter().any(|pattern| wildcard(pattern, name))
}

pub(super) struct Index<T> {
    entries: Vec<T>,
    by_name: HashMap<String, Vec<usize>>,
    by_pattern: Vec<(usize, Vec<String>)>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), by_name: HashMap::new(), by_pattern: Vec::new() }
    }
}

impl<T> Index<T> {
    pub(super) fn push(&mut self, patterns: &[String], entry: T) {
        let position = self.entries.len();
        self.entries.push(entry);
        if patterns.iter().any(|pattern| pattern.contains(['*', '?', '!'])) {
            self.by_pattern.push((position, patterns.to_vec()));
        } else {
            patterns.iter().for_each(|name| self.by_name.entry(name.clone()).or_default().push(position));
        }
    }

    /// The entries for `name`, in the order in which they were added.
    pub(super) fn find(&self, name: &str) -> Vec<&T> {
        let mut found = self.by_name.get(name).cloned().unwrap_or_default();
        found.extend(self.by_pattern.iter().filter(|(_, patterns)| matches(patterns, name)).map(|(at, _)| at));
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.entries[position]).collect()
    }
}
