//! `github-sync status`

use std::io;

use serde::Serialize;

use super::Outcome;
use super::output::{print, print_lines, print_table};
use crate::capture;
use crate::clock::Clock;
use crate::count;
use crate::model::End;
use crate::settings::Settings;
use crate::status::{self, Changes, Connection, RepoStatus};
use crate::store::{Parked, Store};

pub const EXAMPLES: &str = examples!("github-sync status", "github-sync status --json | jq '.parked[]'");

const MOST_PARKED: usize = 50;

#[derive(clap::Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct View {
    running: bool,
    #[serde(flatten)]
    status: status::Status,
    parked: Vec<Parked>,
    capture: Option<capture::Status>,
}

impl Status {
    pub fn run(self, settings: &Settings) -> anyhow::Result<Outcome> {
        let store = Store::open_existing(&settings.state_file)?;
        let (running, now) = (store.is_locked()?, Clock::system().now());
        let view = store.read(|db| {
            let (status, capture) = (status::Status::read(db, now)?, capture::Status::read(db)?);
            Ok(View { running, status, parked: db.parked()?, capture })
        })?;
        if self.json {
            print_lines(serde_json::to_string_pretty(&view)?)?;
        } else {
            print_table(view.summary())?;
            view.print_details()?;
        }
        Ok(Outcome::Done)
    }
}

impl View {
    fn only_captures(&self) -> bool {
        self.capture.is_some() && self.status.engine.is_none()
    }

    fn summary(&self) -> Vec<[String; 2]> {
        let (status, mut rows) = (&self.status, Vec::new());
        let mut row = |name: &str, value: String| rows.push([name.into(), value]);
        let live = status.engine.as_ref().filter(|_| self.running);
        row(
            "Service",
            match live {
                Some(live) if !live.service => "not running; a command is doing the work".into(),
                Some(live) if !live.signed_in => format!("starting since {:.0}", live.started_at),
                Some(live) => format!("running since {:.0}", live.started_at),
                None if self.running && self.only_captures() => "running".into(),
                None if self.running => "starting".into(),
                None => "not running".into(),
            },
        );
        if let Some(live) = live.filter(|live| live.service) {
            row("GitHub", describe(&live.sides.github, live.signed_in));
            row("Tracker", describe(&live.sides.tracker, live.signed_in));
        }
        for end in End::BOTH {
            if let Some(allowance) = status.engine.as_ref().and_then(|live| live.sides[end].allowance) {
                let (left, limit) = (allowance.remaining, allowance.limit);
                row("Allowance", format!("{left} of {limit} requests left on {end}, as last reported"));
            }
        }
        if let Some(waiting) = &status.waiting {
            row("Waiting", format!("until {:.0}: {}", waiting.until, waiting.reason));
        }
        if let Some(why) = &status.paused {
            row("Paused", format!("everything: {why}"));
        }
        if let Some(backlog) = &status.backfill {
            let (import, export) = (backlog.left.github, backlog.left.tracker);
            let stage = match backlog.listed {
                _ if !self.running => "interrupted, and the next run carries on",
                Some(_) => "still listing",
                None => "copying",
            };
            let more = if backlog.listed.is_some() { ", of those listed so far" } else { "" };
            row(
                "Backfill",
                format!(
                    "{stage}; {} left on GitHub and {export} in the tracker{more}",
                    count(import, "issue")
                ),
            );
        }
        if let Some(capture) = &self.capture {
            row("Capture", capture.to_string());
        }
        if self.only_captures() {
            return rows;
        }
        let (changes, background, parked) =
            (status.queue.changes, status.queue.background, status.queue.parked);
        row("Queue", format!("{changes} changed, {background} from a backfill or a sweep, {parked} parked"));
        row("Lag", format!("{}s", status.lag_seconds));
        rows
    }

    fn print_details(&self) -> io::Result<()> {
        let repos = &self.status.repos;
        let rows = repos.iter().map(|repo| {
            let project = repo.project.clone().unwrap_or_else(|| "none".into());
            [repo.name.to_string(), project, repo.pairs.to_string(), repo.older.to_string()]
        });
        if !self.only_captures() {
            print("")?;
            print_table(
                [["REPOSITORY", "PROJECT", "PAIRS", "OLDER"].map(String::from)].into_iter().chain(rows),
            )?;
        }

        let mut notes: Vec<String> = repos.iter().flat_map(notes).collect();
        notes.extend(
            self.parked.iter().take(MOST_PARKED).map(|it| format!("parked: {}: {}", it.issue, it.reason)),
        );
        if self.parked.len() > MOST_PARKED {
            notes.push(format!("parked: {} more, which --json lists", self.parked.len() - MOST_PARKED));
        }
        notes
            .extend(self.status.problems.iter().map(|(task, problem)| format!("failing: {task}: {problem}")));
        let failures = self.capture.iter().flat_map(|capture| &capture.last_tick.failures);
        notes.extend(failures.map(|failure| format!("failing: capture of {failure}")));
        if !notes.is_empty() {
            print("")?;
        }
        notes.iter().try_for_each(print)
    }
}

fn describe(connection: &Connection, signed_in: bool) -> String {
    let changes = match connection.changes {
        _ if !signed_in => "not followed until the service has signed in to both sides".into(),
        Changes::Webhooks => "webhooks".into(),
        Changes::PollingNoBridge => "polling, since no bridge is set".into(),
        Changes::PollingDisconnected => "polling, since its terminal on the bridge is not connected".into(),
        Changes::PollingNoWebhookYet => "polling until its first webhook; the bridge is connected".into(),
        Changes::PollingMissedWebhook => {
            let silent: Vec<String> = connection.silent.iter().map(ToString::to_string).collect();
            format!("polling, since a change to {} had no webhook", silent.join(", "))
        }
    };
    connection.blocked.iter().fold(changes, |changes, blocked| format!("{changes}; {blocked}"))
}

fn notes(repo: &RepoStatus) -> impl Iterator<Item = String> {
    let remedy = "`backfill` copies GitHub's, and with --to-github the tracker's too";
    let older = format!("{} older than the sync, left alone until they change; {remedy}", repo.older);
    (repo.paused.iter().map(|why| format!("paused: {why}")))
        .chain(repo.listed.map(|rows| format!("listing, with {rows} issues and comments read so far")))
        .chain((repo.older > 0).then_some(older))
        .chain(repo.left_alone.iter().map(|(why, count)| format!("{count} left alone: {why}")))
        .map(|note| format!("{}: {note}", repo.name))
}
