//! How fast a path grows, judged by when its survivors were allocated.
//!
//! A leak's were allocated all through the recording, a bounded cache's only of late, and a pool's at one time. So a path
//! is credited with no more growth than both its oldest and its newer survivors bear out.

use std::collections::BTreeMap;
use std::ops::Range;

/// Births are kept as one of this many parts of the recording.
pub(super) const TICKS: u32 = 1024;
/// A part that has no samples still counts as one if a leak would leave it empty at least this often.
const PLAUSIBLE: f64 = 0.05;
/// Births that lie within less than this part of the period are from one moment, however few they are.
const LEAST_SPREAD: f64 = 0.15;

/// The bytes of a path's survivors by their time of birth.
#[derive(Default)]
pub(super) struct Births {
    by_tick: BTreeMap<u32, f64>,
    pub samples: u64,
}

impl Births {
    pub fn add(&mut self, tick: u32, bytes: u64, samples: u64) {
        *self.by_tick.entry(tick).or_default() += bytes as f64;
        self.samples = self.samples.saturating_add(samples);
    }

    /// The ticks from the first birth to the last.
    pub fn extent(&self) -> Range<u32> {
        let (first, last) = (self.by_tick.first_key_value(), self.by_tick.last_key_value());
        first.zip(last).map_or(0..0, |(first, last)| *first.0..last.0 + 1)
    }

    fn bytes(&self, ticks: Range<u32>) -> f64 {
        self.by_tick.range(ticks).map(|(_, bytes)| bytes).sum()
    }

    /// The bytes by which the path has grown steadily over a period that covers its births.
    pub fn growth(&self, Range { start, end }: Range<u32>) -> f64 {
        let (all, samples) = (self.bytes(start..end), self.samples.max(1) as f64);
        let borne_out = |ticks: Range<u32>, part: f64| {
            let benefit_of_doubt = (libm::pow(1.0 - part, samples) / PLAUSIBLE).min(1.0);
            (self.bytes(ticks) + benefit_of_doubt * all / samples) / part
        };
        let oldest = borne_out(start..start + (end - start) / 4, 0.25);
        // A leak's newest objects may be found through a cache that has them too, so half of them suffice.
        let newer = 2.0 * borne_out(start + (end - start) / 3..end, 2.0 / 3.0);
        let spread = (self.extent().len() as f64 / f64::from((end - start).max(1)) / LEAST_SPREAD).min(1.0);
        // One sample shows no growth.
        all.min(oldest).min(newer) * spread * (samples - 1.0) / samples
    }

    /// From 0 to 1, how far the path has gone on growing since it began.
    pub fn persistence(&self) -> f64 {
        let later = self.bytes(self.extent().start.midpoint(TICKS)..TICKS);
        if self.samples < 3 { 1.0 } else { (4.0 * later / self.bytes(0..TICKS).max(1.0)).min(1.0) }
    }

    /// The sum of each byte's age, in ticks.
    pub fn byte_ticks(&self) -> f64 {
        self.by_tick.iter().map(|(&tick, bytes)| (f64::from(TICKS - tick) - 0.5) * bytes).sum()
    }
}
