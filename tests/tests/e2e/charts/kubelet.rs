//! Stands in for a kubelet: runs a Pod from the API server in its image's files, with its user,
//! variables and volumes on a read-only root. Pods share the host's network, and have no resource limits.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::harness::{Command, Process, eventually_async};

use super::cluster::{Namespace, items, text, tool};

pub struct Pod<'a> {
    namespace: &'a Namespace,
    object: Value,
}

/// A pod whose container has passed its probes.
pub struct Running<'a> {
    pub pod: Pod<'a>,
    pub process: Process,
}

impl Namespace {
    /// Waits for a pod of the release that no node has yet, and takes it.
    pub async fn schedule(&self, release: &str) -> Pod<'_> {
        let object = eventually_async(&format!("a new pod of {release}"), async || {
            self.list("pods", release).await.into_iter().find(|pod| pod["spec"]["nodeName"].is_null())
        })
        .await;
        let binding = json!({"metadata": {"name": object["metadata"]["name"]}, "target": {"name": "node"}});
        self.create("Binding", binding).await;
        Pod { namespace: self, object }
    }

    pub async fn start(&self, release: &str) -> Running<'_> {
        self.schedule(release).await.start().await
    }

    /// Where a claim's files are.
    pub fn claim_path(&self, claim: &str) -> PathBuf {
        self.disk.path().join(claim)
    }

    async fn read_secret(&self, name: &Value) -> BTreeMap<String, String> {
        let secret = self.get(&format!("secret/{}", text(name))).await;
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        secret["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }
}

impl<'a> Pod<'a> {
    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn container(&self) -> &Value {
        &self.object["spec"]["containers"][0]
    }

    /// The image's folder and its configuration.
    fn image(&self) -> (PathBuf, Value) {
        let reference = text(&self.container()["image"]);
        let name = reference.strip_circumfix("localhost/", env!("CARGO_PKG_VERSION"));
        let name = name.expect("the chart's appVersion is the crates' version").trim_end_matches(':');
        let root = PathBuf::from(std::env::var_os("CHART_IMAGES").unwrap()).join(name);
        let manifest: Value =
            serde_json::from_slice(&fs::read(root.with_extension("json")).unwrap()).unwrap();
        (root, manifest["OCIv1"]["config"].clone())
    }

    /// As `NAME=value`, with later entries overriding earlier ones.
    async fn variables(&self) -> Vec<String> {
        let mut variables: Vec<String> =
            items(&self.image().1["Env"]).iter().map(|it| text(it).into()).collect();
        for source in items(&self.container()["envFrom"]) {
            let secret = self.namespace.read_secret(&source["secretRef"]["name"]).await;
            variables.extend(secret.iter().map(|(name, value)| format!("{name}={value}")));
        }
        for variable in items(&self.container()["env"]) {
            let value = match &variable["valueFrom"]["secretKeyRef"] {
                Value::Null => text(&variable["value"]).to_owned(),
                source => self.namespace.read_secret(&source["name"]).await[text(&source["key"])].clone(),
            };
            variables.push(format!("{}={value}", text(&variable["name"])));
        }
        variables
    }

    /// The volume's folder, which is made on first use.
    async fn volume(&self, volume: &Value) -> PathBuf {
        let path = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => {
                self.namespace.get(&format!("pvc/{claim}")).await;
                self.namespace.claim_path(claim)
            }
            None => self.namespace.disk.path().join(self.name()).join(text(&volume["name"])),
        };
        if path.exists() {
            return path;
        }
        fs::create_dir_all(&path).unwrap();
        let group = self.object["spec"]["securityContext"]["fsGroup"].as_u64().map(|id| id as u32);
        chown(&path, None, group).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o2770)).unwrap();
        if let Some(name) = volume["configMap"]["name"].as_str() {
            for (file, content) in
                self.namespace.get(&format!("cm/{name}")).await["data"].as_object().unwrap()
            {
                fs::write(path.join(file), text(content)).unwrap();
            }
        }
        for item in items(&volume["secret"]["items"]) {
            let secret = self.namespace.read_secret(&volume["secret"]["secretName"]).await;
            fs::write(path.join(text(&item["path"])), &secret[text(&item["key"])]).unwrap();
        }
        path
    }

    /// A command inside the container, as `kubectl exec` would run it.
    pub async fn exec(&self, args: &[&str]) -> Command {
        let (root, image) = self.image();
        let enter = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/charts/enter.sh");
        let mut command = tool("unshare").args(&["--mount", "bash", enter]).args(&[&root]);
        command = command.args(&["/etc/hosts", "/etc/hosts", "ro"]);
        for mount in items(&self.container()["volumeMounts"]) {
            let volume = items(&self.object["spec"]["volumes"]).iter().find(|it| it["name"] == mount["name"]);
            let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
            let source = self.volume(volume.unwrap()).await;
            command = command.args(&[source]).args(&[text(&mount["mountPath"]), mode]);
        }
        let user = &self.object["spec"]["securityContext"];
        let confine = [
            "/usr/bin/unshare".into(),
            format!("--root={}", root.display()),
            format!("--wd={}", text(&image["WorkingDir"])),
            format!("--setuid={}", user["runAsUser"]),
            format!("--setgid={}", user["runAsGroup"]),
        ];
        command.args(&["--", "env", "-i"]).args(&self.variables().await).args(&confine).args(args)
    }

    /// Runs a command that must succeed, and gives what it printed, trimmed.
    pub async fn ask(&self, args: &[&str]) -> String {
        self.exec(args).await.run().await.success().stdout.trim().into()
    }

    /// The container's own process.
    pub async fn command(&self) -> Command {
        let image = self.image().1;
        let words = items(&image["Entrypoint"]).iter().chain(items(&self.container()["args"]));
        self.exec(&words.map(text).collect::<Vec<_>>()).await
    }

    pub async fn start(self) -> Running<'a> {
        let mut process = self.command().await.spawn();
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &self.container()[probe]["httpGet"];
            let port = items(&self.container()["ports"]).iter().find(|port| port["name"] == request["port"]);
            let url =
                format!("http://127.0.0.1:{}{}", port.unwrap()["containerPort"], text(&request["path"]));
            process.wait_for_ok(&url).await;
        }
        self.report_ready().await;
        Running { pod: self, process }
    }

    pub async fn report_ready(&self) {
        let status =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let patch = ["patch", "pod", self.name(), "--subresource", "status", "--patch", &status.to_string()];
        self.namespace.kubectl(&patch).run().await.success();
    }
}

impl Running<'_> {
    /// Waits until the control plane asks for a stop, and obeys. No other pod of the release may exist
    /// by then, since it would be after the same volume.
    pub async fn stop_alone(self) {
        let Self { pod, process } = self;
        let release = text(&pod.object["metadata"]["labels"]["app.kubernetes.io/instance"]);
        eventually_async("the pod to be told to stop", async || {
            let pods = pod.namespace.list("pods", release).await;
            assert_eq!(pods.len(), 1, "{release} has two pods at once");
            pods[0]["metadata"]["deletionTimestamp"].is_string()
        })
        .await;

        let limit = text(&pod.container()["resources"]["limits"]["memory"]);
        let peak = process.peak_rss().unwrap() >> 20;
        println!("{release} peaked at {peak} MiB of {limit}");
        assert!(peak < limit.trim_end_matches("Mi").parse().unwrap());

        process.terminate().await.success();
        pod.namespace.kubectl(&["delete", "pod", pod.name(), "--force"]).run().await.success();
    }
}
