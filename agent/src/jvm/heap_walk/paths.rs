//! Paths from roots, as a tree in which all the objects of one collection share a node.

use rustc_hash::FxHashMap;

use super::fields::{Field, FieldId, Role};
use crate::jvm::methods::MethodId;

/// The longest run of steps that is shown once however often it repeats.
const LONGEST_CYCLE: usize = 6;
/// What a node takes, with its entry in the index and room to grow.
const NODE_BYTES: usize = 64;

/// Where a path begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Static(FieldId),
    Thread,
    /// With the static field that has the `ThreadLocal`, if one does.
    ThreadLocal(Option<FieldId>),
    JniGlobal,
    /// A local variable, an operand or a local reference of JNI's. The id is 0 on a thread that has no frames.
    Local(MethodId),
    /// The same in some frame of a virtual thread that is not mounted.
    VirtualThread,
    /// What the JVM keeps for a class.
    Class,
    Jvm,
}

/// The order in which roots claim objects: a path from an earlier tier says more about a leak.
pub mod tier {
    pub const STATIC: usize = 0;
    pub const THREAD: usize = 1;
    pub const JNI_GLOBAL: usize = 2;
    pub const LOCAL: usize = 3;
    pub const JVM: usize = 4;
    pub const VIRTUAL_THREAD: usize = 5;
    pub const SOFT: usize = 6;
    pub const COUNT: usize = 7;
}

impl Root {
    /// Its [`tier`].
    pub fn tier(self) -> usize {
        match self {
            Root::Static(_) => tier::STATIC,
            Root::Thread | Root::ThreadLocal(_) => tier::THREAD,
            Root::JniGlobal => tier::JNI_GLOBAL,
            Root::Local(_) => tier::LOCAL,
            Root::Class | Root::Jvm => tier::JVM,
            Root::VirtualThread => tier::VIRTUAL_THREAD,
        }
    }
}

/// A node of the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PathId(u32);

/// The last step of a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Root(Root),
    Field(FieldId),
    /// Fields that there was no room to remember.
    Gap,
}

struct Node {
    parent: Option<PathId>,
    step: Step,
    objects: u32,
}

/// The tree.
pub struct Paths<'a> {
    fields: &'a [Field],
    nodes: Vec<Node>,
    roots: FxHashMap<Root, PathId>,
    children: FxHashMap<(PathId, Option<FieldId>), PathId>,
    limit: usize,
}

impl<'a> Paths<'a> {
    /// An empty tree. Once it takes `memory`, new paths end in a gap.
    pub fn new(fields: &'a [Field], memory: usize) -> Paths<'a> {
        let (nodes, roots, children) = Default::default();
        Paths { fields, nodes, roots, children, limit: memory / NODE_BYTES }
    }

    /// About the bytes that it takes.
    pub fn bytes(&self) -> usize {
        self.nodes.len().max(self.children.len()) * NODE_BYTES
    }

    /// The path that is only this root.
    pub fn root(&mut self, root: Root) -> PathId {
        self.roots.get(&root).copied().unwrap_or_else(|| {
            let path = self.add(None, Step::Root(root));
            self.roots.insert(root, path);
            path
        })
    }

    /// The path that goes on through a field.
    #[inline]
    pub fn through(&mut self, path: PathId, field: FieldId) -> PathId {
        match self.fields[field.0 as usize].role {
            Role::Internal => path,
            _ => self.children.get(&(path, Some(field))).copied().unwrap_or_else(|| self.extend(path, field)),
        }
    }

    /// The path to an entry of a thread's map, begun anew at the static field that has the entry's key.
    pub fn keyed(&mut self, entry: PathId, key: FieldId) -> PathId {
        let steps: Vec<Step> = self.leaf_first(entry).take(3).collect();
        let [Step::Field(table), Step::Field(map), Step::Root(Root::ThreadLocal(_))] = steps[..] else {
            return entry;
        };
        let root = self.root(Root::ThreadLocal(Some(key)));
        let map = self.through(root, map);
        self.through(map, table)
    }

    /// Counts one more object at the end of a path, and gives their number.
    #[inline]
    pub fn count(&mut self, path: PathId) -> u32 {
        let objects = &mut self.nodes[path.0 as usize].objects;
        *objects = objects.saturating_add(1);
        *objects
    }

    /// A path's steps, with the root last.
    pub fn leaf_first(&self, path: PathId) -> impl Iterator<Item = Step> {
        self.ancestors(path).map(|path| self.nodes[path.0 as usize].step)
    }

    fn ancestors(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |path| self.nodes[path.0 as usize].parent)
    }

    fn add(&mut self, parent: Option<PathId>, step: Step) -> PathId {
        self.nodes.push(Node { parent, step, objects: 0 });
        PathId(self.nodes.len() as u32 - 1)
    }

    #[cold]
    fn extend(&mut self, path: PathId, field: FieldId) -> PathId {
        let (last, declared) = (self.nodes[path.0 as usize].step, self.fields[field.0 as usize]);
        let is_link = |it: Field| it.role == Role::Link && it.class == declared.class;
        let child = match last {
            // Whatever leads to a thread, it is the thread that keeps its thread-locals.
            _ if declared.role == Role::ThreadLocals && !matches!(last, Step::Root(Root::ThreadLocal(_))) => {
                let root = self.root(Root::ThreadLocal(None));
                return self.through(root, field);
            }
            Step::Gap => return path,
            Step::Field(last) if is_link(declared) && is_link(self.fields[last.0 as usize]) => path,
            _ if self.children.len() >= self.limit => return self.gap(path),
            _ => self.repeated(path, field).unwrap_or_else(|| self.add(Some(path), Step::Field(field))),
        };
        self.children.insert((path, Some(field)), child);
        child
    }

    fn gap(&mut self, path: PathId) -> PathId {
        self.children.get(&(path, None)).copied().unwrap_or_else(|| {
            let gap = self.add(Some(path), Step::Gap);
            self.children.insert((path, None), gap);
            gap
        })
    }

    /// If the field completes a second round of the same steps, the path that ends after the first.
    fn repeated(&self, path: PathId, field: FieldId) -> Option<PathId> {
        let mut steps = [Step::Field(field); 2 * LONGEST_CYCLE];
        let known = 1 + steps[1..].iter_mut().zip(self.leaf_first(path)).map(|(to, step)| *to = step).count();
        let length = (1..=known / 2).find(|&length| steps[..length] == steps[length..2 * length])?;
        self.ancestors(path).nth(length - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLES: [Role; 6] = [Role::Plain, Role::Plain, Role::Plain, Role::Link, Role::Link, Role::Internal];

    /// The fields that remain of a path through these, with 9 for a gap.
    fn collapsed(through: &[u32], nodes: usize) -> Vec<u32> {
        let fields = ROLES.map(|role| Field { class: 0, id: 0, role });
        let mut paths = Paths::new(&fields, nodes * NODE_BYTES);
        let root = paths.root(Root::Jvm);
        let path = through.iter().fold(root, |path, &field| paths.through(path, FieldId(field)));
        let number = |step| match step {
            Step::Field(field) => Some(field.0),
            Step::Gap => Some(9),
            Step::Root(_) => None,
        };
        Vec::from_iter(paths.leaf_first(path).filter_map(number)).into_iter().rev().collect()
    }

    #[test]
    fn runs_and_cycles_are_shown_once() {
        assert_eq!(collapsed(&[0, 5, 5, 1], 99), [0, 1]);
        assert_eq!(collapsed(&[0, 3, 4, 4, 3, 1], 99), [0, 3, 1]);
        assert_eq!(collapsed(&[0, 1, 2, 1, 2, 1, 2, 0], 99), [0, 1, 2, 0]);
        assert_eq!(collapsed(&[0, 1, 2, 0, 1], 99), [0, 1, 2, 0, 1]);
    }

    #[test]
    fn a_full_tree_keeps_the_start_of_a_path() {
        assert_eq!(collapsed(&[0, 1, 2, 0, 2], 2), [0, 1, 9]);
    }
}
