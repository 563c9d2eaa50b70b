//! What every store must do, each case run on SQLite and on PostgreSQL.

use std::time::Duration;

use futures_util::future::join_all;
use hookbridge::store::*;
use hookbridge_sdk::{Adapter, ErrorKind, Position, Refusal, Start};
use jiff::Timestamp;

use crate::support::soon;

/// A case gets two handles on one store. On PostgreSQL they share nothing but the server.
macro_rules! cases {
    ($($case:ident),+) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let store = super::Sqlite::open(&folder.path().join("bridge.db")).await.unwrap();
                super::$case(&store, &store).await;
            })+
        }

        #[cfg(unix)]
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $case() {
                let database = crate::replicas::Database::start().await;
                let url = database.url().into();
                let (a, b) = tokio::try_join!(super::Postgres::open(&url), super::Postgres::open(&url)).unwrap();
                super::$case(&a, &b).await;
            })+
        }
    };
}

cases!(
    a_batch_is_numbered_by_terminal_and_answered_in_order,
    racing_appends_become_visible_in_order,
    a_read_keeps_to_its_filter_budget_and_marks,
    the_newest_event_reads_like_any_other,
    an_erased_body_stays_gone_while_appends_race_with_it,
    erasing_and_ageing_out_keep_the_numbers,
    a_subscription_has_one_owner,
    the_catalogue_keeps_and_announces_every_change,
    a_deleted_terminal_refuses_everything
);

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn new_terminal(name: &str) -> NewTerminal {
    NewTerminal {
        name: name.into(),
        adapter: Adapter::Gitea,
        secret: "s\0é".into(),
        retention: None,
        mark: u32::MAX,
    }
}

async fn terminal(store: &dyn Store, name: &str) -> TerminalId {
    store.create_terminal(new_terminal(name)).await.unwrap();
    store.catalog().await.unwrap().0.iter().find(|terminal| terminal.name == name).unwrap().id
}

/// Its id, mark, time and size all follow from `number`.
fn delivery(terminal: TerminalId, number: u32) -> Delivery {
    let envelope = Envelope {
        delivery_id: number.to_string(),
        event_type: if number.is_multiple_of(2) { "even.one" } else { "odd" }.into(),
        received_at: at(number.into()),
        size: number.into(),
    };
    Delivery {
        terminal,
        mark: number,
        envelope,
        body: Packed::new(format!("[]\n{number}").as_bytes()).unwrap(),
    }
}

/// A terminal with these many events, whose marks are their numbers.
async fn stream(store: &dyn Store, count: u32) -> TerminalId {
    let id = terminal(store, "stream").await;
    store.append((1..=count).map(|number| delivery(id, number)).collect()).await.unwrap();
    id
}

fn after(seq: u32) -> Position {
    Position { seq: seq.into(), mark: if seq == 0 { u32::MAX } else { seq } }
}

fn everything() -> Query {
    Query { types: [].into(), max_body: Some(u64::MAX), budget: u64::MAX }
}

fn token(name: &str, terminals: &[TerminalId]) -> Token {
    let terminals = terminals.iter().copied().collect();
    Token { name: name.into(), hash: TokenHash::of(name), terminals, created_at: at(1) }
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> ErrorKind {
    let Err(Error::Refused(problem)) = outcome else { panic!("not refused: {outcome:?}") };
    problem.code
}

async fn a_batch_is_numbered_by_terminal_and_answered_in_order(a: &dyn Store, b: &dyn Store) {
    let (x, y) = (terminal(a, "x").await, terminal(a, "y").await);
    let batch =
        [(y, 7), (x, 7), (y, 7), (TerminalId(99), 1), (y, 8)].map(|(to, number)| delivery(to, number));
    let receipts = a.append(batch.to_vec()).await.unwrap();
    let receipts = Vec::from_iter(
        receipts.into_iter().map(|receipt| receipt.ok().map(|it| (it.seq.unwrap(), it.duplicate))),
    );
    assert_eq!(receipts, [Some((1, false)), Some((1, false)), Some((1, true)), None, Some((2, false))]);
    assert_eq!(b.append(Vec::new()).await.unwrap(), []);

    let event = b.event(y, 2, u64::MAX).await.unwrap();
    assert_eq!((&event.envelope, event.body.as_ref()), (&batch[4].envelope, Some(&batch[4].body)));
    let activity = b.activity(vec![TerminalId(99), y]).await.unwrap();
    let [None, Some(activity)] = &activity[..] else { panic!("{activity:?}") };
    assert_eq!(
        (activity.bounds.head, activity.last_delivery_at),
        (Position { seq: 2, mark: 8 }, Some(at(8)))
    );
}

async fn racing_appends_become_visible_in_order(a: &dyn Store, b: &dyn Store) {
    let (x, y) = (terminal(a, "x").await, terminal(a, "y").await);
    // Opposite orders would deadlock a store that locked terminals as it met them.
    let write = async |store: &dyn Store, order: [TerminalId; 2], first: u32| {
        for number in first..first + 100 {
            store.append(order.map(|to| delivery(to, number)).into()).await.unwrap();
        }
    };
    let mut appended = b.wakeups().watch(Topic::Events(x));
    let read = async {
        let mut cursor = after(0);
        while cursor.seq < 250 {
            let page = b.read(x, cursor, everything()).await.unwrap();
            assert!(
                page.events.iter().map(|event| event.position.seq).eq(cursor.seq + 1..=page.position.seq)
            );
            cursor = page.position;
            if cursor.seq == page.head && cursor.seq < 250 {
                soon(appended.changed()).await.unwrap();
            }
        }
    };
    tokio::join!(
        write(a, [x, y], 0),
        write(b, [y, x], 50),
        write(a, [y, x], 100),
        write(b, [x, y], 150),
        read
    );
    assert_eq!(a.locate(y, Start::Latest).await.unwrap().seq, 250);
}

async fn a_read_keeps_to_its_filter_budget_and_marks(a: &dyn Store, b: &dyn Store) {
    let id = stream(a, 5).await;
    // A store may answer from memory while these are its newest events.
    check_reads_of_five(b, id).await;
    a.append(vec![delivery(terminal(a, "other").await, 1)]).await.unwrap();
    check_reads_of_five(b, id).await;
}

async fn check_reads_of_five(b: &dyn Store, id: TerminalId) {
    let query = Query { types: ["even".to_owned()].into(), max_body: Some(3), ..everything() };
    let page = b.read(id, after(0), query).await.unwrap();
    let found = Vec::from_iter(page.events.iter().map(|event| (event.position, event.body.is_some())));
    assert_eq!((found, page.position, page.head), (vec![(after(2), true), (after(4), false)], after(5), 5));
    for budget in [0, 1] {
        let page = b.read(id, after(2), Query { budget, ..everything() }).await.unwrap();
        assert_eq!((page.events.len() as u64, page.position.seq, page.head), (budget, 2 + budget, 5));
    }
    for (start, seq) in
        [(Start::Earliest, 0), (Start::Latest, 5), (Start::Seq(3), 2), (Start::After(after(4)), 4)]
    {
        assert_eq!(b.locate(id, start).await.unwrap(), after(seq), "{start:?}");
    }
    for seq in [0, 3, 5, 6, u64::MAX] {
        assert_eq!(refusal(b.read(id, Position { seq, mark: 77 }, everything()).await), ErrorKind::Restored);
    }
    assert_eq!(refusal(b.locate(id, Start::Seq(u64::MAX)).await), ErrorKind::Invalid);
    for seq in [0, 6, u64::MAX] {
        assert_eq!(refusal(b.event(id, seq, 0).await), ErrorKind::NotFound);
    }
}

async fn the_newest_event_reads_like_any_other(a: &dyn Store, b: &dyn Store) {
    let id = terminal(a, "x").await;
    let append_and_read = async |number| {
        let mut delivery = delivery(id, number);
        delivery.envelope.received_at += Duration::from_nanos(1_234_567);
        a.append(vec![delivery]).await.unwrap();
        b.read(id, after(number - 1), everything()).await.unwrap().events.remove(0)
    };
    let (read, fetched) = (append_and_read(1).await, b.event(id, 1, u64::MAX).await.unwrap());
    assert_eq!((read.envelope, read.body), (fetched.envelope, fetched.body));
    a.erase(id, 1).await.unwrap();
    assert_eq!(b.read(id, after(0), everything()).await.unwrap().events[0].body, None);

    append_and_read(2).await;
    assert_eq!(a.prune(id, at(9)).await.unwrap(), 2);
    assert_eq!(refusal(b.read(id, after(1), everything()).await), ErrorKind::AgedOut);

    append_and_read(3).await;
    a.delete_terminal(id).await.unwrap();
    assert_eq!(refusal(b.read(id, after(2), everything()).await), ErrorKind::TerminalNotFound);
}

async fn an_erased_body_stays_gone_while_appends_race_with_it(a: &dyn Store, b: &dyn Store) {
    let id = terminal(a, "x").await;
    for number in 1..=100 {
        let erase_and_read = async {
            while b.erase(id, number.into()).await.is_err() {}
            b.read(id, after(number - 1), everything()).await.unwrap().events.remove(0)
        };
        let (appended, event) = tokio::join!(a.append(vec![delivery(id, number)]), erase_and_read);
        appended.unwrap();
        assert_eq!(event.body, None, "event {number}");
    }
}

async fn erasing_and_ageing_out_keep_the_numbers(a: &dyn Store, b: &dyn Store) {
    let id = stream(a, 1500).await;
    let prune = async |store: &dyn Store, second| while store.prune(id, at(second)).await.unwrap() > 0 {};
    a.erase(id, 1400).await.unwrap();
    assert_eq!(b.event(id, 1400, u64::MAX).await.unwrap().body, None);
    assert!(b.append(vec![delivery(id, 1400)]).await.unwrap()[0].as_ref().unwrap().duplicate);

    tokio::join!(prune(a, 1201), prune(b, 1201));
    assert_eq!(b.locate(id, Start::Earliest).await.unwrap(), after(1200));
    assert_eq!(b.read(id, after(1200), everything()).await.unwrap().events[0].position, after(1201));
    assert_eq!(refusal(b.read(id, after(1199), everything()).await), ErrorKind::AgedOut);
    assert_eq!(refusal(b.erase(id, 1200).await), ErrorKind::AgedOut);

    prune(a, 9999).await;
    let activity = b.activity(vec![id]).await.unwrap().remove(0).unwrap();
    assert_eq!(activity.bounds, Bounds { floor: after(1500), head: after(1500) });
    assert_eq!(activity.last_delivery_at, Some(at(1500)));
    assert_eq!(b.append(vec![delivery(id, 1)]).await.unwrap()[0].as_ref().unwrap().seq, Some(1501));
}

async fn a_subscription_has_one_owner(a: &dyn Store, b: &dyn Store) {
    let id = stream(a, 5).await;
    let mut changed = b.wakeups().watch(Topic::Subscription(id, "sync".into()));
    assert_eq!(
        refusal(a.place(id, "sync", Move::Reset, Start::Latest).await),
        ErrorKind::SubscriptionNotFound
    );
    let claims =
        join_all([a, b, a, b, a, b].map(|store| store.place(id, "sync", Move::Claim, Start::Earliest))).await;
    soon(changed.changed()).await.unwrap();
    let mut leases: Vec<_> = claims.into_iter().map(|claim| claim.unwrap().lease).collect();
    leases.sort_by_key(|lease| lease.number);
    assert!(
        leases.iter().map(|lease| (lease.id, lease.number)).eq((1..=6).map(|number| (leases[0].id, number)))
    );

    assert_eq!(refusal(a.acknowledge(id, "sync", leases[4], after(5)).await), ErrorKind::TakenOver);
    for done in [3, 2] {
        a.acknowledge(id, "sync", leases[5], after(done)).await.unwrap();
    }
    assert_eq!(refusal(b.place(id, "sync", Move::Create, Start::Latest).await), ErrorKind::AlreadyExists);
    let claimed = b.place(id, "sync", Move::Claim, Start::Latest).await.unwrap();
    assert_eq!(claimed.position, after(3));
    assert_eq!(a.place(id, "sync", Move::Reset, Start::Seq(2)).await.unwrap().position, after(1));
    assert_eq!(
        refusal(b.acknowledge(id, "sync", claimed.lease, after(4)).await),
        ErrorKind::SubscriptionReset
    );

    for name in ["sync_a", "sync-b"] {
        a.place(id, name, Move::Create, Start::Latest).await.unwrap();
    }
    let (_, all) = b.subscriptions(id, None).await.unwrap();
    assert!(all.iter().map(|subscription| &subscription.name).eq(["sync", "sync-b", "sync_a"]));
    a.delete_subscription(id, "sync").await.unwrap();
    assert_eq!(refusal(b.delete_subscription(id, "sync").await), ErrorKind::SubscriptionNotFound);
    assert_eq!(
        refusal(b.acknowledge(id, "sync", claimed.lease, after(4)).await),
        ErrorKind::SubscriptionNotFound
    );
}

async fn the_catalogue_keeps_and_announces_every_change(a: &dyn Store, b: &dyn Store) {
    let mut changes = b.wakeups().watch(Topic::Catalog);
    let mut announced = async || {
        b.catch_up().await;
        assert!(changes.borrow_and_update().has_changed());
    };
    let id = terminal(a, "x").await;
    announced().await;
    a.rotate_secret(id, "new".into(), at(9)).await.unwrap();
    announced().await;
    a.set_retention(id, Some(Duration::from_millis(1500))).await.unwrap();
    announced().await;
    a.create_token(token("reader", &[id])).await.unwrap();
    announced().await;
    assert_eq!(refusal(b.create_terminal(new_terminal("x")).await), ErrorKind::AlreadyExists);
    assert_eq!(refusal(b.create_token(token("reader", &[id])).await), ErrorKind::AlreadyExists);

    let (terminals, tokens) = b.catalog().await.unwrap();
    let Terminal { adapter, secret, previous: Some((previous, until)), retention, .. } = &terminals[0] else {
        panic!()
    };
    assert_eq!(
        (*adapter, secret.expose(), previous.expose(), *until),
        (Adapter::Gitea, "new", "s\0é", at(9))
    );
    assert_eq!(*retention, Some(Duration::from_millis(1500)));
    assert_eq!((tokens[0].hash, &tokens[0].terminals), (TokenHash::of("reader"), &[id].into()));
    a.revoke_token("reader").await.unwrap();
    announced().await;
    assert_eq!(refusal(b.revoke_token("reader").await), ErrorKind::NotFound);

    let refused = |second| Refusal { at: at(second), status: 401, reason: "\0".into(), delivery_id: None };
    a.record_refusals(id, 100, (0..15).map(refused).collect()).await.unwrap();
    b.record_refusals(id, 15, (15..30).map(refused).collect()).await.unwrap();
    assert_eq!(a.refusals(id).await.unwrap(), Vec::from_iter((10..30).rev().map(refused)));
    assert_eq!(a.activity(vec![id]).await.unwrap()[0].as_ref().unwrap().refused, 115);
}

async fn a_deleted_terminal_refuses_everything(a: &dyn Store, b: &dyn Store) {
    let id = stream(a, 250).await;
    let lease = a.place(id, "sync", Move::Create, Start::Earliest).await.unwrap().lease;
    a.create_token(token("reader", &[id])).await.unwrap();
    a.delete_terminal(id).await.unwrap();
    assert_ne!(terminal(b, "stream").await, id);
    assert!(b.catalog().await.unwrap().1[0].terminals.is_empty());
    let refusals = [
        refusal(b.locate(id, Start::Latest).await),
        refusal(b.read(id, after(0), everything()).await),
        refusal(b.event(id, 1, 0).await),
        refusal(b.erase(id, 1).await),
        refusal(b.prune(id, at(9)).await),
        refusal(b.place(id, "sync", Move::Claim, Start::Latest).await),
        refusal(b.acknowledge(id, "sync", lease, after(1)).await),
        refusal(b.delete_subscription(id, "sync").await),
        refusal(b.rotate_secret(id, "new".into(), at(9)).await),
        refusal(b.set_retention(id, None).await),
        refusal(b.create_token(token("late", &[id])).await),
        refusal(b.record_refusals(id, 1, Vec::new()).await),
        refusal(b.delete_terminal(id).await),
    ];
    assert_eq!(refusals, [ErrorKind::TerminalNotFound; 13]);
}
