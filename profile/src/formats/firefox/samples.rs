//! Each thread's samples, with their weights and the processor time that they stand for.

use std::io;

use fxprof_processed_profile::CpuDelta;

use super::document::{Document, cost, timestamp};
use super::markers::Markers;
use super::stacks::{Node, Stacks, push_label};
use super::tracks::{Process, Track, Tracks};
use super::waits::Waits;
use crate::analysis::application::Application;
use crate::model::{Event, EventKind, Id, LabelSetId, Nanos, Profile, Sample, ThreadState, Unit, blame};
use crate::options::View;
use crate::transform::{Part, Selected};

/// In an event with more samples than this, those that repeat a blocked thread's stack are added up.
const MAX_SEPARATE_SAMPLES: u64 = 500_000;
/// They are added up over at most this part of the time, which is a few pixels.
const STEPS: u64 = 250;
/// The time that samples without times or durations are spread over.
const MADE_UP_NANOS: f64 = 10e9;

pub struct Samples {
    stacks: Stacks,
    waits: Waits,
}

/// One thread's samples of one event, in one part.
struct ThreadSamples<'a> {
    profile: &'a Profile,
    event: &'a Event,
    total_weight: u64,
    /// The longest time over which repeats are added up.
    resolution: u64,
}

impl Samples {
    pub fn new(window: &Selected, view: &View, document: &mut Document) -> Samples {
        let stacks = Stacks::new(Application::of(&window.origin), view, document);
        Samples { stacks, waits: Waits::default() }
    }

    pub fn add(
        &mut self,
        window: &Selected,
        part: Part,
        tracks: &mut Tracks,
        document: &mut Document,
    ) -> io::Result<()> {
        let profile = part.profile;
        let mut samples: Vec<&Sample> = part.samples().collect();
        // A holder has samples for several waiters at once, and each waiter's make up a wait.
        let is_holder = |sample: &Sample| {
            window.events.get(sample.event.index()).is_some_and(|event| event.kind == EventKind::Holder)
        };
        let waiter = |sample: &Sample| if is_holder(sample) { sample.labels } else { LabelSetId::EMPTY };
        samples.sort_by_key(|sample| (sample.event, sample.thread, waiter(sample), sample.time));
        self.stacks.begin_part(profile);
        let selected = window.selected_range();
        for samples in
            samples.chunk_by(|left, right| (left.event, left.thread) == (right.event, right.thread))
        {
            let Some((process, track)) = tracks.of_sample(profile, samples[0]) else { continue };
            let (event, totals) = (&window.events[samples[0].event.index()], window.totals(samples[0].event));
            let is_large = totals.entries > MAX_SEPARATE_SAMPLES;
            let resolution = if is_large { (selected.end.0 - selected.start.0) / STEPS } else { 0 };
            let of_thread = ThreadSamples { profile, event, total_weight: totals.tally.weight, resolution };
            self.stacks.begin_thread(profile, samples[0].thread, &mut process.tracks[track], document)?;
            self.add_thread(&of_thread, samples, (process, track), document)?;
        }
        Ok(())
    }

    fn add_thread(
        &mut self,
        of_thread: &ThreadSamples,
        samples: &[&Sample],
        (process, track): (&mut Process, usize),
        document: &mut Document,
    ) -> io::Result<()> {
        let (ThreadSamples { profile, event, .. }, track) = (of_thread, &mut process.tracks[track]);
        let is_repeat = |left: &&Sample, right: &&Sample| {
            (left.stack, left.state, left.labels) == (right.stack, right.state, right.labels)
        };
        for mut repeats in samples.chunk_by(is_repeat) {
            let stack = self.stack(of_thread, repeats[0], track, document)?;
            if process.has_times {
                self.waits.add(profile, event, repeats, (track.handle, stack.handle), document)?;
            }
            while let [first, ..] = repeats {
                let is_near = |it: &&&Sample| it.time.0 - first.time.0 < of_thread.resolution;
                let more =
                    repeats[1..].iter().take_while(|it| first.state != ThreadState::Running && is_near(it));
                let joined;
                (joined, repeats) = repeats.split_at(1 + more.count());
                let weight = joined.iter().fold(0, |sum: u64, sample| sum.saturating_add(sample.weight));
                // A processor time is that since the sample before, so a wait must not seem to end early.
                let mut time = joined[joined.len() - 1].time;
                if !process.has_times {
                    time = track.clock;
                    track.clock = time.saturating_add(of_thread.made_up_duration(weight));
                }
                let mut cpu = if is_on_processor(event, first) { weight } else { 0 };
                for weight in process.scale.weights(weight) {
                    let cpu = CpuDelta::from_nanos(std::mem::take(&mut cpu));
                    document.profile.add_sample(
                        track.handle,
                        timestamp(time),
                        Some(stack.handle),
                        cpu,
                        weight,
                    );
                    document.charge(cost::SAMPLE)?;
                }
            }
        }
        Ok(())
    }

    /// A sample's stack, under frames for its state and its holder.
    fn stack(
        &mut self,
        ThreadSamples { profile, event, .. }: &ThreadSamples,
        sample: &Sample,
        track: &mut Track,
        document: &mut Document,
    ) -> io::Result<Node> {
        let mut stack = self.stacks.stack(profile, sample.stack, track, document)?;
        if !matches!(event.kind, EventKind::Lock | EventKind::NativeLock) {
            stack = self.stacks.with_state(stack, sample.state, track, document)?;
        }
        match profile.label_sets[sample.labels].get(blame::HOLDER) {
            Some(holder) => push_label(Some(stack), &format!("[held by {holder}]"), None, track, document),
            None => Ok(stack),
        }
    }

    /// Adds the markers of the waits. It gives a warning if there were too many.
    pub fn finish(self, markers: &mut Markers, document: &mut Document) -> io::Result<Option<String>> {
        self.waits.finish(markers, document)
    }
}

impl ThreadSamples<'_> {
    fn made_up_duration(&self, weight: u64) -> Nanos {
        match self.event.unit {
            Unit::Nanoseconds => Nanos(weight),
            _ => Nanos((weight as f64 / self.total_weight.max(1) as f64 * MADE_UP_NANOS) as u64),
        }
    }
}

/// Whether the sample's weight is processor time. The JDK calls a thread in a native method running, blocked or not.
fn is_on_processor(event: &Event, sample: &Sample) -> bool {
    let is_running = sample.state == ThreadState::Running && event.coverage.engine != "jfr";
    event.unit == Unit::Nanoseconds
        && (event.kind == EventKind::Cpu || event.kind == EventKind::Wall && is_running)
}
