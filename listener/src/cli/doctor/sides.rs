//! Checks the credentials, the rights on each repository and project, and what privacy holds back.

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::Findings;
use crate::api::Failure;
use crate::api::github::GitHub;
use crate::engine::Engine;
use crate::model::{End, Reason, Repo, Standing};
use crate::settings::{Settings, Tracker};
use crate::store::{self, Store};

/// A failure in the side's own words, which are often the best clue, and what to do about it.
fn with_remedy(failure: &Failure) -> String {
    let remedy = match failure {
        Failure::Retry { .. } => "check its address, the network, any proxy and SYNC_CA_FILE",
        Failure::Wait { .. } => "wait, or give the sync a credential that nothing else uses",
        Failure::Unauthorized { .. } => "give the sync a valid credential",
        Failure::Refused { .. } => "lift the restriction that this names",
        Failure::Gone { .. } => "turn its issues on, or add it to SYNC_EXCLUDE_REPOS",
        Failure::NotFound { .. } | Failure::Moved { .. } => {
            "check the address, and that the credential can see it"
        }
    };
    format!("{failure}; {remedy}")
}

fn cannot_sign_in(findings: &mut Findings, settings: &Settings, end: End, failure: &Failure) {
    let names = match (end, &settings.tracker) {
        (End::GitHub, _) => "GITHUB_API_URL, and GITHUB_TOKEN or GITHUB_APP_ID",
        (_, Some(Tracker::Gitea { .. })) => "GITEA_URL and GITEA_TOKEN",
        _ => "POIETIC_ISSUES_SERVER, POIETIC_AUTH_URL and POIETIC_AGENT_TOKEN",
    };
    findings.fail(end, format_args!("{} ({names})", with_remedy(failure)));
}

/// With no tracker, all that is needed is to read the repositories.
pub async fn check_capture(findings: &mut Findings, settings: &Settings, github: &GitHub) {
    if let Err(failure) = github.account().await {
        return cannot_sign_in(findings, settings, End::GitHub, &failure);
    }
    for pattern in &settings.repos {
        match github.repositories(pattern).await {
            Ok(found) if found.is_empty() => {
                findings.fail(pattern, "the credential sees no repository there")
            }
            Ok(_) => findings.ok(pattern, "capture can read it"),
            Err(failure) => findings.fail(pattern, with_remedy(&failure)),
        }
    }
}

pub async fn check(findings: &mut Findings, engine: &Engine, store: &Store) -> store::Result<()> {
    let failures = findings.failures;
    for end in End::BOTH {
        match engine.sides[end].sign_in().await {
            Ok(account) => findings.ok(end, format_args!("signed in as {account}")),
            Err(failure) => cannot_sign_in(findings, &engine.settings, end, &failure),
        }
    }
    if findings.failures > failures {
        return Ok(());
    }
    // What discovery would log is among the findings.
    if let Err(failure) = engine.discover(true).with_subscriber(NoSubscriber::new()).await {
        findings.fail("the repositories", with_remedy(&failure));
        return Ok(());
    }
    let catalog = engine.catalog();
    let problems = engine.state().problems.0.clone();
    problems.iter().for_each(|(subject, problem)| findings.fail(subject, problem));
    if problems.is_empty() && !catalog.repos.values().any(|repo| repo.selected) {
        findings.fail(
            "SYNC_REPOS",
            "it selects no repository; check it, SYNC_EXCLUDE_REPOS and the token's access",
        );
    }
    for repo in catalog.repos.values().filter(|repo| repo.selected && repo.problem.is_none()) {
        check_rights(findings, engine, repo).await;
        check_privacy(findings, engine, store, repo)?;
    }
    Ok(())
}

async fn check_rights(findings: &mut Findings, engine: &Engine, repo: &Repo) {
    for end in End::BOTH {
        let subject = match (end, &repo.project) {
            (End::Tracker, Some(project)) => format!("{} in {}", project.name, engine.rules.traits[end].name),
            _ => repo.name.to_string(),
        };
        match repo.home(end) {
            None => findings.warn(subject, "no project lists it; add it to one"),
            Some(home) if home.is_pretended() => {
                findings.warn(
                    &repo.name,
                    "it has no project yet; the first run makes one, if the sync's user may",
                );
            }
            Some(home) => match engine.sides[end].obstacle(&home).await {
                Ok(_) if !engine.rules.flows(end) => {
                    findings.ok(subject, "the sync can read it, and need not write")
                }
                Ok(None) => findings.ok(subject, "the sync's account can read and write it"),
                Ok(Some(obstacle)) => findings.fail(subject, obstacle),
                Err(failure) => findings.fail(subject, with_remedy(&failure)),
            },
        }
    }
}

fn check_privacy(findings: &mut Findings, engine: &Engine, store: &Store, repo: &Repo) -> store::Result<()> {
    if let Some(project) = repo.project.as_ref().filter(|project| project.public == repo.private) {
        let to = if project.public { End::Tracker } else { End::GitHub };
        let unequal = format!("{} is private and {to} is public", to.other());
        match repo.publish_since {
            _ if !engine.rules.flows(to) => {}
            Some(_) => {
                findings.ok(&repo.name, format_args!("{unequal}, and SYNC_PUBLISH lets content cross"))
            }
            None => findings.warn(
                &repo.name,
                format_args!("{unequal}, so nothing crosses that way; SYNC_PUBLISH allows it"),
            ),
        }
    }
    let (tally, kept) = store.read(|db| Ok((db.tally(repo.id)?, db.count_kept(repo.id)?)))?;
    let issues = tally.into_iter().filter_map(|(standing, count)| match standing {
        Some(Standing::Withheld(reason)) => Some(("issues", reason, count)),
        _ => None,
    });
    let parts = kept.into_iter().map(|(reason, count)| ("fields and comments", reason, count));
    for (what, reason, count) in issues.chain(parts) {
        if matches!(reason, Reason::Private | Reason::BeforePublishing | Reason::BeforeRecords) {
            let remedy = "`backfill --to-github` copies them once they may cross";
            findings.warn(&repo.name, format_args!("{what} held back: {count} ({reason}); {remedy}"));
        }
    }
    Ok(())
}
