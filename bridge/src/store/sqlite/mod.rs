//! The default store: one SQLite file. This file says which thread runs what; the SQL is beside it.

mod catalog;
mod connections;
mod events;
mod latest;
mod subscriptions;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hookbridge_sdk::wire::{Lease, Problem};
use hookbridge_sdk::{Position, Receipt, Refusal, Secret, Start};
use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, Row};

use self::connections::{Readers, Writer};
use self::latest::Latest;
use super::{
    Activity, Bounds, Delivery, Event, Move, NewTerminal, Page, Query, Result, Store, Subscription, Terminal,
    TerminalId, Token, Topic, Wakeups,
};

pub struct Sqlite {
    writer: Writer,
    readers: Readers,
    latest: Arc<Latest>,
    wakeups: Arc<Wakeups>,
}

impl Sqlite {
    /// Opens or creates the database. The caller sees to it that no other server has it open.
    pub async fn open(path: &Path) -> Result<Self> {
        let wakeups = Arc::<Wakeups>::default();
        let writer = Writer::open(path, wakeups.clone())?;
        // A crash may have cut the last one short.
        let sweeper = writer.clone();
        tokio::spawn(async move { sweep(&sweeper).await });
        Ok(Self { writer, readers: Readers::new(path), latest: Arc::default(), wakeups })
    }

    /// For a write that removes events or their bodies.
    async fn remove<T: Send + 'static>(
        &self,
        topic: Option<Topic>,
        write: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let latest = self.latest.clone();
        let forget = move |written| {
            latest.forget();
            written
        };
        self.writer.write_then(topic, write, forget).await
    }
}

/// Removes deleted terminals' events in steps, so that the other terminals' deliveries go on.
async fn sweep(writer: &Writer) -> Result<()> {
    while writer.write([], events::remove_orphans).await? {}
    Ok(())
}

#[async_trait]
impl Store for Sqlite {
    fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    async fn append(&self, batch: Vec<Delivery>) -> Result<Vec<Result<Receipt, Problem>>> {
        let topics: HashSet<_> = batch.iter().map(|delivery| Topic::Events(delivery.terminal)).collect();
        let latest = self.latest.clone();
        let keep = move |(receipts, added)| {
            latest.replace(added);
            receipts
        };
        self.writer.write_then(topics, move |db| events::append(db, batch), keep).await
    }

    async fn locate(&self, terminal: TerminalId, start: Start) -> Result<Position> {
        self.readers.read(move |db| events::locate(db, terminal, events::bounds(db, terminal)?, start)).await
    }

    async fn read(&self, terminal: TerminalId, after: Position, query: Query) -> Result<Page> {
        if let Some(page) = self.latest.read(terminal, after, &query) {
            return Ok(page);
        }
        self.readers.read(move |db| events::read(db, terminal, after, &query)).await
    }

    async fn event(&self, terminal: TerminalId, seq: u64, max_body: u64) -> Result<Event> {
        self.readers.read(move |db| events::get(db, terminal, seq, max_body)).await
    }

    async fn erase(&self, terminal: TerminalId, seq: u64) -> Result<()> {
        self.remove(None, move |db| events::erase(db, terminal, seq)).await?;
        self.writer.empty_log().await
    }

    async fn prune(&self, terminal: TerminalId, cutoff: Timestamp) -> Result<u64> {
        self.remove(None, move |db| events::prune(db, terminal, cutoff)).await
    }

    async fn subscriptions(
        &self,
        terminal: TerminalId,
        name: Option<&str>,
    ) -> Result<(Bounds, Vec<Subscription>)> {
        let name = name.map(str::to_owned);
        self.readers.read(move |db| subscriptions::list(db, terminal, name.as_deref())).await
    }

    async fn place(&self, terminal: TerminalId, name: &str, how: Move, start: Start) -> Result<Subscription> {
        let (topic, name) = (Topic::Subscription(terminal, name.into()), name.to_owned());
        self.writer.write([topic], move |db| subscriptions::place(db, terminal, &name, how, start)).await
    }

    async fn acknowledge(
        &self,
        terminal: TerminalId,
        name: &str,
        lease: Lease,
        done: Position,
    ) -> Result<()> {
        let name = name.to_owned();
        self.writer.write([], move |db| subscriptions::acknowledge(db, terminal, &name, lease, done)).await
    }

    async fn delete_subscription(&self, terminal: TerminalId, name: &str) -> Result<()> {
        let (topic, name) = (Topic::Subscription(terminal, name.into()), name.to_owned());
        self.writer.write([topic], move |db| subscriptions::delete(db, terminal, &name)).await
    }

    async fn catalog(&self) -> Result<(Vec<Terminal>, Vec<Token>)> {
        self.readers.read(|db| Ok((catalog::terminals(db)?, catalog::tokens(db)?))).await
    }

    async fn activity(&self, terminals: Vec<TerminalId>) -> Result<Vec<Option<Activity>>> {
        self.readers.read(|db| terminals.into_iter().map(|id| events::activity(db, id)).collect()).await
    }

    async fn create_terminal(&self, terminal: NewTerminal) -> Result<()> {
        self.writer.write([Topic::Catalog], move |db| catalog::create_terminal(db, &terminal)).await
    }

    async fn rotate_secret(&self, terminal: TerminalId, secret: Secret, until: Timestamp) -> Result<()> {
        self.writer
            .write([Topic::Catalog], move |db| catalog::rotate_secret(db, terminal, &secret, until))
            .await
    }

    async fn set_retention(&self, terminal: TerminalId, retention: Option<Duration>) -> Result<()> {
        self.writer.write([Topic::Catalog], move |db| catalog::set_retention(db, terminal, retention)).await
    }

    async fn delete_terminal(&self, terminal: TerminalId) -> Result<()> {
        self.remove(Some(Topic::Catalog), move |db| catalog::delete_terminal(db, terminal)).await?;
        let writer = self.writer.clone();
        tokio::spawn(async move { sweep(&writer).await }).await.unwrap_or(Ok(()))
    }

    async fn create_token(&self, token: Token) -> Result<()> {
        self.writer.write([Topic::Catalog], move |db| catalog::create_token(db, &token)).await
    }

    async fn revoke_token(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.writer.write([Topic::Catalog], move |db| catalog::revoke_token(db, &name)).await
    }

    async fn record_refusals(&self, terminal: TerminalId, count: u64, latest: Vec<Refusal>) -> Result<()> {
        self.writer.write([], move |db| catalog::record_refusals(db, terminal, count, &latest)).await
    }

    async fn refusals(&self, terminal: TerminalId) -> Result<Vec<Refusal>> {
        self.readers.read(move |db| catalog::refusals(db, terminal)).await
    }

    async fn backup(&self, to: &Path) -> Result<()> {
        // An absolute path cannot be taken for a `file:` URI.
        let to = std::path::absolute(to).unwrap_or_else(|_| to.to_owned()).display().to_string();
        self.readers.with_connection(move |db| Ok(db.execute("VACUUM INTO ?", [to]).map(drop)?)).await
    }

    async fn check_ready(&self) -> Result<()> {
        self.readers.read(|db| Ok(db.query_row("PRAGMA user_version", [], |_| Ok(()))?)).await
    }

    async fn close(&self) {
        // The writer goes last, since the last connection folds the log into the database.
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl ToSql for TerminalId {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

/// A time as it is stored.
struct Millis(Timestamp);

impl ToSql for Millis {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.as_millisecond().to_sql(assign)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_millisecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}

fn time(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(row.get::<_, Millis>(column)?.0)
}

fn optional_time(row: &Row, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|time| time.0))
}

/// From a sequence number and the mark in the column after it.
fn position(row: &Row, column: usize) -> rusqlite::Result<Position> {
    Ok(Position { seq: row.get(column)?, mark: row.get(column + 1)? })
}
