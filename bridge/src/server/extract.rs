//! Reading requests and answering failures, always with a `Problem`.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hookbridge_sdk::ErrorKind;
use hookbridge_sdk::wire::{self, Problem};
use serde::de::DeserializeOwned;

use super::App;
use crate::store;

const MAX_INPUT: u64 = 256 * 1024;

/// What a caller is told of a store's error. A failure of the storage is also logged.
pub fn problem(error: store::Error) -> Problem {
    match error {
        store::Error::Refused(problem) => problem,
        failure @ store::Error::Failed(_) => {
            tracing::error!(error = %failure, "a request failed");
            Problem::new(ErrorKind::Unavailable, format!("the bridge's {failure}"))
        }
    }
}

pub struct Failure(Problem);

impl<E: Into<store::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(problem(error.into()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorKind::*;
        let status = match self.0.code {
            Invalid => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            Forbidden => StatusCode::FORBIDDEN,
            TerminalNotFound | SubscriptionNotFound | NotFound => StatusCode::NOT_FOUND,
            AlreadyExists | Restored | TakenOver | SubscriptionReset => StatusCode::CONFLICT,
            Erased | AgedOut => StatusCode::GONE,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self.0)).into_response()
    }
}

/// The path's placeholders.
pub struct Params(HashMap<String, String>);

impl Params {
    pub fn name(&self, key: &str) -> Result<String, Problem> {
        wire::name(self.0.get(key).map_or_default(String::as_str))
    }

    pub fn seq(&self) -> Result<u64, Problem> {
        self.name("seq")?.parse().map_err(|_| Problem::invalid("expected a sequence number"))
    }
}

impl FromRequestParts<Arc<App>> for Params {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let path = Path::from_request_parts(parts, app).await;
        Ok(Self(path.map_err(|rejection| Problem::invalid(rejection.body_text()))?.0))
    }
}

/// A JSON body, whatever its content type claims, so that plain `curl -d` works.
pub struct Input<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Failure> {
        let bytes = read_body(app, request.into_body(), MAX_INPUT).await?;
        let input = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        Ok(Self(input.map_err(|cause| Problem::invalid(format!("cannot read the request: {cause}")))?))
    }
}

pub async fn read_body(app: &App, body: Body, limit: u64) -> Result<Bytes, Problem> {
    tokio::time::timeout(app.limits.body_timeout, axum::body::to_bytes(body, limit as usize))
        .await
        .map_err(|_| Problem::invalid("the request's body did not arrive in time"))?
        .map_err(|_| Problem::new(ErrorKind::TooLarge, format!("the request's body may take {limit} bytes")))
}
