//! List parameters and the `Link` header.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::Value;
use url::form_urlencoded::Serializer;

use super::model::State;
use super::refusals::invalid;
use super::table::{Listing, Place};
use crate::exchange::Outcome;
use crate::{Call, Reply};

/// The part of a list that `page` and `per_page` ask for.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub page: usize,
    pub size: usize,
}

impl Window {
    pub fn of(call: &Call) -> Self {
        let number =
            |name| call.param(name)?.parse::<u32>().ok().filter(|number| *number > 0).map(|n| n as usize);
        Self { page: number("page").unwrap_or(1), size: number("per_page").unwrap_or(30).min(100) }
    }

    pub fn start(self) -> usize {
        (self.page - 1) * self.size
    }

    pub fn end(self) -> usize {
        self.page * self.size
    }
}

pub(super) fn encode_cursor((second, key): Place) -> String {
    BASE64_STANDARD.encode(format!("cursor:{second}:{key}."))
}

pub(super) fn decode_cursor(cursor: &str) -> Option<Place> {
    let text = String::from_utf8(BASE64_STANDARD.decode(cursor).ok()?).ok()?;
    let (second, key) = text.strip_circumfix("cursor:", '.')?.split_once(':')?;
    Some((second.parse().ok()?, key.parse().ok()?))
}

/// The second that a time parameter names.
pub(super) fn time_param(call: &Call, name: &str) -> Outcome<Option<i64>> {
    let parse =
        |text: &str| text.parse::<Timestamp>().map_err(|_| invalid("Search", name, "invalid", "not a time"));
    call.param(name).map(|text| parse(&text).map(Timestamp::as_second)).transpose()
}

impl State {
    /// The time whose state a read shows.
    pub fn as_of(&self, call: &Call, lag: std::time::Duration) -> Timestamp {
        let lag = lag.max(call.lag);
        if lag.is_zero() { Timestamp::MAX } else { self.clock.now() - lag }
    }

    pub fn listing(&self, call: &Call, descending_by_default: bool) -> Outcome<Listing> {
        Ok(Listing {
            by_update: call.param("sort").as_deref() == Some("updated"),
            descending: call
                .param("direction")
                .map_or(descending_by_default, |direction| direction == "desc"),
            ties_reversed: self.quirks.ties_reversed,
            // GitHub answers the epoch itself with an empty list.
            since: time_param(call, "since")?.map(|since| if since == 0 { i64::MAX } else { since }),
            after: None,
            as_of: self.as_of(call, self.quirks.list_lag),
        })
    }

    /// Answers with one page of `items`.
    pub fn page<T>(
        &self,
        call: &Call,
        repo: Option<u64>,
        items: impl IntoIterator<Item = T>,
        render: impl Fn(T) -> Value,
    ) -> Reply {
        self.page_within(call, repo, items, render, |page| page.into())
    }

    /// The same, for the lists that come wrapped in an object.
    pub fn page_within<T>(
        &self,
        call: &Call,
        repo: Option<u64>,
        items: impl IntoIterator<Item = T>,
        render: impl Fn(T) -> Value,
        wrap: impl FnOnce(Vec<Value>) -> Value,
    ) -> Reply {
        let window = Window::of(call);
        let mut items = items.into_iter().skip(window.start());
        let page = items.by_ref().take(window.size).map(render).collect();
        let reply = Reply::new(200, &wrap(page));
        self.link(reply, call, repo, items.next().map(|_| None))
    }

    /// Adds the `Link` header. `next` is set if there is a next page, and holds its cursor if it has one.
    pub fn link(&self, reply: Reply, call: &Call, repo: Option<u64>, next: Option<Option<String>>) -> Reply {
        let page = Window::of(call).page;
        let link = |page: usize, cursor: Option<String>, relation: &str| {
            let mut query = Serializer::new(String::new());
            query.extend_pairs(call.params().filter(|(name, _)| name != "page" && name != "after"));
            query.extend_pairs(cursor.map(|cursor| ("after", cursor))).append_pair("page", &page.to_string());
            format!("<{}?{}>; rel=\"{relation}\"", self.canonical_url(call, repo), query.finish())
        };
        let previous = (page > 1).then(|| link(page - 1, None, "prev"));
        let links: Vec<_> =
            previous.into_iter().chain(next.map(|cursor| link(page + 1, cursor, "next"))).collect();
        if links.is_empty() { reply } else { reply.with("link", links.join(", ")) }
    }

    /// The request's URL without its query, naming its repository by id.
    pub fn canonical_url(&self, call: &Call, repo: Option<u64>) -> String {
        let path = &call.path()[self.prefix().len()..];
        match (repo, path.strip_prefix("/repos/")) {
            (Some(id), Some(named)) => {
                let rest = named.match_indices('/').nth(1).map_or_default(|(at, _)| &named[at..]);
                format!("{}/repositories/{id}{rest}", self.api())
            }
            _ => format!("{}{path}", self.api()),
        }
    }
}
