//! A part's attributes, labels, markers and counters, as its header stores them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spans::SpanRows;
use super::used::Used;
use crate::formats::input::json_footprint;
use crate::model::{
    Counter, CounterReading, LabelSet, LabelSetId, Marker, MarkerSchema, MarkerValue, Nanos, Profile, Sample,
    SpanId, ThreadId,
};
use crate::transform::{Part, TimelineEntry};

/// Ids are positions in these lists, and in the header's list of threads.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredContext<'a> {
    /// Each of [`Sample::ATTRIBUTES`] that some sample has, with a value for every sample. The span has a column instead.
    attributes: BTreeMap<String, Vec<u64>>,
    /// From the id 1 on.
    label_sets: Vec<Cow<'a, LabelSet>>,
    schemas: Vec<Cow<'a, MarkerSchema>>,
    markers: Vec<StoredMarker<'a>>,
    counters: Vec<Cow<'a, Counter>>,
    readings: Vec<StoredReading>,
}

/// Schema, name, thread, start, duration, labels and values.
#[derive(PartialEq, Serialize, Deserialize)]
struct StoredMarker<'a>(u32, Cow<'a, str>, Option<u32>, Nanos, Nanos, u32, Cow<'a, [MarkerValue]>);

/// Counter, time and value.
#[derive(PartialEq, Serialize, Deserialize)]
struct StoredReading(u32, Nanos, u64);

impl<'a> StoredContext<'a> {
    /// What is selected of a part, and only the entries that it uses. `threads` has those of its markers.
    /// Spans and their sums go to `spans`.
    pub fn of(part: Part<'a>, threads: &Used<ThreadId>, spans: &mut SpanRows) -> StoredContext<'a> {
        let (profile, mut stored) = (part.profile, StoredContext::default());
        let (mut label_sets, mut schemas, mut counters) =
            (Used::among([LabelSetId::EMPTY].into_iter()), Used::default(), Used::default());
        for (position, name) in Sample::ATTRIBUTES.into_iter().enumerate() {
            if part
                .samples()
                .any(|sample| Sample { span: SpanId::NONE, ..*sample }.attributes()[position] != 0)
            {
                let renumbered =
                    |sample: &Sample| Sample { labels: LabelSetId(label_sets.add(sample.labels)), ..*sample };
                let column = part.samples().map(renumbered).map(|sample| sample.attributes()[position]);
                stored.attributes.insert(name.to_owned(), column.collect());
            }
        }
        for entry in part.timeline() {
            match entry {
                TimelineEntry::Marker(marker @ &Marker { schema, start, duration, .. }) => {
                    let thread = marker.thread.map(|thread| threads.number(thread));
                    let labels = label_sets.add(marker.labels);
                    if !spans.take(&profile.timeline.schemas[schema].name, marker, thread, labels) {
                        let (schema, name, values) =
                            (schemas.add(schema), (&marker.name).into(), (&marker.values).into());
                        stored
                            .markers
                            .push(StoredMarker(schema, name, thread, start, duration, labels, values));
                    }
                }
                TimelineEntry::Reading(&CounterReading { counter, time, value }) => {
                    stored.readings.push(StoredReading(counters.add(counter), time, value));
                }
            }
        }
        StoredContext {
            label_sets: label_sets.ids[1..]
                .iter()
                .map(|&id| Cow::Borrowed(&profile.label_sets[id]))
                .collect(),
            schemas: schemas.ids.iter().map(|&id| Cow::Borrowed(&profile.timeline.schemas[id])).collect(),
            counters: counters.ids.iter().map(|&id| Cow::Borrowed(&profile.timeline.counters[id])).collect(),
            ..stored
        }
    }

    /// About how many bytes of labels and markers it adds to a profile.
    pub fn footprint(&self) -> usize {
        let marker = |StoredMarker(_, name, .., values): &StoredMarker| {
            Marker { name: name.to_string(), values: values.to_vec(), ..Marker::default() }.bytes()
        };
        let definitions = serde_json::to_vec(&(&self.schemas, &self.counters)).unwrap_or_default();
        self.label_sets.iter().map(|set| set.bytes()).chain(self.markers.iter().map(marker)).sum::<usize>()
            + json_footprint(&definitions)
    }

    pub fn is_empty(&self) -> bool {
        *self == StoredContext::default()
    }

    /// Gives the part's samples their attributes, and adds the rest to the profile. It returns the ids of the
    /// label sets. An error names what is missing.
    pub fn add_to(
        self,
        profile: &mut Profile,
        samples: &mut [Sample],
        threads: &[ThreadId],
    ) -> Result<Vec<LabelSetId>, &'static str> {
        let Profile { label_sets, timeline, .. } = profile;
        let sets = self.label_sets.into_iter().map(|set| label_sets.intern(set.into_owned()));
        let sets: Vec<_> = [LabelSetId::EMPTY].into_iter().chain(sets).collect();
        let schemas: Vec<_> =
            self.schemas.into_iter().map(|it| timeline.schemas.intern(it.into_owned())).collect();
        let counters: Vec<_> =
            self.counters.into_iter().map(|it| timeline.counters.intern(it.into_owned())).collect();
        let columns = Sample::ATTRIBUTES.map(|name| self.attributes.get(name));
        if columns.iter().flatten().any(|column| column.len() != samples.len()) {
            return Err("sample");
        }
        for (row, sample) in samples.iter_mut().enumerate() {
            *sample = sample.with_attributes(columns.map(|column| column.map_or(0, |column| column[row])));
            sample.labels = look_up(&sets, sample.labels.0, "label set")?;
        }
        for StoredMarker(schema, name, thread, start, duration, labels, values) in self.markers {
            timeline.markers.push(Marker {
                schema: look_up(&schemas, schema, "marker schema")?,
                name: name.into_owned(),
                thread: thread.map(|thread| look_up(threads, thread, "thread")).transpose()?,
                start,
                duration,
                labels: look_up(&sets, labels, "label set")?,
                values: values.into_owned(),
            });
        }
        for StoredReading(counter, time, value) in self.readings {
            timeline.readings.push(CounterReading {
                counter: look_up(&counters, counter, "counter")?,
                time,
                value,
            });
        }
        Ok(sets)
    }
}

fn look_up<I: Copy>(ids: &[I], stored: u32, what: &'static str) -> Result<I, &'static str> {
    ids.get(stored as usize).copied().ok_or(what)
}
