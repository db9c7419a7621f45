//! Divides the spans of one name into the slow and the typical, and tests a difference between the two.

use std::ops::{AddAssign, RangeInclusive};

use crate::analysis::spans::durations::Durations;
use crate::model::Nanos;

/// Typical spans end at this percentile, and at least so far below the slow ones' percentile. A slow path that
/// more spans take than count as slow is then in neither class.
const TYPICAL_PERCENTILE: f64 = 75.0;
const PERCENTILE_GAP: f64 = 15.0;
/// Nor are they over this many times the median.
const TYPICAL_SPREAD: u64 = 2;
/// The fewest spans that each class must have.
pub(super) const MIN_SLOW: u64 = 2;
pub(super) const MIN_TYPICAL: u64 = 10;
/// Slow spans that are not this many times as long as typical ones are like them.
const MIN_RATIO: f64 = 1.2;
/// A sampled difference counts from this part of that between the classes' durations.
const MIN_PART: f64 = 0.02;
/// The greatest chance that sampling alone makes such a difference.
const MAX_CHANCE: f64 = 1e-3;
/// The fewest samples that a difference rests on: if they are in spans as long as their weights, and otherwise.
const MIN_SAMPLES: [f64; 2] = [2.0, 5.0];

/// The position of each class in a pair of figures.
pub(super) const SLOW: usize = 0;
pub(super) const TYPICAL: usize = 1;

/// The slow and the typical spans, whether they have markers or not.
#[derive(Clone, Debug)]
pub(super) struct Classes {
    pub ranges: [RangeInclusive<Nanos>; 2],
    pub counts: [u64; 2],
    /// The mean durations, in nanoseconds.
    pub means: [f64; 2],
}

/// Some samples of one class.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    /// The nanoseconds that they stand for.
    pub time: f64,
    pub samples: f64,
    /// The same time, with no sample counted for more than its span's duration.
    pub certain: f64,
}

impl AddAssign for Evidence {
    fn add_assign(&mut self, other: Evidence) {
        self.time += other.time;
        self.samples += other.samples;
        self.certain += other.certain;
    }
}

impl Classes {
    /// `None` if there are no durations. A class never has only a part of a sum's bucket.
    pub fn of(durations: &Durations, percentile: f64) -> Option<Classes> {
        let spread = Nanos(durations.quantile(50.0)?.0.saturating_mul(TYPICAL_SPREAD));
        let top = durations.quantile(TYPICAL_PERCENTILE.min(percentile - PERCENTILE_GAP))?.min(spread);
        let top = *durations.indistinct_from(top).end();
        let (start, end) = durations.indistinct_from(durations.quantile(percentile)?).into_inner();
        // A bucket close to typical spans may hold so many that they would hide the few that are slow.
        let beyond = end.saturating_add(Nanos(1));
        let is_close =
            start < end && start <= spread && durations.within(&(beyond..=Nanos(u64::MAX))).0 >= MIN_SLOW;
        let bottom = if is_close { beyond } else { start };
        let ranges = [bottom.max(top.saturating_add(Nanos(1)))..=Nanos(u64::MAX), Nanos(0)..=top];
        let tallies = ranges.each_ref().map(|range| durations.within(range));
        let means = tallies.map(|(count, time)| time / count.max(1) as f64);
        Some(Classes { ranges, counts: tallies.map(|(count, _)| count), means })
    }

    /// The class of a span that is in either.
    pub fn of_duration(&self, duration: Nanos) -> Option<usize> {
        self.ranges.iter().position(|range| range.contains(&duration))
    }

    pub fn are_alike(&self) -> bool {
        self.means[SLOW] <= MIN_RATIO * self.means[TYPICAL]
    }

    /// How much longer a slow span is.
    pub fn gap(&self) -> f64 {
        self.means[SLOW] - self.means[TYPICAL]
    }

    /// Each class's total for each of its spans.
    pub fn per_span(&self, totals: [f64; 2]) -> [f64; 2] {
        [SLOW, TYPICAL].map(|class| totals[class] / self.counts[class].max(1) as f64)
    }

    /// Whether the difference between these total times is at least this part of the gap.
    pub fn is_material(&self, totals: [f64; 2], part: f64) -> bool {
        let [slow, typical] = self.per_span(totals);
        slow - typical >= part * self.gap()
    }

    /// Whether slow spans have notably more time in these samples, beyond what sampling alone would give.
    pub fn differ(&self, [slow, typical]: [Evidence; 2]) -> bool {
        let least = MIN_SAMPLES[usize::from(slow.certain < slow.time / 2.0)];
        slow.samples >= least
            && self.is_material([slow.time, typical.time], MIN_PART)
            && self.chance(slow.samples, typical.samples) <= MAX_CHANCE
    }

    /// If every span spent the same time there, the slow ones' samples would be binomial. This is Chernoff's
    /// bound on getting so many.
    fn chance(&self, slow: f64, typical: f64) -> f64 {
        let spans = self.counts.map(|count| count as f64);
        let expected = spans.map(|count| (slow + typical) * count / (spans[SLOW] + spans[TYPICAL]));
        let term =
            |seen: f64, expected: f64| if seen > 0.0 { seen * libm::log(seen / expected) } else { 0.0 };
        let surprise = term(slow, expected[SLOW]) + term(typical, expected[TYPICAL]);
        if slow > expected[SLOW] { libm::exp(-surprise) } else { 1.0 }
    }
}
