//! Jobs, through which a command hands work to whichever process runs the engine.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::links::record;
use super::{Db, Json, Result};

impl Db<'_> {
    /// Adds a job. With `join`, an unfinished job for the same task is used instead.
    pub fn submit_job(&self, task: &impl Serialize, join: bool) -> Result<i64> {
        let sql = "SELECT id FROM job WHERE task = ? AND outcome IS NULL AND ?";
        if let Some(id) = self.one(sql, (Json(task), join), |row| row.get(0))? {
            return Ok(id);
        }
        self.run("INSERT INTO job (task) VALUES (?)", [Json(task)])?;
        let id = self.0.last_insert_rowid();
        self.run("DELETE FROM job WHERE outcome IS NOT NULL AND id < ? - 100", [id])?;
        Ok(id)
    }

    pub fn unfinished_jobs<T: DeserializeOwned>(&self) -> Result<Vec<(i64, T)>> {
        self.all("SELECT task, id FROM job WHERE outcome IS NULL ORDER BY id", [], |row| {
            Ok((row.get(1)?, record(row)?))
        })
    }

    /// Marks a job as begun, and answers whether this is the first time.
    pub fn begin_job(&self, id: i64) -> Result<bool> {
        Ok(self.run("UPDATE job SET begun = 1 WHERE id = ? AND NOT begun", [id])? > 0)
    }

    pub fn withdraw_job_unless_begun(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM job WHERE id = ? AND NOT begun", [id]).map(drop)
    }

    /// The first outcome stands, since a job can be cancelled while it runs.
    pub fn finish_job(&self, id: i64, outcome: &impl Serialize) -> Result<()> {
        self.run("UPDATE job SET outcome = ? WHERE id = ? AND outcome IS NULL", (Json(outcome), id)).map(drop)
    }

    pub fn job_outcome<T: DeserializeOwned>(&self, id: i64) -> Result<Option<T>> {
        self.one("SELECT outcome FROM job WHERE id = ? AND outcome IS NOT NULL", [id], record)
    }
}
