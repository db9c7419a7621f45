//! The event `alloc`, from JVMTI's `SampledObjectAlloc`, weighted so that totals are unbiased by size.

mod backlog;
mod jvm_interval;
mod live;
mod throttle;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use jprof_profile::model::{Coverage, FrameKind, Sample, SpanId, StackId};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;

use self::backlog::{Backlog, Behind};
use self::jvm_interval::{JVM_DEFAULT_INTERVAL, Steps, fine_interval};
use self::live::{Live, Watched, Watcher};
use self::throttle::{Spent, Throttle};
use super::pending_sample::{self, Callers, PendingSample, ThreadInspector};
use super::sample_queue::{Observation, SampleQueue};
use super::systematic_sampler::SystematicSampler;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::jvm::events::{Callbacks, Event};
use crate::jvm::jvmti::{Capability, Jvmti};
use crate::jvm::{Class, Jni, Object, ThreadObject};

const FIRST_RELEASE: u32 = 11;
/// From this interval on, a sudden burst of allocation cannot fill the rings in the longest time between two drains.
const SPARSE_INTERVAL: u64 = 256 << 10;
const NOT_SAMPLED: &str = "[not sampled]";

/// What callbacks share. It outlives each recording, because a callback may still be running at its end.
struct Shared {
    events: Jvmti,
    inspector: ThreadInspector,
    interval: AtomicU64,
    /// The JVM's own mean interval.
    fine_interval: AtomicU64,
    live: AtomicBool,
    sampler: SystematicSampler,
    spent: Spent,
    /// Counted while the JVM's interval may be raised.
    thread_starts: AtomicU64,
    backlog: Backlog,
    watcher: Watcher,
    queue: SampleQueue<Watched>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

/// The engine.
pub struct Alloc {
    event: EventIndex,
    jni: Jni,
    shared: &'static Shared,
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

/// The bytes that a sampled object stands for: its size over the chance that it held a sample point.
fn inverse_probability_weight(size: u64, interval: u64) -> u64 {
    // For most objects, the first two terms of the series are right to within a byte.
    if size.saturating_mul(size) < interval {
        return interval + size / 2;
    }
    let size = size as f64;
    let chance = -libm::expm1(-size / interval as f64);
    (size / chance).round() as u64
}

impl Alloc {
    /// Turns the JVM's allocation sampler on. An interval that `is_default` may be raised, except for live objects.
    pub fn start(setup: Setup, live: bool, is_default: bool) -> Result<Alloc, String> {
        let Setup { jvm, jni, event, interval, own_walker, .. } = setup;
        let release = jvm.release();
        if release < FIRST_RELEASE {
            return Err(format!(
                "alloc needs JDK {FIRST_RELEASE} or later, and this is JDK {release}, which has no allocation \
                 sampler; run the application on a newer JDK, or look for GC time with -e cpu"
            ));
        }
        let shared = match SHARED.get() {
            Some(shared) => shared,
            None => {
                let events = jvm.new_jvmti()?;
                events.set_callbacks::<Alloc>()?;
                let (interval, fine_interval, live) = Default::default();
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
                    live,
                    sampler,
                    spent: Spent::default(),
                    thread_starts: AtomicU64::new(0),
                    backlog,
                    watcher: Watcher::of(jvm),
                    queue,
                })
            }
        };
        shared.events.add_capability(Capability::AllocationSampling).map_err(|_| {
            "another agent holds the JVM's one allocation sampler; stop that profiler, or choose another event"
        })?;
        let is_throttled = is_default && !live;
        let alloc = Alloc {
            event,
            jni,
            shared,
            live: live.then(|| Live::start(&setup, &shared.watcher)),
            throttle: is_throttled.then(|| Throttle::new(interval, clock::now())),
            interval,
            steps: Steps::new(interval, release, clock::now()).filter(|_| is_throttled),
            own_walker,
            is_sampling: true,
        };
        let fine = fine_interval(interval, release);
        shared.interval.store(interval, Relaxed);
        shared.fine_interval.store(fine, Relaxed);
        shared.live.store(live, Relaxed);
        shared.sampler.shuffle();
        shared.spent.take();
        shared.thread_starts.store(0, Relaxed);
        shared.queue.open(&setup);
        shared.events.set_heap_sampling_interval(fine)?;
        shared.backlog.begin(&shared.inspector, jni);
        shared.events.set_events(&[Event::ThreadStart], alloc.steps.is_some())?;
        shared.events.set_events(&[Event::SampledObjectAlloc], true)?;
        Ok(alloc)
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
            (Some(_), None) => collector.count_dropped(self.event, 1),
            (None, _) => collector.tables.add(sample),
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

    fn sampled_object_alloc(jni: Jni, thread: &ThreadObject, object: &Object, class: &Class, size: u64) {
        let Some(shared @ Shared { inspector, queue, .. }) = SHARED.get() else { return };
        let weight = match shared.backlog.take_own(inspector, jni, thread) {
            Some(Behind::Bytes(bytes)) => bytes.max(size),
            Some(Behind::Interval(former)) => inverse_probability_weight(size, former),
            None => inverse_probability_weight(size, shared.fine_interval.load(Relaxed)),
        };
        let Some(weight) = shared.sampler.pass(weight, shared.interval.load(Relaxed)) else { return };
        let time = clock::now();
        let seen = Observation { thread, class, time, weight, size };
        if !shared.live.load(Relaxed) {
            queue.push_caller(inspector, jni, seen, None);
            shared.spent.add(clock::now() - time);
        } else if let Some((weight, watched)) = shared.watcher.watch(jni, (thread, object), size, weight) {
            queue.push_caller(inspector, jni, Observation { weight, ..seen }, watched);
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
            None => self.add_backlog(collector),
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
        coverage.notes.extend(self.live.iter().flat_map(Live::notes));
        self.live.iter().for_each(|live| live.describe_walks(coverage));
        coverage.notes.extend(self.throttle.as_ref().and_then(Throttle::note));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_sampling) {
            let events = self.shared.events;
            // These fail only once the JVM is dead.
            let _ = events.set_events(&[Event::SampledObjectAlloc, Event::ThreadStart], false);
            let _ = events.set_heap_sampling_interval(JVM_DEFAULT_INTERVAL);
            let _ = events.relinquish_capability(Capability::AllocationSampling);
            self.shared.queue.close();
        }
    }
}

impl Drop for Alloc {
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_stands_for_its_size_over_its_chance() {
        for size in [16, 1000, 100_000, 131_072, 2 << 20, 1 << 34] {
            let exact = size as f64 / -(-(size as f64) / 131_072.0).exp_m1();
            assert!((inverse_probability_weight(size, 131_072) as f64 - exact).abs() <= 1.0, "{size}");
        }
    }
}
