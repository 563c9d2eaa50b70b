//! Edits on both sides, and values that a side will not take.

use std::time::Duration;

use http::Method;
use serde_json::json;
use testkit::github::{Reason, refusals};
use testkit::harness::{World, eventually};
use testkit::tracker::Category;
use testkit::{Fault, Gate, Rule, StandIn};

use super::{NONE, Scenes, notes, started, started_with, unmarked};

const A_WHILE: Duration = Duration::from_secs(3);

#[tokio::test]
async fn edits_of_different_fields_lines_and_labels_all_stand() {
    let world = started().await;
    let issue = world.repo.open_labelled("Gears slip", "one\n\ntwo\n\nthree", &["a", "b"]);
    world.sync().await;
    let copy = world.tracker.copy_of(&issue).unwrap();
    issue.retitle("Gears grind");
    issue.set_body("ONE\n\ntwo\n\nthree");
    issue.remove_label("a");
    issue.add_label("c");
    copy.set_status("Done");
    copy.set_body("one\n\ntwo\n\nTHREE");
    copy.remove_label("b");
    copy.add_label("d");
    world.sync().await;

    let (github, tracker) = (issue.get(), copy.get());
    assert_eq!([unmarked(&github.body), &tracker.description], ["ONE\n\ntwo\n\nTHREE"; 2]);
    assert_eq!([github.label_names(), tracker.label_names()], [["c", "d"]; 2]);
    assert_eq!((&*tracker.title, github.reason), ("Gears grind", Some(Reason::Completed)));
    assert_eq!(notes(&copy), NONE);
    world.assert_settled().await;
}

#[tokio::test]
async fn in_a_conflict_the_later_edit_wins_and_the_other_goes_into_a_note() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "Body").await;
    issue.retitle("Earlier on GitHub");
    world.clock.advance(A_WHILE);
    copy.retitle("Later in the tracker");
    world.sync().await;
    assert_eq!([issue.get().title, copy.get().title], ["Later in the tracker"; 2]);

    copy.set_body("Earlier in the tracker");
    world.clock.advance(A_WHILE);
    issue.set_body("Later on GitHub");
    world.sync().await;
    assert_eq!([issue.get().body, copy.get().description], ["Later on GitHub"; 2]);

    let [title, body] = &notes(&copy)[..] else { panic!("{:?}", notes(&copy)) };
    assert!(title.contains("Earlier on GitHub") && body.contains("Earlier in the tracker"));
    assert_eq!(issue.comments(), []);
    world.assert_settled().await;
}

#[tokio::test]
async fn the_same_edit_on_both_sides_needs_no_write() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "Body").await;
    issue.retitle("Same");
    copy.retitle("Same");
    issue.close(Reason::Completed);
    copy.set_status("Done");
    world.assert_settled().await;
}

#[tokio::test]
async fn a_tracker_edit_made_just_before_our_write_is_not_lost() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "one\n\ntwo\n\nthree").await;
    issue.set_body("ONE\n\ntwo\n\nthree");
    let racer = copy.clone();
    world
        .tracker
        .traffic()
        .inject(Rule::write(), Fault::before(move || racer.set_body("one\n\ntwo\n\nTHREE")));
    world.sync().await;
    assert_eq!([unmarked(&issue.get().body), &copy.get().description], ["ONE\n\ntwo\n\nTHREE"; 2]);
}

#[tokio::test]
async fn a_github_edit_that_our_write_ran_over_goes_into_a_note() {
    let mut world = started().await;
    let (issue, copy) = world.github_pair("Title", "").await;
    let bridge = world.add_bridge().await;
    let _service = world.follow(&bridge).await;
    let racer = issue.clone();
    world.github.traffic().inject(Rule::write(), Fault::before(move || racer.retitle("In the gap")));
    copy.retitle("From the tracker");
    let note = eventually("the note", || notes(&copy).pop()).await;
    assert!(note.contains("In the gap"), "{note}");
    world.quiet(&bridge).await;
    assert_eq!([issue.get().title, copy.get().title], ["From the tracker"; 2]);
}

#[tokio::test]
async fn a_stale_read_does_not_undo_an_edit() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Old", "").await;
    world.clock.advance(Duration::from_secs(10));
    copy.retitle("New");
    world.sync().await;
    let reads = Rule::when(|call| call.method == Method::GET && call.path().contains("/issues"));
    world.github.traffic().inject(reads.times(4), Fault::Stale(Duration::from_secs(8)));
    copy.comment("Look again.");
    world.ask(&["sync", "--full"]).await;
    assert_eq!([issue.get().title, copy.get().title], ["New"; 2]);
    assert_eq!((notes(&copy).len(), issue.comments().len()), (0, 1));
}

#[tokio::test]
async fn a_refused_value_stays_put_until_it_changes_and_the_rest_crosses() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "Body").await;
    let refusal = Fault::Answer(refusals::invalid("Issue", "title", "custom", "title is not allowed"));
    world.github.traffic().inject(Rule::when(|call| call.json()["title"] == "Refused").always(), refusal);
    copy.patch(json!({ "title": "Refused", "description": "Accepted" }));
    let output = world.command(&["sync"]).run().await;
    assert!(output.stderr.contains("title is not allowed"), "{}", output.stderr);
    assert_eq!((&*issue.get().title, unmarked(&issue.get().body)), ("Title", "Accepted"));
    assert_eq!(copy.get().title, "Refused");
    world.assert_settled().await;

    copy.retitle("Allowed");
    world.sync().await;
    assert_eq!(issue.get().title, "Allowed");
}

#[tokio::test]
async fn a_label_that_github_will_not_take_is_not_taken_off_the_tracker() {
    let world = started().await;
    let (issue, copy) = world.github_pair("Title", "").await;
    let refusal = Fault::Answer(refusals::invalid("Label", "name", "invalid", "name is invalid"));
    let names_it = Rule::when(|call| String::from_utf8_lossy(&call.body).contains("refused"));
    world.github.traffic().inject(names_it.always(), refusal);
    copy.add_label("refused");
    copy.add_label("accepted");
    world.command(&["sync"]).run().await;
    assert_eq!(issue.get().label_names(), ["accepted"]);
    world.assert_settled().await;
    assert_eq!(copy.get().label_names(), ["accepted", "refused"]);
}

#[tokio::test]
async fn a_status_that_already_fits_is_kept() {
    let world = World::start().await;
    world.project.create_status("Shipped", Category::Completed);
    world.sync().await;
    let (issue, copy) = world.github_pair("Title", "").await;
    copy.set_status("In Review");
    issue.retitle("Retitled");
    world.sync().await;
    assert_eq!((&*copy.get().status.name, issue.get().is_open()), ("In Review", true));

    issue.close(Reason::Completed);
    world.sync().await;
    assert_eq!(copy.get().status.name, "Done");
    copy.set_status("Shipped");
    world.assert_settled().await;

    issue.close(Reason::Duplicate);
    world.sync().await;
    assert_eq!(copy.get().status.name, "Canceled");
    world.assert_settled().await;
}

#[tokio::test]
async fn what_the_sync_does_not_carry_survives() {
    let world = started().await;
    let original =
        world.project.open_with(json!({ "title": "Title", "priority": 2, "metadata": { "crm": 7 } }));
    world.sync().await;
    let copy = world.repo.issue(1);
    copy.set_milestone(Some(3));
    copy.set_body("Edited on GitHub");
    original.retitle("Edited in the tracker");
    world.sync().await;
    assert_eq!((copy.get().milestone, &*copy.get().title), (Some(3), "Edited in the tracker"));
    assert_eq!((&original.get().metadata["crm"], original.get().priority), (&json!(7), 2));
}

#[tokio::test]
async fn label_renames_and_status_edits_cross_although_they_raise_no_issue_event() {
    let world = started().await;
    let issue = world.repo.open_labelled("Title", "", &["bug", "old"]);
    world.sync().await;
    let copy = world.tracker.copy_of(&issue).unwrap();
    copy.set_status("In Review");
    // Past the overlap, so that no poll lists the issue again.
    world.clock.advance(Duration::from_secs(3600));
    world.github_pair("Later", "").await;

    world.repo.rename_label("bug", "defect");
    world.repo.delete_label("old");
    world.sync().await;
    assert_eq!(copy.get().label_names(), ["defect"]);
    world.project.rename_label("defect", "fault");
    world.project.edit_status("In Review", "Accepted", Category::Completed);
    world.sync().await;
    assert_eq!(issue.get().label_names(), ["fault"]);
    assert_eq!(issue.get().reason, Some(Reason::Completed));
    world.assert_settled().await;
}

#[tokio::test]
async fn an_undo_that_is_heard_before_the_write_is_answered_still_crosses() {
    let world = started_with(&[("SYNC_POLL_INTERVAL", "20ms")]).await;
    let (issue, copy) = world.github_pair("First", "").await;
    let (_service, gate) = (world.run().await, Gate::default());
    let (tracker, patch) = (world.tracker.traffic(), Rule::when(|call| call.method == Method::PATCH));
    // The log must show the write and its undoing in one page, so its reads wait for both.
    let log = Gate::default();
    tracker.inject(Rule::on(Method::GET, "/events").always(), Fault::HoldRequest(log.clone()));
    eventually("a read of the log", || log.is_reached()).await;
    tracker.inject(patch, Fault::HoldReply(gate.clone()));
    issue.retitle("Second");
    eventually("the write", || gate.is_reached()).await;
    copy.retitle("First");
    tracker.reset();
    log.open();
    eventually("the undo to be heard", || tracker.log().len() > 3).await;
    gate.open();
    eventually("the undo to cross", || issue.get().title == "First").await;
}

#[tokio::test]
async fn a_comment_that_is_changed_back_while_its_edit_is_copied_ends_as_it_began() {
    let world = started_with(&[("SYNC_POLL_INTERVAL", "20ms")]).await;
    let (issue, copy) = world.github_pair("Title", "").await;
    let comment = copy.comment("First.");
    world.sync().await;
    let (_service, gate) = (world.run().await, Gate::default());
    world.github.traffic().inject(Rule::write(), Fault::HoldReply(gate.clone()));
    comment.edit("Second.");
    eventually("the write", || gate.is_reached()).await;
    comment.edit("First.");
    world.reset_traffic();
    eventually("the undo to be heard", || world.tracker.traffic().log().len() > 3).await;
    gate.open();
    eventually("the undo to cross", || issue.comments()[0].body.contains("First.")).await;
}
