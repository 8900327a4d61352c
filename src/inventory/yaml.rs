//! YAML as a tree that remembers its lines, with anchors and merge keys resolved within limits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError};

use super::formats;
use super::problems::{Fault, Place, Problems, fault, quoted};

const MAX_DEPTH: usize = 64;
/// In one list or map. Nothing is longer than a list of hosts.
const MAX_ENTRIES: usize = super::ranges::MAX_HOSTS;
pub(super) const MAX_VALUES: usize = 1_000_000;

/// Cheap to clone: an alias shares what its anchor holds.
#[derive(Clone, Debug)]
pub(crate) struct Yaml {
    pub(super) place: Place,
    pub(super) data: Data,
    /// How many values this is with every alias written out. Long text counts as several.
    pub(super) weight: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Data {
    Null,
    /// Unquoted, so that it may be a number or a boolean.
    Plain(Rc<str>),
    Quoted(Rc<str>),
    /// A value with a tag that only another program understands, such as `!vault`.
    Tagged,
    List(Rc<[Yaml]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) key: Rc<str>,
    pub(super) place: Place,
    pub(super) value: Yaml,
}

impl Yaml {
    pub(super) fn new(place: Place, data: Data) -> Self {
        let add = |(weight, depth): (usize, usize), key: &str, child: &Self| {
            (weight + key.len() / 32 + child.weight, depth.max(child.depth + 1))
        };
        let (weight, depth) = match &data {
            Data::Null | Data::Tagged => (1, 0),
            Data::Plain(text) | Data::Quoted(text) => (1 + text.len() / 32, 0),
            Data::List(items) => items.iter().fold((1, 1), |sum, item| add(sum, "", item)),
            Data::Map(entries) => entries.iter().fold((1, 1), |sum, entry| add(sum, &entry.key, &entry.value)),
        };
        Self { place, data, weight, depth }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.data {
            Data::Plain(text) | Data::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    /// Empty unless this is a map.
    pub(super) fn entries(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }

    /// Empty unless this is a list.
    pub(super) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    /// As Ansible reads it, where an unquoted yes or no is a boolean.
    pub(super) fn to_json(&self) -> Value {
        match &self.data {
            Data::Null | Data::Tagged => Value::Null,
            Data::Plain(text) => flag(text).map_or_else(|| typed(text), Value::from),
            Data::Quoted(text) => (**text).into(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_json())).collect(),
        }
    }
}

pub(super) fn flag(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// An unquoted value as Kubernetes reads it, where 0644 is octal.
pub(super) fn typed(text: &str) -> Value {
    let radix = [("0x", 16), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok());
    match (text, radix) {
        ("true" | "True" | "TRUE", _) => true.into(),
        ("false" | "False" | "FALSE", _) => false.into(),
        (_, Some(number)) => number.into(),
        _ => text.parse().map_or_else(|_| text.into(), Value::Number),
    }
}

struct Open {
    place: Place,
    anchor: usize,
    is_map: bool,
    tagged: bool,
    children: Vec<Yaml>,
}

fn place_of(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() }
}

/// Returns nothing when the text is too broken to go on with. A duplicate key is a problem, and its last value counts.
pub(super) fn parse(text: &str, problems: &mut Problems) -> Option<Yaml> {
    build(text, problems).map_err(|(place, fault)| problems.add(place, fault)).ok()
}

pub(super) fn too_many_values() -> Fault {
    fault(
        format!("with its aliases and ranges written out, the file is over the limit of {MAX_VALUES} values"),
        "use fewer aliases inside aliases, or smaller ranges",
    )
}

pub(super) fn no_break_space() -> Fault {
    fault("this line has a no-break space, as text copied from a web page may", "replace it with an ordinary space")
}

fn too_deep() -> Fault {
    fault(format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"), "flatten this value")
}

fn build(text: &str, problems: &mut Problems) -> Result<Yaml, (Place, Fault)> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Yaml> = HashMap::new();
    let mut root: Option<Yaml> = None;
    let mut values = 0;
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| syntax(text, &error))?;
        let place = place_of(&span.start);
        let tagged = event.tag().is_some_and(|tag| tag.is_custom());
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let data = match &*value {
                    _ if tagged => Data::Tagged,
                    text if !matches!(style, ScalarStyle::Plain { .. })
                        || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) =>
                    {
                        Data::Quoted(text.into())
                    }
                    "" | "~" | "null" | "Null" | "NULL" => Data::Null,
                    text => Data::Plain(text.into()),
                };
                let node = Yaml::new(place, data);
                values += node.weight;
                (node, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let inside = || (place, fault("this alias is inside its own anchor", "move it out of the anchor"));
                let node = anchors.get(&anchor_id).ok_or_else(inside)?;
                values += node.weight;
                (Yaml { place, ..node.clone() }, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() == MAX_DEPTH {
                    return Err((place, too_deep()));
                }
                values += 1;
                open.push(Open { place, anchor: anchor_id, is_map, tagged, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(done) = open.pop() else { continue };
                let data = match done {
                    Open { tagged: true, .. } => Data::Tagged,
                    Open { is_map: true, .. } => Data::Map(pair_up(done.children, problems).into()),
                    _ => Data::List(done.children.into()),
                };
                (Yaml::new(done.place, data), done.anchor)
            }
            _ => continue,
        };
        if values > MAX_VALUES {
            return Err((place, too_many_values()));
        }
        if node.depth + open.len() > MAX_DEPTH {
            return Err((place, too_deep()));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) if parent.children.len() == MAX_ENTRIES * (1 + usize::from(parent.is_map)) => {
                let what = format!("this has more than the limit of {MAX_ENTRIES} hosts or other entries");
                return Err((parent.place, fault(what, "list fewer; Kubernetes supports 5000 nodes")));
            }
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None if root.is_none() => root = Some(node),
            None => {
                let fix = "remove the --- above this line, or give each document a file of its own";
                return Err((node.place, fault("a second YAML document starts here", fix)));
            }
        }
    }
    Ok(root.unwrap_or_else(|| Yaml::new(Place::START, Data::Null)))
}

fn pair_up(children: Vec<Yaml>, problems: &mut Problems) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::with_capacity(children.len() / 2);
    let mut index: HashMap<Rc<str>, usize> = HashMap::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(Yaml { place, data, .. }), Some(mut value)) = (children.next(), children.next()) {
        let key = match data {
            Data::Plain(key) if &*key == "<<" => {
                merged.extend(if let Data::List(maps) = &value.data { maps.to_vec() } else { vec![value] });
                continue;
            }
            Data::Plain(key) | Data::Quoted(key) => key,
            _ => {
                let fix = "write key: value; if this is an unexpanded {{ template }}, put its value here";
                problems.add(place, fault("a key must be text", fix));
                continue;
            }
        };
        // A block starts below its key, and people look for the key.
        if value.text().is_none() {
            value.place = place;
        }
        let entry = Entry { key: key.clone(), place, value };
        if let Some(&first) = index.get(&key) {
            let what = format!("duplicate key {}: it is also on line {}", quoted(&key), entries[first].place.line);
            problems.add(place, fault(what, "keep one of the two; if this starts a new list item, put - before it"));
            entries[first] = entry;
        } else {
            index.insert(key, entries.len());
            entries.push(entry);
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<Rc<str>> = index.into_keys().collect();
        for map in merged {
            if !matches!(map.data, Data::Map(_)) {
                problems.add(map.place, fault("<< merges only maps", "write <<: *name, where &name marks a map"));
            }
            entries.extend(map.entries().iter().filter(|entry| taken.insert(entry.key.clone())).cloned());
        }
    }
    entries
}

/// Looks at the line for the usual reasons, since the parser only knows what it expected.
fn syntax(text: &str, error: &ScanError) -> (Place, Fault) {
    let place = place_of(error.marker());
    // The parser may notice a tab a line before or after it.
    let mut near = text.lines().zip(1usize..).skip(place.line.saturating_sub(2)).take(3);
    let indented_with = |line: &str, letter| line[..line.len() - line.trim_start().len()].contains(letter);
    if let Some((_, line)) = near.find(|(line, _)| indented_with(line, '\t') && !line.trim().is_empty()) {
        return (Place { line, column: 0 }, fault("a tab is used for indentation", "indent with spaces"));
    }
    let mut up_to_error = text.lines().zip(1..).take(place.line);
    if let Some((_, line)) = up_to_error.find(|(line, _)| line.contains(":\u{a0}") || indented_with(line, '\u{a0}')) {
        return (Place { line, column: 0 }, no_break_space());
    }
    let line = text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
    let fix = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return (place, too_deep()),
        ErrorKind::UnknownAnchor => "define the anchor with &name above its first use, or quote the value",
        _ if formats::placeholder(line).is_some() => "replace the unexpanded variable or placeholder with its value",
        _ if line.contains('[') => "close each bracket, and quote a value that holds one, such as \"w[1:9]\"",
        _ => "check the indentation, quotes and brackets on this line and the one above",
    };
    (place, fault(format!("invalid YAML: {}", error.info()), fix))
}
