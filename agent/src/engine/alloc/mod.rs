//! The event `alloc`, weighted so that totals are unbiased by size. From JDK 11 it uses JVMTI's `SampledObjectAlloc`.
//!
//! One sampler serves both `alloc` and `live`, so where a recording has both, the engine of `alloc` does all the work.

mod backlog;
mod countdown;
mod jdk8;
mod jvm_interval;
mod live;
mod throttle;
mod tlab;
mod weight;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use jprof_profile::model::{Coverage, EventKind, FrameKind, Sample, SpanId, StackId};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;

use self::backlog::{Backlog, Behind};
use self::countdown::Countdowns;
use self::jdk8::Jdk8Alloc;
use self::jvm_interval::{JVM_DEFAULT_INTERVAL, Steps, fine_interval, least_cost_interval};
use self::live::{Live, Watched, Watcher};
use self::throttle::{Spent, Throttle};
use self::weight::{SPARSE_INTERVAL, inverse_probability_weight};
use super::pending_sample::{self, Callers, PendingSample, ThreadInspector};
use super::sample_queue::{Observation, SampleQueue};
use super::systematic_sampler::SystematicSampler;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::jvm::events::{Callbacks, Event};
use crate::jvm::jvmti::{Capability, Jvmti};
use crate::jvm::{Class, Jni, Object, ThreadObject};
use crate::sync::lock;

const FIRST_RELEASE: u32 = 11;
const NOT_SAMPLED: &str = "[not sampled]";

/// What callbacks share. It outlives each recording, because a callback may still be running at its end.
struct Shared {
    events: Jvmti,
    inspector: ThreadInspector,
    interval: AtomicU64,
    /// The JVM's own mean interval.
    fine_interval: AtomicU64,
    /// Whether the recording has `alloc`, and whether it has `live`.
    wants_all: AtomicBool,
    live: AtomicBool,
    sampler: SystematicSampler,
    spent: Spent,
    /// Counted while the JVM's interval may be raised.
    thread_starts: AtomicU64,
    /// While a recording starts, the control thread's `JavaThread`. Its samples are only counted, and no other is wanted.
    starter: AtomicU64,
    starter_samples: AtomicU64,
    /// Set once the JVM has passed their trial.
    countdowns: OnceLock<Countdowns>,
    backlog: Backlog,
    watcher: Watcher,
    queue: SampleQueue<Watched>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();
/// What the engine last had to say of `live`, for [`Companion`]; `None` unless it follows objects beside `alloc`.
static LIVE_NOTES: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// The engine from JDK 11.
struct Alloc {
    event: EventIndex,
    jni: Jni,
    shared: &'static Shared,
    /// Whether the recording has `alloc`.
    wants_all: bool,
    live: Option<Live>,
    /// `None` if the interval is fixed.
    throttle: Option<Throttle>,
    /// The interval that was asked for.
    interval: u64,
    /// `None` if the JVM's own is fixed.
    steps: Option<Steps>,
    own_walker: bool,
    is_sampling: bool,
}

/// Starts the engine of either event for this JVM. An interval that `is_default` may be raised, except for `live` alone.
pub fn start(setup: Setup, is_default: bool) -> Result<Box<dyn Engine>, String> {
    let (all, live) = (setup.position(EventKind::Alloc), setup.position(EventKind::Live));
    let is_live = live == Some(setup.event);
    match setup.jvm.release() {
        FIRST_RELEASE.. if is_live && all.is_some() => match lock(&LIVE_NOTES).is_some() {
            true => Ok(Box::new(Companion { own_walker: setup.own_walker })),
            false => Err("it follows the samples of alloc, which has to start before it".into()),
        },
        FIRST_RELEASE.. => Ok(Box::new(Alloc::start(setup, live, is_default)?)),
        release if is_live && all.is_some() => {
            Err(format!("it needs JDK {FIRST_RELEASE} or later, and this is JDK {release}"))
        }
        release if is_live => Err(format!(
            "--live needs JDK {FIRST_RELEASE} or later, and this is JDK {release}, which cannot follow a sampled \
             object; run the application on a newer JDK, or see who allocates with -e alloc"
        )),
        8 => Ok(Box::new(Jdk8Alloc::start(setup, is_default)?)),
        release => Err(format!("alloc needs JDK 8, or {FIRST_RELEASE} or later, and this is JDK {release}")),
    }
}

impl Alloc {
    /// Turns the JVM's allocation sampler on. `live` is the event of the objects that survive.
    fn start(setup: Setup, live: Option<EventIndex>, is_default: bool) -> Result<Alloc, String> {
        let Setup { jvm, jni, event, interval, own_walker, .. } = setup;
        let release = jvm.release();
        let shared = match SHARED.get() {
            Some(shared) => shared,
            None => {
                let events = jvm.new_jvmti()?;
                events.set_callbacks::<Alloc>()?;
                let (interval, fine_interval, wants_all, live) = Default::default();
                let (inspector, sampler, backlog, queue) = (
                    ThreadInspector::new(&setup),
                    SystematicSampler::new(),
                    Backlog::new(jvm),
                    SampleQueue::new(),
                );
                SHARED.get_or_init(|| Shared {
                    events,
                    inspector,
                    interval,
                    fine_interval,
                    wants_all,
                    live,
                    sampler,
                    spent: Spent::default(),
                    thread_starts: AtomicU64::new(0),
                    starter: AtomicU64::new(0),
                    starter_samples: AtomicU64::new(0),
                    countdowns: OnceLock::new(),
                    backlog,
                    watcher: Watcher::of(jvm),
                    queue,
                })
            }
        };
        shared.events.add_capability(Capability::AllocationSampling).map_err(|_| {
            "another agent holds the JVM's one allocation sampler; stop that profiler, or choose another event"
        })?;
        let wants_all = live != Some(event);
        let is_throttled = is_default && wants_all;
        let alloc = Alloc {
            event,
            jni,
            shared,
            wants_all,
            live: live.map(|event| Live::start(&setup, event, &shared.watcher)),
            throttle: is_throttled
                .then(|| Throttle::new(interval, clock::now()).frugal(setup.sampling.is_frugal)),
            interval,
            steps: Steps::new(interval, release, clock::now()).filter(|_| is_throttled),
            own_walker,
            is_sampling: true,
        };
        let fine = if is_throttled {
            least_cost_interval(interval, release)
        } else {
            fine_interval(interval, release)
        };
        shared.interval.store(interval, Relaxed);
        shared.fine_interval.store(fine, Relaxed);
        shared.wants_all.store(wants_all, Relaxed);
        shared.live.store(live.is_some(), Relaxed);
        shared.sampler.shuffle();
        shared.spent.take();
        shared.thread_starts.store(0, Relaxed);
        shared.queue.open(&setup);
        shared.events.set_heap_sampling_interval(fine)?;
        shared.starter.store(shared.inspector.java_threads.current().unwrap_or_default().0, Relaxed);
        shared.events.set_events(&[Event::ThreadStart], alloc.steps.is_some())?;
        shared.events.set_events(&[Event::SampledObjectAlloc], true)?;
        alloc.admit_old_threads(fine);
        *lock(&LIVE_NOTES) = (wants_all && live.is_some()).then(Vec::new);
        Ok(alloc)
    }

    /// Has the threads that are older than the recording sampled like any other, or else notes them in the backlog.
    /// Samples count from then on.
    fn admit_old_threads(&self, fine: u64) {
        let Shared { events, inspector, backlog, starter, starter_samples, countdowns, .. } = self.shared;
        let (jvm, jni, begin) = (inspector.jvm, self.jni, || starter.store(0, Relaxed));
        let countdowns = countdowns.get().or_else(|| {
            let found = Countdowns::validate(jvm, jni, inspector.java_threads.current()?, starter_samples)?;
            Some(countdowns.get_or_init(|| found))
        });
        if countdowns.is_some_and(Countdowns::miscounts_at_collections) {
            let _ = (events.add_capability(Capability::GarbageCollectionEvents))
                .and_then(|()| events.set_events(&[Event::GarbageCollectionFinish], true));
        }
        if !countdowns.is_some_and(|countdowns| countdowns.restart_all(jvm, jni, fine, begin)) {
            backlog.begin(inspector, jni);
            begin();
        }
    }

    /// Thins by the throttle's interval, and has the JVM's own follow it where that is sound.
    fn throttle(&mut self) {
        let Shared { events, inspector, backlog, interval, fine_interval, spent, .. } = self.shared;
        let (Some(throttle), now) = (self.throttle.as_mut().filter(|_| self.is_sampling), clock::now())
        else {
            return;
        };
        let (raised, present) = (throttle.adjust(spent.take(), now), fine_interval.load(Relaxed));
        interval.store(raised, Relaxed);
        let Some(steps) = &mut self.steps else { return };
        steps.follow(raised, present, self.shared.thread_starts.load(Relaxed), now, |wanted| {
            backlog.change_interval(inspector, self.jni, present, || {
                if events.set_heap_sampling_interval(wanted).is_ok() {
                    fine_interval.store(wanted, Relaxed);
                }
            })
        });
    }

    fn add(&mut self, sample: Sample, born: u64, references: Option<Watched>, collector: &mut Collector) {
        match (&mut self.live, references) {
            (Some(live), Some(references)) => {
                live.track(Sample { span: SpanId::NONE, ..sample }, born, references, collector)
            }
            // Beside `alloc`, there are also the samples that the watcher has chosen not to follow.
            (Some(_), None) if !self.wants_all => collector.count_dropped(self.event, 1),
            _ => {}
        }
        if self.wants_all {
            collector.tables.add(sample);
        }
    }

    /// Adds the bytes of the threads that the JVM has yet to sample, under a frame that says so.
    fn add_backlog(&self, collector: &mut Collector) {
        let Shared { inspector, sampler, backlog, interval, .. } = self.shared;
        backlog.settle(inspector, self.jni, |thread, bytes| {
            let Some(weight) = sampler.pass(bytes, interval.load(Relaxed)) else { return };
            let thread = inspector.java_threads.describe(inspector.jvm, self.jni, thread);
            let pseudo_frame = collector.tables.named_frame(NOT_SAMPLED, FrameKind::Pseudo);
            let callers = Callers::Known(collector.tables.push(StackId::EMPTY, pseudo_frame));
            let sample = PendingSample { time: clock::now(), weight, ..PendingSample::of(thread, callers) }
                .into_sample(self.event, collector);
            collector.tables.add(sample);
        });
    }
}

impl Callbacks for Alloc {
    fn thread_start(_: Jni, _: &ThreadObject) {
        SHARED.get().inspect(|shared| _ = shared.thread_starts.fetch_add(1, Relaxed));
    }

    fn garbage_collection_finish() {
        let Some(Shared { countdowns, fine_interval, .. }) = SHARED.get() else { return };
        // SAFETY: JVMTI sends this event before the safepoint ends.
        countdowns
            .get()
            .inspect(|countdowns| unsafe { countdowns.restart_collected(fine_interval.load(Relaxed)) });
    }

    fn sampled_object_alloc(jni: Jni, thread: &ThreadObject, object: &Object, class: &Class, size: u64) {
        let Some(shared @ Shared { inspector, queue, .. }) = SHARED.get() else { return };
        if let starter @ 1.. = shared.starter.load(Relaxed) {
            let is_starter = inspector.java_threads.current().is_some_and(|own| own.0 == starter);
            shared.starter_samples.fetch_add(is_starter.into(), Relaxed);
            return;
        }
        // JDK 11 shortens the next distance by what this object reaches past the point, so that what follows a large
        // object would be sampled too often.
        if inspector.jvm.release() == FIRST_RELEASE
            && let Some((countdowns, own)) = shared.countdowns.get().zip(inspector.java_threads.current())
        {
            // SAFETY: the thread is the calling one.
            unsafe { countdowns.redraw(own, shared.fine_interval.load(Relaxed)) };
        }
        let weight = match shared.backlog.take_own(inspector, jni, thread) {
            Some(Behind::Bytes(bytes)) => bytes.max(size),
            Some(Behind::Interval(former)) => inverse_probability_weight(size, former),
            None => inverse_probability_weight(size, shared.fine_interval.load(Relaxed)),
        };
        let Some(weight) = shared.sampler.pass(weight, shared.interval.load(Relaxed)) else { return };
        let time = clock::now();
        let seen = Observation { thread, class, time, weight, size };
        let watch = || shared.watcher.watch(jni, (thread, object), size, weight);
        let followed = shared.live.load(Relaxed).then(watch).flatten();
        if followed.is_some() || shared.wants_all.load(Relaxed) {
            queue.push_caller(inspector, jni, seen, followed.flatten());
            shared.spent.add(clock::now() - time);
        }
    }
}

impl Engine for Alloc {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        let references = self.live.as_ref().and_then(|_| self.shared.queue.take_attachment(header.tag));
        self.add(sample, header.time, references, collector);
    }

    fn tick(&mut self, collector: &mut Collector) {
        for (pending, references) in self.shared.queue.drain(self.event, collector) {
            let (born, sample) = (pending.time, pending.into_sample(self.event, collector));
            self.add(sample, born, references, collector);
        }
        if let Some(live) = &mut self.live {
            live.tick(collector);
        }
        self.throttle();
    }

    fn can_wait(&self) -> bool {
        self.interval >= SPARSE_INTERVAL && self.shared.queue.can_wait()
    }

    fn before_dump(&mut self) {
        self.live.iter_mut().for_each(Live::before_dump);
    }

    fn before_result(&mut self) {
        self.live.iter_mut().filter(|_| self.is_sampling).for_each(Live::find_paths);
    }

    fn flush(&mut self, collector: &mut Collector) {
        match &mut self.live {
            Some(live) if self.is_sampling => live.publish(collector),
            Some(live) => live.finish(collector),
            None => {}
        }
        if self.wants_all {
            self.add_backlog(collector);
        }
        if !self.is_sampling {
            self.shared.backlog.end();
        }
    }

    fn window_ended(&mut self) {
        self.live.iter_mut().for_each(Live::window_ended);
        self.throttle.iter_mut().for_each(Throttle::window_ended);
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.live.iter_mut().for_each(|live| live.carry_over(carry));
    }

    fn describe(&self, coverage: &mut Coverage) {
        pending_sample::describe(coverage, self.own_walker);
        let of_live = self.live.iter().flat_map(Live::notes);
        match lock(&LIVE_NOTES).as_mut() {
            Some(notes) => *notes = of_live.collect(),
            None => coverage.notes.extend(of_live),
        }
        self.live.iter().for_each(|live| live.describe_walks(coverage));
        coverage.notes.extend(self.throttle.as_ref().and_then(Throttle::note));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_sampling) {
            let events = self.shared.events;
            // These fail only once the JVM is dead.
            let _ = events.set_events(&[Event::SampledObjectAlloc, Event::ThreadStart], false);
            let _ = events.set_events(&[Event::GarbageCollectionFinish], false);
            let _ = events.set_heap_sampling_interval(JVM_DEFAULT_INTERVAL);
            let _ = events.relinquish_capability(Capability::AllocationSampling);
            self.shared.queue.close();
        }
    }
}

impl Drop for Alloc {
    fn drop(&mut self) {
        self.stop();
        *lock(&LIVE_NOTES) = None;
    }
}

/// The engine of `live` where `alloc`'s takes its samples.
struct Companion {
    own_walker: bool,
}

impl Engine for Companion {
    fn can_wait(&self) -> bool {
        true
    }

    fn describe(&self, coverage: &mut Coverage) {
        pending_sample::describe(coverage, self.own_walker);
        coverage.notes.extend(lock(&LIVE_NOTES).iter().flatten().cloned());
    }

    fn stop(&mut self) {}
}
