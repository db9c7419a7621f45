//! Keeps one timer or counter running on every thread that may have one, and accounts for the time of the others.
//!
//! A thread that blocks the signal has none: its signal would stay pending, where `sigwait` or `signalfd` finds it. Nor
//! has a thread for which the quota had no room, until it runs and takes the place of one that is idle.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use jprof_sampler::clock::{self, Tid};
use rustc_hash::FxHashMap;

use super::quota::Need;
use super::signal_mask::{LONGEST_BRIEF_BLOCK, Mask, MaskWatch};
use super::stackless::Cause;
use crate::dispositions::Signal;
use crate::sync::lock;
use crate::thread_registry::{Age, Listener};

const SECOND: u64 = 1_000_000_000;
/// Checking on the threads takes at most one part in this many of the time.
const CHECK_DUTY: u64 = 500;
/// The same among many threads of which none is new, as long as that leaves a check in every second.
const RELAXED_DUTY: u64 = 3000;
const MANY_THREADS: usize = 100;
/// A running thread's mask is read when its signal is late, and otherwise this often. Most threads set theirs as they
/// start, so a new one's is read each time that its age has quadrupled.
const MASK_CHECK_PERIOD: u64 = 60 * SECOND;
/// One check reads at most this many masks for that reason alone, or its cost would put off the next for seconds.
const ROUTINE_LOOKS: usize = 8;
/// A thread that has not run for this long gives way to one that runs.
const IDLE_AFTER: u64 = SECOND / 2;

/// Starts something on a thread, which signals the thread until it is dropped.
pub trait Starter: Send + Sync {
    /// What runs.
    type Running: Send;

    /// Starts it, if possible. Also gives the thread's CPU time when it began.
    fn start(&self, tid: Tid, signal: c_int, need: Need) -> Option<(Self::Running, u64)>;

    /// By how much of the thread's CPU time its next signal is late.
    fn lateness(&self, tid: Tid, running: &Self::Running, cpu_time: u64) -> u64;

    /// Its signal is late, though nothing holds it back.
    fn revive(&self, _tid: Tid, _running: &mut Self::Running) {}

    /// A number that changes only when the thread takes a sample.
    fn progress(&self, _running: &Self::Running) -> u64 {
        0
    }

    /// The thread has run up to this CPU time. Says whether to `review` what runs on it.
    fn has_run(&self, _tid: Tid, _running: &mut Self::Running, _cpu_time: u64) -> bool {
        false
    }

    /// Keeps what runs on a thread, or replaces it by something that suits the thread better.
    fn review(&self, _tid: Tid, _signal: c_int, running: Self::Running) -> Option<Self::Running> {
        Some(running)
    }

    /// The calling thread is about to end.
    fn ending(&self, _tid: Tid, _running: &mut Self::Running) {}

    /// Takes what ran on a thread that has died or has blocked the signal, and accounts for what it did not deliver.
    fn finish(&self, tid: Tid, running: Self::Running, cause: Cause);

    /// Accounts for CPU time in which nothing ran on the thread.
    fn account(&self, tid: Tid, nanos: u64, cause: Cause);
}

struct Followed<R> {
    tid: Tid,
    /// What runs, or why nothing does.
    running: Result<R, Cause>,
    watch: MaskWatch,
    /// The thread's CPU time at the last check.
    cpu_time: u64,
    /// When it began; 0 if it is older than the recording.
    found: u64,
    last_ran: u64,
    next_mask_check: u64,
    /// [`Starter::progress`] when that was set.
    progress: u64,
}

/// Starting and dropping are slow, so each thread has a lock of its own. No other thread of the application takes it.
type Entry<R> = Arc<Mutex<Followed<R>>>;

/// What runs on each thread. All but the [`Listener`] belongs to the control thread.
pub struct PerThread<S: Starter> {
    /// What starts it.
    pub starter: S,
    signal: Signal,
    /// The signal's number at the last check.
    number: AtomicI32,
    /// `None` after `stop`.
    threads: Mutex<Option<FxHashMap<Tid, Entry<S::Running>>>>,
    next_check: AtomicU64,
}

impl<S: Starter> PerThread<S> {
    /// Nothing runs yet.
    pub fn new(starter: S, signal: Signal) -> Self {
        let (number, threads) = (signal.number().into(), Mutex::new(Some(FxHashMap::default())));
        PerThread { starter, signal, number, threads, next_check: 0.into() }
    }

    /// The signal.
    pub fn signal(&self) -> &Signal {
        &self.signal
    }

    fn entry(&self, tid: Tid) -> Option<Entry<S::Running>> {
        lock(&self.threads).as_ref()?.get(&tid).cloned()
    }

    fn entries(&self) -> Vec<Entry<S::Running>> {
        lock(&self.threads).iter().flat_map(FxHashMap::values).cloned().collect()
    }

    /// Starts anew on a thread, and accounts under `cause` for its time since the last check.
    fn start(&self, thread: &mut Followed<S::Running>, need: Need, cause: Cause) {
        let started = self.starter.start(thread.tid, self.signal.number(), need);
        if let Some((_, began)) = started {
            self.account(thread, began, cause);
        }
        thread.running = started.map(|(running, _)| running).ok_or(Cause::NoTimer);
    }

    fn account(&self, thread: &mut Followed<S::Running>, cpu_time: u64, cause: Cause) {
        if let used @ 1.. = cpu_time.saturating_sub(std::mem::replace(&mut thread.cpu_time, cpu_time)) {
            self.starter.account(thread.tid, used, cause);
        }
    }

    /// Ends what runs on a thread, whose time up to now has been sampled.
    fn release(&self, thread: &mut Followed<S::Running>) {
        thread.running = Err(Cause::NoTimer);
        thread.cpu_time = thread.tid.cpu_time().unwrap_or(thread.cpu_time);
    }

    fn review(&self, thread: &mut Followed<S::Running>) {
        let (tid, signal) = (thread.tid, self.signal.number());
        thread.running = std::mem::replace(&mut thread.running, Err(Cause::NoTimer))
            .and_then(|running| self.starter.review(tid, signal, running).ok_or(Cause::NoTimer));
    }

    /// Calls `visit` with what runs on each thread.
    pub fn each_running(&self, visit: impl Fn(&S::Running)) {
        self.entries().iter().for_each(|entry| lock(entry).running.iter().for_each(&visit));
    }

    /// Starts anew on up to `most` threads on which what runs passes a test, the longest idle first.
    pub fn restart(&self, most: usize, test: impl Fn(&S::Running) -> bool) {
        if most == 0 {
            return;
        }
        let mut entries = self.entries();
        entries.sort_by_cached_key(|entry| lock(entry).last_ran);
        let passing = entries.iter().map(|entry| lock(entry));
        for mut thread in passing.filter(|thread| thread.running.as_ref().is_ok_and(&test)).take(most) {
            self.release(&mut thread);
            let started = self.starter.start(thread.tid, self.signal.number(), Need::Exists);
            thread.running = started.map(|(running, _)| running).ok_or(Cause::NoTimer);
        }
    }

    /// Checks on the threads, if that is due.
    pub fn tick(&self) {
        if self.number.swap(self.signal.number(), Relaxed) != self.signal.number() {
            self.restart(usize::MAX, |_| true);
        }
        if clock::now() >= self.next_check.load(Relaxed) {
            self.check();
        }
    }

    /// Accounts for the threads on which nothing runs, and starts and ends what their masks and their work call for.
    pub fn check(&self) {
        let (now, cpu_before, entries) = (clock::now(), clock::thread_cpu_time(), self.entries());
        let (mut idle, mut wanting, mut to_review) = (Vec::new(), Vec::new(), Vec::new());
        let (mut is_calm, mut looks) = (entries.len() > MANY_THREADS, ROUTINE_LOOKS);
        for entry in &entries {
            // A thread that holds its own lock is starting or ending.
            let Ok(mut thread) = entry.try_lock() else { continue };
            match thread.tid.cpu_time() {
                Some(cpu_time) if cpu_time > thread.cpu_time => {
                    thread.last_ran = now;
                    wanting
                        .extend(self.check_running(&mut thread, cpu_time, now, &mut looks).then_some(entry));
                    is_calm &= thread.found + SECOND < now;
                    let tid = thread.tid;
                    if let Ok(running) = &mut thread.running {
                        to_review.extend(self.starter.has_run(tid, running, cpu_time).then_some(entry));
                    }
                }
                _ if thread.running.is_ok() && thread.last_ran + IDLE_AFTER < now => idle.push(entry),
                _ => {}
            }
        }
        for mut thread in wanting.into_iter().map(|entry| lock(entry)) {
            let cause = thread.running.as_ref().err().copied().unwrap_or(Cause::NoTimer);
            self.start(&mut thread, Need::Busy, cause);
            if let Some(other) = idle.pop_if(|_| thread.running.is_err()) {
                self.release(&mut lock(other));
                self.start(&mut thread, Need::Busy, cause);
                if thread.running.is_err() {
                    idle.clear();
                }
            }
        }
        let cost = clock::thread_cpu_time().saturating_sub(cpu_before);
        let relaxed = if is_calm { SECOND.min(cost * RELAXED_DUTY) } else { 0 };
        self.next_check.store(now + relaxed.max(cost * CHECK_DUTY), Relaxed);
        // Reviews are paced by each thread's own CPU time, and one that is put off may cost the thread more.
        to_review.into_iter().for_each(|entry| self.review(&mut lock(entry)));
    }

    /// Checks on a thread that has run, and says whether something should be started on it. `looks` counts down
    /// the routine looks at masks that are left.
    fn check_running(
        &self,
        thread: &mut Followed<S::Running>,
        cpu_time: u64,
        now: u64,
        looks: &mut usize,
    ) -> bool {
        let (tid, signal) = (thread.tid, self.signal.number());
        let running = match &mut thread.running {
            Ok(running) => running,
            &mut Err(cause) => {
                self.account(thread, cpu_time, cause);
                thread.watch.look(tid, signal, cpu_time);
                if thread.watch.mask == Mask::Blocked {
                    thread.running = Err(Cause::SignalsBlocked);
                }
                return thread.watch.mask == Mask::Open;
            }
        };
        thread.cpu_time = cpu_time;
        let lateness = self.starter.lateness(tid, running, cpu_time);
        if lateness == 0 && (now < thread.next_mask_check || *looks == 0) {
            return false;
        }
        let (period, progress) =
            ((3 * now.saturating_sub(thread.found)).min(MASK_CHECK_PERIOD), self.starter.progress(running));
        thread.next_mask_check = now + period;
        let was_sampled = std::mem::replace(&mut thread.progress, progress) != progress;
        // A sample shows as well that the mask is open.
        if lateness == 0 && period > SECOND && was_sampled {
            return false;
        }
        *looks -= usize::from(lateness == 0);
        thread.watch.look(tid, signal, cpu_time);
        match thread.watch.mask {
            Mask::Open if lateness > 0 && !thread.watch.is_pending => self.starter.revive(tid, running),
            Mask::Open => {}
            Mask::Passing if lateness < LONGEST_BRIEF_BLOCK => {}
            Mask::Passing | Mask::Blocked => {
                if let Ok(running) = std::mem::replace(&mut thread.running, Err(Cause::SignalsBlocked)) {
                    self.starter.finish(tid, running, Cause::SignalsBlocked);
                }
                thread.cpu_time = tid.cpu_time().unwrap_or(cpu_time);
                thread.watch.retract(tid, signal);
            }
        }
        false
    }

    /// Ends everything, for good, and leaves no signal pending on a thread that has blocked it.
    pub fn stop(&self) {
        let threads = lock(&self.threads).take();
        for entry in threads.into_iter().flat_map(FxHashMap::into_values) {
            let mut thread = lock(&entry);
            if let Some(cpu_time) = thread.tid.cpu_time().filter(|&cpu_time| cpu_time > thread.cpu_time) {
                self.check_running(&mut thread, cpu_time, clock::now(), &mut 1);
            }
            thread.running = Err(Cause::NoTimer);
        }
    }
}

impl<S: Starter> Listener for PerThread<S> {
    fn has_quota(&self) -> bool {
        true
    }

    fn thread_found(&self, tid: Tid, age: Age) {
        let Some(cpu_time) = tid.cpu_time() else { return };
        let now = clock::now();
        let entry = Arc::new(Mutex::new(Followed {
            tid,
            running: Err(Cause::SignalsBlocked),
            watch: MaskWatch::default(),
            cpu_time: if age == Age::New { 0 } else { cpu_time },
            found: if age == Age::New { now } else { 0 },
            last_ran: now,
            next_mask_check: now + if age == Age::New { 0 } else { MASK_CHECK_PERIOD },
            progress: 0,
        }));
        let mut thread = lock(&entry);
        let is_new = lock(&self.threads)
            .as_mut()
            .is_some_and(|all| !all.contains_key(&tid) && all.insert(tid, entry.clone()).is_none());
        if !is_new {
            return;
        }
        thread.watch.look(tid, self.signal.number(), cpu_time);
        if thread.watch.mask == Mask::Blocked {
            return;
        }
        let started = self.starter.start(tid, self.signal.number(), Need::Exists);
        thread.cpu_time = started.as_ref().map_or(cpu_time, |&(_, began)| began);
        thread.progress = started.as_ref().map_or(0, |(running, _)| self.starter.progress(running));
        thread.running = started.map(|(running, _)| running).ok_or(Cause::NoTimer);
        if age == Age::New {
            self.starter.account(tid, thread.cpu_time, Cause::ThreadStart);
        }
    }

    /// A brief thread may begin and end between two checks.
    fn thread_ending(&self, tid: Tid) {
        let entry = self.entry(tid);
        let Some(mut thread) = entry.as_ref().and_then(|entry| entry.try_lock().ok()) else { return };
        match &mut thread.running {
            Ok(running) => self.starter.ending(tid, running),
            &mut Err(cause) => self.account(&mut thread, clock::thread_cpu_time(), cause),
        }
    }

    fn thread_gone(&self, tid: Tid) {
        let Some(entry) = lock(&self.threads).as_mut().and_then(|all| all.remove(&tid)) else { return };
        let running = std::mem::replace(&mut lock(&entry).running, Err(Cause::ThreadExit));
        if let Ok(running) = running {
            self.starter.finish(tid, running, Cause::ThreadExit);
        }
    }
}
