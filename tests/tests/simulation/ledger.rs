//! The record that the oracle judges by. It is kept from outside the engine, by looking at both sides
//! after each change.
//!
//! Every piece of text that a person writes holds a new [`Token`], which shows where that edit went.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::sides::{HOLD, Shown, Side, Sides};

/// Since the simulation began.
pub type Time = Duration;
/// An issue and all its copies, as a place in [`Ledger::topics`].
pub type TopicId = usize;
/// A place in [`Ledger::writes`].
pub type WriteId = usize;

/// The places in [`Ledger::tokens`] of the tokens in a text.
pub fn tokens_in(text: &str) -> impl Iterator<Item = usize> {
    text.split("zq").skip(1).filter_map(|rest| rest.split_once('z')?.0.parse().ok())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Title,
    Body,
    Label,
    /// With the token that the comment first had.
    Comment(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    Free,
    /// Past the other side's length limit, or refused by it.
    Impossible,
    /// `[internal]`, or a local label.
    Forbidden,
}

#[derive(Debug)]
pub struct Token {
    pub topic: TopicId,
    pub side: Side,
    pub place: Place,
    pub passage: Passage,
    pub born: Time,
    /// It is the new name of a label.
    pub renamed: bool,
    /// Where and when a person who saw it removed it.
    pub removals: Vec<(Side, Time)>,
    /// The engine's writes that put it on an issue or took it off.
    pub added_by: Vec<WriteId>,
    pub erased_by: Vec<WriteId>,
}

/// A field with few values, so that its edits cannot hold tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dial {
    State,
    Assignee,
}

impl Dial {
    pub const ALL: [Self; 2] = [Self::State, Self::Assignee];

    pub fn read(self, issue: &Shown) -> &'static str {
        match (self, issue.assigned) {
            (Self::State, _) => issue.state,
            (Self::Assignee, true) => "assigned",
            (Self::Assignee, false) => "unassigned",
        }
    }
}

#[derive(Debug)]
pub struct Turn {
    pub dial: Dial,
    pub side: Side,
    pub from: &'static str,
    pub to: &'static str,
    pub at: Time,
    /// None if a person turned it.
    pub by: Option<WriteId>,
}

#[derive(Debug)]
pub struct Hold {
    pub side: Side,
    pub from: Time,
    pub to: Option<Time>,
    /// The issue was opened with it.
    pub from_birth: bool,
}

#[derive(Debug)]
pub struct Topic {
    pub side: Side,
    pub born: Time,
    pub copied_by: Vec<WriteId>,
    pub turns: Vec<Turn>,
    pub holds: Vec<Hold>,
    /// Where a person deleted or trashed it.
    pub ended: Option<Side>,
}

#[derive(Debug)]
pub struct Write {
    pub side: Side,
    pub sent: Time,
    pub landed: Time,
    /// The engine got its answer.
    pub confirmed: bool,
    /// The engine got the `issues.edited` webhook that it caused.
    pub echoed: bool,
    /// It landed later than the engine is asked to wait.
    pub overdue: bool,
    pub tokens: BTreeSet<usize>,
}

/// An answer about one GitHub issue that reached the engine.
pub struct Read {
    pub topic: TopicId,
    pub as_of: Time,
    pub answered: Time,
}

/// The store was wiped or rolled back.
pub struct Loss {
    pub at: Time,
    /// When the backup that took its place was made.
    pub backup: Option<Time>,
    /// When the engine next got a list of each side's issues.
    pub listed: BTreeMap<Side, Time>,
}

pub struct Ledger {
    start: Instant,
    pub topics: Vec<Topic>,
    pub tokens: Vec<Token>,
    pub writes: Vec<Write>,
    pub reads: Vec<Read>,
    pub losses: Vec<Loss>,
    /// When the engine crashed, or a write failed.
    pub interruptions: Vec<Time>,
    /// Each change in which sides are public, and the write that made it if no person did.
    pub visibility: Vec<(Time, BTreeSet<Side>, Option<WriteId>)>,
    /// Both sides as they are now.
    pub issues: Vec<(TopicId, Shown)>,
    /// Comments, by their first token, that had two copies at once.
    pub doubled: BTreeSet<usize>,
}

impl Shown {
    /// Those in its fields and its comments, but not in notes, which quote old values.
    pub fn tokens(&self) -> BTreeSet<usize> {
        let comments = self.comments.iter().map(|(_, text)| text).filter(|text| !is_note(text));
        [&self.title, &self.body]
            .into_iter()
            .chain(&self.labels)
            .chain(comments)
            .flat_map(|it| tokens_in(it))
            .collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.comments.iter().map(|(_, text)| text).filter(|text| is_note(text))
    }
}

/// What people put in front of an internal comment. It differs from how the sync's notes go on.
pub const INTERNAL: &str = "[internal] between us:";

/// Only notes have a fence. One that is too private for the tracker is on GitHub, with no `[internal]`.
fn is_note(text: &str) -> bool {
    text.contains("\n```")
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            topics: Vec::new(),
            tokens: Vec::new(),
            writes: Vec::new(),
            reads: Vec::new(),
            losses: Vec::new(),
            interruptions: Vec::new(),
            visibility: Vec::new(),
            issues: Vec::new(),
            doubled: BTreeSet::new(),
        }
    }

    pub fn now(&self) -> Time {
        self.start.elapsed()
    }

    pub fn new_topic(&mut self, side: Side) -> TopicId {
        let (copied_by, turns, holds) = Default::default();
        self.topics.push(Topic { side, born: self.now(), copied_by, turns, holds, ended: None });
        self.topics.len() - 1
    }

    pub fn new_token(&mut self, topic: TopicId, side: Side, place: Place, passage: Passage) -> String {
        let (removals, added_by, erased_by) = Default::default();
        self.tokens.push(Token {
            topic,
            side,
            place,
            passage,
            born: self.now(),
            renamed: false,
            removals,
            added_by,
            erased_by,
        });
        format!("zq{}z", self.tokens.len() - 1)
    }

    pub fn topic_of(&self, side: Side, id: &str) -> Option<TopicId> {
        self.issues.iter().find(|(_, issue)| issue.side == side && issue.id == id).map(|(topic, _)| *topic)
    }

    pub fn issues_of(&self, topic: TopicId, side: Side) -> impl Iterator<Item = &Shown> {
        self.issues
            .iter()
            .filter(move |(it, issue)| *it == topic && issue.side == side)
            .map(|(_, issue)| issue)
    }

    /// The issue that stands for a topic on one side.
    pub fn issue(&self, topic: TopicId, side: Side) -> Option<&Shown> {
        self.issues_of(topic, side).find(|issue| !issue.closed_as_duplicate)
    }

    /// The first token of the comment that a text is, or is a copy of.
    pub fn comment_in(&self, text: &str) -> Option<usize> {
        match self.tokens[tokens_in(text).next().filter(|_| !is_note(text))?].place {
            Place::Comment(first) => Some(first),
            _ => None,
        }
    }

    /// The texts that one side has for a comment.
    pub fn texts_of(&self, comment: usize, side: Side) -> Vec<&String> {
        let texts = self.issues_of(self.tokens[comment].topic, side).flat_map(|issue| &issue.comments);
        texts.map(|(_, text)| text).filter(|text| self.comment_in(text) == Some(comment)).collect()
    }

    /// Records what has changed since the last look: by a write of the engine's, or else by a person.
    pub fn observe(&mut self, sides: &Sides, by: Option<WriteId>) {
        let public = Side::BOTH.into_iter().filter(|side| sides.is_public(*side)).collect();
        if self.visibility.last().is_none_or(|(_, before, _)| *before != public) {
            self.visibility.push((self.now(), public, by));
        }
        let before = std::mem::take(&mut self.issues);
        for new in sides.look() {
            let old = before.iter().find(|(_, old)| old.side == new.side && old.id == new.id);
            let named = || self.tokens[tokens_in(&new.title).next().expect("a title has a token")].topic;
            let (topic, old) = (old.map_or_else(named, |(topic, _)| *topic), old.map(|(_, old)| old));
            if old != Some(&new) {
                self.compare(topic, old, &new, by);
            }
            self.issues.push((topic, new));
        }
        for token in by.map_or_default(|write| self.writes[write].tokens.clone()) {
            if let Token { place: Place::Comment(first), side, .. } = self.tokens[token]
                && self.texts_of(first, side.other()).len() > 1
            {
                self.doubled.insert(first);
            }
        }
    }

    fn compare(&mut self, topic: TopicId, old: Option<&Shown>, new: &Shown, by: Option<WriteId>) {
        let (at, side, topic) = (self.now(), new.side, &mut self.topics[topic]);
        let (had, has) = (old.map_or_default(Shown::tokens), new.tokens());
        for token in had.difference(&has) {
            match by {
                Some(write) => self.tokens[*token].erased_by.push(write),
                None => self.tokens[*token].removals.push((side, at)),
            }
        }
        for token in has.difference(&had) {
            self.tokens[*token].added_by.extend(by);
        }
        topic.copied_by.extend(by.filter(|_| old.is_none()));
        for (dial, blank) in Dial::ALL.into_iter().zip(["open", "unassigned"]) {
            let (from, to) = (old.map_or(blank, |old| dial.read(old)), dial.read(new));
            if from != to && !new.closed_as_duplicate {
                topic.turns.push(Turn { dial, side, from, to, at, by });
            }
        }
        let open_hold = topic.holds.iter_mut().find(|hold| hold.side == side && hold.to.is_none());
        match (open_hold, new.labels.contains(HOLD)) {
            _ if new.closed_as_duplicate || old.is_none() && by.is_some() => {}
            (None, true) => topic.holds.push(Hold { side, from: at, to: None, from_birth: old.is_none() }),
            (Some(hold), false) => hold.to = Some(at),
            _ => {}
        }
    }
}
