//! Puts HAProxy and keepalived on a balancer host, and takes them off.

use std::collections::HashSet;
use std::time::Duration;

use super::config::{Config, KEEPALIVED, Rendered, SocketCheck, sha256};
use super::reload::Turn;
use super::script::Request;
use super::selinux::{Progress, SET_BOOLEAN, Selinux};
use super::{Builtin, FOLDER, View};
use crate::balancer::haproxy::Server;
use crate::error::{Error, Result};
use crate::ssh::File;

const RELOAD_DEADLINE: Duration = Duration::from_secs(30);

/// How a host differs from its [`Config`].
struct Survey {
    rendered: Rendered,
    needs_boolean: bool,
    changes: Vec<String>,
    missing_programs: Vec<&'static str>,
    runs_config: bool,
}

impl Builtin {
    /// What [`Self::configure`] would change, in words. Read-only.
    pub(crate) async fn pending(&self, config: &Config) -> Result<Vec<String>> {
        Ok(self.survey(config).await?.changes)
    }

    /// Keeps the members. A config that HAProxy or keepalived rejects replaces nothing.
    pub(crate) async fn configure(&self, config: &Config) -> Result<()> {
        let survey = self.survey(config).await?;
        if !survey.missing_programs.is_empty() {
            let missing = survey.missing_programs.join(" and ");
            return Err(Error::failed(format!("the built-in balancer needs {missing} on {}", self.host.label()))
                .with_fix(format_args!("install {missing} from the distribution's packages")));
        }
        if survey.changes.is_empty() {
            return Ok(());
        }
        if survey.needs_boolean {
            self.manage(Request::SetBoolean).await?;
        }
        let (view, turn) = self.begin().await?;
        self.record_servers_taken_out(view).await?;

        let rendered = survey.rendered;
        let staged = rendered.files.into_iter().map(|file| {
            let (folder, name) = file.path.rsplit_once('/').unwrap_or_default();
            File { path: format!("{folder}/.{name}.new"), ..file }
        });
        self.host.write(&staged.collect::<Vec<_>>()).await?;
        self.manage(Request::Configure { floating: config.vrrp.is_some(), reloads: !survey.runs_config }).await?;

        // A reload returns before the new process has bound its port or taken over the socket.
        let loaded = async {
            while !self.runs(&rendered.digest).await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(RELOAD_DEADLINE, loaded).await.map_err(|_| {
            Error::failed(format!("HAProxy on {} did not take its new config", self.host.label())).with_fix(
                format_args!(
                    "see `journalctl -u keelson-haproxy` there, and check that port {} is free",
                    config.listen.port()
                ),
            )
        })?;
        Turn::end(turn).await?;
        let left = self.pending(config).await?;
        if left.is_empty() {
            return Ok(());
        }
        let error = Error::failed(format!("the built-in balancer on {} did not stay up", self.host.label()))
            .with_fix("see `journalctl -u keelson-haproxy -u keelson-keepalived` there");
        Err(left.iter().fold(error, |error, change| error.with_seen(format_args!("still to do: {change}"))))
    }

    /// Gives up the endpoint's address, stops HAProxy and deletes Keelson's files. The packages stay.
    pub(crate) async fn unconfigure(&self) -> Result<()> {
        self.manage(Request::Unconfigure).await.map(drop)
    }

    /// A reload would put back a server that an operator took out on the socket.
    async fn record_servers_taken_out(&self, view: Option<View>) -> Result<()> {
        let Some(view) = view else { return Ok(()) };
        for entry in view.entries.iter().filter(|entry| entry.enabled) {
            if view.running.as_ref().and_then(|backend| backend.named(&entry.name)).is_some_and(|s| !s.enabled()) {
                self.record(&entry.name, entry.address, false).await?;
            }
        }
        Ok(())
    }

    async fn runs(&self, digest: &str) -> bool {
        self.haproxy.runtime.ask("show info").await.is_ok_and(|info| info.contains(digest))
    }

    async fn reaches_a_server(&self) -> bool {
        self.haproxy.runtime.glance().await.is_ok_and(|backend| backend.servers.iter().any(Server::is_reached))
    }

    async fn survey(&self, config: &Config) -> Result<Survey> {
        let rendered = config.rendered(&self.root, SocketCheck::ByName)?;
        let keepalived_files = KEEPALIVED.map(|(folder, name, _)| format!("{}{folder}/{name}", self.root));
        let paths = rendered.files.iter().map(|file| &file.path).chain(&keepalived_files).map(String::as_str);
        let survey = self.manage(Request::Survey { hashed: paths.collect() });
        let (facts, runs_config) = tokio::join!(survey, self.runs(&rendered.digest));
        let facts = facts?;
        let facts: HashSet<&str> = facts.lines().collect();
        let is = |fact: &str, subject: &str| facts.contains(format!("{fact} {subject}").as_str());

        let has = |file: &File| is("sum", &format!("{} {}", file.path, sha256(&file.content)));
        let members = format!("{}{FOLDER}/members.cfg", self.root);

        let selinux = Selinux::of(&facts);
        let other = config.rendered(&self.root, SocketCheck::ByType)?;
        let keeps_check = other.files.iter().any(|file| file.path == keepalived_files[0] && has(file));
        let rendered = if keeps_check && !selinux.enforcing { other } else { rendered };
        let progress = match is("file", &members) {
            false => Progress::Absent,
            true if selinux.enforcing && self.reaches_a_server().await => Progress::Serving,
            true => Progress::SetUp,
        };
        let needs_boolean = selinux.needs_boolean(progress, config.sets_boolean, self.host.label())?;

        let mut changes = Vec::from_iter(needs_boolean.then(|| SET_BOOLEAN.to_owned()));
        for file in &rendered.files {
            if !has(file) {
                changes.push(format!("{} {}", if is("file", &file.path) { "update" } else { "write" }, file.path));
            }
        }
        if progress == Progress::Absent {
            changes.push(format!("write {members}"));
        }
        let mut programs = vec!["haproxy"];
        if config.vrrp.is_some() {
            programs.push("keepalived");
        } else if keepalived_files.iter().any(|path| is("file", path)) {
            changes.push("stop and remove keelson-keepalived.service".to_owned());
        }
        for &program in &programs {
            let is_its_own = |file: &&File| file.path.rsplit('/').next().is_some_and(|name| name.contains(program));
            let rewritten = !rendered.files.iter().filter(is_its_own).all(has);
            if !is("active", program) {
                changes.push(format!("start keelson-{program}.service"));
            } else if rewritten || is("stale", program) || (program == "haproxy" && !runs_config) {
                changes.push(format!("reload keelson-{program}.service"));
            }
            if !is("enabled", program) {
                changes.push(format!("enable keelson-{program}.service at boot"));
            }
        }
        programs.retain(|program| is("missing", program));
        Ok(Survey { rendered, needs_boolean, changes, missing_programs: programs, runs_config })
    }
}
