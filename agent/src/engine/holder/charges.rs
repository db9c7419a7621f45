//! Turns the ends of chains into samples of `holder`, and finds stand-ins where a holder's own stack was missed.

use std::collections::VecDeque;
use std::time::Duration;

use jprof_profile::model::{
    FrameId, FrameKind, LabelSet, Sample, SpanId, StackId, Thread, ThreadState, blame,
};
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::spans::ContextId;
use rustc_hash::FxHashMap;

use super::chain::{Culprit, End, Holder, Moment, Waiting};
use super::labels::{Blame, WaitLabels};
use super::look::JavaId;
use super::seen::{Seen, Slot};
use super::sites::{self, Precedent, Site, Sites};
use crate::collector::Collector;
use crate::engine::idle::Verdict;
use crate::jvm::synchronizers::Awaited;

/// A missed holder's stand-in is drawn this many nanoseconds later, so that a site's first waits have one too.
const STAND_IN_AFTER: u64 = 1_000_000_000;
/// The summary tells of stand-ins once they are one part in this many.
const NOTABLE: u64 = 10;
/// The methods whose waits for no holder are told apart.
const MAX_METHODS: usize = 64;

/// A queue's wait at one look.
struct Wait {
    time: u64,
    weight: u64,
    waiter: Culprit,
    /// The time is the waiter's, so a sample is in its span, whoever's stack it has.
    context: ContextId,
    site: Site,
    awaited: Awaited,
    class: String,
}

/// The nanoseconds of this window.
#[derive(Default)]
struct Totals {
    charged: u64,
    stood_in: u64,
    /// What nobody was seen to end, and may have had no holder at all, by the method that waited.
    left_out: FxHashMap<String, u64>,
}

/// Charges waits.
pub struct Charges {
    /// `None` if the recording wants only labels.
    pub event: Option<EventIndex>,
    pub sites: Sites,
    pub labels: WaitLabels,
    /// The waits that need a stand-in, each with whether its holder was running.
    owed: VecDeque<(Wait, bool)>,
    totals: Totals,
}

impl Charges {
    /// Nothing has been charged yet.
    pub fn new(event: Option<EventIndex>, labels: WaitLabels) -> Charges {
        Charges { event, sites: Sites::new(), labels, owed: VecDeque::new(), totals: Totals::default() }
    }

    /// Charges a queue's wait to the end of its chain. Labels cannot wait for that, so they get the holder so far.
    pub fn charge(&mut self, collector: &mut Collector, moment: &Moment, position: usize, end: End) {
        if matches!(end, End::Later(None)) {
            return;
        }
        let queue = &moment.queues[position];
        let Some(seen) = moment.seen(JavaId::of(&queue.representative)) else { return };
        let (waiter, site) =
            (Culprit { thread: queue.representative.clone(), seen }, self.sites.of(seen.stack, collector));
        let Waiting { awaited, weight, context, ref class, .. } = *queue;
        let called =
            matches!(awaited, Awaited::Blocker(_)).then(|| sites::called_class(seen.stack, collector));
        let class = called.flatten().unwrap_or_else(|| class.clone());
        let wait = Wait { time: moment.time, weight, waiter, context, site, awaited, class };
        // A worker on its way to look for a task waits its turn, unless the holder is stuck.
        let is_stuck = |Culprit { seen, .. }: &Culprit| !seen.is_running() && !seen.verdict.is_idle();
        let mut name = |culprit: &Culprit| {
            let method = sites::holder_method(culprit.seen.stack, seen.stack, collector);
            let blame = Blame { method: method.clone(), thread: Some(culprit.thread.label()), cycle: None };
            self.labels.note(moment, &queue.waiters, site, blame);
            method
        };
        match end {
            End::Later(Some(culprit)) if seen.verdict != Verdict::IdleIfBrief => _ = name(&culprit),
            End::Found(culprit) if seen.verdict != Verdict::IdleIfBrief || is_stuck(&culprit) => {
                let method = name(&culprit);
                self.add(collector, &wait, &culprit, deadlock_of(moment, &culprit.thread));
                self.sites.add(
                    site,
                    awaited,
                    Precedent { culprit, method, time: wait.time, weight: wait.weight },
                );
            }
            End::Missed { is_typical, was_running }
                if seen.verdict != Verdict::IdleIfBrief && self.event.is_some() =>
            {
                let has_owner = matches!(queue.holder, Holder::Owner(_));
                match (!has_owner).then(|| self.suspect(collector, moment, &wait)).flatten() {
                    Some(suspect) => self.stand_in(collector, &wait, &suspect),
                    None if is_typical => self.owed.push_back((wait, was_running)),
                    None => self.add_unknown(collector, &wait),
                }
            }
            _ => {}
        }
    }

    /// A thread that was not waiting, and was in a method that has held this site up before.
    fn suspect(&mut self, collector: &mut Collector, moment: &Moment, wait: &Wait) -> Option<Culprit> {
        let Precedent { culprit, method, .. } =
            &*self.sites.draw((wait.site, wait.awaited), wait.time, |_| true)?;
        let id = JavaId::of(&culprit.thread);
        let Some(Slot::Seen(seen)) = moment.slot(id).filter(|_| moment.queue_of(id).is_none()) else {
            return None;
        };
        sites::is_in(seen.stack, method, collector).then(|| Culprit { thread: culprit.thread.clone(), seen })
    }

    /// Finds stand-ins for the waits that have been owed long enough, or for all if this `is_last`.
    pub fn settle(&mut self, collector: &mut Collector, now: u64, is_last: bool) {
        while self.owed.front().is_some_and(|(wait, _)| is_last || now - wait.time > STAND_IN_AFTER)
            && let Some((wait, was_running)) = self.owed.pop_front()
        {
            // A running holder is missed more often than a blocked one, so a blocked one must not take its place.
            let fits = |precedent: &Precedent| !was_running || precedent.culprit.seen.is_running();
            match self.sites.draw((wait.site, wait.awaited), wait.time, fits) {
                Some(precedent) => self.stand_in(collector, &wait, &precedent.culprit),
                None => self.add_unknown(collector, &wait),
            }
        }
    }

    fn stand_in(&mut self, collector: &mut Collector, wait: &Wait, culprit: &Culprit) {
        self.totals.stood_in += wait.weight;
        self.add(collector, wait, culprit, None);
    }

    fn add_unknown(&mut self, collector: &mut Collector, wait: &Wait) {
        let Culprit { thread, seen } = &wait.waiter;
        if !wait.site.is_for_resource && seen.state != ThreadState::Lock {
            let (method, left_out) = (sites::waiter_method(seen.stack, collector), &mut self.totals.left_out);
            let is_apart = left_out.len() < MAX_METHODS || left_out.contains_key(&method);
            *left_out.entry(if is_apart { method } else { String::new() }).or_default() += wait.weight;
            return;
        }
        let tables = &mut collector.tables;
        let mut frames: Vec<FrameId> = tables.leaf_first(seen.stack).collect();
        frames.push(tables.named_frame(blame::UNKNOWN_HOLDER, FrameKind::Pseudo));
        let stack = frames.into_iter().rev().fold(StackId::EMPTY, |stack, frame| tables.push(stack, frame));
        self.add(collector, wait, &Culprit { thread: thread.clone(), seen: Seen { stack, ..*seen } }, None);
    }

    /// `deadlock` is the holder's cycle, and the thread that it waits for.
    fn add(
        &mut self,
        collector: &mut Collector,
        wait: &Wait,
        holder: &Culprit,
        deadlock: Option<(JavaId, String)>,
    ) {
        let Some(event) = self.event else { return };
        let Seen { mut stack, state, inexact, .. } = holder.seen;
        let (cycle, awaited) =
            deadlock.map(|(cycle, awaited)| (cycle.0.to_string(), awaited)).unwrap_or_default();
        if !cycle.is_empty() {
            let frame = collector.tables.named_frame(blame::DEADLOCK_FRAME, FrameKind::Pseudo);
            stack = collector.tables.push(stack, frame);
        }
        let is_known = holder.thread != wait.waiter.thread || !cycle.is_empty();
        let method = is_known.then(|| sites::holder_method(stack, wait.waiter.seen.stack, collector));
        let labels = LabelSet::new([
            (blame::HOLDER, method.as_deref().unwrap_or_default()),
            (blame::WAITER, sites::waiter_method(wait.waiter.seen.stack, collector).as_str()),
            (blame::WAITED_FOR, &wait.class.replace('/', ".")),
            (blame::DEADLOCK, &cycle),
            (blame::HOLDER_THREAD, &awaited),
        ]);
        let (thread, labels) =
            (collector.java_thread(holder.thread.clone()), collector.tables.label_set(labels));
        let sample = collector.sample(event, wait.time, wait.weight);
        collector.tables.add(Sample {
            thread,
            stack,
            state,
            inexact,
            labels,
            span: SpanId(wait.context.0),
            ..sample
        });
        self.totals.charged += wait.weight;
    }

    /// What the user should know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let Totals { charged, stood_in, left_out } = &self.totals;
        let stand_ins = (stood_in * NOTABLE > *charged).then(|| {
            format!(
                "For {}% of the time the holder's own stack was missed, and another holder of the same wait stands in.",
                u128::from(*stood_in) * 100 / u128::from(*charged.max(&1))
            )
        });
        let total: u64 = left_out.values().sum();
        let most =
            left_out.iter().filter(|(method, _)| !method.is_empty()).max_by_key(|(_, weight)| **weight);
        let left_out = most.filter(|_| total * NOTABLE > *charged).map(|(method, _)| {
            format!(
                "Waits for a latch, a condition or notify that no thread was seen to end are left out: {:.1?}, most of it \
                 in {method}. -e wall shows them.",
                Duration::from_nanos(total)
            )
        });
        stand_ins.into_iter().chain(left_out)
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        self.totals = Totals::default();
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.owed.iter_mut().for_each(|(wait, _)| wait.waiter.seen.stack = carry(wait.waiter.seen.stack));
        self.sites.carry_over(carry);
        self.labels.carry_over(carry);
    }
}

/// A deadlocked thread's cycle, and the label of the thread that it waits for.
fn deadlock_of(moment: &Moment, thread: &Thread) -> Option<(JavaId, String)> {
    let id = JavaId::of(thread);
    let (cycle, queue) = (moment.cycle_of(id)?, &moment.queues[moment.queue_of(id)?]);
    if let Holder::Owner(owner) = &queue.holder { Some((cycle, owner.label())) } else { None }
}
