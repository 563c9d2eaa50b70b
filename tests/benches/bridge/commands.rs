//! Every command, from the start of its process to the end.

use std::process::Stdio;

use anyhow::ensure;
use axum::Router;
use bytes::Bytes;
use hookbridge_sdk::Start;
use testkit::harness::{ADMIN_TOKEN, binary};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::sizes::{Subject, Times};

pub async fn time_each(Subject { size, bridge, body }: &Subject, times: &mut Times) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("body.json"), body).unwrap();
    // The harness polls for the end of a process, which is too coarse here.
    let command = |line: &str| {
        let mut command = Command::new(binary("hookbridge"));
        command.args(line.split(' ')).current_dir(&folder).stdout(Stdio::null()).kill_on_drop(true);
        command.env_clear().env("BRIDGE_URL", &bridge.server.url).env("BRIDGE_TOKEN", ADMIN_TOKEN);
        command
    };
    let (events, sent) = (size.events, bridge.terminal.info().await.unwrap().head + 1);
    for (name, arguments) in [
        ("completions", "bash"),
        ("terminal create", "spare --adapter github"),
        ("terminal list", ""),
        ("terminal show", "github"),
        ("terminal rotate-secret", "spare"),
        ("terminal set-retention", "spare 30d"),
        ("token create", "spare --read spare"),
        ("token list", ""),
        ("token revoke", "spare"),
        ("terminal delete", "spare"),
        ("subscription create", "github spare"),
        ("subscription list", ""),
        ("subscription reset", "github spare --from earliest"),
        ("tail", &format!("github --subscription spare --count {events}")),
        ("subscription delete", "github spare"),
        ("send", "github body.json"),
        ("event body", &format!("github {sent}")),
        ("event erase", &format!("github {sent}")),
        ("backup", "copy.db"),
    ] {
        let run = async {
            let output = command(format!("{name} {arguments}").trim()).output().await?;
            ensure!(output.status.success(), String::from_utf8(output.stderr)?);
            Ok(())
        };
        times.of(&format!("`{name}`"), run).await;
    }

    let subscription = bridge.terminal.subscription("spare");
    subscription.create(Start::Earliest).await.unwrap();
    let target = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!("forward github --subscription spare --to http://{}", target.local_addr().unwrap());
    let forward = async {
        let _process = command(&line).stderr(Stdio::null()).spawn().unwrap();
        receive(target, events).await;
        Ok::<_, !>(())
    };
    times.of("`forward`", forward).await;
    subscription.delete().await.unwrap();
}

/// Answers 200 until that many deliveries have come.
async fn receive(listener: TcpListener, deliveries: usize) {
    let received = std::sync::Arc::new(Semaphore::new(0));
    let counter = received.clone();
    let routes = Router::new().fallback(async move |_: Bytes| counter.add_permits(1));
    tokio::select! {
        stopped = axum::serve(listener, routes) => panic!("the target stopped: {stopped:?}"),
        _ = received.acquire_many(deliveries as u32) => {}
    }
}
