//! The seam between the clients and the network.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;

use crate::settings::BadSetting;

/// Well above a page of a hundred of GitHub's longest issues.
const MAX_BODY: usize = 128 << 20;

/// Sends one request, once, and follows no redirect.
pub trait Transport: Send + Sync {
    /// An error means that no whole answer came. An answer of type `text/event-stream` never ends, so
    /// its body is whatever had arrived when its first event was complete.
    fn send(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, String>>;
}

/// The real network, through `HTTPS_PROXY` if that is set.
#[derive(Debug, Clone)]
pub struct Network(reqwest::Client);

impl Network {
    /// Trusts the system's roots, and the certificates in `ca_file`.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, BadSetting> {
        let build = || -> anyhow::Result<_> {
            let builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(Duration::from_secs(10))
                // The hosted tracker restores its database before it answers a first request.
                .timeout(Duration::from_secs(60));
            let Some(file) = ca_file else { return Ok(builder.build()?) };
            Ok(builder.tls_certs_merge(hookbridge_sdk::read_ca_file(file)?).build()?)
        };
        build().map(Self).map_err(|error| BadSetting::new("SYNC_CA_FILE", format!("{error:#}")))
    }

    async fn exchange(&self, request: http::Request<Bytes>) -> anyhow::Result<http::Response<Bytes>> {
        let mut answer = self.0.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
        let kind = answer.headers().get(CONTENT_TYPE);
        let endless = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_BODY, "the answer is larger than {} MiB", MAX_BODY >> 20);
            if endless && first_event(&String::from_utf8_lossy(&body)).is_some() {
                break;
            }
        }
        Ok(http::Response::<reqwest::Body>::from(answer).map(|_| body.into()))
    }
}

impl Transport for Network {
    fn send(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Bytes>, String>> {
        Box::pin(async { self.exchange(request).await.map_err(|error| format!("{error:#}")) })
    }
}

/// The data of the first event in a stream of server-sent events, once its line is complete.
pub(super) fn first_event(stream: &str) -> Option<&str> {
    stream.split_inclusive('\n').find_map(|line| line.strip_circumfix("data:", '\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_file_that_is_missing_or_holds_no_certificate_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for path in [file.path(), &file.path().with_extension("missing")] {
            let error = Network::new(Some(path)).unwrap_err().to_string();
            assert!(error.starts_with("SYNC_CA_FILE") && error.contains(path.to_str().unwrap()), "{error}");
        }
    }
}
