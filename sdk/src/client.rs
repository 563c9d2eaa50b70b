//! The connection to a bridge. REST calls and sockets share one HTTP client, and so one set-up of
//! proxies and trusted roots.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use crate::wire::{self, Problem};
use crate::{Error, ErrorKind, Result, Secret, Terminal, TerminalInfo};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// For calls that carry a body of up to 25 MiB.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);
const BACKUP_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
/// Shorter than the bridge's idle limit, so that a call never races the closing of its connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A client for one bridge. Clones are cheap and share their connections.
///
/// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply to REST calls and sockets alike.
///
/// ```no_run
/// # async fn run() -> hookbridge_sdk::Result<()> {
/// let bridge = hookbridge_sdk::Bridge::new("https://hooks.example.com", "hbr_token")?;
/// for terminal in bridge.terminals().await? {
///     println!("{} has {} events", terminal.name, terminal.events);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Bridge(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
}

/// The less common settings of a [`Bridge`].
///
/// ```no_run
/// # fn run() -> hookbridge_sdk::Result<()> {
/// let bridge = hookbridge_sdk::Bridge::builder("https://example.com/hooks", "hbr_token")
///     .ca_file("/etc/ssl/private-ca.pem")
///     .build()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    url: String,
    token: Secret,
    ca_file: PathBuf,
}

impl Builder {
    /// Trusts the certificates in this PEM file, beside the system's.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: path.into(), ..self }
    }

    /// Checks the settings. Nothing is sent yet.
    pub fn build(self) -> Result<Bridge> {
        let base = base_url(&self.url)?;
        let token = self.token.expose().trim();
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty())
            .ok_or_else(|| Problem::invalid("the bridge token is empty or has control characters"))?;
        authorization.set_sensitive(true);

        let http = reqwest::Client::builder()
            .user_agent(concat!("hookbridge-sdk/", env!("CARGO_PKG_VERSION")))
            .http1_only() // The socket is an HTTP/1.1 upgrade.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .tls_certs_merge(read_ca_file(&self.ca_file)?);
        // A proxy would read the token, and has another idea of which machine is this one.
        let http = if base.scheme() == "http" && is_loopback(&base) { http.no_proxy() } else { http }
            .build()
            .map_err(|cause| Error::caused(ErrorKind::Invalid, "cannot set up TLS", &cause))?;
        Ok(Bridge(Arc::new(Inner { http, base, authorization })))
    }
}

fn base_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Problem::invalid("the bridge URL must look like https://host[/prefix]"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(Problem::invalid("the bridge URL must hold no credentials and no query").into());
    }
    Ok(url)
}

/// Whether an address names this machine, which no proxy can be asked to reach.
pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        url::Host::Domain(name) => name == "localhost",
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => address.is_loopback(),
    })
}

/// Reads the certificates of a PEM file, as [`Builder::ca_file`] does. For a program that must trust
/// the same private authority in an HTTP client of its own. A blank path, as from an empty variable,
/// gives none.
pub fn read_ca_file(path: &Path) -> Result<Vec<Certificate>> {
    let path = path.to_str().map_or(path, |text| Path::new(text.trim()));
    if path.is_empty() {
        return Ok(Vec::new());
    }
    let unusable = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Invalid, format!("cannot use the CA file {}: {why}", path.display()))
    };
    let pem = std::fs::read(path).map_err(|cause| unusable(&cause))?;
    let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| unusable(&"it holds no PEM certificate"))
}

impl Bridge {
    /// A client for the bridge at `url`, which may have a path prefix. Nothing is sent yet.
    pub fn new(url: impl AsRef<str>, token: impl Into<Secret>) -> Result<Self> {
        Self::builder(url, token).build()
    }

    /// Like [`Bridge::new`], with more settings.
    pub fn builder(url: impl AsRef<str>, token: impl Into<Secret>) -> Builder {
        Builder { url: url.as_ref().to_owned(), token: token.into(), ca_file: PathBuf::new() }
    }

    /// A client set up by `BRIDGE_URL`, `BRIDGE_TOKEN` and, if it is set, `BRIDGE_CA_FILE`.
    pub fn from_env() -> Result<Self> {
        let required = |name| {
            let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            value.ok_or_else(|| Problem::invalid(format!("{name} is not set")))
        };
        let builder = Self::builder(required("BRIDGE_URL")?, required("BRIDGE_TOKEN")?);
        builder.ca_file(std::env::var_os("BRIDGE_CA_FILE").unwrap_or_default()).build()
    }

    /// A handle on the terminal of this name, which need not exist yet.
    pub fn terminal(&self, name: impl AsRef<str>) -> Terminal {
        Terminal::new(self.clone(), name.as_ref())
    }

    /// The terminals that this token may read, by name.
    pub async fn terminals(&self) -> Result<Vec<TerminalInfo>> {
        self.json(self.request(Method::GET, &["terminals"])?).await
    }

    /// Starts to download a consistent copy of the bridge's database. Needs the admin token.
    pub async fn backup(&self) -> Result<Backup> {
        let response = self.send(self.request(Method::GET, &["backup"])?.timeout(BACKUP_TIMEOUT)).await?;
        Ok(Backup { bridge: self.clone(), response })
    }

    /// Every segment is checked as a name, so none can lead to another route.
    pub(crate) fn url(&self, root: &str, path: &[&str]) -> Result<Url> {
        let mut url = self.0.base.clone();
        let names = path.iter().map(|segment| wire::name(segment)).collect::<Result<Vec<_>, _>>()?;
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push(root).extend(names);
        Ok(url)
    }

    pub(crate) fn anonymous(&self, method: Method, url: Url) -> RequestBuilder {
        self.0.http.request(method, url).timeout(CALL_TIMEOUT)
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        Ok(self.anonymous(method, self.url("v1", path)?).header(AUTHORIZATION, &self.0.authorization))
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|cause| self.unreachable(cause))?;
        let status = response.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        // Only the bridge's own word is final: a proxy's 403 or 404 says nothing about our token.
        Err(response.json::<Problem>().await.map_or_else(|_| self.stranger(status), Error::from))
    }

    pub(crate) async fn bytes(&self, request: RequestBuilder) -> Result<Bytes> {
        self.send(request).await?.bytes().await.map_err(|cause| self.unreachable(cause))
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        serde_json::from_slice(&self.bytes(request).await?).map_err(|_| self.stranger("with an unknown body"))
    }

    pub(crate) fn unreachable(&self, cause: reqwest::Error) -> Error {
        let what = format!("cannot reach the bridge at {}", self.0.base);
        Error::caused(ErrorKind::Network, &what, &cause.without_url())
    }

    pub(crate) fn stranger(&self, answer: impl std::fmt::Display) -> Error {
        let message =
            format!("{} answered {answer}, not as a bridge does; check the URL and any proxy", self.0.base);
        Error::new(ErrorKind::Protocol, message)
    }
}

/// A database copy on its way from the bridge. It holds the terminals' secrets.
///
/// ```no_run
/// # use std::io::Write;
/// # async fn run(bridge: hookbridge_sdk::Bridge) -> Result<(), Box<dyn std::error::Error>> {
/// let mut file = std::fs::File::create_new("bridge.db")?;
/// let mut backup = bridge.backup().await?;
/// while let Some(chunk) = backup.chunk().await? {
///     file.write_all(&chunk)?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Backup {
    bridge: Bridge,
    response: Response,
}

impl Backup {
    /// The next bytes, or `None` once the copy is complete.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.response.chunk().await.map_err(|cause| self.bridge.unreachable(cause))
    }
}
