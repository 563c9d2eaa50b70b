//! The SQL for streams.

use std::collections::{HashMap, HashSet};

use hookbridge_sdk::wire::Problem;
use hookbridge_sdk::{Position, Receipt, Start};
use jiff::Timestamp;
use tokio_postgres::Row;

use super::connections::{Db, payload};
use super::{bounds, number, position, signed};
use crate::store::{
    Activity, Bounds, Delivery, EVENTS_PER_READ, Envelope, Event, Packed, Page, Query, Result, TerminalId,
    Topic, as_stored, confirm, no_event, terminal_deleted,
};

/// Bodies fill a page long before [`EVENTS_PER_READ`], and the rows past its end are fetched in vain.
const EVENTS_PER_READ_WITH_BODIES: u64 = 64;
/// Few, because appends to the terminal wait for each step.
const EVENTS_PER_REMOVAL: u64 = 100;

pub async fn activity(db: &Db, terminals: &[TerminalId]) -> Result<Vec<Option<Activity>>> {
    let select = "SELECT floor_seq, floor_mark, head_seq, head_mark, last_delivery_at, refused, id
                  FROM terminals WHERE id = ANY ($1)";
    let ids: Vec<_> = terminals.iter().map(|terminal| terminal.0).collect();
    let activity =
        |row: &Row| Activity { bounds: bounds(row), last_delivery_at: row.get(4), refused: number(row, 5) };
    let rows = db.query(select, &[&ids]).await?;
    let found: HashMap<i64, _> = rows.iter().map(|row| (row.get(6), activity(row))).collect();
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}

pub async fn append(db: &Db, batch: &[Delivery]) -> Result<Vec<Result<Receipt, Problem>>> {
    fn column<'a, T>(batch: &'a [Delivery], field: impl Fn(&'a Delivery) -> T) -> Vec<T> {
        batch.iter().map(field).collect()
    }
    let terminals: HashSet<_> = batch.iter().map(|delivery| delivery.terminal).collect();
    let topics: Vec<_> = terminals.into_iter().map(|terminal| payload(&Topic::Events(terminal))).collect();
    let rows = db
        .query(
            "SELECT * FROM append($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                &column(batch, |delivery| delivery.terminal.0),
                &column(batch, |delivery| i64::from(delivery.mark)),
                &column(batch, |delivery| &delivery.envelope.delivery_id),
                &column(batch, |delivery| &delivery.envelope.event_type),
                &column(batch, |delivery| as_stored(delivery.envelope.received_at)),
                &column(batch, |delivery| signed(delivery.envelope.size)),
                &column(batch, |delivery| &*delivery.body.0),
                &topics,
            ],
        )
        .await?;
    let receipt = |row: &Row| {
        let seq = row.get::<_, Option<i64>>(0).ok_or_else(terminal_deleted)?;
        Ok(Receipt { seq: Some(seq as u64), duplicate: row.get(1) })
    };
    Ok(rows.iter().map(receipt).collect())
}

/// A stream's ends and some of its events, without bodies, as they stood at one moment.
struct Window {
    bounds: Bounds,
    events: Vec<Event>,
}

impl Window {
    async fn fetch(db: &Db, terminal: TerminalId, first: u64, count: u64) -> Result<Self> {
        let select = "SELECT floor_seq, floor_mark, head_seq, head_mark, event.*
                      FROM terminals LEFT JOIN LATERAL (
                          SELECT seq, mark, delivery_id, type, received_at, size FROM events
                          WHERE terminal = $1 AND seq >= greatest($2, floor_seq) ORDER BY seq LIMIT $3
                      ) AS event ON true
                      WHERE id = $1 ORDER BY seq";
        let rows = db.query(select, &[&terminal.0, &signed(first), &signed(count)]).await?;
        let event = |row: &Row| {
            let envelope = Envelope {
                delivery_id: row.get::<_, Option<_>>(6)?,
                event_type: row.get(7),
                received_at: row.get(8),
                size: number(row, 9),
            };
            Some(Event { position: position(row, 4), envelope, body: None })
        };
        let bounds = bounds(rows.first().ok_or_else(terminal_deleted)?);
        Ok(Self { bounds, events: rows.iter().filter_map(event).collect() })
    }

    fn find(&self, seq: u64) -> Result<&Event, Problem> {
        self.events
            .first()
            .filter(|event| event.position.seq == seq)
            .ok_or_else(|| no_event(seq, self.bounds))
    }

    /// The window must begin with the event before `start`, unless that is an end of the stream.
    fn locate(&self, start: Start) -> Result<Position, Problem> {
        let seq = self.bounds.seq_before(start)?;
        confirm(
            start,
            self.bounds.end_at(seq).map_or_else(|| self.find(seq).map(|event| event.position), Ok)?,
        )
    }
}

pub async fn locate(db: &Db, terminal: TerminalId, start: Start) -> Result<Position> {
    let before = match start {
        Start::Earliest | Start::Latest => 0,
        Start::Seq(first) => first.saturating_sub(1),
        Start::After(position) => position.seq,
    };
    Ok(Window::fetch(db, terminal, before, 1).await?.locate(start)?)
}

pub async fn read(db: &Db, terminal: TerminalId, after: Position, query: &Query) -> Result<Page> {
    let count = if query.max_body.is_some() { EVENTS_PER_READ_WITH_BODIES } else { EVENTS_PER_READ };
    let window = Window::fetch(db, terminal, after.seq, count).await?;
    let mut page = Page::new(window.locate(Start::After(after))?, window.bounds);
    for event in window.events.into_iter().filter(|event| event.position.seq > after.seq) {
        if !page.has_room(query) {
            break;
        }
        page.offer(query, event.position, event.envelope);
    }
    let wanted = page.events.iter_mut().filter(|event| query.wants_body(&event.envelope));
    add_bodies(db, terminal, wanted.collect()).await?;
    Ok(page)
}

pub async fn get(db: &Db, terminal: TerminalId, seq: u64, max_body: u64) -> Result<Event> {
    let mut event = Window::fetch(db, terminal, seq, 1).await?.find(seq)?.clone();
    if event.envelope.size <= max_body {
        add_bodies(db, terminal, vec![&mut event]).await?;
    }
    Ok(event)
}

/// An event that aged out since it was fetched stays without a body.
async fn add_bodies(db: &Db, terminal: TerminalId, events: Vec<&mut Event>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let numbers: Vec<_> = events.iter().map(|event| signed(event.position.seq)).collect();
    let select = "SELECT (SELECT body FROM events WHERE terminal = $1 AND seq = wanted)
                  FROM unnest($2::bigint[]) AS wanted";
    for (event, row) in events.into_iter().zip(db.query(select, &[&terminal.0, &numbers]).await?) {
        event.body = row.get::<_, Option<Vec<u8>>>(0).map(|packed| Packed(packed.into()));
    }
    Ok(())
}

pub async fn erase(db: &Db, terminal: TerminalId, seq: u64) -> Result<()> {
    Window::fetch(db, terminal, seq, 1).await?.find(seq)?;
    db.query("UPDATE events SET body = NULL WHERE terminal = $1 AND seq = $2", &[&terminal.0, &signed(seq)])
        .await?;
    Ok(())
}

/// Of two replicas that prune the same events, the second removes none.
pub async fn prune(db: &Db, terminal: TerminalId, cutoff: Timestamp) -> Result<u64> {
    let Window { bounds, events } = Window::fetch(db, terminal, 0, EVENTS_PER_REMOVAL).await?;
    let Some(last) = events.iter().take_while(|event| event.envelope.received_at < cutoff).last() else {
        return Ok(0);
    };
    let remove = "WITH raised AS (
                      UPDATE terminals SET floor_seq = $3, floor_mark = $4 WHERE id = $1 AND floor_seq < $3 RETURNING 1
                  )
                  DELETE FROM events WHERE terminal = $1 AND seq > $2 AND seq <= $3 AND EXISTS (SELECT FROM raised)
                  RETURNING 1";
    let (floor, Position { seq, mark }) = (bounds.floor.seq, last.position);
    Ok(db.query(remove, &[&terminal.0, &signed(floor), &signed(seq), &i64::from(mark)]).await?.len() as u64)
}

/// Does the work that deleting a terminal leaves, in steps.
pub async fn remove_orphans(db: Db) -> Result<()> {
    let remove = "DELETE FROM events WHERE terminal = $1 AND seq > $2
                  AND seq < (SELECT min(seq) FROM events WHERE terminal = $1 AND seq > $2) + $3 RETURNING seq";
    for row in db.query("SELECT id FROM deleted_terminals", &[]).await? {
        let (terminal, mut done): (i64, i64) = (row.get(0), 0);
        while let Some(last) = db
            .query(remove, &[&terminal, &done, &signed(EVENTS_PER_REMOVAL)])
            .await?
            .iter()
            .map(|row| row.get(0))
            .max()
        {
            done = last;
        }
        let finish = "DELETE FROM deleted_terminals WHERE id = $1 AND NOT EXISTS (SELECT FROM events WHERE terminal = $1)";
        db.query(finish, &[&terminal]).await?;
    }
    Ok(())
}
