//! Adds up the JVM's stalls and counters over a range of time, one part of a window at a time.

use std::collections::BTreeMap;

use super::counter_sums::{CounterSums, TimeRange, thin_readings};
use super::{Filter, MemoryEnds, TimelineEntry};
use crate::model::{
    CounterReading, Id, JvmCounter, LabelSetId, Marker, MarkerValue, MemoryCounter, Nanos, Span, SpanSum,
    Stall, StallTotal, Timeline, code_cache_full,
};

/// The most causes of a kind of stall that are told apart. HotSpot has about 40 for collections, and 90 operations.
const MAX_CAUSES: usize = 128;
/// The positions of a collector's details among its marker's values.
const GC_CAUSE: usize = 3;
const GC_HEAP_AFTER: usize = 5;

/// The stalls and counters of some time. A kind that has no entry was not recorded.
#[derive(Clone, Debug, Default)]
pub(crate) struct StallSums {
    pub totals: BTreeMap<Stall, StallTotal>,
    /// Collections by their cause, and safepoints by their operation, where the markers say.
    pub causes: BTreeMap<Stall, BTreeMap<String, StallTotal>>,
    /// The least heap in use after a collection; 0 if unknown.
    pub heap_after_gc: u64,
    /// How often the code cache was full.
    pub code_cache_full: u64,
    pub counters: CounterSums,
    pub memory: MemoryEnds,
}

impl StallSums {
    /// Adds what a filter keeps of a part's timeline. What crosses an end of its range counts in proportion.
    pub fn add(&mut self, timeline: &Timeline, filter: &Filter) {
        let (range, full) = (filter.time_range(), code_cache_full().name);
        let kinds: Vec<_> = timeline.schemas.iter().map(|(_, it)| (Stall::of(it), it.name == full)).collect();
        for marker in &timeline.markers {
            let is_kept = filter.keeps_entry(TimelineEntry::Marker(marker));
            match kinds[marker.schema.index()] {
                (Some(stall), _) => self.add_stall(stall, marker, is_kept.then_some(range)),
                (None, is_full) => self.code_cache_full += u64::from(is_full && is_kept),
            }
        }
        self.counters.add(timeline, range);
        self.memory.add(timeline, range);
    }

    /// Adds the part of a marker that is in the range. With no range, it only shows that its kind was recorded.
    pub fn add_stall(&mut self, stall: Stall, marker: &Marker, range: Option<TimeRange>) {
        let Some(whole) = StallTotal::of(marker) else { return };
        let sum = self.totals.entry(stall).or_default();
        let part = range.map(|range| part_of(whole, range.fraction_of(marker.start, marker.end())));
        let Some(part) = part.filter(|&part| part != StallTotal::default()) else { return };
        sum.add(part);
        let (cause, causes) = (cause_of(stall, marker), self.causes.entry(stall).or_default());
        if let Some(sum) = causes.get_mut(cause) {
            sum.add(part);
        } else if !cause.is_empty() && causes.len() < MAX_CAUSES {
            causes.insert(cause.to_owned(), part);
        }
        if stall == Stall::Gc {
            self.heap_after_gc = least_known(self.heap_after_gc, heap_after(marker));
        }
    }
}

fn part_of(whole: StallTotal, fraction: f64) -> StallTotal {
    if fraction >= 1.0 {
        return whole;
    }
    let total = Nanos((whole.total.0 as f64 * fraction).round() as u64);
    let count = ((whole.count as f64 * fraction).round() as u64).max((total > Nanos(0)).into());
    StallTotal { count: count.min(whole.count), total, longest: whole.longest.min(total) }
}

fn cause_of(stall: Stall, marker: &Marker) -> &str {
    match (stall, marker.values.get(GC_CAUSE)) {
        (Stall::Gc, Some(MarkerValue::Text(cause))) => cause,
        (Stall::Safepoint, _) if !marker.name.eq_ignore_ascii_case(stall.name()) => &marker.name,
        _ => "",
    }
}

fn heap_after(marker: &Marker) -> u64 {
    if let Some(&MarkerValue::Number(bytes)) = marker.values.get(GC_HEAP_AFTER) { bytes } else { 0 }
}

fn least_known(first: u64, second: u64) -> u64 {
    if first.min(second) == 0 { first.max(second) } else { first.min(second) }
}

/// Keeps the spans, and of the rest only as much as [`StallSums`] needs to give the same sums over all of its time.
pub fn fold_timeline(timeline: &mut Timeline) {
    let full = code_cache_full().name;
    let (mut folded, mut kept) = (BTreeMap::<_, Marker>::new(), Vec::new());
    for marker in std::mem::take(&mut timeline.markers) {
        let schema = &timeline.schemas[marker.schema];
        let Some((stall, total)) = Stall::of(schema).zip(StallTotal::of(&marker)) else {
            kept.extend(
                ([&*full, Span::SCHEMA, Span::TAGGED_SCHEMA, SpanSum::SCHEMA].contains(&&*schema.name))
                    .then_some(marker),
            );
            continue;
        };
        let labels = if marker.thread.is_some() { marker.labels } else { LabelSetId::EMPTY };
        let key = (stall, cause_of(stall, &marker).to_owned(), marker.thread, labels);
        let Some(sum) = folded.get_mut(&key) else {
            folded.insert(key, marker);
            continue;
        };
        let mut both = StallTotal::of(sum).unwrap_or_default();
        both.add(total);
        sum.values[..both.values().len()].clone_from_slice(&both.values());
        let least = least_known(heap_after(sum), heap_after(&marker));
        sum.values.get_mut(GC_HEAP_AFTER).into_iter().for_each(|it| *it = MarkerValue::Number(least));
    }
    timeline.markers = folded.into_values().chain(kept).collect();
    let mut memory = MemoryEnds::default();
    memory.add(timeline, TimeRange::ALL);
    let Timeline { counters, readings, .. } = timeline;
    let is_memory_end = |reading: &&CounterReading| {
        let counter = &counters[reading.counter];
        memory.has(counter.process, reading.time) && MemoryCounter::of(counter).is_some()
    };
    let memory_ends: Vec<CounterReading> = readings.iter().filter(is_memory_end).copied().collect();
    readings.retain(|reading| JvmCounter::of(&counters[reading.counter]).is_some());
    thin_readings(readings, counters);
    readings.extend(memory_ends);
}
