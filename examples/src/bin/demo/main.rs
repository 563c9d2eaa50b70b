//! Follows one issue through the whole system. Each result is read back from where it arrived.

mod stage;

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use testkit::github::{self, Reason};
use testkit::tracker::{self, Category};
use testkit::{Call, StandIn};

use self::stage::{PROJECT, REPO, Stage};

/// Runs hookbridge and github-sync between stand-ins for GitHub and the tracker, all on this machine
#[derive(Parser)]
struct Options {
    /// Stay up afterwards, and print curl lines to try
    #[arg(long)]
    keep_running: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(code) = rerun_without_proxy()? {
        return Ok(code);
    }
    let mut stage = Stage::start().await?;
    let mut shown = show(&mut stage).await;
    if shown.is_ok() && options.keep_running {
        shown = keep_running(&stage).await;
    }
    stage.stop_listener().await?;
    shown.map(|()| ExitCode::SUCCESS)
}

/// The clients honour a proxy, which could not reach this machine's loopback.
fn rerun_without_proxy() -> Result<Option<ExitCode>> {
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    if proxies.iter().all(|name| std::env::var_os(name).is_none()) {
        return Ok(None);
    }
    let mut demo = Command::new(std::env::current_exe()?);
    proxies.iter().fold(demo.args(std::env::args_os().skip(1)), Command::env_remove);
    Ok(Some(if demo.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

fn say(place: &str, fact: impl std::fmt::Display) {
    println!("   {place:<9} {fact}");
}

async fn show(stage: &mut Stage) -> Result<()> {
    stage.start_listener().await?;
    println!("The bridge and the listener are the real ones. GitHub and the tracker are stand-ins.");

    println!("\n1. An issue is opened on GitHub.");
    let issue = stage.repo.open("Gears slip", "Under load.");
    say("GitHub", format_args!("{REPO}#{} {:?}", issue.number, issue.get().title));
    let copy = stage.until("the copy", async || stage.tracker.copy_of(&issue)).await?;
    let key = copy.get().key;
    say("tracker", format_args!("{key} {:?}", copy.get().title));
    stage.quiet().await?;

    println!("\n2. It is retitled and commented on in the tracker.");
    copy.retitle("Gears slip under load");
    stage.until("the new title", async || issue.get().title == copy.get().title).await?;
    say("GitHub", format_args!("{REPO}#{} {:?}", issue.number, issue.get().title));
    copy.comment("Seen on the test rig too.");
    let comment = stage.until("the comment", async || issue.comments().pop()).await?;
    let paragraphs: Vec<_> = comment.body.split("\n\n").collect();
    ensure!(paragraphs.len() == 3, "the comment arrived as {:?}", comment.body);
    say("GitHub", paragraphs[0]);
    say("", paragraphs[1]);

    println!("\n3. The listener's own writes come back to it as webhooks.");
    stage.quiet().await?;
    let (stored, writes) = (stage.stored().await?, stage.writes());
    ensure!(writes == 3, "3 changes caused {writes} writes");
    say("bridge", format_args!("{stored} events stored, all acknowledged"));
    say("listener", format_args!("{writes} writes for 3 changes: no echo"));

    println!("\n4. GitHub delivers every webhook again.");
    let first = stage.github.webhooks().attempts().len();
    stage.github.webhooks().redeliver_all();
    stage.quiet().await?;
    let accepted =
        stage.github.webhooks().attempts()[first..].iter().filter(|it| it.status == Some(202)).count();
    let (stored, written) = (stage.stored().await? - stored, stage.writes() - writes);
    ensure!(
        (accepted, stored, written) == (first, 0, 0),
        "{accepted} accepted, {stored} stored, {written} written"
    );
    say("bridge", format_args!("{accepted} accepted, {stored} stored"));
    say("listener", format_args!("{written} writes"));

    println!("\n5. The listener is stopped, and the issue is closed on GitHub.");
    stage.stop_listener().await?;
    issue.close(Reason::Completed);
    let lag = stage.until("the webhook", async || stage.lag().await.ok().filter(|lag| *lag > 0)).await?;
    say("bridge", format_args!("{lag} event waiting"));
    say("tracker", format_args!("{key} is still in {}", copy.get().status.name));

    println!("\n6. The listener starts again.");
    stage.start_listener().await?;
    stage.until("the copy to close", async || copy.get().category() == Category::Completed).await?;
    stage.quiet().await?;
    say("bridge", format_args!("{} events waiting", stage.lag().await?));
    say("tracker", format_args!("{key} is in {}", copy.get().status.name));
    ensure!(stage.writes() == writes + 1, "closing caused {} writes", stage.writes() - writes);
    Ok(())
}

async fn keep_running(stage: &Stage) -> Result<()> {
    const TOKEN: &str = "demo";
    stage.github.add_token(TOKEN, github::PERSON);
    stage.tracker.set_identity_lifetime(std::time::Duration::from_secs(365 * 24 * 3600));
    stage.tracker.add_agent("pat_demo", tracker::PERSON);
    let login = Call::new(reqwest::Method::POST, "/token").bearer("pat_demo");
    let identity = stage.tracker.answer(&login).json();
    let identity = identity["access_token"].as_str().unwrap_or_default();

    let curl = |token: &str, url: String| {
        format!("curl -sSw '\\n' --noproxy '*' -H 'Authorization: Bearer {token}' {url}")
    };
    let on_github = |path: &str| curl(TOKEN, format!("{}/repos/{REPO}/{path}", stage.github.api_url()));
    let in_tracker = |path: &str| curl(identity, format!("{}/api/v1/{path}", stage.tracker.url()));
    let json = "-H 'Content-Type: application/json' -d";
    println!("\nStill running; Ctrl-C stops it. In another terminal:");
    println!("\n# Ask the listener about the issue. Try `status` and `doctor` too.");
    println!(
        "(. {}; NO_PROXY=127.0.0.1 cargo run -q --bin github-sync -- explain {PROJECT}-1)",
        stage.env_file.display()
    );
    println!("\n# Open an issue on GitHub, and read its copy in the tracker.");
    println!(r#"{} {json} '{{"title":"Belt squeaks"}}'"#, on_github("issues"));
    println!("sleep 1\n{}", in_tracker(&format!("issues/{PROJECT}-2")));
    println!("\n# Comment in the tracker, and read the comment on GitHub.");
    println!(r#"{} {json} '{{"body":"Needs oil."}}'"#, in_tracker(&format!("issues/{PROJECT}-2/comments")));
    println!("sleep 1\n{}", on_github("issues/2/comments"));
    println!("\n# Open an issue in the tracker, retitle and close it, and read its copy on GitHub.");
    println!(r#"{} {json} '{{"title":"Chain rattles"}}'"#, in_tracker(&format!("projects/{PROJECT}/issues")));
    let edit = r#"'{"title":"Chain rattled","status":"Done"}'"#;
    println!("{} -X PATCH {json} {edit}", in_tracker(&format!("issues/{PROJECT}-3")));
    println!("sleep 3\n{}", on_github("issues/3"));
    #[cfg(unix)]
    {
        let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        }
    }
    #[cfg(not(unix))]
    Ok(tokio::signal::ctrl_c().await?)
}
