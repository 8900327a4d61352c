//! One HTTP server that files or images come from.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION, RANGE, WWW_AUTHENTICATE};
use reqwest::{Client, Response};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::error::{Error, Result};
use crate::shared::Shared;
use crate::web;

const SILENCE: Duration = Duration::from_secs(60);
/// The most that a registry accepts for a manifest.
const SMALL: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct Remote {
    client: Shared<Client>,
    login: Option<(String, SecretString)>,
    authorization: Option<SecretString>,
}

pub(super) fn broken(url: &Url, error: &reqwest::Error) -> Error {
    let why = web::root_cause(error);
    if web::is_bad_certificate(error) {
        return Error::failed(format!("the certificate of {} is not trusted: {why}", url.authority()))
            .with_fix("name its CA with caFile, under artifacts or registries");
    }
    Error::unreachable(format!("cannot download {url}: {why}"))
        .with_fix("check this machine's network and HTTPS_PROXY, or use a mirror or a bundle (`keelson bundle --help`)")
}

impl Remote {
    pub(super) fn new(url: &Url, ca_file: Option<&Path>, login: Option<(String, SecretString)>) -> Result<Self> {
        let mut builder = web::client(web::is_loopback(url)).https_only(url.scheme() == "https").read_timeout(SILENCE);
        if let Some(path) = ca_file {
            builder = builder.tls_certs_merge(web::read_ca(path)?.1);
        }
        let client = builder.build().map_err(|error| broken(url, &error))?;
        Ok(Self { client: Shared::new(client), login, authorization: None })
    }

    pub(super) fn with_basic_login(self) -> Self {
        let encode = |(user, password): &(String, SecretString)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret()))).into()
        };
        Self { authorization: self.login.as_ref().map(encode), ..self }
    }

    pub(super) fn with_token(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}").into()), ..self }
    }

    /// A redirect to another host does not carry the credentials.
    fn send<'a>(&'a self, url: &'a Url, accept: Option<&'a str>, from: u64) -> BoxFuture<'a, Result<Response>> {
        Box::pin(async move {
            let mut request = self.client.get(url.clone()).header(ACCEPT, accept.unwrap_or("*/*"));
            if let Some(value) = &self.authorization {
                request = request.header(AUTHORIZATION, value.expose_secret());
            }
            if from > 0 {
                request = request.header(RANGE, format!("bytes={from}-"));
            }
            request.send().await.map_err(|error| broken(url, &error))
        })
    }

    /// How the server wants a client to log in, if it does.
    pub(super) async fn challenge(&self, url: &Url) -> Result<Option<String>> {
        let response = self.send(url, None, 0).await?;
        let header = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        Ok(header.filter(|_| response.status() == StatusCode::UNAUTHORIZED).map(str::to_owned))
    }

    /// The file from byte `from` on, or all of it. `None` if it has no such byte.
    pub(super) async fn get(&self, url: &Url, accept: Option<&str>, from: u64) -> Result<Option<Response>> {
        let response = self.send(url, accept, from).await?;
        let message = format!("cannot download {url}: HTTP {}", response.status());
        match response.status().as_u16() {
            200 | 206 => Ok(Some(response)),
            416 if from > 0 => Ok(None),
            401 | 403 => Err(Error::failed(message)
                .with_fix("check the name, and give the server's user and password under artifacts or registries")),
            429 | 500 | 502..=504 => Err(Error::unreachable(message)),
            _ => Err(Error::failed(message)),
        }
    }

    /// A checksum file, a manifest or a token.
    pub(super) fn small<'a>(&'a self, url: &'a Url, accept: Option<&'a str>) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move {
            let mut body = Vec::new();
            let Some(mut response) = self.get(url, accept, 0).await? else { return Ok(body) };
            while let Some(chunk) = response.chunk().await.map_err(|error| broken(url, &error))? {
                body.extend_from_slice(&chunk);
                if body.len() > SMALL {
                    return Err(Error::failed(format!("{url} is too large to be what was asked for")));
                }
            }
            Ok(body)
        })
    }
}
