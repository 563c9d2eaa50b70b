use std::time::Duration;

use hookbridge::Settings;
use hookbridge_sdk::{ErrorKind, Start};

use crate::support::*;

fn holds(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}

#[tokio::test]
async fn an_erased_body_is_in_no_file_and_its_event_stays() {
    let hub = Hub::binary().await;
    // Noise is stored as it is, so it can be looked for.
    let bodies = [noise(2000), noise(50_000), noise(2000)];
    for body in &bodies {
        hub.sender.post("push", body.clone()).await;
    }
    let on_disk = || {
        let disk = hub.bytes_on_disk();
        bodies
            .each_ref()
            .map(|body| body.as_chunks::<32>().0.iter().step_by(200).any(|piece| holds(&disk, piece)))
    };
    assert_eq!(on_disk(), [true; 3]);
    hub.run("event erase github 1").await;
    hub.run("event erase github 2").await;
    assert_eq!(on_disk(), [false, false, true]);

    let event = next(&mut hub.github.read(Start::Earliest).with_bodies().await.unwrap()).await;
    assert_eq!((event.seq(), event.body().await.unwrap_err().kind()), (1, ErrorKind::Erased));
    let again = hub.sender.signed(SECRET, "push", event.delivery_id(), bodies[0].clone());
    assert_eq!(Sender::status(again).await, 202);
    assert_eq!(hub.github.body(1).await.unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(hub.github.erase(4).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn the_space_of_pruned_and_deleted_events_is_used_again() {
    let mut hub = Hub::start().await;
    let mut sizes = Vec::new();
    for round in 0..3 {
        for _ in 0..10 {
            hub.github.send("push", noise(100_000)).await.unwrap();
        }
        if round == 0 {
            hub.run("terminal set-retention github 1ms").await;
            eventually_async("pruning", async || hub.github.info().await.unwrap().events == 0).await;
            hub.run("terminal set-retention github 0").await;
        } else {
            hub.github.delete().await.unwrap();
            hub.github.create(hookbridge_sdk::Adapter::Github).await.unwrap();
        }
        hub.stop().await;
        sizes.push(hub.bytes_on_disk().len());
        hub.resume().await;
    }
    assert!(sizes[0] > 1_000_000 && sizes[2] < sizes[0] + 100_000, "{sizes:?}");
}

#[tokio::test]
async fn retention_spares_what_is_younger() {
    let hub = Hub::start().await;
    let witness = hub.admin.terminal("witness");
    hub.sender.post_many(2).await;
    hub.github.set_retention(Some(Duration::from_secs(3600))).await.unwrap();
    // Terminals are pruned in order of name, so the witness's event goes after `github` had its turn.
    let brief =
        hookbridge_sdk::NewTerminal::new(hookbridge_sdk::Adapter::Github).retention(Duration::from_millis(1));
    witness.create(brief).await.unwrap();
    witness.send("push", "{}").await.unwrap();
    eventually_async("pruning", async || witness.info().await.unwrap().events == 0).await;
    assert_eq!(hub.github.info().await.unwrap().events, 2);
}

#[tokio::test]
async fn a_backup_made_under_load_is_a_working_bridge() {
    let mut hub = Hub::start().await;
    hub.sender.post_many(20).await;
    let file = hub.scratch().join("copy.db");
    let backup = hub.command(&format!("backup {}", file.display()));
    tokio::select! {
        output = backup.run() => drop(output.success()),
        () = hub.sender.post_many(usize::MAX) => unreachable!(),
    }
    assert!(backup.run().await.exits(2).stderr.contains("already exists"));

    hub.stop().await;
    hub.restore(&file);
    hub.resume().await;
    let head = hub.sender.post("issues", r#"{"action":"opened"}"#).await;
    assert!(head > 20);
    let mut events = hub.github.read(Start::Earliest).with_bodies().await.unwrap();
    for _ in 0..head {
        assert_eq!(next(&mut events).await.inline_body().unwrap(), r#"{"action":"opened"}"#);
    }
}

#[tokio::test]
async fn a_second_server_cannot_open_the_data_folder() {
    let hub = Hub::start().await;
    let second = hookbridge(&["serve", "--listen", "127.0.0.1:0", "--data"]).args(&[hub.data()]);
    assert!(second.run().await.exits(1).stderr.contains("another bridge is using the data folder"));
    hub.sender.post_many(1).await;
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused() {
    let data = tempfile::tempdir().unwrap();
    rusqlite::Connection::open(data.path().join("bridge.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let error = hookbridge::spawn(Settings::new(data.path())).await.unwrap_err();
    assert!(format!("{error:#}").contains("newer hookbridge"), "{error:#}");
}

/// A limit on the size of files makes writes fail as a full disk does, and can be lifted again.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_gives_503_and_the_bridge_recovers_by_itself() {
    use rlimit::{INFINITY, Resource, prlimit};
    let shell = testkit::harness::Command::new("/bin/sh".into());
    let ignoring_the_signal = ["-c", r#"trap '' XFSZ; exec "$0" "$@""#, env!("CARGO_BIN_EXE_hookbridge")];
    let mut hub = Hub::binary_from(shell.args(&ignoring_the_signal)).await;
    let pid = hub.process().id() as i32;
    let mut events = hub.github.subscribe("s", Start::Latest).await.unwrap();
    let body = noise(100_000);
    let post = async |id: u64| {
        Sender::status(hub.sender.signed(SECRET, "push", &id.to_string(), body.clone())).await
    };

    prlimit(pid, Resource::FSIZE, Some((1 << 20, INFINITY)), None).unwrap();
    let mut stored = Vec::new();
    for id in 0..40 {
        match post(id).await {
            202 => stored.push(id.to_string()),
            status => assert_eq!(status, 503),
        }
    }
    assert!((1..30).contains(&stored.len()), "{stored:?}");
    assert_eq!(Sender::status(hub.sender.signed(SECRET, "push", "spooled", noise(2 << 20))).await, 503);
    assert_eq!(next(&mut events).await.delivery_id(), stored[0], "reading goes on");

    prlimit(pid, Resource::FSIZE, Some((INFINITY, INFINITY)), None).unwrap();
    assert_eq!(post(40).await, 202);
    stored.push("40".into());
    assert!(hub.github.info().await.unwrap().refusals[0].reason.starts_with("not stored"));

    hub.stop().await;
    hub.resume().await;
    assert_eq!(hub.github.info().await.unwrap().head, stored.len() as u64);
    for id in &stored[1..] {
        let event = next(&mut events).await;
        assert!(event.delivery_id() == id && event.body().await.unwrap() == body);
    }
}
