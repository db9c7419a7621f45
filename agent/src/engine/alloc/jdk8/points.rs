//! Each thread's next sample point: a position among all the bytes that it allocates, inside TLABs and outside.
//!
//! Distances are exponential, so every byte has the same chance of being a point. A TLAB never extends beyond its
//! thread's point.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_sampler::random::Random;
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::buffers::{Buffers, Hidden};
use crate::engine::alloc::tlab::{Tlab, draw_distance};
use crate::sync::lock;

const SHARDS: usize = 61;

#[derive(Clone, Copy)]
struct Point {
    /// The thread's count of bytes there.
    position: u64,
    /// The mean that it was drawn for.
    mean: u64,
    /// The number of collections at that time. The next one takes the TLAB, and so ends all of this.
    collections: u32,
    hidden: Option<Hidden>,
}

/// No thread stops for a safepoint while it holds one.
#[repr(align(64))]
struct Shard(Mutex<(FxHashMap<Address, Point>, Random)>);

/// An allocation that has missed its TLAB.
#[derive(Default)]
pub struct Miss {
    /// The object's place, if it fits below the TLAB's real end.
    pub object: Option<u64>,
    /// If it holds a point, the mean that this was drawn for.
    pub sampled_at: Option<u64>,
}

/// The points, by `JavaThread`.
///
/// A function that takes a TLAB is only for a thread that is in the JVM, or for a safepoint: no collection can run then.
pub struct Points {
    /// The way to change TLABs.
    pub buffers: Buffers,
    /// The mean distance of the points that are drawn from now on.
    pub mean: AtomicU64,
    collections: &'static AtomicU32,
    shards: [Shard; SHARDS],
}

impl Points {
    /// `collections` is the heap's count of them.
    pub fn new(buffers: Buffers, collections: &'static AtomicU32) -> Points {
        let shard = |index| Shard(Mutex::new((FxHashMap::default(), Random::seeded(index as u64))));
        Points { buffers, mean: AtomicU64::new(0), collections, shards: std::array::from_fn(shard) }
    }

    fn shard_of(&self, thread: Address) -> &Mutex<(FxHashMap<Address, Point>, Random)> {
        &self.shards[thread.0 as usize % SHARDS].0
    }

    /// Lends a thread's point to `work`, with its TLAB at its real size. If there is none, or it lies
    /// below `spent`, a new one is drawn from `position` on.
    unsafe fn with_point<T>(
        &self,
        tlab: Tlab,
        position: u64,
        spent: u64,
        work: impl FnOnce(&mut Point) -> T,
    ) -> T {
        let (points, random) = &mut *lock(self.shard_of(tlab.thread));
        let (collections, mean) = (self.collections.load(Relaxed), self.mean.load(Relaxed));
        let mut draw =
            || Point { position: position + draw_distance(random, mean), mean, collections, hidden: None };
        let point = points.entry(tlab.thread).or_insert_with(&mut draw);
        if let Some(hidden) = point.hidden.take().filter(|_| point.collections == collections) {
            // SAFETY: it is this thread's, no collection has run since, and the caller promises that none can.
            unsafe { self.buffers.raise(tlab, hidden) };
        }
        if point.position < spent || point.collections != collections {
            *point = draw();
        }
        work(point)
    }

    /// Lowers the end of the thread's TLAB to its point, which is a new one if the last has been passed. `uncounted` are
    /// the bytes of an object that the JVM is about to add to the thread's count.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn place(&self, tlab: Tlab, uncounted: u64) {
        let position = tlab.allocated().wrapping_add(uncounted);
        // SAFETY: the caller's promise.
        unsafe {
            self.with_point(tlab, position, position, |point| {
                point.hidden = self.buffers.lower(tlab, point.position - position)
            })
        }
    }

    /// For a thread that has given up its TLAB: makes a new one of the part that was hidden, if there is any.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn reopen(&self, tlab: Tlab) {
        // SAFETY: the caller's promise.
        unsafe { self.with_point(tlab, tlab.allocated(), 0, |_| ()) }
    }

    /// Whether the thread's point is within so many bytes.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn is_within(&self, tlab: Tlab, bytes: u64) -> bool {
        let position = tlab.allocated();
        // SAFETY: the caller's promise.
        unsafe { self.with_point(tlab, position, 0, |point| point.position < position + bytes) }
    }

    /// Decides on an object that the JVM was about to allocate outside the TLAB. [`Points::place`] must follow.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn miss(&self, tlab: Tlab, bytes: u64) -> Miss {
        let position = tlab.allocated();
        let decide = |point: &mut Point| {
            let object = (bytes <= tlab.free()).then(|| {
                let top = tlab.top.load(Relaxed);
                tlab.top.store(top + bytes, Relaxed);
                // The JVM will count the object as one outside the TLAB too.
                tlab.retired.store(tlab.retired.load(Relaxed).wrapping_sub(bytes), Relaxed);
                top
            });
            Miss { object, sampled_at: (point.position < position + bytes).then_some(point.mean) }
        };
        // SAFETY: the caller's promise.
        unsafe { self.with_point(tlab, position, 0, decide) }
    }

    /// Forgets a thread that is ending, since another may get its address.
    pub fn forget(&self, thread: Address) {
        lock(self.shard_of(thread)).0.remove(&thread);
    }

    /// Forgets all, and frees the memory. What is hidden stays so.
    pub fn clear(&self) {
        self.shards.iter().for_each(|shard| lock(&shard.0).0 = FxHashMap::default());
    }
}
