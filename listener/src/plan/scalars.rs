//! Decides a title, a body or a state from both sides' values and their snapshots.

use super::pair::Pair;
use super::text::{self, References, Target, cut};
use super::{Facts, Planned, fields, outcome};
use crate::model::{
    Both, Change, Claim, Crossing, End, Field, Fields, Issue, Kept, Link, Reason, RepoId, State, marks,
};

/// Turns one pair's values into plain ones, and plain ones into what a side is sent.
pub struct Carrier<'a> {
    facts: &'a Facts,
    repo: RepoId,
    origin: End,
    issues: Both<Option<&'a Issue>>,
    /// The text being replaced is the source of what it says, none of which may be cut from it.
    is_source: bool,
}

impl<'a> Carrier<'a> {
    pub fn new(facts: &'a Facts, repo: RepoId, origin: End, issues: Both<Option<&'a Issue>>) -> Self {
        Self { facts, repo, origin, issues, is_source: false }
    }

    /// The marker by which the issue on `end` would name the other.
    fn marker(&self, end: End) -> Option<String> {
        let traits = &self.facts.rules.traits;
        let other = self.issues[end.other()].filter(|_| traits[end].markers)?;
        let id = match self.issues[end].and_then(|issue| issue.claim.as_ref()) {
            // A copy goes on naming its original by the id that it had before GitHub transferred it.
            Some(Claim::Marker(id)) if end == End::Tracker => id,
            _ => &other.id,
        };
        Some(marks::issue_marker(traits[end.other()].tag, id))
    }

    pub fn plain(&self, field: Field, end: End, fields: &Fields) -> String {
        let rules = &*self.facts.rules;
        match field {
            Field::Title => text::plain(rules, end, fields.title.trim(), None).replace('\n', " "),
            Field::Body => text::plain(rules, end, &fields.body, self.marker(end).as_deref()),
            _ if fields.state == State::Open || rules.traits.tracker.close_reasons => {
                fields.state.to_string()
            }
            _ => "closed".into(),
        }
    }

    /// A plain title or body as `to` is to have it, in place of `own`.
    pub fn render(&self, field: Field, to: End, plain: &str, own: &str) -> Planned<Change> {
        let (rules, none) = (&*self.facts.rules, References::new());
        let source_url = self.issues[to.other()].map_or_default(|issue| issue.url.as_str());
        let mut target = Target { rules, to, own, source_url, references: &none };
        if field == Field::Title {
            let title =
                cut::fit(plain, rules.traits[to].room_for_title(plain), source_url, |it| target.render(it));
            return Ok(Change::Title(title));
        }
        target.references = self.facts.references(to.other(), self.repo, plain)?;
        let marker = self.marker(to).filter(|_| to != self.origin);
        let original = self.issues.github.filter(|_| to == End::Tracker);
        let credited = original.zip(marker.as_ref()).map(|(original, it)| marks::credited(original, it));
        let foot = credited.as_deref().or(marker.as_deref());
        let fitted = text::mark(&target, plain, "", foot);
        let [own, kept] = [own, &fitted].map(|text| text::plain(rules, to, text, marker.as_deref()));
        // If its side refuses the whole, the edit stays where it was made.
        let whole = || text::frame("", &target.render(plain), foot);
        Ok(Change::Body(if self.is_source && cut::takes_from(&own, &kept, plain) { whole() } else { fitted }))
    }
}

/// One field's plain values, with any part that a cut copy leaves out put back.
struct Values {
    now: Both<String>,
    was: Both<String>,
    /// The side whose text was cut.
    copy: Option<End>,
    /// A copy whose editor removed the sign of the cut, and the text they left.
    unsigned: Option<(End, String)>,
    /// A cut copy that no longer lines up with its source.
    adrift: Option<End>,
}

impl Values {
    fn new(carrier: &Carrier, pair: &Pair, link: &Link, field: Field) -> Self {
        let now = Both::from_fn(|end| carrier.plain(field, end, &pair.issues[end].value.fields));
        let was = match link.doubted.contains(&field) {
            true => now.clone(),
            false => Both::from_fn(|end| carrier.plain(field, end, &link.members[end].snapshot)),
        };
        let mut values = Self { now, was, copy: None, unsigned: None, adrift: None };
        let is_cut = |end: &End| cut::is_cut(&values.was[*end], &values.was[end.other()]);
        if let Some(copy) = End::BOTH.into_iter().find(is_cut) {
            let whole = values.was[copy.other()].clone();
            let Some(left_out) = cut::left_out(&values.was[copy], &whole) else {
                return Self { adrift: Some(copy), ..values };
            };
            match cut::restore(&values.now[copy], left_out) {
                Some(restored) => values.now[copy] = restored,
                None if field == Field::Body => {
                    values.unsigned = Some((copy, values.now[copy].clone()));
                    values.now[copy].extend(["\n", left_out]);
                }
                // A new title altogether. The snapshots are left to differ, so the old one goes into a note.
                None => return values,
            }
            (values.was[copy], values.copy) = (whole, Some(copy));
        }
        values
    }
}

/// The crossing that takes `field` to `to`, if one is due. Any note that it calls for is written first.
pub fn toward(pair: &Pair, link: &mut Link, field: Field, to: End) -> Planned<Option<Crossing>> {
    let shown = Both::from_fn(|end| pair.issues[end].value.fields.scalar(field));
    if shows_a_forgotten_cut(link, &shown) {
        link.doubted.insert(field);
    }
    let (from, doubted) = (to.other(), link.doubted.contains(&field));
    if !doubted && shown[from] == link.members[from].snapshot.scalar(field) {
        link.members[from].kept.remove(&field);
        return Ok(None);
    }
    let mut carrier =
        Carrier::new(pair.facts, link.repo, link.origin, Both::from_fn(|end| Some(pair.issues[end].value)));
    let Values { now, was, copy, unsigned, adrift } = Values::new(&carrier, pair, link, field);
    let changed = Both::from_fn(|end| doubted || now[end] != was[end]);
    let mut crossing = Crossing {
        change: shown[from].clone(),
        before: shown[to].clone(),
        source: shown[from].clone(),
        owed: None,
    };
    if now[from] == now[to] {
        outcome::advance(link, to, &crossing, shown[to].clone());
        return Ok(None);
    } else if !changed[from] {
        link.members[from].snapshot.set(crossing.source);
        return Ok(None);
    } else if kept(pair, link, from, field, &shown[from]).is_some() {
        return Ok(None);
    } else if let Some(reason) = fields::bar(pair, link, from, field)? {
        keep(link, from, &shown[from], reason);
        return Ok(None);
    }

    let mergeable = changed[to] && field == Field::Body && !doubted && adrift.is_none();
    let merged = mergeable.then(|| text::merge(&was.github, &now[to], &now[from])).flatten();
    let conflict = changed[to] && merged.is_none() || adrift.is_some();
    if conflict {
        let time = |end| {
            kept(pair, link, end, field, &shown[end])
                .map_or(fields::edited_at(link, end, field), |it| it.edited_at)
        };
        let later = if time(End::Tracker) > time(End::GitHub) { End::Tracker } else { End::GitHub };
        if adrift.map_or(later, End::other) != from {
            // The loser's value must reach a note even if the winner's has not changed, and so never crosses.
            if !changed[to] {
                let why = format!(
                    "The {field} was edited in a shortened copy that no longer fits the whole. {from} had:"
                );
                pair.note(from, &why, &now[from], fields::edited_at(link, from, field))?;
                link.members[from].snapshot.set(crossing.source);
            }
            return Ok(None);
        }
    }

    if let Change::Title(own) | Change::Body(own) = &shown[to] {
        carrier.is_source = copy == Some(from) || merged.is_some() || to == link.origin && !conflict;
        crossing.change = carrier.render(field, to, merged.as_ref().unwrap_or(&now[from]), own)?;
        let alone = unsigned.as_ref().filter(|(copy, _)| *copy == from).map(|(_, text)| text);
        let alone = alone.or(merged.as_ref().map(|_| &now[from]));
        crossing.owed = alone.map(|text| carrier.render(field, to, text, own)).transpose()?;
        let mut result = Fields::default();
        result.set(crossing.change.clone());
        if carrier.plain(field, to, &result) == carrier.plain(field, to, &pair.issues[to].value.fields) {
            outcome::advance(link, to, &crossing, shown[to].clone());
            return Ok(None);
        }
    }
    // Where the snapshots differ, the target has something that the editor never saw.
    if conflict && changed[to] || merged.is_none() && adrift.is_none() && was[from] != was[to] {
        let why =
            format!("The {field} differed on the two sides, and the later edit won. This is what {to} had:");
        pair.note(to, &why, &now[to], fields::edited_at(link, to, field))?;
    }
    Ok(Some(crossing))
}

/// Both sides have changed, and one was cut: the sync's own work, from after the backup that it now runs on.
fn shows_a_forgotten_cut(link: &Link, shown: &Both<Change>) -> bool {
    let was = Both::from_fn(|end| link.members[end].snapshot.scalar(shown[end].field()));
    let is_newly_cut = |end: End| match (&shown[end], &was[end]) {
        (Change::Title(now), Change::Title(was)) | (Change::Body(now), Change::Body(was)) => {
            cut::is_cut(now, was)
        }
        _ => false,
    };
    End::BOTH.into_iter().any(|end| shown[end.other()] != was[end.other()] && is_newly_cut(end))
}

/// A value that was seen to leave its snapshot and is now back has been edited, though it looks unchanged.
/// That matters if the other side's value would replace it. A body would merge, and lose nothing.
pub fn notice_returns(pair: &Pair, link: &mut Link) {
    for field in [Field::Title, Field::State] {
        let was = Both::from_fn(|end| link.members[end].snapshot.scalar(field).print());
        let differs = Both::from_fn(|end| pair.issues[end].value.fields.scalar(field).print() != was[end]);
        for end in End::BOTH {
            let left = &mut link.members[end].left;
            if differs[end] {
                left.insert(field, was[end]);
            } else if left.remove(&field) == Some(was[end]) && differs[end.other()] {
                link.doubted.insert(field);
            }
        }
    }
}

/// The record that keeps this very value on its side, unless a backfill overrules it.
fn kept<'a>(pair: &Pair, link: &'a Link, end: End, field: Field, shown: &Change) -> Option<&'a Kept> {
    let stands = |kept: &&Kept| matches!(kept.reason, Reason::Refused(_)) || !pair.known[end].hint.wanted;
    link.members[end].kept.get(&field).filter(|kept| kept.print == shown.print()).filter(stands)
}

pub fn keep(link: &mut Link, end: End, value: &Change, reason: Reason) {
    let kept = Kept { print: value.print(), edited_at: fields::edited_at(link, end, value.field()), reason };
    link.members[end].kept.insert(value.field(), kept);
}
