//! Stacks that JVMTI gave to an engine's own thread, on their way to the collector.

use std::sync::{Arc, Mutex};

use jprof_profile::model::{Sample, SpanId, Thread};
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::spans::ContextId;

use crate::collector::Collector;
use crate::jvm::threads::{Frames, ThreadStatus};
use crate::sync::lock;

/// The most that waits for the control thread.
const MAX_BYTES: usize = 8 << 20;

/// One thread's stack.
pub struct Trace {
    /// The thread.
    pub thread: Thread,
    /// Its state.
    pub status: ThreadStatus,
    /// `clock::now()`.
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub weight: u64,
    /// Its Java frames.
    pub frames: Frames,
    /// Its spans and labels.
    pub context: ContextId,
}

#[derive(Default)]
struct Waiting {
    traces: Vec<Trace>,
    bytes: usize,
    dropped: u64,
}

/// A bounded queue of traces.
#[derive(Clone)]
pub struct TraceQueue(Arc<Mutex<Waiting>>);

impl TraceQueue {
    /// An empty queue.
    pub fn new() -> TraceQueue {
        TraceQueue(Arc::default())
    }

    /// Adds a trace, or counts it as dropped.
    pub fn send(&self, trace: Trace) {
        let bytes = 2 * size_of::<Trace>() + size_of_val(trace.frames.as_slice()) + trace.thread.name.len();
        let mut waiting = lock(&self.0);
        if waiting.bytes + bytes <= MAX_BYTES {
            waiting.bytes += bytes;
            waiting.traces.push(trace);
        } else {
            waiting.dropped += 1;
        }
    }

    /// Makes a sample of each waiting trace, and adds it after `finish` has seen it.
    pub fn collect(
        &self,
        event: EventIndex,
        collector: &mut Collector,
        mut finish: impl FnMut(&mut Collector, &mut Sample, &Trace),
    ) {
        let Waiting { traces, dropped, .. } = std::mem::take(&mut *lock(&self.0));
        collector.count_dropped(event, dropped);
        for trace in traces {
            let (thread, stack) =
                (collector.java_thread(trace.thread.clone()), collector.java_stack(&trace.frames));
            let span = SpanId(trace.context.0);
            let mut sample =
                Sample { thread, stack, span, ..collector.sample(event, trace.time, trace.weight) };
            finish(collector, &mut sample, &trace);
            collector.tables.add(sample);
        }
    }
}
