use std::time::Duration;

use hookbridge_sdk::{Adapter, Bridge, ErrorKind, Start};

use crate::support::*;

#[tokio::test]
async fn a_reader_sees_only_its_terminals_and_changes_only_their_subscriptions() {
    let hub = Hub::start().await;
    hub.sender.post("push", "ours").await;
    let theirs = hub.admin.terminal("theirs");
    theirs.create(Adapter::Gitea).await.unwrap();
    theirs.send("push", "theirs").await.unwrap();
    theirs.subscription("s").create(Start::Earliest).await.unwrap();
    let token = hub.admin.create_token("reader", ["GitHub"]).await.unwrap();
    let reader = Bridge::new(&hub.url, token.clone()).unwrap();

    let listed = reader.terminals().await.unwrap();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|info| (&*info.name, info.adapter))),
        [("github", Adapter::Github)]
    );
    let (ours, theirs) = (reader.terminal("github"), reader.terminal("theirs"));
    assert_eq!(ours.body(1).await.unwrap(), "ours");
    ours.subscription("s").create(Start::Latest).await.unwrap();
    ours.subscription("s").reset(Start::Earliest).await.unwrap();
    ours.subscription("s").delete().await.unwrap();

    let hidden = [
        theirs.info().await.err(),
        theirs.body(1).await.err(),
        theirs.headers(1).await.err(),
        theirs.read(Start::Earliest).await.err(),
        theirs.subscriptions().await.err(),
        theirs.subscription("s").info().await.err(),
        theirs.subscription("t").create(Start::Latest).await.err(),
        theirs.subscription("s").reset(Start::Latest).await.err(),
        theirs.subscription("s").delete().await.err(),
    ];
    assert_eq!(hidden.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::TerminalNotFound); 9]);
    let forbidden = [
        ours.create(Adapter::Github).await.err(),
        ours.rotate_secret(None, Duration::ZERO).await.err(),
        ours.set_retention(Some(Duration::from_millis(1))).await.err(),
        ours.erase(1).await.err(),
        ours.send("push", "{}").await.err(),
        ours.delete().await.err(),
        reader.create_token("more", ["github"]).await.err(),
        reader.tokens().await.err(),
        reader.revoke_token("reader").await.err(),
        reader.backup().await.err(),
    ];
    assert_eq!(forbidden.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::Forbidden); 10]);
    let metrics = hub.sender.http.get(format!("{}/metrics", hub.url)).bearer_auth(token.expose());
    assert_eq!(Sender::status(metrics).await, 403);
}

#[tokio::test]
async fn a_grant_does_not_pass_to_a_new_terminal_of_the_same_name() {
    let hub = Hub::start().await;
    let reader = Bridge::new(&hub.url, hub.admin.create_token("reader", ["github"]).await.unwrap()).unwrap();
    hub.github.delete().await.unwrap();
    hub.github.create(Adapter::Github).await.unwrap();
    assert_eq!(reader.terminals().await.unwrap(), []);
}

#[tokio::test]
async fn only_the_health_routes_are_open_and_a_token_in_the_url_counts_for_nothing() {
    let hub = Hub::start().await;
    for (path, status) in [
        ("healthz", 200),
        ("readyz", 200),
        ("metrics", 401),
        ("v1/terminals", 401),
        ("v1/terminals/github/socket", 401),
    ] {
        let url = format!("{}/{path}?token={ADMIN_TOKEN}&access_token={ADMIN_TOKEN}", hub.url);
        assert_eq!(Sender::status(hub.sender.http.get(url)).await, status, "{path}");
    }
    let stranger = Bridge::new(&hub.url, "hbr_made-up").unwrap();
    assert_eq!(
        stranger.terminal("github").read(Start::Latest).await.unwrap_err().kind(),
        ErrorKind::Unauthorized
    );
    assert!(!format!("{stranger:?}").contains("made-up"));
}

#[tokio::test]
async fn no_token_reaches_the_disk_and_no_token_or_secret_the_log() {
    let hub = Hub::binary().await;
    let token = hub.admin.create_token("reader", ["github"]).await.unwrap();
    Bridge::new(&hub.url, token.clone()).unwrap().terminal("github").read(Start::Latest).await.unwrap();
    let secret = hub.github.rotate_secret(None, Duration::ZERO).await.unwrap();
    hub.process().wait_for_log("rotated a secret").await;

    let (disk, log) = (String::from_utf8_lossy_owned(hub.bytes_on_disk()), hub.process().stderr());
    assert!(disk.contains("reader") && !disk.contains(token.expose()) && !disk.contains(ADMIN_TOKEN));
    assert!([token.expose(), secret.expose(), SECRET, ADMIN_TOKEN].iter().all(|text| !log.contains(text)));
}
