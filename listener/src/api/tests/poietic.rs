use std::assert_matches;
use std::time::Duration;

use serde_json::json;

use super::{Answer, BASE, World, answer, ok};
use crate::api::poietic::Poietic;
use crate::api::{Failure, Request};
use crate::settings::PoieticAuth;

fn agent(world: &World) -> Poietic {
    let auth = PoieticAuth::Agent { token: "pat_1".into(), auth_url: BASE.parse().unwrap() };
    Poietic::new(&BASE.parse().unwrap(), &auth, world.context.clone())
}

fn token(value: &str) -> Answer {
    answer(200, &[], json!({ "access_token": value, "expires_in": 600 }))
}

#[tokio::test(start_paused = true)]
async fn the_identity_token_is_renewed_before_it_expires_and_once_after_a_refusal() {
    let refused = || answer(401, &[], "");
    let world = World::answering([token("a"), ok(), ok(), token("b"), refused(), token("c"), refused()]);
    let tracker = agent(&world);
    tracker.send(Request::get("me")).await.unwrap();
    tracker.send(Request::get("me")).await.unwrap();
    tokio::time::advance(Duration::from_secs(540)).await;
    let failure = tracker.send(Request::get("me")).await.unwrap_err();
    assert_matches!(failure, Failure::Unauthorized { service: "Poietic Issues", .. });
    let (exchange, me) = ("POST /token", "GET /api/v1/me");
    assert_eq!(world.requests(), [exchange, me, me, exchange, me, exchange, me]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_sign_in_route_is_not_a_missing_issue() {
    let world = World::answering([answer(404, &[], "")]);
    let failure = agent(&world).send(Request::get("issues").push("WID-1")).await.unwrap_err();
    assert_matches!(failure, Failure::Unauthorized { .. });
}

#[tokio::test(start_paused = true)]
async fn a_stale_cookie_does_not_pass_for_an_empty_log() {
    let mut logins = 0;
    let world = World::new(move |request| {
        let alive = request.headers().get("cookie").is_some_and(|it| it == "poietic_issues_session=2");
        match request.uri().path() {
            "/api/v1/auth/dev-login" => {
                logins += 1;
                answer(200, &[("set-cookie", &format!("poietic_issues_session={logins}; HttpOnly"))], "{}")
            }
            "/api/v1/me" if alive => answer(200, &[], json!({ "id": "usr_1" })),
            "/api/v1/me" => answer(200, &[], json!({ "anonymous": true })),
            _ => answer(200, &[], if alive { "[1]" } else { "[]" }),
        }
    });
    let tracker = Poietic::new(&BASE.parse().unwrap(), &PoieticAuth::DevUser("ada".into()), world.context);
    assert_eq!(tracker.send(Request::get("events")).await.unwrap().body, "[1]");
}

#[tokio::test(start_paused = true)]
async fn the_head_comes_from_the_streams_first_event() {
    let stream = answer(200, &[], ": hello\r\n\r\nevent: ready\r\ndata: {\"seq\":41}\r\n\r\n");
    assert_eq!(agent(&World::answering([token("a"), stream])).head().await, Ok(41));
}
