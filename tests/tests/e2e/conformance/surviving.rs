//! Webhooks, kills, lost replies and a lost state file.

use std::assert_matches;

use http::Method;
use testkit::harness::{World, eventually};
use testkit::{Fault, Gate, Rule, StandIn, Traffic};

use super::{Edit, Project, assert_settled, next_second};

super::on_both_trackers!(
    webhooks_carry_every_change_through_the_bridge,
    a_kill_after_a_create_makes_no_second_copy,
    a_lost_reply_makes_no_second_copy,
    a_lost_state_file_is_rebuilt_from_the_sides,
);

async fn webhooks_carry_every_change_through_the_bridge((mut world, project): (World, impl Project)) {
    world.set("SYNC_USERS", "ada-gh=ada");
    world.repo.add_collaborator("ada-gh");
    world.sync().await;
    let _bridge = project.add_bridge(&mut world).await;
    let service = world.run().await;
    eventually("both terminals", || service.stderr().matches("following").count() >= 2).await;

    let issue = world.repo.open("Gears slip", "Under load.");
    eventually("the copy", || project.issues().len() == 1).await;
    project.edit(1, Edit::Title("Gears grind"));
    eventually("the title", || issue.get().title == "Gears grind").await;
    project.edit(1, Edit::Label("bug", true));
    eventually("the label", || issue.get().label_names() == ["bug"]).await;
    project.edit(1, Edit::Assignee(Some("ada")));
    eventually("the assignee", || issue.get().assignees == ["ada-gh"]).await;
    let comment = project.comment(1, "Seen.");
    eventually("the comment", || issue.comments().len() == 1).await;
    project.edit_comment(&comment, Some("Heard."));
    eventually("its edit", || issue.comments()[0].body.contains("Heard.")).await;
    project.edit_comment(&comment, None);
    eventually("its deletion", || issue.comments().is_empty()).await;
    project.edit(1, Edit::Open(false));
    eventually("the closing", || !issue.get().is_open()).await;
    assert_eq!(project.traffic().writes().len(), 1);
    project.open("Belt frays", "");
    eventually("the new issue", || world.repo.find("Belt frays")).await;

    service.terminate().await.success();
    assert_eq!(world.github.traffic().writes().len(), 8);
}

async fn a_kill_after_a_create_makes_no_second_copy((world, project): (World, impl Project)) {
    world.sync().await;
    project.comment(project.open("Belt frays", ""), "Heard.");
    kill_after_each_create(&world, world.github.traffic()).await;
    world.repo.open("Gears slip", "").comment("Seen.");
    kill_after_each_create(&world, project.traffic()).await;
    world.sync().await;
    assert_each_exists_once(&world, &project).await;
}

async fn kill_after_each_create(world: &World, side: &Traffic) {
    for path in ["/issues", "/comments"] {
        let gate = Gate::default();
        side.inject(Rule::on(Method::POST, path), Fault::HoldReply(gate.clone()));
        let service = world.command(&["run"]).spawn();
        eventually("the create", || gate.is_reached()).await;
        service.kill().await;
        gate.open();
    }
}

async fn a_lost_reply_makes_no_second_copy((world, project): (World, impl Project)) {
    world.sync().await;
    world.repo.open("Gears slip", "").comment("Seen.");
    project.comment(project.open("Belt frays", ""), "Heard.");
    for side in [project.traffic(), world.github.traffic()] {
        side.inject(Rule::on(Method::POST, "/issues"), Fault::LostReply);
        side.inject(Rule::on(Method::POST, "/comments"), Fault::FailAfter(502));
    }
    world.sync().await;
    assert_each_exists_once(&world, &project).await;
}

async fn assert_each_exists_once(world: &World, project: &impl Project) {
    assert_eq!(project.titles(), ["Belt frays", "Gears slip"]);
    assert_eq!(Vec::from_iter(project.issues().iter().map(|issue| issue.comments.len())), [1, 1]);
    assert_eq!(Vec::from_iter(world.repo.issues().iter().map(|issue| issue.comments)), [1, 1]);
    assert_settled(world, project).await;
}

async fn a_lost_state_file_is_rebuilt_from_the_sides((world, project): (World, impl Project)) {
    world.sync().await;
    let issue = world.repo.open_labelled("Gears slip", "Ask @stranger.", &["bug"]);
    let theirs = issue.comment("Seen.");
    let number = project.open("Belt frays", "See #9.");
    let ours = project.comment(number, "Heard.");
    world.sync().await;
    world.delete_state();
    assert_each_exists_once(&world, &project).await;

    next_second().await;
    theirs.edit("Seen twice.");
    project.edit_comment(&ours, Some("Heard twice."));
    project.edit(2, Edit::Title("Gears grind"));
    world.sync().await;
    assert_eq!(issue.get().title, "Gears grind");
    assert_matches!(&project.issue(2).comments[..], [only] if only.contains("Seen twice."));
    assert_matches!(&world.repo.issue(2).comments()[..], [only] if only.body.contains("Heard twice."));
}
