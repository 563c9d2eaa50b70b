//! The settings, checked and turned into types.

mod access;
mod flags;
mod names;
mod parse;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

pub(crate) use self::access::no_github_credential;
pub use self::access::{Bridge, GitHubAuth, PoieticAuth, Tracker};
pub use self::flags::Flags;
pub use self::names::{LabelPattern, RepoName, RepoPattern, Users};
pub(crate) use self::parse::duration;
use self::parse::{boolean, entries, github_api_url, list, number, paired_repos, period, words};
pub use self::table::{Setting, TABLE};

/// A setting or an argument is missing or malformed. The process exits with 2.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct BadSetting {
    pub name: String,
    pub problem: String,
}

impl BadSetting {
    pub fn new(name: impl ToString, problem: impl ToString) -> Self {
        Self { name: name.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn no_tracker() -> Self {
        let problem = "not set; the sync needs it, or POIETIC_DEV_USER, or GITEA_URL with GITEA_TOKEN";
        Self::new("POIETIC_AGENT_TOKEN", problem)
    }
}

/// Which way changes cross.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Both,
    ToTracker,
    ToGitHub,
}

impl FromStr for Direction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "both" => Ok(Self::Both),
            "to-tracker" => Ok(Self::ToTracker),
            "to-github" => Ok(Self::ToGitHub),
            _ => Err(format!("{text:?} is not one of both, to-tracker and to-github")),
        }
    }
}

/// Everything that was configured. Credentials may be absent, since some commands only read the state
/// file; the others call [`Settings::require_access`].
#[derive(Debug, Clone)]
pub struct Settings {
    pub github_url: Url,
    pub github_auth: Option<GitHubAuth>,
    pub tracker: Option<Tracker>,
    pub bridge: Option<Bridge>,
    pub repos: Vec<RepoPattern>,
    pub exclude_repos: Vec<RepoPattern>,
    pub publish: Vec<RepoPattern>,
    pub direction: Direction,
    pub hold_label: String,
    pub local_labels: Vec<LabelPattern>,
    pub users: Users,
    pub capture: bool,
    /// Empty means every terminal with the `github` adapter.
    pub terminals: Vec<String>,
    pub subscription: String,
    pub notice_terminal: String,
    pub notice_subscription: String,
    pub discovery_interval: Duration,
    pub poll_interval: Duration,
    pub settle: Duration,
    pub write_interval: Duration,
    pub creates_per_hour: usize,
    pub state_file: PathBuf,
    /// Every interface, unless a program that embeds the listener narrows it.
    pub health_host: IpAddr,
    pub health_port: u16,
    pub ca_file: Option<PathBuf>,
    gitea_names: BTreeMap<RepoName, RepoName>,
    /// The first credential that is half given, or given in two ways.
    unusable: Option<BadSetting>,
}

impl Settings {
    /// Settings from variable names and values alone. A later pair overrides an earlier one.
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, BadSetting> {
        let flags = Flags(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        match flags.0.keys().find(|name| table::all().all(|it| it.variable != *name)) {
            Some(unknown) => Err(BadSetting::new(unknown, "there is no such setting")),
            None => Self::from_flags(&flags),
        }
    }

    pub fn from_flags(flags: &Flags) -> Result<Self, BadSetting> {
        let (repos, gitea_names) = flags.get("SYNC_REPOS", paired_repos)?;
        let (github_auth, tracker, bridge) = (flags.github_auth(), flags.tracker(), flags.bridge());
        let unusable = [github_auth.as_ref().err(), tracker.as_ref().err(), bridge.as_ref().err()];
        let unusable = unusable.into_iter().flatten().next().cloned();
        Ok(Self {
            unusable,
            github_url: flags.get("GITHUB_API_URL", github_api_url)?,
            github_auth: github_auth.ok(),
            tracker: tracker.ok().flatten(),
            bridge: bridge.ok().flatten(),
            repos,
            gitea_names,
            exclude_repos: flags.get("SYNC_EXCLUDE_REPOS", list)?,
            publish: flags.get("SYNC_PUBLISH", list)?,
            direction: flags.get("SYNC_DIRECTION", str::parse)?,
            hold_label: flags.text("SYNC_HOLD_LABEL").into(),
            local_labels: entries(flags.text("SYNC_LOCAL_LABELS")).map(LabelPattern::new).collect(),
            users: flags.get("SYNC_USERS", str::parse)?,
            capture: flags.get("SYNC_CAPTURE", boolean)?,
            terminals: words(flags.text("SYNC_TERMINALS")),
            subscription: flags.text("SYNC_SUBSCRIPTION").into(),
            notice_terminal: flags.notice_terminal().into(),
            notice_subscription: flags.text("SYNC_NOTICE_SUBSCRIPTION").into(),
            discovery_interval: flags
                .get("SYNC_DISCOVERY_MS", |it| period(Duration::from_millis(number(it)?)))?,
            poll_interval: flags.get("SYNC_POLL_INTERVAL", |it| period(duration(it)?))?,
            settle: flags.get("SYNC_SETTLE", duration)?,
            write_interval: flags.get("SYNC_WRITE_INTERVAL", duration)?,
            creates_per_hour: flags.get("SYNC_CREATES_PER_HOUR", number)?,
            state_file: flags.text("SYNC_STATE_FILE").into(),
            health_host: Ipv4Addr::UNSPECIFIED.into(),
            health_port: flags.get("SYNC_HEALTH_PORT", number)?,
            ca_file: flags.optional("SYNC_CA_FILE", |it| Ok(it.into()))?,
        })
    }

    /// Checks that there is something to sync or capture, and the credentials to do it with.
    pub fn require_access(&self) -> Result<(), BadSetting> {
        if let Some(unusable) = &self.unusable {
            Err(unusable.clone())
        } else if self.repos.is_empty() {
            Err(BadSetting::new("SYNC_REPOS", "not set; name the repositories, as owner/name or owner/*"))
        } else if self.tracker.is_none() && !self.capture {
            Err(BadSetting::no_tracker())
        } else {
            Ok(())
        }
    }

    /// Whether `SYNC_REPOS` names this repository and `SYNC_EXCLUDE_REPOS` does not.
    pub fn selects(&self, repo: &RepoName) -> bool {
        self.repos.iter().any(|it| it.matches(repo)) && !self.excludes(repo)
    }

    pub fn excludes(&self, repo: &RepoName) -> bool {
        self.exclude_repos.iter().any(|it| it.matches(repo))
    }

    /// The Gitea repository that pairs with this GitHub one.
    pub fn gitea_name<'a>(&'a self, repo: &'a RepoName) -> &'a RepoName {
        self.gitea_names.get(repo).unwrap_or(repo)
    }
}
