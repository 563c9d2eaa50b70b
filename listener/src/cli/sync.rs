//! `github-sync sync`

use tokio_util::sync::CancellationToken;

use super::job::{Job, conclude, print_writes};
use super::{Outcome, capture, print};
use crate::engine::{Mode, Task};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Sync {
    /// Compare every issue, which also finds deletions
    #[arg(long)]
    full: bool,
    /// Print what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Sync {
    pub async fn run(self, settings: Settings, shutdown: &CancellationToken) -> anyhow::Result<Outcome> {
        let job = Job::new(settings, if self.dry_run { Mode::DryRun } else { Mode::Jobs })?;
        if job.settings.tracker.is_none() {
            return capture::tick(&job, None, shutdown).await;
        }
        let (report, pretended) = job.run(&Task::Sync { full: self.full }, shutdown).await?;
        if self.dry_run {
            pretended.iter().try_for_each(print)?;
            print(format_args!("dry run: {} planned, none sent", crate::count(pretended.len(), "write")))?;
        } else {
            print_writes(&report)?;
        }
        Ok(conclude(&report)?.max(capture::tick(&job, None, shutdown).await?))
    }
}
