//! Matches async-profiler's `profiler.Malloc` and `profiler.Free` events, to make the event `unfreed`.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::growth::{Block, Turnover};
use crate::formats::input::{Builder, Problem};
use crate::model::{
    Event, EventKind, Frame, FrameId, Growth, Id, LabelSet, Nanos, Profile, Sample, StackId, Table, Thread,
    ThreadId,
};

/// An allocation, with its sample's position in the builder, or a free.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    time: Nanos,
    /// At equal times a free comes first, as in `realloc`.
    sample: Option<u32>,
    address: u64,
}

/// The blocks that are in use at the end of the chunks read so far.
#[derive(Default)]
pub struct NativeBlocks {
    /// The current chunk's, which are in order only within a thread.
    calls: Vec<Call>,
    in_use: FxHashMap<u64, (Block, ThreadId)>,
    /// Their stacks and threads. The builder's are void once it ends a part.
    tables: Profile,
    threads: Table<ThreadId, Thread>,
    turnover: Turnover,
    has_frees: bool,
}

impl NativeBlocks {
    /// Takes note of an allocation, whose sample is at this position, or of a free.
    pub fn add(
        &mut self,
        time: Nanos,
        address: u64,
        sample: Option<usize>,
        builder: &mut Builder,
    ) -> Result<(), Problem> {
        self.calls.push(Call { time, sample: sample.map(|position| position as u32), address });
        builder.hold_across_chunks(self.footprint())
    }

    fn footprint(&self) -> usize {
        let in_use = self.in_use.capacity() * size_of::<(u64, Block, ThreadId)>();
        size_of_val(&self.calls[..]) + in_use + self.tables.footprint_without_text()
    }

    /// Forgets the calls of a chunk that is damaged.
    pub fn drop_chunk(&mut self) {
        self.calls.clear();
    }

    /// Applies a chunk's calls, once its samples have their stacks.
    pub fn end_chunk(&mut self, builder: &mut Builder) -> Result<(), Problem> {
        let (mut calls, mut stacks) = (std::mem::take(&mut self.calls), FxHashMap::default());
        calls.sort_unstable();
        for Call { time, sample, address } in calls {
            self.has_frees |= sample.is_none();
            // An address that is allocated again was freed, even if that went unseen.
            if let Some((block, _)) = self.in_use.remove(&address) {
                self.turnover.add(block, time);
            }
            let Some(sample) = sample.map(|position| builder.profile.samples[position as usize]) else {
                continue;
            };
            let stack =
                *stacks.entry(sample.stack).or_insert_with(|| self.copy(&builder.profile, sample.stack));
            let thread = builder.thread_of(sample.thread);
            let thread = self.threads.find(thread).unwrap_or_else(|| self.threads.intern(thread.clone()));
            self.in_use.insert(address, (Block { stack, born: time, weight: sample.weight }, thread));
            builder.hold_across_chunks(self.footprint())?;
        }
        Ok(())
    }

    fn copy(&mut self, from: &Profile, stack: StackId) -> StackId {
        let Profile { functions, frames, stacks, .. } = &mut self.tables;
        let copy = |frame: FrameId| {
            let function = from.function_of(frame);
            let function = functions.find(function).unwrap_or_else(|| functions.intern(function.clone()));
            frames.intern(Frame { function, ..from.frames[frame] })
        };
        let leaf_first: Vec<FrameId> = from.stacks.leaf_first(stack).map(copy).collect();
        stacks.intern(leaf_first.into_iter().rev())
    }

    /// Adds the event `unfreed`, unless the recording has no frees.
    pub fn add_unfreed(self, observed: Range<Nanos>, builder: &mut Builder) -> Result<(), Problem> {
        let allocations = builder.profile.events.iter().find(|event| event.kind == EventKind::NativeMem);
        let Some(allocations) = allocations.filter(|_| self.has_frees) else { return Ok(()) };
        let coverage = allocations.coverage.clone();
        let event = builder.event(&Event { interval: 0, coverage, ..Event::of_kind(EventKind::Unfreed) })?;
        let mut in_use = Vec::from_iter(self.in_use);
        in_use.sort_unstable_by_key(|&(address, (block, _))| (block.born, address));
        let (blocks, threads): (Vec<Block>, Vec<ThreadId>) = in_use.into_iter().map(|(_, it)| it).unzip();
        let Profile { functions, frames, stacks, .. } = &self.tables;
        let call = |frame: FrameId| FxBuildHasher.hash_one((frames[frame].function, frames[frame].line));
        let verdicts = self.turnover.judge(&blocks, observed, stacks, call);
        let mut labels = Vec::new();
        for growth in Growth::ALL {
            labels.push(builder.label_set(growth.add_to(&LabelSet::default()))?);
        }
        let mut new_frames = Vec::new();
        for (_, &frame) in frames.iter() {
            let function = builder.function(functions[frame.function].clone())?;
            new_frames.push(builder.profile.frames.intern(Frame { function, ..frame }));
        }
        let mut new_stacks = vec![StackId::EMPTY];
        for (_, caller, frame) in stacks.nodes() {
            new_stacks.push(builder.push(new_stacks[caller.index()], new_frames[frame.index()])?);
        }
        let new_threads: Vec<ThreadId> =
            self.threads.into_iter().map(|thread| builder.thread(thread)).collect::<Result<_, _>>()?;
        for ((Block { stack, born, weight }, thread), growth) in blocks.into_iter().zip(threads).zip(verdicts)
        {
            let (stack, thread, labels) =
                (new_stacks[stack.index()], new_threads[thread.index()], labels[growth as usize]);
            builder.sample(Sample {
                time: born,
                event,
                thread,
                stack,
                weight,
                count: 1,
                size: weight,
                labels,
                ..Sample::default()
            })?;
        }
        Ok(())
    }
}
