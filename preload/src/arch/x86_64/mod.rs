//! x86-64.

/// Ends the process, without a C library.
pub fn trap() -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
