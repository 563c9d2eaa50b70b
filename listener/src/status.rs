//! How the sync stands, for `status` and `/metrics`. It is all read from the state file, so that a command
//! beside the service sees what the service does.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Allowance;
use crate::clock::between;
use crate::engine::{Backlog, Engine, Mode, Pauses, Problems, Task, Waiting};
use crate::locked;
use crate::model::{Both, End, Repo, Standing};
use crate::settings::RepoName;
use crate::store::{self, Db, QueueSize};
use crate::wake::Scan;

/// How often the engine looks whether it has something new to publish.
const GLANCE: Duration = Duration::from_millis(500);

/// What only the process that runs the engine knows. It stays in the state file after that has stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Live {
    /// Otherwise it is a command, such as `sync`.
    pub service: bool,
    pub started_at: Timestamp,
    /// Both sides have accepted the credentials.
    pub signed_in: bool,
    #[serde(flatten)]
    pub sides: Both<Connection>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub changes: Changes,
    pub bridge_connected: bool,
    /// The repositories where a change has turned up that no webhook announced.
    pub silent: Vec<RepoName>,
    pub allowance: Option<Allowance>,
    /// Why the side gets no request at present.
    pub blocked: Option<String>,
}

/// How a side's changes are noticed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Changes {
    Webhooks,
    PollingNoBridge,
    PollingDisconnected,
    PollingNoWebhookYet,
    PollingMissedWebhook,
}

impl Live {
    const KEY: &str = "engine.live";

    pub fn stored(db: &Db<'_>) -> store::Result<Option<Self>> {
        db.get(Self::KEY)
    }
}

impl Engine {
    pub(crate) fn connection(&self, end: End) -> Connection {
        let (trust, client) = (locked(&self.waking.trust)[end].clone(), self.sides[end].client());
        let changes = match trust.since {
            _ if trust.holds(None) => Changes::Webhooks,
            _ if self.settings.bridge.is_none() => Changes::PollingNoBridge,
            _ if !trust.connected => Changes::PollingDisconnected,
            None => Changes::PollingNoWebhookYet,
            Some(_) => Changes::PollingMissedWebhook,
        };
        let catalog = self.catalog();
        Connection {
            changes,
            bridge_connected: trust.connected,
            silent: trust.silent.iter().filter_map(|id| Some(catalog.repos.get(id)?.name.clone())).collect(),
            allowance: client.usage().allowance,
            blocked: client.ready().err().map(|failure| failure.to_string()),
        }
    }

    /// Saves [`Live`], unless nothing has changed.
    pub(crate) fn publish(&self) {
        let (service, signed_in) = (self.mode() == Mode::Service, *self.prepared.borrow());
        let sides = Both::from_fn(|end| self.connection(end));
        let mut live = Live { service, started_at: self.started_at, signed_in, sides };
        let stored = self.store.read(Live::stored).unwrap_or_default();
        for (end, stored) in End::BOTH.into_iter().filter_map(|end| Some((end, stored.as_ref()?))) {
            // Each answer puts the time of renewal a little differently, which is no news.
            let (new, old) = (&mut live.sides[end].allowance, stored.sides[end].allowance);
            if new.is_none_or(|new| old.is_some_and(|old| old.remaining == new.remaining)) {
                *new = old;
            }
        }
        if stored.as_ref() != Some(&live) {
            self.log_failure(self.store.write_lazily(|db| db.put(Live::KEY, &live)));
        }
    }

    pub(crate) async fn keep_publishing(&self) -> ! {
        loop {
            self.publish();
            tokio::time::sleep(GLANCE).await;
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Status {
    /// The process that runs the engine, or that last did.
    pub engine: Option<Live>,
    pub paused: Option<String>,
    pub waiting: Option<Waiting>,
    /// Present from when a backfill is asked for until it ends.
    pub backfill: Option<Backlog>,
    pub queue: QueueSize,
    /// How long the oldest change has waited.
    pub lag_seconds: u64,
    pub repos: Vec<RepoStatus>,
    pub problems: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
pub struct RepoStatus {
    pub name: RepoName,
    pub project: Option<String>,
    pub pairs: u64,
    /// Issues that are left alone for being older than the sync.
    pub older: u64,
    /// The other issues with no partner, counted by reason.
    pub left_alone: BTreeMap<String, u64>,
    /// How many issues and comments a listing that is under way has read.
    pub listed: Option<u64>,
    pub paused: Option<String>,
}

impl Status {
    pub fn read(db: &Db<'_>, now: Timestamp) -> store::Result<Self> {
        let (pauses, queue, catalog) = (Pauses::stored(db)?, db.queue_size()?, db.catalog()?);
        let selected = catalog.repos.values().filter(|repo| repo.selected);
        let mut repos: Vec<_> =
            selected.map(|repo| RepoStatus::read(db, repo, &pauses)).collect::<Result<_, _>>()?;
        repos.sort_by(|a, b| a.name.cmp(&b.name));
        let (backlog, jobs) = (Backlog::stored(db, now)?, db.unfinished_jobs::<Task>()?);
        Ok(Self {
            engine: Live::stored(db)?,
            paused: pauses.everything,
            waiting: backlog.waiting.clone(),
            backfill: jobs.iter().any(|(_, task)| matches!(task, Task::Backfill { .. })).then_some(backlog),
            queue,
            lag_seconds: queue.oldest.map_or_default(|oldest| between(oldest, now).as_secs()),
            repos,
            problems: db.get::<Problems>(Problems::KEY)?.unwrap_or_default().0,
        })
    }
}

impl RepoStatus {
    fn read(db: &Db<'_>, repo: &Repo, pauses: &Pauses) -> store::Result<Self> {
        let (mut pairs, mut older, mut left_alone) = (0, 0, BTreeMap::new());
        for (standing, count) in db.tally(repo.id)? {
            match standing {
                None => pairs = count,
                Some(Standing::Older) => older = count,
                Some(Standing::Copying) => {}
                Some(standing) => _ = left_alone.insert(standing.to_string(), count),
            }
        }
        Ok(Self {
            name: repo.name.clone(),
            project: repo.project.as_ref().map(|project| project.name.clone()),
            pairs,
            older,
            left_alone,
            listed: Scan::stored(db, repo.id)?.map(|scan| scan.rows),
            paused: pauses.repos.get(&repo.id).cloned(),
        })
    }
}
