//! Finds the parts of Markdown that mean something different on another side.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

use crate::model::marks::JOINER;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `@name`
    Mention,
    /// `#12`, `!12` or `GH-12`
    Number,
    /// `KEY-12`
    Key,
    Image,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Token {
    pub range: Range<usize>,
    pub kind: Kind,
    /// The token without anything that the sync added.
    pub bare: String,
    /// The sync put it here, defused or as a link.
    pub mirrored: bool,
    /// It stands by itself in Markdown text, where a link can go.
    pub linkable: bool,
}

/// The tokens outside code and links, in order.
pub fn tokens(text: &str) -> Vec<Token> {
    let (mut found, mut scanned, mut html_until) = (Vec::new(), 0, 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if range.start < scanned {
            continue;
        }
        let token = match event {
            // GitHub's editor pastes an upload as a tag on a line of its own.
            Event::Start(Tag::HtmlBlock) if text[range.clone()].lines().all(is_image_tag) => continue,
            Event::Html(tag) | Event::InlineHtml(tag) if is_image_tag(&tag) => {
                let start = range.start + text[range.clone()].find('<').unwrap_or(0);
                Some(image(text, start..range.start + text[range.clone()].trim_end().len()))
            }
            Event::Start(Tag::HtmlBlock) => {
                scan(text, scanned..range.start, true, &mut found);
                (scanned, html_until) = (range.start, range.end);
                scan(text, scanned..html_until, false, &mut found);
                scanned = html_until;
                continue;
            }
            Event::Start(Tag::Link { .. }) => our_link(text, &range),
            Event::Start(Tag::Image { .. }) => Some(image(text, range.clone())),
            Event::Start(Tag::CodeBlock(_)) | Event::Code(_) | Event::InlineHtml(_) => None,
            _ => continue,
        };
        let start = token.as_ref().map_or(range.start, |token| token.range.start);
        scan(text, scanned..start.max(scanned), start >= html_until, &mut found);
        found.extend(token.filter(|token| token.range.start >= scanned));
        scanned = range.end;
    }
    scan(text, scanned..text.len(), true, &mut found);
    found
}

fn is_image_tag(html: &str) -> bool {
    let inside = html.trim().strip_circumfix("<img ", '>');
    inside.is_some_and(|inside| !inside.contains(['<', '>', '\n']))
}

fn image(text: &str, range: Range<usize>) -> Token {
    Token { bare: text[range.clone()].into(), range, kind: Kind::Image, mirrored: false, linkable: true }
}

/// A link that the sync wrapped around a token is marked by the joiner before it.
pub fn link(bare: &str, url: &str) -> String {
    format!("{JOINER}[{bare}]({url})")
}

fn our_link(text: &str, range: &Range<usize>) -> Option<Token> {
    let start = text[..range.start].strip_suffix(JOINER)?.len();
    let (bare, _) = text[range.clone()].strip_prefix('[')?.rsplit_once("](")?;
    let kind = match bare.chars().next()? {
        '!' | '<' => Kind::Image,
        '#' => Kind::Number,
        _ => Kind::Key,
    };
    Some(Token { range: start..range.end, kind, bare: bare.into(), mirrored: true, linkable: true })
}

fn scan(text: &str, range: Range<usize>, markdown: bool, found: &mut Vec<Token>) {
    let bytes = text.as_bytes();
    let mut at = range.start;
    while at < range.end {
        let after_word = at > 0 && bytes[at - 1].is_ascii_alphanumeric();
        let before = at.checked_sub(1).map_or(b' ', |before| bytes[before]);
        let sign = match bytes[at] {
            b':' if bytes[at..].starts_with(b"://") => {
                at += bytes[at..range.end].iter().take_while(|it| !b" \t\r\n<>\"".contains(it)).count();
                continue;
            }
            b'@' if !after_word && before != b'/' => Some((Kind::Mention, 1)),
            // GitHub decodes these before it looks for mentions.
            b'&' if !after_word => [&b"&#64;"[..], b"&#x40;", b"&commat;"]
                .iter()
                .find(|entity| bytes[at..range.end].starts_with(entity))
                .map(|entity| (Kind::Mention, entity.len())),
            b'#' if before != b'&' && (markdown || !b"\"'=".contains(&before)) => Some((Kind::Number, 1)),
            b'!' if !after_word => Some((Kind::Number, 1)),
            b'A'..=b'Z' | b'g' if !after_word && before != b'-' => key_prefix(&bytes[at..range.end]),
            _ => None,
        };
        let token = sign.and_then(|(kind, length)| {
            let rest = &text[at + length..range.end];
            let name = rest.trim_start_matches(JOINER);
            let name_length = match kind {
                Kind::Mention => handle_length(name),
                _ => name.bytes().take_while(u8::is_ascii_digit).count(),
            };
            let ends_word = !name.as_bytes().get(name_length).is_some_and(u8::is_ascii_alphanumeric);
            (name_length > 0 && ends_word).then(|| Token {
                range: at..range.end - name.len() + name_length,
                kind,
                bare: [&text[at..at + length], &name[..name_length]].concat(),
                mirrored: name.len() < rest.len(),
                linkable: markdown && !after_word && !b"\\[".contains(&before),
            })
        });
        at = token.as_ref().map_or(at + 1, |token| token.range.end);
        found.extend(token);
    }
}

/// The kind and length of `KEY-` or `GH-` at the start of `bytes`.
fn key_prefix(bytes: &[u8]) -> Option<(Kind, usize)> {
    if bytes.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(b"gh-")) {
        return Some((Kind::Number, 3));
    }
    let length =
        bytes.iter().take(10).take_while(|it| it.is_ascii_uppercase() || it.is_ascii_digit()).count();
    (length >= 2 && bytes.get(length) == Some(&b'-')).then_some((Kind::Key, length + 1))
}

/// A handle, or `org/team`, which is never taken for the person `org`. Gitea's may hold a dot.
fn handle_length(text: &str) -> usize {
    let length = text.bytes().take_while(|it| it.is_ascii_alphanumeric() || b"-_/.".contains(it)).count();
    let begins = text.starts_with(|it: char| it.is_ascii_alphanumeric());
    if begins { text[..length].trim_end_matches(['-', '_', '/', '.']).len() } else { 0 }
}
