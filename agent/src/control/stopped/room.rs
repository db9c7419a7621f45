//! The memory that a stopped recording may keep, and how its parts are added up to fit into that.

use std::io;

use jprof_profile::legs::{Legs, Losses, Part, PartWriter};
use jprof_profile::model::{
    CounterId, CounterReading, FrameId, Id, LabelSet, LabelSetId, Marker, Nanos, Sample, SchemaId, StackId,
    Stall, Thread, ThreadId, Timeline,
};
use jprof_profile::transform::fold_timeline;
use jprof_profile::wire::{Batch, FrameRecord, FunctionRecord, LibraryRecord, Place};
use rustc_hash::FxHashMap;

use crate::collector::{SendCursor, Tables};
use crate::headroom;

/// Of the recording's memory: what it keeps once written, and the tables in which it is added up for that.
const WRITTEN_PARTS: [usize; 2] = [16, 5];
/// The same while it is the only copy.
const UNWRITTEN_PARTS: [usize; 2] = [4, 2];
const LEAST_KEPT: usize = 256 << 10;
const LEAST_TABLES: usize = 1 << 20;

/// A stopped recording's share of the memory.
#[derive(Clone, Copy)]
pub struct Room {
    kept: usize,
    tables: usize,
}

impl Room {
    /// For a recording with this `--memlimit`, or less where the process has less to spare.
    pub fn new(memory_limit: u64, is_written: bool) -> Room {
        let memory = memory_limit.min(headroom::memory().unwrap_or(u64::MAX) / 2) as usize;
        let [kept, tables] =
            if is_written { WRITTEN_PARTS } else { UNWRITTEN_PARTS }.map(|parts| memory / parts);
        Room { kept: kept.max(LEAST_KEPT), tables: tables.max(LEAST_TABLES) }
    }

    /// If the parts take too much, adds them up to one that leaves room for more. That costs as much as they are large.
    pub fn fit(&self, legs: &mut Legs) -> io::Result<()> {
        let (mut limit, mut most) = (self.tables, self.kept);
        while legs.bytes() > most && limit >= LEAST_TABLES / 4 {
            let mut sum = Sum::new(limit, std::mem::take(&mut legs.losses));
            std::mem::take(&mut legs.parts).into_iter().try_for_each(|part| sum.add(&part))?;
            let (part, losses) = sum.finish();
            (legs.parts, legs.losses) = (vec![part], losses);
            (limit, most) = (limit / 2, self.kept / 4 * 3);
        }
        Ok(())
    }
}

/// Parts in one set of tables, which give up detail as a running recording's do.
struct Sum {
    tables: Tables,
    /// Apart from the tables, which would drop stalls that are needed for the totals.
    timeline: Timeline,
    thread_ids: FxHashMap<Thread, ThreadId>,
    limit: usize,
    latest: Nanos,
    losses: Losses,
}

impl Sum {
    fn new(limit: usize, losses: Losses) -> Sum {
        let (timeline, thread_ids, latest) = Default::default();
        Sum { tables: Tables::new(limit), timeline, thread_ids, limit, latest, losses }
    }

    fn add(&mut self, part: &Part) -> io::Result<()> {
        let mut source = Source { thread_ids: std::mem::take(&mut self.thread_ids), ..Source::default() };
        part.read(|mut batch| {
            source.define(&mut batch, &mut self.timeline)?;
            self.add_entries(&mut source, batch).ok_or_else(|| io::Error::other("a part is damaged"))?;
            if self.tables.needs_compaction() {
                self.tables.compact();
                self.losses.context |= self.tables.resolution > self.latest;
            }
            Ok(())
        })?;
        self.thread_ids = source.thread_ids;
        Ok(())
    }

    fn add_entries(&mut self, source: &mut Source, batch: Batch) -> Option<()> {
        let (tables, has_timeline) =
            (&mut self.tables, !batch.markers.is_empty() || !batch.readings.is_empty());
        for sample in batch.samples.iter().map(Sample::from) {
            let (thread, stack) =
                (source.thread(sample.thread, tables)?, source.stack(sample.stack, tables)?);
            let labels = source.labels(sample.labels, tables)?;
            tables.add(Sample { thread, stack, labels, ..sample });
            self.latest = self.latest.max(sample.time);
        }
        for mut marker in batch.markers.into_iter().map(Marker::from) {
            marker.schema = *source.schemas.get(marker.schema.index())?;
            marker.labels = source.labels(marker.labels, tables)?;
            marker.thread = marker.thread.and_then(|thread| source.thread(thread, tables));
            self.timeline.markers.push(marker);
        }
        for reading in batch.readings.into_iter().map(CounterReading::from) {
            let counter = *source.counters.get(reading.counter.index())?;
            self.timeline.readings.push(CounterReading { counter, ..reading });
        }
        if has_timeline && self.timeline.bytes() > self.limit / 8 {
            self.shorten_timeline();
        }
        Some(())
    }

    /// Keeps the totals of the stalls, the newest readings and the longest spans.
    fn shorten_timeline(&mut self) {
        fold_timeline(&mut self.timeline);
        self.losses.timeline = true;
        let (Timeline { markers, readings, schemas, .. }, mut room) = (&mut self.timeline, self.limit / 32);
        readings.sort_unstable_by_key(|reading| reading.time);
        readings.drain(..readings.len().saturating_sub(room / size_of::<CounterReading>()));
        markers.sort_by_key(|marker| std::cmp::Reverse(marker.duration));
        let count = markers.len();
        markers.retain(|marker| {
            Stall::of(&schemas[marker.schema]).is_some()
                || room.checked_sub(marker.bytes()).map(|left| room = left).is_some()
        });
        self.losses.markers += (count - markers.len()) as u64;
    }

    fn finish(self) -> (Part, Losses) {
        let Sum { mut tables, timeline, mut losses, .. } = self;
        losses.resolution = losses.resolution.max(Some(tables.resolution).filter(|span| span.0 > 0));
        losses.callers |= tables.has_overflowed;
        losses.context |= !tables.takes_threads();
        tables.append_timeline(timeline);
        let mut part = PartWriter::default();
        SendCursor::default().advance(&tables, |batch| part.add(batch));
        (part.finish(), losses)
    }
}

/// The definitions of a part. Only those that are used go into the sum, so that it sheds the others.
#[derive(Default)]
struct Source {
    functions: Vec<FunctionRecord>,
    libraries: Vec<LibraryRecord>,
    frames: Vec<(FrameRecord, Option<FrameId>)>,
    /// From stack 1 on: its caller, its frame, and its id in the sum.
    stacks: Vec<(u32, u32, Option<StackId>)>,
    threads: Vec<Thread>,
    /// The threads' ids in the sum, which outlast a part.
    thread_ids: FxHashMap<Thread, ThreadId>,
    label_sets: Vec<LabelSet>,
    schemas: Vec<SchemaId>,
    counters: Vec<CounterId>,
}

impl Source {
    fn define(&mut self, batch: &mut Batch, timeline: &mut Timeline) -> io::Result<()> {
        self.functions.append(&mut batch.functions);
        self.libraries.append(&mut batch.libraries);
        self.frames.extend(batch.frames.iter().map(|&frame| (frame, None)));
        for (&distance, &frame) in batch.stack_callers.iter().zip(&batch.stack_frames) {
            self.stacks.push(((self.stacks.len() as u32 + 1).saturating_sub(distance.max(1)), frame, None));
        }
        for it in batch.threads.drain(..) {
            let thread =
                Thread { name: it.name, os_id: it.os_id, java_id: it.java_id, is_virtual: it.is_virtual };
            match self.threads.get_mut(it.number as usize) {
                Some(renamed) => *renamed = thread,
                None => self.threads.push(thread),
            }
        }
        self.label_sets.extend(batch.label_sets.drain(..).map(LabelSet::from));
        for schema in &batch.schemas {
            self.schemas.push(timeline.schemas.intern(schema.parse()?));
        }
        for counter in &batch.counters {
            self.counters.push(timeline.counters.intern(counter.parse()?));
        }
        Ok(())
    }

    fn thread(&mut self, id: ThreadId, tables: &mut Tables) -> Option<ThreadId> {
        let thread = self.threads.get(id.index())?;
        if let Some(&known) = self.thread_ids.get(thread) {
            return Some(known);
        }
        let (has_room, id) = (tables.takes_threads(), tables.thread(None, thread.clone()));
        self.thread_ids.extend(has_room.then(|| (thread.clone(), id)));
        Some(id)
    }

    fn labels(&self, id: LabelSetId, tables: &mut Tables) -> Option<LabelSetId> {
        let Some(index) = id.index().checked_sub(1) else { return Some(id) };
        Some(tables.label_set(self.label_sets.get(index)?.clone()))
    }

    fn stack(&mut self, id: StackId, tables: &mut Tables) -> Option<StackId> {
        let (mut new, mut number, mut stack) = (Vec::new(), id.index(), StackId::EMPTY);
        while let Some(index) = number.checked_sub(1) {
            let (caller, _, known) = *self.stacks.get(index)?;
            if let Some(known) = known {
                stack = known;
                break;
            }
            new.push(index);
            number = caller as usize;
        }
        for index in new.into_iter().rev() {
            let frame = self.frame(self.stacks[index].1, tables)?;
            stack = tables.push(stack, frame);
            self.stacks[index].2 = Some(stack);
        }
        Some(stack)
    }

    fn frame(&mut self, number: u32, tables: &mut Tables) -> Option<FrameId> {
        let (frame, known) = self.frames.get_mut(number as usize)?;
        if known.is_none() {
            let owner = match frame.place() {
                Place::Function => {
                    tables.function(self.functions.get(frame.owner as usize)?.clone().into()).0
                }
                Place::Library => tables.library(self.libraries.get(frame.owner as usize)?),
                Place::Kernel | Place::Generated => 0,
            };
            *known = Some(tables.frame(FrameRecord { owner, ..*frame }));
        }
        *known
    }
}
