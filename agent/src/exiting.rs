//! Which thread, if any, has begun the JVM's exit.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use jprof_sampler::clock::Tid;

/// The thread that came first, or 0.
static FIRST: AtomicU32 = AtomicU32::new(0);
static IS_ORDERLY: AtomicBool = AtomicBool::new(false);

/// Makes the calling thread the one that has begun it, or gives the thread that already has.
pub fn begin() -> Result<(), Tid> {
    FIRST.compare_exchange(0, Tid::current().0, Relaxed, Relaxed).map(drop).map_err(Tid)
}

/// Whether the JVM is exiting, so that nothing may wait any more.
pub fn is_under_way() -> bool {
    FIRST.load(Relaxed) != 0
}

/// Notes that the JVM itself has announced its exit.
pub fn set_orderly() {
    IS_ORDERLY.store(true, Relaxed);
}

/// Whether it has, and so still comes to safepoints.
pub fn is_orderly() -> bool {
    IS_ORDERLY.load(Relaxed)
}
