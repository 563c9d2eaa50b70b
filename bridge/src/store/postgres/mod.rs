//! The store that several replicas share. Everything is in the schema `hookbridge`.
//!
//! Each write announces its [`Topic`](super::Topic) with `NOTIFY` in the same statement, and every
//! replica, the writer too, wakes its tasks on hearing that.

mod address;
mod catalog;
mod connections;
mod events;
mod import;
mod listen;
mod subscriptions;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hookbridge_sdk::wire::{Lease, Problem};
use hookbridge_sdk::{Position, Receipt, Refusal, Secret, Start};
use jiff::Timestamp;
use tokio_postgres::Row;

use self::address::Address;
use self::connections::{Db, too_slow};
pub use self::import::Imported;
use self::listen::Listener;
use super::{
    Activity, Bounds, Delivery, Error, Event, Move, NewTerminal, Page, Query, Result, Store, Subscription,
    Terminal, TerminalId, Token, Wakeups,
};

const CONNECTIONS: usize = 7;
/// One for intake and one for the inbox.
const APPEND_CONNECTIONS: usize = 2;
/// Deliveries wait while the catalogue reloads, and have to be answered in time with the old one.
const CATALOG_PATIENCE: Duration = Duration::from_secs(2);

pub struct Postgres {
    db: Db,
    /// Apart, so that deliveries never queue behind readers.
    appender: Db,
    listener: Listener,
    wakeups: Arc<Wakeups>,
}

impl Postgres {
    /// Connects, and creates or upgrades the schema. No error quotes the URL's password.
    pub async fn open(url: &Secret) -> Result<Self> {
        let address = Address::parse(url.expose())?;
        let (db, appender) = (Db::new(&address, CONNECTIONS), Db::new(&address, APPEND_CONNECTIONS));
        db.migrate().await.map_err(with_tls_advice)?;
        let wakeups = Arc::<Wakeups>::default();
        let listener = Listener::start(address, wakeups.clone()).await?;
        listen::check_notifications(&db, &wakeups).await?;
        // A crash may have cut the last one short.
        tokio::spawn(events::remove_orphans(db.clone()));
        Ok(Self { db, appender, listener, wakeups })
    }

    /// Copies all of `source`, which nobody may be writing to, into this empty store: all or nothing.
    pub async fn import(&self, source: &dyn Store) -> Result<Imported> {
        import::run(&self.db, source).await
    }

    /// A replica that hears no news would keep readers waiting, and serve a revoked token.
    async fn for_readers(&self) -> Result<&Db> {
        self.listener.check_listening().await.map(|()| &self.db)
    }
}

fn with_tls_advice(error: Error) -> Error {
    match error {
        Error::Failed(cause) if cause.contains("TLS") => Error::Failed(format!(
            "{cause}; add sslrootcert=FILE to the URL for a private authority, or sslmode=disable for no TLS"
        )),
        other => other,
    }
}

#[async_trait]
impl Store for Postgres {
    fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    async fn catch_up(&self) {
        self.listener.catch_up().await;
    }

    async fn append(&self, batch: Vec<Delivery>) -> Result<Vec<Result<Receipt, Problem>>> {
        events::append(&self.appender, &batch).await
    }

    async fn locate(&self, terminal: TerminalId, start: Start) -> Result<Position> {
        events::locate(self.for_readers().await?, terminal, start).await
    }

    async fn read(&self, terminal: TerminalId, after: Position, query: Query) -> Result<Page> {
        events::read(self.for_readers().await?, terminal, after, &query).await
    }

    async fn event(&self, terminal: TerminalId, seq: u64, max_body: u64) -> Result<Event> {
        events::get(self.for_readers().await?, terminal, seq, max_body).await
    }

    async fn erase(&self, terminal: TerminalId, seq: u64) -> Result<()> {
        events::erase(&self.db, terminal, seq).await
    }

    async fn prune(&self, terminal: TerminalId, cutoff: Timestamp) -> Result<u64> {
        events::prune(&self.db, terminal, cutoff).await
    }

    async fn subscriptions(
        &self,
        terminal: TerminalId,
        name: Option<&str>,
    ) -> Result<(Bounds, Vec<Subscription>)> {
        subscriptions::list(&self.db, terminal, name).await
    }

    async fn place(&self, terminal: TerminalId, name: &str, how: Move, start: Start) -> Result<Subscription> {
        subscriptions::place(self.for_readers().await?, terminal, name, how, start).await
    }

    async fn acknowledge(
        &self,
        terminal: TerminalId,
        name: &str,
        lease: Lease,
        done: Position,
    ) -> Result<()> {
        subscriptions::acknowledge(&self.db, terminal, name, lease, done).await
    }

    async fn delete_subscription(&self, terminal: TerminalId, name: &str) -> Result<()> {
        subscriptions::delete(&self.db, terminal, name).await
    }

    async fn catalog(&self) -> Result<(Vec<Terminal>, Vec<Token>)> {
        tokio::time::timeout(CATALOG_PATIENCE, catalog::load(&self.db)).await.map_err(too_slow)?
    }

    async fn activity(&self, terminals: Vec<TerminalId>) -> Result<Vec<Option<Activity>>> {
        events::activity(&self.db, &terminals).await
    }

    async fn create_terminal(&self, terminal: NewTerminal) -> Result<()> {
        catalog::create_terminal(&self.db, &terminal).await
    }

    async fn rotate_secret(&self, terminal: TerminalId, secret: Secret, until: Timestamp) -> Result<()> {
        catalog::rotate_secret(&self.db, terminal, &secret, until).await
    }

    async fn set_retention(&self, terminal: TerminalId, retention: Option<Duration>) -> Result<()> {
        catalog::set_retention(&self.db, terminal, retention).await
    }

    async fn delete_terminal(&self, terminal: TerminalId) -> Result<()> {
        catalog::delete_terminal(&self.db, terminal).await?;
        tokio::spawn(events::remove_orphans(self.db.clone())).await.unwrap_or(Ok(()))
    }

    async fn create_token(&self, token: Token) -> Result<()> {
        catalog::create_token(&self.db, &token).await
    }

    async fn revoke_token(&self, name: &str) -> Result<()> {
        catalog::revoke_token(&self.db, name).await
    }

    async fn record_refusals(&self, terminal: TerminalId, count: u64, latest: Vec<Refusal>) -> Result<()> {
        catalog::record_refusals(&self.db, terminal, count, &latest).await
    }

    async fn refusals(&self, terminal: TerminalId) -> Result<Vec<Refusal>> {
        catalog::refusals(&self.db, terminal).await
    }

    async fn backup(&self, _: &Path) -> Result<()> {
        Err(Problem::invalid("this bridge keeps its data in PostgreSQL; back it up with pg_dump").into())
    }

    async fn check_ready(&self) -> Result<()> {
        // Unlike a plain read, this fails on a server that takes no writes.
        self.db.query("DELETE FROM version WHERE false", &[]).await.map(drop)
    }

    async fn close(&self) {
        self.listener.stop();
        self.db.close();
        self.appender.close();
    }
}

/// A number past the column's range is past every event too.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn number(row: &Row, column: usize) -> u64 {
    row.get::<_, i64>(column) as u64
}

/// From a sequence number and the mark in the column after it.
fn position(row: &Row, column: usize) -> Position {
    Position { seq: number(row, column), mark: number(row, column + 1) as u32 }
}

/// From the first four columns.
fn bounds(row: &Row) -> Bounds {
    Bounds { floor: position(row, 0), head: position(row, 2) }
}
