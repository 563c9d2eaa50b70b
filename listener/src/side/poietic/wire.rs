//! The tracker's shapes, and how they become the model's.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{self, Author, Claim, CommentId, Fields, HomeId, IssueId, State, Version, marks};
use crate::settings::RepoName;
use crate::side::{Accounts, Listing};

/// The metadata key that names the GitHub issue. Other integrations write it too.
pub const URL_KEY: &str = "poietic.github.url";
pub const REPOSITORY_KEY: &str = "poietic.github.repositoryId";
pub const ID_KEY: &str = "poietic.github.id";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct List<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct User {
    pub id: String,
    pub handle: String,
    pub name: String,
    #[serde(default)]
    pub kind: String,
}

#[derive(Clone, Deserialize)]
pub struct Label {
    pub id: String,
    name: String,
    color: Option<String>,
}

impl From<&Label> for model::Label {
    fn from(label: &Label) -> Self {
        let color = label.color.as_ref().map(|color| color.trim_start_matches('#').into());
        Self { name: label.name.clone(), color }
    }
}

#[derive(Clone, Deserialize)]
pub struct Status {
    pub id: String,
    pub category: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    id: HomeId,
    pub key: String,
    visibility: String,
    #[serde(default)]
    repos: Vec<Repo>,
    archived_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Repo {
    full_name: String,
}

impl From<Project> for Listing {
    fn from(project: Project) -> Self {
        Self {
            id: project.id,
            name: project.key,
            // A visibility that we have not heard of is not assumed to be private.
            public: project.visibility != "private",
            archived: project.archived_at.is_some(),
            repos: project.repos.iter().filter_map(|repo| repo.full_name.parse().ok()).collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    id: IssueId,
    key: String,
    project_id: HomeId,
    title: String,
    description: String,
    status: Status,
    labels: Vec<Label>,
    assignee: Option<User>,
    creator: Option<User>,
    repo: Option<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    comment_count: u32,
    version: Version,
    created_at: Timestamp,
    updated_at: Timestamp,
    deleted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    id: CommentId,
    author: Option<User>,
    body: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    deleted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub seq: u64,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub actor_id: Option<String>,
    pub project_id: Option<HomeId>,
    pub issue_id: Option<IssueId>,
    pub created_at: Timestamp,
    #[serde(default)]
    pub data: Value,
}

/// Reads the tracker's shapes, knowing its web address and which accounts are the sync's.
pub struct Reader {
    pub site: String,
    pub accounts: Accounts,
}

impl Reader {
    fn author(&self, user: Option<User>) -> Author {
        user.map_or_default(|user| Author {
            own: self.accounts.owns(&user.id),
            handle: user.handle,
            name: user.name,
        })
    }

    pub fn issue(&self, issue: Issue) -> model::Issue {
        let state = match issue.status.category.as_str() {
            "completed" => State::Completed,
            "canceled" => State::NotPlanned,
            _ => State::Open,
        };
        model::Issue {
            id: issue.id,
            uid: None,
            home: issue.project_id,
            repo: issue.repo.and_then(|repo| repo.parse().ok()),
            url: format!("{}/i/{}", self.site, issue.key),
            name: issue.key,
            fields: Fields {
                title: issue.title,
                body: issue.description,
                state,
                labels: issue.labels.iter().map(Into::into).collect(),
                assignees: issue.assignee.map(|user| user.handle.to_lowercase()).into_iter().collect(),
            },
            trashed: issue.deleted_at.is_some(),
            comment_count: issue.comment_count,
            author: self.author(issue.creator),
            claim: claim(&issue.metadata),
            version: issue.version,
            created_at: issue.created_at,
            updated_at: issue.updated_at,
            extra: issue.metadata,
        }
    }

    /// A comment has no page of its own, so its address is left empty.
    pub fn comment(&self, comment: Comment) -> model::Comment {
        let author = self.author(comment.author);
        model::Comment {
            id: comment.id,
            url: String::new(),
            claim: marks::attributed_comment(&comment.body).filter(|_| author.own),
            body: comment.body,
            author,
            deleted: comment.deleted_at.is_some(),
            created_at: comment.created_at,
            updated_at: comment.updated_at,
        }
    }
}

fn claim(metadata: &Value) -> Option<Claim> {
    let (repository, number) =
        metadata[URL_KEY].as_str()?.trim().trim_end_matches('/').rsplit_once("/issues/")?;
    let mut path = repository.rsplit('/');
    let (name, owner) = (path.next()?, path.next()?);
    let repo: RepoName = format!("{owner}/{name}").parse().ok()?;
    let repo_id = metadata[REPOSITORY_KEY].as_u64().map(model::RepoId);
    Some(Claim::Address { repo, repo_id, number: number.parse().ok()?, uid: metadata[ID_KEY].as_u64() })
}
