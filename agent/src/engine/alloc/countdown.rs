//! Gives a thread a new distance to its next sample in the JVM's sampler, from JDK 11.
//!
//! The JVM sets a sample point by lowering a TLAB's `_end`, and keeps the real end in `_allocation_end`. It does so only
//! at a refill or a sample, so a thread older than the recording would first use up its TLAB and an old countdown.
//! HotSpot's tables do not have the sampler's fields, so they are tried on the agent's own thread first.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jprof_sampler::random::Random;
use jprof_walk::Address;

use super::tlab::{self, LARGEST_TLAB, Tlab, TlabLayout, draw_distance};
use crate::jvm::thread_list::ThreadList;
use crate::jvm::{Jni, Jvm, at_safepoint, layout};

const WORD: u64 = 8;
/// The words of `ThreadHeapSampler` from JDK 25. Before, only the first is in use.
const SAMPLER_WORDS: u64 = 4;
/// The JVM's longest distance is under 20 times its longest interval.
const LONGEST_DISTANCE: u64 = 1 << 36;

/// How the JVM counts the bytes up to a sample.
#[derive(Clone, Copy)]
enum Counting {
    /// Before JDK 25, down. At its next call, the thread is taken to have allocated the bytes in the TLAB's
    /// `_bytes_since_last_sample_point`, which has this offset.
    Down { assumed: u64 },
    /// From JDK 25, up to a threshold, and even while nothing is sampled.
    Up,
}

/// Where every thread has its countdown.
#[derive(Clone, Copy)]
pub struct Countdowns {
    layout: TlabLayout,
    threads: ThreadList,
    counting: Counting,
}

impl Countdowns {
    /// Finds the fields, and tries them on the calling thread, `own`. The JVM's sampler is on, and `samples` counts those
    /// of this thread. `None` if the JVM does not behave as expected.
    pub fn validate(jvm: &Jvm, jni: Jni, own: Address, samples: &AtomicU64) -> Option<Countdowns> {
        /// A refill or a collection may spoil a trial.
        const TRIALS: usize = 5;
        let (layout, threads) = (TlabLayout::find(jvm)?, ThreadList::find(jvm)?);
        let waste_limit = tlab::field(jvm, "_refill_waste_limit")?;
        let has_assumed = tlab::field(jvm, "_number_of_refills") == Some(waste_limit + 3 * WORD);
        let counting =
            if has_assumed { Counting::Down { assumed: waste_limit + 2 * WORD } } else { Counting::Up };
        let has_real_end = tlab::field(jvm, "_desired_size")? == layout.end + 2 * WORD;
        let has_sampler =
            layout.retired + (1 + SAMPLER_WORDS) * WORD <= layout::tables(jvm).ok()?.size("Thread").ok()?;
        let found = (has_real_end && has_sampler).then_some(Countdowns { layout, threads, counting })?;
        // SAFETY: the thread is the caller's own.
        let own = unsafe { layout.of(own) };
        (0..TRIALS).any(|_| found.passes_trial(jni, own, samples)).then_some(found)
    }

    /// A word of the `ThreadHeapSampler`, which follows the thread's count of bytes.
    fn sampler<'a>(&self, tlab: Tlab<'a>, index: u64) -> &'a AtomicU64 {
        // SAFETY: `validate` has seen that `Thread` has room for these words.
        unsafe { tlab.word(self.layout.retired + (1 + index % SAMPLER_WORDS) * WORD) }
    }

    fn assumed<'a>(&self, tlab: Tlab<'a>) -> Option<&'a AtomicU64> {
        let Counting::Down { assumed } = self.counting else { return None };
        // SAFETY: it lies between two fields of the TLAB.
        Some(unsafe { tlab.word(assumed) })
    }

    /// What the JVM's sampler has counted towards its threshold.
    fn counted(&self, tlab: Tlab) -> Option<u64> {
        let Counting::Up = self.counting else { return Some(0) };
        let [top_at_sample, in_earlier_tlabs, outside] =
            [1, 2, 3].map(|index| self.sampler(tlab, index).load(Relaxed));
        let in_this =
            tlab.top.load(Relaxed).checked_sub(top_at_sample).filter(|&bytes| bytes < LARGEST_TLAB)?;
        in_this.checked_add(in_earlier_tlabs)?.checked_add(outside)
    }

    /// Has the JVM sample the object that holds the byte at this distance.
    fn place(&self, tlab: Tlab, distance: u64) {
        let Some(threshold) = self.counted(tlab).and_then(|counted| counted.checked_add(distance)) else {
            return;
        };
        self.sampler(tlab, 0).store(threshold, Relaxed);
        let (end, top) = (tlab.end.load(Relaxed), tlab.top.load(Relaxed));
        let free = end.checked_sub(top).filter(|&free| top != 0 && free < LARGEST_TLAB);
        // The thread cannot move `top`, or get another buffer. But a collector may retire or remap this one at any time,
        // so the end changes only if it has stayed as it was.
        let below_end = free
            .map(|free| free.min(distance / WORD * WORD))
            .filter(|bytes| tlab.end.compare_exchange(end, top + bytes, Relaxed, Relaxed).is_ok());
        self.assumed(tlab).inspect(|assumed| assumed.store(below_end.unwrap_or(0), Relaxed));
    }

    /// Whether the fields have values that they could have.
    fn is_plausible(&self, tlab: Tlab) -> bool {
        // SAFETY: it lies between two fields of the TLAB.
        let real_end = unsafe { tlab.word(self.layout.end + WORD) }.load(Relaxed);
        !tlab.is_absent()
            && real_end.checked_sub(tlab.end.load(Relaxed)).is_some_and(|hidden| hidden < LARGEST_TLAB)
            && self.counted(tlab).is_some_and(|counted| counted <= tlab.allocated())
            && self.sampler(tlab, 0).load(Relaxed) < LONGEST_DISTANCE + tlab.allocated()
            && self.assumed(tlab).is_none_or(|assumed| assumed.load(Relaxed) < LONGEST_DISTANCE)
    }

    /// Whether the JVM samples exactly the object at a point that was placed, and goes on in the same buffer.
    fn passes_trial(&self, jni: Jni, own: Tlab, samples: &AtomicU64) -> bool {
        const DISTANCE: u64 = 296;
        const BYTES: u16 = 48;
        if !jni.allocate_garbage(BYTES) || !self.is_plausible(own) {
            return false;
        }
        let words = [Some(self.sampler(own, 0)), self.assumed(own)];
        let before = words.map(|word| word.map(|word| word.load(Relaxed)));
        let (point, start, sampled) =
            (own.allocated() + DISTANCE, own.start.load(Relaxed), samples.load(Relaxed));
        self.place(own, DISTANCE);
        let mut is_early = false;
        for _ in 0..=DISTANCE / u64::from(BYTES) {
            if own.allocated() <= point {
                is_early |= samples.load(Relaxed) != sampled || !jni.allocate_garbage(BYTES);
            }
        }
        let passed = !is_early && samples.load(Relaxed) == sampled + 1 && own.start.load(Relaxed) == start;
        for (word, before) in
            words.into_iter().flatten().zip(before.into_iter().flatten()).filter(|_| !passed)
        {
            word.store(before, Relaxed);
        }
        passed
    }

    /// Gives every thread a new distance with this mean, in one safepoint, which ends with `then`. It says whether it did.
    pub fn restart_all(&self, jvm: &Jvm, jni: Jni, mean: u64, then: impl FnOnce() + Send) -> bool {
        let restart = || {
            let mut random = Random::seeded(mean);
            // SAFETY: this runs at a safepoint.
            let place =
                |thread| self.place(unsafe { self.layout.of(thread) }, draw_distance(&mut random, mean));
            self.threads.for_each(place);
            then();
        };
        at_safepoint::run(jvm, jni, restart).is_some()
    }

    /// Draws the distance again that the JVM has just drawn, and has yet to put in the TLAB.
    ///
    /// # Safety
    /// The `JavaThread` is the caller's own, in the callback of a sample.
    pub unsafe fn redraw(&self, own: Address, mean: u64) {
        // SAFETY: the caller's promise.
        let tlab = unsafe { self.layout.of(own) };
        self.sampler(tlab, 0).store(draw_distance(&mut Random::seeded(own.0), mean), Relaxed);
    }

    /// Whether the JVM takes what a collection has left unused of a TLAB for allocated, up to its sample point. A thread
    /// that allocates little would then be sampled after each collection.
    pub fn miscounts_at_collections(&self) -> bool {
        matches!(self.counting, Counting::Down { .. })
    }

    /// Gives a new distance to each thread that a collection has just taken the TLAB from.
    ///
    /// # Safety
    /// The JVM is at a safepoint.
    pub unsafe fn restart_collected(&self, mean: u64) {
        let mut random = Random::seeded(mean);
        self.threads.for_each(|thread| {
            // SAFETY: the caller's promise.
            let tlab = unsafe { self.layout.of(thread) };
            if tlab.is_absent() && self.assumed(tlab).is_some_and(|assumed| assumed.load(Relaxed) > 0) {
                self.place(tlab, draw_distance(&mut random, mean));
            }
        });
    }
}
