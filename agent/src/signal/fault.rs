//! Survives the agent's own memory faults, and passes every other fault on.
//!
//! Both kinds of recovery edit the saved registers and return: a [`SafeMemory`] load resumes after
//! itself, and a [`Guard::call`] resumes as if the function had returned.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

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

/// The process's own memory, read without risk once the fault handler is installed.
#[derive(Clone, Copy)]
pub struct SafeMemory;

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

/// Where to resume, if `pc` is one of the loads above.
fn resume_after_load(pc: u64) -> Option<u64> {
    let (start, stop): (*const Load, *const Load);
    // SAFETY: the linker defines both symbols, around an array of `Load`. They are hidden, so that
    // two copies of the agent each find their own.
    let loads = unsafe {
        asm!(
            ".hidden __start_jprof_loads, __stop_jprof_loads",
            "lea {}, [rip + __start_jprof_loads]",
            "lea {}, [rip + __stop_jprof_loads]",
            out(reg) start,
            out(reg) stop,
            options(nostack, nomem, pure, preserves_flags),
        );
        std::slice::from_raw_parts(start, stop.offset_from_unsigned(start))
    };
    let target = |field: &i32| (std::ptr::from_ref(field) as u64).wrapping_add_signed((*field).into());
    loads.iter().find(|load| target(&load.instruction) == pc).map(|load| target(&load.resume))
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

/// Edits the registers if the fault is the agent's own.
fn recover(registers: &mut [libc::greg_t; 23]) -> bool {
    const RIP: usize = libc::REG_RIP as usize;
    const RSP: usize = libc::REG_RSP as usize;
    const RAX: usize = libc::REG_RAX as usize;
    // Every fault of the agent's is under its own code, which is not where HotSpot's null checks and
    // safepoint polls fault. Those must stay cheap, so they skip the search.
    if is_agent_code(registers[RIP] as u64)
        && let Some(resume) = resume_after_load(registers[RIP] as u64)
    {
        registers[RIP] = resume as i64;
        return true;
    }
    let thread = thread_pointer();
    let stack = |guard: &Guard| guard.stack.load(Ordering::Relaxed);
    let own = GUARDS.iter().find(|guard| stack(guard) != 0 && guard.thread.load(Ordering::Relaxed) == thread);
    own.is_some_and(|guard| {
        (registers[RIP], registers[RSP], registers[RAX]) =
            (leave_call as *const () as i64, stack(guard) as i64, 0);
        true
    })
}

/// Whether an address is near enough to this function to be in the same library.
fn is_agent_code(pc: u64) -> bool {
    const LARGEST_AGENT: u64 = 64 << 20;
    pc.abs_diff(is_agent_code as *const () as u64) < LARGEST_AGENT
}

unsafe extern "C" fn on_fault<const INSTALLATION: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel, or a handler that forwards, passes its own `siginfo_t` and `ucontext_t`.
    // A positive code means that the processor raised the signal, and that nobody sent it.
    if unsafe { (*info).si_code > 0 && recover(&mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs) }
    {
        return;
    }
    let successor =
        SUCCESSORS.get(INSTALLATION).and_then(|pair| pair.get(usize::from(signal == libc::SIGBUS)));
    if let Some(successor) = successor {
        // SAFETY: the address was stored before this handler was installed.
        unsafe { forward(successor.load(Ordering::Acquire), signal, info, context) };
    }
}

/// Calls a handler that ours replaced.
///
/// # Safety
/// `handler` came from `sigaction`. One that takes a single argument ignores the other registers.
pub unsafe fn forward(handler: usize, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if handler != libc::SIG_DFL && handler != libc::SIG_IGN {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    }
}
