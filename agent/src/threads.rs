//! Starts the agent's threads, where that leaves the application room for its own, and counts their CPU time.

use std::os::unix::thread::JoinHandleExt;
use std::sync::Mutex;
use std::thread::JoinHandle;

use jprof_profile::output::block_write_signals;
use jprof_sampler::clock::{self, Tid};

use crate::sync::lock;
use crate::{failure, headroom};

/// Enough for the JVM's guard and shadow zones and for the writers, none of which recurses deeply.
const STACK_BYTES: usize = 1 << 20;
/// A JVM goes on starting compiler and collector threads as it needs them, and one for each signal and shutdown hook.
const RESERVED_THREADS: u64 = 16;
/// glibc and HotSpot end the process if they cannot allocate what they keep for a new thread.
const RESERVED_BYTES: u64 = 4 << 20;

/// The agent's threads. No JNI call is made under the lock.
struct Own {
    live: Vec<Tid>,
    /// The nanoseconds of CPU of those that have ended.
    ended: u64,
}

static OWN: Mutex<Own> = Mutex::new(Own { live: Vec::new(), ended: 0 });

/// Whether a thread is one of the agent's, which are not sampled.
pub fn is_own(tid: Tid) -> bool {
    lock(&OWN).live.contains(&tid)
}

/// The agent's threads.
pub fn own() -> Vec<Tid> {
    lock(&OWN).live.clone()
}

/// The calling thread's id as the C library remembers it, which takes no system call.
pub fn current_tid() -> Tid {
    Tid::remembered()
}

/// The nanoseconds of CPU that the agent's threads have used.
pub fn cpu_time() -> u64 {
    let own = lock(&OWN);
    own.ended + own.live.iter().filter_map(|tid| tid.cpu_time()).sum::<u64>()
}

/// Runs `work` on a new thread that the JVM does not know, and that no safepoint stops.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, String> {
    if let Some(left) = headroom::threads_below(RESERVED_THREADS + 1) {
        return Err(format!(
            "cannot start a thread in the JVM: only {left} more are allowed, and {RESERVED_THREADS} are left to the \
             application; raise pids.max or `ulimit -u`"
        ));
    }
    if headroom::memory().is_some_and(|left| left < RESERVED_BYTES) {
        return Err(
            "cannot start a thread in the JVM: its process is at its limit of memory; raise that".into()
        );
    }
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    let run = || {
        block_write_signals();
        failure::catch(work);
        let mut own = lock(&OWN);
        own.live.retain(|&tid| tid != Tid::current());
        own.ended += clock::thread_cpu_time();
    };
    // The lock keeps the thread from ending, and from being taken for the application's, until it is listed.
    let mut own = lock(&OWN);
    let thread = builder
        .spawn(run)
        .map_err(|error| format!("cannot start a thread in the JVM: {error}; raise its process limit"))?;
    let mut cpu_clock = 0;
    // SAFETY: the thread has been neither joined nor detached, and the pointer is writable.
    if unsafe { libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut cpu_clock) } == 0 {
        own.live.push(Tid::of_cpu_clock(cpu_clock));
    }
    Ok(thread)
}
