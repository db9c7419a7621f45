//! The handler of every sampling signal: finds out who sent it, and passes on those of others.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};

use super::capture::Origin;
use super::clock::{self, Tid};
use super::context::Context;
use super::fault::forward;
use super::mailbox::MAILBOXES;
use super::perf_ring::KernelStack;
use super::sampler::Sampler;
use super::stamp::{EventIndex, Stamp};
use super::tap::Slot;

const POLL_IN: c_int = 1;

/// The handler that ours replaced, by signal.
pub static SUCCESSORS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
/// The interval of the process-wide profiling timer; 0 while it is not ours.
pub static ITIMER_INTERVAL: AtomicU64 = AtomicU64::new(0);
/// That timer's event.
pub static ITIMER_EVENT: AtomicU8 = AtomicU8::new(0);
/// The process's CPU time up to which that timer's samples have accounted.
pub static ITIMER_ACCOUNTED: AtomicU64 = AtomicU64::new(0);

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
    (SUCCESSORS.as_ptr() as u64 >> 12) << 32 | u64::from(number)
}

/// The entry point.
///
/// # Safety
/// Only the kernel, or a handler that forwards, calls this.
pub unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structs, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let own = dispatch(&*info.cast(), Context(&*context.cast()), clock::now());
        *libc::__errno_location() = errno;
        if let Some(successor) = SUCCESSORS.get(signal as usize).filter(|_| !own) {
            forward(successor.load(Ordering::Acquire), signal, info, context);
        }
    }
}

/// Takes the sample, and says whether the signal was the agent's own.
fn dispatch(info: &SignalInfo, context: Context, time: u64) -> bool {
    let number = info.value as u32;
    let fire = |slot: Option<&Slot>| {
        Sampler::with_active(|sampler| slot.is_some_and(|slot| slot.fire(sampler, context, time)))
    };
    match info.code {
        POLL_IN => fire(Slot::of_descriptor(number as c_int)) == Some(true),
        libc::SI_TIMER if info.value == signed(number) => {
            fire(Slot::of_timer(number));
            true
        }
        libc::SI_QUEUE if info.value == signed(number) => {
            Sampler::with_active(|sampler| {
                MAILBOXES.get(number as usize).map(|mailbox| mailbox.answer(sampler, context, time))
            });
            true
        }
        libc::SI_KERNEL if info.signal == libc::SIGPROF && ITIMER_INTERVAL.load(Ordering::Acquire) != 0 => {
            Sampler::with_active(|sampler| on_itimer(sampler, context, time));
            true
        }
        _ => false,
    }
}

/// Makes the profiling timer expire after `first` nanoseconds and then every `interval`; zeros stop it.
pub fn set_itimer(first: u64, interval: u64) {
    let span = |nanos: u64| libc::timeval {
        tv_sec: (nanos / 1_000_000_000) as i64,
        tv_usec: (nanos / 1000 % 1_000_000) as i64,
    };
    let setting = libc::itimerval { it_value: span(first), it_interval: span(interval) };
    // SAFETY: the kernel only reads `setting`.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &raw const setting, 0usize) };
}

/// The timer fires at most once a tick, so a sample stands for all the whole intervals used since the last.
fn on_itimer(sampler: &Sampler, context: Context, time: u64) {
    let (interval, used) = (ITIMER_INTERVAL.load(Ordering::Relaxed), clock::process_cpu_time());
    let whole = |accounted: u64| {
        let owed = used.saturating_sub(accounted).saturating_add(interval / 2);
        owed.saturating_sub(owed.checked_rem(interval).unwrap_or(0))
    };
    let claim = |accounted: u64| accounted.checked_add(whole(accounted));
    let weight = ITIMER_ACCOUNTED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim).map_or(0, whole);
    if context.restarts_fork() && interval != 0 {
        set_itimer(weight.saturating_add(interval).saturating_mul(2), interval);
    }
    if weight > 0 {
        let event = EventIndex(ITIMER_EVENT.load(Ordering::Relaxed));
        let stamp = Stamp { event, tid: Tid::current(), time, weight, ..Stamp::default() };
        sampler.record(stamp, Origin::Signal(context), KernelStack::default());
    }
}
