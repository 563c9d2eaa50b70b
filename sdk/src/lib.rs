//! Named subscriptions and resumable WebSocket reads from a hookbridge server.
//!
//! A *bridge* on the internet verifies, stores and orders webhooks. Each source posts to its own
//! *terminal*. Your program connects out to the bridge and reads a terminal's events, history first
//! and then live, so it needs no public address and misses nothing while it is down.
//!
//! ```no_run
//! use hookbridge_sdk::{Bridge, Start};
//!
//! # async fn run() -> Result<(), hookbridge_sdk::Error> {
//! let bridge = Bridge::from_env()?; // BRIDGE_URL and BRIDGE_TOKEN
//! let mut events = bridge.terminal("github").subscribe("printer", Start::Earliest).await?;
//! while let Some(event) = events.next().await {
//!     let event = event?; // Reconnects happen inside; an error here needs a decision.
//!     println!("{} {}", event.seq(), event.event_type());
//!     event.ack(); // Only once the work is done: a crash before this delivers it again.
//! }
//! # Ok(()) }
//! ```
//!
//! Start at [`Bridge`], which leads to a [`Terminal`], which leads to [`Events`].

#![warn(missing_docs)]

mod client;
mod dead_letter;
mod error;
mod events;
mod subscription;
mod terminal;
mod token;
pub mod wire;

pub use client::{Backup, Bridge, Builder, is_loopback, read_ca_file};
pub use error::{Error, ErrorKind, Result, causes};
pub use events::{Event, Events, Failure, Reader, Status, Verdict};
pub use subscription::Subscription;
pub use terminal::Terminal;
pub use wire::{
    Adapter, DeadLetter, NewTerminal, Position, Receipt, Refusal, Secret, Start, SubscriptionInfo,
    TerminalInfo, TokenInfo,
};
