//! The handler of every sampling signal: moves to a stack of its own, finds out who sent the signal, and passes on
//! those of others.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::clock;
use super::context::Context;
use super::mailbox::MAILBOXES;
use super::sampler::Sampler;
use super::stacks;
use super::thread_timer::{self, Slot, TIMERS_PER_KIND};

/// The code of a perf event's signal.
const POLL_IN: c_int = 1;
/// In a signal's value, the bit that makes the number a mailbox's and not a timer's.
pub const FOR_MAILBOX: u32 = 1 << 31;
/// The bits of an address that are left out of the signature.
const SIGNATURE_SHIFT: u32 = 12;

/// The handler that ours replaced, by signal.
pub static SUCCESSORS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
/// The agent's signals that gave no sample because the handler had no stack to run on, by signal.
pub static DROPPED: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];

/// The kernel's `siginfo_t`, in the fields that sampling signals use.
#[repr(C)]
pub struct SignalInfo {
    /// The signal.
    pub signal: c_int,
    /// Unused.
    pub errno: c_int,
    /// What sent it.
    pub code: c_int,
    /// The sender's pid and uid, a timer's id and overruns, or the poll band.
    pub sender: u64,
    /// The sender's value; for a perf event, its descriptor in the low half.
    pub value: u64,
    /// The rest of the 128 bytes.
    pub unused: [u64; 12],
}

/// A signal's value that carries a number, and marks the signal as from this copy of the agent.
pub fn signed(number: u32) -> u64 {
    (SUCCESSORS.as_ptr() as u64 >> SIGNATURE_SHIFT) << 32 | u64::from(number)
}

/// The entry point. It writes nothing to the stack that it is entered on, and jumps to the previous handler with the
/// stack and the arguments that it was given.
///
/// # Safety
/// Only the kernel, or a handler that forwards, calls this, and only after [`stacks::map`] has succeeded.
#[unsafe(naked)]
pub unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    naked_asm!(
        // Claim the first free stack. r8 is its flag, and r9 its top.
        "lea r8, [rip + {claimed}]",
        "lea rcx, [r8 + {count}]",
        "mov r9, [rip + {base}]",
        "2: add r9, {stride}",
        "cmp byte ptr [r8], 0",
        "jne 3f",
        "mov al, 1",
        "xchg [r8], al",
        "test al, al",
        "jz 4f",
        "3: inc r8",
        "cmp r8, rcx",
        "jb 2b",
        // None is free. The signal is dropped if it is a timer's with the signature, or from a perf event with a tap.
        "cmp dword ptr [rsi + {code}], {poll_in}",
        "je 5f",
        "cmp dword ptr [rsi + {code}], {si_timer}",
        "jne 7f",
        "lea rax, [rip + {successors}]",
        "shr rax, {signature_shift}",
        "cmp eax, [rsi + {value} + 4]",
        "je 6f",
        "jmp 7f",
        "5: mov eax, [rsi + {value}]",
        "and eax, {taps} - 1",
        "imul rax, rax, {slot_size}",
        "lea rcx, [rip + {perf_taps}]",
        "cmp byte ptr [rcx + rax + {slot_state}], {free}",
        "je 7f",
        "6: mov eax, edi",
        "and eax, 31",
        "lea rcx, [rip + {dropped}]",
        "lock inc qword ptr [rcx + rax * 8]",
        "ret",
        // Take the sample. The stack is released only once the stack pointer has left it.
        "4: xchg r9, rsp",
        "push r9; push r8; push rdi; push rsi; push rdx; push rdx",
        "call {handle}",
        "pop rdx; pop rdx; pop rsi; pop rdi; pop r8; pop rsp",
        "mov byte ptr [r8], 0",
        "test al, al",
        "jnz 8f",
        // Pass it on, unless it had no handler.
        "7: mov eax, edi",
        "and eax, 31",
        "lea rcx, [rip + {successors}]",
        "mov rcx, [rcx + rax * 8]",
        "cmp rcx, {ignore}",
        "jbe 8f",
        "xor eax, eax",
        "jmp rcx",
        "8: ret",
        claimed = sym stacks::CLAIMED,
        count = const stacks::COUNT,
        base = sym stacks::BASE,
        stride = const stacks::STRIDE,
        code = const offset_of!(SignalInfo, code),
        value = const offset_of!(SignalInfo, value),
        poll_in = const POLL_IN,
        si_timer = const libc::SI_TIMER,
        signature_shift = const SIGNATURE_SHIFT,
        taps = const TIMERS_PER_KIND,
        slot_size = const size_of::<Slot>(),
        slot_state = const Slot::STATE_OFFSET,
        free = const thread_timer::FREE,
        perf_taps = sym thread_timer::PERF_TAPS,
        dropped = sym DROPPED,
        handle = sym handle,
        successors = sym SUCCESSORS,
        ignore = const libc::SIG_IGN,
    )
}

/// Takes the sample, and says whether the signal was the agent's own.
extern "C" fn handle(signal: c_int, info: &SignalInfo, context: &libc::ucontext_t) -> bool {
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    let (context, time) = (Context(context), clock::now());
    let own =
        stacks::without_alternate_stack(context, || dispatch(info, context, time)).unwrap_or_else(|| {
            let own = match info.code {
                POLL_IN => Slot::of_descriptor(info.value as c_int).is_some_and(|slot| !slot.is_free()),
                code => code == libc::SI_TIMER && info.value == signed(info.value as u32),
            };
            DROPPED.get(signal as usize).map(|dropped| dropped.fetch_add(own.into(), Ordering::Relaxed));
            own
        });
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    own
}

fn dispatch(info: &SignalInfo, context: Context, time: u64) -> bool {
    let number = info.value as u32;
    let fire = |slot: Option<&Slot>| {
        Sampler::with_active(|sampler| slot.is_some_and(|slot| slot.fire(sampler, context, time)))
    };
    match info.code {
        POLL_IN => fire(Slot::of_descriptor(number as c_int)) == Some(true),
        libc::SI_TIMER if info.value == signed(number) && number & FOR_MAILBOX == 0 => {
            fire(Slot::of_timer(number));
            true
        }
        libc::SI_TIMER if info.value == signed(number) => {
            let mailbox = MAILBOXES.get((number & !FOR_MAILBOX) as usize);
            Sampler::with_active(|sampler| mailbox.map(|mailbox| mailbox.answer(sampler, context, time)));
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static PASSED_ON: AtomicU64 = AtomicU64::new(0);

    extern "C" fn previous(signal: c_int, info: &SignalInfo, _: *mut c_void) {
        PASSED_ON.fetch_add((signal == info.signal).into(), Ordering::Relaxed);
    }

    #[test]
    fn without_a_free_stack_own_signals_are_counted_and_others_are_passed_on() {
        let signal = libc::SIGUSR1;
        stacks::map().unwrap();
        SUCCESSORS[signal as usize].store(previous as *const () as usize, Ordering::Relaxed);
        let deliver_three = || {
            for (code, value) in [(libc::SI_TIMER, signed(7)), (libc::SI_TIMER, 7), (POLL_IN, 7)] {
                let mut info = SignalInfo { signal, errno: 0, code, sender: 0, value, unused: [0; 12] };
                // SAFETY: all zeros is a valid context, and the stacks are mapped.
                unsafe {
                    let mut context: libc::ucontext_t = std::mem::zeroed();
                    on_signal(signal, (&raw mut info).cast(), (&raw mut context).cast());
                }
            }
            (DROPPED[signal as usize].swap(0, Ordering::Relaxed), PASSED_ON.swap(0, Ordering::Relaxed))
        };
        let [others @ .., last] = &stacks::CLAIMED;
        others.iter().for_each(|claimed| claimed.store(true, Ordering::Relaxed));
        assert_eq!(deliver_three(), (0, 2));
        assert!(!last.swap(true, Ordering::Relaxed));
        assert_eq!(deliver_three(), (1, 2));
    }
}
