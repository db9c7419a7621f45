//! Writes every event into one export request.

use std::io::{self, Write};

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::message::{self, AnyValue, Attribute, Dictionary, KeyValue};
use crate::bounded::{Interner, Run, Scratch, Sorter};
use crate::formats::excerpt::{Encoded, Excerpt, type_name};
use crate::formats::tables::{
    ENTRY_SIZE, FRAGMENT_SIZE, Group, NewEntries, Tables, labels_of, sample_type, signed,
};
use crate::model::{Event, Id, LabelSet, LabelSets, Origin, Profile, Sample, TraceLink, cut_text};
use crate::options::View;
use crate::transform::{NominalCount, Selected};

/// The fields that lead from a request to its samples.
const RESOURCE_PROFILES: u32 = 1;
const SCOPE_PROFILES: u32 = 2;
const PROFILES: u32 = 2;
const SAMPLES: u32 = 2;
/// The request's other field.
const DICTIONARY: u32 = 2;

/// The most that pprof takes for a sample, for each of its frames, and for each of its labels.
const PPROF_SAMPLE_BYTES: [usize; 3] = [20, 3, 10];
/// The most that a location and its function take in pprof, beyond what they take here.
const PPROF_LOCATION_BYTES: usize = 12;
/// What a link takes in pprof beyond what it takes here: its ids as text, and their labels.
const PPROF_LINK_BYTES: usize = 48;

/// A sample's event, its stack, its attributes, and its link.
type SampleKey = (u16, u32, Vec<u32>, u32);

/// The attribute that names the service.
pub const SERVICE_NAME: &str = "service.name";

/// Writes the body of an export request.
///
/// A large dictionary comes in several fields, which protobuf merges into one. A classic view follows async-profiler:
/// values are numbers of samples unless it asks for totals, a thread is no frame, and there is always a profile.
pub fn write(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let view = &View { per_thread: view.per_thread && !view.is_classic, ..view.clone() };
    let mut encoder = Encoder::new(&window.events, view, window.sorter(), FRAGMENT_SIZE);
    (encoder.has_counts, encoder.is_classic) = (view.is_classic && !view.total, view.is_classic);
    let mut out = io::BufWriter::new(out);
    window.each_part(|part| encoder.add(part.profile, &part.profile.label_sets, part.samples(), &mut out))?;
    encoder.finish(&window.origin, &attributes_of(&window.origin), &mut out)?;
    out.flush()
}

/// An excerpt as an export request, whose resource has these attributes and the pid.
pub fn encode(excerpt: &Excerpt, attributes: &[(String, String)]) -> Encoded {
    let Excerpt { profile, start, duration, .. } = *excerpt;
    let (sorter, mut bytes) = (Sorter::new(&Scratch::default(), usize::MAX), Vec::new());
    let events = profile.events.iter().map(|event| Event { name: type_name(&event.name), ..event.clone() });
    let events: Vec<Event> = events.collect();
    let mut encoder = Encoder::new(&events, excerpt.view, sorter, usize::MAX);
    (encoder.tables.max_depth, encoder.max_value_bytes) = (excerpt.max_depth, excerpt.max_value_bytes);
    encoder
        .add(profile, excerpt.label_sets, excerpt.samples.iter().copied(), &mut bytes)
        .expect("nothing leaves memory");
    let (samples, has_cut_stack) = (encoder.groups, encoder.tables.has_cut_stack);
    let growth = encoder.pprof_sample_bytes + PPROF_LOCATION_BYTES * encoder.tables.new.locations.len();
    let origin = Origin { start, duration, pid: profile.origin.pid, ..Origin::default() };
    encoder.finish(&origin, attributes, &mut bytes).expect("nothing leaves memory");
    Encoded { pprof_bytes: bytes.len() + growth, bytes, samples, has_cut_stack }
}

/// Why a server that answered an export with success still rejected some of it, if it did.
pub fn rejection(response: &[u8]) -> Option<String> {
    let partial = message::ExportResponse::decode(response).ok()?.partial_success;
    (partial.rejected_profiles > 0).then_some(partial.error_message)
}

/// The words in a server's answer to an export that failed.
pub fn failure(response: &[u8]) -> Option<String> {
    message::Status::decode(response).ok().map(|status| status.message)
}

/// The attributes of text that a profile gives its resource. The first names the service after the jar or main class.
pub fn attributes_of(origin: &Origin) -> Vec<(String, String)> {
    let known = [
        (SERVICE_NAME, origin.main_name().map_or("", |main| main.trim_end_matches(".jar"))),
        ("process.command_line", if origin.arguments().is_empty() { "" } else { &origin.command }),
        ("process.runtime.name", &origin.jvm_name),
        ("process.runtime.version", &origin.jvm_version),
    ];
    let attribute = |(key, value): (&str, &str)| match (key, value) {
        (SERVICE_NAME, "") => Some((key.to_owned(), "unknown_service:java".to_owned())),
        (_, "") => None,
        _ => Some((key.to_owned(), value.to_owned())),
    };
    known.into_iter().filter_map(attribute).collect()
}

fn text(text: &str) -> AnyValue {
    AnyValue { string_value: Some(text.to_owned()), int_value: None }
}

fn number(number: u64) -> AnyValue {
    AnyValue { string_value: None, int_value: Some(signed(number)) }
}

fn resource(origin: &Origin, attributes: &[(String, String)]) -> message::Resource {
    let pid = Some(("process.pid", number(origin.pid.into())));
    let pid = pid.filter(|(key, _)| origin.pid != 0 && attributes.iter().all(|(given, _)| given != key));
    let attributes = attributes.iter().map(|(key, value)| (key.as_str(), text(value))).chain(pid);
    message::Resource {
        attributes: attributes.map(|(key, value)| KeyValue { key: key.into(), value }).collect(),
    }
}

/// A request in the making.
struct Encoder<'a> {
    events: &'a [Event],
    tables: Tables<'a>,
    attributes: Interner,
    stacks: Interner,
    links: Interner,
    /// The entries that are not written yet, but for those of `tables`.
    dictionary: Dictionary,
    fragment_size: usize,
    /// The weight of each distinct sample.
    samples: Sorter<SampleKey, u64>,
    /// Whether that is a number of samples instead.
    has_counts: bool,
    /// Whether it leaves out a spare event, and has a profile even without samples.
    is_classic: bool,
    max_value_bytes: usize,
    /// No less than the number of distinct samples.
    groups: usize,
    /// What the samples would take in pprof, where they cannot share a stack.
    pprof_sample_bytes: usize,
}

impl<'a> Encoder<'a> {
    fn new(
        events: &'a [Event],
        view: &'a View,
        samples: Sorter<SampleKey, u64>,
        fragment_size: usize,
    ) -> Self {
        // Every table begins with its zero value, as the protocol requires.
        let dictionary = Dictionary {
            mapping_table: vec![Default::default()],
            location_table: vec![Default::default()],
            function_table: vec![Default::default()],
            link_table: vec![message::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: Vec::new(),
            attribute_table: vec![Default::default()],
            stack_table: vec![Default::default()],
        };
        let (attributes, stacks, links) = Default::default();
        Encoder {
            events,
            tables: Tables::new(view),
            attributes,
            stacks,
            links,
            dictionary,
            fragment_size,
            samples,
            has_counts: false,
            is_classic: false,
            max_value_bytes: usize::MAX,
            groups: 0,
            pprof_sample_bytes: 0,
        }
    }

    /// Adds some samples of one part.
    fn add<'p>(
        &mut self,
        profile: &Profile,
        sets: &LabelSets,
        samples: impl Iterator<Item = &'p Sample> + Clone,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.tables.begin_part(profile);
        self.attributes.forget_if_large();
        self.stacks.forget_if_large();
        self.links.forget_if_large();
        for (event, number) in self.events.iter().zip(0..) {
            if self.is_classic && event.is_spare(self.events) {
                continue;
            }
            let mut samples: Vec<&Sample> =
                samples.clone().filter(|sample| sample.event.0 == number).collect();
            let counting = self.has_counts.then(|| NominalCount::of(event));
            let value = |sample: &&Sample| counting.map_or(sample.weight, |it| it.count(sample));
            for (group, members) in self.tables.groups(event, &mut samples, true) {
                let locations = self.tables.locations_of(profile, group);
                let labels = &sets[group.labels];
                let link = TraceLink::of(labels).map_or(0, |link| self.link(link));
                let attributes = self.attributes_of(profile, group, labels, link != 0);
                let [per_sample, per_frame, per_label] = PPROF_SAMPLE_BYTES;
                self.pprof_sample_bytes +=
                    per_sample + per_frame * locations.len() + per_label * attributes.len();
                self.groups += 1;
                let key = (number, self.stack(locations), attributes, link);
                self.samples.add(key, members.iter().map(value).fold(0, u64::saturating_add))?;
                if self.tables.new.bytes > self.fragment_size {
                    out.write_all(&self.fragment())?;
                }
            }
        }
        Ok(())
    }

    fn stack(&mut self, locations: Vec<u32>) -> u32 {
        let (number, is_new) = self.stacks.number(&locations);
        if is_new {
            self.tables.new.bytes += ENTRY_SIZE + 2 * size_of_val(&locations[..]);
            let location_indices = locations.into_iter().map(u32::cast_signed).collect();
            self.dictionary.stack_table.push(message::Stack { location_indices });
        }
        number
    }

    fn link(&mut self, link: TraceLink) -> u32 {
        let (trace_id, span_id) = (link.trace_id.to_be_bytes(), link.span_id.to_be_bytes());
        let (number, is_new) = self.links.number(&(trace_id, span_id));
        self.pprof_sample_bytes += PPROF_LINK_BYTES;
        if is_new {
            self.tables.new.bytes += 2 * ENTRY_SIZE;
            self.dictionary
                .link_table
                .push(message::Link { trace_id: trace_id.into(), span_id: span_id.into() });
        }
        number
    }

    fn attributes_of(
        &mut self,
        profile: &Profile,
        group: Group,
        labels: &LabelSet,
        has_link: bool,
    ) -> Vec<u32> {
        let thread = group.thread.and_then(|id| profile.threads.get(id.index()));
        let max_bytes = self.max_value_bytes;
        let text = |value: &str| text(cut_text(value, max_bytes));
        let attributes = [
            thread.filter(|thread| !thread.name.is_empty()).map(|thread| ("thread.name", text(&thread.name))),
            // The semantic conventions ask for the managed id, which spans and logs have too.
            thread.filter(|thread| thread.java_id != 0).map(|thread| ("thread.id", number(thread.java_id))),
            thread.filter(|thread| thread.os_id != 0).map(|thread| ("tid", number(thread.os_id.into()))),
            group.state.map(|state| ("thread.state", text(state.name()))),
        ];
        let labels = labels_of(labels)
            .filter(|(key, _)| !(has_link && TraceLink::KEYS.contains(&&**key)))
            .map(|(key, value)| (key, text(value)));
        let attributes =
            attributes.into_iter().flatten().map(|(key, value)| (key.into(), value)).chain(labels);
        attributes.map(|(key, value)| self.attribute(&key, value)).collect()
    }

    fn attribute(&mut self, key: &str, value: AnyValue) -> u32 {
        let (number, is_new) = self.attributes.number(&(key, &value.string_value, value.int_value));
        if is_new {
            self.tables.new.bytes += ENTRY_SIZE + value.encoded_len();
            let key_strindex = self.tables.string(key).cast_signed();
            self.dictionary.attribute_table.push(Attribute { key_strindex, value: Some(value) });
        }
        number
    }

    /// The dictionary's new entries, as a field of the request.
    fn fragment(&mut self) -> Vec<u8> {
        for (_, location) in std::mem::take(&mut self.tables.new.locations) {
            let frame_type = Some(location.frame_type).filter(|name| !name.is_empty());
            let attribute = frame_type.map(|it| self.attribute("profile.frame.type", text(it)).cast_signed());
            let line =
                message::Line { function_index: location.function.cast_signed(), line: location.line.into() };
            let location =
                message::Location { lines: vec![line], attribute_indices: Vec::from_iter(attribute) };
            self.dictionary.location_table.push(location);
        }
        let NewEntries { strings, functions, .. } = std::mem::take(&mut self.tables.new);
        self.dictionary.function_table.extend(functions.into_iter().map(|(_, entry)| {
            let [name_strindex, system_name_strindex, filename_strindex] = entry.map(u32::cast_signed);
            message::Function { name_strindex, system_name_strindex, filename_strindex }
        }));
        field(DICTIONARY, &Dictionary { string_table: strings, ..std::mem::take(&mut self.dictionary) }, 0)
    }

    /// Writes the samples, whose length comes before them, and the rest of the dictionary.
    fn finish(
        mut self,
        origin: &Origin,
        attributes: &[(String, String)],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let profiles: Vec<_> = self.events.iter().map(|event| self.empty_profile(event, origin)).collect();
        let dictionary = self.fragment();
        let samples = self.samples.finish()?;
        let mut lengths = vec![0; profiles.len()];
        for entry in samples.entries() {
            let (key, weight) = entry?;
            lengths[usize::from(key.0)] += sample_field(&key, weight).len();
        }
        let heads = profiles
            .iter()
            .zip(&lengths)
            .map(|(profile, &length)| (length > 0).then(|| field(PROFILES, profile, length)));
        let mut heads: Vec<Option<Vec<u8>>> = heads.collect();
        if self.is_classic && heads.iter().all(Option::is_none) {
            heads = profiles.first().map(|profile| Some(field(PROFILES, profile, 0))).into_iter().collect();
        }
        let length = heads.iter().flatten().map(Vec::len).chain(lengths).sum();
        let scope = message::Scope { name: "jprof".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scope = field(SCOPE_PROFILES, &message::ScopeProfiles { scope }, length);
        let resource = message::ResourceProfiles { resource: resource(origin, attributes) };
        out.write_all(&field(RESOURCE_PROFILES, &resource, scope.len() + length))?;
        out.write_all(&scope)?;
        for entry in samples.entries() {
            let (key, weight) = entry?;
            out.write_all(&heads[usize::from(key.0)].take().unwrap_or_default())?;
            out.write_all(&sample_field(&key, weight))?;
        }
        heads.into_iter().flatten().try_for_each(|head| out.write_all(&head))?;
        out.write_all(&dictionary)
    }

    fn empty_profile(&mut self, event: &Event, origin: &Origin) -> message::Profile {
        let weights = sample_type(event);
        let values = if self.has_counts { (event.name.as_str(), "count") } else { weights };
        let [period_type, sample_type] = [weights, values].map(|(name, unit)| {
            let [type_strindex, unit_strindex] =
                [name, unit].map(|text| self.tables.string(text).cast_signed());
            message::ValueType { type_strindex, unit_strindex }
        });
        message::Profile {
            time_unix_nano: origin.start.0,
            duration_nano: origin.duration.0,
            sample_type,
            period_type,
            period: signed(event.interval.max(1)),
        }
    }
}

fn sample_field((_, stack, attributes, link): &SampleKey, weight: u64) -> Vec<u8> {
    let attribute_indices = attributes.iter().map(|number| number.cast_signed()).collect();
    let sample = message::Sample {
        stack_index: stack.cast_signed(),
        attribute_indices,
        link_index: link.cast_signed(),
        values: vec![signed(weight)],
    };
    field(SAMPLES, &sample, 0)
}

/// A field that holds a message, of which `following` more bytes are still to come.
fn field(tag: u32, message: &impl Message, following: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint((message.encoded_len() + following) as u64, &mut bytes);
    message.encode_raw(&mut bytes);
    bytes
}
