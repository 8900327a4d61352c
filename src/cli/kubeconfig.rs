//! `keelson kubeconfig`, and the copy that `apply` keeps in the state folder.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::workspace::{self, InventoryArg};
use super::{Exit, Format, Global, print};
use crate::encoding;
use crate::error::{Error, OrFail, Result, refuse_all};
use crate::files::write_private;
use crate::inventory::Purpose;
use crate::kubeadm::to_yaml;
use crate::model::node::{Node, NodeState};
use crate::observe::Live;

/// Print the cluster's admin credentials, or merge them into your kubeconfig
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  keelson kubeconfig prod.yaml > prod.conf\n  keelson kubeconfig prod.yaml --merge")]
pub(crate) struct Args {
    #[command(flatten)]
    inventory: InventoryArg,
    /// Merge into FILE [default: the first file in $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    merge: Option<Option<PathBuf>>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Result<Exit> {
    let workspace = args.inventory.open(global, Purpose::Hosts)?;
    let (view, step) = workspace::progress(global, "observe");
    let mut cluster = Live::inspecting(&workspace)?;
    cluster.observe_hosts(&step, Node::is_control_plane).await;
    view.pause();
    if !cluster.find_credentials() {
        let foreign = cluster
            .nodes
            .iter()
            .filter_map(|node| if let NodeState::Foreign(error) = &node.state { Some(error.clone()) } else { None });
        refuse_all(foreign)?;
        let error = Error::failed("no control-plane host that answers is part of a cluster")
            .with_fix("create it with keelson apply");
        return Err(cluster.nodes.iter().filter_map(|node| node.error.as_ref()).fold(error, Error::with_seen));
    }
    let config = cluster.kubeconfig().await?;
    match (args.merge, global.output) {
        (Some(path), _) => {
            let path = path
                .or_else(default_path)
                .ok_or_else(|| Error::usage("neither KUBECONFIG nor HOME is set").with_fix("use --merge=FILE"))?;
            merge_into(&path, &config)?;
            print::note(&format!(
                "Merged into {}. To use it: kubectl config use-context {}",
                path.display(),
                cluster.inventory.name
            ));
        }
        (None, Format::Json) => print::json(&config),
        (None, Format::Text) => print::out(&to_yaml(&[&config])?),
    }
    Ok(Exit::Success)
}

fn default_path() -> Option<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG")
        .and_then(|list| std::env::split_paths(&list).find(|path| !path.as_os_str().is_empty()));
    listed.or_else(|| Some(std::env::home_dir()?.join(".kube/config")))
}

/// Entries of the same names are replaced, and the file as it was is kept beside it.
fn merge_into(path: &Path, config: &Value) -> Result<()> {
    let old = match encoding::read_text(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.or_fail(format_args!("cannot read {}", path.display()))?,
    };
    if old.trim().is_empty() {
        return write_private(path, to_yaml(&[config])?.as_bytes());
    }
    // The parser's error could quote a key.
    let parsed = serde_saphyr::from_str(&old).ok().filter(Value::is_object);
    let mut merged =
        parsed.ok_or_else(|| Error::usage(format!("{} is not a kubeconfig, and was left as it is", path.display())))?;
    for list in ["clusters", "users", "contexts"] {
        let new = &config[list][0];
        let others = merged[list].as_array().into_iter().flatten().filter(|entry| entry["name"] != new["name"]);
        merged[list] = others.chain([new]).cloned().collect();
    }
    if merged["current-context"].as_str().is_none_or(str::is_empty) {
        merged["current-context"] = config["current-context"].clone();
    }
    let new = to_yaml(&[&merged])?;
    if new != old {
        let mut backup = path.with_added_extension("before-keelson");
        for number in 2.. {
            if !backup.exists() {
                break;
            }
            backup = path.with_added_extension(format!("before-keelson-{number}"));
        }
        write_private(&backup, &std::fs::read(path).or_fail(format_args!("cannot read {}", path.display()))?)?;
    }
    write_private(path, new.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn merging_keeps_other_clusters_and_the_current_context() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let old = "\u{feff}clusters: [{name: other}, {name: prod, cluster: {server: old}}]\nusers: null\ncurrent-context: other\nextra: 1\n";
        std::fs::write(&path, old).unwrap();
        let entry = json!([{"name": "prod"}]);
        merge_into(&path, &json!({"clusters": entry, "users": entry, "contexts": entry, "current-context": "prod"}))
            .unwrap();

        let merged: Value = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let clusters = json!([{"name": "other"}, {"name": "prod"}]);
        assert_eq!(
            merged,
            json!({"clusters": clusters, "users": entry, "current-context": "other", "extra": 1, "contexts": entry})
        );
        let other = json!([{"name": "test"}]);
        merge_into(&path, &json!({"clusters": other, "users": other, "contexts": other})).unwrap();
        assert_eq!(std::fs::read_to_string(folder.path().join("config.before-keelson")).unwrap(), old);
    }

    #[test]
    fn leaves_a_file_that_is_no_kubeconfig() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "just words").unwrap();
        assert!(merge_into(file.path(), &json!({})).is_err());
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "just words");
    }
}
