//! The state of the thread that a signal interrupted.

use jprof_walk::{Address, Registers};

use crate::arch::{self, InterruptedCall};
use crate::fault::{self, SafeMemory};
use crate::system_call::SystemCall;

/// The registers and signal mask that the kernel saved. Only a handler has one, and a hook makes its like.
#[derive(Clone, Copy)]
pub struct Context<'a>(pub(crate) &'a libc::ucontext_t);

impl Context<'_> {
    /// The next instruction.
    pub(crate) fn pc(self) -> Address {
        arch::pc(self.0)
    }

    pub(crate) fn stack_pointer(self) -> Address {
        arch::stack_pointer(self.0)
    }

    /// The registers, for the walker.
    pub(crate) fn registers(self, memory: SafeMemory) -> Option<Registers> {
        Registers::of_signal(&memory, Address(core::ptr::from_ref(self.0) as u64))
    }

    /// Whether a fault would kill the process, because the interrupted code had blocked its signal.
    pub(crate) fn faults_are_blocked(self) -> bool {
        // SAFETY: only reads the set.
        fault::SIGNALS.iter().any(|&signal| unsafe { libc::sigismember(&self.0.uc_sigmask, signal) } == 1)
    }

    /// Whether the signal made the kernel throw away a `fork`, which it will begin again. Before Linux
    /// 4.19 any signal during the copy does that, so the fork of a large process might never end.
    pub(crate) fn restarts_fork(self) -> bool {
        arch::restarts_fork(self.0)
    }

    /// Whether the thread was in a system call, and in what kind.
    pub(crate) fn system_call(self, memory: SafeMemory) -> SystemCall {
        if self.faults_are_blocked() {
            return SystemCall::None;
        }
        match arch::interrupted_call(self.0, &memory) {
            None => SystemCall::None,
            Some(InterruptedCall::Returned { has_expired: true }) => SystemCall::Expired,
            Some(InterruptedCall::Returned { .. }) => SystemCall::Returned,
            Some(InterruptedCall::Woken { number, arguments }) => {
                SystemCall::asleep_in(&memory, number, arguments)
            }
        }
    }
}
