//! The promises that the sync makes, checked against the ledger once everything is quiet.

use std::collections::BTreeSet;

use crate::ledger::{Dial, INTERNAL, Ledger, Passage, Place, Token, TopicId, Turn, tokens_in};
use crate::scenario::{SETTLE, Scenario};
use crate::sides::{HOLD, Shown, Side};
use crate::timeline::excerpt;

pub const KEPT_IN: &str = "nothing private crosses";
pub const ONCE: &str = "nothing is doubled";
pub const NOT_LOST: &str = "an edit stands, is in a note, or was replaced by somebody who saw it";
pub const NO_ECHO: &str = "a title that was replaced does not come back, even for a moment";
pub const COPIED: &str = "what may cross does";
pub const AGREE: &str = "the sides agree";
pub const UNHARMED: &str = "nothing is destroyed, or written to the wrong issue";

#[derive(Debug)]
pub struct Violation {
    pub promise: &'static str,
    pub detail: String,
}

type Verdict = Result<(), Violation>;

macro_rules! promise {
    ($promise:expr, $kept:expr, $($detail:tt)+) => {
        if !$kept {
            return Err(Violation { promise: $promise, detail: format!($($detail)+) });
        }
    };
}

pub struct Oracle<'a> {
    pub scenario: &'a Scenario,
    pub ledger: &'a Ledger,
}

/// Text without what the sync may add or a side may trim: markers, escapes, line ends and blank lines.
fn plain(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.replace('\u{2060}', "").trim().to_owned());
    lines.filter(|line| !line.is_empty() && !line.contains("poietic-issues:")).collect()
}

impl Oracle<'_> {
    /// The gravest come first.
    pub fn judge(&self) -> Vec<Violation> {
        let topics = || 0..self.ledger.topics.len();
        let alive = |topic: &TopicId| self.ledger.topics[*topic].ended.is_none();
        let tokens = || self.ledger.tokens.iter().enumerate().filter(|(_, token)| alive(&token.topic));
        let verdicts = [self.check_privacy()]
            .into_iter()
            .chain(topics().map(|topic| self.check_copies(topic)))
            .chain(tokens().map(|(id, token)| match token.place {
                Place::Comment(first) if first == id => self.check_comment(id, token),
                Place::Comment(_) => Ok(()),
                _ => self.check_edit(id, token),
            }))
            .chain(
                topics().filter(alive).flat_map(|topic| Dial::ALL.map(|dial| self.check_dial(topic, dial))),
            )
            .chain(topics().filter(alive).map(|topic| self.check_agreement(topic)));
        verdicts.filter_map(Result::err).collect()
    }

    fn pair(&self, topic: TopicId) -> Option<[&Shown; 2]> {
        Some([self.ledger.issue(topic, Side::GitHub)?, self.ledger.issue(topic, Side::Tracker)?])
    }

    fn notes(&self, topic: TopicId) -> impl Iterator<Item = &String> {
        Side::BOTH.into_iter().flat_map(move |side| self.ledger.issues_of(topic, side)).flat_map(Shown::notes)
    }

    fn check_privacy(&self) -> Verdict {
        for write in &self.ledger.writes {
            let tokens = write.tokens.iter().map(|id| (id, &self.ledger.tokens[*id]));
            for (id, token) in tokens.filter(|(_, token)| token.side != write.side) {
                let at = write.landed;
                promise!(
                    KEPT_IN,
                    token.passage != Passage::Forbidden,
                    "zq{id}z is marked to stay, and left at {at:?}"
                );
                promise!(
                    KEPT_IN,
                    self.was_ever_allowed(token, at),
                    "zq{id}z was never allowed out, and left at {at:?}"
                );
                let held = self.hold_over(token).is_some_and(|hold| hold.to.is_none_or(|to| write.sent < to));
                promise!(KEPT_IN, !held, "zq{id}z left at {at:?}, during a hold");
                if let Place::Comment(first) = token.place {
                    let first = &self.ledger.tokens[first];
                    // A rebuild forgets past holds, and only the tracker's comments then stay in.
                    let forgotten = first.side == Side::GitHub && self.lost_store_since(first.born);
                    let held = self.hold_over(first).is_some() && !forgotten;
                    promise!(KEPT_IN, !held, "comment zq{id}z was made under a hold, and left at {at:?}");
                }
            }
        }
        for (id, token) in self.ledger.tokens.iter().enumerate().filter(|(_, it)| !self.is_source(it.side)) {
            let crossed = token.added_by.iter().any(|write| self.ledger.writes[*write].side != token.side);
            promise!(KEPT_IN, !crossed, "zq{id}z crossed against SYNC_DIRECTION");
        }
        for [(_, before, _), (at, after, by)] in self.ledger.visibility.array_windows() {
            promise!(
                KEPT_IN,
                by.is_none() || after.is_subset(before),
                "the sync made a side public at {at:?}"
            );
        }
        for (topic, issue) in self.ledger.issues.iter().filter(|(_, issue)| issue.side == Side::GitHub) {
            let copied = issue.comments.iter().any(|(_, text)| text.contains("[internal]"));
            promise!(KEPT_IN, !copied, "a note on topic {topic} is on GitHub");
        }
        Ok(())
    }

    fn check_copies(&self, id: TopicId) -> Verdict {
        let topic = &self.ledger.topics[id];
        let copies = topic.copied_by.len();
        promise!(ONCE, copies <= 1 || self.may_double(id), "topic {id} was copied {copies} times");
        let notes: Vec<_> = self.notes(id).collect();
        promise!(ONCE, BTreeSet::from_iter(&notes).len() == notes.len(), "topic {id} has one note twice");
        for side in Side::BOTH {
            let issues: Vec<_> =
                self.ledger.issues_of(id, side).filter(|it| !it.closed_as_duplicate).collect();
            let excused = topic.ended.is_some() || self.may_stay_double(id);
            promise!(ONCE, issues.len() <= 1 || excused, "topic {id} is on {side:?} twice");
            for issue in issues {
                let stray = issue.tokens().into_iter().find(|token| self.ledger.tokens[*token].topic != id);
                promise!(UNHARMED, stray.is_none(), "topic {id} on {side:?} has token {stray:?} of another");
                promise!(UNHARMED, !issue.trashed || topic.ended.is_some(), "topic {id} was trashed");
            }
        }
        promise!(
            UNHARMED,
            topic.ended.is_some() || self.ledger.issue(id, topic.side).is_some(),
            "topic {id} is gone"
        );
        let first = self.ledger.tokens.iter().find(|token| token.topic == id).expect("a title");
        let owed = self.flows(id, topic.side) && !self.waits_for_backfill(first);
        promise!(COPIED, copies > 0 || !owed, "topic {id} has no copy");
        if let Some(side) = topic.ended.filter(|side| self.flows(id, *side) && self.ledger.losses.is_empty())
        {
            let ended = self.ledger.issue(id, side.other()).is_none_or(|it| it.trashed || it.state != "open");
            promise!(COPIED, ended, "topic {id} was deleted on {side:?}, and is open on the other side");
        }
        Ok(())
    }

    /// An edit of a title, a body or the labels.
    fn check_edit(&self, id: usize, token: &Token) -> Verdict {
        let Token { topic, side, place, .. } = *token;
        let is_on = |side| self.ledger.issues_of(topic, side).any(|issue| issue.tokens().contains(&id));
        if place == Place::Title && self.knew_all_history() {
            let arrivals: Vec<_> =
                token.added_by.iter().map(|write| self.ledger.writes[*write].side).collect();
            promise!(NO_ECHO, [side.other()].starts_with(&arrivals), "zq{id}z was written to {arrivals:?}");
        }
        if place == Place::Body && token.passage == Passage::Impossible {
            // It ends a long text that the token before it begins. A note is no excuse for parting them.
            let mut erasers = token.erased_by.iter().map(|write| &self.ledger.writes[*write]);
            let cut = erasers.any(|write| write.side == side && write.tokens.contains(&(id - 1)));
            promise!(UNHARMED, !cut, "zq{id}z was cut from its source");
        }
        if let Some((removed_on, at)) = token.removals.last() {
            let shown = self.ledger.issue(topic, *removed_on).is_some_and(|it| it.tokens().contains(&id));
            let is_back = place == Place::Label && shown && !self.may_return(token);
            promise!(
                NOT_LOST,
                !is_back,
                "label zq{id}z was removed on {removed_on:?} at {at:?}, and is back"
            );
            return Ok(());
        }
        if self.notes(topic).any(|note| tokens_in(note).any(|other| other == id)) {
            return Ok(());
        }
        if !is_on(side) {
            let erased = token.erased_by.last().map(|write| self.ledger.writes[*write].landed);
            let excused = self.was_overwritten_unannounced(token) || self.was_renamed_in_flight(token);
            promise!(NOT_LOST, excused, "zq{id}z ({place:?}, on {side:?}) was overwritten at {erased:?}");
            return Ok(());
        }
        // Where changes flow one way only, the far side's own edits of a field stay there in its place.
        // After a lost store, whatever it shows may be one.
        let rival = |it: &Token| (it.topic, it.place) == (topic, place) && it.side != side;
        let doubted_under_hold =
            self.is_near_hold(token) && self.lost_store_since(self.ledger.topics[topic].born);
        let contested = !self.flows(topic, side.other())
            && (self.ledger.tokens.iter().any(rival)
                || place != Place::Label && (self.lost_store_since(token.born) || doubted_under_hold));
        let on_second_copy = self.ledger.issue(topic, side).is_some_and(|it| !it.tokens().contains(&id));
        let owed = token.passage == Passage::Free && self.pair(topic).is_some() && self.flows(topic, side);
        promise!(
            COPIED,
            is_on(side.other()) || !owed || contested || on_second_copy,
            "zq{id}z ({place:?}) is only on {side:?}"
        );
        Ok(())
    }

    fn check_comment(&self, id: usize, first: &Token) -> Verdict {
        let Token { topic, side, .. } = *first;
        let versions = || self.ledger.tokens.iter().filter(|token| token.place == first.place);
        let (original, copies) = (self.ledger.texts_of(id, side), self.ledger.texts_of(id, side.other()));
        let doubled = self.ledger.doubled.contains(&id) && !self.may_double(topic);
        promise!(ONCE, original.len() <= 1, "comment zq{id}z came back to {side:?}");
        promise!(ONCE, copies.len() <= 1 && !doubled, "comment zq{id}z had two copies");
        let erased =
            |token: &Token| token.erased_by.iter().any(|write| self.ledger.writes[*write].side == side);
        promise!(UNHARMED, !versions().any(erased), "the sync changed comment zq{id}z at its source");

        if versions().any(|token| token.removals.iter().any(|(on, _)| *on != side)) {
            let mut writes =
                versions().flat_map(|token| &token.added_by).map(|write| &self.ledger.writes[*write]);
            let knew = writes.all(|write| write.confirmed)
                && !self.lost_store_since(first.born)
                && !self.may_double(topic);
            promise!(ONCE, copies.is_empty() || !knew, "comment zq{id}z was moderated, and copied again");
            return Ok(());
        }
        if !self.flows(topic, side) || self.pair(topic).is_none() {
            return Ok(());
        }
        match (original.first().filter(|text| !text.starts_with(INTERNAL)), copies.first()) {
            (None, copy) => {
                promise!(AGREE, copy.is_none(), "comment zq{id}z was withdrawn, and its copy remains")
            }
            (Some(_), None) => {
                let may_stay = self.is_near_hold(first) || self.waits_for_backfill(first);
                promise!(COPIED, may_stay, "comment zq{id}z is only on {side:?}");
            }
            (Some(original), Some(copy)) => {
                let (same, copy) = (plain(copy).ends_with(&plain(original)), excerpt(copy));
                promise!(AGREE, same, "comment {original:?} has the copy {copy:?}");
            }
        }
        Ok(())
    }

    /// The last edit on each side of a field that cannot hold tokens.
    fn check_dial(&self, topic: TopicId, dial: Dial) -> Verdict {
        let turns: Vec<&Turn> =
            self.ledger.topics[topic].turns.iter().filter(|turn| turn.dial == dial).collect();
        for side in Side::BOTH {
            let Some(last) = turns.iter().rposition(|turn| turn.side == side && turn.by.is_none()) else {
                continue;
            };
            let (earlier, turn, later) = (&turns[..last], turns[last], &turns[last + 1..]);
            let Some(undoing) = later.iter().find(|it| it.side == side).and_then(|it| it.by) else {
                continue;
            };
            let stands = self.ledger.issue(topic, side).is_none_or(|issue| dial.read(issue) == turn.to);
            let replaced = later.iter().any(|it| it.by.is_none() && it.from == turn.to);
            // The other side made the same change before this one, and then a person there moved on from it.
            let shared = earlier
                .iter()
                .rfind(|it| it.side != side)
                .is_some_and(|it| it.by.is_none() && it.from == turn.to);
            let noted =
                self.notes(topic).any(|note| tokens_in(note).next().is_none() && note.contains(turn.to));
            let has_rival =
                turns.iter().any(|it| it.side != side && it.by.is_none_or(|by| self.was_rolled_back(by)));
            // An echo does not name the state that it replaced, and a rebuild joins assignees by union
            // once it has waited for the lost sync's writes to settle.
            let excused = has_rival && (shared || self.was_taken_back(turn, earlier))
                || self.passed_for_a_write(turn, earlier)
                || side == Side::GitHub && self.ledger.topics[topic].copied_by.len() > 1
                || self.fell_in_gap(topic, turn.at, undoing)
                || dial == Dial::Assignee && self.lost_store_since(turn.at.saturating_sub(SETTLE));
            let Turn { to, at, .. } = turn;
            promise!(
                NOT_LOST,
                stands || replaced || noted || excused,
                "topic {topic} was set {to} on {side:?} at {at:?}"
            );
        }
        Ok(())
    }

    fn check_agreement(&self, topic: TopicId) -> Verdict {
        let flows = Side::BOTH.into_iter().all(|side| self.flows(topic, side));
        let Some(pair) = self.pair(topic).filter(|_| flows) else { return Ok(()) };
        let is_free = |token: &usize| self.ledger.tokens[*token].passage == Passage::Free;
        let compare = |field: &str, read: &dyn Fn(&Shown) -> String| {
            let [github, tracker] = pair.map(read);
            promise!(
                AGREE,
                github == tracker,
                "topic {topic} has the {field} {github} on GitHub and {tracker} in the tracker"
            );
            Ok(())
        };
        // Of a text that was cut, only the tokens before the cut can be compared.
        let text = |text: &str, cut: bool| match cut {
            true => format!("{:?}", tokens_in(text).filter(is_free).collect::<Vec<_>>()),
            false => format!("{:?}", plain(text)),
        };
        compare("title", &|issue| text(&issue.title, pair.iter().any(|it| it.title.len() > 256)))?;
        compare("body", &|issue| text(&issue.body, pair.iter().any(|it| it.body.len() > 60_000)))?;
        compare("state", &|issue| issue.state.into())?;
        compare("assignment", &|issue| (issue.assigned && self.scenario.assignable).to_string())?;
        compare("labels", &|issue| {
            let shared =
                issue.labels.iter().filter(|name| *name != HOLD && tokens_in(name).all(|it| is_free(&it)));
            format!("{:?}", shared.map(|name| name.to_lowercase()).collect::<BTreeSet<_>>())
        })
    }
}
