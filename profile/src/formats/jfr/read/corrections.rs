//! What can be put right in another recorder's samples only once the chunks around them are read.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Header;
use super::allocations::Allocations;
use super::constants::Constants;
use super::native_blocks::NativeBlocks;
use super::traced;
use super::waits::Waits;
use super::wall_batches::{WallBatches, remove};
use crate::formats::input::{Builder, Problem};
use crate::model::{EventId, EventKind, Id, Nanos, Profile};

/// The JDK begins a chunk at the time at which it ended the one before. A longer gap is another recording.
const LONGEST_GAP: u64 = 10_000_000;
const PAST_NOTE: &str = "The first sample on a thread also held what it had allocated before the recording, \
                         so it was given a usual weight.";

/// The samples to correct, by their positions in the current part.
#[derive(Default)]
pub struct Corrections {
    pub wall_batches: WallBatches,
    pub native_blocks: NativeBlocks,
    pub waits: Waits,
    /// When the file's first chunk began, since the epoch.
    pub start: Option<Nanos>,
    /// The JDK's recordings in the file, of which the last is being read.
    recordings: Vec<Recording>,
}

/// Consecutive chunks of the JDK's.
#[derive(Default)]
struct Recording {
    /// Nanoseconds since the epoch.
    end: u64,
    allocations: Allocations,
    /// The samples of each chunk that lists live objects.
    dumps: Vec<Range<usize>>,
    /// The objects of the last dump in an earlier part, by the time of their allocation.
    listed: FxHashSet<(EventId, Nanos)>,
}

impl Corrections {
    /// Turns to a chunk of the JDK's.
    pub fn begin_chunk(&mut self, header: &Header, constants: &Constants) {
        let end = header.start.saturating_add(header.duration);
        match self.recordings.last_mut().filter(|last| last.end.abs_diff(header.start) <= LONGEST_GAP) {
            Some(recording) => recording.end = end,
            None => self.recordings.push(Recording {
                end,
                allocations: Allocations::new(constants),
                ..Recording::default()
            }),
        }
    }

    /// Takes note of a `jdk.ObjectAllocationSample`.
    pub fn add_allocation(&mut self, position: usize, thread_key: u64, is_virtual: bool) {
        if let Some(recording) = self.recordings.last_mut() {
            recording.allocations.add(position, thread_key, is_virtual);
        }
    }

    /// Takes note of a chunk of the JDK's that lists live objects among these samples.
    pub fn add_dump(&mut self, samples: Range<usize>) {
        if let Some(recording) = self.recordings.last_mut() {
            recording.dumps.push(samples);
        }
    }

    /// Forgets all but the first `samples` of the profile's samples.
    pub fn truncate(&mut self, samples: usize) {
        self.wall_batches.truncate(samples);
        self.native_blocks.drop_chunk();
        if let Some(recording) = self.recordings.last_mut() {
            recording.allocations.truncate(samples);
            recording.dumps.pop_if(|dump| dump.end > samples);
        }
    }

    /// Corrects the samples of the builder's current part, whose times are still since the epoch.
    pub fn apply(&mut self, builder: &mut Builder) -> Result<(), Problem> {
        let mut outdated = Vec::new();
        for recording in &mut self.recordings {
            let Profile { samples, events, .. } = &mut builder.profile;
            if recording.allocations.drop_the_past(samples) > 0
                && let Some(event) = events.iter_mut().find(|event| event.name == "alloc")
                && !event.coverage.notes.iter().any(|note| note == PAST_NOTE)
            {
                event.coverage.notes.push(PAST_NOTE.to_owned());
            }
            outdated.extend(recording.outdated_objects(builder));
        }
        self.recordings.drain(..self.recordings.len().saturating_sub(1));
        let mut batches = std::mem::take(&mut self.wall_batches);
        batches.shift(&outdated);
        remove(&mut builder.profile.samples, outdated);
        batches.spread(builder)?;
        traced::link(&mut builder.profile);
        crate::transform::join_part(&mut builder.profile);
        std::mem::take(&mut self.waits).apply(builder)
    }
}

impl Recording {
    /// The positions of the live objects of all but the last dump. Those in earlier parts are removed at once.
    ///
    /// Each dump of a running recording lists the live objects anew, and stays in it.
    fn outdated_objects(&mut self, builder: &mut Builder) -> Vec<usize> {
        let Some(last) = self.dumps.pop() else { return Vec::new() };
        let Profile { samples, events, .. } = &builder.profile;
        let is_live = |&position: &usize| events[samples[position].event.index()].kind == EventKind::Live;
        let outdated = self.dumps.drain(..).flatten().filter(is_live).collect();
        let listed = last.filter(is_live).map(|position| (samples[position].event, samples[position].time));
        let earlier = std::mem::replace(&mut self.listed, listed.collect());
        if !earlier.is_empty() {
            let current = std::mem::take(&mut builder.profile.samples);
            builder.with_all_parts(|profile| {
                profile.edit(move |part| part.samples.retain(|it| !earlier.contains(&(it.event, it.time))));
            });
            builder.profile.samples = current;
        }
        outdated
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bounded::Scratch;
    use crate::formats::input::Allowance;
    use crate::model::{Event, Parts, Sample};

    #[test]
    fn a_dump_replaces_those_before_it_in_whichever_part_they_are() {
        let mut builder = Builder::new(Allowance::default(), Some(&Scratch::in_directory(None)));
        let [cpu, live] =
            [EventKind::Cpu, EventKind::Live].map(|kind| builder.event(&Event::of_kind(kind)).unwrap());
        let mut corrections =
            Corrections { recordings: vec![Recording::default()], ..Corrections::default() };
        for (weight, ends_part) in [(1, true), (2, false), (3, true)] {
            let first = builder.profile.samples.len();
            for event in [cpu, live] {
                builder.sample(Sample { event, weight, count: 1, ..Sample::default() }).unwrap();
            }
            corrections.add_dump(first..first + 2);
            if ends_part {
                corrections.apply(&mut builder).unwrap();
                builder.end_part().unwrap();
            }
        }
        let (mut profile, mut found) = (builder.finish().unwrap().profile, Vec::new());
        for index in 0..profile.count() {
            found.extend(profile.part(index).unwrap().samples.iter().map(|it| (it.event, it.weight)));
        }
        assert_eq!(found, [(cpu, 1), (cpu, 2), (cpu, 3), (live, 3)]);
    }
}
