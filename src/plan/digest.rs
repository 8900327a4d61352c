//! An inventory as journals and saved plans keep it, for saying later what has changed.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::encoding::sha256;
use crate::inventory::Inventory;
use crate::kubeadm::diff;
use crate::model::workspace::Workspace;

/// The key under which the path of each of kubeadm's settings is kept, by the checksum of its line.
const SETTINGS: &str = "kubeadmSettings";

/// The inventory, the same for two operators who have the same files in different places.
fn portable(workspace: &Workspace) -> Value {
    let mut value = json!(*workspace.inventory);
    let shorten = |text: &str| {
        let below = |root: &Path, mark: &str| {
            let rest = Path::new(text).strip_prefix(root).ok().filter(|_| root.is_absolute())?;
            Some(format!("{mark}/{}", rest.display()))
        };
        below(&workspace.folder, ".").or_else(|| below(&std::env::home_dir()?, "~"))
    };
    // The paths in these two are the hosts'.
    let own =
        value.as_object_mut().into_iter().flatten().filter(|(key, _)| !["kubeadm", "containerd"].contains(&&***key));
    own.for_each(|(_, part)| rewrite(part, &|text| shorten(text).unwrap_or_else(|| text.to_owned())));
    value
}

pub(crate) fn of(workspace: &Workspace) -> Value {
    condense(portable(workspace), &workspace.inventory)
}

/// Nodes are keyed by name. Free-form parts may hold secrets, so only their checksums are kept.
fn condense(mut value: Value, inventory: &Inventory) -> Value {
    for list in ["controlPlane", "workers"] {
        let nodes = value[list].as_array().into_iter().flatten().map(|node| {
            let mut node = node.clone();
            let name = node.as_object_mut().and_then(|node| node.shift_remove("name")).unwrap_or_default();
            (name.as_str().unwrap_or_default().to_owned(), node)
        });
        value[list] = Value::Object(nodes.collect::<Map<_, _>>());
    }
    let checksum = |part: &mut Value| *part = format!("checksum {}", &sha256(part.to_string().as_bytes())[..16]).into();
    for key in ["kubeadm", "containerd", "addons", "playbooks"] {
        match value.get_mut(key) {
            Some(Value::Object(parts)) => parts.values_mut().for_each(checksum),
            Some(Value::Array(parts)) => parts.iter_mut().for_each(checksum),
            _ => {}
        }
    }
    value["network"].get_mut("values").into_iter().for_each(checksum);
    for key in ["controlPlane", "workers", "groups"] {
        let each = value.get_mut(key).and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
        each.filter_map(|it| it.get_mut("containerd")).for_each(checksum);
    }
    value[SETTINGS] =
        settings(inventory).map(|(checksum, path, _)| (checksum, Value::from(path))).collect::<Map<_, _>>().into();
    // As the journal would, so that what is read back from it compares equal.
    rewrite(&mut value, &|text| crate::secret::redact(text).into_owned());
    value
}

/// Each of kubeadm's settings as a plan shows it: a checksum, its path, and its line.
fn settings(inventory: &Inventory) -> impl Iterator<Item = (String, String, String)> {
    diff(&Value::Null, &json!({"kubeadm": inventory.kubeadm})).into_iter().filter_map(|line| {
        let path = line.strip_prefix("+ ")?.split_once(": ")?.0.to_owned();
        Some((sha256(line.as_bytes())[..16].to_owned(), path, line))
    })
}

fn rewrite(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| rewrite(item, change)),
        _ => {}
    }
}

/// What the release before 0.2.0 stored has whole paths, some of them inside checksums.
pub(crate) fn changes(kept: &Value, workspace: &Workspace) -> Vec<String> {
    let inventory = &*workspace.inventory;
    let against = |now: Value| between(kept.clone(), condense(now, inventory), inventory);
    let changes = against(portable(workspace));
    if changes.is_empty() { changes } else { std::cmp::min_by_key(changes, against(json!(inventory)), Vec::len) }
}

fn between(mut kept: Value, mut now: Value, inventory: &Inventory) -> Vec<String> {
    let [before, after] = [&mut kept, &mut now].map(|it| it.as_object_mut().and_then(|it| it.shift_remove(SETTINGS)));
    let mut named = Vec::new();
    if let Some((Value::Object(before), Value::Object(after))) = before.zip(after) {
        let gone = before.iter().filter(|(checksum, _)| !after.contains_key(*checksum));
        named.extend(gone.filter_map(|(_, path)| Some(format!("- {}: an earlier value", path.as_str()?))));
        named
            .extend(settings(inventory).filter(|(checksum, ..)| !before.contains_key(checksum)).map(|(.., line)| line));
        named.sort_by_key(|line| line[2..].split_once(": ").map(|(path, _)| path.to_owned()));
    }
    // Two checksums say only that something has changed.
    let plain = diff(&kept, &now).into_iter().filter_map(|line| match line[2..].split_once(": ") {
        Some((path, value)) if value.trim_start_matches(['[', '"']).starts_with("checksum ") => {
            (!named.iter().any(|it| it[2..].starts_with(path))).then(|| format!("~ {path} has changed"))
        }
        _ => Some(line),
    });
    let mut lines = Vec::from_iter(plain);
    lines.dedup();
    lines.into_iter().chain(named).collect()
}

pub(crate) fn checksum(workspace: &Workspace) -> String {
    sha256(portable(workspace).to_string().as_bytes())[..12].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fake::FakeCluster;

    fn with_flag(name: &str, value: &str) -> Workspace {
        let mut fake = FakeCluster::blank(1, 0);
        fake.inventory.kubeadm.cluster = json!({"apiServer": {"extraArgs": [{"name": name, "value": value}]}});
        fake.workspace()
    }

    fn checked_out(folder: &str, playbook: &str) -> Workspace {
        let mut fake = FakeCluster::blank(1, 0);
        fake.inventory.playbooks = vec![format!("{folder}/{playbook}").into()];
        fake.inventory.provision.artifacts.cache = Some(format!("{folder}/downloads").into());
        Workspace { folder: folder.into(), ..fake.workspace() }
    }

    #[test]
    fn another_checkout_is_no_change() {
        let (first, second) = (checked_out("/builds/1", "a.yaml"), checked_out("/builds/2", "a.yaml"));
        assert_eq!(changes(&of(&first), &second), [""; 0]);
        assert_eq!(checksum(&first), checksum(&second));
        assert_eq!(changes(&of(&first), &checked_out("/builds/2", "b.yaml")), ["~ playbooks has changed"]);
    }

    #[test]
    fn whole_paths_that_were_stored_still_match() {
        let workspace = checked_out("/builds/1", "a.yaml");
        let stored = condense(json!(*workspace.inventory), &workspace.inventory);
        assert_eq!(stored["artifacts"]["cache"], "/builds/1/downloads");
        assert_eq!(changes(&stored, &workspace), [""; 0]);
        assert_eq!(changes(&stored, &checked_out("/builds/1", "b.yaml")), ["~ playbooks has changed"]);
    }

    #[test]
    fn a_changed_setting_is_named_although_no_value_is_kept() {
        let (mut kept, path) = (of(&with_flag("v", "earlier")), "kubeadm.cluster.apiServer.extraArgs[v]");
        assert!(!kept.to_string().contains("earlier"));
        assert_eq!(
            changes(&kept, &with_flag("v", "4")),
            [format!("- {path}: an earlier value"), format!("+ {path}: 4")]
        );

        let whole = ["~ kubeadm.cluster has changed"];
        assert_eq!(changes(&of(&with_flag("client-secret", "a")), &with_flag("client-secret", "b")), whole);
        kept.as_object_mut().unwrap().shift_remove(SETTINGS);
        assert_eq!(changes(&kept, &with_flag("v", "earlier")), [""; 0]);
        assert_eq!(changes(&kept, &with_flag("v", "4")), whole);
    }
}
