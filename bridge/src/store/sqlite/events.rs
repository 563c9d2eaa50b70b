//! The SQL for streams.

use std::collections::hash_map::Entry;

use hookbridge_sdk::wire::Problem;
use hookbridge_sdk::{Position, Receipt, Start};
use jiff::Timestamp;
use rusqlite::blob::Blob;
use rusqlite::{Connection, MAIN_DB, OptionalExtension, Row, params};

use super::latest::{Addition, Batch};
use super::{Millis, optional_time, position, time};
use crate::store::{
    Activity, Bounds, Delivery, EVENTS_PER_READ, Envelope, Event, Packed, Page, Query, Result, TerminalId,
    as_stored, buffer_for, confirm, no_event, terminal_deleted,
};

/// One step of removal ends at either of these, so that it holds the writer only briefly.
const EVENTS_PER_REMOVAL: u64 = 1000;
const BYTES_PER_REMOVAL: u64 = 16 * 1024 * 1024;

const EVENTS_AFTER: &str = "SELECT seq, mark, delivery_id, type, received_at, size, body
                            FROM events WHERE terminal = ? AND seq > ? ORDER BY seq";

/// A row of `EVENTS_AFTER`.
struct Stored {
    position: Position,
    envelope: Envelope,
    body: Option<i64>,
}

fn stored(row: &Row) -> rusqlite::Result<Stored> {
    let envelope = Envelope {
        delivery_id: row.get(2)?,
        event_type: row.get(3)?,
        received_at: time(row, 4)?,
        size: row.get(5)?,
    };
    Ok(Stored { position: position(row, 0)?, envelope, body: row.get(6)? })
}

pub fn activity(db: &Connection, terminal: TerminalId) -> Result<Option<Activity>> {
    let mut select = db.prepare_cached(
        "SELECT floor_seq, floor_mark, coalesce(seq, floor_seq), coalesce(mark, floor_mark),
                coalesce(received_at, floor_at), refused
         FROM terminals
         LEFT JOIN events ON terminal = ?1 AND seq = (SELECT max(seq) FROM events WHERE terminal = ?1)
         WHERE id = ?1",
    )?;
    let activity = select.query_row([terminal], |row| {
        let bounds = Bounds { floor: position(row, 0)?, head: position(row, 2)? };
        Ok(Activity { bounds, last_delivery_at: optional_time(row, 4)?, refused: row.get(5)? })
    });
    Ok(activity.optional()?)
}

pub fn bounds(db: &Connection, terminal: TerminalId) -> Result<Bounds> {
    Ok(activity(db, terminal)?.ok_or_else(terminal_deleted)?.bounds)
}

pub fn append(db: &Connection, batch: Vec<Delivery>) -> Result<(Vec<Result<Receipt, Problem>>, Batch)> {
    let mut find = db.prepare_cached("SELECT seq FROM events WHERE terminal = ? AND delivery_id = ?")?;
    let mut insert_body = db.prepare_cached("INSERT INTO bodies (packed) VALUES (?)")?;
    let mut insert_event = db.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut added = Batch::new();
    let mut receipts = Vec::with_capacity(batch.len());
    for Delivery { terminal, mark, envelope, body } in batch {
        let addition = match added.entry(terminal) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match activity(db, terminal)? {
                Some(activity) => new.insert(Addition { before: activity.bounds, events: Vec::new() }),
                None => {
                    receipts.push(Err(terminal_deleted()));
                    continue;
                }
            },
        };
        let Envelope { delivery_id, event_type, received_at, size } = &envelope;
        if let Some(seq) = find.query_row(params![terminal, delivery_id], |row| row.get(0)).optional()? {
            receipts.push(Ok(Receipt { seq: Some(seq), duplicate: true }));
            continue;
        }
        let (seq, body_id) = (addition.head().seq + 1, insert_body.insert([&*body.0])?);
        let received_at = Millis(*received_at);
        insert_event.execute(params![
            terminal,
            seq,
            mark,
            delivery_id,
            event_type,
            received_at,
            size,
            body_id
        ])?;
        let envelope = Envelope { received_at: as_stored(received_at.0), ..envelope };
        addition.events.push(Event { position: Position { seq, mark }, envelope, body: Some(body) });
        receipts.push(Ok(Receipt { seq: Some(seq), duplicate: false }));
    }
    Ok((receipts, added))
}

pub fn locate(db: &Connection, terminal: TerminalId, bounds: Bounds, start: Start) -> Result<Position> {
    let seq = bounds.seq_before(start)?;
    let found = match bounds.end_at(seq) {
        Some(end) => end,
        None => find(db, terminal, bounds, seq)?.position,
    };
    Ok(confirm(start, found)?)
}

pub fn read(db: &Connection, terminal: TerminalId, after: Position, query: &Query) -> Result<Page> {
    let bounds = bounds(db, terminal)?;
    let mut page = Page::new(locate(db, terminal, bounds, Start::After(after))?, bounds);
    let mut select = db.prepare_cached(EVENTS_AFTER)?;
    let mut rows = select.query_map(params![terminal, after.seq], stored)?.take(EVENTS_PER_READ as usize);
    let mut blob = None;
    while page.has_room(query)
        && let Some(row) = rows.next().transpose()?
    {
        if let Some(event) = page.offer(query, row.position, row.envelope) {
            event.body = body(db, &mut blob, row.body)?;
        }
    }
    Ok(page)
}

pub fn get(db: &Connection, terminal: TerminalId, seq: u64, max_body: u64) -> Result<Event> {
    let row = find(db, terminal, bounds(db, terminal)?, seq)?;
    let body = body(db, &mut None, row.body.filter(|_| row.envelope.size <= max_body))?;
    Ok(Event { position: row.position, envelope: row.envelope, body })
}

fn find(db: &Connection, terminal: TerminalId, bounds: Bounds, seq: u64) -> Result<Stored> {
    if seq <= bounds.floor.seq || seq > bounds.head.seq {
        return Err(no_event(seq, bounds).into());
    }
    Ok(db.prepare_cached(EVENTS_AFTER)?.query_row(params![terminal, seq - 1], stored)?)
}

/// A `SELECT` would make a second copy inside SQLite. Moving `blob` is quicker than opening another.
fn body<'a>(db: &'a Connection, blob: &mut Option<Blob<'a>>, id: Option<i64>) -> Result<Option<Packed>> {
    let Some(id) = id else { return Ok(None) };
    let blob = match blob {
        Some(blob) => {
            blob.reopen(id)?;
            blob
        }
        None => blob.insert(db.blob_open(MAIN_DB, c"bodies", c"packed", id, true)?),
    };
    let mut packed = buffer_for(blob.len());
    packed.resize(blob.len(), 0);
    blob.read_at_exact(&mut packed, 0)?;
    Ok(Some(Packed(packed.into())))
}

pub fn erase(db: &Connection, terminal: TerminalId, seq: u64) -> Result<()> {
    let row = find(db, terminal, bounds(db, terminal)?, seq)?;
    db.execute("DELETE FROM bodies WHERE id = ?", [row.body])?;
    db.execute("UPDATE events SET body = NULL WHERE terminal = ? AND seq = ?", params![terminal, seq])?;
    Ok(())
}

pub fn prune(db: &Connection, terminal: TerminalId, cutoff: Timestamp) -> Result<u64> {
    let floor = bounds(db, terminal)?.floor;
    let Some(last) = remove_oldest(db, terminal, cutoff)? else { return Ok(0) };
    db.execute(
        "UPDATE terminals SET floor_seq = ?, floor_mark = ?, floor_at = ? WHERE id = ?",
        params![last.position.seq, last.position.mark, Millis(last.envelope.received_at), terminal],
    )?;
    Ok(last.position.seq - floor.seq)
}

/// Does one step of the work that deleting a terminal leaves, and says whether there was any.
pub fn remove_orphans(db: &Connection) -> Result<bool> {
    let deleted = db.query_row("SELECT id FROM deleted_terminals", [], |row| row.get(0)).optional()?;
    let Some(terminal) = deleted.map(TerminalId) else { return Ok(false) };
    if remove_oldest(db, terminal, Timestamp::MAX)?.is_none() {
        db.execute("DELETE FROM deleted_terminals WHERE id = ?", [terminal])?;
    }
    Ok(true)
}

/// Returns the last event removed.
fn remove_oldest(db: &Connection, terminal: TerminalId, cutoff: Timestamp) -> Result<Option<Stored>> {
    let (mut last, mut bytes) = (None, 0);
    for row in db
        .prepare_cached(EVENTS_AFTER)?
        .query_map(params![terminal, 0], stored)?
        .take(EVENTS_PER_REMOVAL as usize)
    {
        let row = row?;
        if row.envelope.received_at >= cutoff || bytes > BYTES_PER_REMOVAL {
            break;
        }
        bytes += row.envelope.size;
        last = Some(row);
    }
    if let Some(last) = &last {
        let through = params![terminal, last.position.seq];
        db.execute(
            "DELETE FROM bodies WHERE id IN (SELECT body FROM events WHERE terminal = ? AND seq <= ?)",
            through,
        )?;
        db.execute("DELETE FROM events WHERE terminal = ? AND seq <= ?", through)?;
    }
    Ok(last)
}
