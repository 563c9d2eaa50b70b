use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use hookbridge_sdk::{ErrorKind, Event, Start, Status, Verdict};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn history_and_live_events_join_without_a_gap() {
    let hub = Hub::start().await;
    hub.sender.post_many(50).await;
    let reading = async { take(&mut hub.github.read(Start::Earliest).window(500).await.unwrap(), 250).await };
    let (numbers, ..) = tokio::join!(reading, hub.sender.post_many(100), hub.sender.post_many(100));
    assert_eq!(numbers, Vec::from_iter(1..=250));
}

#[tokio::test]
async fn each_start_begins_where_it_says() {
    let hub = Hub::start().await;
    hub.sender.post_many(3).await;
    let first = next(&mut hub.github.read(Start::Earliest).await.unwrap()).await;
    let mut streams = Vec::new();
    for start in [Start::Seq(1), Start::After(first.position()), Start::Seq(3), Start::Seq(4), Start::Latest]
    {
        streams.push(hub.github.read(start).await.unwrap());
    }
    for past_the_end in [5, u64::MAX] {
        assert_eq!(hub.github.read(Start::Seq(past_the_end)).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    hub.sender.post_many(1).await;
    for (events, expected) in streams.iter_mut().zip([1, 2, 3, 4, 4]) {
        assert_eq!(next(events).await.seq(), expected);
    }
}

#[tokio::test]
async fn subscriptions_are_created_listed_reset_and_deleted() {
    let hub = Hub::start().await;
    hub.sender.post_many(5).await;
    for (name, start) in [("all", Start::Earliest), ("new", Start::Latest), ("Some ", Start::Seq(4))] {
        hub.github.subscription(name).create(start).await.unwrap();
    }
    let all = hub.github.subscription("all");
    assert_eq!(all.create(Start::Latest).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    let listed = hub.github.subscriptions().await.unwrap();
    let lags = Vec::from_iter(listed.iter().map(|info| (info.name.as_str(), info.lag)));
    assert_eq!(lags, [("all", 5), ("new", 0), ("some", 2)]);
    assert!(
        hub.metrics()
            .await
            .contains(r#"hookbridge_subscription_lag{terminal="github",subscription="some"} 2"#)
    );

    assert_eq!(all.reset(Start::Seq(2)).await.unwrap().lag, 4);
    assert_eq!(next(&mut hub.github.subscribe("all", Start::Latest).await.unwrap()).await.seq(), 2);
    all.delete().await.unwrap();
    assert_eq!(all.info().await.unwrap_err().kind(), ErrorKind::SubscriptionNotFound);
    assert_eq!(all.reset(Start::Latest).await.unwrap_err().kind(), ErrorKind::SubscriptionNotFound);
}

#[tokio::test]
async fn the_position_never_passes_an_unacknowledged_event() {
    let hub = Hub::start().await;
    hub.sender.post_many(4).await;
    let mut events = hub.github.subscribe("s", Start::Earliest).await.unwrap();
    let batch: Vec<Event> = soon((&mut events).take(4).map(Result::unwrap).collect::<Vec<_>>()).await;
    [0, 2, 3].into_iter().for_each(|index| batch[index].ack());
    events.close().await.unwrap();
    assert_eq!(hub.position("s").await, 1);

    let mut events = hub.github.subscribe("s", Start::Latest).await.unwrap();
    assert_eq!(take(&mut events, 3).await, [2, 3, 4]);
    drop(events);
    eventually_async("a dropped stream's last ack", async || hub.position("s").await == 4).await;
}

#[tokio::test]
async fn filtered_events_do_not_hold_the_position_back() {
    let hub = Hub::start().await;
    let mut events = hub.github.subscribe("s", Start::Latest).types([" GitHub.Issues.*"]).await.unwrap();
    hub.sender.post("push", "{}").await;
    eventually_async("the first push to be passed", async || hub.position("s").await == 1).await;
    for event in ["issues", "issues_extra", "issue_comment", "push"] {
        hub.sender.post(event, r#"{"action":"edited"}"#).await;
    }
    let event = next(&mut events).await;
    assert_eq!(event.seq(), 2);
    events.flush().await.unwrap();
    assert_eq!(hub.position("s").await, 1);
    event.ack();
    eventually_async("the rest to be passed", async || hub.position("s").await == 5).await;
    assert!(events.next().now_or_never().is_none());
}

#[tokio::test]
async fn caught_up_means_that_the_history_has_been_yielded() {
    let mut hub = Hub::start().await;
    hub.sender.post_many(3).await;
    let mut events = hub.github.subscribe("s", Start::Earliest).await.unwrap();
    take(&mut events, 2).await;
    events.flush().await.unwrap();
    assert_eq!(*events.status().borrow(), Status::Connected);
    take(&mut events, 1).await;
    reach(&events, Status::CaughtUp).await;

    hub.stop().await;
    reach(&events, Status::Reconnecting).await;
    hub.resume().await;
    reach(&events, Status::CaughtUp).await;
    hub.sender.post_many(1).await;
    assert_eq!(take(&mut events, 1).await, [4]);
}

#[tokio::test]
async fn a_wait_for_the_next_event_can_be_cancelled_at_any_moment() {
    let hub = Hub::start().await;
    let mut events = hub.github.read(Start::Latest).await.unwrap();
    let impatient = async {
        let mut numbers = Vec::new();
        while numbers.len() < 50 {
            if let Ok(event) = tokio::time::timeout(Duration::from_micros(1), events.next()).await {
                numbers.push(event.unwrap().unwrap().seq());
            }
        }
        numbers
    };
    let (numbers, ()) = tokio::join!(soon(impatient), hub.sender.post_many(50));
    assert_eq!(numbers, Vec::from_iter(1..=50));
}

#[tokio::test]
async fn fetching_a_body_waits_out_a_restart() {
    let mut hub = Hub::start().await;
    hub.sender.post("push", "the body").await;
    let mut events = hub.github.read(Start::Earliest).await.unwrap();
    let event = next(&mut events).await;
    assert!(event.inline_body().is_none());
    hub.stop().await;
    let (body, ()) = tokio::join!(soon(event.body()), async {
        reach(&events, Status::Reconnecting).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        hub.resume().await;
    });
    assert_eq!(body.unwrap(), "the body");
}

#[tokio::test]
async fn a_handler_retries_skips_and_stops_as_its_caller_decides() {
    let hub = Hub::start().await;
    hub.sender.post_many(5).await;
    let mut events = hub.github.subscribe("s", Start::Earliest).await.unwrap();
    let mut calls = Vec::new();
    let handler = |event: Event| {
        calls.push(event.seq());
        let works = event.seq() == 1 || calls == [1, 2, 2, 2];
        async move { works.ok_or("failed") }
    };
    let handling = events.handle(handler, |failure| match (failure.event.seq(), failure.attempts) {
        (2, _) | (3, 1) => Verdict::Retry,
        (3, _) => Verdict::Skip,
        _ => Verdict::Stop,
    });
    soon(handling).await.unwrap();
    assert_eq!(calls, [1, 2, 2, 2, 3, 3, 4]);
    events.flush().await.unwrap();
    assert_eq!(hub.position("s").await, 3);
    assert_eq!(take(&mut events, 2).await, [4, 5]);
}

#[tokio::test]
async fn a_handler_that_keeps_failing_still_hears_of_a_takeover() {
    let hub = Hub::start().await;
    hub.sender.post_many(1).await;
    let mut events = hub.github.subscribe("s", Start::Earliest).await.unwrap();
    let (failed, mut failures) = tokio::sync::mpsc::unbounded_channel();
    let handling = tokio::spawn(async move {
        events
            .handle(|_| async { Err("down") }, |_| failed.send(()).map_or(Verdict::Stop, |()| Verdict::Retry))
            .await
    });
    soon(failures.recv()).await;
    let mut newer = hub.github.subscribe("s", Start::Latest).await.unwrap();
    assert_eq!(soon(handling).await.unwrap().unwrap_err().kind(), ErrorKind::TakenOver);
    assert_eq!(next(&mut newer).await.seq(), 1);
}
