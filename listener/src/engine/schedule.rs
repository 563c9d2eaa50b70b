//! Starts the entries that are due: different pairs at once, and one pair never twice at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::work::{Stop, Work};
use super::{Engine, Pauses};
use crate::model::{End, RepoId};
use crate::store::{self, Lane};

const LANES: [Lane; 4] = [
    Lane { background: false, end: End::GitHub },
    Lane { background: false, end: End::Tracker },
    Lane { background: true, end: End::GitHub },
    Lane { background: true, end: End::Tracker },
];

pub const WORKERS: usize = 16;

/// With this many issues of one repository to read, a poll takes fewer requests.
const CROWD: usize = 5;

/// How often to look whether a command has changed the state file.
const GLANCE: Duration = Duration::from_millis(250);

/// How long the writes under way get to finish, once asked to stop.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default, Clone, Copy)]
struct Traffic {
    running: usize,
    /// A backfill waits out a rate limit as a whole, and so keeps its order.
    closed_until: Option<Timestamp>,
}

impl Engine {
    pub(super) async fn work(&self, shutdown: &CancellationToken) {
        let (mut running, mut traffic) = (FuturesUnordered::new(), BTreeMap::<Lane, Traffic>::new());
        let mut outside = self.store.outside_writes().unwrap_or_default();
        while !shutdown.is_cancelled() {
            let now = self.clock.now();
            let started = self.start_due(&mut traffic, now, |lane, work| {
                running.push(async move { (lane, work.run(shutdown).await) });
            });
            let next = match self.log_failure(started) {
                Some(next) => next,
                None => Some(self.clock.after(Duration::from_secs(1))),
            };
            tokio::select! {
                biased;
                () = shutdown.cancelled() => {}
                Some(first) = running.next() => {
                    let others = std::iter::from_fn(|| running.next().now_or_never().flatten());
                    for (lane, closed_until) in [first].into_iter().chain(others) {
                        let lane = traffic.entry(lane).or_default();
                        (lane.running, lane.closed_until) = (lane.running - 1, lane.closed_until.max(closed_until));
                    }
                    self.progress.send_replace(());
                    // Work that needs no request never waits, and would starve the probes and the bridge.
                    tokio::task::yield_now().await;
                }
                () = self.stirred.notified() => {}
                () = self.clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {}
                () = self.outside_write(&mut outside), if outside.is_some() => {
                    self.jobs_submitted.notify_one();
                    self.progress.send_replace(());
                }
            }
        }
        _ = tokio::time::timeout(GRACE, running.count()).await;
    }

    async fn outside_write(&self, last: &mut Option<i64>) {
        loop {
            self.state().heartbeat = self.clock.now();
            match self.store.outside_writes() {
                Ok(now) if now != *last => return *last = now,
                _ => tokio::time::sleep(GLANCE).await,
            }
        }
    }

    /// The repositories whose entries may run. Nothing is created before earlier copies have been heard of.
    pub(super) fn open_repos(&self, pauses: &Pauses) -> BTreeSet<RepoId> {
        let state = self.state();
        let caught_up = |end: End, id| match self.rules.traits[end].log {
            true => state.log_read_at > Timestamp::MIN,
            false => state.caught_up[end].contains(id),
        };
        let surveyed = state.catalog.synced().filter(|repo| repo.surveyed && pauses.of(repo.id).is_none());
        surveyed
            .filter(|repo| !state.outwaiting.contains(&repo.id))
            .filter(|repo| End::BOTH.into_iter().all(|end| caught_up(end, &repo.id)))
            .map(|repo| repo.id)
            .collect()
    }

    /// Opens as much due work as there is room for, and answers when more will be due.
    fn start_due<'a>(
        &'a self,
        traffic: &mut BTreeMap<Lane, Traffic>,
        now: Timestamp,
        mut start: impl FnMut(Lane, Work<'a>),
    ) -> store::Result<Option<Timestamp>> {
        self.state().heartbeat = now;
        let repos = self.open_repos(&self.store.read(Pauses::stored)?);
        if repos.is_empty() {
            return Ok(None);
        }
        self.list_crowds(&repos, now)?;
        self.store.read(|db| {
            for lane in LANES {
                let (traffic, room) = (traffic.entry(lane).or_default(), self.workers(lane));
                traffic.closed_until.take_if(|until| *until <= now);
                if traffic.running >= room || traffic.closed_until.is_some() {
                    continue;
                }
                for (key, repo) in db.due(lane, &repos, now, 2 * WORKERS + room)? {
                    if traffic.running < room && !self.locks.is_held(&key) {
                        match Work::open(self, db, key, repo, lane.background) {
                            Ok(work) => start(lane, work),
                            Err(Stop::Store(error)) => return Err(error),
                            Err(_) => continue,
                        }
                        traffic.running += 1;
                    }
                }
            }
            Ok(traffic.values().filter_map(|lane| lane.closed_until).chain(db.next_due(now)?).min())
        })
    }

    /// The tracker's changes mostly wait for GitHub's pace, where more workers would only hold older reads.
    fn workers(&self, lane: Lane) -> usize {
        match (lane.end, lane.background) {
            _ if self.settings.write_interval.is_zero() => WORKERS,
            (End::GitHub, _) => WORKERS,
            (End::Tracker, false) => 4,
            (End::Tracker, true) => 2,
        }
    }

    /// Turns many webhooks about one repository into one listing.
    fn list_crowds(&self, repos: &BTreeSet<RepoId>, now: Timestamp) -> store::Result<()> {
        let mut crowds = BTreeMap::<(End, RepoId), usize>::new();
        for (key, repo) in self.store.read(|db| db.unread(now))? {
            if repos.contains(&repo) && !self.locks.is_held(&key) {
                *crowds.entry((key.end, repo)).or_default() += 1;
            }
        }
        for ((end, repo), _) in crowds.into_iter().filter(|(_, count)| *count >= CROWD) {
            self.store.write_lazily(|db| db.await_poll(end, repo))?;
            self.request_poll(end, Some(repo));
        }
        Ok(())
    }
}
