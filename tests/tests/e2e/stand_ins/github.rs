use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use testkit::github::{Access, FixtureSize, GitHub, RepoRef, TOKEN, app_jwt};
use testkit::{Call, Clock, Reply, StandIn, Visibility};

const SECOND: Duration = Duration::from_secs(1);

pub fn start() -> (GitHub, RepoRef) {
    let clock = Clock::starting_at("2026-03-01T12:00:00Z".parse().unwrap());
    clock.freeze();
    let github = GitHub::new(clock);
    let repo = github.create_repo("acme/widget", Visibility::Public);
    (github, repo)
}

pub fn get(github: &GitHub, target: &str) -> Reply {
    github.answer(&Call::get(target.trim_start_matches(&github.api_url())).bearer(TOKEN))
}

pub fn send(github: &GitHub, method: Method, target: &str, body: Value) -> Reply {
    github.answer(&Call::send(method, target, &body).bearer(TOKEN))
}

fn next(reply: &Reply) -> Option<&str> {
    reply.header("link")?.split(", ").find_map(|link| link.strip_circumfix('<', ">; rel=\"next\""))
}

/// Follows `next` to the end.
fn walk(github: &GitHub, target: &str) -> Vec<Value> {
    let pages =
        std::iter::successors(Some(get(github, target)), |page| next(page).map(|url| get(github, url)));
    pages.flat_map(|page| page.json().as_array().expect("a list").clone()).collect()
}

fn numbers(issues: &[Value]) -> Vec<u64> {
    issues.iter().map(|issue| issue["number"].as_u64().unwrap()).collect()
}

#[test]
fn lists_page_in_each_order_and_since_includes_its_second() {
    let (github, repo) = start();
    for title in ["a", "b", "c", "d", "e"] {
        repo.open(title, "");
    }
    github.clock().advance(SECOND);
    repo.issue(2).retitle("edited");
    for (query, want) in [
        ("", &[5, 4, 3, 2, 1][..]),
        ("direction=asc", &[1, 2, 3, 4, 5]),
        ("sort=updated&direction=asc", &[1, 3, 4, 5, 2]),
        ("sort=updated", &[2, 5, 4, 3, 1]),
        ("since=2026-03-01T12:00:01Z", &[2]),
        ("since=2026-03-01T12:00:02Z&sort=updated", &[]),
        ("since=1970-01-01T00:00:00Z", &[]),
    ] {
        assert_eq!(
            numbers(&walk(&github, &format!("/repos/Acme/widget/issues?per_page=2&{query}"))),
            want,
            "{query}"
        );
    }
    github.set_quirks(|quirks| quirks.ties_reversed = true);
    let issues = walk(&github, "/repos/acme/widget/issues?per_page=2&sort=updated&direction=asc");
    assert_eq!(numbers(&issues), [5, 4, 3, 1, 2]);
}

#[test]
fn an_offset_cursor_skips_an_untouched_issue() {
    let (github, repo) = start();
    github.set_quirks(|quirks| quirks.cursor_is_offset = true);
    for title in ["a", "b", "c", "d"] {
        repo.open(title, "");
    }
    let first = get(&github, "/repos/acme/widget/issues?per_page=2&sort=updated&direction=asc");
    github.clock().advance(SECOND);
    repo.issue(1).retitle("edited");
    assert_eq!(numbers(&walk(&github, next(&first).unwrap())), [4, 1]);
}

#[test]
fn the_comment_list_ends_quietly_at_its_cap() {
    let (github, repo) = start();
    github.set_quirks(|quirks| quirks.comment_page_cap = 4);
    repo.fill(FixtureSize { issues: 2, issue_comments: 7, ..FixtureSize::default() });
    assert_eq!(walk(&github, "/repos/acme/widget/issues/comments?per_page=2").len(), 4);
    assert_eq!(get(&github, "/repos/acme/widget/issues/comments?per_page=2&page=3").status, 422);
}

#[test]
fn lagging_reads_show_the_past() {
    let (github, repo) = start();
    let issue = repo.open("old", "");
    let comment = issue.comment("gone");
    github.clock().advance(10 * SECOND);
    issue.retitle("new");
    comment.delete();
    repo.open("unlisted", "");
    github.set_quirks(|quirks| quirks.list_lag = 4 * SECOND);

    let listed = walk(&github, "/repos/acme/widget/issues");
    assert_eq!((listed.len(), &listed[0]["title"]), (1, &json!("old")));
    assert_eq!(walk(&github, "/repos/acme/widget/issues/1/comments").len(), 1);
    assert_eq!(get(&github, "/repos/acme/widget/issues/2").status, 200);
    github.clock().advance(4 * SECOND);
    assert_eq!(numbers(&walk(&github, "/repos/acme/widget/issues")), [2, 1]);
}

#[test]
fn only_a_changed_page_spends_the_allowance() {
    let (github, repo) = start();
    github.set_quirks(|quirks| quirks.hourly_limit = 2);
    let first = get(&github, "/repos/acme/widget/issues");
    let again = Call::get("/repos/acme/widget/issues")
        .bearer(TOKEN)
        .with("if-none-match", first.header("etag").unwrap());
    let unchanged = github.answer(&again);
    assert_eq!((unchanged.status, unchanged.header("x-ratelimit-remaining")), (304, Some("1")));
    repo.open("news", "");
    assert_eq!([github.answer(&again).status, github.answer(&again).status], [200, 403]);
    github.clock().advance(3600 * SECOND);
    assert_eq!(github.answer(&again).status, 200);
}

#[test]
fn what_moved_redirects_and_only_a_deletion_is_410() {
    let (github, repo) = start();
    let (moved, deleted) = (repo.open("moved", ""), repo.open("deleted", ""));
    let other = github.create_repo("acme/other", Visibility::Public);
    moved.transfer(&other);
    deleted.delete();
    let location = |target| get(&github, target).header("location").map(str::to_owned);
    let by_id = |repo: &RepoRef, rest| Some(format!("{}/repositories/{}{rest}", github.api_url(), repo.id));
    assert_eq!(location("/repos/acme/widget/issues/1/comments"), by_id(&other, "/issues/1/comments"));
    assert_eq!(get(&github, "/repos/acme/widget/issues/2").status, 410);

    repo.rename("acme/gadget");
    assert_eq!(location("/repos/acme/widget/issues?state=all"), by_id(&repo, "/issues?state=all"));
    assert_eq!(send(&github, Method::POST, "/repos/acme/widget/issues", json!({ "title": "t" })).status, 307);
    let successor = github.create_repo("acme/widget", Visibility::Public);
    assert_eq!(get(&github, "/repos/acme/widget").json()["id"], successor.id);

    repo.set_access(Access::None);
    assert_eq!(get(&github, "/repos/acme/gadget/issues/2").status, 404);
}

#[test]
fn some_values_are_dropped_without_a_word() {
    let (github, repo) = start();
    repo.set_access(Access::Read);
    let wish = json!({ "title": " padded ", "body": "kept", "state": "closed", "labels": ["bug"] });
    assert_eq!(send(&github, Method::POST, "/repos/acme/widget/issues", wish).status, 201);
    let oversize = json!({ "body": "x".repeat(262_145) });
    assert_eq!(send(&github, Method::PATCH, "/repos/acme/widget/issues/1", oversize).status, 200);
    let issue = repo.issue(1).get();
    assert_eq!(
        (&*issue.title, &*issue.body, issue.is_open(), issue.labels.len()),
        ("padded", "kept", true, 0)
    );
}

#[test]
fn an_edit_is_announced_with_what_it_replaced() {
    let (github, repo) = start();
    repo.add_hook("http://127.0.0.1/", "secret");
    repo.open_labelled("old", "", &["bug"]).retitle("new");
    let deliveries = github.webhooks().take();
    let types: Vec<_> = deliveries.iter().map(|delivery| &delivery.event_type).collect();
    assert_eq!(
        types,
        ["github.label.created", "github.issues.opened", "github.issues.labeled", "github.issues.edited"]
    );
    let edited: Value = serde_json::from_slice(&deliveries[3].body).unwrap();
    assert_eq!(edited["changes"], json!({ "title": { "from": "old" } }));
}

#[test]
fn an_installation_token_is_for_one_owner_and_one_hour() {
    let (github, _) = start();
    github.create_repo("other/secret", Visibility::Private);
    let mint = format!("/app/installations/{}/access_tokens", github.install_app("acme"));
    let mint = |jwt: &str| github.answer(&Call::new(Method::POST, &mint).bearer(jwt));
    assert_eq!(mint(&app_jwt(github.clock().now() - 600 * SECOND)).status, 401);
    let minted = mint(&app_jwt(github.clock().now())).json();
    let status = |target| github.answer(&Call::get(target).bearer(minted["token"].as_str().unwrap())).status;
    assert_eq!(["/repos/acme/widget", "/repos/other/secret", "/user"].map(status), [200, 404, 403]);
    github.clock().advance(3600 * SECOND);
    assert_eq!(status("/repos/acme/widget"), 401);
}

#[test]
fn the_fixture_has_a_pull_request_at_every_fifth_number() {
    let (github, repo) = start();
    repo.fill(FixtureSize { issues: 12, pulls: 3, issue_comments: 20, pull_comments: 4 });
    let list = |rest: &str| walk(&github, &format!("/repos/acme/widget/{rest}"));
    assert_eq!(numbers(&list("pulls?state=all&per_page=2")), [15, 10, 5]);
    let lists = [
        "issues?state=all",
        "issues/comments",
        "commits",
        "pulls/5/files",
        "pulls/5/commits",
        "pulls/5/reviews",
    ];
    assert_eq!(lists.map(|rest| list(rest).len()), [15, 24, 6, 3, 2, 1]);
    let oldest = list("commits").pop().unwrap();
    let range = format!("/repos/acme/widget/compare/{}...main", oldest["sha"].as_str().unwrap());
    assert_eq!(get(&github, &range).json()["ahead_by"], 5);
}
