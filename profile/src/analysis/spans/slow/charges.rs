//! Divides each span's duration among its samples and its tasks' time in a queue, so that no moment counts twice.
//!
//! While a span's thread waits for its tasks, their samples and their time in the queue stand in for the wait.
//! While it does anything else, they do not delay it, and count for nothing.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Classes, Evidence, SLOW, TYPICAL};
use crate::analysis::application::Owner;
use crate::analysis::spans::census::Within;
use crate::analysis::spans::observations::{Observation, Observations};
use crate::model::{StackId, ThreadState};
use crate::transform::{IndexedSpan, SpanIndex};

/// A span that is this many intervals long is all but sure to be sampled, so its samples can be fitted to its duration.
const SURE_INTERVALS: f64 = 1.5;
/// Its samples miss its duration by at most this many intervals, unless some of its time could not be sampled.
const MAX_MISFIT: f64 = 2.0;
/// Time in the run queue is the code's own doing if the span also ran for this part of that time.
const BUSY_PART: f64 = 0.2;

/// A sample, as a part of one span's duration.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    /// The positions of the observation and of the span.
    pub sample: u32,
    pub span: u32,
    pub class: Option<usize>,
    pub evidence: Evidence,
    pub is_in_task: bool,
    /// Whether the JVM or the kernel held the thread up, wherever it happened to be.
    pub is_stall: bool,
    /// How many samples were fitted to the span's duration together with it; 0 if it was not fitted.
    pub fitted_among: f64,
}

/// What is inside the spans of one name, by the position of each: observations, and tasks with markers.
#[derive(Default)]
pub(super) struct Contents {
    pub samples: FxHashMap<u32, Vec<u32>>,
    pub tasks: FxHashMap<u32, Vec<u32>>,
}

/// What the analysis of any name needs.
pub(super) struct Recording<'a> {
    pub index: &'a SpanIndex,
    pub seen: &'a Observations,
    pub within: &'a FxHashMap<u32, Within>,
    /// For each span, how many tasks it is in, itself included.
    pub task_depths: Vec<u32>,
    /// Whether the samples are of elapsed time.
    pub sees_waits: bool,
}

/// The spans of one name, divided.
#[derive(Default)]
pub(super) struct Charges {
    /// In the order of their spans.
    pub samples: Vec<Charge>,
    /// The spans that waited for tasks in a queue, each with its class and that time.
    pub queued: Vec<(u32, usize, f64)>,
    /// Where slow spans waited for their tasks.
    pub waits: FxHashMap<StackId, f64>,
    /// How much of the time that they had tasks the spans waited for them, from 0 to 1.
    pub waiting_part: f64,
}

/// One span's samples, before its tasks' are scaled.
struct Draft {
    span: u32,
    samples: Range<usize>,
    /// Its own thread's time while it had tasks: waiting for them, and otherwise.
    waited: f64,
    busy: f64,
    queued: f64,
}

impl Recording<'_> {
    pub fn charge(&self, members: &[u32], contents: &Contents, classes: &Classes) -> Charges {
        let mut charges = Charges::default();
        let has_any = |it: &&u32| {
            contents.samples.contains_key(it)
                || contents.tasks.contains_key(it)
                || self.within.contains_key(it)
        };
        let drafts: Vec<Draft> = members
            .iter()
            .filter(has_any)
            .map(|&span| self.draft(span, contents, classes, &mut charges))
            .collect();
        let part = |waited: f64, busy: f64| {
            (self.sees_waits && waited + busy > 0.0).then(|| waited / (waited + busy))
        };
        let (waited, busy) =
            drafts.iter().fold((0.0, 0.0), |sums, it| (sums.0 + it.waited, sums.1 + it.busy));
        charges.waiting_part = part(waited, busy).unwrap_or(1.0);
        for Draft { span, samples, waited, busy, queued } in drafts {
            let (part, duration) =
                (part(waited, busy).unwrap_or(charges.waiting_part), self.span(span).duration);
            let samples = &mut charges.samples[samples];
            for Charge { evidence, .. } in samples.iter_mut().filter(|charge| charge.is_in_task) {
                (evidence.time, evidence.samples) = (evidence.time * part, evidence.samples * part);
            }
            self.fit(samples, duration.0 as f64 - queued * part);
            let class = classes.of_duration(duration).filter(|_| queued * part > 0.0);
            charges.queued.extend(class.map(|class| (span, class, queued * part)));
        }
        // Few and heavy samples can add up to more than the spans took.
        for class in [SLOW, TYPICAL] {
            let sampled: f64 =
                charges.samples.iter().filter(|it| it.class == Some(class)).map(|it| it.evidence.time).sum();
            let scale = (classes.means[class] * classes.counts[class] as f64 / sampled.max(1.0)).min(1.0);
            charges
                .samples
                .iter_mut()
                .filter(|it| it.class == Some(class))
                .for_each(|it| it.evidence.time *= scale);
        }
        let is_selected = |charge: &Charge| self.sample(charge).is_selected;
        charges.samples.retain(|charge| charge.evidence.time > 0.0 && is_selected(charge));
        charges
    }

    pub fn span(&self, position: u32) -> &IndexedSpan {
        &self.index.spans()[position as usize]
    }

    pub fn sample(&self, charge: &Charge) -> &Observation {
        &self.seen.samples[charge.sample as usize]
    }

    fn draft(&self, position: u32, contents: &Contents, classes: &Classes, charges: &mut Charges) -> Draft {
        let (span, first) = (self.span(position), charges.samples.len());
        let tasks = Tasks::of(self, span, contents.tasks.get(&position).map_or(&[], Vec::as_slice));
        let (class, length) = (classes.of_duration(span.duration), span.duration.0 as f64);
        // The root's own totals tell of the tasks that have no markers.
        let all = self.within.get(&position).copied().unwrap_or_default();
        let (unmarked_queue, unmarked_run) =
            ((all.queued - tasks.queued).max(0.0), (all.running - tasks.ran).max(0.0));
        let queued = (tasks.only_queued + unmarked_queue).min(length - tasks.any_running).max(0.0);
        let mut draft = Draft { span: position, samples: first..first, waited: 0.0, busy: 0.0, queued };
        let mut futures = Vec::new();
        for &number in contents.samples.get(&position).into_iter().flatten() {
            let sample = &self.seen.samples[number as usize];
            let depth =
                (self.task_depths[sample.span as usize] - self.task_depths[position as usize]) as usize;
            if depth > 0 && !(span.start..=span.end()).contains(&sample.time) {
                continue;
            }
            let (time, is_in_future) = (sample.time.0, self.is_in_future(sample));
            let is_waiting = is_in_future || sample.state == ThreadState::Wait;
            let has_tasks = tasks.active.count(time) > depth && (depth == 0 || tasks.has_parents);
            if has_tasks && depth == 0 {
                *(if is_waiting { &mut draft.waited } else { &mut draft.busy }) += sample.weight;
            }
            if is_waiting && depth == 0 && class == Some(SLOW) {
                *charges.waits.entry(sample.stack).or_default() += sample.weight;
            }
            if has_tasks && is_waiting {
                continue;
            }
            futures.extend((is_in_future && depth == 0).then_some(charges.samples.len()));
            let sharers = if depth == 0 { 1 } else { tasks.running.count(time).max(1) };
            // Equal waits are added up under one time, and a task's may go on after the span.
            let part = ((length / sample.weight.max(1.0)).max(1.0 / sample.count.max(1.0))).min(1.0);
            let part = if depth == 0 { 1.0 } else { part };
            let evidence = Evidence {
                time: part * sample.weight / sharers as f64,
                samples: part * sample.count,
                certain: 0.0,
            };
            let is_stall = matches!(sample.state, ThreadState::Gc | ThreadState::Safepoint);
            charges.samples.push(Charge {
                sample: number,
                span: position,
                class,
                evidence,
                is_in_task: depth > 0,
                is_stall,
                fitted_among: 0.0,
            });
        }
        let waited: f64 = futures.iter().map(|&at| charges.samples[at].evidence.time).sum();
        let for_tasks = ((unmarked_queue + unmarked_run) / waited.min(length).max(1.0)).min(1.0);
        for at in futures {
            let evidence = &mut charges.samples[at].evidence;
            draft.waited += evidence.time * for_tasks;
            (evidence.time, evidence.samples) =
                (evidence.time * (1.0 - for_tasks), evidence.samples * (1.0 - for_tasks));
        }
        draft.samples.end = charges.samples.len();
        draft
    }

    /// Whether a thread is held up in a method of a future that the application has called.
    fn is_in_future(&self, sample: &Observation) -> bool {
        let mut called = self
            .seen
            .leaf_first(sample.stack)
            .take_while(|it| it.is_future || it.role.owner < Owner::Library);
        sample.state != ThreadState::Running && called.any(|it| it.is_future)
    }

    /// Scales one span's samples to the time that they must add up to, which takes out most of their error.
    fn fit(&self, charges: &mut [Charge], length: f64) {
        let time_in = |state: Option<ThreadState>| -> f64 {
            let of_state =
                charges.iter().filter(|it| state.is_none_or(|state| self.sample(it).state == state));
            of_state.map(|it| it.evidence.time).sum()
        };
        let is_starved =
            time_in(Some(ThreadState::Running)) < BUSY_PART * time_in(Some(ThreadState::Runnable));
        let intervals = charges.iter().map(|it| self.sample(it)).map(|it| it.weight / it.count.max(1.0));
        let (time, interval) = (time_in(None).max(1.0), intervals.fold(0.0, f64::max));
        let fits = self.sees_waits
            && length >= SURE_INTERVALS * interval
            && (length - time).abs() <= MAX_MISFIT * interval;
        let scale = if fits { length / time } else { 1.0 };
        let fitted = if fits { charges.iter().map(|it| it.evidence.samples).sum() } else { 0.0 };
        for charge in charges {
            charge.fitted_among = fitted;
            charge.evidence.certain = charge.evidence.time * scale.min(length / time);
            charge.evidence.time *= scale;
            charge.is_stall |= is_starved && self.sample(charge).state == ThreadState::Runnable;
        }
    }
}

/// The tasks with markers that are inside one span.
struct Tasks {
    /// Those that hand nothing on, while they run.
    running: Intervals,
    /// All of them, from when they were handed over.
    active: Intervals,
    /// Whether any has tasks of its own.
    has_parents: bool,
    /// Their whole times, added up.
    ran: f64,
    queued: f64,
    /// The span's time in which any was running, and in which some were queued and none was running.
    any_running: f64,
    only_queued: f64,
}

impl Tasks {
    fn of(recording: &Recording, span: &IndexedSpan, positions: &[u32]) -> Tasks {
        let tasks = || positions.iter().map(|&at| recording.span(at));
        let parents: FxHashSet<u32> = tasks().filter_map(|task| task.parent).collect();
        let leaves = || positions.iter().filter(|at| !parents.contains(at)).map(|&at| recording.span(at));
        let clip = |time: u64| time.clamp(span.start.0, span.end().0);
        let handed = |task: &IndexedSpan| clip(task.start.0.saturating_sub(task.queued.0));
        let run = |task: &IndexedSpan| clip(task.start.0)..clip(task.end().0);
        let running = Intervals::of(leaves().map(run));
        let with_queues =
            Intervals::of(leaves().map(run).chain(tasks().map(|it| handed(it)..clip(it.start.0))));
        Tasks {
            active: Intervals::of(tasks().map(|task| handed(task)..clip(task.end().0))),
            has_parents: leaves().count() < positions.len(),
            ran: tasks().map(|task| task.duration.0 as f64).sum(),
            queued: tasks().map(|task| task.queued.0 as f64).sum(),
            any_running: running.covered(),
            only_queued: with_queues.covered() - running.covered(),
            running,
        }
    }
}

/// Ranges of time, as their sorted starts and their sorted ends.
struct Intervals(Vec<u64>, Vec<u64>);

impl Intervals {
    fn of(ranges: impl Iterator<Item = Range<u64>>) -> Intervals {
        let (mut starts, mut ends): (Vec<_>, Vec<_>) = ranges.map(|range| (range.start, range.end)).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Intervals(starts, ends)
    }

    /// How many have this moment.
    fn count(&self, time: u64) -> usize {
        self.0.partition_point(|&start| start <= time) - self.1.partition_point(|&end| end <= time)
    }

    /// The time that is in any.
    fn covered(&self) -> f64 {
        let earlier_ends = [0].into_iter().chain(self.1.iter().copied());
        let ranges = self.0.iter().zip(&self.1).zip(earlier_ends);
        ranges.map(|((&start, &end), earlier)| (end - start.max(earlier)) as f64).sum()
    }
}
