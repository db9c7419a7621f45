//! Counts the time that other processes have on this one's processors, which tells starvation from too many threads.

use jprof_profile::model::JvmCounter;
use jprof_profile::proc_stat::idle_ticks;
use jprof_sampler::clock;
use rustix::process::getpid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::pace::{SECOND, Timer};
use super::readings::Readings;
use crate::procfs;

/// The kernel adds up every interrupt of every processor for `/proc/stat`, which can take a millisecond.
const INTERVAL: u64 = 4 * SECOND;
/// `USER_HZ` is 100 on every processor that Linux still supports.
const TICK: u64 = SECOND / 100;

/// The running total.
#[derive(Default)]
pub struct Neighbours {
    timer: Timer,
    last: Option<Reading>,
    total: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    time: u64,
    processors: u64,
    idle: u64,
    own: u64,
}

impl Neighbours {
    pub fn read(&mut self, now: u64, spacing: u64, reads_all: bool, readings: &mut Readings) {
        if !self.timer.is_due(now, INTERVAL.max(spacing), reads_all) {
            return;
        }
        let allowed = sched_getaffinity(Some(getpid())).ok();
        let is_allowed = |cpu| cpu < CpuSet::MAX_CPU && allowed.is_some_and(|set| set.is_set(cpu));
        let Some((processors, idle)) = procfs::read("/proc/stat").and_then(|it| idle_time(&it, is_allowed))
        else {
            return;
        };
        self.add(Reading { time: now, processors, idle, own: clock::process_cpu_time() });
        readings.set(JvmCounter::Processors, now, Some(processors));
        readings.set(JvmCounter::OthersCpu, now, Some(self.total));
    }

    /// Idle time is exact even where busy time is only sampled at ticks, so the others have what is left of it.
    fn add(&mut self, now: Reading) {
        if let Some(last) = self.last.replace(now).filter(|last| last.processors == now.processors) {
            let known = now.idle.saturating_sub(last.idle) + now.own.saturating_sub(last.own);
            self.total += (now.time.saturating_sub(last.time) * now.processors).saturating_sub(known);
        }
    }
}

/// How many of the allowed processors `/proc/stat` lists, and the nanoseconds for which they have had nothing to run.
fn idle_time(stat: &str, is_allowed: impl Fn(usize) -> bool) -> Option<(u64, u64)> {
    let (processors, ticks) = idle_ticks(stat, is_allowed);
    // A sandbox such as gVisor lists its processors with no times at all.
    (ticks > 0).then_some((processors, ticks.saturating_mul(TICK)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_have_what_is_neither_idle_nor_this_process_s_on_its_own_processors() {
        let stat =
            "cpu  9 9 9 999 9\ncpu0 1 0 1 300 100 0\ncpu1 1 0 1 50 0 0\ncpu2 1 0 1 100 0 0\nintr 5 1\n";
        assert_eq!(idle_time(stat, |cpu| cpu != 1), Some((2, 5 * SECOND)));
        assert_eq!(idle_time("cpu0 0 0 0 0 0\n", |_| true), None);
        let mut neighbours = Neighbours::default();
        for (time, processors, idle, own) in [(10, 2, 500, 7), (14, 2, 502, 8), (18, 1, 100, 9)] {
            neighbours.add(Reading { time, processors, idle, own });
        }
        assert_eq!(neighbours.total, 4 * 2 - 2 - 1);
    }
}
