//! Says of each live object in another recorder's file whether its site keeps growing.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::analysis::growth::{Block, Turnover};
use crate::formats::input::{Builder, Problem};
use crate::model::{EventKind, FrameId, Growth, Id, JvmCounter, LabelSet, Nanos, Profile};

/// Labels the live objects among the samples from `first` on, of a recording that began at `start`.
///
/// An object is known to have survived only if a collection followed its birth, so the others are recent.
pub fn add_growth(builder: &mut Builder, first: usize, start: Nanos) -> Result<(), Problem> {
    let Profile { samples, events, timeline, frames, stacks, .. } = &builder.profile;
    let is_live = |&position: &usize| events[samples[position].event.index()].kind == EventKind::Live;
    let live: Vec<usize> = (first..samples.len()).filter(is_live).collect();
    let readings = timeline.readings.iter();
    let collections =
        readings.filter(|it| timeline.counters[it.counter].name == JvmCounter::HeapAfterGc.name());
    let collected = collections.map(|reading| reading.time).max().unwrap_or(start);
    let (survivors, young): (Vec<usize>, Vec<usize>) =
        live.into_iter().partition(|&it| samples[it].time < collected);
    let block = |&position: &usize| {
        let sample = &samples[position];
        Block { stack: sample.stack, born: sample.time.max(start), weight: sample.weight }
    };
    let call = |frame: FrameId| FxBuildHasher.hash_one((frames[frame].function, frames[frame].line));
    let blocks: Vec<Block> = survivors.iter().map(block).collect();
    let verdicts = Turnover::default().judge(&blocks, start..collected, stacks, call);
    let young = young.into_iter().map(|position| (position, Growth::Recent));
    for (position, growth) in survivors.into_iter().zip(verdicts).chain(young) {
        builder.profile.samples[position].labels = builder.label_set(growth.add_to(&LabelSet::default()))?;
    }
    Ok(())
}
