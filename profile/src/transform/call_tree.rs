//! Samples added up in a tree whose frames are names, so that frames which read the same are one.

use rustc_hash::FxHashMap;

use super::{frame_name, thread_root_name};
use crate::model::{FrameId, FrameKind, Function, Id, Profile, Sample, StackId, Stacks, Table, ThreadId};
use crate::options::NameStyle;

/// A name of a [`CallTree`]. Its frames are their names.
pub type NameId = FrameId;
/// A node of a [`CallTree`].
pub type NodeId = StackId;

/// The one frame of a sample that has none.
pub(crate) const NO_FRAMES: &str = "[no frames]";

/// A sum of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    /// In the event's unit.
    pub weight: u64,
    /// The number of observations.
    pub samples: u64,
}

impl From<&Sample> for Amount {
    fn from(sample: &Sample) -> Amount {
        Amount { weight: sample.weight, samples: sample.count.into() }
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// Samples added up by the names of their frames. The cost is per distinct frame, not per sample and depth.
pub struct CallTree<'a> {
    profile: &'a Profile,
    style: NameStyle,
    per_thread: bool,
    names_holders: bool,
    name_of_frame: Vec<Option<NameId>>,
    /// The node of each stack seen, when threads share one tree; the root stands for "not seen".
    node_of_stack: Vec<NodeId>,
    node_of_thread_stack: FxHashMap<(ThreadId, StackId), NodeId>,
    /// The names.
    pub names: Table<NameId, String>,
    /// For each name, the kind of the first frame that had it.
    pub kinds: Vec<FrameKind>,
    /// For each name, that frame; `None` for a root that the tree added.
    pub frames: Vec<Option<FrameId>>,
    /// The nodes. No sample ends at the root.
    pub nodes: Stacks,
    /// For each node, the samples that end there.
    pub own: Vec<Amount>,
}

impl<'a> CallTree<'a> {
    /// A tree of no samples. With `per_thread`, each thread gets a root of its own.
    pub fn new(profile: &'a Profile, style: NameStyle, per_thread: bool) -> CallTree<'a> {
        CallTree {
            profile,
            style,
            per_thread,
            names_holders: false,
            name_of_frame: vec![None; profile.frames.len()],
            node_of_stack: vec![NodeId::EMPTY; if per_thread { 0 } else { profile.stacks.id_limit() }],
            node_of_thread_stack: FxHashMap::default(),
            names: Table::default(),
            kinds: Vec::new(),
            frames: Vec::new(),
            nodes: Stacks::default(),
            own: vec![Amount::default()],
        }
    }

    /// The tree in which `[inlined code]` is named with the method that holds it, for tables that show no callers.
    pub fn naming_holders(self) -> CallTree<'a> {
        CallTree { names_holders: true, ..self }
    }

    /// The profile that the samples are from.
    pub fn profile(&self) -> &'a Profile {
        self.profile
    }

    /// The tree with these samples added.
    pub fn with<'s>(mut self, samples: impl IntoIterator<Item = &'s Sample>) -> CallTree<'a> {
        for sample in samples {
            self.add(sample);
        }
        self
    }

    /// Adds a sample, and returns the node at which it ends.
    pub fn add(&mut self, sample: &Sample) -> NodeId {
        let mut path = Vec::new();
        let mut stack = sample.stack;
        let mut node = loop {
            if let Some(known) = self.known(sample.thread, stack) {
                break known;
            }
            let Some((caller, frame)) = self.profile.stacks.pop(stack) else {
                break self.root(sample.thread);
            };
            path.push((stack, frame));
            stack = caller;
        };
        for (stack, frame) in path.into_iter().rev() {
            let name = self.name_in(node, frame);
            node = self.nodes.push(node, name);
            if self.per_thread {
                self.node_of_thread_stack.insert((sample.thread, stack), node);
            } else {
                self.node_of_stack[stack.index()] = node;
            }
        }
        if node == NodeId::EMPTY {
            node = self.marker_root(NO_FRAMES.to_owned());
        }
        self.own.resize(self.nodes.id_limit(), Amount::default());
        self.own[node.index()] += sample.into();
        node
    }

    /// For each node, the samples that pass through it. The root's is the whole.
    pub fn totals(&self) -> Vec<Amount> {
        let mut totals = self.own.clone();
        for (node, caller, _) in self.nodes.nodes().rev() {
            let total = totals[node.index()];
            totals[caller.index()] += total;
        }
        totals
    }

    /// Every node but the root as (node, depth from 0, name): depth first, and siblings by name.
    pub fn depth_first(&self) -> impl Iterator<Item = (NodeId, usize, NameId)> + use<> {
        let mut sorted: Vec<NameId> = self.names.iter().map(|(name, _)| name).collect();
        sorted.sort_unstable_by_key(|&name| &self.names[name]);
        let mut rank = vec![0; sorted.len()];
        sorted.iter().zip(0u32..).for_each(|(name, position)| rank[name.index()] = position);
        let mut edges: Vec<_> = self.nodes.nodes().collect();
        edges.sort_unstable_by_key(|&(_, caller, name)| (caller, rank[name.index()]));
        let mut first_edge = vec![u32::MAX; self.nodes.id_limit()];
        for (position, (_, caller, _)) in edges.iter().enumerate().rev() {
            first_edge[caller.index()] = position as u32;
        }
        let mut open = vec![(NodeId::EMPTY, 0)];
        std::iter::from_fn(move || {
            loop {
                let (parent, next) = open.last_mut()?;
                match edges.get(*next) {
                    Some(&(node, caller, name)) if caller == *parent => {
                        *next += 1;
                        open.push((node, first_edge[node.index()] as usize));
                        return Some((node, open.len() - 2, name));
                    }
                    _ => open.pop(),
                };
            }
        })
    }

    fn known(&self, thread: ThreadId, stack: StackId) -> Option<NodeId> {
        if self.per_thread {
            self.node_of_thread_stack.get(&(thread, stack)).copied()
        } else {
            Some(self.node_of_stack[stack.index()]).filter(|&node| node != NodeId::EMPTY)
        }
    }

    fn root(&mut self, thread: ThreadId) -> NodeId {
        if self.per_thread { self.marker_root(thread_root_name(self.profile, thread)) } else { NodeId::EMPTY }
    }

    fn marker_root(&mut self, text: String) -> NodeId {
        let name = self.intern(text, None);
        self.nodes.push(NodeId::EMPTY, name)
    }

    fn name_in(&mut self, caller: NodeId, frame: FrameId) -> NameId {
        match self.nodes.pop(caller).filter(|_| self.names_holders && self.profile.is_inlined_code(frame)) {
            Some((_, holder)) => {
                self.intern(format!("{} in {}", Function::INLINED, self.names[holder]), Some(frame))
            }
            None => self.name(frame),
        }
    }

    fn name(&mut self, frame: FrameId) -> NameId {
        if let Some(name) = self.name_of_frame[frame.index()] {
            return name;
        }
        let name = self.intern(frame_name(self.profile, frame, self.style), Some(frame));
        *self.name_of_frame[frame.index()].insert(name)
    }

    fn intern(&mut self, text: String, frame: Option<FrameId>) -> NameId {
        let name = self.names.intern(text);
        let kind = frame.map_or(FrameKind::Marker, |frame| self.profile.frames[frame].kind);
        self.kinds.resize(self.names.len(), kind);
        self.frames.resize(self.names.len(), frame);
        name
    }
}
