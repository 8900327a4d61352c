//! Commands while they run: the lock, the watch for crashes, a job, and all that simply read their input and end.

use std::time::Duration;

use async_trait::async_trait;

use super::{Link, Parameters, commands, jobs};
use crate::error::Result;
use crate::simulation::faults::silent_lease;
use crate::simulation::sim::{Lease, Life};
use crate::ssh::simulated::Running;
use crate::ssh::{Command, Output, Process};

/// How long a pod takes to crash three times.
const CRASH_LOOP: Duration = Duration::from_secs(20);

pub(super) fn start(link: Link, session: u32, mut command: Command) -> Process {
    let input = command.stdin.take().unwrap_or_default();
    match &*command.name() {
        "lock" => Box::new(Lock::take(link, session, &command)),
        "watch-pods" => Box::new(Watch { link }),
        _ => Box::new(Call { link, session, command, input, output: None }),
    }
}

fn ended(code: u32) -> Result<Output> {
    Ok(Output { code, stdout: String::new(), stderr: String::new() })
}

struct Call {
    link: Link,
    session: u32,
    command: Command,
    input: Vec<u8>,
    output: Option<Output>,
}

impl Call {
    async fn output(&mut self) -> Result<&mut Output> {
        let Self { link, session, command, input, output } = self;
        if output.is_none() {
            if link.is_broken(&link.sim.state(), *session) {
                return Err(link.broke());
            }
            let result = match &*command.name() {
                "job" | "wait-for-job" | "stop-job" => {
                    jobs::control(link, *session, command, input).await.map(|code| (code, String::new()))
                }
                _ => Ok(commands::run(link, *session, command, &String::from_utf8_lossy(input))),
            };
            let (code, stdout) = link.answer(*session).and(result)?;
            *output = Some(Output { code, stdout, stderr: String::new() });
        }
        Ok(output.as_mut().unwrap())
    }
}

#[async_trait]
impl Running for Call {
    async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.input.extend(bytes);
        Ok(())
    }

    async fn close_stdin(&mut self) -> Result<()> {
        Ok(())
    }

    async fn line(&mut self) -> Result<Option<String>> {
        Ok(Some(std::mem::take(&mut self.output().await?.stdout)).filter(|line| !line.is_empty()))
    }

    async fn finish(mut self: Box<Self>) -> Result<Output> {
        self.output().await?;
        Ok(self.output.take().unwrap())
    }
}

struct Lock {
    link: Link,
    session: u32,
    holds: bool,
    /// The line that it has yet to print.
    says: Option<String>,
}

impl Lock {
    fn take(link: Link, session: u32, command: &Command) -> Self {
        let mut state = link.sim.state();
        let says = match state.holder(link.host) {
            Some(run) if run == link.run => {
                format!("taken {}", Parameters::of(&command.text().unwrap()).text("holder"))
            }
            Some(_) => "taken a colleague".to_owned(),
            None => {
                state.locks.insert(link.host, Lease { run: link.run, ends: None });
                "held".to_owned()
            }
        };
        drop(state);
        Self { link, session, holds: says == "held", says: Some(says) }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut state = self.link.sim.state();
        if self.holds && !self.link.is_broken(&state, self.session) {
            let now = state.world.now;
            let ends = if state.runs[self.link.run] == Life::Vanished { silent_lease(now) } else { Some(now) };
            state.locks.insert(self.link.host, Lease { run: self.link.run, ends });
        }
    }
}

#[async_trait]
impl Running for Lock {
    async fn send(&mut self, _: &[u8]) -> Result<()> {
        self.says = Some("held".to_owned());
        Ok(())
    }

    async fn close_stdin(&mut self) -> Result<()> {
        Ok(())
    }

    async fn line(&mut self) -> Result<Option<String>> {
        if let Some(line) = self.says.take() {
            return Ok(Some(line));
        }
        self.link.sim.until(|state| self.link.is_broken(state, self.session).then_some(())).await;
        Err(self.link.broke())
    }

    async fn finish(self: Box<Self>) -> Result<Output> {
        ended(0)
    }
}

struct Watch {
    link: Link,
}

#[async_trait]
impl Running for Watch {
    async fn send(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    async fn close_stdin(&mut self) -> Result<()> {
        Ok(())
    }

    async fn line(&mut self) -> Result<Option<String>> {
        let Link { sim, host, .. } = &self.link;
        loop {
            let pod = sim.until(|state| state.world.machines[*host].crashing()).await;
            let recovers = sim.until(|state| state.world.machines[*host].crashing().is_none().then_some(()));
            if tokio::time::timeout(CRASH_LOOP, recovers).await.is_err() {
                return Ok(Some(pod.to_owned()));
            }
        }
    }

    async fn finish(self: Box<Self>) -> Result<Output> {
        ended(0)
    }
}
