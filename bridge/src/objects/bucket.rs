//! An S3 bucket, or a prefix in one, and the names of what the bridge keeps there:
//!
//! ```text
//! bodies/<terminal>/<delivery>   a packed body
//! inbox/<terminal>/<delivery>    its envelope, until the store has it
//! dead/<terminal>/<delivery>     an envelope that was given up on
//! deleted/<terminal>             the terminal's objects are still to be removed
//! ```

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use hookbridge_sdk::wire::Problem;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use sha2::{Digest, Sha256};
use url::Url;

use crate::random;
use crate::store::{Envelope, Error, Result, Terminal};

#[derive(Clone, Copy)]
pub enum Area {
    Bodies,
    Inbox,
    Dead,
    Deleted,
}

impl Area {
    fn path(self, key: &str) -> Path {
        let area = match self {
            Self::Bodies => "bodies",
            Self::Inbox => "inbox",
            Self::Dead => "dead",
            Self::Deleted => "deleted",
        };
        format!("{area}/{key}").into()
    }
}

/// Differs between terminals of one name, and between databases, where ids would not.
pub fn folder(terminal: &Terminal) -> String {
    format!("{}.{}", terminal.name, terminal.created_at.as_millisecond())
}

/// Follows from what a store keeps of an event, and sorts by time. A redelivery has a key of its own,
/// so it can neither replace a body nor bring an erased one back.
pub fn key(terminal: &Terminal, envelope: &Envelope, mark: u32) -> String {
    let id = hex::encode(&Sha256::digest(&envelope.delivery_id)[..8]);
    format!("{}-{id}-{mark:08x}", keys_from(terminal, envelope.received_at))
}

/// Sorts after the keys of everything that the terminal received before `time`, and before the rest.
pub fn keys_from(terminal: &Terminal, time: jiff::Timestamp) -> String {
    format!("{}/{:013}", folder(terminal), time.as_millisecond().max(0))
}

impl From<object_store::Error> for Error {
    fn from(cause: object_store::Error) -> Self {
        // After its message, S3 may quote the request, session token included.
        let text = hookbridge_sdk::causes(&cause);
        Self::Failed(format!("the object store: {}", text.split("</Message>").next().unwrap_or_default()))
    }
}

#[derive(Clone)]
pub struct Bucket {
    objects: Arc<dyn ObjectStore>,
    url: Arc<str>,
}

impl Bucket {
    /// Takes the rest of its settings from the `AWS_*` variables, and tries each thing that it will do.
    pub async fn open(url: &str) -> Result<Self> {
        let usage = || Problem::invalid("expected s3://bucket/prefix, with the keys in the AWS_* variables");
        let url =
            Url::parse(url).ok().filter(|url| url.scheme() == "s3" && is_plain(url)).ok_or_else(usage)?;
        let name = url.host_str().filter(|_| url.port().is_none()).ok_or_else(usage)?;
        let prefix = Path::from_url_path(url.path()).map_err(|_| usage())?;
        // The default is to keep trying for three minutes.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..Default::default() };
        let s3 = from_env(name)?.with_retry(retry).build()?;
        let bucket = Self {
            objects: Arc::new(PrefixStore::new(s3, prefix)),
            url: url.as_str().trim_end_matches('/').into(),
        };

        bucket.check().await?;
        let probe = random::token("probe-");
        bucket.put(Area::Bodies, &probe, Bytes::from_static(b"probe")).await?;
        bucket.get(Area::Bodies, &probe).await?;
        bucket.delete(Area::Bodies, &probe).await?;
        Ok(bucket)
    }

    pub async fn check(&self) -> Result<()> {
        self.list(Area::Deleted, "").try_next().await.map(drop)
    }

    /// For people.
    pub fn url(&self, area: Area, key: &str) -> String {
        format!("{}/{}", self.url, area.path(key))
    }

    pub async fn put(&self, area: Area, key: &str, bytes: Bytes) -> Result<()> {
        Ok(self.objects.put(&area.path(key), bytes.into()).await.map(drop)?)
    }

    pub async fn get(&self, area: Area, key: &str) -> Result<Option<Bytes>> {
        match self.objects.get(&area.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
    }

    /// The keys in a terminal's folder, or with `""` in the whole area, in order.
    pub fn list(&self, area: Area, folder: &str) -> BoxStream<'static, Result<String>> {
        let key = |path: &str| path.split_once('/').unwrap_or_default().1.to_owned();
        self.objects
            .list(Some(&area.path(folder)))
            .map(move |found| Ok(key(found?.location.as_ref())))
            .boxed()
    }

    pub async fn delete(&self, area: Area, key: &str) -> Result<()> {
        self.delete_all(area, vec![key.to_owned()]).await
    }

    pub async fn delete_all(&self, area: Area, keys: Vec<String>) -> Result<()> {
        let paths = futures_util::stream::iter(keys).map(move |key| Ok(area.path(&key))).boxed();
        let mut outcomes = self.objects.delete_stream(paths);
        while let Some(outcome) = outcomes.next().await {
            if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    }
}

fn is_plain(url: &Url) -> bool {
    url.username().is_empty() && url.password().is_none() && url.query().is_none()
}

/// Unlike the library's own, forgives a trailing newline or an empty value, and refuses what would
/// make a request panic.
fn from_env(bucket: &str) -> Result<AmazonS3Builder, Problem> {
    // Plain HTTP is used only if the endpoint says so.
    let mut builder = AmazonS3Builder::new().with_allow_http(true);
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let value = value.trim();
        let setting = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>().ok();
        let Some(setting) = setting.filter(|_| name.starts_with("AWS_") && !value.is_empty()) else {
            continue;
        };
        let is_web = |url: Url| url.scheme().starts_with("http") && is_plain(&url);
        if name.starts_with("AWS_ENDPOINT") && !Url::parse(value).is_ok_and(is_web) {
            return Err(Problem::invalid(format!("{name} must look like https://host")));
        }
        let is_word = name.contains("ENDPOINT") || name.contains("REGION") || name.contains("ACCESS_KEY");
        if (is_word || name == "AWS_SESSION_TOKEN") && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Problem::invalid(format!("{name} must be one word of printable ASCII")));
        }
        // R2's dashboard shows the endpoint with the bucket's name, which the library would add again.
        let endpoint = value.trim_end_matches('/').strip_suffix(&format!("/{bucket}"));
        let endpoint = endpoint.filter(|rest| name.starts_with("AWS_ENDPOINT") && rest.contains("://"));
        builder = builder.with_config(setting, endpoint.unwrap_or(value));
    }
    Ok(builder.with_bucket_name(bucket))
}
