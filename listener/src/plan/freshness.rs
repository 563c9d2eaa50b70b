//! Makes sure that what was read of a pair is its present state, since a side's reads can trail its writes.

use std::time::Duration;

use jiff::Timestamp;

use super::pair::Pair;
use super::privacy::Content;
use super::{Facts, Known, Need, Planned, Step};
use crate::clock::later;
use crate::model::{Both, End, Field, Issue, Link, Read, Repo, Seen};

/// A side that shows an older state for longer than this has been restored from a backup.
const LONGEST_LAG: Duration = Duration::from_secs(600);

/// Asks for whichever issues have not been read since a write of unknown outcome could last have landed.
pub fn read_both(facts: &Facts, repo: &Repo, link: &Link, known: &Both<&Known>) -> Planned<()> {
    let since = link.intent.as_ref().map_or(Timestamp::MIN, |intent| intent.rest_until);
    facts.rest(since, "a write may still land")?;
    let unread = |end| facts.found_since(&link.key(end), since).is_err().then(|| Need::Issue(link.key(end)));
    let mut needs: Vec<Need> = End::BOTH.into_iter().filter_map(unread).collect();

    // An edit bound for GitHub reads GitHub once, after its turn to write has come.
    if unread(End::GitHub).is_some() && link.covers(End::GitHub, &known.github.hint) {
        let (key, member) = (link.key(End::Tracker), &link.members.tracker);
        facts.found_since(&key, since)?;
        let edited = |it: &Read<&Issue>| {
            let differs = |field| it.value.fields.scalar(field) != member.snapshot.scalar(field);
            it.value.print() != member.seen.print && Field::SCALARS.into_iter().any(differs)
        };
        if let Some(issue) = facts.issue(&key)?.filter(edited).filter(|_| facts.rules.flows(End::GitHub)) {
            facts.slot(End::GitHub, false)?;
            let home = repo.home(End::GitHub).unwrap_or_default();
            let homes = Both { github: &home, tracker: &issue.value.home };
            let (written_at, read_at) = (issue.value.updated_at, issue.answered);
            if let Err(Step::Read(more)) =
                (Content { repo, homes, from: End::Tracker, written_at, read_at }).bar(facts)
            {
                needs.extend(more);
            }
        }
    }
    needs.is_empty().ok_or(Step::Read(needs))
}

/// Takes a read as the issue's present state, unless it may be an earlier one.
pub fn accept(pair: &Pair, link: &mut Link, end: End) -> Planned<()> {
    let (facts, key, known, read) = (pair.facts, &pair.keys[end], pair.known[end], &pair.issues[end]);
    let (issue, print, traits) = (read.value, read.value.print(), &facts.rules.traits[end]);
    facts.keeps_up(key)?;
    let seen = &link.members[end].seen;
    let (older, differs) = (issue.version < seen.version, print != seen.print);
    if known.listed && (older || differs && read.asked < seen.at) {
        return Err(Need::Issue(key.clone()).into());
    }
    // A tracker that was restored shows old values at any version. Only its log can tell.
    let logged = known.listed
        || known.hint.sightings.iter().any(|it| (it.version, it.print) == (issue.version, print));
    if traits.log && (older || differs && !logged) && facts.log_read_at < read.answered {
        return Err(Need::Log.into());
    }
    if older && read.asked < later(facts.settled(seen.at), LONGEST_LAG) {
        return Err(facts.stale(key, seen.at));
    }
    if traits.lags && differs && issue.version <= seen.until && read.asked < facts.settled(seen.at) {
        facts.rest(facts.settled(seen.at), "it differs without being newer, which may be a stale read")?;
        return Err(Need::Issue(key.clone()).into());
    }

    if older {
        link.forget_history();
    }
    let member = &mut link.members[end];
    if older || differs {
        member.seen = Seen { comments: member.seen.comments, ..Seen::of(issue, read.answered) };
    } else if issue.version > member.seen.version {
        // It may have passed through other states on the way back to this one.
        let seen = &mut member.seen;
        (seen.version, seen.until, seen.at) = (issue.version, seen.until.max(issue.version), read.answered);
    }
    (member.name, member.url) = (issue.name.clone(), issue.url.clone());
    Ok(())
}

/// Comes back after the settling time if a hint spoke of a state that no read has shown.
pub fn look_again(pair: &Pair, link: &Link) -> Planned<()> {
    for end in End::BOTH.into_iter().filter(|end| pair.facts.rules.traits[*end].lags) {
        let (hint, seen) = (&pair.known[end].hint, &link.members[end].seen);
        let unseen = hint.sightings.iter().any(|it| !seen.covers(it) && !seen.passed.contains(&it.print));
        let until = pair.facts.settled(hint.at);
        if unseen && pair.issues[end].asked < until {
            return Err(Step::Wait { until, why: "a webhook told of a change that no read has shown" });
        }
    }
    Ok(())
}
