//! The event `safepoint`: what a conventional sampler sees, by JVMTI's stack traces of runnable threads.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use jprof_profile::model::{Coverage, Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Pauses, Unit};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::system_call::SystemCall;

use super::trace_queue::{Trace, TraceQueue};
use super::worker::Worker;
use super::{Engine, Setup, state};
use crate::collector::Collector;
use crate::sync::lock;

/// The most pauses that wait for the control thread.
const MAX_WAITING_PAUSES: usize = 4096;

/// One time that the sampler stopped the application.
struct Pause {
    /// By `clock::now()`.
    start: u64,
    length: Nanos,
    threads: u64,
}

/// The pauses, as the sampling thread leaves them for the control thread.
#[derive(Default)]
struct PauseLog {
    /// Those of the current window.
    totals: Pauses,
    waiting: Vec<Pause>,
    dropped: u64,
}

impl PauseLog {
    fn add(&mut self, pause: Pause) {
        let Pauses { count, total, longest } = self.totals;
        self.totals = Pauses {
            count: count + 1,
            total: total.saturating_add(pause.length),
            longest: longest.max(pause.length),
        };
        if self.waiting.len() < MAX_WAITING_PAUSES {
            self.waiting.push(pause);
        } else {
            self.dropped += 1;
        }
    }
}

fn pause_schema() -> MarkerSchema {
    MarkerSchema {
        name: "sampler pause".into(),
        description: "jprof stopped the application at a safepoint, to take its threads' stacks.".into(),
        fields: vec![MarkerField { name: "threads".into(), unit: Some(Unit::Count) }],
    }
}

/// The engine.
pub struct Safepoint {
    event: EventIndex,
    worker: Option<Worker>,
    failure: Option<String>,
    traces: TraceQueue,
    pauses: Arc<Mutex<PauseLog>>,
    schema: MarkerSchema,
}

impl Safepoint {
    /// Starts the sampling thread.
    pub fn start(setup: Setup) -> Result<Safepoint, String> {
        let Setup { jvm, jni, java_threads, event, interval, .. } = setup;
        let depth = setup.sampling.depth + 1;
        let (traces, pauses) = (TraceQueue::new(), Arc::new(Mutex::new(PauseLog::default())));
        let (sent, counted) = (traces.clone(), pauses.clone());
        let worker = Worker::start(interval, |mut ticks| {
            jvm.spawn(jni, c"jprof-safepoint", move |jni| {
                while let Some(weight) = ticks.next() {
                    let (time, began, mut pause, mut threads) = (clock::now(), Instant::now(), None, 0);
                    jvm.jvmti.all_stack_traces(jni, depth, |stack| {
                        pause.get_or_insert_with(|| began.elapsed());
                        threads += 1;
                        if stack.status.is_runnable() {
                            let thread = java_threads.describe(jvm, jni, stack.thread);
                            sent.send(Trace {
                                thread,
                                status: stack.status,
                                time,
                                weight,
                                frames: stack.frames(),
                                context: crate::spans::context_of(&java_threads, jni, stack.thread),
                            });
                        }
                    });
                    let pause = pause.unwrap_or_else(|| began.elapsed());
                    lock(&counted).add(Pause { start: time, length: pause.into(), threads });
                    // However long a pause is, the application gets at least as long to itself.
                    if pause.as_nanos() * 2 > interval.into() && !ticks.rest(pause) {
                        break;
                    }
                }
            })
        })?;
        Ok(Safepoint { event, worker: Some(worker), failure: None, traces, pauses, schema: pause_schema() })
    }

    fn add_markers(&self, collector: &mut Collector) {
        let log = &mut *lock(&self.pauses);
        collector.tables.timeline_dropped += std::mem::take(&mut log.dropped);
        for Pause { start, length, threads } in log.waiting.drain(..) {
            let (start, values) = (collector.time_in_window(start), vec![MarkerValue::Number(threads)]);
            let marker =
                Marker { name: "safepoint".into(), start, duration: length, values, ..Marker::default() };
            collector.tables.add_marker(&self.schema, marker);
        }
    }
}

impl Engine for Safepoint {
    fn tick(&mut self, collector: &mut Collector) {
        let failure = self.worker.as_mut().and_then(|worker| worker.take_failure("samples"));
        self.failure = failure.or(self.failure.take());
        self.traces.collect(self.event, collector, |collector, sample, trace| {
            // Java calls a thread runnable while it is blocked in native I/O.
            if trace.status.is_in_native() {
                sample.state =
                    state::classify(&collector.tables.java_frames(sample.stack), SystemCall::Returned);
            }
        });
        self.add_markers(collector);
    }

    fn window_ended(&mut self) {
        lock(&self.pauses).totals = Pauses::default();
    }

    fn describe(&self, coverage: &mut Coverage) {
        (coverage.engine, coverage.walker) = ("jvmti".into(), "jvmti".into());
        coverage.inexact_known = false;
        coverage.notes.extend(self.failure.clone());
        coverage.pauses = Some(lock(&self.pauses).totals);
        coverage
            .notes
            .push("This sampler sees threads only at safepoints, so it is biased; -e cpu is not.".into());
    }

    fn stop(&mut self) {
        self.worker = None;
    }
}
