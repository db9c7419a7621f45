//! The state of the thread that a signal interrupted, on x86-64.

use jprof_walk::{Address, Memory};

use super::fault::SafeMemory;

/// The instruction `syscall`, and its length.
const SYSCALL: u16 = 0x050F;
const SYSCALL_LENGTH: u64 = 2;
/// The opcode of `mov eax, IMMEDIATE`, and that instruction's length.
const MOVE_TO_EAX: u8 = 0xB8;
const MOVE_LENGTH: u64 = 5;

/// Where a thread was, as far as system calls go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SystemCall {
    /// In user code.
    #[default]
    None = 0,
    /// At the end of a call that ran to completion.
    Returned = 1,
    /// Asleep on a futex.
    Futex = 2,
    /// Asleep until a time.
    Sleep = 3,
    /// Asleep in any other call.
    Blocked = 4,
}

impl SystemCall {
    /// Every value, in the order of their numbers.
    pub const ALL: [SystemCall; 5] = [Self::None, Self::Returned, Self::Futex, Self::Sleep, Self::Blocked];

    /// Whether the signal woke the thread.
    pub fn was_asleep(self) -> bool {
        !matches!(self, Self::None | Self::Returned)
    }
}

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
    pub fn system_call(self) -> SystemCall {
        let (pc, rax) = (self.pc().0, self.register(libc::REG_RAX));
        let instruction = self.register(libc::REG_RCX).wrapping_sub(SYSCALL_LENGTH);
        let restarts = pc == instruction;
        let at_call = restarts || pc == self.register(libc::REG_RCX);
        if !at_call || self.faults_are_blocked() || SafeMemory.u16(Address(instruction)) != Some(SYSCALL) {
            return SystemCall::None;
        }
        if !restarts && rax as i64 != i64::from(libc::EINTR).wrapping_neg() {
            return SystemCall::Returned;
        }
        let before = Address(instruction.wrapping_sub(MOVE_LENGTH));
        let moved = || SafeMemory.u32(before.plus(1)).filter(|_| SafeMemory.u8(before) == Some(MOVE_TO_EAX));
        match if restarts { Some(rax as i64) } else { moved().map(i64::from) } {
            Some(libc::SYS_futex) => SystemCall::Futex,
            Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep) => SystemCall::Sleep,
            _ => SystemCall::Blocked,
        }
    }
}

/// The address of the calling thread's control block: an identity that costs no system call.
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the block's own address in its first word.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}
