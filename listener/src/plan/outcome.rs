//! What a write changes in memory: before it is sent, once it is answered, and when no answer came.

use jiff::Timestamp;

use super::pair::Pair;
use super::{Facts, Memory, Need, Planned, loops, scalars};
use crate::model::{
    Answer, Both, Change, Comment, CommentLink, CommentLinks, CopyOf, Creates, Crossing, Draft, End, Field,
    Found, Intent, Issue, Key, Link, Member, Read, Reason, RepoId, Standing, State, Thread, Write, Wrote,
};

/// How many of our own writes, and of the states they led through, are kept to recognise echoes by.
const REMEMBERED: usize = 8;

fn intent<'a>(memory: &'a mut Memory, key: &Key) -> Option<&'a mut Option<Intent>> {
    match &mut memory.link {
        Some(link) => Some(&mut link.intent),
        None => memory.singles.get_mut(key).map(|single| &mut single.intent),
    }
}

/// Records a write that is about to be sent, or that got no answer just now.
pub fn unknown(facts: &Facts, memory: &mut Memory, to: End, key: &Key, write: &Write) {
    if let Some(intent) = intent(memory, key) {
        *intent = Some(Intent { to, write: write.clone(), rest_until: facts.settled(facts.now) });
    }
}

/// Records a write before it is sent.
pub fn sending(facts: &Facts, memory: &mut Memory, to: End, key: &Key, write: &Write) {
    unknown(facts, memory, to, key, write);
    match (write, &mut memory.link, memory.singles.get_mut(key)) {
        (Write::Create(_), _, Some(single)) => {
            single.creates.get_or_insert(Creates { count: 0, first_at: facts.now }).count += 1;
        }
        (Write::Edit(crossings), Some(link), _) if !facts.rules.traits[to].conditional => {
            for Crossing { change, before, .. } in crossings {
                if let field @ (Field::Title | Field::Body) = change.field() {
                    link.wrote.push(Wrote { to, field, before: before.print(), after: change.print() });
                }
            }
            link.wrote.drain(..link.wrote.len().saturating_sub(REMEMBERED));
        }
        _ => {}
    }
}

/// The side did not apply the write.
pub fn not_applied(memory: &mut Memory, key: &Key) {
    intent(memory, key).map(Option::take);
}

/// The side did not even look at the write. A repeated create keeps its draft, as the first may still land.
pub fn turned_away(memory: &mut Memory, key: &Key) {
    let creates = memory.singles.get(key).and_then(|single| single.creates);
    if creates.is_none_or(|creates| creates.count <= 1) {
        not_applied(memory, key);
    }
}

/// The side will not take this content. It stays on its own side, and the rest goes on; false if it cannot.
pub fn refused(facts: &mut Facts, memory: &mut Memory, to: End, write: &Write, message: &str) -> bool {
    let reason = Reason::Refused(message.into());
    match (write, &mut memory.link, &mut memory.comments) {
        (Write::Create(_), ..) => return !std::mem::replace(&mut facts.careful, true),
        (Write::Edit(crossings), Some(link), _) => match crossings.as_slice() {
            [only]
                if link.trashed || facts.issues.values().filter_map(|it| it.issue()).any(|it| it.trashed) =>
            {
                return only.change.field() != Field::State;
            }
            [only] => leave_behind(link, to, only, reason),
            _ => facts.careful = true,
        },
        (Write::Comment { of, link, .. }, _, Some(links)) => {
            links.put(to.other(), of, CommentLink { copy: CopyOf::Kept(reason), ..link.clone() });
        }
        (Write::EditComment { of, link, .. }, _, Some(links)) => links.put(to.other(), of, link.clone()),
        (Write::Stamp(_), Some(link), _) => link.unstamped = false,
        _ => return false,
    }
    true
}

fn leave_behind(link: &mut Link, to: End, crossing: &Crossing, reason: Reason) {
    match crossing.source {
        Change::Label(..) | Change::Assignee(..) => {
            link.members[to.other()].snapshot.set(crossing.source.clone())
        }
        _ => scalars::keep(link, to.other(), &crossing.source, reason),
    }
}

/// Advances both snapshots of one field, the target's to what it `shows`.
pub(super) fn advance(link: &mut Link, to: End, crossing: &Crossing, shows: Change) {
    let (field, from) = (crossing.change.field(), to.other());
    match link.members[to].kept.get_mut(&field) {
        // What was kept in is still in the merged text, and has not been edited again.
        Some(kept) if crossing.owed.is_some() && kept.print == crossing.before.print() => {
            kept.print = shows.print()
        }
        _ => _ = link.members[to].kept.remove(&field),
    }
    link.members[to].snapshot.set(crossing.owed.clone().unwrap_or(shows));
    link.members[from].snapshot.set(crossing.source.clone());
    link.members[from].kept.remove(&field);
    if Field::SCALARS.contains(&field) {
        link.doubted.remove(&field);
    }
}

/// The link between an original and the copy that was made from `draft`.
pub(super) fn link_copy(
    facts: &Facts,
    repo: RepoId,
    origin: End,
    issues: Both<Read<&Issue>>,
    draft: &Draft,
) -> Link {
    let shown = &issues[origin.other()].value.fields;
    let mut snapshots = Both::at(origin, draft.source.clone(), shown.clone());
    if shown.state == State::Open {
        // Not every side can create a closed issue. If so, the closing is still to cross.
        snapshots[origin].state = State::Open;
    }
    let members = Both::from_fn(|end| Member::new(issues[end].clone(), snapshots[end].clone()));
    let link = Link::new(repo, origin, members, issues.github.value.birth(), facts.epoch);
    Link { unstamped: origin == End::Tracker, ..link }
}

/// The side applied the write. Answers with the changes that it dropped without a word.
pub fn applied(
    facts: &mut Facts,
    memory: &mut Memory,
    to: End,
    key: &Key,
    write: &Write,
    answer: Read<Answer>,
) -> Vec<Change> {
    not_applied(memory, key);
    let mut dropped = Vec::new();
    match (write, &answer.value) {
        (Write::Create(draft), Answer::Issue { issue, .. }) => {
            created(facts, memory, key, draft, answer.with(issue))
        }
        (Write::CloseDuplicate, _) => {
            memory.singles.entry(key.clone()).and_modify(|single| single.standing = Standing::Duplicate);
        }
        (_, Answer::Issue { issue, until }) => {
            if let Some(link) = &mut memory.link {
                dropped = edited(facts, link, to, write, answer.with(issue));
                link.members[to].seen.until = until.unwrap_or(issue.version).max(issue.version);
            }
            let known = facts.issues.entry(key.clone()).or_default();
            (known.found, known.listed) = (Some(answer.with(Found::Issue(issue.clone()))), false);
        }
        (_, Answer::Comment(comment)) => commented(facts, memory, key, write, answer.with(Some(comment))),
        (_, Answer::Done) => commented(facts, memory, key, write, answer.with(None)),
    }
    dropped
}

fn created(facts: &mut Facts, memory: &mut Memory, key: &Key, draft: &Draft, copy: Read<&Issue>) {
    let (Ok(Some(original)), Some(single)) = (facts.issue(key), memory.singles.get(key)) else { return };
    let hint = &facts.issues[key].hint;
    if let Some(recent) = memory.recent_copies.as_mut().filter(|_| !hint.wanted) {
        recent.add(&facts.rules, &draft.source.title, hint.first_at, copy.asked);
    }
    let link = link_copy(facts, single.repo, key.end, Both::at(key.end, original, copy.clone()), draft);
    let maybe_twice = single.creates.is_some_and(|creates| creates.count > 1);
    let held_on = single.was_held.then_some(key.end);
    memory.link = Some(Link { maybe_twice, held: single.was_held, held_on, ..link });
    memory.comments = Some(CommentLinks::default());
    let known = facts.issues.entry(Key::new(key.end.other(), &copy.value.id)).or_default();
    known.found = Some(copy.with(Found::Issue(Box::new(copy.value.clone()))));
    known.holds = Some(Read::at(Vec::new(), Timestamp::MAX));
}

fn edited(facts: &Facts, link: &mut Link, to: End, write: &Write, answer: Read<&Issue>) -> Vec<Change> {
    let (mut dropped, shown) = (Vec::new(), &answer.value.fields);
    let key = link.key(to);
    let mut expected =
        facts.issues.get(&key).and_then(|known| known.issue()).map(|issue| issue.fields.clone());
    match write {
        Write::Edit(crossings) => {
            for crossing in crossings {
                let shows = shown.current(&crossing.change);
                expected.iter_mut().for_each(|fields| fields.set(shows.clone()));
                if shows.print() == crossing.before.print() {
                    dropped.push(crossing.change.clone());
                    leave_behind(link, to, crossing, Reason::Refused("it was dropped without a word".into()));
                } else {
                    advance(link, to, crossing, shows);
                }
                loops::count(&facts.rules, link, to, Some(crossing), facts.now);
            }
        }
        Write::Stamp(_) => link.unstamped = false,
        _ => {}
    }
    let seen = &mut link.members[to].seen;
    seen.passed.push(seen.print);
    seen.passed.drain(..seen.passed.len().saturating_sub(REMEMBERED));
    (seen.version, seen.print, seen.at) =
        (seen.version.max(answer.value.version), answer.value.print(), answer.answered);
    if expected.as_ref() != Some(shown) {
        seen.changed_at = answer.value.updated_at;
    }
    dropped
}

/// A comment was made or edited, or with no `comment`, turned out to be gone.
fn commented(
    facts: &mut Facts,
    memory: &mut Memory,
    key: &Key,
    write: &Write,
    comment: Read<Option<&Comment>>,
) {
    let (to, from, now) = (key.end, key.end.other(), comment.answered);
    match (write, comment.value, &mut memory.comments) {
        (Write::Comment { of, link, .. } | Write::EditComment { of, link, .. }, Some(copy), Some(links)) => {
            links.put(from, of, CommentLink { copy: CopyOf::Made(copy.id.clone()), at: now, ..link.clone() });
        }
        (
            Write::EditComment { of, id, .. } | Write::DeleteComment { of: Some(of), id },
            None,
            Some(links),
        ) => {
            links.update(from, of, |link| link.copy = CopyOf::Removed(id.clone()));
        }
        _ => {}
    }
    match (write, &mut memory.link) {
        (Write::Comment { .. }, Some(link)) => loops::count(&facts.rules, link, to, None, now),
        (Write::Note(_), Some(link)) if to == End::GitHub => link.noted_at = Some(now),
        _ => {}
    }

    // Keep what was read in step, so that nothing has to be read again.
    let known = facts.issues.entry(key.clone()).or_default();
    let thread = known.thread.as_mut().map(|thread| &mut thread.value);
    let change = match (write, comment.value, thread) {
        (Write::EditComment { id, .. } | Write::DeleteComment { id, .. }, edited, thread) => {
            let listed =
                thread.and_then(|Thread { comments, .. }| comments.iter_mut().find(|it| it.id == *id));
            match (listed, edited) {
                (Some(listed), Some(edited)) => *listed = edited.clone(),
                (Some(listed), None) => listed.deleted = true,
                (None, _) => {}
            }
            -i32::from(edited.is_none())
        }
        (_, made, thread) => {
            thread.into_iter().for_each(|thread| thread.comments.extend(made.cloned()));
            1
        }
    };
    if let Some(Read { value: Found::Issue(issue), .. }) = &mut known.found {
        issue.comment_count = issue.comment_count.saturating_add_signed(change);
    }
}

/// Works out from fresh reads what became of a write that got no answer. What did not land is planned again.
pub(super) fn resolve_intent(pair: &Pair, link: &mut Link, links: &mut Option<CommentLinks>) -> Planned<()> {
    if let Some(Intent { to, write: Write::EditComment { of, .. }, .. }) = &link.intent {
        links.as_mut().ok_or(Need::CommentLinks)?.update(to.other(), of, |link| link.print = None);
    }
    match link.intent.take() {
        Some(Intent { to, write: Write::Edit(crossings), .. }) => {
            for crossing in &crossings {
                let shows = pair.issues[to].value.fields.current(&crossing.change);
                if shows.print() == crossing.change.print() {
                    advance(link, to, crossing, shows);
                } else if shows.print() != crossing.before.print() {
                    // Somebody edited it, and there is no telling whether they had seen our value.
                    link.doubted.insert(crossing.change.field());
                }
            }
        }
        Some(Intent { write: Write::Stamp(_) | Write::Trash, .. }) | None => {}
        Some(_) => link.review = true,
    }
    Ok(())
}
