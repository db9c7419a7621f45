//! The event `cpu`: a perf `cpu-clock` event on each thread, or a CPU timer where there can be none.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jprof_profile::model::{Coverage, FrameKind, Sample, StackId};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};

use super::descriptors::{self, Need, Permit};
use super::per_thread::{PerThread, Starter};
use super::perf::{PerfEvent, PerfSource, explain_refusal};
use super::strata::Strata;
use super::timer::CpuTimer;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::roster::Age;
use crate::signal::clock::{self, Tid};
use crate::signal::pacing::Pacing;
use crate::signal::random::Random;
use crate::signal::stamp::Stamp;
use crate::signal::tap::{Driver, FROM_TIMER};
use crate::sync::lock;

const THREAD_START: &str = "[thread start]";
const THREAD_EXIT: &str = "[thread exit]";

enum Clock {
    Perf(PerfEvent),
    Timer(#[expect(dead_code, reason = "it is held for its `Drop`")] CpuTimer),
}

struct Clocks {
    source: PerfSource,
    use_perf: bool,
    lacks_buffers: AtomicBool,
    first_offsets: Mutex<Strata>,
    /// Samples for the time in which a thread takes no signal, each with the name of its one frame.
    unsignalled: Mutex<Vec<(Stamp, &'static str)>>,
}

impl Clocks {
    /// A perf clock, and the thread's CPU time when it began. Opening one takes a good part of a brief thread's life.
    fn perf(&self, tid: Tid, need: Need) -> Option<(Clock, u64)> {
        let permit = self.use_perf.then(|| Permit::take(need))??;
        let (interval, random) = (self.source.interval, Random::seeded(tid.0.into()));
        let offset = lock(&self.first_offsets).next(interval);
        let (pacing, first) = Pacing::with_first_offset(offset, interval, 0, 0, random);
        let mut began = None;
        let event = self.source.start(tid, first, permit, |descriptor| {
            began = tid.cpu_time();
            Driver::PerfClock(descriptor, pacing.delayed(began.unwrap_or(0)))
        })?;
        if self.source.mapped && !event.is_mapped() {
            self.lacks_buffers.store(true, Ordering::Relaxed);
        }
        Some((Clock::Perf(event), began?))
    }

    fn timer(&self, tid: Tid) -> Option<Clock> {
        CpuTimer::start(tid, self.source.signal, self.source.event, self.source.interval).map(Clock::Timer)
    }

    fn add_unsignalled(&self, tid: Tid, intervals: u64, name: &'static str) {
        let (event, weight) = (self.source.event, intervals * self.source.interval);
        let stamp = Stamp { event, tid, time: clock::now(), weight, ..Stamp::default() };
        lock(&self.unsignalled).extend((intervals > 0).then_some((stamp, name)));
    }
}

impl Starter for Clocks {
    type Running = Clock;

    fn start(&self, tid: Tid, age: Age) -> Option<Clock> {
        let (clock, began) = match self.perf(tid, Need::Exists) {
            Some((clock, began)) => (Some(clock), began),
            None => tid.cpu_time().map(|began| (self.timer(tid), began))?,
        };
        if age == Age::New {
            let interval = self.source.interval;
            let intervals = (began + Random::seeded(tid.0.into()).below(interval)) / interval;
            self.add_unsignalled(tid, intervals, THREAD_START);
        }
        clock
    }

    /// The C library blocks every signal before it frees an ending thread's stack.
    fn finish(&self, tid: Tid, clock: Clock) {
        if matches!(&clock, Clock::Perf(event) if event.fired_unheard()) {
            self.add_unsignalled(tid, 1, THREAD_EXIT);
        }
    }
}

/// The engine.
pub struct Cpu {
    threads: Arc<PerThread<Clocks>>,
    /// Why perf events could not be used.
    refusal: Option<String>,
    samples: u64,
    timer_samples: u64,
}

impl Cpu {
    /// Starts sampling, with perf events if they are wanted and permitted.
    pub fn start(setup: Setup, prefer_perf: bool) -> Result<Cpu, String> {
        let kernel_frames = setup.sampling.kernel_frames;
        let mut source = PerfSource {
            perf_type: PERF_TYPE_SOFTWARE,
            config: PERF_COUNT_SW_CPU_CLOCK.into(),
            user_only: false,
            kernel_frames,
            mapped: kernel_frames,
            signal: 0,
            event: setup.event,
            interval: setup.interval,
        };
        source.signal = setup.signals.claim()?;
        // An unprivileged perf event would skip the time spent in the kernel. A timer counts all of it.
        let refusal =
            prefer_perf.then(|| source.probe().err()).flatten().map(|error| explain_refusal(&error));
        let use_perf = prefer_perf && refusal.is_none();
        let threads = Arc::new(PerThread::new(Clocks {
            source,
            use_perf,
            lacks_buffers: AtomicBool::new(false),
            first_offsets: Mutex::new(Strata::new(Random::seeded(0))),
            unsignalled: Mutex::default(),
        }));
        descriptors::recount();
        setup.roster.subscribe(threads.clone());
        Ok(Cpu { threads, refusal, samples: 0, timer_samples: 0 })
    }
}

impl Engine for Cpu {
    fn take(&mut self, captured: Captured, collector: &mut Collector) {
        let (tid, clocks) = (captured.stamp.tid, &self.threads.starter);
        self.samples += 1;
        if captured.stamp.tag == FROM_TIMER {
            self.timer_samples += 1;
            if self.threads.holds(tid, |clock| matches!(clock, Clock::Timer(_)))
                && let Some((better, _)) = clocks.perf(tid, Need::Busy)
            {
                self.threads.replace(tid, Some(better));
            }
        }
        collector.tables.add(captured.sample);
    }

    fn tick(&mut self, collector: &mut Collector) {
        let unsignalled = std::mem::take(&mut *lock(&self.threads.starter.unsignalled));
        for (stamp, name) in unsignalled {
            let frame = collector.tables.named_frame(name, FrameKind::Marker);
            let (thread, stack) = (collector.thread(&stamp), collector.tables.push(StackId::EMPTY, frame));
            let sample = Sample { thread, stack, ..collector.sample(stamp.event, stamp.time, stamp.weight) };
            collector.tables.add(sample);
        }
        if self.threads.starter.use_perf {
            for tid in self.threads.find(descriptors::excess(), |clock| matches!(clock, Clock::Perf(_))) {
                self.threads.replace(tid, self.threads.starter.timer(tid));
            }
        }
    }

    fn can_wait(&self) -> bool {
        descriptors::are_negligible()
    }

    fn describe(&self, coverage: &mut Coverage) {
        let clocks = &self.threads.starter;
        let limits = format!(
            "CPU timers see no kernel frames, and fire only at the scheduler's tick, every {} ms.",
            clock::tick_length().div_ceil(100_000) as f64 / 10.0
        );
        coverage.engine = if clocks.use_perf { "perf" } else { "ctimer" }.into();
        coverage.kernel_frames = Some(clocks.use_perf && clocks.source.kernel_frames);
        if let Some(refusal) = &self.refusal {
            coverage.notes.push(format!("perf events were refused: {refusal}. {limits}"));
        } else if !clocks.use_perf {
            coverage.notes.push(limits);
        } else if self.timer_samples * 100 > self.samples {
            let percent = 100 * self.timer_samples / self.samples;
            coverage.notes.push(format!(
                "{percent}% of the samples are from CPU timers, to leave the application its file descriptors. {limits}"
            ));
        }
        if clocks.lacks_buffers.load(Ordering::Relaxed) {
            coverage
                .notes
                .push("Some threads have no kernel frames; raise the JVM's limit of locked memory.".into());
        }
        if let missed @ 1.. = self.threads.missed() {
            coverage
                .notes
                .push(format!("{missed} threads got no timer and were not sampled; raise `ulimit -i`."));
        }
    }

    fn stop(&mut self) {
        self.threads.stop();
    }
}
