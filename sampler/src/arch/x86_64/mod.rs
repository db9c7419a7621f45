//! x86-64 under Linux: its cache lines, its thread and processor registers, and its system calls.

pub(super) mod context;
pub(super) mod entry;
pub(super) mod fault;
pub(super) mod hook;
pub(super) mod stubs;

use core::arch::asm;

use super::{Call, Wait};

/// The offset of `rip` in the kernel's `pt_regs`, with which the context of a perf event's BPF program begins.
pub(crate) const BPF_CONTEXT_PC: usize = 16 * size_of::<u64>();

/// A value with cache lines of its own, so that writing it does not slow the users of its neighbours.
#[repr(C, align(64))]
pub(crate) struct CacheAligned<T>(pub T);

/// The address of the calling thread's control block: an identity that costs no system call.
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the block's own address in its first word.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The number of the processor that the thread is on, or was a moment ago; 0 if the kernel does not say.
pub(crate) fn processor() -> usize {
    let number: usize;
    // SAFETY: the instructions touch only these registers and the flags.
    unsafe { asm!(entry::read_processor!(), out("rax") _, out("rcx") number, options(nostack, nomem)) };
    number
}

/// Makes a system call, and gives its result or its error, negated.
///
/// # Safety
/// The arguments are valid for that call.
pub(crate) unsafe fn system_call(call: Call, [first, second, third, fourth]: [usize; 4]) -> i64 {
    let result;
    // SAFETY: the caller's promise; the kernel changes no register but these.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") call as i64 => result,
            in("rdi") first, in("rsi") second, in("rdx") third, in("r10") fourth,
            lateout("rcx") _, lateout("r11") _,
            options(nostack, preserves_flags),
        );
    }
    result
}

/// The family of the system call with this number.
pub(crate) fn wait_of(number: i64) -> Wait {
    match number {
        libc::SYS_futex => Wait::Futex,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pause => Wait::Sleep,
        libc::SYS_poll | libc::SYS_ppoll => Wait::Poll,
        libc::SYS_select | libc::SYS_pselect6 => Wait::Select,
        _ => Wait::Other,
    }
}
