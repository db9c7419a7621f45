//! Adds the counters' values to the tables when they change, and at both ends of each window.

use std::sync::LazyLock;

use jprof_profile::model::{Counter, JvmCounter};
use jprof_sampler::clock;

use super::pace::SECOND;
use crate::collector::Collector;

/// A value that stays the same is repeated this often, so that any range of time is close to a reading.
const REPEAT_INTERVAL: u64 = 5 * SECOND;

/// A time in nanoseconds, which no other process is likely to have.
static FIRST_USE: LazyLock<u64> = LazyLock::new(clock::now);

/// This process's number in its counters.
pub fn process() -> u64 {
    *FIRST_USE
}

/// A time by `clock::now()`, and the value then.
type Reading = (u64, u64);

struct Series {
    counter: Counter,
    latest: Option<Reading>,
    /// The last one in this window's tables.
    written: Option<Reading>,
}

/// The latest value of each counter.
pub struct Readings([Series; JvmCounter::ALL.len()]);

impl Readings {
    pub fn new() -> Readings {
        Readings(JvmCounter::ALL.map(|it| Series {
            counter: it.counter(process()),
            latest: None,
            written: None,
        }))
    }

    /// `None` if the counter has no value now.
    pub fn set(&mut self, counter: JvmCounter, time: u64, value: Option<u64>) {
        self.0[counter as usize].latest = value.map(|value| (time, value));
    }

    pub fn latest(&self, counter: JvmCounter) -> Option<u64> {
        self.0[counter as usize].latest.map(|(_, value)| value)
    }

    /// Writes the values that have changed, at most one of a counter in each spacing.
    pub fn write_due(&mut self, spacing: u64, collector: &mut Collector) {
        for series in &mut self.0 {
            let Some((time, value)) = series.latest else { continue };
            let is_due = |(then, before): Reading| {
                time - then >= if value == before { spacing.max(REPEAT_INTERVAL) } else { spacing }
            };
            if series.written.is_none_or(is_due) {
                series.write(collector);
                series.written = series.latest;
            }
        }
    }

    pub fn copy_held(&self, collector: &mut Collector) {
        self.0.iter().filter(|series| series.latest != series.written).for_each(|it| it.write(collector));
    }

    pub fn forget_held(&mut self) {
        self.0.iter_mut().for_each(|series| series.written = series.latest);
    }

    /// Writes the values that the last window ended with, so that no growth falls between the two.
    pub fn begin_window(&mut self, collector: &mut Collector) {
        self.0.iter().for_each(|series| series.write(collector));
    }
}

impl Series {
    fn write(&self, collector: &mut Collector) {
        if let Some((time, value)) = self.latest {
            let time = collector.time_in_window(time);
            collector.tables.add_reading(&self.counter, time, value);
        }
    }
}
