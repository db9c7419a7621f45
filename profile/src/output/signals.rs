//! Keeps a failed write from raising a signal in a process whose handlers are not jprof's.

use nix::sys::signal::{SigSet, Signal};

/// Has a write of the calling thread's to a closed pipe, or past `ulimit -f`, only fail from now on.
///
/// The kernel sends these signals to the thread that writes, so they stay pending there, and end with it.
pub fn block_write_signals() {
    let _ = SigSet::from_iter([Signal::SIGPIPE, Signal::SIGXFSZ]).thread_block();
}
