//! One interface to GitHub and each tracker. How they differ is data, in [`Traits`], so that the rules are
//! written once.

mod admin;
mod forge;
pub mod gitea;
pub mod github;
pub mod poietic;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::admin::{Admin, Hook, HookSite};
use crate::api::github::{Repository, Slot};
use crate::api::{Client, Context, Failure};
use crate::locked;
use crate::model::{
    Answer, Catalog, Comment, CommentId, Field, Found, HomeId, Issue, IssueId, Label, Overwrite, Period,
    Repo, Traits, Write,
};
use crate::settings::{self, RepoName};
use crate::store::{self, Store};

#[async_trait]
pub trait Side: Admin {
    fn traits(&self) -> Traits;

    /// For usage and pauses.
    fn client(&self) -> &Client;

    /// Finds out which account the sync acts as, and answers with its name.
    async fn sign_in(&self) -> Result<String, Failure>;

    /// The accounts that the sync has acted as.
    fn accounts(&self) -> &Accounts;

    /// Told whenever repositories come, go or change their names.
    fn learn(&self, _catalog: &Catalog) {}

    /// The next page of a feed. The log is the same for every home.
    async fn page(&self, feed: Feed, home: &HomeId, from: &Cursor) -> Result<Page, Failure>;

    /// What a webhook says. `None` for a ping, or for what is not this side's.
    fn delivered(&self, event_type: &str, body: &[u8]) -> Option<Vec<News>>;

    async fn read(&self, id: &IssueId) -> Result<Found, Failure>;

    /// An issue's comments, oldest first: all of them, or at least those changed since a time.
    async fn comments(&self, id: &IssueId, since: Option<Timestamp>) -> Result<Vec<Comment>, Failure>;

    async fn has_comment(&self, id: &IssueId, comment: &CommentId) -> Result<bool, Failure>;

    /// When an issue had a label.
    async fn periods(&self, id: &IssueId, label: &Label) -> Result<Vec<Period>, Failure>;

    /// The issues that the sync's own account has made since about this time, at least.
    async fn own_issues(&self, home: &HomeId, since: Timestamp) -> Result<Vec<Issue>, Failure>;

    /// Whether anybody can read this home, asked afresh.
    async fn is_public(&self, home: &HomeId) -> Result<bool, Failure>;

    /// Waits for the turn to write, on a side that paces its writes.
    async fn slot(&self, _creates: bool) -> Result<Option<Slot>, Failure> {
        Ok(None)
    }

    /// Sends one write. It is never repeated here.
    async fn apply(&self, order: Order<'_>) -> Result<Answer, Failure>;
}

/// The side that is not GitHub. It also says where each repository's issues live.
#[async_trait]
pub trait Tracker: Side {
    /// The projects that could belong to these repositories.
    async fn projects(&self, repos: &[&Repo]) -> Result<Vec<Listing>, Failure>;

    /// If not, `create_project` only advises, and so may be called in a dry run.
    fn makes_projects(&self) -> bool {
        true
    }

    /// Makes a project for a repository, as visible as it is, or says what a person must do instead.
    /// `taken` holds the projects that are known to exist.
    async fn create_project(&self, repository: &Repository, taken: &[Listing]) -> Result<Listing, Failure>;

    /// Tells a project that its repository has a new name.
    async fn add_name(&self, project: &HomeId, name: &RepoName) -> Result<(), Failure>;

    async fn make_private(&self, project: &HomeId, because_of: &RepoName) -> Result<(), Failure>;
}

/// The tracker that the settings name.
pub fn tracker(settings: &Arc<settings::Settings>, context: Context) -> anyhow::Result<Arc<dyn Tracker>> {
    match &settings.tracker {
        Some(settings::Tracker::Poietic { server, auth }) => {
            Ok(Arc::new(poietic::PoieticSide::new(server, auth, context)?))
        }
        Some(settings::Tracker::Gitea { url, token }) => {
            Ok(Arc::new(gitea::GiteaSide::new(url, token, settings.clone(), context)?))
        }
        None => Err(settings::BadSetting::no_tracker().into()),
    }
}

/// A project, and the GitHub repositories that it says it is for.
#[derive(Debug, Clone)]
pub struct Listing {
    pub id: HomeId,
    pub name: String,
    pub public: bool,
    pub archived: bool,
    pub repos: Vec<RepoName>,
}

/// Something that can be read a page at a time, in the order that a poll reads them.
///
/// Comments come before issues so that an issue's row, with its labels, is the later word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Feed {
    Log,
    /// Renaming or deleting a label changes issues without updating them.
    Labels,
    Comments,
    Issues,
}

impl Feed {
    /// The feeds that a poll of this side reads.
    pub fn polled(traits: &Traits) -> &'static [Self] {
        if traits.log { &[Self::Log] } else { &[Self::Labels, Self::Comments, Self::Issues] }
    }
}

/// A place in a feed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cursor {
    /// Everything there is; for the log, only what happens from now on.
    #[default]
    Start,
    /// What has changed since this time, by the side's clock.
    Since(Timestamp),
    /// Where the side left off, in its own terms.
    At(serde_json::Value),
}

impl Cursor {
    fn at(position: &impl Serialize) -> Result<Self, Failure> {
        serde_json::to_value(position).map(Self::At).map_err(Failure::retry)
    }

    fn position<T: DeserializeOwned>(&self) -> Option<T> {
        match self {
            Self::At(position) => T::deserialize(position).ok(),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Page {
    pub news: Vec<News>,
    pub next: Cursor,
    /// The side's time.
    pub date: Timestamp,
    /// The feed has no more for now.
    pub done: bool,
}

/// One thing that a feed or a webhook says.
#[derive(Debug)]
pub enum News {
    Issue(Box<Heard>),
    /// Issues in this home may have changed with no word of which.
    Unlisted(HomeId),
    /// Repositories or projects have changed.
    Homes,
    /// There is more in the log.
    Log,
    /// The log has gone back to an earlier state.
    Restored,
}

/// What was heard about one issue.
#[derive(Debug, Default)]
pub struct Heard {
    pub id: IssueId,
    pub home: HomeId,
    pub issue: Option<Issue>,
    pub comment: Option<Comment>,
    /// The issue or comment came from REST, and may stand in for a read.
    pub is_row: bool,
    /// The sync's own account did it.
    pub own: bool,
    pub overwrites: Vec<Overwrite>,
    pub edited: Vec<Field>,
    /// It may be gone or moved.
    pub look: bool,
    pub erased: bool,
    pub moved_from: Option<IssueId>,
}

impl Heard {
    fn of(issue: Issue) -> Self {
        Self { id: issue.id.clone(), home: issue.home.clone(), issue: Some(issue), ..Self::default() }
    }

    fn row(issue: Issue) -> News {
        Self { is_row: true, ..Self::of(issue) }.into()
    }
}

impl From<Heard> for News {
    fn from(heard: Heard) -> Self {
        Self::Issue(Box::new(heard))
    }
}

/// A write, with what a side needs to send it.
#[derive(Debug, Clone, Copy)]
pub struct Order<'a> {
    pub write: &'a Write,
    /// The issue to write to, as last read. For a create, the original.
    pub issue: &'a Issue,
    /// The name of the issue on the other side.
    pub source: &'a str,
    /// Differs after each refusal, so that the next try is not taken for a repeat.
    pub attempt: u32,
}

/// Every account that the sync has acted as on one side. Changing the credential disowns nothing.
pub struct Accounts {
    store: Store,
    key: String,
    ids: Mutex<BTreeSet<String>>,
}

impl Accounts {
    fn load(store: &Store, tag: &str) -> store::Result<Self> {
        let key = format!("accounts:{tag}");
        let ids = store.read(|db| db.get(&key))?.unwrap_or_default();
        Ok(Self { store: store.clone(), key, ids: Mutex::new(ids) })
    }

    fn add(&self, id: String) -> store::Result<()> {
        let mut ids = locked(&self.ids);
        ids.insert(id);
        self.store.write(|db| db.put(&self.key, &*ids))
    }

    fn owns(&self, id: &str) -> bool {
        locked(&self.ids).contains(id)
    }

    pub fn is_empty(&self) -> bool {
        locked(&self.ids).is_empty()
    }
}

/// A page of [`Feed::Labels`], from every label's id and name.
fn labels_page(
    home: &HomeId,
    labels: BTreeSet<(u64, String)>,
    from: &Cursor,
    date: Timestamp,
) -> Result<Page, Failure> {
    let before: BTreeSet<(u64, String)> = from.position().unwrap_or_default();
    let news = (!before.is_subset(&labels)).then(|| News::Unlisted(home.clone()));
    Ok(Page { news: news.into_iter().collect(), next: Cursor::at(&labels)?, date, done: true })
}

/// Whether a request found what it was about.
fn exists<T>(outcome: Result<T, Failure>) -> Result<bool, Failure> {
    match outcome {
        Err(Failure::NotFound { .. }) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}
