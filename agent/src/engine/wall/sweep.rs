//! Chooses the platform threads to visit at each tick.
//!
//! With few threads, that is all of them. With many, those that ran lately are drawn at random and weighted up. The
//! dormant ones take turns, so that a few busy threads are not lost among thousands that sleep: each has one visit in a
//! **round** of ticks, at a random place in it. Who is visited depends only on the past, so the weights are unbiased.
//!
//! Where the event is there for spans, the threads that are in one at a tick are a third group, and the other two are
//! visited less often. A thread's time is taken from whichever group it is in at that moment, so that is unbiased too.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::thread_choice::IS_FILTERING;
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::run_queue::{QueueAccount, RunQueue};
use super::sampled_thread::{SampledThread, Share, Visit};
use super::updates::{Change, Repeat, SweepUpdates, write_off};
use crate::arch;
use crate::engine::outside::{Identity, Outside};
use crate::engine::requests::{HOLDER_MAILBOXES, Masked, Signaller};
use crate::engine::stackless::Cause;
use crate::engine::worker::Ticks;
use crate::sync::lock;
use crate::{procfs, spans};

const SECOND: u64 = 1_000_000_000;
/// A thread that has not run for this long is dormant.
const DORMANT_AFTER: u64 = SECOND;
/// Visits a second to threads that ran lately, where most cost a walk, and where most cost a signal.
const ACTIVE_VISITS: u64 = 10_000;
const ACTIVE_VISITS_BY_SIGNAL: u64 = 4000;
/// Visits a second to dormant threads. After the first, each costs one reading of a clock.
const DORMANT_VISITS: u64 = 1250;
/// There are more if a round would be longer than this, since a thread that has woken is dormant until its end.
const LONGEST_ROUND: u64 = 4 * SECOND;
/// Up to this many dormant threads are all visited at each tick, if that takes no more than `FEW_DORMANT_VISITS`.
const FEW_DORMANT: usize = 256;
const FEW_DORMANT_VISITS: u64 = 30_000;
const MIN_VISITS_PER_TICK: u64 = 16;
/// Where spans are favoured: the visits a second to threads in spans, and how many times less often others are visited.
const SPAN_VISITS: u64 = 2000;
const OUTSIDE_SPANS: u64 = 4;
const ROUND_UNDER_LOAD: u64 = SECOND * 4 / 5;
/// At the start, the `schedstat` of so many threads is read. The others' first sample goes by their whole life.
const FIRST_READINGS: u32 = 1024;
/// At the stop, threads that are waiting for a processor get this long to answer.
const LAST_ANSWERS: u64 = SECOND / 10;

/// The visits to the threads that were dormant when it began.
#[derive(Default)]
struct Round {
    /// The threads that have not had theirs.
    waiting: Vec<u32>,
    /// The ticks that each visit stands for.
    length: u64,
    /// The ticks that are left; below 0 if a late tick has gone past the end.
    left: i64,
}

/// The state of the sweeping thread. It knows a thread by the number of its mailbox.
pub struct Sweep {
    signaller: Signaller,
    outside: Option<Outside>,
    layout: JavaThreadLayout,
    event: EventIndex,
    interval: u64,
    updates: Arc<SweepUpdates>,
    threads: Vec<Option<SampledThread>>,
    numbers: FxHashMap<Tid, u32>,
    free_numbers: Vec<u32>,
    /// Threads that wait for a mailbox, each with its `JavaThread`.
    without_mailbox: FxHashMap<Tid, Option<Address>>,
    /// Those that a filter leaves out are among these, since they may be chosen at any tick.
    active: Vec<u32>,
    round: Round,
    /// The threads that are in spans at this tick, sorted; `None` unless those are favoured.
    in_spans: Option<Vec<u32>>,
    repeats: Vec<Repeat>,
    run_queue: RunQueue,
    random: Random,
}

impl Sweep {
    /// A sweep that knows no thread yet.
    pub fn new(
        signaller: Signaller,
        outside: Option<Outside>,
        layout: JavaThreadLayout,
        event: EventIndex,
        interval: u64,
        favours_spans: bool,
    ) -> Sweep {
        Sweep {
            signaller,
            outside,
            layout,
            event,
            interval,
            updates: Arc::new(SweepUpdates::new(event, interval, favours_spans)),
            threads: Vec::new(),
            numbers: FxHashMap::default(),
            free_numbers: Vec::new(),
            without_mailbox: FxHashMap::default(),
            active: Vec::new(),
            round: Round::default(),
            in_spans: favours_spans.then(Vec::new),
            repeats: Vec::new(),
            run_queue: RunQueue::default(),
            random: Random::seeded(interval),
        }
    }

    /// The other threads' side.
    pub fn updates(&self) -> Arc<SweepUpdates> {
        self.updates.clone()
    }

    /// Sweeps until the ticks end.
    pub fn run(mut self, mut ticks: Ticks) {
        self.take_changes(0);
        while let Some(span) = ticks.next() {
            let now = clock::now();
            self.updates.is_often_queued.store(ticks.is_often_queued(), Ordering::Relaxed);
            self.take_changes(now);
            self.run_queue.intervals = span / self.interval;
            if self.round.left <= 0 {
                self.begin_round(span / self.interval, now);
            }
            self.visit_in_spans(span, now);
            self.visit_active(span, now);
            self.visit_dormant(span / self.interval, now);
            self.updates.add_repeats(&mut self.repeats);
            self.updates.dropped.fetch_add(self.without_mailbox.len() as u64, Ordering::Relaxed);
        }
        self.threads.iter_mut().flatten().for_each(|thread| thread.requests.cancel(&self.signaller));
        let deadline = clock::now() + LAST_ANSWERS;
        while self.threads.iter().flatten().any(|thread| thread.requests.is_awaited())
            && clock::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn take_changes(&mut self, now: u64) {
        let changes = std::mem::take(&mut *lock(&self.updates.changes));
        let mut freed = Vec::new();
        for (tid, change) in changes {
            let thread = self.numbers.get(&tid).and_then(|&number| self.threads[number as usize].as_mut());
            match (change, thread) {
                (Change::Found(java_thread), None) => {
                    let known = self.without_mailbox.entry(tid).or_default();
                    *known = java_thread.or(*known);
                }
                (Change::Found(java_thread), Some(thread)) => {
                    thread.java_thread = java_thread.or(thread.java_thread);
                    if let Some((outside, java_thread)) = self.outside.as_ref().zip(java_thread) {
                        thread.identity = outside.identify(java_thread);
                    }
                }
                (Change::StaysInJdk(stays), Some(thread)) => thread.stays_in_jdk = stays,
                (Change::StaysInJdk(_), None) => {}
                (Change::Ending, Some(thread)) => {
                    (thread.identity, thread.java_thread) = (Identity::DETACHED, None)
                }
                (Change::Ending, None) => _ = self.without_mailbox.get_mut(&tid).map(Option::take),
                (Change::Gone, Some(thread)) => {
                    let findings = &mut *lock(&self.updates.findings);
                    findings.unanswered.extend(write_off(
                        thread.requests.mailbox(),
                        u64::MAX,
                        Cause::ThreadExit,
                    ));
                    findings.gone.push(tid);
                    freed.extend(self.numbers.remove(&tid));
                }
                (Change::Gone, None) => _ = self.without_mailbox.remove(&tid),
            }
        }
        if !freed.is_empty() {
            freed.iter().for_each(|&number| self.threads[number as usize] = None);
            for group in [&mut self.active, &mut self.round.waiting] {
                group.retain(|&number| self.threads[number as usize].is_some());
            }
            self.free_numbers.append(&mut freed);
        }
        if !self.without_mailbox.is_empty() {
            self.admit(now);
        }
    }

    /// Gives out the mailboxes that are free.
    fn admit(&mut self, now: u64) {
        let mut waiting = std::mem::take(&mut self.without_mailbox).into_iter();
        while self.numbers.len() < HOLDER_MAILBOXES.start as usize
            && let Some((tid, java_thread)) = waiting.next()
        {
            let Some(cpu_time) = tid.cpu_time() else { continue };
            let number = self.free_numbers.pop().unwrap_or_else(|| {
                self.threads.push(None);
                self.threads.len() as u32 - 1
            });
            // The whole life of a thread that is found after the start falls in the recording.
            let scheduled =
                (now == 0 && number < FIRST_READINGS).then(|| procfs::scheduled_time(tid)).flatten();
            let offset = self.random.below(SECOND) as f64 / SECOND as f64;
            let account =
                QueueAccount::new(if now == 0 { cpu_time } else { 0 }, scheduled.unwrap_or_default(), offset);
            let mut thread = SampledThread::new(tid, number, self.event, cpu_time, account, now);
            thread.java_thread = java_thread;
            if let Some((outside, java_thread)) = self.outside.as_ref().zip(java_thread) {
                thread.identity = outside.identify(java_thread);
            }
            self.threads[number as usize] = Some(thread);
            self.numbers.insert(tid, number);
            self.active.push(number);
        }
        self.without_mailbox.extend(waiting);
        self.updates.mailboxes.store(self.threads.len(), Ordering::Relaxed);
    }

    fn per_tick(&self, per_second: u64) -> u64 {
        (per_second.saturating_mul(self.interval) / SECOND).max(MIN_VISITS_PER_TICK)
    }

    /// Sorts the threads into the two groups anew, at a tick that stands for this many.
    fn begin_round(&mut self, ticks: u64, now: u64) {
        let layout = self.layout;
        let is_dormant = |thread: &SampledThread| {
            (thread.last_ran == 0 || now - thread.last_ran >= DORMANT_AFTER) && !thread.is_left_out(&layout)
        };
        let count = self.threads.iter().flatten().filter(|thread| is_dormant(thread)).count();
        let per_second = if count <= FEW_DORMANT { FEW_DORMANT_VISITS } else { DORMANT_VISITS };
        let length = (count as u64).div_ceil(self.per_tick(per_second)).min(LONGEST_ROUND / self.interval);
        // Under load, ticks stand for several intervals. Reading the clocks of a large idle pool is then most of the cost.
        let is_under_load = self.in_spans.is_some() && ticks > 1;
        let length = length.max(ticks * self.sparseness());
        let length = if is_under_load { length.max(ROUND_UNDER_LOAD / self.interval) } else { length };
        self.active.clear();
        for (number, thread) in (0..).zip(&mut self.threads) {
            let Some(thread) = thread else { continue };
            if length > ticks && is_dormant(thread) && thread.has_woken() {
                thread.last_ran = now;
            }
            if is_dormant(thread) { &mut self.round.waiting } else { &mut self.active }.push(number);
        }
        (self.round.length, self.round.left) = (length + self.round.left.unsigned_abs(), length as i64);
    }

    /// How many times less often than at each tick the active and the dormant threads are visited, at least.
    fn sparseness(&self) -> u64 {
        if self.in_spans.is_some() { OUTSIDE_SPANS } else { 1 }
    }

    fn visit_in_spans(&mut self, span: u64, now: u64) {
        let (Some(outside), Some(mut group)) = (&self.outside, self.in_spans.take()) else { return };
        group.clear();
        let mut has_virtual = false;
        for thread in spans::threads_in_spans() {
            has_virtual |= thread.is_none();
            group.extend(thread.and_then(|tid| self.numbers.get(&tid)));
        }
        let is_carrier = |&&number: &&u32| {
            self.threads[number as usize].as_ref().is_some_and(|thread| outside.is_in_span(&thread.identity))
        };
        group.extend(self.active.iter().take_while(|_| has_virtual).filter(is_carrier));
        group.sort_unstable();
        group.dedup();
        let (all, count) = (
            group.len() as u64,
            (SPAN_VISITS * span / SECOND).max(MIN_VISITS_PER_TICK).min(group.len() as u64),
        );
        self.visit_some(
            &mut group,
            count as usize,
            Share { weight: span * all / count.max(1), ticks: 1 },
            now,
        );
        group.sort_unstable();
        self.in_spans = Some(group);
    }

    fn visit_active(&mut self, span: u64, now: u64) {
        let per_second = if self.outside.is_some() { ACTIVE_VISITS } else { ACTIVE_VISITS_BY_SIGNAL };
        let mut active = std::mem::take(&mut self.active);
        let left_out = self.set_aside(&mut active, span);
        let chosen = &mut active[left_out..];
        let (all, drawn) = (chosen.len() as u64, self.per_tick(per_second).min(chosen.len() as u64));
        let sparseness = self.sparseness();
        let count = (drawn + self.random.below(sparseness)) / sparseness;
        let share = Share { weight: span * sparseness * all / drawn.max(1), ticks: 1 };
        self.visit_some(chosen, count as usize, share, now);
        self.active = active;
    }

    /// Moves the threads that a filter leaves out at this tick to the start of the group, and counts them.
    fn set_aside(&mut self, group: &mut [u32], span: u64) -> usize {
        let mut count = 0;
        for index in (0..group.len()).take_while(|_| IS_FILTERING.load(Ordering::Relaxed)) {
            let thread = self.threads[group[index] as usize].as_mut();
            if let Some(thread) = thread.filter(|thread| thread.is_left_out(&self.layout)) {
                thread.left_out_for += span;
                group.swap(count, index);
                count += 1;
            }
        }
        count
    }

    fn visit_dormant(&mut self, ticks: u64, now: u64) {
        let Round { mut waiting, length, left } = std::mem::take(&mut self.round);
        let (all, turns) = (waiting.len() as u64, left as u64);
        let count = ((all * ticks + self.random.below(turns)) / turns).min(all) as usize;
        // A late tick is still one observation.
        let share = Share { weight: length * self.interval, ticks: if length > ticks { length } else { 1 } };
        self.visit_some(&mut waiting, count, share, now);
        waiting.truncate(waiting.len() - count);
        self.round = Round { waiting, length, left: left - ticks as i64 };
    }

    /// Moves `count` threads, drawn at random, to the end of the group, and visits them.
    fn visit_some(&mut self, group: &mut [u32], count: usize, share: Share, now: u64) {
        let first = group.len() - count;
        if first > 0 {
            self.updates.took_subset.store(true, Ordering::Relaxed);
            (first..group.len())
                .rev()
                .for_each(|last| group.swap(last, self.random.below(last as u64 + 1) as usize));
        }
        for index in first..group.len() {
            let ahead = |steps: usize| group.get(index + steps).map(|&number| &self.threads[number as usize]);
            if let Some(thread) = ahead(2) {
                arch::prefetch(std::ptr::from_ref(thread) as u64, size_of_val(thread) as u64);
            }
            if let (Some(Some(thread)), Some(outside)) = (ahead(1), &self.outside) {
                thread.prefetch(outside);
            }
            if self.in_spans.as_ref().is_none_or(|visited| visited.binary_search(&group[index]).is_err()) {
                self.visit(group[index], share, now);
            }
        }
    }

    fn visit(&mut self, number: u32, share: Share, now: u64) {
        let Some(thread) = &mut self.threads[number as usize] else { return };
        if thread.is_left_out(&self.layout) {
            return;
        }
        let (tid, weight) = (thread.tid, share.weight);
        match thread.visit(&self.signaller, self.outside.as_mut(), &mut self.run_queue, share, now) {
            // It has been removed during the visit, which may have found it after that.
            Some(Visit::Repeat { .. }) if thread.is_left_out(&self.layout) => {}
            Some(Visit::Repeat { tag, has_moved }) => {
                let count = if has_moved { 1 } else { share.ticks };
                let context = self.outside.as_ref().map(|outside| outside.context_of(&thread.identity));
                self.repeats.push(Repeat { tid, has_moved, tag, time: now, weight, count, context });
            }
            Some(Visit::Masked(Masked { weight, runnable, is_asleep })) => {
                self.updates.add_stackless(tid, Cause::SignalsBlocked, weight, runnable, is_asleep)
            }
            None => {}
        }
    }
}
