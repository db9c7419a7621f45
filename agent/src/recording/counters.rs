//! The counters that every recording reads.

use std::sync::LazyLock;

use jprof_profile::model::{Counter, Unit};
use jprof_sampler::clock;

use crate::collector::Collector;

/// Reading the process's clock takes the kernel time for each thread.
const READ_EVERY_NANOS: u64 = 1_000_000_000;

/// A time in nanoseconds, which no other process is likely to have.
static FIRST_USE: LazyLock<u64> = LazyLock::new(clock::now);

/// Reads them once a second.
pub struct Counters {
    cpu: Counter,
    /// When, by `clock::now()`.
    next: u64,
}

impl Counters {
    /// The first reading is due at once.
    pub fn new() -> Counters {
        let cpu = Counter {
            name: "process cpu".into(),
            description: "The processor time that the process has used since it started.".into(),
            unit: Unit::Nanoseconds,
            is_cumulative: true,
            process: *FIRST_USE,
        };
        Counters { cpu, next: 0 }
    }

    /// Adds the readings that are due.
    pub fn tick(&mut self, collector: &mut Collector) {
        let now = clock::now();
        if now >= self.next {
            self.next = now + READ_EVERY_NANOS;
            let time = collector.time_in_window(now);
            collector.tables.add_reading(&self.cpu, time, clock::process_cpu_time());
        }
    }
}
