//! The registers that the kernel saves for a signal, and what they show of an interrupted system call.

use jprof_walk::{Address, Memory};
use libc::ucontext_t;

use crate::arch::InterruptedCall;

/// The instruction `syscall`, and its length.
const SYSCALL: u16 = 0x050F;
const SYSCALL_LENGTH: u64 = 2;
/// The opcode of `mov eax, IMMEDIATE`, and that instruction's length.
const MOVE_TO_EAX: u8 = 0xB8;
const MOVE_LENGTH: u64 = 5;
/// No system call has a number this high.
const CALL_NUMBERS: u32 = 1024;
/// The registers of a system call's arguments, which the call leaves as they were.
const ARGUMENTS: [libc::c_int; 6] =
    [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10, libc::REG_R8, libc::REG_R9];

fn register(context: &ucontext_t, number: libc::c_int) -> u64 {
    context.uc_mcontext.gregs.get(number as usize).map_or(0, |&value| value as u64)
}

/// The next instruction.
pub(crate) fn pc(context: &ucontext_t) -> Address {
    Address(register(context, libc::REG_RIP))
}

pub(crate) fn stack_pointer(context: &ucontext_t) -> Address {
    Address(register(context, libc::REG_RSP))
}

/// An integer argument, from 1, of the function at whose first instruction the thread is.
pub(crate) fn argument(context: &ucontext_t, number: u8) -> u64 {
    const OF_CALL: [libc::c_int; 6] =
        [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_RCX, libc::REG_R8, libc::REG_R9];
    OF_CALL.get(usize::from(number).wrapping_sub(1)).map_or(0, |&number| register(context, number))
}

/// The numbers of `asm/perf_regs.h`.
pub(crate) mod perf_registers {
    pub(crate) const STACK_POINTER: u32 = 7;
    pub(crate) const PC: u32 = 8;
    /// rdi, rsi, rdx, rcx, r8 and r9.
    pub(crate) const ARGUMENTS: [u32; 6] = [5, 4, 3, 2, 16, 17];
}

/// Whether the kernel has backed up to repeat a `fork`, or a `clone` that copies memory.
pub(crate) fn restarts_fork(context: &ucontext_t) -> bool {
    let number = register(context, libc::REG_RAX) as i64;
    let shares_memory = register(context, libc::REG_RDI) & libc::CLONE_VM as u64 != 0;
    pc(context).plus(SYSCALL_LENGTH).0 == register(context, libc::REG_RCX)
        && (number == libc::SYS_fork || number == libc::SYS_clone && !shares_memory)
}

/// The system call that the thread was in, if any.
///
/// `syscall` leaves the address after itself in rcx. The kernel either backs up to repeat an
/// interrupted call, with its number in rax, or returns EINTR.
pub(crate) fn interrupted_call(context: &ucontext_t, memory: &impl Memory) -> Option<InterruptedCall> {
    let (pc, rax, rcx) = (pc(context).0, register(context, libc::REG_RAX), register(context, libc::REG_RCX));
    let instruction = rcx.wrapping_sub(SYSCALL_LENGTH);
    let restarts = pc == instruction;
    if !(restarts || pc == rcx) || memory.u16(Address(instruction)) != Some(SYSCALL) {
        return None;
    }
    // The result takes the place of the number. Only a wrapper that serves one call has that in its code.
    let before = Address(instruction.wrapping_sub(MOVE_LENGTH));
    let moved = || {
        let number = memory.u32(before.plus(1)).filter(|&number| number < CALL_NUMBERS);
        number.filter(|_| memory.u8(before) == Some(MOVE_TO_EAX)).map(i64::from)
    };
    let fails_with = |error: libc::c_int| rax as i64 == i64::from(error).wrapping_neg();
    if !restarts && !fails_with(libc::EINTR) {
        let has_timeout = register(context, libc::REG_R10) as u32 != 0;
        let finds_nothing = || {
            rax == 0 && has_timeout && matches!(moved(), Some(libc::SYS_epoll_wait | libc::SYS_epoll_pwait))
        };
        return Some(InterruptedCall::Returned {
            has_expired: fails_with(libc::ETIMEDOUT) || finds_nothing(),
        });
    }
    let number = if restarts { Some(rax as i64) } else { moved() };
    Some(InterruptedCall::Woken { number, arguments: ARGUMENTS.map(|argument| register(context, argument)) })
}
