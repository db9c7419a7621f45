//! Remembers the HotSpot `Thread` of each sampled thread that is no `JavaThread`, such as a collector's.
//!
//! HotSpot publishes no list of these, and only a thread itself can ask for its own.

use core::sync::atomic::{AtomicU64, Ordering};

use jprof_walk::Address;

use crate::clock::Tid;

/// By the low bits of the thread's id. The threads of one collector have nearly consecutive ids.
static THREADS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

fn slot(tid: Tid) -> Option<&'static AtomicU64> {
    THREADS.get((tid.0 as usize).checked_rem(THREADS.len())?)
}

/// Notes the calling thread's `Thread`, which is null if HotSpot does not know the thread.
pub(crate) fn remember(tid: Tid, thread: Address) {
    // Neighbours share a cache line, so a slot is written only when it changes.
    if let Some(slot) =
        slot(tid).filter(|slot| thread != Address::NULL && slot.load(Ordering::Relaxed) != thread.0)
    {
        slot.store(thread.0, Ordering::Relaxed);
    }
}

/// The `Thread` that was noted last for this id or one that shares its slot. It may have been freed.
pub fn recall(tid: Tid) -> Option<Address> {
    slot(tid).map(|slot| Address(slot.load(Ordering::Relaxed))).filter(|&thread| thread != Address::NULL)
}
