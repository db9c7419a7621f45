//! Writes one event as pprof.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::message;
use crate::formats::excerpt::{Encoded, Excerpt};
use crate::formats::tables::{
    ENTRY_SIZE, FRAGMENT_SIZE, Group, NewEntries, Tables, labels_of, sample_type, signed,
};
use crate::model::{Event, EventId, Id, LabelSets, Origin, Profile, Sample};
use crate::options::View;
use crate::transform::Selected;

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
    pub with_threads: bool,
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
pub fn write(window: &Selected, id: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let event = window.event(id);
    let (name, unit) = sample_type(&event);
    let observations = Column { sample_type: ("samples", "count"), value: |sample| sample.count };
    let weights = Column { sample_type: (name, unit), value: |sample| sample.weight };
    // Two types cannot have one name, and an input of plain samples has nothing but its counts.
    let columns = if name == "samples" { vec![weights] } else { vec![observations, weights] };
    let layout = Layout { columns, period_type: (name, unit), with_threads: true };
    let mut encoder = Encoder::new(&event, &window.origin, view, &layout);
    let provenance = Provenance { origin: window.origin.clone(), event: event.clone() };
    let comment = encoder.tables.string(&(COMMENT_PREFIX.to_owned() + &serde_json::to_string(&provenance)?));
    encoder.message.comment.push(comment.into());
    let mut out = GzEncoder::new(out, Compression::default());
    window.each_part(|part| {
        encoder.tables.begin_part(part.profile);
        let mut samples: Vec<&Sample> = part.samples_of(id).collect();
        for (group, members) in encoder.tables.groups(&event, &mut samples, layout.with_threads) {
            encoder.add(part.profile, &part.profile.label_sets, group, members);
            if encoder.tables.new.bytes > FRAGMENT_SIZE {
                out.write_all(&encoder.fragment())?;
            }
        }
        Ok(())
    })?;
    out.write_all(&encoder.fragment())?;
    out.finish().map(drop)
}

/// An excerpt as pprof.
pub fn encode(excerpt: &Excerpt, layout: &Layout) -> Encoded {
    let Excerpt { profile, start, duration, .. } = *excerpt;
    let (event, mut samples) = (&profile.events[excerpt.event.index()], excerpt.samples.to_vec());
    let mut encoder =
        Encoder::new(event, &Origin { start, duration, ..Origin::default() }, excerpt.view, layout);
    encoder.tables.max_depth = excerpt.max_depth;
    encoder.tables.begin_part(profile);
    for (group, members) in encoder.tables.groups(event, &mut samples, layout.with_threads) {
        encoder.add(profile, excerpt.label_sets, group, members);
    }
    let (samples, has_cut_stack) = (encoder.message.sample.len(), encoder.tables.has_cut_stack);
    let bytes = encoder.fragment();
    Encoded { pprof_bytes: bytes.len(), bytes, samples, has_cut_stack }
}

/// The bytes, gzipped.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes)?;
    packer.finish()
}

/// A message in the making.
struct Encoder<'a> {
    layout: &'a Layout<'a>,
    tables: Tables<'a>,
    /// What is not written yet, but for the tables' entries.
    message: message::Profile,
}

impl<'a> Encoder<'a> {
    fn new(event: &Event, origin: &Origin, view: &'a View, layout: &'a Layout) -> Encoder<'a> {
        let mut tables = Tables::new(view);
        let mut value_type = |(kind, unit)| message::ValueType {
            kind: tables.string(kind).into(),
            unit: tables.string(unit).into(),
        };
        let message = message::Profile {
            sample_type: layout.columns.iter().map(|column| value_type(column.sample_type)).collect(),
            // It tells viewers that there is no binary to look for.
            mapping: vec![message::Mapping {
                id: 1,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
            }],
            time_nanos: signed(origin.start.0),
            duration_nanos: signed(origin.duration.0),
            period_type: Some(value_type(layout.period_type)),
            period: signed(event.interval.max(1)),
            ..message::Profile::default()
        };
        Encoder { layout, tables, message }
    }

    fn add(&mut self, profile: &Profile, sets: &LabelSets, group: Group, members: &[&Sample]) {
        let sum = |column: &Column| {
            signed(members.iter().map(|sample| (column.value)(sample)).fold(0, u64::saturating_add))
        };
        let sample = message::Sample {
            location_id: self.tables.locations_of(profile, group).into_iter().map(u64::from).collect(),
            value: self.layout.columns.iter().map(sum).collect(),
            label: labels(profile, sets, group, self.layout, &mut self.tables),
        };
        self.tables.new.bytes +=
            2 * ENTRY_SIZE + size_of_val(&sample.location_id[..]) + size_of_val(&sample.label[..]);
        self.message.sample.push(sample);
    }

    /// The bytes of all that is new.
    fn fragment(&mut self) -> Vec<u8> {
        let NewEntries { strings, functions, locations, .. } = std::mem::take(&mut self.tables.new);
        let location = locations.into_iter().map(|(id, location)| {
            let line = message::Line { function_id: location.function.into(), line: location.line.into() };
            message::Location { id: id.into(), mapping_id: 1, address: 0, line: vec![line] }
        });
        let function = functions.into_iter().map(|(id, entry)| {
            let [name, system_name, filename] = entry.map(u64::from);
            message::Function { id: id.into(), name, system_name, filename }
        });
        let (location, function, rest) =
            (location.collect(), function.collect(), std::mem::take(&mut self.message));
        message::Profile { location, function, string_table: strings, ..rest }.encode_to_vec()
    }
}

fn labels(
    profile: &Profile,
    sets: &LabelSets,
    group: Group,
    layout: &Layout,
    tables: &mut Tables,
) -> Vec<message::Label> {
    let thread = group.thread.filter(|_| layout.with_threads).and_then(|id| profile.threads.get(id.index()));
    let tid = thread.filter(|thread| thread.os_id != 0).map(|thread| thread.os_id.to_string());
    let pairs = [
        ("thread", thread.map(|thread| thread.name.as_str())),
        ("tid", tid.as_deref()),
        ("state", group.state.map(|state| state.name())),
    ];
    let label = |(key, text): (&str, Option<&str>)| {
        let text = tables.string(text.filter(|text| !text.is_empty())?).into();
        Some(message::Label { key: tables.string(key).into(), text, number: 0 })
    };
    let own: Vec<_> = labels_of(&sets[group.labels]).collect();
    pairs.into_iter().chain(own.iter().map(|(key, value)| (&**key, Some(*value)))).filter_map(label).collect()
}
