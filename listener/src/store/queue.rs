//! The durable queue: one entry for each issue that needs a look.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::links::{end, record, side};
use super::{Db, Json, Result};
use crate::model::{End, Hint, IssueId, Key, RepoId};

/// When an entry's turn comes. A listing's entries wait for its end, so that each has all its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    At(Timestamp),
    AfterPoll,
    AfterScan,
}

impl Due {
    fn micros(self) -> i64 {
        match self {
            Self::At(time) => time.as_microsecond(),
            Self::AfterPoll => i64::MAX - 1,
            Self::AfterScan => i64::MAX,
        }
    }
}

/// Entries take turns within a lane, so that neither a slow side nor a backfill holds up the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub background: bool,
    pub end: End,
}

#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub hint: Hint,
    pub revision: i64,
    pub setback: Setback,
}

/// A run of failures.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tries {
    pub count: u32,
    pub since: Option<Timestamp>,
}

/// How an entry's earlier tries went.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Setback {
    pub tries: Tries,
    /// The tracker remembers a refusal under its idempotency key, so each one calls for a new key.
    pub refusals: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    pub issue: String,
    pub reason: String,
}

impl Db<'_> {
    pub fn entry(&self, key: &Key) -> Result<Option<Entry>> {
        let sql = "SELECT hint, revision, setback FROM queue WHERE side = ? AND issue = ?";
        self.one(sql, (side(key.end), &key.id.0), |row| {
            let setback = row.get::<_, Option<Json<Setback>>>(2)?.map_or_default(|it| it.0);
            Ok(Entry { hint: record(row)?, revision: row.get(1)?, setback })
        })
    }

    pub fn is_queued(&self, key: &Key) -> Result<bool> {
        let sql = "SELECT 1 FROM queue WHERE side = ? AND issue = ?";
        Ok(self.one(sql, (side(key.end), &key.id.0), |_| Ok(()))?.is_some())
    }

    pub fn is_in_background(&self, key: &Key) -> Result<bool> {
        let sql = "SELECT 1 FROM queue WHERE side = ? AND issue = ? AND background AND parked IS NULL";
        Ok(self.one(sql, (side(key.end), &key.id.0), |_| Ok(()))?.is_some())
    }

    /// Adds a hint to an issue's entry. Only news brings a parked entry back.
    pub fn enqueue(&self, key: &Key, repo: RepoId, number: u64, hint: Hint, due: Due) -> Result<()> {
        let unread = hint.announced && hint.row.is_none();
        let (hint, news) = match self.entry(key)? {
            Some(mut entry) => {
                let news = entry.hint.merge(hint);
                (entry.hint, news)
            }
            None => (hint, true),
        };
        let sql = "INSERT INTO queue (side, issue, repo, background, due, number, unread, hint)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT DO UPDATE SET hint = ?8, repo = ?3, number = max(number, ?6), unread = ?7 AND (unread OR ?9),
                       revision = revision + ?9, background = background AND (?4 OR NOT ?9),
                       due = iif(?9, iif(parked IS NULL, min(due, ?5), ?5), due), parked = iif(?9, NULL, parked)";
        let background = due == Due::AfterScan;
        self.run(
            sql,
            (side(key.end), &key.id.0, repo.0, background, due.micros(), number, unread, Json(hint), news),
        )
        .map(drop)
    }

    /// Drops what a scan had gathered for an issue that turns out not to need it.
    pub fn unstage(&self, key: &Key) -> Result<()> {
        let sql = "DELETE FROM queue WHERE side = ? AND issue = ? AND due = ? AND setback IS NULL";
        self.run(sql, (side(key.end), &key.id.0, Due::AfterScan.micros())).map(drop)
    }

    /// Makes due what was waiting for the end of a listing.
    pub fn release(&self, repo: RepoId, waiting: Due, now: Timestamp) -> Result<usize> {
        self.run(
            "UPDATE queue SET due = ? WHERE due = ? AND repo = ?",
            (now.as_microsecond(), waiting.micros(), repo.0),
        )
    }

    /// The first entries of a lane that are due, in these repositories.
    pub fn due(
        &self,
        lane: Lane,
        repos: &BTreeSet<RepoId>,
        now: Timestamp,
        most: usize,
    ) -> Result<Vec<(Key, RepoId)>> {
        let sql = "SELECT issue, repo FROM queue INDEXED BY queue_in_order
                   WHERE side = ? AND background = ? AND due <= ? ORDER BY due, number";
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query((side(lane.end), lane.background, now.as_microsecond()))?;
        let mut due = Vec::new();
        while let Some(row) = rows.next()?.filter(|_| due.len() < most) {
            let repo = RepoId(row.get(1)?);
            if repos.contains(&repo) {
                due.push((Key { end: lane.end, id: IssueId(row.get(0)?) }, repo));
            }
        }
        Ok(due)
    }

    pub fn next_due(&self, after: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT due FROM queue WHERE due > ? ORDER BY due LIMIT 1";
        let due = self.one(sql, [after.as_microsecond()], |row| row.get(0))?;
        Ok(due.and_then(|due| Timestamp::from_microsecond(due).ok()))
    }

    /// The due entries that only a webhook has spoken of.
    pub fn unread(&self, now: Timestamp) -> Result<Vec<(Key, RepoId)>> {
        let sql =
            "SELECT side, issue, repo FROM queue INDEXED BY queue_unread WHERE unread AND due <= ? LIMIT 64";
        self.all(sql, [now.as_microsecond()], |row| {
            Ok((Key { end: end(row.get(0)?), id: IssueId(row.get(1)?) }, RepoId(row.get(2)?)))
        })
    }

    /// Holds those entries of a repository back until its next poll, which will bring their rows.
    pub fn await_poll(&self, on: End, repo: RepoId) -> Result<()> {
        let sql = "UPDATE queue INDEXED BY queue_unread SET unread = 0, due = ? WHERE unread AND side = ? AND repo = ?";
        self.run(sql, (Due::AfterPoll.micros(), side(on), repo.0)).map(drop)
    }

    /// Deletes an entry, unless a hint has arrived since `revision`.
    pub fn dequeue(&self, key: &Key, revision: i64) -> Result<()> {
        let sql = "DELETE FROM queue WHERE side = ? AND issue = ? AND revision = ?";
        self.run(sql, (side(key.end), &key.id.0, revision)).map(drop)
    }

    /// Puts an entry off, unless a hint has arrived since it was read.
    pub fn defer(&self, key: &Key, entry: (i64, Setback), due: Due, parked: Option<&Parked>) -> Result<()> {
        let sql = "UPDATE queue SET setback = ?4, unread = 0, name = coalesce(?6, name), due = iif(revision = ?3, ?5, due),
                       parked = iif(revision = ?3, ?7, NULL) WHERE side = ?1 AND issue = ?2";
        let (name, reason) = parked.map(|it| (it.issue.as_str(), it.reason.as_str())).unzip();
        self.run(sql, (side(key.end), &key.id.0, entry.0, Json(entry.1), due.micros(), name, reason))
            .map(drop)
    }

    /// Takes the rows out of an entry's hint, so that its next reconcile reads afresh.
    pub fn forget_rows(&self, key: &Key) -> Result<()> {
        let Some(Entry { mut hint, .. }) = self.entry(key)? else { return Ok(()) };
        hint.forget_rows();
        let sql = "UPDATE queue SET hint = ? WHERE side = ? AND issue = ?";
        self.run(sql, (Json(hint), side(key.end), &key.id.0)).map(drop)
    }

    /// Makes a backfill's entries like a sweep's, which leave older issues alone.
    pub fn want_nothing_listed(&self) -> Result<()> {
        let sql =
            "UPDATE queue SET hint = json_remove(hint, '$.wanted') WHERE background AND hint ->> 'wanted'";
        self.run(sql, []).map(drop)
    }

    /// Gives all parked work a fresh start now.
    pub fn unpark(&self, now: Timestamp) -> Result<usize> {
        let sql = "UPDATE queue SET due = ?, parked = NULL, setback = json_set(setback, '$.tries.count', 0, '$.tries.since', NULL)
                   WHERE parked IS NOT NULL";
        self.run(sql, [now.as_microsecond()])
    }

    pub fn parked(&self) -> Result<Vec<Parked>> {
        let sql =
            "SELECT DISTINCT name, parked FROM queue WHERE parked IS NOT NULL ORDER BY repo, number, name";
        self.all(sql, [], |row| Ok(Parked { issue: row.get(0)?, reason: row.get(1)? }))
    }

    /// How many of a side's entries came from a listing of everything, and are not parked.
    pub fn count_listed(&self, on: End) -> Result<u64> {
        let sql = "SELECT (SELECT count(*) FROM queue WHERE side = ?1 AND background = 1)
                        - (SELECT count(*) FROM queue INDEXED BY queue_parked
                           WHERE parked IS NOT NULL AND side = ?1 AND background = 1)";
        Ok(self.one(sql, [side(on)], |row| row.get(0))?.unwrap_or(0))
    }

    /// Whether any of these repositories has an entry that is neither parked nor waiting for a listing.
    pub fn has_work(&self, repos: &BTreeSet<RepoId>) -> Result<bool> {
        let sql = "SELECT 1 FROM queue WHERE due < ? AND parked IS NULL AND repo IN (SELECT value FROM json_each(?))";
        Ok(self.one(sql, (Due::AfterPoll.micros(), Json(repos)), |_| Ok(()))?.is_some())
    }
}
