//! Judges the growth of blocks whose stacks are in the agent's tables.

use std::hash::BuildHasher;
use std::ops::Range;

use jprof_profile::analysis::application::is_jdk;
use jprof_profile::analysis::growth::{Block, Turnover};
use jprof_profile::model::{FrameKind, Function, Growth, Nanos, StackId};
use jprof_profile::wire::{FrameRecord, Place};
use rustc_hash::FxBuildHasher;

use super::Tables;

/// A JVM's bookkeeping grows for hours as it compiles and links, and between two sweeps of its monitors. From this much on
/// it counts as a leak.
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

    /// Whether HotSpot called the allocator for itself, and not for the application.
    fn is_bookkeeping(&self, stack: StackId) -> bool {
        let caller = self.leaf_first(stack).nth(1).map(|frame| &self.frames[frame]);
        let library =
            caller.filter(|it| it.place() == Place::Library).map(|it| &self.libraries[it.owner as usize]);
        library.is_some_and(|library| library.path.ends_with(b"/libjvm.so"))
            && self.each_java_frame(stack).next().is_none_or(|(method, kind)| !asks_for_memory(method, kind))
    }
}

/// Whether it is `Unsafe`'s `malloc`, or a library's native method. Such a frame has no tier.
fn asks_for_memory(method: &Function, kind: FrameKind) -> bool {
    kind == FrameKind::Java && (!is_jdk(&method.class) || method.name.contains("allocateMemory"))
}

#[cfg(test)]
mod tests {
    use jprof_profile::wire::LibraryRecord;

    use super::*;

    /// The verdict on 100 blocks of this size that HotSpot allocates at a steady rate under a method.
    fn verdict(class: &str, name: &str, kind: FrameKind, weight: u64) -> Growth {
        let mut tables = Tables::new(1 << 20);
        let method = tables.function(Function { class: class.into(), ..Function::named(name) });
        let owner =
            tables.library(&LibraryRecord { path: b"/jdk/libjvm.so".into(), ..LibraryRecord::default() });
        let frames = [
            tables.function_frame(method, kind, 0, 0),
            tables.frame(FrameRecord { place: Place::Library.into(), owner, ..FrameRecord::default() }),
            tables.named_frame("malloc", FrameKind::Native),
        ];
        let stack = frames.into_iter().fold(StackId::EMPTY, |caller, frame| tables.push(caller, frame));
        let kept = Vec::from_iter((0..100).map(|time| Block { stack, born: Nanos(time), weight }));
        tables.judge_growth(&Turnover::default(), &kept, Nanos(0)..Nanos(100))[0]
    }

    #[test]
    fn hotspots_own_growth_is_a_leak_only_when_it_is_large() {
        use FrameKind::{Interpreted, Java};
        assert_eq!(verdict("shop/Cart", "total", Interpreted, 1 << 10), Growth::Recent);
        assert_eq!(verdict("java/lang/Object", "wait0", Java, 1 << 10), Growth::Recent);
        assert_eq!(verdict("java/lang/Object", "wait0", Java, 1 << 20), Growth::Growing);
        assert_eq!(verdict("jdk/internal/misc/Unsafe", "allocateMemory0", Java, 1 << 10), Growth::Growing);
        assert_eq!(verdict("shop/Codec", "open", Java, 1 << 10), Growth::Growing);
    }
}
