//! The references that JVMTI's own walk has reported, and the shortest paths through them, which are found after the pause.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::{Field, FieldId, Role};
use super::paths::{PathId, Paths, Root, tier};

/// An object, or a group of objects that were reached in the same way.
pub type NodeId = u32;

/// A reference.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    /// `None` for an array's element.
    pub field: Option<FieldId>,
    pub is_soft: bool,
}

/// The graph.
#[derive(Default)]
pub struct Graph {
    /// The greatest id. No node has 0.
    pub nodes: NodeId,
    pub edges: Vec<Edge>,
    pub roots: Vec<(Root, NodeId)>,
    /// The key of each entry of a map of thread-locals.
    pub keys: FxHashMap<NodeId, NodeId>,
}

impl Graph {
    /// A new node.
    pub fn add_node(&mut self) -> NodeId {
        self.nodes += 1;
        self.nodes
    }

    /// About the bytes that it takes, with those that [`Graph::shortest_paths`] needs for each node.
    pub fn bytes(&self) -> usize {
        self.edges.capacity() * size_of::<Edge>()
            + self.roots.capacity() * size_of::<(Root, NodeId)>()
            + (self.nodes as usize + self.keys.len()) * 20
    }

    /// For each node, the shortest path from a root of the first tier that reaches it.
    pub fn shortest_paths(mut self, fields: &[Field], paths: &mut Paths) -> Vec<Option<PathId>> {
        self.edges.sort_unstable_by_key(|edge| edge.from);
        let mut found = vec![None; self.nodes as usize + 1];
        let mut queues: [VecDeque<(NodeId, PathId)>; tier::COUNT] = Default::default();
        let mut statics = FxHashMap::default();
        for &(root, node) in &self.roots {
            let path = paths.root(root);
            match root {
                // No path leads through a thread.
                Root::Thread => found[node as usize] = Some(path),
                Root::Static(field) if fields[field.0 as usize].role == Role::ThreadLocalKey => {
                    statics.insert(node, field);
                }
                _ => {}
            }
            queues[root.tier()].push_back((node, path));
        }
        for tier in 0..tier::COUNT {
            let mut queue = std::mem::take(&mut queues[tier]);
            let mut queued = FxHashSet::default();
            queue.retain(|&(node, path)| {
                *found[node as usize].get_or_insert(path) == path && queued.insert(node)
            });
            while let Some((node, path)) = queue.pop_front() {
                let key = self.keys.get(&node).and_then(|key| statics.get(key));
                let path = key.map_or(path, |&key| paths.keyed(path, key));
                let first = self.edges.partition_point(|edge| edge.from < node);
                for edge in self.edges[first..].iter().take_while(|edge| edge.from == node) {
                    if found[edge.to as usize].is_some() {
                        continue;
                    }
                    let path = edge.field.map_or(path, |field| paths.through(path, field));
                    if edge.is_soft && tier != tier::SOFT {
                        queues[tier::SOFT].push_back((edge.to, path));
                    } else {
                        found[edge.to as usize] = Some(path);
                        queue.push_back((edge.to, path));
                    }
                }
            }
        }
        found
    }
}
