//! Counts the threads that are using published data, so that its owner knows when it can be freed.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use crate::arch::CacheAligned;

const COUNTERS: usize = 256;

/// By the processor on which the thread entered. It leaves by the same counter, so none is ever negative.
static COUNTS: [CacheAligned<AtomicUsize>; COUNTERS] =
    [const { CacheAligned(AtomicUsize::new(0)) }; COUNTERS];

/// Proof that the calling thread is counted.
pub(crate) struct InFlight(&'static AtomicUsize);

impl InFlight {
    pub fn enter(processor: usize) -> Option<InFlight> {
        let count = &COUNTS.get(processor % COUNTERS)?.0;
        count.fetch_add(1, SeqCst);
        Some(InFlight(count))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Whether every thread that was in flight before this call has left.
pub(crate) fn is_quiet() -> bool {
    COUNTS.iter().all(|count| count.0.load(SeqCst) == 0)
}

/// A value that its owner lends to the threads in flight.
pub(crate) struct Published<T>(AtomicPtr<T>);

impl<T: Sync> Published<T> {
    pub const fn none() -> Self {
        Published(AtomicPtr::new(null_mut()))
    }

    /// # Safety
    /// `value` is null, or stays valid until it has been replaced and [`is_quiet`] has then been true.
    pub unsafe fn set(&self, value: *const T) {
        self.0.store(value.cast_mut(), SeqCst);
    }

    pub fn get<'a>(&self, _: &'a InFlight) -> Option<&'a T> {
        // SAFETY: the promise made to `set`; `is_quiet` is false for as long as the proof is borrowed.
        unsafe { self.0.load(SeqCst).as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn processors_are_counted_on_separate_cache_lines_and_each_of_them_is_waited_for() {
        let mut all: Vec<_> = (0..128).map(|processor| InFlight::enter(processor).unwrap()).collect();
        let line = |entered: &InFlight| entered.0.as_ptr().addr() / align_of::<CacheAligned<u8>>();
        assert_eq!(all.iter().map(line).collect::<HashSet<_>>().len(), 128);
        all.clear();
        for processor in [0, 127, COUNTERS - 1, 1000] {
            let _entered = InFlight::enter(processor);
            assert!(!is_quiet());
        }
        // Another test's handler may be in flight for a moment.
        while !is_quiet() {
            std::thread::yield_now();
        }
    }
}
