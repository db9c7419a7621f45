//! Markers and counter readings as events.

use super::constants::Constants;
use super::encoder::Encoder;
use super::schema::Type;
use crate::model::{Nanos, Profile};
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
            let schema = constants.definition(Type::MarkerSchema, &schema.name, schema);
            let thread = marker.thread.map_or(0, |thread| constants.thread(profile, thread));
            let labels = constants.label_set(profile, marker.labels);
            out.event(Type::Marker, |out| {
                out.number(marker.start.0).number(marker.duration.0).number(thread).text(&marker.name);
                out.number(schema).number(labels).json(&marker.values)
            });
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
