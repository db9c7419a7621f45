//! The label sets, markers and counters in the agent's tables.
//!
//! Label sets get 1/8 of the tables' limit, out of the definitions' half. Past it a new set becomes
//! [`LabelSet::overflow`]. The timeline gets 1/8 out of the samples' half. Past it an entry is counted as dropped.

use jprof_profile::model::{
    Counter, CounterReading, LabelSet, LabelSetId, LabelSets, Marker, MarkerSchema, Nanos, Timeline,
};

use super::Tables;

/// What the tables hold beside stacks, threads and samples.
#[derive(Default)]
pub struct Context {
    pub label_sets: LabelSets,
    pub timeline: Timeline,
    pub(super) label_bytes: usize,
    pub(super) timeline_bytes: usize,
}

impl Tables {
    /// Whether the label sets have used up their share.
    pub(super) fn has_many_labels(&self) -> bool {
        self.context.label_bytes >= self.limit / 8
    }

    /// Whether the timeline should be moved out of the tables, while it still has room.
    pub fn has_long_timeline(&self) -> bool {
        self.context.timeline_bytes >= self.limit / 16
    }

    /// A label set's id.
    pub fn label_set(&mut self, set: LabelSet) -> LabelSetId {
        match self.context.label_sets.find(&set) {
            Some(known) => known,
            None if self.context.label_bytes >= self.limit / 8 + self.slack / 4 => {
                self.context.label_sets.intern(LabelSet::overflow())
            }
            None => {
                self.context.label_bytes += set.bytes();
                self.context.label_sets.intern(set)
            }
        }
    }

    /// Adds a marker of this schema, whatever its own `schema` says.
    ///
    /// Markers leave 1/4 of the timeline's share to the counters.
    pub fn add_marker(&mut self, schema: &MarkerSchema, marker: Marker) {
        if let Some(timeline) = self.timeline_with_room(marker.bytes(), self.limit / 8 - self.limit / 32) {
            let schema =
                timeline.schemas.find(schema).unwrap_or_else(|| timeline.schemas.intern(schema.clone()));
            timeline.markers.push(Marker { schema, ..marker });
        }
    }

    /// Adds a counter's value at a time.
    pub fn add_reading(&mut self, counter: &Counter, time: Nanos, value: u64) {
        if let Some(timeline) = self.timeline_with_room(size_of::<CounterReading>(), self.limit / 8) {
            let counter =
                timeline.counters.find(counter).unwrap_or_else(|| timeline.counters.intern(counter.clone()));
            timeline.readings.push(CounterReading { counter, time, value });
        }
    }

    fn timeline_with_room(&mut self, bytes: usize, share: usize) -> Option<&mut Timeline> {
        if self.context.timeline_bytes + bytes > share {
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
