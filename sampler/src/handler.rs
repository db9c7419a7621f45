//! The handler of every sampling signal: moves to a stack of its own, finds out who sent the signal, and passes on
//! those of others.

use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use crate::arch::{self, CacheAligned};
use crate::clock;
use crate::context::Context;
use crate::mailbox::MAILBOXES;
use crate::per_cpu;
use crate::probe_signal;
use crate::sampler::Sampler;
use crate::stacks;
use crate::thread_timer::{self, Slot, TIMERS_PER_KIND};

/// The code of a perf event's signal.
const POLL_IN: c_int = 1;
/// In a signal's value, the bit that makes the number a mailbox's and not a timer's.
pub const FOR_MAILBOX: u32 = 1 << 31;
/// The signature is 32 bits of a static's address, from this bit on. Two copies of the agent differ there.
const SIGNATURE_SHIFT: u32 = 12;

/// The handler that ours replaced, by signal.
static PREVIOUS_HANDLERS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
/// The agent's signals that gave no sample because the handler had no stack to run on, by signal. A handler comes
/// here only after it has found every stack claimed.
static DROPPED: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];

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
pub fn signal_value(number: u32) -> u64 {
    (PREVIOUS_HANDLERS.as_ptr() as u64 >> SIGNATURE_SHIFT) << 32 | u64::from(number)
}

/// Has [`on_signal`] pass the signals that others send on to `handler`. It comes before that is installed.
///
/// # Safety
/// `handler` is `SIG_DFL`, `SIG_IGN`, or the address of a function that handles `signal`.
pub unsafe fn set_previous_handler(signal: c_int, handler: usize) {
    if let Some(previous) = PREVIOUS_HANDLERS.get(signal as usize) {
        previous.store(handler, Ordering::Release);
    }
}

/// The samples of this signal that were dropped since the last call, for want of a stack.
pub fn take_dropped(signal: c_int) -> u64 {
    DROPPED.get(signal as usize).map_or(0, |dropped| dropped.swap(0, Ordering::Relaxed))
}

/// The entry point. It writes nothing to the stack that it is entered on, and jumps to the previous handler with the
/// stack and the arguments that it was given.
///
/// # Safety
/// Only the kernel, or a handler that forwards, calls this, and only after [`stacks::lend`].
#[unsafe(naked)]
pub unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    arch::signal_entry!(
        claimed = sym stacks::CLAIMED,
        claim_size = const size_of::<CacheAligned<AtomicBool>>(),
        stack_count = const stacks::COUNT,
        base = sym stacks::BASE,
        stride = sym stacks::STRIDE,
        code = const offset_of!(SignalInfo, code),
        value = const offset_of!(SignalInfo, value),
        poll_in = const POLL_IN,
        si_timer = const libc::SI_TIMER,
        signature_shift = const SIGNATURE_SHIFT,
        timer_count = const TIMERS_PER_KIND,
        slot_size = const size_of::<Slot>(),
        slot_state = const Slot::STATE_OFFSET,
        free = const thread_timer::FREE,
        perf_timers = sym thread_timer::PERF_TIMERS,
        dropped = sym DROPPED,
        handle = sym handle,
        previous = sym PREVIOUS_HANDLERS,
        ignore = const libc::SIG_IGN,
    )
}

/// Takes the sample, and says whether the signal was the agent's own.
extern "C" fn handle(signal: c_int, info: &SignalInfo, context: &libc::ucontext_t, processor: usize) -> bool {
    if info.code == POLL_IN && probe_signal::handle(info.value as c_int, Context(context), processor) {
        return true;
    }
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    let (context, time) = (Context(context), clock::now());
    let own = stacks::without_alternate_stack(context, || dispatch(info, context, time, processor))
        .unwrap_or_else(|| {
            let own = match info.code {
                POLL_IN => Slot::of_descriptor(info.value as c_int).is_some_and(|slot| !slot.is_free()),
                code => code == libc::SI_TIMER && info.value == signal_value(info.value as u32),
            };
            DROPPED.get(signal as usize).map(|dropped| dropped.fetch_add(own.into(), Ordering::Relaxed));
            own
        });
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    own
}

fn dispatch(info: &SignalInfo, context: Context, time: u64, processor: usize) -> bool {
    let number = info.value as u32;
    let fire = |slot: Option<&Slot>| {
        Sampler::with_active_on(processor, |sampler| {
            slot.is_some_and(|slot| slot.fire(sampler, context, time))
        })
    };
    match info.code {
        POLL_IN => {
            let slot = Slot::of_descriptor(number as c_int);
            fire(slot) == Some(true) || slot.is_some_and(Slot::takes_late_signal)
        }
        libc::SI_KERNEL => {
            Sampler::with_active_on(processor, |sampler| {
                per_cpu::fire(sampler, info.signal, context, time, processor)
            }) == Some(true)
        }
        libc::SI_TIMER if info.value == signal_value(number) && number & FOR_MAILBOX == 0 => {
            fire(Slot::of_timer(number));
            true
        }
        libc::SI_TIMER if info.value == signal_value(number) => {
            let mailbox = MAILBOXES.get((number & !FOR_MAILBOX) as usize);
            Sampler::with_active_on(processor, |sampler| {
                mailbox.map(|mailbox| mailbox.answer(sampler, context, time))
            });
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, MutexGuard, Once};

    use super::*;

    const SIGNAL: c_int = libc::SIGUSR1;
    static PASSED_ON: AtomicU64 = AtomicU64::new(0);

    extern "C" fn previous(signal: c_int, info: &SignalInfo, _: *mut c_void) {
        PASSED_ON.fetch_add((signal == info.signal).into(), Ordering::Relaxed);
    }

    /// Gives one test at a time the stacks, all of them free.
    fn free_stacks() -> MutexGuard<'static, ()> {
        static TURN: Mutex<()> = Mutex::new(());
        static LENT: Once = Once::new();
        // SAFETY: the memory is never freed, and `previous` takes a handler's arguments.
        LENT.call_once(|| unsafe {
            let memory = vec![0u128; stacks::COUNT * stacks::BYTES / size_of::<u128>()].leak();
            stacks::lend(memory.as_mut_ptr().cast(), stacks::BYTES);
            set_previous_handler(SIGNAL, previous as *const () as usize);
        });
        let turn = TURN.lock().unwrap();
        stacks::CLAIMED.iter().for_each(|claimed| claimed.0.store(false, Ordering::Relaxed));
        turn
    }

    fn deliver(code: c_int, value: u64) {
        let mut info = SignalInfo { signal: SIGNAL, errno: 0, code, sender: 0, value, unused: [0; 12] };
        // SAFETY: all zeros is a valid context, and the stacks have been lent.
        unsafe {
            let mut context: libc::ucontext_t = std::mem::zeroed();
            on_signal(SIGNAL, (&raw mut info).cast(), (&raw mut context).cast());
        }
    }

    #[test]
    fn without_a_free_stack_own_signals_are_counted_and_others_are_passed_on() {
        let _turn = free_stacks();
        let deliver_three = || {
            for (code, value) in [(libc::SI_TIMER, signal_value(7)), (libc::SI_TIMER, 7), (POLL_IN, 7)] {
                deliver(code, value);
            }
            (take_dropped(SIGNAL), PASSED_ON.swap(0, Ordering::Relaxed))
        };
        stacks::CLAIMED.iter().for_each(|claimed| claimed.0.store(true, Ordering::Relaxed));
        for only_free in &stacks::CLAIMED {
            only_free.0.store(false, Ordering::Relaxed);
            assert_eq!(deliver_three(), (0, 2));
            assert!(!only_free.0.swap(true, Ordering::Relaxed));
        }
        assert_eq!(deliver_three(), (1, 2));
    }

    /// The stacks that a signal writes to when it comes to this thread.
    fn stacks_written() -> Vec<usize> {
        let top_word = |index: usize| {
            (stacks::BASE.load(Ordering::Relaxed) + (index + 1) * stacks::BYTES - 8) as *mut u64
        };
        // SAFETY: the words are in the stacks, on which no handler runs meanwhile.
        unsafe {
            (0..stacks::COUNT).for_each(|index| top_word(index).write(0));
            deliver(libc::SI_TIMER, signal_value(7));
            (0..stacks::COUNT).filter(|&index| top_word(index).read() != 0).collect()
        }
    }

    #[test]
    fn each_processor_has_a_stack_of_its_own_and_takes_the_next_if_that_is_claimed() {
        let _turn = free_stacks();
        // SAFETY: all zeros is an empty set, and the kernel reads no more than its size.
        let move_to = |processor: &usize| unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(*processor, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
        };
        for processor in (0..stacks::COUNT).filter(move_to) {
            assert_eq!((arch::processor(), stacks_written()), (processor, vec![processor]));
            stacks::CLAIMED[processor].0.store(true, Ordering::Relaxed);
            assert_eq!(stacks_written(), [(processor + 1) % stacks::COUNT]);
            stacks::CLAIMED[processor].0.store(false, Ordering::Relaxed);
        }
    }
}
