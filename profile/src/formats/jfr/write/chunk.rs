//! One chunk, written a few events and their constants at a time.

use std::io::{self, Write};

use super::constants::Constants;
use super::encoder::Encoder;
use super::numbering::Numbering;
use super::samples::Storage;
use super::schema::{ABSENT, Type};
use super::shape::Shape;
use super::story::Story;
use super::story_items::{Item, spare_waits};
use super::{metadata, timeline};
use crate::analysis::{Stalls, Trust};
use crate::formats::jfr::{FORMAT_VERSION, HEADER_SIZE, MAGIC};
use crate::model::{Coverage, Event, Id, Nanos, Origin, Pauses, Profile, Sample, Stall, Tally, Unit};
use crate::options::Selection;
use crate::transform::{StallSums, TimeRange, TimelineEntry};

/// The most wall samples that are written as one event.
const MAX_BATCH: u64 = 1000;

/// How many bytes of events and constants are collected before they are written.
const BUFFER_SIZE: usize = 128 << 10;
/// The same in a chunk whose size is limited, as a share of that.
const BUFFERS_PER_CHUNK: u64 = 16;
const VERSION_2_0: u32 = 2 << 16;
const COMPRESSED_INTEGERS: u32 = 1;

/// An event, how it is stored, and its selected samples.
#[derive(Clone)]
pub struct Recorded {
    pub event: Event,
    pub storage: Storage,
    pub tally: Tally,
    /// The coverage that the file's finished chunks have given.
    pub told: Coverage,
}

/// What a chunk's header says. Offsets are from the chunk's start, and ticks from the window's.
#[derive(Clone, Copy)]
pub struct Extent {
    pub size: u64,
    /// 0 until there is one.
    pub metadata: u64,
    /// 0 until there is one.
    pub last_checkpoint: u64,
    pub start: Nanos,
    /// The time of the latest event.
    pub latest: Nanos,
}

impl Extent {
    pub fn starting(start: Nanos) -> Extent {
        Extent { size: HEADER_SIZE as u64, metadata: 0, last_checkpoint: 0, start, latest: start }
    }

    pub fn header(&self, origin: &Origin, end: Nanos, numbering: Numbering) -> Vec<u8> {
        let Extent { size, metadata, last_checkpoint, start: Nanos(start), .. } = *self;
        let (since_epoch, duration) = (origin.start.0.saturating_add(start), end.0.saturating_sub(start));
        // The JDK times every chunk by the first one's clock, so ticks go on from chunk to chunk.
        let (ticks, frequency) = (numbering.instant(start), numbering.ticks_per_second);
        let longs = [size, last_checkpoint, metadata, since_epoch, duration, ticks, frequency];
        let mut header = [*MAGIC, VERSION_2_0.to_be_bytes()].concat();
        header.extend(longs.into_iter().flat_map(u64::to_be_bytes));
        header.extend(COMPRESSED_INTEGERS.to_be_bytes());
        header
    }

    /// JMC skips a chunk that starts when an earlier one did.
    fn next_start(&self, origin: &Origin) -> Nanos {
        self.latest.min(origin.duration).max(Nanos(self.start.0 + 1))
    }
}

/// A chunk in the making.
#[derive(Clone)]
pub struct Chunk {
    /// It covers what has been flushed.
    pub extent: Extent,
    pub constants: Constants,
    /// `None` if the file declares none of its types.
    pub story: Option<Story>,
    /// The file's waits for processors so far, which keep its trust summary from calling the process idle.
    lacking_cpu: StallSums,
    events: Encoder,
    shape: Shape,
    /// Where time is limited, the time from which events belong to the next chunk. The first sample settles it.
    deadline: Option<Nanos>,
}

impl Chunk {
    /// The first of a window.
    pub fn new(shape: Shape) -> Chunk {
        let (story, events) = (shape.has_story.then(Story::default), Encoder::default());
        Chunk {
            extent: Extent::starting(Nanos(0)),
            constants: Constants::new(),
            story,
            lacking_cpu: StallSums::default(),
            events,
            shape,
            deadline: None,
        }
    }

    /// Puts the window on the file's clock. That comes before anything is added.
    pub fn set_origin(&mut self, origin: &Origin) {
        self.events.numbering = self.shape.numbering(origin);
    }

    pub fn numbering(&self) -> Numbering {
        self.events.numbering
    }

    /// Adds the metadata and what else a chunk has once, unless it has them.
    pub fn introduce(&mut self, origin: &Origin, events: &[Recorded]) {
        if self.extent.metadata != 0 {
            return;
        }
        self.extent.metadata = self.extent.size;
        metadata::encode(self.story.is_some(), &mut self.events);
        let start = self.extent.start.0;
        self.events.event(Type::JvmInformation, |out| {
            out.number(start).text(&origin.jvm_name).text(&origin.jvm_version).nothing().nothing();
            out.text(&origin.command).number(ABSENT).number(origin.pid).text(&origin.main_path)
        });
        for jvm in &origin.jvms {
            let definition = serde_json::to_string(jvm).unwrap_or_default();
            self.events.event(Type::Jvm, |out| out.number(start).text(&jvm.main).text(&definition));
        }
        for Recorded { event, storage, .. } in events {
            if storage.stored_as == Type::ExecutionSample && event.unit == Unit::Nanoseconds {
                let period = format!("{} ns", event.interval);
                self.events.event(Type::ActiveSetting, |out| {
                    out.number(start).type_id(Type::ExecutionSample).text("period").text(&period)
                });
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.extent.size >= self.shape.full
    }

    /// Whether something of this time belongs in this chunk or an earlier one. The first that is asked about does.
    pub fn covers(&mut self, time: Nanos) -> bool {
        let Some(longest) = self.shape.longest else { return true };
        let usual = self.extent.start.saturating_add(longest);
        time <= *self.deadline.get_or_insert(if time <= usual { usual } else { time.saturating_add(longest) })
    }

    /// How many of these markers, or of these readings, come before the first that it does not cover.
    pub fn count_covered<'a>(&mut self, entries: impl Iterator<Item = TimelineEntry<'a>>) -> usize {
        let time = |entry| match entry {
            TimelineEntry::Marker(marker) => marker.start,
            TimelineEntry::Reading(reading) => reading.time,
        };
        entries.take_while(|&entry| self.covers(time(entry))).count()
    }

    pub fn add(
        &mut self,
        origin: &Origin,
        profile: &Profile,
        sample: &Sample,
        events: &mut [Recorded],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(Recorded { storage, .. }) = events.get_mut(sample.event.index()) else { return Ok(()) };
        self.extent.latest = self.extent.latest.max(sample.time);
        let repeats = storage.encode(profile, sample, origin.duration, &mut self.constants, &mut self.events);
        for _ in 0..repeats.count {
            self.events.bytes.extend_from_slice(&repeats.event);
            self.flush_if_large(out)?;
        }
        self.flush_if_large(out)
    }

    /// The sum of a wall sample and those after it that repeat it at even steps, which it takes from `rest`. It says
    /// how long they took, so that they come back apart.
    pub fn join_batch<'a>(
        &mut self,
        first: &Sample,
        rest: &mut (impl Iterator<Item = &'a Sample> + Clone),
        events: &[Recorded],
    ) -> Sample {
        let is_wall = |it: &Recorded| {
            it.storage.stored_as == Type::WallClockSample && it.event.interval == first.weight
        };
        if first.count != 1 || !events.get(first.event.index()).is_some_and(is_wall) {
            return *first;
        }
        let step = rest.clone().next().map_or(0, |second| second.time.0.saturating_sub(first.time.0));
        let is_next = |&(sample, steps): &(&Sample, u64)| {
            let time = step.checked_mul(steps).and_then(|offset| first.time.0.checked_add(offset));
            step > 0 && time.is_some_and(|time| *sample == Sample { time: Nanos(time), ..*first })
        };
        // Any two samples are at an even step.
        let more @ 2.. = rest.clone().zip(1..MAX_BATCH).take_while(is_next).count() as u64 else {
            return *first;
        };
        rest.nth(more as usize - 1);
        self.events.event(Type::SampleSpan, |out| out.number(first.time.0).number(step * more));
        Sample { count: more + 1, weight: first.weight.saturating_mul(more + 1), ..*first }
    }

    /// Adds a marker or a counter reading.
    pub fn add_entry(
        &mut self,
        profile: &Profile,
        entry: TimelineEntry,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if let TimelineEntry::Marker(marker) = entry
            && let Some(stall @ (Stall::Throttled | Stall::RunQueue)) =
                Stall::of(&profile.timeline.schemas[marker.schema])
        {
            self.lacking_cpu.add_stall(stall, marker, Some(TimeRange::ALL));
        }
        let time = timeline::encode(profile, entry, &mut self.constants, &mut self.events);
        self.extent.latest = self.extent.latest.max(time);
        self.flush_if_large(out)
    }

    /// Adds the JDK's events for those of these markers and readings that it has types for.
    pub fn add_story<'a>(
        &mut self,
        origin: &Origin,
        profile: &Profile,
        entries: impl Iterator<Item = TimelineEntry<'a>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(mut story) = self.story.clone() else { return Ok(()) };
        let items = Item::sorted(profile, entries, origin.jvms.is_empty());
        let mut spare = spare_waits(&items);
        for instant in items.chunk_by(|first, second| first.time() == second.time()) {
            for &item in instant {
                story.encode(profile, item, &mut spare, &mut self.constants, &mut self.events);
                self.flush_if_large(out)?;
            }
            story.encode_readings(instant, &mut self.events);
        }
        for wait in spare {
            story.encode_spare_wait(wait, &mut self.events);
            self.flush_if_large(out)?;
        }
        self.story = Some(story);
        Ok(())
    }

    /// Adds the constants of a sample, and not the sample.
    pub fn prepare(&mut self, profile: &Profile, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        self.constants.thread(profile, sample.thread);
        self.constants.stack_and_class(profile, sample);
        self.constants.label_set(profile, sample.labels);
        self.flush_if_large(out)
    }

    /// Adds each event's trust summary. Readers add up the coverage of chunks, so only the last has any, and only
    /// what has not been told.
    pub fn describe(&mut self, origin: &Origin, events: &[Recorded], is_last: bool) -> io::Result<()> {
        let (end, application) = (self.end(origin, is_last), serde_json::to_string(&origin.application)?);
        let stalls = Stalls::of_sums(&self.lacking_cpu, origin, &[], &Selection::default());
        for (Recorded { event, storage, tally, told }, number) in events.iter().zip(0u64..) {
            let trust = Trust::of_tally(event, origin.duration, tally.clone(), stalls.as_ref());
            let coverage = if is_last { since(&event.coverage, told) } else { of_nothing(&event.coverage) };
            let definition = serde_json::to_string(&Event { coverage, ..event.clone() })?;
            let summary = serde_json::to_string(&trust)?;
            self.events.event(Type::Trust, |out| {
                out.number(end.0).number(FORMAT_VERSION).number(number).text(&event.name);
                out.text(storage.stored_as.name()).text(&trust.warnings.join(" "));
                out.text(&summary).text(&definition).text(&application)
            });
        }
        Ok(())
    }

    /// Writes the events so far, and a checkpoint with their new constants.
    pub fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Extent { size, last_checkpoint, .. } = &mut self.extent;
        let offset = *size + self.events.bytes.len() as u64;
        if self
            .constants
            .checkpoint(if *last_checkpoint == 0 { 0 } else { offset - *last_checkpoint }, &mut self.events)
        {
            *last_checkpoint = offset;
        }
        *size += self.events.bytes.len() as u64;
        out.write_all(self.events.bytes.drain(..).as_slice())
    }

    pub fn header(&self, origin: &Origin, is_last: bool) -> Vec<u8> {
        self.extent.header(origin, self.end(origin, is_last), self.numbering())
    }

    /// Turns this into the chunk that follows it.
    pub fn begin_next(&mut self, origin: &Origin) {
        self.extent = Extent::starting(self.extent.next_start(origin));
        self.deadline = None;
        self.constants.begin_next_chunk();
        self.story.iter_mut().for_each(Story::begin_next_chunk);
    }

    /// Takes back all that was added since the chunk had this extent and this story.
    pub fn return_to(&mut self, extent: Extent, story: Option<Story>) {
        (self.extent, self.story, self.events) = (extent, story, Encoder::new(self.numbering()));
        self.constants.forget();
    }

    pub fn end(&self, origin: &Origin, is_last: bool) -> Nanos {
        if is_last { origin.duration } else { self.extent.next_start(origin) }
    }

    fn flush_if_large(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let share = if self.shape.is_tight { self.shape.full / BUFFERS_PER_CHUNK } else { u64::MAX };
        if self.events.bytes.len() + self.constants.pending_bytes() > BUFFER_SIZE.min(share as usize) {
            self.flush(out)
        } else {
            Ok(())
        }
    }
}

/// What a coverage adds to an earlier one.
fn since(now: &Coverage, then: &Coverage) -> Coverage {
    let less = |now: Nanos, then: Nanos| Nanos(now.0.saturating_sub(then.0));
    let time = |now: Option<Nanos>, then: Option<Nanos>| now.map(|now| less(now, then.unwrap_or_default()));
    let pauses = |now: Pauses| {
        let (count, total) = then.pauses.as_ref().map_or((0, Nanos(0)), |it| (it.count, it.total));
        Pauses { count: now.count.saturating_sub(count), total: less(now.total, total), ..now }
    };
    let now = now.clone();
    Coverage {
        used_cpu: time(now.used_cpu, then.used_cpu),
        agent_cpu: time(now.agent_cpu, then.agent_cpu),
        recorded: time(now.recorded, then.recorded),
        dropped: now.dropped.saturating_sub(then.dropped),
        pauses: now.pauses.map(pauses),
        ..now
    }
}

/// The coverage that adds nothing to this one.
fn of_nothing(coverage: &Coverage) -> Coverage {
    let zero = |time: Option<Nanos>| time.map(|_| Nanos(0));
    Coverage {
        used_cpu: zero(coverage.used_cpu),
        agent_cpu: zero(coverage.agent_cpu),
        recorded: zero(coverage.recorded),
        dropped: 0,
        pauses: None,
        unselected: Tally::default(),
        ..coverage.clone()
    }
}
