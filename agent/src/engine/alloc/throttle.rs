//! Raises the default interval while the application allocates so fast that its samples would slow it down.
//!
//! What a sample costs is measured: it is twenty times as much among 200 threads with deep stacks as in a small loop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jprof_profile::analysis::figure;
use jprof_profile::model::Unit;

use crate::engine::rate_limiter::RateLimiter;

/// This many samples in a second are always taken. JFR takes 150, or 300 with its settings for profiling.
const LEAST_BUDGET: u64 = 320;
/// More are taken if they need no more than this many nanoseconds in a second.
const NANOS_A_SECOND: u64 = 5_000_000;
/// A frugal recording has one part in this many of both.
const FRUGAL_PARTS: u64 = 3;
/// A callback that takes longer has probably been preempted, or has met a safepoint.
const LONGEST_SAMPLE: u64 = 100_000;
/// The mean cost follows about this many of the latest samples.
const REMEMBERED: u64 = 256;
const LONGEST_INTERVAL: u64 = 1 << 30;

/// What callbacks have spent since the control thread last asked.
#[derive(Default)]
pub struct Spent {
    samples: AtomicU64,
    nanos: AtomicU64,
}

impl Spent {
    /// Counts a sample that took this long.
    pub fn add(&self, nanos: u64) {
        self.samples.fetch_add(1, Relaxed);
        self.nanos.fetch_add(nanos.min(LONGEST_SAMPLE), Relaxed);
    }

    /// The samples and their nanoseconds, which start again.
    pub fn take(&self) -> (u64, u64) {
        (self.samples.swap(0, Relaxed), self.nanos.swap(0, Relaxed))
    }
}

/// Chooses the interval.
pub struct Throttle {
    limiter: RateLimiter,
    /// The mean nanoseconds of a sample; `None` before the first.
    cost: Option<u64>,
    parts: u64,
}

impl Throttle {
    /// It never goes below `interval`.
    pub fn new(interval: u64, now: u64) -> Throttle {
        Throttle { limiter: RateLimiter::new(interval, LONGEST_INTERVAL, now), cost: None, parts: 1 }
    }

    /// Keeps to a smaller budget, if that `is_wanted`.
    pub fn frugal(self, is_wanted: bool) -> Throttle {
        Throttle { parts: if is_wanted { FRUGAL_PARTS } else { 1 }, ..self }
    }

    /// The interval to go on with, after these samples with their nanoseconds.
    pub fn adjust(&mut self, (samples, nanos): (u64, u64), now: u64) -> u64 {
        self.cost = match self.cost {
            Some(cost) => Some((cost * REMEMBERED + nanos) / (REMEMBERED + samples)),
            None => nanos.checked_div(samples),
        };
        self.limiter.count(samples);
        self.limiter
            .adjust(LEAST_BUDGET.max(NANOS_A_SECOND / self.cost.unwrap_or(0).max(1)) / self.parts, now)
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        self.limiter.window_ended();
    }

    /// What the user should know.
    pub fn note(&self) -> Option<String> {
        (self.limiter.highest() > self.limiter.interval).then(|| {
            format!(
                "Allocation was so fast that the interval was raised, to {} at most; weights allow for that, and \
                 an interval given with -i or --alloc stays fixed.",
                figure::amount(self.limiter.highest(), Unit::Bytes)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_samples_that_are_both_many_and_dear_raise_the_interval() {
        const TICK: u64 = 100_000_000;
        const BASE: u64 = 512 << 10;
        // The samples in a second at the default interval, the nanoseconds of each, and the rate that is kept.
        for (offered, cost, kept) in
            [(300, 90_000, 300), (2000, 2000, 2000), (3200, 30_000, 320), (20_000, 2000, 2500)]
        {
            let (mut throttle, mut interval) = (Throttle::new(BASE, 0), BASE);
            for tick in 1..=20 {
                let samples = offered / 10 * BASE / interval;
                interval = throttle.adjust((samples, samples * cost), tick * TICK);
            }
            assert!((offered * BASE / interval).abs_diff(kept) <= kept / 20, "{offered}: {interval}");
            assert_eq!(throttle.note().is_some(), kept < offered);
        }
    }
}
