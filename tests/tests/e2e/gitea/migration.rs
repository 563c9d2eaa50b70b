//! Repositories that Gitea's own importer has filled.

use std::assert_matches;
use std::sync::{Arc, OnceLock};

use http::Method;
use serde_json::json;
use testkit::github::{self, GitHub, Reason};
use testkit::harness::World;
use testkit::{Call, Reply, StandIn, Traffic, Webhooks};

use super::{Gitea, as_ada, start_empty};
use crate::conformance::{Edit, Project, assert_settled, next_second, writes};

/// The GitHub stand-in, with the few more things that the importer asks for.
#[derive(Clone)]
struct Source {
    github: GitHub,
    origin: Arc<OnceLock<String>>,
    traffic: Traffic,
    webhooks: Webhooks,
}

impl StandIn for Source {
    fn answer(&self, call: &Call) -> Reply {
        let Some(target) = call.target.strip_prefix("/api/v3") else {
            // An empty Git repository, over the dumb protocol.
            return Reply::text(
                200,
                if call.path().ends_with("HEAD") { "ref: refs/heads/main\n" } else { "" },
            );
        };
        if call.path().ends_with("/reactions") {
            return Reply::new(200, &json!([]));
        }
        let reply = self.github.answer(&Call::get(target).bearer(github::TOKEN));
        let mut answer = reply.json();
        if let Some(name) = answer["full_name"].as_str() {
            let url = json!(format!("{}/{name}", self.origin.wait()));
            (answer["clone_url"], answer["html_url"]) = (url.clone(), url);
        }
        Reply { body: answer.to_string().into(), ..reply }
    }

    fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    fn webhooks(&self) -> &Webhooks {
        &self.webhooks
    }

    fn set_origin(&self, origin: &str) {
        self.origin.get_or_init(|| origin.into());
    }
}

async fn migrate(world: &World, gitea: &Gitea, from: &str) {
    let (origin, traffic, webhooks) = Default::default();
    let source = Source { github: world.github.clone(), origin, traffic, webhooks }.serve().await;
    let order = json!({
        "service": "github", "clone_addr": format!("{}/{from}", source.url), "auth_token": github::TOKEN,
        "repo_owner": gitea.org, "repo_name": "widget", "private": true, "issues": true, "labels": true,
    });
    as_ada(Method::POST, "repos/migrate", order);
    gitea.let_the_sync("widget", "write");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn migrated_issues_and_comments_are_adopted_and_brought_up_to_date() {
    let (world, gitea) = start_empty().await;
    // All in one second, so that times alone cannot tell the comments apart.
    let comments = world.clock.long_ago(|| {
        let open = |number| world.repo.open_labelled(&format!("Fault {number}"), "Ask @kim.", &["bug"]);
        let comments = (1..=20).map(open).map(|issue| [issue.comment("First."), issue.comment("Second.")]);
        comments.collect::<Vec<_>>()
    });
    migrate(&world, &gitea, "acme/widget").await;
    let migrated = gitea.issues();
    assert_eq!((migrated.len(), migrated[0].comments.len()), (20, 2));

    world.repo.issue(1).retitle("Fault 1, found");
    world.repo.issue(1).remove_label("bug");
    world.repo.issue(2).close(Reason::NotPlanned);
    world.repo.issue(3).comment("Third.");
    comments[3][0].edit("First, edited.");
    comments[4][0].delete();
    world.repo.issue(6).delete();
    world.repo.open("Only on GitHub", "");
    gitea.edit(7, Edit::Title("Fault 7, from Gitea"));
    gitea.open("Only on Gitea", "");
    next_second().await;

    world.sync().await;
    let issues = gitea.issues();
    assert_eq!((issues[0].title.as_str(), issues[0].labels.len()), ("Fault 1, found", 0));
    assert_eq!(issues[0].comments, ["First.", "Second."]);
    assert!(!issues[1].open);
    assert_matches!(&issues[2].comments[..], [_, _, third] if third.contains("Third."));
    assert_matches!(&issues[3].comments[..], [first, second] if first.contains("edited") && second == "Second.");
    assert_eq!(issues[7..20], migrated[7..]);
    assert_eq!(world.repo.issue(7).get().title, "Fault 7, from Gitea");
    assert_eq!(world.github.traffic().writes().len(), 1);

    for _ in 0..2 {
        world.ask(&["backfill", "--to-github"]).await;
        assert_eq!((gitea.issues().len(), world.repo.issues().len()), (22, 21));
        assert_eq!(world.repo.issue(5).comments().len(), 1);
        assert_eq!(world.repo.comments().len(), 38);
        world.delete_state();
        assert_settled(&world, &gitea).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Gitea: .ci/run gitea"]
async fn an_issue_migrated_from_elsewhere_is_not_taken_for_a_copy() {
    let (world, gitea) = start_empty().await;
    let other = world.github.create_repo("acme/other", testkit::Visibility::Private);
    world.clock.long_ago(|| other.open("From elsewhere", "").comment("Seen."));
    migrate(&world, &gitea, "acme/other").await;
    world.repo.open("Gears slip", "");

    world.ask(&["backfill"]).await;
    assert_eq!(gitea.titles(), ["From elsewhere", "Gears slip"]);
    assert_eq!(writes(world.github.traffic()), [""; 0]);
    world.ask(&["backfill", "--to-github"]).await;
    assert_eq!(world.repo.find("From elsewhere").expect("a copy").comments().len(), 1);
    world.delete_state();
    assert_settled(&world, &gitea).await;
}
