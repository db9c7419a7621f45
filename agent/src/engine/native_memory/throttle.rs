//! Raises the default interval of the strata that allocate fastest, so that samples do not slow the application.
//!
//! The strata share a budget of samples. One that needs less than an equal share keeps the default interval.

use jprof_profile::analysis::figure;
use jprof_profile::model::Unit;
use jprof_sampler::native_memory::NativeMemory;
use jprof_sampler::native_memory::points::STRATA;

const SECOND: u64 = 1_000_000_000;
/// The budget is the samples that fit in this many nanoseconds of a second, within the two bounds.
const NANOS_A_SECOND: u64 = 10_000_000;
const LEAST_BUDGET: u64 = 500;
const MOST_BUDGET: u64 = 2000;
/// A frugal recording has one part in this many of each.
const FRUGAL_PARTS: u64 = 4;
/// A stratum that takes more samples than this between two ticks raises its own interval.
const BURST: u64 = 512;
/// While samples slow the application, it allocates at a fraction of the rate that it will have without them.
const OVERSPENT_FRACTION: f64 = 0.25;

/// What a stratum has sampled since the last adjustment.
#[derive(Clone, Copy, Default)]
struct Load {
    samples: u64,
    bytes: u64,
    interval: u64,
}

/// Chooses the intervals.
pub struct Throttle {
    state: &'static NativeMemory,
    least: u64,
    loads: [Load; STRATA],
    since: u64,
    budget: u64,
    parts: u64,
    highest: u64,
    was_overspent: bool,
}

impl Throttle {
    /// It never goes below `least`.
    pub fn new(state: &'static NativeMemory, least: u64, is_frugal: bool, now: u64) -> Throttle {
        let parts = if is_frugal { FRUGAL_PARTS } else { 1 };
        state.points.set_burst(BURST);
        Throttle {
            state,
            least,
            loads: [Load::default(); STRATA],
            since: now,
            budget: MOST_BUDGET / parts,
            parts,
            highest: 0,
            was_overspent: false,
        }
    }

    /// Adjusts the intervals each second, and sooner if that second's budget is overspent.
    pub fn tick(&mut self, now: u64) {
        let points = &self.state.points;
        for (stratum, load) in self.loads.iter_mut().enumerate() {
            let (samples, bytes) = points.take(stratum);
            let (samples, bytes) = (load.samples + samples, load.bytes.saturating_add(bytes));
            *load = Load { samples, bytes, interval: points.interval(stratum) };
            self.highest = self.highest.max(load.interval);
        }
        let (elapsed, samples) = (now - self.since, self.loads.iter().map(|load| load.samples).sum::<u64>());
        if elapsed < SECOND && samples < self.budget * 3 / 2 {
            return;
        }
        let seconds = elapsed as f64 / SECOND as f64;
        self.was_overspent = samples as f64 > 4.0 * self.budget as f64 * seconds;
        let (recorded, nanos) = self.state.take_cost();
        if let Some(affordable) = (NANOS_A_SECOND * recorded).checked_div(nanos) {
            self.budget = affordable.clamp(LEAST_BUDGET, MOST_BUDGET) / self.parts;
        }
        let allowed =
            self.budget as f64 * seconds * if self.was_overspent { OVERSPENT_FRACTION } else { 1.0 };
        for (stratum, interval) in intervals(&self.loads, self.least, allowed).into_iter().enumerate() {
            points.set_interval(stratum, interval);
        }
        (self.loads, self.since) = ([Load::default(); STRATA], now);
    }

    /// Whether the samples have lately kept near their budget.
    pub fn is_settled(&self) -> bool {
        !self.was_overspent
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        self.highest = 0;
    }

    /// What the user should know.
    pub fn note(&self) -> Option<String> {
        (self.highest > self.least).then(|| {
            format!(
                "The interval was raised for the busiest callers and sizes, to {} at most; weights allow for that, and \
                 an interval given with -i or --nativemem stays fixed.",
                figure::amount(self.highest, Unit::Bytes)
            )
        })
    }
}

/// The intervals at which the same loads would give at most `allowed` samples.
fn intervals(loads: &[Load; STRATA], least: u64, allowed: f64) -> [u64; STRATA] {
    // At a raised interval, a stratum may have had many blocks for each sample, and most of an interval without one.
    let bytes = |load: &Load| {
        load.bytes as f64 + if load.interval > least { load.interval as f64 / 2.0 } else { 0.0 }
    };
    let demand =
        |load: &Load| if load.interval > least { bytes(load) / least as f64 } else { load.samples as f64 };
    let mut demands = loads.map(|load| demand(&load));
    demands.sort_by(f64::total_cmp);
    let (mut left, mut share) = (allowed, f64::INFINITY);
    for (position, demand) in demands.into_iter().enumerate() {
        let equal = left / (STRATA - position) as f64;
        if demand > equal {
            share = equal.max(1.0);
            break;
        }
        left -= demand;
    }
    loads.map(|load| if demand(&load) > share { least.max((bytes(&load) / share) as u64) } else { least })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_strata_share_what_quiet_ones_leave_and_come_back_down() {
        const LEAST: u64 = 1024;
        // The size of each stratum's blocks, and their number in a second.
        let offered = [(64, 10_000_000), (1 << 20, 5000), (100, 1024), (65_536, 300)];
        let mut chosen = [LEAST; STRATA];
        let mut second = |offered: &[(u64, u64)]| {
            let mut loads = chosen.map(|interval| Load { interval, ..Load::default() });
            for (load, &(size, count)) in loads.iter_mut().zip(offered) {
                (load.samples, load.bytes) = (size * count / size.max(load.interval), size * count);
            }
            chosen = intervals(&loads, LEAST, 2000.0);
            (loads.map(|load| load.samples), chosen)
        };
        let (samples, _) = (0..5).map(|_| second(&offered)).last().unwrap();
        assert_eq!(samples[2..4], [100, 300]);
        assert!(samples[..2].iter().all(|samples| (750..=850).contains(samples)), "{samples:?}");
        assert_eq!((0..3).map(|_| second(&[])).last().unwrap().1, [LEAST; STRATA]);
    }
}
