//! Counts writes, whether sent or pretended.

use serde::{Deserialize, Serialize};

use crate::model::Write;

/// Writes to one side, and how many of them made an issue or a comment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub writes: u64,
    pub issues: u64,
    pub comments: u64,
}

impl Tally {
    pub fn of(write: &Write) -> Self {
        let (issue, comment) = (matches!(write, Write::Create(_)), matches!(write, Write::Comment { .. }));
        Self { writes: 1, issues: issue.into(), comments: comment.into() }
    }

    pub fn add(&mut self, more: Self) {
        self.writes += more.writes;
        self.issues += more.issues;
        self.comments += more.comments;
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            writes: self.writes - before.writes,
            issues: self.issues - before.issues,
            comments: self.comments - before.comments,
        }
    }
}
