//! The stacks that the handler runs on, so that it takes nothing of the interrupted thread's.
//!
//! A thread may be close to overflow, or have an alternate stack with room for little more than the kernel's frame.
//! The handler's entry point claims the first free stack from its processor's own on, so handlers on different processors
//! share no cache line, and few more stacks are touched than there are processors.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::arch::{self, CacheAligned};
use crate::context::Context;

/// A handler holds its stack while it is preempted, so there are more of them than a large machine has processors.
pub const COUNT: usize = 256;
const _: () = assert!(COUNT.is_power_of_two());
/// Room for either walker, for the kernel's frame of a nested fault (12 KB with AMX), and for another library's
/// fault handler. It is a whole number of pages of any size.
pub const BYTES: usize = 64 << 10;

/// The address at which the first stride begins.
pub(crate) static BASE: AtomicUsize = AtomicUsize::new(0);
/// The distance between two stacks.
pub(crate) static STRIDE: AtomicUsize = AtomicUsize::new(0);
/// Whether each stack is in use.
pub(crate) static CLAIMED: [CacheAligned<AtomicBool>; COUNT] =
    [const { CacheAligned(AtomicBool::new(false)) }; COUNT];

/// Gives the handler [`COUNT`] stacks, each at the end of a `stride` of the memory at `base`.
///
/// # Safety
/// This is called once, before the handler is installed. Both arguments are multiples of 16. The last [`BYTES`] of each
/// stride are writable and the handler's alone, for good: a signal may come at any later time.
pub unsafe fn lend(base: *mut c_void, stride: usize) {
    STRIDE.store(stride, Ordering::Release);
    BASE.store(base as usize, Ordering::Release);
}

/// The addresses of all of them.
pub(crate) fn span() -> core::ops::Range<u64> {
    let base = BASE.load(Ordering::Relaxed);
    base as u64..base.wrapping_add(COUNT.wrapping_mul(STRIDE.load(Ordering::Relaxed))) as u64
}

/// Runs `work` on the first free stack from this processor's own on, if there is one. Only faults may be unblocked.
pub(crate) fn run_on_one(processor: usize, work: &mut dyn FnMut()) {
    let base = BASE.load(Ordering::Acquire);
    let claim = |offset: usize| {
        let index = processor.wrapping_add(offset) % COUNT;
        let is_claimed = &CLAIMED.get(index)?.0;
        (!is_claimed.swap(true, Ordering::Acquire)).then_some((index, is_claimed))
    };
    if base != 0
        && let Some((index, is_claimed)) = (0..COUNT).find_map(claim)
    {
        let top = base.wrapping_add(index.wrapping_add(1).wrapping_mul(STRIDE.load(Ordering::Relaxed)));
        // SAFETY: the stack has been lent, and is claimed.
        unsafe { arch::call_on_stack(top, work) };
        is_claimed.store(false, Ordering::Release);
    }
}

/// Runs `work` while the thread has no alternate stack; `None` if it cannot be taken away.
///
/// The kernel judges by the stack pointer whether the alternate stack is in use. Once the handler has left it, a
/// fault whose action has `SA_ONSTACK` would be given its top, and overwrite the frame of the sampling signal.
pub(crate) fn without_alternate_stack<T>(context: Context, work: impl FnOnce() -> T) -> Option<T> {
    if context.0.uc_stack.ss_size == 0 {
        return Some(work());
    }
    let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    let mut former = none;
    // SAFETY: the kernel reads one struct and writes the other.
    (unsafe { libc::sigaltstack(&none, &mut former) } == 0).then(|| {
        let result = work();
        // SAFETY: this is the setting that the thread had.
        unsafe { libc::sigaltstack(&former, null_mut()) };
        result
    })
}
