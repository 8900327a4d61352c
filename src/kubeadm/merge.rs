//! Merges and compares settings as data.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::encoding;

/// Maps merge, SANs are united, lists of named things merge by name, null removes, and the rest replaces.
pub(crate) fn merge(base: &mut Value, over: &Value) {
    let Value::Object(over) = over else { return };
    if !base.is_object() {
        *base = Value::Object(Default::default());
    }
    let Value::Object(base) = base else { return };
    for (key, value) in over {
        if value.is_null() {
            base.shift_remove(key);
            continue;
        }
        match (base.entry(key).or_insert(Value::Null), value) {
            (old, Value::Object(_)) => merge(old, value),
            (Value::Array(old), Value::Array(new)) if key.ends_with("SANs") => {
                for name in new {
                    if !old.contains(name) {
                        old.push(name.clone());
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) if is_named(key) => {
                // A flag may be given twice, so all the old ones of a name give way to all the new.
                old.retain(|item| !new.iter().any(|other| other["name"] == item["name"]));
                old.extend(new.iter().cloned());
            }
            (old, _) => *old = value.clone(),
        }
    }
}

pub(crate) fn merged(base: &Value, over: &Value) -> Value {
    let mut merged = base.clone();
    merge(&mut merged, over);
    merged
}

pub(crate) fn is_named(key: &str) -> bool {
    matches!(key, "extraArgs" | "kubeletExtraArgs" | "extraVolumes")
}

/// A `-` line for each setting that goes and a `+` line for each that comes. Order within named lists is no difference.
pub(crate) fn diff(old: &Value, new: &Value) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let (mut before, mut after) = (Vec::new(), Vec::new());
    flatten("", old, &mut before);
    flatten("", new, &mut after);
    let (before, after) = (BTreeSet::from_iter(before), BTreeSet::from_iter(after));
    let gone = before.difference(&after).map(|line| (line, '-'));
    let mut lines: Vec<_> = gone.chain(after.difference(&before).map(|line| (line, '+'))).collect();
    lines.sort_by_key(|((path, _), _)| path);
    lines.into_iter().map(|((path, value), sign)| format!("{sign} {path}: {}", shown(path, value))).collect()
}

/// Whether the value of the setting at this path must not be shown.
pub(crate) fn is_secret(path: &str) -> bool {
    let last = path.rsplit(['.', '[']).next().unwrap_or(path).to_lowercase();
    let secret = ["password", "secret", "token"].iter().any(|word| last.trim_end_matches(']').ends_with(word));
    secret || path.contains("extraEnvs")
}

fn shown<'a>(path: &str, value: &'a str) -> &'a str {
    if is_secret(path) { "[hidden]" } else { value }
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Object(map) => {
            for (key, value) in map {
                flatten(&if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, value, lines);
            }
        }
        Value::Array(items) if path.ends_with("Args") => {
            for item in items {
                flatten(&format!("{path}[{}]", item["name"].as_str().unwrap_or_default()), &item["value"], lines);
            }
        }
        Value::Array(items) if path.ends_with("extraEnvs") => {
            lines.extend(items.iter().map(|item| (format!("{path}[{}]", plain(&item["name"])), plain(item))));
        }
        Value::Array(items) if path.ends_with("SANs") || path.ends_with("extraVolumes") => {
            lines.extend(items.iter().map(|item| (path.to_owned(), plain(item))));
        }
        // A patch may hold anything, a password too.
        Value::Array(items) if path.ends_with("patches") => {
            lines.extend(items.iter().enumerate().map(|(at, patch)| {
                let checksum = encoding::sha256(plain(patch).as_bytes());
                (format!("{path}[{at}]"), format!("for {}, checksum {}", plain(&patch["target"]), &checksum[..12]))
            }))
        }
        Value::Array(items) if items.is_empty() => {}
        value => lines.push((path.to_owned(), plain(value))),
    }
}

fn plain(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn base() -> Value {
        json!({"apiServer": {"certSANs": ["a"], "extraArgs": [{"name": "v", "value": "1"}, {"name": "x", "value": "y"}]}, "list": [1], "gone": 1})
    }

    #[test]
    fn merges_each_kind_of_value_its_own_way() {
        let mut merged = base();
        let twice = json!([{"name": "v", "value": "2"}, {"name": "v", "value": "3"}]);
        merge(
            &mut merged,
            &json!({"apiServer": {"certSANs": ["b", "a"], "extraArgs": twice}, "list": [2], "gone": null, "new": {"k": 1}}),
        );
        let args = json!([{"name": "x", "value": "y"}, {"name": "v", "value": "2"}, {"name": "v", "value": "3"}]);
        assert_eq!(
            merged,
            json!({"apiServer": {"certSANs": ["a", "b"], "extraArgs": args}, "list": [2], "new": {"k": 1}})
        );
    }

    #[test]
    fn shows_only_what_differs() {
        let mut changed = base();
        let args = json!([{"name": "v", "value": "2"}, {"name": "oidc-secret", "value": "hunter22"}]);
        merge(&mut changed, &json!({"apiServer": {"certSANs": ["b"], "extraArgs": args}}));
        let expected = [
            "+ apiServer.certSANs: b",
            "+ apiServer.extraArgs[oidc-secret]: [hidden]",
            "- apiServer.extraArgs[v]: 1",
            "+ apiServer.extraArgs[v]: 2",
        ];
        assert_eq!(diff(&base(), &changed), expected);

        let variables = |names: &[&str]| json!({"extraEnvs": Vec::from_iter(names.iter().map(|name| json!({"name": name, "value": "hunter22"})))});
        assert_eq!(diff(&variables(&["A", "B"]), &variables(&["B"])), ["- extraEnvs[A]: [hidden]"]);

        let mut reordered = base();
        merge(&mut reordered, &json!({"apiServer": {"extraArgs": [{"name": "v", "value": "1"}]}}));
        assert_eq!(diff(&base(), &reordered), [""; 0]);
    }
}
