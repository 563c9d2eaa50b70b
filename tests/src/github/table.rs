//! Issues or comments: indexed for paging, and able to show how they stood a little while ago.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Excluded, Included};

use jiff::{SignedDuration, Timestamp};

/// The longest lag that a read can have.
const MEMORY: SignedDuration = SignedDuration::from_mins(15);

pub(super) trait Row {
    /// Rises in order of creation.
    fn key(&self) -> u64;
    fn updated_at(&self) -> Timestamp;
}

/// A row's place in a list.
pub(super) type Place = (i64, u64);

#[derive(Clone, Copy)]
pub(super) struct Listing {
    pub by_update: bool,
    pub descending: bool,
    pub ties_reversed: bool,
    /// The first second to include.
    pub since: Option<i64>,
    pub after: Option<Place>,
    pub as_of: Timestamp,
}

impl Listing {
    pub fn place(&self, row: &impl Row) -> Place {
        match (self.by_update, self.ties_reversed) {
            (false, _) => (0, row.key()),
            (true, false) => (row.updated_at().as_second(), row.key()),
            (true, true) => (row.updated_at().as_second(), !row.key()),
        }
    }

    fn includes(&self, row: &impl Row) -> bool {
        let place = self.place(row);
        self.since.is_none_or(|since| row.updated_at().as_second() >= since)
            && self.after.is_none_or(|after| if self.descending { place < after } else { place > after })
    }
}

pub(super) struct Table<T> {
    rows: BTreeMap<u64, T>,
    by_update: BTreeSet<Place>,
    /// What each recent write replaced, oldest first.
    undo: VecDeque<(Timestamp, u64, Option<T>)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), by_update: BTreeSet::new(), undo: VecDeque::new() }
    }
}

impl<T: Row> Table<T> {
    pub fn get(&self, key: u64) -> Option<&T> {
        self.rows.get(&key)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.rows.values()
    }

    /// Stores a row, or with `None` removes it.
    pub fn set(&mut self, key: u64, row: Option<T>, now: Timestamp) {
        let old = self.rows.remove(&key);
        if let Some(old) = &old {
            self.by_update.remove(&(old.updated_at().as_second(), key));
        }
        if let Some(row) = row {
            self.by_update.insert((row.updated_at().as_second(), key));
            self.rows.insert(key, row);
        }
        while self.undo.pop_front_if(|(at, ..)| *at < now - MEMORY).is_some() {}
        self.undo.push_back((now, key, old));
    }

    pub fn as_of(&self, time: Timestamp) -> View<'_, T> {
        let later = self.undo.iter().rev().take_while(|(at, ..)| *at > time);
        let mut replaced = BTreeMap::new();
        for (_, key, old) in later {
            replaced.insert(*key, old.as_ref());
        }
        View { table: self, replaced }
    }

    /// The first `count` rows of a listing that `wanted` accepts.
    pub fn list(&self, listing: Listing, count: usize, wanted: impl Fn(&T) -> bool) -> Vec<&T> {
        let view = self.as_of(listing.as_of);
        let wanted = |row: &&T| listing.includes(*row) && wanted(row);
        let (keys, in_order) = self.candidates(listing);
        let current = keys.filter(|key| !view.replaced.contains_key(key)).map(|key| &self.rows[&key]);
        let mut rows: Vec<&T> =
            current.filter(wanted).take(if in_order { count } else { usize::MAX }).collect();
        rows.extend(view.replaced.values().flatten().copied().filter(wanted));
        match listing.descending {
            false => rows.sort_by_key(|row| listing.place(*row)),
            true => rows.sort_by_key(|row| std::cmp::Reverse(listing.place(*row))),
        }
        rows.truncate(count);
        rows
    }

    /// Keys that may belong in a listing, and whether an index already has them in its order.
    fn candidates(&self, listing: Listing) -> (Box<dyn Iterator<Item = u64> + '_>, bool) {
        let first = (listing.since.unwrap_or(i64::MIN), 0);
        let key = |place: &Place| place.1;
        let after = listing.after;
        match (listing.by_update, listing.descending) {
            (true, false) if !listing.ties_reversed => (
                Box::new(self.by_update.range(after.map_or(first, |after| after.max(first))..).map(key)),
                true,
            ),
            (true, true) if !listing.ties_reversed => {
                let end = after.unwrap_or((i64::MAX, 0)).max(first);
                (Box::new(self.by_update.range((Included(first), Excluded(end))).rev().map(key)), true)
            }
            (false, false) if listing.since.is_none() => (
                Box::new(self.rows.range(after.map_or_default(|after| after.1)..).map(|(key, _)| *key)),
                true,
            ),
            (false, true) if listing.since.is_none() => {
                let rows = self.rows.range(..after.map_or(u64::MAX, |after| after.1));
                (Box::new(rows.rev().map(|(key, _)| *key)), true)
            }
            _ => (Box::new(self.by_update.range(first..).map(key)), false),
        }
    }
}

/// A table at some earlier time.
pub(super) struct View<'a, T> {
    table: &'a Table<T>,
    replaced: BTreeMap<u64, Option<&'a T>>,
}

impl<'a, T: Row> View<'a, T> {
    pub fn get(&self, key: u64) -> Option<&'a T> {
        self.replaced.get(&key).copied().unwrap_or_else(|| self.table.get(key))
    }
}
