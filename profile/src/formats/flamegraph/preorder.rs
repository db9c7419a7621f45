//! The order in which a page stores the call tree: a preorder walk of the stacks that samples reach.
//!
//! Most stacks directly follow their caller in the table. So the walk goes by such chains, and needs memory for each
//! chain and two bits for each stack.

use std::cmp::Reverse;
use std::ops::Range;

use crate::model::{Id, StackId, Stacks};

/// Stacks of which each calls the next.
struct Chain {
    stacks: Range<u32>,
    /// The position of the first.
    position: u32,
}

/// The walk. Position 0 is the root.
pub(super) struct Preorder {
    /// In the order of their ids.
    chains: Vec<Chain>,
    /// Positions in `chains`, in the order of the walk.
    order: Vec<u32>,
    /// For every 64 stacks, a bit for each that begins a chain, and how many chains begin before them.
    starts: Vec<(u64, u32)>,
    /// How many stacks the walk has, without the root.
    pub length: u32,
}

impl Preorder {
    pub fn of(stacks: &Stacks, sampled: impl Iterator<Item = StackId>) -> Preorder {
        let (chains, starts) = chains_of(stacks, sampled);
        let mut walk = Preorder { order: Vec::with_capacity(chains.len()), chains, starts, length: 0 };
        let caller_of =
            |chain: &Chain| stacks.pop(StackId(chain.stacks.start)).map_or(0, |(caller, _)| caller.0);
        let mut branches: Vec<(u32, Reverse<u32>)> = walk
            .chains
            .iter()
            .zip(0..)
            .skip(1)
            .map(|(chain, index)| (caller_of(chain), Reverse(index)))
            .collect();
        branches.sort_unstable();
        // After a chain come its branches, from its deepest stack back to its first.
        let (mut waiting, mut position) = (vec![0], 0);
        while let Some(index) = waiting.pop() {
            let chain = &mut walk.chains[index as usize];
            chain.position = position;
            position += chain.stacks.len() as u32;
            walk.order.push(index);
            let first = branches.partition_point(|&(caller, _)| caller < chain.stacks.start);
            let own = branches[first..].iter().take_while(|(caller, _)| chain.stacks.contains(caller));
            waiting.extend(own.map(|&(_, Reverse(index))| index));
        }
        Preorder { length: position - 1, ..walk }
    }

    /// The stacks in the order of the walk, without the root.
    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.order.iter().flat_map(|&index| self.chains[index as usize].stacks.clone()).skip(1).map(StackId)
    }

    /// The same stacks, in the order of their ids.
    pub fn stacks_by_id(&self) -> impl Iterator<Item = StackId> {
        self.chains.iter().flat_map(|chain| chain.stacks.clone()).skip(1).map(StackId)
    }

    /// The position of a stack that the walk has.
    pub fn position(&self, stack: StackId) -> u32 {
        let (bits, before) = self.starts[stack.index() / 64];
        let chain = &self.chains[(before + (bits << (63 - stack.0 % 64)).count_ones()) as usize - 1];
        chain.position + (stack.0 - chain.stacks.start)
    }
}

/// The chains of the sampled stacks and their callers, with [`Preorder::starts`].
fn chains_of(stacks: &Stacks, sampled: impl Iterator<Item = StackId>) -> (Vec<Chain>, Vec<(u64, u32)>) {
    let bit = |stack: StackId| (stack.index() / 64, 1u64 << (stack.0 % 64));
    let mut reached = vec![0u64; stacks.id_limit().div_ceil(64)];
    sampled.map(bit).for_each(|(word, mask)| reached[word] |= mask);
    for (stack, caller) in stacks.nodes().rev().map(|(stack, caller, _)| (bit(stack), bit(caller))) {
        if reached[stack.0] & stack.1 != 0 {
            reached[caller.0] |= caller.1;
        }
    }
    let (mut chains, mut starts) = (vec![Chain { stacks: 0..1, position: 0 }], vec![(0, 0); reached.len()]);
    starts[0].0 = 1;
    for (stack, caller, _) in stacks.nodes() {
        let (word, mask) = bit(stack);
        match chains.last_mut() {
            _ if reached[word] & mask == 0 => {}
            Some(last) if caller.0 + 1 == stack.0 => last.stacks.end += 1,
            _ => {
                chains.push(Chain { stacks: stack.0..stack.0 + 1, position: 0 });
                starts[word].0 |= mask;
            }
        }
    }
    starts.iter_mut().fold(0, |count, (bits, before)| {
        *before = count;
        count + bits.count_ones()
    });
    (chains, starts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::FrameId;

    fn walk_plainly(stacks: &Stacks, sampled: &[StackId], from: StackId, order: &mut Vec<StackId>) {
        for (callee, ..) in stacks.nodes().filter(|&(_, caller, _)| caller == from) {
            let callers = |&stack| std::iter::successors(Some(stack), |&stack| Some(stacks.pop(stack)?.0));
            if sampled.iter().flat_map(callers).any(|stack| stack == callee) {
                order.push(callee);
                walk_plainly(stacks, sampled, callee, order);
            }
        }
    }

    proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn the_order_is_that_of_a_plain_recursive_walk(
            paths in prop::collection::vec((prop::collection::vec(0..3u32, 0..12), any::<bool>()), 0..40),
        ) {
            let mut stacks = Stacks::default();
            let all = paths.into_iter().map(|(path, is_sampled)| (stacks.intern(path.into_iter().map(FrameId)), is_sampled));
            let sampled: Vec<StackId> = all.filter_map(|(stack, is_sampled)| is_sampled.then_some(stack)).collect();
            let (walk, mut expected) = (Preorder::of(&stacks, sampled.iter().copied()), Vec::new());
            walk_plainly(&stacks, &sampled, StackId::EMPTY, &mut expected);
            prop_assert_eq!((walk.stacks().collect(), walk.length as usize), (expected.clone(), expected.len()));
            for (stack, position) in [StackId::EMPTY].into_iter().chain(expected).zip(0..) {
                prop_assert_eq!(walk.position(stack), position);
            }
        }
    }
}
