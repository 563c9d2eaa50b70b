//! Runs the demo, and the lines that it prints.

use testkit::harness::{Command, eventually, eventually_async, free_port};

fn demo() -> Command {
    Command::new(env!("CARGO_BIN_EXE_demo").into())
}

#[tokio::test]
async fn the_demo_reaches_its_end_even_with_a_proxy_set() {
    let proxy = format!("http://127.0.0.1:{}", free_port());
    let output = demo().env("HTTP_PROXY", proxy).run().await.success();
    for fact in [r#"WID-1 "Gears slip""#, "3 writes for 3 changes", "0 stored", "WID-1 is in Done"] {
        assert!(output.stdout.contains(fact), "no {fact:?} in:\n{}", output.stdout);
    }
    assert_eq!(output.stderr, "");
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_printed_curl_lines_work() {
    let demo = demo().args(&["--keep-running"]).spawn();
    let transcript =
        eventually("the last line", || Some(demo.stdout()).filter(|it| it.ends_with("/issues/3\n"))).await;
    let lines: Vec<_> = transcript.lines().filter(|line| line.starts_with("curl ")).collect();
    let answers = [
        "Belt squeaks",
        "Belt squeaks",
        "Needs oil.",
        "Needs oil.",
        "Chain rattles",
        "Chain rattled",
        r#""state":"closed""#,
    ];
    assert_eq!(lines.len(), answers.len(), "{transcript}");
    for (line, answer) in lines.into_iter().zip(answers) {
        let curl =
            Command::new("/bin/sh".into()).args(&["-c", line]).env("PATH", std::env::var("PATH").unwrap());
        eventually_async(line, async || curl.run().await.success().stdout.contains(answer)).await;
    }
    demo.signal("INT");
    demo.wait().await.success();
}
