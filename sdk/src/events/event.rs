//! One event in the consumer's hands.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use super::resume::Arrival;
use super::retry::Delays;
use super::socket::MAX_MESSAGE;
use super::stream::Shared;
use crate::wire::{self, Headers, Unpacked};
use crate::{Error, ErrorKind, Position, Result};

/// One delivery that the bridge verified and stored. Clones are cheap.
///
/// ```no_run
/// #[derive(serde::Deserialize)]
/// struct Push {
///     after: String,
/// }
///
/// # async fn run(event: hookbridge_sdk::Event) -> hookbridge_sdk::Result<()> {
/// if event.event_type() == "github.push" {
///     println!("now at {}", event.json::<Push>().await?.after);
/// }
/// event.ack();
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Event {
    shared: Arc<Shared>,
    content: Arc<Content>,
}

struct Content {
    arrival: Arrival,
    unpacked: OnceLock<Option<Unpacked>>,
}

impl Event {
    pub(super) fn new(shared: Arc<Shared>, arrival: Arrival) -> Self {
        Self { shared, content: Arc::new(Content { arrival, unpacked: OnceLock::new() }) }
    }

    /// The name of the terminal that it came to.
    pub fn terminal(&self) -> &str {
        self.shared.terminal.name()
    }

    /// Its number within the terminal, counting from 1 without gaps.
    pub fn seq(&self) -> u64 {
        self.position().seq
    }

    /// What to store in order to resume after this event with [`Start::After`](crate::Start::After).
    pub fn position(&self) -> Position {
        self.content.arrival.frame.position
    }

    /// Such as `github.issues.opened`.
    pub fn event_type(&self) -> &str {
        &self.content.arrival.frame.event_type
    }

    /// The sender's id for the delivery, unique within the terminal.
    pub fn delivery_id(&self) -> &str {
        &self.content.arrival.frame.delivery_id
    }

    /// When the bridge received it.
    pub fn received_at(&self) -> Timestamp {
        self.content.arrival.frame.received_at
    }

    /// The body's length in bytes.
    pub fn size(&self) -> u64 {
        self.content.arrival.frame.size
    }

    /// Marks the event as done, in any order. The subscription moves up to the oldest event that is
    /// not, so one that is never acknowledged comes again with the next [`subscribe`], and so does
    /// everything after it.
    ///
    /// The bridge is told in the background; [`Events::flush`](crate::Events::flush) waits for that.
    /// Without a subscription this does nothing.
    ///
    /// [`subscribe`]: crate::Terminal::subscribe
    pub fn ack(&self) {
        self.shared.acknowledge(self.seq());
    }

    /// The body, if it came with the event.
    pub fn inline_body(&self) -> Option<&Bytes> {
        self.inline().map(|unpacked| &unpacked.body)
    }

    /// What does not unpack counts as absent, so that the fetch brings the bridge's word on it.
    fn inline(&self) -> Option<&Unpacked> {
        let Arrival { frame, body, .. } = &self.content.arrival;
        let unpack = || match &frame.headers {
            Some(headers) => Some(Unpacked { headers: headers.get().to_owned().into(), body: body.clone() }),
            None => wire::unpack(body, |size| (size <= MAX_MESSAGE).then(|| Vec::with_capacity(size))),
        };
        self.content.unpacked.get_or_init(unpack).as_ref()
    }

    /// The delivery's exact bytes. Unless they came with the event they are fetched, and like the
    /// stream that waits out a lost connection. Fails with [`ErrorKind::Erased`] if they are gone.
    pub async fn body(&self) -> Result<Bytes> {
        match self.inline_body() {
            Some(body) => Ok(body.clone()),
            None => self.fetch("body").await,
        }
    }

    /// The sender's headers, signature included. They travel with the body.
    pub async fn headers(&self) -> Result<Headers> {
        match self.inline() {
            Some(unpacked) => self.parse(&unpacked.headers),
            None => self.parse(&self.fetch("headers").await?),
        }
    }

    /// Decodes the body as JSON, also when GitHub wrapped it in a form, as it does by default.
    /// Fails with [`ErrorKind::Invalid`] if the body does not fit `T`.
    pub async fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let body = self.body().await?;
        match wire::form_payload(&body) {
            Some(payload) => self.parse(payload.as_bytes()),
            None => self.parse(&body),
        }
    }

    fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|cause| {
            Error::caused(ErrorKind::Invalid, &format!("cannot decode event {}", self.seq()), &cause)
        })
    }

    fn request(&self, part: &str) -> Result<RequestBuilder> {
        self.shared.terminal.event_part(Method::GET, self.seq(), Some(self.position().mark), part)
    }

    async fn fetch(&self, part: &str) -> Result<Bytes> {
        let mut delays = Delays::new();
        loop {
            match self.shared.terminal.bridge.bytes(self.request(part)?).await {
                Err(error) if error.is_transient() => {
                    tracing::warn!(terminal = self.terminal(), seq = self.seq(), %error, "fetching again");
                    tokio::select! {
                        () = tokio::time::sleep(delays.next()) => {}
                        _ = self.shared.ended() => return Err(error),
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("terminal", &self.terminal())
            .field("seq", &self.seq())
            .field("type", &self.event_type())
            .field("delivery_id", &self.delivery_id())
            .finish_non_exhaustive()
    }
}
