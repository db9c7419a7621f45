//! Turns the records in the rings into samples in tables, on the control thread.

mod application;
mod batches;
mod details;
mod frames;
mod names;
mod outliers;
mod processors;
mod tables;
#[cfg(test)]
mod tests;
mod threads;

use std::sync::{Arc, Mutex};

use jprof_profile::model::{
    EventId, FrameId, FrameKind, Function, Nanos, Origin, Sample, SpanId, StackId, Thread, ThreadId,
};
use jprof_profile::wire::{FrameRecord, Place};
use jprof_sampler::callback_detail::PackedDetail;
use jprof_sampler::hook::HookedCall;
use jprof_sampler::record::Reader;
use jprof_sampler::ring::Rings;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_walk::Compilation;

pub use batches::{Renumbering, SendCursor};
pub use details::class_frame;
pub use outliers::{Outlier, Outliers};
pub use processors::PROCESSOR_LABEL;
pub use tables::Tables;

use self::application::ApplicationFinder;
use self::details::KnownDetails;
use self::frames::FrameDecoder;
use self::processors::Processors;
use self::threads::ThreadEntries;
use crate::gates::Windows;
use crate::jvm::methods::MethodId;
use crate::jvm::{Jni, Jvm};
use crate::sync::lock;
use crate::thread_registry::ThreadRegistry;

/// A thread's stack mostly begins as its last one did. The last of this many threads are remembered.
const REMEMBERED_STACKS: usize = 32;

/// A sample from the rings, before its engine has seen it.
pub struct Captured {
    /// What the handler or callback said.
    pub header: SampleHeader,
    /// The sample that it makes as it stands.
    pub sample: Sample,
    /// The code of its top Java frame, if that lacks exact debug information.
    pub inexact: Option<Compilation>,
}

/// What one pass over the rings met.
#[derive(Default)]
pub struct Drained {
    /// The words that the rings held.
    pub words: usize,
    /// Whether a library has been loaded or unloaded since the pass before.
    pub libraries_changed: bool,
}

/// The tables of the current window, and all that fills them.
pub struct Collector {
    /// The control thread's environment.
    pub jni: Jni,
    /// The threads.
    pub registry: ThreadRegistry,
    /// What has been collected.
    pub tables: Tables,
    /// `clock::now()` at the start of the window, from which times count. With `--last`, that of the recording.
    pub window_start: u64,
    /// For each event, the samples of this window that were lost.
    pub dropped: Vec<u64>,
    /// The program, and which code is the user's.
    pub program: ApplicationFinder,
    /// The spans and pauses that `--when` waits for.
    pub outliers: Outliers,
    /// The times that `--begin` and `--end` keep.
    pub windows: Option<Arc<Mutex<Windows>>>,
    decoder: FrameDecoder,
    threads: ThreadEntries,
    details: KnownDetails,
    processors: Processors,
    depth: usize,
    /// Each frame of a recent stack, root first, with the stack up to it.
    recent: [Vec<(FrameId, StackId)>; REMEMBERED_STACKS],
    words: Vec<u64>,
    leaf_first: Vec<FrameId>,
}

impl Collector {
    /// A collector with nothing in it.
    pub fn new(
        jvm: &'static Jvm,
        jni: Jni,
        registry: ThreadRegistry,
        origin: Origin,
        sampling: &jprof_profile::options::Sampling,
    ) -> Collector {
        Collector {
            jni,
            registry,
            tables: Tables::new(sampling.memory_limit as usize),
            window_start: jprof_sampler::clock::now(),
            dropped: vec![0; sampling.events.len()],
            program: ApplicationFinder::new(jvm, jni, origin),
            outliers: Outliers::new(sampling.rolling.as_ref()),
            windows: Windows::of(sampling).map(|windows| Arc::new(Mutex::new(windows))),
            decoder: FrameDecoder::new(jvm, jni, sampling.walker),
            threads: ThreadEntries::new(jvm, jni),
            details: KnownDetails::default(),
            processors: Processors::new(sampling),
            depth: sampling.depth,
            recent: Default::default(),
            words: Vec::new(),
            leaf_first: Vec::new(),
        }
    }

    /// Passes every record in the rings to `take`.
    pub fn drain(&mut self, rings: &Rings, mut take: impl FnMut(&mut Collector, Captured)) -> Drained {
        let libraries_changed = self.decoder.catch_up_with_libraries();
        self.threads.names.begin_drain();
        let (mut words, mut total) = (std::mem::take(&mut self.words), 0);
        for (index, ring) in rings.in_use().iter().enumerate() {
            words.clear();
            ring.consume(&mut words);
            total += words.len();
            if !words.is_empty() {
                self.threads.names.catch_up();
            }
            let mut records = Reader(&words);
            while let Some(record) = records.counted() {
                if let Some(captured) = self.read(index, Reader(record)) {
                    take(self, captured);
                }
            }
        }
        self.words = words;
        Drained { words: total, libraries_changed }
    }

    fn read(&mut self, ring: usize, mut record: Reader) -> Option<Captured> {
        let header = SampleHeader::read(&mut record)?;
        let detail = if header.has_detail { Some(PackedDetail::read(&mut record)?) } else { None };
        self.leaf_first.clear();
        let mut call_size = 0;
        if header.is_hooked {
            let (size, function) = HookedCall::read(&mut record)?;
            let function = String::from_iter(function.map(char::from));
            self.leaf_first.push(self.tables.named_frame(&function, FrameKind::Native));
            call_size = size;
        }
        for (index, &address) in record.counted()?.iter().enumerate() {
            let address = address - u64::from(index > 0);
            let frame = FrameRecord { place: Place::Kernel.into(), address, ..FrameRecord::default() };
            self.leaf_first.push(self.tables.frame(frame));
        }
        let inexact = self.decoder.decode(ring, record, &mut self.tables, &mut self.leaf_first);
        let stack = self.intern_stack(header.tid.0 as usize);
        let (thread, stack, size) = match detail {
            None => (self.thread(&header), stack, call_size),
            Some(PackedDetail { thread, class, size }) => {
                let thread = self.details.thread(thread, header.tid, &mut self.threads, &mut self.tables);
                let class = self.details.class(class, &mut self.tables);
                (thread, self.tables.push(stack, class), size)
            }
        };
        let sample = Sample {
            thread,
            stack,
            size,
            span: SpanId(header.context.0),
            inexact: inexact.is_some_and(|inexact| inexact.may_be_inlined),
            ..self.sample(header.event, header.time, header.weight)
        };
        let sample = self.processors.admit(&header, sample, &mut self.tables)?;
        Some(Captured { header, sample, inexact: inexact.map(|inexact| inexact.code) })
    }

    /// Interns `self.leaf_first`, cut to the depth limit.
    fn intern_stack(&mut self, thread: usize) -> StackId {
        if self.leaf_first.len() > self.depth {
            self.leaf_first.truncate(self.depth);
            self.leaf_first.push(self.tables.named_frame(Function::TRUNCATED, FrameKind::Pseudo));
        }
        let recent = &mut self.recent[thread % REMEMBERED_STACKS];
        let shared = self
            .leaf_first
            .iter()
            .rev()
            .zip(&*recent)
            .take_while(|(frame, (known, _))| *frame == known)
            .count();
        recent.truncate(shared);
        let mut stack = recent.last().map_or(StackId::EMPTY, |&(_, stack)| stack);
        for &frame in self.leaf_first.iter().rev().skip(shared) {
            let Some(deeper) = self.tables.try_push(stack, frame) else {
                return self.tables.overflow(self.leaf_first[0]);
            };
            stack = deeper;
            recent.push((frame, stack));
        }
        stack
    }

    /// A single observation at a time by `clock::now()`, which still lacks its thread and stack.
    pub fn sample(&self, event: EventIndex, time: u64, weight: u64) -> Sample {
        let time = self.time_in_window(time);
        Sample { event: EventId(event.0.into()), time, weight, count: 1, ..Sample::default() }
    }

    /// A time by `clock::now()`, since the start of the window.
    pub fn time_in_window(&self, time: u64) -> Nanos {
        Nanos(time.saturating_sub(self.window_start))
    }

    /// Whether `--begin` and `--end` keep what happened at a time by `clock::now()`, before this drain.
    ///
    /// The samples that an engine adds are sifted for it. It must sift a snapshot, and whatever it adds up.
    pub fn keeps(&self, time: u64) -> bool {
        self.windows.as_ref().is_none_or(|windows| lock(windows).keeps(time))
    }

    /// The thread that a sample is from.
    pub fn thread(&mut self, header: &SampleHeader) -> ThreadId {
        self.threads.of_header(header, &self.registry, &mut self.tables)
    }

    /// A thread that is known by its `Thread` object.
    pub fn java_thread(&mut self, thread: Thread) -> ThreadId {
        self.threads.of_java(thread, &mut self.tables)
    }

    /// The stack of the frames that JVMTI gave, leaf first.
    pub fn java_stack(&mut self, frames: &[(MethodId, u32)]) -> StackId {
        self.leaf_first.clear();
        self.leaf_first
            .extend(frames.iter().map(|&(method, bci)| self.decoder.by_id(method, bci, &mut self.tables)));
        self.intern_stack(0)
    }

    /// Counts samples that were taken but lost.
    pub fn count_dropped(&mut self, event: EventIndex, count: u64) {
        self.dropped[usize::from(event.0)] += count;
    }

    /// Stops following threads.
    pub fn close(&mut self) {
        self.registry.close();
        self.threads.names.close();
    }

    /// Goes on with empty tables, and gives the old ones.
    pub fn reset_tables(&mut self) -> Tables {
        self.decoder.forget_ids();
        self.threads.forget_ids();
        self.program.forget_ids(&self.tables);
        self.details = KnownDetails::default();
        self.recent = Default::default();
        let empty = self.tables.emptied();
        std::mem::replace(&mut self.tables, empty)
    }
}
