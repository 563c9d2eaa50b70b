//! A cursor feeding a socket.
//!
//! A session reads the store from its cursor for as long as the reader has credit, and otherwise
//! waits. History and live events are one path, and a slow reader costs nothing but its cursor.

mod socket;

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use hookbridge_sdk::wire::{
    self, Ack, BridgeFrame, EventFrame, Lease, MISSED_HEARTBEATS, Open, Opened, Problem, Progress,
    ReaderFrame,
};
use hookbridge_sdk::{ErrorKind, Position};
use hyper::upgrade::Upgraded;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use self::socket::{Ending, Socket};
use crate::server::{App, auth};
use crate::store::{self, Event, Move, Query, Subscription, Terminal, TokenHash, Topic};

const MAX_FILTER_ENTRIES: usize = 256;
/// Of bodies as they are sent. They stay packed until their turn.
const PAGE_BYTES: i64 = 512 * 1024;
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(100);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(60);
/// Saving a position costs a sync, which deliveries would queue behind.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);

pub async fn run(app: Arc<App>, terminal: Arc<Terminal>, token: TokenHash, connection: Upgraded) {
    let mut socket = Socket::new(connection, app.limits.header_timeout).await;
    app.metrics.readers.inc();
    let ending = match Session::open(&app, &terminal, token, &mut socket).await {
        Ok(mut session) => {
            let Err(ending) = session.serve().await;
            session.save_for_the_last_time().await;
            ending
        }
        Err(ending) => ending,
    };
    app.metrics.readers.dec();
    socket.finish(ending).await;
}

struct Session<'a> {
    app: &'a App,
    terminal: &'a Terminal,
    token: TokenHash,
    socket: &'a mut Socket,
    query: Query,
    /// Whether the reader unpacks bodies itself.
    packed: bool,
    heartbeat: Duration,
    /// Every event up to here was sent or filtered out.
    cursor: Position,
    head: u64,
    /// Bytes that the reader has room for. One frame may overdraw it.
    credit: i64,
    /// Whether the reader has been told that it has all the history.
    caught_up: bool,
    claim: Option<Claim>,
}

/// A session's hold on its subscription.
struct Claim {
    name: String,
    lease: Lease,
    changes: watch::Receiver<()>,
    acknowledged: Position,
    saved: u64,
    save_at: Instant,
}

impl<'a> Session<'a> {
    async fn open(
        app: &'a App,
        terminal: &'a Terminal,
        token: TokenHash,
        socket: &'a mut Socket,
    ) -> Result<Self, Ending> {
        let first = timeout(app.limits.header_timeout, socket.receive()).await;
        let ReaderFrame::Open(open) = first.map_err(|_| Ending::Disconnected)?? else {
            return Err(Problem::invalid("the first frame must be `open`").into());
        };
        // The token may have been revoked since the upgrade, and must not take a subscription over.
        check_access(app, terminal, token).await?;
        let query = Query {
            types: filter(&open.types)?,
            max_body: open.bodies.then_some(wire::MAX_INLINE_BODY),
            budget: 0,
        };
        let heartbeat =
            open.heartbeat_ms.map_or(wire::DEFAULT_HEARTBEAT, |ms| Duration::from_millis(ms.into()));
        let heartbeat = heartbeat.clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
        socket.patience = heartbeat * MISSED_HEARTBEATS;

        let (cursor, claim) = match &open.subscription {
            Some(name) => Claim::take(app, terminal, wire::name(name)?, &open).await?,
            None => (app.store.locate(terminal.id, open.start).await?, None),
        };
        let lease = claim.as_ref().map(|claim| claim.lease);
        let opened = Opened { position: cursor, lease, heartbeat_ms: heartbeat.as_millis() as u32 };
        socket.send(wire::encode(&BridgeFrame::Opened(opened), b"")).await?;
        let (head, credit) = (cursor.seq, open.credit.into());
        Ok(Self {
            app,
            terminal,
            token,
            socket,
            query,
            packed: open.packed,
            heartbeat,
            cursor,
            head,
            credit,
            caught_up: false,
            claim,
        })
    }

    async fn serve(&mut self) -> Result<!, Ending> {
        let wakeups = self.app.store.wakeups();
        let (mut events, mut catalog) =
            (wakeups.watch(Topic::Events(self.terminal.id)), wakeups.watch(Topic::Catalog));
        self.check_access().await?;
        let mut saving = Fuse::<BoxFuture<'a, store::Result<u64>>>::terminated();
        let (mut heard, mut next_heartbeat) = (Instant::now(), Instant::now() + self.heartbeat);
        let mut behind = self.send_page().await?;
        loop {
            let unsaved = self.claim.as_ref().filter(|claim| claim.acknowledged.seq > claim.saved);
            let save_at = unsaved.filter(|_| saving.is_terminated()).map(|claim| claim.save_at);
            let patience = self.socket.patience;
            tokio::select! {
                biased;
                () = self.app.shutdown.cancelled() => {
                    return Err(Problem::new(ErrorKind::Draining, "the bridge is stopping").into());
                }
                _ = catalog.changed() => self.check_access().await?,
                () = Claim::changed(&mut self.claim) => self.check_lease().await?,
                saved = &mut saving, if !saving.is_terminated() => self.on_saved(saved).await?,
                () = at(save_at) => saving = self.save().fuse(),
                frame = self.socket.receive() => {
                    heard = Instant::now();
                    self.on_frame(frame?)?;
                }
                () = sleep_until(heard + patience) => return Err(Ending::Disconnected),
                () = sleep_until(next_heartbeat) => {
                    next_heartbeat = Instant::now() + self.heartbeat;
                    self.check_access().await?;
                    if behind {
                        behind = self.send_page().await?;
                    }
                    self.socket.send(self.progress()).await?;
                }
                _ = events.changed(), if !behind => behind = true,
                () = ready(()), if behind && self.credit > 0 => {
                    events.mark_unchanged();
                    behind = self.send_page().await?;
                }
            }
        }
    }

    /// Returns whether there is more to send. With no credit it only learns the head.
    async fn send_page(&mut self) -> Result<bool, Ending> {
        let query = Query { budget: self.credit.clamp(0, PAGE_BYTES) as u64, ..self.query.clone() };
        let page = self.app.bodies.read(self.terminal, self.cursor, query).await?;
        let mut events = page.events.into_iter();
        while self.credit > 0
            && let Some(event) = events.next()
        {
            self.cursor = event.position;
            let message = encode_event(event, self.packed)?;
            self.credit -= message.len() as i64;
            self.socket.queue(message).await?;
        }
        let passed_some = events.len() == 0 && self.cursor != page.position;
        if passed_some {
            self.cursor = page.position;
        }
        self.head = page.head;
        let behind = self.cursor.seq < self.head;
        if passed_some || (!behind && !self.caught_up) {
            self.caught_up |= !behind;
            self.socket.queue(self.progress()).await?;
        }
        self.socket.flush().await?;
        Ok(behind)
    }

    fn progress(&self) -> bytes::Bytes {
        let saved = self.claim.as_ref().map(|claim| claim.saved);
        wire::encode(&BridgeFrame::Progress(Progress { position: self.cursor, head: self.head, saved }), b"")
    }

    fn on_frame(&mut self, frame: ReaderFrame) -> Result<(), Problem> {
        let ReaderFrame::Ack(Ack { position, credit, flush }) = frame else {
            return Err(Problem::invalid("`open` may be sent only once"));
        };
        self.credit = self.credit.saturating_add(credit.into());
        let Some(claim) = &mut self.claim else { return Ok(()) };
        match position {
            Some(done) if done.seq > self.cursor.seq => {
                return Err(Problem::invalid(format!(
                    "event {} was acknowledged before it was sent",
                    done.seq
                )));
            }
            Some(done) if done.seq > claim.acknowledged.seq => claim.acknowledged = done,
            _ => {}
        }
        if flush {
            claim.save_at = Instant::now();
        }
        Ok(())
    }

    /// Runs beside the loop, so that events do not wait for the sync.
    fn save(&mut self) -> BoxFuture<'a, store::Result<u64>> {
        let (store, terminal) = (&self.app.store, self.terminal.id);
        let Some(claim) = &mut self.claim else { return Box::pin(pending()) };
        claim.save_at = Instant::now() + SAVE_INTERVAL;
        let (name, lease, done) = (claim.name.clone(), claim.lease, claim.acknowledged);
        Box::pin(async move { store.acknowledge(terminal, &name, lease, done).await.map(|()| done.seq) })
    }

    async fn on_saved(&mut self, saved: store::Result<u64>) -> Result<(), Ending> {
        let Some(claim) = &mut self.claim else { return Ok(()) };
        match saved {
            Ok(seq) => claim.saved = seq,
            // Reading still works on a full disk, and the position is saved when it can be.
            Err(error @ store::Error::Failed(_)) => {
                warn!(terminal = self.terminal.name, subscription = claim.name, %error, "cannot save a position");
                claim.save_at = Instant::now() + 20 * SAVE_INTERVAL;
            }
            Err(refused) => return Err(refused.into()),
        }
        self.socket.send(self.progress()).await
    }

    async fn save_for_the_last_time(&mut self) {
        if self.claim.as_ref().is_some_and(|claim| claim.acknowledged.seq > claim.saved) {
            let _ = self.save().await;
        }
    }

    async fn check_access(&mut self) -> Result<(), Problem> {
        check_access(self.app, self.terminal, self.token).await
    }

    async fn check_lease(&mut self) -> store::Result<()> {
        let Some(claim) = &self.claim else { return Ok(()) };
        let (_, found) = self.app.store.subscriptions(self.terminal.id, Some(&claim.name)).await?;
        Ok(Subscription::check_lease(found.first(), &claim.name, claim.lease)?)
    }
}

impl Claim {
    /// A fresh open takes the subscription over where it stands. A reconnect carries on from the
    /// reader's own position, if nothing has happened to the subscription meanwhile.
    async fn take(
        app: &App,
        terminal: &Terminal,
        name: String,
        open: &Open,
    ) -> store::Result<(Position, Option<Self>)> {
        let changes = app.store.wakeups().watch(Topic::Subscription(terminal.id, name.clone()));
        let (subscription, cursor) = match open.lease {
            None => {
                let subscription = app.store.place(terminal.id, &name, Move::Claim, open.start).await?;
                let cursor = subscription.position;
                (subscription, cursor)
            }
            Some(lease) => {
                let found = app.store.subscriptions(terminal.id, Some(&name)).await?.1.pop();
                Subscription::check_lease(found.as_ref(), &name, lease)?;
                (
                    found.ok_or_else(|| store::no_subscription(&name))?,
                    app.store.locate(terminal.id, open.start).await?,
                )
            }
        };
        let Subscription { lease, position, .. } = subscription;
        let claim = Self {
            name,
            lease,
            changes,
            acknowledged: position,
            saved: position.seq,
            save_at: Instant::now(),
        };
        Ok((cursor, Some(claim)))
    }

    async fn changed(claim: &mut Option<Self>) {
        match claim {
            Some(claim) => drop(claim.changes.changed().await),
            None => pending().await,
        }
    }
}

async fn check_access(app: &App, terminal: &Terminal, token: TokenHash) -> Result<(), Problem> {
    let caller = auth::Caller::identify(app, token).await?;
    let same = caller.terminal(&terminal.name).is_ok_and(|found| found.id == terminal.id);
    same.ok_or_else(store::terminal_deleted)
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}

/// Forgives the spaces, and the `.*`, that people write.
fn filter(types: &[String]) -> Result<Arc<[String]>, Problem> {
    if types.len() > MAX_FILTER_ENTRIES {
        return Err(Problem::invalid(format!("a filter may have {MAX_FILTER_ENTRIES} entries")));
    }
    let entries = types.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty());
    let entries: Vec<_> = entries.map(|entry| entry.trim_end_matches(['*', '.']).to_owned()).collect();
    Ok(if entries.iter().any(String::is_empty) { [].into() } else { entries.into() })
}

fn encode_event(Event { position, envelope, body }: Event, packed: bool) -> store::Result<bytes::Bytes> {
    let store::Envelope { delivery_id, event_type, received_at, size } = envelope;
    let (headers, body) = match body {
        Some(body) if packed => (None, body.0),
        Some(body) => body.unpack().map(|raw| (serde_json::from_slice(&raw.headers).ok(), raw.body))?,
        None => Default::default(),
    };
    let frame = EventFrame { position, event_type, delivery_id, received_at, size, headers };
    Ok(wire::encode(&BridgeFrame::Event(frame), &body))
}
