//! The Kubernetes API, reached on a control-plane node through SSH and never through the balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::Value;

use super::https::{self, Answer, Https, Request};
use crate::engine::wait::{self, Check};
use crate::error::{Error, Result};
use crate::versions;

/// Long enough for an election, or for an API server to restart.
const PATIENCE: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Passes if the server says that it is ready.
pub(crate) async fn ready(server: &Https) -> Check<()> {
    let answer = server.request(https::get("/readyz")?).await?;
    if answer.status.is_success() { Ok(()) } else { wait::not_yet(format!("/readyz: {}", answer.message())) }
}

/// The version that the server runs.
pub(crate) async fn version(server: &Https) -> Result<semver::Version> {
    let answer = server.request(https::get("/version")?).await?;
    let version = versions::parse(&answer.read::<Info>()?.git_version);
    version.ok_or_else(|| Error::failed(format!("/version: {}", answer.message())))
}

/// A request, for a message.
pub(super) fn named(request: &Request) -> String {
    format!("{} {}", request.method(), request.uri().path())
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

    pub(super) fn server(&self) -> Result<&Https> {
        let server = self.servers.get(self.current.load(Ordering::Relaxed));
        server.map(Arc::as_ref).ok_or_else(|| Error::failed("no control-plane node can be reached"))
    }

    async fn move_on(&self) {
        let probes = self.servers.iter().enumerate();
        let probes = probes.map(|(index, server)| Box::pin(async move { ready(server).await.map(|()| index) }));
        if let Ok((index, _)) = futures::future::select_ok(probes).await {
            self.current.store(index, Ordering::Relaxed);
        }
    }

    /// Any answer but a fault that may pass.
    pub(super) fn request<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(wait::retry(PATIENCE, move || async move {
            let error = match self.server()?.request(request.clone()).await {
                Ok(answer) if passes(&answer, request.uri().path()) => {
                    // A server that is stopping asks for a pause too, but another can answer at once.
                    if let Some(pause) = answer.retry_after
                        && ready(self.server()?).await.is_ok()
                    {
                        tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                    }
                    Error::unreachable(format!("{}: {}", named(request), answer.message()))
                }
                // A server that is still starting has not read the access rules yet.
                Ok(answer) if answer.status == StatusCode::FORBIDDEN => match ready(self.server()?).await {
                    Ok(()) => return Ok(answer),
                    Err(miss) => Error::unreachable(miss),
                },
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.move_on().await;
            Err(error)
        }))
    }

    /// `None` if the server gave the `expected` error.
    pub(super) async fn call(&self, request: &Request, expected: StatusCode) -> Result<Option<Answer>> {
        let answer = self.request(request).await?;
        match answer.status {
            status if status.is_success() => Ok(Some(answer)),
            status if status == expected => Ok(None),
            _ => Err(Error::failed(format!("the API refused {}: {}", named(request), answer.message()))),
        }
    }

    /// Whatever is at a path that discovery or a record gave.
    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let answer = self.call(&https::get(path)?, StatusCode::NOT_FOUND).await?;
        answer.map(|answer| answer.read().map_err(|error| error.within(format!("GET {path}")))).transpose()
    }
}

fn passes(answer: &Answer, path: &str) -> bool {
    // A budget's refusal is a Status. A server that is busy or stopping gives the same code with plain text.
    let is_verdict = || path.ends_with("/eviction") && answer.read::<Value>().is_ok_and(|it| it["kind"] == "Status");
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
    use super::*;

    #[test]
    fn only_the_verdict_on_an_eviction_is_not_tried_again() {
        let answer = |code, body: &str| Answer {
            status: StatusCode::from_u16(code).unwrap(),
            body: body.to_owned().into(),
            retry_after: None,
        };
        let (status, eviction) = (r#"{"kind": "Status"}"#, "/api/v1/namespaces/a/pods/b/eviction");
        for code in [429, 500] {
            assert!(!passes(&answer(code, status), eviction));
            assert!(passes(&answer(code, "The apiserver is shutting down"), eviction));
            assert!(passes(&answer(code, status), "/api/v1/nodes"));
        }
        assert!(passes(&answer(503, status), eviction));
    }
}
