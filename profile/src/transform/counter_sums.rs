//! The growth and the extremes of the JVM's counters, from readings that come in any order and may have gaps.

use rustc_hash::FxHashMap;

use crate::model::{Counter, CounterId, CounterReading, JvmCounter, Nanos, Table, Timeline};

/// In a merge, readings that are further apart are of two recordings, and the time between them was not recorded.
const LONGEST_STEP: u64 = 5_000_000_000;

/// The selected time, in nanoseconds since the start. Both ends belong to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeRange {
    pub from: i128,
    pub to: i128,
}

impl TimeRange {
    pub const ALL: TimeRange = TimeRange { from: i128::MIN, to: i128::MAX };

    /// How much of an interval is in the range, from 0 to 1.
    pub fn fraction_of(self, start: Nanos, end: Nanos) -> f64 {
        let inside = i128::from(end.0).min(self.to).saturating_sub(i128::from(start.0).max(self.from));
        match end.0.saturating_sub(start.0) {
            _ if inside < 0 => 0.0,
            0 => 1.0,
            length => inside as f64 / length as f64,
        }
    }

    fn distance_to(self, time: Nanos) -> i128 {
        let time = i128::from(time.0);
        self.from.saturating_sub(time).max(time.saturating_sub(self.to)).max(0)
    }
}

impl Default for TimeRange {
    fn default() -> TimeRange {
        TimeRange::ALL
    }
}

/// Consecutive readings of one counter.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: (Nanos, u64),
    last: (Nanos, u64),
    /// What the value gained within the range.
    growth: f64,
    /// The nanoseconds of the range that it covers.
    covered: f64,
}

impl Run {
    /// Takes in a run that begins no earlier, unless the step to it is too long.
    fn join(&mut self, next: &Run, range: TimeRange, longest_step: u64) -> bool {
        let ((end, before), (start, after)) = (self.last, next.first);
        let step = start.0.saturating_sub(end.0);
        if step > longest_step {
            return false;
        }
        let fraction = if start < end { 0.0 } else { range.fraction_of(end, start) };
        self.growth += next.growth + after.saturating_sub(before) as f64 * fraction;
        self.covered += next.covered + step as f64 * fraction;
        self.last = self.last.max(next.last);
        true
    }
}

/// The least and greatest values in the range, or else the one read nearest to it.
#[derive(Clone, Copy, Debug)]
struct Extremes {
    distance: i128,
    least: u64,
    greatest: u64,
}

/// Every [`JvmCounter`] of every process, in memory that grows with the number of recordings and not their length.
#[derive(Clone, Debug, Default)]
pub(crate) struct CounterSums {
    range: TimeRange,
    runs: FxHashMap<(JvmCounter, u64), Vec<Run>>,
    extremes: FxHashMap<JvmCounter, Extremes>,
}

impl CounterSums {
    pub fn add(&mut self, timeline: &Timeline, range: TimeRange) {
        self.range = range;
        let mut readings: Vec<&CounterReading> = timeline.readings.iter().collect();
        readings.sort_unstable_by_key(|reading| (reading.counter, reading.time, reading.value));
        for readings in readings.chunk_by(|left, right| left.counter == right.counter) {
            let counter = &timeline.counters[readings[0].counter];
            let Some(kind) = JvmCounter::of(counter) else { continue };
            let (runs, mut current) = (self.runs.entry((kind, counter.process)).or_default(), None::<Run>);
            for &&CounterReading { time, value, .. } in readings {
                let next = Run { first: (time, value), last: (time, value), growth: 0.0, covered: 0.0 };
                if !current.as_mut().is_some_and(|run| run.join(&next, range, LONGEST_STEP)) {
                    runs.extend(current.replace(next));
                }
                let new = Extremes { distance: range.distance_to(time), least: value, greatest: value };
                let known = self.extremes.entry(kind).or_insert(new);
                if new.distance < known.distance {
                    *known = new;
                } else if new.distance == known.distance {
                    (known.least, known.greatest) = (known.least.min(value), known.greatest.max(value));
                }
            }
            runs.extend(current);
        }
    }

    /// A counter's least value in any process.
    pub fn least(&self, counter: JvmCounter) -> Option<u64> {
        self.extremes.get(&counter).map(|it| it.least)
    }

    /// A counter's greatest value in any process.
    pub fn greatest(&self, counter: JvmCounter) -> Option<u64> {
        self.extremes.get(&counter).map(|it| it.greatest)
    }

    /// What a running total gained in all processes; `None` if no two of its readings span any of the range.
    pub fn growth(&self, counter: JvmCounter, has_gaps: bool) -> Option<u64> {
        let of_counter = self.runs.iter().filter(|((kind, _), _)| *kind == counter);
        let runs: Vec<Run> = of_counter.flat_map(|(_, runs)| self.joined(runs, has_gaps)).collect();
        let growth = runs.iter().map(|run| run.growth).sum::<f64>().round() as u64;
        runs.iter().any(|run| run.covered > 0.0).then_some(growth)
    }

    /// For each process, how much of the range its readings cover.
    pub fn covered(&self, has_gaps: bool) -> Vec<Nanos> {
        let mut processes = FxHashMap::<u64, Nanos>::default();
        for (&(_, process), runs) in &self.runs {
            let covered = self.joined(runs, has_gaps).iter().map(|run| run.covered).sum::<f64>();
            let longest = processes.entry(process).or_default();
            *longest = Nanos(covered.round() as u64).max(*longest);
        }
        processes.into_values().collect()
    }

    fn joined(&self, runs: &[Run], has_gaps: bool) -> Vec<Run> {
        let (mut runs, longest_step) = (runs.to_vec(), if has_gaps { LONGEST_STEP } else { u64::MAX });
        runs.sort_unstable_by_key(|run| run.first);
        runs.dedup_by(|next, run| run.join(next, self.range, longest_step));
        runs
    }
}

/// Removes the readings that change neither a counter's runs nor its extremes.
pub(super) fn thin_readings(readings: &mut Vec<CounterReading>, counters: &Table<CounterId, Counter>) {
    readings.sort_unstable_by_key(|reading| (reading.counter, reading.time, reading.value));
    let mut kept = Vec::new();
    for readings in readings.chunk_by(|left, right| left.counter == right.counter) {
        let by_value = || (0..readings.len()).map(|position| (readings[position].value, position));
        let extremes = [by_value().min(), by_value().max()].map(|found| found.map(|(_, position)| position));
        let (is_level, mut last) = (!counters[readings[0].counter].is_cumulative, None::<Nanos>);
        for (position, reading) in readings.iter().enumerate() {
            let is_bridged = last
                .zip(readings.get(position + 1))
                .is_some_and(|(last, next)| next.time.0 - last.0 <= LONGEST_STEP);
            if !is_bridged || (is_level && extremes.contains(&Some(position))) {
                last = Some(reading.time);
                kept.push(*reading);
            }
        }
    }
    *readings = kept;
}
