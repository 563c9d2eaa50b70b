//! One repository's turn: its issues, pull requests, commits and comments, in that order.
//!
//! Reads overlap freely, because an object is appended only if its [`Version`] is news. Rows and the
//! cursor that moved past them share a transaction, so a crash neither repeats nor loses a row.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use super::details::{Detail, PATIENCE, Subject, is_lost};
use super::event::{Commit, Event, Item, Version};
use super::{BUDGET, Capture, Gap, Report, Source};
use crate::api::github::GitHub;
use crate::api::pager::{Listed, OVERLAP, PAGE_SIZE, Walk};
use crate::api::{Failure, Request};
use crate::clock::earlier;
use crate::store::{self, Db};

/// How far a repository has been read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    phase: Phase,
    /// How many turns in a row this phase's listing has failed.
    failures: u8,
    issues: Walk,
    pulls: Pulls,
    commits: Commits,
    comments: Walk,
    /// Owed for the last page read, and sent before the next.
    pub(super) details: Vec<Detail>,
    /// Those that keep failing. Each gets one more try a turn.
    pub(super) set_aside: Vec<Detail>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Phase {
    #[default]
    Start,
    Issues,
    Pulls,
    Commits,
    Comments,
    Finished,
}

/// Pull requests have no `since`, so they are read newest first. An edit can then only repeat an item.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Pulls {
    /// Everything last updated before this has been read.
    floor: Option<Timestamp>,
    etag: Option<String>,
    /// The next page of an unfinished pass, and the floor once it is finished.
    pass: Option<(Url, Option<Timestamp>)>,
}

/// Commits are found by ancestry, since a merge brings in commits of any date.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Commits {
    etag: Option<String>,
    next: Option<Url>,
    /// Parents of captured commits that are not captured themselves.
    wanted: BTreeSet<String>,
}

pub(super) struct Turn<'a> {
    capture: &'a Capture,
    pub github: &'a GitHub,
    pub source: &'a Source,
    pub cursor: Cursor,
    pub report: &'a mut Report,
}

/// The log, inside the transaction of one page.
pub(super) struct Log<'a> {
    db: &'a Db<'a>,
    source: &'a Source,
    added: Report,
}

impl Log<'_> {
    /// Appends the row if this version is news, and says so.
    pub fn append(&mut self, event: &Event, version: Version) -> store::Result<bool> {
        let news = self.db.see(self.source.id, &event.id, version)?;
        if news {
            self.db.append_event(event)?;
            self.added.rows += 1;
        }
        Ok(news)
    }

    pub fn gap(&mut self, subject: String, reason: String) -> store::Result<()> {
        let gap = Gap { repo: self.source.key.clone(), subject, reason };
        self.db.note_gap(&gap)?;
        self.added.gaps.push(gap);
        Ok(())
    }

    pub fn fail(&mut self, failure: &Failure) {
        self.added.fail(&self.source.key, failure.clone());
    }

    fn has_seen(&self, object: &str) -> store::Result<bool> {
        self.db.has_seen(self.source.id, object)
    }
}

/// The key under which a number is remembered as a pull request's.
fn pull_number(number: u64) -> String {
    format!("pull:{number}")
}

impl<'a> Turn<'a> {
    /// Reads until the repository is up to date (true) or the budget is spent (false).
    pub async fn take(
        capture: &'a Capture,
        source: &'a Source,
        report: &'a mut Report,
    ) -> Result<bool, Failure> {
        let cursor = capture.store.read(|db| db.cursor(source.id))?;
        let mut turn = Self { capture, github: &capture.github, source, cursor, report };
        while turn.cursor.phase != Phase::Finished {
            if !turn.may_send() {
                turn.commit(|_, _| Ok(()))?;
                return capture.leave_allowance().map(|()| false);
            }
            turn.step().await?;
        }
        turn.cursor.phase = Phase::Start;
        capture.store.write(|db| {
            db.save_cursor(source.id, &turn.cursor)?;
            source.finish(db)
        })?;
        Ok(true)
    }

    async fn step(&mut self) -> Result<(), Failure> {
        if !self.cursor.details.is_empty() {
            return self.read_details().await;
        }
        let (outcome, following) = match self.cursor.phase {
            Phase::Start | Phase::Finished => {
                self.cursor.details = std::mem::take(&mut self.cursor.set_aside);
                (Ok(true), Phase::Issues)
            }
            Phase::Issues => (self.read_issues().await, Phase::Pulls),
            Phase::Pulls => (self.read_pulls().await, Phase::Commits),
            Phase::Commits => (self.read_commits().await, Phase::Comments),
            Phase::Comments => (self.read_comments().await, Phase::Finished),
        };
        match outcome {
            Ok(false) => {
                self.cursor.failures = 0;
                return Ok(());
            }
            // Issues are turned off, or there is no commit yet.
            Ok(true) | Err(Failure::Gone { .. } | Failure::Refused { status: 409, .. }) => {}
            // A token may be allowed one listing and not another.
            Err(refusal @ Failure::Refused { .. }) => self.report.fail(&self.source.key, refusal),
            Err(failure @ Failure::Retry { .. }) => {
                // If it was the commit that failed, the cursor in memory is ahead of the log.
                let saved = self.capture.store.read(|db| db.cursor(self.source.id))?;
                self.cursor =
                    Cursor { phase: self.cursor.phase, failures: self.cursor.failures + 1, ..saved };
                if self.cursor.failures < PATIENCE {
                    self.commit(|_, _| Ok(()))?;
                    return Err(failure);
                }
                self.report.fail(&self.source.key, failure);
            }
            // Pull requests are turned off.
            Err(Failure::NotFound { .. }) if self.cursor.phase == Phase::Pulls => {
                self.confirm_access().await?
            }
            Err(failure) => return Err(failure),
        }
        (self.cursor.phase, self.cursor.failures) = (following, 0);
        Ok(())
    }

    pub fn may_send(&self) -> bool {
        self.report.requests < BUDGET && self.capture.leave_allowance().is_ok()
    }

    pub fn request(&self, path: &'static str) -> Request {
        let owner = self.source.name.as_ref().map_or_default(|name| name.owner());
        Request::repo_by_id(self.source.id, owner).path(path)
    }

    /// A listing to be sent at once, and so charged to the budget.
    fn listing(&mut self, path: &'static str) -> Request {
        self.report.requests += 1;
        self.request(path)
    }

    /// Lost access answers 404 too, and must not pass for a hundred missing objects.
    pub async fn confirm_access(&mut self) -> Result<(), Failure> {
        self.github.send(self.listing("")).await.map(drop)
    }

    pub fn commit<T>(
        &mut self,
        work: impl FnOnce(&mut Log<'_>, &mut Cursor) -> store::Result<T>,
    ) -> Result<T, Failure> {
        let (answer, added) = self.capture.store.write(|db| {
            let mut log = Log { db, source: self.source, added: Report::default() };
            let answer = work(&mut log, &mut self.cursor)?;
            db.save_cursor(self.source.id, &self.cursor)?;
            Ok((answer, log.added))
        })?;
        self.report.absorb(added);
        Ok(answer)
    }

    /// This and its siblings read one page, and answer whether it ended their phase.
    async fn read_issues(&mut self) -> Result<bool, Failure> {
        let listing = self.listing("issues").query("state", "all");
        let page = self.cursor.issues.next::<Item>(self.github, &listing).await?;
        if !page.items.is_empty() {
            self.commit(|log, _| {
                for item in page.items.iter().filter(|item| item.number > 0) {
                    if item.pull_request.is_some() {
                        log.db.see(log.source.id, &pull_number(item.number), Version::default())?;
                    } else {
                        let event = item.issue(&log.source.key);
                        log.append(&event, Version::of(item.updated_at(), &event))?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(page.done)
    }

    async fn read_comments(&mut self) -> Result<bool, Failure> {
        let listing = self.listing("issues/comments");
        let page = self.cursor.comments.next::<Item>(self.github, &listing).await?;
        if !page.items.is_empty() {
            self.commit(|log, _| {
                for item in &page.items {
                    let Some(subject) = item.subject() else { continue };
                    let event = item.comment(&log.source.key, subject, log.has_seen(&pull_number(subject))?);
                    log.append(&event, Version::of(item.updated_at(), &event))?;
                }
                Ok(())
            })?;
        }
        Ok(page.done)
    }

    async fn read_pulls(&mut self) -> Result<bool, Failure> {
        let listing = self.listing("pulls").query("state", "all").query("sort", "updated");
        let listing = listing.query("direction", "desc").query("per_page", PAGE_SIZE);
        let request = match &self.cursor.pulls.pass {
            Some((next, _)) => self.github.resume(listing, Some(next)),
            None => listing.if_none_match(self.cursor.pulls.etag.as_deref()),
        };
        let reply = self.github.send(request).await?;
        if reply.not_modified() {
            return Ok(true);
        }
        let (items, next) = (reply.json::<Vec<Item>>()?, reply.next()?);
        self.commit(|log, cursor| {
            for item in items.iter().filter(|item| item.number > 0) {
                let (event, number) = (item.pull(&log.source.key), item.number);
                log.db.see(log.source.id, &pull_number(number), Version::default())?;
                if log.append(&event, Version::of(item.updated_at(), (&event, item.tips())))? {
                    let pushed = log.db.see(
                        log.source.id,
                        &format!("tips:{number}"),
                        Version::undated(item.tips()),
                    )?;
                    let code = [Subject::PullFiles(number), Subject::PullCommits(number)];
                    let owed = code.into_iter().filter(|_| pushed).chain([Subject::PullReviews(number)]);
                    cursor.details.extend(owed.map(|subject| Detail::new(subject, &event)));
                }
            }
            let pulls = &mut cursor.pulls;
            let floor = pulls.pass.take().map(|(_, floor)| floor).unwrap_or_else(|| {
                pulls.etag = reply.etag().map(String::from);
                items.first().map(|newest| newest.updated_at().min(earlier(reply.date(), OVERLAP)))
            });
            pulls.pass =
                next.filter(|_| items.last().map(Item::updated_at) >= pulls.floor).map(|next| (next, floor));
            if pulls.pass.is_none() {
                pulls.floor = pulls.floor.max(floor);
            }
            Ok(pulls.pass.is_none())
        })
    }

    async fn read_commits(&mut self) -> Result<bool, Failure> {
        let listing = self.listing("commits").query("per_page", PAGE_SIZE);
        let Commits { etag, next, wanted } = &self.cursor.commits;
        let from = wanted.first().filter(|_| next.is_none()).cloned();
        let from_head = next.is_none() && from.is_none();
        let request = match &from {
            Some(sha) => listing.query("sha", sha),
            None if from_head => listing.if_none_match(etag.as_deref()),
            None => self.github.resume(listing, next.as_ref()),
        };
        let (commits, next, etag, lost) = match self.github.send(request).await {
            Ok(reply) if reply.not_modified() => return Ok(true),
            Ok(reply) => (reply.json::<Vec<Commit>>()?, reply.next()?, reply.etag().map(String::from), None),
            Err(failure) if !from_head && is_lost(&failure) => {
                self.confirm_access().await?;
                (Vec::new(), None, None, Some(failure))
            }
            Err(failure) => return Err(failure),
        };
        self.commit(|log, cursor| {
            let mut ends_on_news = false;
            for commit in &commits {
                let Some(event) = commit.event(&log.source.key, None) else { continue };
                // A commit never changes, though the account that GitHub links to it may.
                ends_on_news = log.append(&event, Version::default())?;
                cursor.commits.wanted.remove(&commit.sha);
                if ends_on_news {
                    cursor
                        .details
                        .push(Detail::new(Subject::CommitFiles(commit.sha.to_ascii_lowercase()), &event));
                    for parent in &commit.parents {
                        if !log.has_seen(&Commit::id(&parent.sha))? {
                            cursor.commits.wanted.insert(parent.sha.clone());
                        }
                    }
                }
            }
            if let Some(sha) = from {
                cursor.commits.wanted.remove(&sha);
                lost.map(|failure| log.gap(format!("history before {sha}"), failure.to_string()))
                    .transpose()?;
            } else if from_head {
                cursor.commits.etag = etag;
            }
            cursor.commits.next = next.filter(|_| ends_on_news);
            Ok(cursor.commits.next.is_none() && cursor.commits.wanted.is_empty())
        })
    }
}
