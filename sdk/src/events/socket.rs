//! The task that keeps a stream connected.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, Upgraded};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tracing::{debug, info, warn};

use super::resume::Arrival;
use super::retry::Delays;
use super::stream::Shared;
use crate::wire::{self, BridgeFrame, MISSED_HEARTBEATS, Open, Opened, ReaderFrame};
use crate::{Error, ErrorKind, Result, Terminal};

const OPEN_TIMEOUT: Duration = Duration::from_secs(20);
/// Acknowledgements that follow one another within this time share a frame.
const ACK_INTERVAL: Duration = Duration::from_millis(20);
/// A long outage is logged again after this many failed attempts.
const ATTEMPTS_PER_WARNING: u32 = 30;
/// Frames read in one go, before acknowledgements get their turn.
const FRAMES_PER_TURN: usize = 256;
pub(super) const MAX_MESSAGE: usize = 4 * wire::MAX_INLINE_BODY as usize;

pub(super) struct Socket {
    stream: WebSocketStream<Upgraded>,
    heartbeat: Duration,
}

impl Socket {
    pub async fn open(terminal: &Terminal, open: Open) -> Result<(Self, Opened)> {
        let opening = async {
            let mut socket = Self { stream: upgrade(terminal).await?, heartbeat: wire::DEFAULT_HEARTBEAT };
            socket.send(ReaderFrame::Open(open)).await?;
            match socket.receive().await?.0 {
                BridgeFrame::Opened(opened) => {
                    socket.heartbeat = Duration::from_millis(opened.heartbeat_ms.into());
                    Ok((socket, opened))
                }
                BridgeFrame::End(problem) => Err(problem.into()),
                _ => Err(terminal.bridge.stranger("with a frame out of turn")),
            }
        };
        timeout(OPEN_TIMEOUT, opening).await.map_err(|_| silent(OPEN_TIMEOUT))?
    }

    fn patience(&self) -> Duration {
        self.heartbeat * MISSED_HEARTBEATS
    }

    async fn send(&mut self, frame: ReaderFrame) -> Result<()> {
        let patience = self.patience();
        let sending = self.stream.send(Message::Binary(wire::encode(&frame, b"")));
        timeout(patience, sending).await.map_err(|_| silent(patience))?.map_err(broken)
    }

    /// A frame, its body and the size of both. Cancel-safe.
    async fn receive(&mut self) -> Result<(BridgeFrame, Bytes, usize)> {
        loop {
            match self.stream.next().await.transpose().map_err(broken)? {
                Some(Message::Binary(message)) => {
                    let size = message.len();
                    let (frame, body) = wire::decode(message)
                        .map_err(|cause| Error::caused(ErrorKind::Protocol, "unreadable frame", &cause))?;
                    return Ok((frame, body, size));
                }
                Some(Message::Close(_)) | None => {
                    return Err(Error::new(ErrorKind::Network, "the connection was closed"));
                }
                Some(_) => {}
            }
        }
    }

    /// Carries frames both ways until the connection fails.
    async fn exchange(&mut self, shared: &Shared, delays: &mut Delays) -> Result<!> {
        let (mut heard, mut spoke) = (Instant::now(), Instant::now());
        loop {
            let (urgent, news) =
                shared.update(|state| (state.flush || state.resume.owes_credit(), state.resume.has_news()));
            let speak_at = spoke + if news { ACK_INTERVAL } else { self.heartbeat };
            if urgent || speak_at <= Instant::now() {
                let ack = shared.update(|state| state.resume.next_ack(std::mem::take(&mut state.flush)));
                self.send(ReaderFrame::Ack(ack)).await?;
                spoke = Instant::now();
                continue;
            }
            let patience = self.patience();
            tokio::select! {
                biased;
                first = self.receive() => {
                    heard = Instant::now();
                    let ready = std::iter::from_fn(|| self.receive().now_or_never());
                    for frame in std::iter::once(first).chain(ready).take(FRAMES_PER_TURN) {
                        accept(shared, frame?)?;
                    }
                    *delays = Delays::new();
                }
                () = sleep_until(heard + patience) => return Err(silent(patience)),
                () = sleep_until(speak_at) => {}
                // With news already waiting for its turn, only credit or a flush wakes us.
                () = shared.wake_socket.notified() => {}
            }
        }
    }

    /// Reports what is done, as the stream is dropped.
    async fn leave(mut self, shared: &Shared) {
        let ack = shared.update(|state| state.resume.next_ack(true));
        if self.send(ReaderFrame::Ack(wire::Ack { credit: 0, ..ack })).await.is_ok() {
            // Closing with frames unread would reset the connection and could discard that `ack`.
            let _ = timeout(self.patience(), async {
                let _ = self.stream.close(None).await;
                while self.receive().await.is_ok() {}
            })
            .await;
        }
    }
}

fn accept(shared: &Shared, (frame, body, cost): (BridgeFrame, Bytes, usize)) -> Result<()> {
    shared.update(|state| match frame {
        BridgeFrame::Event(frame) => state.resume.on_event(Arrival { frame, body, cost }),
        BridgeFrame::Progress(progress) => state.resume.on_progress(&progress),
        BridgeFrame::End(problem) => Err(problem.into()),
        BridgeFrame::Opened(_) => Err(Error::new(ErrorKind::Protocol, "the bridge opened twice")),
    })
}

/// Runs until the stream ends for good, or its consumer is `gone`.
pub(super) async fn run(shared: Arc<Shared>, mut socket: Socket, mut gone: oneshot::Receiver<!>) {
    let mut delays = Delays::new();
    loop {
        let Err(lost) = tokio::select! {
            lost = socket.exchange(&shared, &mut delays) => lost,
            _ = &mut gone => return socket.leave(&shared).await,
        };
        drop(socket);
        socket = tokio::select! {
            reconnected = reconnect(&shared, lost, &mut delays) => match reconnected {
                Ok(socket) => socket,
                Err(error) => return shared.end(error),
            },
            _ = &mut gone => return,
        };
    }
}

async fn reconnect(shared: &Shared, mut error: Error, delays: &mut Delays) -> Result<Socket> {
    let terminal = shared.terminal.name();
    let mut attempts = 0u32;
    while error.is_transient() {
        shared.update(|state| state.resume.on_disconnect());
        if attempts.is_multiple_of(ATTEMPTS_PER_WARNING) {
            warn!(terminal, %error, "lost the bridge; reconnecting");
        } else {
            debug!(terminal, %error, attempts, "still reconnecting");
        }
        attempts = attempts.wrapping_add(1);
        sleep(delays.next()).await;

        let open = shared.update(|state| state.resume.reopen());
        let reopened = Socket::open(&shared.terminal, open).await.and_then(|(socket, opened)| {
            shared.update(|state| state.resume.on_reopened(&opened)).map(|()| socket)
        });
        match reopened {
            Ok(socket) => {
                info!(terminal, attempts, "reconnected to the bridge");
                return Ok(socket);
            }
            Err(next) => error = next,
        }
    }
    Err(error)
}

/// The HTTP client makes the connection, because tungstenite knows nothing of proxies.
async fn upgrade(terminal: &Terminal) -> Result<WebSocketStream<Upgraded>> {
    let key = generate_key();
    let request = terminal
        .request(Method::GET, &["socket"])?
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = terminal.bridge.send(request).await?;
    let expected = derive_accept_key(key.as_bytes());
    if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != expected) {
        return Err(terminal.bridge.stranger("without opening a WebSocket"));
    }
    let connection = response.upgrade().await.map_err(|cause| terminal.bridge.unreachable(cause))?;
    let config = WebSocketConfig::default()
        .read_buffer_size(32 * 1024)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await)
}

fn broken(cause: tungstenite::Error) -> Error {
    Error::new(ErrorKind::Network, format!("the connection broke: {cause}"))
}

fn silent(time: Duration) -> Error {
    Error::new(ErrorKind::Network, format!("the bridge was silent for {time:?}"))
}
