//! Loads and calls that survive a fault, and the code of the handler that resumes them.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

use jprof_walk::Address;

macro_rules! load {
    ($instruction:literal, $at:expr) => {{
        let (value, loaded): (u64, u32);
        // SAFETY: if the load faults, the fault handler resumes at label 3 with `loaded` still zero.
        unsafe {
            asm!(
                "xor {loaded:e}, {loaded:e}",
                concat!("2: ", $instruction),
                "inc {loaded:e}",
                "3:",
                ".pushsection jprof_loads, \"aR\"",
                ".balign 4",
                ".long 2b - .",
                ".long 3b - .",
                ".popsection",
                at = in(reg) $at.0,
                value = lateout(reg) value,
                loaded = out(reg) loaded,
                options(nostack, readonly),
            );
        }
        (loaded != 0).then_some(value)
    }};
}

#[inline(always)]
pub(crate) fn load_u64(at: Address) -> Option<u64> {
    load!("mov {value}, qword ptr [{at}]", at)
}

#[inline(always)]
pub(crate) fn load_u32(at: Address) -> Option<u32> {
    load!("mov {value:e}, dword ptr [{at}]", at).map(|value| value as u32)
}

#[inline(always)]
pub(crate) fn load_u16(at: Address) -> Option<u16> {
    load!("movzx {value:e}, word ptr [{at}]", at).map(|value| value as u16)
}

#[inline(always)]
pub(crate) fn load_u8(at: Address) -> Option<u8> {
    load!("movzx {value:e}, byte ptr [{at}]", at).map(|value| value as u8)
}

/// Stores `new` if the word is `old`, and gives what the word was.
///
/// # Safety
/// Whatever uses the word can do with `new`.
pub(crate) unsafe fn compare_exchange(at: Address, old: u64, new: u64) -> Option<u64> {
    let (found, has_run): (u64, u32);
    // SAFETY: the caller's promise; a fault is handled as a load's is.
    unsafe {
        asm!(
            "xor {has_run:e}, {has_run:e}",
            "2: lock cmpxchg qword ptr [{at}], {new}",
            "inc {has_run:e}",
            "3:",
            ".pushsection jprof_loads, \"aR\"",
            ".balign 4",
            ".long 2b - .",
            ".long 3b - .",
            ".popsection",
            at = in(reg) at.0,
            new = in(reg) new,
            inout("rax") old => found,
            has_run = out(reg) has_run,
            options(nostack),
        );
    }
    (has_run != 0).then_some(found)
}

/// Calls `function(a, b, c)`, and says whether it returned. Meanwhile `stack` holds the stack pointer from which the
/// fault handler can make this return false instead; afterwards it holds 0.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_guarded(
    a: u64,
    b: u64,
    c: u64,
    function: *const c_void,
    stack: *mut u64,
) -> bool {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push r8",
        "mov [r8], rsp",
        "call rcx",
        "mov eax, 1",
        "jmp {leave}",
        leave = sym recovery::leave_call,
    )
}

/// What the expansion of [`fault_handler`] refers to.
pub(crate) mod recovery {
    use core::mem::offset_of;

    /// An address this near to the table of loads may be in the same library.
    pub const LARGEST_AGENT: u64 = 64 << 20;

    /// An entry of the section `jprof_loads`: where a load is and where to resume, each relative to its field.
    #[repr(C)]
    pub struct Load {
        pub instruction: i32,
        pub resume: i32,
    }

    /// The end of `call_guarded`, entered with the remembered stack pointer and the result in rax.
    #[unsafe(naked)]
    pub unsafe extern "C" fn leave_call() {
        core::arch::naked_asm!(
            "pop r8",
            "mov qword ptr [r8], 0",
            "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
            "ret"
        )
    }

    /// The offset in a `ucontext_t` of a saved register.
    pub const fn saved(register: libc::c_int) -> usize {
        let registers = offset_of!(libc::ucontext_t, uc_mcontext.gregs);
        registers.wrapping_add(size_of::<libc::greg_t>().wrapping_mul(register as usize))
    }
}

/// The body of a naked handler of SIGSEGV and SIGBUS. It uses no stack.
///
/// A load of this file's resumes after itself. If the thread has one of the first `guards_used` of `guards`, it resumes
/// in [`call_guarded`]. Otherwise this jumps to `previous[installation][signal == SIGBUS]`.
macro_rules! fault_handler {
    (guards: $guards:path, guard: $guard:ty, guards_used: $used:path, previous: $previous:path, installation: $installation:expr $(,)?) => {
        core::arch::naked_asm!(
            // A positive code means that the processor raised the signal, and that nobody sent it.
            "cmp dword ptr [rsi + {code}], 0",
            "jle 7f",
            // The linker defines these around the array of `Load`. Hidden, each copy of the agent finds its own.
            ".hidden __start_jprof_loads, __stop_jprof_loads",
            "lea r8, [rip + __start_jprof_loads]",
            "lea r9, [rip + __stop_jprof_loads]",
            // HotSpot's null checks and safepoint polls fault far from the agent. They must stay cheap, and skip the search.
            "mov rcx, [rdx + {rip}]",
            "lea rax, [rcx + {largest_agent}]",
            "sub rax, r8",
            "cmp rax, 2 * {largest_agent}",
            "jae 4f",
            "2: movsxd rax, dword ptr [r8 + {instruction}]",
            "lea rax, [rax + r8 + {instruction}]",
            "cmp rax, rcx",
            "jne 3f",
            "movsxd rax, dword ptr [r8 + {resume}]",
            "lea rax, [rax + r8 + {resume}]",
            "mov [rdx + {rip}], rax",
            "ret",
            "3: add r8, {load_size}",
            "cmp r8, r9",
            "jb 2b",
            // Look for a guarded call that this thread is in.
            "4: imul r9, [rip + {guards_used}], {guard_size}",
            "test r9, r9",
            "jz 7f",
            "lea r8, [rip + {guards}]",
            "add r9, r8",
            "mov rcx, fs:0",
            "5: mov rax, [r8 + {guard_stack}]",
            "test rax, rax",
            "jz 6f",
            "cmp rcx, [r8 + {guard_thread}]",
            "jne 6f",
            "mov [rdx + {rsp}], rax",
            "lea rax, [rip + {leave}]",
            "mov [rdx + {rip}], rax",
            "mov qword ptr [rdx + {rax}], 0",
            "ret",
            "6: add r8, {guard_size}",
            "cmp r8, r9",
            "jb 5b",
            // The handler that this installation replaced is a function, and was stored first.
            "7: xor eax, eax",
            "cmp edi, {sigbus}",
            "sete al",
            "lea rcx, [rip + {previous} + 16 * {installation}]",
            "mov rcx, [rcx + rax * 8]",
            "xor eax, eax",
            "jmp rcx",
            code = const core::mem::offset_of!(libc::siginfo_t, si_code),
            rip = const $crate::arch::recovery::saved(libc::REG_RIP),
            rsp = const $crate::arch::recovery::saved(libc::REG_RSP),
            rax = const $crate::arch::recovery::saved(libc::REG_RAX),
            largest_agent = const $crate::arch::recovery::LARGEST_AGENT,
            instruction = const core::mem::offset_of!($crate::arch::recovery::Load, instruction),
            resume = const core::mem::offset_of!($crate::arch::recovery::Load, resume),
            load_size = const size_of::<$crate::arch::recovery::Load>(),
            guards = sym $guards,
            guards_used = sym $used,
            guard_size = const size_of::<$crate::arch::CacheAligned<$guard>>(),
            guard_stack = const core::mem::offset_of!($guard, stack),
            guard_thread = const core::mem::offset_of!($guard, thread),
            leave = sym $crate::arch::recovery::leave_call,
            sigbus = const libc::SIGBUS,
            previous = sym $previous,
            installation = const $installation,
        )
    };
}
pub(crate) use fault_handler;
