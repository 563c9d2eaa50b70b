//! A request and its answer, whole and in memory.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;

/// A request to a stand-in.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// The path and query, as sent.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// How far behind the replica that answers is. Only GitHub has replicas.
    pub lag: Duration,
}

impl Call {
    pub fn new(method: Method, target: &str) -> Self {
        Self {
            method,
            target: target.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            lag: Duration::ZERO,
        }
        .with("user-agent", "testkit")
    }

    pub fn get(target: &str) -> Self {
        Self::new(Method::GET, target)
    }

    pub fn send(method: Method, target: &str, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..Self::new(method, target) }
            .with("content-type", "application/json")
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().expect("a valid header value"));
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn params(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        url::form_urlencoded::parse(self.target.split_once('?').map_or_default(|(_, query)| query).as_bytes())
    }

    pub fn param(&self, name: &str) -> Option<Cow<'_, str>> {
        self.params().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The body as JSON, or null if it is not.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether this asks for a change. Searching and logging in are POSTs that do not.
    pub fn is_write(&self) -> bool {
        let harmless = ["/issues/search", "/token", "/access_tokens", "/dev-login"];
        self.method != Method::GET && !harmless.iter().any(|end| self.path().ends_with(end))
    }

    pub(crate) fn segments(&self) -> Vec<Cow<'_, str>> {
        self.path()
            .split('/')
            .skip(1)
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
            .collect()
    }
}

impl From<http::Request<Bytes>> for Call {
    fn from(request: http::Request<Bytes>) -> Self {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).into();
        Self { method: head.method, target, headers: head.headers, body, lag: Duration::ZERO }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.target)
    }
}

/// A stand-in's answer.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

/// Handlers answer early with `?`.
pub(crate) type Outcome<T = Reply> = Result<T, Reply>;

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn new(status: u16, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("JSON with string keys").into();
        Self { body, ..Self::empty(status) }.with("content-type", "application/json; charset=utf-8")
    }

    pub fn text(status: u16, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.with("content-type", "text/plain")
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }

    /// The body as JSON, or null if it is not.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl From<Reply> for http::Response<Bytes> {
    fn from(reply: Reply) -> Self {
        let head = http::Response::builder().status(reply.status);
        let head = reply.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(reply.body).expect("a valid status and headers")
    }
}

/// Unwraps the outcome of something a person did.
#[track_caller]
pub(crate) fn allowed<T>(outcome: Outcome<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(reply) => {
            panic!("the stand-in refused: {} {}", reply.status, String::from_utf8_lossy(&reply.body))
        }
    }
}

/// Reads a field in which null differs from absent. Use with `#[serde(default)]`.
pub(crate) fn present<'de, D, T>(field: D) -> Result<Option<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de>,
{
    T::deserialize(field).map(Some)
}

/// Adds the fields of one JSON object to another.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}
