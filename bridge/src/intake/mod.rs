//! `POST /in/<terminal>`: verify, compress, commit, and only then answer.

mod adapter;
mod commit;
mod refusal;
mod signature;
mod spool;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header::CONNECTION};
use axum::response::{IntoResponse, Response};
use hookbridge_sdk::{Receipt, Refusal, wire};
use http_body_util::BodyExt;
use jiff::Timestamp;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::{debug, error, warn};

pub use self::adapter::{MAX_BODY, Sender};
pub use self::commit::Committer;
pub use self::refusal::RefusalLog;
use self::refusal::Refused;
use self::spool::Loaded;
pub use self::spool::{SMALL_BODY, Spool};
use crate::random;
use crate::server::App;
use crate::store::{Delivery, Envelope, Packed, Terminal};

/// Up to here, compressing a body takes less time than handing it to another thread.
const QUICK_BODY: usize = 64 * 1024;
/// GitHub waits ten seconds, and should hear of a failure rather than of nothing.
const STORAGE_PATIENCE: Duration = Duration::from_secs(7);
/// How long the rest of a refused body is read, so that its sender sees the answer and not a reset.
const LINGER: Duration = Duration::from_secs(5);

/// These describe one hop, or were added on the way, or are credentials that no reader should get.
const DROPPED_HEADERS: &[&str] = &[
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-real-ip",
];
const DROPPED_PREFIXES: &[&str] = &["cf-", "proxy-", "x-forwarded-"];

pub async fn receive(
    State(app): State<Arc<App>>,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Response {
    let (parts, mut body) = request.into_parts();
    let name = name.ok().and_then(|name| wire::name(&name).ok()).unwrap_or_default();
    let mut terminal = app.catalog.current().await.terminals.get(&name).cloned();
    if terminal.is_none() {
        // Another replica may have created it a moment ago.
        app.store.catch_up().await;
        terminal = app.catalog.current().await.terminals.get(&name).cloned();
    }
    let outcome = match &terminal {
        Some(terminal) => store(&app, terminal, &parts.headers, &mut body).await,
        None => Err(Refused::UnknownTerminal),
    };
    match outcome {
        Ok(receipt) => {
            debug!(terminal = name, receipt.seq, receipt.duplicate, "stored a delivery");
            app.metrics.count_delivery(name, receipt.duplicate);
            (StatusCode::ACCEPTED, Json(receipt)).into_response()
        }
        Err(refused) => {
            record(&app, terminal.as_deref(), &parts.headers, &refused);
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
            (refused.class().0, Json(refused.problem())).into_response()
        }
    }
}

async fn store(
    app: &App,
    terminal: &Terminal,
    headers: &HeaderMap,
    body: &mut Body,
) -> Result<Receipt, Refused> {
    let sender = Sender::of(terminal.adapter).map_err(|problem| Refused::NotStored(problem.message))?;
    if body.size_hint().lower() > sender.max_body {
        return Err(Refused::TooLarge(sender.max_body));
    }
    let received_at = Timestamp::now();
    let previous = terminal.previous.as_ref().filter(|(_, until)| received_at < *until);
    let secrets = std::iter::once(&terminal.secret).chain(previous.map(|(secret, _)| secret));
    let mut verifier = sender.scheme.verifier(secrets, headers, received_at)?;

    let mut buffer = app.spool.buffer();
    buffer.push(&header_line(headers)).await?;
    let deadline = Instant::now() + app.limits.body_timeout;
    let mut size = 0;
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Refused::Incomplete)? {
        let chunk = frame.map_err(|_| Refused::Incomplete)?.into_data().unwrap_or_default();
        size += chunk.len() as u64;
        if size > sender.max_body {
            return Err(Refused::TooLarge(sender.max_body));
        }
        verifier.update(&chunk);
        buffer.push(&chunk).await?;
    }
    verifier.finish().map_err(|mismatch| sender.refusal_of_form(headers).unwrap_or(mismatch))?;

    let delivery_id = sender.delivery_id(headers)?;
    let Loaded { bytes, share } = buffer.load().await?;
    let quick = bytes.len() <= QUICK_BODY;
    let pack = move |headers: &HeaderMap| {
        let event_type = sender.event_type(headers, &bytes[bytes.len() - size as usize..])?;
        Ok::<_, Refused>((event_type, Packed::new(&bytes)?, share))
    };
    let (event_type, body, share) = if quick {
        pack(headers)?
    } else {
        let headers = headers.clone();
        tokio::task::spawn_blocking(move || pack(&headers)).await.map_err(std::io::Error::from)??
    };
    let envelope = Envelope { delivery_id, event_type, received_at, size };
    let delivery = Delivery { terminal: terminal.id, mark: random::mark(), envelope, body };
    let keep = async {
        match &app.inbox {
            Some(inbox) => inbox.keep(&app.committer, terminal, delivery, share).await,
            None => app.committer.commit(delivery, share).await,
        }
    };
    let too_slow = |_| Refused::NotStored("the storage did not answer in time".into());
    Ok(timeout(STORAGE_PATIENCE, keep).await.map_err(too_slow)??)
}

fn record(app: &App, terminal: Option<&Terminal>, headers: &HeaderMap, refused: &Refused) {
    let (status, _, label) = refused.class();
    // A stranger chooses an unknown terminal's name, so that must not become a label.
    app.metrics.count_refusal(terminal.map_or_default(|terminal| terminal.name.as_str()), label);
    let Some(terminal) = terminal else { return };
    let delivery_id = Sender::of(terminal.adapter).ok().and_then(|sender| sender.delivery_id(headers).ok());
    let refusal = Refusal {
        at: Timestamp::now(),
        status: status.as_u16(),
        reason: refused.to_string(),
        delivery_id: delivery_id.clone(),
    };
    let first_in_a_while = app.refusals.add(terminal.id, refusal);
    if let Refused::NotStored(_) = refused {
        error!(terminal = terminal.name, delivery_id, reason = %refused, "refused a delivery");
    } else if first_in_a_while {
        warn!(terminal = terminal.name, delivery_id, reason = %refused, "refused a delivery");
    }
}

/// The sender's own headers as a line of JSON.
fn header_line(headers: &HeaderMap) -> Vec<u8> {
    let connection = header(headers, CONNECTION.as_str()).unwrap_or_default();
    let hop_by_hop: HashSet<_> =
        connection.split_terminator(',').map(|name| name.trim().to_ascii_lowercase()).collect();
    let is_kept = |name: &str| {
        !DROPPED_HEADERS.contains(&name)
            && !DROPPED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && !hop_by_hop.contains(name)
    };
    let kept: Vec<_> = headers
        .iter()
        .filter(|(name, _)| is_kept(name.as_str()))
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect();
    wire::encode(&kept, b"").into()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim()).filter(|value| !value.is_empty())
}
