//! The frames, stacks, threads and samples that the agent holds, within a limit of memory.
//!
//! Definitions get half of the limit. Past it, the tables are reset if they have somewhere to go. If not, a stack
//! that is new becomes `[broken: memory_limit]` and its leaf. Samples get the other half. Past it, equal ones that are
//! close in time are added up.

mod compaction;
mod context;
mod growth;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jprof_profile::model::{
    EventId, FrameId, FrameKind, Function, FunctionId, Id, LabelSet, LabelSetId, Nanos, Sample, StackId,
    Stacks, Table, Thread, ThreadId,
};
use jprof_profile::transform::NominalCount;
use jprof_profile::wire::{FrameRecord, LibraryRecord, Place};

use self::context::Context;
use crate::allocator::reserve;
use crate::jvm::methods::{Code, Method};

/// What an entry costs beyond its own size, in the tables' indexes and in the caches that lead to it.
const INDEX_BYTES: usize = 24;
/// What tables that are about to be reset may take beyond their limit: far more than one drain of the rings adds.
const SLACK_BYTES: usize = 4 << 20;
/// Tables that are full as soon as they are reset are reset no more often than this.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// The samples of an event that reports a state, such as the live objects, and not what has happened.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) samples: Vec<Sample>,
    /// How often it was set.
    pub(super) version: u64,
}

/// One window's data, or the part of it that has not been sent.
pub struct Tables {
    pub(super) functions: Table<FunctionId, Function>,
    /// Where the bytecodes of each function are, if it is a method.
    code: Vec<Option<Code>>,
    /// Those of another version, by the bytecode index that it was seen at. A retransformed method may still be running.
    other_code: BTreeMap<(u32, u32), Code>,
    pub(super) libraries: Vec<LibraryRecord>,
    pub(super) frames: Table<FrameId, FrameRecord>,
    pub(super) stacks: Stacks,
    pub(super) threads: Vec<Thread>,
    /// The threads whose entry has changed, in order.
    pub(super) renamed: Vec<ThreadId>,
    pub(super) samples: Vec<Sample>,
    pub(super) snapshots: BTreeMap<EventId, Snapshot>,
    pub(super) context: Context,
    /// How many samples were ever added.
    pub added: u64,
    /// How many more they count as, where one stands for several of its event's intervals.
    pub surplus: u64,
    /// That count, for each event.
    pub nominal: Vec<NominalCount>,
    /// How many of them had a stack that found no room.
    pub overflowed: u64,
    /// Samples within this span are added up; 0 while each has its own time.
    pub resolution: Nanos,
    /// Whether a stack of this window has found no room.
    pub has_overflowed: bool,
    /// How many markers and counter readings of this window have been lost.
    pub timeline_dropped: u64,
    bytes: usize,
    /// The part of `bytes` that came from the tables before.
    carried: usize,
    limit: usize,
    slack: usize,
    made: Instant,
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
            code: Vec::new(),
            other_code: BTreeMap::new(),
            libraries,
            frames,
            stacks,
            threads,
            renamed,
            samples,
            snapshots: BTreeMap::new(),
            context: Context::default(),
            timeline_dropped: 0,
            added,
            surplus: 0,
            nominal: Vec::new(),
            resolution,
            has_overflowed: false,
            overflowed: 0,
            bytes,
            carried: 0,
            limit,
            slack: 0,
            made: Instant::now(),
            thread_bytes,
            overflow_thread,
        }
    }

    /// Empty tables with the same limit, that go on counting.
    pub(super) fn emptied(&self) -> Tables {
        let Tables { added, overflowed, resolution, has_overflowed, timeline_dropped, slack, .. } = *self;
        Tables {
            added,
            surplus: self.surplus,
            nominal: self.nominal.clone(),
            overflowed,
            resolution,
            has_overflowed,
            timeline_dropped,
            slack,
            ..Tables::new(self.limit)
        }
    }

    /// Sets how many bytes they may take, and whether they will be reset when they are full.
    pub fn set_limit(&mut self, limit: usize, can_reset: bool) {
        (self.limit, self.slack) = (limit, if can_reset { SLACK_BYTES } else { 0 });
    }

    /// A window begins, which has lost nothing yet.
    pub fn forget_losses(&mut self) {
        (self.resolution, self.has_overflowed, self.timeline_dropped) = Default::default();
    }

    /// What they hold now was carried over, and would be again.
    pub fn end_carrying(&mut self) {
        self.carried = self.bytes;
    }

    /// Grows the large tables before they must. A refusal of more than the allocator's reserve holds then ends the
    /// recording, where it would leave the control thread waiting.
    pub fn grow_ahead(&mut self) {
        const ENTRIES: usize = 1 << 15;
        let more = |length: usize| if length > ENTRIES { ENTRIES } else { 0 };
        if self.bytes() > ENTRIES * INDEX_BYTES {
            reserve::without_waiting(|| {
                let _ = self.samples.try_reserve(more(self.samples.len())).is_ok()
                    && self.stacks.try_reserve(more(self.stacks.id_limit()))
                    && self.frames.try_reserve(more(self.frames.len()))
                    && self.functions.try_reserve(more(self.functions.len()));
            });
        }
    }

    /// The bytes that they take.
    pub fn bytes(&self) -> usize {
        self.definition_bytes() + self.thread_bytes + self.timed_bytes()
    }

    fn definition_bytes(&self) -> usize {
        self.bytes + self.context.label_bytes
    }

    /// The bytes of the samples, markers and readings, which grow with time however few the stacks are.
    pub fn timed_bytes(&self) -> usize {
        size_of_val(self.samples.as_slice()) + self.context.timeline_bytes
    }

    /// Whether the definitions have outgrown their share, and new tables would have room.
    pub fn needs_reset(&self) -> bool {
        self.definition_bytes() >= (self.limit / 2).max(self.carried + self.limit / 8)
            || self.has_many_labels()
            || self.thread_bytes >= self.limit / 16 + self.slack / 8
            || self.is_full() && self.made.elapsed() > MIN_LIFE
    }

    /// Whether new threads still get an entry of their own.
    pub fn takes_threads(&self) -> bool {
        self.thread_bytes < self.limit / 8 + self.slack / 2
    }

    /// Whether a thread still gets another entry for a new name.
    pub fn takes_names(&self) -> bool {
        self.thread_bytes < self.limit / 16 + self.slack / 4
    }

    fn is_full(&self) -> bool {
        self.definition_bytes() >= self.limit / 2 + self.slack
    }

    fn overflow_function(&mut self) -> FunctionId {
        self.has_overflowed = true;
        self.functions.intern(Function::named(&Function::broken_name("memory_limit")))
    }

    fn overflow_frame(&mut self) -> FrameId {
        let owner = self.overflow_function().0;
        self.frames.intern(FrameRecord { owner, kind: FrameKind::Pseudo.into(), ..FrameRecord::default() })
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
        self.bytes += 2 * (size_of::<Function>() + text) + size_of::<Option<Code>>() + INDEX_BYTES;
        self.functions.intern(function)
    }

    /// A method's id.
    pub fn method(&mut self, method: &Method) -> FunctionId {
        self.function_with_code(method.function.clone(), Some(method.code))
    }

    fn function_with_code(&mut self, function: Function, code: Option<Code>) -> FunctionId {
        let id = self.function(function);
        self.code.resize(self.functions.len(), None);
        self.code[id.index()] = self.code[id.index()].or(code);
        id
    }

    /// A frame of a method has been seen at an index of these bytecodes.
    pub fn place_in_code(&mut self, function: FunctionId, bci: u32, code: Code) {
        if self.code_of(function, bci) != Some(code) && !self.is_full() {
            let is_new = self.other_code.insert((function.0, bci), code).is_none();
            self.bytes += usize::from(is_new) * 2 * size_of::<((u32, u32), Code)>();
        }
    }

    /// Where the bytecodes are that a method's frames at an index run.
    pub fn code_of(&self, function: FunctionId, bci: u32) -> Option<Code> {
        self.other_code.get(&(function.0, bci)).copied().or(*self.code.get(function.index())?)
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

    /// The frame that has only a name: a pseudo-frame, a stub or a class.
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
        let pseudo_frame = self.overflow_frame();
        self.stacks.intern([pseudo_frame].into_iter().chain((leaf != pseudo_frame).then_some(leaf)))
    }

    /// The stack in which `caller` has called `frame`.
    pub fn push(&mut self, caller: StackId, frame: FrameId) -> StackId {
        self.try_push(caller, frame).unwrap_or_else(|| self.overflow(frame))
    }

    /// A stack's frames, leaf first.
    pub fn leaf_first(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        self.stacks.leaf_first(stack)
    }

    fn each_java_record(&self, stack: StackId) -> impl Iterator<Item = &FrameRecord> {
        let frames = self.stacks.leaf_first(stack).map(|frame| &self.frames[frame]);
        frames.filter(|frame| frame.place() == Place::Function && frame.kind().is_java())
    }

    /// A stack's Java frames with their kinds, leaf first.
    pub fn each_java_frame(&self, stack: StackId) -> impl Iterator<Item = (&Function, FrameKind)> {
        self.each_java_record(stack).map(|frame| (&self.functions[FunctionId(frame.owner)], frame.kind()))
    }

    /// The method and the bytecode index of a stack's Java frames, leaf first.
    pub fn each_java_place(&self, stack: StackId) -> impl Iterator<Item = (FunctionId, u32)> {
        self.each_java_record(stack).map(|frame| (FunctionId(frame.owner), frame.bci))
    }

    /// A stack without what its innermost Java frame has called; all of it, if it has none.
    pub fn up_to_last_java_frame(&self, stack: StackId) -> StackId {
        let mut callers = std::iter::successors(Some(stack), |&stack| Some(self.stacks.pop(stack)?.0));
        let is_java =
            |&stack: &StackId| self.stacks.pop(stack).is_some_and(|(_, it)| self.frames[it].kind().is_java());
        callers.find(is_java).unwrap_or(stack)
    }

    /// A stack without the frames of these functions at its leaf.
    pub fn without_leaves(&self, mut stack: StackId, is_left_out: impl Fn(&Function) -> bool) -> StackId {
        while let Some((caller, frame)) = self.stacks.pop(stack)
            && let frame = &self.frames[frame]
            && frame.place() == Place::Function
            && is_left_out(&self.functions[FunctionId(frame.owner)])
        {
            stack = caller;
        }
        stack
    }

    /// Whether a stack was walked to its root, and kept whole.
    pub fn is_whole(&self, stack: StackId) -> bool {
        self.stacks.leaf_first(stack).last().is_some_and(|root| self.frames[root].kind() != FrameKind::Pseudo)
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
                Place::Function => {
                    let code = from.code_of(FunctionId(frame.owner), frame.bci);
                    let function =
                        self.function_with_code(from.functions[FunctionId(frame.owner)].clone(), code);
                    code.inspect(|&code| self.place_in_code(function, frame.bci, code));
                    function.0
                }
                Place::Library => self.library(&from.libraries[frame.owner as usize]),
                Place::Kernel | Place::Generated => 0,
            };
            let frame = self.frame(frame);
            self.push(caller, frame)
        })
    }

    /// Adds a thread, or updates the entry that it has.
    pub fn thread(&mut self, known: Option<ThreadId>, thread: Thread) -> ThreadId {
        match known {
            Some(id) if !self.takes_threads() || self.threads[id.index()] == thread => id,
            Some(id) => {
                self.thread_bytes += size_of::<ThreadId>();
                self.threads[id.index()] = thread;
                self.renamed.push(id);
                id
            }
            None if !self.takes_threads() => self.thread_past_the_limit(),
            None => {
                self.thread_bytes += size_of::<Thread>() + 3 * thread.name.len() + 8 * INDEX_BYTES;
                self.threads.push(thread);
                ThreadId::from_index(self.threads.len() - 1)
            }
        }
    }

    /// A set of labels.
    pub fn labels(&self, id: LabelSetId) -> &LabelSet {
        &self.context.label_sets[id]
    }

    /// A thread's entry.
    pub fn thread_entry(&self, thread: ThreadId) -> &Thread {
        &self.threads[thread.index()]
    }

    fn thread_past_the_limit(&mut self) -> ThreadId {
        *self.overflow_thread.get_or_insert_with(|| {
            self.threads.push(Thread { name: "[threads past the memory limit]".into(), ..Thread::default() });
            ThreadId::from_index(self.threads.len() - 1)
        })
    }

    /// Adds a sample.
    pub fn add(&mut self, sample: Sample) {
        self.added += sample.count;
        self.surplus += self.surplus_of(&sample);
        self.overflowed += self.count_overflowed(std::slice::from_ref(&sample));
        self.samples.push(sample);
    }

    fn surplus_of(&self, sample: &Sample) -> u64 {
        self.nominal.get(sample.event.index()).map_or(0, |nominal| nominal.count(sample) - sample.count)
    }

    fn count_overflowed(&self, samples: &[Sample]) -> u64 {
        let find = || self.functions.find(&Function::named(&Function::broken_name("memory_limit")));
        let Some(function) = self.has_overflowed.then(find).flatten() else { return 0 };
        let is_it = |frame: FrameId| {
            self.frames[frame].place() == Place::Function && self.frames[frame].owner == function.0
        };
        samples.iter().filter(|it| self.stacks.leaf_first(it.stack).any(is_it)).map(|it| it.count).sum()
    }

    /// Takes out the wanted samples from position `first` on, which no receiver has had yet.
    pub fn take_back(&mut self, first: usize, is_wanted: impl Fn(&Sample) -> bool) -> Vec<Sample> {
        let taken: Vec<_> = self.samples.extract_if(first.., |sample| is_wanted(sample)).collect();
        self.added -= taken.iter().map(|sample| sample.count).sum::<u64>();
        self.surplus = self.surplus.saturating_sub(taken.iter().map(|sample| self.surplus_of(sample)).sum());
        self.overflowed = self.overflowed.saturating_sub(self.count_overflowed(&taken));
        taken
    }

    /// Replaces all of an event's samples, even those that a receiver has had.
    pub fn set_snapshot(&mut self, event: EventId, samples: Vec<Sample>) {
        let snapshot = self.snapshots.entry(event).or_default();
        self.added = self.added - snapshot.samples.len() as u64 + samples.len() as u64;
        *snapshot = Snapshot { samples, version: snapshot.version + 1 };
    }

    /// Takes back the snapshots, which belong in a window's last tables only.
    pub fn retract_snapshots(&mut self) {
        for snapshot in self.snapshots.values_mut().filter(|snapshot| !snapshot.samples.is_empty()) {
            self.added -= snapshot.samples.len() as u64;
            *snapshot = Snapshot { samples: Vec::new(), version: snapshot.version + 1 };
        }
    }

    /// The samples that are held.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Forgets the samples that are held.
    pub fn clear_samples(&mut self) {
        self.samples.clear();
    }
}
