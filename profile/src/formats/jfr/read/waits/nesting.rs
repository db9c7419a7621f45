//! Counts each wait of a virtual thread once. The JDK may record one three times: as a sleep, as pinned, and as a park.

use std::cmp::Reverse;

use crate::formats::input::{Builder, Problem};
use crate::formats::jfr::read::wall_batches::remove;
use crate::model::{EventKind, FrameKind, Function, Id, Profile, Sample};

/// A wait of which less than one part in this many is left was no more than the waits inside it.
const NEGLIGIBLE: u64 = 10;

/// Takes from each sample of `blocked` the time of the waits inside it, which become `[pinned]` if it was.
///
/// `lock` and `park` keep their weights.
pub fn flatten(builder: &mut Builder) -> Result<(), Problem> {
    let Profile { samples, events, .. } = &builder.profile;
    let is_blocked: Vec<bool> = events.iter().map(|event| event.kind == EventKind::Blocked).collect();
    if !is_blocked.contains(&true) {
        return Ok(());
    }
    let is_wait =
        |sample: &Sample| matches!(events[sample.event.index()].kind, EventKind::Blocked | EventKind::Lock);
    let mut waits: Vec<usize> = (0..samples.len())
        .filter(|&position| {
            is_wait(&samples[position]) && builder.thread_of(samples[position].thread).is_virtual
        })
        .collect();
    waits.sort_unstable_by_key(|&position| {
        let Sample { thread, time, size, event, .. } = samples[position];
        (thread, time, Reverse(size), !is_blocked[event.index()])
    });
    // The samples of `blocked` around the current wait, each with whether it is pinned.
    let (mut around, mut reduced) = (Vec::<(usize, bool)>::new(), Vec::new());
    for position in waits {
        let profile = &mut builder.profile;
        let wait = profile.samples[position];
        let middle = wait.time.0.saturating_add(wait.size / 2);
        let contains =
            |outer: &Sample| outer.thread == wait.thread && middle < outer.time.0.saturating_add(outer.size);
        while around.pop_if(|(outer, _)| !contains(&profile.samples[*outer])).is_some() {}
        let leaf = profile.stacks.pop(wait.stack).map(|(_, leaf)| profile.function_of(leaf));
        let says_pinned = leaf.is_some_and(|leaf| leaf.name == Function::PINNED);
        let mut is_pinned = says_pinned;
        if let Some(&(outer, is_in_pinned)) = around.last() {
            profile.samples[outer].weight = profile.samples[outer].weight.saturating_sub(wait.size);
            reduced.push(outer);
            is_pinned |= is_in_pinned;
        }
        if is_pinned && !says_pinned {
            let pinned = profile.named_frame(Function::PINNED, FrameKind::Pseudo);
            builder.profile.samples[position].stack = builder.push(wait.stack, pinned)?;
        }
        around.extend(is_blocked[wait.event.index()].then_some((position, is_pinned)));
    }
    reduced.sort_unstable();
    reduced.dedup();
    let samples = &mut builder.profile.samples;
    reduced.retain(|&position| {
        let sample = &mut samples[position];
        std::mem::replace(&mut sample.size, sample.weight) / NEGLIGIBLE >= sample.weight
    });
    remove(samples, reduced);
    Ok(())
}
