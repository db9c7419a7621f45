//! The event `holder`: the time that threads wait for one another, on the stacks of the threads that they wait for.
//!
//! ```text
//! observer ─ census, watches, deadlocks, stacks ─→ look ─→ ledger ─ chain ─→ charges ─→ samples, labels
//! ```
//!
//! A recording of `wall` or `lock` runs this engine too, at a slower pace, only to label its own waits.

mod census;
mod chain;
mod charges;
mod deadlocks;
mod labels;
mod ledger;
mod look;
mod observer;
mod seen;
mod sites;
mod stacks;
mod watches;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jprof_profile::model::{Coverage, EventId, EventKind, Id, StackId};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;

use self::census::Inspector;
use self::charges::Charges;
use self::deadlocks::Deadlocks;
use self::labels::WaitLabels;
use self::ledger::{ANSWER_TIMEOUT, Ledger};
use self::look::{Findings, Shared, WatchId};
use self::observer::{Observer, Pace, Scope};
use self::seen::SeenStacks;
use self::stacks::StackTaker;
use self::watches::{WAKE, Watches};
use super::idle::Idleness;
use super::outside::Outside;
use super::requests::Signaller;
use super::systematic_sampler::SystematicSampler;
use super::worker::Worker;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::dispositions::Sender;
use crate::jvm::hook::{Bound, MAX_BINDINGS};
use crate::jvm::synchronizers::Synchronizers;
use crate::jvm::virtual_threads::VirtualThreads;
use crate::jvm::{Jni, unpark_hook};
use crate::sync::lock;

const SECOND: u64 = 1_000_000_000;
/// The observer uses one part in this many of a processor at most: by default, at an interval that the user gave, and
/// in a frugal recording.
const DUTY: u64 = 100;
const DUTY_AS_ASKED: u64 = 10;
const DUTY_FRUGAL: u64 = 300;
/// Its pace where only labels are wanted.
const FOR_LABELS: Pace = Pace { interval: SECOND / 20, duty: 500 };
/// The looks that await their wakers take one part in this many of `--memlimit`, and at most so many bytes.
const MEMORY_SHARE: u64 = 32;
const MAX_BYTES: u64 = 2 << 20;

/// It outlives each recording, because a thread may be in the hook at any time.
static INSPECTOR: OnceLock<Inspector> = OnceLock::new();

/// The engine.
pub struct Holder {
    interval: u64,
    inspector: Inspector,
    observer: Option<Worker>,
    shared: Arc<Shared>,
    /// Taken before the rings are drained, so that each look's walks are at hand after.
    findings: Findings,
    seen: SeenStacks,
    ledger: Ledger,
    charges: Charges,
    /// When the hook is next checked; `None` until it is needed.
    next_binding: Option<u64>,
    bindings: u32,
    has_lost_hook: bool,
    longest_interval: u64,
    /// Why the observer is not running.
    failure: Option<String>,
    notes: Vec<String>,
}

impl Holder {
    /// Starts the event.
    pub fn start(setup: Setup, has_default_interval: bool) -> Result<Holder, String> {
        let duty = if setup.sampling.is_frugal { DUTY_FRUGAL } else { DUTY };
        let pace =
            Pace { interval: setup.interval, duty: if has_default_interval { duty } else { DUTY_AS_ASKED } };
        let (event, jni) = (setup.event, setup.jni);
        let mut holder = Holder::new(setup, Some(event), Scope::Everything, pace)?;
        holder.bind_hook(jni, clock::now());
        Ok(holder)
    }

    /// Starts what names the holders beside the waits of a recording's other events, unless that is not needed.
    pub fn for_labels(setup: Setup) -> Option<Result<Holder, String>> {
        let has = |kind| setup.sampling.events.iter().any(|request| request.event.kind == kind);
        let scope = if has(EventKind::Wall) { Scope::Waits } else { Scope::Locks };
        let is_needed = (has(EventKind::Wall) || has(EventKind::Lock)) && !has(EventKind::Holder);
        is_needed.then(|| Holder::new(setup, None, scope, FOR_LABELS))
    }

    /// `event` is `None` if the recording wants only labels.
    fn new(setup: Setup, event: Option<EventIndex>, scope: Scope, pace: Pace) -> Result<Holder, String> {
        let Setup { jvm, jni, sampling, .. } = setup;
        let (outside, inspector) = Outside::new(&setup)
            .zip(inspector(&setup))
            .ok_or("finding holders needs jprof's own walker, which does not know this JVM")?;
        let signaller = Signaller::new(setup.signals.claim(Sender::Sweep)?).without_fallback();
        let (shared, mut notes) = (Arc::<Shared>::default(), Vec::new());
        let virtual_threads = VirtualThreads::find(jvm, jni).unwrap_or_else(|note| {
            notes.push(note);
            None
        });
        let (for_observer, index, depth) = (shared.clone(), setup.event, sampling.depth + 1);
        let observer = Worker::start(pace.interval, |ticks| {
            jvm.spawn(jni, c"jprof-holder", move |jni| {
                let observer = Observer {
                    inspector,
                    scope,
                    watches: Watches::new(inspector, index, for_observer.clone()),
                    shared: for_observer,
                    stacks: StackTaker::new(outside, signaller, index, depth, event.is_some()),
                    deadlocks: Deadlocks::default(),
                    followed: Vec::new(),
                    sampler: SystematicSampler::shuffled(),
                };
                observer.run(jni, virtual_threads, ticks, pace)
            })
        })?;
        let kinds = sampling.events.iter().map(|request| request.event.kind).enumerate();
        let labelled = kinds.filter(|(_, kind)| matches!(kind, EventKind::Wall | EventKind::Lock));
        let labels = labelled.map(|(index, kind)| (EventId::from_index(index), kind == EventKind::Lock));
        Ok(Holder {
            interval: pace.interval,
            inspector,
            observer: Some(observer),
            shared,
            findings: Findings::default(),
            seen: SeenStacks::new(Idleness::new(jvm)),
            ledger: Ledger::new((sampling.memory_limit / MEMORY_SHARE).min(MAX_BYTES) as usize),
            charges: Charges::new(event, WaitLabels::new(labels.collect())),
            next_binding: None,
            bindings: 0,
            has_lost_hook: false,
            longest_interval: 0,
            failure: None,
            notes,
        })
    }

    fn bind_hook(&mut self, jni: Jni, now: u64) {
        self.next_binding = Some(now + SECOND);
        let may_bind = self.bindings <= MAX_BINDINGS;
        let bound =
            may_bind.then(|| unpark_hook::bind(self.inspector.jvm, jni, watches::around_unpark)).flatten();
        self.bindings += u32::from(bound != Some(Bound::Already));
        self.has_lost_hook = bound.is_none();
    }

    fn settle(&mut self, collector: &mut Collector, is_last: bool) {
        let (now, charges) = (clock::now(), &mut self.charges);
        self.ledger.settle(&self.seen, collector, (now, is_last), |collector, moment, position, end| {
            charges.charge(collector, moment, position, end)
        });
        charges.settle(collector, now, is_last);
    }
}

fn inspector(&Setup { jvm, jni, java_threads, .. }: &Setup) -> Option<Inspector> {
    if INSPECTOR.get().is_none() {
        let synchronizers = Box::leak(Box::new(Synchronizers::find(jvm, jni)?));
        INSPECTOR.get_or_init(|| Inspector { jvm, java_threads, synchronizers });
    }
    INSPECTOR.get().copied()
}

impl Engine for Holder {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        if header.tag & WAKE == 0 {
            self.seen.add(&header, &sample, collector);
        } else {
            self.ledger.add_wake_stack(WatchId(header.tag & !WAKE), sample.stack, clock::now());
        }
    }

    fn before_drain(&mut self) {
        self.findings = std::mem::take(&mut lock(&self.shared.findings));
    }

    fn tick(&mut self, collector: &mut Collector) {
        let Findings { looks, closed, gone, longest_interval } = std::mem::take(&mut self.findings);
        let (now, wakes) = (clock::now(), std::mem::take(&mut *lock(&self.shared.wakes)));
        for look in looks {
            if self.ledger.add(look, &mut self.seen, &self.shared, collector) {
                self.next_binding.get_or_insert(now);
            }
        }
        wakes.into_iter().for_each(|wake| self.ledger.add_wake(wake, now));
        closed.into_iter().for_each(|watch| self.ledger.close(watch, now));
        self.settle(collector, false);
        self.seen.forget(now.saturating_sub(ANSWER_TIMEOUT), &gone);
        if self.observer.is_some() && self.next_binding.is_some_and(|due| due <= now) {
            self.bind_hook(collector.jni, now);
        }
        let lost = std::mem::take(&mut self.ledger.lost);
        self.charges.event.inspect(|&event| collector.count_dropped(event, lost));
        self.longest_interval = self.longest_interval.max(longest_interval);
        if let Some(note) = self.observer.as_mut().and_then(|worker| worker.take_failure("the holders")) {
            self.failure = Some(note);
        }
    }

    fn review(&mut self, first: usize, is_last: bool, collector: &mut Collector) {
        let Charges { labels, sites, .. } = &mut self.charges;
        labels.review(first, sites, collector, (clock::now(), is_last));
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.settle(collector, true);
    }

    /// A wait in progress may yet have a waker.
    fn spans_slices(&self) -> bool {
        true
    }

    fn window_ended(&mut self) {
        self.longest_interval = 0;
        self.charges.window_ended();
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.seen.carry_over(carry);
        self.ledger.carry_over(carry);
        self.charges.carry_over(carry);
    }

    fn describe(&self, coverage: &mut Coverage) {
        coverage.engine = "signal".into();
        coverage.notes.extend(self.notes.iter().cloned().chain(self.charges.notes()));
        self.describe_other(EventKind::Wall, coverage);
        if self.longest_interval > 2 * self.interval {
            let longest = Duration::from_nanos(self.longest_interval);
            coverage.notes.push(format!(
                "To keep the cost down, the interval was raised, to {longest:.0?} at most; weights allow for that."
            ));
        }
    }

    fn describe_other(&self, kind: EventKind, coverage: &mut Coverage) {
        let no_hook = "jprof could not hook Unsafe.unpark, so the holders of semaphores, queues and futures are unknown.";
        if matches!(kind, EventKind::Wall | EventKind::Lock) {
            coverage
                .notes
                .extend(self.failure.iter().cloned().chain(self.has_lost_hook.then(|| no_hook.into())));
        }
    }

    fn stop(&mut self) {
        self.observer = None;
    }
}
