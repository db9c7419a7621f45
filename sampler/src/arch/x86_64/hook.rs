//! What a hook needs to take a sample without a signal: its own registers, and a call on another stack.

use core::arch::asm;

use jprof_walk::Address;

/// The next instruction, the stack pointer and the frame pointer of the function that this is inlined into. A walk can
/// begin with them until that function returns.
#[inline(always)]
pub(crate) fn here() -> [Address; 3] {
    let (pc, sp, fp);
    // SAFETY: only reads registers. Without `nostack`, the compiler has made the function's frame by now.
    unsafe {
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp);
    }
    [Address(pc), Address(sp), Address(fp)]
}

/// The context that a signal would have at that place, with no signal blocked.
pub(crate) fn context_at(place: [Address; 3], has_alternate_stack: bool) -> libc::ucontext_t {
    // SAFETY: all zeros is a valid context.
    let mut context: libc::ucontext_t = unsafe { core::mem::zeroed() };
    for (register, value) in [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].into_iter().zip(place) {
        if let Some(saved) = context.uc_mcontext.gregs.get_mut(register as usize) {
            *saved = value.0 as i64;
        }
    }
    context.uc_stack.ss_size = has_alternate_stack.into();
    context
}

/// Runs `work` with the stack pointer at `top`.
///
/// # Safety
/// `top` is a multiple of 16, and the end of a stack that is large enough and that nothing else uses meanwhile.
pub(crate) unsafe fn call_on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: the caller's promise; the callee preserves r12.
    unsafe {
        asm!(
            "xchg r12, rsp",
            "call {run}",
            "mov rsp, r12",
            run = sym run,
            inout("r12") top => _,
            in("rdi") &raw mut work,
            clobber_abi("C"),
        );
    }
}
