//! Judges the growth of blocks whose stacks are in the agent's tables.

use std::hash::BuildHasher;
use std::ops::Range;

use jprof_profile::analysis::growth::{Block, Turnover};
use jprof_profile::model::{FrameKind, Growth, Nanos, StackId};
use jprof_profile::wire::{FrameRecord, Place};
use rustc_hash::FxBuildHasher;

use super::Tables;

/// A JVM's bookkeeping grows for as long as it compiles and links, which is hours. From this much on it counts as a leak.
const WARM_UP_BYTES: u64 = 16 << 20;

impl Tables {
    /// The verdict on each block that is still in use at the end of `observed`.
    pub fn judge_growth(&self, turnover: &Turnover, kept: &[Block], observed: Range<Nanos>) -> Vec<Growth> {
        let call = |frame| FxBuildHasher.hash_one(FrameRecord { kind: 0, bci: 0, ..self.frames[frame] });
        let mut verdicts = turnover.judge(kept, observed, &self.stacks, call);
        let is_warming = |&at: &usize| verdicts[at] == Growth::Growing && self.is_bookkeeping(kept[at].stack);
        let warming: Vec<usize> = (0..kept.len()).filter(is_warming).collect();
        if warming.iter().map(|&at| kept[at].weight).fold(0, u64::saturating_add) < WARM_UP_BYTES {
            warming.into_iter().for_each(|at| verdicts[at] = Growth::Recent);
        }
        verdicts
    }

    /// Whether HotSpot called the allocator for itself, and not for a native method.
    fn is_bookkeeping(&self, stack: StackId) -> bool {
        let caller = self.leaf_first(stack).nth(1).map(|frame| &self.frames[frame]);
        let library =
            caller.filter(|it| it.place() == Place::Library).map(|it| &self.libraries[it.owner as usize]);
        // A native method's frame has no tier.
        library.is_some_and(|library| library.path.ends_with(b"/libjvm.so"))
            && self.each_java_frame(stack).next().is_none_or(|(_, kind)| kind != FrameKind::Java)
    }
}
