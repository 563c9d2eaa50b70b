use std::assert_matches;

use serde_json::json;

use super::{START, World, answer, ok};
use crate::api::{Failure, Request};

async fn failure(status: u16, headers: &[(&str, &str)], body: &str) -> Failure {
    let world = World::answering([answer(status, headers, body)]);
    world.github(&[("SYNC_WRITE_INTERVAL", "0")]).send(Request::post("issues")).await.unwrap_err()
}

fn seconds_paused(failure: &Failure) -> Option<i64> {
    Some(failure.paused_until()?.duration_since(START).as_secs())
}

#[tokio::test(start_paused = true)]
async fn every_form_of_rate_limit_is_a_wait() {
    // GitHub's clock is years behind ours here.
    let date = ("date", "Sun, 09 Sep 2001 01:46:40 GMT");
    let spent = [date, ("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1000000900")];
    for (status, headers, body, wait) in [
        (403, &spent[..], r#"{"message":"API rate limit exceeded"}"#, 900),
        (429, &spent, "", 900),
        (403, &[("retry-after", "7")], "", 7),
        (429, &[date, ("retry-after", "Sun, 09 Sep 2001 01:47:00 GMT")], "", 20),
        (403, &[], r#"{"message":"You have exceeded a secondary rate limit"}"#, 60),
        (422, &[], r#"{"message":"Validation Failed","errors":["was submitted too quickly"]}"#, 60),
    ] {
        let failure = failure(status, headers, body).await;
        assert_matches!(failure, Failure::Wait { .. });
        assert_eq!(seconds_paused(&failure), Some(wait), "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn other_answers_keep_their_meaning() {
    let gone = failure(410, &[], r#"{"message":"This issue was deleted"}"#).await;
    assert_matches!(gone, Failure::Gone { .. });
    let retired = failure(410, &[], r#"{"message":"API version 2022-11-28 is no longer supported"}"#).await;
    assert_matches!(retired, Failure::Refused { status: 410, .. });
    let archived = failure(403, &[], r#"{"message":"Repository was archived so is read-only."}"#).await;
    assert_matches!(archived, Failure::Refused { status: 403, .. });
    assert_matches!(failure(404, &[], "").await, Failure::NotFound { .. });
    // The write may have happened, so this is no mere wait.
    assert_matches!(failure(503, &[("retry-after", "5")], "restarting").await, Failure::Retry { .. });

    let body =
        json!({ "message": "No hunter2\u{1b}[0m", "errors": [{ "field": "title", "code": "invalid" }] });
    let message = "GitHub POST /issues: 422 No [hidden] [0m (title: invalid)".into();
    let refused = Failure::Refused { status: 422, code: Some("invalid".into()), message };
    assert_eq!(failure(422, &[], &body.to_string()).await, refused);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_outlasts_a_restart_and_grows() {
    let limited = || answer(429, &[], "");
    let world = World::answering([limited(), ok(), limited()]);
    let first = world.github(&[]).send(Request::post("issues")).await.unwrap_err();

    let restarted = world.github(&[]);
    assert_eq!(restarted.send(Request::get("user")).await.unwrap_err(), first);
    assert_eq!(restarted.slot(false).await.unwrap_err(), first);
    world.context.clock.sleep_until(first.paused_until().unwrap()).await;
    restarted.send(Request::get("user")).await.unwrap();
    let second = restarted.send(Request::post("issues")).await.unwrap_err();
    assert_eq!(seconds_paused(&second), Some(60 + 120));
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_pauses_until_a_restart_brings_another() {
    let refused = || answer(401, &[], r#"{"message":"Bad credentials"}"#);
    let world = World::answering([refused(), refused(), ok()]);
    let github = world.github(&[]);
    for until in [1, 3] {
        let failure = github.send(Request::get("user")).await.unwrap_err();
        assert_eq!(
            failure.to_string(),
            "GitHub refused the credential: GitHub GET /user: 401 Bad credentials"
        );
        assert_eq!(seconds_paused(&failure), Some(until));
        assert_eq!(github.send(Request::get("user")).await.unwrap_err(), failure);
        tokio::time::advance(std::time::Duration::from_secs(1)).await;
    }
    world.github(&[]).send(Request::get("user")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_a_read_that_asks_follows_a_redirect_and_never_off_the_origin() {
    let moved = |to| answer(301, &[("location", to)], "");
    let world =
        World::answering([moved("/b"), moved("/b"), moved("/b"), ok(), moved("http://127.0.0.1:2/b")]);
    let github = world.github(&[]);
    assert_matches!(github.send(Request::patch("a").follow_redirects()).await, Err(Failure::Moved { .. }));
    assert_matches!(github.send(Request::get("a")).await, Err(Failure::Moved { .. }));
    assert_eq!(github.send(Request::get("a").follow_redirects()).await.unwrap().url.path(), "/b");
    assert_matches!(github.send(Request::get("a").follow_redirects()).await, Err(Failure::Refused { .. }));
}

#[tokio::test(start_paused = true)]
async fn links_may_hold_commas_and_may_not_leave_the_origin() {
    let link = |value| answer(200, &[("link", value)], "[]");
    let world = World::answering([
        link(r#"</p?page=1>; rel="prev", </p?labels=a,b&after=Y%3D>; rel="next""#),
        link(r#"<http://127.0.0.1:2/p>; rel="next""#),
    ]);
    let github = world.github(&[]);
    let next = github.send(Request::get("p")).await.unwrap().next().unwrap().unwrap();
    assert_eq!(next.query(), Some("labels=a,b&after=Y%3D"));
    assert!(github.send(Request::get("p")).await.unwrap().next().is_err());
}

#[tokio::test(start_paused = true)]
async fn text_stays_inside_its_segment_under_an_enterprise_base() {
    let world = World::answering([ok()]);
    let github = world.github(&[("GITHUB_API_URL", "http://127.0.0.1:1/api/v3/")]);
    github.send(Request::get("labels").push("a/b ?#%é").query("q", "x&y=z")).await.unwrap();
    assert!(github.send(Request::delete("labels").push(".")).await.is_err());
    assert_eq!(world.requests(), ["GET /api/v3/labels/a%2Fb%20%3F%23%25%C3%A9?q=x%26y%3Dz"]);
}

#[tokio::test(start_paused = true)]
async fn a_persons_repositories_include_private_ones_and_are_free_to_list_again() {
    let world = World::new(|request| {
        let repo = |id: u64, name: &str| json!({ "id": id, "full_name": name, "private": id > 1 });
        match request.uri().path() {
            "/orgs/kim/repos" => answer(404, &[], ""),
            _ if request.headers().contains_key("if-none-match") => answer(304, &[], ""),
            "/users/kim/repos" => answer(200, &[("etag", "1")], json!([repo(1, "Kim/a")])),
            _ => answer(200, &[("etag", "2")], json!([repo(1, "Kim/a"), repo(2, "Kim/b"), repo(3, "lee/c")])),
        }
    });
    let github = world.github(&[]);
    for _ in 0..2 {
        let found = github.repositories(&"KIM/*".parse().unwrap()).await.unwrap();
        assert_eq!(found.iter().map(|repo| repo.id).collect::<Vec<_>>(), [1, 2]);
    }
    let usage = github.client().usage();
    assert_eq!((usage.requests, usage.not_modified), (5, 2));
}
