//! AWS's credential chain and signatures. reqsign has the logic, and is given its access to the machine here.

use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use reqsign_aws_v4::{DefaultCredentialProvider, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, OsEnv, Signer};
use ring::{digest, hmac};

use crate::balancer::http::{self as api, CALL_DEADLINE};
use crate::error::{Error, OrFail, Result};
use crate::secret;
use crate::web::root_cause;

pub(super) struct Credentials {
    context: Context,
    region: String,
    profile: Option<String>,
    signer: Mutex<Option<Signer<reqsign_aws_v4::Credential>>>,
}

/// Files, programs and cryptography, but no environment and no network.
pub(super) fn offline() -> Context {
    Context::new().with_file_read(Machine).with_command_execute(Machine).with_crypto(Ring)
}

pub(super) fn online() -> Context {
    offline().with_env(OsEnv).with_http_send(Machine)
}

impl Credentials {
    pub(super) fn new(context: Context, region: &str, profile: Option<&str>) -> Self {
        Self { context, region: region.into(), profile: profile.map(Into::into), signer: Mutex::new(None) }
    }

    /// Has the next signature look for credentials again.
    pub(super) fn forget(&self) {
        *self.signer.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn signer(&self) -> Signer<reqsign_aws_v4::Credential> {
        let build = || {
            let mut chain = DefaultCredentialProvider::builder();
            if let Some(profile) = &self.profile {
                // A mistyped profile must not fall through to some other identity.
                chain = chain.with_profile(profile).no_env().no_ecs().no_imds();
            }
            Signer::new(self.context.clone(), chain.build(), RequestSigner::new("elasticloadbalancing", &self.region))
        };
        self.signer.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(build).clone()
    }

    pub(super) async fn sign(&self, request: &mut http::request::Parts, body: &str) -> Result<()> {
        let signer = self.signer();
        let whose = self.profile.as_ref().map(|name| format!(" for profile {name}")).unwrap_or_default();
        let credential = tokio::time::timeout(CALL_DEADLINE, signer.credential_for(None))
            .await
            .map_err(|_| Error::unreachable(format!("no AWS credentials{whose} after {} s", CALL_DEADLINE.as_secs())))?
            .map_err(|error| {
                Error::failed(format!("found no AWS credentials{whose}")).with_seen(error).with_fix(
                    "set the balancer's profile, run `aws sso login`, or export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                )
            })?;
        for value in [Some(&credential.secret_access_key), credential.session_token.as_ref()].into_iter().flatten() {
            secret::guard(value);
        }
        // Left out, the body would be marked as unsigned, which only S3 accepts.
        let hash = hex::encode(digest::digest(&digest::SHA256, body.as_bytes()));
        request.headers.insert("x-amz-content-sha256", hash.try_into().expect("hex digits are a valid header"));
        signer.sign_with_credential(request, &credential, None).await.or_fail("cannot sign a request to AWS")
    }
}

#[derive(Debug)]
struct Machine;

fn failure(error: impl std::error::Error) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(root_cause(&error))
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        // The chain looks at the source to tell a missing file from an unreadable one.
        let read = tokio::fs::read(path).await;
        read.map_err(|error| reqsign_core::Error::unexpected(format!("cannot read {path}: {error}")).with_source(error))
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(args).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output =
            output.map_err(|error| reqsign_core::Error::unexpected(format!("cannot run {program}: {error}")))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        // Only the machine's own credential services speak plain HTTP. No proxy reaches them, and they answer at once.
        let is_local = request.uri().scheme_str() == Some("http");
        let mut request = reqwest::Request::try_from(request).map_err(failure)?;
        if is_local {
            *request.timeout_mut() = Some(std::time::Duration::from_secs(3));
        }
        let response = api::client(is_local, None).map_err(failure)?.execute(request).await.map_err(failure)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut reply = http::Response::new(response.bytes().await.map_err(failure)?);
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        Ok(reply)
    }
}

#[derive(Debug)]
struct Ring;

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> reqsign_core::Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(failure)
}

impl CryptoProvider for Ring {
    /// Names the SSO cache's files.
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
