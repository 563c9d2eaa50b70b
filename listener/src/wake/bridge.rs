//! Follows the bridge's terminals, and acknowledges each event once its hint is on disk.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hookbridge_sdk::{Adapter, Bridge, ErrorKind, Event, Refusal, Start, Status, TerminalInfo};
use secrecy::ExposeSecret;

use crate::engine::Engine;
use crate::locked;
use crate::model::End;
use crate::settings::{BadSetting, Settings, Tracker};
use crate::side::github;

const LISTING: &str = "listing the bridge's terminals";

/// How many events share one commit, at most.
const BATCH: usize = 256;

/// How long to wait after a failure that the SDK does not retry by itself.
const PAUSE: Duration = Duration::from_secs(5);

/// A client for the bridge that the settings name.
pub fn connect(settings: &Settings) -> Result<Option<Bridge>, BadSetting> {
    let connect = |bridge: &crate::settings::Bridge| {
        let builder = Bridge::builder(&bridge.url, bridge.token.expose_secret());
        let builder = settings.ca_file.iter().fold(builder, |builder, file| builder.ca_file(file));
        builder.build().map_err(|error| BadSetting::new("BRIDGE_URL", error))
    };
    settings.bridge.as_ref().map(connect).transpose()
}

/// Which side's webhooks a terminal carries, if the sync is to follow it.
pub fn carries(settings: &Settings, terminal: &TerminalInfo) -> Option<End> {
    let is = |name: &String| name.eq_ignore_ascii_case(&terminal.name);
    let named = settings.terminals.is_empty() || settings.terminals.iter().any(is);
    match terminal.adapter {
        Adapter::Gitea => matches!(settings.tracker, Some(Tracker::Gitea { .. })).then_some(End::Tracker),
        _ if is(&settings.notice_terminal) => Some(End::Tracker),
        Adapter::Github if named => Some(End::GitHub),
        _ => None,
    }
}

/// The sync's subscription on a side's terminals.
pub fn subscription(settings: &Settings, end: End) -> &str {
    if end == End::GitHub { &settings.subscription } else { &settings.notice_subscription }
}

/// The terminal's latest refusal, unless it has accepted a delivery since.
pub fn standing_refusal(terminal: &TerminalInfo) -> Option<&Refusal> {
    terminal.refusals.first().filter(|refusal| Some(refusal.at) > terminal.last_delivery_at)
}

struct Follower<'a> {
    engine: &'a Engine,
    bridge: &'a Bridge,
    /// Each terminal that is being followed, and whether it is connected.
    terminals: Mutex<BTreeMap<String, (End, bool)>>,
}

/// Follows every terminal, and those that appear later.
pub async fn follow(engine: &Engine, bridge: &Bridge) -> ! {
    // An event can only be placed once the repositories are known.
    _ = engine.prepared.subscribe().wait_for(|prepared| *prepared).await;
    let follower = Follower { engine, bridge, terminals: Mutex::default() };
    let mut following = FuturesUnordered::new();
    loop {
        let listed = bridge.terminals().await;
        let missing = engine.settings.terminals.iter().find(|name| {
            listed.as_ref().is_ok_and(|listed| !listed.iter().any(|it| it.name.eq_ignore_ascii_case(name)))
        });
        let missing = missing
            .map(|name| format!("SYNC_TERMINALS names {name}, which this token cannot see on the bridge"));
        engine.report(
            LISTING,
            listed.as_ref().err().map(|error| format!("{error}; polling meanwhile")).or(missing),
        );
        let again = if listed.is_ok() {
            engine.settings.discovery_interval
        } else {
            PAUSE.min(engine.settings.discovery_interval)
        };
        for terminal in listed.into_iter().flatten() {
            let end = carries(&engine.settings, &terminal);
            if let Some(end) = end.filter(|_| !locked(&follower.terminals).contains_key(&terminal.name)) {
                follower.set(&terminal.name, Some((end, false)));
                following.push(follower.follow(terminal.name, end));
            }
        }
        tokio::select! {
            Some(()) = following.next() => {}
            () = tokio::time::sleep(again) => {}
        }
    }
}

impl Follower<'_> {
    fn set(&self, terminal: &str, state: Option<(End, bool)>) {
        let mut terminals = locked(&self.terminals);
        match state {
            Some(state) => terminals.insert(terminal.into(), state),
            None => terminals.remove(terminal),
        };
        for end in End::BOTH {
            let mut states = terminals.values().filter(|(it, _)| *it == end).peekable();
            self.engine
                .side_connected(end, states.peek().is_some() && states.all(|(_, connected)| *connected));
        }
    }

    /// Returns when the terminal has been deleted.
    async fn follow(&self, terminal: String, end: End) {
        let (engine, task) = (self.engine, format!("following the terminal {terminal}"));
        let subscription = subscription(&engine.settings, end);
        loop {
            let Err(error) = self.read(&terminal, subscription, end, &task).await;
            self.set(&terminal, Some((end, false)));
            match error.downcast_ref::<hookbridge_sdk::Error>().map(hookbridge_sdk::Error::kind) {
                Some(ErrorKind::TerminalNotFound) => break,
                Some(ErrorKind::SubscriptionReset) => continue,
                Some(kind @ (ErrorKind::AgedOut | ErrorKind::Restored | ErrorKind::SubscriptionNotFound)) => {
                    tracing::warn!(terminal, "{error}; sweeping for what was missed");
                    let swept =
                        engine.log_failure(engine.store.write(|db| engine.request_sweep(db))).is_some();
                    let subscription = self.bridge.terminal(&terminal).subscription(subscription);
                    if swept
                        && (kind == ErrorKind::SubscriptionNotFound
                            || subscription.reset(Start::Earliest).await.is_ok())
                    {
                        continue;
                    }
                }
                _ => engine.report(&task, Some(format!("{error}; polling meanwhile"))),
            }
            tokio::time::sleep(PAUSE).await;
        }
        tracing::warn!(terminal, "the terminal was deleted");
        engine.report(&task, None);
        self.set(&terminal, None);
    }

    async fn read(&self, terminal: &str, subscription: &str, end: End, task: &str) -> anyhow::Result<!> {
        let mut reader = self.bridge.terminal(terminal).subscribe(subscription, Start::Latest).with_bodies();
        if end == End::GitHub {
            let kinds = github::EVENTS.iter().chain(&["installation", "installation_repositories"]);
            reader = reader.types(kinds.map(|kind| format!("github.{kind}")));
        }
        let is_new = self.bridge.terminal(terminal).subscription(subscription).info().await.is_err();
        let events = reader.await?;
        let (mut status, mut batches) = (events.status(), events.ready_chunks(BATCH));
        self.engine.report(task, None);
        tracing::info!(terminal, subscription, "following");
        // A new subscription starts at the newest event, and so has missed what came since the last poll.
        if is_new {
            self.engine.request_poll(end, None);
        }
        status.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = status.changed() => {
                    let connected = matches!(*status.borrow_and_update(), Status::Connected | Status::CaughtUp);
                    self.set(terminal, Some((end, connected)));
                }
                batch = batches.next() => {
                    let Some(batch) = batch else { anyhow::bail!("the stream ended") };
                    self.take(batch.into_iter().collect::<Result<_, _>>()?).await?;
                }
            }
        }
    }

    async fn take(&self, events: Vec<Event>) -> anyhow::Result<()> {
        let mut bodies = Vec::new();
        for event in &events {
            match event.body().await {
                Err(error) if error.kind() == ErrorKind::Erased => {}
                body => bodies.push((event.event_type(), body?)),
            }
        }
        self.engine.deliver_all(bodies.iter().map(|(kind, body)| (*kind, &body[..])))?;
        events.iter().for_each(Event::ack);
        Ok(())
    }
}
