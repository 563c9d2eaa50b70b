//! The text that the sync leaves in copies, and how it is recognised.
//!
//! These forms are stored in other people's issues, and rebuilding depends on them: they cannot change.

use jiff::Timestamp;

use super::{Author, Comment, CommentId, End, Issue, IssueId};

/// U+2060, which is invisible. After `@` or `#` it stops a mention or a reference.
pub const JOINER: char = '\u{2060}';

const INTERNAL: &str = "[internal]";
const NOTE_MARKER: &str = "<!-- github-sync:note -->";
const CREDIT: &str = "*Opened by ";

/// `tag` is the [`super::Traits::tag`] of the original's side.
pub fn issue_marker(tag: &str, original: &IssueId) -> String {
    format!("<!-- {tag}:{original} -->")
}

pub fn comment_marker(tag: &str, original: &CommentId) -> String {
    format!("<!-- {tag}:comment:{original} -->")
}

pub fn marked_issue(text: &str, tag: &str) -> Option<IssueId> {
    marked(text, &format!("<!-- {tag}:")).map(IssueId)
}

pub fn marked_comment(text: &str, tag: &str) -> Option<CommentId> {
    marked(text, &format!("<!-- {tag}:comment:")).map(CommentId)
}

/// The id in the first marker that begins with `opening`. It counts anywhere, since people type below it.
fn marked(text: &str, opening: &str) -> Option<String> {
    text.split(opening).skip(1).find_map(|rest| {
        let length = rest.find(|it: char| !it.is_ascii_alphanumeric() && !"_/".contains(it))?;
        (length > 0 && rest[length..].starts_with(" -->")).then(|| rest[..length].to_owned())
    })
}

/// The first line of a GitHub comment's copy. `date` is given when the copy is made long after.
pub fn github_attribution(comment: &Comment, date: Option<Timestamp>) -> String {
    format!("**{}** [on GitHub]({}){}:", profile(&comment.author, &comment.url), comment.url, dated(date))
}

/// A link to an author, on the site of the page at `url`.
fn profile(Author { handle, .. }: &Author, url: &str) -> String {
    format!("[@{handle}]({}/{handle})", url.split('/').take(3).collect::<Vec<_>>().join("/"))
}

/// A GitHub issue's `marker`, after words that say who opened it, for a tracker with no metadata to show that.
pub fn credited(original: &Issue, marker: &str) -> String {
    let Issue { author, url, created_at, .. } = original;
    format!("{CREDIT}{} [on GitHub]({url}){}.* {marker}", profile(author, url), dated(Some(*created_at)))
}

/// The text before a marker, less any words that [`credited`] put there.
pub fn uncredited(text: &str) -> &str {
    let credit =
        text.rsplit_once(CREDIT).filter(|(_, words)| !words.contains('\n') && words.ends_with(".* "));
    credit.map_or(text, |(above, _)| above)
}

/// The first line of a tracker comment's copy. The handle may be a stranger's on GitHub, so it is defused.
pub fn tracker_attribution(comment: &Comment, tracker: &str, url: &str, date: Option<Timestamp>) -> String {
    let (name, handle) = (inert(&comment.author.name), &comment.author.handle);
    format!("**{name}** (@{JOINER}{handle}) [in {tracker}]({url}){}:", dated(date))
}

fn dated(date: Option<Timestamp>) -> String {
    date.map_or_default(|date| date.strftime(", %Y-%m-%d %H:%M UTC").to_string())
}

/// A display name as Markdown that shows it and does nothing else.
fn inert(name: &str) -> String {
    let mut inert = String::new();
    for character in name.trim().chars() {
        match character {
            '@' | '#' => inert.extend([character, JOINER]),
            '\\' | '*' | '_' | '`' | '[' | ']' | '<' | '>' | '~' | '&' => inert.extend(['\\', character]),
            _ => inert.push(if character.is_control() { ' ' } else { character }),
        }
    }
    inert
}

fn is_attribution(line: &str) -> bool {
    let line = line.trim_end();
    line.starts_with("**")
        && line.ends_with(':')
        && (line.contains(" [on GitHub](") || line.contains(") [in "))
}

/// A copy's attribution line, and the rest.
pub fn split_attribution(text: &str) -> Option<(&str, &str)> {
    let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
    is_attribution(line).then(|| (line.trim_end(), rest.trim_start_matches(['\r', '\n'])))
}

/// How many attributions a text begins with, one inside the other.
pub fn nesting(text: &str) -> usize {
    text.lines().filter(|line| !line.trim().is_empty()).take(40).filter(|line| is_attribution(line)).count()
}

/// The GitHub comment that a copy's attribution links to.
pub fn attributed_comment(text: &str) -> Option<CommentId> {
    let (_, link) = split_attribution(text)?.0.split_once(" [on GitHub](")?;
    let (_, id) = link.split_once(')')?.0.rsplit_once("#issuecomment-")?;
    id.parse::<u64>().ok().map(|id| CommentId(id.to_string()))
}

/// Whether a tracker comment is to stay there. Rich-text editors put backslashes before brackets.
pub fn is_internal(text: &str) -> bool {
    let start = text
        .chars()
        .filter(|it| *it != '\\')
        .skip_while(|it| it.is_whitespace() || "*_\u{feff}".contains(*it));
    start.take(INTERNAL.len()).collect::<String>().eq_ignore_ascii_case(INTERNAL)
}

/// A note that keeps `value`, fenced so that nothing in it is live.
pub fn note(on: End, why: &str, value: &str) -> String {
    let longest_run = value.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    let note = format!("{why}\n\n{fence}\n{value}\n{fence}");
    if on == End::Tracker { format!("{INTERNAL} {note}") } else { format!("{note}\n{NOTE_MARKER}") }
}

/// Whether this is one of the sync's notes on GitHub, where `[internal]` means nothing.
pub fn is_github_note(comment: &Comment) -> bool {
    comment.author.own && comment.body.ends_with(NOTE_MARKER)
}
