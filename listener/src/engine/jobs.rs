//! Does what `sync`, `backfill` and the repairs ask for. They leave a job in the store, and watch for its report.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use super::{Engine, Mode, Patience, Pauses, Repair, Tally};
use crate::api::{Failure, Usage};
use crate::model::{Both, End, Repo};
use crate::settings::RepoName;
use crate::store::{self, Parked};
use crate::wake::{self, DISCOVERY, Filter};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// One poll of both sides, and with `full` a sweep.
    Sync { full: bool },
    /// Copies older issues: of these repositories, or with none named, of all.
    Backfill { repos: Vec<RepoName>, to_github: bool, filter: Filter },
    /// `link` or `unlink`.
    Repair(Repair),
}

impl Task {
    fn named(&self) -> &[RepoName] {
        if let Self::Backfill { repos, .. } = self { repos } else { &[] }
    }

    /// An import's engine cannot write to GitHub, so it leaves any other job to the next engine.
    fn suits(&self, mode: Mode) -> bool {
        mode != Mode::Import || matches!(self, Self::Backfill { to_github: false, .. })
    }
}

/// How a job ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the engine wrote to each side while the job ran.
    #[serde(default)]
    pub to: Both<Tally>,
    pub parked: Vec<Parked>,
    pub problems: Vec<String>,
    /// The names that the job was given and that lead to no selected repository.
    pub unknown: Vec<RepoName>,
    /// Since the engine started.
    pub usage: Both<Usage>,
    #[serde(default)]
    pub cancelled: bool,
}

/// Ends every unfinished backfill, and says how many there were. Copies that exist stay linked.
pub fn cancel_backfills(db: &store::Db<'_>) -> store::Result<u64> {
    let mut cancelled = 0;
    for (id, task) in db.unfinished_jobs::<Task>()? {
        if let Task::Backfill { .. } = task {
            // An engine that has taken the job and not begun it must not ask for its listings.
            db.begin_job(id)?;
            db.finish_job(id, &Report { cancelled: true, ..Report::default() })?;
            cancelled += 1;
        }
    }
    db.catalog()?.repos.keys().try_for_each(|repo| wake::Scan::want_nothing(db, *repo))?;
    db.want_nothing_listed()?;
    Ok(cancelled)
}

impl Engine {
    pub(super) async fn do_jobs(&self) -> ! {
        let (mut running, mut taken, mut just_prepared) = (FuturesUnordered::new(), BTreeSet::new(), true);
        loop {
            let jobs = self.log_failure(self.store.read(|db| db.unfinished_jobs::<Task>()));
            let jobs = jobs.into_iter().flatten().filter(|(_, task)| task.suits(self.mode()));
            for (id, task) in jobs.filter(|(id, _)| taken.insert(*id)) {
                running.push(self.do_job(id, task, just_prepared));
            }
            just_prepared = false;
            tokio::select! {
                biased;
                Some(()) = running.next() => {}
                () = self.jobs_submitted.notified() => {}
            }
        }
    }

    async fn do_job(&self, id: i64, task: Task, just_prepared: bool) {
        if let Task::Repair(repair) = &task {
            while self.log_failure(self.do_repair(id, repair).await).is_none() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            return self.progress.send_replace(());
        }
        let (before, mut unknown) = (self.state().counts.to, Vec::new());
        let mut problems = self
            .see_through(id, &task, just_prepared, &mut unknown)
            .await
            .unwrap_or_else(|failure| vec![failure.to_string()]);
        let to = Both::from_fn(|end| self.state().counts.to[end].since(before[end]));
        let failing = self
            .state()
            .problems
            .0
            .iter()
            .map(|(task, problem)| format!("{task}: {problem}"))
            .collect::<Vec<_>>();
        problems.retain(|problem| !failing.iter().any(|it| it.ends_with(problem)));
        problems.extend(failing);
        let usage = Both::from_fn(|end| self.sides[end].client().usage());
        let report = Report { to, problems, unknown, usage, ..Report::default() };
        let finish =
            |db: &store::Db<'_>| db.finish_job(id, &Report { parked: db.parked()?, ..report.clone() });
        while self.log_failure(self.store.write(finish)).is_none() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.progress.send_replace(());
    }

    /// Fills the queue and waits for it to empty. Answers with whatever was not done.
    async fn see_through(
        &self,
        id: i64,
        task: &Task,
        just_prepared: bool,
        unknown: &mut Vec<RepoName>,
    ) -> Result<Vec<String>, Failure> {
        if !just_prepared {
            self.persist(DISCOVERY, Patience::Brief, || self.discover(true)).await?;
        }
        let catalog = self.catalog();
        let named = task.named();
        let is_named = |repo: &&Repo| named.is_empty() || named.iter().any(|name| repo.names.contains(name));
        let repos: Vec<&Repo> = catalog.synced().filter(is_named).collect();
        let is_known = |name| catalog.repos.values().any(|repo| repo.selected && repo.names.contains(name));
        unknown.extend(named.iter().filter(|name| !is_known(name)).cloned());
        if repos.is_empty() && !named.is_empty() {
            return Ok(Vec::new());
        }

        self.store.write(|db| {
            db.unpark(self.clock.now())?;
            if db.begin_job(id)? {
                repos.iter().try_for_each(|repo| self.request_listings(db, task, repo))?;
            }
            Ok(())
        })?;
        for end in [End::Tracker, End::GitHub] {
            if !(just_prepared && self.rules.traits[end].log) {
                self.poll_all(end).await;
            }
        }
        self.stirred.notify_one();

        let mut progress = self.progress.subscribe();
        loop {
            let (pauses, busy) = self.store.read(|db| {
                let pauses = Pauses::stored(db)?;
                let busy = self.is_listing() || db.has_work(&self.open_repos(&pauses))?;
                Ok((pauses, busy))
            })?;
            for end in End::BOTH {
                if let Err(refusal @ Failure::Unauthorized { .. }) = self.sides[end].client().ready() {
                    return Err(refusal);
                }
            }
            if !busy {
                let paused = repos
                    .iter()
                    .filter_map(|repo| Some(format!("{} is paused: {}", repo.name, pauses.of(repo.id)?)));
                return Ok(paused.collect());
            }
            _ = progress.changed().await;
        }
    }

    fn request_listings(&self, db: &store::Db<'_>, task: &Task, repo: &Repo) -> store::Result<()> {
        let listings = match task {
            Task::Sync { full: false } | Task::Repair(_) => Vec::new(),
            Task::Sync { full: true } => End::BOTH.map(wake::Listing::issues).into(),
            Task::Backfill { to_github, filter, .. } => {
                let from = End::BOTH.into_iter().filter(|end| *end == End::GitHub || *to_github);
                from.flat_map(|end| wake::Listing::backfill(end, &self.rules.traits[end], filter)).collect()
            }
        };
        self.request_scan(db, repo.id, listings)
    }
}
