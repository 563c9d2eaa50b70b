//! Carries text from one side to the other and back, unharmed and harmless.
//!
//! Each side's text is first made *plain*: free of whatever the sync added, and of line-end style. Plain
//! texts are what gets compared and merged. *Rendering* one for a side keeps every mention and reference
//! that the side already has as it is spelled there, and makes the others harmless. So a person's own
//! text comes back as they wrote it, and nothing becomes live that was not.

pub mod cut;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;

use self::tokens::{Kind, Token, link, tokens};
use super::Rules;
use crate::model::marks::{JOINER, uncredited};
use crate::model::{End, tidy};

/// Comparing two texts can take the square of their lines, and nothing else runs meanwhile.
const MOST_MERGED_LINES: usize = 10_000;

/// The addresses of the copies of issues that a text refers to, by reference.
pub type References = BTreeMap<String, Option<String>>;

/// `text` as the side `end` has it, less `marker`.
pub fn plain(rules: &Rules, end: End, text: &str, marker: Option<&str>) -> String {
    let mut text = tidy(text);
    if let Some((above, below)) = marker.and_then(|marker| text.split_once(marker)) {
        text = tidy(&format!("{}\n{}", uncredited(above).trim_end(), below.trim_prefix('\n')));
    }
    let text = text.trim_start_matches('\n');
    let could_differ = text.contains(JOINER) || rules.users.pairs().next().is_some() && text.contains('@');
    if !could_differ {
        return text.to_owned();
    }
    splice(text, |token| Some(core(rules, end, token))).replace(&format!("<!--{JOINER} "), "<!-- ")
}

/// A token in plain text. People who are known on both sides go by their GitHub login.
fn core(rules: &Rules, end: End, token: &Token) -> String {
    let name = token.bare.strip_prefix('@').filter(|_| !token.mirrored);
    let handle = name.and_then(|name| if end == End::GitHub { rules.users.handle(name) } else { Some(name) });
    let login = handle.and_then(|handle| rules.users.login(handle));
    // In the tracker, a known person's login may be somebody else's handle.
    let namesake = token.bare.strip_prefix('@').filter(|name| rules.users.handle(name).is_some());
    match (login, namesake.filter(|_| token.mirrored == (end == End::GitHub))) {
        (Some(login), _) => format!("@{login}"),
        (None, Some(name)) => format!("@{JOINER}{name}"),
        (None, None) => token.bare.clone(),
    }
}

/// The references in a plain text that might lead to linked issues.
pub fn references(text: &str) -> impl Iterator<Item = String> {
    let wanted = |token: &Token| token.linkable && matches!(token.kind, Kind::Number | Kind::Key);
    tokens(text).into_iter().filter(wanted).map(|token| token.bare)
}

/// Where a plain text is going.
pub struct Target<'a> {
    pub rules: &'a Rules,
    pub to: End,
    /// The text that this one replaces there.
    pub own: &'a str,
    /// The page of the issue or comment that it comes from.
    pub source_url: &'a str,
    pub references: &'a References,
}

impl Target<'_> {
    pub fn render(&self, text: &str) -> String {
        let (rules, to) = (self.rules, self.to);
        let mut spellings = BTreeMap::new();
        for token in tokens(self.own) {
            spellings.entry(core(rules, to, &token)).or_insert(&self.own[token.range]);
        }
        let rendered = splice(text, |token| match spellings.get(&text[token.range.clone()]) {
            Some(spelling) if token.linkable || !spelling.starts_with(JOINER) => Some((*spelling).to_owned()),
            _ => self.foreign(token),
        });
        // A marker that somebody typed must not end up in an item that our own account makes.
        let marker = format!(" {}:", rules.traits[to.other()].tag);
        let rendered = match rules.traits[to].markers {
            true => rendered.replace(&format!("<!--{marker}"), &format!("<!--{JOINER}{marker}")),
            false => rendered,
        };
        if self.own.contains("\r\n") { rendered.replace('\n', "\r\n") } else { rendered }
    }

    /// How a token from the other side is written here, if not as it stands.
    fn foreign(&self, token: &Token) -> Option<String> {
        let Token { bare, kind, .. } = token;
        let copy = self.references.get(bare).and_then(Option::as_ref).filter(|_| token.linkable);
        let login = bare.strip_prefix('@');
        let handle = login.and_then(|login| self.rules.users.handle(login));
        match (kind, copy, handle) {
            (Kind::Image, ..) => self.is_upload(bare).then(|| link(bare, self.source_url)),
            (Kind::Number | Kind::Key, Some(url), _) => Some(link(bare, url)),
            (Kind::Mention, ..) if token.mirrored => (self.to == End::Tracker).then(|| bare.clone()),
            (Kind::Mention, _, Some(handle)) => (self.to == End::Tracker).then(|| format!("@{handle}")),
            (Kind::Key, ..) => None,
            _ => {
                let (sign, name) = bare.split_at(bare.find(['@', ';', '-', '!']).map_or(1, |at| at + 1));
                let live = self.rules.traits[self.to].live_signs;
                let is_live = live.contains(if sign.len() == 1 { sign } else { "#" });
                // A stranger who shares a known person's handle must not pass for that person.
                let ambiguous = self.to == End::Tracker && self.rules.users.login(name).is_some();
                (is_live || ambiguous).then(|| format!("{sign}{JOINER}{name}"))
            }
        }
    }

    fn is_upload(&self, image: &str) -> bool {
        let opening = if image.starts_with('<') { " src=\"" } else { "](" };
        let address = image.rsplit_once(opening).map_or_default(|(_, address)| address);
        let uploads = &self.rules.traits[self.to.other()].uploads;
        address.starts_with('/') || uploads.iter().any(|prefix| address.starts_with(prefix))
    }
}

/// `text` with some of its tokens replaced, and every other byte as it was.
fn splice(text: &str, mut replace: impl FnMut(&Token) -> Option<String>) -> String {
    let (mut spliced, mut copied) = (String::with_capacity(text.len()), 0);
    for token in tokens(text) {
        if let Some(replacement) = replace(&token) {
            spliced.extend([&text[copied..token.range.start], &replacement]);
            copied = token.range.end;
        }
    }
    spliced + &text[copied..]
}

/// Both edits of `base` in one text, unless they touch the same or neighbouring lines, or there are too many lines.
pub fn merge(base: &str, ours: &str, theirs: &str) -> Option<String> {
    if [base, ours, theirs].iter().any(|text| text.lines().count() > MOST_MERGED_LINES) {
        return None;
    }
    // Without a final line end, adding a line would count as changing the one before.
    let [base, ours, theirs] = [base, ours, theirs].map(|text| format!("{text}\n"));
    diffy::merge(&base, &ours, &theirs).ok().map(|merged| tidy(&merged))
}

/// The whole text of a copy, with `plain` cut to fit.
pub fn mark(target: &Target, plain: &str, heading: &str, marker: Option<&str>) -> String {
    let taken = frame(heading, "-", marker).chars().count() - 1;
    let limit = target.rules.traits[target.to].longest_text.saturating_sub(taken);
    frame(heading, &cut::fit(plain, limit, target.source_url, |text| target.render(text)), marker)
}

pub fn frame(heading: &str, text: &str, marker: Option<&str>) -> String {
    let parts = [heading, text, marker.unwrap_or_default()].into_iter().filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("\n\n")
}
