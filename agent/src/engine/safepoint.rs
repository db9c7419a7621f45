//! The event `safepoint`: what a conventional sampler sees, by JVMTI's stack traces of runnable threads.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use jprof_profile::model::{Coverage, Nanos, Pauses};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::system_call::SystemCall;

use super::trace_queue::{Trace, TraceQueue};
use super::worker::Worker;
use super::{Engine, Setup, state};
use crate::collector::Collector;
use crate::sync::lock;

/// The engine.
pub struct Safepoint {
    event: EventIndex,
    worker: Option<Worker>,
    failure: Option<String>,
    traces: TraceQueue,
    pauses: Arc<Mutex<Pauses>>,
}

impl Safepoint {
    /// Starts the sampling thread.
    pub fn start(setup: Setup) -> Result<Safepoint, String> {
        let Setup { jvm, jni, java_threads, event, interval, .. } = setup;
        let depth = setup.sampling.depth + 1;
        let (traces, pauses) = (TraceQueue::new(), Arc::new(Mutex::new(Pauses::default())));
        let (sent, counted) = (traces.clone(), pauses.clone());
        let worker = Worker::start(interval, |mut ticks| {
            jvm.spawn(jni, c"jprof-safepoint", move |jni| {
                while let Some(weight) = ticks.next() {
                    let (began, time, mut pause) = (Instant::now(), clock::now(), None);
                    jvm.jvmti.all_stack_traces(jni, depth, |stack| {
                        pause.get_or_insert_with(|| began.elapsed());
                        if stack.status.is_runnable() {
                            let thread = java_threads.describe(jvm, jni, stack.thread);
                            sent.send(Trace {
                                thread,
                                status: stack.status,
                                time,
                                weight,
                                frames: stack.frames(),
                            });
                        }
                    });
                    let pause = pause.unwrap_or_else(|| began.elapsed());
                    count(&mut lock(&counted), pause.into());
                    // However long a pause is, the application gets at least as long to itself.
                    if pause.as_nanos() * 2 > interval.into() && !ticks.rest(pause) {
                        break;
                    }
                }
            })
        })?;
        Ok(Safepoint { event, worker: Some(worker), failure: None, traces, pauses })
    }
}

fn count(pauses: &mut Pauses, pause: Nanos) {
    *pauses = Pauses {
        count: pauses.count + 1,
        total: Nanos(pauses.total.0 + pause.0),
        longest: pauses.longest.max(pause),
    };
}

impl Engine for Safepoint {
    fn tick(&mut self, collector: &mut Collector) {
        let failure = self.worker.as_mut().and_then(|worker| worker.take_failure("samples"));
        self.failure = failure.or(self.failure.take());
        self.traces.collect(self.event, collector, |collector, sample, status| {
            // Java calls a thread runnable while it is blocked in native I/O.
            if status.is_in_native() {
                sample.state =
                    state::classify(&collector.tables.java_frames(sample.stack), SystemCall::Returned);
            }
        });
    }

    fn window_ended(&mut self) {
        *lock(&self.pauses) = Pauses::default();
    }

    fn describe(&self, coverage: &mut Coverage) {
        (coverage.engine, coverage.walker) = ("jvmti".into(), "jvmti".into());
        coverage.inexact_known = false;
        coverage.notes.extend(self.failure.clone());
        coverage.pauses = Some(*lock(&self.pauses));
        coverage
            .notes
            .push("This sampler sees threads only at safepoints, so it is biased; -e cpu is not.".into());
    }

    fn stop(&mut self) {
        self.worker = None;
    }
}
