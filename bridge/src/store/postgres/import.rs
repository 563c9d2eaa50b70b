//! Copies another store in whole, with its ids, numbers, marks and leases, so that readers carry on.

use std::pin::pin;

use deadpool_postgres::Transaction;
use hookbridge_sdk::wire::Problem;
use hookbridge_sdk::{ErrorKind, Position};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use super::catalog::{INSERT_REFUSALS, INSERT_TOKEN, encode, granted};
use super::connections::{Db, Params, alone, payload};
use super::listen::CHANNEL;
use super::signed;
use crate::store::{
    Activity, Event, Query, Result, Store, Terminal, TerminalId, Topic, as_stored, retention_millis,
};

const BYTES_PER_READ: u64 = 16 * 1024 * 1024;

/// How much was copied.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Imported {
    pub terminals: usize,
    pub events: u64,
    pub subscriptions: usize,
    pub tokens: usize,
}

pub async fn run(db: &Db, source: &dyn Store) -> Result<Imported> {
    let mut client = db.reserve().await?;
    let target = alone(&mut client).await?;
    target.batch_execute("LOCK terminals, tokens IN EXCLUSIVE MODE").await?;
    let used =
        "SELECT FROM terminals UNION ALL SELECT FROM tokens UNION ALL SELECT FROM deleted_terminals LIMIT 1";
    if target.query_opt(used, &[]).await?.is_some() {
        let message = "the database already holds a bridge; copy into one with no terminals or tokens";
        return Err(Problem::new(ErrorKind::AlreadyExists, message).into());
    }

    let (terminals, tokens) = source.catalog().await?;
    let activity = source.activity(terminals.iter().map(|terminal| terminal.id).collect()).await?;
    let mut imported = Imported { terminals: terminals.len(), tokens: tokens.len(), ..Imported::default() };
    for (terminal, activity) in terminals.iter().zip(activity.iter().flatten()) {
        copy_terminal(&target, source, terminal, activity).await?;
        imported.events += copy_events(&target, source, terminal.id, activity.bounds.floor).await?;
        imported.subscriptions += copy_subscriptions(&target, source, terminal.id).await?;
    }
    for token in &tokens {
        let params: Params =
            &[&token.name, &token.hash.0.as_slice(), &granted(token), &as_stored(token.created_at)];
        target.execute(INSERT_TOKEN, params).await?;
    }
    target
        .batch_execute("SELECT setval(pg_get_serial_sequence('terminals', 'id'), max(id)) FROM terminals")
        .await?;
    target.execute("SELECT pg_notify($1, $2)", &[&CHANNEL, &payload(&Topic::Catalog)]).await?;
    target.commit().await?;
    Ok(imported)
}

async fn copy_terminal(
    target: &Transaction<'_>,
    source: &dyn Store,
    terminal: &Terminal,
    activity: &Activity,
) -> Result<()> {
    let Activity { bounds, last_delivery_at, refused } = activity;
    let params: Params = &[
        &terminal.id.0,
        &terminal.name,
        &terminal.adapter.as_str(),
        &terminal.secret.expose().as_bytes(),
        &terminal.previous.as_ref().map(|(secret, _)| secret.expose().as_bytes()),
        &terminal.previous.as_ref().map(|(_, until)| until),
        &retention_millis(terminal.retention),
        &terminal.created_at,
        &signed(bounds.floor.seq),
        &i64::from(bounds.floor.mark),
        &signed(bounds.head.seq),
        &i64::from(bounds.head.mark),
        last_delivery_at,
    ];
    target
        .execute(
            "INSERT INTO terminals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
            params,
        )
        .await?;
    let refusals = encode(source.refusals(terminal.id).await?.iter().rev());
    target.execute(INSERT_REFUSALS, &[&terminal.id.0, &signed(*refused), &refusals]).await?;
    Ok(())
}

async fn copy_events(
    target: &Transaction<'_>,
    source: &dyn Store,
    terminal: TerminalId,
    floor: Position,
) -> Result<u64> {
    let columns = [
        Type::INT8,
        Type::INT8,
        Type::INT8,
        Type::TEXT,
        Type::TEXT,
        Type::TIMESTAMPTZ,
        Type::INT8,
        Type::BYTEA,
    ];
    let mut rows =
        pin!(BinaryCopyInWriter::new(target.copy_in("COPY events FROM STDIN BINARY").await?, &columns));
    let everything = Query { types: [].into(), max_body: Some(u64::MAX), budget: BYTES_PER_READ };
    let mut cursor = floor;
    loop {
        let page = source.read(terminal, cursor, everything.clone()).await?;
        if page.events.is_empty() {
            return Ok(rows.finish().await?);
        }
        for Event { position, envelope, body } in &page.events {
            let row: Params = &[
                &terminal.0,
                &signed(position.seq),
                &i64::from(position.mark),
                &envelope.delivery_id,
                &envelope.event_type,
                &envelope.received_at,
                &signed(envelope.size),
                &body.as_ref().map(|packed| &*packed.0),
            ];
            rows.as_mut().write(row).await?;
        }
        cursor = page.position;
    }
}

async fn copy_subscriptions(
    target: &Transaction<'_>,
    source: &dyn Store,
    terminal: TerminalId,
) -> Result<usize> {
    let (_, subscriptions) = source.subscriptions(terminal, None).await?;
    for subscription in &subscriptions {
        let params: Params = &[
            &terminal.0,
            &subscription.name,
            &signed(subscription.position.seq),
            &i64::from(subscription.position.mark),
            &i64::from(subscription.lease.id),
            &signed(subscription.lease.number),
            &signed(subscription.reset_at_lease),
            &subscription.created_at,
        ];
        target.execute("INSERT INTO subscriptions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", params).await?;
    }
    Ok(subscriptions.len())
}
