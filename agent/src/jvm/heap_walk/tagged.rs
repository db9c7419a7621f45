//! The walk by tags, for a heap that jprof cannot read itself: JVMTI follows the references, and jprof notes them.
//!
//! JVMTI goes depth first, so its own paths would wander. Each object therefore gets a tag and a node in a graph, until
//! thousands have been reached through the same field. The rest of those form groups, which have one node each. Most of
//! them need no tag either: while some members of a group wait on JVMTI's stack, their class is **bound** to the group,
//! and any other object of that class is tagged. So a visited object with no tag is in the group of its class.

use std::cell::Cell;

use jni::ids::JFieldID;
use jni::objects::JObject;
use jprof_sampler::clock;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classes, Shape, Slot};
use super::fields::{FieldId, Role};
use super::follow::{Next, Reference, Source, Tags};
use super::graph::{Edge, Graph, NodeId};
use super::limits::{Limits, Outcome, Shortfall};
use super::paths::{Paths, Root};
use super::subject::MOST_LOCALS;
use super::subject::{Subject, Wanted};
use crate::jvm::references::Local;

/// A tag has its node in the low bits, then how many classes were bound when its object was put on the stack.
const NODE: u64 = (1 << 32) - 1;
const BOUND_SHIFT: u32 = 32;
const BOUND: u64 = (1 << 24) - 1;
/// The object has been put on the stack.
const PUSHED: u64 = 1 << 56;
/// The node is a group. The tag is removed at the object's visit.
const GROUPED: u64 = 1 << 57;
/// The object is a class or belongs to one, and is visited when JVMTI reports jprof's own reference to it.
const SEED: u64 = 1 << 58;
/// A soft reference has led to it. What it leads to is not grouped, so that a strong path can still be added.
const SOFT: u64 = 1 << 59;

/// An object is rare while this few have come by its route, and has its own node while this few have.
const RARE: u32 = 16;
const UNGROUPED: u32 = 1024;
/// What the JVM keeps for a tag, and what a group or a route takes.
const TAG_BYTES: usize = 72;
const ENTRY_BYTES: usize = 64;
/// No shorter array is too large to be moved.
const LONG_ARRAY: u32 = 1 << 14;
const BETWEEN_CHECKS: u32 = 1024;
/// How far up the groups are searched for one that was reached in the same way.
const LONGEST_CYCLE: usize = 16;

/// One pause of the walk.
pub struct Pass<'a> {
    pub outcome: Outcome<'a>,
    /// Whether it has left parts of large collections out, to stay within its quota.
    pub has_skipped: bool,
    /// The nanoseconds of its pause, and those of them after the last reference.
    pub pause: u64,
    pub cleanup: u64,
}

/// Walks the heap in one pause. It leaves a collection after `quota` objects of which none is a target.
pub fn walk<'a>(subject: &'a Subject, limits: Limits, quota: u32) -> Result<Pass<'a>, String> {
    let tags = Tags::new(subject.jvm)?;
    let mut walk = Walk::new(subject.classes, limits, quota);
    for class in subject.loaded {
        let node = walk.tag_ahead(&tags, class, SEED);
        walk.graph.roots.push((Root::Class, node));
    }
    let node_of = |target: &Wanted| match target {
        Wanted::Object(object) => walk.tag_ahead(&tags, object, 0),
        Wanted::At(address) => *walk.by_address.entry(*address).or_insert_with(|| walk.graph.add_node()),
    };
    let targets: Vec<NodeId> = subject.targets.iter().map(node_of).collect();
    walk.last_target = walk.graph.nodes;
    walk.own_thread = walk.tag_ahead(&tags, subject.thread, 0);
    let _held = hold_class_fields(subject, &tags, &mut walk);
    walk.began = clock::now();
    tags.follow(|reference: &Reference| walk.on(reference))?;
    let ended = clock::now();
    drop(tags);
    let Walk { graph, shortfall, has_skipped, began, checked, .. } = walk;
    let mut paths = Paths::new(&subject.classes.fields, limits.memory / 3);
    let found = graph.shortest_paths(&subject.classes.fields, &mut paths);
    let found = targets.into_iter().map(|node| found[node as usize]).collect();
    let shortfall = shortfall.or(has_skipped.then_some(Shortfall::Time));
    let outcome = Outcome { paths, found, shortfall };
    Ok(Pass { outcome, has_skipped, pause: ended - began, cleanup: ended - checked.max(began) })
}

/// JVMTI does not report the fields of `Class` objects, such as the values of a `ClassValue`. So they become roots.
fn hold_class_fields(subject: &Subject, tags: &Tags, walk: &mut Walk) -> Vec<Local<JObject<'static>>> {
    let (Classes { classes, fields, mirror, .. }, mut held) = (subject.classes, Vec::new());
    let most = subject.targets.len() + subject.loaded.len() * classes[*mirror].slots.len();
    subject.jni.expect_references(most.min(MOST_LOCALS) as i32);
    for (from, class) in (1..).zip(subject.loaded) {
        for slot in &classes[*mirror].slots {
            // SAFETY: JVMTI has given the id, for a reference field of `Class`. The caller drops the value in this frame.
            let value = unsafe {
                subject.jni.field::<JObject>(class, JFieldID::from_raw(fields[slot.field.0 as usize].id as _))
            };
            let Some(value) = value else { continue };
            let is_new = tags.get(&value) & SEED == 0;
            let to = walk.tag_ahead(tags, &value, SEED);
            walk.graph.edges.push(Edge { from, to, field: Some(slot.field), is_soft: false });
            if is_new {
                held.push(value);
            }
        }
    }
    held
}

/// How the members of a group were reached: from which node, through which field, and their class.
type Route = (u32, Option<FieldId>, u32);

struct Walk<'a> {
    classes: &'a Classes,
    graph: Graph,
    /// Classes have the first nodes, and targets those up to this one.
    last_target: NodeId,
    own_thread: NodeId,
    /// The targets that could not be tagged ahead.
    by_address: FxHashMap<Address, NodeId>,
    /// How many objects have come from a class, through a field, and are of a class.
    traffic: FxHashMap<Route, u32>,
    groups: FxHashMap<Route, NodeId>,
    routes: FxHashMap<NodeId, Route>,
    edges_of_groups: FxHashSet<Edge>,
    /// For each class that is bound, its group, and how many were bound when the last member was put on the stack.
    bindings: Vec<Option<(NodeId, usize)>>,
    bound: Vec<u32>,
    /// The tag of the object that is being visited, or the one that it would have.
    current: u64,
    tags: usize,
    longest_array: usize,
    /// The members of groups that were visited since the last rare object or target.
    fruitless: u32,
    quota: u32,
    has_skipped: bool,
    limits: Limits,
    began: u64,
    checked: u64,
    work: u32,
    is_memory_short: bool,
    shortfall: Option<Shortfall>,
}

impl<'a> Walk<'a> {
    fn new(classes: &'a Classes, limits: Limits, quota: u32) -> Walk<'a> {
        let (graph, last_target, own_thread, traffic, groups, routes, edges_of_groups) = Default::default();
        let (bound, current, tags, longest_array, fruitless, has_skipped) = Default::default();
        let (began, checked, work, is_memory_short, shortfall) = Default::default();
        Walk {
            classes,
            graph,
            last_target,
            own_thread,
            by_address: FxHashMap::default(),
            traffic,
            groups,
            routes,
            edges_of_groups,
            bindings: vec![None; classes.classes.len()],
            bound,
            current,
            tags,
            longest_array,
            fruitless,
            quota,
            has_skipped,
            limits,
            began,
            checked,
            work,
            is_memory_short,
            shortfall,
        }
    }

    fn tag_ahead(&mut self, tags: &Tags, object: &JObject, flags: u64) -> NodeId {
        let tag = Cell::new(tags.get(object) | flags);
        let node = self.node(&tag);
        tags.set(object, tag.get());
        node
    }

    /// The node of an object, which gets its own if it has none.
    fn node(&mut self, tag: &Cell<u64>) -> NodeId {
        if tag.get() & NODE == 0 {
            tag.set(tag.get() | u64::from(self.graph.add_node()));
            self.tags += 1;
        }
        tag.get() as NodeId
    }

    fn class(&self, tag: u64) -> Option<(u32, &'a Class)> {
        let position = (tag as u32).checked_sub(1)?;
        Some((position, self.classes.classes.get(position as usize).filter(|it| it.shape != Shape::Unknown)?))
    }

    fn push(&mut self, tag: &Cell<u64>, flags: u64) -> Next {
        if tag.get() & PUSHED != 0 {
            return Next::Skip;
        }
        tag.set(tag.get() | flags | PUSHED | (self.bound.len() as u64) << BOUND_SHIFT);
        Next::Visit
    }

    fn check(&mut self) -> Option<Shortfall> {
        self.work += 1;
        if self.work.is_multiple_of(BETWEEN_CHECKS) {
            let entries = self.traffic.len() + self.groups.len() + self.edges_of_groups.len();
            // JVMTI's stack takes a word for each element of an array, and doubles as it grows.
            let bytes =
                self.graph.bytes() + self.tags * TAG_BYTES + entries * ENTRY_BYTES + self.longest_array * 16;
            (self.checked, self.is_memory_short) = (clock::now(), bytes > self.limits.memory / 2);
            if self.checked - self.began > self.limits.working_time() {
                return Some(Shortfall::Time);
            }
            return (bytes > self.limits.memory).then_some(Shortfall::Memory);
        }
        None
    }

    fn on(&mut self, reference: &Reference) -> Next {
        if let Some(shortfall) = self.check() {
            self.shortfall = Some(shortfall);
            return Next::Abort;
        }
        let Reference { tag, referrer_tag, .. } = *reference;
        if reference.length >= LONG_ARRAY && tag.get() == 0 && !self.by_address.is_empty() {
            let address = SafeMemory::get().and_then(|memory| reference.address(memory));
            address.and_then(|it| self.by_address.get(&it)).inspect(|&&node| tag.set(node.into()));
        }
        let root = match reference.source {
            Source::Root(_, thread) if thread as NodeId == self.own_thread => {
                return if tag.get() & SEED != 0 { self.push(tag, 0) } else { Next::Skip };
            }
            Source::Root(root, _) => root,
            Source::SystemClass | Source::Class => Root::Class,
            Source::Static(index) => {
                let slot = self.class(referrer_tag.get()).and_then(|(_, class)| class.static_slot(index));
                slot.map_or(Root::Class, |slot| Root::Static(slot.field))
            }
            Source::Header => {
                self.begin_visit(reference);
                return Next::Skip;
            }
            Source::Element => return self.follow(reference, None),
            Source::Field(index) => {
                let slot = self.class(reference.referrer_class_tag).and_then(|(_, class)| class.slot(index));
                if slot.is_none() {
                    self.shortfall = Some(Shortfall::NewClass);
                }
                return slot.map_or(Next::Skip, |slot| self.follow(reference, Some(slot)));
            }
        };
        if tag.get() & GROUPED != 0 || root == Root::Class && tag.get() & SEED != 0 {
            return if tag.get() & SEED != 0 { self.push(tag, 0) } else { Next::Skip };
        }
        let node = self.node(tag);
        self.graph.roots.push((root, node));
        self.enter(reference, 0)
    }

    /// Whatever was put on the stack after the referrer is gone now, so the classes that were bound since are free.
    fn begin_visit(&mut self, reference: &Reference) {
        let tag = reference.referrer_tag.get();
        let binding = self.class(reference.referrer_class_tag).and_then(|(at, _)| self.bindings[at as usize]);
        let (current, bound) = match binding {
            _ if tag & PUSHED != 0 => (tag, (tag >> BOUND_SHIFT & BOUND) as usize),
            Some((group, bound)) => (u64::from(group) | GROUPED, bound),
            None => {
                self.shortfall = Some(Shortfall::NewClass);
                (0, usize::MAX)
            }
        };
        for class in self.bound.drain(bound.min(self.bound.len())..) {
            self.bindings[class as usize] = None;
        }
        self.current = current;
        self.fruitless = self.fruitless.saturating_add(u32::from(current & GROUPED != 0));
        if tag & GROUPED != 0 {
            reference.referrer_tag.set(0);
            self.tags -= 1;
        }
    }

    /// Has an object that has its own node visited, unless it is an array that is too long.
    fn enter(&mut self, reference: &Reference, flags: u64) -> Next {
        match self.class(reference.class_tag).map(|(_, class)| class.shape) {
            Some(Shape::Leaf) => Next::Skip,
            Some(Shape::Array) if !self.admits(reference.length) => Next::Skip,
            _ => self.push(reference.tag, flags),
        }
    }

    fn admits(&mut self, length: u32) -> bool {
        if length as usize * 16 > self.limits.memory {
            self.shortfall = Some(Shortfall::Memory);
        } else if length / 2 > self.quota {
            self.has_skipped = true;
        } else {
            self.longest_array = self.longest_array.max(length as usize);
            return true;
        }
        false
    }

    fn follow(&mut self, reference: &Reference, slot: Option<Slot>) -> Next {
        let (tag, from) = (reference.tag, self.current as NodeId);
        let (field, role) = (slot.map(|slot| slot.field), slot.map_or(Role::Plain, |slot| slot.role));
        if role == Role::Weak {
            self.note_key(reference);
            return Next::Skip;
        }
        let soft = if role == Role::Soft { SOFT } else { self.current & SOFT };
        if tag.get() == 0
            && let Some((position, class)) = self.class(reference.class_tag)
        {
            if class.shape == Shape::Leaf {
                return Next::Skip;
            }
            let traffic =
                self.traffic.entry((reference.referrer_class_tag as u32, field, position)).or_default();
            *traffic = traffic.saturating_add(1);
            let ungrouped = match (self.is_memory_short, soft) {
                (true, _) => RARE,
                (false, 0) => UNGROUPED,
                (false, _) => u32::MAX,
            };
            if *traffic <= RARE {
                self.fruitless = 0;
            } else if *traffic > ungrouped && role != Role::Soft && position as usize != self.classes.mirror {
                return self.join_group(reference, (from, field, position), role);
            }
        }
        let to = self.node(tag);
        if tag.get() & GROUPED != 0 || to as usize <= self.classes.classes.len() {
            return Next::Skip;
        }
        if to <= self.last_target {
            self.fruitless = 0;
        }
        let edge = Edge { from, to, field, is_soft: role == Role::Soft };
        if self.current & GROUPED == 0 || self.edges_of_groups.insert(edge) {
            self.graph.edges.push(edge);
        }
        self.enter(reference, soft)
    }

    /// Notes the referent if it is the key of a thread-local.
    fn note_key(&mut self, reference: &Reference) {
        let has_value =
            |class: &Class| class.slots.last().is_some_and(|it| it.role == Role::ThreadLocalValue);
        if (self.current | reference.tag.get()) & GROUPED == 0
            && self.class(reference.referrer_class_tag).is_some_and(|(_, class)| has_value(class))
        {
            let key = self.node(reference.tag);
            self.graph.keys.insert(self.current as NodeId, key);
        }
    }

    fn join_group(&mut self, reference: &Reference, route: Route, role: Role) -> Next {
        if self.fruitless > self.quota {
            self.has_skipped = true;
            return Next::Skip;
        } else if !self.admits(reference.length) {
            return Next::Skip;
        }
        let group = self.groups.get(&route).copied().unwrap_or_else(|| self.add_group(route, role));
        let binding = &mut self.bindings[route.2 as usize];
        if binding.is_some_and(|(bound, _)| bound != group) {
            reference.tag.set(group.into());
            self.tags += 1;
            return self.push(reference.tag, GROUPED);
        }
        if binding.is_none() {
            self.bound.push(route.2);
        }
        *binding = Some((group, self.bound.len()));
        Next::Visit
    }

    /// A run of nodes is one group, and so is the third round of a longer cycle with the second.
    fn add_group(&mut self, route @ (from, field, class): Route, role: Role) -> NodeId {
        let parent = |&(node, _): &(NodeId, Route)| self.routes.get(&node).map(|it| it.0);
        let with_route = |node| self.routes.get(&node).map(|&route| (node, route));
        let ancestors = std::iter::successors(with_route(from), |it| with_route(parent(it)?));
        let mut alike = ancestors.take(LONGEST_CYCLE).filter(|(_, it)| (it.1, it.2) == (field, class));
        let is_run = role == Role::Internal && self.routes.get(&from).is_some_and(|it| it.2 == class);
        let nearest =
            alike.next().map(|(node, _)| node).filter(|&node| node == from || alike.next().is_some());
        let group = is_run.then_some(from).or(nearest).unwrap_or_else(|| {
            let to = self.graph.add_node();
            self.graph.edges.push(Edge { from, to, field, is_soft: false });
            self.routes.insert(to, route);
            to
        });
        self.groups.insert(route, group);
        group
    }
}
