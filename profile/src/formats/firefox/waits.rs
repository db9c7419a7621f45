//! Markers for the times in which a thread waited or kept others waiting, with its stack and the other thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use fxprof_processed_profile::{StackHandle, StringHandle, ThreadHandle};

use super::document::Document;
use super::markers::{Markers, Value, other_labels};
use crate::analysis::figure::count;
use crate::model::{Event, EventKind, Nanos, Profile, Sample, ThreadState, blame};

/// The most waits that get a marker. The viewer reads every marker of every track as it opens a profile.
const MAX_WAITS: usize = 50_000;
/// The labels that have fields of their own.
const FIELDS: [(&str, &str); 5] = [
    (blame::HOLDER, "holder"),
    (blame::HOLDER_THREAD, "holder's thread"),
    (blame::WAITER, "waiter"),
    (blame::WAITED_FOR, "waited for"),
    (blame::DEADLOCK, "deadlock"),
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    /// Whether the other thread is known. Such waits are kept first, and then the longest.
    is_linked: bool,
    duration: Nanos,
    start: Nanos,
    track: ThreadHandle,
    stack: StackHandle,
    kind: &'static str,
    /// Those of [`FIELDS`], and then the other labels.
    values: [Option<StringHandle>; FIELDS.len() + 1],
}

/// The longest waits so far.
#[derive(Default)]
pub struct Waits {
    longest: BinaryHeap<Reverse<Wait>>,
    has_left_out: bool,
}

impl Waits {
    /// Takes in consecutive samples that have one stack, state and set of labels.
    pub fn add(
        &mut self,
        profile: &Profile,
        event: &Event,
        samples: &[&Sample],
        (track, stack): (ThreadHandle, StackHandle),
        document: &mut Document,
    ) -> io::Result<()> {
        let state = samples[0].state;
        let kind = match event.kind {
            EventKind::Holder => "holding",
            EventKind::Wall | EventKind::Lock | EventKind::NativeLock
                if !matches!(state, ThreadState::Running | ThreadState::Idle) =>
            {
                state.name()
            }
            _ => return Ok(()),
        };
        let end = |sample: &Sample| {
            sample.time.saturating_add(Nanos(match event.kind {
                EventKind::Lock | EventKind::NativeLock if sample.size > 0 => sample.size,
                // It weighs the time of all that waited.
                EventKind::Holder => sample.weight.min(event.interval.saturating_mul(sample.count)),
                _ => sample.weight,
            }))
        };
        // A thread is sampled at a random moment of each interval.
        let goes_on = |left: &&Sample, right: &&Sample| {
            !matches!(event.kind, EventKind::Lock | EventKind::NativeLock)
                && right.time <= end(left).saturating_add(Nanos(event.interval))
        };
        for samples in samples.chunk_by(goes_on) {
            let start = samples[0].time;
            let duration = Nanos(end(samples[samples.len() - 1]).0 - start.0);
            let labels = &profile.label_sets[samples[0].labels];
            let is_linked = FIELDS.iter().any(|field| labels.get(field.0).is_some());
            if self.longest.len() == MAX_WAITS {
                self.has_left_out = true;
                if self
                    .longest
                    .peek()
                    .is_some_and(|Reverse(it)| (it.is_linked, it.duration) >= (is_linked, duration))
                {
                    continue;
                }
                self.longest.pop();
            } else {
                document.charge(2 * size_of::<Wait>())?;
            }
            let others = other_labels(labels, |key| FIELDS.iter().any(|field| field.0 == key));
            let texts =
                FIELDS.iter().map(|field| labels.get(field.0).unwrap_or_default()).chain([&others[..]]);
            let mut wait =
                Wait { is_linked, duration, start, track, stack, kind, values: Default::default() };
            for (value, text) in wait.values.iter_mut().zip(texts).filter(|(_, text)| !text.is_empty()) {
                *value = Some(document.string(text)?);
            }
            self.longest.push(Reverse(wait));
        }
        Ok(())
    }

    /// Adds the markers, and gives a warning if any were left out.
    pub fn finish(self, markers: &mut Markers, document: &mut Document) -> io::Result<Option<String>> {
        let mut waits = self.longest.into_vec();
        waits.sort_unstable_by_key(|Reverse(wait)| (wait.track, wait.start, wait.stack, wait.values));
        for Reverse(Wait { duration, start, track, stack, kind, values, .. }) in waits {
            let names = FIELDS.iter().map(|field| field.1).chain(["labels"]);
            let values: Vec<_> =
                names.zip(values).filter_map(|(name, it)| Some((name, Value::String(it?)))).collect();
            let marker =
                markers.add_wait(kind, track, start..start.saturating_add(duration), &values, document)?;
            document.profile.set_marker_stack(track, marker, Some(stack));
        }
        let most = count(MAX_WAITS as u64);
        Ok(self
            .has_left_out
            .then(|| format!("Only {most} waits have markers: the longest, with a holder if possible.")))
    }
}
