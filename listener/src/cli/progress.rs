//! Shows how far a backfill has got: a bar on a terminal, and plain lines elsewhere.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::estimate::Pace;
use crate::clock::between;
use crate::engine::{Backlog, Waiting};
use crate::store::Store;

const REDRAW: Duration = Duration::from_millis(250);
const LINE_EVERY: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Standard error, with any bar moved out of the way of what is written.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Tells the person who ran the command, whatever the log's level.
pub fn tell(news: &str) {
    _ = Stderr.write_all(format!("{news}\n").as_bytes());
}

/// Shows the store's backlog until dropped.
pub async fn show(store: &Store, pace: Pace, exports: bool) -> ! {
    let bar = BARS.add(ProgressBar::new(0).with_finish(ProgressFinish::AndClear));
    let (mut meter, mut last_line) = (Meter::new(pace), None::<Instant>);
    let (mut last_wait, mut was_listing) = (None::<Waiting>, true);
    loop {
        tokio::time::sleep(REDRAW).await;
        // Whoever runs the job reports a failing store.
        let Ok(mut backlog) = store.read(|db| Backlog::stored(db, Timestamp::now())) else { continue };
        if !exports {
            // Those are earlier copies, and would count each restored pair twice.
            backlog.left.tracker = 0;
        }
        let (state, listing) = (meter.describe(&backlog, Instant::now()), meter.total == 0);
        let wait = backlog.waiting.as_ref().map(|it| format!("waiting until {:.0}: {}", it.until, it.reason));
        if bar.is_hidden() {
            let [reason, last_reason] = [&backlog.waiting, &last_wait].map(|it| Some(&it.as_ref()?.reason));
            let is_news = listing != was_listing || reason.is_some() && reason != last_reason;
            if is_news || last_line.is_none_or(|at| at.elapsed() >= LINE_EVERY) {
                tell(&wait.map_or(state.clone(), |wait| format!("{state}; {wait}")));
                last_line = Some(Instant::now());
            }
        } else {
            let template = if listing { "{spinner} {prefix}{msg}" } else { "{bar:24} {prefix}{msg}" };
            bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
            bar.set_length(meter.total);
            bar.set_position(meter.done);
            bar.set_prefix(state);
            bar.set_message(wait.map_or_default(|wait| format!("\n{wait}")));
            bar.tick();
        }
        (last_wait, was_listing) = (backlog.waiting, listing);
    }
}

/// Turns a series of backlogs into a count and an estimate.
struct Meter {
    pace: Pace,
    done: u64,
    /// Zero while it is not known.
    total: u64,
    began: Instant,
}

impl Meter {
    fn new(pace: Pace) -> Self {
        Self { pace, done: 0, total: 0, began: Instant::now() }
    }

    fn describe(&mut self, backlog: &Backlog, now: Instant) -> String {
        let left = backlog.left.github + backlog.left.tracker;
        if self.total == 0 {
            self.began = now;
            match backlog.listed {
                Some(rows) => return format!("listing: {} issues and comments read", HumanCount(rows)),
                None if left == 0 => return "reading both sides".into(),
                None => {}
            }
        }
        // Another repository's listing can add to what is left.
        self.done = self.done.max(self.total.saturating_sub(left));
        self.total = self.done + left;
        // Some may be done before the first look, so the total is only good for the bar.
        let count = format!("{} left", crate::count(HumanCount(left), "issue"));
        if self.done == 0 || left == 0 {
            return count;
        }
        // The first hour's creates go much faster than GitHub's limit lets the rest.
        let so_far = (now - self.began).mul_f64(left as f64 / self.done as f64);
        let paced = self.pace.time_for(backlog.left.tracker, backlog.left.tracker);
        let wait = backlog.waiting.as_ref().map_or_default(|it| between(Timestamp::now(), it.until));
        format!("{count}, about {}", HumanDuration(so_far.max(paced.saturating_add(wait))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Both;

    #[test]
    fn the_estimate_follows_the_rate_so_far_and_the_creation_limit() {
        let mut meter = Meter::new(Pace { interval: Duration::from_secs(1), creates_per_hour: 500 });
        let start = Instant::now();
        let mut at = |seconds, listed, github, tracker| {
            let backlog = Backlog { listed, left: Both { github, tracker }, waiting: None };
            meter.describe(&backlog, start + Duration::from_secs(seconds))
        };
        assert_eq!(at(0, Some(1200), 300, 0), "listing: 1,200 issues and comments read");
        assert_eq!(at(100, None, 4000, 0), "4,000 issues left");
        assert_eq!(at(160, None, 3000, 0), "3,000 issues left, about 3 minutes");
        assert_eq!(at(160, None, 3000, 2001), "5,001 issues left, about 4 hours");
    }
}
