//! Markers of any schema. One that lacks a value gets a type without that field, since the format has no "unknown".

use std::io;
use std::ops::Range;

use fxprof_processed_profile as firefox;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, MarkerFieldFlags, MarkerFieldFormat, MarkerGraphType, MarkerHandle,
    MarkerLocations, MarkerTiming, MarkerTypeHandle, RuntimeSchemaMarkerField, RuntimeSchemaMarkerGraph,
    RuntimeSchemaMarkerSchema, StringHandle, ThreadHandle,
};
use rustc_hash::FxHashMap;

use super::document::{Document, cost, timestamp};
use crate::analysis::figure;
use crate::bounded::{Fingerprint, fingerprint};
use crate::model::span::ENDPOINT;
use crate::model::{
    Counter, LabelSet, Marker, MarkerValue, Nanos, Profile, Span, SpanKind, SpanSum, Stall, StallTotal, Unit,
};
use crate::transform::printable;

const LISTS: MarkerLocations = MarkerLocations::MARKER_CHART.union(MarkerLocations::MARKER_TABLE);
const EVERYWHERE: MarkerLocations = LISTS.union(MarkerLocations::TIMELINE_OVERVIEW);

/// The value of a field.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// The field is left out if it is empty.
    Text(&'a str),
    String(StringHandle),
    Number(u64, Unit),
}

/// A kind of marker.
struct Kind<'a> {
    name: &'a str,
    description: &'a str,
    /// With none, its one value is drawn as a graph.
    locations: MarkerLocations,
    category: CategoryHandle,
}

pub struct Markers {
    types: FxHashMap<Fingerprint, MarkerTypeHandle>,
    stalls: CategoryHandle,
    spans: CategoryHandle,
}

impl Markers {
    pub fn new(document: &mut Document) -> Markers {
        Markers {
            types: FxHashMap::default(),
            stalls: document.profile.add_category("Stall", CategoryColor::Red),
            spans: document.profile.add_category("Span", CategoryColor::Blue),
        }
    }

    /// Adds one of the profile's own. Its row in the chart is named after its schema.
    pub fn add(
        &mut self,
        profile: &Profile,
        marker: &Marker,
        track: ThreadHandle,
        document: &mut Document,
    ) -> io::Result<()> {
        let schema = &profile.timeline.schemas[marker.schema];
        if schema.name == SpanSum::SCHEMA {
            return Ok(());
        } else if let Some(span) = (schema.name == Span::SCHEMA).then(|| Span::of(marker)).flatten() {
            return self.add_span(profile, marker, &span, track, document);
        }
        let stall = Stall::of(schema).zip(StallTotal::of(marker));
        if stall.is_some_and(|(_, total)| total == StallTotal::default()) {
            return Ok(());
        }
        let mut values =
            vec![("name", Value::Text(if marker.name == schema.name { "" } else { &marker.name }))];
        values.extend(schema.fields.iter().zip(&marker.values).filter_map(|(field, value)| match value {
            MarkerValue::Number(0) if stall.is_some() => None,
            &MarkerValue::Number(number) => {
                Some((&field.name[..], Value::Number(number, field.unit.unwrap_or_default())))
            }
            MarkerValue::Text(text) => Some((&field.name[..], Value::Text(text))),
        }));
        let labels = other_labels(&profile.label_sets[marker.labels], |_| false);
        values.push(("labels", Value::Text(&labels)));
        let locations = match stall.map(|(stall, _)| stall) {
            Some(Stall::Gc) => EVERYWHERE | MarkerLocations::TIMELINE_MEMORY,
            // There is hardly a moment without these.
            Some(Stall::RunQueue | Stall::TimeToSafepoint) => LISTS,
            _ => EVERYWHERE,
        };
        let category = if stall.is_some() { self.stalls } else { CategoryHandle::OTHER };
        let kind = Kind { name: &schema.name, description: &schema.description, locations, category };
        self.push(&kind, track, marker.start..marker.end(), &values, document).map(drop)
    }

    /// Each kind of span has a row in the chart.
    fn add_span(
        &mut self,
        profile: &Profile,
        marker: &Marker,
        span: &Span,
        track: ThreadHandle,
        document: &mut Document,
    ) -> io::Result<()> {
        let inner =
            span.inner.iter().map(|it| format!("{} × {} ({})", it.count, it.name, figure::time(it.total)));
        let inner = inner.collect::<Vec<_>>().join(", ");
        let labels = other_labels(&profile.label_sets[marker.labels], |key| {
            key == ENDPOINT && span.kind == SpanKind::Request
        });
        let mut values = vec![
            ("name", Value::Text(&marker.name)),
            ("state", Value::Text(if span.is_unfinished { "unfinished" } else { "" })),
            ("inside", Value::Text(&inner)),
            ("labels", Value::Text(&labels)),
        ];
        values.extend(
            (span.queued != Nanos(0)).then_some(("queued", Value::Number(span.queued.0, Unit::Nanoseconds))),
        );
        let description = &profile.timeline.schemas[marker.schema].description;
        let kind = Kind { name: span.kind.name(), description, locations: EVERYWHERE, category: self.spans };
        self.push(&kind, track, marker.start..marker.end(), &values, document).map(drop)
    }

    /// Adds a time in which a thread was in a state, or was `holding`.
    pub fn add_wait(
        &mut self,
        name: &str,
        track: ThreadHandle,
        during: Range<Nanos>,
        values: &[(&str, Value)],
        document: &mut Document,
    ) -> io::Result<MarkerHandle> {
        let description = "As far as the samples show it: its ends may be off by an interval.";
        self.push(
            &Kind { name, description, locations: EVERYWHERE, category: self.stalls },
            track,
            during,
            values,
            document,
        )
    }

    /// Adds what there is to say of an event.
    pub fn add_summary(
        &mut self,
        event: &str,
        track: ThreadHandle,
        during: Range<Nanos>,
        values: &[(&str, Value)],
        document: &mut Document,
    ) -> io::Result<()> {
        let description = "How far this event's samples can be believed.";
        let kind = Kind { name: "recording", description, locations: LISTS, category: CategoryHandle::OTHER };
        self.push(&kind, track, during, &[&[("event", Value::Text(event))], values].concat(), document)
            .map(drop)
    }

    /// Adds a point of a graph.
    pub fn add_level(
        &mut self,
        (name, counter): (&str, &Counter),
        track: ThreadHandle,
        (time, value): (Nanos, u64),
        document: &mut Document,
    ) -> io::Result<()> {
        let (locations, category) = (MarkerLocations::empty(), CategoryHandle::OTHER);
        let kind = Kind { name, description: &counter.description, locations, category };
        self.push(&kind, track, time..time, &[(&counter.name, Value::Number(value, counter.unit))], document)
            .map(drop)
    }

    fn push(
        &mut self,
        kind: &Kind,
        track: ThreadHandle,
        during: Range<Nanos>,
        values: &[(&str, Value)],
        document: &mut Document,
    ) -> io::Result<MarkerHandle> {
        let (mut fields, mut cells, mut bytes) = (Vec::new(), Vec::new(), cost::MARKER);
        for &(name, value) in values.iter().filter(|(_, value)| !matches!(value, Value::Text(""))) {
            let (unit, cell) = match value {
                Value::Text(text) => (None, Cell::String(document.string(text)?)),
                Value::String(string) => (None, Cell::String(string)),
                Value::Number(nanos, Unit::Nanoseconds) => {
                    (Some(Unit::Nanoseconds), Cell::Number(nanos as f64 / 1e6))
                }
                Value::Number(number, unit) => (Some(unit), Cell::Number(number as f64)),
            };
            // Each track has its own copy of a string.
            if let Cell::String(string) = cell {
                bytes += 2 * document.profile.get_string(string).len();
            }
            fields.push((name, unit));
            cells.push(cell);
        }
        document.charge(bytes + cost::FIELD * cells.len())?;
        let of_type = self.type_of(kind, &fields, document)?;
        let marker = Row { of_type, name: document.string(kind.name)?, category: kind.category, cells };
        let timing = match (timestamp(during.start), timestamp(during.end)) {
            (start, end) if start < end => MarkerTiming::Interval(start, end),
            (start, _) => MarkerTiming::Instant(start),
        };
        Ok(document.profile.add_marker(track, timing, marker))
    }

    fn type_of(
        &mut self,
        kind: &Kind,
        fields: &[(&str, Option<Unit>)],
        document: &mut Document,
    ) -> io::Result<MarkerTypeHandle> {
        let print = fingerprint(&(kind.name, kind.description, kind.locations.bits(), fields));
        if let Some(&known) = self.types.get(&print) {
            return Ok(known);
        }
        // The viewer gives some names of types and some keys, such as `cause`, a meaning of its own.
        let key = |position: usize| format!("value{position}");
        let field = |(position, &(name, unit)): (usize, &(&str, Option<Unit>))| RuntimeSchemaMarkerField {
            key: key(position),
            label: printable(name).into_owned(),
            format: match unit {
                None => MarkerFieldFormat::String,
                Some(Unit::Nanoseconds) => MarkerFieldFormat::Duration,
                Some(Unit::Bytes) => MarkerFieldFormat::Bytes,
                Some(Unit::Count) => MarkerFieldFormat::Integer,
            },
            flags: if unit.is_none() { MarkerFieldFlags::SEARCHABLE } else { MarkerFieldFlags::empty() },
        };
        let shown = fields.iter().enumerate().filter(|(_, (name, unit))| unit.is_none() || *name == "total");
        let shown: Vec<_> =
            shown.take(3).map(|(position, _)| format!("{{marker.data.{}}}", key(position))).collect();
        let label = Some(shown.join(" · ")).filter(|label| !label.is_empty());
        let graph =
            RuntimeSchemaMarkerGraph { key: key(0), graph_type: MarkerGraphType::LineFilled, color: None };
        let handle = document.profile.register_marker_type(RuntimeSchemaMarkerSchema {
            type_name: format!("jprof {} {}", printable(kind.name), self.types.len()),
            description: Some(printable(kind.description).into_owned()).filter(|text| !text.is_empty()),
            locations: kind.locations,
            chart_label: label.clone(),
            tooltip_label: None,
            table_label: label,
            fields: fields.iter().enumerate().map(field).collect(),
            graphs: Vec::from_iter(kind.locations.is_empty().then_some(graph)),
        });
        self.types.insert(print, handle);
        let names: usize = fields.iter().map(|(name, _)| cost::STRING + 2 * name.len()).sum();
        document
            .charge(cost::SCHEMA + names + 2 * (kind.name.len() + kind.description.len()))
            .map(|()| handle)
    }
}

/// `KEY=VALUE, KEY=VALUE`, of the labels that are not shown otherwise.
pub fn other_labels(labels: &LabelSet, is_shown: impl Fn(&str) -> bool) -> String {
    let others = labels.iter().filter(|(key, _)| !is_shown(key));
    others.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Copy)]
enum Cell {
    String(StringHandle),
    Number(f64),
}

/// A marker as `fxprof_processed_profile` takes it. It asks for each cell by the format of its field.
struct Row {
    of_type: MarkerTypeHandle,
    name: StringHandle,
    category: CategoryHandle,
    cells: Vec<Cell>,
}

impl firefox::Marker for Row {
    fn marker_type(&self, _: &mut firefox::Profile) -> MarkerTypeHandle {
        self.of_type
    }

    fn name(&self, _: &mut firefox::Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut firefox::Profile) -> CategoryHandle {
        self.category
    }

    fn string_field_value(&self, field: u32) -> StringHandle {
        if let Cell::String(string) = self.cells[field as usize] { string } else { self.name }
    }

    fn number_field_value(&self, field: u32) -> f64 {
        if let Cell::Number(number) = self.cells[field as usize] { number } else { 0.0 }
    }
}
