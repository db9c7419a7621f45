//! pprof: one event as gzipped protobuf.

pub(crate) mod message;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use serde::{Deserialize, Serialize};

pub use super::tables::sample_type;
use super::tables::{Group, Tables, signed};
use crate::model::{Event, EventId, Id, Nanos, Origin, Profile, Sample};
use crate::options::View;

/// pprof does not show a comment that begins with `#`. The digit is the version of what follows.
const COMMENT_PREFIX: &str = "#jprof1 ";

/// One of a sample's values.
pub struct Column<'a> {
    /// Its name and unit.
    pub sample_type: (&'a str, &'a str),
    /// What a sample adds to it.
    pub value: fn(&Sample) -> u64,
}

/// How an event is laid out for whoever will read it.
pub struct Layout<'a> {
    /// The values. Viewers show the last one first.
    pub columns: Vec<Column<'a>>,
    /// The name and unit of the interval.
    pub period_type: (&'a str, &'a str),
    /// Whether samples are labelled with their thread.
    pub thread_labels: bool,
    /// The time to give as the start.
    pub start: Nanos,
}

/// What pprof has no field for, which jprof keeps in a comment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub origin: Origin,
    pub event: Event,
}

impl Provenance {
    pub(crate) fn of_comment(comment: &str) -> Option<Provenance> {
        serde_json::from_str(comment.strip_prefix(COMMENT_PREFIX)?).ok()
    }
}

/// Writes one event, with each stack's number of samples and its weight.
pub fn write(profile: &Profile, id: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let event = profile.events.get(id.index()).cloned().unwrap_or_default();
    let (name, unit) = sample_type(&event);
    let observations = Column { sample_type: ("samples", "count"), value: |sample| sample.count.into() };
    let weights = Column { sample_type: (name, unit), value: |sample| sample.weight };
    // Two types cannot have one name, and an input of plain samples has nothing but its counts.
    let columns = if name == "samples" { vec![weights] } else { vec![observations, weights] };
    let layout =
        Layout { columns, period_type: (name, unit), thread_labels: true, start: profile.origin.start };
    let mut message = build(profile, &event, &profile.samples_of(id).collect::<Vec<_>>(), view, &layout);
    let provenance = Provenance { origin: profile.origin.clone(), event: event.clone() };
    message.comment.push(message.string_table.len() as u64);
    message.string_table.push(COMMENT_PREFIX.to_owned() + &serde_json::to_string(&provenance)?);
    out.write_all(&gzip(&message.encode_to_vec())?)
}

/// Some samples of an event as pprof, not yet gzipped, and how many stacks that holds.
pub fn encode(
    profile: &Profile,
    event: &Event,
    samples: &[&Sample],
    view: &View,
    layout: &Layout,
) -> (Vec<u8>, usize) {
    let message = build(profile, event, samples, view, layout);
    (message.encode_to_vec(), message.sample.len())
}

/// The bytes, gzipped.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes)?;
    packer.finish()
}

fn build(
    profile: &Profile,
    event: &Event,
    samples: &[&Sample],
    view: &View,
    layout: &Layout,
) -> message::Profile {
    let mut tables = Tables::new(profile, view);
    let mut value_type = |(kind, unit)| message::ValueType {
        kind: tables.string(kind) as u64,
        unit: tables.string(unit) as u64,
    };
    let sample_type = layout.columns.iter().map(|column| value_type(column.sample_type)).collect();
    let period_type = Some(value_type(layout.period_type));
    let sum = |column: &Column, members: &[&Sample]| {
        signed(members.iter().map(|sample| (column.value)(sample)).fold(0, u64::saturating_add))
    };
    let sample = (tables.group(samples, layout.thread_labels).into_iter())
        .map(|(group, members)| message::Sample {
            location_id: tables.locations_of(group).into_iter().map(|number| number as u64).collect(),
            value: layout.columns.iter().map(|column| sum(column, &members)).collect(),
            label: labels(profile, group, layout, &mut tables),
        })
        .collect();
    let location = tables.locations.iter().zip(1..).map(|(location, id)| {
        let line = message::Line { function_id: location.function as u64, line: location.line.into() };
        message::Location { id, mapping_id: 1, address: 0, line: vec![line] }
    });
    let function = tables.functions.iter().zip(1..).map(|(entry, id)| {
        let [name, system_name, filename] = entry.map(|position| position as u64);
        message::Function { id, name, system_name, filename }
    });
    message::Profile {
        sample_type,
        sample,
        // It tells viewers that there is no binary to look for.
        mapping: vec![message::Mapping {
            id: 1,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
        }],
        location: location.collect(),
        function: function.collect(),
        string_table: tables.strings.into_iter().collect(),
        time_nanos: signed(layout.start.0),
        duration_nanos: signed(profile.origin.duration.0),
        period_type,
        period: signed(event.interval.max(1)),
        comment: Vec::new(),
    }
}

fn labels(profile: &Profile, group: Group, layout: &Layout, tables: &mut Tables) -> Vec<message::Label> {
    let thread = group.thread.filter(|_| layout.thread_labels).and_then(|id| profile.threads.get(id.index()));
    let tid = thread.filter(|thread| thread.os_id != 0).map(|thread| thread.os_id.to_string());
    let pairs = [
        ("thread", thread.map(|thread| thread.name.as_str())),
        ("tid", tid.as_deref()),
        ("state", group.state.map(|state| state.name())),
    ];
    let label = |(key, text): (&str, Option<&str>)| {
        let text = tables.string(text.filter(|text| !text.is_empty())?) as u64;
        Some(message::Label { key: tables.string(key) as u64, text, number: 0 })
    };
    pairs.into_iter().filter_map(label).collect()
}
