//! The frames, stacks, threads and samples that the agent holds, within a limit of memory.
//!
//! Definitions get half of the limit. Past it, a stack that is new becomes `[broken: memory_limit]` and
//! its leaf. Samples get the other half. Past it, equal ones that are close in time are added up.

use jprof_profile::model::{
    EventId, FrameId, FrameKind, Function, FunctionId, Id, Nanos, Sample, StackId, Stacks, Table, Thread,
    ThreadId,
};
use jprof_profile::wire::{FrameRecord, LibraryRecord, Place};

/// What an entry costs beyond its own size, in the tables' indexes and in the caches that lead to it.
const INDEX_BYTES: usize = 24;
const MILLISECOND: u64 = 1_000_000;

/// The samples of an event that reports a state, such as the live objects, and not what has happened.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) event: EventId,
    pub(super) samples: Vec<Sample>,
    /// How often it was set.
    pub(super) version: u64,
}

/// One window's data, or the part of it that has not been sent.
pub struct Tables {
    pub(super) functions: Table<FunctionId, Function>,
    pub(super) libraries: Vec<LibraryRecord>,
    pub(super) frames: Table<FrameId, FrameRecord>,
    pub(super) stacks: Stacks,
    pub(super) threads: Vec<Thread>,
    /// The threads whose entry has changed, in order.
    pub(super) renamed: Vec<ThreadId>,
    pub(super) samples: Vec<Sample>,
    pub(super) snapshot: Snapshot,
    /// How many samples were ever added.
    pub added: u64,
    /// Samples within this span are added up; 0 while each has its own time.
    pub resolution: Nanos,
    bytes: usize,
    limit: usize,
    /// Threads may come without end, so they have a share of their own and cannot crowd stacks out.
    thread_bytes: usize,
    overflow_thread: Option<ThreadId>,
}

impl Tables {
    /// Empty tables that may take this many bytes.
    pub fn new(limit: usize) -> Tables {
        let (functions, libraries, frames, stacks, threads, renamed, samples) = Default::default();
        let (added, resolution, bytes, thread_bytes, overflow_thread) = Default::default();
        Tables {
            functions,
            libraries,
            frames,
            stacks,
            threads,
            renamed,
            samples,
            snapshot: Snapshot::default(),
            added,
            resolution,
            bytes,
            limit,
            thread_bytes,
            overflow_thread,
        }
    }

    /// Empty tables with the same limit, that go on counting.
    pub(super) fn emptied(&self) -> Tables {
        Tables { added: self.added, ..Tables::new(self.limit) }
    }

    /// The bytes that definitions take.
    pub fn bytes(&self) -> usize {
        self.bytes + self.thread_bytes
    }

    /// Whether new threads still get an entry of their own.
    pub fn takes_threads(&self) -> bool {
        self.thread_bytes < self.limit / 8
    }

    /// Whether a thread still gets another entry for a new name.
    pub fn takes_names(&self) -> bool {
        self.thread_bytes < self.limit / 16
    }

    /// Whether no more definitions are taken.
    pub fn is_full(&self) -> bool {
        self.bytes >= self.limit / 2
    }

    fn overflow_function(&mut self) -> FunctionId {
        self.functions.intern(Function::named(&Function::broken_name("memory_limit")))
    }

    fn overflow_frame(&mut self) -> FrameId {
        let owner = self.overflow_function().0;
        self.frames.intern(FrameRecord { owner, kind: FrameKind::Marker.into(), ..FrameRecord::default() })
    }

    /// A function's id.
    pub fn function(&mut self, function: Function) -> FunctionId {
        if let Some(known) = self.functions.find(&function) {
            return known;
        }
        if self.is_full() {
            return self.overflow_function();
        }
        let text =
            function.class.len() + function.name.len() + function.signature.len() + function.file.len();
        self.bytes += 2 * (size_of::<Function>() + text) + INDEX_BYTES;
        self.functions.intern(function)
    }

    /// A library's number.
    pub fn library(&mut self, library: &LibraryRecord) -> u32 {
        let same = |known: &LibraryRecord| known.path == library.path && known.build_id == library.build_id;
        self.libraries.iter().position(same).unwrap_or_else(|| {
            self.bytes += size_of::<LibraryRecord>() + library.path.len() + library.image.len();
            self.libraries.push(library.clone());
            self.libraries.len() - 1
        }) as u32
    }

    /// A frame's id.
    pub fn frame(&mut self, frame: FrameRecord) -> FrameId {
        match self.frames.find(&frame) {
            Some(known) => known,
            None if self.is_full() => self.overflow_frame(),
            None => {
                self.bytes += size_of::<FrameRecord>() + 2 * INDEX_BYTES;
                self.frames.intern(frame)
            }
        }
    }

    /// The frame at a place in a function.
    pub fn function_frame(&mut self, function: FunctionId, kind: FrameKind, line: u32, bci: u32) -> FrameId {
        self.frame(FrameRecord { owner: function.0, kind: kind.into(), line, bci, ..FrameRecord::default() })
    }

    /// The frame that has only a name: a marker, a stub or a class.
    pub fn named_frame(&mut self, name: &str, kind: FrameKind) -> FrameId {
        let function = self.function(Function::named(name));
        self.function_frame(function, kind, 0, 0)
    }

    /// The stack in which `caller` has called `frame`, unless it is new and the tables are full.
    pub(super) fn try_push(&mut self, caller: StackId, frame: FrameId) -> Option<StackId> {
        if self.is_full() {
            return self.stacks.find(caller, frame);
        }
        let (limit, stack) = (self.stacks.id_limit(), self.stacks.push(caller, frame));
        self.bytes += (self.stacks.id_limit() - limit) * (size_of::<u64>() + INDEX_BYTES);
        Some(stack)
    }

    /// The stack that stands for every one with this leaf that found no room.
    pub(super) fn overflow(&mut self, leaf: FrameId) -> StackId {
        let marker = self.overflow_frame();
        self.stacks.intern([marker].into_iter().chain((leaf != marker).then_some(leaf)))
    }

    /// The stack in which `caller` has called `frame`.
    pub fn push(&mut self, caller: StackId, frame: FrameId) -> StackId {
        self.try_push(caller, frame).unwrap_or_else(|| self.overflow(frame))
    }

    /// A stack's Java frames with their kinds, leaf first.
    pub fn each_java_frame(&self, stack: StackId) -> impl Iterator<Item = (&Function, FrameKind)> {
        let frames = self.stacks.leaf_first(stack).map(|frame| &self.frames[frame]);
        let java = frames.filter(|frame| frame.place() == Place::Function && frame.kind().is_java());
        java.map(|frame| (&self.functions[FunctionId(frame.owner)], frame.kind()))
    }

    /// Whether a stack was walked to its root, and kept whole.
    pub fn is_whole(&self, stack: StackId) -> bool {
        self.stacks.leaf_first(stack).last().is_some_and(|root| self.frames[root].kind() != FrameKind::Marker)
    }

    /// A stack's Java methods, leaf first.
    pub fn java_frames(&self, stack: StackId) -> Vec<&Function> {
        self.each_java_frame(stack).map(|(function, _)| function).collect()
    }

    /// Copies a stack from other tables.
    pub fn import(&mut self, from: &Tables, stack: StackId) -> StackId {
        let leaf_first: Vec<FrameId> = from.stacks.leaf_first(stack).collect();
        leaf_first.into_iter().rev().fold(StackId::EMPTY, |caller, frame| {
            let mut frame = from.frames[frame];
            frame.owner = match frame.place() {
                Place::Function => self.function(from.functions[FunctionId(frame.owner)].clone()).0,
                Place::Library => self.library(&from.libraries[frame.owner as usize]),
                Place::Kernel | Place::Generated => 0,
            };
            let frame = self.frame(frame);
            self.push(caller, frame)
        })
    }

    /// The threads, by id.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// Adds a thread, or updates the entry that it has.
    pub(super) fn thread(&mut self, known: Option<ThreadId>, thread: Thread) -> ThreadId {
        match known {
            Some(id) if !self.takes_threads() || self.threads[id.index()] == thread => id,
            Some(id) => {
                self.thread_bytes += size_of::<ThreadId>();
                self.threads[id.index()] = thread;
                self.renamed.push(id);
                id
            }
            None if !self.takes_threads() => *self.overflow_thread.get_or_insert_with(|| {
                self.threads
                    .push(Thread { name: "[threads past the memory limit]".into(), ..Thread::default() });
                ThreadId::from_index(self.threads.len() - 1)
            }),
            None => {
                self.thread_bytes += size_of::<Thread>() + 3 * thread.name.len() + 8 * INDEX_BYTES;
                self.threads.push(thread);
                ThreadId::from_index(self.threads.len() - 1)
            }
        }
    }

    /// Adds a sample.
    pub fn add(&mut self, sample: Sample) {
        self.added += u64::from(sample.count);
        self.samples.push(sample);
    }

    /// Replaces all of an event's samples, even those that a receiver has had.
    pub fn set_snapshot(&mut self, event: EventId, samples: Vec<Sample>) {
        self.added = self.added - self.snapshot.samples.len() as u64 + samples.len() as u64;
        self.snapshot = Snapshot { event, samples, version: self.snapshot.version + 1 };
    }

    /// The samples that are held.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Forgets the samples that are held.
    pub fn clear_samples(&mut self) {
        self.samples.clear();
    }

    /// Whether the samples have outgrown their share.
    pub fn needs_compaction(&self) -> bool {
        self.samples.len() * size_of::<Sample>() > self.limit / 2
    }

    /// Coarsens time, and at last forgets threads, until the samples take half of their share.
    pub fn compact(&mut self) {
        let has_room = |samples: &Vec<Sample>| samples.len() * size_of::<Sample>() <= self.limit / 4;
        let latest = self.samples.iter().map(|sample| sample.time).max().unwrap_or_default();
        self.resolution = self.resolution.max(Nanos(100 * MILLISECOND));
        merge(&mut self.samples, self.resolution);
        while !has_room(&self.samples) && self.resolution <= latest {
            self.resolution.0 *= 4;
            merge(&mut self.samples, self.resolution);
        }
        if !has_room(&self.samples) {
            self.thread_bytes = usize::MAX / 2;
            let thread = self.thread(None, Thread::default());
            self.samples.iter_mut().for_each(|sample| sample.thread = thread);
            merge(&mut self.samples, self.resolution);
        }
        if self.samples.len() * size_of::<Sample>() > self.limit / 3 {
            // There are more distinct stacks than there is room for samples. No more are taken.
            self.limit = self.samples.len() * size_of::<Sample>() * 3;
            self.bytes = self.bytes.max(self.limit / 2);
        }
    }
}

fn merge(samples: &mut Vec<Sample>, resolution: Nanos) {
    let key = |sample: &Sample| {
        (
            sample.time.0 / resolution.0,
            sample.event,
            sample.thread,
            sample.stack,
            sample.state,
            sample.inexact,
        )
    };
    samples.sort_unstable_by_key(key);
    samples.dedup_by(|next, sum| {
        let merges = key(next) == key(sum) && sum.count.checked_add(next.count).is_some();
        if merges {
            (sum.weight, sum.count) = (sum.weight.saturating_add(next.weight), sum.count + next.count);
        }
        merges
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_stays_bounded_and_no_weight_is_lost() {
        let mut tables = Tables::new(1 << 20);
        let thread = tables.thread(None, Thread::default());
        for serial in 0..100_000 {
            let frame = tables.named_frame(&format!("method{serial}"), FrameKind::Java);
            let stack = tables.push(StackId::EMPTY, frame);
            tables.add(Sample {
                thread,
                stack,
                time: Nanos(serial * MILLISECOND),
                weight: 7,
                count: 1,
                ..Sample::default()
            });
            if tables.needs_compaction() {
                tables.compact();
            }
        }
        assert!(tables.functions.len() < 5000 && tables.samples.len() * size_of::<Sample>() <= 1 << 19);
        assert_eq!(tables.samples.iter().map(|sample| sample.weight).sum::<u64>(), 700_000);
        let last = tables.stacks.pop(tables.samples.last().unwrap().stack).unwrap().1;
        assert_eq!(tables.functions[FunctionId(tables.frames[last].owner)].name, "[broken: memory_limit]");
    }
}
