//! What every service's client shares: credentials, pauses, redirects and counting.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use url::Url;

use super::failure::{Verdict, judge, resets_in};
use super::{Failure, Reply, Request, Transport};
use crate::clock::{Clock, between};
use crate::locked;
use crate::store::{self, Db, Store};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: usize = 3;

/// The world outside the clients, all of which a simulation replaces.
#[derive(Clone)]
pub struct Context {
    pub transport: Arc<dyn Transport>,
    pub store: Store,
    pub clock: Clock,
}

/// A header that proves who is asking.
#[derive(Debug, Clone)]
pub struct Credential {
    header: &'static str,
    prefix: &'static str,
    secret: SecretString,
}

impl Credential {
    pub fn bearer(token: impl Into<SecretString>) -> Self {
        Self { header: "authorization", prefix: "Bearer ", secret: token.into() }
    }

    pub(super) fn cookie(pair: &str) -> Self {
        Self { header: "cookie", prefix: "", secret: pair.into() }
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.secret.expose_secret() == other.secret.expose_secret()
    }
}

/// A way to sign in.
#[async_trait]
pub trait Auth: Send + Sync {
    /// The credential for `request`. If the service has just `refused` one, another if there can be one.
    async fn credential(
        &self,
        client: &Client,
        request: &Request,
        refused: Option<&Credential>,
    ) -> Result<Credential, Failure>;
}

/// A token that never changes.
#[async_trait]
impl Auth for Credential {
    async fn credential(
        &self,
        _: &Client,
        _: &Request,
        _: Option<&Credential>,
    ) -> Result<Credential, Failure> {
        Ok(self.clone())
    }
}

/// A short-lived credential, renewed before it expires.
pub(super) struct Lease {
    pub credential: Credential,
    renew_at: Timestamp,
}

impl Lease {
    pub fn new(credential: Credential, clock: &Clock, lifetime: Duration) -> Self {
        Self { credential, renew_at: clock.after(lifetime - (lifetime / 5).min(5 * MINUTE)) }
    }

    /// The credential, unless it is due for renewal or is the one that was just refused.
    pub fn current(&self, clock: &Clock, refused: Option<&Credential>) -> Option<Credential> {
        (clock.now() < self.renew_at && refused != Some(&self.credential)).then(|| self.credential.clone())
    }
}

/// What this process has asked of a service.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub requests: u64,
    /// Those of the requests that were not reads, sign-ins included.
    pub writes: u64,
    /// Those answered 304, which GitHub does not charge for.
    pub not_modified: u64,
    /// The sum of their round trips.
    pub waited: Duration,
    pub allowance: Option<Allowance>,
}

/// The hourly rate limit, as last reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub limit: u64,
    pub remaining: u64,
    pub resets_at: Timestamp,
}

/// A time during which a service gets no request. It is stored until a later request succeeds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pause {
    pub until: Timestamp,
    pub reason: String,
    /// The credential was refused; otherwise this is a rate limit.
    pub unauthorized: bool,
    /// How many pauses of this kind came straight before.
    repeats: u32,
}

impl Pause {
    /// The latest pause of a service, such as [`super::github::SERVICE`]. It may have run out.
    pub fn stored(db: &Db<'_>, service: &str) -> store::Result<Option<Self>> {
        db.get(&Self::key(service))
    }

    fn key(service: &str) -> String {
        format!("api.pause:{service}")
    }

    fn failure(self, service: &'static str) -> Failure {
        let Self { until, reason, .. } = self;
        if self.unauthorized {
            Failure::Unauthorized { service, until, message: reason }
        } else {
            Failure::Wait { until, reason }
        }
    }
}

/// One service's API.
pub struct Client {
    service: &'static str,
    base: Url,
    headers: &'static [(&'static str, &'static str)],
    auth: Arc<dyn Auth>,
    pub(super) context: Context,
    in_flight: Semaphore,
    usage: Mutex<Usage>,
    skew: Mutex<SignedDuration>,
    /// A restart is how a credential gets replaced, so an earlier process's refusal does not stop this one.
    was_refused: AtomicBool,
}

impl Client {
    /// A client that sends `headers` with every request, and at most `concurrency` requests at a time.
    pub fn new(
        service: &'static str,
        base: Url,
        headers: &'static [(&'static str, &'static str)],
        auth: Arc<dyn Auth>,
        concurrency: usize,
        context: Context,
    ) -> Self {
        let (in_flight, usage, was_refused) = (Semaphore::new(concurrency), Mutex::default(), false.into());
        Self { service, base, headers, auth, context, in_flight, usage, skew: Mutex::default(), was_refused }
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    pub fn usage(&self) -> Usage {
        *locked(&self.usage)
    }

    /// How far the service's clock is certainly ahead of ours, or if negative, behind.
    pub fn skew(&self) -> SignedDuration {
        *locked(&self.skew)
    }

    /// Fails with `Wait` or `Unauthorized` while a pause holds.
    pub fn ready(&self) -> Result<(), Failure> {
        self.lapsed_pause().map(drop)
    }

    /// A stored pause that no longer holds; one that does is the error.
    fn lapsed_pause(&self) -> Result<Option<Pause>, Failure> {
        let binds = |pause: &Pause| !pause.unauthorized || self.was_refused.load(Ordering::Relaxed);
        match self.stored_pause()? {
            Some(pause) if pause.until > self.context.clock.now() && binds(&pause) => {
                Err(pause.failure(self.service))
            }
            lapsed => Ok(lapsed),
        }
    }

    fn stored_pause(&self) -> store::Result<Option<Pause>> {
        self.context.store.read(|db| Pause::stored(db, self.service))
    }

    pub async fn send(&self, mut request: Request) -> Result<Reply, Failure> {
        for _ in 0..MAX_REDIRECTS {
            match self.send_signed(&request).await {
                Err(Failure::Moved { to }) if request.follow && !request.is_write() => {
                    request = request.at(to)
                }
                outcome => return outcome,
            }
        }
        self.send_signed(&request).await
    }

    async fn send_signed(&self, request: &Request) -> Result<Reply, Failure> {
        let lapsed = self.lapsed_pause()?;
        if request.anonymous {
            // What a stranger is refused says nothing about our credential or our allowance.
            let reply = self.exchange(&self.base, request, None).await?;
            return match verdict(&reply, None) {
                None => Ok(reply),
                Some(Verdict::Failed(failure)) => Err(failure),
                Some(Verdict::BadCredential(message)) => {
                    Err(Failure::Refused { status: 401, code: None, message })
                }
                Some(Verdict::Limited(_, message) | Verdict::Unavailable(_, message)) => {
                    Err(Failure::Retry { message })
                }
            };
        }
        let mut credential = self.auth.credential(self, request, None).await?;
        let mut reply = self.exchange(&self.base, request, Some(&credential)).await?;
        if reply.status == 401 {
            let renewed = self.auth.credential(self, request, Some(&credential)).await?;
            if renewed != credential {
                credential = renewed;
                reply = self.exchange(&self.base, request, Some(&credential)).await?;
            }
        }
        self.note_allowance(&reply);
        let reply = self.accept(reply, request, Some(&credential))?;
        // Reads go on working under a limit on writes, so only a write, or an hour, ends its growth.
        let over = |it: &Pause| it.unauthorized || request.is_write() || it.until < reply.received - HOUR;
        if lapsed.as_ref().is_some_and(over) && self.ready().is_ok() {
            self.context.store.write(|db| db.remove(&Pause::key(self.service)))?;
        }
        Ok(reply)
    }

    /// Sends a step of signing in, which brings its own credential and may go to another server.
    pub(super) async fn sign_in(
        &self,
        base: &Url,
        request: &Request,
        credential: Option<&Credential>,
    ) -> Result<Reply, Failure> {
        self.accept(self.exchange(base, request, credential).await?, request, credential)
    }

    async fn exchange(
        &self,
        base: &Url,
        request: &Request,
        credential: Option<&Credential>,
    ) -> Result<Reply, Failure> {
        let url = request.url(base).map_err(|why| Failure::unsent(format!("{}: {why}", self.service)))?;
        let call = format!("{} {} {}", self.service, request.method, url.path());
        let outgoing = self.build(&url, request, credential);
        let outgoing = outgoing.map_err(|error| Failure::unsent(format!("{call}: {error}")))?;

        let _permit = self.in_flight.acquire().await.map_err(Failure::retry)?;
        // A request ahead of this one may have met a limit.
        self.ready()?;
        self.count(|usage| usage.requests += 1);
        self.count(|usage| usage.writes += u64::from(request.is_write()));
        let sent = self.context.clock.now();
        let answer = self.context.transport.send(outgoing).await;
        self.count(|usage| usage.waited += between(sent, self.context.clock.now()));
        let origin = || url.origin().ascii_serialization();
        let answer =
            answer.map_err(|why| Failure::retry(format!("{call}: no answer from {}: {why}", origin())))?;
        let (http::response::Parts { status, headers, .. }, body) = answer.into_parts();
        tracing::debug!(%call, status = status.as_u16(), "answered");
        self.count(|usage| usage.not_modified += u64::from(status == 304));
        let reply = Reply { status, headers, body, url, call, received: self.context.clock.now() };
        // `Date` is in whole seconds, and was stamped at some point of the round trip.
        let at_most = reply.date().duration_since(sent) + SignedDuration::from_secs(1);
        *locked(&self.skew) =
            reply.date().duration_since(reply.received).max(at_most.min(SignedDuration::ZERO));
        Ok(reply)
    }

    fn count(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut locked(&self.usage));
    }

    fn build(
        &self,
        url: &Url,
        request: &Request,
        credential: Option<&Credential>,
    ) -> http::Result<http::Request<bytes::Bytes>> {
        let mut builder = http::Request::builder().method(&request.method).uri(url.as_str());
        builder = builder.header("user-agent", concat!("github-sync/", env!("CARGO_PKG_VERSION")));
        let own = request.headers.iter().map(|(name, value)| (*name, value.as_str()));
        for (name, value) in self.headers.iter().copied().chain(own) {
            builder = builder.header(name, value);
        }
        if let Some(Credential { header, prefix, secret }) = credential {
            let mut value = HeaderValue::try_from(format!("{prefix}{}", secret.expose_secret()))?;
            value.set_sensitive(true);
            builder = builder.header(*header, value);
        }
        match &request.body {
            Some(_) => builder = builder.header("content-type", "application/json"),
            // Some front ends answer 411 to a POST that states no length.
            None if request.method == "POST" => builder = builder.header("content-length", 0),
            None => {}
        }
        builder.body(request.body.clone().unwrap_or_default())
    }

    fn note_allowance(&self, reply: &Reply) {
        let counts = reply.parsed("x-ratelimit-limit").zip(reply.parsed("x-ratelimit-remaining"));
        if let Some(((limit, remaining), left)) = counts.zip(resets_in(reply)) {
            let resets_at = self.context.clock.after(left);
            self.count(|usage| usage.allowance = Some(Allowance { limit, remaining, resets_at }));
        }
    }

    /// Passes a good answer, and starts whatever pause a bad one calls for.
    fn accept(
        &self,
        reply: Reply,
        request: &Request,
        credential: Option<&Credential>,
    ) -> Result<Reply, Failure> {
        Err(match verdict(&reply, credential) {
            None => return Ok(reply),
            Some(Verdict::Failed(failure)) => failure,
            Some(Verdict::BadCredential(message)) => self.refuse(message),
            Some(Verdict::Limited(wait, message)) => self.pause(false, wait, message),
            Some(Verdict::Unavailable(wait, message)) => {
                let waiting = self.pause(false, Some(wait), message.clone());
                if request.is_write() { Failure::Retry { message } } else { waiting }
            }
        })
    }

    /// Pauses the service because it will not accept the credential.
    pub(super) fn refuse(&self, message: String) -> Failure {
        self.pause(true, None, message)
    }

    fn pause(&self, unauthorized: bool, wait: Option<Duration>, reason: String) -> Failure {
        let clock = &self.context.clock;
        let paused = self.context.store.write(|db| {
            let last = Pause::stored(db, self.service)?;
            let holds = last.as_ref().is_some_and(|last| last.until > clock.now());
            // Requests that were in flight together fail together, and count once.
            let same_kind = last.as_ref().filter(|last| last.unauthorized == unauthorized);
            let repeats = same_kind.map_or_default(|last| last.repeats.saturating_add(u32::from(!holds)));
            let (first, longest) = if unauthorized { (SECOND, 5 * MINUTE) } else { (MINUTE, HOUR) };
            let grown = first.saturating_mul(2_u32.saturating_pow(repeats)).min(longest);
            let until = clock.after(wait.map_or(grown, |wait| wait.clamp(SECOND, 24 * HOUR)));
            let longer = last.filter(|last| !last.unauthorized && last.until > until);
            let pause = longer.unwrap_or(Pause { until, reason, unauthorized, repeats });
            db.put(&Pause::key(self.service), &pause)?;
            Ok(pause)
        });
        self.was_refused.fetch_or(unauthorized, Ordering::Relaxed);
        paused.map_or_else(Failure::from, |pause| pause.failure(self.service))
    }
}

fn verdict(reply: &Reply, credential: Option<&Credential>) -> Option<Verdict> {
    let good = reply.status.is_success() || reply.not_modified();
    (!good).then(|| judge(reply, credential.map(|it| it.secret.expose_secret())))
}
