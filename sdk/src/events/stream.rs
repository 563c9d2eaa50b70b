//! The consumer's end of a connection.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FusedStream, Stream, StreamExt};
use tokio::sync::{Notify, oneshot, watch};

use super::resume::Resume;
use super::socket::{self, Socket};
use super::{Event, Status};
use crate::wire::Open;
use crate::{Error, ErrorKind, Result, Start, Terminal};

const DEFAULT_WINDOW: u32 = 2 * 1024 * 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The options of a read, from [`Terminal::subscribe`] or [`Terminal::read`]. Await it to connect.
///
/// That first connection is tried once, so that a wrong address or token is an error at start.
/// From then on the stream reconnects by itself.
///
/// ```no_run
/// # use hookbridge_sdk::{Start, Terminal};
/// # async fn run(terminal: Terminal) -> hookbridge_sdk::Result<()> {
/// let events = terminal
///     .subscribe("triage", Start::Latest)
///     .types(["github.issues", "github.issue_comment.created"])
///     .with_bodies()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "await it to connect"]
pub struct Reader {
    terminal: Terminal,
    open: Open,
}

impl Reader {
    pub(crate) fn new(terminal: Terminal, subscription: Option<String>, start: Start) -> Self {
        Self { terminal, open: Open { start, subscription, credit: DEFAULT_WINDOW, ..Open::default() } }
    }

    /// Yields only these types and those beneath them. The subscription moves past the others.
    pub fn types(mut self, types: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.open.types = types.into_iter().map(|entry| entry.as_ref().to_owned()).collect();
        self
    }

    /// Sends bodies of up to 256 KiB with their events, so that [`Event::body`] needs no request.
    /// They travel and wait compressed, and each is unpacked when it is first asked for.
    pub fn with_bodies(mut self) -> Self {
        self.open = Open { bodies: true, packed: true, ..self.open };
        self
    }

    /// How many bytes of events may wait for the consumer. The default is 2 MiB.
    pub fn window(mut self, bytes: u32) -> Self {
        self.open.credit = bytes.max(1);
        self
    }

    /// How often each side shows that it is alive; three silent intervals end a connection. The
    /// default is 10 seconds, and the bridge keeps it between 100 ms and a minute.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.open.heartbeat_ms = Some(interval.as_millis().try_into().unwrap_or(u32::MAX));
        self
    }
}

impl IntoFuture for Reader {
    type Output = Result<Events>;
    type IntoFuture = BoxFuture<'static, Result<Events>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (socket, opened) = Socket::open(&self.terminal, self.open.clone()).await?;
            let state =
                State { resume: Resume::new(self.open, &opened), flush: false, end: None, consumer: None };
            let shared = Arc::new(Shared {
                terminal: self.terminal,
                saved: watch::Sender::new(opened.position.seq),
                status: watch::Sender::new(Status::Connected),
                state: Mutex::new(state),
                wake_socket: Notify::new(),
            });
            let (alive, gone) = oneshot::channel();
            tokio::spawn(socket::run(shared.clone(), socket, gone));
            Ok(Events { shared, interrupted: None, finished: false, _alive: alive })
        })
    }
}

/// What the socket's task, the stream and its events have in common.
#[derive(Debug)]
pub(super) struct Shared {
    pub terminal: Terminal,
    pub wake_socket: Notify,
    state: Mutex<State>,
    status: watch::Sender<Status>,
    saved: watch::Sender<u64>,
}

#[derive(Debug)]
pub(super) struct State {
    pub resume: Resume,
    /// Somebody is waiting for the position to be saved.
    pub flush: bool,
    end: Option<Error>,
    consumer: Option<Waker>,
}

impl Shared {
    /// Changes the state, and tells whoever is waiting on the result.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state);
        if state.end.is_none() {
            publish(&self.status, state.resume.status());
        }
        publish(&self.saved, state.resume.saved());
        if state.resume.has_buffered() || state.end.is_some() {
            state.consumer.take().into_iter().for_each(Waker::wake);
        }
        result
    }

    pub fn acknowledge(&self, seq: u64) {
        let became_news = self.update(|state| {
            let before = state.resume.has_news();
            state.resume.acknowledge(seq);
            !before && state.resume.has_news()
        });
        if became_news {
            self.wake_socket.notify_one();
        }
    }

    pub fn end(&self, error: Error) {
        self.update(|state| state.end = Some(error));
        publish(&self.status, Status::Ended);
    }

    /// Waits for the stream to end, and says why it did.
    pub async fn ended(&self) -> Error {
        let _ = self.status.subscribe().wait_for(|status| *status == Status::Ended).await;
        self.update(|state| state.end.clone()).expect("the error is stored before the status")
    }
}

fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    if *channel.borrow() != value {
        channel.send_replace(value);
    }
}

/// A terminal's events in order: history, then live. Each comes at least once.
///
/// It is a cancel-safe [`Stream`], and [`Events::handle`] runs a handler over it. Lost connections
/// are retried and never show as errors. An error is the last item, and its [`ErrorKind`] is one of
/// `Unauthorized`, `TerminalNotFound`, `SubscriptionNotFound`, `TakenOver`, `SubscriptionReset`,
/// `AgedOut` and `Restored`.
///
/// To commit once for whatever has already arrived:
///
/// ```no_run
/// # use futures_util::StreamExt;
/// # async fn commit(_: &[hookbridge_sdk::Event]) {}
/// # async fn run(events: hookbridge_sdk::Events) -> hookbridge_sdk::Result<()> {
/// let mut batches = events.ready_chunks(500);
/// while let Some(batch) = batches.next().await {
///     let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
///     commit(&batch).await;
///     batch.iter().for_each(|event| event.ack());
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Events {
    pub(super) shared: Arc<Shared>,
    /// The event that a cancelled or stopped handler had in hand. It comes next.
    pub(super) interrupted: Option<Event>,
    finished: bool,
    _alive: oneshot::Sender<!>,
}

impl Events {
    /// The next event. Cancel-safe. `None` comes only after an error.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        StreamExt::next(self).await
    }

    /// Follows the state of the connection.
    ///
    /// ```no_run
    /// # async fn run(events: hookbridge_sdk::Events) {
    /// let mut status = events.status();
    /// tokio::spawn(async move {
    ///     while status.changed().await.is_ok() {
    ///         println!("{:?}", *status.borrow());
    ///     }
    /// });
    /// # }
    /// ```
    pub fn status(&self) -> watch::Receiver<Status> {
        self.shared.status.subscribe()
    }

    /// Waits until the bridge has saved the acknowledgements made so far, for 10 seconds at most.
    pub async fn flush(&self) -> Result<()> {
        let done = self.shared.update(|state| {
            state.flush = true;
            state.resume.done()
        });
        self.shared.wake_socket.notify_one();
        let Some(done) = done else { return Ok(()) };
        let mut saved = self.shared.saved.subscribe();
        tokio::select! {
            biased;
            _ = async { saved.wait_for(|&saved| saved >= done.seq).await.is_ok() } => Ok(()),
            error = self.shared.ended() => Err(error),
            () = tokio::time::sleep(FLUSH_TIMEOUT) => Err(Error::new(
                ErrorKind::Network,
                "the bridge did not confirm the position, so the last events may come again",
            )),
        }
    }

    /// Flushes, then disconnects. Merely dropping the stream sends its last acknowledgements too,
    /// but a process that exits at once may not get that far.
    pub async fn close(self) -> Result<()> {
        self.flush().await
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.shared.end(Error::new(ErrorKind::Network, "the stream was closed"));
    }
}

impl Stream for Events {
    type Item = Result<Event>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { shared, interrupted, finished, .. } = self.get_mut();
        if *finished {
            return Poll::Ready(None);
        }
        shared.update(|state| {
            // What the bridge has lost exists only here, so it is handed over first. After any other
            // ending the events are no longer ours to act on.
            let lost = |end: &Error| matches!(end.kind(), ErrorKind::AgedOut | ErrorKind::Restored);
            if state.end.as_ref().is_none_or(lost) {
                let buffered = || Some(Event::new(shared.clone(), state.resume.take()?));
                if let Some(event) = interrupted.take().or_else(buffered) {
                    if state.resume.owes_credit() {
                        shared.wake_socket.notify_one();
                    }
                    return Poll::Ready(Some(Ok(event)));
                }
            }
            if let Some(error) = &state.end {
                *finished = true;
                return Poll::Ready(Some(Err(error.clone())));
            }
            state.consumer = Some(context.waker().clone());
            Poll::Pending
        })
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.finished
    }
}
