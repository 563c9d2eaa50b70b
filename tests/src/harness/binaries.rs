//! Finds the workspace's binaries, which cargo does not build for another package's tests.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// The path of `hookbridge` or `github-sync`: from `HOOKBRIDGE_BIN` or `GITHUB_SYNC_BIN`, else freshly built.
pub fn binary(name: &str) -> PathBuf {
    static BUILT: LazyLock<Result<BTreeMap<String, PathBuf>, String>> = LazyLock::new(build);
    if let Some(path) = env::var_os(format!("{}_BIN", name.to_uppercase().replace('-', "_"))) {
        return path.into();
    }
    let built = BUILT.as_ref().unwrap_or_else(|errors| panic!("cannot build the binaries:\n{errors}"));
    built.get(name).unwrap_or_else(|| panic!("the workspace has no binary named {name}")).clone()
}

fn build() -> Result<BTreeMap<String, PathBuf>, String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--bins", "--message-format", "json-render-diagnostics"]);
    // Naming a test brings in the features of dev-dependencies, so everything that `cargo test` compiled is reused.
    cargo.args(if cfg!(debug_assertions) { ["--test", "e2e"] } else { ["--profile", "release"] });
    // Cargo sets these for a test, and some build scripts run again when they change.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy_owned(output.stderr));
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let executable = |message: Value| {
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.filter_map(executable).collect())
}
