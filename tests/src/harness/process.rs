//! Child processes with a cleared environment and captured output.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::wait::{PATIENCE, eventually, eventually_async, within};

/// A program to run. It sees only the variables set here, and works in an empty directory.
#[derive(Clone)]
pub struct Command {
    program: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<String, OsString>,
    stdin: Vec<u8>,
    patience: Duration,
}

impl Command {
    pub fn new(program: PathBuf) -> Self {
        Self { program, args: Vec::new(), env: BTreeMap::new(), stdin: Vec::new(), patience: PATIENCE }
    }

    pub fn args(mut self, args: &[impl AsRef<OsStr>]) -> Self {
        self.args.extend(args.iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// How long to wait for it to exit, for jobs that take over two minutes.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub async fn run(&self) -> Output {
        self.spawn().wait().await
    }

    pub fn spawn(&self) -> Process {
        let start = || -> std::io::Result<_> {
            let dir = tempfile::tempdir()?;
            let file = |name| dir.path().join(name);
            fs::write(file("stdin"), &self.stdin)?;
            fs::create_dir(file("work"))?;
            let child = std::process::Command::new(&self.program)
                .args(&self.args)
                .env_clear()
                .envs(&self.env)
                .current_dir(file("work"))
                .stdin(File::open(file("stdin"))?)
                .stdout(File::create(file("stdout"))?)
                .stderr(File::create(file("stderr"))?)
                .spawn()?;
            Ok((child, dir))
        };
        let name = format!("{} {:?}", self.program.file_name().unwrap_or_default().display(), self.args);
        let (child, dir) = start().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process { name, child, dir, patience: self.patience }
    }
}

/// A running program. Dropping it kills it, and shows its log if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    dir: TempDir,
    patience: Duration,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn read(&self, stream: &str) -> Vec<u8> {
        fs::read(self.dir.path().join(stream)).unwrap_or_default()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy_owned(self.read("stdout"))
    }

    /// What it has logged so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy_owned(self.read("stderr"))
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} to log {text:?}", self.name), || self.stderr().contains(text)).await;
    }

    /// Waits until it answers a GET of `url` with 200.
    pub async fn wait_for_ok(&mut self, url: &str) {
        let client = super::http_client();
        eventually_async(url, async || {
            assert!(self.is_running(), "{} exited", self.name);
            client.get(url).send().await.is_ok_and(|response| response.status() == 200)
        })
        .await;
    }

    /// The most memory that it has had resident, in bytes. Only Linux tells.
    pub fn peak_rss(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", "kB"))?;
        Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
    }

    /// Sends a signal, named as `kill` names it: `TERM`, `INT`, `STOP`.
    pub fn signal(&self, name: &str) {
        let sent =
            std::process::Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name} to {}", self.name);
    }

    /// Sends SIGTERM and waits.
    pub async fn terminate(self) -> Output {
        self.signal("TERM");
        self.wait().await
    }

    /// Sends SIGKILL and waits.
    pub async fn kill(mut self) -> Output {
        self.child.kill().expect("a child can be killed");
        self.wait().await
    }

    pub async fn wait(mut self) -> Output {
        let mut peak_rss = None;
        let status = within(self.patience, &format!("{} to exit", self.name), async || {
            peak_rss = self.peak_rss().or(peak_rss);
            self.child.try_wait().expect("a child can be waited for")
        })
        .await;
        let (stdout, stderr) = (self.stdout(), self.stderr());
        Output {
            name: self.name.clone(),
            code: status.code(),
            stdout,
            stderr,
            bytes: self.read("stdout"),
            peak_rss,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            let log = self.stderr();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {} logged:\n{}", self.name, lines[lines.len().saturating_sub(100)..].join("\n"));
        }
    }
}

/// How a program ended.
#[derive(Clone, Debug)]
pub struct Output {
    name: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Standard output exactly as written.
    pub bytes: Vec<u8>,
    /// In bytes, as last seen before it exited.
    pub peak_rss: Option<u64>,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { name, stdout, stderr, .. } = &self;
        assert_eq!(
            self.code,
            Some(code),
            "the exit code of {name}\n--- stdout:\n{stdout}\n--- stderr:\n{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}
