//! SQLite blocks, so one thread does all writing and a few pooled connections do the reading.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::store::{Error, Result, Topic, Wakeups, pending};

const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
const READERS: u32 = 4;
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
const JOBS_PER_COMMIT: usize = 256;

/// A packed webhook often takes over half of a 4 KiB page, and would leave the rest of it empty. Larger pages
/// cure that too, but each delivery rewrites a random page of the index of ids, which slows a large store.
/// A checkpoint stalls the commit that triggers it. One for 8 MiB of log is both rare and short.
/// `secure_delete` zeroes what is erased or aged out.
const WRITER_PRAGMAS: &str = "
    PRAGMA page_size = 2048;
    PRAGMA cache_size = -1024;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;";

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}

fn closed<E>(_: E) -> Error {
    Error::Failed("the database is closed".into())
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    // Otherwise SQLite compiles a query with a range again for each value that is bound to it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(db)
}

/// For `BEGIN` and `COMMIT`, which rusqlite's own transactions would compile each time.
fn run(db: &Connection, statement: &str) -> Result<()> {
    Ok(db.prepare_cached(statement)?.execute([]).map(drop)?)
}

/// Does its part of a shared transaction, and returns how to answer once that is decided.
type Work = Box<dyn FnOnce(Result<&Connection>) -> (Result<()>, Answer) + Send>;
type Answer = Box<dyn FnOnce(&Result<()>, &Wakeups)>;

enum Job {
    Write(Work),
    EmptyLog(oneshot::Sender<Result<()>>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Writer(mpsc::UnboundedSender<Job>);

impl Writer {
    pub fn open(path: &Path, wakeups: Arc<Wakeups>) -> Result<Self> {
        let mut db = connect(path, OpenFlags::default())?;
        db.execute_batch(WRITER_PRAGMAS)?;
        migrate(&mut db)?;
        let (jobs, queue) = mpsc::unbounded_channel();
        std::thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(move || serve(db, queue, &wakeups))
            .map_err(|cause| Error::Failed(cause.to_string()))?;
        Ok(Self(jobs))
    }

    /// Writes that wait together share a transaction, and so one sync. Therefore `write` must refuse
    /// before it changes anything, and a failure of the storage fails them all.
    pub async fn write<T: Send + 'static>(
        &self,
        topics: impl IntoIterator<Item = Topic> + Send + 'static,
        write: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_then(topics, write, |written| written).await
    }

    /// `then` runs on the writer's thread once the write is durable, before the topics are woken.
    pub async fn write_then<T: 'static, U: Send + 'static>(
        &self,
        topics: impl IntoIterator<Item = Topic> + Send + 'static,
        write: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
        then: impl FnOnce(T) -> U + Send + 'static,
    ) -> Result<U> {
        let (reply, outcome) = oneshot::channel();
        let work: Work = Box::new(move |db| {
            let written = db.and_then(write);
            let sound = match &written {
                Err(failure @ Error::Failed(_)) => Err(failure.clone()),
                _ => Ok(()),
            };
            let answer: Answer = Box::new(move |committed, wakeups| {
                let outcome = committed.clone().and(written).map(then);
                if outcome.is_ok() {
                    topics.into_iter().for_each(|topic| wakeups.wake(&topic));
                }
                let _ = reply.send(outcome);
            });
            (sound, answer)
        });
        self.0.send(Job::Write(work)).map_err(closed)?;
        outcome.await.map_err(closed)?
    }

    /// Moves the log into the database and cuts it to nothing, with the old pages that it held.
    pub async fn empty_log(&self) -> Result<()> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(Job::EmptyLog(reply)).map_err(closed)?;
        outcome.await.map_err(closed)?
    }

    pub async fn close(&self) {
        let (reply, closed) = oneshot::channel();
        let _ = self.0.send(Job::Close(reply));
        let _ = closed.await;
    }
}

fn migrate(db: &mut Connection) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: usize = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for migration in pending(MIGRATIONS, version)? {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    }
    Ok(transaction.commit()?)
}

fn serve(db: Connection, mut queue: mpsc::UnboundedReceiver<Job>, wakeups: &Wakeups) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, JOBS_PER_COMMIT) > 0 {
        let (mut writes, mut erasers, mut closer) = (Vec::new(), Vec::new(), None);
        for job in jobs.drain(..) {
            match job {
                Job::Write(work) => writes.push(work),
                Job::EmptyLog(reply) => erasers.push(reply),
                Job::Close(reply) => closer = Some(reply),
            }
        }
        if commit(&db, writes, wakeups).is_err() {
            // On a full disk, the log's own space is the quickest to come by.
            let _ = checkpoint(&db, "PASSIVE");
        }
        for reply in erasers {
            let _ = reply.send(checkpoint(&db, "TRUNCATE"));
        }
        if let Some(reply) = closer {
            drop(db);
            return reply.send(()).unwrap_or(());
        }
    }
}

fn commit(db: &Connection, writes: Vec<Work>, wakeups: &Wakeups) -> Result<()> {
    let mut transaction = run(db, "BEGIN IMMEDIATE");
    let mut answers = Vec::with_capacity(writes.len());
    for work in writes {
        let (sound, answer) = work(transaction.clone().map(|()| db));
        answers.push(answer);
        transaction = transaction.and(sound);
    }
    let committed = transaction.and_then(|()| run(db, "COMMIT"));
    if !db.is_autocommit() {
        let _ = run(db, "ROLLBACK");
    }
    answers.into_iter().for_each(|answer| answer(&committed, wakeups));
    committed
}

fn checkpoint(db: &Connection, mode: &str) -> Result<()> {
    match db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get(0))? {
        true => Err(Error::Failed("a long read, such as a backup, still holds the log; try again".into())),
        false => Ok(()),
    }
}

pub struct Readers {
    path: PathBuf,
    idle: Arc<Mutex<Vec<Connection>>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            idle: Arc::default(),
            turns: Arc::new(Semaphore::new(READERS as usize)),
        }
    }

    /// `read` sees one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_connection(|db| {
            run(db, "BEGIN")?;
            let outcome = read(db);
            run(db, "COMMIT")?;
            outcome
        })
        .await
    }

    pub async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.map_err(closed)?;
        let (path, idle) = (self.path.clone(), self.idle.clone());
        let task = tokio::task::spawn_blocking(move || {
            let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let pooled = idle().pop();
            let db = pooled.map_or_else(|| open_reader(&path), Ok)?;
            let outcome = work(&db);
            if db.is_autocommit() {
                idle().push(db);
            }
            drop(turn);
            outcome
        });
        task.await.map_err(closed)?
    }

    pub async fn close(&self) {
        let _all = self.turns.acquire_many(READERS).await;
        self.turns.close();
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

/// Every commit empties a reader's page cache, so a large one would only take memory.
fn open_reader(path: &Path) -> Result<Connection> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.pragma_update(None, "cache_size", -256)?;
    Ok(db)
}
