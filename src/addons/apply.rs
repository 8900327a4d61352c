//! Server-side apply of objects of any kind.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::manifest::{secret_values, title};
use crate::clients::api::{Api, text};
use crate::engine::{StepContext, wait};
use crate::error::{Error, Kind, Result};

/// A definition takes a moment to be served, and some operators make theirs when they start.
const NEW_KIND: Duration = Duration::from_secs(30);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// An object's place in the API.
pub(super) struct Place {
    pub(super) kind: String,
    pub(super) title: String,
    pub(super) path: String,
    collection: String,
}

pub(super) struct Applier<'a> {
    api: &'a Api,
    /// For objects that name none.
    namespace: &'a str,
    /// The resources of each group version, by its path.
    served: HashMap<String, Value>,
}

fn segment(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}

impl<'a> Applier<'a> {
    pub(super) fn new(api: &'a Api, namespace: &'a str) -> Self {
        Self { api, namespace, served: HashMap::new() }
    }

    pub(super) async fn make_namespace(&self) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        self.api.all::<Namespace>().create(&namespace).await
    }

    pub(super) async fn locate(&mut self, object: &Value, step: &StepContext) -> Result<Place> {
        let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let root = match version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
            None => format!("/api/{}", segment(&version)),
        };
        let find = |list: &Value| {
            let mut resources = list["resources"].as_array()?.iter();
            resources.find(|it| it["kind"] == kind && !text(&it["name"]).contains('/')).cloned()
        };
        if self.served.get(&root).and_then(find).is_none() {
            let ask = || async {
                let list = self.api.get(&root).await?.filter(|list| find(list).is_some());
                list.map_or_else(|| wait::not_yet("the cluster has no such kind"), Ok)
            };
            let list = match ask().await {
                Err(_) => wait::until(step, &format!("the API to serve {kind} in {version}"), NEW_KIND, ask).await,
                Ok(found) => Ok(found),
            };
            let fix = "check apiVersion and kind, or list the add-on that defines them first";
            self.served.insert(root.clone(), list.map_err(|error| error.within(title(object)).with_fix(fix))?);
        }
        let resource = find(&self.served[&root]).unwrap_or_default();
        let namespace = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(self.namespace);
        let scope =
            if resource["namespaced"] == true { format!("/namespaces/{}", segment(namespace)) } else { String::new() };
        let collection = format!("{root}{scope}/{}", text(&resource["name"]));
        let path = format!("{collection}/{}", segment(&text(&object["metadata"]["name"])));
        Ok(Place { kind, title: title(object), path, collection })
    }

    pub(super) async fn apply(&mut self, object: &Value, step: &StepContext) -> Result<Place> {
        let place = self.locate(object, step).await?;
        let (objects, name) = (self.api.at::<Value>(place.collection.clone()), text(&object["metadata"]["name"]));
        let error = match objects.apply(&name, object).await {
            Ok(true) => {
                step.output(&format!("applied {}", place.title));
                return Ok(place);
            }
            Ok(false) => Error::failed("its namespace does not exist").with_fix("add a Namespace to the manifest"),
            // A webhook that stays down looks like a broken connection, and looking at the hosts again would not help.
            Err(error) if error.is_unreachable() && self.api.get("/version").await.is_ok() => {
                error.with_kind(Kind::Failed)
            }
            Err(error) => error,
        };
        Err(without_secrets(error, object).within(place.title))
    }
}

/// The API quotes a value that has the wrong type.
pub(super) fn without_secrets(error: Error, object: &Value) -> Error {
    let mut object = object.clone();
    let quoted = |value: &mut Value| error.message.contains(&value.as_str().map_or(value.to_string(), str::to_owned));
    if secret_values(&mut object).any(quoted) {
        let fix = "check that every value is a string, and that those under `data` are base64";
        return Error::new(error.kind, "the API refused it, in words that quote its data").with_fix(fix);
    }
    error
}
