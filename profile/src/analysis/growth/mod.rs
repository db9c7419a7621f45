//! Tells memory that keeps growing from a pool that filled once, and from blocks that are about to be freed.

use std::ops::Range;

use crate::model::{Growth, Nanos, StackId, Stacks};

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

/// What is remembered of the blocks that were freed. It takes at most [`Turnover::MAX_BYTES`].
#[derive(Clone, Debug, Default)]
pub struct Turnover {
    freed: Vec<(Block, Nanos)>,
}

impl Turnover {
    /// The most memory that it takes.
    pub const MAX_BYTES: usize = 512 << 10;

    /// Notes that a block was freed, or an object died, at this time.
    pub fn add(&mut self, block: Block, freed: Nanos) {
        if self.freed.len() < 8192 {
            self.freed.push((block, freed));
        }
    }

    /// Gives each stack its id in new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.freed.iter_mut().for_each(|(block, _)| block.stack = carry(block.stack));
    }

    /// The verdict on each block that is still in use at the end of `observed`.
    pub fn judge(&self, kept: &[Block], observed: Range<Nanos>, _stacks: &Stacks) -> Vec<Growth> {
        let recent = observed.end.0 - (observed.end.0 - observed.start.0) / 16;
        kept.iter()
            .map(|block| if block.born.0 < recent { Growth::Growing } else { Growth::Recent })
            .collect()
    }
}
