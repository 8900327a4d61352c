//! The Kubernetes API, reached on a control-plane node through SSH and never through the balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::https::{Answer, Body, Https, JSON, JsonLines};
use crate::engine::wait;
use crate::error::{Error, Result};
use crate::versions;

/// Long enough for an election, or for an API server to restart.
const PATIENCE: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const PAGE: usize = 250;

/// Passes if the server says that it is ready.
pub(crate) async fn ready(server: &Https) -> Result<()> {
    let answer = server.request(Method::GET, "/readyz", None).await?;
    if answer.status.is_success() { Ok(()) } else { wait::not_yet(format!("/readyz: {}", answer.message())) }
}

/// The version that the server runs.
pub(crate) async fn version(server: &Https) -> Result<semver::Version> {
    let answer = server.request(Method::GET, "/version", None).await?;
    let version = versions::parse(&text(&answer.json()?["gitVersion"]));
    version.ok_or_else(|| Error::failed(format!("/version: {}", answer.message())))
}

pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// Uses one API server until it stops answering, then the next that is ready. Every call can be repeated safely.
pub(crate) struct Api {
    servers: Vec<Arc<Https>>,
    current: AtomicUsize,
}

impl Api {
    /// The first server is taken to be ready.
    pub(crate) fn new(servers: Vec<Arc<Https>>) -> Self {
        Self { servers, current: AtomicUsize::new(0) }
    }

    fn server(&self) -> Result<&Https> {
        let server = self.servers.get(self.current.load(Ordering::Relaxed));
        server.map(Arc::as_ref).ok_or_else(|| Error::failed("no control-plane node can be reached"))
    }

    async fn move_on(&self) {
        let probes = self
            .servers
            .iter()
            .enumerate()
            .map(|(index, server)| Box::pin(async move { ready(server).await.map(|()| index) }));
        if let Ok((index, _)) = futures::future::select_ok(probes).await {
            self.current.store(index, Ordering::Relaxed);
        }
    }

    /// Any answer but a fault that may pass.
    pub(crate) fn request<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        body: Body<'a>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            wait::retry(PATIENCE, || async {
                let error = match self.server()?.request(method.clone(), path, body).await {
                    Ok(answer) if passes(&answer, path) => {
                        // A server that is stopping asks for a pause too, but another can answer at once.
                        if let Some(pause) = answer.retry_after
                            && ready(self.server()?).await.is_ok()
                        {
                            tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                        }
                        Error::unreachable(format!("{method} {path}: {}", answer.message()))
                    }
                    // A server that is still starting has not read the access rules yet.
                    Ok(answer) if answer.status == StatusCode::FORBIDDEN => match ready(self.server()?).await {
                        Ok(()) => return Ok(answer),
                        Err(error) => error,
                    },
                    Ok(answer) => return Ok(answer),
                    Err(error) => error,
                };
                self.move_on().await;
                Err(error)
            })
            .await
        })
    }

    /// `None` if the server gave the `expected` error.
    async fn call(&self, method: Method, path: &str, body: Body<'_>, expected: StatusCode) -> Result<Option<Value>> {
        let answer = self.request(method.clone(), path, body).await?;
        match answer.status {
            status if status.is_success() => {
                answer.json().map(Some).map_err(|error| error.within(format!("{method} {path}")))
            }
            status if status == expected => Ok(None),
            _ => Err(Error::failed(format!("the API refused {method} {path}: {}", answer.message()))),
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.call(Method::GET, path, None, StatusCode::NOT_FOUND).await
    }

    /// An object that exists already is left as it is.
    pub(crate) async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        self.call(Method::POST, collection, Some((JSON, object)), StatusCode::CONFLICT).await.map(drop)
    }

    /// A JSON merge patch. If it names a resourceVersion that is no longer current, the error is one that may pass.
    pub(crate) async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        let patched =
            self.call(Method::PATCH, path, Some(("application/merge-patch+json", patch)), StatusCode::CONFLICT).await?;
        patched.map(drop).ok_or_else(|| Error::unreachable(format!("{path} was changed by someone else")))
    }

    /// Server-side apply. Returns the object, or `None` if its kind or namespace does not exist.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<Option<Value>> {
        let path = format!("{path}?fieldManager=keelson&force=true");
        self.call(Method::PATCH, &path, Some(("application/apply-patch+yaml", object)), StatusCode::NOT_FOUND).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path, None, StatusCode::NOT_FOUND).await.map(drop)
    }

    /// Every item as `read` keeps it, a page at a time, and the list's resourceVersion.
    pub(crate) async fn list<T>(
        &self,
        collection: &str,
        query: &str,
        read: impl Fn(&Value) -> T,
    ) -> Result<(Vec<T>, String)> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let path = format!("{collection}?limit={PAGE}&continue={}&{query}", escape(&next));
            let page = self.get(&path).await?.unwrap_or_default();
            items.extend(items_of(&page, collection)?.iter().map(&read));
            next = text(&page["metadata"]["continue"]);
            if next.is_empty() {
                return Ok((items, text(&page["metadata"]["resourceVersion"])));
            }
        }
    }

    pub(crate) async fn watch(&self, collection: &str, since: &str) -> Result<JsonLines> {
        let path = format!("{collection}?watch=true&timeoutSeconds=60&resourceVersion={}", escape(since));
        self.server()?.stream(Method::GET, &path, None).await
    }
}

fn items_of<'a>(page: &'a Value, collection: &str) -> Result<&'a Vec<Value>> {
    let items = page["items"].as_array().filter(|items| items.iter().all(|item| item["metadata"]["name"].is_string()));
    items.ok_or_else(|| Error::failed(format!("the API's reply for {collection} cannot be read as a list")))
}

fn passes(answer: &Answer, path: &str) -> bool {
    let status = || answer.json().ok().filter(|body| body["kind"] == "Status");
    // A budget's refusal is a Status. A server that is busy or stopping gives the same code with plain text.
    let is_verdict = || path.ends_with("/eviction") && status().is_some();
    // Server-side apply reports a field that the kind does not have as the server's own error, with no reason to go by.
    let misfit = || answer.message().starts_with("failed to create typed patch object");
    match answer.status {
        StatusCode::TOO_MANY_REQUESTS => !is_verdict(),
        StatusCode::INTERNAL_SERVER_ERROR => !is_verdict() && !misfit(),
        status => status.is_server_error(),
    }
}

/// A string field, or nothing.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(code: u16, body: &str) -> Answer {
        Answer { status: StatusCode::from_u16(code).unwrap(), body: body.to_owned().into(), retry_after: None }
    }

    #[test]
    fn a_reply_that_cannot_be_read_is_not_an_empty_list() {
        for body in ["", "null", "<html>", r#"{"items": [{"metadata""#] {
            assert!(answer(200, body).json().is_err(), "{body}");
        }
        for page in [Value::Null, json!({}), json!({"kind": "Status"}), json!({"items": [{}]})] {
            assert!(items_of(&page, "/api/v1/nodes").is_err(), "{page}");
        }
        assert_eq!(items_of(&json!({"items": []}), "/api/v1/nodes").unwrap().len(), 0);
    }

    #[test]
    fn only_the_verdict_on_an_eviction_is_not_tried_again() {
        let (status, eviction) = (r#"{"kind": "Status"}"#, "/api/v1/namespaces/a/pods/b/eviction");
        for code in [429, 500] {
            assert!(!passes(&answer(code, status), eviction));
            assert!(passes(&answer(code, "The apiserver is shutting down"), eviction));
            assert!(passes(&answer(code, status), "/api/v1/nodes"));
        }
        assert!(passes(&answer(503, status), eviction));
    }
}
