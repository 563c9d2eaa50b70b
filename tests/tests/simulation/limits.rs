//! When something may cross, and the documented limits of the sync. The oracle excuses nothing else.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::ledger::{Hold, Place, Time, Token, TopicId, Turn, WriteId};
use crate::oracle::Oracle;
use crate::sides::Side;

const SECOND: Duration = Duration::from_secs(1);

impl Oracle<'_> {
    /// For each stretch of time between two moments, whether privacy lets content leave `side`.
    fn permission(&self, side: Side, from: Time, to: Time) -> impl Iterator<Item = bool> {
        let changes = &self.ledger.visibility;
        let first = changes.iter().rposition(|(at, ..)| *at < from).unwrap_or(0);
        changes[first..].iter().take_while(move |(at, ..)| *at <= to).map(move |(_, public, _)| {
            let exposes = !public.contains(&side) && public.contains(&side.other());
            self.scenario.publish || !exposes
        })
    }

    /// Whether `SYNC_DIRECTION` lets changes leave `side`.
    pub fn is_source(&self, side: Side) -> bool {
        self.scenario.direction != if side == Side::GitHub { "to-github" } else { "to-tracker" }
    }

    /// Visibility is read after the content it guards, so one allowed moment since its writing is enough.
    pub fn was_ever_allowed(&self, token: &Token, until: Time) -> bool {
        self.permission(token.side, token.born, until).any(|allowed| allowed)
    }

    /// Whether a topic's changes on `side` have always been allowed to cross, and are not on hold now.
    pub fn flows(&self, topic: TopicId, side: Side) -> bool {
        let topic = &self.ledger.topics[topic];
        // A lost store forgets when publishing began, and permission is not retroactive.
        let publishing_forgotten = self.scenario.publish && self.lost_store_since(topic.born);
        topic.holds.iter().all(|hold| hold.to.is_some())
            && self.is_source(side)
            && !publishing_forgotten
            && self.permission(side, topic.born, Time::MAX).all(|allowed| allowed)
    }

    /// How long a hold can go unnoticed by an engine that looks before it acts.
    fn blink(&self) -> Duration {
        self.scenario.longest_lag() + 8 * self.scenario.longest_trip() + SECOND
    }

    /// The hold under which something was clearly written.
    pub fn hold_over(&self, token: &Token) -> Option<&Hold> {
        let topic = &self.ledger.topics[token.topic];
        topic.holds.iter().find(|hold| {
            let begun = hold.from + self.blink() <= token.born || hold.from_birth;
            begun && hold.to.is_none_or(|to| token.born + SECOND < to)
        })
    }

    /// Whether something was written under a hold, or so near one that either outcome is right.
    pub fn is_near_hold(&self, token: &Token) -> bool {
        self.ledger.topics[token.topic].holds.iter().any(|hold| {
            hold.from <= token.born + self.blink() && hold.to.is_none_or(|to| token.born <= to + self.blink())
        })
    }

    /// Whether the store was lost after this time, or had been and was not yet rebuilt.
    pub fn lost_store_since(&self, time: Time) -> bool {
        self.ledger.losses.iter().any(|loss| {
            loss.listed.len() < 2 || loss.listed.values().any(|listed| time <= *listed + self.blink())
        })
    }

    /// Otherwise the side that was updated later wins a field, whichever value is the older.
    pub fn knew_all_history(&self) -> bool {
        self.ledger.losses.is_empty() && self.ledger.writes.iter().all(|write| write.confirmed)
    }

    fn lost_store_between(&self, from: Time, to: Time) -> bool {
        self.ledger.losses.iter().any(|loss| (from..=to).contains(&loss.at))
    }

    /// "After a lost store, issues and comments that had not crossed yet wait for `backfill`." A comment
    /// on GitHub is no such case, since its issue's link says that it belongs in the tracker.
    pub fn waits_for_backfill(&self, token: &Token) -> bool {
        let is_github_comment = token.side == Side::GitHub && matches!(token.place, Place::Comment(_));
        !is_github_comment && self.lost_store_since(token.born)
    }

    /// Whether an edit on GitHub fell between a write and the read that came just before it.
    pub fn fell_in_gap(&self, topic: TopicId, edited: Time, write: WriteId) -> bool {
        let write = &self.ledger.writes[write];
        let just_before = write.sent.saturating_sub(12 * self.scenario.longest_trip())..=write.sent;
        let mut reads = self.ledger.reads.iter().filter(|read| read.topic == topic);
        write.side == Side::GitHub
            && reads.any(|read| read.as_of <= edited && just_before.contains(&read.answered))
    }

    /// "With no webhook for it, an edit made on GitHub between our read and our write is overwritten."
    /// "A note waits for a hold to end." A webhook that went down with the store, or tells of a write that
    /// the store forgot, is as good as none.
    pub fn was_overwritten_unannounced(&self, token: &Token) -> bool {
        token.erased_by.iter().any(|id| {
            let write = &self.ledger.writes[*id];
            let unannounced = !write.echoed || self.lost_store_between(write.sent, Time::MAX);
            let on_hold = self.ledger.topics[token.topic].holds.iter().any(|hold| hold.to.is_none());
            token.side == Side::GitHub
                && (unannounced || on_hold)
                && self.fell_in_gap(token.topic, token.born, *id)
        })
    }

    /// "A label that is renamed just as the sync takes it off an issue comes off under its new name."
    /// A rename changes no issue's version, so no condition on the write can catch it.
    pub fn was_renamed_in_flight(&self, token: &Token) -> bool {
        let planned_before =
            |write: &WriteId| self.ledger.writes[*write].sent < token.born + self.blink() + SECOND;
        token.renamed && token.erased_by.iter().any(planned_before)
    }

    /// Why a label that a person removed may come back. "A change made and taken back between two reads
    /// is no change" covers removing what an unconfirmed write added. And a rebuild joins labels by union.
    pub fn may_return(&self, token: &Token) -> bool {
        let writes = || token.added_by.iter().map(|write| &self.ledger.writes[*write]);
        let taken_back = |(side, at): &(Side, Time)| {
            writes()
                .rfind(|write| write.side == *side && write.landed <= *at)
                .is_some_and(|write| !write.confirmed)
        };
        let across_loss = |(first, last): (Time, Time)| self.lost_store_between(first, last);
        token.removals.iter().any(taken_back)
            || writes()
                .map(|it| it.sent)
                .next()
                .zip(writes().map(|it| it.sent).next_back())
                .is_some_and(across_loss)
    }

    /// "A change made and taken back between two reads is no change": the turn restored a value after
    /// other turns on its side, none of which the engine copied, or made and knew to have landed.
    pub fn was_taken_back(&self, turn: &Turn, earlier: &[&Turn]) -> bool {
        let was_copied = |it: &Turn| {
            let mut copies = earlier.iter().filter(|copy| copy.side != it.side && copy.to == it.to);
            let is_later = |write: WriteId| it.at < self.ledger.writes[write].sent;
            copies.any(|copy| copy.by.is_some_and(|write| is_later(write) && !self.was_rolled_back(write)))
        };
        let unnoticed = |it: &&&Turn| match it.by {
            Some(write) => !self.ledger.writes[write].confirmed || self.was_rolled_back(write),
            None => !was_copied(it),
        };
        earlier
            .iter()
            .rev()
            .filter(|it| it.side == turn.side)
            .take_while(unnoticed)
            .any(|it| it.from == turn.to)
    }

    /// "A value that somebody sets while an unanswered write of that value is pending passes for the write."
    pub fn passed_for_a_write(&self, turn: &Turn, earlier: &[&Turn]) -> bool {
        let mut uncopied = earlier.iter().rev().take_while(|it| it.side != turn.side || it.by.is_none());
        let interrupted =
            |since: Time| self.ledger.interruptions.iter().any(|at| (since..=turn.at).contains(at));
        uncopied.any(|it| it.side != turn.side && it.by.is_none() && it.to == turn.to && interrupted(it.at))
    }

    /// Whether the store went back to a backup from before a write was answered. What the write did then
    /// looks like somebody's edit.
    pub fn was_rolled_back(&self, write: WriteId) -> bool {
        let write = &self.ledger.writes[write];
        let answered = write.landed + self.scenario.longest_trip();
        self.ledger
            .losses
            .iter()
            .any(|loss| write.sent <= loss.at && loss.backup.is_some_and(|at| at <= answered))
    }

    /// "If GitHub shows a create later than `SYNC_SETTLE`, a second copy can exist until the sync sees it."
    /// What people do to that one stays there.
    pub fn may_double(&self, topic: TopicId) -> bool {
        let concerns = |token: &usize| self.ledger.tokens[*token].topic == topic;
        self.ledger.writes.iter().any(|write| write.overdue && write.tokens.iter().any(concerns))
    }

    /// After a lost state file, "a second copy that GitHub shows late passes for a new issue if the first has
    /// been retitled".
    pub fn may_stay_double(&self, topic: TopicId) -> bool {
        let standing = self.ledger.issues_of(topic, Side::GitHub).filter(|it| !it.closed_as_duplicate);
        let titles: BTreeSet<_> = standing.map(|issue| &issue.title).collect();
        self.may_double(topic) && !self.ledger.losses.is_empty() && titles.len() > 1
    }
}
