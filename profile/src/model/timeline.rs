//! What a profile has beside its samples: markers, which are intervals, and counters, which are values over time.
//!
//! Each describes itself, so a new kind of either needs only the code that produces it.

use serde::{Deserialize, Serialize};

use super::{CounterId, Id, LabelSetId, Nanos, SchemaId, Table, ThreadId, Unit};

/// A kind of marker, and the values that each of its markers has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MarkerSchema {
    /// A short name, such as `sampler pause`.
    pub name: String,
    /// What its markers stand for, in a sentence.
    pub description: String,
    /// What each of [`Marker::values`] is.
    pub fields: Vec<MarkerField>,
}

impl MarkerSchema {
    /// The name of that of the windows of `--begin` and `--end`.
    pub const PROFILING_WINDOW: &str = "profiling window";
}

/// One of a marker's values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MarkerField {
    /// Its name.
    pub name: String,
    /// Its unit; `None` for text.
    pub unit: Option<Unit>,
}

/// The value of a [`MarkerField`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum MarkerValue {
    /// A number in the field's unit.
    Number(u64),
    /// Text.
    Text(String),
}

/// A named interval on a thread or on the process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// Its kind.
    pub schema: SchemaId,
    /// Its own name, such as a span's or a collector's.
    pub name: String,
    /// Its thread; `None` for the process.
    pub thread: Option<ThreadId>,
    /// When it began, since `Origin::start`.
    pub start: Nanos,
    /// How long it lasted; 0 for an instant.
    pub duration: Nanos,
    /// Its labels.
    pub labels: LabelSetId,
    /// A value for each field of its schema.
    pub values: Vec<MarkerValue>,
}

impl Marker {
    /// When it ended.
    pub fn end(&self) -> Nanos {
        self.start.saturating_add(self.duration)
    }

    /// About how many bytes it takes.
    pub fn bytes(&self) -> usize {
        const PER_ALLOCATION: usize = 16;
        let text = |value: &MarkerValue| match value {
            MarkerValue::Number(_) => 0,
            MarkerValue::Text(text) => PER_ALLOCATION + text.len(),
        };
        let values = size_of_val(&self.values[..]) + self.values.iter().map(text).sum::<usize>();
        size_of::<Marker>() + 2 * PER_ALLOCATION + self.name.len() + values
    }
}

/// A quantity of one process that is read from time to time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    /// A short name, such as `process cpu`.
    pub name: String,
    /// What it measures, in a sentence.
    pub description: String,
    /// The unit of its values.
    pub unit: Unit,
    /// Whether a value is a running total, as processor time is, and not a level, as heap use is.
    pub is_cumulative: bool,
    /// Any number that is particular to the process, to keep the counters of several JVMs apart in a merge.
    /// A pid is not, in containers.
    pub process: u64,
}

/// A counter's value at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterReading {
    /// The counter.
    pub counter: CounterId,
    /// When, since `Origin::start`.
    pub time: Nanos,
    /// The value, in the counter's unit.
    pub value: u64,
}

/// A profile's markers and counters. Their thread and label ids are those of the profile.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// The kinds of marker.
    pub schemas: Table<SchemaId, MarkerSchema>,
    /// The markers, in no particular order.
    pub markers: Vec<Marker>,
    /// The counters.
    pub counters: Table<CounterId, Counter>,
    /// Their readings, in no particular order.
    pub readings: Vec<CounterReading>,
}

impl Timeline {
    /// Adds another profile's timeline, whose thread and label ids already are this profile's.
    pub fn append(&mut self, from: Timeline) {
        let schemas: Vec<SchemaId> = from.schemas.into_iter().map(|it| self.schemas.intern(it)).collect();
        let counters: Vec<CounterId> = from.counters.into_iter().map(|it| self.counters.intern(it)).collect();
        self.markers
            .extend(from.markers.into_iter().map(|it| Marker { schema: schemas[it.schema.index()], ..it }));
        let readings = from.readings.into_iter();
        self.readings
            .extend(readings.map(|it| CounterReading { counter: counters[it.counter.index()], ..it }));
    }

    /// About how many bytes its markers and readings take.
    pub fn bytes(&self) -> usize {
        self.markers.iter().map(Marker::bytes).sum::<usize>() + size_of_val(&self.readings[..])
    }
}
