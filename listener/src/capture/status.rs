//! How capture stands, for `status`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Report, Stage};
use crate::count;
use crate::settings::RepoName;
use crate::store::{self, Db};

const LAST_TICK: &str = "capture.last_tick";

#[derive(Debug, Serialize)]
pub struct Status {
    pub rows: u64,
    /// The repositories whose history has not been read to its end.
    pub backfilling: Vec<RepoName>,
    #[serde(flatten)]
    pub last_tick: LastTick,
}

/// It holds no time, so that an idle tick writes nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LastTick {
    pub pending: bool,
    pub failures: Vec<String>,
}

impl LastTick {
    pub(super) fn save(db: &Db<'_>, report: &Report) -> store::Result<()> {
        let failures = report.failures.iter().map(|(repo, failure)| format!("{repo}: {failure}")).collect();
        db.put(LAST_TICK, &Self { pending: report.pending, failures })
    }
}

impl Status {
    /// `None` until capture has run on this state file.
    pub fn read(db: &Db<'_>) -> store::Result<Option<Self>> {
        let (sources, last_tick) = (db.sources()?, db.get(LAST_TICK)?);
        if sources.is_empty() && last_tick.is_none() {
            return Ok(None);
        }
        let backfilling = sources.into_iter().filter(|source| source.stage == Stage::Backfilling);
        let backfilling = backfilling.filter_map(|source| source.name).collect();
        Ok(Some(Self { rows: db.count_events()?, backfilling, last_tick: last_tick.unwrap_or_default() }))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; ", count(self.rows, "row"))?;
        match &self.backfilling[..] {
            [only] => write!(f, "the history of {only} is not complete yet"),
            [first, rest @ ..] => {
                write!(f, "the histories of {first} and {} more are not complete yet", rest.len())
            }
            [] if self.last_tick.pending || !self.last_tick.failures.is_empty() => {
                f.write_str("work remains")
            }
            [] => f.write_str("the last tick left nothing to read"),
        }
    }
}
