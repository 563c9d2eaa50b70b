//! A request, before it has an address or a credential.

use std::fmt::Display;

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::settings::RepoName;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Built from parts, so that nobody's text can change the path or the query around it.
///
/// ```
/// # use github_sync::api::Request;
/// let request = Request::delete("repositories").push(7).path("issues").push(12).path("labels").push("ci/cd");
/// ```
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub(super) method: Method,
    pub(super) segments: Vec<String>,
    query: Vec<(&'static str, String)>,
    pub(super) address: Option<Url>,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Option<Bytes>,
    pub(super) owner: Option<String>,
    pub(super) anonymous: bool,
    pub(super) follow: bool,
}

impl Request {
    /// A request for a fixed path under the service's base, such as `user/repos`.
    pub fn new(method: Method, path: &'static str) -> Self {
        Self { method, ..Self::default() }.path(path)
    }

    pub fn get(path: &'static str) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: &'static str) -> Self {
        Self::new(Method::POST, path)
    }

    pub fn patch(path: &'static str) -> Self {
        Self::new(Method::PATCH, path)
    }

    pub fn delete(path: &'static str) -> Self {
        Self::new(Method::DELETE, path)
    }

    /// `repos/OWNER/NAME`, as that owner's App installation.
    pub fn repo(method: Method, repo: &RepoName) -> Self {
        Self::new(method, "repos").push(repo.owner()).push(repo.name()).owner(repo.owner())
    }

    /// `repositories/ID`, which neither a rename nor a new holder of the name can redirect.
    pub fn repo_by_id(id: impl Display, owner: &str) -> Self {
        Self::get("repositories").push(id).owner(owner)
    }

    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Adds fixed segments, such as `issues/comments`.
    pub fn path(self, path: &'static str) -> Self {
        path.split('/').filter(|segment| !segment.is_empty()).fold(self, Self::push)
    }

    /// Adds one segment, whatever characters it holds.
    pub fn push(mut self, segment: impl Display) -> Self {
        self.segments.push(segment.to_string());
        self
    }

    pub fn query(mut self, name: &'static str, value: impl Display) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    /// Sends this to an address that the service gave, in place of the path and query.
    /// An address on another origin is refused.
    pub fn at(self, address: Url) -> Self {
        Self { address: Some(address), ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl Display) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// Asks for a 304 if the answer still has this tag.
    pub fn if_none_match(self, etag: Option<&str>) -> Self {
        etag.into_iter().fold(self, |request, etag| request.header("if-none-match", etag))
    }

    pub fn json(self, body: &serde_json::Value) -> Self {
        self.bytes(body.to_string())
    }

    /// A JSON body as exact bytes, which a repeat under an idempotency key needs.
    pub fn bytes(self, body: impl Into<Bytes>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Whose installation a GitHub App acts as.
    pub fn owner(self, owner: &str) -> Self {
        Self { owner: Some(owner.to_ascii_lowercase()), ..self }
    }

    /// Sends no credential, to see what the public sees.
    pub fn anonymous(self) -> Self {
        Self { anonymous: true, ..self }
    }

    /// Lets a read follow redirects on the same origin. A write never does.
    pub fn follow_redirects(self) -> Self {
        Self { follow: true, ..self }
    }

    pub fn is_write(&self) -> bool {
        !self.method.is_safe()
    }

    /// The whole address, or why there is none.
    pub(super) fn url(&self, base: &Url) -> Result<Url, String> {
        if let Some(address) = &self.address {
            let home = address.origin() == base.origin();
            return home.then(|| address.clone()).ok_or_else(|| "the address is on another origin".into());
        }
        let mut path = base.path().trim_end_matches('/').to_owned();
        for segment in &self.segments {
            // No encoding protects these: `labels/.` would reach the route that clears every label.
            if matches!(segment.as_str(), "" | "." | "..") {
                return Err(format!("{segment:?} cannot be part of an address"));
            }
            path.push('/');
            path.extend(utf8_percent_encode(segment, RESERVED));
        }
        let mut url = base.clone();
        url.set_path(&path);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Ok(url)
    }
}
