//! Keeps a failed write from raising a signal in a process whose handlers are not jprof's.

use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};

/// The kernel sends these to the thread that writes to a closed pipe, or past `ulimit -f`.
const OF_WRITES: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGXFSZ];

/// Does `work`, in which such a write only fails.
pub fn without_write_signals<T>(work: impl FnOnce() -> T) -> T {
    let Ok(before) = SigSet::from_iter(OF_WRITES).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
        return work();
    };
    let result = work();
    for signal in OF_WRITES {
        // A signal is pending on a thread at most once, so this takes exactly what `work` may have raised.
        let _ = raise(signal).and_then(|()| SigSet::from(signal).wait());
    }
    let _ = before.thread_set_mask();
    result
}
