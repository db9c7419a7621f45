//! Reads how much the JVM uses of the processor time and the memory that it may have.

use std::collections::VecDeque;

use jprof_profile::analysis::figure;
use jprof_profile::model::{Nanos, Unit};
use jprof_profile::options::Condition;
use jprof_sampler::clock;

use crate::{headroom, threads};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
/// Reading the process's clock takes the kernel time for each thread.
const CPU_INTERVAL: u64 = 250 * MILLISECOND;
/// Memory is read again before growth of a byte in each nanosecond could reach the threshold, within these bounds.
const MEMORY_INTERVALS: [u64; 2] = [20 * MILLISECOND, 250 * MILLISECOND];

/// A level in parts of [`Condition::WHOLE`], and a clause that tells it.
type Level = (u64, String);

fn level(part: u64, whole: u64) -> (u64, String) {
    let percent = figure::share(part, whole).min(100.0);
    ((percent / 100.0 * Condition::WHOLE as f64) as u64, figure::percent(percent))
}

/// The times of the last second's readings, each with the CPU time that the application had used.
#[derive(Default)]
pub struct CpuLevel(VecDeque<(u64, u64)>);

impl CpuLevel {
    /// The level over the last second, if a reading is due. `quota` is in nanoseconds a second.
    pub fn read(&mut self, now: u64, quota: Option<u64>) -> Option<Level> {
        if self.0.back().is_some_and(|&(time, _)| now - time < CPU_INTERVAL) {
            return None;
        }
        // Writing one incident must not cause the next.
        let used = clock::process_cpu_time().saturating_sub(threads::cpu_time());
        self.0.push_back((now, used));
        while self.0.get(1).is_some_and(|&(time, _)| now - time >= SECOND) {
            self.0.pop_front();
        }
        let &(since, before) = self.0.front().filter(|&&(time, _)| now - time >= SECOND)?;
        let processors = rustix::thread::sched_getaffinity(None).map_or(1, |set| u64::from(set.count()));
        let (per_second, limit) = match quota.filter(|&quota| quota < processors * SECOND) {
            Some(quota) => (quota, format!("its quota of {:.2} CPUs", quota as f64 / SECOND as f64)),
            None => (processors * SECOND, figure::counted(processors, "processor")),
        };
        let allowed = per_second as f64 * (now - since) as f64 / SECOND as f64;
        let (value, percent) = level(used.saturating_sub(before), allowed as u64);
        Some((value, format!("the JVM used {percent} of {limit} for {}", figure::time(Nanos(now - since)))))
    }
}

/// The schedule of the readings of memory.
pub struct MemoryLevel {
    /// The nanoseconds from the last to the next.
    pub interval: u64,
    last: u64,
    threshold: u64,
}

impl MemoryLevel {
    /// The first is due at once.
    pub fn new(threshold: u64) -> MemoryLevel {
        MemoryLevel { interval: MEMORY_INTERVALS[0], last: 0, threshold }
    }

    /// The level, if a reading is due.
    pub fn read(&mut self, now: u64) -> Option<Level> {
        if now - self.last < self.interval {
            return None;
        }
        self.last = now;
        let machine = headroom::machine_memory();
        let group =
            headroom::tightest_cgroup().filter(|group| machine.is_none_or(|[_, all]| group.limit <= all));
        let (whose, [used, limit]) = match group {
            Some(group) => ("the cgroup's limit", [group.used, group.limit]),
            None => ("the machine's memory", machine?),
        };
        // Past the threshold, what is left to watch is the way to the limit.
        let threshold = limit / Condition::WHOLE * self.threshold;
        let distance = if used < threshold { threshold - used } else { limit.saturating_sub(used) / 2 };
        self.interval = distance.clamp(MEMORY_INTERVALS[0], MEMORY_INTERVALS[1]);
        let ((value, percent), [used, limit]) =
            (level(used, limit), [used, limit].map(|it| figure::amount(it, Unit::Bytes)));
        Some((value, format!("{percent} of {whose} was in use, {used} of {limit}")))
    }
}
