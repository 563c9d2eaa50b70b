//! What crosses, and what stays.

use std::assert_matches;

use testkit::github::Reason;
use testkit::harness::World;
use testkit::{StandIn, Visibility};

use super::{Edit, Project, assert_settled, next_second, writes};

super::on_both_trackers!(
    every_field_crosses_from_github,
    every_field_crosses_to_github,
    comments_follow_their_originals,
    edits_on_both_sides_merge_or_leave_a_note,
    a_renamed_label_is_renamed_on_github,
    mentions_and_references_cross_harmlessly_and_come_back_unchanged,
    private_content_stays_off_a_public_side,
    a_comment_made_under_a_hold_stays_in,
    a_backfill_imports_in_order_after_a_dry_run_that_writes_nothing,
);

async fn every_field_crosses_from_github((mut world, project): (World, impl Project)) {
    world.set("SYNC_USERS", "ada-gh=ada");
    world.sync().await;
    let issue = world.repo.open_labelled("Gears slip", "Under load.", &["bug", "area/gears"]);
    issue.assign("ada-gh");
    world.sync().await;
    let copy = project.issue(1);
    assert_eq!((copy.title.as_str(), copy.open), ("Gears slip", true));
    assert!(copy.body.starts_with("Under load."), "{copy:?}");
    assert_eq!(copy.labels, ["area/gears", "bug"]);
    assert_eq!(copy.assignees, ["ada"]);

    issue.retitle("Gears grind");
    issue.set_body("When cold.");
    issue.remove_label("bug");
    issue.add_label("wontfix");
    issue.unassign("ada-gh");
    issue.close(Reason::NotPlanned);
    world.sync().await;
    let copy = project.issue(1);
    assert_eq!((copy.title.as_str(), copy.open), ("Gears grind", false));
    assert!(copy.body.starts_with("When cold."), "{copy:?}");
    assert_eq!(copy.labels, ["area/gears", "wontfix"]);
    assert_eq!(copy.assignees, [""; 0]);
    assert_eq!(writes(world.github.traffic()), [""; 0]);

    project.edit(1, Edit::Title("Gears grind when cold"));
    world.sync().await;
    let original = issue.get();
    assert_eq!(
        (original.title.as_str(), original.reason),
        ("Gears grind when cold", Some(Reason::NotPlanned))
    );
    assert_settled(&world, &project).await;
}

async fn every_field_crosses_to_github((mut world, project): (World, impl Project)) {
    world.set("SYNC_USERS", "ada-gh=ada");
    world.repo.add_collaborator("ada-gh");
    world.sync().await;
    let number = project.open("Gears slip", "Under load.");
    project.edit(number, Edit::Label("bug", true));
    world.sync().await;
    let copy = world.repo.issue(1);
    assert_eq!(copy.get().label_names(), ["bug"]);

    let labels = [Edit::Label("bug", false), Edit::Label("worn", true)];
    let rest = [Edit::Title("Gears grind"), Edit::Body("When cold."), Edit::Assignee(Some("ada"))];
    labels.into_iter().chain(rest).chain([Edit::Open(false)]).for_each(|edit| project.edit(number, edit));
    world.sync().await;
    let shown = copy.get();
    assert_eq!((shown.title.as_str(), shown.reason), ("Gears grind", Some(Reason::Completed)));
    assert!(shown.body.starts_with("When cold.\n\n<!-- "), "{shown:?}");
    assert_eq!((shown.label_names(), shown.assignees), (vec!["worn".into()], vec!["ada-gh".into()]));

    copy.set_body(&shown.body.replace("cold", "warm"));
    copy.reopen();
    project.edit(number, Edit::Assignee(None));
    world.sync().await;
    let original = project.issue(number);
    assert_eq!((original.body.as_str(), original.open), ("When warm.", true));
    assert_eq!(copy.get().assignees, [""; 0]);
    assert_settled(&world, &project).await;
}

async fn comments_follow_their_originals((world, project): (World, impl Project)) {
    world.sync().await;
    let issue = world.repo.open("Gears slip", "");
    let theirs = issue.comment("First.");
    world.sync().await;
    let ours = project.comment(1, "Second.");
    project.comment(1, "[internal] Third.");
    world.sync().await;
    assert_eq!(issue.comments().len(), 2);

    theirs.edit("First, edited.");
    project.edit_comment(&ours, Some("Second, edited."));
    world.sync().await;
    assert!(project.issue(1).comments[0].contains("First, edited."));
    assert!(issue.comments()[1].body.contains("Second, edited."));

    theirs.delete();
    project.edit_comment(&ours, None);
    world.ask(&["sync", "--full"]).await;
    assert_eq!(project.issue(1).comments, ["[internal] Third."]);
    assert_eq!(issue.comments().len(), 0);
    assert_settled(&world, &project).await;
}

async fn edits_on_both_sides_merge_or_leave_a_note((world, project): (World, impl Project)) {
    world.sync().await;
    let issue = world.repo.open("Gears slip", "one\n\ntwo\n\nthree");
    world.sync().await;
    project.edit(1, Edit::Body(&project.issue(1).body.replace("one", "ONE")));
    project.edit(1, Edit::Title("The earlier title"));
    next_second().await;
    issue.set_body("one\n\ntwo\n\nTHREE");
    issue.retitle("The later title");
    world.sync().await;

    let copy = project.issue(1);
    assert_eq!(issue.get().body, "ONE\n\ntwo\n\nTHREE");
    assert!(copy.body.starts_with("ONE\n\ntwo\n\nTHREE"), "{copy:?}");
    assert_eq!(copy.title, "The later title");
    assert_matches!(&copy.comments[..], [note] if note.contains("The earlier title"));
    assert_eq!(issue.comments().len(), 0);
    assert_settled(&world, &project).await;
}

async fn a_renamed_label_is_renamed_on_github((world, project): (World, impl Project)) {
    world.sync().await;
    let issue = world.repo.open_labelled("Gears slip", "", &["bug"]);
    world.sync().await;
    project.rename_label("bug", "defect");
    world.sync().await;
    assert_eq!(issue.get().label_names(), ["defect"]);
}

async fn mentions_and_references_cross_harmlessly_and_come_back_unchanged(
    (world, project): (World, impl Project),
) {
    world.sync().await;
    let body = "Ask @stranger about #77.\n\n`@code`\n\nlast";
    let number = project.open("Gears slip", body);
    world.sync().await;
    let copy = world.repo.issue(1);
    let shown = copy.get().body;
    assert!(!shown.contains("@stranger") && !shown.contains("#77") && shown.contains("`@code`"), "{shown}");
    copy.set_body(&shown.replace("last", "final"));
    world.sync().await;
    assert_eq!(project.issue(number).body, body.replace("last", "final"));
}

async fn private_content_stays_off_a_public_side((mut world, project): (World, impl Project)) {
    world.repo.set_visibility(Visibility::Public);
    world.sync().await;
    let issue = world.repo.open("Public", "");
    project.open("Secret", "");
    world.sync().await;
    project.comment(2, "Secret");
    project.edit(2, Edit::Title("Secret"));
    world.sync().await;
    assert_eq!(project.issue(2).comments, ["Secret"]);
    assert_eq!(writes(world.github.traffic()), [""; 0]);

    next_second().await;
    world.set("SYNC_PUBLISH", "acme/widget");
    world.sync().await;
    next_second().await;
    project.comment(2, "For everybody");
    world.sync().await;
    assert_matches!(&issue.comments()[..], [only] if only.body.contains("For everybody"));
    assert_eq!((world.repo.issues().len(), issue.get().title.as_str()), (1, "Public"));

    world.unset("SYNC_PUBLISH");
    world.repo.set_visibility(Visibility::Private);
    world.sync().await;
    project.set_visibility(Visibility::Public);
    project.traffic().reset();
    world.repo.open("Embargoed", "");
    issue.comment("Embargoed");
    world.sync().await;
    assert_eq!(writes(project.traffic()), [""; 0]);
}

async fn a_comment_made_under_a_hold_stays_in((world, project): (World, impl Project)) {
    world.sync().await;
    let issue = world.repo.open("Gears slip", "");
    world.sync().await;
    // The sync never sees the label on, so only the issue's history can tell.
    project.edit(1, Edit::Label("no-sync", true));
    project.comment(1, "Between us.");
    next_second().await;
    project.edit(1, Edit::Label("no-sync", false));
    next_second().await;
    project.comment(1, "For everybody.");
    world.sync().await;
    let comments = issue.comments();
    assert_matches!(&comments[..], [only] if only.body.contains("For everybody."));
}

async fn a_backfill_imports_in_order_after_a_dry_run_that_writes_nothing(
    (world, project): (World, impl Project),
) {
    let titles: Vec<String> = (1..=55).map(|number| format!("Fault {number}")).collect();
    world.clock.long_ago(|| {
        titles.iter().for_each(|title| _ = world.repo.open_labelled(title, "", &["bug"]).comment("Seen."));
        world.repo.issue(2).close(Reason::Completed);
    });
    world.sync().await;
    let forecast = world.ask(&["backfill", "--dry-run"]).await;
    assert!(forecast.stdout.contains("55 issues and 55 comments"), "{forecast:?}");
    assert_eq!(writes(project.traffic()), [""; 0]);

    world.ask(&["backfill"]).await;
    assert_eq!(project.titles(), titles);
    for copy in project.issues() {
        assert_eq!((copy.open, copy.labels.len(), copy.comments.len()), (copy.number != 2, 1, 1), "{copy:?}");
    }
    assert_eq!(writes(world.github.traffic()), [""; 0]);
    world.delete_state();
    assert_settled(&world, &project).await;
}
