//! Tells memory that keeps growing from a pool that filled once, and from blocks that are about to be freed.
//!
//! A site's survivors were allocated all through the recording if it leaks, at one time if it is a pool, and only of
//! late if it is a bounded cache. That holds whenever the deaths of the others are found, which for Java objects may be
//! long after the fact. So the verdict goes by births, and deaths only say how old a block may get and still be freed.

mod births;
mod sites;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use crate::model::{FrameId, Growth, Nanos, StackId, Stacks};

/// The most freed blocks that are remembered, in all and of one stack.
const MAX_FREED: usize = 8192;
const FREED_PER_STACK: usize = 8;

/// A sampled native block or Java object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    /// Where it was allocated.
    pub stack: StackId,
    /// When, on any one clock.
    pub born: Nanos,
    /// The bytes that it stands for.
    pub weight: u64,
}

#[derive(Clone, Copy, Debug)]
struct Freed {
    block: Block,
    lifetime: u64,
}

/// The longest-lived of each stack's freed blocks. It takes at most [`Turnover::MAX_BYTES`].
#[derive(Clone, Debug, Default)]
pub struct Turnover {
    freed: Vec<Freed>,
}

impl Turnover {
    /// The most memory that it takes.
    pub const MAX_BYTES: usize = MAX_FREED * size_of::<Freed>();

    /// Notes that a block was freed, or an object died, by this time.
    pub fn add(&mut self, block: Block, freed: Nanos) {
        if self.freed.len() == MAX_FREED {
            self.forget_short_lives();
        }
        self.freed.push(Freed { block, lifetime: freed.0.saturating_sub(block.born.0) });
    }

    fn forget_short_lives(&mut self) {
        self.freed.sort_unstable_by_key(|it| (it.block.stack, Reverse(it.lifetime)));
        let (mut last, mut rank) = (None, 0);
        self.freed.retain(|it| {
            rank = if last.replace(it.block.stack) == Some(it.block.stack) { rank + 1 } else { 0 };
            rank < FREED_PER_STACK
        });
        if self.freed.len() > MAX_FREED / 2 {
            let held = |it: &Freed| Reverse(u128::from(it.block.weight) * u128::from(it.lifetime));
            self.freed.select_nth_unstable_by_key(MAX_FREED / 2, held);
            self.freed.truncate(MAX_FREED / 2);
        }
    }

    /// Gives each stack its id in new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.forget_short_lives();
        self.freed.iter_mut().for_each(|it| it.block.stack = carry(it.block.stack));
    }

    /// The verdict on each block that is still in use at the end of `observed`.
    ///
    /// `place` gives frames the same number if they are the same call in the source, however it was compiled.
    pub fn judge(
        &self,
        kept: &[Block],
        observed: Range<Nanos>,
        stacks: &Stacks,
        place: impl Fn(FrameId) -> u64,
    ) -> Vec<Growth> {
        let mut verdicts = vec![Growth::Recent; kept.len()];
        let period = births::Period::new(observed);
        let mut give = |birth: &births::Birth, growth| verdicts[birth.position] = growth;
        sites::each_site(kept, &self.freed, stacks, place, |births, freed| {
            period.judge(births, freed, &mut give)
        });
        verdicts
    }
}
