//! The `hookbridge` binary, read through the SDK.
//!
//! Deliveries go over bare HTTP/1.1, as they go to JetStream over its bare protocol: a full client
//! would take a large share of the processors from the server.

use std::cell::RefCell;
use std::io::Write;

use futures_util::future::join_all;
use hookbridge_sdk::{Adapter, Events, NewTerminal, Start, Terminal};
use testkit::harness::{self, ADMIN_TOKEN, Process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::broker::{Broker, Consumer, Reads, Sender, disk_usage};
use crate::webhooks::{SECRET, Webhook, delivery_id};

pub struct Hookbridge {
    pub server: harness::Bridge,
    pub admin: hookbridge_sdk::Bridge,
    pub terminal: Terminal,
}

impl Hookbridge {
    pub async fn start() -> Self {
        let server = harness::Bridge::start().await;
        let admin = hookbridge_sdk::Bridge::new(&server.url, ADMIN_TOKEN).unwrap();
        let terminal = admin.terminal("github");
        terminal.create(NewTerminal::new(Adapter::Github).secret(SECRET)).await.unwrap();
        Self { server, admin, terminal }
    }
}

impl Broker for Hookbridge {
    fn process(&self) -> &Process {
        self.server.process()
    }

    async fn sender(&self, in_flight: usize) -> impl Sender {
        let mut connections = Vec::new();
        for _ in 0..in_flight {
            let stream = TcpStream::connect(self.server.url.trim_start_matches("http://")).await.unwrap();
            stream.set_nodelay(true).unwrap();
            connections.push(BufReader::new(stream));
        }
        connections
    }

    async fn consumer(&self, name: &str, reads: Reads) -> impl Consumer {
        let reader = match reads {
            Reads::BareHistory => self.terminal.subscribe(name, Start::Earliest),
            Reads::WholeHistory => self.terminal.subscribe(name, Start::Earliest).with_bodies(),
            Reads::WholeNews => self.terminal.subscribe(name, Start::Latest).with_bodies(),
        };
        reader.await.unwrap()
    }

    async fn stop(mut self) -> u64 {
        self.server.terminate().await.success();
        disk_usage(self.server.data_dir())
    }
}

impl Sender for Vec<BufReader<TcpStream>> {
    async fn send(&mut self, webhooks: &[Webhook]) {
        let waiting = RefCell::new(webhooks.iter());
        let next = || waiting.borrow_mut().next();
        join_all(self.iter_mut().map(async |connection| {
            while let Some(webhook) = next() {
                post(connection, webhook).await;
            }
        }))
        .await;
    }
}

async fn post(connection: &mut BufReader<TcpStream>, Webhook { headers, body }: &Webhook) {
    let (id, length) = (delivery_id(), body.len());
    let mut request = Vec::with_capacity(length + 1024);
    write!(request, "POST /in/github HTTP/1.1\r\nhost: bridge\r\n{headers}").unwrap();
    write!(request, "x-github-delivery: {id}\r\ncontent-length: {length}\r\n\r\n").unwrap();
    request.extend_from_slice(body);
    connection.write_all(&request).await.unwrap();

    let mut answer = String::new();
    while connection.read_line(&mut answer).await.unwrap() > "\r\n".len() {}
    let length = answer.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    connection.take(length.expect("an answer")).read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 202") && answer.contains(r#""duplicate":false"#), "{answer}");
}

impl Consumer for Events {
    async fn take(&mut self) -> usize {
        let event = self.next().await.unwrap().unwrap();
        event.ack();
        event.inline_body().map_or_default(|body| body.len())
    }

    async fn finish(self) {
        self.close().await.unwrap();
    }
}
