//! GitHub as a side. Repositories are addressed by id, so that a reused name can never be written to.

mod admin;
mod write;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use url::Url;

use super::forge::wire::{self, Reader};
use super::forge::{Routes, changed_since, home_of};
use super::{Accounts, Cursor, Feed, Heard, News, Order, Page, Side};
use crate::api::github::{GitHub, Repository, Slot};
use crate::api::pager::{self, OVERLAP, Walk};
use crate::api::{Client, Failure, Request};
use crate::clock::{Clock, earlier};
use crate::locked;
use crate::model::{
    Answer, Catalog, Comment, CommentId, Found, HomeId, Issue, IssueId, Label, Period, Traits, Write,
};
use crate::settings::RepoName;
use crate::store::{self, Db, Store};

pub const TAG: &str = "github";

/// The kinds of GitHub event that the sync has a use for.
pub const EVENTS: [&str; 4] = ["issues", "issue_comment", "label", "repository"];

pub struct GitHubSide {
    api: GitHub,
    clock: Clock,
    store: Store,
    reader: Reader,
    /// An App acts as the installation of a repository's owner.
    names: Mutex<BTreeMap<HomeId, RepoName>>,
}

impl GitHubSide {
    /// `tracker_tag` says whose markers to look for.
    pub fn new(api: GitHub, store: &Store, clock: Clock, tracker_tag: &'static str) -> store::Result<Self> {
        let reader = Reader { accounts: Accounts::load(store, TAG)?, other_tag: tracker_tag };
        Ok(Self { api, clock, store: store.clone(), reader, names: Mutex::default() })
    }

    fn owner(&self, home: &HomeId) -> String {
        locked(&self.names).get(home).map_or_default(|name| name.owner().to_owned())
    }

    fn routes(&self, home: &HomeId) -> Routes {
        Routes(Request::repo_by_id(home, &self.owner(home)))
    }

    fn on_issue(&self, method: Method, id: &IssueId) -> Request {
        self.routes(&home_of(id)).issue(method, id)
    }

    async fn repository(&self, home: &HomeId) -> Result<Repository, Failure> {
        self.api.repository_by_id(home.0.parse().unwrap_or_default(), &self.owner(home)).await
    }

    /// The issue that a redirect leads to.
    fn destination(&self, to: &Url) -> Option<IssueId> {
        match to.path_segments()?.collect::<Vec<_>>()[..] {
            [.., "repositories", home, "issues", number] => {
                Some(IssueId::numbered(home, number.parse().ok()?))
            }
            [.., "repos", owner, name, "issues", number] => {
                let name: RepoName = format!("{owner}/{name}").parse().ok()?;
                let names = locked(&self.names);
                Some(IssueId::numbered(names.iter().find(|(_, it)| **it == name)?.0, number.parse().ok()?))
            }
            _ => None,
        }
    }

    async fn walk<T: pager::Listed>(
        &self,
        listing: Request,
        from: &Cursor,
        edits: u64,
        news: impl FnOnce(Vec<T>) -> Vec<News>,
    ) -> Result<Page, Failure> {
        let mut walk = match from {
            Cursor::Since(time) => Walk::since(Some(earlier(*time, OVERLAP))),
            _ => from.position().unwrap_or_default(),
        };
        walk.allow_for(edits);
        let pager::Page { items, date, done } = walk.next(&self.api, &listing).await?;
        Ok(Page { news: news(items), next: Cursor::at(&walk)?, date, done })
    }
}

fn edits_key(home: &HomeId) -> String {
    format!("github.edits:{home}")
}

/// How many edits the sync has sent to a repository's issues.
fn edits(db: &Db<'_>, home: &HomeId) -> store::Result<u64> {
    Ok(db.get(&edits_key(home))?.unwrap_or(0))
}

#[async_trait]
impl Side for GitHubSide {
    fn traits(&self) -> Traits {
        let base = self.api.client().base();
        let site = base.origin().ascii_serialization().replacen("://api.", "://", 1);
        Traits {
            name: "GitHub",
            tag: TAG,
            markers: true,
            conditional: false,
            one_edit: false,
            lags: true,
            log: false,
            tombstones: false,
            close_reasons: true,
            live_signs: "@#",
            uploads: vec![
                format!("{site}/user-attachments/"),
                "https://github.com/user-attachments/".into(),
                "https://private-user-images.githubusercontent.com/".into(),
            ],
            resolution: Duration::from_secs(1),
            longest_title: 256,
            wide_letters: false,
            longest_text: 65_536,
            most_assignees: 10,
        }
    }

    fn client(&self) -> &Client {
        self.api.client()
    }

    async fn sign_in(&self) -> Result<String, Failure> {
        let account = self.api.account().await?;
        self.reader.accounts.add(account.id.to_string())?;
        Ok(account.login)
    }

    fn accounts(&self) -> &Accounts {
        &self.reader.accounts
    }

    fn learn(&self, catalog: &Catalog) {
        let names = catalog.repos.values().map(|repo| (repo.id.home(), repo.name.clone()));
        *locked(&self.names) = names.collect();
    }

    async fn page(&self, feed: Feed, home: &HomeId, from: &Cursor) -> Result<Page, Failure> {
        let repository = self.routes(home).0;
        match feed {
            Feed::Issues => {
                let rows = |issues| self.reader.issues(home, issues).map(Heard::row).collect();
                let edits = self.store.read(|db| edits(db, home))?;
                self.walk(repository.path("issues").query("state", "all"), from, edits, rows).await
            }
            Feed::Comments => {
                let rows = |comments| self.reader.comment_rows(home, comments);
                self.walk(repository.path("issues/comments"), from, 0, rows).await
            }
            Feed::Labels | Feed::Log => {
                let labels: Vec<wire::Label> = self.api.list(repository.path("labels")).await?;
                let names = labels.into_iter().filter_map(|label| match label {
                    wire::Label::Whole { id, name, .. } => Some((id?, name)),
                    wire::Label::Name(_) => None,
                });
                super::labels_page(home, names.collect(), from, self.clock.now())
            }
        }
    }

    fn delivered(&self, event_type: &str, body: &[u8]) -> Option<Vec<News>> {
        self.reader.delivered(event_type.strip_prefix("github.")?, body)
    }

    async fn read(&self, id: &IssueId) -> Result<Found, Failure> {
        match self.api.send(self.on_issue(Method::GET, id)).await {
            Ok(reply) => {
                let issue = self.reader.issues(&home_of(id), vec![reply.json()?]).next();
                Ok(issue.map_or(Found::PullRequest, |issue| Found::Issue(Box::new(issue))))
            }
            Err(Failure::NotFound { .. }) => Ok(Found::Missing),
            Err(Failure::Moved { to }) => Ok(Found::Moved(self.destination(&to))),
            // A repository whose issues are turned off answers 410 too.
            Err(Failure::Gone { message }) if message.to_lowercase().contains("deleted") => {
                let proven = self.repository(&home_of(id)).await?.has_issues;
                if proven { Ok(Found::Deleted) } else { Err(Failure::Gone { message }) }
            }
            Err(failure) => Err(failure),
        }
    }

    async fn comments(&self, id: &IssueId, since: Option<Timestamp>) -> Result<Vec<Comment>, Failure> {
        let listing = self.routes(&home_of(id)).thread(id, since);
        Ok(pager::all(&self.api, listing).await?.into_iter().map(|it| self.reader.comment(it)).collect())
    }

    async fn has_comment(&self, id: &IssueId, comment: &CommentId) -> Result<bool, Failure> {
        super::exists(self.api.send(self.routes(&home_of(id)).comment(Method::GET, comment)).await)
    }

    async fn periods(&self, id: &IssueId, label: &Label) -> Result<Vec<Period>, Failure> {
        let events: Vec<wire::IssueEvent> =
            pager::all(&self.api, self.on_issue(Method::GET, id).path("events")).await?;
        Ok(Period::of(events.into_iter().filter_map(|event| {
            (Label::from(event.label?) == *label).then_some((event.created_at, event.event == "labeled"))
        })))
    }

    async fn own_issues(&self, home: &HomeId, since: Timestamp) -> Result<Vec<Issue>, Failure> {
        let listing = self.routes(home).at(Method::GET, "issues").query("state", "all");
        let listing = changed_since(listing, Some(earlier(since, OVERLAP)));
        let issues = pager::all(&self.api, listing).await?;
        Ok(self.reader.issues(home, issues).filter(|issue| issue.author.own).collect())
    }

    async fn is_public(&self, home: &HomeId) -> Result<bool, Failure> {
        Ok(!self.repository(home).await?.private)
    }

    async fn slot(&self, creates: bool) -> Result<Option<Slot>, Failure> {
        self.api.slot(creates).await.map(Some)
    }

    async fn apply(&self, order: Order<'_>) -> Result<Answer, Failure> {
        let edited = matches!(order.write, Write::Edit(_)).then_some(&order.issue.home);
        let answer = self.write(order).await;
        if let Some(home) = edited {
            self.store.write_lazily(|db| db.put(&edits_key(home), &(edits(db, home)? + 1)))?;
        }
        answer
    }
}
