//! Follows a plan without sending its writes, for `--dry-run` and `explain`.

use std::fmt;

use tokio_util::sync::CancellationToken;

use super::work::{Stop, Work};
use super::{Engine, Tally};
use crate::api::Failure;
use crate::model::{
    Answer, Comment, CommentId, End, Hint, HomeId, Issue, IssueId, Key, PRETENDED, Read, RepoId, Write,
};
use crate::plan::{Facts, Need, Step};
use crate::side::Order;

/// A write that would have been sent.
#[derive(Debug, Clone)]
pub struct Pretended {
    pub issue: String,
    pub to: End,
    pub what: String,
    pub tally: Tally,
}

impl fmt::Display for Pretended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}: {}", self.issue, self.to, self.what)
    }
}

/// What the next reconcile of an issue would do.
pub struct Forecast {
    /// What was read, before any write was pretended.
    pub facts: Facts,
    pub writes: Vec<Pretended>,
    pub end: Result<Step, Failure>,
}

impl Engine {
    /// Reads both sides and plans, and changes neither them nor the store.
    pub async fn forecast(&self, key: Key, repo: RepoId) -> Result<Forecast, Failure> {
        let failure = |stop| match stop {
            Stop::Failed(failure) => failure,
            Stop::Store(error) => error.into(),
            _ => Failure::retry("it is being reconciled at this moment"),
        };
        let mut work = self.store.read(|db| Ok(Work::open(self, db, key, repo, false)))?.map_err(failure)?;
        (work.saves, work.pretended) = (false, Some(Vec::new()));
        for known in work.facts.issues.values_mut() {
            known.hint.merge(Hint::look(work.facts.now));
        }
        // One by one, so that a side that fails does not hide what the other has.
        let mut read = Ok(());
        for key in Vec::from_iter(work.facts.issues.keys().cloned()) {
            read = read.and(work.get(vec![Need::Issue(key)]).await);
        }
        let facts = work.facts.clone();
        let end = async {
            read?;
            work.follow_plan(&CancellationToken::new()).await
        }
        .await
        .map_err(failure);
        Ok(Forecast { facts, writes: work.pretended.take().unwrap_or_default(), end })
    }

    /// The writes that a dry run has pretended so far.
    pub fn take_pretended(&self) -> Vec<Pretended> {
        std::mem::take(&mut self.state().pretended)
    }

    pub(crate) fn pretend(&self, issue: &impl ToString, what: &str) {
        let (issue, what) = (issue.to_string(), what.into());
        self.state().pretended.push(Pretended {
            issue,
            to: End::Tracker,
            what,
            tally: Tally { writes: 1, ..Tally::default() },
        });
    }

    pub(super) fn pretended_visibility(&self, home: &HomeId) -> Option<bool> {
        let catalog = home.is_pretended().then(|| self.catalog())?;
        catalog.at(End::Tracker, home).next().map(|repo| !repo.private)
    }
}

impl Work<'_> {
    /// Answers as a side that takes everything would.
    pub(super) fn pretend_to_write(&mut self, to: End, Order { write, issue, .. }: Order) -> Read<Answer> {
        let pretended =
            Pretended { issue: self.name(), to, what: write.to_string(), tally: Tally::of(write) };
        self.pretended.get_or_insert_default().push(pretended);

        let (now, mut issue) = (self.engine.moment(), issue.clone());
        let comment = |id: CommentId, body: &str| {
            Answer::Comment(Box::new(Comment {
                id,
                body: body.into(),
                created_at: now,
                updated_at: now,
                ..Comment::default()
            }))
        };
        let value = match write {
            Write::Create(draft) => {
                let (id, name) =
                    (IssueId(format!("{PRETENDED}{}", issue.id)), format!("the copy of {}", issue.name));
                let copy = Issue {
                    id,
                    name,
                    home: draft.home.clone(),
                    fields: draft.fields.clone(),
                    ..Issue::default()
                };
                Answer::issue(copy)
            }
            Write::Comment { text, .. } | Write::Note(text) => {
                comment(CommentId(format!("{PRETENDED}{now}")), text)
            }
            Write::EditComment { id, text, .. } => comment(id.clone(), text),
            Write::DeleteComment { .. } => Answer::Done,
            Write::Edit(crossings) => {
                crossings.iter().for_each(|crossing| issue.fields.set(crossing.change.clone()));
                Answer::issue(issue)
            }
            Write::Trash => Answer::issue(Issue { trashed: true, ..issue }),
            Write::Stamp(_) | Write::CloseDuplicate => Answer::issue(issue),
        };
        Read::at(value, now)
    }

    /// Once a write has been pretended, reading the side again would undo it. So what is in hand is used again.
    pub(super) fn pretend_to_read(&mut self, need: &Need) -> bool {
        let (Some(writes), Need::Issue(key) | Need::Thread(key, _)) = (&self.pretended, need) else {
            return false;
        };
        let (now, known) = (self.engine.moment(), self.facts.issues.entry(key.clone()).or_default());
        let touched = writes.iter().any(|write| write.to == key.end);
        match (need, &mut known.found, &mut known.thread) {
            (Need::Issue(_), Some(found), _) if touched || !known.listed => {
                (found.asked, found.answered) = (now, now)
            }
            (Need::Thread(..), _, Some(thread)) if thread.value.complete => {
                (thread.asked, thread.answered) = (now, now)
            }
            _ => return false,
        }
        true
    }
}
