//! Visits platform threads at each tick, and signals only those that have run since their last sample.
//!
//! A signal interrupts a blocking call, so a thread that sleeps on gets its last sample again. With many
//! threads, each tick visits a random subset and weights it up. Threads that ran lately are drawn apart
//! from the rest, so that a few busy ones are not lost among thousands that sleep.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::worker::Ticks;
use crate::procfs;
use crate::roster::{Age, Listener};
use crate::signal::clock::{self, Tid};
use crate::signal::handler::{SignalInfo, signed};
use crate::signal::mailbox::{MAILBOXES, Mailbox};
use crate::signal::random::Random;
use crate::signal::stamp::EventIndex;
use crate::sync::lock;

const SECOND: u64 = 1_000_000_000;
/// A thread that has not run for this long is dormant.
const DORMANT_AFTER: u64 = SECOND;
/// Every dormant thread's clock is read this often, to find those that have woken.
const ROLL_CALL: u64 = 4 * SECOND;
/// Visits a second to threads that ran lately. Most cost a signal.
const ACTIVE_VISITS: u64 = 4000;
/// Visits a second to dormant threads. The first costs a signal, the second a look in `/proc`, and the rest one
/// reading of a clock.
const DORMANT_VISITS: u64 = 1000;
/// Up to this many dormant threads are all visited, if that takes no more than `FEW_DORMANT_VISITS`.
const FEW_DORMANT: usize = 256;
const FEW_DORMANT_VISITS: u64 = 30_000;
const LEAST_VISITS_PER_TICK: usize = 16;
/// The most CPU time that the way from the handler back to sleep is taken to need.
const WAY_BACK: u64 = 300_000;
/// The CPU time that it seldom exceeds.
const USUAL_WAY_BACK: u64 = WAY_BACK / 4;
/// A thread whose `fork` a signal has restarted gets no other for this long.
const FORK_PATIENCE: u64 = SECOND;
/// Repeats wait for the control thread, which a safepoint may hold up.
const MOST_WAITING: usize = 1 << 18;

/// A thread is where its sample with this serial number found it.
#[derive(Clone, Copy)]
pub struct Repeat {
    /// The thread.
    pub tid: Tid,
    /// The sample's tag.
    pub serial: u64,
    /// When.
    pub time: u64,
    /// The nanoseconds that this stands for.
    pub weight: u64,
}

/// What the sweep's thread shares with the others.
#[derive(Default)]
pub struct News {
    /// Threads found (true) and gone (false), in order.
    changes: Mutex<Vec<(Tid, bool)>>,
    /// The repeats since they were last taken.
    pub repeats: Mutex<Vec<Repeat>>,
    /// Threads that will have no more repeats.
    pub forgotten: Mutex<Vec<Tid>>,
    took_subset: AtomicBool,
}

impl News {
    /// What the user should know.
    pub fn note(&self) -> Option<String> {
        let note =
            "There were so many threads that each tick sampled a random subset; the weights allow for it.";
        self.took_subset.load(Ordering::Relaxed).then(|| note.into())
    }
}

impl Listener for News {
    fn thread_found(&self, tid: Tid, _: Age) {
        lock(&self.changes).push((tid, true));
    }

    fn thread_gone(&self, tid: Tid) {
        lock(&self.changes).push((tid, false));
    }
}

struct Followed {
    tid: Tid,
    mailbox: u32,
    /// The serial number of the last request; 0 before the first.
    serial: u64,
    /// The CPU time at which the thread was last known to be asleep, where that request found it.
    settled: Option<u64>,
    /// How often it had gone to sleep by the sample before the last.
    earlier_sleeps: Option<u64>,
    /// When the thread was last seen to have run.
    last_ran: u64,
}

/// The state of the sweeping thread.
pub struct Sweep {
    signal: c_int,
    event: EventIndex,
    interval: u64,
    news: Arc<News>,
    followed: Vec<Followed>,
    known: FxHashSet<Tid>,
    /// The CPU time of threads that have not been sampled yet.
    first_seen: FxHashMap<Tid, u64>,
    free_mailboxes: Vec<u32>,
    random: Random,
}

impl Sweep {
    /// A sweep that knows no thread yet.
    pub fn new(signal: c_int, event: EventIndex, interval: u64) -> Sweep {
        Sweep {
            signal,
            event,
            interval,
            news: Arc::default(),
            followed: Vec::new(),
            known: FxHashSet::default(),
            first_seen: FxHashMap::default(),
            free_mailboxes: Vec::new(),
            random: Random::seeded(interval),
        }
    }

    /// The other threads' side.
    pub fn news(&self) -> Arc<News> {
        self.news.clone()
    }

    /// Sweeps until the ticks end.
    pub fn run(mut self, ticks: Ticks) {
        self.known.insert(Tid::current());
        self.take_changes(0);
        let mut next_roll_call = 0;
        for span in ticks {
            let now = clock::now();
            self.take_changes(now);
            if now >= next_roll_call {
                self.call_roll(now);
                next_roll_call = now + ROLL_CALL;
            }
            let is_active = |&index: &usize| now - self.followed[index].last_ran < DORMANT_AFTER;
            let (active, dormant): (Vec<usize>, Vec<usize>) = (0..self.followed.len()).partition(is_active);
            let dormant_visits =
                if dormant.len() <= FEW_DORMANT { FEW_DORMANT_VISITS } else { DORMANT_VISITS };
            self.visit_some(active, ACTIVE_VISITS, span, now);
            self.visit_some(dormant, dormant_visits, span, now);
        }
    }

    fn take_changes(&mut self, now: u64) {
        let changes = std::mem::take(&mut *lock(&self.news.changes));
        let gone: FxHashSet<Tid> = changes.iter().filter(|(_, found)| !found).map(|&(tid, _)| tid).collect();
        if !gone.is_empty() {
            for followed in self.followed.extract_if(.., |followed| gone.contains(&followed.tid)) {
                self.known.remove(&followed.tid);
                self.first_seen.remove(&followed.tid);
                self.free_mailboxes.push(followed.mailbox);
                lock(&self.news.forgotten).push(followed.tid);
            }
        }
        for (tid, _) in changes.into_iter().filter(|&(_, found)| found) {
            let Some(cpu_time) =
                tid.cpu_time().filter(|_| self.followed.len() < MAILBOXES.len() && self.known.insert(tid))
            else {
                continue;
            };
            let mailbox = self.free_mailboxes.pop().unwrap_or(self.followed.len() as u32);
            let shared = &MAILBOXES[mailbox as usize];
            shared.tid.store(tid.0, Ordering::Relaxed);
            shared.event.store(self.event.0.into(), Ordering::Relaxed);
            [&shared.owed, &shared.asked, &shared.answered]
                .iter()
                .for_each(|field| field.store(0, Ordering::Relaxed));
            self.first_seen.insert(tid, cpu_time);
            self.followed.push(Followed {
                tid,
                mailbox,
                serial: 0,
                settled: None,
                earlier_sleeps: None,
                last_ran: now,
            });
        }
    }

    fn call_roll(&mut self, now: u64) {
        for followed in self.followed.iter_mut().filter(|followed| now - followed.last_ran >= DORMANT_AFTER) {
            let before = if followed.serial == 0 {
                self.first_seen.get(&followed.tid).copied()
            } else {
                followed.settled
            };
            if before.is_some() && followed.tid.cpu_time() != before {
                followed.last_ran = now;
            }
        }
    }

    /// Whether a thread is drawn depends only on its past, so the weights are unbiased.
    fn visit_some(&mut self, mut group: Vec<usize>, per_second: u64, span: u64, now: u64) {
        let most = (per_second.saturating_mul(self.interval) / SECOND) as usize;
        let count = group.len().min(most.max(LEAST_VISITS_PER_TICK));
        if count < group.len() {
            self.news.took_subset.store(true, Ordering::Relaxed);
        }
        let mut repeats = Vec::new();
        for drawn in 0..count {
            let pick = drawn + self.random.below((group.len() - drawn) as u64) as usize;
            group.swap(drawn, pick);
            let weight = span * group.len() as u64 / count as u64;
            repeats.extend(self.followed[group[drawn]].visit(self.signal, weight, now));
        }
        let mut waiting = lock(&self.news.repeats);
        if waiting.len() < MOST_WAITING {
            waiting.extend(repeats);
        }
    }
}

impl Followed {
    fn visit(&mut self, signal: c_int, weight: u64, now: u64) -> Option<Repeat> {
        let mailbox = &MAILBOXES[self.mailbox as usize];
        let is_answered = mailbox.answered.load(Ordering::Acquire) == self.serial;
        if is_answered && self.serial > 0 {
            let is_spared = mailbox.forking.load(Ordering::Relaxed) && now - self.last_ran < FORK_PATIENCE;
            if is_spared || self.sleeps_on(mailbox)? {
                return Some(Repeat { tid: self.tid, serial: self.serial, time: now, weight });
            }
            self.last_ran = now;
        }
        // A thread that has not answered is waiting for a processor or a disk, and has not moved either.
        mailbox.owed.fetch_add(weight, Ordering::Relaxed);
        if is_answered && now >= mailbox.rest_until.load(Ordering::Relaxed) {
            self.earlier_sleeps = (self.serial > 0).then(|| mailbox.sleeps.load(Ordering::Relaxed));
            (self.serial, self.settled) = (self.serial + 1, None);
            mailbox.asked.store(self.serial, Ordering::Release);
            send(self.tid, signal, self.mailbox);
        }
        None
    }

    /// Whether the thread is still in the call that the last signal interrupted; `None` if it is gone.
    ///
    /// The way back into that call moves the thread's clock, as would a short task between two waits. The
    /// number of times that it has gone to sleep tells them apart. Reading that costs more than a signal, so a
    /// thread that also worked between its last two samples is judged by its clock, if that has moved far.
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
        if used >= USUAL_WAY_BACK && self.earlier_sleeps.is_some_and(|earlier| sleeps_then > earlier + 1) {
            return Some(false);
        }
        let is_back = match (used < 10 * WAY_BACK).then(|| procfs::sleeps(self.tid)).flatten() {
            Some((_, sleeps)) if sleeps == sleeps_then => return Some(used < WAY_BACK),
            // The wait may have ended while the handler ran, and this sleep be another.
            Some((true, sleeps)) if sleeps == sleeps_then + 1 => procfs::stack_pointer(self.tid)
                .is_none_or(|now| now == mailbox.stack_pointer.load(Ordering::Relaxed)),
            Some(_) => false,
            None => used < USUAL_WAY_BACK,
        };
        self.settled = is_back.then(|| self.tid.cpu_time()).flatten();
        Some(is_back)
    }
}

fn send(tid: Tid, signal: c_int, mailbox: u32) {
    let info = SignalInfo {
        signal,
        errno: 0,
        code: libc::SI_QUEUE,
        sender: 0,
        value: signed(mailbox),
        unused: [0; 12],
    };
    // SAFETY: the kernel only reads `info`, and delivers only to a thread of this process.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, std::process::id(), tid.0, signal, &raw const info) };
}
