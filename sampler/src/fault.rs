//! Survives the agent's own memory faults, and passes every other fault on.
//!
//! Both kinds of recovery edit the saved registers and return: a [`SafeMemory`] load resumes after
//! itself, and a [`Guard::call`] resumes as if the function had returned. The handler uses no stack at all,
//! so HotSpot's is entered just as the kernel would have entered it.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use jprof_walk::{Address, Memory};

use super::context::thread_pointer;
use super::ring::RING_COUNT;

/// A handler that takes `SA_SIGINFO`'s three arguments.
pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// If another library puts its handler over ours, ours goes on top again. That library may forward to
/// the handler that it replaced, so each installation is a function of its own, with its own successor.
pub const HANDLERS: [Handler; 4] = [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>];
/// The signals that a bad read raises.
pub const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The handler that each installation replaced, by signal.
pub static SUCCESSORS: [[AtomicUsize; 2]; 4] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; 4];

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// The process's own memory, where a bad read gives `None`. A value is proof that the fault handler is installed.
#[derive(Clone, Copy)]
pub struct SafeMemory(());

impl SafeMemory {
    /// The memory, once the fault handler has been installed. It is never removed.
    pub fn get() -> Option<SafeMemory> {
        IS_INSTALLED.load(Ordering::Acquire).then_some(SafeMemory(()))
    }

    /// Notes that the fault handler has been installed.
    ///
    /// # Safety
    /// From now on, each of [`SIGNALS`] reaches one of [`HANDLERS`].
    pub unsafe fn handler_was_installed() -> SafeMemory {
        IS_INSTALLED.store(true, Ordering::Release);
        SafeMemory(())
    }

    /// The same proof, for what keeps a reference to its memory.
    pub fn as_static(self) -> &'static SafeMemory {
        &SafeMemory(())
    }
}

/// An entry of the section `jprof_loads`: where a load is and where to resume, each relative to its field.
#[repr(C)]
struct Load {
    instruction: i32,
    resume: i32,
}

macro_rules! load {
    ($instruction:literal, $at:expr) => {{
        let (value, loaded): (u64, u32);
        // SAFETY: if the load faults, `on_fault` resumes at label 3 with `loaded` still zero.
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

impl Memory for SafeMemory {
    #[inline(always)]
    fn u64(&self, at: Address) -> Option<u64> {
        load!("mov {value}, qword ptr [{at}]", at)
    }

    #[inline(always)]
    fn u32(&self, at: Address) -> Option<u32> {
        load!("mov {value:e}, dword ptr [{at}]", at).map(|value| value as u32)
    }

    #[inline(always)]
    fn u16(&self, at: Address) -> Option<u16> {
        load!("movzx {value:e}, word ptr [{at}]", at).map(|value| value as u16)
    }

    #[inline(always)]
    fn u8(&self, at: Address) -> Option<u8> {
        load!("movzx {value:e}, byte ptr [{at}]", at).map(|value| value as u8)
    }
}

/// The way back from a function that may fault. Each ring has one.
#[repr(C)]
pub struct Guard {
    /// The stack pointer to resume with; 0 outside the call.
    stack: AtomicU64,
    /// The calling thread.
    thread: AtomicU64,
}

/// The guards, by ring.
pub static GUARDS: [Guard; RING_COUNT] =
    [const { Guard { stack: AtomicU64::new(0), thread: AtomicU64::new(0) } }; RING_COUNT];

impl Guard {
    /// Calls `function` with three integer arguments, and says whether it returned without a fault.
    ///
    /// # Safety
    /// The caller holds this guard's ring. `function` takes such arguments, and may be abandoned
    /// at any instruction: it takes no lock.
    pub unsafe fn call(&self, function: *const c_void, [first, second, third]: [u64; 3]) -> bool {
        self.thread.store(thread_pointer(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { call_and_remember(first, second, third, function, self.stack.as_ptr()) }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn call_and_remember(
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
        leave = sym leave_call,
    )
}

/// The end of `call_and_remember`, entered with the remembered stack pointer and the result in rax.
#[unsafe(naked)]
unsafe extern "C" fn leave_call() {
    naked_asm!(
        "pop r8",
        "mov qword ptr [r8], 0",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret"
    )
}

/// The offset in a `ucontext_t` of a saved register.
const fn saved(register: c_int) -> usize {
    let registers = offset_of!(libc::ucontext_t, uc_mcontext.gregs);
    registers.wrapping_add(size_of::<libc::greg_t>().wrapping_mul(register as usize))
}

/// Edits the saved registers if the fault is the agent's own, and otherwise jumps to the previous handler.
#[unsafe(naked)]
unsafe extern "C" fn on_fault<const INSTALLATION: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    /// An address this near to the table of loads may be in the same library.
    const LARGEST_AGENT: u64 = 64 << 20;
    naked_asm!(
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
        "4: lea r8, [rip + {guards}]",
        "lea r9, [r8 + {guard_count} * {guard_size}]",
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
        "lea rcx, [rip + {successors} + 16 * {installation}]",
        "mov rcx, [rcx + rax * 8]",
        "xor eax, eax",
        "jmp rcx",
        code = const offset_of!(libc::siginfo_t, si_code),
        rip = const saved(libc::REG_RIP),
        rsp = const saved(libc::REG_RSP),
        rax = const saved(libc::REG_RAX),
        largest_agent = const LARGEST_AGENT,
        instruction = const offset_of!(Load, instruction),
        resume = const offset_of!(Load, resume),
        load_size = const size_of::<Load>(),
        guards = sym GUARDS,
        guard_count = const RING_COUNT,
        guard_size = const size_of::<Guard>(),
        guard_stack = const offset_of!(Guard, stack),
        guard_thread = const offset_of!(Guard, thread),
        leave = sym leave_call,
        sigbus = const libc::SIGBUS,
        successors = sym SUCCESSORS,
        installation = const INSTALLATION,
    )
}
