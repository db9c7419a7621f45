//! Counters as graphs.
//!
//! The format's own counters are differences, which the viewer draws as a rate, or adds up for the one called `Memory`.
//! So any other level is a row of markers with a graph.

use std::io;

use fxprof_processed_profile::{ProcessHandle, ThreadHandle};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::document::{Document, cost, timestamp};
use super::markers::Markers;
use crate::model::{Counter, CounterReading, JvmCounter, Nanos, Profile, Unit};
use crate::transform::printable;

/// Each counter's readings.
#[derive(Default)]
pub struct Counters(IndexMap<Counter, Vec<(Nanos, u64)>, FxBuildHasher>);

impl Counters {
    pub fn add(
        &mut self,
        profile: &Profile,
        reading: &CounterReading,
        document: &mut Document,
    ) -> io::Result<()> {
        let (counter, point) = (&profile.timeline.counters[reading.counter], (reading.time, reading.value));
        match self.0.get_mut(counter) {
            Some(points) => points.push(point),
            None => {
                document.charge(cost::SCHEMA + 2 * (counter.name.len() + counter.description.len()))?;
                self.0.insert(counter.clone(), vec![point]);
            }
        }
        document.charge(cost::SAMPLE)
    }

    pub fn finish(
        self,
        (process, track): (ProcessHandle, ThreadHandle),
        markers: &mut Markers,
        document: &mut Document,
    ) -> io::Result<()> {
        let mut namesakes = FxHashMap::<String, usize>::default();
        for (counter, mut points) in self.0 {
            points.sort_by_key(|&(time, _)| time);
            let number = *namesakes.entry(counter.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let name = if number == 1 { counter.name.clone() } else { format!("{} #{number}", counter.name) };
            let is_heap = JvmCounter::of(&counter) == Some(JvmCounter::HeapUsed);
            if !is_heap && !counter.is_cumulative {
                // Of equal readings in a row, the graph needs only the first and the last.
                let ends = |equal: &[(Nanos, u64)]| [equal.first().copied(), equal[1..].last().copied()];
                let mut points = points.chunk_by(|left, right| left.1 == right.1).flat_map(ends).flatten();
                points.try_for_each(|point| markers.add_level((&name, &counter), track, point, document))?;
                continue;
            }
            let (name, step) = match counter.unit {
                Unit::Nanoseconds => (format!("{name} (ms)"), 1e6),
                _ => (name, 1.0),
            };
            let (profile, category) = (&mut document.profile, if is_heap { "Memory" } else { "JVM" });
            let handle =
                profile.add_counter(process, &printable(&name), category, &printable(&counter.description));
            // The viewer ignores the first difference, and measures memory from its least value.
            let (start, mut before) = if is_heap { (points[0].0, 0) } else { points.remove(0) };
            profile.add_counter_sample(handle, timestamp(start), 0.0, 0);
            for (time, value) in points {
                // A running total falls where one recording follows another.
                let change =
                    if is_heap { value as f64 - before as f64 } else { value.saturating_sub(before) as f64 };
                profile.add_counter_sample(handle, timestamp(time), change / step, 0);
                before = value;
            }
        }
        Ok(())
    }
}
