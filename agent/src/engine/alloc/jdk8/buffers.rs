//! Lowers and raises the end of a TLAB on JDK 8, and keeps the heap walkable at every safepoint.
//!
//! The JVM takes the lowered end for the real one. So the rest of the buffer is hidden in a dead `int[]`, like the filler
//! that the JVM itself puts in a buffer that it gives up. If the end is never raised again, that space is only wasted
//! until the next collection.
//!
//! ```text
//! start      top      lowered end                           real end
//!   | objects | free       | reserve | int[] ...................|........|
//! ```
//!
//! Every function here needs a thread that is in the JVM or a safepoint, so that no collection can run meanwhile.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_walk::{Address, Memory};

use crate::engine::alloc::tlab::{self, Tlab, TlabLayout};
use crate::jvm::headers::Headers;
use crate::jvm::{Jvm, flags, layout};

/// The mark word of a new array.
const UNLOCKED: u64 = 1;

/// The part of a TLAB beyond its lowered end. It is the thread's own until the next collection.
#[derive(Clone, Copy)]
pub struct Hidden {
    lowered_end: u64,
    real_end: u64,
    waste_limit: u64,
}

/// How this JVM lays out its TLABs and their fillers.
#[derive(Clone, Copy)]
pub struct Buffers {
    /// The main fields.
    pub layout: TlabLayout,
    desired_size: u64,
    waste_limit: u64,
    refills: u64,
    waste_fraction: u64,
    /// The bytes that objects are aligned to.
    alignment: u64,
    /// The bytes before an array's first element: 16 with compressed class pointers, and else 24.
    header: u64,
    /// The bytes of a buffer beyond its end, which leave room for a filler.
    reserve: u64,
    /// What the header of an `int[]` has for its class.
    filler_class: u64,
}

impl Buffers {
    /// Copies the layout from the last object in a TLAB, an `int[]` with so many bytes of elements. `None` if that is not
    /// exactly what this module would have written.
    pub fn learn(
        jvm: &Jvm,
        headers: &Headers,
        layout: TlabLayout,
        tlab: Tlab,
        bytes: u64,
    ) -> Option<Buffers> {
        let tables = layout::tables(jvm).ok()?;
        let alignment = flags::size(jvm, "ObjectAlignmentInBytes").filter(|bytes| bytes.is_power_of_two())?;
        let header: u64 = if tables.is_on("UseCompressedClassPointers") { 16 } else { 24 };
        let array =
            Address(tlab.top.load(Relaxed).checked_sub((header + bytes).next_multiple_of(alignment))?);
        let class = headers.class_at(array).filter(|&class| headers.name(class).as_deref() == Some("[I"))?;
        let prefetched = tables.int("Abstract_VM_Version", "_reserve_for_allocation_prefetch").ok()? as u64;
        let buffers = Buffers {
            layout,
            desired_size: tlab::field(jvm, "_desired_size")?,
            waste_limit: tlab::field(jvm, "_refill_waste_limit")?,
            refills: tlab::field(jvm, "_number_of_refills")?,
            waste_fraction: flags::size(jvm, "TLABRefillWasteFraction")?.max(1),
            alignment,
            header,
            reserve: header.max(8 * prefetched).next_multiple_of(alignment),
            filler_class: class.0,
        };
        let expected = buffers.filler_header(header + bytes);
        let memory = layout::memory().ok()?;
        let mut parts = (0..).step_by(4).map(|offset| memory.u32(array.plus(offset)));
        expected.iter().flatten().all(|&part| parts.next() == Some(Some(part))).then_some(buffers)
    }

    /// The header of a filler of so many bytes, in 32-bit parts: the mark, the class and the length.
    fn filler_header(&self, bytes: u64) -> [Option<u32>; 5] {
        let upper_class = (self.header > 16).then_some((self.filler_class >> 32) as u32);
        let length = ((bytes - self.header) / 4) as u32;
        [Some(UNLOCKED as u32), Some(0), Some(self.filler_class as u32), upper_class, Some(length)]
    }

    /// # Safety
    /// These bytes, which exceed a header, are the thread's own and hold no object.
    unsafe fn write_filler(&self, at: u64, bytes: u64) {
        for (index, part) in self.filler_header(bytes).into_iter().flatten().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { (at as *mut u32).add(index).write_volatile(part) };
        }
    }

    /// Allocates a dead array that leaves about so many bytes of a buffer free. Unlike [`Buffers::lower`], this is right
    /// whatever the reserve is.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn use_up(&self, tlab: Tlab, room: u64) {
        let (top, bytes) = (tlab.top.load(Relaxed), tlab.free().saturating_sub(room) & !(self.alignment - 1));
        if bytes > self.header {
            // SAFETY: the bytes are the buffer's free space.
            unsafe { self.write_filler(top, bytes) };
            tlab.top.store(top + bytes, Relaxed);
        }
    }

    /// The size of an array with so many bytes of elements.
    pub fn array_bytes(&self, elements: u64) -> u64 {
        (self.header + elements).next_multiple_of(self.alignment)
    }

    /// The bytes that the heap gave for a buffer whose end is not lowered.
    pub fn capacity(&self, tlab: Tlab) -> u64 {
        tlab.end.load(Relaxed).wrapping_sub(tlab.start.load(Relaxed)).wrapping_add(self.reserve)
    }

    /// The most free words that the JVM gives up when an object does not fit.
    pub fn waste_limit<'a>(&self, tlab: Tlab<'a>) -> &'a AtomicU64 {
        // SAFETY: HotSpot's tables gave the offset.
        unsafe { tlab.word(self.waste_limit) }
    }

    /// Gives that limit its value for a new buffer.
    pub fn reset_waste_limit(&self, tlab: Tlab) {
        // SAFETY: HotSpot's tables gave the offset.
        let desired_words = unsafe { tlab.word(self.desired_size) }.load(Relaxed);
        self.waste_limit(tlab).store(desired_words / self.waste_fraction, Relaxed);
    }

    fn open(tlab: Tlab, start: u64, end: u64) {
        tlab.start.store(start, Relaxed);
        tlab.top.store(start, Relaxed);
        tlab.end.store(end, Relaxed);
    }

    /// Makes a buffer of what the heap has just given for one, as the JVM would, but with no object in it yet.
    ///
    /// # Safety
    /// The thread has no buffer, and these bytes of eden are its own.
    pub unsafe fn install(&self, tlab: Tlab, start: u64, bytes: u64) {
        Buffers::open(tlab, start, start + bytes - self.reserve);
        self.reset_waste_limit(tlab);
        // The JVM resizes only the buffers of threads that have had a refill.
        // SAFETY: HotSpot's tables gave the offset of this `unsigned`.
        let refills = unsafe { AtomicU32::from_ptr(tlab.thread.plus(self.refills).0 as *mut u32) };
        refills.store(refills.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Has the thread call the JVM for the object that holds the byte at this distance, if that is in the buffer.
    ///
    /// # Safety
    /// No collection can run meanwhile.
    pub unsafe fn lower(&self, tlab: Tlab, distance: u64) -> Option<Hidden> {
        let kept = distance & !(self.alignment - 1);
        let bytes = tlab.free().checked_sub(kept).filter(|&bytes| bytes > self.reserve)?;
        let (real_end, lowered_end) = (tlab.end.load(Relaxed), tlab.top.load(Relaxed) + kept);
        // SAFETY: the bytes are the last of the buffer's free space, and its reserve.
        unsafe { self.write_filler(lowered_end + self.reserve, bytes) };
        tlab.end.store(lowered_end, Relaxed);
        // With no limit, the JVM keeps the buffer at that call, unless it is full.
        Some(Hidden { lowered_end, real_end, waste_limit: self.waste_limit(tlab).swap(0, Relaxed) })
    }

    /// Gives the thread back what was hidden. If the JVM has given up the buffer, that part becomes a new one.
    ///
    /// # Safety
    /// `hidden` came from this thread's buffer, and no collection has run since, or can run meanwhile.
    pub unsafe fn raise(&self, tlab: Tlab, Hidden { lowered_end, real_end, waste_limit }: Hidden) {
        match tlab.end.load(Relaxed) {
            0 => Buffers::open(tlab, lowered_end + self.reserve, real_end),
            end if end == lowered_end => tlab.end.store(real_end, Relaxed),
            _ => return,
        }
        self.waste_limit(tlab).store(waste_limit, Relaxed);
    }
}
