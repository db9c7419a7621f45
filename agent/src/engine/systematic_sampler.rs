//! Thins weighted items without bias: a light one passes by chance, and then stands for those that did not.

use std::sync::atomic::{AtomicU32, Ordering};

use jprof_sampler::random::{self, Random};

/// Systematic sampling. Chances add up, and an item passes when the sum reaches a whole number, so
/// the total weight that passes is never more than one threshold from the total that was offered.
pub struct SystematicSampler(AtomicU32);

impl SystematicSampler {
    /// A sampler that [`SystematicSampler::shuffle`] has yet to give a random phase.
    pub const fn new() -> SystematicSampler {
        SystematicSampler(AtomicU32::new(0))
    }

    /// A sampler with a random phase.
    pub fn shuffled() -> SystematicSampler {
        let sampler = SystematicSampler::new();
        sampler.shuffle();
        sampler
    }

    /// Gives the next item, like every later one, exactly its chance.
    pub fn shuffle(&self) {
        let phase = Random::seeded(std::ptr::from_ref(self) as u64).below(1 << u32::BITS);
        self.0.store(phase as u32, Ordering::Relaxed);
    }

    /// The weight that an item stands for if it passes: its own, or else the threshold.
    pub fn pass(&self, weight: u64, threshold: u64) -> Option<u64> {
        random::pass(&self.0, weight, threshold)
    }

    /// Keeps at most about `most` items, and gives each the weight that it now stands for.
    pub fn thin<T>(
        &self,
        items: &mut Vec<T>,
        most: usize,
        least_weight: u64,
        weight: impl Fn(&mut T) -> &mut u64,
    ) {
        let total = items.iter_mut().fold(0u64, |sum, item| sum.saturating_add(*weight(item)));
        let threshold = if items.len() > most { least_weight.max(total / most as u64) } else { least_weight };
        if threshold > least_weight {
            // The chances now add up to a whole number, which would leave the phase where it is, call after call.
            self.shuffle();
        }
        items.retain_mut(|item| {
            let weight = weight(item);
            self.pass(*weight, threshold).map(|passed| *weight = passed).is_some()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn light_and_heavy_items_keep_their_totals() {
        let (sampler, mut random, mut offered, mut passed) =
            (SystematicSampler::new(), Random::fixed(1), [0; 3], [0; 3]);
        for _ in 0..300_000 {
            let kind = random.below(3) as usize;
            let weight = [30, 400, 5000][kind];
            offered[kind] += weight;
            passed[kind] += sampler.pass(weight, 1000).unwrap_or(0);
        }
        // The lightest kind passes 3,000 times, so 8% is over four standard deviations.
        assert!(
            (0..3).all(|kind| passed[kind].abs_diff(offered[kind]) < offered[kind] * 8 / 100),
            "{passed:?}"
        );
        assert!(passed.iter().sum::<u64>().abs_diff(offered.iter().sum()) <= 1000);
    }

    #[test]
    fn thinning_again_and_again_favours_no_position() {
        let (sampler, mut passed) = (SystematicSampler::shuffled(), [0; 8]);
        for _ in 0..1000 {
            let mut items: Vec<(u64, usize)> = (0..8).map(|position| (100, position)).collect();
            sampler.thin(&mut items, 2, 1, |(weight, _)| weight);
            items.iter().for_each(|&(_, position)| passed[position] += 1);
        }
        // The standard deviation is 14.
        assert!(passed.iter().all(|count| (170..330).contains(count)), "{passed:?}");
    }

    #[test]
    fn thinning_bounds_the_number_and_keeps_the_total() {
        let mut items: Vec<u64> = (1..=1000).collect();
        SystematicSampler::shuffled().thin(&mut items, 50, 1, |weight| weight);
        assert!(items.len() <= 51 && items.iter().sum::<u64>().abs_diff(500_500) <= 10_010);
    }
}
