//! One error type, with a kind to match on.

use serde::{Deserialize, Serialize};

use crate::wire::Problem;

/// The result of a call to the bridge.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed or a stream ended. It never holds a token or a secret.
///
/// ```no_run
/// # use hookbridge_sdk::{ErrorKind, Start, Terminal};
/// # async fn run(terminal: Terminal) -> hookbridge_sdk::Result<()> {
/// let events = match terminal.subscribe("indexer", Start::Latest).await {
///     Err(error) if error.kind() == ErrorKind::AgedOut => {
///         terminal.subscription("indexer").reset(Start::Earliest).await?;
///         terminal.subscribe("indexer", Start::Latest).await?
///     }
///     other => other?,
/// };
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What went wrong. On the wire this is an error's `code`, in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, name, request or frame is malformed.
    Invalid,
    /// The token is unknown or was revoked, or a delivery's signature is wrong.
    Unauthorized,
    /// The call needs the admin token.
    Forbidden,
    /// The terminal does not exist, was deleted, or is not one that this token reads.
    TerminalNotFound,
    /// The subscription does not exist or was deleted.
    SubscriptionNotFound,
    /// No such token, event or route.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The event's body was erased.
    Erased,
    /// The terminal's retention removed events before they were read.
    AgedOut,
    /// The bridge no longer has the event at this position: it went back to an earlier state.
    Restored,
    /// A newer connection owns the subscription.
    TakenOver,
    /// Somebody moved the subscription's position.
    SubscriptionReset,
    /// The request is past a size limit.
    TooLarge,
    /// The bridge is stopping.
    Draining,
    /// The bridge cannot do this now: its storage failed or it is at a limit.
    Unavailable,
    /// The bridge could not be reached, or the connection broke.
    Network,
    /// Something answered, but not as a bridge does. Usually it is a proxy.
    #[serde(other)]
    Protocol,
}

impl ErrorKind {
    /// Whether the same call may succeed later with nothing changed.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Draining | Self::Unavailable | Self::Network | Self::Protocol)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn caused(kind: ErrorKind, what: &str, cause: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(kind, format!("{what}: {}", causes(cause)))
    }

    /// What went wrong, for a `match`.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call may succeed later. An open stream retries these by itself.
    pub fn is_transient(&self) -> bool {
        self.kind.is_transient()
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(problem.code, problem.message)
    }
}

/// Spells out an error's whole chain, since the cause that helps ("connection refused") is the last.
#[doc(hidden)]
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(
        error.to_string(),
        |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") },
    )
}
