//! A window's call tree by the names of its frames, as a stream: depth first, and siblings by name.
//!
//! The next node of any such stream is a child of a node on the path so far. So of several streams' next
//! nodes the deepest comes first, and among those the least name, and trees merge as sorted runs do.

use std::cmp::Reverse;
use std::io;

use serde::{Deserialize, Serialize};

use super::{Amount, NO_FRAMES, NominalCount, Part, Selected, frame_name, thread_root_name};
use crate::bounded::{Combine, Entries, Run};
use crate::model::{Frame, FrameId, FrameKind, Id, Profile, Sample, StackId, Table, ThreadId};
use crate::options::NameStyle;

/// A node's depth, from 0, and its name.
pub(crate) type NodeKey = (Reverse<usize>, String);

/// A node's kind of frame, and the samples that end in it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub kind: FrameKind,
    pub own: Amount,
}

impl Combine for Node {
    fn combine(&mut self, other: Node) {
        self.own += other.own;
    }
}

/// What a tree is made of.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub names: NameStyle,
    /// Each stack begins with a frame for its thread.
    pub per_thread: bool,
    /// Stacks are merged from their leaves.
    pub reverse: bool,
    /// What counts the samples, unless their own counts do.
    pub count: Option<NominalCount>,
}

impl Selected<'_> {
    /// Gives `read` the tree of the samples that pass `is_shown`, which is asked once about each.
    pub(crate) fn call_tree(
        &self,
        shape: Shape,
        is_shown: impl Fn(&Sample) -> bool,
        read: impl FnMut(&dyn Run<NodeKey, Node>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.merged(|part| Ok(Box::new(SortedStacks::of(part, shape, &is_shown))), read)
    }
}

/// A name's position among the sorted names.
type Rank = u32;

/// One part's samples in the order of their stacks' names. No tree is built, since reversing one or
/// splitting it by thread can make it a thousand times larger.
struct SortedStacks<'a> {
    profile: &'a Profile,
    shape: Shape,
    names: Vec<(String, FrameKind)>,
    frames: Vec<Rank>,
    threads: Vec<Rank>,
    no_frames: Rank,
    samples: Vec<&'a Sample>,
}

impl<'a> SortedStacks<'a> {
    fn of(part: Part<'a>, shape: Shape, is_shown: impl Fn(&Sample) -> bool) -> SortedStacks<'a> {
        let mut stacks = SortedStacks::named(part.profile, shape);
        let mut samples: Vec<_> = part.samples().filter(|sample| is_shown(sample)).collect();
        if shape.reverse {
            samples.sort_unstable_by(|left, right| match left.stack == right.stack {
                true => stacks.root(left).cmp(&stacks.root(right)),
                false => stacks.leaf_first(left).cmp(stacks.leaf_first(right)),
            });
        } else {
            let positions = stacks.preorder();
            // The stand-in for an empty stack sorts among the other roots.
            let first = stacks.first_ranks();
            samples.sort_unstable_by_key(|sample| {
                let stack = sample.stack.index();
                (stacks.root(sample).unwrap_or(first[stack]), positions[stack], stack)
            });
        }
        stacks.samples = samples;
        stacks
    }

    fn named(profile: &'a Profile, shape: Shape) -> SortedStacks<'a> {
        let (mut table, mut kinds) = (Table::<FrameId, String>::default(), Vec::new());
        let mut number = |name, kind| {
            let number = table.intern(name).0;
            kinds.resize(table.len(), kind);
            number
        };
        // Among frames with lines, `:0` keeps the end of a name such as `port:8080` from being taken for one.
        let has_lines = shape.names.lines && profile.frames.iter().any(|(_, frame)| frame.line != 0);
        let name = |id, frame: &Frame| {
            let mut name = frame_name(profile, id, shape.names);
            let end = name.rfind("_[").unwrap_or(name.len());
            let ends_in_number =
                || name[..end].rsplit_once(':').is_some_and(|(_, last)| last.parse::<u32>().is_ok());
            if has_lines && frame.line == 0 && frame.kind.is_java() && ends_in_number() {
                name.insert_str(end, ":0");
            }
            name
        };
        let mut frames: Vec<Rank> =
            profile.frames.iter().map(|(id, frame)| number(name(id, frame), frame.kind)).collect();
        // One more stands for every thread that the profile lacks.
        let ids = (0..=profile.threads.len()).map(ThreadId::from_index).filter(|_| shape.per_thread);
        let mut threads: Vec<Rank> =
            ids.map(|id| number(thread_root_name(profile, id), FrameKind::Pseudo)).collect();
        let mut no_frames = number(NO_FRAMES.to_owned(), FrameKind::Pseudo);
        let mut sorted: Vec<(String, usize)> = table.into_iter().zip(0..).collect();
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|((_, number), rank)| ranks[*number] = rank);
        for number in frames.iter_mut().chain(&mut threads).chain([&mut no_frames]) {
            *number = ranks[*number as usize];
        }
        let names = sorted.into_iter().map(|(name, number)| (name, kinds[number])).collect();
        SortedStacks { profile, shape, names, frames, threads, no_frames, samples: Vec::new() }
    }

    /// The frame that is added under a sample's stack, if any is.
    fn root(&self, sample: &Sample) -> Option<Rank> {
        let thread = self.threads.get(sample.thread.index()).or(self.threads.last()).copied();
        thread.or((sample.stack == StackId::EMPTY).then_some(self.no_frames))
    }

    fn leaf_first(&self, sample: &Sample) -> impl Iterator<Item = Rank> {
        self.profile
            .stacks
            .leaf_first(sample.stack)
            .map(|frame| self.frames[frame.index()])
            .chain(self.root(sample))
    }

    /// Each stack's position in the tree of names. Stacks that read the same have the same one.
    fn preorder(&self) -> Vec<u32> {
        let stacks = &self.profile.stacks;
        let mut first_callee = vec![0; stacks.id_limit()];
        let mut next_sibling = first_callee.clone();
        for (stack, caller, _) in stacks.nodes() {
            next_sibling[stack.index()] = std::mem::replace(&mut first_callee[caller.index()], stack.0);
        }
        let rank = |&stack: &u32| stacks.pop(StackId(stack)).map(|(_, frame)| self.frames[frame.index()]);
        // The stacks of the nodes that wait their turn, and where each node's begin. The next is on top.
        let (mut waiting, mut starts, mut callees) = (vec![0], vec![0], Vec::new());
        // A stack's position takes the place of its first callee, which is no longer needed.
        let (mut slots, mut position) = (first_callee, 0);
        while let Some(start) = starts.pop() {
            for stack in waiting.drain(start..) {
                let first = std::mem::replace(&mut slots[stack as usize], position);
                let siblings =
                    std::iter::successors(Some(first), |&callee| Some(next_sibling[callee as usize]));
                callees.extend(siblings.take_while(|&callee| callee != 0));
            }
            position += 1;
            callees.sort_unstable_by_key(|callee| Reverse(rank(callee)));
            for alike in callees.chunk_by(|left, right| rank(left) == rank(right)) {
                starts.push(waiting.len());
                waiting.extend(alike);
            }
            callees.clear();
        }
        slots
    }

    /// The name of each stack's root frame.
    fn first_ranks(&self) -> Vec<Rank> {
        let mut first = vec![0; self.profile.stacks.id_limit()];
        for (stack, caller, frame) in self.profile.stacks.nodes() {
            first[stack.index()] =
                if caller == StackId::EMPTY { self.frames[frame.index()] } else { first[caller.index()] };
        }
        first
    }

    /// Each distinct path from the root of the tree, with its samples.
    fn paths(&self) -> impl Iterator<Item = (Vec<Rank>, Amount)> {
        let alike = self
            .samples
            .chunk_by(|left, right| (left.stack, self.root(left)) == (right.stack, self.root(right)));
        let spell = |samples: &[&Sample]| {
            let (mut path, mut own) = (Vec::from_iter(self.leaf_first(samples[0])), Amount::default());
            for &sample in samples {
                let count = self.shape.count.map_or(sample.count, |counting| counting.count(sample));
                own += Amount { weight: sample.weight, samples: count };
            }
            if !self.shape.reverse {
                path.reverse();
            }
            (path, own)
        };
        let mut paths = alike.map(spell).peekable();
        std::iter::from_fn(move || {
            let (path, mut own) = paths.next()?;
            while let Some((_, more)) = paths.next_if(|(next, _)| *next == path) {
                own += more;
            }
            Some((path, own))
        })
    }
}

impl Run<NodeKey, Node> for SortedStacks<'_> {
    fn entries(&self) -> Entries<'_, NodeKey, Node> {
        let (mut paths, mut path, mut own, mut depth) = (self.paths(), Vec::new(), Amount::default(), 0);
        Box::new(std::iter::from_fn(move || {
            if depth == path.len() {
                let next = paths.next()?;
                depth = path.iter().zip(&next.0).take_while(|(left, right)| left == right).count();
                (path, own) = next;
            }
            let (name, kind) = self.names[path[depth] as usize].clone();
            depth += 1;
            let own = if depth == path.len() { own } else { Amount::default() };
            Some(Ok(((Reverse(depth - 1), name), Node { kind, own })))
        }))
    }
}
