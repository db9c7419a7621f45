//! Puts what is new in the tables into wire batches.

use std::collections::BTreeMap;

use jprof_profile::model::{EventId, FrameId, FunctionId, Id, Sample, StackId, ThreadId};
use jprof_profile::wire::{Batch, DefinitionRecord, Place, SampleRecord, ThreadRecord};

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
    /// Without the empty one.
    label_sets: u32,
    schemas: u32,
    counters: u32,
}

/// How much of the tables one receiver has had.
#[derive(Clone, Default)]
pub struct SendCursor {
    sent: Counts,
    renamed: usize,
    samples: usize,
    markers: usize,
    readings: usize,
    /// The version of each snapshot.
    snapshots: BTreeMap<EventId, u64>,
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
        all.label_sets += batch.label_sets.len() as u32;
        all.schemas += batch.schemas.len() as u32;
        all.counters += batch.counters.len() as u32;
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
        // The empty stack and the empty label set are 0 in all tables.
        let after = |earlier: u32, number: u32| if number == 0 { 0 } else { earlier + number };
        for record in &mut batch.samples {
            let mut sample = Sample::from(&*record);
            sample.thread.0 += earlier.threads;
            sample.stack.0 = after(earlier.stacks, sample.stack.0);
            sample.labels.0 = after(earlier.label_sets, sample.labels.0);
            *record = (&sample).into();
        }
        for marker in &mut batch.markers {
            marker.schema += earlier.schemas;
            marker.thread = marker.thread.map(|thread| earlier.threads + thread);
            marker.labels = after(earlier.label_sets, marker.labels);
        }
        batch.readings.iter_mut().for_each(|reading| reading.counter += earlier.counters);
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
    fn with_room(&mut self, more_bytes: usize) -> &mut Batch {
        if self.bytes > BATCH_BYTES {
            (self.send)(std::mem::take(&mut self.batch));
            self.bytes = 0;
        }
        self.bytes += ENTRY_BYTES + more_bytes;
        self.total += ENTRY_BYTES + more_bytes;
        &mut self.batch
    }
}

impl SendCursor {
    /// The samples, of this many events, have been added up, so the receiver is to have them anew.
    pub fn resend_samples(&mut self, events: usize) {
        (self.samples, self.snapshots, self.void_events) = (0, BTreeMap::new(), events as u32);
    }

    /// Removes the samples, markers and readings from tables whose only receiver has had them.
    pub fn forget_sent(&mut self, tables: &mut Tables) {
        tables.clear_samples();
        tables.clear_timeline();
        (self.samples, self.markers, self.readings) = (0, 0, 0);
    }

    /// Sends everything that the receiver has not had, definitions first, and gives about how many bytes that takes.
    pub fn advance(&mut self, tables: &Tables, send: impl FnMut(Batch)) -> usize {
        let mut batcher = Batcher { batch: Batch::default(), bytes: 0, total: 0, send };
        self.send_stacks(tables, &mut batcher);
        self.send_threads(tables, &mut batcher);
        self.send_context(tables, &mut batcher);
        self.send_samples(tables, &mut batcher);
        if batcher.bytes > 0 {
            (batcher.send)(batcher.batch);
        }
        batcher.total
    }

    fn send_stacks(&mut self, tables: &Tables, batcher: &mut Batcher<impl FnMut(Batch)>) {
        let sent = self.sent;
        let all = Counts {
            functions: tables.functions.len() as u32,
            libraries: tables.libraries.len() as u32,
            frames: tables.frames.len() as u32,
            stacks: tables.stacks.id_limit() as u32 - 1,
            ..sent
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
        self.sent = all;
    }

    fn send_threads(&mut self, tables: &Tables, batcher: &mut Batcher<impl FnMut(Batch)>) {
        let new = (self.sent.threads..tables.threads.len() as u32).map(ThreadId);
        for id in new.chain(tables.renamed[self.renamed..].iter().copied()) {
            let thread = &tables.threads[id.index()];
            batcher.with_room(thread.name.len()).threads.push(ThreadRecord {
                number: id.0,
                name: thread.name.clone(),
                os_id: thread.os_id,
                java_id: thread.java_id,
                is_virtual: thread.is_virtual,
            });
        }
        (self.sent.threads, self.renamed) = (tables.threads.len() as u32, tables.renamed.len());
    }

    fn send_context(&mut self, tables: &Tables, batcher: &mut Batcher<impl FnMut(Batch)>) {
        let (label_sets, timeline, sent) =
            (&tables.context.label_sets, &tables.context.timeline, &mut self.sent);
        for set in label_sets.starting_at(sent.label_sets as usize + 1) {
            batcher.with_room(set.bytes()).label_sets.push(set.into());
            sent.label_sets += 1;
        }
        for (_, schema) in timeline.schemas.iter().skip(sent.schemas as usize) {
            batcher.with_room(0).schemas.push(DefinitionRecord::of(schema));
            sent.schemas += 1;
        }
        for (_, counter) in timeline.counters.iter().skip(sent.counters as usize) {
            batcher.with_room(0).counters.push(DefinitionRecord::of(counter));
            sent.counters += 1;
        }
        for marker in &timeline.markers[self.markers..] {
            batcher.with_room(marker.bytes()).markers.push(marker.clone().into());
        }
        for &reading in &timeline.readings[self.readings..] {
            batcher.with_room(0).readings.push(reading.into());
        }
        (self.markers, self.readings) = (timeline.markers.len(), timeline.readings.len());
    }

    fn send_samples(&mut self, tables: &Tables, batcher: &mut Batcher<impl FnMut(Batch)>) {
        let changed: Vec<_> = (tables.snapshots.iter())
            .filter(|&(&event, snapshot)| {
                self.snapshots.insert(event, snapshot.version) != Some(snapshot.version)
            })
            .collect();
        let void = 0..std::mem::take(&mut self.void_events);
        for event in void.chain(changed.iter().map(|(event, _)| event.0.into())) {
            batcher.with_room(0).retracted_events.push(event);
        }
        let of_snapshots = changed.iter().flat_map(|(_, snapshot)| &snapshot.samples);
        for sample in tables.samples[self.samples..].iter().chain(of_snapshots) {
            batcher.with_room(size_of::<SampleRecord>() - ENTRY_BYTES).samples.push(sample.into());
        }
        self.samples = tables.samples.len();
    }
}
