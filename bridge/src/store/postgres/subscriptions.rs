//! The SQL for subscriptions. Each write names the lease that it expects to find.

use hookbridge_sdk::wire::Lease;
use hookbridge_sdk::{Position, Start};
use tokio_postgres::Row;

use super::connections::Db;
use super::{bounds, events, number, position, signed};
use crate::store::{
    Bounds, Move, Result, Subscription, TerminalId, Topic, as_stored, no_subscription, terminal_deleted,
};

pub async fn list(db: &Db, terminal: TerminalId, name: Option<&str>) -> Result<(Bounds, Vec<Subscription>)> {
    let select = "SELECT floor_seq, floor_mark, head_seq, head_mark,
                         s.name, seq, mark, lease_id, lease_number, reset_at_lease, s.created_at
                  FROM terminals LEFT JOIN subscriptions AS s ON terminal = id AND ($2::text IS NULL OR s.name = $2)
                  WHERE id = $1 ORDER BY s.name";
    let rows = db.query(select, &[&terminal.0, &name]).await?;
    let subscription = |row: &Row| {
        Some(Subscription {
            name: row.get::<_, Option<_>>(4)?,
            position: position(row, 5),
            lease: Lease { id: number(row, 7) as u32, number: number(row, 8) },
            reset_at_lease: number(row, 9),
            created_at: row.get(10),
        })
    };
    Ok((bounds(rows.first().ok_or_else(terminal_deleted)?), rows.iter().filter_map(subscription).collect()))
}

/// Decides afresh whenever another writer came between its read and its write.
pub async fn place(
    db: &Db,
    terminal: TerminalId,
    name: &str,
    how: Move,
    start: Start,
) -> Result<Subscription> {
    let write = "INSERT INTO subscriptions AS old VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                 ON CONFLICT (terminal, name) DO UPDATE SET seq = $3, mark = $4, lease_number = $6, reset_at_lease = $7
                 WHERE old.lease_id = $5 AND old.lease_number + 1 = $6 AND old.seq = $9";
    loop {
        let found = list(db, terminal, Some(name)).await?.1.pop();
        let target = events::locate(db, terminal, how.target(name, found.as_ref(), start)?).await?;
        let expected = found.as_ref().map(|found| signed(found.position.seq));
        let placed = how.apply(name, found, target);
        let written = db
            .change(
                &Topic::Subscription(terminal, name.into()),
                write,
                &[
                    &terminal.0,
                    &name,
                    &signed(placed.position.seq),
                    &i64::from(placed.position.mark),
                    &i64::from(placed.lease.id),
                    &signed(placed.lease.number),
                    &signed(placed.reset_at_lease),
                    &as_stored(placed.created_at),
                    &expected,
                ],
            )
            .await?;
        if written {
            return Ok(placed);
        }
    }
}

pub async fn acknowledge(
    db: &Db,
    terminal: TerminalId,
    name: &str,
    lease: Lease,
    done: Position,
) -> Result<()> {
    let advance = "UPDATE subscriptions SET seq = $3, mark = $4
                   WHERE terminal = $1 AND name = $2 AND seq < $3 AND lease_id = $5 AND lease_number = $6 RETURNING 1";
    let (seq, mark, id, number) =
        (signed(done.seq), i64::from(done.mark), i64::from(lease.id), signed(lease.number));
    if db.query(advance, &[&terminal.0, &name, &seq, &mark, &id, &number]).await?.is_empty() {
        Subscription::check_lease(list(db, terminal, Some(name)).await?.1.first(), name, lease)?;
    }
    Ok(())
}

pub async fn delete(db: &Db, terminal: TerminalId, name: &str) -> Result<()> {
    let delete = "DELETE FROM subscriptions WHERE terminal = $1 AND name = $2";
    if db.change(&Topic::Subscription(terminal, name.into()), delete, &[&terminal.0, &name]).await? {
        return Ok(());
    }
    // Refuses in its own words if the terminal is what is missing.
    list(db, terminal, Some(name)).await?;
    Err(no_subscription(name).into())
}
