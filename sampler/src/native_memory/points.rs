//! Chooses the allocations to sample, without bias by size and with little variance.
//!
//! Allocations are sorted into strata by caller and size class, each with an interval of its own, so that a busy call
//! site does not drown a slow leak. The bytes that one thread allocates in one stratum are cut into intervals, and each
//! interval has one sample point at a random offset. So totals are exact to an interval, and periodic work cannot stay in
//! phase. Distances are kept as fractions of an interval, which may therefore change at any moment.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::arch::{self, CacheAligned};
use crate::random::Random;

/// How many strata there are.
pub const STRATA: usize = 128;
/// An interval, as a distance. It is also the longest interval, in bytes.
const WHOLE: u64 = 1 << 31;
/// A thread's distances are in one of the ways of the set that its address picks.
const SETS: usize = 128;
const WAYS: usize = 4;
/// Past its burst, a stratum doubles its interval after this many samples, without waiting for the control thread.
const DOUBLE_AFTER: u64 = 256;
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// One thread's place in one stratum. Zeros say that it has yet to be drawn.
struct Place {
    /// The distance to the next point.
    to_point: AtomicU32,
    /// The distance from that point to the end of its interval.
    to_end: AtomicU32,
}

/// What a stratum has sampled since the control thread last asked.
struct Taken {
    samples: AtomicU64,
    bytes: AtomicU64,
}

/// The sample points. All zeros is valid.
pub struct Points {
    /// For each stratum, the distance that one byte covers.
    rates: CacheAligned<[AtomicU32; STRATA]>,
    /// The thread pointer of each way's thread. This stands in for a thread-local.
    owners: CacheAligned<[[AtomicU64; WAYS]; SETS]>,
    places: CacheAligned<[[[Place; STRATA]; WAYS]; SETS]>,
    taken: [Taken; STRATA],
    burst: AtomicU64,
}

/// The stratum of an allocation. A size class is a quarter of a power of two.
#[inline(always)]
pub(super) fn stratum(caller: usize, size: usize) -> usize {
    let class = u64::from((size as i64 as f32).to_bits() >> 21);
    // Only its offset in a page counts, which is the same wherever the library is loaded.
    let key = (caller as u64 & 0xfff).wrapping_add(class << 32).wrapping_mul(GOLDEN);
    (key >> const { u64::BITS - STRATA.ilog2() }) as usize
}

impl Points {
    /// Sets a stratum's interval, in bytes.
    pub fn set_interval(&self, stratum: usize, interval: u64) {
        let rate = WHOLE.checked_div(interval).unwrap_or(WHOLE).max(1);
        self.rates.0.get(stratum).inspect(|it| it.store(rate as u32, Relaxed));
    }

    /// A stratum's interval.
    pub fn interval(&self, stratum: usize) -> u64 {
        self.rates.0.get(stratum).map_or(WHOLE, |rate| interval_of(rate.load(Relaxed)))
    }

    /// Has a stratum raise its own interval once it has this many samples that [`Points::take`] has not taken.
    pub fn set_burst(&self, samples: u64) {
        self.burst.store(samples, Relaxed);
    }

    /// A stratum's samples and their weight, which start again.
    pub fn take(&self, stratum: usize) -> (u64, u64) {
        self.taken.get(stratum).map_or((0, 0), |it| (it.samples.swap(0, Relaxed), it.bytes.swap(0, Relaxed)))
    }

    /// Moves the calling thread past an allocation that holds no point. If this gives false, [`Points::weigh`] decides.
    #[inline(always)]
    pub(super) fn skip(&self, stratum: usize, size: usize) -> bool {
        let (Some(places), Some(rate)) = (self.own_places(), self.rates.0.get(stratum)) else { return false };
        let Some(Place { to_point, .. }) = places.get(stratum) else { return false };
        let step = (size as u64).saturating_mul(rate.load(Relaxed).into());
        let left = u64::from(to_point.load(Relaxed));
        let is_short = step < left.min(WHOLE);
        if is_short {
            to_point.store(left.wrapping_sub(step) as u32, Relaxed);
        }
        is_short
    }

    /// Moves the calling thread past any allocation, and gives the bytes that it stands for if it is sampled.
    pub(super) fn weigh(&self, stratum: usize, size: usize, random: &mut Random) -> Option<u64> {
        let place = self.own_places().or_else(|| self.claim_places(random))?.get(stratum)?;
        let rate = self.rates.0.get(stratum)?.load(Relaxed);
        let weight = match (size as u64).saturating_mul(rate.into()) {
            WHOLE.. => size as u64,
            step => place.advance(step, random).wrapping_mul(interval_of(rate)),
        };
        let taken = self.taken.get(stratum).filter(|_| weight > 0)?;
        taken.bytes.fetch_add(weight, Relaxed);
        let beyond = taken.samples.fetch_add(1, Relaxed).checked_sub(self.burst.load(Relaxed));
        if beyond.is_some_and(|beyond| beyond % DOUBLE_AFTER == 0) {
            self.set_interval(stratum, weight.saturating_mul(2));
        }
        Some(weight)
    }

    #[inline(always)]
    fn own_places(&self) -> Option<&[Place; STRATA]> {
        let (thread, set) = own_set();
        let way = self.owners.0.get(set)?.iter().position(|owner| owner.load(Relaxed) == thread)?;
        self.places.0.get(set)?.get(way)
    }

    /// Takes a way that is free, or else any: its thread may have ended, and any thread can go on from its places.
    fn claim_places(&self, random: &mut Random) -> Option<&[Place; STRATA]> {
        let (thread, set) = own_set();
        let owners = self.owners.0.get(set)?;
        let free = owners.iter().position(|owner| owner.load(Relaxed) == 0);
        let way = free.unwrap_or_else(|| random.below(WAYS as u64) as usize);
        owners.get(way)?.store(thread, Relaxed);
        self.places.0.get(set)?.get(way)
    }
}

#[inline(always)]
fn own_set() -> (u64, usize) {
    let thread = arch::thread_pointer();
    // Stacks, and so thread pointers, are evenly spaced. One multiplication would send some spacings to a few sets.
    let mixed = thread.wrapping_mul(GOLDEN);
    (thread, ((mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> const { u64::BITS - SETS.ilog2() }) as usize)
}

fn interval_of(rate: u32) -> u64 {
    WHOLE.wrapping_add(u64::from(rate / 2)).checked_div(rate.into()).unwrap_or(WHOLE)
}

impl Place {
    /// Moves on by less than an interval, and gives the points that were passed: up to two.
    fn advance(&self, step: u64, random: &mut Random) -> u64 {
        let mut next = |(to_point, to_end): (u64, u64)| {
            let offset = random.below(WHOLE).wrapping_add(1);
            (to_point.wrapping_add(to_end).wrapping_add(offset), WHOLE.wrapping_sub(offset))
        };
        let mut place = match self.to_point.load(Relaxed) {
            0 => next((0, 0)),
            to_point => (to_point.into(), self.to_end.load(Relaxed).into()),
        };
        let mut points = 0u64;
        while place.0 <= step {
            (place, points) = (next(place), points.wrapping_add(1));
        }
        self.to_point.store(place.0.wrapping_sub(step) as u32, Relaxed);
        self.to_end.store(place.1 as u32, Relaxed);
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points(interval: u64, burst: u64) -> Box<Points> {
        // SAFETY: all zeros is valid.
        let points: Box<Points> = unsafe { super::super::zeroed() };
        points.set_interval(0, interval);
        points.set_burst(burst);
        points
    }

    fn offer(points: &Points, size: usize, random: &mut Random) -> u64 {
        if points.skip(0, size) { 0 } else { points.weigh(0, size, random).unwrap_or(0) }
    }

    #[test]
    fn work_whose_period_is_the_interval_is_sampled_by_its_bytes() {
        let (points, mut random, mut found) = (points(4096, u64::MAX), Random::fixed(1), [0; 3]);
        let sizes = [96, 1000, 3000];
        for _ in 0..100_000 {
            (0..3).for_each(|kind| found[kind] += offer(&points, sizes[kind], &mut random));
        }
        // The smallest has 2,300 samples, so 9% is over four standard deviations.
        assert!(
            (0..3).all(|kind| found[kind].abs_diff(sizes[kind] as u64 * 100_000) < sizes[kind] as u64 * 9000)
        );
        assert!(found.into_iter().fold(0, u64::wrapping_add).abs_diff(4096 * 100_000) <= 4096);
    }

    #[test]
    fn a_burst_raises_the_interval_and_keeps_its_total() {
        let (points, mut random) = (points(16, 1000), Random::fixed(2));
        let total: u64 = (0..3_000_000).map(|_| offer(&points, 64, &mut random)).fold(0, u64::wrapping_add);
        let (samples, bytes) = points.take(0);
        assert!(
            samples < 5000 && bytes == total && total.abs_diff(192_000_000) < 1_920_000,
            "{samples} {total}"
        );
    }

    #[test]
    fn threads_that_allocate_once_are_sampled_by_their_bytes() {
        let points = points(1000, u64::MAX);
        let once = |seed| {
            points.own_places().inspect(|places| places[0].to_point.store(0, Relaxed));
            offer(&points, 100, &mut Random::fixed(seed))
        };
        // The standard deviation is 1%.
        assert!((0..100_000).map(once).fold(0, u64::wrapping_add).abs_diff(10_000_000) < 400_000);
    }
}
