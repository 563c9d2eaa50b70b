use testkit::harness::{World, eventually_async};
use testkit::{Fault, Rule, StandIn};

use super::{says, world_with_a_pair};

#[tokio::test(flavor = "multi_thread")]
async fn it_shows_values_snapshots_actions_and_the_next_writes_and_sends_none() {
    let (world, issue, copy) = world_with_a_pair().await;
    copy.retitle("Gears slip badly");
    copy.comment("[internal] A customer asked.");
    world.sync().await;
    issue.add_label("bug");
    copy.set_body("Under any load.");

    world.reset_traffic();
    // Just after a write of its own, the sync would first wait for GitHub to settle.
    let settled =
        async || Some(world.ask(&["explain", "WID-1"]).await.stdout).filter(|it| !it.contains("wait until"));
    let explained =
        eventually_async("GitHub to settle", settled).await.replace(&world.tracker.url(), "https://tracker");
    let volatile = |word: &str| word.ends_with('Z') || word.starts_with("cmt_");
    let words: Vec<&str> = explained.split(' ').map(|word| if volatile(word) { "…" } else { word }).collect();
    insta::assert_snapshot!(words.join(" "));
    assert!(world.writes().iter().all(|write| write.contains("/token")), "{:?}", world.writes());

    world.sync().await;
    says(&world.ask(&["explain", "WID-1"]).await, &["nothing to write"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reference_works_in_any_case_or_as_a_pasted_address() {
    let (world, issue, _) = world_with_a_pair().await;
    let (comment, page) =
        (format!("{}#issuecomment-5", issue.url()), format!("{}/i/wid-1/", world.tracker.url()));
    for reference in ["ACME/Widget#1", " wid-1\n", &comment, &page] {
        says(&world.ask(&["explain", reference]).await, &["acme/widget#1 is linked to WID-1"]);
    }
    for foreign in ["https://gitlab.example/acme/widget/issues/1", "https://other.example/i/WID-1"] {
        assert!(world.command(&["unlink", foreign]).run().await.exits(2).stderr.contains("is neither"));
    }
    says(&world.ask(&["explain", "acme/other#1"]).await, &["SYNC_REPOS does not name"]);
    says(&world.ask(&["explain", "acme/widget#99"]).await, &["it cannot be found"]);
    assert!(world.command(&["explain", "WID-99"]).run().await.exits(1).stderr.contains("cannot find WID-99"));
    assert!(world.command(&["explain", "12"]).run().await.exits(2).stderr.contains("owner/repo#12"));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_gives_the_reason_that_an_issue_stays_in_the_tracker() {
    let mut world = World::start().await;
    world.sync().await;
    world.project.open("Held", "").add_label("no-sync");
    world.sync().await;
    says(&world.ask(&["explain", "WID-1"]).await, &["is not linked: it has the hold label"]);

    world.set("SYNC_DIRECTION", "to-tracker");
    world.project.open("Inbound only", "");
    says(&world.ask(&["explain", "WID-2"]).await, &["leave it alone: SYNC_DIRECTION"]);
    world.sync().await;
    says(
        &world.ask(&["status"]).await,
        &["1 left alone: SYNC_DIRECTION", "1 left alone: it has the hold label"],
    );
    assert!(world.repo.issues().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn control_characters_do_not_reach_the_terminal() {
    let (world, issue, _) = world_with_a_pair().await;
    issue.retitle("Gears\u{1b}]0;owned\u{7}\u{9b}2J\u{202e}");
    issue.set_body("One\r\nNext reconcile:\u{8}");
    issue.add_label("\u{1b}[31mred");
    for args in [&["explain", "WID-1"][..], &["sync", "--dry-run"], &["sync"], &["explain", "WID-1"]] {
        let output = world.ask(args).await.stdout;
        assert!(!output.contains(|it: char| it.is_control() && it != '\n' || it == '\u{202e}'), "{output:?}");
        assert!(output.matches("\nNext reconcile:").count() <= 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_state_file_knows_is_shown_while_a_side_is_down() {
    let (world, ..) = world_with_a_pair().await;
    world.tracker.traffic().inject(Rule::any().always(), Fault::Fail(503));
    let output = world.command(&["explain", "WID-1"]).run().await.exits(1);
    says(&output, &["is linked to WID-1", "\"Gears slip\"", "it would fail", "503"]);
    assert_eq!(output.stdout.matches("unread").count(), 5, "only the tracker's five fields");
}
