//! Whether the process gets the processor time that a compilation needs.

use std::time::{Duration, Instant};

use super::obstacle::Obstacle;
use crate::procfs;
use crate::signal::clock::{self, Tid};

/// Longer than the usual period of a CPU quota, so that throttling shows.
pub const SHORTEST_WATCH: Duration = Duration::from_millis(110);
/// A process is starved if its threads get less than this part of the time in which they could run…
const STARVED_THREAD: f64 = 0.25;
/// …and it is not its own threads that keep the processors busy.
const STARVED_PROCESS: f64 = 0.5;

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

    /// The part of a processor that a busy thread has got since this reading.
    pub fn processor_share(&self) -> Result<f64, Obstacle> {
        self.share_until(&Reading::take(self.thread))
    }

    fn share_until(&self, later: &Reading) -> Result<f64, Obstacle> {
        if later.throttled_periods > self.throttled_periods {
            return Err(Obstacle::Throttled);
        }
        let cores = later.process_cpu_time.saturating_sub(self.process_cpu_time) as f64
            / (later.time - self.time).as_nanos() as f64;
        let Some((before, after)) = self.scheduled.zip(later.scheduled) else { return Ok(1.0) };
        let [ran, waited] = [0, 1].map(|index| after[index].saturating_sub(before[index]) as f64);
        let share = if ran + waited > 0.0 { ran / (ran + waited) } else { 1.0 };
        if share < STARVED_THREAD && cores < STARVED_PROCESS { Err(Obstacle::Starved) } else { Ok(share) }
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
        let share = |later| reading(0, 0, 0, 3).share_until(&later);
        assert_eq!(share(reading(1000, 125, 2000, 3)), Ok(0.125));
        assert_eq!(share(reading(1000, 125, 125, 3)), Err(Obstacle::Starved));
        assert_eq!(share(reading(1000, 1000, 1000, 4)), Err(Obstacle::Throttled));
    }
}
