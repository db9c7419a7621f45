//! Follows the time that the application's threads wait for a processor, in each one's `schedstat`.
//!
//! The kernel adds a wait when it ends, so the file is read only if the thread's CPU clock has moved.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use jprof_profile::model::Stall;
use jprof_sampler::clock::{self, Tid};
use rustc_hash::FxHashMap;

use super::markers::{Markers, Stalled};
use super::pace::{SECOND, Timer};
use crate::procfs::{self, SchedulerTimes};
use crate::sync::lock;
use crate::thread_registry::{Age, Listener, ThreadRegistry};
use crate::threads;

const LEAST_INTERVAL: u64 = SECOND;
/// Readings take at most one part in this many of a processor.
const DUTY: u64 = 1000;
/// At the start, the file is read for this many threads: those that have run the most.
const FIRST_READINGS: usize = 512;
/// Of the threads that end between two readings, this many read their file each time that their number doubles.
const ENDINGS_PER_DOUBLING: u64 = 32;

/// The last times of the threads that have ended, which `/proc` forgets.
#[derive(Default)]
struct Endings {
    count: AtomicU64,
    /// Each with its CPU clock, and the number of threads that it stands for.
    sampled: Mutex<Vec<(Tid, u64, SchedulerTimes, u64)>>,
}

impl Listener for Endings {
    fn thread_found(&self, _: Tid, _: Age) {}

    /// The file costs a tenth as much as starting a thread, so where threads end fast only a random few read it.
    fn thread_ending(&self, tid: Tid) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let weight = 1 << (self.count.fetch_add(1, Relaxed) / ENDINGS_PER_DOUBLING).max(1).ilog2();
        if (clock::now().wrapping_mul(GOLDEN_RATIO) >> 32).is_multiple_of(weight)
            && !threads::is_own(tid)
            && let Some(times) = procfs::scheduler_times(tid)
        {
            lock(&self.sampled).push((tid, clock::thread_cpu_time(), times, weight));
        }
    }

    fn thread_gone(&self, _: Tid) {}
}

/// The waits of some threads.
#[derive(Default)]
struct Waits {
    count: u64,
    total: u64,
    /// The greatest mean of one thread.
    longest: u64,
}

impl Waits {
    fn add(&mut self, before: SchedulerTimes, now: SchedulerTimes, weight: u64) {
        let (count, total) =
            (now.turns.saturating_sub(before.turns), now.waited.saturating_sub(before.waited));
        self.count += count * weight;
        self.total += total * weight;
        self.longest = self.longest.max(total / count.max(1));
    }
}

/// A thread's CPU clock, and its times then if its file was read.
#[derive(Clone, Copy)]
struct Reading {
    cpu: u64,
    times: Option<SchedulerTimes>,
}

impl Reading {
    /// That of a thread which has yet to begin.
    const NONE: Reading = Reading { cpu: 0, times: None };

    /// Its times. If they were not read, the thread is taken to have waited in proportion to its CPU time up to `now`.
    fn times(self, cpu: u64, now: SchedulerTimes) -> SchedulerTimes {
        let part =
            |all: u64| (u128::from(all) * u128::from(self.cpu) / u128::from(cpu.max(self.cpu).max(1))) as u64;
        self.times.unwrap_or(SchedulerTimes { turns: part(now.turns), waited: part(now.waited), ..now })
    }
}

/// What each thread had waited at the last reading.
pub struct RunQueue {
    threads: FxHashMap<Tid, Reading>,
    endings: Arc<Endings>,
    since: u64,
    timer: Timer,
    interval: u64,
}

impl RunQueue {
    /// `None` if the kernel does not keep these times.
    pub fn watch(registry: &ThreadRegistry) -> Option<RunQueue> {
        procfs::scheduler_times(threads::current_tid()).filter(|own| own.turns > 0)?;
        let (now, endings) = (clock::now(), Arc::<Endings>::default());
        let clocks =
            registry.application_threads().into_iter().filter_map(|tid| Some((tid, tid.cpu_time()?)));
        let mut clocks: Vec<_> = clocks.collect();
        clocks.sort_unstable_by_key(|&(_, cpu)| std::cmp::Reverse(cpu));
        let reading = |(rank, (tid, cpu))| {
            (
                tid,
                Reading {
                    cpu,
                    times: (rank < FIRST_READINGS).then(|| procfs::scheduler_times(tid)).flatten(),
                },
            )
        };
        let threads = clocks.into_iter().enumerate().map(reading).collect();
        registry.subscribe(endings.clone());
        Some(RunQueue { threads, endings, since: now, timer: Timer::since(now), interval: LEAST_INTERVAL })
    }

    /// Adds the waits since the last reading, if one is due or `forced`.
    pub fn read(&mut self, registry: &ThreadRegistry, forced: bool, markers: &mut Markers) {
        if !self.timer.is_due(clock::now(), self.interval, forced) {
            return;
        }
        let cpu_before = clock::thread_cpu_time();
        let Waits { count, total, longest } = self.read_threads(registry.application_threads());
        self.interval = LEAST_INTERVAL.max((clock::thread_cpu_time() - cpu_before) * DUTY);
        let now = clock::now();
        let since = std::mem::replace(&mut self.since, now);
        if total > 0 {
            markers.add(Stalled::new(Stall::RunQueue, [since, now], count.max(1), total, longest));
        }
    }

    /// A thread that is not known yet has begun since the last reading.
    fn read_threads(&mut self, listed: Vec<Tid>) -> Waits {
        let mut waits = Waits::default();
        let mut earlier = std::mem::take(&mut self.threads);
        self.threads.reserve(listed.len());
        for tid in listed {
            let Some(cpu) = tid.cpu_time() else { continue };
            // A clock that has gone back is that of another thread with the same id.
            let before = earlier.get(&tid).copied().filter(|it| it.cpu <= cpu).unwrap_or(Reading::NONE);
            let Some(now) = (cpu != before.cpu).then(|| procfs::scheduler_times(tid)).flatten() else {
                self.threads.extend(earlier.get(&tid).map(|&known| (tid, known)));
                continue;
            };
            waits.add(before.times(cpu, now), now, 1);
            self.threads.insert(tid, Reading { cpu, times: Some(now) });
        }
        self.endings.count.store(0, Relaxed);
        let endings = std::mem::take(&mut *lock(&self.endings.sampled));
        // A native thread may leave Java and live on, and then it is read like any other.
        for (tid, cpu, last, weight) in
            endings.into_iter().filter(|(tid, ..)| !self.threads.contains_key(tid))
        {
            let before = earlier.insert(tid, Reading { cpu, times: Some(last) }).unwrap_or(Reading::NONE);
            waits.add(before.times(cpu, last), last, weight);
        }
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_was_not_read_at_the_start_has_waited_in_proportion() {
        let now = SchedulerTimes { turns: 8, waited: 400, ..SchedulerTimes::default() };
        let earlier =
            [Reading::NONE, Reading { cpu: 30, times: None }, Reading { cpu: 30, times: Some(now) }];
        assert_eq!(earlier.map(|it| it.times(120, now).waited), [0, 100, 400]);
    }
}
