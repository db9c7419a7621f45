//! A brief look at a running JVM: how busy it is, whether it grows, and which frameworks it has loaded.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use jprof_profile::options::Setting;
use jprof_profile::proc_stat::idle_ticks;
use jprof_profile::wire::{Probe, Record, Verb};
use rustix::process::Pid;
use rustix::thread::CpuSet;

use crate::interrupt;
use crate::session::{self, TICK};
use crate::target::{Jvm, Process};

/// The threads whose CPU time is read. They stand for the rest.
const MAX_THREADS_READ: usize = 1000;
/// A process within one part in this many of its greatest resident size is still at its peak.
const PEAK_PARTS: u64 = 100;

/// What the look has seen. CPU is in processors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Look {
    /// What it may use, by its affinity and its cgroups' quotas.
    pub cpu_allowed: f64,
    /// What it used.
    pub cpu_used: f64,
    /// What its threads waited for.
    pub cpu_waited: f64,
    /// What its processors had left for it.
    pub cpu_idle: f64,
    /// Its threads.
    pub threads: usize,
    /// Those that ran.
    pub active_threads: usize,
    /// Whether its memory grew, or is at its peak, as that of a process which grows too slowly for a look is.
    pub may_be_growing: bool,
    /// The known frameworks that it has loaded, as a list; `None` if there are none.
    pub frameworks: Option<String>,
    /// Whether hooking a class discards only the compiled code that depends on it.
    pub spares_compiled_code: bool,
}

impl Look {
    /// Loads the agent to ask it for the frameworks, and then watches `/proc` for this long, or until Ctrl-C.
    pub fn at(jvm: &Jvm, agent_dir: Option<&Path>, length: Duration) -> anyhow::Result<Look> {
        let mut look = Look::default();
        session::ask(jvm, agent_dir, Verb::Probe, vec![Setting::flag(Probe::FRAMEWORKS)], |record| {
            match record {
                Record::Probe(it) if it.event == Probe::FRAMEWORKS => {
                    look.frameworks = it.available.then_some(it.remark)
                }
                Record::Probe(it) if it.event == Probe::SPARES_COMPILED_CODE => {
                    look.spares_compiled_code = it.available
                }
                _ => {}
            }
            Ok(())
        })?;
        let process = &jvm.process;
        let processors = Pid::from_raw(process.pid as i32)
            .and_then(|pid| rustix::thread::sched_getaffinity(Some(pid)).ok());
        let tids: Vec<u32> = process.numeric_entries("task").collect();
        let some: Vec<u32> =
            tids.iter().copied().step_by(tids.len().div_ceil(MAX_THREADS_READ).max(1)).collect();

        let before = Reading::of(process, processors.as_ref(), &some);
        // Even after Ctrl-C, the two readings must lie apart.
        std::thread::sleep(TICK);
        while before.time.elapsed() < length && !interrupt::is_requested() && !process.has_exited() {
            std::thread::sleep(TICK);
        }
        let after = Reading::of(process, processors.as_ref(), &some);

        let ticks = (after.time - before.time).as_secs_f64() * rustix::param::clock_ticks_per_second() as f64;
        let has_run =
            |tid: &&u32| before.run_times.get(tid).is_none_or(|&it| after.run_times.get(tid) != Some(&it));
        let waited =
            |(tid, now): (&u32, &[u64; 2])| Some(now[1].saturating_sub(before.run_times.get(tid)?[1]));
        let waited = Duration::from_nanos(after.run_times.iter().filter_map(waited).sum());
        let stands_for = tids.len() as f64 / some.len().max(1) as f64;
        Ok(Look {
            cpu_waited: stands_for * waited.div_duration_f64(after.time - before.time),
            cpu_allowed: cpu_allowed(process, processors.as_ref()),
            cpu_used: after.cpu_ticks.saturating_sub(before.cpu_ticks) as f64 / ticks,
            cpu_idle: after.idle_ticks.saturating_sub(before.idle_ticks) as f64 / ticks,
            threads: tids.len(),
            active_threads: some.iter().filter(has_run).count() * tids.len() / some.len().max(1),
            may_be_growing: after.memory.may_be_growing_since(&before.memory),
            ..look
        })
    }
}

fn cpu_allowed(process: &Process, processors: Option<&CpuSet>) -> f64 {
    let own = || std::thread::available_parallelism().map_or(1, usize::from) as f64;
    let quotas = process.cpu_groups().into_iter().filter_map(|group| group.quota());
    quotas
        .map(|it| it.per_second().0 as f64 / 1e9)
        .fold(processors.map_or_else(own, |it| it.count().into()), f64::min)
}

/// The counters at one moment.
struct Reading {
    time: Instant,
    cpu_ticks: u64,
    idle_ticks: u64,
    /// Each thread's nanoseconds on a processor and waiting for one, where the kernel keeps them.
    run_times: HashMap<u32, [u64; 2]>,
    memory: Memory,
}

impl Reading {
    fn of(process: &Process, processors: Option<&CpuSet>, tids: &[u32]) -> Reading {
        let run_time = |&tid: &u32| {
            let text = process.read(&format!("task/{tid}/schedstat")).ok()?;
            let mut numbers = text.split_whitespace().map_while(|word| word.parse().ok());
            Some((tid, [numbers.next()?, numbers.next()?]))
        };
        let status = process.status().ok();
        let kilobytes =
            |name| status.as_ref().and_then(|it| it.numbers(name).first().copied()).unwrap_or(0).into();
        let is_allowed = |number| processors.is_none_or(|set| number < CpuSet::MAX_CPU && set.is_set(number));
        Reading {
            time: Instant::now(),
            cpu_ticks: process.cpu_ticks(),
            // Niced work is not idle time: it gives way only within its own group.
            idle_ticks: idle_ticks(&std::fs::read_to_string("/proc/stat").unwrap_or_default(), is_allowed).1,
            memory: Memory {
                resident: kilobytes("VmRSS"),
                peak: kilobytes("VmHWM"),
                data: kilobytes("VmData"),
            },
            run_times: tids.iter().filter_map(run_time).collect(),
        }
    }
}

/// A process's sizes, in kilobytes.
struct Memory {
    resident: u64,
    peak: u64,
    /// Its private mappings, which also grow by blocks that are never touched.
    data: u64,
}

impl Memory {
    fn may_be_growing_since(&self, before: &Memory) -> bool {
        self.resident > before.resident
            || self.data > before.data
            || self.resident >= self.peak - self.peak / PEAK_PARTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_steady_only_if_it_has_not_grown_and_has_been_larger() {
        let before = Memory { resident: 900, peak: 1000, data: 5000 };
        assert!(!Memory { ..before }.may_be_growing_since(&before));
        assert!(Memory { resident: 904, ..before }.may_be_growing_since(&before));
        assert!(Memory { data: 5004, ..before }.may_be_growing_since(&before));
        assert!(Memory { peak: 904, ..before }.may_be_growing_since(&before));
    }
}
