//! The SQL for terminals, tokens and refusals.

use std::collections::HashSet;
use std::time::Duration;

use hookbridge_sdk::wire::Problem;
use hookbridge_sdk::{Adapter, Refusal, Secret};
use jiff::Timestamp;
use tokio_postgres::Row;

use super::connections::{Db, Params, payload};
use super::listen::CHANNEL;
use super::{events, signed};
use crate::store::{
    NewTerminal, REFUSALS_KEPT, Result, Terminal, TerminalId, Token, TokenHash, Topic, as_stored, name_taken,
    no_token, retention_millis, terminal_deleted,
};

/// Turns "no row changed" into a refusal.
async fn change(db: &Db, sql: &str, params: Params<'_>, otherwise: Problem) -> Result<()> {
    db.change(&Topic::Catalog, sql, params).await?.ok_or(otherwise.into())
}

/// A change between the two reads is announced like any other, and so causes another load.
pub async fn load(db: &Db) -> Result<(Vec<Terminal>, Vec<Token>)> {
    let tokens = db.query("SELECT name, hash, terminals, created_at FROM tokens", &[]).await?;
    let select = "SELECT id, name, adapter, secret, previous_secret, previous_until, retention_ms, created_at
                  FROM terminals";
    let terminals: Vec<_> = db.query(select, &[]).await?.iter().map(terminal).collect();
    let existing: HashSet<_> = terminals.iter().map(|terminal| terminal.id).collect();
    let token = |row: &Row| {
        let granted = row.get::<_, Vec<i64>>(2).into_iter().map(TerminalId);
        Some(Token {
            name: row.get(0),
            hash: TokenHash(row.get::<_, &[u8]>(1).try_into().ok()?),
            terminals: granted.filter(|id| existing.contains(id)).collect(),
            created_at: row.get(3),
        })
    };
    Ok((terminals, tokens.iter().filter_map(token).collect()))
}

fn terminal(row: &Row) -> Terminal {
    let secret = |bytes: &[u8]| Secret::from(String::from_utf8_lossy(bytes));
    Terminal {
        id: TerminalId(row.get(0)),
        name: row.get(1),
        adapter: row.get::<_, &str>(2).parse().unwrap_or(Adapter::Unknown),
        secret: secret(row.get(3)),
        previous: row.get::<_, Option<_>>(4).map(secret).zip(row.get(5)),
        retention: row.get::<_, Option<i64>>(6).map(|millis| Duration::from_millis(millis as u64)),
        created_at: row.get(7),
    }
}

pub async fn create_terminal(db: &Db, terminal: &NewTerminal) -> Result<()> {
    let NewTerminal { name, adapter, secret, retention, mark } = terminal;
    let insert =
        "INSERT INTO terminals (name, adapter, secret, retention_ms, floor_mark, head_mark, created_at)
                  VALUES ($1, $2, $3, $4, $5, $5, $6) ON CONFLICT DO NOTHING";
    let (secret, retention, now) =
        (secret.expose().as_bytes(), retention_millis(*retention), as_stored(Timestamp::now()));
    let params: Params = &[name, &adapter.as_str(), &secret, &retention, &i64::from(*mark), &now];
    change(db, insert, params, name_taken("terminal", name)).await
}

pub async fn rotate_secret(db: &Db, terminal: TerminalId, secret: &Secret, until: Timestamp) -> Result<()> {
    let update =
        "UPDATE terminals SET previous_secret = secret, previous_until = $2, secret = $3 WHERE id = $1";
    change(db, update, &[&terminal.0, &as_stored(until), &secret.expose().as_bytes()], terminal_deleted())
        .await
}

pub async fn set_retention(db: &Db, terminal: TerminalId, retention: Option<Duration>) -> Result<()> {
    let update = "UPDATE terminals SET retention_ms = $2 WHERE id = $1";
    change(db, update, &[&terminal.0, &retention_millis(retention)], terminal_deleted()).await
}

pub async fn delete_terminal(db: &Db, terminal: TerminalId) -> Result<()> {
    let delete = "WITH deleted AS (DELETE FROM terminals WHERE id = $1 RETURNING id)
                  INSERT INTO deleted_terminals SELECT id FROM deleted RETURNING pg_notify($2, $3)";
    let deleted = db.query(delete, &[&terminal.0, &CHANNEL, &payload(&Topic::Catalog)]).await?;
    if deleted.is_empty() { Err(terminal_deleted().into()) } else { Ok(()) }
}

pub const INSERT_TOKEN: &str = "INSERT INTO tokens VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";

pub fn granted(token: &Token) -> Vec<i64> {
    token.terminals.iter().map(|terminal| terminal.0).collect()
}

pub async fn create_token(db: &Db, token: &Token) -> Result<()> {
    let terminals = Vec::from_iter(token.terminals.iter().copied());
    if events::activity(db, &terminals).await?.iter().any(Option::is_none) {
        return Err(terminal_deleted().into());
    }
    let params: Params =
        &[&token.name, &token.hash.0.as_slice(), &granted(token), &as_stored(token.created_at)];
    change(db, INSERT_TOKEN, params, name_taken("token", &token.name)).await
}

pub async fn revoke_token(db: &Db, name: &str) -> Result<()> {
    change(db, "DELETE FROM tokens WHERE name = $1", &[&name], no_token(name)).await
}

/// Takes a terminal, a number to add to its count, and [`encode`]d refusals.
pub const INSERT_REFUSALS: &str = "
    WITH inserted AS (INSERT INTO refusals (terminal, refusal) SELECT $1, unnest($3::text[]))
    UPDATE terminals SET refused = refused + $2 WHERE id = $1 RETURNING 1";

pub fn encode<'a>(refusals: impl Iterator<Item = &'a Refusal>) -> Vec<String> {
    refusals.map(|refusal| serde_json::to_string(refusal).expect("a refusal is plain data")).collect()
}

pub async fn record_refusals(db: &Db, terminal: TerminalId, count: u64, latest: &[Refusal]) -> Result<()> {
    if db.query(INSERT_REFUSALS, &[&terminal.0, &signed(count), &encode(latest.iter())]).await?.is_empty() {
        return Err(terminal_deleted().into());
    }
    let trim = "DELETE FROM refusals WHERE terminal = $1
                AND id <= (SELECT id FROM refusals WHERE terminal = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
    // A failure would make the caller count these again, and the next call trims as well.
    let _ = db.query(trim, &[&terminal.0, &(REFUSALS_KEPT as i64)]).await;
    Ok(())
}

pub async fn refusals(db: &Db, terminal: TerminalId) -> Result<Vec<Refusal>> {
    let select = "SELECT refusal FROM refusals WHERE terminal = $1 ORDER BY id DESC LIMIT $2";
    let rows = db.query(select, &[&terminal.0, &(REFUSALS_KEPT as i64)]).await?;
    Ok(rows.iter().filter_map(|row| serde_json::from_str(row.get(0)).ok()).collect())
}
