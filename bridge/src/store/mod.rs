//! Where events, terminals, tokens and subscriptions are kept.
//!
//! [`Store`] is all that the rest of the server knows. The decisions that every store must make
//! alike are the methods of [`Bounds`], [`Subscription`] and [`Page`].

mod model;
mod packed;
mod postgres;
mod rules;
mod sqlite;
mod wakeups;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use hookbridge_sdk::wire::{Lease, Problem};
use hookbridge_sdk::{Position, Receipt, Refusal, Secret, Start};
use jiff::Timestamp;

pub use model::*;
pub use packed::Packed;
pub(crate) use packed::buffer_for;
pub use postgres::{Imported, Postgres};
pub use rules::*;
pub use sqlite::Sqlite;
pub use wakeups::{Topic, Wakeups};

/// How many refusals are kept for each terminal.
pub const REFUSALS_KEPT: usize = 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong, and nothing was changed.
    #[error(transparent)]
    Refused(#[from] Problem),
    /// The storage is at fault. The same request may work later.
    #[error("storage failed: {0}")]
    Failed(String),
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// Every store keeps times to the millisecond.
fn as_stored(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

/// The migrations that a database of this version has yet to run.
fn pending(migrations: &'static [&'static str], version: usize) -> Result<&'static [&'static str]> {
    migrations.get(version..).ok_or_else(|| {
        Error::Failed(format!(
            "the database has version {version}, from a newer hookbridge; upgrade this one"
        ))
    })
}

fn retention_millis(retention: Option<Duration>) -> Option<i64> {
    retention.map(|retention| retention.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Each method is one whole transaction, durable when it returns.
///
/// A method that names a [`Topic`] wakes it after committing, even if its caller has gone away. A
/// method that is given a deleted terminal's id refuses with [`terminal_deleted`].
#[async_trait]
pub trait Store: Send + Sync {
    /// Tells of committed changes, whichever server made them.
    fn wakeups(&self) -> &Wakeups;

    /// Returns once every change committed so far has woken its topic, or soon if the storage is away.
    async fn catch_up(&self) {}

    /// Numbers and stores the deliveries, and answers for each in order. One whose id its terminal
    /// already has is a duplicate. Numbers have no gaps and become visible in order. Wakes `Events`.
    async fn append(&self, batch: Vec<Delivery>) -> Result<Vec<Result<Receipt, Problem>>>;

    /// Finds the position that `start` means now.
    async fn locate(&self, terminal: TerminalId, start: Start) -> Result<Position>;

    /// Reads on from `after`, having checked that it is still a position in this stream.
    async fn read(&self, terminal: TerminalId, after: Position, query: Query) -> Result<Page>;

    /// One event, with its body unless that is larger than `max_body`.
    async fn event(&self, terminal: TerminalId, seq: u64, max_body: u64) -> Result<Event>;

    /// Removes an event's body, leaving no copy in any file that the bridge itself writes.
    async fn erase(&self, terminal: TerminalId, seq: u64) -> Result<()>;

    /// Removes some of the oldest events received before `cutoff`, and says how many.
    async fn prune(&self, terminal: TerminalId, cutoff: Timestamp) -> Result<u64>;

    /// A terminal's subscriptions by name, or only the one named, with the bounds they lie in.
    async fn subscriptions(
        &self,
        terminal: TerminalId,
        name: Option<&str>,
    ) -> Result<(Bounds, Vec<Subscription>)>;

    /// Creates, claims or resets a subscription: see [`Move::apply`]. Wakes `Subscription`.
    async fn place(&self, terminal: TerminalId, name: &str, how: Move, start: Start) -> Result<Subscription>;

    /// Moves a subscription forward, never back, if the lease still holds.
    async fn acknowledge(&self, terminal: TerminalId, name: &str, lease: Lease, done: Position)
    -> Result<()>;

    /// Wakes `Subscription`.
    async fn delete_subscription(&self, terminal: TerminalId, name: &str) -> Result<()>;

    /// Every terminal and every token.
    async fn catalog(&self) -> Result<(Vec<Terminal>, Vec<Token>)>;

    /// The state of these terminals, in order, with `None` for one that is gone.
    async fn activity(&self, terminals: Vec<TerminalId>) -> Result<Vec<Option<Activity>>>;

    /// Wakes `Catalog`, as do the five methods below.
    async fn create_terminal(&self, terminal: NewTerminal) -> Result<()>;

    /// The current secret becomes the previous one, accepted until `previous_until`.
    async fn rotate_secret(
        &self,
        terminal: TerminalId,
        secret: Secret,
        previous_until: Timestamp,
    ) -> Result<()>;

    async fn set_retention(&self, terminal: TerminalId, retention: Option<Duration>) -> Result<()>;

    /// Takes its events, subscriptions and grants with it. Its id is never used again.
    async fn delete_terminal(&self, terminal: TerminalId) -> Result<()>;

    async fn create_token(&self, token: Token) -> Result<()>;

    async fn revoke_token(&self, name: &str) -> Result<()>;

    /// Counts `count` more refusals, of which `latest` are the last, oldest first.
    async fn record_refusals(&self, terminal: TerminalId, count: u64, latest: Vec<Refusal>) -> Result<()>;

    /// The last [`REFUSALS_KEPT`] refusals, newest first.
    async fn refusals(&self, terminal: TerminalId) -> Result<Vec<Refusal>>;

    /// Writes a consistent copy of everything into an empty file.
    async fn backup(&self, to: &Path) -> Result<()>;

    /// Fails if the storage cannot be reached. A full disk passes, since readers can still drain.
    async fn check_ready(&self) -> Result<()>;

    /// Finishes the work in hand and lets go of files and connections.
    async fn close(&self);
}
