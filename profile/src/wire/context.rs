//! The records of label sets, markers and counters.

use crate::model::{
    CounterId, CounterReading, LabelSet, LabelSetId, Marker, MarkerValue, Nanos, SchemaId, ThreadId,
};

/// A [`LabelSet`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelSetRecord {
    /// Each key, followed by its value.
    #[prost(string, repeated, tag = "1")]
    pub pairs: Vec<String>,
}

impl From<&LabelSet> for LabelSetRecord {
    fn from(set: &LabelSet) -> Self {
        LabelSetRecord {
            pairs: set.iter().flat_map(|(key, value)| [key.to_owned(), value.to_owned()]).collect(),
        }
    }
}

impl From<LabelSetRecord> for LabelSet {
    fn from(record: LabelSetRecord) -> Self {
        LabelSet::new(record.pairs.as_chunks().0.iter().map(|[key, value]| (key.as_str(), value.as_str())))
    }
}

/// A marker schema or a counter. These are few, so they go as JSON, which needs no second definition.
#[derive(Clone, PartialEq, prost::Message)]
pub struct DefinitionRecord {
    #[prost(string, tag = "1")]
    json: String,
}

impl DefinitionRecord {
    /// The record of a definition.
    pub fn of(definition: &impl serde::Serialize) -> DefinitionRecord {
        // Definitions hold no map and no fallible serializer.
        DefinitionRecord { json: serde_json::to_string(definition).unwrap_or_default() }
    }

    /// The definition.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.json)
    }
}

/// A [`Marker`].
#[derive(Clone, PartialEq, prost::Message)]
#[allow(missing_docs, reason = "the fields are those of `Marker`")]
pub struct MarkerRecord {
    #[prost(uint32, tag = "1")]
    pub schema: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint32, optional, tag = "3")]
    pub thread: Option<u32>,
    #[prost(uint64, tag = "4")]
    pub start: u64,
    #[prost(uint64, tag = "5")]
    pub duration: u64,
    #[prost(uint32, tag = "6")]
    pub labels: u32,
    #[prost(message, repeated, tag = "7")]
    pub values: Vec<ValueRecord>,
}

/// A [`MarkerValue`]: its text if it has one, and else its number.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ValueRecord {
    #[prost(uint64, tag = "1")]
    number: u64,
    #[prost(string, optional, tag = "2")]
    text: Option<String>,
}

impl From<Marker> for MarkerRecord {
    fn from(Marker { schema, name, thread, start, duration, labels, values }: Marker) -> Self {
        let values = values.into_iter().map(|value| match value {
            MarkerValue::Number(number) => ValueRecord { number, text: None },
            MarkerValue::Text(text) => ValueRecord { number: 0, text: Some(text) },
        });
        MarkerRecord {
            schema: schema.0,
            name,
            thread: thread.map(|thread| thread.0),
            start: start.0,
            duration: duration.0,
            labels: labels.0,
            values: values.collect(),
        }
    }
}

impl From<MarkerRecord> for Marker {
    fn from(MarkerRecord { schema, name, thread, start, duration, labels, values }: MarkerRecord) -> Self {
        let value = |it: ValueRecord| it.text.map_or(MarkerValue::Number(it.number), MarkerValue::Text);
        Marker {
            schema: SchemaId(schema),
            name,
            thread: thread.map(ThreadId),
            start: Nanos(start),
            duration: Nanos(duration),
            labels: LabelSetId(labels),
            values: values.into_iter().map(value).collect(),
        }
    }
}

/// A [`CounterReading`].
#[derive(Clone, Copy, PartialEq, prost::Message)]
#[allow(missing_docs, reason = "the fields are those of `CounterReading`")]
pub struct ReadingRecord {
    #[prost(uint32, tag = "1")]
    pub counter: u32,
    #[prost(uint64, tag = "2")]
    pub time: u64,
    #[prost(uint64, tag = "3")]
    pub value: u64,
}

impl From<CounterReading> for ReadingRecord {
    fn from(CounterReading { counter, time, value }: CounterReading) -> Self {
        ReadingRecord { counter: counter.0, time: time.0, value }
    }
}

impl From<ReadingRecord> for CounterReading {
    fn from(ReadingRecord { counter, time, value }: ReadingRecord) -> Self {
        CounterReading { counter: CounterId(counter), time: Nanos(time), value }
    }
}
