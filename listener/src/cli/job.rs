//! Hands a job to the engine and watches it, running the engine here whenever nobody else is.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::progress::tell;
use super::{Outcome, print};
use crate::api::Network;
use crate::clock::Clock;
use crate::engine::{Engine, Mode, Pretended, Report, Task};
use crate::model::Both;
use crate::settings::Settings;
use crate::store::{self, Store};

/// How often to look at a job that another process is doing.
const GLANCE: Duration = Duration::from_millis(50);

pub struct Job {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub mode: Mode,
}

impl Job {
    /// A dry run gets a copy of the state file, and so cannot change what the next run does.
    pub fn new(settings: Settings, mode: Mode) -> anyhow::Result<Self> {
        settings.require_access()?;
        let store = match (mode, Store::open_existing(&settings.state_file)) {
            (Mode::DryRun, Err(store::Error::Missing(_))) => Store::in_memory()?.copy()?,
            (Mode::DryRun, store) => store?.copy()?,
            (_, Err(store::Error::Missing(_))) => Store::open(&settings.state_file)?,
            (_, store) => store?,
        };
        Ok(Self { settings: Arc::new(settings), store, mode })
    }

    /// The job's report, and the writes that a dry run would have sent.
    pub async fn run(
        &self,
        task: &Task,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<(Report, Vec<Pretended>)> {
        let mut lock = self.store.try_lock()?;
        // A poll that is already under way may have missed what this command was run for.
        let join = lock.is_some() || matches!(task, Task::Backfill { .. });
        let id = self.store.write(|db| db.submit_job(task, join))?;
        if lock.is_none() {
            tell("the running service has the job; stopping this command does not stop it");
        }
        let report = || match self.store.read(|db| db.job_outcome::<Report>(id))? {
            Some(Report { cancelled: true, .. }) => anyhow::bail!("the backfill was cancelled"),
            report => Ok(report),
        };
        while lock.is_none() && !shutdown.is_cancelled() {
            tokio::time::sleep(GLANCE).await;
            if let Some(report) = report()? {
                return Ok((report, Vec::new()));
            }
            lock = self.store.try_lock()?;
        }

        let mut pretended = Vec::new();
        if lock.is_some() {
            let outcome = self.run_here(id, task, shutdown).await;
            if outcome.is_err() {
                // Nobody expects the next command to do what this one could not even start.
                self.store.write(|db| db.withdraw_job_unless_begun(id))?;
            }
            pretended = outcome?;
        }
        let stopped = match lock {
            Some(_) => "stopped before the end; the next run carries on from here",
            None => "stopped watching; the service carries on",
        };
        Ok((report()?.context(stopped)?, pretended))
    }

    async fn run_here(
        &self,
        id: i64,
        task: &Task,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<Vec<Pretended>> {
        let report = || self.store.read(|db| db.job_outcome::<Report>(id));
        let network = Arc::new(Network::new(self.settings.ca_file.as_deref())?);
        let engine = Engine::new(self.settings.clone(), self.store.clone(), network, Clock::system())?;
        let (stop, mut progress) = (shutdown.child_token(), engine.progress.subscribe());
        let watch = async {
            while report().is_ok_and(|report| report.is_none()) {
                // Another process may cancel it.
                _ = tokio::time::timeout(10 * GLANCE, progress.changed()).await;
            }
            stop.cancel();
            std::future::pending().await
        };
        let work = async {
            match task {
                // Nothing else is started, so that several pairs can be linked before any is copied.
                Task::Repair(repair) => Ok(engine.do_repair(id, repair).await?),
                _ => engine.run_as(self.mode, stop.clone()).await,
            }
        };
        tokio::select! {
            biased;
            stopped = work => stopped?,
            never = engine.keep_publishing() => never,
            () = watch => {}
        }
        engine.publish();
        Ok(engine.take_pretended())
    }
}

pub fn print_writes(report: &Report) -> io::Result<()> {
    let Both { github, tracker } = Both::from_fn(|end| report.to[end].writes);
    print(format_args!("writes: {github} to GitHub, {tracker} to the tracker"))
}

/// Prints what a job left undone.
pub fn conclude(report: &Report) -> anyhow::Result<Outcome> {
    for parked in &report.parked {
        print(format_args!("parked: {}: {}", parked.issue, parked.reason))?;
    }
    for problem in &report.problems {
        print(format_args!("failed: {problem}"))?;
    }
    Ok(if report.parked.is_empty() && report.problems.is_empty() { Outcome::Done } else { Outcome::WorkLeft })
}
