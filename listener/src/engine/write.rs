//! The one way that a write reaches a side: record the intent, send it, advance the snapshots.

use super::work::{Stop, Work};
use super::{Mode, Tally};
use crate::api::Failure;
use crate::model::{Answer, End, Key, Read, Write};
use crate::plan::{Known, outcome};
use crate::side::Order;

impl Work<'_> {
    /// Answers whether the write was applied. If not, the plan has changed and is to be made again.
    pub(super) async fn write(&mut self, to: End, key: &Key, write: &Write) -> Result<bool, Stop> {
        let engine = self.engine;
        if engine.mode() == Mode::Import && to == End::GitHub {
            return Err(Stop::NotNow);
        }
        let Some(issue) = self.facts.issues.get(key).and_then(Known::issue).cloned() else {
            return Ok(false);
        };
        let source =
            self.memory.link.as_ref().map_or(&issue.name, |link| &link.members[to.other()].name).clone();
        self.refresh();
        outcome::sending(&self.facts, &mut self.memory, to, key, write);

        let order = Order { write, issue: &issue, source: &source, attempt: self.setback.refusals };
        let answer = if self.pretended.is_some() {
            Ok(self.pretend_to_write(to, order))
        } else {
            engine.store.write_lazily(|db| self.save(db))?;
            engine.store.flush().await?;
            engine.timed(engine.sides[to].apply(order)).await
        };
        (self.slot, self.facts.slot) = (None, None);
        self.refresh();
        match answer {
            Ok(answer) => self.applied(to, key, write, answer)?,
            Err(Failure::NotFound { .. }) if self.is_about_a_deleted_comment(key, write).await? => {
                let now = engine.moment();
                self.applied(to, key, write, Read::at(Answer::Done, now))?;
            }
            Err(failure) => return self.not_applied(to, key, write, failure).map(|()| false),
        }
        Ok(true)
    }

    /// Lost access is a 404 too, and may have been given back since.
    async fn is_about_a_deleted_comment(&self, key: &Key, write: &Write) -> Result<bool, Failure> {
        let (Write::EditComment { id, .. } | Write::DeleteComment { id, .. }) = write else {
            return Ok(false);
        };
        let side = &self.engine.sides[key.end];
        Ok(side.read(&key.id).await?.issue().is_some() && !side.has_comment(&key.id, id).await?)
    }

    fn applied(&mut self, to: End, key: &Key, write: &Write, answer: Read<Answer>) -> Result<(), Stop> {
        if let Answer::Issue { issue, .. } = &answer.value {
            self.locks.take(&Key::new(to, &issue.id));
        }
        let dropped = outcome::applied(&mut self.facts, &mut self.memory, to, key, write, answer);
        (self.surprise, self.setback.tries) = Default::default();
        if self.pretended.is_some() {
            return Ok(());
        }
        let issue = self.name();
        let target = self.memory.link.as_ref().map_or(&issue, |link| &link.members[to].name);
        tracing::info!(issue, on = target, "{write}");
        self.actions.push(format!("{target}: {write}"));
        for change in dropped {
            tracing::warn!(issue, "{to} dropped {change} without a word; it stays on its own side");
            self.actions.push(format!("{target}: {change} was dropped"));
        }
        {
            let counts = &mut self.engine.state().counts;
            counts.to[to].add(Tally::of(write));
            counts.conflicts += u64::from(matches!(write, Write::Note(_)));
        }
        // Saved before anything else can go wrong, and before the next in line makes its copy.
        Ok(self.engine.store.write_lazily(|db| self.save(db))?)
    }

    fn not_applied(&mut self, to: End, key: &Key, write: &Write, failure: Failure) -> Result<(), Stop> {
        if let Failure::Retry { .. } = failure {
            outcome::unknown(&self.facts, &mut self.memory, to, key, write);
            return Err(failure.into());
        }
        match failure.paused_until() {
            Some(_) => outcome::turned_away(&mut self.memory, key),
            None => outcome::not_applied(&mut self.memory, key),
        }
        let message = failure.to_string();
        match failure {
            Failure::Refused { status: 0 | 400 | 413 | 422, .. } => {
                if !outcome::refused(&mut self.facts, &mut self.memory, to, write, &message) {
                    return Err(failure.into());
                }
                tracing::warn!(issue = self.name(), "{to} refused to {write}: {message}");
                self.actions.push(format!("{to} refused to {write}: {message}"));
            }
            // The issue is not as it was read. Reading it again shows how, unless it says the same twice.
            Failure::Refused { status: 409 | 412, .. }
            | Failure::NotFound { .. }
            | Failure::Gone { .. }
            | Failure::Moved { .. } => {
                let conflict = matches!(failure, Failure::Refused { status: 412, .. });
                if !conflict
                    && (matches!(write, Write::Create(_)) || self.surprise.replace(message).is_some())
                {
                    return Err(failure.into());
                }
                self.facts.issues.entry(key.clone()).or_default().found = None;
                self.setback.refusals += 1;
            }
            failure => return Err(failure.into()),
        }
        Ok(())
    }
}
