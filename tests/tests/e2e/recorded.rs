//! The listener's decoders, on webhooks and answers that came from GitHub itself.
//!
//! The data is Octokit's, under the MIT licence. Nothing here opens a connection.

use std::assert_matches;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use github_sync::api::github::GitHub;
use github_sync::api::{Context, Failure, Request, Transport};
use github_sync::clock::Clock;
use github_sync::model::{Answer, Change, Crossing, Found, HomeId, Issue, IssueId, Label, Write};
use github_sync::settings::Settings;
use github_sync::side::github::GitHubSide;
use github_sync::side::{Cursor, Feed, News, Order, Side};
use github_sync::store::Store;
use serde_json::{Value, json};

const ORIGIN: &str = "http://127.0.0.1:1";

/// Each file's name without `.json`, and its bytes.
fn files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let data = PathBuf::from(std::env::var_os("TEST_DATA_DIR").expect("TEST_DATA_DIR is set"));
    let paths = fs::read_dir(data.join("github").join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths
        .map(|path| (path.file_stem().unwrap().to_string_lossy().into(), fs::read(&path).unwrap()))
        .collect();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

/// Gives one recorded answer to every request.
struct Replay(Value);

impl Transport for Replay {
    fn send(&self, _: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, String>> {
        let mut answer = http::Response::builder().status(self.0["status"].as_u64().unwrap() as u16);
        for name in ["location", "link"] {
            if let Some(value) = self.0["headers"][name].as_str() {
                answer = answer.header(name, value.replace("https://api.github.com", ORIGIN));
            }
        }
        let answer = answer.body(self.0["response"].to_string().into()).unwrap();
        Box::pin(async { Ok(answer) })
    }
}

fn replaying(exchange: Value) -> (GitHub, GitHubSide) {
    let settings = [
        ("GITHUB_API_URL", ORIGIN),
        ("POIETIC_ISSUES_SERVER", ORIGIN),
        ("POIETIC_AUTH_URL", ORIGIN),
        ("GITHUB_TOKEN", "unused-token"),
        ("SYNC_WRITE_INTERVAL", "0"),
    ];
    let (store, clock) = (Store::in_memory().unwrap(), Clock::system());
    let context =
        Context { transport: Arc::new(Replay(exchange)), store: store.clone(), clock: clock.clone() };
    let api = GitHub::new(&Settings::from_pairs(settings).unwrap(), context).unwrap();
    (api.clone(), GitHubSide::new(api, &store, clock, "poietic-issues").unwrap())
}

fn names(labels: &Value) -> Vec<&str> {
    let mut names: Vec<_> =
        labels.as_array().into_iter().flatten().filter_map(|it| it["name"].as_str()).collect();
    names.sort_by_key(|name| name.to_lowercase());
    names
}

fn labels(issue: &Issue) -> Vec<&str> {
    issue.fields.labels.iter().map(|label| &*label.name).collect()
}

#[track_caller]
fn assert_decoded(issue: &Issue, json: &Value) {
    assert_eq!((issue.uid, &*issue.fields.title), (json["id"].as_u64(), json["title"].as_str().unwrap()));
    assert_eq!(issue.fields.body, json["body"].as_str().unwrap_or_default());
    assert_eq!(
        (labels(issue), json!(issue.author.handle)),
        (names(&json["labels"]), json["user"]["login"].clone())
    );
}

#[test]
#[ignore = "needs TEST_DATA_DIR"]
fn every_example_webhook_says_what_it_should() {
    let (_, side) = replaying(Value::Null);
    for (name, body) in files("webhooks") {
        let kind: Vec<_> = name.split('.').filter(|part| part.parse::<u8>().is_err()).collect();
        let json: Value = serde_json::from_slice(&body).unwrap();
        let news = side.delivered(&format!("github.{}", kind.join(".")), &body);
        let on_pull_request = json["issue"].get("pull_request").is_some();
        match (&kind[..], news.as_deref()) {
            (["ping"], None) | (["repository", _], Some([News::Homes])) => {}
            (["label", "deleted"], Some([News::Unlisted(_)])) => {}
            (["label", "created" | "edited"] | ["issues", "pinned"], Some([])) => {}
            (_, Some([])) if on_pull_request => {}
            ([event, action], Some([News::Issue(heard)])) if !on_pull_request => {
                let number = json["issue"]["number"].as_u64().unwrap();
                assert_eq!(heard.id, IssueId::numbered(&json["repository"]["id"], number), "{name}");
                if *event == "issues" {
                    assert_decoded(heard.issue.as_ref().unwrap(), &json["issue"]);
                } else {
                    let comment = heard.comment.as_ref().unwrap();
                    assert_eq!(
                        (json!(comment.body), comment.deleted),
                        (json["comment"]["body"].clone(), *action == "deleted")
                    );
                }
            }
            _ => panic!("{name} says {news:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs TEST_DATA_DIR"]
async fn every_recorded_answer_is_understood() {
    for (_, file) in files("recorded") {
        for exchange in serde_json::from_slice::<Vec<Value>>(&file).unwrap() {
            check(exchange).await;
        }
    }
}

async fn check(exchange: Value) {
    let (path, json) = (exchange["path"].as_str().unwrap(), &exchange["response"]);
    let (home, id) = (HomeId("1000".into()), IssueId::numbered(1000, 1));
    let (api, side) = replaying(exchange.clone());
    let plain = api.send(Request::get("anything")).await.map(|reply| reply.status);
    match (exchange["status"].as_u64().unwrap(), path) {
        (204, _) => assert_eq!(plain.unwrap(), 204),
        (301 | 307, _) => {
            assert_matches!(plain, Err(Failure::Moved { to }) if to.path() == "/repositories/1000")
        }
        (422, _) => assert!(plain.unwrap_err().to_string().ends_with("Validation Failed (color: invalid)")),
        _ if path.contains("/labels") => {
            // The listener meets labels only in lists.
            let list = if json.is_array() { json.clone() } else { json!([json]) };
            let (_, side) = replaying(json!({ "status": 200, "response": list }));
            let change = Change::Label(Label::named("any"), true);
            let crossing = Crossing { before: change.clone(), source: change.clone(), change, owed: None };
            let issue = Issue { id, home, ..Issue::default() };
            let order = Order { write: &Write::Edit(vec![crossing]), issue: &issue, source: "", attempt: 0 };
            let Ok(Answer::Issue { issue, .. }) = side.apply(order).await else { panic!("{path}") };
            assert_eq!(labels(&issue), names(&list));
        }
        _ if path.contains("/issues?") => {
            let page = side.page(Feed::Issues, &home, &Cursor::Start).await.unwrap();
            assert_eq!(page.news.len(), json.as_array().unwrap().len());
            assert_eq!(page.done, !exchange["headers"]["link"].as_str().unwrap().contains(r#"rel="next""#));
            for (news, json) in page.news.iter().zip(json.as_array().unwrap()) {
                let News::Issue(heard) = news else { panic!("{news:?}") };
                assert_decoded(heard.issue.as_ref().unwrap(), json);
            }
        }
        _ if path.ends_with("/issues") => {
            let Ok(Found::Issue(issue)) = side.read(&id).await else { panic!("{path}") };
            assert_decoded(&issue, json);
        }
        _ => {
            let repository = api.repository_by_id(1000, "").await.unwrap();
            assert_eq!(json["full_name"], repository.full_name.to_string());
        }
    }
}
