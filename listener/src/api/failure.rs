//! Turns every kind of bad answer into one of a few outcomes.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use url::Url;

use super::Reply;
use crate::clock::between;
use crate::store;

/// Why a request did not succeed. Only after `Retry` may a write have happened.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// No answer, a 5xx, or an answer that cannot be read.
    #[error("{message}")]
    Retry { message: String },
    /// A rate limit, the service's or our own.
    #[error("{reason}; waiting until {until:.0}")]
    Wait { until: Timestamp, reason: String },
    /// The credential was refused, even after renewing it. The next try is due at `until`.
    #[error("{service} refused the credential: {message}")]
    Unauthorized { service: &'static str, until: Timestamp, message: String },
    /// Any other 4xx, with the service's error code. The status is 0 if we would not send the request.
    #[error("{message}")]
    Refused { status: u16, code: Option<String>, message: String },
    /// 404, which may only mean that access was lost.
    #[error("{message}")]
    NotFound { message: String },
    /// 410: deleted, or in a repository whose issues are turned off.
    #[error("{message}")]
    Gone { message: String },
    /// A redirect on the service's own origin.
    #[error("moved to {}", to.path())]
    Moved { to: Url },
}

impl Failure {
    pub fn retry(message: impl ToString) -> Self {
        Self::Retry { message: message.to_string() }
    }

    pub(super) fn unsent(message: String) -> Self {
        Self::Refused { status: 0, code: None, message }
    }

    /// Whether the service answered this very request with a "no". Otherwise any request would have failed.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Retry { .. } | Self::Wait { .. } | Self::Unauthorized { .. })
    }

    /// When to try again, if the whole service is paused and not just this request at fault.
    pub fn paused_until(&self) -> Option<Timestamp> {
        match self {
            Self::Wait { until, .. } | Self::Unauthorized { until, .. } => Some(*until),
            _ => None,
        }
    }
}

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Self {
        Self::retry(error)
    }
}

/// Separates an answer of "no", which concerns one repository, from a failure that concerns them all.
pub fn unless_refused<T>(outcome: Result<T, Failure>) -> Result<Result<T, Failure>, Failure> {
    match outcome {
        Err(failure) if !failure.is_refusal() => Err(failure),
        outcome => Ok(outcome),
    }
}

/// What a bad answer means, before the client has decided on any pause.
pub(super) enum Verdict {
    /// A rate limit, with the wait if the service named one.
    Limited(Option<Duration>, String),
    /// A 5xx that asks for a wait.
    Unavailable(Duration, String),
    BadCredential(String),
    Failed(Failure),
}

/// See <https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api>.
pub(super) fn judge(reply: &Reply, secret: Option<&str>) -> Verdict {
    let status = reply.status.as_u16();
    let (code, said) = explanation(&reply.body, secret);
    let message = format!("{}: {status} {said}", reply.call).trim_end().to_owned();
    let said = said.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));

    // Times are measured against the service's clock, since ours may differ.
    let retry_after = reply.parsed("retry-after").map(Duration::from_secs);
    let retry_after = retry_after.or_else(|| Some(between(reply.date(), reply.time("retry-after")?)));
    let spent = reply.parsed("x-ratelimit-remaining") == Some(0);
    let reset = resets_in(reply).filter(|_| spent);

    Verdict::Failed(match status {
        401 => return Verdict::BadCredential(message),
        403 if code.as_deref() == Some("PENDING_APPROVAL") => return Verdict::BadCredential(message),
        403 if spent || retry_after.is_some() || says(&["rate limit", "abuse detection"]) => {
            return Verdict::Limited(retry_after.or(reset), message);
        }
        422 if says(&["submitted too quickly"]) => return Verdict::Limited(retry_after, message),
        429 => return Verdict::Limited(retry_after.or(reset), message),
        408 | 500.. => match retry_after {
            Some(wait) => return Verdict::Unavailable(wait, message),
            None => Failure::Retry { message },
        },
        301..=303 | 307 | 308 if let Some(location) = reply.header("location") => reply
            .on_this_origin(location, "the redirect")
            .map_or_else(|refusal| refusal, |to| Failure::Moved { to }),
        404 => Failure::NotFound { message },
        // A retired API version is a 410 too, and must not pass for a deletion.
        410 if !says(&["version"]) => Failure::Gone { message },
        _ => Failure::Refused { status, code, message },
    })
}

/// How long until GitHub's hourly allowance is renewed.
pub(super) fn resets_in(reply: &Reply) -> Option<Duration> {
    Some(between(reply.date(), Timestamp::from_second(reply.parsed("x-ratelimit-reset")?).ok()?))
}

/// The error code and the service's own words, made safe for a log line.
fn explanation(body: &[u8], secret: Option<&str>) -> (Option<String>, String) {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = json["code"].as_str().or(json["errors"][0]["code"].as_str()).map(String::from);
    let headline = ["message", "detail", "title", "error"].iter().find_map(|key| json[key].as_str());
    let mut said = headline.map_or_else(|| String::from_utf8_lossy(body).into_owned(), String::from);
    for error in json["errors"].as_array().into_iter().flatten() {
        let why = error.as_str().or(error["message"].as_str()).or(error["code"].as_str());
        if let Some(why) = why.filter(|why| !said.contains(why)) {
            let field = error["field"].as_str().map_or_default(|field| format!("{field}: "));
            said = format!("{said} ({field}{why})");
        }
    }
    // Hiding a placeholder such as `t` would garble the words that tell a rate limit from a refusal.
    if let Some(secret) = secret.filter(|secret| secret.len() > 6) {
        said = said.replace(secret, "[hidden]");
    }
    (code, said.trim().chars().take(400).map(|it| if it.is_control() { ' ' } else { it }).collect())
}
