//! How long to wait before trying again, and when to call it a problem.

use std::time::Duration;

use backoff::ExponentialBackoff;
use backoff::backoff::Backoff;
use jiff::Timestamp;

use super::Engine;
use crate::api::Failure;
use crate::clock::later;
use crate::store::Tries;

/// How long a passing fault is tried again before the work is parked and a command gives up on it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Until it has lasted long enough to be a problem.
    Brief,
    UnlessRefused,
    Endless,
}

impl Tries {
    /// Counts a failure. Answers when to try again, and whether it has gone on long enough to report.
    pub fn failed(&mut self, failure: &Failure, now: Timestamp) -> (Timestamp, bool) {
        if let Some(until) = failure.paused_until() {
            return (until, matches!(failure, Failure::Unauthorized { .. }));
        } else if !matches!(failure, Failure::Retry { .. }) {
            return (self.stuck(now), true);
        }
        let next = self.next(Duration::from_millis(250), Duration::from_secs(300), now);
        (next, self.count > 1 && next > later(*self.since.get_or_insert(now), PATIENCE))
    }

    /// Counts a failure that only a change is likely to cure, and answers when to try again regardless.
    pub fn stuck(&mut self, now: Timestamp) -> Timestamp {
        self.next(Duration::from_secs(30), Duration::from_secs(3600), now)
    }

    fn next(&mut self, first: Duration, longest: Duration, now: Timestamp) -> Timestamp {
        // No jitter: one process has nobody to fall into step with, and a simulation must replay.
        let mut delays = ExponentialBackoff {
            current_interval: first,
            multiplier: 2.0,
            max_interval: longest,
            randomization_factor: 0.0,
            max_elapsed_time: None,
            ..ExponentialBackoff::default()
        };
        self.since.get_or_insert(now);
        self.count = self.count.saturating_add(1);
        later(now, (0..self.count.min(16)).filter_map(|_| delays.next_backoff()).last().unwrap_or(longest))
    }
}

impl Engine {
    /// Counts a background task's failure and reports it when due. Answers as [`Tries::failed`] does.
    pub(crate) fn task_failed(&self, task: &str, tries: &mut Tries, failure: &Failure) -> (Timestamp, bool) {
        let (next, lasting) = tries.failed(failure, self.clock.now());
        self.note_wait(failure);
        if lasting {
            self.report(task, Some(failure.to_string()));
        } else {
            tracing::debug!("{task}: {failure}");
        }
        (next, lasting)
    }

    /// Tries something until it works or `patience` runs out, which is then the caller's to tell. A rate limit
    /// is always waited for.
    pub(crate) async fn persist<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        task: &str,
        patience: Patience,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let mut tries = Tries::default();
        loop {
            let failure = match attempt().await {
                Ok(value) => {
                    self.report(task, None);
                    return Ok(value);
                }
                Err(failure) => failure,
            };
            let (_, lasting) = tries.clone().failed(&failure, self.clock.now());
            let refused = !matches!(failure, Failure::Retry { .. });
            if lasting && (patience == Patience::Brief || patience == Patience::UnlessRefused && refused) {
                self.keep_problem(task, Some(failure.to_string()));
                return Err(failure);
            }
            self.clock.sleep_until(self.task_failed(task, &mut tries, &failure).0).await;
        }
    }
}
