//! `github-sync backfill`

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::estimate::{Copies, Estimate, Pace};
use super::job::{Job, conclude, print_writes};
use super::{Outcome, capture, print, print_lines, progress};
use crate::engine::{Mode, Task, cancel_backfills};
use crate::model::{Catalog, End};
use crate::settings::{BadSetting, RepoName, Settings};
use crate::store::Store;
use crate::wake::{Filter, StateFilter};

#[derive(clap::Args)]
pub struct Backfill {
    /// The repositories, by name or URL [default: all that are synced]
    #[arg(value_name = "OWNER/REPO")]
    repositories: Vec<RepoName>,
    /// Also export the tracker's older issues and comments
    #[arg(long)]
    to_github: bool,
    /// Only issues in this state
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    state: StateFilter,
    /// Only issues updated on this date or later, such as 2026-01-31 (UTC) or 2026-01-31T09:00:00+01:00
    #[arg(long, value_name = "DATE", value_parser = date)]
    since: Option<Timestamp>,
    /// Say what it would take, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With SYNC_CAPTURE, read history from the start even if a backfill is unfinished
    #[arg(long)]
    restart_capture: bool,
    /// End every unfinished backfill; what has been copied stays
    #[arg(long, conflicts_with_all = ["repositories", "to_github", "state", "since", "dry_run", "restart_capture"])]
    cancel: bool,
}

fn date(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.trim().parse()?);
    text.trim().parse().or_else(|_| in_utc()).map_err(|_| "expected a date such as 2026-01-31")
}

impl Backfill {
    pub async fn run(self, settings: Settings, shutdown: &CancellationToken) -> anyhow::Result<Outcome> {
        if self.cancel {
            let cancelled = Store::open_existing(&settings.state_file)?.write(cancel_backfills)?;
            print(match cancelled {
                0 => "no backfill is unfinished",
                _ => {
                    "cancelled; no more issues are begun. The service, or the next `sync`, completes those \
                     under way and clears the rest from the queue"
                }
            })?;
            return Ok(Outcome::Done);
        }
        settings.require_access()?;
        // A repository that was renamed is still selected by the name it had.
        let known =
            Store::open_existing(&settings.state_file).and_then(|store| store.read(|db| db.catalog()));
        let is_known = |name| known.iter().flat_map(Catalog::synced).any(|repo| repo.names.contains(name));
        if let Some(unknown) =
            self.repositories.iter().find(|name| !settings.selects(name) && !is_known(name))
        {
            return Err(BadSetting::new(unknown, "SYNC_REPOS does not select this repository").into());
        }
        let mode = match (self.dry_run, self.to_github) {
            (true, _) => Mode::DryRun,
            (_, true) => Mode::Jobs,
            _ => Mode::Import,
        };
        let job = Job::new(settings, mode)?;
        let history = Some(crate::capture::Backfill {
            repos: self.repositories.clone(),
            restart: self.restart_capture,
        });
        if job.settings.tracker.is_none() {
            return capture::tick(&job, history, shutdown).await;
        }
        let filter = Filter { state: self.state, since: self.since };
        let task = Task::Backfill { repos: self.repositories, to_github: self.to_github, filter };
        let (pace, began) = (Pace::of(&job.settings), Instant::now());
        let (report, mut pretended) = tokio::select! {
            outcome = job.run(&task, shutdown) => outcome?,
            never = progress::show(&job.store, pace, self.to_github) => never,
        };
        if self.dry_run {
            pretended.retain(|write| self.to_github || write.to == End::Tracker);
            print("dry run: nothing was changed; the backfill would copy")?;
            // Only a real run waits for the writes of the sync whose links it restores.
            let was_met = |id| known.iter().any(|it| it.repos.get(id).is_some_and(|repo| repo.surveyed));
            let rebuilds =
                job.store.read(|db| db.catalog())?.synced().any(|it| it.rebuilt && !was_met(&it.id));
            let reading = began.elapsed().max(if rebuilds { job.settings.settle } else { Duration::ZERO });
            print_lines(Estimate::new(&pretended, report.usage, reading, pace))?;
        } else {
            print("the backfill copied")?;
            print_lines(Copies(report.to))?;
            print_writes(&report)?;
        }
        let outcome = conclude(&report)?;
        if !report.unknown.is_empty() {
            let names: Vec<String> = report.unknown.iter().map(ToString::to_string).collect();
            let problem = "no such repository; check the name, and that the token can see it";
            return Err(BadSetting::new(names.join(", "), problem).into());
        }
        Ok(outcome.max(capture::tick(&job, history, shutdown).await?))
    }
}
