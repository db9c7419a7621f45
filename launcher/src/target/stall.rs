//! Why a JVM does not answer, as far as that can be seen from outside.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use procfs_core::process::Stat;

use super::{Jvm, Process};

/// How long the threads are watched, to see which of them run.
const OBSERVATION_TIME: Duration = Duration::from_millis(200);
/// How the names of HotSpot's threads begin that work while the application is paused.
const PAUSE_THREADS: [&str; 3] = ["VM Thread", "GC Thread", "ParGC Thread"];

/// What a JVM that does not answer was seen to be doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    /// A signal or a debugger has stopped it.
    Stopped,
    /// Its cgroup is frozen.
    Frozen,
    /// It has as many descriptors as this limit allows.
    NoDescriptors(u64),
    /// Its cgroup has as many tasks as this limit allows.
    NoThreads(u64),
    /// Its old generation is all but full.
    FullHeap,
    /// Of its threads, this one of the collector's or the VM's works the most.
    Paused(String),
    /// This thread stays in a sleep that no signal ends.
    InKernel(String),
    /// This thread works the most.
    Busy(String),
    /// None of its threads runs.
    Idle,
}

impl Stall {
    /// Looks at the process for a moment.
    pub fn of(process: &Process) -> Stall {
        if process.status().is_ok_and(|status| status.is_stopped()) {
            return Stall::Stopped;
        } else if process.is_frozen() {
            return Stall::Frozen;
        }
        let activity = watch_threads(process);
        if Jvm::inspect_again(process).is_some_and(|jvm| jvm.has_full_heap()) {
            return Stall::FullHeap;
        } else if matches!(activity, Stall::Paused(_)) {
            return activity;
        }
        let used = process.numeric_entries("fd").count() as u64;
        (process.descriptor_limit().filter(|&limit| used >= limit).map(Stall::NoDescriptors))
            .or_else(|| process.reached_task_limit().map(Stall::NoThreads))
            .unwrap_or(activity)
    }

    /// Whether the JVM has had to drop a request, where otherwise it will still get to it.
    pub fn is_shortage(&self) -> bool {
        matches!(self, Stall::NoDescriptors(_) | Stall::NoThreads(_))
    }
}

/// The cause, and the next step.
impl fmt::Display for Stall {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match self {
            Stall::Stopped => "it is stopped; resume it with `kill -CONT`, or detach its debugger".to_owned(),
            Stall::Frozen => "its cgroup is frozen; resume it, as with `docker unpause`".to_owned(),
            Stall::NoDescriptors(limit) => {
                format!(
                    "all of its {limit} file descriptors are in use; raise the limit with `prlimit --nofile`"
                )
            }
            Stall::NoThreads(limit) => {
                format!("its cgroup has reached pids.max of {limit}; raise that limit")
            }
            Stall::FullHeap => {
                "its Java heap is full; try again when there is room, or raise -Xmx".to_owned()
            }
            Stall::Paused(name) => {
                format!("it is in a pause, and its busiest thread is '{name}'; try again when that is over")
            }
            Stall::InKernel(name) => {
                format!("its thread '{name}' is in uninterruptible sleep; check its disks and network mounts")
            }
            Stall::Busy(name) => format!("it runs, and its busiest thread is '{name}'; try again"),
            Stall::Idle => {
                format!("none of its threads ran in {OBSERVATION_TIME:?}; a native debugger shows what they wait for")
            }
        })
    }
}

struct Thread {
    name: String,
    ticks: u64,
    is_in_kernel: bool,
}

fn threads(process: &Process) -> HashMap<u32, Thread> {
    let read = |tid| {
        let Stat { comm, utime, stime, state, .. } = process.parse(&format!("task/{tid}/stat"))?;
        Some((tid, Thread { name: comm, ticks: utime + stime, is_in_kernel: state == 'D' }))
    };
    process.numeric_entries("task").filter_map(read).collect()
}

fn watch_threads(process: &Process) -> Stall {
    let before = threads(process);
    std::thread::sleep(OBSERVATION_TIME);
    let after = threads(process);
    let pairs = || after.iter().filter_map(|(tid, now)| Some((before.get(tid)?, now)));
    let busiest =
        pairs().filter(|(then, now)| now.ticks > then.ticks).max_by_key(|(then, now)| now.ticks - then.ticks);
    let stuck = pairs().find(|(then, now)| then.is_in_kernel && now.is_in_kernel && then.ticks == now.ticks);
    match (busiest, stuck) {
        (Some((_, thread)), _) if PAUSE_THREADS.iter().any(|start| thread.name.starts_with(start)) => {
            Stall::Paused(thread.name.clone())
        }
        (_, Some((_, thread))) => Stall::InKernel(thread.name.clone()),
        (Some((_, thread)), None) => Stall::Busy(thread.name.clone()),
        (None, None) => Stall::Idle,
    }
}
