//! Keeps `github_events`, an append-only log of who did what in the selected repositories.
//!
//! The work is done in ticks. A tick has a budget of requests and gives the repositories turns in
//! rotation, so that a long history starves neither its neighbours nor the sync.

mod details;
mod event;
pub mod graph;
mod report;
mod status;
mod turn;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::event::{Event, Version};
pub use self::report::{Gap, Report};
use self::status::LastTick;
pub use self::status::Status;
pub(crate) use self::turn::Cursor;
use self::turn::Turn;
use crate::api::github::GitHub;
use crate::api::{Context, Failure, Network};
use crate::clock::Clock;
use crate::settings::{BadSetting, RepoName, RepoPattern, Settings};
use crate::store::{self, Db, Store};

/// Requests in a tick, across all repositories.
pub const BUDGET: usize = 400;

/// What a turn costs when nothing has changed.
const IDLE_TURN: usize = 4;

/// Capture leaves one part in this many of the hourly allowance to the sync.
const RESERVE: u64 = 5;

const ROTATION: &str = "capture.rotation";
const BACKFILLS: &str = "capture.backfills";

/// A repository that is, or once was, captured.
#[derive(Debug)]
pub(crate) struct Source {
    pub id: u64,
    /// Its `repo` in the log.
    pub key: String,
    /// The name that selects it, until another repository takes that over.
    pub name: Option<RepoName>,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Backfilling,
    /// Done while others are not, so that repeating the command to finish them does not restart this one.
    Backfilled,
    Polling,
}

impl Source {
    fn finish(&self, db: &Db<'_>) -> store::Result<()> {
        if self.stage == Stage::Backfilling { db.set_stage(self.id, Stage::Backfilled) } else { Ok(()) }
    }

    /// Whether the settings select it, and `only`, if that names any.
    fn is_among(&self, settings: &Settings, only: &[RepoName]) -> bool {
        self.name
            .as_ref()
            .is_some_and(|name| settings.selects(name) && (only.is_empty() || only.contains(name)))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Rotation {
    /// Whose turn came last, and so comes last in the next tick.
    last: String,
    /// Repositories that this round has not brought up to date.
    owed: BTreeSet<u64>,
}

/// A request to read history again.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backfill {
    /// Empty means all that are selected.
    pub repos: Vec<RepoName>,
    /// Start over even if a backfill is unfinished, and look the names up again.
    pub restart: bool,
}

/// Asks for a backfill, which the next tick begins. Only ticks move cursors, so this is safe beside a
/// running service.
pub fn start_backfill(store: &Store, backfill: Backfill) -> store::Result<()> {
    store.write(|db| {
        let mut asked: Vec<Backfill> = db.get(BACKFILLS)?.unwrap_or_default();
        asked.push(backfill);
        db.put(BACKFILLS, &asked)
    })
}

/// Runs ticks. Only the holder of the engine's lock may.
pub struct Capture {
    settings: Arc<Settings>,
    pub(crate) github: GitHub,
    store: Store,
    clock: Clock,
}

impl Capture {
    pub fn new(settings: Arc<Settings>, github: GitHub, store: Store, clock: Clock) -> Self {
        Self { settings, github, store, clock }
    }

    /// With a client of its own, for when no engine is running.
    pub fn alone(settings: Arc<Settings>, store: Store) -> Result<Self, BadSetting> {
        let (transport, clock) = (Arc::new(Network::new(settings.ca_file.as_deref())?), Clock::system());
        let github =
            GitHub::new(&settings, Context { transport, store: store.clone(), clock: clock.clone() })?;
        Ok(Self::new(settings, github, store, clock))
    }

    /// Ticks for as long as it is polled. Dropping it at any point is safe.
    pub async fn run(&self) -> store::Result<!> {
        loop {
            let report = self.tick(&[]).await?;
            report.log();
            let due = self.next_due(&report);
            // Another process may ask for a backfill at any time.
            while self.clock.now() < due
                && self.store.read(|db| db.get::<Vec<Backfill>>(BACKFILLS))?.is_none()
            {
                self.clock.sleep_until(due.min(self.clock.after(Duration::from_secs(1)))).await;
            }
        }
    }

    /// When the tick after this one should start.
    pub fn next_due(&self, report: &Report) -> Timestamp {
        let interval = self.settings.poll_interval;
        let rest = if report.pending { interval.min(Duration::from_secs(60)) } else { interval };
        self.clock.after(rest).max(report.paused_until().unwrap_or_default())
    }

    /// Spends up to [`BUDGET`] requests on the selected repositories, or `only` on some of them.
    pub async fn tick(&self, only: &[RepoName]) -> store::Result<Report> {
        let mut report =
            Report { restarted: self.store.write(|db| self.begin_backfills(db))?, ..Report::default() };
        let mut sources = self.select(only, &mut report).await?;
        report.selected = sources.len();

        let saved = || self.store.read(|db| db.get(ROTATION)).map(Option::unwrap_or_default);
        let mut rotation: Rotation = if only.is_empty() { saved()? } else { Rotation::default() };
        rotation.owed.retain(|id| sources.iter().any(|source| source.id == *id));
        let new_round = rotation.owed.is_empty();
        rotation
            .owed
            .extend(sources.iter().filter(|it| new_round || it.stage == Stage::Backfilling).map(|it| it.id));
        let first = sources.partition_point(|source| source.key <= rotation.last);
        sources.rotate_left(first);

        for source in &sources {
            // An idle repository is never cut short, or a round of many would never end.
            if rotation.owed.is_empty()
                || report.requests + IDLE_TURN > BUDGET
                || report.paused_until().is_some()
            {
                break;
            }
            report.visited += 1;
            rotation.last.clone_from(&source.key);
            let outcome = Turn::take(self, source, &mut report).await;
            if matches!(outcome, Ok(false) | Err(Failure::Wait { .. })) {
                rotation.owed.insert(source.id);
            } else {
                rotation.owed.remove(&source.id);
            }
            if let Err(failure) = outcome {
                report.fail(&source.key, failure);
            }
        }
        let refused = report.failures.iter().any(|(_, failure)| failure.paused_until().is_some());
        report.pending |= report.waiting.is_some() || !rotation.owed.is_empty() && !refused;
        self.store.write(|db| {
            if only.is_empty() {
                db.put(ROTATION, &rotation)?;
            }
            LastTick::save(db, &report)?;
            self.end_backfill(db)
        })?;
        Ok(report)
    }

    fn sources(&self, db: &Db<'_>, only: &[RepoName]) -> store::Result<Vec<Source>> {
        Ok(db.sources()?.into_iter().filter(|source| source.is_among(&self.settings, only)).collect())
    }

    /// Takes the repositories of each backfill asked for back to the start, all at once.
    fn begin_backfills(&self, db: &Db<'_>) -> store::Result<usize> {
        let mut restarted = 0;
        for Backfill { repos, restart } in db.get::<Vec<Backfill>>(BACKFILLS)?.unwrap_or_default() {
            let sources = self.sources(db, &repos)?;
            let continues = !restart && sources.iter().any(|source| source.stage == Stage::Backfilling);
            for source in sources.iter().filter(|source| !continues || source.stage == Stage::Polling) {
                db.restart_source(source)?;
                if restart {
                    db.unbind_source(source.id)?;
                }
                restarted += 1;
            }
        }
        db.remove(BACKFILLS)?;
        Ok(restarted)
    }

    fn end_backfill(&self, db: &Db<'_>) -> store::Result<()> {
        let sources = self.sources(db, &[])?;
        if sources.iter().all(|source| source.stage != Stage::Backfilling) {
            for source in sources.iter().filter(|source| source.stage == Stage::Backfilled) {
                db.set_stage(source.id, Stage::Polling)?;
            }
        }
        Ok(())
    }

    /// The repositories to visit, by key. A name is looked up once, and an owner listed every time.
    async fn select(&self, only: &[RepoName], report: &mut Report) -> store::Result<Vec<Source>> {
        let known = self.store.read(|db| self.sources(db, only))?;
        let narrowed: Vec<_> = only.iter().cloned().map(RepoPattern::One).collect();
        let mut selected = BTreeSet::new();
        for pattern in if only.is_empty() { &self.settings.repos } else { &narrowed } {
            let mut name = None;
            if let RepoPattern::One(one) = pattern {
                if !self.settings.selects(one) {
                    continue;
                } else if let Some(source) = known.iter().find(|source| source.name.as_ref() == Some(one)) {
                    selected.insert(source.id);
                    continue;
                } else if report.requests >= BUDGET {
                    report.pending = true;
                    continue;
                }
                name = Some(one);
            }
            if report.paused_until().is_some() {
                continue;
            }
            report.requests += usize::from(name.is_some());
            match self.github.repositories_and_former_names(pattern, &self.settings.exclude_repos).await {
                Ok((mut found, former_names)) => self.store.write(|db| {
                    found.retain(|it| {
                        !self.settings.excludes(&it.full_name) && !former_names.contains_key(&it.id)
                    });
                    for repo in &found {
                        db.bind_source(repo.id, name.unwrap_or(&repo.full_name), &repo.full_name)?;
                        selected.insert(repo.id);
                    }
                    // One that its owner no longer lists must not keep a backfill open for ever.
                    let unlisted = known.iter().filter(|source| !selected.contains(&source.id));
                    unlisted
                        .filter(|source| source.name.as_ref().is_some_and(|name| pattern.matches(name)))
                        .try_for_each(|source| db.unbind_source(source.id))
                })?,
                Err(failure) => report.fail(pattern, failure),
            }
        }
        let mut sources = self.store.read(|db| self.sources(db, only))?;
        sources.retain(|source| selected.contains(&source.id));
        Ok(sources)
    }

    /// Fails with `Wait` while little is left of the hourly allowance.
    fn leave_allowance(&self) -> Result<(), Failure> {
        match self.github.client().usage().allowance {
            Some(left) if left.remaining <= left.limit / RESERVE && left.resets_at > self.clock.now() => {
                let reason = format!(
                    "the last {} of GitHub's {} requests an hour are left to the sync",
                    left.remaining, left.limit
                );
                Err(Failure::Wait { until: left.resets_at, reason })
            }
            _ => Ok(()),
        }
    }
}
