//! Where a simulation takes the place of the network. Only tests are built with this.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

pub(crate) use super::process::Running;
use super::{Command, Dialer, Host, Process};
use crate::error::Result;

/// One host, as one run reaches it.
#[async_trait]
pub(crate) trait Simulated: Send + Sync {
    async fn connect(&self) -> Result<()>;

    async fn start(&self, command: Command) -> Result<Process>;

    /// A request from this host.
    async fn https(
        &self,
        to: (&str, u16),
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<BoxStream<'static, Result<Bytes>>>>;

    /// The certificate that this host is shown there.
    async fn certificate(&self, to: (&str, u16)) -> Result<Vec<u8>>;
}

impl Dialer {
    /// Its name is not a valid one, so whatever the simulation does not answer fails, and dials nothing.
    pub(crate) fn simulated(&self, label: &str, host: Arc<dyn Simulated>) -> Host {
        Host { simulated: Some(host), ..self.host(label, "", &Default::default()) }
    }
}
