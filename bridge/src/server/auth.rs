//! Who is asking, and what they may see. A route states its need by the extractor that it takes.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use hookbridge_sdk::ErrorKind;
use hookbridge_sdk::wire::Problem;

use super::App;
use super::extract::{Failure, Params};
use crate::catalog::Catalog;
use crate::store::{Terminal, Token, TokenHash};

/// The holder of any valid token.
#[derive(Clone)]
pub struct Caller {
    pub token: TokenHash,
    pub catalog: Arc<Catalog>,
    /// None for the admin.
    reader: Option<Arc<Token>>,
}

impl Caller {
    /// Compares hashes, so the time taken says nothing about a token.
    pub async fn identify(app: &App, token: TokenHash) -> Result<Self, Problem> {
        let catalog = app.catalog.current().await;
        let reader = catalog.tokens.get(&token).cloned();
        if reader.is_none() && token != app.admin {
            return Err(Problem::new(
                ErrorKind::Unauthorized,
                "the bridge refused the token: it is unknown or revoked",
            ));
        }
        Ok(Self { token, catalog, reader })
    }

    fn may_read(&self, terminal: &Terminal) -> bool {
        self.reader.as_ref().is_none_or(|token| token.terminals.contains(&terminal.id))
    }

    pub fn terminals(&self) -> impl Iterator<Item = &Arc<Terminal>> {
        self.catalog.terminals.values().filter(|terminal| self.may_read(terminal))
    }

    /// Answers alike for a terminal that is missing and one that is somebody else's.
    pub fn terminal(&self, name: &str) -> Result<Arc<Terminal>, Problem> {
        self.catalog.terminals.get(name).filter(|terminal| self.may_read(terminal)).cloned().ok_or_else(
            || {
                let scope = if self.reader.is_some() { " that this token may read" } else { "" };
                Problem::new(ErrorKind::TerminalNotFound, format!("there is no terminal `{name}`{scope}"))
            },
        )
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        // A route may take several of these extractors.
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let credentials =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
                Problem::new(ErrorKind::Unauthorized, "the bridge needs `Authorization: Bearer <token>`")
            })?;
        // Another replica may have made or revoked this token a moment ago.
        app.store.catch_up().await;
        let caller = Self::identify(app, TokenHash::of(token.trim())).await?;
        Ok(parts.extensions.get_or_insert(caller).clone())
    }
}

/// The holder of the admin token.
pub struct Admin(pub Caller);

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        match Caller::from_request_parts(parts, app).await? {
            caller if caller.reader.is_none() => Ok(Self(caller)),
            _ => Err(Problem::new(ErrorKind::Forbidden, "this needs the bridge's admin token").into()),
        }
    }
}

/// The terminal in the path, which the caller may read.
pub struct Readable(pub Arc<Terminal>);

impl FromRequestParts<Arc<App>> for Readable {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let caller = Caller::from_request_parts(parts, app).await?;
        Ok(Self(caller.terminal(&Params::from_request_parts(parts, app).await?.name("terminal")?)?))
    }
}
