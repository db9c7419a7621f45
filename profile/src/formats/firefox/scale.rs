//! An event's weights as the 32-bit numbers of samples, milliseconds or bytes that the format has.

use fxprof_processed_profile::WeightType;

use crate::analysis::figure::amount;
use crate::model::{Event, Unit};

const MILLISECOND: u64 = 1_000_000;
/// A heavier sample is written as several, so this bounds how many more there can be.
const MAX_TOTAL: u64 = (i32::MAX as u64) << 16;

pub struct Scale {
    pub weight_type: WeightType,
    /// What a weight of 1 stands for, in the event's unit.
    step: u64,
    /// The weight that whole steps have not yet accounted for, plus half a step to round with.
    remainder: u64,
}

impl Scale {
    /// `total` is the weight of all samples, and `shows_total` says that `--total` was given.
    pub fn new(event: &Event, total: u64, shows_total: bool) -> Scale {
        let (spec, interval) = (event.kind.spec(), event.interval.max(1));
        let may_count = !shows_total && !event.has_mean_interval && event.decimals == 0;
        // Rounding to milliseconds would blur the samples of a shorter interval.
        let counts_time = spec.is_periodic() && (!spec.shows_weights || interval % MILLISECOND != 0);
        let (mut weight_type, mut step) = match event.unit {
            Unit::Nanoseconds if may_count && counts_time => (WeightType::Samples, interval),
            Unit::Nanoseconds => (WeightType::TracingMs, MILLISECOND),
            Unit::Bytes => (WeightType::Bytes, 1),
            Unit::Count => (WeightType::Samples, if may_count { interval } else { 1 }),
        };
        while total / step > MAX_TOTAL {
            (weight_type, step) = (WeightType::Samples, step * 1000);
        }
        Scale { weight_type, step, remainder: step / 2 }
    }

    /// What a sample stands for, where the viewer cannot know it.
    pub fn legend(&self, unit: Unit) -> Option<String> {
        let is_plain =
            !matches!(self.weight_type, WeightType::Samples) || (unit, self.step) == (Unit::Count, 1);
        (!is_plain).then(|| format!("1 sample = {}", amount(self.step, unit)))
    }

    /// The weights of the samples that stand for one. Rounding errors carry over, so that the total is right.
    pub fn weights(&mut self, weight: u64) -> impl Iterator<Item = i32> + use<> {
        let (weight, most) = (self.remainder.saturating_add(weight), i32::MAX as u64);
        self.remainder = weight % self.step;
        let steps = weight / self.step;
        (0..steps.div_ceil(most).max(1)).map(move |number| (steps - number * most).min(most) as i32)
    }
}
