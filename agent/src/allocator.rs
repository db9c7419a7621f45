//! The agent's memory. An allocation never fails, because Rust would abort the process.
//!
//! When the system refuses one, the recording is told to end, and a reserve serves it until it has. What the reserve
//! cannot serve waits for the system. Large blocks are mapped one by one, so that they grow without a copy and go
//! back at once, and so that `malloc` does not tune itself to them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rlsf::Tlsf;
use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap, munmap};

use crate::failure::Failure;
use crate::signal::clock::Tid;
use crate::sync::lock;

/// glibc's own first threshold.
const MAPPED_FROM: usize = 128 << 10;
/// No page is smaller.
const MAPPED_ALIGNMENT: usize = 4096;
/// Address space only, until an allocation fails.
const RESERVE_BYTES: usize = 16 << 20;
const RETRY_EVERY: Duration = Duration::from_millis(50);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static RESERVE: Reserve = Reserve {
    bytes: UnsafeCell::new(MaybeUninit::uninit()),
    heap: Mutex::new(Heap { blocks: Tlsf::new(), used: None }),
};
/// The thread that called [`spare_the_reserve`].
static SPARING: AtomicU32 = AtomicU32::new(0);

/// Has the calling thread leave half of the reserve to the application's threads and the control thread, which
/// must not wait. It is for a thread that holds no lock of theirs, and whose work a failure does not end.
pub fn spare_the_reserve() {
    SPARING.store(Tid::current().0, Relaxed);
}

struct Reserve {
    bytes: UnsafeCell<MaybeUninit<[u8; RESERVE_BYTES]>>,
    heap: Mutex<Heap>,
}

struct Heap {
    blocks: Tlsf<'static, u32, u8, 24, 8>,
    /// `None` until the heap has been given its bytes.
    used: Option<usize>,
}

// SAFETY: the bytes are reached only through the heap, which hands each block to one owner.
unsafe impl Sync for Reserve {}

impl Reserve {
    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < RESERVE_BYTES
    }

    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let most = if SPARING.load(Relaxed) == Tid::current().0 { RESERVE_BYTES / 2 } else { RESERVE_BYTES };
        let Heap { blocks, used } = &mut *lock(&self.heap);
        let used = used.get_or_insert_with(|| {
            let all = NonNull::new(self.bytes.get().cast()).unwrap_or(NonNull::dangling());
            // SAFETY: the bytes are static, and are given away only this once.
            unsafe { blocks.insert_free_block_ptr(NonNull::slice_from_raw_parts(all, RESERVE_BYTES)) };
            0
        });
        let block = (*used + layout.size() <= most).then(|| blocks.allocate(layout))??;
        *used += layout.size();
        Some(block)
    }

    /// # Safety
    /// The block came from [`Reserve::take`] with this layout.
    unsafe fn give_back(&self, block: *mut u8, layout: Layout) {
        let Heap { blocks, used } = &mut *lock(&self.heap);
        // SAFETY: the caller's promise.
        unsafe { blocks.deallocate(NonNull::new_unchecked(block), layout.align()) };
        *used = used.map(|used| used - layout.size());
    }
}

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= MAPPED_FROM && layout.align() <= MAPPED_ALIGNMENT
}

/// A block from the system, or null.
///
/// # Safety
/// The size is not 0.
unsafe fn from_system(layout: Layout) -> *mut u8 {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the caller's promise; and a mapping that the kernel places replaces nothing.
    unsafe {
        match is_mapped(layout) {
            true => mmap_anonymous(null_mut(), layout.size(), access, MapFlags::PRIVATE)
                .map_or(null_mut(), |block| block.cast()),
            false => System.alloc(layout),
        }
    }
}

struct Allocator;

// SAFETY: a block's address and layout tell which of the three sources it came from, and it goes back there.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        loop {
            // SAFETY: the caller never asks for 0 bytes.
            let block = unsafe { from_system(layout) };
            if !block.is_null() {
                return block;
            }
            Failure::Allocation.report();
            match RESERVE.take(layout) {
                Some(block) => return block.as_ptr(),
                None => std::thread::sleep(RETRY_EVERY),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the block has that many bytes.
        unsafe {
            let block = self.alloc(layout);
            if RESERVE.holds(block) || !is_mapped(layout) {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a block of this allocator's, with its layout.
        unsafe {
            if RESERVE.holds(block) {
                RESERVE.give_back(block, layout);
            } else if is_mapped(layout) {
                let _ = munmap(block.cast(), layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller passes a block of this allocator's, with its layout, and a size that makes a valid one.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            if !RESERVE.holds(block) && is_mapped(old) == is_mapped(new) {
                let resized = match is_mapped(new) {
                    true => mremap(block.cast(), old.size(), size, MremapFlags::MAYMOVE)
                        .map_or(null_mut(), |block| block.cast()),
                    false => System.realloc(block, old, size),
                };
                if !resized.is_null() {
                    return resized;
                }
            }
            let moved = self.alloc(new);
            moved.copy_from_nonoverlapping(block, old.size().min(size));
            self.dealloc(block, old);
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_as_it_moves_between_the_reserve_the_heap_and_a_mapping() {
        let mut layout = Layout::from_size_align(100, 8).unwrap();
        let mut block = RESERVE.take(layout).unwrap().as_ptr();
        // SAFETY: each call gets the block and the layout of the call before.
        unsafe {
            block.write_bytes(7, 100);
            for size in [200, 2 * MAPPED_FROM, 50 * MAPPED_FROM, 100] {
                block = ALLOCATOR.realloc(block, layout, size);
                layout = Layout::from_size_align(size, 8).unwrap();
                assert_eq!(std::slice::from_raw_parts(block, 100), [7; 100]);
            }
            ALLOCATOR.dealloc(block, layout);
        }
        assert_eq!(lock(&RESERVE.heap).used, Some(0));
    }
}
