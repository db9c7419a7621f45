//! The functions that stand in the heap's vtable while a recording runs, and all that they share.
//!
//! They run on an application's thread that is in the JVM. So they may not call JNI or JVMTI, and no collection can run
//! except inside the original function. They stay callable for ever, and then only call that.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use jprof_sampler::capture::Origin;
use jprof_sampler::clock;
use jprof_sampler::perf_ring::KernelStack;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::sampler::Sampler;

use super::new_objects::NewObjects;
use super::points::{Miss, Points};
use super::vtable::{Allocators, Slot};
use crate::engine::alloc::throttle::Spent;
use crate::engine::alloc::tlab::Tlab;
use crate::engine::alloc::weight::inverse_probability_weight;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::jvm::java_thread::JavaThreads;
use crate::{dispositions, failure, threads};

/// In place of an event's index.
pub const NO_EVENT: u16 = u16::MAX;
const WORD: u64 = 8;

type NewTlab = unsafe extern "C" fn(heap: usize, words: u64) -> u64;
type OutsideTlab = unsafe extern "C" fn(heap: usize, words: u64, limit_was_exceeded: *mut bool) -> u64;

/// What the hooks share.
pub struct Hooks {
    /// The way to the calling thread.
    pub java_threads: JavaThreads,
    /// The original functions.
    pub allocators: Allocators,
    /// Where threads are sampled next.
    pub points: Points,
    /// The sampled objects.
    pub objects: NewObjects,
    /// The event, while a recording wants it.
    pub event: AtomicU16,
    /// What the points are thinned to.
    pub interval: AtomicU64,
    /// Thins them.
    pub sampler: SystematicSampler,
    /// What samples have cost.
    pub spent: Spent,
    /// The samples that could not be begun.
    pub dropped: AtomicU64,
}

/// Set before a hook is first installed.
pub static HOOKS: OnceLock<Hooks> = OnceLock::new();

impl Hooks {
    /// Each slot with its hook.
    pub fn functions(&self) -> [(Slot, u64); 2] {
        let Allocators { new_tlab: refill, outside_tlab: outside } = self.allocators;
        [
            (outside, outside_tlab as OutsideTlab as usize as u64),
            (refill, new_tlab as NewTlab as usize as u64),
        ]
    }

    /// The calling thread's TLAB, while a recording runs.
    fn own_tlab(&self) -> Option<Tlab<'_>> {
        let is_wanted = self.event.load(Relaxed) != NO_EVENT && failure::check().is_ok();
        let thread = is_wanted.then(|| self.java_threads.current())??;
        // SAFETY: the thread is the caller's own.
        Some(unsafe { self.points.buffers.layout.of(thread) })
    }

    /// Takes the calling thread's stack, unless the sample is thinned out.
    ///
    /// # Safety
    /// The thread has just been given the object's memory.
    unsafe fn sample(&self, object: u64, bytes: u64, mean: u64) {
        let weight = inverse_probability_weight(bytes, mean);
        let Some(weight) = self.sampler.pass(weight, self.interval.load(Relaxed)) else { return };
        let time = clock::now();
        // SAFETY: the caller's promise.
        let tag = (!dispositions::faults_are_blocked()).then(|| unsafe { self.objects.add(object, bytes) });
        let Some(tag) = tag.flatten() else {
            self.dropped.fetch_add(1, Relaxed);
            return;
        };
        let header =
            SampleHeader { tid: threads::current_tid(), time, weight, tag, ..SampleHeader::default() };
        // The event is read once the sampler is held, so that it cannot be an earlier recording's.
        let record = |sampler: &Sampler| {
            u8::try_from(self.event.load(SeqCst)).is_ok_and(|event| {
                let header = SampleHeader { event: EventIndex(event), ..header };
                sampler.record(header, Origin::LastJavaFrame, KernelStack::default())
            })
        };
        if Sampler::with_active(record) != Some(true) {
            self.objects.take(tag);
        }
        self.spent.add(clock::now() - time);
    }
}

/// `CollectedHeap::allocate_new_tlab`. The JVM would make the whole of the result a TLAB. So if the thread's point lies
/// in it, the hook installs it and gives null, and the JVM turns to [`outside_tlab`] for the object.
unsafe extern "C" fn new_tlab(heap: usize, words: u64) -> u64 {
    let Some(hooks @ Hooks { points, .. }) = HOOKS.get() else { return 0 };
    // SAFETY: this is the call that the JVM was making.
    let original = || unsafe {
        std::mem::transmute::<usize, NewTlab>(hooks.allocators.new_tlab.original as usize)(heap, words)
    };
    let Some(tlab) = hooks.own_tlab().filter(Tlab::is_absent) else { return original() };
    // SAFETY: the thread is in the JVM.
    failure::catch(|| unsafe { points.reopen(tlab) });
    if !tlab.is_absent() {
        return 0;
    }
    let (buffer, bytes) = (original(), words * WORD);
    // SAFETY: the thread is in the JVM.
    if buffer == 0 || failure::catch(|| unsafe { points.is_within(tlab, bytes) }) != Some(true) {
        return buffer;
    }
    // SAFETY: the thread has no buffer, and the heap has just given it this one.
    unsafe { points.buffers.install(tlab, buffer, bytes) };
    0
}

/// `CollectedHeap::mem_allocate`, which the JVM calls for an object that does not fit below the TLAB's end.
unsafe extern "C" fn outside_tlab(heap: usize, words: u64, limit_was_exceeded: *mut bool) -> u64 {
    let Some(hooks @ Hooks { points, .. }) = HOOKS.get() else { return 0 };
    // SAFETY: this is the call that the JVM was making.
    let original = || unsafe {
        std::mem::transmute::<usize, OutsideTlab>(hooks.allocators.outside_tlab.original as usize)(
            heap,
            words,
            limit_was_exceeded,
        )
    };
    let (Some(tlab), bytes) = (hooks.own_tlab(), words * WORD) else { return original() };
    // SAFETY: the thread is in the JVM.
    let Miss { object, sampled_at } =
        failure::catch(|| unsafe { points.miss(tlab, bytes) }).unwrap_or_default();
    let object = object.unwrap_or_else(original);
    // SAFETY: the thread is in the JVM, and the object's memory is new.
    failure::observe(|| unsafe {
        points.place(tlab, if object == 0 { 0 } else { bytes });
        if let Some(mean) = sampled_at.filter(|_| object != 0) {
            hooks.sample(object, bytes, mean);
        }
    });
    object
}
