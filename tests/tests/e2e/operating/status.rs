use testkit::github::refusals;
use testkit::harness::{World, eventually, http_client};
use testkit::{Fault, Gate, Rule, StandIn};

use super::{await_status, says, state_bytes, status, world_with_a_pair};

async fn metrics(world: &World) -> String {
    http_client().get(world.health_url("/metrics")).send().await.unwrap().text().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn older_issues_are_counted_and_explain_points_to_backfill() {
    let world = World::start().await;
    world.clock.long_ago(|| (1..=5).for_each(|n| _ = world.repo.open(&format!("Old {n}"), "")));
    assert!(world.command(&["status"]).run().await.exits(1).stderr.contains("no state file"));
    world.sync().await;

    let alone = world.command(&["status"]).without("GITHUB_TOKEN").without("POIETIC_AGENT_TOKEN");
    says(&alone.run().await.success(), &["not running", "5 older than the sync", "requests left on GitHub"]);
    says(
        &world.ask(&["explain", "acme/widget#3"]).await,
        &["leave it alone: it is older", "`github-sync backfill`"],
    );

    let gate = Gate::default();
    world.tracker.traffic().inject(Rule::on(http::Method::POST, "/issues"), Fault::HoldReply(gate.clone()));
    let backfill = world.command(&["backfill"]).spawn();
    eventually("the first copy", || gate.is_reached()).await;
    says(&world.ask(&["status"]).await, &["Backfill", "5 issues left on GitHub"]);
    backfill.kill().await;
    gate.open();
    says(&world.ask(&["status"]).await, &["interrupted"]);

    world.ask(&["backfill"]).await;
    let status = status(&world).await;
    let repo = &status["repos"][0];
    assert!(status["backfill"].is_null());
    assert_eq!((&repo["pairs"], &repo["older"]), (&5.into(), &0.into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_says_whether_each_side_is_polled_and_why() {
    let mut world = World::start().await;
    let mut bridge = world.add_bridge().await;
    let service = world.run().await;
    await_status(&world, "/engine/github/changes", "polling_no_webhook_yet").await;
    world.repo.open("Gears slip", "");
    await_status(&world, "/engine/github/changes", "webhooks").await;
    await_status(&world, "/repos/0/pairs", 1).await;
    says(&world.ask(&["status"]).await, &["running since", "webhooks"]);

    bridge.kill().await;
    await_status(&world, "/engine/github/changes", "polling_disconnected").await;
    assert!(metrics(&world).await.contains("github_sync_polling{side=\"github\"} 1"));
    assert_eq!(http_client().get(world.health_url("/healthz")).send().await.unwrap().status(), 200);

    service.kill().await;
    assert_eq!(status(&world).await["running"], false);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_service_and_the_commands_that_read_write_nothing_to_disk() {
    let (world, ..) = world_with_a_pair().await;
    let before = state_bytes(&world);
    for command in [&["status"][..], &["doctor"], &["explain", "WID-1"]] {
        world.ask(command).await;
    }
    assert!(before == state_bytes(&world));

    let _service = world.run().await;
    // Each poll asks GitHub three things, so this outlasts several rounds of publishing.
    let polls = async || {
        let before = world.github.traffic().log().len();
        eventually("some polls", || world.github.traffic().log().len() > before + 24).await;
    };
    polls().await;
    polls().await;
    let before = state_bytes(&world);
    // The other two spend some of the allowance, and the service would record what is left.
    world.ask(&["status"]).await;
    polls().await;
    assert!(before == state_bytes(&world));
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_cover_the_queue_parked_work_conflicts_and_requests() {
    let (world, issue, copy) = world_with_a_pair().await;
    issue.retitle("On GitHub");
    copy.retitle("In the tracker");
    let refusal = Fault::Answer(refusals::error(403, "No"));
    world.github.traffic().inject(Rule::on(http::Method::POST, "/issues").always(), refusal);
    world.project.open("Refused", "");
    let _service = world.run().await;
    await_status(&world, "/queue/parked", 1).await;
    eventually("the conflict to end", || issue.get().title == copy.get().title).await;

    world.ask(&["pause"]).await;
    world.repo.open("Waiting", "");
    testkit::harness::eventually_async("lag", async || status(&world).await["lag_seconds"] != 0).await;
    let text = metrics(&world).await;
    let value = |name: &str| -> u64 {
        let line = text.lines().find_map(|line| line.strip_prefix(&format!("github_sync_{name} ")));
        line.unwrap_or_else(|| panic!("no {name} in:\n{text}")).parse().unwrap()
    };
    assert_eq!(["parked", "pairs", "conflicts_total", "paused_repositories"].map(value), [1; 4]);
    for name in [
        "lag_seconds",
        "queue_changes",
        "requests_total{side=\"tracker\"}",
        "allowance_remaining{side=\"github\"}",
    ] {
        assert!(value(name) > 0, "{name}");
    }
    assert!(!text.contains("acme"));
}
