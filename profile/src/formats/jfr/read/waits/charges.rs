//! Makes the event `holder` of the holds, and names the holder on each wait.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::activities::Activities;
use super::handovers::Holds;
use super::{MAX_FRAMES, java_methods};
use crate::analysis::application::Application;
use crate::analysis::waiting::blame::{holder_method, waiter_method};
use crate::formats::input::{Builder, Problem};
use crate::model::blame::{HOLDER, HOLDER_THREAD, UNKNOWN_HOLDER, WAITED_FOR, WAITER};
use crate::model::{
    Event, EventKind, FrameId, FrameKind, LabelSet, LabelSetId, Nanos, Sample, StackId, ThreadId,
};

/// Equal samples are added up over this time, so that a flood of short waits does not make as many samples again.
const RESOLUTION: Nanos = Nanos(20_000_000);
/// A holder that is itself waiting passes the charge on, at most so many times.
const LONGEST_CHAIN: usize = 8;
const NOTE: &str = "The recorder did not sample holders. They are inferred from the monitors' last owners, from when \
                    other threads' work ended, and from who was further on in the waiting method.";

/// The event of the holders that are found in another recorder's file.
pub fn holder_event() -> Event {
    let mut event = Event { interval: 0, ..Event::of_kind(EventKind::Holder) };
    event.coverage.notes.push(NOTE.to_owned());
    event
}

/// Adds the samples and the labels, unless no holder was found at all.
pub fn add(
    builder: &mut Builder,
    application: &Application,
    activities: &Activities,
    holds: &Holds,
) -> Result<(), Problem> {
    let has_event = builder.profile.events.iter().any(|event| event.kind == EventKind::Holder);
    if !has_event && holds.all.iter().all(|hold| hold.parts.is_empty()) {
        return Ok(());
    }
    let event = builder.event(&holder_event())?;
    let end_of_chain = |sample: usize| {
        let next = |sample: &usize| {
            Some(holds.all[holds.of_waits[*activities.wait_of.get(sample)?]].parts.first()?.0)
        };
        std::iter::successors(Some(sample), next).take(LONGEST_CHAIN).last().unwrap_or(sample)
    };
    let mut labels = Labels { application, known: FxHashMap::default() };
    let (mut unknown_stacks, mut merged) = (FxHashMap::default(), BTreeMap::new());
    for hold in holds.all.iter().filter(|hold| hold.weight > 0) {
        let wait = &activities.waits[hold.wait];
        let (waiter, class) =
            (builder.profile.samples[wait.during.sample], &activities.gates[wait.gate].class);
        let time = Nanos(wait.during.start.midpoint(wait.during.end));
        let mut charges = Vec::new();
        let (mut shares, mut left) =
            (hold.parts.iter().map(|it| u128::from(it.1)).sum::<u128>(), hold.weight);
        for &(sample, share) in &hold.parts {
            let weight = (u128::from(left) * u128::from(share) / shares.max(1)) as u64;
            (shares, left) = (shares - u128::from(share), left - weight);
            let holder = builder.profile.samples[end_of_chain(sample)];
            let key = (Some(holder.stack), waiter.stack, None);
            let labels = labels.get(builder, key, Some(class))?;
            charges.push(Sample { weight, labels, stack: without_class(builder, holder.stack), ..holder });
        }
        if hold.parts.is_empty() {
            let stack = match unknown_stacks.get(&waiter.stack) {
                Some(&known) => known,
                None => under_unknown_holder(builder, waiter.stack)?,
            };
            unknown_stacks.insert(waiter.stack, stack);
            let labels = labels.get(builder, (None, waiter.stack, None), Some(class))?;
            charges.push(Sample { weight: hold.weight, labels, stack, ..waiter });
        }
        for charge in charges {
            let sample = Sample { event, time, count: 1, size: 0, span: waiter.span, ..charge };
            let samples = &mut builder.profile.samples;
            let position = *merged.entry(sample.merge_key(RESOLUTION)).or_insert(samples.len());
            match samples.get_mut(position) {
                Some(equal) => *equal = equal.checked_add(&sample).unwrap_or(*equal),
                None => builder.sample(sample)?,
            }
        }
    }
    for (&position, &wait) in &activities.wait_of {
        let hold = &holds.all[holds.of_waits[wait]];
        let Some(&(sample, _)) = hold.parts.first() else { continue };
        let (holder, waiter) =
            (builder.profile.samples[end_of_chain(sample)], builder.profile.samples[position]);
        let key = (Some(holder.stack), waiter.stack, hold.is_exact.then_some(holder.thread));
        builder.profile.samples[position].labels = labels.get(builder, key, None)?;
    }
    Ok(())
}

/// The holder's stack, the waiter's, and the holder's thread.
type Parties = (Option<StackId>, StackId, Option<ThreadId>);

struct Labels<'a> {
    application: &'a Application,
    known: FxHashMap<(Parties, bool), LabelSetId>,
}

impl Labels<'_> {
    /// Those of a sample of `holder` if the class that was waited for is given, and else those of a wait.
    fn get(
        &mut self,
        builder: &mut Builder,
        parties: Parties,
        class: Option<&String>,
    ) -> Result<LabelSetId, Problem> {
        let (key, (holder, waiter, thread)) = ((parties, class.is_some()), parties);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let waiter = java_methods(&builder.profile, waiter);
        let method =
            holder.map(|it| holder_method(&java_methods(&builder.profile, it), &waiter, self.application));
        let values = [
            (HOLDER, method),
            (HOLDER_THREAD, thread.map(|thread| builder.thread_of(thread).label())),
            (WAITER, class.map(|_| waiter_method(&waiter, self.application))),
            (WAITED_FOR, class.cloned()),
        ];
        let set = LabelSet::new(values.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
        let id = builder.label_set(set)?;
        self.known.insert(key, id);
        Ok(id)
    }
}

fn without_class(builder: &Builder, stack: StackId) -> StackId {
    let leaf = builder.profile.stacks.pop(stack);
    leaf.filter(|&(_, leaf)| builder.profile.frames[leaf].kind == FrameKind::Class).map_or(stack, |it| it.0)
}

fn under_unknown_holder(builder: &mut Builder, waiter: StackId) -> Result<StackId, Problem> {
    let waiter = without_class(builder, waiter);
    let mut frames: Vec<FrameId> = builder.profile.stacks.leaf_first(waiter).take(MAX_FRAMES).collect();
    frames.push(builder.profile.named_frame(UNKNOWN_HOLDER, FrameKind::Pseudo));
    builder.stack(frames.into_iter().rev())
}
