//! Reads what has changed since the last look: the only way in with no bridge, and the net under one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::intake::Source;
use super::sleep_until;
use crate::api::Failure;
use crate::clock::later;
use crate::engine::{Engine, Mode, Patience};
use crate::locked;
use crate::model::{End, HomeId, RepoId};
use crate::side::{Cursor, Feed};
use crate::store::{Due, Tries};

pub const READING_THE_LOG: &str = "reading the tracker's log";

/// How often a side whose webhooks work is polled anyway. A log is not, so that an idle tracker can sleep.
const SAFETY_NET: Duration = Duration::from_secs(15 * 60);

/// How many repositories are polled at once.
const ABREAST: usize = 4;

/// What one poll covers: a repository, or with `None`, the log.
type Target = Option<RepoId>;

pub(super) fn cursor_key(end: End, target: Target, feed: Feed) -> String {
    format!("cursor:{end:?}:{}:{feed:?}", target.unwrap_or_default())
}

impl Engine {
    /// Asks for a poll at once, of one repository or of all.
    pub(crate) fn request_poll(&self, end: End, repo: Option<RepoId>) {
        locked(&self.waking.polls)[end].insert(repo);
        self.waking.poll_bells[end].notify_one();
    }

    fn targets(&self, end: End) -> Vec<Target> {
        if self.rules.traits[end].log {
            return vec![None];
        }
        self.catalog().synced().filter(|repo| repo.surveyed).map(|repo| Some(repo.id)).collect()
    }

    fn task(&self, end: End, target: Target) -> String {
        let name = target.and_then(|id| self.catalog().repos.get(&id).map(|repo| repo.name.clone()));
        name.map_or(READING_THE_LOG.into(), |name| format!("polling {name} on {end}"))
    }

    pub(crate) async fn keep_polling(&self, end: End) -> ! {
        let interval = self.settings.poll_interval;
        let mut polled = BTreeMap::<Target, Timestamp>::from([(None, self.clock.now())]);
        let mut failing = BTreeMap::<Target, (Tries, Timestamp)>::new();
        let mut tick = (self.mode() == Mode::Service).then(|| self.clock.now());
        loop {
            let now = self.clock.now();
            let asked = std::mem::take(&mut locked(&self.waking.polls)[end]);
            let ticked = tick.take_if(|tick| *tick <= now).is_some();
            let trust = locked(&self.waking.trust)[end].clone();
            let is_due = |target: &Target| {
                let last = polled.get(target);
                let routine = last.is_none_or(|last| match trust.holds(*target) {
                    true => target.is_some() && later(*last, SAFETY_NET) <= now,
                    false => *last < now,
                });
                let retry = failing.get(target).is_some_and(|(_, at)| *at <= now);
                ticked && routine || retry || asked.contains(&None) || asked.contains(target)
            };
            let targets: BTreeSet<Target> = self.targets(end).into_iter().collect();
            let due: Vec<Target> = targets.iter().copied().filter(is_due).collect();
            failing.retain(|target, _| targets.contains(target));

            let mut polls = stream::iter(due)
                .map(|it| async move { (it, self.poll(end, it).await) })
                .buffer_unordered(ABREAST);
            while let Some((target, outcome)) = polls.next().await {
                let task = self.task(end, target);
                match outcome {
                    Ok(()) => {
                        polled.insert(target, now);
                        failing.remove(&target);
                        self.report(&task, None);
                    }
                    Err(failure) => {
                        let (tries, at) = failing.entry(target).or_default();
                        *at = self.task_failed(&task, tries, &failure).0;
                    }
                }
            }
            if ticked {
                tick = Some(self.clock.after(interval));
            }
            tokio::select! {
                biased;
                () = self.waking.poll_bells[end].notified() => {}
                () = sleep_until(&self.clock, failing.values().map(|(_, at)| *at).chain(tick).min()) => {}
            }
        }
    }

    /// Polls a whole side for a job. One repository's failure is reported, and stops no other.
    pub(crate) async fn poll_all(&self, end: End) {
        stream::iter(self.targets(end))
            .for_each_concurrent(ABREAST, |target| self.poll_patiently(end, target))
            .await;
    }

    pub(super) async fn poll_patiently(&self, end: End, target: Target) {
        let task = self.task(end, target);
        if let Err(failure) = self.persist(&task, Patience::Brief, || self.poll(end, target)).await {
            tracing::error!("{task}: {failure}");
        }
    }

    pub(crate) async fn read_log(&self) -> Result<(), Failure> {
        self.read_log_since(self.moment()).await
    }

    /// Reads the log to its end, unless a read that began after `asked` has just done so.
    pub(crate) async fn read_log_since(&self, asked: Timestamp) -> Result<(), Failure> {
        let lock = locked(&self.waking.feeds).entry((End::Tracker, None)).or_default().clone();
        let _polling = lock.lock().await;
        if self.state().log_read_at < asked {
            let began = self.moment();
            self.drain(End::Tracker, None, Feed::Log, &HomeId::default()).await?;
            self.state().log_read_at = began;
            self.stirred.notify_one();
        }
        Ok(())
    }

    async fn poll(&self, end: End, target: Target) -> Result<(), Failure> {
        let Some(id) = target else { return self.read_log().await };
        let lock = locked(&self.waking.feeds).entry((end, target)).or_default().clone();
        let _polling = lock.lock().await;
        // Discovery reports a repository that cannot be read, and asks for a poll when it can again.
        let home = self
            .catalog()
            .repos
            .get(&id)
            .filter(|repo| repo.problem.is_none())
            .and_then(|repo| repo.home(end));
        let (mut outcome, readable) = (Ok(()), home.is_some());
        if let Some(home) = home.filter(|home| !home.is_pretended()) {
            for feed in Feed::polled(&self.rules.traits[end]) {
                outcome = self.drain(end, target, *feed, &home).await;
                if outcome.is_err() {
                    break;
                }
            }
        }
        // Where a side refuses outright, its entries go ahead, and are parked with the reason.
        if outcome.as_ref().err().is_none_or(Failure::is_refusal) {
            self.state().caught_up[end].insert(id);
            match readable && outcome.is_ok() {
                true => self.state().unpolled[end].remove(&id),
                false => self.state().unpolled[end].insert(id),
            };
            self.store.write_lazily(|db| db.release(id, Due::AfterPoll, self.clock.now()))?;
            self.stirred.notify_one();
        }
        outcome
    }

    /// Reads a feed to its end. The cursor moves in the same commit as each page's hints.
    async fn drain(&self, end: End, target: Target, feed: Feed, home: &HomeId) -> Result<(), Failure> {
        let key = cursor_key(end, target, feed);
        let mut cursor: Cursor = self.store.read(|db| db.get(&key))?.unwrap_or_default();
        loop {
            let mut page = self.timed(self.sides[end].page(feed, home, &cursor)).await?;
            let news = std::mem::take(&mut page.value.news);
            if !news.is_empty() || page.value.next != cursor {
                let due = if feed == Feed::Log { Due::At(page.answered) } else { Due::AfterPoll };
                self.store.write_lazily(|db| {
                    self.hear(db, end, page.with(news), Source::Poll(due))?;
                    db.put(&key, &page.value.next)
                })?;
            }
            if page.value.done {
                return Ok(());
            }
            cursor = page.value.next;
            if feed == Feed::Issues
                && let Some(repo) = target
                && self.leave_to_sweep(end, repo).await?
            {
                return Ok(());
            }
        }
    }
}
