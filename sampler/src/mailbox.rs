//! What a thread that asks for samples and the handler on one sampled thread tell each other.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use crate::arch::CacheAligned;
use crate::capture::Origin;
use crate::clock::{self, Tid};
use crate::context::Context;
use crate::guard::{GUARD_FAILED, SharedGuard};
use crate::pacing::REST_PER_COST;
use crate::perf_ring::KernelStack;
use crate::sample_header::{EventIndex, SampleHeader};
use crate::sampler::Sampler;

/// An answer that takes longer than this many nanoseconds is from a thread that was not running meanwhile.
const LATE_AFTER: u64 = 1_000_000;
/// One that takes longer than this is from a thread that waited for more than the asking thread to go back to sleep.
const QUEUED_AFTER: u64 = 250_000;

/// One for each thread that `wall` or `ttsp` follows. The signal carries the number.
pub static MAILBOXES: [Mailbox; 1 << 15] = [const { Mailbox::empty() }; 1 << 15];

/// A request for a sample, and its answer.
pub struct Mailbox {
    /// Keeps the handlers of two threads off one cache line.
    _alignment: [CacheAligned<u8>; 0],
    /// The thread.
    pub tid: AtomicU32,
    /// The event's index.
    pub event: AtomicU32,
    /// The nanoseconds that the next sample stands for. They add up while the signal is on its way.
    pub owed: AtomicU64,
    /// The part of them in which the thread had no processor.
    pub runnable: AtomicU64,
    /// A further part that counts so unless the answer is prompt.
    pub runnable_if_late: AtomicU64,
    /// Since when some of that has been owed.
    pub owed_since: AtomicU64,
    /// When the last signal was sent.
    pub sent: AtomicU64,
    /// Whether it comes from a CPU timer, at the next scheduler tick that finds the thread running.
    pub by_timer: AtomicBool,
    /// The request's serial number, which becomes the sample's tag.
    pub asked: AtomicU64,
    /// What must still hold when the answer comes, or its tag has [`GUARD_FAILED`].
    pub guard: SharedGuard,
    /// The serial number of the last request that was answered. The fields below belong to it.
    pub answered: AtomicU64,
    /// Whether the thread was asleep, and its sample was recorded.
    pub asleep: AtomicBool,
    /// Whether the signal made it begin a `fork` again.
    pub forking: AtomicBool,
    /// The thread's CPU time at the end of the handler.
    pub cpu_time: AtomicU64,
    /// The time before which it should get no signal, so that slow samples leave it most of its own.
    pub rest_until: AtomicU64,
    /// Its stack pointer in the call that it was asleep in.
    pub stack_pointer: AtomicU64,
    /// How often the thread had gone to sleep by then.
    pub sleeps: AtomicU64,
}

impl Mailbox {
    const fn empty() -> Mailbox {
        Mailbox {
            _alignment: [],
            tid: AtomicU32::new(0),
            event: AtomicU32::new(0),
            owed: AtomicU64::new(0),
            runnable: AtomicU64::new(0),
            runnable_if_late: AtomicU64::new(0),
            owed_since: AtomicU64::new(0),
            sent: AtomicU64::new(0),
            by_timer: AtomicBool::new(false),
            asked: AtomicU64::new(0),
            guard: SharedGuard::none(),
            answered: AtomicU64::new(0),
            asleep: AtomicBool::new(false),
            forking: AtomicBool::new(false),
            cpu_time: AtomicU64::new(0),
            rest_until: AtomicU64::new(0),
            stack_pointer: AtomicU64::new(0),
            sleeps: AtomicU64::new(0),
        }
    }

    /// Adds to what the next sample stands for.
    pub fn owe(&self, nanos: u64, now: u64) {
        if self.owed.load(Ordering::Relaxed) == 0 {
            self.owed_since.store(now, Ordering::Relaxed);
        }
        self.owed.fetch_add(nanos, Ordering::Release);
    }

    /// Takes what has been owed since this time or before, because no sample is going to stand for it.
    pub fn take_owed(&self, since: u64) -> u64 {
        let is_old =
            self.owed.load(Ordering::Acquire) > 0 && self.owed_since.load(Ordering::Relaxed) <= since;
        if is_old { self.owed.swap(0, Ordering::Relaxed) } else { 0 }
    }

    /// Takes the part of what was owed in which the thread had no processor.
    pub fn take_runnable(&self, owed: u64) -> u64 {
        if owed == 0 { 0 } else { self.runnable.swap(0, Ordering::Relaxed).min(owed) }
    }

    /// Takes the sample that was asked for.
    pub(crate) fn answer(&self, sampler: &Sampler, context: Context, time: u64) {
        let (tid, tag) = (Tid::current(), self.asked.load(Ordering::Acquire));
        if self.tid.load(Ordering::Relaxed) != tid.0 || self.answered.load(Ordering::Relaxed) == tag {
            return;
        }
        let (event, weight) =
            (EventIndex(self.event.load(Ordering::Relaxed) as u8), self.owed.swap(0, Ordering::Relaxed));
        let (system_call, cpu_before) = (context.system_call(sampler.memory()), clock::thread_cpu_time());
        // The thread has been here since a signal that was sent at once, which may have been before the recording's end.
        let sent = self.sent.load(Ordering::Relaxed);
        let is_late = time.saturating_sub(sent) > LATE_AFTER && !self.by_timer.load(Ordering::Relaxed);
        let if_late = self.runnable_if_late.swap(0, Ordering::Relaxed);
        let queued = if time.saturating_sub(sent) > QUEUED_AFTER { if_late } else { 0 };
        let runnable = self.take_runnable(weight).saturating_add(queued).min(weight);
        let time = if is_late { sent } else { time };
        let header =
            SampleHeader { event, tid, time, weight, runnable, tag, system_call, ..SampleHeader::default() };
        let holds = self.guard.get().holds_in(context, sampler.memory());
        let header = if holds { header } else { SampleHeader { tag: tag | GUARD_FAILED, ..header } };
        let asleep = sampler.record(header, Origin::Signal(context), KernelStack::default())
            && system_call.was_asleep();
        self.asleep.store(asleep, Ordering::Relaxed);
        self.forking.store(context.restarts_fork(), Ordering::Relaxed);
        if asleep {
            self.stack_pointer.store(context.stack_pointer().0, Ordering::Relaxed);
            self.sleeps.store(sleeps_so_far(), Ordering::Relaxed);
        }
        let cpu_time = clock::thread_cpu_time();
        let rest = cpu_time.saturating_sub(cpu_before).saturating_mul(REST_PER_COST);
        self.cpu_time.store(cpu_time, Ordering::Relaxed);
        self.rest_until.store(clock::now().saturating_add(rest), Ordering::Relaxed);
        self.answered.store(tag, Ordering::Release);
    }
}

fn sleeps_so_far() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, which the kernel fills.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw as u64
    }
}
