//! An allocation or a wait, with its stack and its class, on its way to the collector.

use jprof_profile::model::{Coverage, Sample, SpanId, StackId, Thread};
use jprof_sampler::clock::Tid;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::spans::ContextId;

use super::Setup;
use crate::collector::{Collector, class_frame};
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::threads::Frames;
use crate::jvm::{Jni, Jvm, Object, ThreadObject};
use crate::spans;

/// A pending sample's Java frames.
#[derive(Clone)]
pub enum Callers {
    /// As JVMTI gave them.
    ById(Frames),
    /// In the collector's tables.
    Known(StackId),
}

/// What a sample is made from.
#[derive(Clone)]
pub struct PendingSample {
    /// The thread.
    pub thread: Thread,
    /// Its stack.
    pub callers: Callers,
    /// The class of the object or of the lock, as JVMTI names it; empty if it is unknown.
    pub class: String,
    /// When the object was allocated or the wait began, by `clock::now()`.
    pub time: u64,
    /// What it stands for.
    pub weight: u64,
    /// The object's own bytes, or the wait's own nanoseconds.
    pub size: u64,
    /// The thread's spans and labels.
    pub context: ContextId,
}

impl PendingSample {
    /// A thread and its stack, and nothing else yet.
    pub fn of(thread: Thread, callers: Callers) -> PendingSample {
        PendingSample {
            thread,
            callers,
            class: String::new(),
            time: 0,
            weight: 0,
            size: 0,
            context: ContextId::NONE,
        }
    }

    /// The sample, with the class as its leaf.
    pub fn into_sample(self, event: EventIndex, collector: &mut Collector) -> Sample {
        let thread = collector.java_thread(self.thread);
        let callers = match self.callers {
            Callers::ById(frames) => collector.java_stack(&frames),
            Callers::Known(stack) => stack,
        };
        let leaf = class_frame(&self.class, &mut collector.tables);
        let stack = collector.tables.push(callers, leaf);
        Sample {
            thread,
            stack,
            size: self.size,
            span: SpanId(self.context.0),
            ..collector.sample(event, self.time, self.weight)
        }
    }
}

/// Amends what the recording's walker has said, for an event that is sampled in callbacks.
pub fn describe(coverage: &mut Coverage, own_walker: bool) {
    coverage.engine = "jvmti".into();
    if !own_walker {
        coverage.walker = "jvmti".into();
    }
    (coverage.inexact_known, coverage.kernel_frames) = (false, None);
}

/// Takes threads' names and stacks. In a callback the thread is at a known bytecode, so its stack is exact.
#[derive(Clone, Copy)]
pub struct ThreadInspector {
    /// The JVM.
    pub jvm: &'static Jvm,
    /// The way to a thread's id and `JavaThread`.
    pub java_threads: JavaThreads,
}

impl ThreadInspector {
    /// The inspector for a recording.
    pub fn new(setup: &Setup) -> ThreadInspector {
        ThreadInspector { jvm: setup.jvm, java_threads: setup.java_threads }
    }

    /// The name of an object's class.
    pub fn class_of(&self, jni: Jni, object: &Object) -> String {
        self.jvm.jvmti.class_name_of(jni, object).unwrap_or_default()
    }

    /// A thread with up to `depth` of its frames, and nothing else yet.
    ///
    /// `tid` is the caller's if the thread is the caller, and 0 for another virtual thread or if unknown.
    pub fn inspect(&self, jni: Jni, thread: &ThreadObject, tid: Tid, depth: usize) -> PendingSample {
        let is_virtual = self.jvm.is_virtual(jni, thread);
        let os_id = if is_virtual { 0 } else { tid.0 };
        let frames = match is_virtual && tid == Tid(0) {
            true => self.jvm.unmounted_stack_trace(thread, depth),
            false => self.jvm.jvmti.stack_trace(thread, depth),
        };
        let context = spans::context_of(&self.java_threads, jni, thread);
        let thread = Thread { os_id, is_virtual, ..self.java_threads.describe(self.jvm, jni, thread) };
        PendingSample { context, ..PendingSample::of(thread, Callers::ById(frames.unwrap_or_default())) }
    }
}
