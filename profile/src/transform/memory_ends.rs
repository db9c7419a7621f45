//! Each process's memory at both ends of a range of time, from readings that come in any order.

use std::collections::BTreeMap;

use super::counter_sums::TimeRange;
use crate::model::{Id, MemoryCounter, Nanos, Timeline};

/// The counters that were read at one instant.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryReading {
    pub time: Nanos,
    pub values: BTreeMap<MemoryCounter, u64>,
}

impl MemoryReading {
    /// Takes the value if its time is this reading's, or nearer to the target.
    fn offer(&mut self, target: i128, time: Nanos, counter: MemoryCounter, value: u64) {
        let rank = |time: Nanos| (target.abs_diff(time.0.into()), time);
        if self.values.is_empty() || rank(time) < rank(self.time) {
            *self = MemoryReading { time, values: BTreeMap::new() };
        }
        if time == self.time {
            self.values.insert(counter, value);
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Process {
    ends: [MemoryReading; 2],
    /// Whether it has a reading that is not after the range, and one that is not before it.
    reaches: [bool; 2],
}

/// The readings nearest to the ends of the range.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryEnds(BTreeMap<u64, Process>);

impl MemoryEnds {
    pub fn add(&mut self, timeline: &Timeline, range: TimeRange) {
        let kinds: Vec<_> = timeline.counters.iter().map(|(_, it)| MemoryCounter::of(it)).collect();
        for reading in &timeline.readings {
            let Some(kind) = kinds[reading.counter.index()] else { continue };
            let process = self.0.entry(timeline.counters[reading.counter].process).or_default();
            process.reaches[0] |= i128::from(reading.time.0) <= range.to;
            process.reaches[1] |= i128::from(reading.time.0) >= range.from;
            for (end, target) in process.ends.iter_mut().zip([range.from, range.to]) {
                end.offer(target, reading.time, kind, reading.value);
            }
        }
    }

    /// The start and the end of each process that was read during the range, or on both sides of it.
    pub fn each(&self) -> impl Iterator<Item = &[MemoryReading; 2]> + Clone {
        self.0.values().filter(|process| process.reaches == [true; 2]).map(|process| &process.ends)
    }

    /// Whether a process's reading at this time is one of its ends.
    pub fn has(&self, process: u64, time: Nanos) -> bool {
        self.0.get(&process).is_some_and(|process| process.ends.iter().any(|end| end.time == time))
    }
}
