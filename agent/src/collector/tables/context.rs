//! The label sets, markers and counters in the agent's tables.
//!
//! Labels get an eighth of the tables' limit, and so does the timeline. Both count towards the definitions' half. Past
//! its share a new label set becomes [`LabelSet::overflow`], and a marker or a reading is counted as dropped.

use jprof_profile::model::{
    Counter, CounterReading, LabelSet, LabelSetId, LabelSets, Marker, MarkerSchema, Nanos, Timeline,
};

use super::Tables;

/// What the tables hold beside stacks, threads and samples.
#[derive(Default)]
pub struct Context {
    pub label_sets: LabelSets,
    pub timeline: Timeline,
    label_bytes: usize,
    timeline_bytes: usize,
}

impl Context {
    pub(super) fn bytes(&self) -> usize {
        self.label_bytes + self.timeline_bytes
    }

    /// Whether the labels or the timeline have used up their share of this limit.
    pub(super) fn is_crowded(&self, limit: usize) -> bool {
        self.label_bytes.max(self.timeline_bytes) >= limit / 8
    }
}

impl Tables {
    fn context_share(&self) -> usize {
        self.limit / 8 + self.overdraft / 4
    }

    /// A label set's id.
    pub fn label_set(&mut self, set: LabelSet) -> LabelSetId {
        match self.context.label_sets.find(&set) {
            Some(known) => known,
            None if self.context.label_bytes >= self.context_share() => {
                self.context.label_sets.intern(LabelSet::overflow())
            }
            None => {
                self.context.label_bytes += set.bytes();
                self.context.label_sets.intern(set)
            }
        }
    }

    /// Adds a marker of this schema, whatever its own `schema` says.
    pub fn add_marker(&mut self, schema: &MarkerSchema, marker: Marker) {
        if let Some(timeline) = self.timeline_with_room(marker.bytes()) {
            let schema =
                timeline.schemas.find(schema).unwrap_or_else(|| timeline.schemas.intern(schema.clone()));
            timeline.markers.push(Marker { schema, ..marker });
        }
    }

    /// Adds a counter's value at a time.
    pub fn add_reading(&mut self, counter: &Counter, time: Nanos, value: u64) {
        if let Some(timeline) = self.timeline_with_room(size_of::<CounterReading>()) {
            let counter =
                timeline.counters.find(counter).unwrap_or_else(|| timeline.counters.intern(counter.clone()));
            timeline.readings.push(CounterReading { counter, time, value });
        }
    }

    fn timeline_with_room(&mut self, bytes: usize) -> Option<&mut Timeline> {
        if self.context.timeline_bytes + bytes > self.context_share() {
            self.timeline_dropped += 1;
            return None;
        }
        self.context.timeline_bytes += bytes;
        Some(&mut self.context.timeline)
    }

    /// Forgets the markers and readings, and gives how many they were.
    pub fn clear_timeline(&mut self) -> u64 {
        let Context { timeline, timeline_bytes, .. } = &mut self.context;
        *timeline_bytes = 0;
        (timeline.markers.drain(..).count() + timeline.readings.drain(..).count()) as u64
    }
}
