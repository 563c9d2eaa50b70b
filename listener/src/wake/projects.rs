//! Pairs each repository with a project, for good, and keeps a project no more visible than its repository.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::github::Repository;
use crate::api::{Failure, unless_refused};
use crate::engine::{Engine, Mode};
use crate::model::{End, HomeId, PRETENDED, Project, Repo, RepoId};
use crate::settings::RepoName;
use crate::side::Listing;

/// The tracker's epoch when the projects were last read.
const PROJECTS_EPOCH: &str = "projects.epoch";

impl Engine {
    pub(super) async fn find_projects(
        &self,
        repos: &[&Repo],
        found: &BTreeMap<RepoId, Repository>,
        renamed: impl Fn(&Repo) -> bool,
    ) -> Result<(), Failure> {
        let epoch = self.state().epoch;
        let restored = self.store.read(|db| db.get(PROJECTS_EPOCH))?.unwrap_or(0) != epoch;
        let mut projects = self.tracker.projects(repos).await?;
        if repos.iter().any(|repo| repo.project.is_none() && repo.problem.is_none()) {
            self.recognise_former_names(&projects).await?;
        }
        for id in repos.iter().map(|repo| repo.id) {
            let repo = self.catalog().repos[&id].clone();
            let on_record =
                repo.project.as_ref().and_then(|project| projects.iter().find(|it| it.id == project.id));
            let project = match (on_record, &repo.project, found.get(&id).filter(|_| repo.problem.is_none()))
            {
                (Some(project), ..) => Ok(Some(project.clone())),
                (None, Some(project), _) if project.id.is_pretended() => continue,
                (None, Some(lost), _) if !restored => {
                    Err(format!("its project {} cannot be read; check the sync's access", lost.name))
                }
                (None, _, Some(repository)) => self.choose_project(&repo, repository, &mut projects).await?,
                (None, _, None) => Ok(None),
            };
            if let Ok(Some(project)) = &project
                && renamed(&repo)
                && self.mode() != Mode::DryRun
                && let Err(refusal) = unless_refused(self.tracker.add_name(&project.id, &repo.name).await)?
            {
                tracing::warn!(repo = %repo.name, "the project does not know the repository's new name: {refusal}");
            }
            self.store.write(|db| {
                self.update_repo(db, id, |repo| match project {
                    Ok(Some(Listing { id, name, public, repos, .. })) => {
                        let sole = repos.iter().all(|name| repo.names.contains(name));
                        repo.project = Some(Project { id, name, public, sole });
                    }
                    Ok(None) => {}
                    Err(problem) => repo.problem = repo.problem.take().or(Some(problem)),
                })
            })?;
        }
        Ok(self.store.write_lazily(|db| db.put(PROJECTS_EPOCH, &epoch))?)
    }

    /// A project may list a repository under a name that it had before this state file knew it.
    async fn recognise_former_names(&self, projects: &[Listing]) -> Result<(), Failure> {
        let catalog = self.catalog();
        let known: BTreeSet<&RepoName> = catalog.repos.values().flat_map(|repo| &repo.names).collect();
        let related = |name: &&RepoName| {
            known.iter().any(|it| {
                it.owner().eq_ignore_ascii_case(name.owner()) || it.name().eq_ignore_ascii_case(name.name())
            })
        };
        let unknown: BTreeSet<&RepoName> =
            projects.iter().flat_map(|it| &it.repos).filter(|name| !known.contains(name)).collect();
        for name in unknown.into_iter().filter(related) {
            if let Ok(repository) = unless_refused(self.github.repository(name).await)? {
                self.store.write_lazily(|db| {
                    self.update_repo(db, RepoId(repository.id), |repo| _ = repo.names.insert(name.clone()))
                })?;
            }
        }
        Ok(())
    }

    /// The project for a repository that has none on record, or what stands in the way.
    async fn choose_project(
        &self,
        repo: &Repo,
        repository: &Repository,
        projects: &mut Vec<Listing>,
    ) -> Result<Result<Option<Listing>, String>, Failure> {
        let mut listing: Vec<&Listing> =
            projects.iter().filter(|it| it.repos.iter().any(|name| repo.names.contains(name))).collect();
        if listing.iter().any(|project| !project.archived) {
            listing.retain(|project| !project.archived);
        }
        Ok(match listing[..] {
            [only] => Ok(Some(only.clone())),
            [first, second, ..] => {
                Err(format!("the projects {} and {} both list it; take it off one", first.name, second.name))
            }
            [] if self.tracker.makes_projects() && !self.rules.flows(End::Tracker) => Ok(None),
            [] if self.tracker.makes_projects() && self.mode() == Mode::DryRun => {
                self.pretend(&repo.name, "create a project");
                let (id, name) = (HomeId(format!("{PRETENDED}{}", repo.id)), repo.name.to_string());
                Ok(Some(Listing {
                    id,
                    name,
                    public: !repository.private,
                    archived: false,
                    repos: Vec::new(),
                }))
            }
            [] => match unless_refused(self.tracker.create_project(repository, projects).await)? {
                Ok(project) => {
                    tracing::info!(repo = %repo.name, project = project.name, public = project.public, "created a project");
                    projects.push(project.clone());
                    Ok(Some(project))
                }
                Err(refusal) => Err(format!("it has no project: {refusal}")),
            },
        })
    }

    /// Takes note of a fresh read. A project goes private with its only repository, and never public.
    pub(crate) async fn note_visibility(&self, end: End, home: &HomeId, public: bool) -> Result<(), Failure> {
        let catalog = self.catalog();
        for repo in catalog.at(end, home) {
            let mut changed = repo.clone();
            let Some(project) = &mut changed.project else { continue };
            match end {
                End::Tracker => project.public = public,
                End::GitHub if !public && !repo.private && project.sole && self.mode() != Mode::DryRun => {
                    match unless_refused(self.tracker.make_private(&project.id, &repo.name).await)? {
                        Ok(()) => project.public = false,
                        Err(refusal) => {
                            tracing::warn!(repo = %repo.name, "it went private, and its project could not: {refusal}")
                        }
                    }
                    self.forget_visibility(End::Tracker, &project.id);
                }
                End::GitHub => {}
            }
            let (project_public, private) =
                (project.public, if end == End::GitHub { !public } else { repo.private });
            changed.private = private;
            if changed != *repo {
                self.store.write_lazily(|db| {
                    self.update_repo(db, repo.id, |repo| {
                        repo.private = private;
                        repo.project.iter_mut().for_each(|project| project.public = project_public);
                    })
                })?;
            }
        }
        Ok(())
    }
}
