//! The vtable of the JVM's `CollectedHeap`, through which every allocation that misses its TLAB goes.
//!
//! Builds differ in its order, and may have no symbols. So the functions are found by watching the agent's own allocations.

use std::sync::atomic::Ordering::Relaxed;

use jprof_walk::{Address, Memory};

use super::buffers::Buffers;
use crate::arch::{LOGGED_SLOTS, VirtualCall, log_virtual_calls, stand_in};
use crate::engine::alloc::tlab::Tlab;
use crate::imports::{self, Object};
use crate::jvm::{Jni, Jvm, layout};

/// The bytes in the arrays that are watched. They fit the smallest TLAB.
const WATCHED_BYTES: u16 = 1000;

/// A slot, and the function of libjvm's that belongs in it.
#[derive(Clone, Copy)]
pub struct Slot {
    index: usize,
    /// The function.
    pub original: u64,
}

/// The two functions that are hooked.
#[derive(Clone, Copy)]
pub struct Allocators {
    /// `HeapWord* allocate_new_tlab(size_t words)`.
    pub new_tlab: Slot,
    /// `HeapWord* mem_allocate(size_t words, bool* gc_overhead_limit_was_exceeded)`.
    pub outside_tlab: Slot,
}

/// The table.
pub struct Vtable {
    start: Address,
    /// Its first slots.
    slots: Vec<Slot>,
    libjvm: Object,
}

impl Vtable {
    /// Reads it, up to the first function that is not libjvm's.
    pub fn find(jvm: &Jvm) -> Option<Vtable> {
        let (memory, tables) = (layout::memory().ok()?, layout::tables(jvm).ok()?);
        let start = memory.structure(tables.pointer("Universe", "_collectedHeap").ok()?)?;
        let function = |index: usize| memory.u64(start.words(index as i64));
        let libjvm = imports::libjvm(memory)?;
        let slot = |index| {
            function(index)
                .filter(|it| libjvm.code_span().contains(it))
                .map(|original| Slot { index, original })
        };
        let slots = (0..LOGGED_SLOTS).map_while(slot).collect();
        Some(Vtable { start, slots, libjvm })
    }

    /// Puts each function in its slot in place of the original, or the reverse. It says whether every slot was as expected.
    ///
    /// # Safety
    /// Each function can stand for its slot's original, for ever.
    pub unsafe fn set(&self, functions: &[(Slot, u64)], are_in_place: bool) -> bool {
        let exchange = |&&(Slot { index, original }, function): &&(Slot, u64)| {
            let (from, to) = if are_in_place { (original, function) } else { (function, original) };
            // SAFETY: libjvm is never unloaded, and the caller answers for the function.
            unsafe { imports::replace_word(&self.libjvm, self.start.words(index as i64), from, to) }
        };
        functions.iter().filter(exchange).count() == functions.len()
    }

    /// Finds the two functions. The calling thread's TLAB, `own`, has some room, but not for a kilobyte. `None` if
    /// a collection has interfered, or the JVM does not behave as expected.
    pub fn find_allocators(&self, jni: Jni, buffers: &Buffers, own: Tlab) -> Option<Allocators> {
        let stand_ins: Vec<_> =
            self.slots.iter().map(|&slot| (slot, stand_in(slot.index, slot.original))).collect();
        let watch = |waste_limit| {
            buffers.waste_limit(own).store(waste_limit, Relaxed);
            log_virtual_calls(own.start, || _ = jni.allocate_garbage(WATCHED_BYTES))
        };
        // The JVM keeps a TLAB with more room than the limit, and allocates outside it. It replaces any other.
        // SAFETY: a stand-in goes on to the original with its arguments as they are.
        let logs = unsafe { self.set(&stand_ins, true) }.then(|| (watch(0), watch(u32::MAX.into())));
        // SAFETY: as above.
        unsafe { self.set(&stand_ins, false) };
        buffers.reset_waste_limit(own);

        let ((kept, replaced), words) = (logs?, buffers.array_bytes(WATCHED_BYTES.into()) / 8);
        let outside = kept.iter().find(|call| call.argument == words).filter(|call| call.watched != 0)?;
        let new_words = buffers.capacity(own) / 8;
        let is_refill = |call: &&VirtualCall| call.argument == new_words && call.slot != outside.slot;
        let refill = replaced.iter().find(|call| call.watched == 0).filter(is_refill)?;
        Some(Allocators { new_tlab: self.slots[refill.slot], outside_tlab: self.slots[outside.slot] })
    }
}
