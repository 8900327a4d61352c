//! Defaults that a new cluster has, and that a running one may lack.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Edit, Settings};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Default {
    /// What a cluster gains by it.
    pub(crate) gain: String,
    /// A running cluster gets it when the parts that it concerns are next rolled out.
    pub(crate) safe_to_add: bool,
    /// As the inventory's `kubeadm`.
    kubeadm: Value,
}

pub(crate) fn all() -> &'static [Default] {
    static ALL: LazyLock<Vec<Default>> = LazyLock::new(|| {
        serde_saphyr::from_str(include_str!("../../templates/kubeadm/defaults.yaml")).expect("tests read this file")
    });
    &ALL
}

impl Default {
    /// Those of its settings for which `settings` have no value of their own.
    pub(crate) fn missing_from(&self, settings: &Settings) -> Vec<Edit> {
        let documents = settings.documents();
        let all = Edit::between(&json!({}), &self.kubeadm).into_iter();
        all.filter(|edit| !documents[edit.document()].is_null() && edit.as_in(&documents).is_removal()).collect()
    }

    pub(crate) fn added_to(&self, base: &Settings) -> Settings {
        base.with_edits(&self.missing_from(base))
    }
}
