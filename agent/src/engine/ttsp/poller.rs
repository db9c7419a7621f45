//! Looks whether the JVM is waiting for a safepoint, once in each interval, and signals the threads that are late.
//!
//! A look stands for its interval, and the late threads share that equally. Its moment is random, so a wait of any
//! length is found in proportion to its length.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jprof_profile::model::ThreadState;
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::EventIndex;
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::late_threads::LateThreads;
use crate::engine::requests::{Requests, Signaller, TTSP_MAILBOXES};
use crate::engine::stackless::{Amount, Cause, Stackless};
use crate::engine::worker::Ticks;
use crate::jvm::safepoints::{Arrival, Safepoints};
use crate::sync::lock;
use crate::{procfs, threads};

/// A look signals at most so many threads, drawn at random, since each sample makes its thread later still.
const MAX_SIGNALS: usize = 16;
/// A thread that is no longer late gets this many nanoseconds to answer.
const ANSWER_TIMEOUT: u64 = 100_000_000;
/// A look that comes within this many nanoseconds of its moment has not waited for a processor.
const PUNCTUAL: u64 = 250_000;
/// The most remainders that wait for the control thread.
const MAX_REMAINDERS: usize = 1 << 14;

/// A thread's time that no sample of its own stands for. It belongs where the thread was last seen to be late.
pub struct Remainder {
    /// The thread.
    pub tid: Tid,
    /// Since when it had been late.
    pub since: u64,
    /// The nanoseconds.
    pub weight: u64,
    /// The part of them in which it had no processor.
    pub runnable: u64,
}

/// What the poller has for the control thread, beside the samples in the rings.
pub struct Findings {
    /// In order.
    pub remainders: Mutex<Vec<Remainder>>,
    /// The time that has no stack.
    pub stackless: Stackless,
}

impl Findings {
    /// Nothing yet.
    pub fn new(event: EventIndex) -> Findings {
        Findings { remainders: Mutex::default(), stackless: Stackless::new(event) }
    }
}

/// A thread that is late, or has been and has yet to answer.
struct Followed {
    requests: Requests,
    mailbox: u32,
    /// When it was first found late, and when last.
    since: u64,
    last_look: u64,
    /// Its CPU time at that look.
    cpu_time: u64,
}

/// The state of the polling thread.
pub struct Poller {
    safepoints: Safepoints,
    threads: LateThreads,
    signaller: Signaller,
    event: EventIndex,
    interval: u64,
    findings: Arc<Findings>,
    followed: FxHashMap<Tid, Followed>,
    /// The threads that this safepoint has found asleep, each with its CPU time then.
    asleep: FxHashMap<Tid, u64>,
    free_mailboxes: Vec<u32>,
    last_look: u64,
    random: Random,
}

impl Poller {
    /// A poller that has not looked yet.
    pub fn new(
        safepoints: Safepoints,
        threads: LateThreads,
        signaller: Signaller,
        event: EventIndex,
        interval: u64,
        findings: Arc<Findings>,
    ) -> Poller {
        Poller {
            safepoints,
            threads,
            signaller,
            event,
            interval,
            findings,
            followed: FxHashMap::default(),
            asleep: FxHashMap::default(),
            free_mailboxes: TTSP_MAILBOXES.rev().collect(),
            last_look: 0,
            random: Random::seeded(interval),
        }
    }

    /// Polls until the ticks end.
    pub fn run(mut self, mut ticks: Ticks) {
        while let Some(span) = ticks.next() {
            self.look(span - self.interval, ticks.lateness());
        }
        while !self.followed.is_empty() {
            std::thread::sleep(Duration::from_millis(1));
            self.retire(clock::now());
        }
    }

    /// `missed` is the whole intervals of the `lateness`, in which the poller itself had no processor.
    fn look(&mut self, missed: u64, lateness: u64) {
        let (arrival, now) = (self.safepoints.arrival(), clock::now());
        let (own, missed) = match self.safepoints.last_wait(now) {
            // When a late poller gets a processor depends on the safepoint, so the moment that was drawn decides.
            Some(wait) if lateness > PUNCTUAL => {
                let own = if wait.contains(&now.saturating_sub(lateness)) { self.interval } else { 0 };
                let missed = overlap(wait, now.saturating_sub(missed)..now);
                if arrival == Arrival::None { (0, own + missed) } else { (own, missed) }
            }
            _ if arrival == Arrival::None => (0, 0),
            _ => (self.interval, missed),
        };
        if arrival != Arrival::OfThreads {
            self.asleep.clear();
        }
        let late =
            if arrival == Arrival::OfThreads && own + missed > 0 { self.draw_late(now) } else { Vec::new() };
        for &thread in &late {
            self.ask(thread, own / late.len() as u64, missed / late.len() as u64, now);
        }
        if late.is_empty() && own + missed > 0 {
            self.charge_vm_thread(Cause::NoneLate, own);
            self.charge_vm_thread(Cause::NotSeen, self.charge_last_look(missed));
        }
        self.retire(now);
        self.last_look = now;
    }

    /// The late threads that are to be signalled.
    fn draw_late(&mut self, now: u64) -> Vec<(Tid, Address)> {
        let (mut all, mut drawn) = (self.threads.all(), Vec::<(Tid, Address)>::new());
        while !all.is_empty() && drawn.len() < MAX_SIGNALS {
            let thread = all.swap_remove(self.random.below(all.len() as u64) as usize);
            let tid = self.threads.tid(thread).filter(|&tid| !threads::is_own(tid));
            drawn.extend(tid.and_then(|tid| self.follow(tid, now)).map(|tid| (tid, thread)));
        }
        // Reading a mask takes a while.
        let is_waiting = self.safepoints.arrival() == Arrival::OfThreads;
        drawn.retain(|&(_, thread)| is_waiting && self.threads.is_late(thread));
        drawn
    }

    /// Gives a thread a mailbox and reads its mask, unless it is asleep. In JDK 8 and 11, a thread that has stopped
    /// sleeps on `Safepoint_lock` in the state of one that is still in the VM.
    fn follow(&mut self, tid: Tid, now: u64) -> Option<Tid> {
        let cpu_time = tid.cpu_time().filter(|cpu_time| self.asleep.get(&tid) != Some(cpu_time))?;
        if !self.followed.contains_key(&tid) {
            let mailbox = self.free_mailboxes.pop()?;
            let requests = Requests::of_started_thread(tid, mailbox, self.event);
            self.followed.insert(tid, Followed { requests, mailbox, since: now, last_look: 0, cpu_time });
        }
        let requests = &mut self.followed.get_mut(&tid)?.requests;
        requests.watch_mask(&self.signaller, cpu_time, now);
        if requests.was_asleep() {
            self.asleep.insert(tid, cpu_time);
            return None;
        }
        Some(tid)
    }

    fn ask(&mut self, (tid, java_thread): (Tid, Address), own: u64, missed: u64, now: u64) {
        let Some(thread) = self.followed.get_mut(&tid) else { return };
        let (before, cpu_time) = (tid.cpu_time(), tid.cpu_time().unwrap_or(thread.cpu_time));
        let ran = cpu_time.saturating_sub(std::mem::replace(&mut thread.cpu_time, cpu_time));
        let is_queued = before == Some(cpu_time)
            && procfs::signal_state(tid).is_none_or(|state| !state.is_asleep && !state.is_uninterruptible);
        let requests = &mut thread.requests;
        requests.add_runnable(missed.saturating_sub(ran));
        // The poller may be what has taken its processor. If so, it answers as soon as the poller sleeps.
        match is_queued {
            true if requests.is_awaited() => requests.add_runnable(own),
            true => requests.mailbox().runnable_if_late.store(own, Ordering::Relaxed),
            false => {}
        }
        thread.last_look = now;
        // A thread that has gone into native code since must not have a call interrupted. Its time becomes a remainder.
        let is_late = || self.safepoints.arrival() == Arrival::OfThreads && self.threads.is_late(java_thread);
        if let Some(masked) = requests.ask_now(&self.signaller, own + missed, now, is_late) {
            let stackless = &self.findings.stackless;
            stackless.add_awake(tid, Cause::SignalsBlocked, masked.weight, masked.runnable, self.interval);
        }
    }

    /// Shares the end of a wait that no look saw among those that were late before it. Gives what is left.
    fn charge_last_look(&self, weight: u64) -> u64 {
        let were_late =
            || self.followed.iter().filter(|(_, it)| it.last_look == self.last_look && it.last_look > 0);
        let Some(share) = weight.checked_div(were_late().count() as u64) else { return weight };
        for (&tid, thread) in were_late() {
            let ran = tid.cpu_time().map_or(share, |cpu_time| cpu_time.saturating_sub(thread.cpu_time));
            thread.requests.add_runnable(share.saturating_sub(ran));
            thread.requests.mailbox().owe(share, self.last_look);
        }
        0
    }

    fn charge_vm_thread(&self, cause: Cause, weight: u64) {
        if weight > 0 {
            let tid = self.safepoints.vm_thread().and_then(|thread| self.threads.tid(thread));
            let amount = Amount { weight, count: 1, is_asleep: false };
            self.findings.stackless.add_in(ThreadState::Safepoint, tid.unwrap_or_default(), cause, amount);
        }
    }

    /// Frees the mailboxes of the threads that are no longer late, and passes on what those still owe.
    fn retire(&mut self, now: u64) {
        let is_done = |_: &Tid, thread: &mut Followed| {
            thread.last_look != now
                && (!thread.requests.is_awaited() || now - thread.last_look > ANSWER_TIMEOUT)
        };
        for (tid, Followed { mut requests, mailbox, since, .. }) in self.followed.extract_if(is_done) {
            requests.cancel(&self.signaller);
            let weight = requests.mailbox().take_owed(u64::MAX);
            let (runnable, mut remainders) =
                (requests.mailbox().take_runnable(weight), lock(&self.findings.remainders));
            if remainders.len() >= MAX_REMAINDERS {
                self.findings.stackless.add_awake(tid, Cause::NoAnswer, weight, runnable, self.interval);
            } else if weight > 0 {
                remainders.push(Remainder { tid, since, weight, runnable });
            }
            self.free_mailboxes.push(mailbox);
        }
    }
}

fn overlap(one: Range<u64>, other: Range<u64>) -> u64 {
    one.end.min(other.end).saturating_sub(one.start.max(other.start))
}
