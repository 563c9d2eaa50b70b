//! The socket's frames. Each WebSocket message is a line of JSON, then any raw body.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Lease, Position, Problem, Start};

/// Larger bodies are fetched by REST, so that they never delay a heartbeat.
pub const MAX_INLINE_BODY: u64 = 256 * 1024;

/// A side gives up on a connection that has been silent for this many heartbeats.
pub const MISSED_HEARTBEATS: u32 = 3;

/// The heartbeat interval of a reader that asks for none.
pub const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);

/// A frame that a reader sends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReaderFrame {
    /// The first frame.
    Open(Open),
    /// Every later frame.
    Ack(Ack),
}

/// A frame that the bridge sends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BridgeFrame {
    /// The answer to `open`.
    Opened(Opened),
    /// One event.
    Event(EventFrame),
    /// The bridge's heartbeat.
    Progress(Progress),
    /// The last frame.
    End(Problem),
}

/// What to read, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Open {
    /// Where to begin. A fresh open of a subscription that exists ignores it.
    pub start: Start,
    /// The subscription that keeps the position. A fresh open creates it if it is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<String>,
    /// Makes this a reconnect, which continues from `start` if the lease still holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    /// The type filter.
    pub types: Vec<String>,
    /// Whether to send headers and bodies with the events.
    pub bodies: bool,
    /// Whether to send those as they are stored, for [`unpack`](super::unpack).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub packed: bool,
    /// How many bytes of event frames the bridge may send before it waits for more credit.
    pub credit: u32,
    /// The heartbeat interval that the reader would like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<u32>,
}

/// Acknowledges events and returns credit. An empty one is the reader's heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ack {
    /// Everything up to here is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Bytes to add to the credit.
    pub credit: u32,
    /// Save the position now, rather than with the next few.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flush: bool,
}

/// The terms of an open connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opened {
    /// Events follow this position.
    pub position: Position,
    /// To present when reconnecting to the subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    /// The heartbeat interval for both sides.
    pub heartbeat_ms: u32,
}

/// What is known about an event without its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventFrame {
    /// The event's place in its terminal.
    pub position: Position,
    /// Such as `github.issues.opened`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The sender's id for the delivery.
    pub delivery_id: String,
    /// When the bridge received it.
    pub received_at: Timestamp,
    /// The body's length in bytes.
    pub size: u64,
    /// The sender's [`Headers`](super::Headers), left unparsed because few readers want them.
    /// Present exactly when the body follows this line unpacked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<Box<RawValue>>,
}

/// How far the connection has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Every event up to here was sent or filtered out.
    pub position: Position,
    /// The terminal's newest sequence number.
    pub head: u64,
    /// The subscription's position on disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<u64>,
}

/// Makes the message for a frame.
///
/// ```
/// # use hookbridge_sdk::wire::{self, Ack, ReaderFrame};
/// let frame = ReaderFrame::Ack(Ack { credit: 512, ..Ack::default() });
/// let message = wire::encode(&frame, b"");
/// assert_eq!(message, "{\"ack\":{\"credit\":512}}\n");
/// assert_eq!(wire::decode::<ReaderFrame>(message).unwrap().0, frame);
/// ```
///
/// # Panics
/// If `frame` has no JSON form. Every frame of this module has one.
pub fn encode(frame: &impl Serialize, body: &[u8]) -> Bytes {
    let mut message = Vec::with_capacity(if body.is_empty() { 256 } else { 1024 + body.len() });
    serde_json::to_writer(&mut message, frame).expect("frames are plain data");
    message.push(b'\n');
    message.extend_from_slice(body);
    message.into()
}

/// Splits a message into its frame and its body.
pub fn decode<F: DeserializeOwned>(message: Bytes) -> Result<(F, Bytes), serde_json::Error> {
    let line = message.iter().position(|&byte| byte == b'\n').map_or(message.len(), |end| end + 1);
    Ok((serde_json::from_slice(&message[..line])?, message.slice(line..)))
}
