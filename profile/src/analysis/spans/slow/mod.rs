//! Compares the slowest spans of each name with typical ones, and ranks the frames at which they part.

mod charges;
mod classes;
mod parting;
mod rows;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde::Serialize;

use self::charges::{Charge, Contents, Recording};
use self::classes::{Classes, MIN_SLOW, MIN_TYPICAL, SLOW, TYPICAL};
use self::rows::{Rows, nanos};
pub use self::rows::{SlowRow, SlowState};
use super::census::{Census, Population};
use super::observations::{MAX_NESTING, Observations};
use crate::analysis::figure::{count, counted, time};
use crate::model::{Event, EventKind, Nanos, SpanKind, ThreadState};
use crate::transform::SpanIndex;

/// The most names that are compared: those whose slow spans lose the most time.
const MAX_COMPARED: usize = 32;
/// With this many samples in the time that slow spans lose, a difference that is not seen is not there.
const ENOUGH_SAMPLES: f64 = 20.0;
/// Slow spans make more queries if they make this many times as many, and at least so many more.
const MORE_QUERIES: [f64; 2] = [2.0, 3.0];
/// A summary that was not asked for the comparison has the rows that cost a span at least as much as a typical one
/// takes, and at least this long. Unless typical spans lack its frame, a row must also have this part of the difference.
const LEADING_PART: f64 = 0.2;
const LEADING_TIME: Nanos = Nanos(1_000_000);

/// The slowest spans against typical ones.
#[derive(Clone, Debug, Default)]
pub struct Slow {
    /// The percentile from which spans are slow.
    pub percentile: f64,
    /// The differences beyond sampling error, the greatest first.
    pub rows: Vec<SlowRow>,
    /// Each name's classes: those with rows first, in the order of their first rows, then by the time that they lose.
    pub spans: Vec<Contrast>,
    /// What the samples cannot see.
    pub note: Option<String>,
}

/// The slow and the typical spans of one name.
#[derive(Clone, Debug, Serialize)]
pub struct Contrast {
    /// Their name.
    pub span: String,
    /// What they are.
    pub kind: SpanKind,
    /// How many were timed, in either class or between them.
    pub count: u64,
    /// How many are slow.
    pub slow_count: u64,
    /// How many are typical.
    pub typical_count: u64,
    /// The duration from which one is slow.
    pub threshold_ns: Nanos,
    /// The mean duration of the slow.
    pub slow_ns: Nanos,
    /// The mean duration of the typical.
    pub typical_ns: Nanos,
    /// The mean numbers of queries in a slow one and in a typical one, if the first is notably greater.
    pub queries: Option<[f64; 2]>,
    /// How much longer a slow one waits for a processor, if a rare path has taken that difference's place among the rows.
    pub run_queue_ns: Option<Nanos>,
    /// Whether all of its differences are rows of a span that it is inside.
    pub is_repeat: bool,
    /// Why it has no rows, or what they leave out.
    pub note: Option<String>,
}

/// The spans of one name, of which there are enough to compare.
struct Candidate<'a> {
    /// Its position among the contrasts.
    position: usize,
    population: &'a Population,
    classes: Classes,
}

/// The comparison so far. Outer spans go first, and inner ones do not repeat what those have explained.
struct Comparison<'a> {
    recording: Recording<'a>,
    interval: f64,
    /// For each span, whether it is a query or inside one.
    is_in_query: Vec<bool>,
    /// The observations that rows have, and the spans that have a row for their queues.
    is_explained: Vec<bool>,
    queued: FxHashSet<u32>,
    rows: Vec<SlowRow>,
}

impl Slow {
    pub(super) fn of(
        census: &Census,
        index: &SpanIndex,
        seen: &Observations,
        event: Option<Event>,
        percentile: f64,
    ) -> Slow {
        let (mut spans, mut candidates) = (Vec::new(), Vec::new());
        for (kind, name, population) in census.each() {
            let Some(classes) = Classes::of(&population.durations, percentile) else { continue };
            spans.push(Contrast::of((kind, name), population, &classes, percentile));
            if spans[spans.len() - 1].note.is_none() {
                candidates.push(Candidate { position: spans.len() - 1, population, classes });
            }
        }
        candidates.sort_by_key(|candidate| Reverse(spans[candidate.position].lost()));
        for Candidate { position, .. } in candidates.drain(candidates.len().min(MAX_COMPARED)..) {
            spans[position].note = Some(format!(
                "It is not among the {MAX_COMPARED} names that lose the most time; choose it with --span."
            ));
        }
        let note = match event.as_ref().map(|event| event.kind) {
            _ if index.is_partial() => Some(
                "There are too many spans to compare in the JVM's memory; use `jprof report --slow` on a JFR file.",
            ),
            None => Some("The recording has no wall or cpu samples to compare; record with -e wall."),
            Some(EventKind::Wall) => None,
            Some(_) => Some(
                "These are cpu samples, which cannot see waits, pauses or time in the run queue; record with -e wall.",
            ),
        };
        let mut rows = Vec::new();
        if let Some(event) = event.filter(|_| !index.is_partial() && !candidates.is_empty()) {
            rows = Comparison::new(census, index, seen, &event).run(candidates, &mut spans);
        }
        rows.sort_by_key(|row| Reverse(row.difference()));
        spans.sort_by_cached_key(|it| {
            (rows.iter().position(|row| row.span == it.span).unwrap_or(usize::MAX), Reverse(it.lost()))
        });
        Slow { percentile, rows, spans, note: note.map(str::to_owned) }
    }

    /// The rows of one name.
    pub fn rows_of<'a>(&'a self, spans: &'a Contrast) -> impl Iterator<Item = &'a SlowRow> {
        self.rows.iter().filter(|row| row.span == spans.span)
    }
}

impl Contrast {
    fn of(
        (kind, name): (SpanKind, &str),
        population: &Population,
        classes: &Classes,
        percentile: f64,
    ) -> Contrast {
        let (all, [slow, typical]) = (population.durations.count(), classes.counts);
        let needed =
            ((100.0 / (100.0 - percentile)).round() as u64).saturating_mul(MIN_SLOW - 1).max(2 * MIN_TYPICAL);
        let note = if !population.is_timed() {
            Some("Most calls were counted only, so there are no durations to compare.".to_owned())
        } else if all <= needed || typical < MIN_TYPICAL {
            let lower = if percentile > 90.0 && all > 2 * MIN_TYPICAL { ", or try --slow 90" } else { "" };
            Some(format!(
                "There are too few to tell: {}, and p{percentile} needs over {}. Record for longer{lower}.",
                counted(all, "span"),
                count(needed.max(all))
            ))
        } else {
            (slow == 0 || classes.are_alike())
                .then(|| "No difference: the slowest take hardly longer than typical ones.".to_owned())
        };
        Contrast {
            span: name.to_owned(),
            kind,
            count: all,
            slow_count: slow,
            typical_count: typical,
            threshold_ns: *classes.ranges[SLOW].start(),
            slow_ns: nanos(classes.means[SLOW]),
            typical_ns: nanos(classes.means[TYPICAL]),
            queries: None,
            run_queue_ns: None,
            is_repeat: false,
            note,
        }
    }

    /// How much less time the slow ones would take in all if they were typical.
    fn lost(&self) -> u64 {
        self.slow_ns.0.saturating_sub(self.typical_ns.0).saturating_mul(self.slow_count)
    }

    /// Whether one of its rows is worth showing unasked.
    pub fn is_led_by(&self, row: &SlowRow) -> bool {
        let gap = self.slow_ns.0.saturating_sub(self.typical_ns.0);
        (row.is_rare_path() || row.difference().0 as f64 >= LEADING_PART * gap as f64)
            && row.each_ns >= self.typical_ns.max(LEADING_TIME)
            && row.difference() > row.error_ns
    }
}

impl<'a> Comparison<'a> {
    fn new(
        census: &'a Census,
        index: &'a SpanIndex,
        seen: &'a Observations,
        event: &Event,
    ) -> Comparison<'a> {
        let is = |at: usize, kind| index.spans()[at].kind == kind;
        let task_depths = index.inherit(|at, above| above.unwrap_or(0) + u32::from(is(at, SpanKind::Task)));
        // Threads in spans may be sampled more or less often than the event's interval says.
        let (weight, samples) =
            seen.samples.iter().fold((0.0, 0.0), |sums, it| (sums.0 + it.weight, sums.1 + it.count));
        let sees_waits = event.kind == EventKind::Wall;
        Comparison {
            recording: Recording { index, seen, within: &census.within, task_depths, sees_waits },
            interval: if samples > 0.0 { weight / samples } else { event.interval as f64 }.max(1.0),
            is_in_query: index.inherit(|at, above| above == Some(true) || is(at, SpanKind::Query)),
            is_explained: vec![false; seen.samples.len()],
            queued: FxHashSet::default(),
            rows: Vec::new(),
        }
    }

    fn run(mut self, mut candidates: Vec<Candidate>, contrasts: &mut [Contrast]) -> Vec<SlowRow> {
        let depths = self.recording.index.inherit(|_, above: Option<u64>| above.map_or(0, |depth| depth + 1));
        candidates.sort_by_cached_key(|Candidate { population: Population { members, .. }, .. }| {
            100 * members.iter().map(|&at| u128::from(depths[at as usize])).sum::<u128>()
                / members.len().max(1) as u128
        });
        candidates.iter().for_each(|candidate| self.compare(candidate, &mut contrasts[candidate.position]));
        self.rows
    }

    /// The samples and the tasks inside each of these spans.
    fn contents(&self, members: &[u32]) -> Contents {
        let Recording { index, seen, .. } = self.recording;
        let mut is_member = vec![false; index.spans().len()];
        members.iter().for_each(|&at| is_member[at as usize] = true);
        let nearest =
            index.inherit(|at, above| if is_member[at] { Some(at as u32) } else { above.flatten() });
        let above = |&at: &u32| nearest[index.spans()[at as usize].parent? as usize];
        let around = |at: usize| std::iter::successors(nearest[at], above).take(MAX_NESTING);
        let mut contents = Contents::default();
        for (sample, number) in seen.samples.iter().zip(0..) {
            around(sample.span as usize).for_each(|at| contents.samples.entry(at).or_default().push(number));
        }
        for (task, _) in index.spans().iter().enumerate().filter(|(_, span)| span.kind == SpanKind::Task) {
            around(task).for_each(|at| contents.tasks.entry(at).or_default().push(task as u32));
        }
        contents
    }

    fn compare(&mut self, Candidate { population, classes, .. }: &Candidate, contrast: &mut Contrast) {
        let (recording, members) = (&self.recording, &population.members);
        let charges = recording.charge(members, &self.contents(members), classes);
        // What a sum has inside is not by bucket, so each class gets its part.
        let all = population.durations.summed_within(&(Nanos(0)..=Nanos(u64::MAX)));
        let in_sums = classes.ranges.each_ref().map(|range| population.durations.summed_within(range));
        let mut queries =
            in_sums.map(|(count, _)| population.within_sums.queries * count as f64 / all.0.max(1) as f64);
        let queued =
            in_sums.map(|(_, time)| (population.within_sums.queued * time / all.1.max(1.0)).min(time));
        for (at, within) in members.iter().filter_map(|at| Some((*at, recording.within.get(at)?))) {
            classes
                .of_duration(recording.span(at).duration)
                .into_iter()
                .for_each(|it| queries[it] += within.queries);
        }
        let are_more =
            |[slow, typical]: &[f64; 2]| *slow >= (MORE_QUERIES[0] * typical).max(typical + MORE_QUERIES[1]);
        contrast.queries = Some(classes.per_span(queries)).filter(are_more);

        let rows = Rows { recording, kind: contrast.kind, name: &contrast.span, classes };
        let (mut found, mut has_repeat) = (Vec::new(), false);
        for (mut row, charges) in rows.of_samples(&charges.samples) {
            if is_mostly(&charges, |charge| self.is_explained[charge.sample as usize]) {
                has_repeat = true;
                continue;
            }
            let is_in_query = |charge: &Charge| self.is_in_query[recording.sample(charge).span as usize];
            if contrast.queries.is_some() && !row.state.is_stall() && is_mostly(&charges, is_in_query) {
                row.state = SlowState::Queries;
            }
            charges.iter().for_each(|charge| self.is_explained[charge.sample as usize] = true);
            found.push(row);
        }
        if let Some(row) = rows.of_queues(&charges, queued) {
            let ancestors =
                |at: u32| std::iter::successors(recording.span(at).parent, |&at| recording.span(at).parent);
            let slow = || charges.queued.iter().filter(|(_, class, _)| *class == SLOW);
            let known =
                slow().filter(|it| ancestors(it.0).take(MAX_NESTING).any(|at| self.queued.contains(&at)));
            if 2 * known.count() > slow().count() {
                has_repeat = true;
            } else {
                self.queued.extend(members);
                found.push(row);
            }
        }

        let slow = || charges.samples.iter().filter(|charge| charge.class == Some(SLOW));
        let in_queues =
            charges.queued.iter().filter(|it| it.1 == SLOW).map(|it| it.2).sum::<f64>() + queued[SLOW];
        let seen = slow().map(|charge| charge.evidence.time).sum::<f64>() + in_queues;
        // On a busy machine, the spans that fill up the class are those that met a moment without a processor. That
        // is at no frame of theirs, and must not hide a path that costs the few that take it far more.
        let rare =
            found.iter().filter(|row| row.is_rare_path()).map(|row| row.each_ns).max().unwrap_or_default();
        let is_starved = |row: &SlowRow| {
            row.state == SlowState::Thread(ThreadState::Runnable) && row.each_ns.0 < rare.0 / 2
        };
        contrast.run_queue_ns = found.iter().position(is_starved).map(|at| found.remove(at).difference());
        contrast.is_repeat = found.is_empty() && has_repeat;
        contrast.note = self.note(classes, seen, !found.is_empty() || has_repeat);
        self.rows.extend(found);
    }

    /// What to say of a comparison in which the slow spans were seen for so long.
    fn note(&self, classes: &Classes, seen: f64, has_rows: bool) -> Option<String> {
        let slow = classes.counts[SLOW] as f64;
        let (lost, unseen) = (classes.gap() * slow, classes.means[SLOW] * slow - seen);
        if unseen >= (lost / 2.0).max(ENOUGH_SAMPLES / 2.0 * self.interval) {
            let why = match self.recording.sees_waits {
                true => "as when no thread works on it while it waits, or a selection drops the samples",
                false => "and was probably spent waiting",
            };
            Some(format!("{} of each slow one is in no sample, {why}.", time(nanos(unseen / slow))))
        } else if has_rows {
            None
        } else if lost < ENOUGH_SAMPLES * self.interval {
            let wanted = lost / (2.0 * ENOUGH_SAMPLES);
            let shorter =
                [10, 5, 2, 1].into_iter().find(|&ms| f64::from(ms) * 1e6 <= wanted.min(self.interval / 2.0));
            let shorter =
                shorter.or((self.interval > 1e6).then_some(1)).map(|ms| format!(", or with -i {ms}ms"));
            Some(format!(
                "There are too few samples to tell: the slow ones lose {} in all, and a sample is taken every {}. Record for longer{}.",
                time(nanos(lost)),
                time(nanos(self.interval)),
                shorter.unwrap_or_default()
            ))
        } else {
            Some("No difference at any frame is beyond sampling error.".to_owned())
        }
    }
}

/// Whether over half of the slow spans' time in some samples passes a test.
fn is_mostly(charges: &[&Charge], passes: impl Fn(&Charge) -> bool) -> bool {
    let slow = charges.iter().filter(|charge| charge.class == Some(SLOW));
    slow.map(|charge| if passes(charge) { charge.evidence.time } else { -charge.evidence.time }).sum::<f64>()
        > 0.0
}
