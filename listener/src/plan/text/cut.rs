//! Shortens a text that is too long for its copy, and finds the whole again.

use std::collections::BTreeSet;

const OPENING: &str = "… (continued at ";

/// `text` rendered, and if that passes `limit` code points, cut with a link to `url`.
pub fn fit(text: &str, limit: usize, url: &str, render: impl Fn(&str) -> String) -> String {
    let whole = render(text);
    if whole.chars().count() <= limit {
        return whole;
    }
    let sign = format!("{OPENING}{url})");
    let room = limit.saturating_sub(sign.chars().count());
    let mut keep = room;
    loop {
        let head = render(&text[..text.char_indices().nth(keep).map_or(text.len(), |(at, _)| at)]);
        match head.chars().count() {
            length if length <= room => return head + &sign,
            // Rendering made it longer, so try that much less.
            length => keep = keep * room / length,
        }
    }
}

/// What stands before and after the place where a text was cut.
fn around_the_cut(text: &str) -> Option<(&str, &str)> {
    let (head, rest) = text.rsplit_once(OPENING)?;
    Some((head, rest.split_once(')')?.1))
}

/// Whether `copy` was cut by the sync, and does not just quote a cut that `source` quotes too.
pub fn is_cut(copy: &str, source: &str) -> bool {
    around_the_cut(copy).is_some() && copy.matches(OPENING).count() > source.matches(OPENING).count()
}

/// The part of `whole` that the cut `copy` leaves out, if it was cut from that text.
pub fn left_out<'a>(copy: &str, whole: &'a str) -> Option<&'a str> {
    let (head, foot) = around_the_cut(copy)?;
    whole.strip_circumfix(head, foot)
}

/// An edited copy with the part that was left out put back, if it still shows where that goes.
pub fn restore(edited: &str, left_out: &str) -> Option<String> {
    around_the_cut(edited).map(|(head, foot)| [head, left_out, foot].concat())
}

/// Whether `copy`, cut from `whole`, leaves out any line of `own`, which has not been cut before.
pub fn takes_from(own: &str, copy: &str, whole: &str) -> bool {
    if !is_cut(copy, whole) || is_cut(own, whole) {
        return false;
    }
    let own: BTreeSet<&str> = own.lines().filter(|line| !line.trim().is_empty()).collect();
    let head = around_the_cut(copy).map_or_default(|(head, _)| head);
    // The line that the cut falls in counts as left out.
    whole.lines().skip(head.matches('\n').count()).any(|line| own.contains(line))
        || own.iter().any(|line| line.len() > head.len() / 2)
}
