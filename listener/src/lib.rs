//! Mirrors GitHub issues and a tracker both ways, with outbound HTTPS only.

pub mod api;
pub mod capture;
pub mod cli;
pub mod clock;
pub mod engine;
mod health;
mod metrics;
pub mod model;
pub mod plan;
mod run;
pub mod settings;
pub mod side;
pub mod status;
pub mod store;
pub mod wake;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::engine::Engine;
pub use self::run::run;

/// Locks a mutex whose data stays valid if a holder panics.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `1 row`, `2 rows`.
pub(crate) fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
