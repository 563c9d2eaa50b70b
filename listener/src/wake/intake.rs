//! Turns news into hints in the queue, and drops what is already known: echoes, repeats and unchanged rows.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Filter, Listing};
use crate::engine::{EPOCH, Engine};
use crate::model::{
    Catalog, CommentSighting, End, Hint, HomeId, Issue, IssueId, Key, Link, Read, Repo, Sighting, Single,
    Standing,
};
use crate::plan::is_older_than_the_sync;
use crate::side::{Heard, News};
use crate::store::{Db, Due, Result};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Webhook,
    /// A poll, and when its entries are due.
    Poll(Due),
    /// A listing of everything, with the issues that a backfill wants from it.
    Scan(&'a [Filter]),
}

/// Everything that one batch of news says about one issue.
struct Gathered {
    home: HomeId,
    /// As last heard of.
    issue: Option<Issue>,
    /// The earliest time at which somebody else did any of it.
    happened_at: Option<Timestamp>,
    hint: Hint,
}

impl Engine {
    /// Takes news in. The caller moves its cursor in the same transaction, or acknowledges after it.
    pub(super) fn hear(&self, db: &Db<'_>, end: End, news: Read<Vec<News>>, source: Source) -> Result<()> {
        let (times, mut issues) = (news.with(()), BTreeMap::<IssueId, Gathered>::new());
        for news in news.value {
            match news {
                News::Issue(heard) => self.gather(&mut issues, *heard, &times, source),
                News::Unlisted(home) => {
                    for repo in self.catalog().at(end, &home) {
                        self.request_scan(db, repo.id, vec![Listing::issues(end)])?;
                    }
                }
                News::Homes => self.request_discovery(end == End::Tracker),
                News::Log => self.request_poll(end, None),
                News::Restored => {
                    tracing::warn!(
                        "the tracker's log has gone back, so it was restored; comparing everything afresh"
                    );
                    let epoch = self.state().epoch + 1;
                    db.put(EPOCH, &epoch)?;
                    self.state().epoch = epoch;
                    self.request_discovery(true);
                    self.request_sweep(db)?;
                }
            }
        }
        for (id, gathered) in issues {
            self.queue(db, &Key { end, id }, gathered, source)?;
        }
        self.stirred.notify_one();
        Ok(())
    }

    fn gather(
        &self,
        issues: &mut BTreeMap<IssueId, Gathered>,
        heard: Heard,
        times: &Read<()>,
        source: Source,
    ) {
        let Heard { id, home, issue, comment, is_row, own, overwrites, edited, look, erased, moved_from } =
            heard;
        let announced = matches!(source, Source::Webhook);
        let mut hint = Hint { look, announced, erased, moved_from, overwrites, ..Hint::new(times.answered) };
        let mut happened_at = None;
        if let Some(issue) = &issue {
            hint.sightings.push(Sighting { version: issue.version, print: issue.print(), own });
            hint.held = issue.fields.labels.contains(&self.rules.hold_label);
            hint.edited = edited.into_iter().map(|field| (field, issue.updated_at)).collect();
            hint.row = is_row.then(|| times.with(issue.clone()));
            happened_at = Some(issue.updated_at);
        }
        if let Some(comment) = comment {
            let (updated_at, print, deleted) = (comment.updated_at, comment.print(), comment.deleted);
            let (id, row) = (comment.id.clone(), is_row.then(|| times.with(comment)));
            hint.comments
                .insert(id, CommentSighting { heard_at: times.answered, updated_at, print, deleted, row });
            happened_at = Some(updated_at);
        }
        let fresh = || Gathered { home, issue: None, happened_at: None, hint: Hint::new(times.answered) };
        let gathered = issues.entry(id).or_insert_with(fresh);
        gathered.hint.merge(hint);
        gathered.issue = issue.or(gathered.issue.take());
        gathered.happened_at = gathered.happened_at.or(happened_at.filter(|_| !own));
    }

    fn queue(&self, db: &Db<'_>, key: &Key, mut gathered: Gathered, source: Source) -> Result<()> {
        let (catalog, link) = (self.catalog(), db.link(key)?);
        let single = if link.is_none() { db.single(key)? } else { None };
        let Some(repo) = repo_of(&catalog, key.end, &gathered, link.as_ref(), single.as_ref()) else {
            return Ok(());
        };
        let Gathered { issue, hint, .. } = &mut gathered;
        let (due, filters) = match source {
            Source::Webhook => (Due::At(hint.at), &[][..]),
            Source::Poll(due) => (due, &[][..]),
            Source::Scan(filters) => (Due::AfterScan, filters),
        };
        hint.wanted = issue.as_ref().is_some_and(|issue| filters.iter().any(|filter| filter.admits(issue)));
        hint.surveyed = due == Due::AfterScan && !repo.surveyed;

        let at_work = self.locks.is_held(key);
        let is_old_news = match (&link, &*issue) {
            (Some(link), _) => self.is_covered(db, key.end, link, hint, at_work)?,
            // A backfill lists comments before it knows which issues it wants.
            (None, None) if !filters.is_empty() => false,
            (None, issue) => {
                let claimed = issue.as_ref().and_then(|issue| repo.claimed(issue));
                if claimed.is_some() {
                    db.save_claim(key, claimed.as_ref())?;
                    if !repo.surveyed && !repo.rebuilt {
                        self.begin_rebuild(db, repo)?;
                    }
                }
                match (&single, &hint.row) {
                    (Some(single), _) => single.covers(hint),
                    (None, Some(row)) if hint.surveyed && !hint.wanted && claimed.is_none() => {
                        let older = is_older_than_the_sync(&row.value, repo) && db.claimants(key)?.is_empty();
                        if older && !row.value.trashed {
                            db.save_single(
                                key,
                                Some(&Single::new(repo.id, row.with(&row.value), Standing::Older)),
                            )?;
                        }
                        older
                    }
                    _ => false,
                }
            }
        };
        if is_old_news
            && link.is_none()
            && due == Due::AfterScan
            && issue.is_some()
            && db.claimants(key)?.is_empty()
        {
            db.unstage(key)?;
        }
        // An entry that is there anyway can use the row in place of a read.
        let queued = db.is_queued(key)?;
        if is_old_news && !queued {
            return Ok(());
        }
        if let (Source::Poll(_), false, Some(happened_at)) = (source, queued || at_work, gathered.happened_at)
        {
            self.found_by_polling(key.end, repo.id, happened_at);
        }
        let number =
            gathered.issue.as_ref().and_then(|issue| issue.name.rsplit(['#', '-']).next()?.parse().ok());
        // Only a change takes an entry out of a backfill's order.
        let due = if is_old_news && db.is_in_background(key)? { Due::AfterScan } else { due };
        db.enqueue(key, repo.id, number.unwrap_or(0), gathered.hint, due)
    }

    /// Takes out of a hint whatever the link already accounts for, and answers whether that is all of it.
    fn is_covered(&self, db: &Db<'_>, end: End, link: &Link, hint: &mut Hint, at_work: bool) -> Result<bool> {
        if link.ended || link.epoch != self.state().epoch {
            return Ok(link.ended);
        }
        hint.wanted = hint.wanted && (!link.members[end].kept.is_empty() || db.keeps_comments(link, end)?);
        if at_work {
            // The reconcile is about to move the link, so what matches it now may be an undo of that.
            return Ok(false);
        }
        for (id, sighting) in std::mem::take(&mut hint.comments) {
            if !db.covers_comment(link, end, &id, &sighting)? {
                hint.comments.insert(id, sighting);
            }
        }
        Ok(hint.comments.is_empty() && link.covers(end, hint))
    }
}

fn repo_of<'a>(
    catalog: &'a Catalog,
    end: End,
    gathered: &Gathered,
    link: Option<&Link>,
    single: Option<&Single>,
) -> Option<&'a Repo> {
    let id = match (link, &gathered.issue) {
        (Some(link), _) => link.repo,
        (None, Some(issue)) => catalog.route(end, issue)?.id,
        (None, None) => {
            single.map(|single| single.repo).or(catalog.at(end, &gathered.home).next().map(|repo| repo.id))?
        }
    };
    catalog.repos.get(&id).filter(|repo| repo.is_synced())
}
