//! Reads pprof's protobuf, a sample at a time.

use std::io::{self, BufRead, Read};

use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use rustc_hash::FxHashMap;

use super::message;
use super::write::Provenance;
use crate::formats::input::{Builder, Problem, Span, frame_text, limits, read_varint};
use crate::formats::tables::{STATE_KEYS, THREAD_ID_KEYS, THREAD_NAME_KEYS};
use crate::formats::{READABLE, collapsed};
use crate::model::{
    EVENT_KINDS, Event, EventId, EventKind, FrameId, FrameKind, LabelSet, Nanos, Sample, Thread, ThreadState,
    Unit,
};

const SAMPLE_TAG: u32 = 2;
const LOCATION_TAG: u32 = 4;
const STRING_TAG: u32 = 6;
const TIME_TAG: u32 = 9;
const DURATION_TAG: u32 = 10;
/// OpenTelemetry's key, which on the JVM is `Thread.getId()`.
const JAVA_ID_KEY: &str = "thread.id";
const LAST_TAG: u32 = 15;
/// About how many bytes an entry of a table takes, beside what it holds.
const PER_ENTRY: usize = 96;
/// The counts that say how many observations the value after them holds.
const OBSERVATIONS: [&str; 2] = ["samples", "contentions"];

/// Passes over one field, and gives its tag and what it holds if that has a length.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (tag, wire_type) = decode_key(rest).ok()?;
    let number = decode_varint(rest).ok()?;
    match wire_type {
        WireType::Varint => Some((tag, &[])),
        WireType::LengthDelimited => Some((tag, rest.split_off(..usize::try_from(number).ok()?)?)),
        _ => None,
    }
}

/// Whether a file that begins with these bytes is pprof.
pub fn is_pprof(mut head: &[u8]) -> bool {
    (0..2).all(|_| next_field(&mut head).is_some_and(|(tag, _)| tag <= LAST_TAG))
}

/// Calls `visit` with each field's tag, all its bytes, and what it holds.
fn each_field(
    bytes: &[u8],
    mut visit: impl FnMut(u32, &[u8], &[u8]) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut rest = bytes;
    while !rest.is_empty() {
        let start = bytes.len() - rest.len();
        let damaged = |reason: &str| Problem::at_offset(start as u64, reason);
        let (tag, body) =
            next_field(&mut rest).ok_or_else(|| damaged("a field of pprof is cut short or not valid"))?;
        limits::PPROF_ENTRY.check(body.len())?;
        visit(tag, &bytes[start..bytes.len() - rest.len()], body).map_err(|problem| match problem {
            Problem::Damaged(reason) => damaged(&reason),
            refused => refused,
        })?;
    }
    Ok(())
}

fn invalid(error: prost::DecodeError) -> Problem {
    Problem::Damaged(error.to_string())
}

/// Adds an event for each sample type that is not just another's count.
pub fn read(input: &mut dyn Read, builder: &mut Builder) -> Result<(), Problem> {
    let mut bytes = Vec::new();
    builder.read_to_end(input, &mut bytes)??;
    let (mut tables, mut table_bytes) = (message::Profile::default(), 0);
    each_field(&bytes, |tag, field, _| {
        if tag == SAMPLE_TAG {
            return Ok(());
        }
        tables.merge(field).map_err(invalid)?;
        table_bytes += PER_ENTRY
            + match (tag, tables.location.last()) {
                (STRING_TAG, _) => field.len(),
                (LOCATION_TAG, Some(last)) => PER_ENTRY + last.line.capacity() * size_of::<message::Line>(),
                _ => 2 * size_of::<u64>() * field.len(),
            };
        builder.hold(table_bytes)
    })?;
    if tables.string_table.first().is_none_or(|first| !first.is_empty()) || tables.sample_type.is_empty() {
        return Err(Problem::Refused(format!("it is protobuf but not a whole pprof profile; {READABLE}")));
    }
    limits::EVENTS.check(tables.sample_type.len())?;
    let mut reader = Reader::new(&tables, builder)?;
    each_field(&bytes, |tag, _, body| match tag {
        SAMPLE_TAG => reader.add(&message::Sample::decode(body).map_err(invalid)?),
        _ => Ok(()),
    })
}

/// The time that a profile covers. Its fields may be anywhere, so the others are passed over.
pub fn span(input: &mut dyn BufRead) -> Option<Span> {
    let (mut start, mut duration) = (0, 0);
    while !input.fill_buf().ok()?.is_empty() {
        let (key, number) = (read_varint(input).ok()?, read_varint(input).ok()?);
        match (u32::try_from(key >> 3).ok()?, WireType::try_from(key & 7).ok()?) {
            (TIME_TAG, WireType::Varint) => start = number.cast_signed(),
            (DURATION_TAG, WireType::Varint) => duration = number.cast_signed(),
            (_, WireType::Varint) => {}
            (_, WireType::LengthDelimited) => _ = io::copy(&mut input.take(number), &mut io::sink()).ok()?,
            _ => return None,
        }
    }
    Some(Span::starting(Nanos(start.try_into().ok()?), Nanos(duration.try_into().ok()?)))
}

/// An event, and where a sample has its values.
struct Column {
    event: EventId,
    interval: u64,
    weight: usize,
    /// How many of the event's unit one of the file's is.
    scale: u64,
    count: Option<usize>,
}

struct Reader<'a> {
    tables: &'a message::Profile,
    builder: &'a mut Builder,
    is_own: bool,
    columns: Vec<Column>,
    locations: FxHashMap<u64, &'a message::Location>,
    functions: FxHashMap<u64, &'a message::Function>,
    /// The frames of a location, as a leaf or not, from the innermost.
    frames: FxHashMap<(u64, bool), Vec<FrameId>>,
}

impl<'a> Reader<'a> {
    fn new(tables: &'a message::Profile, builder: &'a mut Builder) -> Result<Reader<'a>, Problem> {
        let provenance = tables.comment.iter().find_map(|&at| Provenance::of_comment(tables.string(at)));
        let origin = &mut builder.profile.origin;
        *origin = provenance.as_ref().map(|it| it.origin.clone()).unwrap_or_default();
        origin.start = Nanos(tables.time_nanos.try_into().unwrap_or(0));
        origin.duration = Nanos(tables.duration_nanos.try_into().unwrap_or(0));
        let names =
            |at: usize| tables.sample_type.get(at).map(|it| (tables.string(it.kind), tables.string(it.unit)));
        let mut columns = Vec::new();
        for (weight, (name, unit)) in (0..).map_while(names).enumerate() {
            let is_count = |at| names(at).is_some_and(|(name, _)| OBSERVATIONS.contains(&name));
            if names(weight + 1)
                .is_some_and(|(_, next)| is_count(weight) || unit == "count" && next == "bytes")
            {
                continue;
            }
            let (mut event, scale) = event_of(tables, name, unit);
            // Two types of one kind are two measures, and must not add up.
            if builder.profile.events.iter().any(|known| known.name == event.name) {
                event.name = if name == event.name { format!("{name}-{unit}") } else { name.to_owned() };
            }
            // Without states, every thread would pass for running.
            if event.kind.spec().keeps_states()
                && !tables.string_table.iter().any(|text| STATE_KEYS.contains(&&**text))
            {
                event.kind = EventKind::Unknown;
            }
            let event = provenance.as_ref().map_or(event, |it| it.event.clone());
            let count = weight.checked_sub(1).filter(|&at| is_count(at));
            columns.push(Column {
                event: builder.event(&event)?,
                interval: event.interval,
                weight,
                scale,
                count,
            });
        }
        Ok(Reader {
            tables,
            builder,
            is_own: provenance.is_some(),
            columns,
            locations: tables.location.iter().map(|location| (location.id, location)).collect(),
            functions: tables.function.iter().map(|function| (function.id, function)).collect(),
            frames: FxHashMap::default(),
        })
    }

    fn add(&mut self, sample: &message::Sample) -> Result<(), Problem> {
        if sample.value.len() != self.tables.sample_type.len() {
            return Err(Problem::Damaged("a sample has the wrong number of values".into()));
        }
        if sample.value.iter().any(|&value| value < 0) {
            return Err(Problem::Refused(
                "it is a difference of profiles; give `jprof diff` the two sides".into(),
            ));
        }
        let mut frames = Vec::new();
        for (depth, &id) in sample.location_id.iter().enumerate() {
            if !self.frames.contains_key(&(id, depth == 0)) {
                let resolved = self.resolve(id, depth == 0)?;
                self.builder.keep_names(PER_ENTRY + size_of_val(&resolved[..]))?;
                self.frames.insert((id, depth == 0), resolved);
            }
            frames.extend_from_slice(&self.frames[&(id, depth == 0)]);
            limits::DEPTH.check(frames.len())?;
        }
        let root = frames
            .last()
            .and_then(|&root| collapsed::thread_of_root(&self.builder.profile.function_of(root).name));
        frames.pop_if(|_| root.is_some());
        let (mut thread, mut state) = (root.unwrap_or_default(), ThreadState::Running);
        let labels = self.labels(sample, &mut thread, &mut state);
        let labels = self.builder.label_set(labels)?;
        let (stack, thread) = (self.builder.stack(frames.into_iter().rev())?, self.builder.thread(thread)?);
        let is_seen =
            |column: &&Column| column.count.into_iter().chain([column.weight]).any(|at| sample.value[at] > 0);
        for column in self.columns.iter().filter(is_seen) {
            let weight = sample.value[column.weight].unsigned_abs().saturating_mul(column.scale);
            let intervals = weight.checked_div(column.interval).unwrap_or(1).max(1);
            let count = column.count.map_or(intervals, |at| sample.value[at].unsigned_abs());
            let event = column.event;
            self.builder.untimed_sample(Sample {
                event,
                thread,
                stack,
                weight,
                count,
                state,
                labels,
                ..Sample::default()
            })?;
        }
        Ok(())
    }

    /// A sample's labels of text, but for those that give its thread and state.
    fn labels(&self, sample: &message::Sample, thread: &mut Thread, state: &mut ThreadState) -> LabelSet {
        LabelSet::new(sample.label.iter().filter_map(|label| {
            let (key, text) = (self.tables.string(label.key), self.tables.string(label.text));
            if THREAD_NAME_KEYS.contains(&key) {
                // async-profiler's converter gives the thread's label here.
                match collapsed::thread_of_root(text).filter(|_| !self.is_own) {
                    Some(labelled) => *thread = labelled,
                    None => text.clone_into(&mut thread.name),
                }
            } else if THREAD_ID_KEYS.contains(&key) {
                let id = text.parse().or(u64::try_from(label.number)).unwrap_or(0);
                match u32::try_from(id) {
                    Ok(id) if key != JAVA_ID_KEY => thread.os_id = id,
                    _ => thread.java_id = id,
                }
            } else if let Some(named) = state_named(text).filter(|_| STATE_KEYS.contains(&key)) {
                *state = named;
            } else {
                return Some((key, text));
            }
            None
        }))
    }

    fn resolve(&mut self, id: u64, is_leaf: bool) -> Result<Vec<FrameId>, Problem> {
        let lacks = |what| Problem::Damaged(format!("a sample refers to a {what} that the file lacks"));
        let location = self.locations.get(&id).ok_or_else(|| lacks("location"))?;
        if location.line.is_empty() {
            let function = crate::model::Function::named(&format!("{:#x}", location.address));
            return Ok(vec![self.builder.frame(function, FrameKind::Native, 0)?]);
        }
        let mut frames = Vec::new();
        for (at, line) in location.line.iter().enumerate() {
            let entry = self.functions.get(&line.function_id).ok_or_else(|| lacks("function"))?;
            let name = self.tables.string(if self.is_own || entry.name == 0 {
                entry.system_name
            } else {
                entry.name
            });
            let (mut function, kind) = frame_text::parse(name, is_leaf && at == 0);
            if let Some(file) =
                self.tables.string(entry.filename).rsplit('/').next().filter(|it| !it.is_empty())
            {
                file.clone_into(&mut function.file);
            }
            let line = line.line.try_into().unwrap_or(0);
            frames.push(self.builder.frame(function, kind, line)?);
        }
        Ok(frames)
    }
}

/// The event of a sample type, and how many of its unit one of the file's is.
fn event_of(tables: &message::Profile, name: &str, unit: &str) -> (Event, u64) {
    let (unit, scale) = unit_named(unit);
    let spec = EVENT_KINDS.iter().find(|spec| spec.pprof_types.contains(&name));
    let (name, kind) = spec.map_or((name, EventKind::Unknown), |spec| (spec.name, spec.kind));
    let period = tables.period_type.as_ref().map(|period| unit_named(tables.string(period.unit)));
    let interval = match period {
        _ if unit == Unit::Count => 1,
        Some((of, scale)) if of == unit && (tables.period > 1 || tables.period == 1 && scale > 1) => {
            tables.period.unsigned_abs().saturating_mul(scale)
        }
        _ => 0,
    };
    (Event { name: name.to_owned(), kind, unit, interval, ..Event::default() }, scale)
}

/// The state that jprof or `Thread.State` means by a name.
fn state_named(name: &str) -> Option<ThreadState> {
    match name {
        "RUNNABLE" => Some(ThreadState::Running),
        "BLOCKED" => Some(ThreadState::Lock),
        "WAITING" | "TIMED_WAITING" => Some(ThreadState::Wait),
        _ => ThreadState::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(name)),
    }
}

/// A unit under any of the names that pprof knows, and how many of the model's unit it is.
fn unit_named(name: &str) -> (Unit, u64) {
    const SECOND: u64 = 1_000_000_000;
    let name = name.to_lowercase();
    match name.strip_suffix('s').filter(|singular| singular.chars().count() > 1).unwrap_or(&name) {
        "nanosecond" | "ns" => (Unit::Nanoseconds, 1),
        "microsecond" | "us" | "μs" => (Unit::Nanoseconds, 1_000),
        "millisecond" | "ms" => (Unit::Nanoseconds, 1_000_000),
        "second" | "sec" | "s" => (Unit::Nanoseconds, SECOND),
        "minute" => (Unit::Nanoseconds, 60 * SECOND),
        "hour" | "hr" => (Unit::Nanoseconds, 3600 * SECOND),
        "byte" | "b" => (Unit::Bytes, 1),
        "kilobyte" | "kbyte" | "kb" => (Unit::Bytes, 1 << 10),
        "megabyte" | "mbyte" | "mb" => (Unit::Bytes, 1 << 20),
        "gigabyte" | "gbyte" | "gb" => (Unit::Bytes, 1 << 30),
        _ => (Unit::Count, 1),
    }
}
