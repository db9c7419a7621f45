//! Starts the agent's threads, where that leaves the application room for its own.

use std::thread::JoinHandle;

use jprof_profile::output::block_write_signals;

use crate::{failure, headroom};

/// Enough for the JVM's guard and shadow zones and for the writers, none of which recurses deeply.
const STACK_BYTES: usize = 1 << 20;
/// A JVM goes on starting compiler and collector threads as it needs them, and one for each signal and shutdown hook.
const RESERVED_THREADS: u64 = 16;
/// glibc and HotSpot end the process if they cannot allocate what they keep for a new thread.
const RESERVED_BYTES: u64 = 4 << 20;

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
    };
    builder
        .spawn(run)
        .map_err(|error| format!("cannot start a thread in the JVM: {error}; raise its process limit"))
}
