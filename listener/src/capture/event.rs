//! The log's rows, and the few fields of GitHub's objects that they are made from.
//!
//! No type here has a field for a title, body, message or patch, so none can reach the state file.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::api::pager::Listed;

/// A row of `github_events`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Event {
    pub id: String,
    pub kind: String,
    pub repo: String,
    pub actor_login: Option<String>,
    pub actor_type: Option<String>,
    pub number: Option<u64>,
    pub sha: Option<String>,
    pub path: Option<String>,
    pub review_id: Option<u64>,
    pub review_state: Option<String>,
    pub state: Option<String>,
    pub pr_number: Option<u64>,
    pub created_at: Option<String>,
    pub payload: Option<String>,
}

impl Event {
    fn new(kind: &str, id: String, repo: &str, actor: &Option<Actor>, created_at: Option<String>) -> Self {
        let Actor { login: actor_login, kind: actor_type } = actor.clone().unwrap_or_default();
        Self {
            id,
            kind: kind.into(),
            repo: repo.into(),
            actor_login,
            actor_type,
            created_at,
            ..Self::default()
        }
    }
}

/// Tells one state of an object from another. GitHub's clock has whole seconds, so time alone cannot.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Version {
    pub updated: i64,
    pub digest: i64,
}

impl Version {
    pub fn of(updated: Timestamp, content: impl Serialize) -> Self {
        let hash = Sha256::digest(serde_json::to_vec(&content).unwrap_or_default());
        Self {
            updated: updated.as_second(),
            digest: hash[..8].iter().fold(0, |all, byte| all << 8 | i64::from(*byte)),
        }
    }

    /// For an object that has no time of its last change.
    pub fn undated(content: impl Serialize) -> Self {
        Self::of(Timestamp::UNIX_EPOCH, content)
    }
}

/// A time in UTC and whole seconds, which sorts as text. Git allows dates that are not times at all.
fn stamp(time: &Option<String>) -> Option<String> {
    Some(format!("{:.0}", time.as_ref()?.parse::<Timestamp>().ok()?))
}

#[derive(Debug, Clone, Default, Deserialize)]
struct Actor {
    login: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// An issue, a pull request or a comment; each listing fills in its own fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Item {
    id: u64,
    pub number: u64,
    user: Option<Actor>,
    state: Option<String>,
    created_at: Option<String>,
    updated_at: Option<Timestamp>,
    pub pull_request: Option<IgnoredAny>,
    merged_at: Option<IgnoredAny>,
    draft: Option<bool>,
    head: Option<Tip>,
    base: Option<Tip>,
    issue_url: String,
    html_url: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Tip {
    sha: Option<String>,
    #[serde(rename = "ref")]
    branch: Option<String>,
}

impl Listed for Item {
    fn updated_at(&self) -> Timestamp {
        self.updated_at.or_else(|| self.created_at.as_ref()?.parse().ok()).unwrap_or_default()
    }
}

impl Item {
    fn event(&self, kind: &str, id: String, repo: &str, number: u64) -> Event {
        Event { number: Some(number), ..Event::new(kind, id, repo, &self.user, stamp(&self.created_at)) }
    }

    pub fn issue(&self, repo: &str) -> Event {
        let id = format!("issue:{repo}#{}", self.number);
        Event { state: self.state.clone(), ..self.event("issue", id, repo, self.number) }
    }

    pub fn pull(&self, repo: &str) -> Event {
        let merged = self.merged_at.is_some();
        Event {
            state: if merged { Some("merged".into()) } else { self.state.clone() },
            payload: Some(json!({ "merged": merged, "draft": self.draft.unwrap_or(false) }).to_string()),
            ..self.event("pull_request", format!("pr:{repo}#{}", self.number), repo, self.number)
        }
    }

    /// What a pull request's files and commits depend on.
    pub fn tips(&self) -> (&Option<Tip>, &Option<Tip>) {
        (&self.head, &self.base)
    }

    /// The number of the issue or pull request that a comment is on.
    pub fn subject(&self) -> Option<u64> {
        self.issue_url.rsplit('/').next()?.parse().ok().filter(|number| *number > 0 && self.id > 0)
    }

    /// `on_pull` may be false for a pull request opened since they were listed; its address then tells.
    pub fn comment(&self, repo: &str, subject: u64, on_pull: bool) -> Event {
        let on_pull = on_pull || self.html_url.contains(&format!("/pull/{subject}#"));
        let kind = if on_pull { "pull_request_comment" } else { "issue_comment" };
        self.event(kind, format!("comment:{}", self.id), repo, subject)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Review {
    id: u64,
    user: Option<Actor>,
    state: Option<String>,
    submitted_at: Option<String>,
}

impl Review {
    pub fn event(&self, repo: &str, pull: u64) -> Option<Event> {
        (self.id > 0).then(|| Event {
            review_id: Some(self.id),
            review_state: self.state.clone(),
            pr_number: Some(pull),
            ..Event::new("review", format!("review:{}", self.id), repo, &self.user, stamp(&self.submitted_at))
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Commit {
    pub sha: String,
    /// The linked account. Git's own author is inside `commit`.
    author: Option<Actor>,
    commit: GitCommit,
    pub parents: Vec<Commit>,
    pub files: Vec<File>,
}

#[derive(Debug, Default, Deserialize)]
struct GitCommit {
    author: Option<Signature>,
}

#[derive(Debug, Deserialize)]
struct Signature {
    date: Option<String>,
}

impl Commit {
    /// The id of a commit's row when it is on the default branch.
    pub fn id(sha: &str) -> String {
        format!("commit:{}", sha.to_ascii_lowercase())
    }

    pub fn event(&self, repo: &str, pull: Option<u64>) -> Option<Event> {
        let id = Self::id(&self.sha) + &pull.map_or_default(|number| format!(":pr{number}"));
        let authored = self.commit.author.as_ref().and_then(|author| stamp(&author.date));
        let event = Event::new("commit", id, repo, &self.author, authored);
        (!self.sha.is_empty()).then(|| Event {
            sha: Some(self.sha.to_ascii_lowercase()),
            pr_number: pull,
            ..event
        })
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct File {
    filename: String,
}

impl File {
    pub fn in_pull(self, repo: &str, number: u64, at: &Option<String>) -> Event {
        let id = format!("prfile:{repo}#{number}:{}", self.filename);
        let event = Event::new("pull_request_file", id, repo, &None, at.clone());
        Event { number: Some(number), path: Some(self.filename), ..event }
    }

    pub fn in_commit(self, repo: &str, sha: &str, at: &Option<String>) -> Event {
        let id = format!("commitfile:{sha}:{}", self.filename);
        let event = Event::new("commit_file", id, repo, &None, at.clone());
        Event { sha: Some(sha.into()), path: Some(self.filename), ..event }
    }
}
