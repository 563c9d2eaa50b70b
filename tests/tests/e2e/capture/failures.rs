//! Errors and limits delay the log, and leave no gap that goes unreported.

use std::time::Duration;

use http::Method;
use testkit::github::{Access, refusals};
use testkit::{Fault, Rule, StandIn};

use super::{Capturing, SMALL, SMALL_ROWS, commit};

async fn with_neighbour() -> Capturing {
    let mut world = Capturing::start().await;
    world.set("SYNC_REPOS", "acme/widget, b/small");
    world.repo.fill(SMALL);
    world.add_repo("b/small", SMALL);
    world
}

#[tokio::test]
async fn one_error_stops_one_repository_which_resumes_at_that_request() {
    let world = with_neighbour().await;
    world.github.traffic().inject(Rule::on(Method::GET, "/pulls/5/reviews"), Fault::Fail(500));
    let failed = world.tick_exiting(1, &["backfill"]).await;
    failed.assert_says("acme/widget: capture failed");
    assert!(!failed.pending && !failed.said.contains("b/small"));
    assert_eq!(
        world.query("SELECT count(*) FROM github_events WHERE repo = 'b/small'"),
        [SMALL_ROWS.to_string()]
    );

    let status = world.ask(&["status"]).await.stdout;
    for said in ["the history of acme/widget is not complete", "failing: capture of acme/widget"] {
        assert!(status.contains(said), "{status}");
    }

    assert!(world.poll().await.requests[0].contains("/pulls/5/reviews"));
    world.assert_each_once(2 * SMALL_ROWS);
    let status = world.ask(&["status"]).await.stdout;
    let done = format!("{} rows; the last tick left nothing to read", 2 * SMALL_ROWS);
    assert!(status.contains(&done) && !status.contains("failing"), "{status}");
}

#[tokio::test]
async fn a_lasting_error_stops_holding_up_the_rest_and_is_not_forgotten() {
    for (path, behind_it) in [("/pulls/5/files", 3), ("/pulls", 2 * 7)] {
        let world = Capturing::start().await;
        world.repo.fill(SMALL);
        world.github.traffic().inject(Rule::on(Method::GET, path).always(), Fault::Fail(500));
        for _ in 0..3 {
            world.tick_exiting(1, &["sync"]).await;
        }
        assert_eq!(world.rows(), SMALL_ROWS - behind_it, "{path}");
        world.github.traffic().heal();
        world.poll().await;
        world.assert_each_once(SMALL_ROWS);
    }
}

#[tokio::test]
async fn what_github_will_not_list_is_reported_and_skipped() {
    let world = Capturing::start().await;
    world.repo.open_pull("Vanishing", vec![commit("a")], vec!["a".into()]).comment("Still read");
    world.repo.open_pull("Long", (0..251).map(|_| commit("a")).collect(), Vec::new());
    world
        .github
        .traffic()
        .inject(Rule::on(Method::GET, "/1/files").always(), Fault::Answer(refusals::not_found()));

    // The default branch is empty, which is a 409 and no failure.
    let tick = world.poll().await;
    tick.assert_says("commits of #2 not captured in full: GitHub lists only the first 250");
    assert_eq!(tick.rows, 2 + 1 + 250 + 1);
    assert_eq!(world.query("SELECT subject FROM github_gaps ORDER BY 1"), ["commits of #2", "files of #1"]);
    assert_eq!(world.poll().await.asked("/files"), 0);
}

#[tokio::test]
async fn lost_access_is_not_mistaken_for_missing_objects() {
    let world = Capturing::start().await;
    world.repo.fill(SMALL);
    let repo = world.repo.clone();
    world
        .github
        .traffic()
        .inject(Rule::on(Method::GET, "/pulls"), Fault::after(move || repo.set_access(Access::None)));
    world.tick_exiting(1, &["sync"]).await;
    world.repo.set_access(Access::Read);
    world.poll().await;
    world.assert_each_once(SMALL_ROWS);
}

#[tokio::test]
async fn a_listing_that_the_token_may_not_read_stops_no_other() {
    let world = Capturing::start().await;
    world.repo.fill(SMALL);
    let refusal = Fault::Answer(refusals::error(403, "Resource not accessible by personal access token"));
    world.github.traffic().inject(Rule::on(Method::GET, "/pulls"), refusal);
    let tick = world.tick_exiting(1, &["sync"]).await;
    tick.assert_says("not accessible");
    assert_eq!(tick.rows, SMALL_ROWS - 2 * 7);
    world.poll().await;
    world.assert_each_once(SMALL_ROWS);
}

#[tokio::test]
async fn a_rate_limit_ends_the_tick_and_binds_the_next_command() {
    let world = with_neighbour().await;
    let limit = Fault::Answer(refusals::secondary_limit(429, Some(3600)));
    world.github.traffic().inject(Rule::on(Method::GET, "/pulls"), limit);
    let limited = world.poll().await;
    limited.assert_says("waiting until");
    assert!(limited.pending && limited.requests.last().unwrap().ends_with("-> 429"));

    let next = world.poll().await;
    assert!(next.pending && next.requests.is_empty());
}

#[tokio::test]
async fn a_fifth_of_the_allowance_is_left_to_the_sync() {
    let world = with_neighbour().await;
    world.github.set_quirks(|quirks| quirks.hourly_limit = 25);
    let tick = world.poll().await;
    tick.assert_says("left to the sync");
    assert!(tick.pending && tick.asked("-> 403") == 0);

    world.clock.advance(Duration::from_secs(3600));
    world.poll().await;
    world.assert_each_once(2 * SMALL_ROWS);
}

#[tokio::test]
async fn a_refused_token_is_named_and_asked_about_once() {
    let mut world = with_neighbour().await;
    world.set("GITHUB_TOKEN", "revoked-token");
    let tick = world.tick_exiting(1, &["sync"]).await;
    tick.assert_says("GitHub refused the credential");
    assert!(tick.requests.len() == 1 && !tick.said.contains("revoked-token"));
}

#[tokio::test]
async fn pull_requests_that_are_turned_off_hold_nothing_up() {
    let world = Capturing::start().await;
    world.repo.open("Gears slip", "").comment("Still.");
    world
        .github
        .traffic()
        .inject(Rule::on(Method::GET, "/pulls").always(), Fault::Answer(refusals::not_found()));
    world.tick(&["backfill"]).await;
    world.assert_each_once(2);
}
