//! Asks one thread for a sample of itself, by a signal: at once, or from a CPU timer.
//!
//! A signal that is sent at once can meet the thread just after it has entered a blocking call, and end that with
//! EINTR. From Linux 5.10 on, a CPU timer's cannot, because the kernel raises it on the thread's way back to user code.
//! But it comes only at a scheduler tick that finds the thread running.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::handler::{FOR_MAILBOX, SignalInfo, signal_value};
use jprof_sampler::mailbox::{MAILBOXES, Mailbox};
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::thread_timer::set_timer;
use rustix::process::{Resource, getrlimit};

use crate::dispositions::Signal;
use crate::engine::signal_mask::{Mask, MaskWatch};
use crate::engine::timer::create_timer;
use crate::procfs::{self, Scheduling};

/// The mailboxes that `ttsp` uses, and those of `holder`. Those before them are `wall`'s.
pub const TTSP_MAILBOXES: Range<u32> = MAILBOXES.len() as u32 - 512..MAILBOXES.len() as u32;
pub const HOLDER_MAILBOXES: Range<u32> = TTSP_MAILBOXES.start - 2048..TTSP_MAILBOXES.start;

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
/// The timers that wait to fire take at most one part in this many of `ulimit -i`.
const TIMER_SHARE: u64 = 16;

/// What all threads' requests share.
pub struct Signaller {
    signal: Signal,
    /// Each timer holds a reference.
    timers: Arc<()>,
    max_timers: u64,
    /// Whether a signal is sent at once where no timer can be had.
    has_fallback: bool,
}

impl Signaller {
    /// One that sends this signal.
    pub fn new(signal: Signal) -> Signaller {
        let limit = getrlimit(Resource::Sigpending).current.unwrap_or(u64::MAX);
        Signaller {
            signal,
            timers: Arc::default(),
            max_timers: (limit / TIMER_SHARE).max(1),
            has_fallback: true,
        }
    }

    /// One that sends a signal at once or not at all.
    pub fn without_timers(self) -> Signaller {
        Signaller { max_timers: 0, ..self.without_fallback() }
    }

    /// One that leaves a request unanswered where no timer can be had.
    pub fn without_fallback(self) -> Signaller {
        Signaller { has_fallback: false, ..self }
    }

    fn send(&self, tid: Tid, value: u64) {
        let signal = self.signal.number();
        // `execve` discards a pending signal that has this code.
        let info = SignalInfo { signal, errno: 0, code: libc::SI_TIMER, sender: 0, value, unused: [0; 12] };
        // SAFETY: the kernel only reads `info`, and delivers only to a thread of this process.
        unsafe {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, std::process::id(), tid.0, signal, &raw const info)
        };
    }

    fn start_timer(&self, tid: Tid, value: u64) -> Option<OneShot> {
        if Arc::strong_count(&self.timers) as u64 > self.max_timers {
            return None;
        }
        let id = create_timer(tid.cpu_clock(), tid, self.signal.number(), value)?;
        set_timer(id, 1, 0);
        Some(OneShot { id, _counted: self.timers.clone() })
    }
}

/// A timer that fires once, when its thread has run for a nanosecond.
struct OneShot {
    id: i32,
    _counted: Arc<()>,
}

impl Drop for OneShot {
    fn drop(&mut self) {
        // SAFETY: the timer is this one's own.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}

/// Time that gets no stack, because its thread has blocked the signal.
pub struct Masked {
    /// The nanoseconds.
    pub weight: u64,
    /// The part of them in which it had no processor.
    pub runnable: u64,
    /// Whether the thread is asleep.
    pub is_asleep: bool,
}

/// The requests to one thread.
pub struct Requests {
    tid: Tid,
    /// The number of its mailbox.
    number: u32,
    /// The serial number of the last request; 0 before the first.
    serial: u64,
    timer: Option<OneShot>,
    /// The CPU time at which the thread was last known to be asleep, where that request found it.
    settled: Option<u64>,
    watch: MaskWatch,
    /// Since when every visit has found the signal held back.
    held_back_since: Option<u64>,
    /// Whether it has been seen to block the signal, and not yet to take it again.
    is_blocking: bool,
}

impl Requests {
    /// Gives a thread an empty mailbox.
    pub fn new(tid: Tid, number: u32, event: EventIndex) -> Requests {
        let mailbox = &MAILBOXES[number as usize];
        mailbox.tid.store(tid.0, Ordering::Relaxed);
        mailbox.event.store(event.0.into(), Ordering::Relaxed);
        for field in [
            &mailbox.owed,
            &mailbox.runnable,
            &mailbox.runnable_if_late,
            &mailbox.sent,
            &mailbox.asked,
            &mailbox.answered,
        ] {
            field.store(0, Ordering::Relaxed);
        }
        Requests {
            tid,
            number,
            serial: 0,
            timer: None,
            settled: None,
            watch: MaskWatch::default(),
            held_back_since: None,
            is_blocking: false,
        }
    }

    /// The same for a thread that has run Java code, and so has the mask that it is going to keep.
    pub fn of_started_thread(tid: Tid, number: u32, event: EventIndex) -> Requests {
        let requests = Requests { serial: 1, ..Requests::new(tid, number, event) };
        requests.mailbox().answered.store(requests.serial, Ordering::Relaxed);
        // What a slow sample of the mailbox's last thread has left is no reason to wait.
        requests.mailbox().rest_until.store(0, Ordering::Relaxed);
        requests
    }

    /// Its mailbox.
    pub fn mailbox(&self) -> &'static Mailbox {
        &MAILBOXES[self.number as usize]
    }

    /// Whether the last request has had its answer.
    pub fn is_answered(&self) -> bool {
        self.mailbox().answered.load(Ordering::Acquire) == self.serial
    }

    /// Deletes a timer that has fired.
    pub fn free_timer(&mut self) {
        if self.timer.is_some() && self.is_answered() {
            self.timer = None;
        }
    }

    /// Reads the thread's mask, if it has run since that was last done.
    pub fn watch_mask(&mut self, signaller: &Signaller, cpu_time: u64, now: u64) {
        let signal = signaller.signal.number();
        self.watch.look(self.tid, signal, cpu_time);
        let mask = self.watch.mask;
        self.held_back_since = (mask != Mask::Open).then(|| self.held_back_since.unwrap_or(now));
        self.is_blocking = self.held_back_since.is_some_and(|since| {
            mask == Mask::Blocked || self.is_blocking || now - since > LONGEST_BRIEF_MASK
        });
        if self.is_blocking && (self.timer.take().is_some() || self.watch.is_pending) {
            self.watch.retract(self.tid, signal);
        }
    }

    /// Whether the thread was asleep when its mask was read.
    pub fn was_asleep(&self) -> bool {
        self.watch.is_asleep
    }

    /// Whether a timer may yet send the signal.
    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }

    /// Says that the thread had no processor for this much of the weight that is asked for next.
    pub fn add_runnable(&self, nanos: u64) {
        self.mailbox().runnable.fetch_add(nanos, Ordering::Relaxed);
    }

    /// Has the thread's next sample stand for `weight` more nanoseconds, unless it has blocked the signal.
    ///
    /// `may_interrupt` is asked at the last moment whether the signal may be sent at once, in place of a timer
    /// that is still waiting too. It also is if no timer can be had.
    pub fn ask(
        &mut self,
        signaller: &Signaller,
        weight: u64,
        (cpu_time, now): (u64, u64),
        may_interrupt: impl FnOnce() -> bool,
    ) -> Option<Masked> {
        let is_answered = self.is_answered();
        self.watch_mask(signaller, cpu_time, now);
        self.request(signaller, weight, now, is_answered, may_interrupt)
    }

    /// As [`Requests::ask`], for a thread whose mask has just been read.
    pub fn ask_now(
        &mut self,
        signaller: &Signaller,
        weight: u64,
        now: u64,
        may_interrupt: impl FnOnce() -> bool,
    ) -> Option<Masked> {
        self.request(signaller, weight, now, self.is_answered(), may_interrupt)
    }

    fn request(
        &mut self,
        signaller: &Signaller,
        weight: u64,
        now: u64,
        is_answered: bool,
        may_interrupt: impl FnOnce() -> bool,
    ) -> Option<Masked> {
        let mailbox = self.mailbox();
        if self.is_blocking {
            let weight = weight + mailbox.take_owed(u64::MAX);
            return Some(Masked {
                weight,
                runnable: mailbox.take_runnable(weight),
                is_asleep: self.watch.is_asleep,
            });
        }
        mailbox.owe(weight, now);
        let is_open = self.watch.mask == Mask::Open;
        // What a new thread's mask will be is not known until the C library has started it.
        let may_ask = now >= mailbox.rest_until.load(Ordering::Relaxed) && (is_open || self.serial > 0);
        let is_lost = is_open
            && !self.watch.is_pending
            && now.saturating_sub(mailbox.sent.load(Ordering::Relaxed)) > RESEND_AFTER;
        let is_new = is_answered && may_ask;
        if is_new {
            (self.serial, self.settled) = (self.serial + 1, None);
            mailbox.asked.store(self.serial, Ordering::Release);
        } else if self.is_answered() || !(is_lost || is_open && self.timer.is_some()) {
            return None;
        }
        let (value, at_once) = (signal_value(self.number | FOR_MAILBOX), may_interrupt());
        if !(at_once || is_new || is_lost) {
            return None;
        }
        mailbox.by_timer.store(!at_once, Ordering::Relaxed);
        mailbox.sent.store(clock::now(), Ordering::Release);
        // The old timer gives its place in the budget to the new one.
        self.timer.take_if(|_| !at_once);
        let timer = if at_once { None } else { signaller.start_timer(self.tid, value) };
        if at_once || timer.is_none() && signaller.has_fallback {
            mailbox.by_timer.store(false, Ordering::Release);
            signaller.send(self.tid, value);
        }
        self.timer = timer;
        None
    }

    /// The serial number of the request that is to be answered, or just has been.
    pub fn latest(&self) -> u64 {
        self.serial
    }

    /// Whether a signal is on its way to the handler.
    pub fn is_awaited(&self) -> bool {
        !self.is_answered()
            && !self.is_blocking
            && !self.mailbox().by_timer.load(Ordering::Relaxed)
            && self.tid.cpu_time().is_some()
    }

    /// Deletes the timer, and takes back a signal that was not answered if the thread has blocked it.
    pub fn cancel(&mut self, signaller: &Signaller) {
        let signal = signaller.signal.number();
        self.timer = None;
        if !self.is_answered()
            && self.tid.cpu_time().is_some_and(|cpu_time| self.watch.look(self.tid, signal, cpu_time))
            && self.watch.mask == Mask::Blocked
        {
            self.watch.retract(self.tid, signal);
        }
    }

    /// The serial number of the last answer, if that found the thread asleep where it still is, or it is in a `fork`.
    pub fn repeatable_answer(&mut self, cpu_time: u64, now: u64) -> Option<u64> {
        let mailbox = self.mailbox();
        if self.serial == 0 || self.is_blocking || !self.is_answered() {
            return None;
        }
        let is_spared = mailbox.forking.load(Ordering::Relaxed)
            && now.saturating_sub(mailbox.sent.load(Ordering::Relaxed)) < FORK_BACK_OFF;
        (is_spared || mailbox.asleep.load(Ordering::Relaxed) && self.sleeps_on(cpu_time))
            .then_some(self.serial)
    }

    /// Whether the thread is still in the call that the last signal interrupted.
    ///
    /// The way back into that call moves the thread's clock, as would a short task between two waits. The
    /// number of times that it has gone to sleep tells them apart.
    fn sleeps_on(&mut self, cpu_time: u64) -> bool {
        if let Some(settled) = self.settled {
            return cpu_time == settled;
        }
        let mailbox = self.mailbox();
        let used = cpu_time.saturating_sub(mailbox.cpu_time.load(Ordering::Relaxed));
        let sleeps_then = mailbox.sleeps.load(Ordering::Relaxed);
        let is_back = match (used < 10 * RESUME_CPU).then(|| procfs::sleeps(self.tid)).flatten() {
            Some((_, sleeps)) if sleeps == sleeps_then => return used < RESUME_CPU,
            // The wait may have ended while the handler ran, and this sleep be another.
            Some((true, sleeps)) if sleeps == sleeps_then + 1 => match procfs::scheduling(self.tid) {
                Some(Scheduling::Asleep(call)) => call.sp.0 == mailbox.stack_pointer.load(Ordering::Relaxed),
                _ => true,
            },
            Some(_) => false,
            None => used < USUAL_RESUME_CPU,
        };
        self.settled = is_back.then(|| self.tid.cpu_time()).flatten();
        is_back
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::dispositions::{Sender, Signals};

    #[test]
    fn a_timer_that_seems_lost_is_replaced_by_another_even_at_the_budget() {
        let signal = Signals::default().claim(Sender::Sweep).unwrap();
        let signaller = Signaller { max_timers: 1, ..Signaller::new(signal) };
        let ((send_tid, tid), (_keep_waiting, wait)) = (mpsc::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || send_tid.send(Tid::current()).map(|()| wait.recv()));
        let tid = tid.recv().unwrap();
        while !procfs::signal_state(tid).unwrap().is_asleep {
            std::thread::yield_now();
        }
        let mut requests = Requests::new(tid, 0, EventIndex(0));
        let sent = [0, 2 * RESEND_AFTER].map(|later| {
            requests.ask(&signaller, 1, (tid.cpu_time().unwrap(), clock::now() + later), || false);
            assert!(requests.has_timer());
            requests.mailbox().sent.load(Ordering::Relaxed)
        });
        assert!(sent[0] < sent[1]);
    }
}
