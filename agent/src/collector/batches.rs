//! Puts what is new in the tables into wire batches.

use jprof_profile::model::{FrameId, FunctionId, Id, Sample, StackId, ThreadId};
use jprof_profile::wire::{Batch, Place, SampleRecord, ThreadRecord};

use super::Tables;

/// A batch is sent once it has about this many bytes, far below the limit of a message.
const BATCH_BYTES: usize = 256 << 10;
const ENTRY_BYTES: usize = 24;

#[derive(Clone, Copy, Default)]
struct Counts {
    functions: u32,
    libraries: u32,
    frames: u32,
    stacks: u32,
    threads: u32,
}

/// How much of the tables one receiver has had.
#[derive(Default)]
pub struct Mark {
    sent: Counts,
    renamed: usize,
    samples: usize,
    snapshot: u64,
    /// The samples that it has of this many events are void.
    void_events: u32,
}

/// Numbers the entries of one set of tables after those of the sets before, for a receiver that joins them.
#[derive(Default)]
pub struct Renumbering {
    earlier: Counts,
    /// With those of the present tables so far.
    all: Counts,
}

impl Renumbering {
    /// The following batches are of new tables.
    pub fn next_tables(&mut self) {
        self.earlier = self.all;
    }

    /// The batch with the receiver's numbers.
    pub fn apply(&mut self, mut batch: Batch) -> Batch {
        let Renumbering { earlier, all } = self;
        all.functions += batch.functions.len() as u32;
        all.libraries += batch.libraries.len() as u32;
        all.frames += batch.frames.len() as u32;
        for frame in &mut batch.frames {
            frame.owner += match frame.place() {
                Place::Function => earlier.functions,
                Place::Library => earlier.libraries,
                Place::Kernel | Place::Generated => 0,
            };
        }
        for (distance, frame) in batch.stack_callers.iter_mut().zip(&mut batch.stack_frames) {
            all.stacks += 1;
            *distance = if *distance == all.stacks - earlier.stacks { all.stacks } else { *distance };
            *frame += earlier.frames;
        }
        for thread in &mut batch.threads {
            thread.number += earlier.threads;
            all.threads = all.threads.max(thread.number + 1);
        }
        for sample in &mut batch.samples {
            sample.thread += earlier.threads;
            sample.stack += if sample.stack == 0 { 0 } else { earlier.stacks };
        }
        batch
    }
}

struct Batcher<F> {
    batch: Batch,
    bytes: usize,
    total: usize,
    send: F,
}

impl<F: FnMut(Batch)> Batcher<F> {
    fn with_room(&mut self, text_bytes: usize) -> &mut Batch {
        if self.bytes > BATCH_BYTES {
            (self.send)(std::mem::take(&mut self.batch));
            self.bytes = 0;
        }
        self.bytes += ENTRY_BYTES + text_bytes;
        self.total += ENTRY_BYTES + text_bytes;
        &mut self.batch
    }
}

impl Mark {
    /// The samples, of this many events, have been added up, so the receiver is to have them anew.
    pub fn resend_samples(&mut self, events: usize) {
        (self.samples, self.snapshot, self.void_events) = (0, 0, events as u32);
    }

    /// The receiver has had every sample that the tables hold, though they were removed since.
    pub fn skip_samples(&mut self, tables: &Tables) {
        self.samples = tables.samples.len();
    }

    /// Sends everything that the receiver has not had, definitions first, and gives about how many bytes that takes.
    pub fn advance(&mut self, tables: &Tables, send: impl FnMut(Batch)) -> usize {
        let mut batcher = Batcher { batch: Batch::default(), bytes: 0, total: 0, send };
        let sent = self.sent;
        let all = Counts {
            functions: tables.functions.len() as u32,
            libraries: tables.libraries.len() as u32,
            frames: tables.frames.len() as u32,
            stacks: tables.stacks.id_limit() as u32 - 1,
            threads: tables.threads.len() as u32,
        };
        for function in (sent.functions..all.functions).map(|id| &tables.functions[FunctionId(id)]) {
            let bytes =
                function.class.len() + function.name.len() + function.signature.len() + function.file.len();
            batcher.with_room(bytes).functions.push(function.clone().into());
        }
        for library in &tables.libraries[sent.libraries as usize..] {
            batcher.with_room(library.path.len() + library.image.len()).libraries.push(library.clone());
        }
        for frame in (sent.frames..all.frames).map(|id| tables.frames[FrameId(id)]) {
            batcher.with_room(0).frames.push(frame);
        }
        for stack in (sent.stacks + 1..=all.stacks).map(StackId) {
            let Some((caller, frame)) = tables.stacks.pop(stack) else { continue };
            let batch = batcher.with_room(0);
            batch.stack_callers.push(stack.0 - caller.0);
            batch.stack_frames.push(frame.0);
        }
        for id in
            (sent.threads..all.threads).map(ThreadId).chain(tables.renamed[self.renamed..].iter().copied())
        {
            let thread = &tables.threads[id.index()];
            batcher.with_room(thread.name.len()).threads.push(ThreadRecord {
                number: id.0,
                name: thread.name.clone(),
                os_id: thread.os_id,
                java_id: thread.java_id,
                is_virtual: thread.is_virtual,
            });
        }
        let snapshot = Some(&tables.snapshot).filter(|snapshot| snapshot.version != self.snapshot);
        for event in (0..self.void_events).chain(snapshot.map(|snapshot| snapshot.event.0.into())) {
            batcher.with_room(0).retracted_events.push(event);
        }
        for &Sample { event, thread, stack, time, weight, count, size, state, inexact } in tables.samples
            [self.samples..]
            .iter()
            .chain(snapshot.iter().flat_map(|snapshot| &snapshot.samples))
        {
            let (event, thread, stack) = (event.0.into(), thread.0, stack.0);
            let (time, state) = (time.0, state.into());
            batcher.with_room(0).samples.push(SampleRecord {
                event,
                thread,
                stack,
                time,
                weight,
                count,
                size,
                state,
                inexact,
            });
        }
        if batcher.bytes > 0 {
            (batcher.send)(batcher.batch);
        }
        *self = Mark {
            void_events: 0,
            sent: all,
            renamed: tables.renamed.len(),
            samples: tables.samples.len(),
            snapshot: tables.snapshot.version,
        };
        batcher.total
    }
}
