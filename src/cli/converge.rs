//! The course of every command that runs a plan: lock, observe, plan, confirm, run, and again if need be.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::site::InventoryArg;
use super::view::View;
use super::{Exit, Format, Global, confirm, kubeconfig, listing, print, signals};
use crate::actions::{Run, prepare};
use crate::cluster::lock::Lock;
use crate::cluster::wait;
use crate::cluster::world::{Intent, Site, World};
use crate::diagnose::failure::Failures;
use crate::diagnose::probes;
use crate::engine::journal::Journal;
use crate::engine::{self, Report, StepContext};
use crate::error::{Error, Kind, Result, Symptom};
use crate::plan::goal::Goal;
use crate::plan::runner::Runner;
use crate::plan::saved::Saved;
use crate::plan::{Listed, Plan, digest, extras};

/// How often a run looks again after losing hosts or the lock, and how long it waits to get the lock back.
const PASSES: usize = 5;
const RECONNECT: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub(super) struct RunOptions {
    /// Do not ask. Required without a terminal
    #[arg(short, long)]
    pub(super) yes: bool,
    /// Go ahead although the check for this cause fails
    #[arg(long, value_name = "CAUSE", value_parser = crate::diagnose::catalogue::parse_id)]
    ignore: Vec<String>,
    /// Write a timeline of the run as one HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub(super) struct Request {
    pub(super) goal: Goal,
    pub(super) intent: Intent,
    pub(super) saved: Option<Saved>,
    pub(super) options: RunOptions,
}

/// What the journal keeps of a request.
#[derive(Serialize, Deserialize)]
pub(super) struct Context {
    pub(super) goal: Goal,
    pub(super) intent: Intent,
    pub(super) inventory: Value,
}

impl Context {
    pub(super) fn read(value: Value) -> Result<Self> {
        serde_json::from_value(value).map_err(|error| {
            Error::refused(format!("the journal's last run cannot be resumed by this version: {error}"))
                .with_fix("run the original command again")
        })
    }
}

pub(super) fn journal_path(site: &Site) -> PathBuf {
    site.state_dir.join("journal.jsonl")
}

/// What the operator agreed to. A destructive step's summary and details say what it destroys.
fn consent(step: &Listed) -> impl Iterator<Item = String> {
    let losses = [&step.summary].into_iter().chain(&step.details).filter(|_| step.destructive || step.outage);
    [step.id.clone()].into_iter().chain(losses.map(|line| format!("{} {line}", step.id)))
}

struct Session<'a> {
    global: &'a Global,
    site: &'a Site,
    request: Request,
    view: Arc<View>,
    interrupted: CancellationToken,
    /// Open once the first effect is near.
    journal: Option<Journal>,
    confirmed: HashSet<String>,
}

/// How one pass ended.
enum Pass {
    Done(Exit),
    /// The facts must be gathered again. If that cannot be done, this is the reason to report.
    Again(Option<Error>),
    /// As `Again`, but nothing went wrong: the next nodes' turn has come, or what they run has changed.
    Next(Option<Error>),
}

pub(super) async fn run(global: &Global, inventory: &InventoryArg, site: &Site, request: Request) -> Result<Exit> {
    let view = View::new(global.output, global.verbose > 0);
    if let Some(path) = &request.options.report {
        view.report_to(path, &site.inventory.name)?;
    }
    let next = match &request.goal {
        Goal::Backup(_) => "run the same command again".to_owned(),
        goal if goal.destroys_data() => inventory.command(global, &format!("resume --confirm {}", site.inventory.name)),
        _ => inventory.command(global, "resume"),
    };
    let interrupted = signals::watch(view.clone(), next.clone())?;
    let mut session =
        Session { global, site, request, view: view.clone(), interrupted, journal: None, confirmed: HashSet::new() };
    let result = session.passes().await;

    let began = session.journal.is_some();
    let exit = match &result {
        Ok(exit) => *exit,
        // "Refused" and "locked" promise that nothing changed.
        Err(_) if began => Exit::Failed,
        Err(error) => error.kind.into(),
    };
    let exit = if exit != Exit::Success && session.interrupted.is_cancelled() { Exit::Interrupted } else { exit };
    if let Some(Err(error)) = session.journal.as_mut().map(|journal| journal.end(exit as u8)) {
        print::warning(&error.report());
    }
    view.finish(exit as u8, result.as_ref().err());
    match &result {
        Err(error) => print::error(error),
        Ok(Exit::Interrupted) => print::note("Interrupted."),
        Ok(_) => {}
    }
    // A backup needs only one host, so it is whole although others are away.
    let is_done =
        exit == Exit::Success || (exit == Exit::HostsUnreachable && matches!(session.request.goal, Goal::Backup(_)));
    if !is_done && (began || exit == Exit::Interrupted) {
        print::note(&format!("  next:  {next}"));
    }
    Ok(exit)
}

impl Session<'_> {
    /// A backup may run at any time, and must not hide from `resume` the run that it is to continue.
    fn journal_path(&self) -> PathBuf {
        match self.request.goal {
            Goal::Backup(_) => self.site.state_dir.join("backup-journal.jsonl"),
            _ => journal_path(self.site),
        }
    }

    async fn passes(&mut self) -> Result<Exit> {
        if let Some(saved) = &self.request.saved {
            saved.admit_inventory(&self.site.inventory)?;
        }
        if self.request.goal == Goal::Apply {
            extras::check(&self.site.inventory)?;
        }
        // A journal that cannot be read stops the run before the hosts are dialled.
        Journal::last_run(&self.journal_path())?;
        let (mut reason, mut tries) = (None, PASSES);
        let mut turns = self.site.inventory.control_plane.len() + self.site.inventory.workers.len();
        while tries > 0 {
            let step = StepContext::detached("observe", self.view.clone());
            let Some(locked) = self.interrupted.run_until_cancelled(self.lock(&step)).await else {
                return Ok(Exit::Interrupted);
            };
            let (world, lock) = locked?;
            let pass = self.pass(world, &lock, &step).await;
            lock.release().await;
            match pass? {
                Pass::Done(exit) => return Ok(exit),
                Pass::Next(why) if turns > 0 => (reason, turns) = (why, turns - 1),
                Pass::Again(why) | Pass::Next(why) => (reason, tries) = (why, tries - 1),
            }
        }
        Err(reason.unwrap_or_else(|| Error::failed("the cluster keeps losing its quorum or its API servers")))
    }

    async fn lock(&self, step: &StepContext) -> Result<(World, Lock)> {
        let again = self.journal.is_some();
        let attempt = || async {
            let mut world = World::new(self.site, self.request.intent)?;
            step.waiting("the cluster's lock");
            world.dial().await;
            match Lock::take(&world.nodes, self.request.goal.quorum()).await {
                // It may be this run's own lease, from before the connection broke.
                Err(error) if again && error.kind == Kind::Locked && Lock::is_own(&error) => {
                    Err(error.with_kind(Kind::Unreachable))
                }
                lock => Ok((world, lock?)),
            }
        };
        let locked = wait::retry(if again { RECONNECT } else { Duration::ZERO }, attempt).await;
        locked.map_err(|error| if error.is_unreachable() { error.with_kind(Kind::Refused) } else { error })
    }

    /// Everything before the first effect, so it can be dropped at any point.
    async fn prepare(&mut self, world: &mut World, step: &StepContext) -> Result<Plan> {
        self.request.goal.narrow(world)?;
        world.look_at_hosts(step, |node| node.trouble.is_none()).await;
        world.outlast_jobs(step).await?;
        world.look_at_cluster(step).await?;
        if matches!(self.request.goal, Goal::Apply | Goal::Restore(_)) {
            prepare::read_secrets(world).await?;
        }
        let mut plan = self.request.goal.plan(world)?;
        if self.request.goal == Goal::Apply {
            plan = extras::complete(plan, world, step).await?;
        }
        self.view.pause();
        if let Some(saved) = self.request.saved.as_ref().filter(|_| self.journal.is_none()) {
            saved.admit(&Saved::new(world, &plan))?;
        }
        let steps = plan.listed();
        let beyond = steps.iter().find(|step| !consent(step).all(|line| self.confirmed.contains(&line)));
        if let Some(step) = beyond.filter(|_| self.request.saved.is_some() && self.journal.is_some()) {
            return Err(Error::refused(format!("{} is needed now, and the saved plan does not have it", step.id)));
        }
        if self.journal.is_none() || beyond.is_some() {
            let text = listing::text(self.global, world, &steps, &world.notes());
            if self.global.output == Format::Json { print::note(text.trim_end()) } else { print::out(&text) }
        }
        if beyond.is_some() {
            confirm::ask(self.request.options.yes).await?;
            self.confirmed.extend(steps.iter().flat_map(consent));
        }
        if !plan.is_empty() && self.request.goal == Goal::Apply {
            let warnings = probes::before_apply(world, &self.request.options.ignore, step).await?;
            warnings.into_iter().for_each(|warning| step.warn(warning));
            prepare::admit(world, &self.request.options.ignore, step).await?;
        } else if matches!(self.request.goal, Goal::Restore(_)) {
            prepare::admit(world, &self.request.options.ignore, step).await?;
        }
        Ok(plan)
    }

    async fn pass(&mut self, mut world: World, lock: &Lock, step: &StepContext) -> Result<Pass> {
        let interrupted = self.interrupted.clone();
        let Some(plan) = interrupted.run_until_cancelled(self.prepare(&mut world, step)).await else {
            return Ok(Pass::Done(Exit::Interrupted));
        };
        let runner = Arc::new(Runner {
            plan: plan?,
            run: Run::new(world, lock.lost.clone(), interrupted),
            failures: Failures::default(),
        });
        let world: &World = &runner.run;
        if !runner.plan.is_empty() {
            let report = self.execute(&runner, lock).await?;
            if let Some(pass) = self.judge(&runner.plan, report, lock)? {
                return Ok(pass);
            }
        }
        if let Some(goal) = self.request.goal.then(world) {
            self.request.goal = goal;
            return Ok(if world.waiting_for_wipes().next().is_some() { Pass::Next(None) } else { Pass::Again(None) });
        }
        if self.journal.is_none()
            && Journal::last_run(&self.journal_path())?.is_some_and(|last| last.exit_code != Some(0))
        {
            // The run that was cut short had nothing left to do, and now it is on record as over.
            self.begin()?;
        }
        if !matches!(self.request.goal, Goal::Backup(_) | Goal::Reset(_)) {
            kubeconfig::keep(world).await?;
        }
        let unreachable = world.unreachable();
        if unreachable.is_empty() {
            return Ok(Pass::Done(Exit::Success));
        }
        let names: Vec<&str> = unreachable.iter().map(|(name, _)| *name).collect();
        print::warning(&format!("done, but for hosts that cannot be reached: {}", names.join(", ")));
        Ok(Pass::Done(Exit::HostsUnreachable))
    }

    fn begin(&mut self) -> Result<&mut Journal> {
        let journal = match self.journal.take() {
            Some(journal) => journal,
            None => {
                super::state::prepare(&self.site.state_dir)?;
                let mut journal = Journal::open(&self.journal_path())?;
                let inventory = digest::of(&self.site.inventory);
                journal.begin(json!(Context {
                    goal: self.request.goal.clone(),
                    intent: self.request.intent,
                    inventory
                }))?;
                journal
            }
        };
        Ok(self.journal.insert(journal))
    }

    async fn execute(&mut self, runner: &Arc<Runner>, lock: &Lock) -> Result<Report> {
        let (view, plan) = (self.view.clone(), &runner.plan);
        let stop = self.interrupted.child_token();
        if lock.lost.is_cancelled() {
            stop.cancel();
        }
        let logs = self.site.state_dir.join("logs");
        let journal = self.begin()?;
        view.start(&plan.graph, &logs)?;
        for (pool, node) in
            runner.run.pools.iter().flat_map(|pool| runner.run.control_plane().map(move |node| (pool, node)))
        {
            pool.enables(&node.name)
                .into_iter()
                .for_each(|enabled| view.initial_rotation(&node.name, &pool.label, enabled));
        }
        let executing = engine::execute(&plan.graph, &plan.limits, runner.clone(), journal, view.clone(), stop.clone());
        let guarding = async {
            lock.lost.cancelled().await;
            view.note("Lost the cluster's lock. Starting nothing new until it is taken again.");
            stop.cancel();
            std::future::pending().await
        };
        let report = tokio::select! {
            biased;
            never = guarding => never,
            report = executing => report,
        };
        view.pause();
        Ok(report)
    }

    /// `None` if every step succeeded.
    fn judge(&self, plan: &Plan, report: Report, lock: &Lock) -> Result<Option<Pass>> {
        if let Some(error) = report.halted {
            return Err(error);
        }
        let complete = report.failed.is_empty() && report.not_run.is_empty();
        let passing = lock.lost.is_cancelled() || report.failed.iter().all(|(_, error)| error.is_unreachable());
        let failed = report.failed.into_iter().filter(|(_, error)| !error.shows(Symptom::Interrupted));
        let mut errors = failed.map(|(index, error)| {
            let id = &plan.graph.steps()[index].id;
            error.within(id).with_seen(format!("full output: {}", self.view.log_path(id).display()))
        });
        let first = errors.next();
        if complete {
            return Ok(None);
        }
        if passing && !self.interrupted.is_cancelled() {
            if let Some(error) = first.as_ref().filter(|error| error.shows(Symptom::Outdated)) {
                self.view.note(&format!("{error}. Planning again."));
                return Ok(Some(Pass::Next(first)));
            }
            self.view.note("A connection broke. Looking at the hosts again.");
            return Ok(Some(Pass::Again(first)));
        }
        // The first failure is the likeliest cause of the rest, so it is printed last, next to what to do.
        errors.take(5).for_each(|error| print::error(&error));
        first.map_or(Ok(Some(Pass::Done(Exit::Interrupted))), Err)
    }
}
