//! The events that keep the stacks of calls: `-e pkg.Class.method`, and `trace` for the slow calls of `--trace`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use jprof_profile::model::{Coverage, EventKind, Function, Sample, Unit};
use jprof_sampler::capture::Origin;
use jprof_sampler::clock;
use jprof_sampler::perf_ring::KernelStack;
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::sampler::Sampler;

use super::pending_sample::{self, Callers, ThreadInspector};
use super::rate_limiter::RateLimiter;
use super::systematic_sampler::SystematicSampler;
use super::trace_queue::{Trace, TraceQueue};
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::jvm::threads::ThreadStatus;
use crate::spans::Caller;
use crate::spans::calls::{self, StackTakers};
use crate::sync::lock;
use crate::{dispositions, threads};

/// A recording's first samples are taken however fast they come. After them, the interval is raised to keep to this rate.
const FREE_SAMPLES: u64 = 100_000;
const SAMPLES_PER_SECOND: u64 = 4000;

/// What application threads know of an event.
struct Shared {
    /// The calls, or the nanoseconds, that a sample stands for at least; 0 while the event is not recorded.
    threshold: AtomicU64,
    calls: AtomicU64,
    sampler: SystematicSampler,
    own_walker: AtomicBool,
    /// For the stacks that the own walker cannot take, with their greatest depth.
    by_jvmti: Mutex<Option<(ThreadInspector, TraceQueue, usize)>>,
}

/// By the event's position.
static EVENTS: [CachePadded<Shared>; u32::BITS as usize] = [const {
    CachePadded::new(Shared {
        threshold: AtomicU64::new(0),
        calls: AtomicU64::new(0),
        sampler: SystematicSampler::new(),
        own_walker: AtomicBool::new(false),
        by_jvmti: Mutex::new(None),
    })
}; u32::BITS as usize];
/// The position of the event `trace`.
static SLOW_CALLS: AtomicU8 = AtomicU8::new(0);

/// One call in each run of the threshold's length is sampled, at a random place, so that no cycle of callers stays in step.
fn on_call(thread: Caller, events: u32) {
    for (event, shared) in (0..).zip(&EVENTS).take_while(|(event, _)| events >> event != 0) {
        let threshold = shared.threshold.load(Relaxed);
        if events >> event & 1 != 0 && threshold > 0 {
            let call = shared.calls.fetch_add(1, Relaxed);
            if call % threshold == Random::fixed(call / threshold).below(threshold) {
                shared.take_stack(thread, EventIndex(event), clock::now(), threshold, 0);
            }
        }
    }
}

fn on_slow_call(thread: Caller, start: u64, duration: u64) {
    let event = EventIndex(SLOW_CALLS.load(Relaxed));
    let shared = &EVENTS[usize::from(event.0)];
    let threshold = Some(shared.threshold.load(Relaxed)).filter(|&threshold| threshold > 0);
    if let Some(weight) = threshold.and_then(|threshold| shared.sampler.pass(duration, threshold)) {
        shared.take_stack(thread, event, start, weight, duration);
    }
}

impl Shared {
    #[inline(never)]
    fn take_stack(&self, Caller { jni, .. }: Caller, event: EventIndex, time: u64, weight: u64, size: u64) {
        let tid = threads::current_tid();
        if self.own_walker.load(Relaxed) && !dispositions::faults_are_blocked() {
            let header = SampleHeader { event, tid, time, weight, tag: size, ..SampleHeader::default() };
            // Once the sampler is held, an event that is still open cannot be an earlier recording's.
            let is_open = || self.threshold.load(Relaxed) > 0;
            Sampler::with_active(|it| {
                is_open() && it.record(header, Origin::LastJavaFrame, KernelStack::default())
            });
            return;
        }
        let Some((inspector, queue, depth)) = lock(&self.by_jvmti).clone() else { return };
        let seen =
            inspector.jvm.jvmti.with_current_thread(jni, |thread| inspector.inspect(jni, thread, tid, depth));
        if let Some(pending_sample::PendingSample {
            thread, callers: Callers::ById(frames), context, ..
        }) = seen
        {
            queue.send(Trace { thread, status: ThreadStatus::default(), time, weight, frames, context });
        }
    }
}

/// The engine of one such event.
pub struct Calls {
    event: EventIndex,
    unit: Unit,
    shared: &'static Shared,
    queue: TraceQueue,
    limiter: RateLimiter,
    /// The samples so far, and the calls before this window.
    samples: u64,
    earlier_calls: u64,
    is_stopped: bool,
}

impl Calls {
    /// Has the probes take stacks for an event of this kind.
    pub fn start(setup: Setup, kind: EventKind) -> Calls {
        calls::take_stacks_with(StackTakers { on_call, on_slow_call });
        let (shared, queue) = (&*EVENTS[usize::from(setup.event.0)], TraceQueue::new());
        if kind == EventKind::Trace {
            SLOW_CALLS.store(setup.event.0, Relaxed);
        }
        // The probes' two frames are cut off, and one frame more than the limit shows that a stack was cut.
        *lock(&shared.by_jvmti) =
            Some((ThreadInspector::new(&setup), queue.clone(), setup.sampling.depth + 3));
        shared.sampler.shuffle();
        shared.own_walker.store(setup.own_walker, Relaxed);
        shared.threshold.store(setup.interval, Relaxed);
        Calls {
            event: setup.event,
            unit: kind.spec().unit,
            shared,
            queue,
            limiter: RateLimiter::new(setup.interval, u64::MAX >> 8, clock::now()),
            samples: 0,
            earlier_calls: shared.calls.load(Relaxed),
            is_stopped: false,
        }
    }

    fn count(&mut self, samples: u64) {
        self.samples += samples;
        self.limiter.count(self.samples.saturating_sub(FREE_SAMPLES).min(samples));
    }
}

impl Engine for Calls {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        let stack = collector.tables.without_leaves(sample.stack, Function::is_probe);
        collector.tables.add(Sample { stack, size: header.tag, ..sample });
        self.count(1);
    }

    fn tick(&mut self, collector: &mut Collector) {
        let (unit, mut samples) = (self.unit, 0);
        self.queue.collect(self.event, collector, |collector, sample, _| {
            sample.stack = collector.tables.without_leaves(sample.stack, Function::is_probe);
            sample.size = if unit == Unit::Nanoseconds { sample.weight } else { 0 };
            samples += 1;
        });
        self.count(samples);
        if !self.is_stopped {
            self.shared.threshold.store(self.limiter.adjust(SAMPLES_PER_SECOND, clock::now()), Relaxed);
        }
    }

    fn window_ended(&mut self) {
        self.limiter.window_ended();
        self.earlier_calls = self.shared.calls.load(Relaxed);
    }

    fn describe(&self, coverage: &mut Coverage) {
        pending_sample::describe(coverage, self.shared.own_walker.load(Relaxed));
        coverage.engine = "bytecode".into();
        let highest = Some(self.limiter.highest()).filter(|&highest| highest > self.limiter.interval);
        coverage.notes.extend(highest.map(|highest| match self.unit {
            Unit::Nanoseconds => format!(
                "To keep the cost down, calls under {:.1?} at times kept their stacks only by chance; the weights allow for it.",
                std::time::Duration::from_nanos(highest)
            ),
            _ => format!(
                "To keep the cost down, as few as 1 call in {highest} was sampled; the weights allow for it. There were {} calls.",
                self.shared.calls.load(Relaxed) - self.earlier_calls
            ),
        }));
    }

    fn stop(&mut self) {
        self.is_stopped = true;
        self.shared.threshold.store(0, Relaxed);
        lock(&self.shared.by_jvmti).take();
    }
}
