//! The durations of the spans of one name: exact for those with markers, and by bucket for those in sums.

use std::ops::RangeInclusive;

use crate::model::{Bucket, Histogram, Nanos};

/// Durations, which must be sorted before they are read.
#[derive(Clone, Debug, Default)]
pub(super) struct Durations {
    exact: Vec<Nanos>,
    summed: Histogram,
    pub total: Nanos,
    pub longest: Nanos,
}

impl Durations {
    pub fn add(&mut self, duration: Nanos) {
        self.exact.push(duration);
        (self.total, self.longest) = (self.total.saturating_add(duration), self.longest.max(duration));
    }

    pub fn add_sum(&mut self, histogram: &Histogram, total: Nanos, longest: Nanos) {
        histogram.iter().for_each(|(bucket, count)| self.summed.add(bucket, count));
        (self.total, self.longest) = (self.total.saturating_add(total), self.longest.max(longest));
    }

    pub fn sort(&mut self) {
        self.exact.sort_unstable();
    }

    pub fn count(&self) -> u64 {
        self.summed.count().saturating_add(self.exact.len() as u64)
    }

    /// Each duration with how many have it, the shortest first. A bucket's middle stands for its durations.
    pub fn ascending(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let mut exact = self.exact.iter().map(|&duration| (duration, 1)).peekable();
        let mut summed =
            self.summed.iter().map(|(it, count)| (it.middle().min(self.longest), count)).peekable();
        std::iter::from_fn(move || match (exact.peek(), summed.peek()) {
            (Some(one), Some(many)) if many < one => summed.next(),
            (Some(_), _) => exact.next(),
            (None, _) => summed.next(),
        })
    }

    /// The duration that has `count * percentile / 100` others before it, rounded down.
    pub fn quantile(&self, percentile: f64) -> Option<Nanos> {
        // In whole numbers, since 0.99 has no exact binary form.
        let rank = u128::from(self.count()) * (percentile * 1e6).round() as u128 / 100_000_000;
        let mut passed = 0;
        let reaches = |&(_, count): &(Nanos, u64)| {
            passed += u128::from(count);
            passed > rank
        };
        self.ascending().find(reaches).map(|(duration, _)| duration)
    }

    /// The durations that cannot be told from this one: its bucket, if a sum has any there.
    pub fn indistinct_from(&self, duration: Nanos) -> RangeInclusive<Nanos> {
        let bucket = Bucket::of(duration);
        if self.summed.iter().any(|(known, _)| known == bucket) {
            bucket.range()
        } else {
            duration..=duration
        }
    }

    /// How many are in a range, and their sum in nanoseconds.
    pub fn within(&self, range: &RangeInclusive<Nanos>) -> (u64, f64) {
        tally(self.ascending().filter(|(duration, _)| range.contains(duration)))
    }

    /// The same for those in sums alone.
    pub fn summed_within(&self, range: &RangeInclusive<Nanos>) -> (u64, f64) {
        tally(
            self.summed
                .iter()
                .map(|(it, count)| (it.middle().min(self.longest), count))
                .filter(|it| range.contains(&it.0)),
        )
    }
}

fn tally(durations: impl Iterator<Item = (Nanos, u64)>) -> (u64, f64) {
    durations.fold((0, 0.0), |(all, time), (duration, count)| {
        (all.saturating_add(count), time + duration.0 as f64 * count as f64)
    })
}
