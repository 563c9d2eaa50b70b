//! Finds the repositories that the settings name, with reads that are free while nothing changes.

use std::collections::BTreeMap;

use http::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::GitHub;
use crate::api::pager::PAGE_SIZE;
use crate::api::{Failure, Request};
use crate::locked;
use crate::settings::{RepoName, RepoPattern};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// Survives a rename and a transfer.
    pub id: u64,
    pub full_name: RepoName,
    pub private: bool,
    #[serde(default)]
    pub archived: bool,
    #[serde(default = "yes")]
    pub has_issues: bool,
    pub description: Option<String>,
    /// A user's rights. They say nothing about an App's.
    pub permissions: Option<Permissions>,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub admin: bool,
    pub push: bool,
    pub triage: bool,
}

/// An answer cut down to the fields we use, and kept so that the next read can be conditional.
#[derive(Serialize, Deserialize)]
pub(super) struct Cached<T> {
    pub value: T,
    etag: Option<String>,
    next: Option<Url>,
}

/// A page of a listing. An App's repositories come wrapped in an object.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Listing<T> {
    Plain(Vec<T>),
    Wrapped { repositories: Vec<T> },
}

impl GitHub {
    /// The repository that has this name now, or had it before a rename.
    pub async fn repository(&self, name: &RepoName) -> Result<Repository, Failure> {
        Ok(self
            .as_the_world_sees(self.cached(Request::repo(Method::GET, name).follow_redirects()).await?.value))
    }

    /// The repository with this id, whatever it is called now.
    pub async fn repository_by_id(&self, id: u64, owner: &str) -> Result<Repository, Failure> {
        Ok(self.as_the_world_sees(self.cached(Request::repo_by_id(id, owner)).await?.value))
    }

    /// On Enterprise Server, "public" means the company: a server on the internet must ask for a sign-in.
    fn as_the_world_sees(&self, repository: Repository) -> Repository {
        let enterprise = self.0.client.base().path().trim_end_matches('/').ends_with("/api/v3");
        Repository { private: repository.private || enterprise, ..repository }
    }

    /// Every visible repository that a pattern names. Exclusions are the caller's to apply.
    pub async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<Repository>, Failure> {
        let mut found = match pattern {
            RepoPattern::One(name) => return Ok(vec![self.repository(name).await?]),
            RepoPattern::Owner(owner) => self.owned_by(owner).await?,
        };
        found.retain(|repository| pattern.matches(&repository.full_name));
        found.sort_by(|a, b| a.full_name.cmp(&b.full_name));
        found.dedup_by_key(|repository| repository.id);
        Ok(found.into_iter().map(|repository| self.as_the_world_sees(repository)).collect())
    }

    /// What `pattern` lists, and which of those `exclusions` names by a name that it used to have.
    pub async fn repositories_and_former_names(
        &self,
        pattern: &RepoPattern,
        exclusions: &[RepoPattern],
    ) -> Result<(Vec<Repository>, BTreeMap<u64, RepoName>), Failure> {
        let (found, mut former) = (self.repositories(pattern).await?, BTreeMap::new());
        for exclusion in exclusions {
            if let (RepoPattern::Owner(_), RepoPattern::One(name)) = (pattern, exclusion)
                && pattern.matches(name)
                && found.iter().all(|it| it.full_name != *name)
            {
                match self.repository(name).await {
                    Err(Failure::NotFound { .. } | Failure::Refused { .. }) => {}
                    renamed => _ = former.insert(renamed?.id, name.clone()),
                }
            }
        }
        Ok((found, former))
    }

    async fn owned_by(&self, owner: &str) -> Result<Vec<Repository>, Failure> {
        if self.0.app.is_some() {
            return self.list(Request::get("installation/repositories").owner(owner)).await;
        }
        if !locked(&self.0.people).contains(owner) {
            match self.list(Request::get("orgs").push(owner).path("repos")).await {
                Err(Failure::NotFound { .. }) => {}
                outcome => return outcome,
            }
        }
        // A person's own listing has only what is public; the token's has what it was let into.
        let mut found = self.list(Request::get("users").push(owner).path("repos")).await?;
        locked(&self.0.people).insert(owner.into());
        found.extend(self.list(Request::get("user/repos").query("affiliation", "owner,collaborator")).await?);
        Ok(found)
    }

    /// Every item of a listing, which costs no allowance while it stays the same.
    pub async fn list<T: Serialize + DeserializeOwned>(&self, listing: Request) -> Result<Vec<T>, Failure> {
        let listing = listing.query("per_page", PAGE_SIZE);
        let (mut request, mut found) = (listing.clone(), Vec::new());
        for following in 2_u64.. {
            let page = self.cached(request).await?;
            let (Listing::Plain(items) | Listing::Wrapped { repositories: items }) = page.value;
            let full = items.len() == PAGE_SIZE;
            found.extend(items);
            request = match page.next {
                Some(next) => listing.clone().at(next),
                // A full last page keeps its tag when another page appears after it.
                None if full => listing.clone().query("page", following),
                None => break,
            };
        }
        Ok(found)
    }

    fn cache_key(&self, request: &Request) -> String {
        let url = request.url(self.0.client.base()).map_or_default(String::from);
        format!("api.cache:{}:{url}", request.owner.as_deref().unwrap_or_default())
    }

    pub(super) async fn cached<T: Serialize + DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Cached<T>, Failure> {
        let (store, key) = (&self.0.client.context.store, self.cache_key(&request));
        // What another version cached may have another shape, and is simply fetched again.
        let known: Option<Cached<T>> = store.read(|db| db.get(&key)).unwrap_or_default();
        let reply =
            self.send(request.if_none_match(known.as_ref().and_then(|it| it.etag.as_deref()))).await?;
        if let Some(known) = known.filter(|_| reply.not_modified()) {
            return Ok(known);
        }
        let fresh =
            Cached { value: reply.json()?, etag: reply.etag().map(String::from), next: reply.next()? };
        store.write(|db| db.put(&key, &fresh))?;
        Ok(fresh)
    }
}
