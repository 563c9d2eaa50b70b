//! Where Gitea does not do what GitHub does.

use std::assert_matches;

use http::Method;
use serde_json::{Value, json};
use testkit::github::Reason;
use testkit::harness::eventually;
use testkit::{Fault, Reply, Rule, StandIn, Visibility};

use super::{as_ada, each, start};
use crate::conformance::{Edit, Project, assert_settled, next_second, writes};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn labels_may_be_the_organizations_or_share_a_name() {
    let (world, gitea) = start().await;
    as_ada(
        Method::POST,
        &format!("orgs/{}/labels", gitea.org),
        json!({ "name": "Urgent", "color": "#ff0000" }),
    );
    let twins = [gitea.create_label("bug"), gitea.create_label("bug")];
    world.sync().await;
    world.repo.create_label("worn", "0e8a16");
    let issue = world.repo.open_labelled("Gears slip", "", &["urgent", "bug", "worn"]);
    world.sync().await;
    assert_eq!(gitea.issue(1).labels, ["Urgent", "bug", "worn"]);
    assert_eq!(Vec::from_iter(each(&gitea.get("/labels"), "color")), ["aa0000", "aa0000", "0e8a16"]);

    gitea.send(Method::POST, "/issues/1/labels", json!({ "labels": twins }));
    issue.remove_label("bug");
    issue.remove_label("urgent");
    world.sync().await;
    assert_eq!(gitea.issue(1).labels, ["worn"]);
    assert_settled(&world, &gitea).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn what_gitea_refuses_costs_nothing_else() {
    let (mut world, gitea) = start().await;
    world.set("SYNC_USERS", "kim-gh=nobody-here");
    world.sync().await;
    let issue = world.repo.open("Gears slip", "");
    world.sync().await;
    gitea.edit(1, Edit::Assignee(Some("ada")));
    let blocker = json!({ "owner": gitea.org, "repo": "widget", "index": gitea.open("Belt frays", "") });
    gitea.send(Method::POST, "/issues/1/dependencies", blocker);
    issue.assign("kim-gh");
    issue.retitle("Gears grind");
    issue.close(Reason::Completed);
    world.sync().await;
    let copy = gitea.issue(1);
    assert_eq!((copy.title.as_str(), copy.open, copy.assignees), ("Gears grind", true, vec!["ada".into()]));
    assert_eq!((issue.get().is_open(), issue.get().assignees), (false, vec!["kim-gh".into()]));
    assert_settled(&world, &gitea).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn a_title_that_gitea_would_cut_stays_whole_on_github() {
    let (world, gitea) = start().await;
    world.sync().await;
    let titles = ["x".repeat(256), "я".repeat(200), "🎉".repeat(256), "x".repeat(100) + &"語".repeat(100)];
    titles.iter().for_each(|title| _ = world.repo.open(title, ""));
    world.sync().await;
    next_second().await;
    for copy in gitea.issues() {
        assert!(copy.title.ends_with(&format!("/issues/{})", copy.number)), "{copy:?}");
        gitea.comment(copy.number, "[internal] Now the copy is the newer one.");
    }
    world.delete_state();
    assert_settled(&world, &gitea).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn mirrored_text_credits_its_author_and_leaves_no_reference() {
    let (world, gitea) = start().await;
    world.sync().await;
    let unrelated = gitea.open("Unrelated", "");
    gitea.edit(unrelated, Edit::Label("no-sync", true));
    let text = format!("Ask @ada about #1, !1 and {}/widget#1.", gitea.org);
    let issue = world.repo.by("kim").open("Gears slip", &text);
    issue.by("ada").comment(&text);
    let references =
        || each(&gitea.get("/issues/1/timeline"), "type").filter(|it| it.ends_with("_ref")).count();
    world.sync().await;
    let copy = gitea.issue(2);
    assert!(copy.body.contains(&format!("[@kim](https://github.com/kim) [on GitHub]({})", issue.url())));
    assert!(!copy.body.contains("@ada"), "{copy:?}");
    assert_eq!(references(), 0);

    gitea.edit(2, Edit::Body(&copy.body.replace("Ask", "Tell")));
    world.sync().await;
    assert_eq!(issue.get().body, text.replace("Ask", "Tell"));
    gitea.comment(2, &text);
    assert_eq!(references(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn a_deletion_needs_proof() {
    let (mut world, gitea) = start().await;
    world.sync().await;
    let issues = ["Deleted on GitHub", "Deleted unheard", "Deleted aloud"].map(|it| world.repo.open(it, ""));
    world.sync().await;
    issues[0].delete();
    gitea.send(Method::DELETE, "/issues/2", Value::Null);
    let said = world.command(&["sync", "--full"]).run().await.exits(1).stderr;
    assert!(said.contains("widget#2 cannot be found"), "{said}");
    assert!(!gitea.issue(1).open);
    assert_eq!(writes(world.github.traffic()), [""; 0]);

    let _bridge = gitea.add_bridge(&mut world).await;
    let service = world.run().await;
    eventually("both terminals", || service.stderr().matches("following").count() >= 2).await;
    gitea.send(Method::DELETE, "/issues/3", Value::Null);
    eventually("the closing", || issues[2].get().reason == Some(Reason::NotPlanned)).await;
    assert!(issues[1].get().is_open());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn a_copy_stays_where_it_is_and_follows_a_transferred_issue() {
    let (mut world, gitea) = start().await;
    let gadget = world.github.create_repo("acme/gadget", Visibility::Private);
    gitea.create_repo("gadget");
    world.set("SYNC_REPOS", &format!("acme/widget={0}/widget,acme/gadget={0}/gadget", gitea.org));
    world.sync().await;
    let issue = world.repo.open("Gears slip", "Under load.");
    issue.comment("Seen.");
    world.sync().await;
    next_second().await;
    let moved = issue.transfer(&gadget);
    world.sync().await;
    gitea.edit(1, Edit::Body(&gitea.issue(1).body.replace("load", "water")));
    world.sync().await;
    assert_eq!(moved.get().body, "Under water.");
    assert_eq!((gitea.issue(1).comments.len(), moved.comments().len()), (1, 1));
    assert_settled(&world, &gitea).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn a_number_that_is_used_again_after_a_restore_is_not_taken_for_the_copy() {
    let (world, gitea) = start().await;
    world.sync().await;
    let issue = world.repo.open("Gears slip", "");
    world.sync().await;
    next_second().await;
    let mut other = gitea.send(Method::POST, "/issues", json!({ "title": "Unrelated" }));
    gitea.send(Method::DELETE, "/issues/2", Value::Null);
    other["number"] = 1.into();
    gitea
        .traffic()
        .inject(Rule::on(Method::GET, "/issues/1").always(), Fault::Answer(Reply::new(200, &other)));
    issue.set_body("Under load.");
    let said = world.command(&["sync"]).run().await.exits(1).stderr;
    assert!(said.contains("is not the issue that was linked"), "{said}");
    assert_eq!(writes(world.github.traffic()), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn deleting_the_hold_label_does_not_release_the_comments_made_under_it() {
    let (world, gitea) = start().await;
    world.sync().await;
    let issue = world.repo.open("Gears slip", "");
    world.sync().await;
    gitea.edit(1, Edit::Label("no-sync", true));
    next_second().await;
    gitea.comment(1, "Between us.");
    world.sync().await;
    gitea.send(Method::DELETE, &format!("/labels/{}", gitea.label("no-sync").unwrap()), Value::Null);
    world.ask(&["sync", "--full"]).await;
    next_second().await;
    gitea.comment(1, "For everybody.");
    world.sync().await;
    let comments = issue.comments();
    assert_matches!(&comments[..], [only] if only.body.contains("For everybody."));
}
