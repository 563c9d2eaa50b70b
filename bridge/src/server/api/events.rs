use std::io;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, CONTENT_TYPE, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use axum::response::{IntoResponse, Response};
use hookbridge_sdk::ErrorKind;
use hookbridge_sdk::wire::{Problem, Unpacked};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tracing::info;

use super::download::{CHUNK, RAW, download};
use super::{Reply, Shared};
use crate::intake::SMALL_BODY;
use crate::server::App;
use crate::server::auth::{Admin, Caller, Readable};
use crate::server::extract::Params;
use crate::session;
use crate::store::{self, Terminal};

pub async fn socket(
    State(app): Shared,
    caller: Caller,
    Readable(terminal): Readable,
    mut request: Request,
) -> Response {
    let headers = request.headers();
    let is_websocket =
        headers.get(UPGRADE).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let Some(key) = headers.get(SEC_WEBSOCKET_KEY).filter(|_| is_websocket) else {
        // Not final for a reader, since a proxy is the usual cause and may be put right.
        let message = "this route is a WebSocket; a proxy in front of the bridge must pass upgrades on";
        return (StatusCode::UPGRADE_REQUIRED, axum::Json(Problem::new(ErrorKind::Protocol, message)))
            .into_response();
    };
    let accept = [(SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()))];
    let (upgrade, token) = (hyper::upgrade::on(&mut request), caller.token);
    app.clone().spawn(async move {
        if let Ok(connection) = upgrade.await {
            session::run(app, terminal, token, connection).await;
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, "websocket")], accept)
        .into_response()
}

#[derive(Deserialize)]
pub struct Expected {
    mark: Option<u32>,
}

type Expectation = Result<Query<Expected>, QueryRejection>;

/// A large delivery comes with the turn that lets it be in memory.
async fn unpack(
    app: &App,
    terminal: &Terminal,
    seq: u64,
    expected: Expectation,
) -> store::Result<(Unpacked, Option<OwnedSemaphorePermit>)> {
    let mark = expected.map_err(|rejection| Problem::invalid(rejection.body_text()))?.mark;
    let mut event = app.bodies.event(terminal, seq, SMALL_BODY as u64).await?;
    if mark.is_some_and(|mark| mark != event.position.mark) {
        return Err(store::restored(seq).into());
    }
    let mut turn = None;
    if event.envelope.size > SMALL_BODY as u64 {
        turn = Some(app.spool.turn().await);
        event = app.bodies.event(terminal, seq, u64::MAX).await?;
    }
    let packed =
        event.body.ok_or_else(|| Problem::new(ErrorKind::Erased, format!("event {seq} was erased")))?;
    let unpacked = tokio::task::spawn_blocking(move || packed.unpack()).await.map_err(io::Error::from)??;
    Ok((unpacked, turn))
}

pub async fn body(
    State(app): Shared,
    Readable(terminal): Readable,
    params: Params,
    mark: Expectation,
) -> Reply<Response> {
    let (Unpacked { body, .. }, turn) = unpack(&app, &terminal, params.seq()?, mark).await?;
    if turn.is_none() {
        return Ok((RAW, body).into_response());
    }
    // Through a file, so that a slow download holds no memory and no turn.
    let mut file = app.spool.file().await?;
    file.set_max_buf_size(CHUNK);
    file.write_all(&body).await?;
    file.flush().await?;
    Ok(download(file).await?)
}

pub async fn headers(
    State(app): Shared,
    Readable(terminal): Readable,
    params: Params,
    mark: Expectation,
) -> Reply<Response> {
    let (unpacked, _turn) = unpack(&app, &terminal, params.seq()?, mark).await?;
    Ok(([(CONTENT_TYPE, "application/json")], unpacked.headers.to_vec()).into_response())
}

pub async fn erase(
    State(app): Shared,
    _: Admin,
    Readable(terminal): Readable,
    params: Params,
) -> Reply<StatusCode> {
    let seq = params.seq()?;
    app.bodies.erase(&terminal, seq).await?;
    info!(terminal = terminal.name, seq, "erased a body");
    Ok(StatusCode::NO_CONTENT)
}
