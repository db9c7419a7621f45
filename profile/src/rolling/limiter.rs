//! Decides when a condition fires, so that one cause does not write profile after profile.

use crate::options::{Condition, Measure};

/// A level has come down once it is under its threshold by this part of it.
const HYSTERESIS_PARTS: u64 = 20;
/// Memory is worse once it has gone half of the remaining way to its limit, and at least this far.
const LEAST_WORSENING: u64 = Condition::WHOLE / 100;

/// The rate limit of one condition. Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct Limiter {
    /// What it limits.
    pub condition: Condition,
    /// How often the condition has held and not fired. A level that stays high counts once.
    pub suppressed: u64,
    quiet_time: u64,
    /// The time and the value of the last firing.
    fired: Option<(u64, u64)>,
    level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Low,
    /// It has risen in the quiet time, and fires if it outlasts that.
    Waiting,
    Reported,
}

impl Limiter {
    /// One that has not fired.
    pub fn new(condition: Condition, quiet_time: u64) -> Limiter {
        Limiter { condition, suppressed: 0, quiet_time, fired: None, level: Level::Low }
    }

    /// Takes the length of a span or a pause, or a reading of a level, and says whether the condition fires.
    pub fn fires(&mut self, now: u64, value: u64) -> bool {
        let Condition { measure, threshold } = self.condition;
        if value < threshold {
            if value < threshold - threshold / HYSTERESIS_PARTS {
                self.level = Level::Low;
            }
            return false;
        }
        let is_quiet = self.fired.is_some_and(|(time, _)| now.saturating_sub(time) < self.quiet_time);
        let is_new = !measure.is_level() || self.level != Level::Reported;
        let fires = is_new && !is_quiet || measure == Measure::Memory && self.is_worse(value);
        if fires {
            self.suppressed -= u64::from(self.level == Level::Waiting);
            (self.fired, self.level) = (Some((now, value)), Level::Reported);
        } else if !measure.is_level() {
            self.suppressed += 1;
        } else if self.level == Level::Low {
            (self.suppressed, self.level) = (self.suppressed + 1, Level::Waiting);
        }
        fires
    }

    fn is_worse(&self, value: u64) -> bool {
        let step = |before: u64| (Condition::WHOLE.saturating_sub(before) / 2).max(LEAST_WORSENING);
        self.fired.is_some_and(|(_, before)| value >= before + step(before))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PERCENT: u64 = Condition::WHOLE / 100;
    const QUIET: u64 = 5;

    /// The times at which it fires, of values that come one time unit apart, and how many were suppressed.
    fn run(condition: &str, values: impl IntoIterator<Item = u64>) -> (Vec<u64>, u64) {
        let mut limiter = Limiter::new(Condition::parse(condition).unwrap(), QUIET);
        let fired =
            (0..).zip(values).filter(|&(now, value)| limiter.fires(now, value)).map(|it| it.0).collect();
        (fired, limiter.suppressed)
    }

    fn levels(condition: &str, percents: &[u64]) -> (Vec<u64>, u64) {
        run(condition, percents.iter().map(|percent| percent * PERCENT))
    }

    #[test]
    fn a_level_that_stays_high_or_wavers_at_its_threshold_fires_once() {
        assert_eq!(levels("cpu>90", &[10, 95, 99, 100, 89, 91, 88, 95, 100, 100, 100]), (vec![1], 0));
    }

    #[test]
    fn a_level_that_rises_in_the_quiet_time_fires_only_if_it_outlasts_that() {
        assert_eq!(levels("cpu>90", &[95, 10, 95, 95, 10, 10, 10]), (vec![0], 1));
        assert_eq!(levels("cpu>90", &[95, 10, 95, 95, 95, 95, 95]), (vec![0, 5], 0));
    }

    #[test]
    fn memory_fires_again_each_time_that_half_of_the_room_is_gone() {
        assert_eq!(levels("memory>80", &[80, 85, 90, 94, 95, 97, 98, 98, 99, 99]), (vec![0, 2, 4, 6, 8], 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_long_span_fires_or_is_counted_and_firings_are_apart(lengths in prop::collection::vec(0..20u64, 0..80)) {
            let (fired, suppressed) = run("span>10ns", lengths.clone());
            prop_assert_eq!(fired.len() as u64 + suppressed, lengths.iter().filter(|&&it| it >= 10).count() as u64);
            prop_assert_eq!(fired.first().copied(), lengths.iter().position(|&it| it >= 10).map(|at| at as u64));
            prop_assert!(fired.windows(2).all(|pair| pair[1] - pair[0] >= QUIET));
        }

        #[test]
        fn no_course_of_a_level_floods(percents in prop::collection::vec(70..=100u64, 0..200)) {
            prop_assert!(levels("cpu>90", &percents).0.windows(2).all(|pair| pair[1] - pair[0] >= QUIET));
            prop_assert!(levels("memory>90", &percents).0.windows(6).all(|six| six[5] - six[0] >= QUIET));
        }
    }
}
