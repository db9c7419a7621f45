//! The agent's memory. An allocation fails only where the caller is ready for that, because Rust would abort.
//!
//! Large blocks are mapped one by one, so that they grow without a copy and go back at once, and so that `malloc` does
//! not tune itself to them.

#[cfg(not(test))]
pub mod malloc;
pub mod reserve;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap, munmap};

/// glibc's own first threshold.
const MAPPED_FROM: usize = 128 << 10;
/// No page is smaller.
const MAPPED_ALIGNMENT: usize = 4096;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= MAPPED_FROM && layout.align() <= MAPPED_ALIGNMENT
}

fn map(layout: Layout) -> *mut u8 {
    reserve::unless(layout, || {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a mapping that the kernel places replaces nothing.
        unsafe { mmap_anonymous(null_mut(), layout.size(), access, MapFlags::PRIVATE) }.unwrap_or(null_mut())
    })
    .cast()
}

struct Allocator;

// SAFETY: a block's layout and address tell where it came from, and it goes back there. Mappings and the reserve's
// blocks begin as zeros.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if is_mapped(layout) { map(layout) } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if is_mapped(layout) { map(layout) } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a block of this allocator's, with its layout.
        unsafe {
            if reserve::holds(block.cast()) {
                reserve::give_back(block.cast());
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
            let resized = match (is_mapped(old), is_mapped(new)) {
                _ if reserve::holds(block.cast()) => null_mut(),
                (true, true) => {
                    mremap(block.cast(), old.size(), size, MremapFlags::MAYMOVE).unwrap_or(null_mut()).cast()
                }
                (false, false) => System.realloc(block, old, size),
                _ => null_mut(),
            };
            if !resized.is_null() {
                return resized;
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_as_it_moves_between_the_reserve_the_heap_and_a_mapping() {
        let mut layout = Layout::from_size_align(100, 128).unwrap();
        let mut block = reserve::unless(layout, null_mut).cast::<u8>();
        assert!(reserve::holds(block.cast()) && block.addr().is_multiple_of(128));
        // SAFETY: each call gets the block and the layout of the call before.
        unsafe {
            block.write_bytes(7, 100);
            for size in [200, 2 * MAPPED_FROM, 50 * MAPPED_FROM, 100] {
                block = ALLOCATOR.realloc(block, layout, size);
                layout = Layout::from_size_align(size, 128).unwrap();
                assert_eq!(std::slice::from_raw_parts(block, 100), [7; 100]);
            }
            ALLOCATOR.dealloc(block, layout);
        }
    }
}
