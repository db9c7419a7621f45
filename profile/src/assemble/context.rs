//! Adds a batch's label sets, markers and counters to the window.

use super::{Window, defined};
use crate::model::{CounterReading, Marker};
use crate::wire::{Batch, WireError};

impl Window {
    /// Takes them out of a batch whose threads have been added.
    pub(super) fn add_context(&mut self, batch: &mut Batch) -> Result<(), WireError> {
        let Window { profile, threads, label_sets, schemas, counters, .. } = self;
        let (timeline, invalid) =
            (&mut profile.timeline, |error| WireError(format!("a definition with {error}")));
        label_sets.extend(batch.label_sets.drain(..).map(|set| profile.label_sets.intern(set.into())));
        for schema in &batch.schemas {
            schemas.push(timeline.schemas.intern(schema.parse().map_err(invalid)?));
        }
        for counter in &batch.counters {
            counters.push(timeline.counters.intern(counter.parse().map_err(invalid)?));
        }
        for marker in batch.markers.drain(..).map(Marker::from) {
            timeline.markers.push(Marker {
                schema: *defined("marker schema", schemas, marker.schema.0)?,
                thread: marker
                    .thread
                    .map(|thread| defined("thread", threads, thread.0).copied())
                    .transpose()?,
                labels: *defined("label set", label_sets, marker.labels.0)?,
                ..marker
            });
        }
        for reading in batch.readings.drain(..).map(CounterReading::from) {
            let counter = *defined("counter", counters, reading.counter.0)?;
            timeline.readings.push(CounterReading { counter, ..reading });
        }
        Ok(())
    }
}
