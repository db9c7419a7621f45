//! Tells a lock that is free from one that is held, without changing what the caller gets.
//!
//! `trylock` is exact, and is used where it does just what the first step of `lock` does. Elsewhere the lock's word is
//! only read, which misses a wait if another thread takes the lock within the next nanoseconds. That is so for:
//!
//! - robust and priority mutexes, whose `trylock` has results and effects of its own;
//! - functions that are not the C library's, which must see the call that was made;
//! - the rwlocks of glibc 2.25 to 2.29, whose `trylock` can lose a wake-up.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// The indexes of 32-bit words in a mutex: its type and its state. Both libraries keep them fixed.
const GLIBC_WORDS: (usize, usize) = (4, 0);
const MUSL_WORDS: (usize, usize) = (0, 1);
/// The bits of a type that stand for robustness or a priority protocol.
const GLIBC_SPECIAL: u32 = 0x70;
const MUSL_SPECIAL: u32 = 0x0c;
/// In glibc's type, a priority ceiling, which takes up the high bits of the state.
const GLIBC_CEILING: u32 = 0x40;
/// In the first word of glibc's rwlock: the last holder was a writer, and a writer holds it or is next.
const WRITE_PHASE: u32 = 1;
const WRITE_LOCKED: u32 = 2;

/// What the agent has found out about the C library, before it installs the hooks.
pub struct Libc {
    /// Whether it is musl.
    pub is_musl: AtomicBool,
    /// The addresses of `pthread_mutex_trylock`, `pthread_rwlock_tryrdlock` and `pthread_rwlock_trywrlock`. Each is 0 if
    /// it may not be used.
    pub try_functions: [AtomicUsize; 3],
    /// The start and the end of the code that has them.
    pub code: [AtomicUsize; 2],
}

/// The process's.
pub static LIBC: Libc = Libc {
    is_musl: AtomicBool::new(false),
    try_functions: [const { AtomicUsize::new(0) }; 3],
    code: [const { AtomicUsize::new(0) }; 2],
};

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Mutex,
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    /// The caller has the lock now.
    Taken,
    /// `trylock` has failed.
    Held,
    LooksFree,
    /// The caller may be the holder, of a recursive mutex.
    LooksHeld,
}

/// Tries to take a lock in place of the function `original`, or only looks at it if there is none.
///
/// # Safety
/// `lock` is a mutex or an rwlock, as the mode says, and the caller has asked for it in that mode.
#[inline(always)]
pub(super) unsafe fn attempt(lock: *mut c_void, mode: Mode, original: Option<usize>) -> Attempt {
    // SAFETY: each index is within the lock, whose words the C library changes atomically.
    let word = |index: usize| unsafe { AtomicU32::from_ptr(lock.cast::<u32>().add(index)) }.load(Relaxed);
    let Libc { is_musl, try_functions: [mutex, read, write], code: [start, end] } = &LIBC;
    let (function, is_special, state, held) = match mode {
        Mode::Mutex if is_musl.load(Relaxed) => {
            (mutex, word(MUSL_WORDS.0) & MUSL_SPECIAL != 0, MUSL_WORDS.1, !0)
        }
        Mode::Mutex => {
            let kind = word(GLIBC_WORDS.0);
            (mutex, kind & GLIBC_SPECIAL != 0, GLIBC_WORDS.1, if kind & GLIBC_CEILING != 0 { 3 } else { !0 })
        }
        Mode::Read => (read, false, 0, WRITE_LOCKED),
        Mode::Write => (write, false, 0, !WRITE_PHASE),
    };
    // SAFETY: the address is 0, or that of the `trylock` for this mode.
    let function = unsafe {
        core::mem::transmute::<usize, Option<unsafe extern "C" fn(*mut c_void) -> c_int>>(
            function.load(Relaxed),
        )
    };
    let is_libc = original.is_some_and(|at| (start.load(Relaxed)..end.load(Relaxed)).contains(&at));
    match function.filter(|_| is_libc && !is_special) {
        // SAFETY: the caller's promise.
        Some(try_lock) if unsafe { try_lock(lock) } == 0 => Attempt::Taken,
        Some(_) => Attempt::Held,
        None if word(state) & held == 0 => Attempt::LooksFree,
        None => Attempt::LooksHeld,
    }
}
