//! Tells the operator what is holding the engine up: in the log, and in the store for `status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::api::Failure;
use crate::store;

/// What is failing, other than single issues: each task's latest error.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Problems(pub BTreeMap<String, String>);

impl Problems {
    pub const KEY: &str = "engine.problems";
}

/// The latest thing that all work had to wait for, such as a rate limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub until: Timestamp,
    pub reason: String,
}

impl Waiting {
    pub const KEY: &str = "engine.waiting";
}

impl Engine {
    /// Says that a background task is failing, or with `None` that it no longer is.
    pub(crate) fn report(&self, task: &str, problem: Option<String>) {
        if self.state().problems.0.get(task) == problem.as_ref() {
            return;
        }
        match &problem {
            Some(problem) => tracing::error!("{task}: {problem}"),
            None => tracing::info!("{task}: working again"),
        }
        self.keep_problem(task, problem);
    }

    /// The same, for `status` and not for the log.
    pub(super) fn keep_problem(&self, task: &str, problem: Option<String>) {
        let mut state = self.state();
        match problem {
            Some(problem) => state.problems.0.insert(task.into(), problem),
            None => state.problems.0.remove(task),
        };
        let problems = state.problems.clone();
        drop(state);
        self.log_failure(self.store.write_lazily(|db| db.put(Problems::KEY, &problems)));
        self.progress.send_replace(());
    }

    /// Says that work is waiting for a rate limit, once for each.
    pub(crate) fn note_wait(&self, failure: &Failure) {
        let Failure::Wait { until, reason } = failure else { return };
        let waiting = Waiting { until: *until, reason: reason.clone() };
        self.log_failure(self.store.write_lazily(|db| {
            if db
                .get::<Waiting>(Waiting::KEY)?
                .is_none_or(|last| last.until <= self.clock.now() || last.reason != *reason)
            {
                tracing::warn!("{failure}");
            }
            db.put(Waiting::KEY, &waiting)
        }));
    }

    /// For a write to the store that will be made again anyway.
    pub(crate) fn log_failure<T>(&self, outcome: store::Result<T>) -> Option<T> {
        outcome.inspect_err(|error| tracing::error!("{error}")).ok()
    }
}
