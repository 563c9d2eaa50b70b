//! Pooled connections that run one statement at a time.
//!
//! No transaction spans statements, so a replica that freezes or is cut off holds no lock.

use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError, Transaction};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::address::Address;
use super::listen::CHANNEL;
use crate::store::{Error, Result, Topic, terminal_deleted};

const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// For a connection and its answer together. The server gives up after the same time.
const PATIENCE: Duration = Duration::from_secs(10);

/// Overrides the server's defaults where they would break a promise: a 202 follows a flushed commit,
/// and `append` must see what was committed while it waited for its lock. A plan made while a table was
/// empty stays in use as the table grows, so it must not be a scan.
const SESSION: &str = "
    SET search_path = hookbridge;
    SET statement_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl From<tokio_postgres::Error> for Error {
    fn from(cause: tokio_postgres::Error) -> Self {
        match cause.as_db_error() {
            // Every foreign key leads to `terminals`.
            Some(error) if *error.code() == SqlState::FOREIGN_KEY_VIOLATION => terminal_deleted().into(),
            // The error's detail is left out, since it can quote a row with a secret in it.
            Some(error) => Self::Failed(format!("PostgreSQL: {}", error.message())),
            None => Self::Failed(format!("PostgreSQL: {}", hookbridge_sdk::causes(&cause))),
        }
    }
}

impl From<PoolError> for Error {
    fn from(cause: PoolError) -> Self {
        match cause {
            PoolError::Backend(cause) | PoolError::PostCreateHook(HookError::Backend(cause)) => cause.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

pub fn too_slow<E>(_: E) -> Error {
    Error::Failed("PostgreSQL did not answer in time".into())
}

/// A connection that is closed unless it is taken out again. The pool would reuse one whose statement
/// was abandoned and is stuck, or whose server is no longer the primary.
struct Suspect(Option<Object>);

impl Drop for Suspect {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

#[derive(Clone)]
pub struct Db(Pool);

impl Db {
    pub fn new(address: &Address, connections: usize) -> Self {
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(address.config.clone(), address.tls.clone()));
        Self(
            pool.max_size(connections).post_create(set_up).build().expect("the pool has no timers to set up"),
        )
    }

    pub async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let deadline = Instant::now() + PATIENCE;
        let mut suspect = Suspect(None);
        let client = suspect.0.insert(self.connection(deadline).await?);
        let query = async { Ok(client.query(&client.prepare_cached(sql).await?, params).await?) };
        let Ok(rows) = timeout_at(deadline, query).await else {
            // The idle ones took the same path, and would each cost as long to find out.
            self.0.retain(|_, _| false);
            return Err(too_slow(()));
        };
        if !matches!(rows, Err(Error::Failed(_))) {
            drop(suspect.0.take());
        }
        rows
    }

    /// Runs an `INSERT`, `UPDATE` or `DELETE`, and tells every replica if it changed a row.
    pub async fn change(&self, topic: &Topic, sql: &str, params: Params<'_>) -> Result<bool> {
        let (payload, last) = (payload(topic), params.len() + 1);
        let sql = format!(
            "WITH changed AS ({sql} RETURNING 1) SELECT pg_notify('{CHANNEL}', ${last}) FROM changed"
        );
        Ok(!self.query(&sql, &[params, &[&payload]].concat()).await?.is_empty())
    }

    /// For the two jobs that need a long transaction: migrating and importing.
    pub async fn reserve(&self) -> Result<Object> {
        self.connection(Instant::now() + PATIENCE).await
    }

    async fn connection(&self, deadline: Instant) -> Result<Object> {
        Ok(timeout_at(deadline, self.0.get()).await.map_err(too_slow)??)
    }

    /// Replicas that start together take turns, and all but the first find nothing to do.
    pub async fn migrate(&self) -> Result<()> {
        let mut client = self.reserve().await?;
        let transaction = alone(&mut client).await?;
        let exists = "SELECT to_regnamespace('hookbridge') IS NOT NULL, to_regclass('version') IS NOT NULL";
        let exists = transaction.query_one(exists, &[]).await?;
        // `IF NOT EXISTS` would ask for the right to create even when there is no need.
        if !exists.get::<_, bool>(0) {
            transaction.batch_execute("CREATE SCHEMA hookbridge").await?;
        }
        if !exists.get::<_, bool>(1) {
            // A table with no identity refuses changes while a publication covers it.
            let create =
                "CREATE TABLE version AS SELECT 0 AS version; ALTER TABLE version REPLICA IDENTITY FULL";
            transaction.batch_execute(create).await?;
        }
        let version: i32 = transaction.query_one("SELECT version FROM version", &[]).await?.get(0);
        for migration in crate::store::pending(MIGRATIONS, version as usize)? {
            transaction.batch_execute(migration).await?;
            transaction.batch_execute("UPDATE version SET version = version + 1").await?;
        }
        Ok(transaction.commit().await?)
    }

    pub fn close(&self) {
        self.0.close();
    }
}

/// Begins a transaction with no time limit, once no other migration or import is running.
pub async fn alone(client: &mut Object) -> Result<Transaction<'_>> {
    let transaction = client.transaction().await?;
    transaction.batch_execute("SET LOCAL statement_timeout = 0").await?;
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('hookbridge'))").await?;
    Ok(transaction)
}

pub fn payload(topic: &Topic) -> String {
    serde_json::to_string(topic).expect("a topic is plain data")
}
