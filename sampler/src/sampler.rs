//! The state that handlers share during a recording, and how it is withdrawn from them.

use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

use super::capture::{Capture, Origin};
use super::fault::GUARDS;
use super::native_threads;
use super::perf_ring::KernelStack;
use super::ring::Rings;
use super::sample_header::{EventIndex, SampleHeader};

static ACTIVE: AtomicPtr<Sampler> = AtomicPtr::new(std::ptr::null_mut());
/// The threads that may have seen a pointer in `ACTIVE`.
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// Takes stacks into rings.
pub struct Sampler {
    /// Where samples go. A record is a stamp, counted kernel frames, and what [`Capture::walk`] writes.
    pub rings: Rings,
    /// How stacks are walked.
    pub capture: Capture,
    /// For each event, the samples that found no room.
    pub dropped: Box<[AtomicU64]>,
}

impl Sampler {
    /// Runs `work` with the active sampler, if there is one. Safe in a signal handler.
    pub fn with_active<T>(work: impl FnOnce(&Sampler) -> T) -> Option<T> {
        INSIDE.fetch_add(1, Ordering::SeqCst);
        // SAFETY: whoever withdraws the sampler frees it only after `is_quiet`.
        let result = unsafe { ACTIVE.load(Ordering::SeqCst).as_ref() }.map(work);
        INSIDE.fetch_sub(1, Ordering::SeqCst);
        result
    }

    /// Lets handlers use this sampler.
    ///
    /// # Safety
    /// It stays where it is until [`Sampler::withdraw`] has been followed by a true [`Sampler::is_quiet`].
    pub unsafe fn publish(&self) {
        ACTIVE.store(std::ptr::from_ref(self).cast_mut(), Ordering::SeqCst);
    }

    /// Makes every later signal do nothing.
    pub fn withdraw() {
        ACTIVE.store(std::ptr::null_mut(), Ordering::SeqCst);
    }

    /// Whether no thread is inside [`Sampler::with_active`].
    pub fn is_quiet() -> bool {
        INSIDE.load(Ordering::SeqCst) == 0
    }

    /// Takes the calling thread's stack, and says whether it found room. A sample that did not is counted.
    pub fn record(&self, mut stamp: SampleHeader, origin: Origin, kernel: KernelStack) -> bool {
        let can_read = !matches!(origin, Origin::Signal(context) if context.faults_are_blocked());
        let thread = if can_read { self.capture.java_threads.current() } else { None };
        if let Some(thread) = thread {
            stamp.java_thread = thread;
            stamp.entering_monitor = self.capture.java_threads.is_entering_monitor(thread);
        } else if can_read {
            native_threads::remember(stamp.tid, self.capture.java_threads.current_of_any_kind());
        }
        let fitted = self.rings.all().iter().zip(&GUARDS).find_map(|(ring, guard)| {
            ring.produce(|writer, workspace| {
                stamp.write(writer);
                kernel.write(writer);
                self.capture.walk(origin, thread, guard, workspace, writer);
            })
        });
        if fitted != Some(true) {
            self.count_dropped(stamp.event, 1);
        }
        fitted == Some(true)
    }

    /// Counts samples that were taken but lost.
    pub fn count_dropped(&self, event: EventIndex, count: u64) {
        if let Some(dropped) = self.dropped.get(usize::from(event.0)) {
            dropped.fetch_add(count, Ordering::Relaxed);
        }
    }
}
