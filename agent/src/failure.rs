//! Contains the agent's own failures. A panic or a refused allocation ends the recording, and the application runs on.

use std::panic::{AssertUnwindSafe, PanicHookInfo};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::console::complain;

/// The first [`Failure`] since [`clear`], or 0.
static FAILURE: AtomicU8 = AtomicU8::new(0);

/// What ends a recording, on whichever thread it happens.
#[derive(Clone, Copy)]
pub enum Failure {
    /// The system refused memory.
    Allocation = 1,
    /// The agent has a bug.
    Panic = 2,
}

impl Failure {
    /// Has the control thread end the recording at its next turn. This neither allocates nor locks.
    pub fn report(self) {
        let _ = FAILURE.compare_exchange(0, self as u8, Relaxed, Relaxed);
    }
}

/// Why the recording cannot go on, if it cannot.
pub fn check() -> Result<(), &'static str> {
    match FAILURE.load(Relaxed) {
        0 => Ok(()),
        failure if failure == Failure::Allocation as u8 => {
            Err("the JVM's process was refused memory; raise its limit, or lower --memlimit")
        }
        _ => Err("jprof had an internal error, which is on the JVM's standard error; please report it"),
    }
}

/// Lets a new recording begin.
pub fn clear() {
    FAILURE.store(0, Relaxed);
}

/// Runs `work`; `None` if it panics. Every way from the JVM into the agent, and every thread, begins here.
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    // Whatever a panic leaves half changed belongs to a recording that now ends.
    std::panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Does a recording's work on an application's thread, unless the recording has failed.
pub fn observe(work: impl FnOnce()) {
    if check().is_ok() {
        catch(work);
    }
}

/// The panic hook.
pub fn on_panic(panic: &PanicHookInfo) {
    Failure::Panic.report();
    complain(&format!("profiling has stopped on an internal error; please report it: {panic}"));
}

/// Stands in for the agent's calls of `abort`, which std makes where a panic cannot unwind. One thread is given up.
#[cfg(not(test))]
pub extern "C" fn abort() -> ! {
    Failure::Panic.report();
    loop {
        // SAFETY: takes no argument.
        unsafe { libc::pause() };
    }
}
