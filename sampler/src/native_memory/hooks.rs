//! The hooks on the allocator's functions, and on the system calls that map memory.
//!
//! Each passes its arguments and result on unchanged, and nothing here sets `errno`. The allocator's functions take up
//! to three words, so one hook for each role passes all three on, whatever the function makes of them.

use core::ffi::c_int;

use super::{active, slot};
use crate::arch;
use crate::hook::Hook;

type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

const MAP_FAILED: usize = usize::MAX;

/// Defines a hook whose body also gets the address that it will return to.
macro_rules! with_caller {
    ($hook:ident = $name:literal, $body:ident) => {
        #[allow(non_snake_case)]
        mod $hook {
            use super::*;

            crate::hook!(pub static HOOK = $name, entry);

            #[unsafe(naked)]
            unsafe extern "C" fn entry<const V: usize>() {
                arch::jump_with_caller!(body = sym body::<V>)
            }

            unsafe extern "C" fn body<const V: usize>(a: usize, b: usize, c: usize, caller: usize) -> usize {
                // SAFETY: these are the caller's own arguments for this function.
                $body($name, [a, b, c], caller, || unsafe { HOOK.original::<Function>(V)(a, b, c) })
            }
        }
    };
}

/// Defines hooks on functions that return a new block, given how to get its size from their arguments.
macro_rules! allocating {
    ($($hook:ident = $name:literal, $body:ident: $arguments:pat => $size:expr;)+) => {$(
        with_caller!($hook = $name, $body);

        #[inline(always)]
        fn $body(name: &'static str, $arguments: [usize; 3], caller: usize, call: impl FnOnce() -> usize) -> usize {
            let Some(state) = active() else { return call() };
            let block = call();
            state.allocated(name, block, $size, caller);
            block
        }
    )+};
}

/// Defines hooks on `operator new`. An exception passes through them, so only assembly is on the stack meanwhile.
macro_rules! throwing {
    ($function:literal: $($hook:ident = $name:literal),+) => {$(
        #[allow(non_snake_case)]
        mod $hook {
            use super::*;

            crate::hook!(pub static HOOK = $name, entry);

            #[unsafe(naked)]
            unsafe extern "C" fn entry<const V: usize>() {
                arch::call_then_jump!(original = sym original::<V>, after = sym after)
            }

            extern "C" fn original<const V: usize>() -> Function {
                // SAFETY: it is only called with the arguments that the hook was given.
                unsafe { HOOK.original(V) }
            }

            extern "C" fn after(block: usize, size: usize, caller: usize) -> usize {
                active().inspect(|state| state.allocated($function, block, size, caller));
                block
            }
        }
    )+};
}

/// Defines hooks on functions that free their first argument.
macro_rules! freeing {
    ($($hook:ident = $name:literal),+) => {$(
        #[allow(non_snake_case)]
        mod $hook {
            use super::*;

            crate::hook!(pub static HOOK = $name, entry);

            unsafe extern "C" fn entry<const V: usize>(block: usize, b: usize, c: usize) -> usize {
                if let Some(state) = active() {
                    state.freed(block);
                }
                // SAFETY: these are the caller's own arguments for this function.
                unsafe { HOOK.original::<Function>(V)(block, b, c) }
            }
        }
    )+};
}

allocating! {
    MALLOC = "malloc", malloc: [size, ..] => size;
    CALLOC = "calloc", calloc: [count, size, _] => count.wrapping_mul(size);
    ALIGNED_ALLOC = "aligned_alloc", aligned_alloc: [_, size, _] => size;
    MEMALIGN = "memalign", memalign: [_, size, _] => size;
    VALLOC = "valloc", valloc: [size, ..] => size;
    PVALLOC = "pvalloc", pvalloc: [size, ..] => size;
    MALLOCX = "mallocx", mallocx: [size, ..] => size;
}
with_caller!(POSIX_MEMALIGN = "posix_memalign", posix_memalign);
with_caller!(REALLOC = "realloc", realloc);
with_caller!(RALLOCX = "rallocx", realloc);
with_caller!(REALLOCARRAY = "reallocarray", reallocarray);
freeing!(
    FREE = "free",
    CFREE = "cfree",
    FREE_SIZED = "free_sized",
    FREE_ALIGNED_SIZED = "free_aligned_sized",
    DALLOCX = "dallocx",
    SDALLOCX = "sdallocx"
);
throwing!("operator new":
    NEW = "_Znwm",
    NEW_NOTHROW = "_ZnwmRKSt9nothrow_t",
    NEW_ALIGNED = "_ZnwmSt11align_val_t",
    NEW_ALIGNED_NOTHROW = "_ZnwmSt11align_val_tRKSt9nothrow_t"
);
throwing!("operator new[]":
    NEW_ARRAY = "_Znam",
    NEW_ARRAY_NOTHROW = "_ZnamRKSt9nothrow_t",
    NEW_ARRAY_ALIGNED = "_ZnamSt11align_val_t",
    NEW_ARRAY_ALIGNED_NOTHROW = "_ZnamSt11align_val_tRKSt9nothrow_t"
);
freeing!(
    DELETE = "_ZdlPv",
    DELETE_SIZED = "_ZdlPvm",
    DELETE_NOTHROW = "_ZdlPvRKSt9nothrow_t",
    DELETE_ALIGNED = "_ZdlPvSt11align_val_t",
    DELETE_SIZED_ALIGNED = "_ZdlPvmSt11align_val_t",
    DELETE_ALIGNED_NOTHROW = "_ZdlPvSt11align_val_tRKSt9nothrow_t",
    DELETE_ARRAY = "_ZdaPv",
    DELETE_ARRAY_SIZED = "_ZdaPvm",
    DELETE_ARRAY_NOTHROW = "_ZdaPvRKSt9nothrow_t",
    DELETE_ARRAY_ALIGNED = "_ZdaPvSt11align_val_t",
    DELETE_ARRAY_SIZED_ALIGNED = "_ZdaPvmSt11align_val_t",
    DELETE_ARRAY_ALIGNED_NOTHROW = "_ZdaPvSt11align_val_tRKSt9nothrow_t"
);
crate::hook!(static MMAP = "mmap", mmap);
crate::hook!(static MMAP64 = "mmap64", mmap64);
crate::hook!(static MUNMAP = "munmap", munmap);
crate::hook!(static MREMAP = "mremap", mremap);

macro_rules! lists {
    (giving: $($giving:expr),+; taking: $($taking:expr),+; resizing: $($resizing:expr),+;) => {
        /// Every hook.
        pub static ALL: &[&Hook] = &[$(&$giving,)+ $(&$taking,)+ $(&$resizing,)+];
        /// Those without which a library's frees would be missed.
        pub static FREEING: &[&Hook] = &[$(&$taking,)+ $(&$resizing,)+];
        /// Those that see allocations.
        pub static ALLOCATING: &[&Hook] = &[$(&$giving,)+ $(&$resizing,)+];
    };
}

lists! {
    giving: MALLOC::HOOK, CALLOC::HOOK, ALIGNED_ALLOC::HOOK, MEMALIGN::HOOK, VALLOC::HOOK, PVALLOC::HOOK,
        MALLOCX::HOOK, POSIX_MEMALIGN::HOOK, MMAP, MMAP64,
        NEW::HOOK, NEW_NOTHROW::HOOK, NEW_ALIGNED::HOOK, NEW_ALIGNED_NOTHROW::HOOK,
        NEW_ARRAY::HOOK, NEW_ARRAY_NOTHROW::HOOK, NEW_ARRAY_ALIGNED::HOOK, NEW_ARRAY_ALIGNED_NOTHROW::HOOK;
    taking: FREE::HOOK, CFREE::HOOK, FREE_SIZED::HOOK, FREE_ALIGNED_SIZED::HOOK, DALLOCX::HOOK, SDALLOCX::HOOK, MUNMAP,
        DELETE::HOOK, DELETE_SIZED::HOOK, DELETE_NOTHROW::HOOK, DELETE_ALIGNED::HOOK, DELETE_SIZED_ALIGNED::HOOK,
        DELETE_ALIGNED_NOTHROW::HOOK, DELETE_ARRAY::HOOK, DELETE_ARRAY_SIZED::HOOK, DELETE_ARRAY_NOTHROW::HOOK,
        DELETE_ARRAY_ALIGNED::HOOK, DELETE_ARRAY_SIZED_ALIGNED::HOOK, DELETE_ARRAY_ALIGNED_NOTHROW::HOOK;
    resizing: REALLOC::HOOK, RALLOCX::HOOK, REALLOCARRAY::HOOK, MREMAP;
}

#[inline(always)]
fn posix_memalign(
    name: &'static str,
    [out, _, size]: [usize; 3],
    caller: usize,
    call: impl FnOnce() -> usize,
) -> usize {
    let error = call();
    if let (0, Some(state)) = (error as c_int, active()) {
        // SAFETY: the function has just written there.
        state.allocated(name, unsafe { (out as *const usize).read_unaligned() }, size, caller);
    }
    error
}

#[inline(always)]
fn realloc(
    name: &'static str,
    [old, size, _]: [usize; 3],
    caller: usize,
    call: impl FnOnce() -> usize,
) -> usize {
    let Some(state) = active() else { return call() };
    // If the call fails, the block stays. If it moves, another thread may have its address before the call returns.
    let before = state.blocks.may_hold(old).then(slot::next_serial);
    let block = call();
    if let Some(before) = before.filter(|_| block != 0 || size == 0) {
        state.blocks.remove_at(old, before);
    }
    state.allocated(name, block, size, caller);
    block
}

#[inline(always)]
fn reallocarray(
    name: &'static str,
    [old, count, size]: [usize; 3],
    caller: usize,
    call: impl FnOnce() -> usize,
) -> usize {
    realloc(name, [old, count.saturating_mul(size), 0], caller, call)
}

type Mmap = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;

unsafe extern "C" fn mmap<const V: usize>(
    at: usize,
    length: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> usize {
    // SAFETY: these are the caller's own arguments for this function.
    map(length, access, &|| unsafe { MMAP.original::<Mmap>(V)(at, length, access, flags, file, offset) })
}

unsafe extern "C" fn mmap64<const V: usize>(
    at: usize,
    length: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> usize {
    // SAFETY: these are the caller's own arguments for this function.
    map(length, access, &|| unsafe { MMAP64.original::<Mmap>(V)(at, length, access, flags, file, offset) })
}

#[inline(never)]
fn map(length: usize, access: c_int, call: &dyn Fn() -> usize) -> usize {
    let (before, start) = (slot::next_serial(), call());
    if let Some(state) = active().filter(|_| start != MAP_FAILED) {
        // Whatever was there is gone: `MAP_FIXED` has replaced it, or it was unmapped by a way that has no hook.
        state.mappings.unmap(state.pages(start, length), before);
        if access != libc::PROT_NONE {
            state.mapped("mmap", state.pages(start, length));
        }
    }
    start
}

unsafe extern "C" fn munmap<const V: usize>(start: usize, length: usize) -> c_int {
    let before = slot::next_serial();
    // SAFETY: these are the caller's own arguments for this function.
    let result = unsafe { MUNMAP.original::<unsafe extern "C" fn(usize, usize) -> c_int>(V)(start, length) };
    if let (0, Some(state)) = (result, active()) {
        state.mappings.unmap(state.pages(start, length), before);
    }
    result
}

/// The last argument is optional, and is passed on unread.
unsafe extern "C" fn mremap<const V: usize>(
    old: usize,
    old_length: usize,
    length: usize,
    flags: c_int,
    at: usize,
) -> usize {
    type Mremap = unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize;
    let before = slot::next_serial();
    // SAFETY: these are the caller's own arguments for this function.
    let start = unsafe { MREMAP.original::<Mremap>(V)(old, old_length, length, flags, at) };
    if let Some(state) = active().filter(|_| start != MAP_FAILED) {
        if flags & libc::MREMAP_DONTUNMAP == 0 {
            state.mappings.unmap(state.pages(old, old_length), before);
        }
        state.mappings.unmap(state.pages(start, length), before);
        state.mapped("mremap", state.pages(start, length));
    }
    start
}
