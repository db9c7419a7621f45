//! Whether the process gets the processor time that a compilation needs.

use std::time::{Duration, Instant};

use jprof_sampler::clock::{self, Tid};

use super::obstacle::Obstacle;
use crate::procfs;

/// Longer than the usual period of a CPU quota, so that throttling shows.
pub const SHORTEST_WATCH: Duration = Duration::from_millis(110);
/// A process is starved if its threads get less than this part of the time in which they could run…
const STARVED_THREAD: f64 = 0.25;
/// …and it is not its own threads that keep the processors busy.
const STARVED_PROCESS: f64 = 0.5;

/// How busy the process and its processors have been.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// The part of a processor that a busy thread gets.
    pub processor_share: f64,
    /// The part of its speed that the application loses while one more thread is busy.
    pub crowding: f64,
}

impl Load {
    /// The part of one second's work that a compilation takes from the application at worst.
    pub fn worst_second(self, compile_time: Duration) -> f64 {
        self.crowding * (compile_time.as_secs_f64() / (1.0 - self.crowding)).min(1.0)
    }
}

/// The kernel's counts at one moment.
pub struct Reading {
    /// When they were read.
    pub time: Instant,
    thread: Tid,
    /// The nanoseconds in which that thread ran, and waited for a processor.
    scheduled: Option<[u64; 2]>,
    process_cpu_time: u64,
    throttled_periods: u64,
}

impl Reading {
    /// Reads the counts of the process and of one of its busy threads.
    pub fn take(thread: Tid) -> Reading {
        Reading {
            time: Instant::now(),
            thread,
            scheduled: procfs::scheduled_time(thread),
            process_cpu_time: clock::process_cpu_time(),
            throttled_periods: procfs::throttled_periods(),
        }
    }

    /// The load since this reading.
    pub fn load(&self) -> Result<Load, Obstacle> {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        self.load_until(&Reading::take(self.thread), processors as f64)
    }

    fn load_until(&self, later: &Reading, processors: f64) -> Result<Load, Obstacle> {
        if later.throttled_periods > self.throttled_periods {
            return Err(Obstacle::Throttled);
        }
        let cores = later.process_cpu_time.saturating_sub(self.process_cpu_time) as f64
            / (later.time - self.time).as_nanos() as f64;
        let (before, after) = self.scheduled.zip(later.scheduled).unwrap_or_default();
        let [ran, waited] = [0, 1].map(|index| after[index].saturating_sub(before[index]) as f64);
        let processor_share = if ran + waited > 0.0 { ran / (ran + waited) } else { 1.0 };
        if processor_share < STARVED_THREAD && cores < STARVED_PROCESS {
            return Err(Obstacle::Starved);
        }
        Ok(Load { processor_share, crowding: (1.0 - processors / (cores + 1.0)).max(0.0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_keeps_the_processors_busy_itself_is_not_starved() {
        let start = Instant::now();
        let reading = |elapsed: u64, ran: u64, process: u64, throttled_periods| Reading {
            time: start + Duration::from_nanos(elapsed),
            thread: Tid(1),
            scheduled: Some([ran, elapsed - ran]),
            process_cpu_time: process,
            throttled_periods,
        };
        let share = |later| reading(0, 0, 0, 3).load_until(&later, 3.0);
        assert_eq!(share(reading(1000, 125, 3000, 3)), Ok(Load { processor_share: 0.125, crowding: 0.25 }));
        assert_eq!(share(reading(1000, 1000, 1000, 3)), Ok(Load { processor_share: 1.0, crowding: 0.0 }));
        assert_eq!(share(reading(1000, 125, 125, 3)), Err(Obstacle::Starved));
        assert_eq!(share(reading(1000, 1000, 1000, 4)), Err(Obstacle::Throttled));
    }
}
