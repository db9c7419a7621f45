//! Finds out which objects are reachable, by reading the heap while the application runs. It writes nothing there.
//!
//! A young collection moves no old object, so their marks and their pending slots stay valid. What one slot outside
//! the young generation leads to inside it is traced in one go, and again if a collection comes between.
//!
//! There is no barrier, so a pass can miss an object whose only reference is moved meanwhile. The stack of a
//! running thread is scanned conservatively, so a stale word there can pass for a reference.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering::Acquire, fence};
use std::time::Duration;

use jprof_walk::{Address, ClassWord, JavaFrames, Memory, Shape, Slots, Space, Span};
use rustc_hash::FxHashSet;

use super::mark_bits::MarkBits;
use crate::jvm::heap_layout::{self, HeapLayout};
use crate::jvm::{Jni, gc_pauses};

/// The slots of a long array are taken this many at a time.
const PIECE: u32 = 128;
/// A list's node has at most this many slots in a row, and its head is read at most this often.
const NODE_SLOTS: u32 = 8;
const HEAD_READS: usize = 8;
/// Shapes are remembered for 2 to this power of classes.
const SHAPE_BITS: u32 = 13;
/// The supervisor is asked after this many slots.
const SLOTS_PER_CHECK: u32 = 1 << 16;
/// A thread that runs Java code shows its stack pointer only while it calls the JVM, as it does to allocate.
const STACK_POLLS: usize = 300;
const LOOKS_PER_POLL: usize = 200;
const POLL: Duration = Duration::from_micros(50);
const EVACUATION_POLL: Duration = Duration::from_millis(2);

/// An object that is asked about.
#[derive(Clone, Copy)]
pub enum Target {
    /// The one whose address is in this word.
    In(Address),
    /// The one at this address.
    At(Address),
}

/// Why a pass did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopped {
    /// The collector has moved old objects.
    Moved,
    /// Its marks or its pending slots have no more room.
    OutOfMemory,
    /// The supervisor has said so.
    Told,
}

/// Slots that are still to be followed.
///
/// Taking the newest first piles up the elements of a long list, and taking the oldest first those of a wide tree. So a
/// long worklist changes ends whenever it has grown.
#[derive(Default)]
struct Worklist {
    slots: VecDeque<Slots>,
    takes_oldest: bool,
    taken: usize,
    last_length: usize,
}

impl Worklist {
    const LONG: usize = 4096;

    #[inline(always)]
    fn take(&mut self) -> Option<Slots> {
        let length = self.slots.len();
        if length > Worklist::LONG {
            self.taken += 1;
            if self.taken.is_multiple_of(Worklist::LONG / 4) {
                self.takes_oldest ^= length >= std::mem::replace(&mut self.last_length, length);
            }
        }
        let is_oldest = self.takes_oldest && length > Worklist::LONG;
        let (piece, rest) =
            if is_oldest { self.slots.pop_front() } else { self.slots.pop_back() }?.split(PIECE);
        if rest.count > 0 {
            self.slots.push_back(rest);
        }
        Some(piece)
    }
}

/// A collection has begun, so what was read of young objects is void.
struct Collected;

/// One pass over the heap.
pub struct Pass<'a> {
    heap: &'a HeapLayout,
    jni: Jni,
    /// Says whether to go on, and may rest first.
    supervisor: &'a mut dyn FnMut() -> bool,
    marks: MarkBits,
    most_pending: usize,
    is_full: bool,
    /// They are followed first, because stacks change fastest.
    roots: Vec<Slots>,
    old: Worklist,
    young: Worklist,
    /// The shapes that were used last, by a hash of their class words.
    shapes: Vec<Option<(ClassWord, Shape)>>,
    loaders: FxHashSet<Address>,
    /// The collections and pauses up to the last that was noticed, and the full collections before the pass.
    epoch: (Option<u32>, u64),
    full_collections: Option<u32>,
    /// The targets that have not been reached, each with its position and its address in this epoch.
    wanted: Vec<(usize, Target, Address)>,
    unchecked: u32,
}

impl<'a> Pass<'a> {
    /// Prepares a pass that takes at most `bytes`, beyond some for each root and each target.
    pub fn new(
        heap: &'a HeapLayout,
        jni: Jni,
        bytes: usize,
        supervisor: &'a mut dyn FnMut() -> bool,
    ) -> Result<Pass<'a>, Stopped> {
        let marks = MarkBits::new(heap.spaces.reserved, heap.shapes.least_size(), bytes / 8 * 7);
        let (roots, old, young, loaders, epoch, wanted) = Default::default();
        Ok(Pass {
            heap,
            jni,
            supervisor,
            marks: marks.ok_or(Stopped::OutOfMemory)?,
            most_pending: bytes / 16 / size_of::<Slots>(),
            is_full: false,
            roots,
            old,
            young,
            shapes: vec![None; 1 << SHAPE_BITS],
            loaders,
            epoch,
            full_collections: None,
            wanted,
            unchecked: 0,
        })
    }

    /// Sets `reached` for each target that it reaches, even if it does not finish. The calling thread must hold local
    /// references to the `Thread`s of these `JavaThread`s.
    pub fn run(
        mut self,
        threads: &[Address],
        targets: &[Target],
        reached: &mut [bool],
    ) -> Result<(), Stopped> {
        let HeapLayout { memory, spaces, roots, .. } = self.heap;
        let open = targets.iter().enumerate().filter(|&(position, _)| !reached[position]);
        self.wanted = open.map(|(position, &target)| (position, target, Address::NULL)).collect();
        while {
            self.begin_epoch();
            spaces.is_evacuating(memory)
        } {
            (self.supervisor)().then(|| std::thread::sleep(EVACUATION_POLL)).ok_or(Stopped::Told)?;
        }
        self.full_collections = spaces.full_collections(memory);
        roots.boot_loaders(memory).for_each(|loader| self.add_loader(loader));
        self.roots.extend(roots.global_handles(memory));
        self.add_threads(threads);
        let outcome = self.trace(reached);
        self.credit(reached);
        outcome
    }

    /// Where each thread's Java frames were, at some moment from now on.
    fn find_frames(&self, threads: &[Address]) -> Vec<(Address, Span)> {
        let HeapLayout { memory, roots, .. } = self.heap;
        let (mut found, mut running) = (Vec::new(), threads.to_vec());
        for _ in 0..STACK_POLLS {
            for _ in 0..LOOKS_PER_POLL.div_ceil(running.len().max(1)) {
                running.retain(|&thread| {
                    let JavaFrames::In(frames) = roots.java_frames(memory, thread) else { return true };
                    found.push((thread, frames));
                    false
                });
            }
            if running.is_empty() {
                break;
            }
            std::thread::sleep(POLL);
        }
        found.extend(running.into_iter().map(|thread| (thread, roots.used_stack(memory, thread))));
        found
    }

    fn add_threads(&mut self, threads: &[Address]) {
        let HeapLayout { memory, shapes, roots, frames, .. } = self.heap;
        for (thread, span) in self.find_frames(threads) {
            self.roots.extend(roots.local_handles(memory, thread));
            let (before, visit) = (self.roots.len(), &mut |slots| self.roots.push(slots));
            if frames.and_then(|frames| frames.each_slots(memory, shapes, thread, visit)).is_none() {
                self.roots.truncate(before);
                self.roots.extend(shapes.ambiguous(span));
            }
        }
    }

    fn add_loader(&mut self, loader: Address) {
        if self.loaders.insert(loader) {
            self.roots.extend(self.heap.roots.of_loader(&self.heap.memory, loader));
        }
    }

    #[inline(always)]
    fn current_epoch(&self) -> (Option<u32>, u64) {
        fence(Acquire);
        (self.heap.spaces.collections(&self.heap.memory), gc_pauses::edges())
    }

    #[inline(always)]
    fn check_epoch(&self) -> Result<(), Collected> {
        if self.current_epoch() == self.epoch { Ok(()) } else { Err(Collected) }
    }

    /// Waits until no collection is in progress, and notes where the targets are.
    fn begin_epoch(&mut self) {
        while {
            self.epoch = self.current_epoch();
            heap_layout::wait_out_safepoint(self.jni);
            self.check_epoch().is_err()
        } {}
        for (_, target, address) in &mut self.wanted {
            *address = match *target {
                Target::In(slot) => self.heap.memory.address(slot).unwrap_or_default(),
                Target::At(address) => address,
            };
        }
    }

    fn credit(&mut self, reached: &mut [bool]) {
        self.wanted.retain(|&(position, _, address)| {
            reached[position] = self.marks.is_marked(address);
            !reached[position]
        });
    }

    /// Forgets the young generation, and goes on if the collection has left the old one in place.
    fn recover(&mut self, reached: &mut [bool]) -> Result<(), Stopped> {
        let HeapLayout { memory, spaces, .. } = self.heap;
        self.credit(reached);
        self.young.slots.clear();
        let mut has_moved = spaces.moves_after_any_pause();
        while {
            self.begin_epoch();
            let mut has_lost_old = false;
            self.marks.retain(|card, space| {
                let is_same = space != Space::Young && spaces.space_of(memory, card) == Some(space);
                has_lost_old |= space == Space::Old && !is_same;
                is_same
            });
            has_moved |= has_lost_old || spaces.full_collections(memory) != self.full_collections;
            self.check_epoch().is_err()
        } {}
        if has_moved {
            self.wanted.clear();
            return Err(Stopped::Moved);
        }
        Ok(())
    }

    fn trace(&mut self, reached: &mut [bool]) -> Result<(), Stopped> {
        while let Some(mut slots) = self.roots.pop().or_else(|| self.old.take()) {
            while slots.count > 0 {
                match self.follow_through_young(slots) {
                    Ok(true) => slots = slots.split(1).1,
                    Ok(false) => break,
                    Err(Collected) => {
                        self.recover(reached)?;
                        self.unchecked = SLOTS_PER_CHECK;
                    }
                }
                if self.is_full {
                    return Err(Stopped::OutOfMemory);
                }
                if self.unchecked >= SLOTS_PER_CHECK {
                    self.unchecked = 0;
                    (self.supervisor)().then_some(()).ok_or(Stopped::Told)?;
                }
            }
        }
        Ok(())
    }

    /// Follows the first of the slots, and all that it leads to in the young generation. Says whether it was readable.
    ///
    /// It takes no rest, since a collection meanwhile would void the work.
    #[inline(always)]
    fn follow_through_young(&mut self, slots: Slots) -> Result<bool, Collected> {
        let is_readable = self.follow(slots)?;
        while !self.is_full
            && let Some(mut slots) = self.young.take()
        {
            while slots.count > 0 && self.follow(slots)? {
                slots = slots.split(1).1;
            }
        }
        self.check_epoch().map(|()| is_readable)
    }

    /// Marks the object in the first of the slots, and any list that begins there. Says whether the slot was readable.
    ///
    /// A queue's consumer cuts the link of each node that it takes. So links cannot wait in the worklist, and if the
    /// head has moved meanwhile, the list is followed from there too.
    #[inline(always)]
    fn follow(&mut self, slots: Slots) -> Result<bool, Collected> {
        let HeapLayout { memory, shapes, .. } = self.heap;
        self.unchecked = self.unchecked.saturating_add(1);
        for _ in 0..HEAD_READS {
            let Some(head) = shapes.load(memory, slots) else { return Ok(false) };
            if !self.is_new(head) {
                break;
            }
            let mut next = self.mark(head)?;
            while let Some(node) = next.filter(|_| self.pending() < self.most_pending / 4) {
                self.unchecked = self.unchecked.saturating_add(1);
                next = self.mark(node)?;
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn is_new(&self, object: Address) -> bool {
        self.heap.spaces.reserved.contains(object)
            && object.0.is_multiple_of(8)
            && !self.marks.is_marked(object)
    }

    #[inline(always)]
    fn pending(&self) -> usize {
        self.old.slots.len() + self.young.slots.len()
    }

    /// Marks a new object and notes its slots. Returns a new object of the same class that it links to.
    #[inline(always)]
    fn mark(&mut self, object: Address) -> Result<Option<Address>, Collected> {
        let HeapLayout { memory, spaces, shapes, .. } = self.heap;
        let space = self.marks.space_of(object).or_else(|| spaces.space_of(memory, object));
        let shape = space.and_then(|_| self.shape_of(object));
        self.check_epoch()?;
        let (Some(space), Some(shape)) = (space, shape) else { return Ok(None) };
        self.is_full |= self.marks.mark(object, space).is_none() || self.pending() > self.most_pending;
        let (class, mut next) = (shapes.class_of(memory, object), None);
        shapes.each_slots(memory, object, &shape, |slots| {
            let mut links = slots;
            while next.is_none() && (1..=NODE_SLOTS).contains(&links.count) {
                next = shapes
                    .load(memory, links)
                    .filter(|&it| self.is_new(it) && shapes.class_of(memory, it) == class);
                links = links.split(1).1;
            }
            if slots.count > 0 {
                (if space == Space::Young { &mut self.young } else { &mut self.old }).slots.push_back(slots);
            }
        });
        if let Some(class) = shapes.mirrored(memory, object, &shape) {
            self.add_loader_of(class);
        }
        Ok(next.filter(|_| !self.is_full))
    }

    #[inline(always)]
    fn shape_of(&mut self, object: Address) -> Option<Shape> {
        let HeapLayout { memory, shapes, .. } = self.heap;
        let class = shapes.class_of(memory, object)?;
        let index = (class.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHAPE_BITS)) as usize;
        match self.shapes[index] {
            Some((known, shape)) if known == class => Some(shape),
            _ => {
                let shape = shapes.shape(memory, class)?;
                self.shapes[index] = Some((class, shape));
                self.add_loader_of(shape.class);
                Some(shape)
            }
        }
    }

    fn add_loader_of(&mut self, class: Address) {
        if let Some(loader) = self.heap.roots.loader_of(&self.heap.memory, class) {
            self.add_loader(loader);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The greatest length of the worklist while it traces a graph whose nodes have these children.
    fn longest(children: impl Fn(u64) -> Vec<u64>) -> usize {
        let (mut worklist, mut longest) = (Worklist::default(), 0);
        worklist.slots.push_back(Slots::root(Address(1)));
        while let Some(node) = worklist.take() {
            worklist.slots.extend(children(node.start.0).into_iter().map(Address).map(Slots::root));
            longest = longest.max(worklist.slots.len());
        }
        longest
    }

    #[test]
    fn the_worklist_stays_short_for_a_list_a_tree_and_a_list_of_trees() {
        const NODES: u64 = 1 << 19;
        let list = |node| if (1..NODES).contains(&node) { vec![0, node + 1] } else { vec![] };
        let tree = |node| if node < NODES { vec![2 * node, 2 * node + 1] } else { vec![] };
        let trees = |node| match node {
            ..50_000 => vec![NODES + 3, node + 1],
            50_000..=NODES => vec![],
            _ => vec![node - 1; 2],
        };
        let lengths = [longest(list), longest(tree), longest(trees)];
        assert!(lengths.iter().all(|&length| length < 4 * Worklist::LONG), "{lengths:?}");
    }
}
