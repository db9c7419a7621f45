//! All that depends on the processor. Each has a folder, which provides the names that are exported here.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
use self::x86_64 as target;

/// A function's arguments in that context, and perf's numbers for the registers.
pub(crate) use target::context::{argument, perf_registers};
/// Reading the context that the kernel saved: its pc and stack pointer, and the system call that it was in.
pub(crate) use target::context::{interrupted_call, pc, restarts_fork, stack_pointer};
/// The body of the sampling signals' handler, which runs without a stack.
pub(crate) use target::entry::{read_processor, signal_entry};
/// Loads and calls that survive a fault, and the body of the handler that makes them do so.
pub(crate) use target::fault::{
    call_guarded, compare_exchange, fault_handler, load_u8, load_u16, load_u32, load_u64, recovery,
};
/// The registers of a running function, and a call on another stack.
pub(crate) use target::hook::{call_on_stack, context_at, here};
/// The bodies of the hooks that see their return address.
pub(crate) use target::stubs::{call_then_jump, jump_with_caller};
/// A BPF program's context, the size of a cache line, the identity of the calling thread and of its processor, and system calls.
pub(crate) use target::{BPF_CONTEXT_PC, CacheAligned, processor, system_call, thread_pointer, wait_of};

/// The system calls that the sampler makes itself. None of them waits or allocates.
#[derive(Clone, Copy)]
#[repr(i64)]
pub(crate) enum Call {
    ClockGetres = libc::SYS_clock_getres,
    Gettid = libc::SYS_gettid,
    Ioctl = libc::SYS_ioctl,
    Prctl = libc::SYS_prctl,
    SigProcMask = libc::SYS_rt_sigprocmask,
    TimerSettime = libc::SYS_timer_settime,
}

/// A system call that a signal found a thread in.
pub(crate) enum InterruptedCall {
    /// It had run to completion.
    Returned {
        /// Whether it was a wait, and ended because its time was up.
        has_expired: bool,
    },
    /// The signal woke it. Its number is lost if it returned EINTR through code that serves many calls.
    Woken { number: Option<i64>, arguments: [u64; 6] },
}

/// The families of system calls that wait for something other than a descriptor, or can.
pub(crate) enum Wait {
    Futex,
    Sleep,
    /// The second argument counts its descriptors.
    Poll,
    /// The first argument counts its descriptors.
    Select,
    Other,
}
