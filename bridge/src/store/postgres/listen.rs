//! Hears of every replica's commits, on a connection of its own.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use hookbridge_sdk::wire::Problem;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;
use tracing::{info, warn};

use super::address::Address;
use super::connections::{Db, payload, too_slow};
use crate::store::{Error, Result, TerminalId, Topic, Wakeups};

/// Also named by `append` in the schema.
pub const CHANNEL: &str = "hookbridge";

/// A connection that only listens would never notice that its server is gone.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(10);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const CATCH_UP_LIMIT: Duration = Duration::from_secs(1);

/// Dropped once its sender has caught up.
type Waiter = oneshot::Sender<!>;

pub struct Listener {
    waiters: mpsc::UnboundedSender<Waiter>,
    listening: watch::Receiver<bool>,
    task: JoinHandle<!>,
}

impl Listener {
    pub async fn start(address: Address, wakeups: Arc<Wakeups>) -> Result<Self> {
        let ((waiters, queue), (state, listening)) = (mpsc::unbounded_channel(), watch::channel(false));
        let task = tokio::spawn(Task { address, wakeups, waiters: queue, listening: state }.run());
        let mut listener = Self { waiters, listening, task };
        let _ = timeout(PATIENCE, listener.listening.wait_for(|&on| on)).await.map_err(too_slow)?;
        Ok(listener)
    }

    /// PostgreSQL sends a connection's pending notifications ahead of any answer. So after one round
    /// trip, every commit from before the call has woken its topic. Callers share round trips.
    pub async fn catch_up(&self) {
        let (waiter, caught_up) = oneshot::channel();
        if *self.listening.borrow() && self.waiters.send(waiter).is_ok() {
            let _ = timeout(CATCH_UP_LIMIT, caught_up).await;
        }
    }

    /// Sits out a quick reconnection.
    pub async fn check_listening(&self) -> Result<()> {
        let mut listening = self.listening.clone();
        match timeout(CATCH_UP_LIMIT, listening.wait_for(|&on| on)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Error::Failed("this replica has lost its connection to PostgreSQL".into())),
        }
    }

    pub fn stop(&self) {
        self.task.abort();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Behind a pooler in transaction mode, `LISTEN` succeeds and nothing ever arrives.
pub async fn check_notifications(db: &Db, wakeups: &Wakeups) -> Result<()> {
    let topic = Topic::Events(TerminalId(0));
    let mut news = wakeups.watch(topic.clone());
    db.query("SELECT pg_notify($1, $2)", &[&CHANNEL, &payload(&topic)]).await?;
    let advice = "PostgreSQL's notifications do not arrive; connect directly, or to a pooler in session mode";
    Ok(timeout(PATIENCE, news.changed()).await.map(drop).map_err(|_| Problem::invalid(advice))?)
}

struct Task {
    address: Address,
    wakeups: Arc<Wakeups>,
    waiters: mpsc::UnboundedReceiver<Waiter>,
    listening: watch::Sender<bool>,
}

impl Task {
    async fn run(mut self) -> ! {
        let mut first_attempt = true;
        loop {
            let Err(error) = self.listen().await;
            if self.listening.send_replace(false) {
                warn!(%error, "lost the database; reconnecting");
                // Their next read fails, and so they look for a replica that still has it.
                self.wakeups.wake_where(|topic| matches!(topic, Topic::Events(_)));
            } else if first_attempt {
                warn!(%error, "cannot listen to the database");
            }
            first_attempt = false;
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen(&mut self) -> Result<!> {
        let connect = self.address.config.connect(self.address.tls.clone());
        let (client, mut connection) = timeout(PATIENCE, connect).await.map_err(too_slow)??;
        let hear = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await.transpose()? {
                let AsyncMessage::Notification(news) = message else { continue };
                match serde_json::from_str(news.payload()) {
                    Ok(topic) => self.wakeups.wake(&topic),
                    // From a newer replica, during an upgrade.
                    Err(_) => self.wakeups.wake_all(),
                }
            }
            Err(Error::Failed("PostgreSQL closed the connection".into()))
        };
        let ping = async {
            timeout(PATIENCE, client.batch_execute(&format!("LISTEN {CHANNEL}")))
                .await
                .map_err(too_slow)??;
            // Nothing repeats what was announced while nobody listened.
            self.wakeups.wake_all();
            self.listening.send_replace(true);
            info!("connected to the database");
            loop {
                let mut waiters = Vec::new();
                let _ = timeout(PING_INTERVAL, self.waiters.recv_many(&mut waiters, usize::MAX)).await;
                timeout(PATIENCE, client.batch_execute("")).await.map_err(too_slow)??;
            }
        };
        tokio::select! {
            lost = hear => lost,
            lost = ping => lost,
        }
    }
}
