//! Names of repositories, labels and people, as people type them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A repository's `owner/name`. It keeps its spelling and compares ignoring case, as GitHub does.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RepoName {
    owner: String,
    name: String,
}

impl RepoName {
    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `owner/name` in lower case, for use as a key.
    pub fn key(&self) -> String {
        self.to_string().to_ascii_lowercase()
    }

    fn folded(&self) -> impl Iterator<Item = u8> {
        self.owner.bytes().chain(*b"/").chain(self.name.bytes()).map(|byte| byte.to_ascii_lowercase())
    }
}

fn is_name(part: &str) -> bool {
    !matches!(part, "" | "." | "..")
        && part.len() <= 100
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The owner and name in `owner/name`, a web address with or without its scheme, or an SSH remote.
fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim().trim_end_matches('/');
    let has_host = text.matches('/').count() > 1 && text.split('/').next()?.contains('.');
    let path = match text.split_once("://") {
        Some((_, address)) => Some(address.split_once('/')?.1),
        None if text.starts_with("git@") => Some(text.split_once(':')?.1),
        None if has_host => Some(text.split_once('/')?.1),
        None => None,
    };
    let (owner, name) = match path {
        Some(path) => {
            let mut parts = path.split(['/', '?', '#']);
            (parts.next()?, parts.next()?)
        }
        None => text.split_once('/')?,
    };
    is_name(owner).then_some((owner, name.trim_suffix(".git")))
}

impl FromStr for RepoName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split(text) {
            Some((owner, name)) if is_name(name) => Ok(Self { owner: owner.into(), name: name.into() }),
            _ => Err(format!("{:?} is not a repository; write owner/name, or its URL", text.trim())),
        }
    }
}

impl TryFrom<String> for RepoName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RepoName> for String {
    fn from(name: RepoName) -> Self {
        name.to_string()
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

impl Ord for RepoName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for RepoName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RepoName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RepoName {}

/// One entry in a list of repositories.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RepoPattern {
    /// `owner/name`
    One(RepoName),
    /// `owner/*`, with the owner in lower case.
    Owner(String),
}

impl RepoPattern {
    pub fn owner(&self) -> &str {
        match self {
            Self::One(name) => name.owner(),
            Self::Owner(owner) => owner,
        }
    }

    pub fn matches(&self, repo: &RepoName) -> bool {
        match self {
            Self::One(name) => name == repo,
            Self::Owner(owner) => owner.eq_ignore_ascii_case(repo.owner()),
        }
    }
}

impl FromStr for RepoPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split(text) {
            Some((owner, "*")) => Ok(Self::Owner(owner.to_ascii_lowercase())),
            _ => text.parse().map(Self::One),
        }
    }
}

impl fmt::Display for RepoPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(name) => name.fmt(f),
            Self::Owner(owner) => write!(f, "{owner}/*"),
        }
    }
}

/// A label's name in any case, where `*` stands for any run of characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LabelPattern(String);

impl LabelPattern {
    pub fn new(pattern: &str) -> Self {
        Self(pattern.trim().to_lowercase())
    }

    pub fn matches(&self, label: &str) -> bool {
        let label = label.trim().to_lowercase();
        let mut parts = self.0.split('*');
        let Some(rest) = label.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|it| it.ends_with(last))
    }
}

/// Who is who: GitHub logins and tracker handles, one to one, looked up in any case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Users(Vec<(String, String)>);

impl Users {
    /// The tracker handle of a GitHub login.
    pub fn handle(&self, login: &str) -> Option<&str> {
        self.pairs().find(|pair| pair.0.eq_ignore_ascii_case(login)).map(|pair| pair.1)
    }

    /// The GitHub login of a tracker handle.
    pub fn login(&self, handle: &str) -> Option<&str> {
        self.pairs().find(|pair| pair.1.eq_ignore_ascii_case(handle)).map(|pair| pair.0)
    }

    /// Each login with its handle, in lower case.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(login, handle)| (login.as_str(), handle.as_str()))
    }
}

impl FromStr for Users {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let person = |name: &str| {
            Some(name.trim().trim_start_matches('@').to_ascii_lowercase()).filter(|name| is_name(name))
        };
        let mut users = Self::default();
        for entry in super::parse::words(text) {
            let pair = entry.split_once('=').and_then(|(login, handle)| person(login).zip(person(handle)));
            let pair = pair.ok_or_else(|| format!("{entry:?} is not github-login=tracker-handle"))?;
            if users.0.iter().any(|known| (known.0 == pair.0) != (known.1 == pair.1)) {
                return Err(format!("{entry:?} maps somebody who is already mapped"));
            }
            users.0.push(pair);
        }
        Ok(users)
    }
}
