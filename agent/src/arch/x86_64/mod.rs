//! x86-64 under Linux: the kernel's signal actions, prefetching, and a jump in assembly.

pub(super) mod imports;
pub(super) mod inline_eden;
pub(super) mod virtual_calls;

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Action {
    /// The handler's address, `SIG_DFL` or `SIG_IGN`.
    pub handler: usize,
    /// The `SA_` flags.
    pub flags: u64,
    restorer: usize,
    /// The signals that are blocked while the handler runs.
    pub mask: u64,
}

impl Action {
    /// An action whose handler returns in the same way as this one's.
    pub fn with_handler(self, handler: usize, flags: u64, mask: u64) -> Action {
        Action { handler, flags, mask, ..self }
    }

    /// The instructions through which its handler returns: a move to rax, and `syscall`.
    pub fn return_code(self) -> std::ops::Range<u64> {
        self.restorer as u64..self.restorer as u64 + 9
    }

    /// The same action, made to return like one that libc installed. The kernel has no code of its own for that here.
    pub fn returning_like(self, installed: Action) -> Action {
        const SA_RESTORER: u64 = 0x0400_0000;
        Action { flags: self.flags | SA_RESTORER, restorer: installed.restorer, ..self }
    }
}

/// Begins to load these bytes into the cache. They need not be mapped.
pub fn prefetch(start: u64, bytes: u64) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    const CACHE_LINE: u64 = 64;
    for line in (start & !(CACHE_LINE - 1)..start.saturating_add(bytes)).step_by(CACHE_LINE as usize) {
        // SAFETY: the instruction is a hint, and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line as *const i8) };
    }
}

/// The instruction that goes on at the template's one operand, with the arguments and the return address as they are.
#[cfg(not(test))]
macro_rules! jump_to {
    () => {
        "jmp {}"
    };
}
#[cfg(not(test))]
pub(crate) use jump_to;
