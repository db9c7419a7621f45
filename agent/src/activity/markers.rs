//! Turns stalls into markers: one for each while they are few, and one for several neighbours when they come fast.

use jprof_profile::model::{Marker, MarkerValue, Nanos, Stall, StallTotal, code_cache_full};

use super::pace::{SECOND, Timer, TokenBucket};
use crate::collector::{Collector, Outliers};

/// A pause of the JVM's that lasts this fraction of the spacing keeps a marker of its own.
const LONG_PER_SPACING: u64 = 4;

/// One or more stalls of one kind, name and cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Stalled {
    pub kind: Stall,
    pub name: String,
    /// By `clock::now()`.
    pub start: u64,
    pub end: u64,
    pub total: StallTotal,
    /// A collection's cause.
    pub cause: String,
    /// The heap in use before and after a collection.
    pub heap: [u64; 2],
}

impl Stalled {
    /// Stalls that are named after their kind. The longest is at least their mean.
    pub fn new(kind: Stall, [start, end]: [u64; 2], count: u64, total: u64, longest: u64) -> Stalled {
        let longest = Nanos(longest.clamp(total / count.max(1), total));
        let total = StallTotal { count, total: Nanos(total), longest };
        Stalled {
            kind,
            name: kind.name().into(),
            start,
            end: end.max(start),
            total,
            cause: String::new(),
            heap: [0; 2],
        }
    }

    /// One stall.
    pub fn single(kind: Stall, start: u64, duration: u64) -> Stalled {
        Stalled::new(kind, [start, start + duration], 1, duration, duration)
    }

    /// Such pauses cannot overlap, which bounds their number.
    fn is_long_pause(&self, spacing: u64) -> bool {
        matches!(self.kind, Stall::Gc | Stall::Safepoint | Stall::TimeToSafepoint)
            && self.total.longest.0 >= spacing / LONG_PER_SPACING
    }

    fn absorb(&mut self, later: &Stalled) {
        (self.start, self.end) = (self.start.min(later.start), self.end.max(later.end));
        self.total.add(later.total);
        self.heap[1] = later.heap[1];
    }

    /// Gives up what follows a time within it, in proportion. A stall that is cut counts on both sides.
    fn split_off(&mut self, at: u64) -> Stalled {
        let share = |of: u64| {
            (u128::from(of) * u128::from(at - self.start) / u128::from(self.end - self.start)) as u64
        };
        let (whole, count, total) = (self.total, share(self.total.count), share(self.total.total.0));
        let part =
            |count: u64, total| StallTotal { count: count.max(1), total, longest: whole.longest.min(total) };
        let later = Stalled {
            start: at,
            total: part(whole.count - count, Nanos(whole.total.0 - total)),
            ..self.clone()
        };
        (self.end, self.total) = (at, part(count, Nanos(total)));
        later
    }

    fn write(&self, collector: &mut Collector) {
        let (start, end) = (collector.time_in_window(self.start), collector.time_in_window(self.end));
        let mut values = self.total.values().to_vec();
        if self.kind == Stall::Gc {
            values.reserve_exact(self.kind.details().len());
            values.push(MarkerValue::Text(self.cause.clone()));
            values.extend(self.heap.map(MarkerValue::Number));
        }
        let (name, duration) = (self.name.clone(), Nanos(end.0 - start.0));
        let marker = Marker { name, start, duration, values, ..Marker::default() };
        collector.tables.add_paced_marker(&self.kind.schema(), marker);
    }
}

/// Says that the window can see a kind of stall, so that a reader can tell none from not recorded.
pub fn write_none(kind: Stall, collector: &mut Collector) {
    Stalled::new(kind, [collector.window_start; 2], 0, 0, 0).write(collector);
}

pub fn write_code_cache_full(time: u64, collector: &mut Collector) {
    let (schema, start) = (code_cache_full(), collector.time_in_window(time));
    collector
        .tables
        .add_paced_marker(&schema, Marker { name: schema.name.clone(), start, ..Marker::default() });
}

/// The stalls that are not in the tables yet.
pub struct Markers {
    /// Those since the last tick.
    new: Vec<Stalled>,
    /// For each of [`Stall::ALL`], its bucket and the stalls that wait for a token, merged by name and cause.
    kinds: [(TokenBucket, Vec<Stalled>); Stall::ALL.len()],
    /// When the code cache was last found full.
    code_cache_full: Option<u64>,
    code_cache_timer: Timer,
}

impl Markers {
    pub fn new(now: u64) -> Markers {
        let kinds = Stall::ALL.map(|_| (TokenBucket::full(now), Vec::new()));
        Markers { new: Vec::new(), kinds, code_cache_full: None, code_cache_timer: Timer::default() }
    }

    pub fn add(&mut self, stalled: Stalled) {
        self.new.push(stalled);
    }

    /// Tells `--when` of the stops of the application since the last tick.
    pub fn report_pauses(&self, outliers: &mut Outliers) {
        // A collection comes before its safepoint, which is the same stop under a less telling name.
        for kind in [Stall::Gc, Stall::Allocation, Stall::Safepoint] {
            for Stalled { name, start, end, total, .. } in self.new.iter().filter(|it| it.kind == kind) {
                outliers.add_pause(kind, name, *start..*end, total.longest.0);
            }
        }
    }

    pub fn code_cache_was_full(&mut self, time: u64) {
        self.code_cache_full = Some(time);
    }

    /// Adds to the tables what the pace allows, and holds the rest back.
    pub fn write_due(&mut self, now: u64, spacing: u64, collector: &mut Collector) {
        self.release(now, spacing, |stalled| stalled.write(collector));
        let timer = &mut self.code_cache_timer;
        if let Some(time) = self.code_cache_full.take_if(|_| timer.is_due(now, spacing.max(SECOND), false)) {
            write_code_cache_full(time, collector);
        }
    }

    fn release(&mut self, now: u64, spacing: u64, mut write: impl FnMut(Stalled)) {
        self.kinds.iter_mut().for_each(|(bucket, _)| bucket.refill(now, spacing));
        for stalled in self.new.drain(..) {
            let (bucket, held) = &mut self.kinds[stalled.kind as usize];
            let is_like = |it: &&mut Stalled| (&it.name, &it.cause) == (&stalled.name, &stalled.cause);
            if stalled.is_long_pause(spacing) || held.is_empty() && bucket.take(1) {
                write(stalled);
            } else if let Some(like) = held.iter_mut().find(is_like) {
                like.absorb(&stalled);
            } else {
                held.push(stalled);
            }
        }
        for (bucket, held) in &mut self.kinds {
            if !held.is_empty() && bucket.take(held.len()) {
                held.drain(..).for_each(&mut write);
            }
        }
    }

    /// Every stall that it has.
    pub fn held(&self) -> impl Iterator<Item = &Stalled> {
        self.kinds.iter().flat_map(|(_, held)| held).chain(&self.new)
    }

    pub fn copy_held(&self, collector: &mut Collector) {
        self.held().for_each(|stalled| stalled.write(collector));
        self.code_cache_full.into_iter().for_each(|time| write_code_cache_full(time, collector));
    }

    pub fn forget_held(&mut self) {
        self.kinds.iter_mut().for_each(|(_, held)| held.clear());
        self.new.clear();
        self.code_cache_full = None;
    }

    /// Gives up what follows a time since the last tick.
    pub fn split_off(&mut self, at: u64) -> Vec<Stalled> {
        let mut later: Vec<Stalled> = self.new.extract_if(.., |stalled| stalled.start >= at).collect();
        later.extend(self.new.iter_mut().filter(|stalled| stalled.end > at).map(|it| it.split_off(at)));
        later
    }
}

#[cfg(test)]
mod tests {
    use super::super::pace::{self, MILLISECOND};
    use super::*;

    const HOUR: u64 = 3600 * SECOND;
    const MARKER_BYTES: usize = 330;

    /// The markers of a recording that has the given stalls at each tick. All of `room` is scarce.
    fn record(
        length: u64,
        tick: u64,
        room: Option<usize>,
        stalls: impl Fn(u64) -> Vec<Stalled>,
    ) -> Vec<Stalled> {
        let (mut markers, mut written) = (Markers::new(0), Vec::new());
        for now in (0..length).step_by(tick as usize) {
            stalls(now).into_iter().for_each(|stalled| markers.add(stalled));
            let room = room.map(|room| room.checked_sub(written.len() * MARKER_BYTES).expect("room"));
            markers.release(now + tick, pace::spacing(now + tick, room), |stalled| written.push(stalled));
        }
        written.extend(markers.held().cloned());
        written
    }

    fn sum<'s>(stalls: impl IntoIterator<Item = &'s Stalled>) -> (u64, u64) {
        stalls.into_iter().fold((0, 0), |sum, it| (sum.0 + it.total.count, sum.1 + it.total.total.0))
    }

    #[test]
    fn an_hour_of_fast_pauses_keeps_its_totals_by_cause_and_its_long_pauses() {
        let written = record(HOUR, 100 * MILLISECOND, None, |now| {
            let pause = |cause: &str, at, duration| Stalled {
                cause: cause.into(),
                ..Stalled::single(Stall::Gc, at, duration)
            };
            let long = (now % (60 * SECOND) == 0).then(|| pause("long", now, SECOND));
            (0..10)
                .map(|index| pause(["even", "odd"][index as usize % 2], now + index, 100))
                .chain(long)
                .collect()
        });
        assert!(written.len() < 6000, "{}", written.len());
        let of_cause = |cause| written.iter().filter(move |it| it.cause == cause);
        assert_eq!([sum(of_cause("even")), sum(of_cause("odd"))], [(180_000, 18_000_000); 2]);
        assert_eq!((of_cause("long").count(), sum(of_cause("long"))), (60, (60, 60 * SECOND)));
    }

    #[test]
    fn pauses_that_are_seconds_apart_are_never_merged() {
        let written = record(HOUR, 3 * SECOND, None, |now| vec![Stalled::single(Stall::Gc, now, 1000)]);
        assert_eq!(written.len(), 1200);
    }

    #[test]
    fn scarce_room_lasts_for_days() {
        let every_kind = |now| Stall::ALL.map(|kind| Stalled::single(kind, now, MILLISECOND)).to_vec();
        let written = record(72 * HOUR, 10 * SECOND, Some(400 << 10), every_kind);
        assert_eq!(sum(&written).0, 6 * 72 * 360);
    }

    #[test]
    fn a_pause_that_spans_the_end_of_a_window_is_split_there() {
        let mut markers = Markers::new(0);
        [(0, 10), (90, 40), (140, 5)]
            .into_iter()
            .for_each(|(at, length)| markers.add(Stalled::single(Stall::Gc, at, length)));
        let later = markers.split_off(100);
        assert_eq!([sum(markers.held()), sum(&later)], [(2, 20), (2, 35)]);
        assert!(markers.held().all(|it| it.end <= 100) && later.iter().all(|it| it.start >= 100));
    }
}
