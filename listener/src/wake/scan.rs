//! Lists whole repositories, a page at a time and resumably: to meet one, to sweep it, or to backfill it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::intake::Source;
use super::poll::cursor_key;
use super::{Listing, sleep_until};
use crate::api::Failure;
use crate::engine::{Engine, Mode};
use crate::locked;
use crate::model::{Both, End, Hint, IssueId, Key, Print, Read, Repo, RepoId};
use crate::side::{Cursor, Feed, News, Page};
use crate::store::{self, Db, Due, Tries};

/// A sweep of more rows than this would hold fresh changes up for too long.
const SHORT_SWEEP: u64 = 4000;

/// The listings that a repository is owed. Their entries wait in the queue until the last has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The first is under way.
    pub listings: Vec<Listing>,
    cursor: Cursor,
    /// Each side's time when its first page was read.
    began: Both<Option<Timestamp>>,
    /// How many issues and comments have been listed.
    pub rows: u64,
}

impl Scan {
    fn key(repo: RepoId) -> String {
        format!("scan:{repo}")
    }

    pub fn stored(db: &Db<'_>, repo: RepoId) -> store::Result<Option<Self>> {
        db.get(&Self::key(repo))
    }

    /// The listings themselves go on, since a survey or a sweep may share them.
    pub fn want_nothing(db: &Db<'_>, repo: RepoId) -> store::Result<()> {
        let Some(mut scan) = Self::stored(db, repo)? else { return Ok(()) };
        scan.listings.iter_mut().for_each(|listing| listing.wanted.clear());
        db.put(&Self::key(repo), &scan)
    }

    fn add(&mut self, listing: Listing) {
        let begun = usize::from(self.cursor != Cursor::Start);
        match self.listings[begun..].iter_mut().find(|it| (it.end, it.feed) == (listing.end, listing.feed)) {
            Some(owed) => owed.wanted.extend(listing.wanted),
            None => self.listings.push(listing),
        }
        // The tracker's claims say which of GitHub's issues are linked, so they come first.
        self.listings[begun..].sort_by_key(|it| (it.end == End::GitHub, it.feed));
    }
}

/// What is kept in memory of a scan.
#[derive(Default)]
pub(super) struct Progress {
    tries: Tries,
    due: Timestamp,
    /// It has been failing long enough that no job waits for it.
    stuck: bool,
    /// The issues that the listing under way has shown, if it began in this process.
    listed: Option<BTreeSet<Print>>,
}

impl Engine {
    pub(crate) fn request_scan(
        &self,
        db: &Db<'_>,
        repo: RepoId,
        listings: Vec<Listing>,
    ) -> store::Result<()> {
        let mut scan = Scan::stored(db, repo)?;
        for listing in listings {
            scan.get_or_insert_default().add(listing);
        }
        if let Some(scan) = scan {
            db.put(&Scan::key(repo), &scan)?;
            let mut scans = locked(&self.waking.scans);
            let progress = scans.entry(repo).or_default();
            (progress.tries, progress.due, progress.stuck) = Default::default();
            self.waking.scan_bell.notify_one();
        }
        Ok(())
    }

    /// Asks for every issue on both sides to be compared with its snapshot.
    pub(crate) fn request_sweep(&self, db: &Db<'_>) -> store::Result<()> {
        self.catalog()
            .synced()
            .try_for_each(|repo| self.request_scan(db, repo.id, End::BOTH.map(Listing::issues).into()))
    }

    /// Carries on with a repository's scan, or begins its survey: the first listing of both sides.
    pub(super) fn resume_scan(&self, db: &Db<'_>, repo: &Repo) -> store::Result<()> {
        if locked(&self.waking.scans).contains_key(&repo.id) {
            return Ok(());
        }
        let mut listings = Vec::new();
        if !repo.surveyed && Scan::stored(db, repo.id)?.is_none() {
            for end in End::BOTH {
                let labels = Feed::polled(&self.rules.traits[end]).contains(&Feed::Labels);
                listings.extend(
                    labels.then(|| Listing::new(end, Feed::Labels)).into_iter().chain([Listing::issues(end)]),
                );
            }
        }
        self.request_scan(db, repo.id, listings)
    }

    /// A survey has found an earlier sync's traces, so the comments' links must be restored too.
    pub(super) fn begin_rebuild(&self, db: &Db<'_>, repo: &Repo) -> store::Result<()> {
        tracing::info!(repo = %repo.name, "found copies from an earlier sync; restoring their links");
        self.update_repo(db, repo.id, |repo| repo.rebuilt = true)?;
        let comments =
            End::BOTH.into_iter().filter_map(|end| Listing::comments(end, &self.rules.traits[end]));
        self.request_scan(db, repo.id, comments.collect())
    }

    /// Lets a short sweep stand in for a repository's first poll, whose many pages it would list anyway.
    /// Answers whether it did.
    pub(super) async fn leave_to_sweep(&self, end: End, repo: RepoId) -> store::Result<bool> {
        let (mut progress, mut waited) = (self.progress.subscribe(), false);
        while !self.state().caught_up[end].contains(&repo) {
            let scan = self.store.read(|db| Scan::stored(db, repo))?.unwrap_or_default();
            if !scan.listings.iter().any(|it| (it.end, it.feed) == (end, Feed::Issues)) {
                return Ok(waited);
            } else if scan.rows > SHORT_SWEEP
                || locked(&self.waking.scans).get(&repo).is_none_or(|it| it.stuck)
            {
                break;
            }
            waited = progress.changed().await.is_ok();
        }
        Ok(false)
    }

    /// Whether a listing or a discovery that can make headway is still to come.
    pub(crate) fn is_listing(&self) -> bool {
        let scanning = locked(&self.waking.scans).values().any(|progress| !progress.stuck);
        scanning || self.is_discovering()
    }

    pub(crate) async fn keep_scanning(&self) -> ! {
        loop {
            let catalog = self.catalog();
            let next = {
                let mut scans = locked(&self.waking.scans);
                // Discovery resumes the scan of a repository that comes back.
                scans.retain(|id, _| {
                    catalog.repos.get(id).is_some_and(|repo| repo.is_synced() && repo.problem.is_none())
                });
                scans.iter().map(|(id, progress)| (progress.due, *id)).min()
            };
            self.progress.send_replace(());
            match next.filter(|(due, _)| *due <= self.clock.now()) {
                Some((_, id)) => self.take_turn(&catalog.repos[&id]).await,
                None => tokio::select! {
                    biased;
                    () = self.waking.scan_bell.notified() => {}
                    () = sleep_until(&self.clock, next.map(|(due, _)| due)) => {}
                },
            }
        }
    }

    /// Reads one page, so that a large repository holds up no other.
    async fn take_turn(&self, repo: &Repo) {
        let (task, outcome) = (format!("listing {}", repo.name), self.scan_page(repo).await);
        let mut tries = locked(&self.waking.scans).get(&repo.id).map_or_default(|it| it.tries);
        let (due, stuck) = match outcome {
            Ok(()) => {
                self.report(&task, None);
                tries = Tries::default();
                (self.clock.now(), false)
            }
            Err(failure) => self.task_failed(&task, &mut tries, &failure),
        };
        locked(&self.waking.scans)
            .entry(repo.id)
            .and_modify(|it| (it.tries, it.due, it.stuck) = (tries, due, stuck));
    }

    async fn scan_page(&self, repo: &Repo) -> Result<(), Failure> {
        let before = self.store.read(|db| Scan::stored(db, repo.id))?.unwrap_or_default();
        let Some(&Listing { end, feed, .. }) = before.listings.first() else {
            return self.end_scan(repo, &before).await;
        };
        let home = repo.home(end).unwrap_or_default();
        let page = match home.is_pretended() {
            true => {
                self.timed(async {
                    Ok(Page { news: Vec::new(), next: Cursor::Start, date: self.clock.now(), done: true })
                })
                .await?
            }
            false => self.timed(self.sides[end].page(feed, &home, &before.cursor)).await?,
        };
        Ok(self.store.write_lazily(|db| {
            // Another listing may have been put first while the page was on its way.
            let scan = Scan::stored(db, repo.id)?.unwrap_or_default();
            match scan.listings.first().filter(|first| (first.end, first.feed) == (end, feed)).cloned() {
                Some(listing) => self.take_page(db, repo, scan, &listing, page),
                None => Ok(()),
            }
        })?)
    }

    fn take_page(
        &self,
        db: &Db<'_>,
        repo: &Repo,
        mut scan: Scan,
        listing: &Listing,
        mut page: Read<Page>,
    ) -> store::Result<()> {
        let (end, news) = (listing.end, std::mem::take(&mut page.value.news));
        let Page { next, date, done, .. } = &page.value;
        let listed = {
            let mut scans = locked(&self.waking.scans);
            let listed = &mut scans.entry(repo.id).or_default().listed;
            if scan.cursor == Cursor::Start {
                *listed = (listing.feed == Feed::Issues && repo.surveyed).then(BTreeSet::new);
            }
            let ids = news.iter().filter_map(|news| {
                if let News::Issue(heard) = news { Some(Print::of([&heard.id.0])) } else { None }
            });
            if let Some(listed) = listed {
                listed.extend(ids);
            }
            listed.take_if(|_| *done)
        };
        scan.rows += news.len() as u64;
        scan.began[end].get_or_insert(*date);
        scan.cursor = next.clone();
        if *done {
            scan.listings.remove(0);
            scan.cursor = Cursor::Start;
            if !repo.surveyed {
                db.put(&cursor_key(end, Some(repo.id), listing.feed), next)?;
            }
        }
        // Saved first, since what is heard may add to it.
        db.put(&Scan::key(repo.id), &scan)?;
        self.hear(db, end, page.with(news), Source::Scan(&listing.wanted))?;

        // A deleted or transferred issue just stops being listed.
        let mut vanished = Vec::new();
        if let Some(listed) = listed {
            db.each_linked(repo.id, end, |id| {
                vanished.extend((!listed.contains(&Print::of([id]))).then(|| IssueId(id.into())))
            })?;
        }
        vanished.into_iter().try_for_each(|id| {
            db.enqueue(&Key { end, id }, repo.id, 0, Hint::look(page.answered), Due::AfterScan)
        })
    }

    async fn end_scan(&self, repo: &Repo, scan: &Scan) -> Result<(), Failure> {
        let rebuilt = !repo.surveyed && repo.rebuilt && self.mode() != Mode::DryRun;
        let older = self.store.write_lazily(|db| {
            if Scan::stored(db, repo.id)?.is_some_and(|scan| !scan.listings.is_empty()) {
                return Ok(None);
            }
            db.remove(&Scan::key(repo.id))?;
            db.release(repo.id, Due::AfterScan, self.clock.now())?;
            if repo.surveyed {
                return Ok(Some(0));
            }
            // Polls take over from where the survey began.
            for end in End::BOTH {
                let key = cursor_key(end, Some(repo.id), Feed::Comments);
                if let (None, Some(began)) = (db.get::<Cursor>(&key)?, scan.began[end]) {
                    db.put(&key, &Cursor::Since(began))?;
                }
            }
            self.update_repo(db, repo.id, |repo| repo.surveyed = true)?;
            db.count_older(repo.id).map(Some)
        })?;
        if let Some(older) = older.filter(|older| *older > 0) {
            tracing::info!(repo = %repo.name, older, "issues older than the sync are left alone until they change; a backfill copies them");
        }
        if older.is_some() && rebuilt {
            self.outwait_the_last_sync(repo).await;
        } else if older.is_some() && !repo.surveyed {
            End::BOTH.into_iter().for_each(|end| _ = self.state().caught_up[end].insert(repo.id));
        }
        if self.store.read(|db| Scan::stored(db, repo.id))?.is_none() {
            locked(&self.waking.scans).remove(&repo.id);
        }
        self.stirred.notify_one();
        Ok(())
    }

    /// The sync whose state file was lost may have had writes under way, of which there is now no record.
    async fn outwait_the_last_sync(&self, repo: &Repo) {
        self.state().outwaiting.insert(repo.id);
        let waits = self.outwait_earlier_writes("an earlier sync made copies here").await;
        for end in [End::Tracker, End::GitHub] {
            if waits {
                self.poll_patiently(end, (!self.rules.traits[end].log).then_some(repo.id)).await;
            } else {
                self.state().caught_up[end].insert(repo.id);
            }
        }
        self.state().outwaiting.remove(&repo.id);
    }
}
