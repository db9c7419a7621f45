//! Finds the frames at which slow spans part from typical ones, in a tree of the application's methods.
//!
//! The tree begins below the span's own frame and has none of the JDK's, so it is the same on any kind of thread.

use rustc_hash::FxHashMap;

use super::charges::{Charge, Recording};
use super::classes::{Classes, Evidence, SLOW, TYPICAL};
use crate::analysis::application::Owner;
use crate::analysis::spans::observations::{Callers, Code, Observations};
use crate::model::{FrameId, FrameKind, FunctionId, Id, SpanKind, StackId, Stacks};

/// A callee with this much of its caller's slow time holds the same difference.
const MOST: f64 = 0.8;
/// A frame that is seen in a span this many times shorter than any with its callee is on the way of quick spans too.
const MUCH_SHORTER: f64 = 4.0;

pub(super) type NodeId = StackId;

/// What is known of a path of calls.
#[derive(Clone, Copy, Default)]
struct Node {
    /// The samples that end in it, and those that pass through it.
    own: [Evidence; 2],
    total: [Evidence; 2],
    /// One over the duration of the shortest span that it was seen in.
    quickness: f64,
    /// The slow time in which it was compiled for being called often, and in which it was interpreted.
    hot: f64,
    cold: f64,
    /// Whether it is a request's handler or a filter before that, which every request passes.
    is_entry: bool,
    heaviest_callee: Option<NodeId>,
    /// The shallowest frame on its path that typical spans lack.
    first_lacked: Option<NodeId>,
}

pub(super) struct Tree<'a> {
    seen: &'a Observations,
    /// Its frames are the ids of methods.
    paths: Stacks,
    nodes: Vec<Node>,
    /// The node of each stack, on the span's own thread and in a task.
    ends: FxHashMap<(StackId, bool), NodeId>,
    /// The class of the span's own method.
    class: Option<&'a str>,
}

impl<'a> Tree<'a> {
    pub fn of(recording: &Recording<'a>, (kind, name): (SpanKind, &str), charges: &[Charge]) -> Tree<'a> {
        let mut sums = FxHashMap::<_, Node>::default();
        for charge in charges {
            let sum = sums.entry((recording.sample(charge).stack, charge.is_in_task)).or_default();
            sum.quickness = sum.quickness.max(1.0 / recording.span(charge.span).duration.0.max(1) as f64);
            charge
                .class
                .filter(|_| !charge.is_stall)
                .into_iter()
                .for_each(|it| sum.own[it] += charge.evidence);
        }
        let (paths, ends) = Default::default();
        let mut tree = Tree { seen: recording.seen, paths, nodes: vec![Node::default()], ends, class: None };
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by_key(|&(key, _)| key);
        for ((stack, is_in_task), sum) in sums {
            let end = tree.add(stack, &sum, name, kind == SpanKind::Request && !is_in_task);
            tree.ends.insert((stack, is_in_task), end);
        }
        for (node, caller, _) in tree.paths.nodes() {
            let time = |node: NodeId| tree.nodes[node.index()].total[SLOW].time;
            if time(node) > 0.0 && time(node) >= MOST * time(caller) {
                tree.nodes[caller.index()].heaviest_callee = Some(node);
            }
        }
        tree.find_lacked(kind);
        tree
    }

    fn add(&mut self, stack: StackId, sum: &Node, span: &str, mut is_entry: bool) -> NodeId {
        let seen = self.seen;
        let mut frames: Vec<_> = seen.stacks.leaf_first(stack).map(|frame| seen.frames[frame]).collect();
        frames.reverse();
        let code = |method: FunctionId| &seen.code[method.index()];
        let own_frame = frames.iter().position(|&(method, _)| code(method).plain_name == span);
        self.class = self.class.or(own_frame.map(|at| code(frames[at].0).class.as_str()));
        let has_application = frames.iter().any(|&(method, _)| code(method).role.owner == Owner::Application);
        let is_shown = |it: &Code| {
            if has_application { it.is_own() } else { it.role.is_outside_jdk() && !it.is_dispatch }
        };
        let (mut node, mut host) = (NodeId::EMPTY, FrameKind::Java);
        self.nodes[0].pass(sum);
        for (position, (method, kind)) in frames.into_iter().enumerate() {
            host = if kind == FrameKind::Inlined { host } else { kind };
            if Some(position) <= own_frame || !is_shown(code(method)) {
                continue;
            }
            node = self.paths.push(node, FrameId(method.0));
            self.nodes.resize(self.paths.id_limit(), Node::default());
            let known = &mut self.nodes[node.index()];
            known.pass(sum);
            // C1 inlines any small method, and C2 hardly one that is seldom called.
            known.hot +=
                if host == FrameKind::C2 || kind == FrameKind::C1 { sum.own[SLOW].time } else { 0.0 };
            known.cold += if kind == FrameKind::Interpreted { sum.own[SLOW].time } else { 0.0 };
            known.is_entry |= is_entry;
            is_entry &= code(method).is_dispatch;
        }
        [SLOW, TYPICAL].into_iter().for_each(|class| self.nodes[node.index()].own[class] += sum.own[class]);
        node
    }

    /// The node of a sample that the tree was made from.
    pub fn end_of(&self, stack: StackId, is_in_task: bool) -> NodeId {
        self.ends[&(stack, is_in_task)]
    }

    /// A node's method; the root has none.
    pub fn code(&self, node: NodeId) -> Option<&'a Code> {
        self.paths.pop(node).map(|(_, method)| &self.seen.code[method.index()])
    }

    /// The nodes from one up to a callee of the root.
    pub fn path(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let up = |&node: &NodeId| self.paths.pop(node).map(|(caller, _)| caller);
        std::iter::successors(Some(node), up).filter(|&node| node != NodeId::EMPTY)
    }

    /// Whether a node is at or below a frame that typical spans lack.
    pub fn is_lacked(&self, node: NodeId) -> bool {
        self.nodes[node.index()].first_lacked.is_some()
    }

    fn find_lacked(&mut self, kind: SpanKind) {
        // Without a frame of its own to start from, only typical samples tell what is above a span.
        if self.class.is_none() && kind != SpanKind::Request && self.nodes[0].total[TYPICAL].samples == 0.0 {
            return;
        }
        let shared = self.shared();
        for (node, caller, method) in self.paths.nodes() {
            let (above, known) = (self.nodes[caller.index()].first_lacked, &mut self.nodes[node.index()]);
            let is_new = known.total[TYPICAL].samples == 0.0 && !shared[node.index()] && !known.is_entry;
            known.first_lacked =
                above.or((is_new && self.seen.code[method.index()].is_own()).then_some(node));
        }
    }

    /// The deepest node that holds most of some weights and is no shared helper, or the first above it that typical
    /// spans lack; else the root.
    pub fn common_node(&self, weights: impl Iterator<Item = (NodeId, f64)>) -> NodeId {
        let mut totals = vec![0.0; self.nodes.len()];
        weights.for_each(|(node, weight)| totals[node.index()] += weight);
        self.paths.nodes().rev().for_each(|(node, caller, _)| totals[caller.index()] += totals[node.index()]);
        let helpers = self.helpers(&self.shared());
        let holds = |&node: &NodeId| !helpers[node.index()] && totals[node.index()] >= MOST * totals[0];
        let deepest = self.paths.nodes().map(|(node, ..)| node).rfind(holds).unwrap_or_default();
        self.nodes[deepest.index()].first_lacked.unwrap_or(deepest)
    }

    /// For each node, the frame at which its samples part from those of typical spans, if they do.
    pub fn partings(&self, classes: &Classes) -> Vec<Option<NodeId>> {
        let shared = self.shared();
        let helpers = self.helpers(&shared);
        // Callees go first, and what they do not explain is left to their callers.
        let mut left: Vec<[Evidence; 2]> = self.nodes.iter().map(|node| node.own).collect();
        let mut partings = vec![None; self.nodes.len()];
        for (node, caller, _) in self.paths.nodes().rev() {
            let (at, is_first) = (node.index(), self.nodes[node.index()].first_lacked == Some(node));
            if (is_first || !(self.is_lacked(node) || helpers[at])) && classes.differ(left[at]) {
                partings[at] = Some(if is_first { self.rarest(node, &shared) } else { node });
            } else {
                let rest = left[at];
                left[caller.index()].iter_mut().zip(rest).for_each(|(sum, more)| *sum += more);
            }
        }
        partings[0] = classes.differ(left[0]).then_some(NodeId::EMPTY);
        for (node, caller, _) in self.paths.nodes() {
            partings[node.index()] = partings[node.index()].or(partings[caller.index()]);
        }
        partings
    }

    /// Typical spans may pass a frame too quickly to be sampled there. This goes on down to a callee that is
    /// evidently called less often: one that is only in far longer spans, or is interpreted under a compiled caller.
    fn rarest(&self, first: NodeId, shared: &[bool]) -> NodeId {
        let chain = std::iter::successors(Some(first), |node| self.nodes[node.index()].heaviest_callee);
        chain.filter(|node| !shared[node.index()]).fold(first, |best, next| {
            let (above, below) = (&self.nodes[best.index()], &self.nodes[next.index()]);
            let is_colder =
                above.hot >= MOST * above.total[SLOW].time && below.cold >= MOST * below.total[SLOW].time;
            if is_colder || above.quickness > MUCH_SHORTER * below.quickness { next } else { best }
        })
    }

    /// For each node, whether typical spans reach its method by another path.
    fn shared(&self) -> Vec<bool> {
        let is_typical = |node: NodeId| usize::from(self.nodes[node.index()].total[TYPICAL].samples > 0.0);
        let mut places = FxHashMap::<FrameId, usize>::default();
        self.paths
            .nodes()
            .for_each(|(node, _, method)| *places.entry(method).or_default() += is_typical(node));
        [false]
            .into_iter()
            .chain(self.paths.nodes().map(|(node, _, method)| places[&method] > is_typical(node)))
            .collect()
    }

    /// For each node, whether it is shared, or is a method that its class calls from several places, or is what
    /// such a method forwards to. Its caller then says more about what is being done.
    fn helpers(&self, shared: &[bool]) -> Vec<bool> {
        let mut helpers = shared.to_vec();
        for (node, caller, method) in self.paths.nodes() {
            let code = &self.seen.code[method.index()];
            let is_inner = self.code(caller).map(|it| it.class.as_str()).or(self.class) == Some(&code.class);
            let is_forwarded = helpers[caller.index()]
                && self.nodes[caller.index()].heaviest_callee == Some(node)
                && self
                    .paths
                    .pop(caller)
                    .is_some_and(|(_, above)| code.callers == Callers::One(FunctionId(above.0)));
            helpers[node.index()] |= is_inner && (code.callers == Callers::Several || is_forwarded);
        }
        helpers
    }
}

impl Node {
    fn pass(&mut self, sum: &Node) {
        self.total.iter_mut().zip(sum.own).for_each(|(total, more)| *total += more);
        self.quickness = self.quickness.max(sum.quickness);
    }
}
