//! The state of the thread that a signal interrupted, on x86-64.

use jprof_walk::{Address, Memory};

use super::fault::SafeMemory;
use super::system_call::SystemCall;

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

/// The registers and signal mask that the kernel saved.
#[derive(Clone, Copy)]
pub struct Context<'a>(pub &'a libc::ucontext_t);

impl Context<'_> {
    /// A register, by libc's `REG_` number.
    pub fn register(self, number: libc::c_int) -> u64 {
        self.0.uc_mcontext.gregs.get(number as usize).map_or(0, |&value| value as u64)
    }

    /// The next instruction.
    pub fn pc(self) -> Address {
        Address(self.register(libc::REG_RIP))
    }

    /// Whether a fault would now kill the process, because the interrupted code had blocked its signal.
    pub fn faults_are_blocked(self) -> bool {
        // SAFETY: only reads the set.
        [libc::SIGSEGV, libc::SIGBUS]
            .iter()
            .any(|&signal| unsafe { libc::sigismember(&self.0.uc_sigmask, signal) } == 1)
    }

    /// Whether the signal made the kernel throw away a `fork`, which it will begin again. Before Linux
    /// 4.19 any signal during the copy does that, so the fork of a large process might never end.
    pub fn restarts_fork(self) -> bool {
        let number = self.register(libc::REG_RAX) as i64;
        let shares_memory = self.register(libc::REG_RDI) & libc::CLONE_VM as u64 != 0;
        self.pc().plus(SYSCALL_LENGTH).0 == self.register(libc::REG_RCX)
            && (number == libc::SYS_fork || number == libc::SYS_clone && !shares_memory)
    }

    /// Whether the thread was in a system call, and in what kind.
    ///
    /// `syscall` leaves the address after itself in rcx. The kernel either backs up to repeat an
    /// interrupted call, with its number in rax, or returns EINTR.
    pub fn system_call(self, memory: SafeMemory) -> SystemCall {
        let (pc, rax) = (self.pc().0, self.register(libc::REG_RAX));
        let instruction = self.register(libc::REG_RCX).wrapping_sub(SYSCALL_LENGTH);
        let restarts = pc == instruction;
        let at_call = restarts || pc == self.register(libc::REG_RCX);
        if !at_call || self.faults_are_blocked() || memory.u16(Address(instruction)) != Some(SYSCALL) {
            return SystemCall::None;
        }
        if !restarts && rax as i64 != i64::from(libc::EINTR).wrapping_neg() {
            return SystemCall::Returned;
        }
        // EINTR takes the place of the number. Only a wrapper that serves one call has that in its code.
        let before = Address(instruction.wrapping_sub(MOVE_LENGTH));
        let moved = || {
            let number = memory.u32(before.plus(1)).filter(|&number| number < CALL_NUMBERS);
            number.filter(|_| memory.u8(before) == Some(MOVE_TO_EAX)).map(i64::from)
        };
        let number = if restarts { Some(rax as i64) } else { moved() };
        SystemCall::asleep_in(&memory, number, ARGUMENTS.map(|register| self.register(register)))
    }
}

/// The address of the calling thread's control block: an identity that costs no system call.
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the block's own address in its first word.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}
