//! The stand-ins' time of day.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::lock;

/// A shared clock that runs with Tokio's, so it stands still while that one is paused.
#[derive(Clone, Debug)]
pub struct Clock(Arc<Mutex<Reading>>);

#[derive(Clone, Copy, Debug)]
struct Reading {
    shown: Timestamp,
    /// When `shown` was true. A frozen clock has none.
    since: Option<Instant>,
}

impl Clock {
    /// Starts at the real time, for tests of real processes.
    pub fn wall() -> Self {
        Self::starting_at(Timestamp::now())
    }

    pub fn starting_at(shown: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(Reading { shown, since: Some(Instant::now()) })))
    }

    pub fn now(&self) -> Timestamp {
        let reading = *lock(&self.0);
        reading.shown + reading.since.map_or_default(|since| since.elapsed())
    }

    pub fn advance(&self, by: Duration) {
        lock(&self.0).shown += by;
    }

    pub fn rewind(&self, by: Duration) {
        lock(&self.0).shown -= by;
    }

    /// Stops the clock, so that what follows happens within one second. `advance` still moves it.
    pub fn freeze(&self) {
        *lock(&self.0) = Reading { shown: self.now(), since: None };
    }

    pub fn thaw(&self) {
        lock(&self.0).since.get_or_insert_with(Instant::now);
    }

    /// Runs `action` with the clock frozen at `time`, then puts the clock back.
    pub fn at<T>(&self, time: Timestamp, action: impl FnOnce() -> T) -> T {
        let before = std::mem::replace(&mut *lock(&self.0), Reading { shown: time, since: None });
        let result = action();
        *lock(&self.0) = before;
        result
    }

    /// Runs `action` a year ago: for what happened before the sync was first started.
    pub fn long_ago<T>(&self, action: impl FnOnce() -> T) -> T {
        self.at(self.now() - Duration::from_secs(365 * 24 * 3600), action)
    }
}
