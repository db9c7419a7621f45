//! Turns the JDK's events of pauses, throttling, the heap, the compilers and deadlocks into markers and counters.
//!
//! jprof's own chunks have these types too, but only as copies of their markers and counters, so they are not read.

mod collections;
mod periodic;
mod safepoints;
mod thread_dumps;

use std::time::Duration;

use rustc_hash::FxHashMap;

use self::collections::Collections;
use self::periodic::Periodic;
use self::safepoints::Safepoints;
use self::thread_dumps::ThreadDumps;
use super::Header;
use super::chunk_info::ChunkInfo;
use super::constants::{Constants, Record};
use super::cursor::{ChunkBuffer, LONGEST_RECORD};
use super::metadata::Metadata;
use crate::formats::input::{Builder, Problem};
use crate::model::{
    CounterReading, Event, EventKind, JvmCounter, Marker, MarkerValue, Nanos, Stall, StallTotal, ThreadId,
    code_cache_full, cut_text,
};

const ALLOCATION_STALL: &str = "jdk.ZAllocationStall";
const CODE_CACHE_FULL: &str = "jdk.CodeCacheFull";
/// The most bytes that are kept of the name of a collector, a cause or an operation.
const LONGEST_NAME: usize = 64;
/// About how much is held for an event until its chunk ends.
const BYTES_PER_EVENT: usize = 128;

/// Which reader takes a type.
#[derive(Clone, Copy)]
enum Topic {
    Collections,
    Safepoints,
    Periodic,
    ThreadDumps,
    Single,
}

/// Where a chunk has the events that [`Story::read_chunk`] takes.
pub struct StoryEvents {
    topics: FxHashMap<u64, Topic>,
    /// Each one's type, and the offsets at which its fields begin and end.
    places: Vec<(u64, u64, u64)>,
}

impl StoryEvents {
    pub fn new(metadata: &Metadata, is_synced: bool) -> StoryEvents {
        let types: [(&[&str], Topic); 5] = [
            (&collections::TYPES, Topic::Collections),
            (&safepoints::TYPES, Topic::Safepoints),
            (&periodic::TYPES, Topic::Periodic),
            (&[thread_dumps::TYPE], Topic::ThreadDumps),
            (&[ALLOCATION_STALL, CODE_CACHE_FULL], Topic::Single),
        ];
        let is_foreign = !is_synced && metadata.id("jprof.Trust").is_none();
        let names = types.into_iter().flat_map(|(names, topic)| names.iter().map(move |name| (name, topic)));
        let topics =
            names.filter_map(|(name, topic)| Some((metadata.id(name).filter(|_| is_foreign)?, topic)));
        StoryEvents { topics: topics.collect(), places: Vec::new() }
    }

    /// Takes note of an event, and says whether it is one of these.
    #[inline]
    pub fn add(&mut self, id: u64, offset: u64, end: u64) -> bool {
        // The dump of very many threads may be too long to read, which must not cost the rest of its chunk.
        let is_wanted = self.topics.contains_key(&id) && end - offset < LONGEST_RECORD;
        self.places.extend(is_wanted.then_some((id, offset, end)));
        is_wanted
    }

    /// About how many bytes reading them takes.
    pub fn footprint(&self) -> usize {
        BYTES_PER_EVENT * self.places.len()
    }
}

/// What one chunk leaves for the next.
#[derive(Default)]
pub struct Story {
    process: u64,
    collections: Collections,
    periodic: Periodic,
    thread_dumps: ThreadDumps,
    findings: Findings,
}

/// What holds for the whole file.
#[derive(Default)]
struct Findings {
    has_entries: bool,
    /// For a kind of stall, the longest that the recorder may have left out.
    thresholds: FxHashMap<Stall, Duration>,
    /// The time between readings of the cgroup's throttling.
    throttling_seen_for: Nanos,
}

impl Story {
    /// Adds a chunk's markers and readings, with their times since the epoch.
    pub fn read_chunk(
        &mut self,
        events: &StoryEvents,
        (header, constants, info): (&Header, &Constants, &ChunkInfo),
        buffer: &mut ChunkBuffer,
        builder: &mut Builder,
    ) -> Result<(), Problem> {
        if events.topics.is_empty() {
            return Ok(());
        }
        if let Some(process) = info.process.filter(|&process| process != self.process) {
            *self = Story { process, findings: std::mem::take(&mut self.findings), ..Story::default() };
        }
        let Story { process, collections, periodic, thread_dumps, findings } = self;
        let mut chunk =
            Chunk { header, constants, info, builder, findings, process: *process, seen: Vec::new() };
        let (mut safepoints, mut values, mut inner) = (Safepoints::default(), Vec::new(), Vec::new());
        collections.begin_chunk();
        periodic.begin_chunk();
        for &(id, mut offset, end) in &events.places {
            let class = buffer.parse(&mut offset, end, |cursor| {
                let class = constants.metadata.class(id)?;
                constants.metadata.record(class, cursor, &mut values).map(|()| class)
            })?;
            let (name, event) = (class.name.as_str(), constants.record(class, &values));
            match events.topics[&id] {
                Topic::Collections => {
                    let space = event.structure("heapSpace", buffer, end, &mut inner)?;
                    collections.add(name, event, amount(space, "committedSize"), &mut chunk)?;
                }
                Topic::Safepoints => safepoints.add(name, event, &chunk),
                Topic::Periodic => periodic.add(name, event, &mut chunk)?,
                Topic::ThreadDumps => {
                    thread_dumps.add(chunk.interval(event).start, event.text("result"), &mut chunk)?;
                }
                Topic::Single => chunk.add_single(name, event)?,
            }
        }
        if collections.end_chunk(&mut chunk)?.has_z {
            chunk.close(Stall::Allocation, chunk.threshold(ALLOCATION_STALL))?;
        }
        safepoints.end_chunk(&mut chunk)?;
        periodic.end_chunk(&mut chunk)
    }

    /// Whether any marker or reading was found.
    pub fn has_entries(&self) -> bool {
        self.findings.has_entries
    }

    /// Says, in each event's notes, which totals the recorder's settings have made low.
    pub fn add_notes(&self, events: &mut Vec<Event>, duration: Nanos) {
        let Findings { thresholds, throttling_seen_for: seen, .. } = &self.findings;
        let low = |(stall, what): (Stall, &str)| {
            let least = thresholds.get(&stall)?;
            Some(format!("{what} under {least:?} were not recorded, so their count and total are low."))
        };
        let kinds = [
            (Stall::Gc, "GC pauses"),
            (Stall::Safepoint, "Safepoints"),
            (Stall::TimeToSafepoint, "Times to safepoint"),
            (Stall::Allocation, "Allocation stalls"),
        ];
        let mut notes: Vec<String> = kinds.into_iter().filter_map(low).collect();
        if seen.0 > 0 && seen.0 < duration.0 - duration.0 / 20 {
            let percent = 100.0 * seen.0 as f64 / duration.0 as f64;
            notes.push(format!(
                "Throttling was read over only {percent:.0}% of the time, so its total may be low."
            ));
        }
        if events.is_empty() && !notes.is_empty() {
            events.push(Event::of_kind(EventKind::Unknown));
        }
        events.iter_mut().for_each(|event| event.coverage.notes.extend_from_slice(&notes));
    }
}

/// The time that an event took, since the epoch.
#[derive(Clone, Copy, Default)]
struct Interval {
    start: Nanos,
    end: Nanos,
}

impl Interval {
    fn duration(self) -> Nanos {
        Nanos(self.end.0.saturating_sub(self.start.0))
    }
}

/// A chunk, and where its markers and readings go.
struct Chunk<'a> {
    header: &'a Header,
    constants: &'a Constants<'a>,
    info: &'a ChunkInfo,
    builder: &'a mut Builder,
    findings: &'a mut Findings,
    process: u64,
    /// The kinds of stall that have a marker.
    seen: Vec<Stall>,
}

impl Chunk<'_> {
    fn span(&self, event: Record, field: &str) -> Nanos {
        Nanos(self.header.nanoseconds(event.number(field) as i64).max(0) as u64)
    }

    fn interval(&self, event: Record) -> Interval {
        let start = self.header.time(event.number("startTime"));
        Interval { start, end: start.saturating_add(self.span(event, "duration")) }
    }

    /// The threshold of a type, if the settings say that it was recorded throughout the chunk.
    fn threshold(&self, type_name: &str) -> Option<Duration> {
        self.info.settings.threshold_if_enabled(self.constants.metadata.id(type_name)?)
    }

    fn add_single(&mut self, type_name: &str, event: Record) -> Result<(), Problem> {
        let interval = self.interval(event);
        if type_name == ALLOCATION_STALL {
            let thread = Some(event.number("eventThread")).filter(|&key| key != 0);
            let thread = thread.map(|key| self.builder.thread(self.constants.thread(key))).transpose()?;
            let total = StallTotal::single(interval.duration());
            return self.add_marker(Stall::Allocation, "", thread, interval, total.values().into());
        }
        self.findings.has_entries = true;
        let schema = code_cache_full();
        let (name, schema) = (schema.name.clone(), self.builder.profile.timeline.schemas.intern(schema));
        self.builder.marker(Marker { schema, name, start: interval.start, ..Marker::default() })
    }

    /// Adds the marker of stalls of the whole process. It gets its kind's name if `name` is empty.
    fn add_stalls(
        &mut self,
        stall: Stall,
        name: &str,
        during: Interval,
        total: StallTotal,
    ) -> Result<(), Problem> {
        let unknown = |(_, unit): &(_, Option<_>)| {
            unit.map_or(MarkerValue::Text(String::new()), |_| MarkerValue::Number(0))
        };
        let values = total.values().into_iter().chain(stall.details().iter().map(unknown));
        self.add_marker(stall, name, None, during, values.collect())
    }

    fn add_marker(
        &mut self,
        stall: Stall,
        name: &str,
        thread: Option<ThreadId>,
        during: Interval,
        values: Vec<MarkerValue>,
    ) -> Result<(), Problem> {
        self.findings.has_entries = true;
        if !self.seen.contains(&stall) {
            self.seen.push(stall);
        }
        let schemas = &mut self.builder.profile.timeline.schemas;
        let schema = schemas.intern(stall.schema());
        let name = if name.is_empty() { stall.name() } else { name }.to_owned();
        let (start, duration) = (during.start, during.duration());
        self.builder.marker(Marker { schema, name, thread, start, duration, values, ..Marker::default() })
    }

    /// Ends a kind of stall, of which the recorder has kept all that reach `threshold`, if that is known.
    ///
    /// To have seen none says that there were none only if it has kept all.
    fn close(&mut self, stall: Stall, threshold: Option<Duration>) -> Result<(), Problem> {
        match (threshold, self.seen.contains(&stall)) {
            (Some(Duration::ZERO), false) => {
                let start = Nanos(self.header.start);
                self.add_stalls(stall, "", Interval { start, end: start }, StallTotal::default())
            }
            (Some(least), true) if !least.is_zero() => {
                let known = self.findings.thresholds.entry(stall).or_default();
                *known = least.max(*known);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn add_reading(&mut self, counter: JvmCounter, time: Nanos, value: Option<u64>) -> Result<(), Problem> {
        let Some(value) = value else { return Ok(()) };
        self.findings.has_entries = true;
        let counter = self.builder.profile.timeline.counters.intern(counter.counter(self.process));
        self.builder.reading(CounterReading { counter, time, value })
    }
}

/// A `long`, unless it is missing or negative, as the JDK's values for "not available" are.
fn amount(event: Record, field: &str) -> Option<u64> {
    Some(event.number(field)).filter(|&number| number as i64 >= 0 && event.has(field))
}

fn name_in(event: Record, field: &str) -> String {
    cut_text(event.text(field), LONGEST_NAME).to_owned()
}
