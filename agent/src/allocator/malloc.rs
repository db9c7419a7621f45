//! The agent's own calls of `malloc` and its kin, which `build.rs` has the linker send here.
//!
//! std goes past the global allocator for what it keeps about a thread, and aborts if that fails.

use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use super::reserve;

/// What `malloc` promises.
const ALIGNMENT: usize = 16;

unsafe extern "C" {
    safe fn __real_malloc(size: usize) -> *mut c_void;
    safe fn __real_calloc(count: usize, size: usize) -> *mut c_void;
    fn __real_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __real_posix_memalign(block: *mut *mut c_void, alignment: usize, size: usize) -> c_int;
    fn __real_free(block: *mut c_void);
}

fn allocate(size: usize, alignment: usize, from_system: impl Fn() -> *mut c_void) -> *mut c_void {
    Layout::from_size_align(size.max(1), alignment)
        .map_or(null_mut(), |layout| reserve::unless(layout, from_system))
}

/// malloc(3).
pub extern "C" fn malloc(size: usize) -> *mut c_void {
    allocate(size, ALIGNMENT, || __real_malloc(size))
}

/// calloc(3).
pub extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    allocate(count.saturating_mul(size), ALIGNMENT, || __real_calloc(count, size))
}

/// posix_memalign(3).
///
/// # Safety
/// As for that function.
pub unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let from_system = || if __real_posix_memalign(out, alignment, size) == 0 { *out } else { null_mut() };
        *out = allocate(size, alignment, from_system);
        if (*out).is_null() { libc::ENOMEM } else { 0 }
    }
}

/// realloc(3), for a size other than 0.
///
/// # Safety
/// As for that function.
pub unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise; and the copy is of no more than both blocks hold.
    unsafe {
        let (moved, held) = if reserve::holds(block) {
            (malloc(size), reserve::layout_of(block).size())
        } else {
            let resized = allocate(size, ALIGNMENT, || __real_realloc(block, size));
            if !reserve::holds(resized) || block.is_null() {
                return resized;
            }
            (resized, libc::malloc_usable_size(block))
        };
        if !moved.is_null() {
            moved.cast::<u8>().copy_from_nonoverlapping(block.cast(), held.min(size));
            free(block);
        }
        moved
    }
}

/// free(3).
///
/// # Safety
/// As for that function.
pub unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { if reserve::holds(block) { reserve::give_back(block) } else { __real_free(block) } }
}
