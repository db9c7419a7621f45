//! `--live`: follows sampled objects, and reports those that are still reachable.
//!
//! An object that is still there may only be garbage that nothing has collected yet, and in the old generation that can
//! last for ever. So the objects are [examined](examiner) now and then, and before a result is due.
//!
//! In between, each new object has a sentinel: a piece of garbage allocated just after it. Once the sentinel is gone and
//! the object is not, the object has survived a collection. JVMTI's GC events also fire for pauses that collect nothing.

mod examiner;
mod handle;
mod humongous;
mod mark_bits;
mod marker;
mod population;
mod restraint;
mod retention;
mod roots;
mod schedule;

use std::rc::Rc;
use std::time::Duration;

use jprof_profile::model::{Coverage, EventId, Growth, LabelSet, Nanos, Sample, StackId};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use rustc_hash::FxHashMap;

use self::examiner::{Examiner, Failure};
pub use self::handle::{Watched, Watcher};
use self::population::{Population, State};
use self::restraint::Restraint;
use self::roots::Roots;
use self::schedule::{DUMP_PATIENCE, EXIT_PATIENCE, Reason, STOP_PATIENCE, Schedule};
use crate::collector::Collector;
use crate::engine::Setup;
use crate::exiting;
use crate::jvm::flags::{self, Flag};
use crate::jvm::statistics::{Heap, Statistics};

/// A JVM that leaks may well die, so the survivors are sent this often, if anything has been learnt.
const PUBLISH_NANOS: u64 = 1_000_000_000;
const FRUGAL_PUBLISH_NANOS: u64 = 4 * PUBLISH_NANOS;
/// Marking may take one part in this many of `--memlimit`.
const MEMORY_PARTS: u64 = 2;

/// An examination in progress.
struct Begun {
    reason: Reason,
    time: u64,
    /// The objects that it is about.
    ids: Vec<u64>,
}

/// The event's state.
pub struct Live {
    event: EventIndex,
    population: Population,
    examiner: Examiner,
    roots: Option<Roots>,
    schedule: Schedule,
    restraint: Restraint,
    heap: Option<&'static Heap>,
    begun: Option<Begun>,
    /// Why the last examination had no result.
    failure: Option<Failure>,
    start: u64,
    has_windows: bool,
    is_over: bool,
    /// When the survivors were last sent, and whether any object was being followed then.
    published: Option<(u64, bool)>,
    publish_nanos: u64,
}

impl Live {
    /// Follows nothing yet.
    pub fn start(
        &Setup { jvm, jni, java_threads, sampling, .. }: &Setup,
        event: EventIndex,
        watcher: &'static Watcher,
    ) -> Live {
        let (start, collects) = (clock::now(), Flag::named(jvm, "UseZGC").is_some_and(|flag| flag.is_set()));
        let heap = Statistics::of(jvm).ok().and_then(|it| it.heap.as_ref());
        let heap_used = heap.and_then(Heap::used).unwrap_or(0);
        let is_optional = sampling.events[usize::from(event.0)].is_optional;
        let restraint = Restraint::new(sampling, collects && is_optional, flags::size(jvm, "MaxHeapSize"));
        let limits = [sampling.memory_limit / MEMORY_PARTS, restraint.marking_time];
        Live {
            event,
            population: Population::new(jvm, jni, watcher, collects),
            examiner: Examiner::start(jvm, jni, java_threads, collects, limits),
            roots: Roots::new(jvm, jni, sampling),
            schedule: Schedule::new(start, [sampling.timeout, sampling.window], collects, heap_used),
            restraint,
            heap,
            begun: None,
            failure: None,
            start,
            has_windows: sampling.window.is_some(),
            is_over: false,
            published: None,
            publish_nanos: if sampling.is_frugal { FRUGAL_PUBLISH_NANOS } else { PUBLISH_NANOS },
        }
    }

    /// Follows one more object.
    pub fn track(&mut self, sample: Sample, born: u64, watched: Watched, collector: &mut Collector) {
        let thread = collector.tables.thread_entry(sample.thread).clone();
        self.population.add(Sample { event: EventId(self.event.0.into()), ..sample }, thread, born, watched);
    }

    /// Learns from collections and examinations, and sends the survivors when that is due.
    pub fn tick(&mut self, collector: &mut Collector) {
        self.population.look_for_collection();
        self.conclude(Duration::ZERO);
        let now = clock::now();
        if self.population.holds_too_much() && !self.may_begin(Reason::Routine, now) {
            self.population.shed();
        }
        let population = &self.population;
        if self.begun.is_none()
            && !population.tracked.is_empty()
            && let Some(reason) = self.schedule.due(now, population.examined, population.holds_too_much())
            && self.may_begin(reason, now)
        {
            self.begin(reason);
        }
        if self.population.has_news && self.published.is_none_or(|(time, _)| time + self.publish_nanos <= now)
        {
            self.publish(collector);
        }
    }

    fn may_begin(&self, reason: Reason, now: u64) -> bool {
        let is_fresh = now.saturating_sub(self.population.examined) < restraint::FRESH;
        let is_needed = !is_fresh || self.population.holds_too_much();
        self.restraint.allows(reason, self.heap.and_then(Heap::used), is_needed)
    }

    fn begin(&mut self, reason: Reason) {
        let time = clock::now();
        let (ids, targets) = self.population.tracked.iter().map(|it| (it.id, it.handle.target())).unzip();
        self.examiner.begin(targets, reason != Reason::Routine);
        self.schedule.began(reason, time);
        self.begun = Some(Begun { reason, time, ids });
    }

    /// Takes the outcome of the examination in progress, if it comes within this time.
    fn conclude(&mut self, patience: Duration) {
        let Some(outcome) = self.begun.as_ref().and_then(|_| self.examiner.outcome(patience)) else { return };
        let Some(Begun { reason, time, ids }) = self.begun.take() else { return };
        self.schedule.ended(reason, outcome.cost, clock::now());
        self.failure = outcome.reached.as_ref().err().copied();
        if let Ok(reached) = outcome.reached {
            self.population.apply(time, ids.into_iter().zip(reached));
        }
    }

    /// Has the objects examined as they are now, and waits for that for a bounded time.
    fn examine(&mut self, reason: Reason, patience: Duration) {
        let began = clock::now();
        let left = || patience.saturating_sub(Duration::from_nanos(clock::now() - began));
        self.conclude(patience);
        self.population.sweep();
        let is_wanted = self.begun.is_none() && !self.population.tracked.is_empty();
        if is_wanted && !self.may_begin(reason, began) {
            let is_stale = began.saturating_sub(self.population.examined) >= restraint::FRESH;
            self.failure = is_stale.then_some(Failure::Spared);
            return;
        }
        if is_wanted && self.schedule.allows(reason, began, left()) {
            self.begin(reason);
            self.conclude(left());
        }
        if let (Some(Begun { time, ids, .. }), Some(reached)) = (&self.begun, self.examiner.take_first_pass())
        {
            self.population.apply(*time, ids.iter().copied().zip(reached));
            self.failure = None;
        }
        if self.population.examined < began && !self.population.tracked.is_empty() {
            self.failure.get_or_insert(Failure::TooSlow);
        }
    }

    /// Someone waits for the survivors.
    pub fn before_dump(&mut self) {
        self.examine(Reason::Dump, DUMP_PATIENCE);
    }

    /// With `--roots`, walks the heap. It follows the examination, so that it need not look for known garbage.
    pub fn find_paths(&mut self) {
        if self.roots.as_mut().is_some_and(|roots| roots.walk(&mut self.population, self.is_over)) {
            self.failure = None;
        }
    }

    /// Sampling has stopped: sends the last survivors, and deletes every reference.
    pub fn finish(&mut self, collector: &mut Collector) {
        self.examine(Reason::Last, if exiting::is_under_way() { EXIT_PATIENCE } else { STOP_PATIENCE });
        self.examiner.close();
        self.is_over = true;
        self.find_paths();
        self.publish(collector);
        self.population.release();
    }

    /// Replaces the event's samples with the objects that are alive now.
    ///
    /// Windows are added up by those who read them. So each object is in one only: the first in which it is no longer
    /// recent, or else the last.
    pub fn publish(&mut self, collector: &mut Collector) {
        self.population.sweep();
        let may_wait = self.has_windows && !self.is_over;
        let (mut samples, mut label_sets) = (Vec::new(), FxHashMap::default());
        for (tracked, growth) in self.population.judge(self.start, &collector.tables) {
            let is_unsure =
                growth == Growth::Recent || tracked.state != State::Reached && self.failure.is_none();
            tracked.is_published = !(tracked.is_reported || may_wait && is_unsure);
            if tracked.is_published && collector.keeps(tracked.born) {
                let key = (growth, tracked.path.as_ref().map(Rc::as_ptr));
                let labels = *label_sets.entry(key).or_insert_with(|| {
                    let labels = growth.add_to(&LabelSet::default());
                    let path = self.roots.as_ref().map(|_| tracked.path.clone().unwrap_or_default());
                    collector.tables.label_set(path.map(|path| path.add_to(&labels)).unwrap_or(labels))
                });
                samples.push(Sample {
                    thread: collector.java_thread(tracked.thread.clone()),
                    time: Nanos(tracked.born.saturating_sub(collector.window_start)),
                    labels,
                    ..tracked.sample
                });
            }
        }
        collector.tables.set_snapshot(EventId(self.event.0.into()), samples);
        self.population.has_news = false;
        self.published = Some((clock::now(), !self.population.tracked.is_empty()));
    }

    /// What was last published has been reported, unless the window is a slice of `--last`.
    pub fn window_ended(&mut self) {
        self.population
            .tracked
            .iter_mut()
            .for_each(|it| it.is_reported |= it.is_published && self.has_windows);
        self.roots.iter_mut().for_each(Roots::window_ended);
    }

    /// Gives each stack its id in new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.population.carry_over(carry);
    }

    /// Adds the pauses of `--roots`, and what its walk has missed.
    pub fn describe_walks(&self, coverage: &mut Coverage) {
        self.roots.iter().for_each(|roots| roots.describe(coverage));
    }

    /// What the user should know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let thinned = "There were too many objects to follow, so a weighted subset of them stands for all.";
        self.staleness().into_iter().chain(self.population.was_thinned.then(|| thinned.into()))
    }

    /// Says how old the verdicts are, if that is more than usual.
    fn staleness(&self) -> Option<String> {
        let (time, _) = self.published.filter(|&(_, has_objects)| has_objects)?;
        let age = time.saturating_sub(self.population.examined.max(self.start));
        let cause = match self.failure {
            Some(_) if self.population.examined > 0 && age < PUBLISH_NANOS => return None,
            Some(failure) => failure.cause(),
            None if age > 2 * self.schedule.period(time) + PUBLISH_NANOS => "jprof limits what that costs",
            None => return None,
        };
        let when = match self.population.examined {
            0 => "never checked".into(),
            _ => format!("last checked {} s earlier", age / 1_000_000_000),
        };
        Some(format!(
            "Reachability was {when}, because {cause}. Objects that have died in the old generation may show, and new \
             ones show only once they survive a collection; `jcmd PID GC.run` while recording checks them all."
        ))
    }
}
