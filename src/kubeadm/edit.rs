//! The differences between two sets of settings, one setting at a time, so that each can be kept or undone.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::merge::{is_named, is_secret};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Field(String),
    /// The flags or volumes of one name in a list.
    Named(String),
    /// One of a certificate's names.
    Member(String),
}

/// One setting, and the value that it was given.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edit {
    path: Vec<Key>,
    /// `None` if it was removed.
    value: Option<Value>,
}

type Leaves = BTreeMap<Vec<Key>, Value>;

fn name_of(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

/// Cuts settings up as `merge` joins them.
fn collect(path: Vec<Key>, value: &Value, leaves: &mut Leaves) {
    let below = |key: Key| [&path[..], &[key]].concat();
    let field = if let Some(Key::Field(field)) = path.last() { field.as_str() } else { "" };
    match value {
        Value::Null => {}
        Value::Object(map) => map.iter().for_each(|(key, it)| collect(below(Key::Field(key.clone())), it, leaves)),
        Value::Array(items) if is_named(field) => {
            for name in items.iter().map(name_of) {
                let alike = items.iter().filter(|item| name_of(item) == name).cloned().collect();
                leaves.insert(below(Key::Named(name.to_owned())), alike);
            }
        }
        Value::Array(items) if field.ends_with("SANs") => {
            let names = items.iter().filter_map(Value::as_str);
            leaves.extend(names.map(|name| (below(Key::Member(name.to_owned())), json!([name]))));
        }
        Value::Array(items) if items.is_empty() => {}
        value => drop(leaves.insert(path, value.clone())),
    }
}

fn leaves(value: &Value) -> Leaves {
    let mut leaves = Leaves::new();
    collect(Vec::new(), value, &mut leaves);
    leaves
}

impl Key {
    fn matches(&self, item: &Value) -> bool {
        match self {
            Self::Named(name) => name_of(item) == name,
            Self::Member(name) => item == name,
            Self::Field(_) => false,
        }
    }
}

impl Edit {
    /// What turns `old` into `new`.
    pub(crate) fn between(old: &Value, new: &Value) -> Vec<Self> {
        if old == new {
            return Vec::new();
        }
        let (old, new) = (leaves(old), leaves(new));
        let paths: BTreeSet<&Vec<Key>> = old.keys().chain(new.keys()).collect();
        let changed = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
        changed.map(|path| Self { path: path.clone(), value: new.get(path).cloned() }).collect()
    }

    pub(crate) fn is_removal(&self) -> bool {
        self.value.is_none()
    }

    pub(crate) fn is_to_same_setting(&self, other: &Self) -> bool {
        self.path == other.path
    }

    /// The first part of the setting's path.
    pub(crate) fn document(&self) -> &str {
        if let Some(Key::Field(name)) = self.path.first() { name } else { "" }
    }

    /// The same setting, with the value that `settings` give it.
    pub(crate) fn as_in(&self, settings: &Value) -> Self {
        Self { path: self.path.clone(), value: leaves(settings).remove(&self.path) }
    }

    pub(crate) fn holds_in(&self, settings: &Value) -> bool {
        self.as_in(settings) == *self
    }

    /// Whether merging `overrides` decides this setting, as a null above it does too.
    pub(crate) fn is_set_by(&self, overrides: &Value) -> bool {
        let mut place = overrides;
        for key in &self.path {
            place = match (key, place) {
                (Key::Field(field), Value::Object(map)) => match map.get(field) {
                    Some(inner) => inner,
                    None => return false,
                },
                (_, Value::Array(items)) => return items.iter().any(|item| key.matches(item)),
                _ => return true,
            };
        }
        true
    }

    pub(crate) fn apply(&self, settings: &mut Value) {
        let Some((last, parents)) = self.path.split_last() else { return };
        let mut place = settings;
        for key in parents {
            let Key::Field(field) = key else { return };
            if self.is_removal() && place.get(field).is_none() {
                return;
            }
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[field];
        }
        if let Key::Field(field) = last {
            let mut map = place.as_object().cloned().unwrap_or_default();
            match &self.value {
                Some(value) => map.insert(field.clone(), value.clone()),
                None => map.shift_remove(field),
            };
            *place = Value::Object(map);
        } else {
            let others = place.as_array().into_iter().flatten().filter(|item| !last.matches(item));
            *place = others.chain(self.value.iter().filter_map(Value::as_array).flatten()).cloned().collect();
        }
    }

    /// With a stand-in for a value that may be a secret.
    pub(crate) fn hidden(&self) -> Self {
        let hide = |value: &Value| match value {
            Value::Array(items) => items.iter().map(|it| json!({"name": it["name"], "value": "[hidden]"})).collect(),
            _ => json!("[hidden]"),
        };
        let value = if is_secret(&self.to_string()) { self.value.as_ref().map(hide) } else { self.value.clone() };
        Self { path: self.path.clone(), value }
    }

    /// A merge cannot take one item out of a list.
    pub(crate) fn as_override(&self) -> Option<Self> {
        let value = self.value.clone().or(matches!(self.path.last()?, Key::Field(_)).then_some(Value::Null))?;
        Some(Self { path: self.path.clone(), value: Some(value) })
    }
}

/// The setting's path, as a diff spells it.
impl std::fmt::Display for Edit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.iter().enumerate().try_for_each(|(index, key)| match key {
            Key::Field(field) => write!(f, "{}{field}", if index == 0 { "" } else { "." }),
            Key::Named(name) | Key::Member(name) => write!(f, "[{name}]"),
        })
    }
}

/// `settings` with the edits made.
pub(crate) fn edited<'a>(settings: &Value, edits: impl IntoIterator<Item = &'a Edit>) -> Value {
    let mut settings = settings.clone();
    edits.into_iter().for_each(|edit| edit.apply(&mut settings));
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubeadm::diff;

    fn old() -> Value {
        json!({"certSANs": ["a", "b"], "extraArgs": [{"name": "v", "value": "1"}], "deep": {"gone": 1, "same": [1]}})
    }

    fn new() -> Value {
        let flags = json!([{"name": "x", "value": "1"}, {"name": "x", "value": "2"}]);
        json!({"certSANs": ["b", "c"], "extraArgs": flags, "deep": {"same": [1]}, "added": {"on": false}})
    }

    #[test]
    fn the_edits_turn_the_old_into_the_new() {
        let edits = Edit::between(&old(), &new());
        let paths: Vec<String> = edits.iter().map(Edit::to_string).collect();
        assert_eq!(paths, ["added.on", "certSANs[a]", "certSANs[c]", "deep.gone", "extraArgs[v]", "extraArgs[x]"]);
        assert_eq!(diff(&edited(&old(), &edits), &new()), [""; 0]);
        assert!(edits.iter().all(|edit| edit.holds_in(&new()) && !edit.holds_in(&old())));
    }

    #[test]
    fn an_override_decides_only_the_settings_that_it_names() {
        let decided = |overrides: Value| -> Vec<String> {
            Edit::between(&old(), &new()).iter().filter(|it| it.is_set_by(&overrides)).map(Edit::to_string).collect()
        };
        let named = json!({"certSANs": ["a"], "extraArgs": [{"name": "x", "value": "3"}], "deep": {"other": 1}});
        assert_eq!(decided(named), ["certSANs[a]", "extraArgs[x]"]);
        assert_eq!(decided(json!({"added": null})), ["added.on"]);
    }
}
