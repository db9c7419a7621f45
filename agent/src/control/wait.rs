//! Waits for one of the agent's threads only while that thread is at work.

use std::time::{Duration, Instant};

use jprof_profile::symbols::is_reading_kernel_names;
use jprof_sampler::clock::Tid;

use crate::procfs;

/// A thread that only polls is not at work: it runs for less than one part in this many.
const POLLING_PARTS: u32 = 50;
/// The pause between two checks.
pub const POLL: Duration = Duration::from_micros(500);
const POLLS_PER_LOOK: u32 = 100;

/// How long one of the agent's threads is waited for.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// Even while it works.
    pub in_all: Duration,
    /// While it sleeps, for something that may never come: a safepoint, memory, a pipe.
    pub asleep: Duration,
}

/// Waits for one of the agent's threads, and says whether `is_over` came true.
pub fn wait_while_working(
    thread: impl Fn() -> Tid,
    timeouts: Timeouts,
    mut is_over: impl FnMut() -> bool,
) -> bool {
    let (began, cpu_time) = (Instant::now(), || Duration::from_nanos(thread().cpu_time().unwrap_or(0)));
    let mut last_work = (began, cpu_time());
    loop {
        for _ in 0..POLLS_PER_LOOK {
            if is_over() {
                return true;
            }
            std::thread::sleep(POLL);
        }
        // A thread that waits for a processor or a disk is not asleep.
        let is_asleep = procfs::signal_state(thread()).is_some_and(|state| state.is_asleep);
        let is_awake = !is_asleep || is_reading_kernel_names();
        if is_awake || cpu_time() > last_work.1 + timeouts.asleep / POLLING_PARTS {
            last_work = (Instant::now(), cpu_time());
        }
        if last_work.0.elapsed() > timeouts.asleep || began.elapsed() > timeouts.in_all {
            return is_over();
        }
    }
}
