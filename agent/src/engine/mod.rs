//! The sources of samples, one for each event of a recording.

mod alloc;
mod calls;
mod counter;
mod cpu;
mod held_samples;
mod holder;
mod idle;
mod lock;
mod missing;
mod native_lock;
mod native_memory;
mod outside;
mod pending_sample;
mod per_cpu;
mod per_thread;
mod perf;
mod perf_attributes;
mod placement;
mod probe;
mod quota;
mod rate_limiter;
mod requests;
mod safepoint;
mod sample_queue;
mod signal_mask;
mod slow_close;
mod stackless;
mod state;
mod stratified_offsets;
mod systematic_sampler;
mod timer;
mod trace_queue;
mod tracer;
mod ttsp;
mod unmounted;
mod wall;
mod windows;
mod worker;

use std::borrow::Cow;

use jprof_profile::model::{Coverage, EventKind, StackId};
use jprof_profile::options::{CpuEngine, EventRequest, PerfSpec, Sampling, Source};
use jprof_profile::wire::PerCpuEvents;
use jprof_sampler::sample_header::EventIndex;

pub use self::missing::start_or_next_best;
pub use self::placement::start as start_placement;
pub use self::windows::WindowGate;
use crate::collector::{Captured, Collector};
use crate::dispositions::Signals;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::safepoints::Safepoints;
use crate::jvm::{Jni, Jvm};
use crate::spans;
use crate::thread_registry::ThreadRegistry;

/// One event's source. Every method runs on the control thread.
pub trait Engine {
    /// Takes one of this event's samples from the rings.
    fn take(&mut self, captured: Captured, collector: &mut Collector) {
        collector.tables.add(captured.sample);
    }

    /// Runs many times a second, before the rings are drained.
    fn before_drain(&mut self) {}

    /// Runs after they were drained.
    fn tick(&mut self, _: &mut Collector) {}

    /// Runs after every engine's `tick` or `flush`, which have added the samples from `first` on. If this `is_last`, the
    /// tables are about to be read, and nothing may be held back.
    fn review(&mut self, _first: usize, _is_last: bool, _: &mut Collector) {}

    /// If the engine cannot go on, it stops, and gives another for its event, with a sentence on why.
    fn successor(&mut self, _: &mut Collector) -> Option<(Box<dyn Engine>, String)> {
        None
    }

    /// Whether the next `tick` may be a tenth of a second away.
    fn can_wait(&self) -> bool {
        false
    }

    /// Someone waits for the samples so far. It may take a moment to bring them up to date, and `flush` follows.
    fn before_dump(&mut self) {}

    /// Runs before the rings are drained for a `flush`.
    fn before_flush(&mut self) {}

    /// The rings are drained, and the result is about to be read: at a dump, the end of a window or the stop.
    fn before_result(&mut self) {}

    /// Adds the samples that the engine holds back, before a dump or the end of a window.
    fn flush(&mut self, _: &mut Collector) {}

    /// Whether it needs no `flush` at the end of a slice of `--last`, and had better wait for what comes next.
    fn spans_slices(&self) -> bool {
        false
    }

    /// A window of `--loop` is complete, so the figures that `describe` gives start again.
    fn window_ended(&mut self) {}

    /// The collector has new tables. The ids of threads and labels are void, and `carry` gives a stack its new id.
    fn carry_over(&mut self, _carry: &mut dyn FnMut(StackId) -> StackId) {}

    /// Says what took the samples, and what it could not see.
    fn describe(&self, coverage: &mut Coverage);

    /// For an engine that has no event of its own: says what another event, of this kind, lacks.
    fn describe_other(&self, _: EventKind, _: &mut Coverage) {}

    /// Stops sampling and gives back what was taken. One more `tick` and `flush` follow.
    fn stop(&mut self);
}

/// What an engine starts with.
pub struct Setup<'a> {
    /// The JVM.
    pub jvm: &'static Jvm,
    /// The control thread's environment.
    pub jni: Jni,
    /// The way to each thread's `JavaThread`.
    pub java_threads: JavaThreads,
    /// The threads.
    pub registry: &'a ThreadRegistry,
    /// The recording's signals.
    pub signals: &'a mut Signals,
    /// The recording's options.
    pub sampling: &'a Sampling,
    /// Whether jprof's own walker takes the Java frames, by itself.
    pub own_walker: bool,
    /// The event's position.
    pub event: EventIndex,
    /// The event's mean interval, in its unit.
    pub interval: u64,
}

impl Setup<'_> {
    /// Whether the event was added with `optional=`.
    fn is_optional(&self) -> bool {
        self.sampling.events.get(usize::from(self.event.0)).is_some_and(|request| request.is_optional)
    }

    /// The position of the recording's event of this kind.
    fn position(&self, kind: EventKind) -> Option<EventIndex> {
        let position = self.sampling.events.iter().position(|request| request.event.kind == kind);
        position.map(|position| EventIndex(position as u8))
    }
}

/// Reads the symbols that engines will need, so that the recording's time does not run while nothing is sampled.
///
/// The result is what to record, now that it is known which names are those of native functions.
pub fn prepare<'a>(
    jvm: &Jvm,
    java_threads: JavaThreads,
    sampling: &'a Sampling,
) -> Result<Cow<'a, Sampling>, String> {
    use EventKind::{Holder, Lock, Ttsp, Wall};
    if sampling.events.iter().any(|request| matches!(request.event.kind, Wall | Lock | Holder | Ttsp)) {
        Safepoints::find(jvm, java_threads.layout.memory);
    }
    placement::check_target(&sampling.placement)?;
    probe::settle_names(sampling, java_threads.layout.memory)
}

/// Starts the engine for an event. An error names the cause and the fix.
pub fn start(
    request: &EventRequest,
    mut setup: Setup,
    per_cpu: &mut Option<PerCpuEvents>,
) -> Result<Box<dyn Engine>, String> {
    let passed = per_cpu.take_if(|_| request.source == Source::Cpu(CpuEngine::Auto));
    if let Some(engine) = passed.and_then(|passed| per_cpu::PerCpu::start(&mut setup, passed)) {
        return Ok(Box::new(engine));
    }
    if let Some(site) = probe::Site::of(&request.source, setup.java_threads.layout.memory) {
        return Ok(Box::new(probe::Probing::start(setup, request, site?)?));
    }
    Ok(match &request.source {
        Source::Cpu(engine) => Box::new(cpu::Cpu::start(setup, *engine)?),
        Source::Kind(EventKind::Wall) => Box::new(wall::Wall::start(setup)?),
        Source::Kind(EventKind::Safepoint) => Box::new(safepoint::Safepoint::start(setup)?),
        Source::Kind(EventKind::Ttsp) => Box::new(ttsp::Ttsp::start(setup)?),
        Source::Counter(named) => {
            let attributes = perf_attributes::Attributes::plain(named.perf_type, named.config);
            Box::new(counter::Counting::start(setup, named.name, attributes)?)
        }
        Source::Spelled(name, spec) => Box::new(counter::Counting::start_spelled(setup, name, spec)?),
        Source::Tracepoint(name) => Box::new(counter::Counting::start_tracepoint(setup, name)?),
        Source::Kind(EventKind::Alloc | EventKind::Live) => {
            alloc::start(setup, request.has_default_interval)?
        }
        Source::Kind(EventKind::Holder) => {
            Box::new(holder::Holder::start(setup, request.has_default_interval)?)
        }
        Source::Kind(EventKind::Lock) => Box::new(lock::Lock::start(setup)?),
        Source::Method(_) | Source::Kind(EventKind::Trace) => {
            Box::new(calls::Calls::start(setup, request.event.kind))
        }
        Source::Kind(EventKind::NativeMem | EventKind::Unfreed) => {
            native_memory::start(setup, request.has_default_interval)?
        }
        Source::Kind(EventKind::NativeLock) => Box::new(native_lock::NativeLock::start(setup)?),
        Source::Kind(
            EventKind::Cpu | EventKind::Call | EventKind::PerfEvent | EventKind::Blocked | EventKind::Unknown,
        ) => {
            return Err(format!(
                "'{}' names no engine; `jprof list` shows the events available",
                request.event.name
            ));
        }
    })
}

/// Starts the engine that names the holders beside the waits of `wall` and `lock`, if the recording needs it. It has no
/// event of its own.
pub fn start_holder_labels(setup: Setup) -> Option<Result<Box<dyn Engine>, String>> {
    holder::Holder::for_labels(setup).map(|started| Ok(Box::new(started?) as _))
}

/// Starts the engine that collects spans, and joins samples to them. It has no event of its own, and must follow those
/// that have one.
pub fn start_tracer(setup: Setup, runtime: spans::Runtime) -> Result<Box<dyn Engine>, String> {
    Ok(Box::new(tracer::Tracer::start(setup, runtime)?))
}

/// Whether only starting an event shows if it is available. Every JVM has `lock`, which would leave its hook behind,
/// and `nativelock`.
pub fn needs_probe(request: &EventRequest) -> bool {
    !matches!(request.source, Source::Kind(EventKind::Lock | EventKind::NativeLock))
}

/// Whether the kernel lets this process open any perf event.
pub fn has_perf_events() -> bool {
    use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};
    let clock = perf_attributes::Attributes::plain(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into());
    perf::PerfSource::unmapped(clock).probe().is_ok()
}

/// Whether an event may be sampled by perf, and so have kernel frames.
pub fn may_see_kernel(request: &EventRequest) -> bool {
    match &request.source {
        Source::Spelled(_, PerfSpec::Breakpoint(breakpoint)) => breakpoint.location.is_in_kernel(),
        Source::Spelled(_, spec) => !matches!(spec, PerfSpec::Uprobe { .. }),
        Source::Cpu(engine) => matches!(engine, CpuEngine::Auto | CpuEngine::Perf),
        other => matches!(other, Source::Counter(_) | Source::Tracepoint(_)),
    }
}
