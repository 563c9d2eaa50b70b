//! The capture log and its cursors.

use rusqlite::{Row, params};

use super::{Db, Json, Result};
use crate::capture::{Cursor, Event, Gap, Source, Stage, Version};
use crate::settings::RepoName;

fn source(row: &Row<'_>) -> rusqlite::Result<Source> {
    let (id, key, name, Json(stage)): (_, _, Option<String>, _) = row.try_into()?;
    Ok(Source { id, key, name: name.and_then(|name| name.parse().ok()), stage })
}

impl Db<'_> {
    /// Every repository that was ever captured.
    pub(crate) fn sources(&self) -> Result<Vec<Source>> {
        self.all("SELECT id, key, name, stage FROM capture_repo ORDER BY key", [], source)
    }

    /// Records that `name` selects the repository `id`. A new one starts with a backfill.
    pub(crate) fn bind_source(&self, id: u64, name: &RepoName, full_name: &RepoName) -> Result<()> {
        let name = name.to_string();
        self.run("UPDATE capture_repo SET name = NULL WHERE name = ?2 AND id <> ?1", (id, &name))?;
        // A repository that takes over a name must not add to its former holder's history.
        self.run(
            "INSERT INTO capture_repo
             VALUES (?1, iif(?3 IN (SELECT key FROM capture_repo), ?3 || '~' || ?1, ?3), ?2, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET name = ?2 WHERE name IS NOT ?2",
            (id, &name, full_name.key(), Json(Stage::Backfilling), Json(Cursor::default())),
        )
        .map(drop)
    }

    /// Lets the repository's name be looked up afresh.
    pub(crate) fn unbind_source(&self, id: u64) -> Result<()> {
        self.run("UPDATE capture_repo SET name = NULL WHERE id = ?", [id]).map(drop)
    }

    /// Forgets how far a repository was read. Its rows stay.
    pub(crate) fn restart_source(&self, source: &Source) -> Result<()> {
        self.run("DELETE FROM capture_seen WHERE repo = ?", [source.id])?;
        self.run("DELETE FROM github_gaps WHERE repo = ?", [&source.key])?;
        self.save_cursor(source.id, &Cursor::default())?;
        self.set_stage(source.id, Stage::Backfilling)
    }

    pub(crate) fn set_stage(&self, id: u64, stage: Stage) -> Result<()> {
        self.run("UPDATE capture_repo SET stage = ?2 WHERE id = ?1", (id, Json(stage))).map(drop)
    }

    pub(crate) fn cursor(&self, id: u64) -> Result<Cursor> {
        let sql = "SELECT cursor FROM capture_repo WHERE id = ?";
        Ok(self.one(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.unwrap_or_default())
    }

    pub(crate) fn save_cursor(&self, id: u64, cursor: &Cursor) -> Result<()> {
        self.run("UPDATE capture_repo SET cursor = ?2 WHERE id = ?1 AND cursor <> ?2", (id, Json(cursor)))
            .map(drop)
    }

    /// Remembers a version of an object, and answers whether it is news: later than the last one, or
    /// different within the same second.
    pub(crate) fn see(&self, repo: u64, object: &str, version: Version) -> Result<bool> {
        let sql = "INSERT INTO capture_seen VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET updated = ?3, digest = ?4
                   WHERE ?3 > updated OR (?3 = updated AND ?4 <> digest)";
        Ok(self.run(sql, (repo, object, version.updated, version.digest))? > 0)
    }

    pub(crate) fn has_seen(&self, repo: u64, object: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM capture_seen WHERE repo = ? AND object = ?";
        Ok(self.one(sql, (repo, object), |_| Ok(()))?.is_some())
    }

    pub(crate) fn append_event(&self, event: &Event) -> Result<()> {
        self.run(
            "INSERT INTO github_events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                event.id,
                event.kind,
                event.repo,
                event.actor_login,
                event.actor_type,
                event.number,
                event.sha,
                event.path,
                event.review_id,
                event.review_state,
                event.state,
                event.pr_number,
                event.created_at,
                event.payload,
            ],
        )
        .map(drop)
    }

    /// The log only grows, so its last number is its length.
    pub(crate) fn count_events(&self) -> Result<u64> {
        Ok(self
            .one("SELECT seq FROM github_events ORDER BY seq DESC LIMIT 1", [], |row| row.get(0))?
            .unwrap_or(0))
    }

    /// Up to `limit` rows of the log with their sequence numbers.
    pub(crate) fn events_after(&self, seq: u64, limit: usize) -> Result<Vec<(u64, Event)>> {
        self.all("SELECT * FROM github_events WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit), |row| {
            let event = Event {
                id: row.get(1)?,
                kind: row.get(2)?,
                repo: row.get(3)?,
                actor_login: row.get(4)?,
                actor_type: row.get(5)?,
                number: row.get(6)?,
                sha: row.get(7)?,
                path: row.get(8)?,
                review_id: row.get(9)?,
                review_state: row.get(10)?,
                state: row.get(11)?,
                pr_number: row.get(12)?,
                created_at: row.get(13)?,
                payload: row.get(14)?,
            };
            Ok((row.get(0)?, event))
        })
    }

    pub(crate) fn note_gap(&self, gap: &Gap) -> Result<()> {
        self.run("REPLACE INTO github_gaps VALUES (?, ?, ?)", (&gap.repo, &gap.subject, &gap.reason))
            .map(drop)
    }
}
