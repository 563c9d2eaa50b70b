//! Lost and restored stores, crashes, and what an earlier sync left behind.

use std::fs;
use std::time::Duration;

use http::Method;
use serde_json::json;
use testkit::harness::{World, eventually};
use testkit::{Fault, Gate, Rule, StandIn, github, tracker};

use super::{NONE, Scenes, assert_says, notes, started, unmarked};

/// An issue from each side, each with a comment from each side.
async fn populate(world: &World) -> [(github::IssueRef, tracker::IssueRef); 2] {
    let pairs = [
        world.github_pair("From GitHub", "See @mona.").await,
        world.tracker_pair("From the tracker", "See #9.").await,
    ];
    for (github, tracker) in &pairs {
        github.comment("From GitHub.");
        tracker.comment("From the tracker.");
    }
    world.sync().await;
    pairs
}

/// The issues and the comments on GitHub, then in the tracker.
fn census(world: &World) -> [usize; 4] {
    let (repo, tracker) = (&world.repo, &world.tracker);
    [repo.issues().len(), repo.comments().len(), tracker.issue_count(), tracker.comments().len()]
}

#[tokio::test]
async fn an_empty_store_is_rebuilt_with_no_write_and_comments_stay_linked() {
    let mut world = started().await;
    let [(github, tracker), _] = populate(&world).await;
    world.delete_state();
    world.assert_settled().await;

    world.repo.comment(github.comments()[0].id).edit("Edited on GitHub.");
    world.tracker.comment(&tracker.comments()[0].id).edit("Edited in the tracker.");
    assert_eq!(world.writes_of(&["sync"]).await.len(), 2);
    assert_eq!(census(&world), [2, 4, 2, 4]);

    // Changing the account disowns nothing.
    world.use_app(&["acme"]);
    world.assert_settled().await;
    world.delete_state();
    world.assert_settled().await;
}

#[tokio::test]
async fn a_rebuild_notes_what_it_overwrites_unites_labels_and_exports_nothing_older() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "").await;
    world.delete_state();
    copy.retitle("Earlier");
    copy.add_label("a");
    copy.comment("Perhaps held.");
    world.project.open("Perhaps held", "");
    world.clock.advance(Duration::from_secs(3));
    issue.retitle("Later");
    issue.add_label("b");
    world.sync().await;
    assert_eq!(copy.get().title, "Later");
    assert!(notes(&copy)[0].contains("Earlier"));
    assert_eq!([issue.get().label_names(), copy.get().label_names()], [["a", "b"]; 2]);
    assert_eq!(census(&world)[..2], [1, 0]);
}

#[tokio::test]
async fn an_old_backup_of_the_store_doubles_nothing() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Old", "").await;
    let backup = fs::read(world.state_file()).unwrap();
    populate(&world).await;
    issue.retitle("New");
    copy.comment("Since the backup.");
    world.sync().await;
    world.delete_state();
    fs::write(world.state_file(), backup).unwrap();
    world.assert_settled().await;
}

#[tokio::test]
async fn a_restored_tracker_gets_back_what_github_has() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Old", "").await;
    let backup = world.tracker.backup();
    world.clock.advance(Duration::from_secs(3));
    issue.retitle("New");
    issue.comment("Since the backup.");
    populate(&world).await;
    world.tracker.restore(&backup);
    world.sync().await;
    assert_eq!([issue.get().title, copy.get().title], ["New"; 2]);
    assert!(copy.comments().iter().any(|it| it.body.ends_with("Since the backup.")));
    assert_eq!(census(&world)[..3], [3, 5, 3]);
    assert!(world.repo.issues().iter().all(|it| it.is_open()));
    world.assert_settled().await;
}

#[tokio::test]
async fn a_restored_bridge_leads_to_a_sweep() {
    let mut world = started().await;
    let (issue, copy) = world.github_pair("Old", "").await;
    let mut bridge = world.add_bridge().await;
    let _service = world.follow(&bridge).await;
    let backup = world.dir().join("bridge.db");
    bridge.ask(&["backup", &backup.to_string_lossy()]).await;
    issue.retitle("New");
    world.quiet(&bridge).await;

    bridge.terminate().await.success();
    issue.delete();
    eventually("the lost webhook", || world.github.webhooks().is_idle()).await;
    let files = fs::read_dir(bridge.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    let database = files.into_iter().find(|path| path.extension().is_some_and(|it| it == "db")).unwrap();
    fs::copy(backup, database).unwrap();
    bridge.restart().await;
    eventually("the deletion", || copy.get().deleted_at.is_some()).await;
}

#[tokio::test]
async fn what_the_typescript_sync_left_is_adopted_with_no_write() {
    let world = World::start().await;
    let (agent, bot) = (world.project.by(tracker::AGENT), world.repo.by(github::LOGIN));
    let url = |issue: &github::IssueRef| json!({ "poietic.github.url": issue.url() });
    let (pairs, theirs, ours) = world.clock.long_ago(|| {
        let imported = world.repo.open_labelled("From GitHub", "Ask @mona\r\nabout #2.\r\n", &["bug"]);
        let copy = agent.open_with(json!({
            "title": "From GitHub", "description": "Ask @mona\nabout #2.", "labels": ["Bug"],
            "repo": "acme/widget", "metadata": url(&imported),
        }));
        let original = world.project.open("From the tracker", "Ask @ada about WID-1 and #9.");
        let body = format!("Ask @ada about WID-1 and #9.\n\n<!-- poietic-issues:{} -->", original.id);
        let exported = bot.open("From the tracker", &body);
        original.by(tracker::AGENT).patch(json!({ "metadata": url(&exported) }));
        exported.close(github::Reason::NotPlanned);
        original.trash();

        let theirs = imported.comment("Thanks, @mona.\r\nSee #2.");
        copy.comment(&format!(
            "**[@octocat](https://github.com/octocat)** [on GitHub]({}#issuecomment-{}):\n\nThanks, @mona.\nSee #2.",
            imported.url(),
            theirs.id
        ));
        let ours = copy.by(tracker::PERSON).comment("Ask @grace about WID-2.\n");
        imported.by(github::LOGIN).comment(&format!(
            "**Ada** (@ada) [in Poietic Issues]({}/i/WID-1):\n\nAsk @grace about WID-2.\n\n\
             <!-- poietic-issues:comment:{} -->",
            world.tracker.url(),
            ours.id
        ));
        ((imported, copy.by(tracker::PERSON)), theirs, ours)
    });
    world.assert_settled().await;

    let (issue, copy) = pairs;
    copy.set_body("Edited.");
    theirs.edit("Edited on GitHub.");
    ours.delete();
    assert_eq!(world.writes_of(&["sync"]).await.len(), 3);
    assert_eq!((unmarked(&issue.get().body), census(&world)), ("Edited.", [2, 1, 2, 1]));
}

#[tokio::test]
async fn metadata_that_two_issues_share_or_that_leaves_the_project_links_nothing() {
    let world = World::start().await;
    let issue = world.clock.long_ago(|| world.repo.open("On GitHub", ""));
    let elsewhere =
        world.github.create_repo("acme/other", testkit::Visibility::Private).open("Elsewhere", "");
    for (title, url) in [("One", issue.url()), ("Two", issue.url()), ("Three", elsewhere.url())] {
        let fields = json!({ "title": title, "metadata": { "poietic.github.url": url } });
        world.clock.long_ago(|| world.project.open_with(fields));
    }
    assert_says(&world.fails(&["sync"]).await, "both claim acme/widget#1");
    assert_eq!(world.writes(), NONE);
}

#[tokio::test]
async fn a_state_file_that_is_not_ours_is_refused_untouched_with_advice() {
    let world = World::start().await;
    let db = rusqlite::Connection::open(world.state_file()).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL; CREATE TABLE issue_links (repo TEXT); CREATE TABLE cursors (name TEXT)",
    )
    .unwrap();
    drop(db);
    for bytes in [fs::read(world.state_file()).unwrap(), b"Somebody's notes.".to_vec()] {
        fs::write(world.state_file(), &bytes).unwrap();
        for command in [&["run"][..], &["sync"], &["sync", "--dry-run"]] {
            assert_says(&world.fails(command).await, "SYNC_STATE_FILE");
            assert!(fs::read(world.state_file()).unwrap() == bytes);
        }
    }
}

#[tokio::test]
async fn a_lost_reply_to_any_write_doubles_nothing() {
    let world = started().await;
    world.repo.open("From GitHub", "").comment("From GitHub.");
    world.project.open("From the tracker", "").comment("From the tracker.");
    for traffic in [world.github.traffic(), world.tracker.traffic()] {
        traffic.inject(Rule::on(Method::POST, "/issues"), Fault::LostReply);
        traffic.inject(Rule::on(Method::POST, "/comments"), Fault::FailAfter(502));
        traffic.inject(Rule::when(|call| call.method == Method::PATCH), Fault::LostReply);
    }
    world.sync().await;
    assert_eq!(census(&world), [2; 4]);
    world.assert_settled().await;
}

#[tokio::test]
async fn a_crash_in_the_middle_of_a_create_doubles_nothing() {
    let world = started().await;
    world.repo.open("From GitHub", "").comment("From GitHub.");
    world.project.open("From the tracker", "").comment("From the tracker.");
    for path in ["/issues", "/comments"] {
        let gates = [world.github.traffic(), world.tracker.traffic()].map(|traffic| {
            let gate = Gate::default();
            traffic.inject(Rule::on(Method::POST, path), Fault::HoldReply(gate.clone()));
            gate
        });
        let process = world.command(&["sync"]).spawn();
        eventually("both creates", || gates.iter().all(Gate::is_reached)).await;
        process.kill().await;
    }
    world.sync().await;
    assert_eq!(census(&world), [2; 4]);
    world.assert_settled().await;
}

#[tokio::test]
async fn a_webhook_that_beats_the_answer_to_its_create_doubles_nothing() {
    let mut world = started().await;
    let bridge = world.add_bridge().await;
    let _service = world.follow(&bridge).await;
    let gate = Gate::default();
    world.github.traffic().inject(Rule::on(Method::POST, "/issues"), Fault::HoldReply(gate.clone()));
    world.project.open("From the tracker", "");
    eventually("the create", || gate.is_reached()).await;
    // Webhooks are taken in order, so the echo has been heard once a later one has had its effect.
    let later = world.repo.open("Later", "");
    eventually("the later issue", || world.tracker.copy_of(&later)).await;
    gate.open();
    world.quiet(&bridge).await;
    assert_eq!(census(&world), [2, 0, 2, 0]);
}

#[tokio::test]
async fn neither_a_poll_nor_a_restart_cuts_a_rebuilds_wait_short() {
    let mut world = started().await;
    populate(&world).await;
    world.delete_state();
    world.set("SYNC_SETTLE", "1h");
    world.set("SYNC_POLL_INTERVAL", "20ms");
    let service = world.run().await;
    service.wait_for_log("an earlier sync made copies here").await;
    world.reset_traffic();
    world.repo.open("Opened during the wait", "");
    eventually("many polls", || world.github.traffic().log().len() > 60).await;
    service.terminate().await.success();
    assert_eq!(world.writes(), NONE);
    world.command(&["run"]).spawn().wait_for_log("its writes get SYNC_SETTLE to show").await;
}
