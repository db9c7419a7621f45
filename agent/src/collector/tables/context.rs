//! The label sets, markers and counters in the agent's tables.
//!
//! Label sets get 1/8 of the tables' limit, out of the definitions' half. Past it a new set becomes
//! [`LabelSet::overflow`]. The timeline gets 1/8 out of the samples' half. A marker that does not fit is counted as
//! dropped, unless its producer paces itself by the room that is left.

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

/// The length of a timeline.
#[derive(Clone, Copy, Default)]
pub struct TimelineEnd {
    markers: usize,
    readings: usize,
    bytes: usize,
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

    /// The bytes that are left for markers, if the timeline is long. It stays so only if it has nowhere to go.
    pub fn scarce_room(&self) -> Option<usize> {
        self.has_long_timeline().then(|| (self.limit / 8).saturating_sub(self.context.timeline_bytes))
    }

    /// Whether there is room for markers that could be done without.
    pub fn has_short_timeline(&self) -> bool {
        self.context.timeline_bytes < self.limit / 32
    }

    /// Whether there is room for one that is not paced. Such markers leave 1/4 of the timeline's share to the others.
    pub fn takes_markers(&self) -> bool {
        self.context.timeline_bytes < self.limit / 8 - self.limit / 32
    }

    /// Adds a marker of this schema, whatever its own `schema` says, if there is room.
    pub fn add_marker(&mut self, schema: &MarkerSchema, marker: Marker) {
        if !self.takes_markers() {
            return self.timeline_dropped += 1;
        }
        self.add_paced_marker(schema, marker);
    }

    /// Adds a marker that is never dropped. The caller keeps within [`Tables::scarce_room`].
    pub fn add_paced_marker(&mut self, schema: &MarkerSchema, marker: Marker) {
        let Context { timeline, timeline_bytes, .. } = &mut self.context;
        *timeline_bytes += marker.bytes();
        let schema = timeline.schemas.find(schema).unwrap_or_else(|| timeline.schemas.intern(schema.clone()));
        timeline.markers.push(Marker { schema, ..marker });
    }

    /// Adds a counter's value at a time, on the same terms.
    pub fn add_reading(&mut self, counter: &Counter, time: Nanos, value: u64) {
        let Context { timeline, timeline_bytes, .. } = &mut self.context;
        *timeline_bytes += size_of::<CounterReading>();
        let counter =
            timeline.counters.find(counter).unwrap_or_else(|| timeline.counters.intern(counter.clone()));
        timeline.readings.push(CounterReading { counter, time, value });
    }

    /// Where the timeline ends now.
    pub fn timeline_end(&self) -> TimelineEnd {
        let Context { timeline, timeline_bytes, .. } = &self.context;
        TimelineEnd {
            markers: timeline.markers.len(),
            readings: timeline.readings.len(),
            bytes: *timeline_bytes,
        }
    }

    /// Forgets the markers and readings past an earlier end.
    pub fn truncate_timeline(&mut self, end: TimelineEnd) {
        let Context { timeline, timeline_bytes, .. } = &mut self.context;
        timeline.markers.truncate(end.markers);
        timeline.readings.truncate(end.readings);
        *timeline_bytes = end.bytes;
    }

    /// Forgets the markers and readings.
    pub fn clear_timeline(&mut self) {
        self.truncate_timeline(TimelineEnd::default());
    }

    /// Takes out the timeline, for other tables. A marker that has an id of these tables is dropped.
    pub fn take_timeline(&mut self) -> Timeline {
        let mut timeline = std::mem::take(&mut self.context.timeline);
        let has_id = |marker: &mut Marker| marker.thread.is_some() || marker.labels != LabelSetId::EMPTY;
        self.timeline_dropped += timeline.markers.extract_if(.., has_id).count() as u64;
        self.context.timeline_bytes = 0;
        timeline
    }

    /// Adds what [`Tables::take_timeline`] gave.
    pub fn append_timeline(&mut self, timeline: Timeline) {
        self.context.timeline_bytes += timeline.bytes();
        self.context.timeline.append(timeline);
    }
}
