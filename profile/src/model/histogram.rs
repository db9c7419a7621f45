//! How many durations fell in each of a fixed set of buckets, which are at most 1/32 of their start wide.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Nanos;

/// Each power of two is divided into 2^5 buckets.
const PRECISION_BITS: u32 = 5;

/// A range of durations. The numbers are part of the stored formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket(u16);

impl Bucket {
    /// The bucket of a duration.
    pub fn of(duration: Nanos) -> Bucket {
        let shift = (duration.0 >> PRECISION_BITS).checked_ilog2().unwrap_or(0);
        Bucket(((shift << PRECISION_BITS) + (duration.0 >> shift) as u32) as u16)
    }

    /// The durations in it.
    pub fn range(self) -> RangeInclusive<Nanos> {
        let shift = (u32::from(self.0) >> PRECISION_BITS).saturating_sub(1);
        let start = u64::from(u32::from(self.0) - (shift << PRECISION_BITS)) << shift;
        Nanos(start)..=Nanos(start + ((1 << shift) - 1))
    }

    /// The duration that stands for all of them.
    pub fn middle(self) -> Nanos {
        Nanos(self.range().start().0.midpoint(self.range().end().0))
    }
}

/// The buckets that are not empty. As text it is `BUCKET:COUNT` for each, with spaces between.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram(BTreeMap<Bucket, u64>);

impl Histogram {
    /// Counts durations.
    pub fn add(&mut self, bucket: Bucket, count: u64) {
        if count > 0 {
            let sum = self.0.entry(bucket).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// Each bucket with its count, the shortest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Bucket, u64)> {
        self.0.iter().map(|(&bucket, &count)| (bucket, count))
    }

    /// How many durations it has.
    pub fn count(&self) -> u64 {
        self.0.values().fold(0, |sum, &count| sum.saturating_add(count))
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut buckets = self.iter().enumerate();
        buckets.try_for_each(|(index, (bucket, count))| {
            write!(out, "{}{}:{count}", if index == 0 { "" } else { " " }, bucket.0)
        })
    }
}

impl FromStr for Histogram {
    type Err = ();

    fn from_str(text: &str) -> Result<Histogram, ()> {
        let mut histogram = Histogram::default();
        for item in text.split_ascii_whitespace() {
            let (bucket, count) = item.split_once(':').ok_or(())?;
            let bucket = bucket.parse().ok().map(Bucket).filter(|&it| it <= Bucket::of(Nanos(u64::MAX)));
            histogram.add(bucket.ok_or(())?, count.parse().map_err(drop)?);
        }
        Ok(histogram)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn a_duration_is_in_its_bucket_and_near_the_middle(bits in any::<u64>(), shift in 0..64u32) {
            let duration = Nanos(bits >> shift);
            let bucket = Bucket::of(duration);
            prop_assert!(bucket.range().contains(&duration));
            prop_assert_eq!(Bucket::of(*bucket.range().start()), Bucket::of(*bucket.range().end()));
            prop_assert!(bucket.middle().0.abs_diff(duration.0) <= duration.0 / 64);
        }

        #[test]
        fn any_text_is_refused_or_comes_back(text in "([0-9]{1,5}:[0-9]{1,21} ?){0,4}|\\PC{0,12}") {
            if let Ok(histogram) = text.parse::<Histogram>() {
                prop_assert!(histogram.iter().all(|(bucket, _)| Bucket::of(bucket.middle()) == bucket));
                prop_assert_eq!(histogram.to_string().parse(), Ok(histogram));
            }
        }
    }
}
