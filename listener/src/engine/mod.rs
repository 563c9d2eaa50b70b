//! Works the queue: takes an entry, asks the planner, reads or writes as told, and asks again.
//!
//! The engine polls its own futures and spawns nothing, so dropping [`Engine::run`] is a crash, and a run
//! on a paused clock replays exactly.

mod backlog;
mod jobs;
mod locks;
mod pauses;
mod pretend;
mod problems;
mod read;
mod repair;
mod retry;
mod schedule;
mod tally;
mod work;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context as _;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

pub use self::backlog::Backlog;
pub use self::jobs::{Report, Task, cancel_backfills};
pub use self::pauses::Pauses;
pub use self::pretend::{Forecast, Pretended};
pub use self::problems::{Problems, Waiting};
pub use self::repair::{Repair, Target};
pub(crate) use self::retry::Patience;
pub(crate) use self::schedule::WORKERS;
pub use self::tally::Tally;
use crate::api::github::GitHub;
use crate::api::{Context, Failure, Transport};
use crate::clock::{Clock, later};
use crate::locked;
use crate::model::{Both, Catalog, End, HomeId, Read, Repo, RepoId};
use crate::plan::Rules;
use crate::settings::Settings;
use crate::side::github::GitHubSide;
use crate::side::{self, Side, Tracker};
use crate::store::{self, Db, Store};
use crate::wake::Waking;

/// Set while an engine runs. Finding it at the start means a crash, or a backup taken while running.
const RUNNING: &str = "engine.running";
pub(crate) const EPOCH: &str = "tracker.epoch";

/// What an engine is started for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Polls, sweeps and works until stopped.
    Service,
    /// Does the jobs that commands have asked for.
    Jobs,
    /// The same, and leaves any write to GitHub in the queue.
    Import,
    /// The same, and only pretends to write. Give it a copy of the store.
    DryRun,
}

/// The sync. One process at a time may run it on a state file: see [`Store::try_lock`].
pub struct Engine {
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) rules: Arc<Rules>,
    pub(crate) github: GitHub,
    pub(crate) tracker: Arc<dyn Tracker>,
    pub(crate) sides: Both<Arc<dyn Side>>,
    pub(crate) started_at: Timestamp,
    pub(crate) waking: Waking,
    /// There may be an entry to start.
    pub(crate) stirred: Notify,
    /// Raised whenever work ends, for whoever waits for it to.
    pub(crate) progress: watch::Sender<()>,
    pub(crate) prepared: watch::Sender<bool>,
    jobs_submitted: Notify,
    pub(crate) locks: locks::Locks,
    visibility: Mutex<BTreeMap<(End, HomeId), read::Visibility>>,
    state: Mutex<State>,
}

/// What the engine keeps in memory only.
pub(crate) struct State {
    pub mode: Mode,
    pub catalog: Arc<Catalog>,
    pub epoch: u32,
    pub log_read_at: Timestamp,
    /// The repositories whose changes on each end have been caught up with since the start.
    pub caught_up: Both<BTreeSet<RepoId>>,
    /// The rebuilt repositories in which an earlier sync's writes may still land.
    pub outwaiting: BTreeSet<RepoId>,
    /// Those whose latest poll was refused. The rows in their entries may be of any age.
    pub unpolled: Both<BTreeSet<RepoId>>,
    pub problems: Problems,
    pub counts: Counts,
    /// When the scheduler last went round.
    pub heartbeat: Timestamp,
    pretended: Vec<Pretended>,
    /// The issues that those writes concern.
    pretended_for: BTreeSet<String>,
    last_moment: Timestamp,
}

/// What this process has done.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub to: Both<Tally>,
    /// Values that were put into a note.
    pub conflicts: u64,
}

impl Engine {
    pub fn new(
        settings: impl Into<Arc<Settings>>,
        store: Store,
        transport: Arc<dyn Transport>,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let settings: Arc<Settings> = settings.into();
        let context = Context { transport, store: store.clone(), clock: clock.clone() };
        let github = GitHub::new(&settings, context.clone())?;
        let tracker = side::tracker(&settings, context)?;
        let github_side = GitHubSide::new(github.clone(), &store, clock.clone(), tracker.traits().tag)?;
        let sides: Both<Arc<dyn Side>> = Both { github: Arc::new(github_side), tracker: tracker.clone() };
        let (catalog, epoch) = store.read(|db| Ok((db.catalog()?, db.get(EPOCH)?.unwrap_or(0))))?;
        End::BOTH.into_iter().for_each(|end| sides[end].learn(&catalog));
        let started_at = clock.now();
        let state = State {
            mode: Mode::Service,
            catalog: Arc::new(catalog),
            epoch,
            log_read_at: Timestamp::MIN,
            caught_up: Both::default(),
            outwaiting: BTreeSet::new(),
            unpolled: Both::default(),
            problems: Problems::default(),
            counts: Counts::default(),
            heartbeat: started_at,
            pretended: Vec::new(),
            pretended_for: BTreeSet::new(),
            last_moment: started_at,
        };
        Ok(Self {
            rules: Arc::new(Rules::new(&settings, Both::from_fn(|end| sides[end].traits()))),
            settings,
            store,
            clock,
            github,
            tracker,
            sides,
            started_at,
            waking: Waking::default(),
            stirred: Notify::new(),
            progress: watch::Sender::new(()),
            prepared: watch::Sender::new(false),
            jobs_submitted: Notify::new(),
            locks: locks::Locks::default(),
            visibility: Mutex::default(),
            state: Mutex::new(state),
        })
    }

    /// Polls, sweeps and works until `shutdown`, then lets the writes under way finish.
    pub async fn run(&self, shutdown: CancellationToken) -> anyhow::Result<()> {
        self.run_as(Mode::Service, shutdown).await
    }

    pub async fn run_as(&self, mode: Mode, shutdown: CancellationToken) -> anyhow::Result<()> {
        self.state().mode = mode;
        let crashed = self.store.write(|db| {
            let crashed = db.get::<bool>(RUNNING)?.is_some();
            db.put(RUNNING, &true)?;
            db.remove(Problems::KEY)?;
            db.remove(Waiting::KEY)?;
            Ok(crashed && mode != Mode::DryRun)
        })?;
        let outcome = tokio::select! {
            biased;
            () = self.work(&shutdown) => Ok(()),
            Err(error) = self.wake(crashed) => Err(error),
        };
        // A wait that was cut short is left to the next start.
        let had_to_wait = crashed || !self.state().outwaiting.is_empty();
        if !had_to_wait || self.clock.now() >= later(self.started_at, self.settings.settle) {
            self.store.write(|db| db.remove(RUNNING))?;
        }
        outcome
    }

    /// Waits until what was under way before the start has landed, and answers whether that took any time.
    pub(crate) async fn outwait_earlier_writes(&self, cause: &str) -> bool {
        let until = later(self.started_at, self.settings.settle);
        let waits = self.clock.now() < until;
        if waits {
            let reason = format!("{cause}; its writes get SYNC_SETTLE to show");
            tracing::info!("{reason}");
            self.log_failure(self.store.write_lazily(|db| db.put(Waiting::KEY, &Waiting { until, reason })));
        }
        self.clock.sleep_until(until).await;
        waits
    }

    /// Keeps the queue filled. It fails only at the start, when trying again would not help.
    async fn wake(&self, crashed: bool) -> anyhow::Result<!> {
        if crashed {
            // A store that was put back from a backup has no record of the writes that may still land.
            self.outwait_earlier_writes("the last run was cut short, or this is a backup").await;
        }
        self.prepare().await?;
        self.prepared.send_replace(true);
        tokio::select! {
            biased;
            never = self.do_jobs() => never,
            never = self.keep_discovering() => never,
            never = self.keep_polling(End::Tracker) => never,
            never = self.keep_polling(End::GitHub) => never,
            never = self.keep_scanning() => never,
        }
    }

    async fn prepare(&self) -> anyhow::Result<()> {
        let patience = if self.mode() == Mode::Service { Patience::Endless } else { Patience::Brief };
        for end in End::BOTH {
            // A credential that has never worked is a mistake in the settings. One that used to may work again.
            let first_time = self.sides[end].accounts().is_empty() && patience == Patience::Endless;
            let patience = if first_time { Patience::UnlessRefused } else { patience };
            let task = format!("signing in to {end}");
            let account = self.persist(&task, patience, || self.sides[end].sign_in()).await.context(task)?;
            tracing::info!(account, "signed in to {end}");
        }
        self.persist(crate::wake::DISCOVERY, patience, || self.discover(true))
            .await
            .context(crate::wake::DISCOVERY)?;
        if self.rules.traits.tracker.log {
            self.persist(crate::wake::READING_THE_LOG, patience, || self.read_log()).await?;
        }
        Ok(())
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.state().mode
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.state().catalog.clone()
    }

    /// The time, and always later than the last answer, so that "read after" is never a tie.
    pub(crate) fn moment(&self) -> Timestamp {
        let mut state = self.state();
        state.last_moment = self.clock.now().max(later(state.last_moment, Duration::from_nanos(1)));
        state.last_moment
    }

    /// Makes a request, noting when.
    pub(crate) async fn timed<T>(
        &self,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Read<T>, Failure> {
        let asked = self.moment();
        let value = request.await?;
        Ok(Read { value, asked, answered: self.moment() })
    }

    /// Changes what is known of a repository, in the store and in memory.
    pub(crate) fn update_repo(
        &self,
        db: &Db<'_>,
        id: RepoId,
        change: impl FnOnce(&mut Repo),
    ) -> store::Result<()> {
        let Some(mut repo) = self.catalog().repos.get(&id).cloned() else { return Ok(()) };
        change(&mut repo);
        self.save_repo(db, repo)
    }

    pub(crate) fn save_repo(&self, db: &Db<'_>, repo: Repo) -> store::Result<()> {
        let known = self.catalog().repos.get(&repo.id).map(|known| (known == &repo, known.name == repo.name));
        db.save_repo(&repo)?;
        if known.is_none_or(|(same, _)| !same) {
            Arc::make_mut(&mut self.state().catalog).repos.insert(repo.id, repo);
            self.stirred.notify_one();
        }
        if known.is_none_or(|(_, same_name)| !same_name) {
            End::BOTH.into_iter().for_each(|end| self.sides[end].learn(&self.catalog()));
        }
        Ok(())
    }
}
