//! The capture log and its graph, with no tracker.

mod backfill;
mod failures;
mod polling;

use std::ops::{Deref, DerefMut};

use rusqlite::Connection;
use rusqlite::types::Value;
use testkit::github::{FixtureSize, IssueRef, NewCommit, RepoRef};
use testkit::harness::World;
use testkit::{StandIn, Visibility};

const SMALL: FixtureSize = FixtureSize { issues: 8, pulls: 2, issue_comments: 4, pull_comments: 2 };
const SMALL_ROWS: usize = 8 + 2 * 13 + 6;

/// Takes more than one tick.
const BIG: FixtureSize = FixtureSize { issues: 0, pulls: 100, issue_comments: 0, pull_comments: 0 };
const BIG_ROWS: usize = 100 * 13;

pub struct Capturing(World);

/// What one command did.
pub struct Tick {
    pub said: String,
    pub pending: bool,
    pub rows: usize,
    /// Each as `GET /path?query -> 200`.
    pub requests: Vec<String>,
}

impl Capturing {
    pub async fn start() -> Self {
        let mut world = World::start().await;
        world.unset("POIETIC_AGENT_TOKEN");
        world.set("SYNC_CAPTURE", "true");
        world.github.set_quirks(|quirks| quirks.hourly_limit = 15_000);
        Self(world)
    }

    /// `a/big` and `b/small`.
    async fn with_two() -> (Self, RepoRef, RepoRef) {
        let mut world = Self::start().await;
        world.set("SYNC_REPOS", "b/small, A/Big");
        let (big, small) = (world.add_repo("a/big", BIG), world.add_repo("b/small", SMALL));
        (world, big, small)
    }

    pub fn add_repo(&self, name: &str, size: FixtureSize) -> RepoRef {
        let repo = self.github.create_repo(name, Visibility::Private);
        repo.fill(size);
        repo
    }

    pub async fn tick_exiting(&self, code: i32, args: &[&str]) -> Tick {
        let before = self.rows();
        self.reset_traffic();
        let output = self.command(args).run().await.exits(code);
        let said = output.stdout + &output.stderr;
        let requests = self.github.traffic().log().iter().map(ToString::to_string).collect();
        Tick { pending: said.contains("Work remains"), said, rows: self.rows() - before, requests }
    }

    pub async fn tick(&self, args: &[&str]) -> Tick {
        self.tick_exiting(0, args).await
    }

    async fn poll(&self) -> Tick {
        self.tick(&["sync"]).await
    }

    /// Runs a command and then polls until no work remains. Gives each tick's number of requests.
    async fn finish(&self, args: &[&str]) -> Vec<usize> {
        let mut ticks = vec![self.tick(args).await];
        while ticks.last().is_some_and(|tick| tick.pending) {
            assert!(ticks.len() < 20, "the work never ends");
            ticks.push(self.poll().await);
        }
        ticks.iter().map(|tick| tick.requests.len()).collect()
    }

    /// Each row of a query, with spaces between its columns.
    pub fn query(&self, sql: &str) -> Vec<String> {
        self.try_query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    fn try_query(&self, sql: &str) -> rusqlite::Result<Vec<String>> {
        let text = |value| match value {
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            Value::Null | Value::Blob(_) => "-".into(),
        };
        let db = Connection::open_with_flags(self.state_file(), rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let mut query = db.prepare(sql)?;
        let width = query.column_count();
        let line = |row: &rusqlite::Row<'_>| -> rusqlite::Result<Vec<_>> {
            (0..width).map(|at| row.get(at).map(text)).collect()
        };
        query.query_map([], |row| Ok(line(row)?.join(" ")))?.collect()
    }

    /// Zero before the first command has made the state file.
    pub fn rows(&self) -> usize {
        self.try_query("SELECT count(*) FROM github_events").map_or_default(|count| count[0].parse().unwrap())
    }

    #[track_caller]
    fn assert_each_once(&self, rows: usize) {
        let counts = self.query("SELECT count(*), count(DISTINCT event_id) FROM github_events");
        assert_eq!(counts, [format!("{rows} {rows}")]);
    }

    fn states(&self, event_id: &str) -> Vec<String> {
        self.query(&format!("SELECT state FROM github_events WHERE event_id = '{event_id}' ORDER BY seq"))
    }
}

impl Deref for Capturing {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl DerefMut for Capturing {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0
    }
}

impl Tick {
    /// How many requests mention `text`.
    pub fn asked(&self, text: &str) -> usize {
        self.requests.iter().filter(|request| request.contains(text)).count()
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.said.contains(text), "{text:?} is not in:\n{}", self.said);
    }
}

fn commit(file: &str) -> NewCommit {
    NewCommit { files: vec![file.into()], ..NewCommit::default() }
}

fn open_issues(repo: &RepoRef, count: usize) -> Vec<IssueRef> {
    (0..count).map(|index| repo.open(&format!("Issue {index}"), "")).collect()
}
