//! Stand-ins for C++ virtual functions of any signature, which log one thread's calls and go on to the real function.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// There is a stand-in for this many slots.
pub const LOGGED_SLOTS: usize = 48;
const MAX_CALLS: usize = 64;
const STAND_IN_BYTES: u64 = 11;

/// A call.
#[derive(Clone, Copy)]
pub struct VirtualCall {
    /// Its function's position in the vtable.
    pub slot: usize,
    /// The argument after `this`, if it has one.
    pub argument: u64,
    /// The value of the watched word at that moment.
    pub watched: u64,
}

#[repr(C)]
struct Log {
    /// The thread pointer of the thread whose calls are logged.
    thread: AtomicU64,
    watched: AtomicU64,
    count: AtomicU64,
    calls: [[AtomicU64; 4]; MAX_CALLS],
    originals: [AtomicU64; LOGGED_SLOTS],
}

static LOG: Log = Log {
    thread: AtomicU64::new(0),
    watched: AtomicU64::new(0),
    count: AtomicU64::new(0),
    calls: [const { [const { AtomicU64::new(0) }; 4] }; MAX_CALLS],
    originals: [const { AtomicU64::new(0) }; LOGGED_SLOTS],
};

/// All the stand-ins. They change only `rax`, `r10` and `r11`, in which no argument is passed.
#[unsafe(naked)]
unsafe extern "C" fn stand_ins() {
    naked_asm!(
        ".set .Ljprof_slot, 0",
        ".rept {slots}",
        // mov r11d, slot; jmp 2f. Spelt out, so that each has the same length.
        ".byte 0x41, 0xbb",
        ".long .Ljprof_slot",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Ljprof_slot, .Ljprof_slot + 1",
        ".endr",
        "2: lea r10, [rip + {log}]",
        "mov rax, fs:[0]",
        "cmp rax, [r10 + {thread}]",
        "jne 3f",
        "mov rax, [r10 + {count}]",
        "cmp rax, {max_calls}",
        "jae 3f",
        "inc qword ptr [r10 + {count}]",
        "shl rax, 5",
        "lea rax, [r10 + rax + {calls}]",
        "mov [rax], r11",
        "mov [rax + 8], rsi",
        "mov rsi, [r10 + {watched}]",
        "mov rsi, [rsi]",
        "mov [rax + 16], rsi",
        "mov rsi, [rax + 8]",
        "3: jmp [r10 + 8 * r11 + {originals}]",
        slots = const LOGGED_SLOTS,
        max_calls = const MAX_CALLS,
        log = sym LOG,
        thread = const offset_of!(Log, thread),
        watched = const offset_of!(Log, watched),
        count = const offset_of!(Log, count),
        calls = const offset_of!(Log, calls),
        originals = const offset_of!(Log, originals),
    )
}

/// The address of the stand-in for a slot that has the function `original`.
pub fn stand_in(slot: usize, original: u64) -> u64 {
    LOG.originals[slot].store(original, SeqCst);
    stand_ins as *const () as u64 + slot as u64 * STAND_IN_BYTES
}

/// The first calls that reach a stand-in from the calling thread during `work`. Only one thread may use this.
pub fn log_virtual_calls(watched: &AtomicU64, work: impl FnOnce()) -> Vec<VirtualCall> {
    let thread: u64;
    // SAFETY: the first word of a thread's control block is its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) thread, options(nostack, readonly, preserves_flags)) };
    LOG.count.store(0, SeqCst);
    LOG.watched.store(watched.as_ptr() as u64, SeqCst);
    LOG.thread.store(thread, SeqCst);
    work();
    LOG.thread.store(0, SeqCst);
    let call = |words: &[AtomicU64; 4]| {
        let [slot, argument, watched, _] = words.each_ref().map(|word| word.load(SeqCst));
        VirtualCall { slot: slot as usize, argument, watched }
    };
    LOG.calls.iter().take(LOG.count.load(SeqCst) as usize).map(call).collect()
}
