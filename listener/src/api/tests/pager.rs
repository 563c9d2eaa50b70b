use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, START, Sent, World, answer};
use crate::api::Request;
use crate::api::pager::{Listed, OVERLAP, Walk};
use crate::locked;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Item {
    second: i64,
    id: u64,
}

impl Listed for Item {
    fn updated_at(&self) -> Timestamp {
        Timestamp::from_second(self.second).unwrap()
    }
}

const LONG_AGO: i64 = 1_700_000_000;

/// A listing with numbered pages, of which only the first hundred can be had.
struct Listing {
    items: BTreeSet<Item>,
    inclusive: bool,
}

impl Listing {
    fn answer(&self, request: &Sent) -> Answer {
        let query = request.uri().query().unwrap();
        let given: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let since =
            given.get("since").map_or_default(|since| since.parse::<Timestamp>().unwrap().as_second());
        let page: usize = given.get("page").map_or(1, |page| page.parse().unwrap());
        if page > 100 {
            return answer(422, &[], "pagination is limited for this resource");
        }
        let first = Item { second: since + i64::from(!self.inclusive), id: 0 };
        let mut rest = self.items.range(first..).skip((page - 1) * 100);
        let body = serde_json::to_string(&rest.by_ref().take(100).collect::<Vec<_>>()).unwrap();
        if request.headers().get("if-none-match").is_some_and(|etag| *etag == body) {
            return answer(304, &[], "");
        }
        let query = query.split("&page=").next().unwrap();
        let link = rest.next().map(|_| format!("</issues?{query}&page={}>; rel=\"next\"", page + 1));
        answer(200, &[("etag", &body), ("link", &link.unwrap_or_default())], &body)
    }
}

struct Reader {
    world: World,
    listing: Arc<Mutex<Listing>>,
    walk: Walk,
    seen: BTreeSet<Item>,
}

impl Reader {
    fn new(count: u64, per_second: u64, inclusive: bool) -> Self {
        let items = (0..count).map(|id| Item { second: LONG_AGO + (id / per_second) as i64, id }).collect();
        let listing = Arc::new(Mutex::new(Listing { items, inclusive }));
        let served = listing.clone();
        let world = World::new(move |request| locked(&served).answer(request));
        Self { world, listing, walk: Walk::default(), seen: BTreeSet::new() }
    }

    /// Reads a page, as a process that has just loaded the saved position would.
    async fn page(&mut self) -> bool {
        self.walk = serde_json::from_value(serde_json::to_value(&self.walk).unwrap()).unwrap();
        let page = self.walk.next::<Item>(&self.world.github(&[]), &Request::get("issues")).await.unwrap();
        self.seen.extend(page.items);
        page.done
    }

    /// Finishes the pass, and answers how many requests that took.
    async fn pass(&mut self) -> usize {
        while !self.page().await {}
        self.world.requests().len()
    }

    fn missed(&self) -> usize {
        locked(&self.listing).items.difference(&self.seen).count()
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_listing_takes_about_a_request_a_page() {
    for (per_second, inclusive, most) in
        [(1, true, 102), (1, false, 103), (100, true, 102), (2350, true, 115)]
    {
        let mut reader = Reader::new(10_000, per_second, inclusive);
        let requests = reader.pass().await;
        assert!(requests <= most, "{requests} requests at {per_second} a second");
        assert_eq!(reader.missed(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_pass_is_one_request_with_an_empty_answer() {
    for (count, per_second) in [(0, 1), (30, 1), (250, 1), (1550, 2000)] {
        let mut reader = Reader::new(count, per_second, true);
        reader.pass().await;
        reader.seen.clear();
        assert_eq!((reader.pass().await, reader.seen.len()), (1, 0), "{count} items");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_read_again_only_until_the_overlap_has_passed() {
    let mut reader = Reader::new(0, 1, true);
    let burst = (0..350).map(|id| Item { second: START.as_second() - id as i64 / 10, id });
    locked(&reader.listing).items.extend(burst);
    assert_eq!([reader.pass().await, reader.pass().await], [4, 4]);
    tokio::time::sleep(OVERLAP).await;
    reader.pass().await;
    reader.seen.clear();
    assert_eq!((reader.pass().await, reader.seen.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_or_an_edit_during_a_pass_skips_nothing() {
    for (per_second, inclusive) in [1, 7, 60, 100, 150, 450].into_iter().flat_map(|n| [(n, true), (n, false)])
    {
        for (pages, edit) in (1..4).flat_map(|pages| [(pages, true), (pages, false)]) {
            let mut reader = Reader::new(450, per_second, inclusive);
            for _ in 0..pages {
                reader.page().await;
            }
            let Item { id, .. } = locked(&reader.listing).items.pop_first().unwrap();
            locked(&reader.listing).items.extend(edit.then_some(Item { second: START.as_second(), id }));
            reader.pass().await;
            assert_eq!(
                reader.missed(),
                0,
                "{per_second} a second, inclusive: {inclusive}, after {pages} pages"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_arrival_is_found_by_the_next_pass() {
    let now = START.as_second();
    for (count, per_second, late) in [(200, 1, LONG_AGO + 199), (200, 200, LONG_AGO), (250, 250, LONG_AGO)] {
        let mut reader = Reader::new(count, per_second, true);
        reader.pass().await;
        for second in [late, now, now - 480] {
            locked(&reader.listing).items.insert(Item { second, id: 9999 });
            reader.pass().await;
            assert_eq!(reader.missed(), 0, "{count} items, then one at {second}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_cap_on_pages_is_passed() {
    let mut crowded = Reader::new(12_000, 3000, true);
    crowded.pass().await;
    assert_eq!(crowded.missed(), 0);

    // No request can reach the end of such a second, but what follows it is still read.
    let mut overfull = Reader::new(10_100, 10_050, true);
    overfull.pass().await;
    assert_eq!(overfull.missed(), 50);
}
