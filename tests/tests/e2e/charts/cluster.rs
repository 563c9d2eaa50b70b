//! A namespace on the suite's API server, driven by `helm` and `kubectl`.

use std::env;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::harness::{Command, Output};

/// A program from the suite's `PATH`, pointed at its cluster.
pub fn tool(name: &str) -> Command {
    let inherited = |name| env::var_os(name).expect("run this through .ci/suites/charts.sh");
    let command = Command::new(name.into()).env("HOME", inherited("CHART_IMAGES"));
    command.env("PATH", inherited("PATH")).env("KUBECONFIG", inherited("KUBECONFIG"))
}

pub fn chart_path(chart: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../charts").join(chart)
}

/// A `helm` command on a release that is named after its chart.
pub fn helm(verb: &[&str], chart: &str, values: &Value) -> Command {
    let command = tool("helm").args(verb).args(&[chart]).args(&[chart_path(chart)]);
    command.args(&["--values", "-"]).stdin(values.to_string())
}

/// A fresh namespace that enforces Pod Security's "restricted" profile.
pub struct Namespace {
    pub name: String,
    /// Holds its volumes.
    pub disk: TempDir,
}

impl Namespace {
    pub async fn new() -> Self {
        let name = format!("test-{:08x}", fastrand::u32(..));
        let namespace = Self { name, disk: tempfile::tempdir().unwrap() };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        namespace.create("Namespace", json!({"metadata": {"name": namespace.name, "labels": labels}})).await;
        namespace
    }

    pub fn kubectl(&self, args: &[&str]) -> Command {
        tool("kubectl").args(&["--namespace", &self.name]).args(args)
    }

    pub async fn create(&self, kind: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = ("v1".into(), kind.into());
        self.kubectl(&["create", "--filename", "-"]).stdin(object.to_string()).run().await.success();
    }

    pub async fn create_secret(&self, name: &str, keys: Value) {
        self.create("Secret", json!({"metadata": {"name": name}, "stringData": keys})).await;
    }

    pub async fn get(&self, object: &str) -> Value {
        self.kubectl(&["get", object, "--output", "json"]).run().await.success().json()
    }

    pub async fn list(&self, kinds: &str, release: &str) -> Vec<Value> {
        let selector = format!("app.kubernetes.io/instance={release}");
        let list = self.kubectl(&["get", kinds, "--selector", &selector, "--output", "json"]);
        items(&list.run().await.success().json()["items"]).to_vec()
    }

    /// Installs or upgrades a chart.
    pub async fn install(&self, chart: &str, values: &Value) -> Output {
        helm(&["upgrade", "--install", "--namespace", &self.name], chart, values).run().await.success()
    }

    pub async fn uninstall(&self, release: &str) {
        tool("helm").args(&["uninstall", release, "--namespace", &self.name]).run().await.success();
    }
}

/// The API leaves out an empty list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or_default(Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, not {value}"))
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_namespace_refuses_an_unrestricted_pod() {
    let namespace = Namespace::new().await;
    let run = namespace.kubectl(&["run", "plain", "--image", "localhost/hookbridge"]);
    testkit::harness::eventually_async("the refusal", async || {
        run.run().await.exits(1).stderr.contains("violates PodSecurity")
    })
    .await;
}
