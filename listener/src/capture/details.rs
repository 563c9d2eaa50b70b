//! What takes a request for each pull request or commit: files, reviews and commits.

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use serde::{Deserialize, Serialize};
use url::Url;

use super::event::{Commit, Event, File, Review, Version};
use super::turn::Turn;
use crate::api::github::GitHub;
use crate::api::pager::PAGE_SIZE;
use crate::api::{Failure, Request};

/// Requests in flight at once.
const WIDTH: usize = 4;

/// Requests whose rows share a transaction. A crash repeats those requests, and no row.
const BATCH: usize = 100;

/// Failures in a row after which a request stops holding up its repository.
pub(super) const PATIENCE: u8 = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Subject {
    PullFiles(u64),
    PullReviews(u64),
    PullCommits(u64),
    CommitFiles(String),
}

/// A request that is owed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Detail {
    subject: Subject,
    /// The time of the pull request or commit, which its files take as theirs.
    at: Option<String>,
    /// A later page, and how many items came before it.
    page: Option<(Url, usize)>,
    failures: u8,
}

type Fetched = Result<(Vec<Event>, Option<Url>), Failure>;

impl Detail {
    pub fn new(subject: Subject, parent: &Event) -> Self {
        Self { subject, at: parent.created_at.clone(), page: None, failures: 0 }
    }

    fn describe(&self) -> String {
        match &self.subject {
            Subject::PullFiles(number) => format!("files of #{number}"),
            Subject::PullReviews(number) => format!("reviews of #{number}"),
            Subject::PullCommits(number) => format!("commits of #{number}"),
            Subject::CommitFiles(sha) => format!("files of {sha}"),
        }
    }

    /// The most that GitHub lists, however many there are.
    fn cap(&self) -> usize {
        match self.subject {
            Subject::PullFiles(_) | Subject::CommitFiles(_) => 3000,
            Subject::PullCommits(_) => 250,
            Subject::PullReviews(_) => usize::MAX,
        }
    }

    async fn fetch(self, github: &GitHub, base: Request, repo: &str) -> (Self, Fetched) {
        let fetched = self.read(github, base, repo).await;
        (self, fetched)
    }

    async fn read(&self, github: &GitHub, base: Request, repo: &str) -> Fetched {
        let of_pull = |base: Request, number, list| {
            base.path("pulls").push(number).path(list).query("per_page", PAGE_SIZE)
        };
        let request = match &self.subject {
            Subject::PullFiles(number) => of_pull(base, number, "files"),
            Subject::PullReviews(number) => of_pull(base, number, "reviews"),
            Subject::PullCommits(number) => of_pull(base, number, "commits"),
            Subject::CommitFiles(sha) => base.path("commits").push(sha),
        };
        let reply = github.send(github.resume(request, self.page.as_ref().map(|page| &page.0))).await?;
        let events = match &self.subject {
            Subject::PullFiles(number) => {
                reply.json::<Vec<File>>()?.into_iter().map(|it| it.in_pull(repo, *number, &self.at)).collect()
            }
            Subject::PullReviews(number) => {
                reply.json::<Vec<Review>>()?.iter().filter_map(|it| it.event(repo, *number)).collect()
            }
            Subject::PullCommits(number) => {
                reply.json::<Vec<Commit>>()?.iter().filter_map(|it| it.event(repo, Some(*number))).collect()
            }
            Subject::CommitFiles(sha) => reply
                .json::<Commit>()?
                .files
                .into_iter()
                .map(|it| it.in_commit(repo, sha, &self.at))
                .collect(),
        };
        Ok((events, reply.next()?))
    }
}

/// GitHub will never answer this request, unless it is the whole repository that is out of reach.
pub(super) fn is_lost(failure: &Failure) -> bool {
    matches!(failure, Failure::NotFound { .. } | Failure::Gone { .. } | Failure::Refused { status: 422, .. })
}

impl Turn<'_> {
    /// Sends a batch of the owed requests and saves their rows. What fails stays first in line.
    pub(super) async fn read_details(&mut self) -> Result<(), Failure> {
        let fetched = self.fetch_details().await;
        if fetched.iter().any(|(_, outcome)| outcome.as_ref().is_err_and(is_lost)) {
            self.confirm_access().await?;
        }
        let mut stop = None;
        self.commit(|log, cursor| {
            let mut again = Vec::new();
            for (mut detail, outcome) in fetched {
                match outcome {
                    Ok((events, next)) => {
                        for event in &events {
                            log.append(event, Version::undated(event))?;
                        }
                        let count = events.len() + detail.page.as_ref().map_or_default(|page| page.1);
                        if let Some(next) = next {
                            again.push(Detail { page: Some((next, count)), failures: 0, ..detail });
                        } else if count >= detail.cap() {
                            log.gap(detail.describe(), format!("GitHub lists only the first {count}"))?;
                        }
                    }
                    Err(failure) if is_lost(&failure) => log.gap(detail.describe(), failure.to_string())?,
                    Err(failure) => {
                        let paused = failure.paused_until().is_some();
                        detail.failures = detail.failures.saturating_add(u8::from(!paused));
                        if detail.failures >= PATIENCE && !paused {
                            log.fail(&failure);
                            cursor.set_aside.push(detail);
                        } else {
                            stop.get_or_insert(failure);
                            again.push(detail);
                        }
                    }
                }
            }
            cursor.details.splice(..0, again);
            Ok(())
        })?;
        stop.map_or(Ok(()), Err)
    }

    async fn fetch_details(&mut self) -> Vec<(Detail, Fetched)> {
        let (github, source) = (self.github, self.source);
        let (mut fetched, mut in_flight) = (Vec::new(), FuturesOrdered::new());
        let mut room = BATCH;
        loop {
            while room > 0 && in_flight.len() < WIDTH && !self.cursor.details.is_empty() && self.may_send() {
                room -= 1;
                self.report.requests += 1;
                in_flight.push_back(self.cursor.details.remove(0).fetch(
                    github,
                    self.request(""),
                    &source.key,
                ));
            }
            let Some((detail, outcome)) = in_flight.next().await else { return fetched };
            if outcome.as_ref().is_err_and(|failure| !is_lost(failure)) {
                room = 0;
            }
            fetched.push((detail, outcome));
        }
    }
}
