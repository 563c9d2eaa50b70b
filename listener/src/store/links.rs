//! Repositories, links, singles and claims.

use jiff::Timestamp;

use super::{Db, Json, Result};
use crate::model::{
    Catalog, CommentId, CommentLink, CommentLinks, CommentSighting, End, IssueId, Key, Link, Print, Repo,
    RepoId, Single,
};

/// How many of the latest writes are kept.
const ACTIONS: i64 = 20_000;

pub(super) fn side(end: End) -> bool {
    end == End::Tracker
}

pub(super) fn end(side: bool) -> End {
    if side { End::Tracker } else { End::GitHub }
}

pub(super) fn record<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>) -> rusqlite::Result<T> {
    Ok(row.get::<_, Json<T>>(0)?.0)
}

impl Db<'_> {
    pub fn catalog(&self) -> Result<Catalog> {
        let repos: Vec<Repo> = self.all("SELECT record FROM repo", [], record)?;
        Ok(Catalog { repos: repos.into_iter().map(|repo| (repo.id, repo)).collect() })
    }

    pub fn save_repo(&self, repo: &Repo) -> Result<()> {
        let sql = "INSERT INTO repo VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2 WHERE record <> ?2";
        self.run(sql, (repo.id.0, Json(repo))).map(drop)
    }

    pub fn link(&self, key: &Key) -> Result<Option<Link>> {
        let sql = match key.end {
            End::GitHub => "SELECT record FROM link WHERE github = ?",
            End::Tracker => "SELECT record FROM link WHERE tracker = ?",
        };
        self.one(sql, [&key.id.0], record)
    }

    /// The link of the issue that text on `from` means by `#7` or `WID-7`.
    pub fn link_by_reference(&self, from: End, repo: RepoId, reference: &str) -> Result<Option<Link>> {
        match (from, reference.strip_prefix('#').and_then(|number| number.parse().ok())) {
            (End::GitHub, Some(number)) => self.link(&Key { end: from, id: IssueId::numbered(repo, number) }),
            (End::GitHub, None) => Ok(None),
            (End::Tracker, _) => self.one(
                "SELECT record FROM link WHERE repo = ? AND reference = ?",
                (repo.0, reference),
                record,
            ),
        }
    }

    /// A few links in other repositories whose GitHub issue has this author and time of creation.
    /// Those with this title come first.
    pub fn links_born(&self, birth: Print, outside: RepoId, title: &str) -> Result<Vec<Link>> {
        // Each half has an index, where a sort would parse every record of that second.
        let sql = "SELECT record FROM link WHERE birth = ?1 AND repo <> ?2
                       AND json_extract(record, '$.members.github.snapshot.title') = ?3
                   UNION ALL
                   SELECT record FROM link WHERE birth = ?1 AND (repo < ?2 OR repo > ?2)
                       AND json_extract(record, '$.members.github.snapshot.title') <> ?3
                   LIMIT 3";
        self.all(sql, (birth.0.cast_signed(), outside.0, title), record)
    }

    /// Calls `each` with the id on `end` of every linked issue of a repository.
    pub fn each_linked(&self, repo: RepoId, end: End, mut each: impl FnMut(&str)) -> Result<()> {
        let sql = "SELECT iif(?, tracker, github) FROM link WHERE repo = ?";
        self.all(sql, (side(end), repo.0), |row| {
            each(row.get_ref(0)?.as_str()?);
            Ok(())
        })
        .map(drop)
    }

    /// Saves a link. A `new` one replaces whatever was remembered of its issues apart.
    pub fn save_link(&self, link: &Link, new: bool) -> Result<()> {
        let (github, tracker) = (&link.members.github, &link.members.tracker);
        let sql = "INSERT INTO link VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT (tracker) DO UPDATE SET github = ?2, repo = ?3, reference = ?4, record = ?6";
        let birth = link.birth.0.cast_signed();
        self.run(sql, (&tracker.id.0, &github.id.0, link.repo.0, tracker.reference(), birth, Json(link)))?;
        for key in End::BOTH.map(|end| link.key(end)).iter().filter(|_| new) {
            self.save_single(key, None)?;
            self.save_claim(key, None)?;
        }
        Ok(())
    }

    pub fn delete_link(&self, link: &Link) -> Result<()> {
        self.run("DELETE FROM link WHERE tracker = ?", [&link.members.tracker.id.0]).map(drop)
    }

    pub fn comment_links(&self, link: &Link) -> Result<CommentLinks> {
        let sql = "SELECT record, side, original FROM comment_link WHERE tracker_issue = ?";
        let links = self.all(sql, [&link.members.tracker.id.0], |row| {
            Ok((end(row.get(1)?), CommentId(row.get(2)?), record(row)?))
        })?;
        Ok(links.into_iter().collect())
    }

    pub fn save_comment_link(
        &self,
        link: &Link,
        on: End,
        original: &CommentId,
        comment: Option<&CommentLink>,
    ) -> Result<()> {
        let (issue, on, original) = (&link.members.tracker.id.0, side(on), &original.0);
        match comment {
            Some(comment) => {
                let copy = comment.copy.id().map(|id| id.0.as_str());
                self.run(
                    "REPLACE INTO comment_link VALUES (?, ?, ?, ?, ?)",
                    (issue, on, original, copy, Json(comment)),
                )
            }
            None => self.run(
                "DELETE FROM comment_link WHERE (tracker_issue, side, original) = (?, ?, ?)",
                (issue, on, original),
            ),
        }
        .map(drop)
    }

    /// Whether a sighting of a comment on `on` tells nothing new.
    pub fn covers_comment(
        &self,
        link: &Link,
        on: End,
        id: &CommentId,
        sighting: &CommentSighting,
    ) -> Result<bool> {
        let key = (&link.members.tracker.id.0, side(on), &id.0);
        let sql = "SELECT record, 0 FROM comment_link WHERE (tracker_issue, side, original) = (?1, ?2, ?3) UNION ALL
                   SELECT record, 1 FROM comment_link INDEXED BY comment_link_by_copy
                   WHERE (tracker_issue, copy) = (?1, ?3) AND side <> ?2";
        let found: Option<(CommentLink, bool)> = self.one(sql, key, |row| Ok((record(row)?, row.get(1)?)))?;
        Ok(found.is_some_and(
            |(link, is_copy)| if is_copy { link.covers_copy(sighting) } else { link.covers(sighting) },
        ))
    }

    /// Whether a comment written on `on` has stayed there.
    pub fn keeps_comments(&self, link: &Link, on: End) -> Result<bool> {
        let sql = "SELECT 1 FROM comment_link WHERE tracker_issue = ? AND side = ? AND copy IS NULL";
        Ok(self.one(sql, (&link.members.tracker.id.0, side(on)), |_| Ok(()))?.is_some())
    }

    pub fn single(&self, key: &Key) -> Result<Option<Single>> {
        self.one("SELECT record FROM single WHERE side = ? AND issue = ?", (side(key.end), &key.id.0), record)
    }

    pub fn save_single(&self, key: &Key, single: Option<&Single>) -> Result<()> {
        let (on, issue) = (side(key.end), &key.id.0);
        // `REPLACE` would skip the trigger that keeps the tally.
        self.run("DELETE FROM single WHERE side = ? AND issue = ?", (on, issue))?;
        if let Some(single) = single {
            self.run("INSERT INTO single VALUES (?, ?, ?, ?)", (on, issue, single.repo.0, Json(single)))?;
        }
        Ok(())
    }

    /// How many of a repository's issues are left alone for being older than the sync.
    pub fn count_older(&self, repo: RepoId) -> Result<u64> {
        let sql = "SELECT issues FROM tally WHERE repo = ? AND standing = json_quote('older')";
        Ok(self.one(sql, [repo.0], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn save_claim(&self, claimant: &Key, claimed: Option<&IssueId>) -> Result<()> {
        let (on, issue) = (side(claimant.end), &claimant.id.0);
        match claimed {
            Some(claimed) => self.run("REPLACE INTO claim VALUES (?, ?, ?)", (on, issue, &claimed.0)),
            None => self.run("DELETE FROM claim WHERE side = ? AND issue = ?", (on, issue)),
        }
        .map(drop)
    }

    /// The issue that this one was seen to claim.
    pub fn claimed_by(&self, claimant: &Key) -> Result<Option<Key>> {
        let sql = "SELECT claimed FROM claim WHERE side = ? AND issue = ?";
        self.one(sql, (side(claimant.end), &claimant.id.0), |row| {
            Ok(Key { end: claimant.end.other(), id: IssueId(row.get(0)?) })
        })
    }

    pub fn claimants(&self, of: &Key) -> Result<Vec<Key>> {
        let sql = "SELECT issue FROM claim INDEXED BY claim_by_claimed WHERE claimed = ? AND side <> ? ORDER BY issue";
        self.all(sql, (&of.id.0, side(of.end)), |row| {
            Ok(Key { end: of.end.other(), id: IssueId(row.get(0)?) })
        })
    }

    /// Notes a write that was made for the pair or the single that `issue` is.
    pub fn record_action(&self, issue: &IssueId, at: Timestamp, what: &str) -> Result<()> {
        self.run(
            "INSERT INTO action (issue, at, what) VALUES (?, ?, ?)",
            (&issue.0, at.as_microsecond(), what),
        )?;
        self.run("DELETE FROM action WHERE id <= last_insert_rowid() - ?", [ACTIONS]).map(drop)
    }
}
