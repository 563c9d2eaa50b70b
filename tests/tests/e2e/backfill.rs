//! `github-sync backfill`, through the built binary.

use std::assert_matches;
use std::time::Duration;

use http::Method;
use testkit::github::{FixtureSize, Reason, refusals};
use testkit::harness::{World, eventually, eventually_async};
use testkit::{Fault, Gate, Rule, StandIn, Visibility};

/// A world whose repository has this many old issues, with three comments each.
pub async fn with_history(issues: usize) -> World {
    let world = World::start().await;
    world.repo.fill(FixtureSize { issues, issue_comments: 3 * issues, ..FixtureSize::default() });
    world
}

/// Every issue and comment has one copy, in the original's order, and GitHub was left alone.
#[track_caller]
pub fn assert_imported(world: &World) {
    let (originals, copies) = (world.repo.issues(), world.project.issues());
    let titles: Vec<_> = originals.iter().map(|issue| &issue.title).collect();
    assert_eq!(copies.iter().map(|issue| &issue.title).collect::<Vec<_>>(), titles);
    for (original, copy) in originals.iter().zip(&copies) {
        let written: Vec<_> =
            world.repo.issue(original.number).comments().into_iter().map(|it| it.body).collect();
        let copied = world.tracker.issue(&copy.id).comments();
        let copied: Vec<_> = copied.iter().filter_map(|it| Some(it.body.split_once("\n\n")?.1)).collect();
        assert_eq!(copied, written, "the comments of {}", original.title);
    }
    assert_eq!(world.github.traffic().counts().writes, 0);
}

fn tracker_titles(world: &World) -> Vec<String> {
    world.tracker.issues().into_iter().map(|issue| issue.title).collect()
}

fn requests_about_one_issue(world: &World) -> Vec<String> {
    let is_numbered = |path: &str| path.split_once("/issues/").is_some_and(|(_, rest)| rest != "comments");
    world
        .github
        .traffic()
        .log()
        .iter()
        .filter(|it| is_numbered(it.call.path()))
        .map(ToString::to_string)
        .collect()
}

/// Holds the answer to a write to the tracker, after letting some through.
fn hold_write(world: &World, path: &str, skip: usize) -> Gate {
    let gate = Gate::default();
    world.tracker.traffic().inject(Rule::on(Method::POST, path).skip(skip), Fault::HoldReply(gate.clone()));
    gate
}

#[tokio::test(flavor = "multi_thread")]
async fn an_import_keeps_order_authors_and_dates_and_leaves_pull_requests() {
    let world = World::start().await;
    world.clock.at("2019-03-04T05:06:07Z".parse().unwrap(), || {
        world.repo.by("grace").open("Gears slip", "Under load.").by("linus").comment("Seen it too.");
    });
    world.repo.fill(FixtureSize { issues: 120, pulls: 10, issue_comments: 240, pull_comments: 20 });
    // The listing goes by last update, and the copies by number.
    world.repo.issue(2).close(Reason::Completed);

    let said = world.ask(&["backfill"]).await.stdout;
    assert!(said.contains("to the tracker: 121 issues and 241 comments"), "{said}");
    assert_imported(&world);
    let copy = world.tracker.find("Gears slip").unwrap();
    assert_eq!(copy.get().metadata["poietic.github.author"], "grace");
    assert_eq!(copy.get().metadata["poietic.github.createdAt"], "2019-03-04T05:06:07Z");
    let comment = &copy.comments()[0].body;
    assert!(comment.starts_with("**[@linus]") && comment.contains("2019-03-04 05:06 UTC"), "{comment}");
    let requests = world.github.traffic().counts().requests;
    assert!(requests <= 15, "{requests} requests to GitHub");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_copies_nothing_again_even_with_an_empty_store() {
    let world = with_history(120).await;
    world.ask(&["backfill"]).await;
    for lose_the_store in [false, true] {
        if lose_the_store {
            world.delete_state();
        }
        world.reset_traffic();
        let output = world.ask(&["backfill"]).await;
        assert!(output.stdout.contains("writes: 0 to GitHub, 0 to the tracker"), "{}", output.stdout);
        assert_imported(&world);
        assert_eq!(requests_about_one_issue(&world), [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_import_resumes() {
    let world = with_history(120).await;
    let listing = Gate::default();
    let third_page = Rule::on(Method::GET, "issues/comments").skip(2);
    world.github.traffic().inject(third_page, Fault::HoldReply(listing.clone()));
    for stop in [None, Some(("/issues", 20)), Some(("/comments", 50))] {
        let gate = stop.map_or(listing.clone(), |(path, skip)| hold_write(&world, path, skip));
        let backfill = world.command(&["backfill"]).spawn();
        eventually("the moment to kill it", || gate.is_reached()).await;
        backfill.kill().await;
        gate.open();
    }
    world.ask(&["backfill"]).await;
    assert_imported(&world);
    let log = world.github.traffic().log();
    let from_the_start = log.iter().filter(|it| it.call.path().ends_with("issues/comments"));
    assert_eq!(from_the_start.filter(|it| it.call.param("since").is_none()).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn state_and_since_narrow_it() {
    let world = World::start().await;
    for (title, date, closed) in
        [("Old", "2019-01-01", false), ("Closed", "2021-01-01", true), ("Recent", "2021-01-01", false)]
    {
        world.clock.at(format!("{date}T00:00:00Z").parse().unwrap(), || {
            let issue = world.repo.open(title, "");
            issue.comment("A comment.");
            if closed {
                issue.close(Reason::Completed);
            }
        });
    }
    world.ask(&["backfill", "--state", "open", "--since", "2021-01-01"]).await;
    assert_eq!(tracker_titles(&world), ["Recent"]);
    world.ask(&["backfill", "--state", "OPEN"]).await;
    world.sync().await;
    assert_eq!(tracker_titles(&world), ["Recent", "Old"]);
    world.ask(&["backfill"]).await;
    assert_eq!((world.tracker.issue_count(), world.tracker.comments().len()), (3, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_foretells_the_import_and_changes_nothing() {
    let world = with_history(120).await;
    let foretold = world.ask(&["backfill", "--dry-run"]).await.stdout;
    assert!(foretold.contains("to the tracker: 120 issues and 360 comments"), "{foretold}");
    assert!(foretold.contains("time: about"), "{foretold}");
    assert_eq!((world.tracker.issue_count(), world.state_file().exists()), (0, false));

    world.reset_traffic();
    world.ask(&["backfill"]).await;
    let line = foretold.lines().find(|line| line.starts_with("requests:")).unwrap();
    let requests: Vec<usize> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert_eq!(requests[0], world.github.traffic().counts().requests);
    let made = world.tracker.traffic().counts().requests;
    assert!(requests[1].abs_diff(made) < made / 10, "{made} were made, after {line}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_counts_the_hours_that_the_creation_limit_costs() {
    let mut world = World::start().await;
    world.set("SYNC_CREATES_PER_HOUR", "4");
    world
        .clock
        .long_ago(|| (0..7).for_each(|n| _ = world.project.open(&format!("Old {n}"), "").comment("Yes.")));
    let foretold = world.ask(&["backfill", "--to-github", "--dry-run"]).await.stdout;
    assert!(foretold.contains("to GitHub: 7 issues and 7 comments"), "{foretold}");
    assert!(foretold.contains("time: about 3 hours"), "{foretold}");
    assert_eq!(world.github.traffic().counts().writes, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_or_malformed_repository_is_named_and_exits_2() {
    let mut world = with_history(1).await;
    for repos in ["acme/*", "acme/widget,acme/ghost"] {
        world.set("SYNC_REPOS", repos);
        for name in ["widget", "acme/widget/issues/x y", "other/widget", "acme/ghost"] {
            let output = world.command(&["backfill", name]).run().await.exits(2);
            assert!(output.stderr.contains(name), "{}", output.stderr);
        }
    }
    world.command(&["backfill", "--since", "yesterday"]).run().await.exits(2);
    assert_eq!(world.tracker.issue_count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repository_is_named_in_any_case_by_url_or_by_its_new_name() {
    let mut world = with_history(2).await;
    world.set("SYNC_REPOS", "acme/widget,acme/gadget");
    world.clock.long_ago(|| world.github.create_repo("acme/gadget", Visibility::Private).open("Other", ""));
    for name in ["ACME/Widget", "https://github.com/acme/widget/"] {
        world.ask(&["backfill", name]).await;
        assert_eq!(tracker_titles(&world), ["Issue 1", "Issue 2"]);
    }
    world.repo.rename("acme/gizmo");
    world.sync().await;
    world.ask(&["backfill", "acme/gizmo"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_repositorys_failure_stops_no_other() {
    let mut world = with_history(3).await;
    world.set("SYNC_REPOS", "acme/*");
    let broken = world.github.create_repo("acme/broken", Visibility::Private);
    let listing = Rule::on(Method::GET, &format!("/{}/issues", broken.id)).always();
    world.github.traffic().inject(listing, Fault::Answer(refusals::ip_allow_list()));
    let output = world.command(&["backfill"]).run().await.exits(1);
    assert!(output.stdout.contains("failed: listing acme/broken"), "{}", output.stdout);
    assert_imported(&world);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_says_which_rate_limit_it_waits_for_and_then_goes_on() {
    let world = with_history(3).await;
    let limit = Fault::Answer(refusals::secondary_limit(403, Some(1)));
    world.github.traffic().inject(Rule::on(Method::GET, "issues/comments").always(), limit);
    let backfill = world.command(&["backfill"]).spawn();
    let is_told = |line: &str| line.starts_with("listing: ") && line.contains("secondary rate limit");
    eventually("a plain line about the wait", || backfill.stderr().lines().any(is_told)).await;
    world.github.traffic().heal();
    assert!(!backfill.wait().await.success().stderr.contains('\x1b'));
    assert_imported(&world);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_takes_the_job_over_and_puts_live_changes_first() {
    let world = with_history(60).await;
    let service = world.run().await;
    let gate = hold_write(&world, "/issues", 5);
    let backfill = world.command(&["backfill"]).spawn();
    backfill.wait_for_log("the running service has the job").await;
    eventually("the sixth copy", || gate.is_reached()).await;
    backfill.kill().await;
    let left = async || world.ask(&["status"]).await.stdout.contains("55 issues left");
    eventually_async("five issues to be done", left).await;
    let again = world.command(&["backfill"]).spawn();
    again.wait_for_log("55 issues left").await;
    again.kill().await;

    world.project.open("Live in the tracker", "");
    eventually("the live change, with the import stalled", || world.repo.find("Live in the tracker")).await;
    world.tracker.traffic().set_latency(Duration::from_millis(30));
    let live = world.repo.open("Live on GitHub", "");
    gate.open();
    eventually("the other live change", || world.tracker.copy_of(&live)).await;
    world.tracker.traffic().set_latency(Duration::ZERO);
    eventually("the whole import", || world.tracker.comments().len() == 180).await;
    assert_eq!(world.tracker.issue_count(), 62);
    service.terminate().await.success();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_echoes_of_an_import_by_the_service_cost_no_request() {
    let world = with_history(120).await;
    let service = world.run().await;
    world.ask(&["backfill"]).await;
    world.sync().await;
    service.terminate().await.success();
    assert_imported(&world);
    assert_eq!(requests_about_one_issue(&world), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_finishes_the_job_of_a_service_that_dies() {
    let world = with_history(30).await;
    let service = world.run().await;
    let gate = hold_write(&world, "/issues", 5);
    let backfill = world.command(&["backfill"]).spawn();
    eventually("the sixth copy", || gate.is_reached()).await;
    service.kill().await;
    backfill.wait().await.success();
    assert_imported(&world);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_import_leaves_the_trackers_changes_to_a_sync_that_waits_beside_it() {
    let world = with_history(10).await;
    world.sync().await;
    world.project.open("New in the tracker", "");
    let gate = hold_write(&world, "/issues", 5);
    let backfill = world.command(&["backfill"]).spawn();
    eventually("the sixth copy", || gate.is_reached()).await;
    let sync = world.command(&["sync"]).spawn();
    sync.wait_for_log("has the job").await;
    assert_eq!(world.github.traffic().counts().writes, 0);
    gate.open();
    assert!(backfill.wait().await.success().stdout.contains("writes: 0 to GitHub"));
    sync.wait().await.success();
    assert!(world.repo.find("New in the tracker").is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_obeys_the_privacy_rule() {
    let mut world = World::start().await;
    world.repo.set_visibility(Visibility::Public);
    world.clock.long_ago(|| {
        let issue = world.project.open("Roadmap", "");
        issue.comment("For everyone.");
        issue.comment("[internal] Not for everyone.");
        world.project.open("On hold", "").add_label("no-sync");
    });
    world.ask(&["backfill", "--to-github"]).await;
    world.set("SYNC_PUBLISH", "acme/widget");
    world.ask(&["backfill"]).await;
    world.sync().await;
    assert_eq!(world.github.traffic().counts().writes, 0);

    for _ in 0..2 {
        world.ask(&["backfill", "--to-github"]).await;
        assert_eq!(world.repo.issues().iter().map(|issue| &issue.title).collect::<Vec<_>>(), ["Roadmap"]);
        let comments = world.repo.comments();
        assert_matches!(&comments[..], [only] if only.body.contains("For everyone."));
        world.delete_state();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_waits_at_the_creation_limit_across_a_restart() {
    let mut world = World::start().await;
    world.set("SYNC_CREATES_PER_HOUR", "3");
    world.clock.long_ago(|| (1..=6).for_each(|n| _ = world.project.open(&format!("Old {n}"), "")));
    for _ in 0..2 {
        let backfill = world.command(&["backfill", "--to-github"]).spawn();
        backfill.wait_for_log("; waiting until").await;
        eventually("the hour's creates", || world.repo.issues().len() >= 3).await;
        let output = backfill.terminate().await.exits(1);
        assert!(output.stderr.contains("SYNC_CREATES_PER_HOUR allows 3"), "{}", output.stderr);
        assert_eq!(world.repo.issues().len(), 3);
    }
    world.set("SYNC_CREATES_PER_HOUR", "0");
    world.ask(&["backfill", "--to-github"]).await;
    let titles: Vec<_> = world.repo.issues().into_iter().map(|issue| issue.title).collect();
    assert_eq!(titles, tracker_titles(&world));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_by_the_service_leaves_some_creates_for_live_changes() {
    let mut world = World::start().await;
    world.set("SYNC_CREATES_PER_HOUR", "10");
    world.clock.long_ago(|| (1..=12).for_each(|n| _ = world.project.open(&format!("Old {n}"), "")));
    let _service = world.run().await;
    let backfill = world.command(&["backfill", "--to-github"]).spawn();
    backfill.wait_for_log("kept for live changes").await;
    world.project.open("Live", "");
    eventually("the live issue", || world.repo.find("Live")).await;
    assert_eq!(world.repo.issues().len(), 10);
}

#[tokio::test]
async fn an_export_that_could_not_sign_in_is_not_left_for_the_next_command() {
    let world = World::start().await;
    world.clock.long_ago(|| world.project.open("Older in the tracker", ""));
    let refused = world.command(&["backfill", "--to-github"]).env("GITHUB_TOKEN", "refused").run().await;
    assert_eq!(refused.exits(1).stderr.matches("signing in to GitHub").count(), 1);
    world.sync().await;
    assert!(world.repo.issues().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_export_copies_no_more_until_it_is_asked_for_again() {
    for sync_first in [false, true] {
        let mut world = World::start().await;
        world.set("SYNC_CREATES_PER_HOUR", "2");
        world.clock.long_ago(|| (1..=6).for_each(|n| _ = world.project.open(&format!("Old {n}"), "")));
        if sync_first {
            world.sync().await;
        }
        let backfill = world.command(&["backfill", "--to-github"]).spawn();
        backfill.wait_for_log("; waiting until").await;
        assert!(world.ask(&["backfill", "--cancel"]).await.stdout.starts_with("cancelled"));
        assert!(backfill.wait().await.exits(1).stderr.contains("the backfill was cancelled"));

        world.set("SYNC_CREATES_PER_HOUR", "0");
        world.project.open("New", "");
        world.sync().await;
        let titles: Vec<_> = world.repo.issues().into_iter().map(|issue| issue.title).collect();
        assert_eq!(titles, ["Old 1", "Old 2", "New"]);
        assert!(world.ask(&["backfill", "--cancel"]).await.stdout.starts_with("no backfill"));
        world.ask(&["backfill", "--to-github"]).await;
        assert_eq!(world.repo.issues().len(), 7);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backfill_cancelled_while_the_service_lists_copies_nothing() {
    let world = with_history(120).await;
    world.sync().await;
    let (_service, gate) = (world.run().await, Gate::default());
    let hold = Fault::HoldReply(gate.clone());
    world.github.traffic().inject(Rule::on(Method::GET, "issues/comments").always(), hold);
    let backfill = world.command(&["backfill"]).spawn();
    backfill.wait_for_log("listing: ").await;
    world.ask(&["backfill", "--cancel"]).await;
    backfill.wait().await.exits(1);
    gate.open();
    world.sync().await;
    assert_eq!(world.tracker.issue_count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_poll_that_repeats_old_rows_leaves_a_backfill_in_order() {
    let world = World::start().await;
    // Old, and yet within a poll's overlap, which then has too many pages for a tag.
    for n in 1..=150 {
        let time = world.clock.now() - Duration::from_secs(200 - n);
        world.clock.at(time, || world.repo.open(&format!("Old {n}"), "").comment("A comment."));
    }
    world.sync().await;
    let (github, listing, poll) = (world.github.traffic(), Gate::default(), Gate::default());
    let issues = |polled| {
        Rule::when(move |call| call.target.contains("/issues?") && call.target.contains("since=") == polled)
    };
    github.inject(issues(false), Fault::HoldRequest(listing.clone()));
    github.inject(issues(true), Fault::HoldRequest(poll.clone()));
    let backfill = world.command(&["backfill"]).spawn();
    eventually("the comments to be listed", || listing.is_reached() && poll.is_reached()).await;
    github.reset();
    poll.open();
    eventually("the poll's first page", || !github.log().is_empty()).await;
    listing.open();
    backfill.wait().await.success();
    assert_imported(&world);
}
