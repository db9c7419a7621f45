//! Reads the recordings of jprof, async-profiler and the JDK, chunk by chunk, by each chunk's own metadata.

mod allocations;
mod chunk_info;
mod constants;
mod context;
mod corrections;
mod cursor;
mod jvm_copy;
mod live_objects;
mod metadata;
mod native_blocks;
mod samples;
mod settings;
mod sources;
mod span;
mod stacks;
mod story;
mod suffixes;
mod trace_batches;
mod trace_index;
mod traced;
mod waits;
mod wall_batches;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use chunk_info::{ChunkInfo, DESCRIBING_TYPES};
use constants::Constants;
use corrections::Corrections;
use cursor::{ChunkBuffer, Fault};
pub use jvm_copy::JvmCopy;
use metadata::Metadata;
use sources::{DEOPTIMIZATIONS_EVENT, EXCEPTIONS_EVENT, Source, TLAB_EVENT};
pub use span::{span_of_file, span_of_stream};
use story::{Story, StoryEvents};
use trace_batches::Traces;

use super::{CHECKPOINT_EVENT, HEADER_SIZE, IDS_BESIDE_JVM, MAGIC};
use crate::bounded::SpooledProfile;
use crate::formats::input::{Builder, Problem, json_footprint};
use crate::model::{Coverage, Id, Nanos, Profile};
use crate::transform;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
const NO_EVENTS: &str = "it has no event of a type that jprof reads, such as jdk.ExecutionSample; \
                         `jfr summary` lists those that it has";
const NO_SAMPLES: &str =
    "it has no samples, such as jdk.ExecutionSample, and only the JVM's pauses and counters";

/// Reads a regular file, of which little is in memory at a time.
pub fn from_file(file: &File, builder: &mut Builder) -> Result<(), Problem> {
    let length = file.metadata()?.len();
    read_chunks(builder, |offset, _| {
        let mut bytes = vec![0; (length - offset).min(HEADER_SIZE as u64) as usize];
        file.read_exact_at(&mut bytes, offset)?;
        let Some(header) = Header::parse(&bytes, offset)? else { return Ok(None) };
        header.check_complete(length)?;
        let buffer = ChunkBuffer::on_file(file, header.end);
        Ok(Some((header, buffer)))
    })
}

/// Reads a pipe or an unpacked file, of which one chunk is in memory at a time.
pub fn from_stream(input: &mut dyn Read, builder: &mut Builder) -> Result<(), Problem> {
    read_chunks(builder, |offset, builder| {
        let mut bytes = Vec::new();
        input.take(HEADER_SIZE as u64).read_to_end(&mut bytes)?;
        let Some(header) = Header::parse(&bytes, offset)? else { return Ok(None) };
        builder.read_to_end(input.take(header.end - offset - HEADER_SIZE as u64), &mut bytes)??;
        header.check_complete(offset + bytes.len() as u64)?;
        Ok(Some((header, ChunkBuffer::in_memory(bytes, offset))))
    })
}

fn read_chunks<'a>(
    builder: &mut Builder,
    mut chunk_at: impl FnMut(u64, &mut Builder) -> Result<Option<(Header, ChunkBuffer<'a>)>, Problem>,
) -> Result<(), Problem> {
    let (mut offset, mut whole, mut damaged, mut first_damage) = (0, 0, 0, None);
    let (mut start, mut end) = (u64::MAX, 0);
    let (mut is_last, mut recorder) = (false, None);
    let (mut corrections, mut story) = (Corrections::default(), Story::default());
    while !is_last {
        let chunk = chunk_at(offset, builder);
        if builder.is_part_full() && matches!(chunk, Ok(Some(_))) {
            corrections.apply(builder)?;
            builder.end_part()?;
        }
        let Profile { samples, events, timeline, .. } = &builder.profile;
        let (samples, events, markers, readings) =
            (samples.len(), events.len(), timeline.markers.len(), timeline.readings.len());
        let result = match chunk {
            Ok(None) => break,
            Ok(Some((header, mut buffer))) => {
                offset = header.end;
                let is_synced = recorder == Some(Recorder::JprofBesideJvm);
                read_chunk(&header, &mut buffer, builder, &mut corrections, &mut story, is_synced).map(
                    |of_chunk| {
                        recorder = recorder.max(of_chunk);
                        // The JVM's recording begins a little before jprof's, and ends a little after it.
                        Some(header).filter(|_| !is_synced || of_chunk >= Some(Recorder::Jprof))
                    },
                )
            }
            Err(problem) => {
                is_last = true;
                Err(problem)
            }
        };
        match result {
            Ok(None) => whole += 1,
            Ok(Some(header)) => {
                whole += 1;
                (start, end) =
                    (start.min(header.start), end.max(header.start.saturating_add(header.duration)));
            }
            Err(Problem::Damaged(damage)) => {
                builder.profile.samples.truncate(samples);
                corrections.truncate(samples);
                builder.profile.events.truncate(events);
                builder.profile.timeline.markers.truncate(markers);
                builder.profile.timeline.readings.truncate(readings);
                damaged += 1;
                first_damage.get_or_insert(damage);
            }
            Err(problem) => return Err(problem),
        }
    }
    match first_damage {
        Some(damage) if whole == 0 => return Err(Problem::Damaged(damage)),
        Some(damage) => {
            builder.warn(format!("{damage}; only its whole chunks were read, {whole} of {}", whole + damaged))
        }
        None => {}
    }
    corrections.apply(builder)?;
    corrections.native_blocks.add_unfreed(Nanos(start)..Nanos(end), builder)?;
    if builder.profile.events.is_empty() && recorder.is_some() {
        builder.warn(if story.has_entries() { NO_SAMPLES } else { NO_EVENTS }.to_owned());
    }
    let profile = &mut builder.profile;
    (profile.origin.start, profile.origin.duration) =
        (Nanos(start.min(end)), Nanos(end.saturating_sub(start)));
    for coverage in profile.events.iter_mut().map(|event| &mut event.coverage) {
        coverage.recorded = coverage.recorded.filter(|&time| time < profile.origin.duration);
    }
    story.add_notes(&mut profile.events, profile.origin.duration);
    builder.with_all_parts(|profile| {
        profile.edit(move |part| part.map_times(|time| Nanos(time.0.saturating_sub(start))));
        if recorder < Some(Recorder::Jprof) {
            arrange_events(profile);
        }
    });
    Ok(())
}

/// Puts another recorder's events in the order in which people ask for them, and settles which is `alloc`.
fn arrange_events(whole: &mut SpooledProfile) {
    const ORDER: [&str; 6] = ["cpu", "cpu-time", "wall", "alloc", "live", "lock"];
    const LAST: [&str; 4] = ["blocked", "holder", EXCEPTIONS_EVENT, DEOPTIMIZATIONS_EVENT];
    let profile = &mut whole.current;
    if !profile.events.iter().any(|event| event.name == "alloc")
        && let Some(event) = profile.events.iter_mut().find(|event| event.name == TLAB_EVENT)
    {
        "alloc".clone_into(&mut event.name);
    }
    let rank = |name: &str| {
        let among = |names: &[&str]| names.iter().position(|known| *known == name);
        (among(&LAST), among(&ORDER).unwrap_or(ORDER.len()))
    };
    let mut positions: Vec<usize> = (0..profile.events.len()).collect();
    positions.sort_by_key(|&position| rank(&profile.events[position].name));
    transform::keep_events(whole, positions);
}

/// Who wrote a chunk. A file with any chunk of jprof's is jprof's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Recorder {
    Other,
    Jprof,
    /// With `jfrsync`.
    JprofBesideJvm,
}

/// Adds a chunk to the builder, and says who wrote it, unless it is empty.
///
/// If the file `is_synced`, jprof's chunks already tell of the JVM and its pauses, so only samples are taken from others.
fn read_chunk(
    header: &Header,
    buffer: &mut ChunkBuffer,
    builder: &mut Builder,
    corrections: &mut Corrections,
    story: &mut Story,
    is_synced: bool,
) -> Result<Option<Recorder>, Problem> {
    let metadata = buffer.parse(&mut { header.metadata }, header.end, Metadata::parse)?;
    let describing = DESCRIBING_TYPES.map(|name| metadata.id(name));
    let mut constants = Constants::new(&metadata);
    // From the first describing event to the end of the last, which can be read only once all constants are known.
    let mut described_in: Option<Range<u64>> = None;
    let (mut start, mut story_events) = (header.events().start, StoryEvents::new(&metadata, is_synced));
    header.each_event(buffer, header.events(), |buffer, id, offset, end| {
        let start = std::mem::replace(&mut start, end);
        if describing.contains(&Some(id)) {
            described_in.get_or_insert(start..end).end = end;
        }
        if story_events.add(id, offset, end) {
            builder.hold(constants.footprint() + story_events.footprint())?;
        }
        if id == CHECKPOINT_EVENT { constants.add_checkpoint(buffer, offset, end, builder) } else { Ok(()) }
    })?;
    constants.stacks.index();
    let (mut info, mut values, mut described) = (ChunkInfo::default(), Vec::new(), story_events.footprint());
    header.each_event(buffer, described_in.unwrap_or_default(), |buffer, id, mut offset, end| {
        if !describing.contains(&Some(id)) {
            return Ok(());
        }
        let class = buffer.parse(&mut offset, end, |cursor| {
            let class = metadata.class(id)?;
            metadata.record(class, cursor, &mut values).map(|()| class)
        })?;
        let record = constants.record(class, &values);
        described += json_footprint(record.text("definition").as_bytes());
        builder.hold(constants.footprint() + described)?;
        info.add(&class.name, record)
    })?;
    story.read_chunk(&story_events, (header, &constants, &info), buffer, builder)?;
    let mut coverages = Vec::new();
    let known_events = builder.profile.events.len();
    for (event, _) in &info.own_events {
        coverages.push((builder.event(event)?, event.coverage.clone()));
    }
    Traces::scope(&constants.stacks.places, builder.allowance().spare_memory(), buffer.share(), |traces| {
        samples::read(header, &constants, &info, &mut buffer.share(), traces, builder, corrections)
    })?;
    coverages.retain(|(id, _)| id.index() < known_events);
    if info.lost_cpu_time_samples > 0 {
        let event = builder.event(&info.settings.event(Source::CpuTime, 0, true))?;
        coverages.push((event, Coverage { dropped: info.lost_cpu_time_samples, ..Coverage::default() }));
    }
    for (id, coverage) in coverages {
        transform::merge_coverage(&mut builder.profile.events[id.index()].coverage, coverage);
    }
    if info.has_lost_events {
        builder.warn(
            "the JDK's recorder lost events, so totals are low; give it a larger memorysize".to_owned(),
        );
    }
    if info.is_from_newer_jprof {
        builder.warn("a newer jprof wrote it, so weights may be misread; upgrade jprof".to_owned());
    }
    if !(is_synced && info.own_events.is_empty()) {
        builder.profile.origin.add_jvms(&info.origin());
    }
    let is_beside_jvm = metadata.id("jprof.Trust").is_some_and(|id| id >= IDS_BESIDE_JVM);
    let own = if is_beside_jvm { Recorder::JprofBesideJvm } else { Recorder::Jprof };
    let other = constants.first_threads.first().map(|_| Recorder::Other);
    Ok(if info.own_events.is_empty() { other } else { Some(own) })
}

/// A chunk's header. Offsets are those of the file.
struct Header {
    offset: u64,
    end: u64,
    metadata: u64,
    /// Nanoseconds since the epoch.
    start: u64,
    /// Nanoseconds.
    duration: u64,
    start_ticks: u64,
    ticks_per_second: u64,
}

impl Header {
    /// The header in these bytes; `None` if there are none.
    fn parse(bytes: &[u8], offset: u64) -> Result<Option<Header>, Problem> {
        let damaged = |reason| Err(Problem::at_offset(offset, reason));
        let (major, longs) = match bytes {
            [] => return Ok(None),
            _ if !bytes.starts_with(MAGIC) => return damaged("what follows is no chunk"),
            [_, _, _, _, high, low, _, _, rest @ ..] => {
                (u16::from_be_bytes([*high, *low]), rest.as_chunks().0)
            }
            _ => (1, &[][..]),
        };
        if !(1..=2).contains(&major) {
            return Err(Problem::Refused(format!(
                "it is JFR version {major}, and jprof reads 1 and 2; record with OpenJDK 8u262 or later"
            )));
        }
        let Ok(longs) = <[[u8; 8]; 7]>::try_from(longs) else {
            return damaged("it ends inside a chunk's header");
        };
        let [size, _, metadata, start, duration, start_ticks, ticks_per_second] =
            longs.map(u64::from_be_bytes);
        if metadata == 0 {
            return damaged("the recorder never finished the chunk");
        }
        if !(HEADER_SIZE as u64..size).contains(&metadata) || size > i64::MAX as u64 || ticks_per_second == 0
        {
            return damaged("a chunk's header is not valid");
        }
        let (end, metadata) = (offset + size, offset + metadata);
        Ok(Some(Header { offset, end, metadata, start, duration, start_ticks, ticks_per_second }))
    }

    fn check_complete(&self, available: u64) -> Result<(), Problem> {
        match self.end.checked_sub(available) {
            Some(missing @ 1..) => {
                Err(Problem::at_offset(available, &format!("it ends {missing} bytes before its chunk does")))
            }
            _ => Ok(()),
        }
    }

    /// Where its events are.
    fn events(&self) -> Range<u64> {
        self.offset + HEADER_SIZE as u64..self.end
    }

    /// Calls `visit` with the type of each event in a range, and the offsets at which its fields begin and end.
    fn each_event(
        &self,
        buffer: &mut ChunkBuffer,
        range: Range<u64>,
        mut visit: impl FnMut(&mut ChunkBuffer, u64, u64, u64) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut offset = range.start;
        while offset < range.end {
            let start = offset;
            let (end, id) = buffer.parse(&mut offset, self.end, |cursor| {
                let (end, id) = (start.saturating_add(cursor.number()?), cursor.number()?);
                // A file that jprof is lengthening has padding that reaches over the empty chunks after it.
                let end = if id == CHECKPOINT_EVENT { end.min(self.end) } else { end };
                let fits = (cursor.offset()..=self.end).contains(&end);
                if fits { Ok((end, id)) } else { Err(Fault::Invalid("an event has an impossible size")) }
            })?;
            visit(buffer, id, offset, end)?;
            offset = end;
        }
        Ok(())
    }

    fn nanoseconds(&self, ticks: i64) -> i64 {
        match self.ticks_per_second {
            NANOSECONDS_PER_SECOND => ticks,
            rate => (ticks as f64 * NANOSECONDS_PER_SECOND as f64 / rate as f64).round() as i64,
        }
    }

    /// The time since the epoch.
    fn time(&self, ticks: u64) -> Nanos {
        Nanos(self.start.saturating_add_signed(self.nanoseconds(ticks.wrapping_sub(self.start_ticks) as i64)))
    }
}
