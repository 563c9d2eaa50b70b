//! What the store remembers: links between issues, and issues with no partner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Both, End, Field, Fields, Hint, Intent, Issue, IssueId, Key, Overwrite, Print, Read, RepoId, Sighting,
    Version, is_default,
};

/// Two issues that mirror each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub repo: RepoId,
    /// Where a person opened it.
    pub origin: End,
    pub members: Both<Member>,
    /// The GitHub issue's [`Issue::birth`].
    pub birth: Print,
    /// How many times the tracker had been restored when its snapshot was taken.
    pub epoch: u32,
    /// A reconcile began and has not finished.
    pub unsettled: bool,
    /// The write that may be under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    /// Fields whose snapshots cannot be trusted, so that whatever is overwritten goes into a note.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubted: BTreeSet<Field>,
    /// Both threads must be read whole and compared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: bool,
    /// Comments may have lost their ids or their copies, through a transfer or a restore of this end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upheaval: Option<End>,
    /// The tracker issue's metadata is yet to name the GitHub issue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unstamped: bool,
    /// The create may have been sent more than once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maybe_twice: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// The side on which the hold label was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_on: Option<End>,
    /// When a hold was last seen to have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released_at: Option<Timestamp>,
    /// The tracker issue is in the trash, and GitHub has been told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trashed: bool,
    /// One of the issues was deleted, and the other has been told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: bool,
    /// Our latest writes to a side without conditions, to check their echoes against.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrote: Vec<Wrote>,
    /// Edits that one of those writes ran over, until each is in a note.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overwritten: Vec<Overwritten>,
    /// When the last note was written on GitHub, whose listing of the thread may trail it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub noted_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bounces: BTreeMap<Field, Bounce>,
}

/// One issue of a link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: IssueId,
    pub name: String,
    pub url: String,
    pub created_at: Timestamp,
    pub seen: Seen,
    /// Each field as this side showed it when it was last reconciled.
    pub snapshot: Fields,
    /// Values that differ from the snapshot and are not to cross until they change again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: BTreeMap<Field, Kept>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited: BTreeMap<Field, Timestamp>,
    /// The snapshot's value of each field that the last read showed with another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: BTreeMap<Field, Print>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub print: Print,
    pub edited_at: Timestamp,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wrote {
    pub to: End,
    pub field: Field,
    pub before: Print,
    pub after: Print,
}

/// What a person had written when one of our writes replaced it unread.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overwritten {
    pub on: End,
    pub field: Field,
    pub value: String,
}

/// A field's latest crossing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounce {
    pub to: End,
    pub at: Timestamp,
    /// How much the run of crossings that it ends has looked like a loop.
    pub score: u32,
}

/// The newest state that an issue is known to have had.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// Its version lies between these two, which differ only after a write whose answer names none.
    pub version: Version,
    pub until: Version,
    pub print: Print,
    /// The states that our own latest writes led through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed: Vec<Print>,
    pub comments: u32,
    /// When we learned of it, by our clock.
    pub at: Timestamp,
    /// When somebody else last changed a mirrored field, by the side's clock.
    pub changed_at: Timestamp,
}

/// Why something stays on its own side.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Direction,
    Private,
    BeforePublishing,
    BeforeRecords,
    Hold,
    Internal,
    Loop,
    Migrated,
    Refused(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Direction => "SYNC_DIRECTION does not let it cross this way",
            Self::Private => {
                "it is private, the other side is public, and SYNC_PUBLISH does not name the repository"
            }
            Self::BeforePublishing => {
                "it is private and was written before SYNC_PUBLISH named the repository"
            }
            Self::BeforeRecords => {
                "it is older than the state file, so whether it was meant to stay in is unknown"
            }
            Self::Hold => "it was written while the issue had the hold label",
            Self::Internal => "it is marked [internal]",
            Self::Loop => "it has been copied back and forth, probably by another tool",
            Self::Migrated => "it was migrated from GitHub, which no longer has it",
            Self::Refused(message) => return write!(f, "the other side refused it: {message}"),
        })
    }
}

/// An issue that has no partner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Single {
    pub repo: RepoId,
    pub name: String,
    pub seen: Seen,
    pub standing: Standing,
    #[serde(default, skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    /// It has been seen with the hold label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub creates: Option<Creates>,
}

/// The creates that have been sent for one issue, any of which may have made a copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Creates {
    pub count: u32,
    pub first_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Its copy is being made.
    Copying,
    Older,
    Held,
    Withheld(Reason),
    /// Somebody undid its link.
    Unlinked,
    Duplicate,
    /// The copy of an issue that has been deleted.
    Orphan,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Copying => "its copy is being made",
            Self::Older => "it is older than the sync and has not changed since; a backfill copies it",
            Self::Held => "it has the hold label",
            Self::Withheld(reason) => return write!(f, "{reason}; a backfill copies it once it may cross"),
            Self::Unlinked => "it was unlinked; `link` pairs it again",
            Self::Duplicate => "it is a second copy of an issue that has one",
            Self::Orphan => "it is the copy of an issue that was deleted",
        })
    }
}

impl Seen {
    pub fn of(issue: &Issue, at: Timestamp) -> Self {
        let (version, comments, changed_at) = (issue.version, issue.comment_count, issue.updated_at);
        Self { version, until: version, print: issue.print(), passed: Vec::new(), comments, at, changed_at }
    }

    /// Whether a sighting tells nothing new.
    pub fn covers(&self, sighting: &Sighting) -> bool {
        let echo = sighting.own && sighting.version <= self.until && self.passed.contains(&sighting.print);
        sighting.version < self.version || sighting.print == self.print || echo
    }
}

impl Member {
    pub fn new(issue: Read<&Issue>, snapshot: Fields) -> Self {
        let Issue { id, name, url, created_at, .. } = issue.value;
        let seen = Seen { comments: 0, ..Seen::of(issue.value, issue.answered) };
        let (kept, edited, left) = Default::default();
        Self {
            id: id.clone(),
            name: name.clone(),
            url: url.clone(),
            created_at: *created_at,
            seen,
            snapshot,
            kept,
            edited,
            left,
        }
    }

    /// How the issue is referred to from its own repository or project: `#7` or `WID-7`.
    pub fn reference(&self) -> &str {
        &self.name[self.name.rfind('#').unwrap_or(0)..]
    }
}

impl Link {
    pub fn new(repo: RepoId, origin: End, members: Both<Member>, birth: Print, epoch: u32) -> Self {
        Self {
            repo,
            origin,
            members,
            birth,
            epoch,
            unsettled: true,
            intent: None,
            doubted: BTreeSet::new(),
            review: false,
            upheaval: None,
            unstamped: false,
            maybe_twice: false,
            held: false,
            held_on: None,
            released_at: None,
            trashed: false,
            ended: false,
            wrote: Vec::new(),
            overwritten: Vec::new(),
            noted_at: None,
            bounces: BTreeMap::new(),
        }
    }

    pub fn key(&self, end: End) -> Key {
        Key::new(end, &self.members[end].id)
    }

    /// Gives up on the snapshots: differing values become conflicts, and labels merge by union.
    pub fn forget_history(&mut self) {
        self.doubted.extend(Field::SCALARS);
        self.doubted.extend([Field::Labels, Field::Assignees]);
        self.review = true;
        for end in End::BOTH {
            self.members[end].snapshot.labels.clear();
            self.members[end].snapshot.assignees.clear();
        }
    }

    /// Whether this echo shows that one of our writes replaced a value that we never read.
    pub fn ran_over(&self, end: End, echo: &Overwrite) -> bool {
        let ours = |wrote: &&Wrote| (wrote.to, wrote.field, wrote.after) == (end, echo.field, echo.to);
        let mut writes = self.wrote.iter().filter(ours).peekable();
        let from = Print::of_text(&echo.from);
        writes.peek().is_some() && writes.all(|wrote| wrote.before != from)
    }

    /// Whether a hint about the issue at `end`, its comments aside, tells nothing new.
    pub fn covers(&self, end: End, hint: &Hint) -> bool {
        let seen = &self.members[end].seen;
        let counted = |row: &Read<Issue>| row.value.trashed || row.value.comment_count == seen.comments;
        !(hint.look || hint.wanted || hint.erased || hint.held && !self.held)
            && hint.sightings.iter().all(|sighting| seen.covers(sighting))
            && hint.row.iter().all(|row| row.value.version < seen.version || counted(row))
            && !hint.overwrites.iter().any(|echo| self.ran_over(end, echo))
    }
}

impl Single {
    pub fn new(repo: RepoId, issue: Read<&Issue>, standing: Standing) -> Self {
        let (name, seen) = (issue.value.name.clone(), Seen::of(issue.value, issue.answered));
        Self { repo, name, seen, standing, intent: None, was_held: false, creates: None }
    }

    pub fn is_unchanged(&self, issue: &Issue) -> bool {
        (self.seen.print, self.seen.comments) == (issue.print(), issue.comment_count)
    }

    /// Whether a hint tells of nothing that happened after the issue was last looked at.
    pub fn covers(&self, hint: &Hint) -> bool {
        !(hint.look || hint.wanted || hint.announced || self.standing == Standing::Copying)
            && hint.sightings.iter().all(|it| it.print == self.seen.print || it.version < self.seen.version)
            && hint.row.iter().all(|row| self.is_unchanged(&row.value))
            && hint.comments.values().all(|comment| comment.updated_at <= self.seen.at)
    }
}
