//! One recording: its engines, its sampler and its collector, from start to stop.

mod drain_interval;
mod flush;
mod hooks;
mod jfr_sync;
mod origin;
mod slices;
mod walker;

use std::time::{Duration, Instant, SystemTime};

use jprof_profile::model::{Event, EventKind, JvmChunks, Nanos, Origin, Trigger};
use jprof_profile::options::Sampling;
use jprof_profile::transform::NominalCount;
use jprof_profile::wire::{Header, PerCpuEvents};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use rustc_hash::FxHashMap;

use self::drain_interval::DrainInterval;
use self::hooks::FrameworkSearch;
use self::jfr_sync::JfrSync;
use self::walker::Walker;
use crate::activity::Activity;
use crate::collector::{Captured, Collector, Drained};
use crate::dispositions::{self, Signals};
use crate::engine::{self, Engine, Setup};
use crate::failure;
use crate::handler_memory::ActiveSampler;
use crate::instrument::Instrumenter;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::{Jni, Jvm, debug_info};
use crate::recompile::Recompiler;
use crate::thread_registry::ThreadRegistry;
use crate::watcher::Watcher;
use crate::{spans, threads};

/// Windows follow each other exactly, unless the calendar has moved by this many nanoseconds.
const CALENDAR_WAS_SET: u64 = 1_000_000_000;

/// Where the current window began and, after the stop, ended.
struct Window {
    start: Nanos,
    /// Its start on the scale of the collector's times, which is 0 unless it is a slice of `--last`.
    offset: u64,
    cpu_at_start: CpuTimes,
    /// Its length and the CPU time used up to its end, once the recording has stopped.
    closed: Option<(Nanos, CpuTimes)>,
    notes: Vec<String>,
}

/// The nanoseconds of CPU that have been used so far.
#[derive(Clone, Copy)]
struct CpuTimes {
    process: u64,
    /// The part of it that the agent's threads used.
    agent: u64,
}

impl CpuTimes {
    fn now() -> CpuTimes {
        CpuTimes { agent: threads::cpu_time(), process: clock::process_cpu_time() }
    }
}

/// The time since the Unix epoch of a past moment by `clock::now()`.
fn calendar_time_at(moment: u64) -> Nanos {
    let now = Nanos::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    Nanos(now.0.saturating_sub(clock::now() - moment))
}

/// Whether an event samples code at any instruction, and so can find it inexact.
fn interrupts_code(event: &Event) -> bool {
    event.kind.spec().trigger == Trigger::Signal || event.kind == EventKind::Holder
}

/// A recording. It belongs to the control thread.
pub struct Recording {
    /// What has been collected in the current window.
    pub collector: Collector,
    /// When sampling began.
    pub began: Instant,
    /// What has hot inexact code recompiled, unless that is turned off.
    pub recompiler: Option<Recompiler>,
    /// Why it stopped early, if it did.
    pub failure: Option<String>,
    /// Whether the JVM has no CPU to spare.
    pub is_frugal: bool,
    events: Vec<Event>,
    /// One for each event, and then any that has none.
    engines: Vec<Box<dyn Engine>>,
    /// `None` after the stop.
    sampler: Option<ActiveSampler>,
    instrumenter: Instrumenter,
    has_requests: bool,
    framework_search: Option<FrameworkSearch>,
    walker: Walker,
    signals: Signals,
    window: Window,
    drain_interval: DrainInterval,
    /// `None` after the stop.
    activity: Option<Activity>,
    /// `None` without `--last` or `--when`.
    watcher: Option<Watcher>,
    /// `None` without `jfrsync`.
    jfr_sync: Option<JfrSync>,
    notes: Vec<String>,
}

impl Recording {
    /// Starts every event's engine, or none. `per_cpu` is what the launcher has opened for `cpu`.
    pub fn start(
        jvm: &'static Jvm,
        jni: Jni,
        sampling: &Sampling,
        mut per_cpu: Option<PerCpuEvents>,
    ) -> Result<Recording, String> {
        dispositions::guard_faults()?;
        // The Flight Recorder has much to load at first, which is no part of the profile.
        let jfr_sync = JfrSync::start(jvm, jni, sampling)?;
        let java_threads = JavaThreads::discover(jvm, jni)?;
        debug_info::make_exact(jvm, false);
        let sampling = &*engine::prepare(jvm, java_threads, sampling)?;
        let spans = spans::Runtime::open(sampling.memory_limit);
        let instrumenter = Instrumenter::start(jvm, jni, sampling, hooks::hook_tables(sampling))?;
        let (walker, capture) = Walker::choose(jvm, jni, java_threads, sampling)?;
        let own_walker = capture.choice.is_own();
        let sampler = ActiveSampler::publish(capture)
            .map_err(|error| format!("cannot map memory for samples in the JVM: {error}"))?;
        let registry = ThreadRegistry::start(jvm, jni, java_threads)?;
        let (origin, mut notes) = (origin::of(jvm, sampling), Vec::new());
        let activity = Activity::start(jvm, jni, sampling, &registry, &mut notes);
        let collector = Collector::new(jvm, jni, registry, origin, sampling);
        let start = calendar_time_at(collector.window_start);
        let mut recording = Recording {
            collector,
            began: Instant::now(),
            recompiler: Recompiler::new(jvm, jni, sampling),
            events: sampling.events.iter().map(|request| request.event.clone()).collect(),
            failure: None,
            is_frugal: sampling.is_frugal,
            engines: Vec::new(),
            sampler: Some(sampler),
            instrumenter,
            has_requests: sampling.requests,
            framework_search: FrameworkSearch::new(jvm, sampling),
            walker,
            signals: Signals::default(),
            window: Window {
                start,
                offset: 0,
                cpu_at_start: CpuTimes::now(),
                closed: None,
                notes: Vec::new(),
            },
            drain_interval: DrainInterval::new(),
            activity: Some(activity),
            watcher: sampling.rolling.as_ref().map(Watcher::new),
            jfr_sync,
            notes,
        };
        let memory = java_threads.layout.memory;
        let window_gate = engine::WindowGate::start(jvm, memory, &sampling.gates, &recording.collector)?;
        for (index, request) in sampling.events.iter().enumerate() {
            let (engine, event) =
                engine::start_or_next_best(request, sampling, &mut recording.notes, |request| {
                    let (registry, signals) = (&recording.collector.registry, &mut recording.signals);
                    let (event, interval) = (EventIndex(index as u8), request.event.interval);
                    let setup = Setup {
                        jvm,
                        jni,
                        java_threads,
                        registry,
                        signals,
                        sampling,
                        own_walker,
                        event,
                        interval,
                    };
                    engine::start(request, setup, &mut per_cpu)
                })?;
            recording.collector.tables.nominal.push(NominalCount::of(&event));
            recording.events[index] = event;
            recording.engines.push(engine);
        }
        let (registry, signals) = (&recording.collector.registry, &mut recording.signals);
        let event = EventIndex(sampling.events.len() as u8);
        let setup =
            Setup { jvm, jni, java_threads, registry, signals, sampling, own_walker, event, interval: 0 };
        match engine::start_holder_labels(setup) {
            Some(Ok(engine)) => recording.engines.push(engine),
            Some(Err(cause)) => recording.note(format!("The holders of waits are not named: {cause}.")),
            None => {}
        }
        recording.engines.extend(window_gate);
        let (registry, signals) = (&recording.collector.registry, &mut recording.signals);
        let setup =
            Setup { jvm, jni, java_threads, registry, signals, sampling, own_walker, event, interval: 0 };
        recording.engines.push(engine::start_tracer(setup, spans)?);
        recording.engines.extend(engine::start_placement(sampling, &recording.collector.registry));
        Ok(recording)
    }

    /// Whether samples are being taken.
    pub fn is_running(&self) -> bool {
        self.sampler.is_some()
    }

    /// How long the rings can wait.
    pub fn tick_length(&self) -> Duration {
        self.watcher.iter().map(Watcher::tick_length).fold(self.drain_interval.pause(), Duration::min)
    }

    /// How many events it has.
    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Collects the samples taken since the last call. It stops the recording if the agent has failed, or sampling has
    /// become unsafe.
    pub fn tick(&mut self) {
        if !self.is_running() {
            return;
        }
        self.collector.tables.grow_ahead();
        let is_sound = failure::check().map_err(String::from).and_then(|()| dispositions::guard_faults());
        if let Err(reason) = is_sound.and_then(|_| self.signals.check()) {
            self.notes.push(format!("The recording stopped early: {reason}."));
            self.failure = Some(format!("the recording stopped early: {reason}"));
            return self.stop();
        }
        // What follows may wait for a safepoint, which is told from its neighbours by a reading on either side.
        self.activity.iter_mut().for_each(Activity::read_stalls);
        let drained = self.collect();
        for engine in &mut self.engines {
            if let Some((successor, note)) = engine.successor(&mut self.collector) {
                *engine = successor;
                self.notes.push(note);
            }
        }
        self.collector.program.catch_up(&self.collector.tables, false);
        let threads_changed = self.collector.registry.tick();
        self.recompiler.iter_mut().for_each(Recompiler::tick);
        self.has_requests |=
            self.framework_search.take_if(|search| search.tick(self.collector.jni)).is_some();
        self.instrumenter.tick();
        self.activity.iter_mut().for_each(|activity| activity.tick(&mut self.collector, &mut self.notes));
        self.watch();
        let can_wait = self.engines.iter().all(|engine| engine.can_wait())
            && self.activity.as_ref().is_none_or(Activity::can_wait)
            && !self.recompiler.as_ref().is_some_and(Recompiler::is_busy);
        self.drain_interval.adapt(drained.words, drained.libraries_changed || threads_changed || !can_wait);
    }

    fn collect(&mut self) -> Drained {
        let (Some(sampler), engines) = (&self.sampler, &mut self.engines) else { return Drained::default() };
        let end =
            self.window.closed.map_or(Nanos(u64::MAX), |(length, _)| Nanos(self.window.offset + length.0));
        let first = self.collector.tables.samples().len();
        engines.iter_mut().for_each(|engine| engine.before_drain());
        let drained = self.collector.drain(sampler.rings(), |collector, captured| {
            let (Captured { header, sample, inexact }, index) =
                (&captured, usize::from(captured.header.event.0));
            if let Some(engine) = engines.get_mut(index)
                && sample.time <= end
            {
                if let Some(recompiler) = &mut self.recompiler
                    && self.events.get(index).is_some_and(interrupts_code)
                    && !header.system_call.was_asleep()
                {
                    recompiler.count(header, sample.stack, *inexact, &collector.tables);
                }
                engine.take(captured, collector);
            }
        });
        engines.iter_mut().for_each(|engine| engine.tick(&mut self.collector));
        engines.iter_mut().for_each(|engine| engine.review(first, false, &mut self.collector));
        for (index, total) in self.collector.dropped.iter_mut().enumerate() {
            *total += sampler.rings().take_dropped(EventIndex(index as u8));
        }
        drained
    }

    /// Lends it with the markers and readings in its tables that a flush holds back when room is scarce.
    pub fn with_held_markers<T>(&mut self, work: impl FnOnce(&Recording) -> T) -> T {
        let end = self.collector.tables.timeline_end();
        self.activity.iter().for_each(|activity| activity.copy_held(&mut self.collector));
        let result = work(self);
        self.collector.tables.truncate_timeline(end);
        result
    }

    /// Completes the markers and readings of a window that has been closed.
    fn end_activity_window(&mut self) {
        if let (Some(activity), Some((length, _))) = (&mut self.activity, self.window.closed) {
            activity
                .end_window(self.collector.window_start + self.window.offset + length.0, &mut self.collector);
        }
    }

    /// Ends sampling and collects the last samples. It may be repeated, and a step that panics does not stop the rest.
    pub fn stop(&mut self) {
        if !self.is_running() {
            return;
        }
        if self.failure.is_none() {
            failure::catch(|| self.read_resident_size(true));
        }
        failure::catch(|| self.activity.iter_mut().for_each(|activity| activity.flush(&mut self.collector)));
        self.window.closed = failure::catch(|| self.window_figures());
        failure::catch(|| self.recompiler.iter_mut().for_each(Recompiler::close));
        self.collector.registry.dismiss_listeners();
        // Until its timer is gone, a thread needs the handler to keep that timer's period sane.
        self.engines.iter_mut().for_each(|engine| _ = failure::catch(|| engine.stop()));
        self.sampler.iter_mut().for_each(ActiveSampler::withdraw);
        failure::catch(|| self.end_activity_window());
        failure::catch(|| self.jfr_sync.iter_mut().for_each(JfrSync::stop));
        failure::catch(|| self.flush());
        failure::catch(|| self.watch());
        failure::catch(|| self.collector.program.catch_up(&self.collector.tables, true));
        failure::catch(|| self.collector.close());
        failure::catch(|| self.walker.close());
        failure::catch(|| self.instrumenter.stop());
        self.activity = None;
        self.sampler = None;
    }

    /// Goes on with empty tables.
    pub fn reset_tables(&mut self) {
        let (old, new) = (self.collector.reset_tables(), &mut self.collector.tables);
        // Thousands of live objects may have one stack.
        let mut carried = FxHashMap::default();
        let carry = &mut |stack| *carried.entry(stack).or_insert_with(|| new.import(&old, stack));
        self.engines.iter_mut().for_each(|engine| engine.carry_over(carry));
        new.end_carrying();
    }

    /// Hands over the complete window, which has been flushed, and begins the next at the instant that it ended.
    pub fn next_window(&mut self, complete: impl FnOnce(&Recording)) {
        let (length, cpu_at_end) = self.window_figures();
        self.window.closed = Some((length, cpu_at_end));
        let offset = if self.watcher.is_some() {
            self.activity.iter_mut().for_each(|activity| activity.end_slice(&mut self.collector));
            complete(self);
            // The next slice has them again, and they must not count twice.
            self.collector.tables.retract_snapshots();
            self.window.offset + length.0
        } else {
            self.end_activity_window();
            complete(self);
            self.collector.window_start += length.0;
            0
        };
        let (expected, by_calendar) =
            (self.window.start.0 + length.0, calendar_time_at(self.collector.window_start + offset));
        let start =
            if expected.abs_diff(by_calendar.0) < CALENDAR_WAS_SET { Nanos(expected) } else { by_calendar };
        self.window = Window { start, offset, cpu_at_start: cpu_at_end, closed: None, notes: Vec::new() };
        self.collector.dropped.fill(0);
        self.jfr_sync.iter_mut().for_each(JfrSync::next_window);
        self.recompiler.iter_mut().for_each(Recompiler::window_ended);
        self.engines.iter_mut().for_each(|engine| engine.window_ended());
        self.collector.tables.forget_losses();
        self.reset_tables();
    }

    fn window_figures(&self) -> (Nanos, CpuTimes) {
        self.window.closed.unwrap_or_else(|| {
            (Nanos(clock::now() - self.collector.window_start - self.window.offset), CpuTimes::now())
        })
    }

    /// Adds a sentence to the coverage of every event.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// The same, for the current window only.
    pub fn note_on_window(&mut self, note: String) {
        self.window.notes.push(note);
    }

    /// What the JVM's own Flight Recorder has recorded of the window, up to the last flush.
    pub fn jvm_chunks(&self) -> JvmChunks {
        self.jfr_sync.as_ref().map(JfrSync::chunks).unwrap_or_default()
    }

    /// For each method pattern that has matched nothing so far, a clause that says so.
    pub fn unmatched(&self) -> Vec<String> {
        self.instrumenter.unmatched()
    }

    /// The current window so far.
    pub fn header(&self) -> Header {
        let ((duration, cpu), at_start) = (self.window_figures(), self.window.cpu_at_start);
        let agent_cpu = Nanos(cpu.agent.saturating_sub(at_start.agent));
        let used_cpu = Nanos(cpu.process.saturating_sub(at_start.process + agent_cpu.0));
        let (mut events, instrumented) =
            (self.events.clone(), hooks::notes(&self.instrumenter, self.has_requests));
        let (tables, recompiled) = (&self.collector.tables, self.recompiler.as_ref().map(Recompiler::notes));
        for ((event, engine), &dropped) in events.iter_mut().zip(&self.engines).zip(&self.collector.dropped) {
            let recompiled = recompiled.as_ref().filter(|_| interrupts_code(event));
            let coverage = &mut event.coverage;
            self.walker.describe(coverage);
            coverage.dropped = dropped;
            coverage.used_cpu = (event.kind == EventKind::Cpu).then_some(used_cpu);
            coverage.agent_cpu = Some(agent_cpu);
            engine.describe(coverage);
            self.engines
                .iter()
                .skip(self.events.len())
                .for_each(|other| other.describe_other(event.kind, coverage));
            coverage.notes.extend(
                self.notes.iter().chain(&self.window.notes).chain(recompiled.into_iter().flatten()).cloned(),
            );
            coverage.notes.extend(instrumented.iter().cloned());
            if tables.has_overflowed {
                coverage
                    .notes
                    .push("The agent reached its memory limit; raise --memlimit, or use --loop.".into());
            }
            if tables.resolution > Nanos(0) {
                coverage.resolution = Some(tables.resolution);
                let resolution = Duration::from(tables.resolution);
                coverage.notes.push(format!(
                    "To stay within --memlimit, samples were added up over spans of {resolution:?}."
                ));
            }
        }
        if let (Some(first), dropped @ 1..) = (events.first_mut(), tables.timeline_dropped) {
            first.coverage.notes.push(format!("{dropped} markers found no room, and were dropped."));
        }
        if let (Some(first), Some(sync)) = (events.first_mut(), &self.jfr_sync) {
            first.coverage.notes.extend(sync.notes.iter().cloned());
        }
        Header {
            origin: Origin { start: self.window.start, duration, ..self.collector.program.origin.clone() },
            events,
            unmatched: self.unmatched(),
            offset: Nanos(self.window.offset),
            firings: self.watcher.as_ref().map(Watcher::firings).unwrap_or_default(),
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
