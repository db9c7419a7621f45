//! Adds profiles up: windows of one recording, or recordings of different JVMs.

mod coverage;
#[cfg(test)]
mod tests;

use std::io;

use rustc_hash::FxHashMap;

pub(crate) use self::coverage::merge_coverage;
use super::{decimals_of, fold, fold_timeline, raise_decimals};
use crate::bounded::{Scratch, SpooledProfile};
use crate::model::{
    Event, EventId, Frame, FrameId, FunctionId, Id, LabelSetId, Nanos, Origin, Parts, Profile, Sample,
    StackId, Thread, ThreadId,
};

/// A part may grow to a few times the largest input, within these bounds. Each part repeats the names that it uses.
const PART_BYTES: [usize; 2] = [16 << 20, 64 << 20];
const INPUTS_PER_PART: usize = 4;
/// The most events that a merged profile has.
const MAX_EVENTS: usize = 256;

/// Adds the samples, timeline and coverage of `from` to `into`, whose ids stay valid.
///
/// This costs as much as both are large. A [`Merger`] adds many.
pub fn merge(into: &mut Profile, from: Profile) {
    let mut merger = Merger::in_memory();
    for profile in [std::mem::take(into), from] {
        merger.add_profile(profile);
    }
    *into = merger.into_profile();
}

/// A sum of profiles, each of which costs only as much time as it is large.
///
/// Events are the same if name, kind and unit are. Samples keep their place on the clock; profiles that
/// have no start time are put one after the other.
#[derive(Debug, Default)]
pub struct Merger {
    merged: SpooledProfile,
    spools: bool,
    folds: bool,
    /// The ids of the current part's threads; empty until a second profile joins it.
    threads: FxHashMap<Thread, ThreadId>,
    /// For each event, what its interval follows from.
    intervals: Vec<Intervals>,
    /// How far the start has moved since the first profile. The times so far are short of that, modulo 2^64.
    lead: u64,
    /// At least the current part's footprint.
    bytes: usize,
    /// Its footprint when it was last found to be full.
    measured: usize,
    largest_input: usize,
}

/// An event's weight, and how many of their own intervals the profiles' weights were.
#[derive(Clone, Copy, Debug, Default)]
struct Intervals {
    weight: f64,
    intervals: f64,
    differ: bool,
}

impl Merger {
    /// One that keeps everything in memory.
    pub fn in_memory() -> Merger {
        Merger::default()
    }

    /// One that holds a part at a time, and spools the others.
    pub fn spooling(scratch: &Scratch) -> Merger {
        Merger { merged: SpooledProfile::new(Profile::default(), scratch), spools: true, ..Merger::default() }
    }

    /// Lets it save room by dropping times, and all of the stalls and counters but their totals.
    pub fn without_times(self) -> Merger {
        Merger { folds: true, ..self }
    }

    /// Adds a profile that is in memory, and spools nothing.
    pub fn add_profile(&mut self, profile: Profile) {
        let mut profile = SpooledProfile::from(profile);
        self.match_decimals(&mut profile);
        let profile = profile.current;
        let (events, shift) = self.add_heading(&profile.origin, &profile.events);
        let (intervals, bytes) = (intervals_of(&profile.events), profile.footprint());
        self.fold_for(bytes);
        self.add_part(profile, &events, &intervals, shift);
        self.bytes += bytes;
    }

    /// Adds a profile of any length.
    pub fn add(&mut self, mut profile: SpooledProfile) -> io::Result<()> {
        self.match_decimals(&mut profile);
        let (events, shift) = self.add_heading(profile.origin(), profile.events());
        if self.merged.events().len() > MAX_EVENTS {
            let message = format!("the inputs have more than {MAX_EVENTS} events, the most that jprof reads");
            return Err(io::Error::other(message));
        }
        let intervals = intervals_of(profile.events());
        for index in 0..profile.count() {
            self.make_room()?;
            let part = profile.take_part(index)?;
            let bytes = part.footprint();
            if self.fold_for(bytes) && self.spools {
                self.spool()?;
            }
            self.add_part(part, &events, &intervals, shift);
            self.bytes += bytes;
        }
        Ok(())
    }

    /// Spools a part that is too large to stay in memory beside the next input.
    pub fn make_room(&mut self) -> io::Result<()> {
        if self.spools && self.bytes > PART_BYTES[1] { self.spool() } else { Ok(()) }
    }

    /// Counts this time as part of the whole, in which nothing was recorded.
    pub fn add_gap(&mut self, start: Nanos, duration: Nanos) {
        self.add_heading(&Origin { start, duration, ..Origin::default() }, &[]);
    }

    /// At least the footprint of what is in memory.
    pub fn footprint(&self) -> usize {
        self.bytes
    }

    /// The sum.
    pub fn finish(self) -> io::Result<SpooledProfile> {
        let mut merged = self.settled();
        merged.finish().map(|()| merged)
    }

    /// The sum of one that does not spool.
    pub fn into_profile(self) -> Profile {
        self.settled().current
    }

    fn match_decimals(&mut self, profile: &mut SpooledProfile) {
        raise_decimals(profile, decimals_of(self.merged.events()));
        raise_decimals(&mut self.merged, decimals_of(profile.events()));
    }

    fn settled(self) -> SpooledProfile {
        let Merger { mut merged, intervals, lead, .. } = self;
        // The interval at which the merged weight is as many intervals as the profiles were apart.
        for (event, sums) in merged.current.events.iter_mut().zip(intervals) {
            if sums.differ && sums.intervals > 0.0 {
                event.interval = (sums.weight / sums.intervals).round() as u64;
                event.has_mean_interval = true;
            }
        }
        if lead != 0 {
            merged.edit(move |part| part.map_times(|time| Nanos(time.0.wrapping_add(lead))));
        }
        merged
    }

    /// Folds the current part if it has no room for so many more bytes, and says whether it still lacks it.
    fn fold_for(&mut self, more: usize) -> bool {
        self.largest_input = self.largest_input.max(more);
        let capacity = (INPUTS_PER_PART * self.largest_input).clamp(PART_BYTES[0], PART_BYTES[1]);
        if self.bytes == 0 || self.bytes + more <= capacity.max(2 * self.measured) {
            return false;
        }
        let part = &mut self.merged.current;
        if self.folds {
            fold(&mut part.samples, &part.events);
            fold_timeline(&mut part.timeline);
        }
        self.bytes = part.footprint();
        // A part that stays must grow by much before it is measured again.
        let is_full = self.bytes + more > capacity / 4 * 3;
        self.measured = if is_full { self.bytes } else { 0 };
        is_full
    }

    fn spool(&mut self) -> io::Result<()> {
        (self.threads, self.bytes, self.measured) = Default::default();
        self.merged.spool_current()
    }

    /// Takes in a profile's origin and events. Gives the events' ids, and what to add to its times.
    fn add_heading(&mut self, origin: &Origin, events: &[Event]) -> (Vec<EventId>, u64) {
        let into = &mut self.merged.current;
        if into.events.is_empty() && into.origin == Origin::default() {
            (into.origin, into.events) = (origin.clone(), events.to_vec());
            self.intervals = vec![Intervals::default(); events.len()];
            return ((0..events.len()).map(EventId::from_index).collect(), 0);
        }
        for event in &mut into.events {
            event.coverage.recorded.get_or_insert(into.origin.duration);
        }
        let mut ids = Vec::new();
        for mut event in events.iter().cloned() {
            event.coverage.recorded.get_or_insert(origin.duration);
            let position =
                into.events.iter().position(|known| known.measures_same(&event)).unwrap_or(into.events.len());
            self.intervals.resize(self.intervals.len().max(position + 1), Intervals::default());
            match into.events.get_mut(position) {
                None => into.events.push(event),
                Some(known) => {
                    self.intervals[position].differ |= known.interval != event.interval;
                    known.has_mean_interval |= event.has_mean_interval;
                    merge_coverage(&mut known.coverage, event.coverage);
                }
            }
            ids.push(EventId::from_index(position));
        }
        let (into_shift, from_shift) = merge_origins(&mut into.origin, origin);
        for event in &mut into.events {
            event.coverage.recorded = event.coverage.recorded.filter(|&time| time < into.origin.duration);
        }
        self.lead = self.lead.wrapping_add(into_shift.0);
        (ids, from_shift.0.wrapping_sub(self.lead))
    }

    fn add_part(&mut self, mut from: Profile, events: &[EventId], intervals: &[f64], shift: u64) {
        for sample in &mut from.samples {
            let Some(&event) = events.get(sample.event.index()) else { continue };
            let sums = &mut self.intervals[event.index()];
            sums.weight += sample.weight as f64;
            sums.intervals += sample.weight as f64 / intervals[sample.event.index()];
            sample.event = event;
        }
        if shift != 0 {
            from.map_times(|time| Nanos(time.0.wrapping_add(shift)));
        }
        let into = &mut self.merged.current;
        if into.samples.is_empty()
            && into.frames.is_empty()
            && into.timeline.markers.is_empty()
            && into.timeline.readings.is_empty()
        {
            let (origin, events) = (std::mem::take(&mut into.origin), std::mem::take(&mut into.events));
            *into = Profile { origin, events, ..from };
            return self.threads.clear();
        }
        if self.threads.is_empty() {
            self.threads.extend(into.threads.iter().cloned().zip((0..).map(ThreadId)));
        }
        let stacks = merge_stacks(into, &from);
        let place = |thread: Thread| {
            *self.threads.entry(thread).or_insert_with_key(|thread| {
                into.threads.push(thread.clone());
                ThreadId::from_index(into.threads.len() - 1)
            })
        };
        let threads: Vec<ThreadId> = from.threads.into_iter().map(place).collect();
        let thread = |id: ThreadId| threads.get(id.index()).copied().unwrap_or_default();
        let labels: Vec<LabelSetId> =
            from.label_sets.starting_at(0).map(|set| into.label_sets.intern(set.clone())).collect();
        into.samples.extend(from.samples.into_iter().map(|sample| Sample {
            thread: thread(sample.thread),
            stack: stacks[sample.stack.index()],
            labels: labels[sample.labels.index()],
            ..sample
        }));
        for marker in &mut from.timeline.markers {
            (marker.thread, marker.labels) = (marker.thread.map(thread), labels[marker.labels.index()]);
        }
        into.timeline.append(from.timeline);
    }
}

fn intervals_of(events: &[Event]) -> Vec<f64> {
    events.iter().map(|event| event.interval.max(1) as f64).collect()
}

fn merge_stacks(into: &mut Profile, from: &Profile) -> Vec<StackId> {
    let functions: Vec<FunctionId> =
        from.functions.iter().map(|(_, function)| into.functions.intern(function.clone())).collect();
    let frames: Vec<FrameId> = (from.frames.iter())
        .map(|(_, frame)| into.frames.intern(Frame { function: functions[frame.function.index()], ..*frame }))
        .collect();
    let mut stacks = vec![StackId::EMPTY; from.stacks.id_limit()];
    for (stack, caller, frame) in from.stacks.nodes() {
        stacks[stack.index()] = into.stacks.push(stacks[caller.index()], frames[frame.index()]);
    }
    stacks
}

/// Returns how far the times of each side move.
fn merge_origins(into: &mut Origin, from: &Origin) -> (Nanos, Nanos) {
    let shifts = if into.start == Nanos(0) || from.start == Nanos(0) {
        (Nanos(0), into.duration)
    } else {
        let start = into.start.min(from.start);
        let shifts = (Nanos(into.start.0 - start.0), Nanos(from.start.0 - start.0));
        into.start = start;
        shifts
    };
    into.duration = into.duration.saturating_add(shifts.0).max(from.duration.saturating_add(shifts.1));
    into.add_jvms(from);
    shifts
}
