//! How often the control thread wakes. Each wake-up finds the processor's caches cold, and costs as much as ten samples.

use std::time::Duration;

use jprof_sampler::ring::CAPACITY;

const SHORTEST: Duration = Duration::from_millis(1);
/// While threads or libraries come and go, this is how late one may be found.
const WATCHFUL: Duration = Duration::from_millis(20);
/// Reached after about two seconds without such a change.
const RELAXED: Duration = Duration::from_millis(100);

/// The time between two drains of the rings.
pub struct DrainInterval(Duration);

impl DrainInterval {
    /// The first samples are collected at once.
    pub fn new() -> DrainInterval {
        DrainInterval(SHORTEST)
    }

    /// How long the rings can wait.
    pub fn pause(&self) -> Duration {
        self.0
    }

    /// Takes in a drain that found this many words, and whether there is cause to look again soon.
    pub fn adapt(&mut self, words: usize, stay_watchful: bool) {
        let next = match self.0 {
            pause if words > CAPACITY / 4 => pause / 2,
            pause if pause < WATCHFUL => pause + pause / 4,
            pause => pause + pause / 24,
        };
        self.0 = next.clamp(SHORTEST, if stay_watchful { WATCHFUL } else { RELAXED });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_jvm_is_visited_less_often_until_it_changes_or_fills_the_rings() {
        let mut drain_interval = DrainInterval::new();
        (0..100).for_each(|_| drain_interval.adapt(100, false));
        assert_eq!(drain_interval.pause(), RELAXED);
        drain_interval.adapt(CAPACITY / 2, false);
        assert_eq!(drain_interval.pause(), RELAXED / 2);
        drain_interval.adapt(100, true);
        assert_eq!(drain_interval.pause(), WATCHFUL);
    }
}
