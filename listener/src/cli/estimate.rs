//! What a backfill would take, from the reads that its dry run made and the writes that it pretended.

use std::fmt;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};

use crate::api::Usage;
use crate::count;
use crate::engine::{Pretended, Tally, WORKERS};
use crate::model::{Both, End};
use crate::settings::Settings;

const HOUR: Duration = Duration::from_secs(3600);

/// How fast GitHub may be written to.
#[derive(Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
    pub creates_per_hour: u64,
}

impl Pace {
    pub fn of(settings: &Settings) -> Self {
        Self { interval: settings.write_interval, creates_per_hour: settings.creates_per_hour as u64 }
    }

    /// The least time for these writes, some of which create an issue or a comment.
    pub fn time_for(self, writes: u64, creates: u64) -> Duration {
        let full_hours = creates.saturating_sub(1).checked_div(self.creates_per_hour).unwrap_or(0);
        let last_hour = writes - full_hours * self.creates_per_hour;
        times(self.interval, writes)
            .max(times(HOUR, full_hours).saturating_add(times(self.interval, last_hour)))
    }
}

fn times(each: Duration, count: u64) -> Duration {
    each.saturating_mul(count.try_into().unwrap_or(u32::MAX))
}

/// The issues and comments made on each side.
pub struct Copies(pub Both<Tally>);

impl fmt::Display for Copies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (made, side) in [(self.0.tracker, "the tracker"), (self.0.github, "GitHub")] {
            let (issues, comments) = (HumanCount(made.issues), HumanCount(made.comments));
            writeln!(f, "to {side}: {} and {}", count(issues, "issue"), count(comments, "comment"))?;
        }
        Ok(())
    }
}

pub struct Estimate {
    to: Both<Tally>,
    reads: Both<u64>,
    time: Duration,
}

impl Estimate {
    /// `reading` is how long it takes to get to the first write.
    pub fn new(writes: &[Pretended], usage: Both<Usage>, reading: Duration, pace: Pace) -> Self {
        let mut to = Both::<Tally>::default();
        writes.iter().for_each(|write| to[write.to].add(write.tally));
        let round_trip = |end: End| usage[end].waited.div_f64(usage[end].requests.max(1) as f64);
        // Issues are made one after another, to keep their order. The rest of several issues goes abreast.
        let unpaced = |end: End| times(round_trip(end), to[end].issues.max(to[end].writes / WORKERS as u64));
        let pace = match pace.interval {
            Duration::ZERO => pace,
            interval => Pace { interval: interval.saturating_add(round_trip(End::GitHub)), ..pace },
        };
        let paced = pace.time_for(to.github.writes, to.github.issues + to.github.comments);
        let writing = paced.max(unpaced(End::GitHub)).max(unpaced(End::Tracker));
        let reads = Both::from_fn(|end| usage[end].requests);
        Self { to, reads, time: reading.saturating_add(writing) }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Copies(self.to).fmt(f)?;
        let Both { github, tracker } = Both::from_fn(|end| HumanCount(self.reads[end] + self.to[end].writes));
        writeln!(f, "requests: about {github} to GitHub and {tracker} to the tracker")?;
        write!(f, "time: about {}", HumanDuration(self.time.max(Duration::from_secs(1))))
    }
}
