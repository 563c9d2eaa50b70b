//! What a tick did, for a person or a log.

use std::fmt;

use super::BUDGET;
use crate::api::Failure;
use crate::count;

#[derive(Debug, Default)]
pub struct Report {
    pub selected: usize,
    pub visited: usize,
    pub rows: usize,
    pub requests: usize,
    /// Repositories that a backfill took back to the start.
    pub restarted: usize,
    /// The budget or a rate limit left work. A failure alone does not count.
    pub pending: bool,
    /// The rate limit that ended the tick.
    pub waiting: Option<Failure>,
    /// Each with the repository or pattern that it befell.
    pub failures: Vec<(String, Failure)>,
    pub gaps: Vec<Gap>,
}

/// Something that GitHub would not list in full.
#[derive(Debug)]
pub struct Gap {
    pub repo: String,
    pub subject: String,
    pub reason: String,
}

impl Report {
    pub(super) fn fail(&mut self, repo: impl ToString, failure: Failure) {
        match failure {
            Failure::Wait { .. } => self.waiting = Some(failure),
            _ => self.failures.push((repo.to_string(), failure)),
        }
    }

    pub(super) fn absorb(&mut self, page: Self) {
        self.rows += page.rows;
        self.failures.extend(page.failures);
        self.gaps.extend(page.gaps);
    }

    /// When GitHub can next be asked anything, if it is paused.
    pub(super) fn paused_until(&self) -> Option<jiff::Timestamp> {
        self.failures
            .iter()
            .map(|(_, failure)| failure)
            .chain(&self.waiting)
            .filter_map(Failure::paused_until)
            .max()
    }

    pub(super) fn log(&self) {
        let Self { rows, requests, restarted, pending, .. } = *self;
        if rows > 0 || restarted > 0 || pending {
            tracing::info!(rows, requests, restarted, pending, "captured");
        }
        if let Some(waiting) = &self.waiting {
            tracing::info!(%waiting, "capture is waiting");
        }
        for (repo, failure) in &self.failures {
            tracing::warn!(repo, %failure, "capture failed, and will try again");
        }
        for Gap { repo, subject, reason } in &self.gaps {
            tracing::warn!(repo, subject, reason, "not captured in full");
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, visited, selected, requests, restarted, .. } = self;
        let (rows, requests) = (count(*rows, "row"), count(*requests, "request"));
        let repositories = |count| if count == 1 { "repository" } else { "repositories" };
        write!(f, "Captured {rows} from {visited} of {selected} {} in {requests}", repositories(*selected))?;
        match self.failures.len() {
            0 => f.write_str(".")?,
            failures => write!(f, ", with {}.", count(failures, "failure"))?,
        }
        if *restarted > 0 {
            write!(
                f,
                "\nThis backfill appends the history of {restarted} {} again, by design: github_events is a \
                 log of observations. The github_current view and the graph show each object once.",
                repositories(*restarted)
            )?;
        }
        for Gap { repo, subject, reason } in &self.gaps {
            write!(f, "\n{repo}: {subject} not captured in full: {reason}")?;
        }
        for (repo, failure) in &self.failures {
            write!(f, "\n{repo}: capture failed: {failure}")?;
        }
        match &self.waiting {
            Some(waiting) => write!(f, "\nWork remains: {waiting}.")?,
            None if self.pending => write!(f, "\nWork remains: a tick spends at most {BUDGET} requests.")?,
            None => return Ok(()),
        }
        f.write_str(" `github-sync sync` or the service goes on from here.")
    }
}
