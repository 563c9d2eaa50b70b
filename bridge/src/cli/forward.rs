use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use hookbridge_sdk::wire::Headers;
use hookbridge_sdk::{ErrorKind, Event, Failure, Reader, Verdict};
use jiff::Timestamp;
use reqwest::StatusCode;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use url::Url;

use super::Connection;
use super::tail::{self, Source};
use crate::settings;

pub const EXAMPLES: &str = examples!(
    "hookbridge forward github --subscription laptop --to http://localhost:3000/webhook",
    "hookbridge forward github --subscription ci --to https://ci.internal/hook --ca-file ca.pem --max-attempts 10"
);

/// What Standard Webhooks receivers usually allow between signing and arrival.
const USUAL_TOLERANCE_SECONDS: i64 = 300;

#[derive(Debug, Args)]
pub struct Forward {
    /// The subscription that keeps the position; it is created if need be
    #[arg(long, value_name = "NAME")]
    subscription: String,
    /// Where to post. Only a 2xx answer counts as delivered
    #[arg(long, value_name = "URL", value_parser = target)]
    to: Url,
    #[command(flatten)]
    source: Source,
    /// Skip an event after this many failed attempts [default: never skip]
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZeroU32>,
    /// How long the target has to answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = settings::timeout)]
    timeout: Duration,
}

fn target(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL such as http://localhost:3000/webhook")
}

impl Forward {
    pub(super) async fn run(
        self,
        connection: &Connection,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<()> {
        let (bridge, http) = (connection.bridge()?, self.client(connection)?);
        let connecting = self.source.connect(&bridge, Some(&self.subscription), Reader::with_bodies);
        let Some(mut events) = shutdown.run_until_cancelled(connecting).await.transpose()? else {
            return Ok(());
        };
        let forwarding = events.handle(|event| self.post(&http, event), |failure| self.decide(&failure));
        let outcome = shutdown.run_until_cancelled(forwarding).await;
        tail::finish(events).await;
        Ok(outcome.unwrap_or(Ok(()))?)
    }

    fn client(&self, connection: &Connection) -> anyhow::Result<reqwest::Client> {
        let roots = hookbridge_sdk::read_ca_file(connection.ca_file())?;
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.timeout)
            .tls_certs_merge(roots);
        Ok(if hookbridge_sdk::is_loopback(&self.to) { client.no_proxy() } else { client }.build()?)
    }

    async fn post(&self, http: &reqwest::Client, event: Event) -> anyhow::Result<()> {
        let (headers, body) = match tokio::try_join!(event.headers(), event.body()) {
            Err(error) if matches!(error.kind(), ErrorKind::Erased | ErrorKind::AgedOut) => {
                warn!("{error}, so there is nothing to forward");
                return Ok(());
            }
            delivery => delivery?,
        };
        let request = headers
            .iter()
            .fold(http.post(self.to.clone()), |request, (name, value)| request.header(name, value));
        let response = request.body(body).send().await.map_err(reqwest::Error::without_url);
        let status = response.context("cannot reach the target")?.status();
        if !status.is_success() {
            bail!("the target answered {status}{}", likely_cause(status, &headers).unwrap_or_default());
        }
        info!("forwarded event {} ({}): {status}", event.seq(), event.event_type());
        Ok(())
    }

    fn decide(&self, Failure { event, error, attempts, .. }: &Failure<'_, anyhow::Error>) -> Verdict {
        if self.max_attempts.is_some_and(|max| *attempts >= max.get()) {
            warn!("skipped event {} after {attempts} attempts: {error:#}", event.seq());
            return Verdict::Skip;
        }
        warn!("event {} will be tried again: {error:#}", event.seq());
        Verdict::Retry
    }
}

fn likely_cause(status: StatusCode, headers: &Headers) -> Option<String> {
    let (_, signed_at) = headers.iter().find(|(name, _)| name == "webhook-timestamp")?;
    let age = Timestamp::now().as_second().saturating_sub(signed_at.parse().ok()?);
    (age > USUAL_TOLERANCE_SECONDS && !status.is_redirection()).then(|| {
        format!(
            "; it was signed {} minutes ago, and receivers often refuse a webhook-timestamp older than 5. \
             Widen the target's tolerance, or skip with --max-attempts",
            age / 60
        )
    })
}
