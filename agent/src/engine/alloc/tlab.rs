//! A thread's allocation buffer (TLAB) and its count of bytes, in its `JavaThread`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jprof_sampler::fault::SafeMemory;
use jprof_sampler::random::Random;
use jprof_walk::{Address, Memory};

use crate::jvm::{Jvm, layout};

/// No TLAB is larger than an `int[]` can be.
pub const LARGEST_TLAB: u64 = 1 << 34;

/// The bytes up to the next sample point, if each byte has the same chance of being one.
pub fn draw_distance(random: &mut Random, mean: u64) -> u64 {
    const STEPS: u64 = 1 << f64::MANTISSA_DIGITS;
    (-libm::log((random.below(STEPS) + 1) as f64 / STEPS as f64) * mean as f64) as u64
}

/// The offset in `JavaThread` of a field of its TLAB.
pub fn field(jvm: &Jvm, name: &'static str) -> Option<u64> {
    let inside = layout::tables(jvm).ok()?.offset("ThreadLocalAllocBuffer", name).ok()?;
    Some(layout::thread_field(jvm, "_tlab")? + inside)
}

/// Offsets in `JavaThread`.
#[derive(Clone, Copy)]
pub struct TlabLayout {
    /// That of `_allocated_bytes`.
    pub retired: u64,
    start: u64,
    top: u64,
    /// That of `_end`.
    pub end: u64,
}

impl TlabLayout {
    /// `None` if HotSpot's tables lack a field.
    pub fn find(jvm: &Jvm) -> Option<TlabLayout> {
        Some(TlabLayout {
            retired: layout::thread_field(jvm, "_allocated_bytes")?,
            start: field(jvm, "_start")?,
            top: field(jvm, "_top")?,
            end: field(jvm, "_end")?,
        })
    }

    /// All that any thread has allocated. It may be replacing its TLAB, so a reading counts only if it repeats.
    pub fn allocated_by(self, thread: Address) -> Option<u64> {
        const TRIES: usize = 4;
        let memory = SafeMemory::get()?;
        let at = |offset| memory.u64(thread.plus(offset));
        (0..TRIES).find_map(|_| {
            let (retired, start) = (at(self.retired)?, at(self.start)?);
            let used = at(self.top)?.checked_sub(start).filter(|&used| used < LARGEST_TLAB)?;
            ((at(self.retired)?, at(self.start)?) == (retired, start)).then(|| retired.wrapping_add(used))
        })
    }

    /// The TLAB of a thread that is not using it.
    ///
    /// # Safety
    /// While the result is in use, the `JavaThread` is the caller's own, or the JVM is at a safepoint.
    pub unsafe fn of<'a>(self, thread: Address) -> Tlab<'a> {
        // SAFETY: each is an aligned word of a thread that cannot end meanwhile.
        let word = |offset| unsafe { AtomicU64::from_ptr(thread.plus(offset).0 as *mut u64) };
        let [retired, start, top, end] = [self.retired, self.start, self.top, self.end].map(word);
        Tlab { thread, retired, start, top, end }
    }
}

/// A thread takes an object from `top` on if it fits below `end`, and else calls the JVM. With no buffer, all are 0.
#[derive(Clone, Copy)]
pub struct Tlab<'a> {
    /// Its `JavaThread`.
    pub thread: Address,
    /// The thread's bytes outside this buffer.
    pub retired: &'a AtomicU64,
    /// Its first object.
    pub start: &'a AtomicU64,
    /// Its next object.
    pub top: &'a AtomicU64,
    /// Were this ever below `top`, the JVM would take the free space for endless.
    pub end: &'a AtomicU64,
}

impl<'a> Tlab<'a> {
    /// Whether the thread has no buffer.
    pub fn is_absent(&self) -> bool {
        self.end.load(Relaxed) == 0
    }

    /// The bytes below the end.
    pub fn free(&self) -> u64 {
        self.end.load(Relaxed).saturating_sub(self.top.load(Relaxed))
    }

    /// All that the thread has allocated.
    pub fn allocated(&self) -> u64 {
        self.retired.load(Relaxed).wrapping_add(self.top.load(Relaxed).wrapping_sub(self.start.load(Relaxed)))
    }

    /// Another word of the thread.
    ///
    /// # Safety
    /// The offset is aligned, and within `JavaThread`.
    pub unsafe fn word(&self, offset: u64) -> &'a AtomicU64 {
        // SAFETY: the caller's promise, and that of `TlabLayout::of`.
        unsafe { AtomicU64::from_ptr(self.thread.plus(offset).0 as *mut u64) }
    }
}
