//! Random offsets for the first samples of threads, spread evenly.
//!
//! Each offset is uniform by itself, but a run of them covers every part of the interval once. So the
//! number of brief threads that are sampled stays close to what their time calls for.

use jprof_sampler::random::Random;

const PARTS: u64 = 32;

/// A source of offsets.
pub struct StratifiedOffsets {
    random: Random,
    /// The parts of the interval that this run has not used.
    unused: Vec<u64>,
}

impl StratifiedOffsets {
    /// Begins a run.
    pub fn new(random: Random) -> StratifiedOffsets {
        StratifiedOffsets { random, unused: Vec::new() }
    }

    /// A number below `interval`.
    pub fn next(&mut self, interval: u64) -> u64 {
        if self.unused.is_empty() {
            self.unused.extend(0..PARTS);
        }
        let part = self.unused.swap_remove(self.random.below(self.unused.len() as u64) as usize);
        let scaled = u128::from(part) * u128::from(interval) + u128::from(self.random.below(interval));
        (scaled / u128::from(PARTS)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_of_offsets_covers_every_part_once_in_a_new_order() {
        let mut offsets = StratifiedOffsets::new(Random::fixed(1));
        let mut runs = [(); 2].map(|()| Vec::from_iter((0..PARTS).map(|_| offsets.next(100 * PARTS) / 100)));
        assert_ne!(runs[0], runs[1]);
        for run in &mut runs {
            run.sort_unstable();
            assert_eq!(*run, Vec::from_iter(0..PARTS));
        }
    }
}
