//! The stacks that the handler runs on, so that it takes nothing of the interrupted thread's.
//!
//! A thread may be close to overflow, or have an alternate stack with room for little more than the kernel's frame.
//! The entry point in [`super::handler`] claims the first stack that is free, so few are ever touched.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags, madvise, mmap_anonymous, mprotect, munmap};

use super::context::Context;

/// A handler holds its stack while it is preempted, so there are more of them than a large machine has processors.
pub const COUNT: usize = 256;
/// Room for either walker, for the kernel's frame of a nested fault (12 KB with AMX), and for another library's
/// fault handler.
const BYTES: usize = 64 << 10;
const GUARD_BYTES: usize = 4096;
/// The distance between two stacks. Each has a guard page below it.
pub const STRIDE: usize = GUARD_BYTES + BYTES;

/// The address of the first guard page; 0 until [`map`] has succeeded.
pub static BASE: AtomicUsize = AtomicUsize::new(0);
/// Whether each stack is in use.
pub static CLAIMED: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

/// Maps the stacks, once and for good: a signal may come at any later time.
pub fn map() -> rustix::io::Result<()> {
    const LENGTH: usize = COUNT * STRIDE;
    if BASE.load(Ordering::Acquire) != 0 {
        return Ok(());
    }
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: a new mapping, which nothing else knows until it is published.
    unsafe {
        let base = mmap_anonymous(null_mut(), LENGTH, ProtFlags::READ | ProtFlags::WRITE, flags)?;
        let _ = madvise(base, LENGTH, Advice::LinuxNoHugepage);
        let guard = |offset| mprotect(base.byte_add(offset), GUARD_BYTES, MprotectFlags::empty());
        let guarded = (0..LENGTH).step_by(STRIDE).try_for_each(guard);
        let publish = || BASE.compare_exchange(0, base as usize, Ordering::AcqRel, Ordering::Acquire);
        if guarded.is_err() || publish().is_err() {
            let _ = munmap(base, LENGTH);
        }
        guarded
    }
}

/// Runs `work` while the thread has no alternate stack; `None` if it cannot be taken away.
///
/// The kernel judges by the stack pointer whether the alternate stack is in use. Once the handler has left it, a
/// fault whose action has `SA_ONSTACK` would be given its top, and overwrite the frame of the sampling signal.
pub fn without_alternate_stack<T>(context: Context, work: impl FnOnce() -> T) -> Option<T> {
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
