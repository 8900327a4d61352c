//! Adds and deletes servers with a reload, where HAProxy is older than 2.6 and cannot do so while it runs.
//!
//! A reload forgets whatever was said on the socket. So members.cfg is first made anew from what the process shows, and
//! changes take turns: one that came between that look and the reload would be lost.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::script::Request;
use super::{Builtin, Entry, View};
use crate::balancer::Health;
use crate::balancer::haproxy::{Backend, valid_name};
use crate::error::{Error, Result};
use crate::ssh::Process;

/// How long the host keeps the turn of an operator who has gone silent.
const LEASE: Duration = Duration::from_secs(90);
const DEADLINE: Duration = Duration::from_secs(30);
/// Enough for a server to pass the checks after which it is fully up, or to time out on one.
const SETTLING: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(100);

/// The sole right to change this HAProxy. The script that holds it ends with its SSH session.
pub(super) struct Turn {
    script: Process,
    host: String,
}

impl Turn {
    async fn hear(mut self, word: &str, deadline: Duration) -> Result<Self> {
        let silent = |_| Error::unreachable(format!("the built-in balancer on {} gave no answer", self.host));
        if timeout(deadline, self.script.line()).await.map_err(silent)??.as_deref() == Some(word) {
            return Ok(self);
        }
        let error = Error::failed(format!("a change of the built-in balancer on {} was cut short", self.host));
        Err(self.script.finish().await?.stderr.lines().fold(error, Error::with_seen))
    }

    /// Fails if the turn was lost, since another operator's reload may then have undone the change.
    pub(super) async fn end(turn: Option<Self>) -> Result<()> {
        let Some(mut turn) = turn else { return Ok(()) };
        turn.script.send(b"end\n").await?;
        turn.hear("ended", DEADLINE).await.map(drop)
    }
}

/// The lines that would start HAProxy as it is now.
pub(super) fn entries_of(backend: &Backend) -> Vec<Entry> {
    let entries = backend.servers.iter().filter_map(|server| {
        let address = (server.address?, server.port).into();
        Some(Entry { name: server.name.clone(), address, enabled: server.enabled() })
    });
    entries.collect()
}

impl Builtin {
    /// The view on which a change is based. It comes with a turn if this HAProxy's servers change by reloads.
    pub(super) async fn begin(&self) -> Result<(Option<View>, Option<Turn>)> {
        let view = self.view().await?;
        if view.as_ref().and_then(|view| view.running.as_ref()).is_none_or(Backend::has_dynamic_servers) {
            return Ok((view, None));
        }
        let request = Request::Turn { lease_seconds: LEASE.as_secs() };
        let script = self.host.spawn(request.command(&self.root, &self.cluster)).await?;
        let turn = Turn { script, host: self.host.label().to_owned() }.hear("held", LEASE + DEADLINE).await?;
        Ok((self.view().await?, Some(turn)))
    }

    /// Replaces the process that `before` shows with one that has these servers. The old one keeps its connections.
    pub(super) async fn reload(&self, mut turn: Turn, before: &Backend, entries: &[Entry]) -> Result<()> {
        let mut lines = String::new();
        for Entry { name, address, enabled } in entries {
            let state = if *enabled { "" } else { " disabled" };
            lines.push_str(&format!("server {} {address}{state}\n", valid_name(name)?));
        }
        turn.script.send(format!("{lines}reload\n").as_bytes()).await?;
        let turn = turn.hear("reloaded", DEADLINE).await?;

        let is_new = |now: &Backend| now.servers.iter().map(|it| &it.name).eq(entries.iter().map(|it| &it.name));
        timeout(DEADLINE, self.shows(is_new)).await.map_err(|_| {
            Error::failed(format!("HAProxy on {} did not take its new members", self.host.label()))
                .with_fix("see `journalctl -u keelson-haproxy` there")
        })??;

        // The new process knows no server's health, and the next step may count on it. One that stays unknown is
        // reported as such by the next look.
        let was_known = |name: &str| before.named(name).is_some_and(|it| it.health() != Health::Unknown);
        let is_settled = |now: &Backend| {
            !now.servers.iter().any(|it| it.enabled() && it.health() == Health::Unknown && was_known(&it.name))
        };
        timeout(SETTLING, self.shows(is_settled)).await.unwrap_or(Ok(()))?;
        Turn::end(Some(turn)).await
    }

    async fn shows(&self, holds: impl Fn(&Backend) -> bool) -> Result<()> {
        while !holds(&self.haproxy.runtime.look().await?) {
            sleep(POLL).await;
        }
        Ok(())
    }
}
