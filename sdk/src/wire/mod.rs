//! What travels between a bridge and its clients. The server uses these same types.
//!
//! Programs that only read events need nothing from here that the crate's root does not export.

mod frame;
mod packed;
mod position;
mod rest;
#[cfg(test)]
mod tests;

pub use frame::*;
pub use packed::*;
pub use position::*;
pub use rest::*;

use serde::{Deserialize, Serialize};

use crate::ErrorKind;

/// The body of every error answer, and of the `end` frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// For programs.
    pub code: ErrorKind,
    /// For people.
    pub message: String,
}

impl Problem {
    /// A problem of this kind.
    pub fn new(code: ErrorKind, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Something malformed.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

/// Checks the name of a terminal, subscription or token, and returns its stored form.
///
/// ```
/// # use hookbridge_sdk::wire::name;
/// assert_eq!(name(" GitHub\n").unwrap(), "github");
/// assert!(name("../tokens").is_err());
/// ```
pub fn name(text: &str) -> Result<String, Problem> {
    let name = text.trim();
    let valid = name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !valid {
        return Err(Problem::invalid(format!(
            "{:?} is not a name: use up to 100 letters, digits, `.`, `_` and `-`, starting with a letter or digit",
            name.chars().take(100).collect::<String>()
        )));
    }
    Ok(name.to_ascii_lowercase())
}

/// Whether a filter lets an event type through. An entry matches itself and the types beneath it,
/// and an empty filter matches everything.
///
/// ```
/// # use hookbridge_sdk::wire::type_matches;
/// let filter = ["github.issues".to_owned()];
/// assert!(type_matches(&filter, "github.issues.opened"));
/// assert!(!type_matches(&filter, "github.issues_extra"));
/// ```
pub fn type_matches(filter: &[String], event_type: &str) -> bool {
    filter.is_empty()
        || filter.iter().any(|entry| {
            event_type.split_at_checked(entry.len()).is_some_and(|(front, rest)| {
                front.eq_ignore_ascii_case(entry) && (rest.is_empty() || rest.starts_with('.'))
            })
        })
}

/// The JSON inside a body that GitHub sent as a form. No JSON text begins like one.
///
/// ```
/// # use hookbridge_sdk::wire::form_payload;
/// assert_eq!(form_payload(b"payload=%7B%7D").as_deref(), Some("{}"));
/// assert_eq!(form_payload(b"{}"), None);
/// ```
pub fn form_payload(body: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next())?.map(|(_, json)| json)
}
