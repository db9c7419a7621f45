//! OpenTelemetry's profiles: every event in one export request.

mod message;

use std::io::{self, Write};

use indexmap::IndexSet;
use prost::Message;

use super::tables::{Group, Tables, sample_type, signed};
use crate::model::{Event, Id, Origin, Profile, Sample};
use crate::options::View;
use message::{AnyValue, Attribute, KeyValue};

/// The attribute that names the service.
pub const SERVICE_NAME: &str = "service.name";

/// Writes the body of an export request.
pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&encode(profile, &profile.samples.iter().collect::<Vec<_>>(), view, &[]))
}

/// The export request for some of a profile's samples. Labels become attributes of the resource.
pub fn encode(profile: &Profile, samples: &[&Sample], view: &View, labels: &[(String, String)]) -> Vec<u8> {
    let mut encoder = Encoder {
        profile,
        tables: Tables::new(profile, view),
        attributes: IndexSet::from([Attribute::default()]),
        stacks: IndexSet::from([Vec::new()]),
    };
    let profiles = profile.each_event().filter_map(|(id, event)| {
        let samples: Vec<&Sample> = samples.iter().copied().filter(|sample| sample.event == id).collect();
        (!samples.is_empty()).then(|| encoder.event(event, &samples))
    });
    let scope = message::Scope { name: "jprof".into(), version: env!("CARGO_PKG_VERSION").into() };
    let resource_profiles = vec![message::ResourceProfiles {
        resource: resource(&profile.origin, labels),
        scope_profiles: vec![message::ScopeProfiles { scope, profiles: profiles.collect() }],
    }];
    message::ExportRequest { resource_profiles, dictionary: encoder.dictionary() }.encode_to_vec()
}

/// Why a server that answered an export with success still rejected some of it, if it did.
pub fn rejection(response: &[u8]) -> Option<String> {
    let partial = message::ExportResponse::decode(response).ok()?.partial_success;
    (partial.rejected_profiles > 0).then_some(partial.error_message)
}

/// A name for the service from its command line: the jar's name, or the main class's.
pub fn service_name(origin: &Origin) -> &str {
    origin.main_name().map_or("unknown_service:java", |main| main.trim_end_matches(".jar"))
}

fn text(text: &str) -> AnyValue {
    AnyValue { string_value: Some(text.to_owned()), int_value: None }
}

fn number(number: u32) -> AnyValue {
    AnyValue { string_value: None, int_value: Some(number.into()) }
}

fn resource(origin: &Origin, labels: &[(String, String)]) -> message::Resource {
    let known = [
        (SERVICE_NAME, text(service_name(origin))),
        ("process.pid", number(origin.pid)),
        ("process.command_line", text(if origin.arguments().is_empty() { "" } else { &origin.command })),
        ("process.runtime.name", text(&origin.jvm_name)),
        ("process.runtime.version", text(&origin.jvm_version)),
    ];
    let known = known.into_iter().filter(|(key, value)| {
        ![text(""), number(0)].contains(value) && !labels.iter().any(|(given, _)| given == key)
    });
    let attributes = known.chain(labels.iter().map(|(key, value)| (key.as_str(), text(value))));
    message::Resource {
        attributes: attributes.map(|(key, value)| KeyValue { key: key.into(), value }).collect(),
    }
}

/// The dictionary in the making. Every table begins with its zero value, as the protocol requires.
struct Encoder<'a> {
    profile: &'a Profile,
    tables: Tables<'a>,
    attributes: IndexSet<Attribute>,
    stacks: IndexSet<Vec<i32>>,
}

impl Encoder<'_> {
    fn event(&mut self, event: &Event, samples: &[&Sample]) -> message::Profile {
        let (name, unit) = sample_type(event);
        let value_type = message::ValueType {
            type_strindex: self.tables.string(name) as i32,
            unit_strindex: self.tables.string(unit) as i32,
        };
        let groups = self.tables.group(samples, true);
        message::Profile {
            samples: groups.into_iter().map(|(group, members)| self.sample(group, &members)).collect(),
            time_unix_nano: self.profile.origin.start.0,
            duration_nano: self.profile.origin.duration.0,
            sample_type: value_type.clone(),
            period_type: value_type,
            period: signed(event.interval.max(1)),
        }
    }

    fn sample(&mut self, group: Group, members: &[&Sample]) -> message::Sample {
        let stack = self.tables.locations_of(group).into_iter().map(|number| number as i32).collect();
        let thread = group.thread.and_then(|id| self.profile.threads.get(id.index()));
        let attributes = [
            thread.filter(|thread| !thread.name.is_empty()).map(|thread| ("thread.name", text(&thread.name))),
            thread.filter(|thread| thread.os_id != 0).map(|thread| ("thread.id", number(thread.os_id))),
            group.state.map(|state| ("thread.state", text(state.name()))),
        ];
        message::Sample {
            stack_index: self.stacks.insert_full(stack).0 as i32,
            attribute_indices: attributes
                .into_iter()
                .flatten()
                .map(|(key, value)| self.attribute(key, value))
                .collect(),
            values: vec![signed(members.iter().map(|sample| sample.weight).fold(0, u64::saturating_add))],
        }
    }

    fn attribute(&mut self, key: &str, value: AnyValue) -> i32 {
        let attribute = Attribute { key_strindex: self.tables.string(key) as i32, value: Some(value) };
        self.attributes.insert_full(attribute).0 as i32
    }

    fn dictionary(mut self) -> message::Dictionary {
        let mut location_table = vec![message::Location::default()];
        for location in std::mem::take(&mut self.tables.locations) {
            let frame_type = Some(location.frame_type).filter(|name| !name.is_empty());
            location_table.push(message::Location {
                lines: vec![message::Line {
                    function_index: location.function as i32,
                    line: location.line.into(),
                }],
                attribute_indices: Vec::from_iter(
                    frame_type.map(|it| self.attribute("profile.frame.type", text(it))),
                ),
            });
        }
        let functions = [[0; 3]].into_iter().chain(self.tables.functions).map(|entry| {
            let [name_strindex, system_name_strindex, filename_strindex] =
                entry.map(|position| position as i32);
            message::Function { name_strindex, system_name_strindex, filename_strindex }
        });
        message::Dictionary {
            mapping_table: vec![message::Mapping::default()],
            location_table,
            function_table: functions.collect(),
            link_table: vec![message::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: self.tables.strings.into_iter().collect(),
            attribute_table: self.attributes.into_iter().collect(),
            stack_table: self
                .stacks
                .into_iter()
                .map(|location_indices| message::Stack { location_indices })
                .collect(),
        }
    }
}
