//! What the sweeping thread and the others tell each other.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use jprof_sampler::clock::Tid;
use jprof_sampler::mailbox::{MAILBOXES, Mailbox};
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::spans::ContextId;
use jprof_walk::Address;

use crate::engine::stackless::{Amount, Cause, Stackless};
use crate::sync::lock;
use crate::thread_registry::{self, Age, Listener};

/// Repeats wait for the control thread, which a safepoint may hold up.
const MAX_WAITING: usize = 1 << 17;

/// A thread is where its sample with this tag found it.
#[derive(Clone, Copy)]
pub struct Repeat {
    /// The thread.
    pub tid: Tid,
    /// Whether it has been elsewhere since the last repeat.
    pub has_moved: bool,
    /// The sample's tag.
    pub tag: u64,
    /// When.
    pub time: u64,
    /// The nanoseconds that this stands for.
    pub weight: u64,
    /// The ticks at which it was there.
    pub count: u64,
    /// Its spans and labels now; `None` if they can only be the sample's.
    pub context: Option<ContextId>,
}

/// Time that a thread was asked for a sample of, and has given none.
pub struct Unanswered {
    /// The thread.
    pub tid: Tid,
    /// The nanoseconds.
    pub weight: u64,
    /// The part of them in which it had no processor.
    pub runnable: u64,
    /// Why none will come.
    pub cause: Cause,
    /// Whether the thread was running, and only stopped before a scheduler tick.
    pub by_timer: bool,
}

/// News of a thread.
#[derive(Clone, Copy)]
pub enum Change {
    /// It exists, with this `JavaThread` if JVMTI shows it.
    Found(Option<Address>),
    /// Whether its samples show that it calls no native code but the JDK's.
    StaysInJdk(bool),
    /// It is leaving the JVM.
    Ending,
    /// It is dead.
    Gone,
}

/// What the sweep has for the control thread.
#[derive(Default)]
pub struct Findings {
    /// The repeats, in order.
    pub repeats: Vec<Repeat>,
    /// The time that has been written off.
    pub unanswered: Vec<Unanswered>,
    /// Threads that will have no more of either.
    pub gone: Vec<Tid>,
}

/// What the sweep's thread shares with the others.
pub struct SweepUpdates {
    interval: u64,
    favours_spans: bool,
    /// For the sweep, in order.
    pub changes: Mutex<Vec<(Tid, Change)>>,
    /// From the sweep.
    pub findings: Mutex<Findings>,
    /// The samples of threads that took no signal.
    pub stackless: Stackless,
    /// The repeats that found no room, and the visits to threads past the last mailbox.
    pub dropped: AtomicU64,
    /// How many mailboxes have been used.
    pub mailboxes: AtomicUsize,
    /// Whether a tick has left threads out.
    pub took_subset: AtomicBool,
    /// Whether the sweep has often waited behind other threads.
    pub is_often_queued: AtomicBool,
}

impl SweepUpdates {
    /// Nothing yet.
    pub fn new(event: EventIndex, interval: u64, favours_spans: bool) -> SweepUpdates {
        let (changes, findings, dropped, mailboxes, took_subset, is_often_queued) = Default::default();
        let stackless = Stackless::new(event);
        SweepUpdates {
            interval,
            favours_spans,
            changes,
            findings,
            stackless,
            dropped,
            mailboxes,
            took_subset,
            is_often_queued,
        }
    }

    /// What the user should know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let subset = match self.favours_spans {
            true => "Threads were sampled more often inside spans than outside; the weights allow for it.",
            false => {
                "There were so many threads that each tick sampled a random subset; the weights allow for it."
            }
        };
        let blocked = "had signals blocked, so that time has no stack";
        let queued = "jprof's own thread often waited for a processor, so short bursts of work may show as waits; it goes \
                      first only on Linux 6.12 or later, and where no seccomp filter keeps it from sched_setattr.";
        let notes = [
            self.is_often_queued.load(Ordering::Relaxed).then(|| queued.into()),
            self.took_subset.load(Ordering::Relaxed).then(|| subset.into()),
            self.stackless.note(Cause::SignalsBlocked, blocked),
            self.stackless
                .note(Cause::NoTick, "ran only between the scheduler's ticks, so that time has no stack"),
            self.stackless.note(Cause::NoAnswer, "did not answer a signal, so that time has no stack"),
        ];
        notes.into_iter().flatten()
    }

    /// Tells the sweep.
    pub fn change(&self, tid: Tid, change: Change) {
        lock(&self.changes).push((tid, change));
    }

    /// Passes a tick's repeats on, and empties the list.
    pub fn add_repeats(&self, repeats: &mut Vec<Repeat>) {
        let waiting = &mut lock(&self.findings).repeats;
        if waiting.len() + repeats.len() <= MAX_WAITING {
            waiting.append(repeats);
        } else {
            self.dropped.fetch_add(repeats.drain(..).map(|repeat| repeat.count).sum(), Ordering::Relaxed);
        }
    }

    /// Stops waiting for the answers that have been outstanding since this time or before.
    pub fn give_up_on(&self, since: u64) -> impl Iterator<Item = Unanswered> {
        let mailboxes = MAILBOXES.iter().take(self.mailboxes.load(Ordering::Relaxed));
        let unanswered = mailboxes.filter_map(move |mailbox| write_off(mailbox, since, Cause::NoAnswer));
        unanswered.map(|it| if it.by_timer { Unanswered { cause: Cause::NoTick, ..it } } else { it })
    }

    /// Shows a thread's time with no stack.
    pub fn add_stackless(&self, tid: Tid, cause: Cause, weight: u64, runnable: u64, is_asleep: bool) {
        if !is_asleep {
            return self.stackless.add_awake(tid, cause, weight, runnable, self.interval);
        }
        self.stackless.add(tid, cause, Amount { weight, count: (weight / self.interval).max(1), is_asleep });
    }
}

/// Takes what a thread has owed since this time or before.
pub fn write_off(mailbox: &Mailbox, since: u64, cause: Cause) -> Option<Unanswered> {
    let weight = Some(mailbox.take_owed(since)).filter(|&weight| weight > 0)?;
    let (tid, by_timer) =
        (Tid(mailbox.tid.load(Ordering::Relaxed)), mailbox.by_timer.load(Ordering::Relaxed));
    Some(Unanswered { tid, weight, runnable: mailbox.take_runnable(weight), cause, by_timer })
}

impl Listener for SweepUpdates {
    fn thread_found(&self, tid: Tid, _: Age) {
        self.change(tid, Change::Found(thread_registry::java_thread_of(tid)));
    }

    fn thread_ending(&self, tid: Tid) {
        self.change(tid, Change::Ending);
    }

    fn thread_gone(&self, tid: Tid) {
        self.change(tid, Change::Gone);
    }
}
