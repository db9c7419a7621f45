//! Puts what is new in the tables into wire batches.

use jprof_profile::model::{FrameId, FunctionId, Id, Sample, StackId, ThreadId};
use jprof_profile::wire::{Batch, FrameRecord, Place, SampleRecord, ThreadRecord};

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
    /// The entries that it had from earlier tables of the same window.
    earlier: Counts,
    sent: Counts,
    renamed: usize,
    samples: usize,
    snapshot: u64,
}

struct Batcher<F> {
    batch: Batch,
    bytes: usize,
    send: F,
}

impl<F: FnMut(Batch)> Batcher<F> {
    fn with_room(&mut self, text_bytes: usize) -> &mut Batch {
        if self.bytes > BATCH_BYTES {
            (self.send)(std::mem::take(&mut self.batch));
            self.bytes = 0;
        }
        self.bytes += ENTRY_BYTES + text_bytes;
        &mut self.batch
    }
}

impl Mark {
    /// The receiver has had all of the old tables, and the window goes on with empty ones.
    pub fn continue_in_new_tables(&mut self) {
        let (earlier, sent) = (self.earlier, self.sent);
        let earlier = Counts {
            functions: earlier.functions + sent.functions,
            libraries: earlier.libraries + sent.libraries,
            frames: earlier.frames + sent.frames,
            stacks: earlier.stacks + sent.stacks,
            threads: earlier.threads + sent.threads,
        };
        *self = Mark { earlier, ..Mark::default() };
    }

    /// The receiver has had every sample that the tables hold, though they were removed or added up since.
    pub fn skip_samples(&mut self, tables: &Tables) {
        self.samples = tables.samples.len();
    }

    /// Sends everything that the receiver has not had, definitions first.
    pub fn advance(&mut self, tables: &Tables, send: impl FnMut(Batch)) {
        let mut batcher = Batcher { batch: Batch::default(), bytes: 0, send };
        let (earlier, sent) = (self.earlier, self.sent);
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
            let base = match frame.place() {
                Place::Function => earlier.functions,
                Place::Library => earlier.libraries,
                Place::Kernel | Place::Generated => 0,
            };
            batcher.with_room(0).frames.push(FrameRecord { owner: base + frame.owner, ..frame });
        }
        let number = |stack: StackId| if stack == StackId::EMPTY { 0 } else { earlier.stacks + stack.0 };
        for stack in (sent.stacks + 1..=all.stacks).map(StackId) {
            let Some((caller, frame)) = tables.stacks.pop(stack) else { continue };
            let batch = batcher.with_room(0);
            batch.stack_callers.push(number(stack) - number(caller));
            batch.stack_frames.push(earlier.frames + frame.0);
        }
        for id in
            (sent.threads..all.threads).map(ThreadId).chain(tables.renamed[self.renamed..].iter().copied())
        {
            let thread = &tables.threads[id.index()];
            batcher.with_room(thread.name.len()).threads.push(ThreadRecord {
                number: earlier.threads + id.0,
                name: thread.name.clone(),
                os_id: thread.os_id,
                java_id: thread.java_id,
                is_virtual: thread.is_virtual,
            });
        }
        let snapshot = Some(&tables.snapshot).filter(|snapshot| snapshot.version != self.snapshot);
        if let Some(snapshot) = snapshot {
            batcher.with_room(0).retracted_events.push(snapshot.event.0.into());
        }
        for &Sample { event, thread, stack, time, weight, count, size, state, inexact } in tables.samples
            [self.samples..]
            .iter()
            .chain(snapshot.iter().flat_map(|snapshot| &snapshot.samples))
        {
            let (event, thread, stack) = (event.0.into(), earlier.threads + thread.0, number(stack));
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
            earlier,
            sent: all,
            renamed: tables.renamed.len(),
            samples: tables.samples.len(),
            snapshot: tables.snapshot.version,
        };
    }
}
