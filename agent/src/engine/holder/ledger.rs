//! Keeps each look until the holders of its waits are known.

use std::collections::VecDeque;
use std::sync::Arc;

use jprof_profile::model::StackId;
use rustc_hash::FxHashMap;

use super::chain::{End, Holder, Moment, Waiting, Waker, outer_class};
use super::look::{JavaId, Link, Look, Queue, Shared, Wake, WatchId};
use super::seen::{SeenStacks, Slot};
use crate::collector::Collector;
use crate::engine::state;
use crate::sync::lock;

const SECOND: u64 = 1_000_000_000;
/// A waker may be preempted before it has reported, by the very thread that it woke.
const GRACE: u64 = SECOND / 4;
/// News of a watch that comes after its closing is kept for this long.
const FORGET_AFTER: u64 = 10 * SECOND;
/// The answer to a signal is awaited for this long.
pub const ANSWER_TIMEOUT: u64 = SECOND;
/// A wait that is over within this time, with no waker seen, is taken to be like the others at its site.
const BRIEF: u64 = SECOND;
/// What idle threads wait for is left alone for between one and two times this.
const IDLE_FOR: u64 = SECOND;

/// What has been heard of a watch's end.
#[derive(Default)]
struct Ending {
    waker: Option<Wake>,
    stack: Option<StackId>,
    /// When the first news came.
    heard: u64,
    /// Whether the observer has reported it, so that no more looks will refer to it.
    is_closed: bool,
}

/// The looks, and the ends of their watches.
pub struct Ledger {
    moments: VecDeque<Moment>,
    endings: FxHashMap<WatchId, Ending>,
    bytes: usize,
    limit: usize,
    /// The waits that were left out because no waiter's stack could be had.
    pub lost: u64,
}

impl Ledger {
    /// One that holds about this many bytes at most.
    pub fn new(limit: usize) -> Ledger {
        Ledger { moments: VecDeque::new(), endings: FxHashMap::default(), bytes: 0, limit, lost: 0 }
    }

    fn ending(&mut self, watch: WatchId, now: u64) -> &mut Ending {
        self.endings.entry(watch).or_insert_with(|| Ending { heard: now, ..Ending::default() })
    }

    /// A thread has ended a watch.
    pub fn add_wake(&mut self, wake: Wake, now: u64) {
        let watch = wake.watch;
        self.ending(watch, now).waker = Some(wake);
    }

    /// This was its stack.
    pub fn add_wake_stack(&mut self, watch: WatchId, stack: StackId, now: u64) {
        self.ending(watch, now).stack = Some(stack);
    }

    /// The observer has found that a watch has ended.
    pub fn close(&mut self, watch: WatchId, now: u64) {
        self.ending(watch, now).is_closed = true;
    }

    /// Takes a look in, less the waits of idle threads. Says whether any of the others is being watched.
    pub fn add(
        &mut self,
        look: Look,
        seen: &mut SeenStacks,
        shared: &Shared,
        collector: &mut Collector,
    ) -> bool {
        let Look { time, queues, stacks, deadlocked } = look;
        let stacks =
            stacks.into_iter().filter_map(|(id, source)| Some((id, seen.slot(source, collector)?))).collect();
        let mut moment =
            Moment { time, queues: Vec::new(), stacks, deadlocked, has_news: true, awaits_answers: true };
        let mut is_watching = false;
        for queue in queues {
            // A waiter that has been woken waits only for a processor. It was drawn, so the rest count at other looks.
            // The stack of one that has left may be an idle one, which says nothing of this queue.
            let waiter = moment
                .seen(JavaId::of(&queue.representative))
                .filter(|waiter| !queue.has_left && !waiter.is_running());
            if waiter.is_some_and(|waiter| waiter.verdict.is_idle()) {
                // Not all verdicts should run out at once.
                let until = time + IDLE_FOR + queue.representative.java_id.wrapping_mul(time) % IDLE_FOR;
                lock(&shared.idle).insert(queue.awaited, until);
                continue;
            }
            self.lost += u64::from(
                queue.weight > 0
                    && !queue.has_left
                    && moment.slot(JavaId::of(&queue.representative)).is_none(),
            );
            if waiter.is_some() {
                lock(&shared.idle).remove(&queue.awaited);
            }
            let holder = match queue.link {
                Link::Owner(thread) => Holder::Owner(thread),
                Link::Waker { watch, since, reader } => Holder::Watched { watch, since, reader },
                Link::Missed => Holder::Unknown { is_brief: true },
                Link::Notification => Holder::Unknown { is_brief: false },
            };
            is_watching |= matches!(holder, Holder::Watched { .. });
            let weight = if waiter.is_some() { queue.weight } else { 0 };
            let Queue { awaited, waiters, representative, context, class, .. } = queue;
            moment.queues.push(Waiting { awaited, waiters, representative, context, class, weight, holder });
        }
        self.bytes += moment.bytes();
        self.moments.push_back(moment);
        is_watching
    }

    /// Passes on each wait of which there is news: its moment, its queue's position, and its chain's end.
    /// If this `is_last`, no end is left for later.
    pub fn settle(
        &mut self,
        seen: &SeenStacks,
        collector: &mut Collector,
        (now, is_last): (u64, bool),
        mut charge: impl FnMut(&mut Collector, &Moment, usize, End),
    ) {
        let ended = self.take_endings(collector, now, is_last);
        let excess = if self.bytes > self.limit { self.moments.len().div_ceil(2) } else { 0 };
        for index in 0..self.moments.len() {
            let is_evicted = index < excess && index % 2 == 0;
            if is_evicted {
                self.pass_on_watched(index);
            }
            let moment = &mut self.moments[index];
            update(moment, &ended, seen, now, is_last || is_evicted);
            if !std::mem::take(&mut moment.has_news) {
                continue;
            }
            for position in 0..moment.queues.len() {
                if moment.queues[position].weight > 0 {
                    let end = moment.follow(position);
                    let is_final = !matches!(end, End::Later(_));
                    charge(collector, moment, position, end);
                    moment.queues[position].weight *= u64::from(!is_final);
                }
            }
        }
        self.moments.retain(|moment| moment.queues.iter().any(|queue| queue.weight > 0));
        self.bytes = self.moments.iter().map(Moment::bytes).sum();
    }

    /// Makes room without a loss: what a moment has waiting for a watch, the next one stands for too.
    fn pass_on_watched(&mut self, index: usize) {
        let watch_of = |queue: &Waiting| {
            if let Holder::Watched { watch, .. } = queue.holder { Some(watch) } else { None }
        };
        let mut pair = self.moments.range_mut(index..);
        let (Some(moment), Some(next)) = (pair.next(), pair.next()) else { return };
        for queue in moment.queues.iter_mut().filter(|queue| watch_of(queue).is_some()) {
            let mut heirs = next.queues.iter_mut().filter(|heir| heir.weight > 0);
            if let Some(heir) = heirs.find(|heir| watch_of(heir) == watch_of(queue)) {
                heir.weight += std::mem::take(&mut queue.weight);
            }
        }
    }

    /// The watches of which all has been heard: each with its waker, or the time by which it had ended with none.
    fn take_endings(
        &mut self,
        collector: &Collector,
        now: u64,
        is_last: bool,
    ) -> FxHashMap<WatchId, Result<Holder, u64>> {
        let mut ended = FxHashMap::default();
        self.endings.retain(|&watch, Ending { waker, stack, heard, is_closed }| {
            let is_overdue = is_last || now - *heard > GRACE;
            if is_overdue || waker.is_some() && stack.is_some() {
                let frames = stack.map(|stack| collector.tables.java_frames(stack)).unwrap_or_default();
                let wake =
                    waker.as_ref().filter(|it| !it.is_indirect || state::unparks_virtual_thread(&frames));
                let classes = || frames.iter().map(|it| outer_class(&it.class).to_owned()).collect();
                let waker = wake.map(|Wake { thread, time, is_indirect, .. }| {
                    Arc::new(Waker {
                        thread: thread.clone(),
                        time: *time,
                        classes: is_indirect.then(classes),
                    })
                });
                // Once a task has returned, the stack that hands its result over says nothing of it.
                let is_telling =
                    frames.iter().any(|it| collector.program.application.role_of(it).is_outside_jdk());
                let holder = waker.map(|waker| Holder::Waker(waker, stack.filter(|_| is_telling)));
                ended.insert(watch, holder.ok_or(*heard));
            }
            !(is_overdue && *is_closed) && now - *heard < FORGET_AFTER
        });
        ended
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        let of_wakes = self.endings.values_mut().filter_map(|ending| ending.stack.as_mut());
        of_wakes.for_each(|stack| *stack = carry(*stack));
        for Moment { queues, stacks, .. } in &mut self.moments {
            for queue in queues {
                if let Holder::Waker(_, Some(stack)) = &mut queue.holder {
                    *stack = carry(*stack);
                }
            }
            for (_, slot) in stacks {
                if let Slot::Seen(seen) = slot {
                    seen.stack = carry(seen.stack);
                }
            }
        }
    }
}

/// Fills in what has become known of a moment. If this `is_last`, nothing is awaited any longer.
fn update(
    moment: &mut Moment,
    ended: &FxHashMap<WatchId, Result<Holder, u64>>,
    seen: &SeenStacks,
    now: u64,
    is_last: bool,
) {
    for queue in &mut moment.queues {
        let Holder::Watched { watch, since, reader } = &mut queue.holder else { continue };
        let Some(ending) = ended.get(watch).cloned().or(is_last.then_some(Err(now))) else { continue };
        let ending = match ending {
            Ok(Holder::Waker(waker, _)) if !waker.fits(&queue.class) => Err(waker.time),
            ending => ending,
        };
        let unwoken = |end: u64| Holder::Unknown { is_brief: end.saturating_sub(*since) <= BRIEF };
        queue.holder = ending.unwrap_or_else(|end| reader.take().map_or(unwoken(end), Holder::Owner));
        moment.has_news = true;
    }
    if moment.awaits_answers {
        let is_overdue = is_last || now - moment.time > ANSWER_TIMEOUT;
        moment.stacks.retain_mut(|(_, slot)| {
            let Slot::Awaited(tid, tag) = *slot else { return true };
            let answer = seen.find(tid, tag).inspect(|&answer| *slot = Slot::Seen(answer));
            moment.has_news |= answer.is_some() || is_overdue;
            answer.is_some() || !is_overdue
        });
        moment.awaits_answers = !is_overdue;
    }
}
