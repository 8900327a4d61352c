//! Asks the container runtime for its live settings, as the kubelet would. Hosts need no crictl.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use h2::client::SendRequest;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, OrFail, Result, Symptom};
use crate::ssh::Host;

const DEADLINE: Duration = Duration::from_secs(8);
/// gRPC's status for a service that the server does not have.
const UNIMPLEMENTED: &str = "12";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Runtime {
    Answers(Settings),
    /// It runs, and does not serve CRI v1.
    NoCri(String),
    Down(String),
    /// It could not be asked.
    Unknown(String),
}

/// What the runtime does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) systemd_cgroups: Option<bool>,
    /// Its sandbox image, if that is not on the host yet.
    pub(super) missing_sandbox: Option<String>,
}

pub(super) fn ask<'a>(host: &'a Host, socket: &'a str) -> BoxFuture<'a, Runtime> {
    Box::pin(async move {
        let stream = match host.unix_socket(socket).await {
            Ok(stream) => stream,
            Err(error) if error.shows(Symptom::NothingListens) => {
                return Runtime::Down(format!("nothing listens on {socket}"));
            }
            Err(error) => return Runtime::Unknown(error.to_string()),
        };
        let asking = async {
            let (sender, connection) = h2::client::handshake(stream).await.or_fail("no HTTP/2")?;
            let _driver = AbortOnDropHandle::new(tokio::spawn(connection));
            settings(&sender).await
        };
        match tokio::time::timeout(DEADLINE, asking).await {
            Ok(Ok(Some(settings))) => Runtime::Answers(settings),
            Ok(Ok(None)) => Runtime::NoCri(format!("{socket} answers, and has no runtime.v1.RuntimeService")),
            Ok(Err(error)) => Runtime::Down(format!("{socket}: {error}")),
            Err(_) => Runtime::Down(format!("{socket}: no answer in {} s", DEADLINE.as_secs())),
        }
    })
}

async fn settings(sender: &SendRequest<Bytes>) -> Result<Option<Settings>> {
    const VERBOSE: [u8; 2] = [0x08, 1];
    let (version, status) =
        tokio::try_join!(call(sender, "RuntimeService/Version", &[]), call(sender, "RuntimeService/Status", &VERBOSE))?;
    let (Some(version), Some(status)) = (version, status) else { return Ok(None) };
    let text =
        |message: &[u8], number| String::from_utf8_lossy(fields(message, number).next().unwrap_or(&[])).into_owned();
    let config = fields(&status, 2).find(|entry| text(entry, 1) == "config").map(|entry| text(entry, 2));
    let config: Value = serde_json::from_str(&config.unwrap_or_default()).unwrap_or_default();

    let mut missing_sandbox = None;
    if let Some(image) = config["sandboxImage"].as_str() {
        let found = call(sender, "ImageService/ImageStatus", &field(1, &field(1, image.as_bytes()))).await;
        let absent = found.ok().flatten().is_some_and(|found| fields(&found, 1).next().is_none());
        missing_sandbox = absent.then(|| image.to_owned());
    }
    let containerd = &config["containerd"];
    let runtime = &containerd["runtimes"][containerd["defaultRuntimeName"].as_str().unwrap_or("runc")];
    let systemd_cgroups =
        (!runtime.is_null()).then(|| runtime["options"]["SystemdCgroup"] == true || config["systemdCgroup"] == true);
    Ok(Some(Settings { name: text(&version, 2), version: text(&version, 3), systemd_cgroups, missing_sandbox }))
}

/// One gRPC call. `None` if the server does not have the service.
async fn call(sender: &SendRequest<Bytes>, method: &str, message: &[u8]) -> Result<Option<Vec<u8>>> {
    let request = http::Request::post(format!("http://localhost/runtime.v1.{method}"));
    let request =
        request.header("content-type", "application/grpc").header("te", "trailers").body(()).or_fail(method)?;
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let exchange = async {
        let (response, mut sending) = sender.clone().ready().await?.send_request(request, false)?;
        // A server that lacks the service may have answered and closed the stream already.
        let _ = sending.send_data(framed.into(), true);
        let (head, mut body) = response.await?.into_parts();
        let mut bytes = Vec::new();
        if head.headers.contains_key("grpc-status") {
            return Ok((head.headers, bytes));
        }
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok::<_, h2::Error>((body.trailers().await?.unwrap_or_default(), bytes))
    };
    let (status, bytes) = exchange.await.or_fail(method)?;
    let header = |name: &str| status.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match header("grpc-status") {
        "0" => Ok(Some(bytes.get(5..).unwrap_or_default().to_vec())),
        UNIMPLEMENTED => Ok(None),
        _ => Err(Error::failed(format!("{method}: {}", header("grpc-message")))),
    }
}

/// A protobuf field that holds a string or a message.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![number << 3 | 2], content.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&bytes[..], &[length as u8], content].concat()
}

/// The strings or messages in a protobuf message that have this field number.
fn fields(mut message: &[u8], number: usize) -> impl Iterator<Item = &[u8]> {
    fn varint(bytes: &mut &[u8]) -> Option<usize> {
        let digits = bytes.split_off(..=bytes.iter().position(|byte| byte & 0x80 == 0)?)?;
        Some(digits.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }
    std::iter::from_fn(move || {
        loop {
            let (tag, value) = (varint(&mut message)?, varint(&mut message)?);
            match tag & 7 {
                0 => {}
                2 if tag >> 3 == number => return message.split_off(..value),
                2 => message = message.get(value..)?,
                _ => return None,
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_fields_past_others_and_stops_at_a_cut() {
        let long = [b'x'; 300];
        assert_eq!(field(2, &long)[..3], [0x12, 0xac, 0x02]);
        let message = [field(1, b"a"), vec![0x18, 0x96, 0x01], field(2, &long), field(2, b"b")].concat();
        assert_eq!(fields(&message, 2).collect::<Vec<_>>(), [&long[..], b"b"]);
        assert_eq!(fields(&message[..100], 2).count(), 0);
    }
}
