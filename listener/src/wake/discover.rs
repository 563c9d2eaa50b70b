//! Finds the repositories that the settings name, and follows them by id through renames and transfers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Listing, sleep_until};
use crate::api::github::Repository;
use crate::api::{Failure, unless_refused};
use crate::engine::{Engine, Mode};
use crate::locked;
use crate::model::{End, HomeId, Repo, RepoId};
use crate::settings::{RepoName, RepoPattern};
use crate::store::{self, Db, Tries};

pub const DISCOVERY: &str = "finding repositories and projects";

const SWEEP_EVERY: Duration = Duration::from_secs(6 * 3600);
const BINDINGS: &str = "repos.bindings";

/// Which repository each name in the settings meant when it was first seen.
type Bindings = BTreeMap<RepoName, RepoId>;

#[derive(Default)]
pub(super) struct Wanted {
    /// A discovery is asked for, and whether it should read the tracker's projects too.
    next: Option<bool>,
    under_way: bool,
    /// Repositories that a webhook has named and that have led to one discovery already.
    strangers: BTreeSet<HomeId>,
}

/// What GitHub said about the settings' repositories.
#[derive(Default)]
struct Survey {
    found: BTreeMap<RepoId, Repository>,
    problems: BTreeMap<RepoId, String>,
    /// Excluded names that now redirect, by the id that they lead to.
    former_names: BTreeMap<u64, RepoName>,
}

impl Engine {
    pub(super) fn request_discovery(&self, projects_too: bool) {
        *locked(&self.waking.discovery).next.get_or_insert(projects_too) |= projects_too;
        self.waking.discovery_bell.notify_one();
    }

    pub(super) fn hear_of_stranger(&self, home: &HomeId) {
        let wildcard = self.settings.repos.iter().any(|pattern| matches!(pattern, RepoPattern::Owner(_)));
        if wildcard && locked(&self.waking.discovery).strangers.insert(home.clone()) {
            self.request_discovery(false);
        }
    }

    pub(super) fn is_discovering(&self) -> bool {
        let wanted = locked(&self.waking.discovery);
        wanted.next.is_some() || wanted.under_way
    }

    pub(crate) async fn keep_discovering(&self) -> ! {
        let (service, mut tries) = (self.mode() == Mode::Service, Tries::default());
        let mut next = service.then(|| self.clock.after(self.settings.discovery_interval));
        let mut sweep = service.then(|| self.clock.now());
        let (mut first, mut owed) = (true, false);
        loop {
            let now = self.clock.now();
            if sweep.is_some_and(|sweep| sweep <= now) {
                if self.log_failure(self.store.write(|db| self.request_sweep(db))).is_some() && !first {
                    self.request_discovery(true);
                    self.request_poll(End::Tracker, None);
                }
                (sweep, first) = (Some(self.clock.after(SWEEP_EVERY)), false);
            }
            let asked = {
                let mut wanted = locked(&self.waking.discovery);
                let asked = wanted.next.take().or(next.is_some_and(|next| next <= now).then_some(false));
                wanted.under_way = asked.is_some();
                asked
            };
            if let Some(projects_too) = asked {
                owed |= projects_too;
                next = match self.discover(owed).await {
                    Ok(()) => {
                        self.report(DISCOVERY, None);
                        (tries, owed) = Default::default();
                        service.then(|| self.clock.after(self.settings.discovery_interval))
                    }
                    Err(failure) => Some(self.task_failed(DISCOVERY, &mut tries, &failure).0),
                };
                locked(&self.waking.discovery).under_way = false;
                self.progress.send_replace(());
            }
            tokio::select! {
                biased;
                () = self.waking.discovery_bell.notified() => {}
                () = sleep_until(&self.clock, next.into_iter().chain(sweep).min()) => {}
            }
        }
    }

    /// Brings the catalog up to date. The tracker is left in peace unless `projects_too`, or a project is lacking.
    pub(crate) async fn discover(&self, projects_too: bool) -> Result<(), Failure> {
        let _discovering = self.waking.discovering.lock().await;
        let settings = &self.settings;
        let named: BTreeSet<&RepoName> = (settings.repos.iter().chain(&settings.publish))
            .filter_map(|pattern| if let RepoPattern::One(name) = pattern { Some(name) } else { None })
            .collect();
        let mut bindings: Bindings = self.store.read(|db| db.get(BINDINGS))?.unwrap_or_default();
        bindings.retain(|name, _| named.contains(name));

        let survey = self.ask_github(&mut bindings).await?;
        for repository in survey.found.values().filter(|it| named.contains(&it.full_name)) {
            bindings.entry(repository.full_name.clone()).or_insert(RepoId(repository.id));
        }
        let before = self.catalog();
        self.store.write_lazily(|db| {
            db.put(BINDINGS, &bindings)?;
            self.record(db, &survey, &bindings)
        })?;

        let catalog = self.catalog();
        let selected: Vec<&Repo> = catalog.repos.values().filter(|repo| repo.selected).collect();
        let renamed = |repo: &Repo| before.repos.get(&repo.id).is_some_and(|old| old.name != repo.name);
        let lacking = |repo: &Repo| repo.project.is_none() && repo.problem.is_none();
        if projects_too || selected.iter().any(|repo| lacking(repo) || renamed(repo)) {
            self.find_projects(&selected, &survey.found, renamed).await?;
        }
        for repo in self.catalog().repos.values() {
            self.report(&repo.name.to_string(), repo.problem.clone().filter(|_| repo.selected));
            if repo.is_synced() && repo.problem.is_none() {
                let home = repo.id.home();
                if let Some(repository) = survey.found.get(&repo.id) {
                    self.note_visibility(End::GitHub, &home, !repository.private).await?;
                }
                self.store.write_lazily(|db| self.resume_scan(db, repo))?;
                if before.repos.get(&repo.id).is_some_and(|old| old.problem.is_some() || !old.selected) {
                    self.store.write_lazily(|db| {
                        // The log has passed over whatever happened meanwhile.
                        self.request_scan(db, repo.id, vec![Listing::issues(End::Tracker)])?;
                        db.unpark(self.clock.now())
                    })?;
                    End::BOTH.into_iter().for_each(|end| self.request_poll(end, Some(repo.id)));
                }
            }
        }
        self.waking.scan_bell.notify_one();
        Ok(())
    }

    async fn ask_github(&self, bindings: &mut Bindings) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        for pattern in &self.settings.repos {
            let listed =
                self.github.repositories_and_former_names(pattern, &self.settings.exclude_repos).await;
            let (mut found, mut problem) = match unless_refused(listed)? {
                Ok((found, former_names)) => {
                    survey.former_names.extend(former_names);
                    (found, None)
                }
                Err(refusal) => {
                    (Vec::new(), Some(format!("{refusal}; check the name, and that the token can see it")))
                }
            };
            if let (RepoPattern::One(name), Some(holder)) = (pattern, found.first())
                && *bindings.entry(name.clone()).or_insert(RepoId(holder.id)) != RepoId(holder.id)
            {
                found.clear();
                problem = Some(
                    "the name now belongs to another repository, which is not synced; to sync it, \
                                start once without the name in SYNC_REPOS, then put it back"
                        .into(),
                );
            }
            self.report(&format!("{pattern} in SYNC_REPOS"), problem);
            survey.found.extend(found.into_iter().map(|repository| (RepoId(repository.id), repository)));
        }
        for repo in self.catalog().repos.values() {
            if !survey.found.contains_key(&repo.id) && selects(&self.settings.repos, bindings, repo) {
                match unless_refused(self.github.repository_by_id(repo.id.0, repo.name.owner()).await)? {
                    Ok(repository) => _ = survey.found.insert(repo.id, repository),
                    Err(refusal) => {
                        _ = survey
                            .problems
                            .insert(repo.id, format!("it was deleted, or access was lost: {refusal}"))
                    }
                }
            }
        }
        Ok(survey)
    }

    fn record(&self, db: &Db<'_>, survey: &Survey, bindings: &Bindings) -> store::Result<()> {
        let settings = &self.settings;
        let since = self.unchanged_since(db, "repos.since", &settings.repos)?;
        let publish_since = self.unchanged_since(db, "publish.since", &settings.publish)?;
        let mut repos = self.catalog().repos.clone();
        for (id, repository) in &survey.found {
            let (name, private) = (repository.full_name.clone(), repository.private);
            let repo = repos.entry(*id).or_insert_with(|| Repo::new(*id, name.clone(), private, since));
            if repo.name != name {
                tracing::info!(from = %repo.name, to = %name, "following a repository's new name");
            }
            repo.names
                .extend(bindings.iter().filter(|(_, bound)| *bound == id).map(|(name, _)| name.clone()));
            repo.names.extend(survey.former_names.get(&id.0).cloned());
            repo.names.insert(name.clone());
            repo.name = name;
            repo.problem = (!repository.has_issues).then(|| "its issues are turned off".into());
        }
        for (id, mut repo) in repos {
            repo.problem = survey.problems.get(&id).cloned().or(repo.problem);
            repo.selected = selects(&settings.repos, bindings, &repo)
                && !repo.names.iter().any(|name| settings.excludes(name));
            // A wildcard takes in repositories that were never meant to have issues.
            repo.selected &= repo.project.is_some()
                || repo.problem.is_none()
                || bindings.values().any(|bound| *bound == id);
            let publishes = selects(&settings.publish, bindings, &repo);
            repo.publish_since = publishes.then(|| repo.publish_since.unwrap_or(publish_since));
            self.save_repo(db, repo)?;
        }
        Ok(())
    }

    /// The start of the first run that had this value of a setting, by the clocks that date the content.
    fn unchanged_since(&self, db: &Db<'_>, key: &str, patterns: &[RepoPattern]) -> store::Result<Timestamp> {
        let value: Vec<String> = patterns.iter().map(|pattern| pattern.to_string().to_lowercase()).collect();
        let known = db.get::<(Vec<String>, Timestamp)>(key)?.filter(|(known, _)| *known == value);
        let skew = self.sides.github.client().skew().max(self.sides.tracker.client().skew());
        let start = self.started_at.checked_add(skew).unwrap_or(self.started_at);
        let since = known.map_or(start, |(_, since)| since);
        db.put(key, &(value, since)).map(|()| since)
    }
}

fn selects(patterns: &[RepoPattern], bindings: &Bindings, repo: &Repo) -> bool {
    patterns.iter().any(|pattern| match pattern {
        RepoPattern::One(name) => bindings.get(name) == Some(&repo.id),
        RepoPattern::Owner(_) => pattern.matches(&repo.name),
    })
}
