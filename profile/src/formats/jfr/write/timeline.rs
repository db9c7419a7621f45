//! Markers and counter readings as events.

use super::constants::Constants;
use super::encoder::Encoder;
use super::schema::Type;
use crate::model::{Marker, Nanos, Profile, Span, SpanKind, span};
use crate::transform::TimelineEntry;

/// Writes an entry, and gives its time.
pub fn encode(
    profile: &Profile,
    entry: TimelineEntry,
    constants: &mut Constants,
    out: &mut Encoder,
) -> Nanos {
    match entry {
        TimelineEntry::Marker(marker) => {
            let schema = &profile.timeline.schemas[marker.schema];
            // async-profiler's readers know the windows of `--begin` and `--end` by this type.
            if schema.name == crate::model::MarkerSchema::PROFILING_WINDOW {
                out.event(Type::ProfilingWindow, |out| {
                    out.number(marker.start.0).number(marker.duration.0).number(0u64)
                });
            }
            let schema = constants.definition(Type::MarkerSchema, &schema.name, schema);
            let thread = marker.thread.map_or(0, |thread| constants.thread(profile, thread));
            let labels = constants.label_set(profile, marker.labels);
            out.event(Type::Marker, |out| {
                out.number(marker.start.0).number(marker.duration.0).number(thread).text(&marker.name);
                out.number(schema).number(labels).json(&marker.values)
            });
            if thread != 0 {
                repeat_as_tagged_span(profile, marker, thread, constants, out);
            }
            marker.start
        }
        TimelineEntry::Reading(reading) => {
            let counter = &profile.timeline.counters[reading.counter];
            let counter = constants.definition(Type::Counter, &counter.name, counter);
            out.event(Type::CounterReading, |out| {
                out.number(reading.time.0).number(counter).number(reading.value)
            });
            reading.time
        }
    }
}

/// Writes a span of the application's own once more, as the type that async-profiler's readers know.
fn repeat_as_tagged_span(
    profile: &Profile,
    marker: &Marker,
    thread: u64,
    constants: &mut Constants,
    out: &mut Encoder,
) {
    let is_span =
        [Span::SCHEMA, Span::TAGGED_SCHEMA].contains(&&*profile.timeline.schemas[marker.schema].name);
    if is_span
        && Span::without_inner(marker).is_some_and(|it| it.kind == SpanKind::Custom && !it.is_unfinished)
    {
        let tag = if marker.name == span::NO_TAG { 0 } else { constants.tag(&marker.name) };
        let duration = marker.duration.0.saturating_sub(Span::time_before_start(marker).0);
        out.event(Type::TaggedSpan, |out| {
            out.number(marker.start.0).number(duration).number(thread).number(tag)
        });
    }
}
