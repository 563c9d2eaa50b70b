//! GitHub's webhooks, and the sync's rights in a repository.

use async_trait::async_trait;
use hookbridge_sdk::Adapter;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{EVENTS, GitHubSide};
use crate::api::{Failure, Request, pager};
use crate::model::{Catalog, HomeId, IssueId, Reference};
use crate::settings::{RepoName, RepoPattern};
use crate::side::forge::wire::Webhook;
use crate::side::{Admin, Hook, HookSite};

fn site(name: String, owner: Request) -> HookSite {
    let by_hand = format!(
        "Settings > Webhooks > Add webhook, with the content type application/json and the events {}",
        EVENTS.join(", ")
    );
    HookSite { name, hooks: owner.path("hooks"), by_hand }
}

fn repository(name: &RepoName) -> HookSite {
    site(name.to_string(), Request::repo(Method::GET, name))
}

fn organization(name: &str) -> HookSite {
    site(format!("the organization {}", name.to_lowercase()), Request::get("orgs").push(name).owner(name))
}

#[async_trait]
impl Admin for GitHubSide {
    async fn locate(&self, reference: &Reference, catalog: &Catalog) -> Result<Option<IssueId>, Failure> {
        #[derive(Deserialize)]
        struct Shown {
            html_url: Url,
        }

        let Reference::Numbered { repo, number, .. } = reference else { return Ok(None) };
        let Some(repo) = catalog.named(repo) else { return Ok(None) };
        // Behind a proxy, the API's address says nothing about the website's.
        let repository = Request::repo_by_id(repo.id, repo.name.owner());
        let is_here = reference.may_be_on(self.api.client().base())
            || reference.may_be_on(&self.api.send(repository).await?.json::<Shown>()?.html_url);
        Ok(is_here.then(|| IssueId::numbered(repo.id, *number)))
    }

    async fn obstacle(&self, home: &HomeId) -> Result<Option<String>, Failure> {
        let repository = self.repository(home).await?;
        // A fine-grained token can see a repository and not its issues.
        self.api.send(self.routes(home).at(Method::GET, "issues").query("per_page", 1)).await?;
        Ok(if repository.archived {
            Some("it is archived, and so read-only; unarchive it, or add it to SYNC_EXCLUDE_REPOS".into())
        } else if self.api.is_app() {
            let installation = self.api.installation(&repository.full_name).await?;
            (installation["permissions"]["issues"] != "write")
                .then(|| "the App may not write issues; give it the permission Issues: read and write".into())
        } else {
            repository.permissions.filter(|may| !may.push).map(|_| {
                "the account cannot push, so GitHub refuses its edits and drops its labels; give it the Write role".into()
            })
        })
    }

    fn adapter(&self) -> Adapter {
        Adapter::Github
    }

    async fn hook_sites(&self, repos: &RepoPattern, url: &Url) -> Result<Vec<HookSite>, Failure> {
        let whole = organization(repos.owner());
        if let Ok(Some(_)) = self.find_hook(&whole, url).await {
            return Ok(vec![whole]);
        }
        if let RepoPattern::Owner(owner) = repos {
            let account: Value =
                self.api.send(Request::get("users").push(owner).owner(owner)).await?.json()?;
            if account["type"] == "Organization" {
                return Ok(vec![whole]);
            }
        }
        let found = self.api.repositories(repos).await?;
        Ok(found.iter().filter(|it| it.has_issues).map(|it| repository(&it.full_name)).collect())
    }

    async fn find_hook(&self, site: &HookSite, url: &Url) -> Result<Option<Hook>, Failure> {
        Ok(Webhook::find(pager::all(&self.api, site.hooks.clone()).await?, url, &EVENTS))
    }

    async fn put_hook(
        &self,
        site: &HookSite,
        old: Option<&Hook>,
        url: &Url,
        secret: &str,
    ) -> Result<Hook, Failure> {
        let config = json!({ "url": url, "content_type": "json", "secret": secret });
        let mut hook = json!({ "active": true, "config": config, "events": EVENTS });
        let request = match old {
            Some(old) => {
                // Another listener may read the same terminal, so a hook that sends more goes on doing so.
                hook.as_object_mut().filter(|_| old.sound).map(|hook| hook.remove("events"));
                site.hooks.clone().method(Method::PATCH).push(&old.id)
            }
            None => {
                hook["name"] = "web".into();
                site.hooks.clone().method(Method::POST)
            }
        };
        let _slot = self.api.slot(false).await?;
        Ok(self.api.send(request.json(&hook)).await?.json::<Webhook>()?.judge(&EVENTS))
    }

    async fn ping(&self, site: &HookSite, hook: &Hook) -> Result<bool, Failure> {
        let _slot = self.api.slot(false).await?;
        self.api
            .send(site.hooks.clone().method(Method::POST).push(&hook.id).path("pings"))
            .await
            .map(|_| true)
    }
}
