//! Stacks that JVMTI gave to an engine's own thread, on their way to the collector.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_channel::{Receiver, Sender};
use jprof_profile::model::{Sample, Thread};

use crate::collector::Collector;
use crate::jvm::methods::MethodId;
use crate::signal::stamp::EventIndex;

const MOST_WAITING: usize = 4096;

/// One thread's stack.
pub struct Trace {
    /// The thread.
    pub thread: Thread,
    /// JVMTI's state bits.
    pub state: i32,
    /// `clock::now()`.
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub weight: u64,
    /// Each method with its bytecode index, leaf first.
    pub frames: Vec<(MethodId, u32)>,
}

/// Copies JVMTI's frames. A native method has the index -1.
pub fn copy_frames(frames: &[jvmti_bindings::sys::jvmti::jvmtiFrameInfo]) -> Vec<(MethodId, u32)> {
    frames.iter().map(|frame| (MethodId(frame.method as u64), frame.location.max(0) as u32)).collect()
}

/// A bounded queue of traces.
#[derive(Clone)]
pub struct Traces {
    sender: Sender<Trace>,
    receiver: Receiver<Trace>,
    dropped: Arc<AtomicU64>,
}

impl Traces {
    /// An empty queue.
    pub fn new() -> Traces {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Traces { sender, receiver, dropped: Arc::default() }
    }

    /// Adds a trace, or counts it as dropped.
    pub fn send(&self, trace: Trace) {
        if self.sender.len() >= MOST_WAITING || self.sender.send(trace).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Makes a sample of each waiting trace, and adds it after `finish` has seen it with the state bits.
    pub fn collect(
        &self,
        event: EventIndex,
        collector: &mut Collector,
        mut finish: impl FnMut(&mut Collector, &mut Sample, i32),
    ) {
        collector.count_dropped(event, self.dropped.swap(0, Ordering::Relaxed));
        for trace in self.receiver.try_iter().take(self.receiver.len()) {
            let (thread, stack) = (collector.java_thread(trace.thread), collector.java_stack(&trace.frames));
            let mut sample = Sample { thread, stack, ..collector.sample(event, trace.time, trace.weight) };
            finish(collector, &mut sample, trace.state);
            collector.tables.add(sample);
        }
    }
}
