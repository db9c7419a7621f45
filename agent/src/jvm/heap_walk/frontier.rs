//! The objects that the direct walk has reached, and those of them that it has yet to look into.

use std::collections::VecDeque;

use jprof_walk::{Address, Span};

use super::paths::{PathId, tier};

/// A queue is for the objects of paths that have up to twice as many as those of the one before.
const LEVELS: usize = 16;
const FIRST_LEVEL_BITS: u32 = 9;
/// An empty queue keeps its memory if it has room for no more entries than this.
const KEPT_ENTRIES: usize = 4096;
/// The heap is marked in pieces of this many bits of address, each made when it is first reached.
const PIECE_BITS: u32 = 20;

/// How far an object in the frontier has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It is not marked, so a better path may yet claim it.
    Unclaimed,
    Claimed,
    /// An array with this many elements left, or a stack chunk whose frames are left.
    Rest(u32),
}

/// An object in the frontier.
#[derive(Clone, Copy)]
pub struct Entry {
    pub object: Address,
    pub path: PathId,
    pub stage: Stage,
}

/// Breadth first, but paths with few objects go before those with many. So a huge collection takes only the time that
/// nothing else needs, and two of them share it.
pub struct Frontier {
    queues: [[VecDeque<Entry>; LEVELS]; tier::COUNT],
    /// For each tier, a bit for each queue that has entries.
    filled: [u16; tier::COUNT],
    length: usize,
    /// Past this length it goes depth first, which shortens it.
    crowded: usize,
}

impl Frontier {
    /// An empty one that tries to stay within `memory`.
    pub fn new(memory: usize) -> Frontier {
        let (queues, filled, length) = Default::default();
        Frontier { queues, filled, length, crowded: memory / (2 * size_of::<Entry>()) }
    }

    /// About the bytes that it takes.
    pub fn bytes(&self) -> usize {
        self.queues.iter().flatten().map(VecDeque::capacity).sum::<usize>() * size_of::<Entry>()
    }

    /// Adds an entry whose path has this many objects.
    #[inline(always)]
    pub fn push(&mut self, tier: usize, objects: u32, entry: Entry) {
        let level = ((objects >> FIRST_LEVEL_BITS | 1).ilog2() as usize).min(LEVELS - 1);
        self.queues[tier][level].push_back(entry);
        self.filled[tier] |= 1 << level;
        self.length += 1;
    }

    /// Moves up to `most` entries of one tier to `batch`, and gives that tier.
    ///
    /// A tier is finished before the next begins, unless time `is_short`. Then all strong roots take turns.
    #[inline(always)]
    pub fn take(&mut self, is_short: bool, most: usize, batch: &mut Vec<Entry>) -> Option<usize> {
        let is_crowded = self.length > self.crowded;
        let mut tier = self.filled.iter().position(|&levels| levels != 0)?;
        for rival in tier + 1..if is_short { tier::SOFT } else { 0 } {
            let (best, levels) = (self.filled[tier], self.filled[rival]);
            let is_better =
                if is_crowded { levels > best } else { levels.trailing_zeros() < best.trailing_zeros() };
            tier = if is_better { rival } else { tier };
        }
        let levels = self.filled[tier];
        let level = if is_crowded { levels.ilog2() } else { levels.trailing_zeros() };
        let queue = &mut self.queues[tier][level as usize];
        while batch.len() < most
            && let Some(entry) = if is_crowded { queue.pop_back() } else { queue.pop_front() }
        {
            batch.push(entry);
            self.length -= 1;
        }
        if queue.is_empty() {
            self.filled[tier] &= !(1 << level);
            if queue.capacity() > KEPT_ENTRIES {
                *queue = VecDeque::new();
            }
        }
        Some(tier)
    }
}

/// A bit for each place in the heap at which an object can start.
pub struct Marks {
    heap: Span,
    /// No two objects start within this many bits of address.
    shift: u32,
    pieces: Vec<Option<Box<[u64]>>>,
    bytes: usize,
}

impl Marks {
    /// No object is marked. The smallest takes `least_size` bytes.
    pub fn new(heap: Span, least_size: u64) -> Marks {
        let pieces = vec![None; (heap.end.since(heap.start) >> PIECE_BITS) as usize + 1];
        Marks { heap, shift: least_size.ilog2(), bytes: size_of_val(&pieces[..]), pieces }
    }

    /// The bytes that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Marks an object, and says whether it is in the heap and was not marked.
    #[inline(always)]
    pub fn claim(&mut self, object: Address) -> bool {
        if !self.heap.contains(object) {
            return false;
        }
        let offset = object.since(self.heap.start) as usize;
        let piece = self.pieces[offset >> PIECE_BITS].get_or_insert_with(|| {
            let words = 1 << (PIECE_BITS - self.shift - u64::BITS.ilog2());
            self.bytes += words * size_of::<u64>();
            vec![0; words].into()
        });
        let place = (offset & ((1 << PIECE_BITS) - 1)) >> self.shift;
        let (word, bit) = (&mut piece[place / 64], 1 << (place % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }
}
