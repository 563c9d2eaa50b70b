//! Reading history: completely, once, and fairly.

use testkit::github::{self, FixtureSize};
use testkit::harness::eventually;
use testkit::{Fault, Gate, Rule, StandIn};

use super::{BIG, BIG_ROWS, Capturing, SMALL, SMALL_ROWS};

#[tokio::test]
async fn fixture_f_is_captured_projected_and_captured_again() {
    let world = Capturing::start().await;
    world.github.set_quirks(|quirks| quirks.lean = true);
    world.repo.fill(FixtureSize::F);

    assert_eq!(world.finish(&["backfill"]).await, [400, 400, 400, 400, 400, 400, 203]);
    world.assert_each_once(14_500);
    assert_eq!(
        world.query("SELECT event_type, count(*) FROM github_events GROUP BY 1").join(", "),
        "commit 2000, commit_file 2000, issue 2000, issue_comment 4800, pull_request 500, \
         pull_request_comment 1200, pull_request_file 1500, review 500"
    );
    let idle = world.poll().await;
    assert_eq!((idle.rows, idle.requests.len(), idle.asked("-> 304")), (0, 4, 4));

    world.tick(&["graph", "project"]).await.assert_says("4451 nodes and 18900 edges added");
    assert_eq!(
        world.query("SELECT node_type, count(*) FROM node GROUP BY 1").join(", "),
        "Actor 50, Commit 1000, File 400, Issue 2000, PullRequest 500, Repo 1, Review 500"
    );
    assert_eq!(
        world.query("SELECT edge_type, count(*) FROM edge GROUP BY 1").join(", "),
        "authored 1000, commented 6000, in 3900, on 500, opened 2500, references 1000, submitted 500, touched 3500"
    );

    world.tick(&["backfill"]).await.assert_says("again, by design");
    world.finish(&["sync"]).await;
    assert_eq!(world.query("SELECT count(*), count(DISTINCT event_id) FROM github_events"), ["29000 14500"]);
    assert_eq!(world.query("SELECT count(*) FROM github_current"), ["14500"]);
    let again = world.tick(&["graph", "project"]).await;
    again.assert_says("Projected 14500 new rows: 0 nodes and 0 edges added, 0 nodes updated");
}

#[tokio::test]
async fn rows_have_their_columns_and_nobodys_text_is_stored() {
    let mut world = Capturing::start().await;
    world.set("SYNC_REPOS", "https://github.com/octocat/hello-world/");
    world.clock.freeze();
    world.clock.at("2026-01-02T03:04:05Z".parse().unwrap(), || {
        world.add_repo(
            "Octocat/Hello-World",
            FixtureSize { issues: 1, pulls: 1, issue_comments: 1, pull_comments: 1 },
        )
    });
    let tick = world.tick(&["backfill"]).await;
    world.tick(&["graph", "project"]).await;

    let rows = world.query("SELECT * FROM github_events").join("\n");
    insta::with_settings!({ filters => vec![("([0-9a-f]{7})[0-9a-f]{33}", "$1")] }, { insta::assert_snapshot!(rows) });
    assert_eq!(
        world.query("SELECT node_id FROM node WHERE node_type = 'Repo'"),
        ["e1505143b1ca95f6a92c3681"]
    );
    let stored = String::from_utf8_lossy_owned(std::fs::read(world.state_file()).unwrap()) + &tick.said;
    assert!(stored.contains("actor-1"));
    for private in ["Issue 1", "Pull 2", "The text", "The message", "git@example.com", github::TOKEN] {
        assert!(!stored.contains(private), "{private}");
    }
}

#[tokio::test]
async fn every_query_in_the_docs_finds_something() {
    let world = Capturing::start().await;
    world.repo.fill(SMALL);
    world.poll().await;
    world.tick(&["graph", "project"]).await;
    let blocks = include_str!("../../../../docs/capture.md").split("```sql\n").skip(1);
    let answers: Vec<_> = blocks.map(|block| world.query(block.split("```").next().unwrap())).collect();
    assert!(answers.len() >= 5 && answers.iter().all(|rows| !rows.is_empty()), "{answers:?}");
    assert_eq!(answers[0], ["acme/widget issue open 8", "acme/widget pull_request merged 2"]);
}

#[tokio::test]
async fn the_repository_that_drained_a_tick_goes_last_in_the_next() {
    let (world, _, small) = Capturing::with_two().await;
    let of_small = format!("/repositories/{}/", small.id);
    let first = world.poll().await;
    assert_eq!((first.requests.len(), first.pending, first.asked(&of_small)), (400, true, 0));
    first.assert_says("from 1 of 2 repositories in 400 requests");

    // A narrowed backfill leaves the rotation as it was.
    world.tick(&["backfill", "B/Small"]).await;
    let second = world.poll().await;
    assert!(second.requests[0].contains(&of_small) && !second.pending);
    world.assert_each_once(BIG_ROWS + SMALL_ROWS);
}

#[tokio::test]
async fn repeating_an_unfinished_backfill_continues_it() {
    let (mut world, ..) = Capturing::with_two().await;
    world.set("SYNC_REPOS", "a/*, b/small");
    world.add_repo("a/ahead", SMALL);
    assert!(world.tick(&["backfill"]).await.pending);
    assert!(!world.tick(&["backfill"]).await.pending);
    let all = BIG_ROWS + 2 * SMALL_ROWS;
    world.assert_each_once(all);

    // Polls go on to the repositories that the command's own tick did not reach.
    world.finish(&["backfill"]).await;
    assert_eq!(world.rows(), 2 * all);
}

#[tokio::test]
async fn an_unfinished_backfill_can_be_restarted() {
    let world = Capturing::start().await;
    world.repo.fill(BIG);
    let abandoned = world.tick(&["backfill"]).await.rows;
    world.finish(&["backfill", "--restart-capture"]).await;
    assert_eq!(world.rows(), abandoned + BIG_ROWS);
}

#[tokio::test]
async fn a_kill_at_any_request_neither_loses_nor_repeats_a_row() {
    let world = Capturing::start().await;
    world.repo.fill(SMALL);
    let requests = world.tick(&["backfill"]).await.requests.len();
    let log = || world.query("SELECT * FROM github_events");
    let expected = log();
    for survived in 0..requests {
        world.delete_state();
        let gate = Gate::default();
        world.github.traffic().inject(Rule::any().skip(survived), Fault::HoldReply(gate.clone()));
        let backfill = world.command(&["backfill"]).spawn();
        eventually("the request", || gate.is_reached()).await;
        backfill.kill().await;
        world.tick(if survived % 2 == 0 { &["backfill"] } else { &["sync"] }).await;
        assert_eq!(log(), expected, "killed after {survived} requests");
    }
}

#[tokio::test]
async fn the_service_captures_and_takes_over_a_backfill() {
    let world = Capturing::start().await;
    world.repo.fill(SMALL);
    let service = world.run().await;
    eventually("the history", || world.rows() == SMALL_ROWS).await;
    world.repo.open("Gears slip", "");
    eventually("the new issue", || world.rows() == SMALL_ROWS + 1).await;

    world.ask(&["backfill"]).await;
    eventually("the history again", || world.rows() == 2 * (SMALL_ROWS + 1)).await;
    service.terminate().await.success();
    assert_eq!(world.poll().await.rows, 0);
    assert_eq!(world.tracker.traffic().counts().requests, 0);
}

#[tokio::test]
async fn capture_runs_beside_the_sync_and_only_when_asked() {
    let mut world = Capturing::start().await;
    world.set("POIETIC_AGENT_TOKEN", testkit::tracker::AGENT_TOKEN);
    let issue = world.repo.open("Gears slip", "");
    assert_eq!(world.tick(&["backfill", "--dry-run"]).await.rows, 0);
    assert_eq!(world.tick(&["backfill"]).await.rows, 1);
    assert!(world.tracker.copy_of(&issue).is_some());

    world.repo.open("Belt squeals", "");
    assert_eq!(world.tick(&["sync", "--sync-capture=false"]).await.rows, 0);
    assert_eq!(world.poll().await.rows, 1);
}

#[tokio::test]
async fn an_excluded_repository_stays_out_under_a_new_name() {
    let mut world = Capturing::start().await;
    world.set("SYNC_REPOS", "acme/*");
    world.set("SYNC_EXCLUDE_REPOS", "acme/secret");
    world.add_repo("acme/secret", SMALL).rename("acme/plans");
    world.repo.fill(SMALL);
    assert_eq!(world.tick(&["sync"]).await.rows, SMALL_ROWS);
}

#[tokio::test]
async fn a_repository_that_is_not_selected_gets_no_request() {
    let mut world = Capturing::start().await;
    world.set("SYNC_REPOS", "acme/*, acme/secret, acme/missing");
    world.set("SYNC_EXCLUDE_REPOS", "ACME/Secret");
    let others = [world.add_repo("acme/secret", SMALL), world.add_repo("other/tool", SMALL)];
    world.repo.fill(SMALL);

    let tick = world.tick_exiting(1, &["sync"]).await;
    tick.assert_says("acme/missing: capture failed");
    assert_eq!(tick.rows, SMALL_ROWS);
    for repo in others {
        assert_eq!(tick.asked(&repo.full_name()) + tick.asked(&format!("/repositories/{}/", repo.id)), 0);
    }
    for name in ["acme/secret", "other/tool", "acme/missing", "no-slash"] {
        let refused = world.tick_exiting(2, &["backfill", name]).await;
        refused.assert_says(name);
        assert_eq!(refused.rows, 0);
    }
}
