//! One thread of the wall-clock sampler: whether to signal it, or to repeat its last sample.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::handler::{FOR_MAILBOX, SignalInfo, signal_value};
use jprof_sampler::mailbox::{MAILBOXES, Mailbox};
use jprof_sampler::sample_header::EventIndex;
use jprof_walk::{Address, Memory};

use crate::engine::signal_mask::{Mask, MaskWatch};
use crate::jvm::{Jvm, layout};
use crate::procfs;

const SECOND: u64 = 1_000_000_000;
/// The most CPU time that a thread is assumed to need to go from the handler back to sleep.
const RESUME_CPU: u64 = 300_000;
/// The CPU time that it seldom exceeds.
const USUAL_RESUME_CPU: u64 = RESUME_CPU / 4;
/// A thread whose `fork` a signal has restarted gets no other for this long.
const FORK_BACK_OFF: u64 = SECOND;
/// A signal that is neither answered nor pending after this long has been lost, and is sent again.
const RESEND_AFTER: u64 = SECOND / 10;
/// A signal that stays masked for this long counts as blocked, and not as masked for a moment.
const LONGEST_BRIEF_MASK: u64 = SECOND;

/// Where a `JavaThread` has its state, and the state of one that sleeps, parks or waits in the JVM's own code.
#[derive(Clone, Copy)]
pub struct BlockedState {
    memory: SafeMemory,
    offset: u64,
    value: u32,
}

impl BlockedState {
    /// Looks both up.
    pub fn find(jvm: &Jvm) -> Option<BlockedState> {
        let value = layout::tables(jvm).ok()?.constant("_thread_blocked").ok()? as u32;
        Some(BlockedState {
            memory: SafeMemory::get()?,
            offset: layout::thread_field(jvm, "_thread_state")?,
            value,
        })
    }

    fn holds_for(self, thread: Address) -> bool {
        thread != Address::NULL && self.memory.u32(thread.plus(self.offset)) == Some(self.value)
    }
}

/// What a visit gives, other than a signal's sample.
pub enum Visit {
    /// The thread is where the sample with this serial number found it.
    Repeat { serial: u64 },
    /// It has blocked the signal, so these nanoseconds get no stack.
    Blocked { weight: u64, is_asleep: bool },
}

/// What the sweep knows of a thread.
pub struct SampledThread {
    /// The thread.
    pub tid: Tid,
    /// The number of its mailbox.
    pub number: u32,
    /// When it was last seen to have run.
    pub last_ran: u64,
    /// The serial number of the last request; 0 before the first.
    serial: u64,
    /// Its CPU time when it was found.
    first_seen: u64,
    /// The CPU time at which the thread was last known to be asleep, where that request found it.
    settled: Option<u64>,
    watch: MaskWatch,
    /// Since when every visit has found the signal held back.
    held_back_since: Option<u64>,
    /// Whether it has been seen to block the signal, and not yet to take it again.
    is_blocking: bool,
}

impl SampledThread {
    /// Gives a thread an empty mailbox.
    pub fn new(tid: Tid, number: u32, event: EventIndex, cpu_time: u64, now: u64) -> SampledThread {
        let mailbox = &MAILBOXES[number as usize];
        mailbox.tid.store(tid.0, Ordering::Relaxed);
        mailbox.event.store(event.0.into(), Ordering::Relaxed);
        for field in [&mailbox.owed, &mailbox.sent, &mailbox.java_thread, &mailbox.asked, &mailbox.answered] {
            field.store(0, Ordering::Relaxed);
        }
        SampledThread {
            tid,
            number,
            last_ran: now,
            serial: 0,
            first_seen: cpu_time,
            settled: None,
            watch: MaskWatch::default(),
            held_back_since: None,
            is_blocking: false,
        }
    }

    /// Its mailbox.
    pub fn mailbox(&self) -> &'static Mailbox {
        &MAILBOXES[self.number as usize]
    }

    fn is_answered(&self) -> bool {
        self.mailbox().answered.load(Ordering::Acquire) == self.serial
    }

    /// Whether a thread that was known to be asleep has run since.
    pub fn has_woken(&self) -> bool {
        let before = if self.serial == 0 { Some(self.first_seen) } else { self.settled };
        before.is_some() && self.tid.cpu_time() != before
    }

    /// Accounts for `weight` nanoseconds of the thread's time, unless it is gone.
    pub fn visit(
        &mut self,
        signal: c_int,
        blocked: Option<BlockedState>,
        weight: u64,
        now: u64,
    ) -> Option<Visit> {
        let (mailbox, is_answered) = (self.mailbox(), self.is_answered());
        if is_answered && self.serial > 0 && !self.is_blocking {
            let is_spared = mailbox.forking.load(Ordering::Relaxed) && now - self.last_ran < FORK_BACK_OFF;
            if is_spared || self.sleeps_on(mailbox)? {
                return Some(Visit::Repeat { serial: self.serial });
            }
            self.last_ran = now;
        }
        let java_thread = Address(mailbox.java_thread.load(Ordering::Relaxed));
        let is_blocked_in_jvm = || blocked.is_some_and(|blocked| blocked.holds_for(java_thread));
        let has_run = self.watch.look_knowing(self.tid, signal, self.tid.cpu_time()?, is_blocked_in_jvm);
        let mask = self.watch.mask;
        self.held_back_since = (mask != Mask::Open).then(|| self.held_back_since.unwrap_or(now));
        self.is_blocking = self.held_back_since.is_some_and(|since| {
            mask == Mask::Blocked || self.is_blocking || now - since > LONGEST_BRIEF_MASK
        });
        if self.is_blocking {
            if self.watch.is_pending {
                self.watch.retract(self.tid, signal);
            }
            if has_run {
                self.last_ran = now;
            }
            let is_asleep = self.watch.is_asleep;
            return Some(Visit::Blocked { weight: weight + mailbox.take_owed(u64::MAX), is_asleep });
        }
        // A thread that has not answered is waiting for a processor or a disk, and has not moved either.
        mailbox.owe(weight, now);
        // What a new thread's mask will be is not known until the C library has started it.
        let may_ask =
            now >= mailbox.rest_until.load(Ordering::Relaxed) && (mask == Mask::Open || self.serial > 0);
        let is_lost = mask == Mask::Open
            && !self.watch.is_pending
            && now.saturating_sub(mailbox.sent.load(Ordering::Relaxed)) > RESEND_AFTER;
        if is_answered && may_ask {
            (self.serial, self.settled) = (self.serial + 1, None);
            mailbox.asked.store(self.serial, Ordering::Release);
        } else if !is_lost || self.is_answered() {
            return None;
        }
        mailbox.sent.store(clock::now(), Ordering::Release);
        send(self.tid, signal, self.number);
        None
    }

    /// Whether a signal is on its way to the handler.
    pub fn is_awaited(&self) -> bool {
        !self.is_answered() && !self.is_blocking && self.tid.cpu_time().is_some()
    }

    /// Takes back a signal that was not answered, if the thread has blocked it.
    pub fn retract_if_blocked(&mut self, signal: c_int) {
        if !self.is_answered()
            && self.tid.cpu_time().is_some_and(|cpu_time| self.watch.look(self.tid, signal, cpu_time))
            && self.watch.mask == Mask::Blocked
        {
            self.watch.retract(self.tid, signal);
        }
    }

    /// Whether the thread is still in the call that the last signal interrupted; `None` if it is gone.
    ///
    /// The way back into that call moves the thread's clock, as would a short task between two waits. The
    /// number of times that it has gone to sleep tells them apart.
    fn sleeps_on(&mut self, mailbox: &Mailbox) -> Option<bool> {
        if !mailbox.asleep.load(Ordering::Relaxed) {
            return Some(false);
        }
        let cpu_time = self.tid.cpu_time()?;
        if let Some(settled) = self.settled {
            return Some(cpu_time == settled);
        }
        let used = cpu_time.saturating_sub(mailbox.cpu_time.load(Ordering::Relaxed));
        let sleeps_then = mailbox.sleeps.load(Ordering::Relaxed);
        let is_back = match (used < 10 * RESUME_CPU).then(|| procfs::sleeps(self.tid)).flatten() {
            Some((_, sleeps)) if sleeps == sleeps_then => return Some(used < RESUME_CPU),
            // The wait may have ended while the handler ran, and this sleep be another.
            Some((true, sleeps)) if sleeps == sleeps_then + 1 => procfs::stack_pointer(self.tid)
                .is_none_or(|now| now == mailbox.stack_pointer.load(Ordering::Relaxed)),
            Some(_) => false,
            None => used < USUAL_RESUME_CPU,
        };
        self.settled = is_back.then(|| self.tid.cpu_time()).flatten();
        Some(is_back)
    }
}

fn send(tid: Tid, signal: c_int, mailbox: u32) {
    let info = SignalInfo {
        signal,
        errno: 0,
        // `execve` discards a pending signal that has this code.
        code: libc::SI_TIMER,
        sender: 0,
        value: signal_value(mailbox | FOR_MAILBOX),
        unused: [0; 12],
    };
    // SAFETY: the kernel only reads `info`, and delivers only to a thread of this process.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, std::process::id(), tid.0, signal, &raw const info) };
}
