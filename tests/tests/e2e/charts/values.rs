//! What the charts accept and refuse.

use std::fs;

use clap::CommandFactory;
use serde_json::{Value, json};

use super::cluster::{chart_path, helm};

/// The variables that a chart sets itself, or that belong in its Secret.
fn is_left_out(variable: &str) -> bool {
    let managed = ["SYNC_REPOS", "SYNC_HEALTH_PORT", "BRIDGE_DATA", "BRIDGE_LISTEN", "BRIDGE_DATABASE_URL"];
    managed.contains(&variable) || variable.ends_with("_TOKEN") || variable.ends_with("_FILE")
}

#[test]
fn the_schemas_list_every_setting() {
    let serve = hookbridge::cli::Cli::command().find_subcommand("serve").unwrap().clone();
    for (chart, command) in [("github-sync", github_sync::cli::Cli::command()), ("hookbridge", serve)] {
        let schema = fs::read(chart_path(chart).join("values.schema.json")).unwrap();
        let schema: Value = serde_json::from_slice(&schema).unwrap();
        for variable in command.get_arguments().filter_map(|flag| flag.get_env()?.to_str()) {
            let listed = schema["properties"]["settings"]["properties"].get(variable).is_some();
            assert_eq!(listed, !is_left_out(variable), "{variable} in charts/{chart}/values.schema.json");
        }
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn every_render_is_the_same_and_holds_no_secret() {
    let monitored = json!({"enabled": true, "labels": {"release": "prometheus"}});
    for (chart, values, expected) in [
        ("github-sync", json!({}), "kind: NetworkPolicy"),
        ("hookbridge", json!({}), "kind: Service\n"),
        ("github-sync", json!({"repos": ["a/b", "c/*"]}), "\"a/b,c/*\""),
        ("github-sync", json!({"settings": {"SYNC_DISCOVERY_MS": 3_000_000}}), "\"3000000\""),
        ("github-sync", json!({"proxy": {"url": "http://proxy:3128"}}), "HTTPS_PROXY"),
        ("github-sync", json!({"persistence": {"existingClaim": "old"}}), "claimName: \"old\""),
        (
            "github-sync",
            json!({"serviceMonitor": monitored, "networkPolicy": {"enabled": false}}),
            "prometheus",
        ),
        ("hookbridge", json!({"serviceMonitor": monitored}), "kind: ServiceMonitor"),
        ("hookbridge", json!({"ingress": {"enabled": true, "host": "a.example"}}), "proxy-body-size: 25m"),
    ] {
        let template = helm(&["template", "--set", "existingSecret=tokens"], chart, &values);
        let rendered = template.run().await.success().stdout;
        assert!(rendered.contains(expected) && !rendered.contains("kind: Secret"), "{rendered}");
        assert_eq!(rendered, template.run().await.success().stdout);
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn mistakes_are_refused_by_name() {
    for (chart, mistake, named) in [
        ("github-sync", "existingSecret=", "existingSecret"),
        ("github-sync", "replicaCount=2", "replicaCount"),
        ("github-sync", "repos={widget}", "/repos/0"),
        ("github-sync", "settings.GITHUB_TOKEN=in-the-clear", "GITHUB_TOKEN would be kept in the clear"),
        ("hookbridge", "settings.BRIDGE_ADMIN_TOKEN=in-the-clear", "the Secret that existingSecret names"),
        ("github-sync", "settings.SYNC_PUBLSH=a/b", "SYNC_PUBLSH"),
        ("github-sync", "settings.SYNC_DIRECTION=up", "SYNC_DIRECTION"),
        ("github-sync", "settings.SYNC_POLL_INTERVAL=60", "SYNC_POLL_INTERVAL"),
        ("github-sync", "settings.BRIDGE_URL=hooks.example.com", "BRIDGE_URL"),
        ("github-sync", "caCertificates=ca.pem", "caCertificates"),
        ("github-sync", "serviceMonitor.enabled=true", "metricsFrom"),
        ("hookbridge", "existingSecret=", "existingSecret"),
        ("hookbridge", "replicaCount=2", "postgres.enabled"),
        ("hookbridge", "settings.BRIDGE_DATABASE_URL=postgres://db", "BRIDGE_DATABASE_URL"),
        ("hookbridge", "ingress.enabled=true", "ingress.host"),
        ("hookbridge", "ingress.host=https://hooks.example.com", "/ingress/host"),
        ("hookbridge", "persistence.size=10", "/persistence/size"),
    ] {
        let template = helm(&["template", "--set", mistake], chart, &json!({"existingSecret": "tokens"}));
        let error = template.run().await.exits(1).stderr;
        assert!(error.contains(named), "{mistake}: {error}");
    }
}
