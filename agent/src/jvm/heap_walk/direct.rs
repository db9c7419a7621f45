//! The direct walk: JVMTI pauses the JVM and gives the roots, and jprof reads the objects itself.
//!
//! That is ten times as fast as JVMTI's own walk, needs no tags, and can choose its order. It ends JVMTI's walk among the
//! roots, before any object is marked: up to JDK 18, HotSpot would otherwise go through the whole heap to restore headers.

use jprof_sampler::clock;
use jprof_walk::{Address, Memory};
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classes, Shape};
use super::fields::{FieldId, Role};
use super::follow::{Next, Reference, Source, Tags};
use super::frontier::{Entry, Frontier, Marks, Stage};
use super::limits::{Limits, Outcome, Shortfall};
use super::objects::Objects;
use super::paths::{PathId, Paths, Root, tier};
use super::subject::{Subject, Wanted};
use crate::jvm::Object;

/// The headers of this many objects are loaded together, so that their cache misses overlap.
const BATCH: usize = 32;
/// The elements of an array that are followed in one turn.
const SLICE: u32 = 256;
/// The limits are checked after this many references.
const BETWEEN_CHECKS: u32 = 4096;
/// The heap is committed in multiples of this many bits of address.
const COMMIT_BITS: u32 = 16;
/// The tag of the thread that asks for the walk. Its local references are no roots.
const OWN_THREAD: u64 = u64::MAX;

/// Walks the heap in one pause. `None` if HotSpot's structures turn out not to be as expected.
pub fn walk<'a>(
    subject: &'a Subject,
    tags: &Tags,
    objects: Objects,
    limits: Limits,
) -> Result<Option<Outcome<'a>>, String> {
    let handle = |local: &Object| Address(local.as_raw() as u64);
    let mirrors: Vec<Address> = subject.loaded.iter().map(|class| handle(class)).collect();
    let place = |target: &Wanted| match target {
        Wanted::Object(local) => Place::Handle(handle(local)),
        Wanted::At(address) => Place::Object(*address),
    };
    let targets: Vec<Place> = subject.targets.iter().map(place).collect();
    let own_thread = handle(subject.thread);
    tags.set(subject.thread, OWN_THREAD);
    let mut search = Search::new(subject, objects, limits);
    let (mut is_calibrated, mut ending) = (false, None);
    tags.follow(|reference: &Reference| {
        match (reference.source, reference.address(objects.memory).and_then(|it| objects.current(it))) {
            _ if ending.is_some() => return Next::Abort,
            (Source::Root(_, OWN_THREAD), _) => return Next::Skip,
            (Source::Root(root, _), Some(object)) => {
                is_calibrated |=
                    reference.tag.get() == OWN_THREAD && objects.load_handle(own_thread) == Some(object);
                search.add_root(root, object);
                ending = search.check().err().map(|shortfall| Some(Err(shortfall)));
            }
            // The roots that are still to come hold classes, their constants and the JVM's own few objects.
            (Source::SystemClass, _) if is_calibrated => {
                ending = Some(search.prepare(&mirrors, &targets).map(|()| search.run()));
            }
            _ => ending = Some(None),
        }
        if ending.is_some() { Next::Abort } else { Next::Skip }
    })?;
    let Search { paths, found, .. } = search;
    Ok(ending.flatten().map(|ending| Outcome { paths, found, shortfall: ending.err() }))
}

/// Where a target is.
#[derive(Clone, Copy)]
enum Place {
    Handle(Address),
    Object(Address),
}

struct Search<'a> {
    classes: &'a Classes,
    objects: Objects,
    by_klass: FxHashMap<Address, &'a Class>,
    targets: FxHashMap<Address, u32>,
    found: Vec<Option<PathId>>,
    expected: usize,
    /// The expected targets that have no path yet.
    missing: usize,
    /// Whether the others are still worth going on for.
    is_looking_for_all: bool,
    /// The `ThreadLocal` objects that are in static fields.
    keys: FxHashMap<Address, FieldId>,
    /// The parts of the heap's addresses at which a read has faulted, which takes microseconds.
    uncommitted: FxHashSet<u64>,
    paths: Paths<'a>,
    marks: Marks,
    frontier: Frontier,
    limits: Limits,
    began: u64,
    work: u32,
    is_time_short: bool,
    met_new_class: bool,
}

impl<'a> Search<'a> {
    fn new(subject: &'a Subject, objects: Objects, limits: Limits) -> Search<'a> {
        let (classes, targets) = (subject.classes, subject.targets.len());
        Search {
            classes,
            objects,
            by_klass: FxHashMap::with_capacity_and_hasher(classes.classes.len(), Default::default()),
            targets: FxHashMap::with_capacity_and_hasher(2 * targets, Default::default()),
            found: vec![None; targets],
            expected: subject.expected,
            missing: subject.expected,
            is_looking_for_all: targets > subject.expected,
            keys: FxHashMap::default(),
            uncommitted: FxHashSet::default(),
            paths: Paths::new(&classes.fields, limits.memory / 3),
            marks: Marks::new(objects.heap, objects.least_size()),
            frontier: Frontier::new(limits.memory / 8),
            limits,
            began: clock::now(),
            work: 0,
            is_time_short: false,
            met_new_class: false,
        }
    }

    fn add_root(&mut self, root: Root, object: Address) {
        // Threads and classes are claimed at once, so that no path leads through them.
        let stage = match root {
            Root::Thread | Root::Class if self.marks.claim(object) => Stage::Claimed,
            _ => Stage::Unclaimed,
        };
        self.work += 1;
        self.frontier.push(root.tier(), 0, Entry { object, path: self.paths.root(root), stage });
    }

    /// Finds the classes with their static fields, and the targets.
    fn prepare(&mut self, mirrors: &[Address], targets: &[Place]) -> Option<()> {
        let (objects, classes) = (self.objects, self.classes);
        for (&handle, class) in mirrors.iter().zip(&classes.classes) {
            let mirror = objects.load_handle(handle)?;
            let klass = objects.klass_in(mirror)?;
            self.by_klass.insert(klass, class);
            self.add_root(Root::Class, mirror);
            for slot in &class.statics {
                let id = Address(classes.fields[slot.field.0 as usize].id);
                objects.memory.address(id).filter(|&holder| holder == klass)?;
                let Some(value) = objects.load(mirror.plus(slot.offset.into())) else { continue };
                if slot.role == Role::ThreadLocalKey {
                    self.keys.insert(value, slot.field);
                }
                self.add_root(Root::Static(slot.field), value);
            }
            if let Some(constants) =
                (class.shape == Shape::Instance).then(|| objects.constants(klass)).flatten()
            {
                self.add_root(Root::Class, constants);
            }
        }
        for (position, &place) in (0..).zip(targets) {
            let object = match place {
                Place::Handle(handle) => objects.load_handle(handle)?,
                Place::Object(object) => object,
            };
            self.targets.insert(object, position);
        }
        Some(())
    }

    #[inline(always)]
    fn check(&mut self) -> Result<(), Shortfall> {
        if self.work < BETWEEN_CHECKS { Ok(()) } else { self.check_limits() }
    }

    fn check_limits(&mut self) -> Result<(), Shortfall> {
        let elapsed = clock::now() - self.began;
        (self.work, self.is_time_short) = (0, elapsed > self.limits.pause / 2);
        self.is_looking_for_all &= elapsed < self.limits.pause / 4;
        if elapsed > self.limits.working_time() {
            Err(Shortfall::Time)
        } else if self.marks.bytes() + self.frontier.bytes() + self.paths.bytes() > self.limits.memory {
            Err(Shortfall::Memory)
        } else {
            Ok(())
        }
    }

    fn run(&mut self) -> Result<(), Shortfall> {
        let (mut batch, mut klasses) = (Vec::with_capacity(BATCH), [None; BATCH]);
        while (self.missing > 0 || self.is_looking_for_all)
            && let Some(tier) = self.frontier.take(self.is_time_short, BATCH, &mut batch)
        {
            for (klass, entry) in klasses.iter_mut().zip(&batch) {
                *klass = self.objects.klass_of(entry.object);
            }
            for (&entry, &klass) in batch.iter().zip(&klasses) {
                self.visit(tier, entry, klass);
                self.check()?;
            }
            batch.clear();
        }
        if self.met_new_class && self.missing > 0 { Err(Shortfall::NewClass) } else { Ok(()) }
    }

    fn visit(&mut self, tier: usize, entry: Entry, klass: Option<Address>) {
        let Entry { object, path, stage } = entry;
        self.work += 1;
        if stage == Stage::Unclaimed && !self.marks.claim(object) {
            return;
        }
        if let Some(&target) = self.targets.get(&object) {
            let is_new = self.found[target as usize].replace(path).is_none();
            self.missing -= usize::from(is_new && (target as usize) < self.expected);
        }
        let class = klass.and_then(|klass| self.by_klass.get(&klass).copied());
        match (class.map_or(Shape::Unknown, |class| class.shape), stage) {
            (Shape::Leaf, _) => {}
            (Shape::Array, Stage::Rest(left)) => self.follow_elements(tier, entry, left),
            (Shape::Array, _) => self.follow_elements(tier, entry, self.objects.length(object)),
            (Shape::StackChunk { top, size }, Stage::Rest(_)) => _ = self.scan_frames(entry, top, size),
            // What only looked like a reference in a frame may lead to anything.
            (Shape::Unknown, _) => self.met_new_class |= tier != tier::VIRTUAL_THREAD,
            (shape, _) => {
                class.inspect(|class| self.follow_fields(tier, entry, class));
                if shape != Shape::Instance {
                    let path = self.paths.root(Root::VirtualThread);
                    self.frontier.push(
                        tier::VIRTUAL_THREAD,
                        0,
                        Entry { object, path, stage: Stage::Rest(0) },
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn reach(&mut self, tier: usize, object: Address, path: PathId) {
        self.frontier.push(tier, self.paths.count(path), Entry { object, path, stage: Stage::Claimed });
    }

    #[inline(always)]
    fn follow_fields(&mut self, tier: usize, Entry { object, path, .. }: Entry, class: &Class) {
        let mut key = None;
        self.work += class.slots.len() as u32;
        for slot in &class.slots {
            let Some(value) = self.objects.load(object.plus(slot.offset.into())) else { continue };
            match slot.role {
                Role::Weak => key = Some(value),
                Role::Soft => {
                    let path = self.paths.through(path, slot.field);
                    self.frontier.push(tier::SOFT, 0, Entry { object: value, path, stage: Stage::Unclaimed });
                }
                role if self.marks.claim(value) => {
                    let key =
                        key.filter(|_| role == Role::ThreadLocalValue).and_then(|key| self.keys.get(&key));
                    let path = key.map_or(path, |&key| self.paths.keyed(path, key));
                    let path = self.paths.through(path, slot.field);
                    self.reach(tier, value, path);
                }
                _ => {}
            }
        }
    }

    /// Begins at the end, where a list has its newest elements.
    fn follow_elements(&mut self, tier: usize, entry: Entry, left: u32) {
        let Some(first) = self.objects.contents(entry.object) else { return };
        let (rest, size) = (left.saturating_sub(SLICE), self.objects.reference_size());
        if !self.objects.heap.contains(first.element(left.saturating_sub(1).into(), size)) {
            return;
        }
        self.work += left - rest;
        for index in (rest..left).rev() {
            match self.objects.load(first.element(index.into(), size)) {
                Some(value) if self.marks.claim(value) => self.reach(tier, value, entry.path),
                _ => {}
            }
        }
        if rest > 0 {
            self.frontier.push(
                tier,
                self.paths.count(entry.path),
                Entry { stage: Stage::Rest(rest), ..entry },
            );
        }
    }

    /// Takes whatever points to an object's header for a reference, since only HotSpot can tell which slots hold one.
    fn scan_frames(&mut self, Entry { object, path, .. }: Entry, top: u32, size: u32) -> Option<()> {
        let objects = self.objects;
        let [top, size] = [top, size].map(|field| objects.memory.u32(object.plus(field.into())));
        // The top frame's saved frame pointer lies just below it, and compiled code may keep a reference there.
        let (frames, words) =
            (objects.contents(object)?, i64::from(top?.saturating_sub(2))..i64::from(size?));
        objects.heap.contains(frames.words(words.end - 1)).then_some(())?;
        for at in words.flat_map(|word| [0, 4].map(|half| frames.words(word).plus(half))) {
            self.work += 1;
            if self.check().is_err() {
                // So the caller's check comes at once, and fails too.
                self.work = BETWEEN_CHECKS;
                return None;
            }
            for candidate in objects.candidates(at).into_iter().flatten() {
                if self.uncommitted.contains(&(candidate.0 >> COMMIT_BITS)) {
                    continue;
                } else if objects.memory.u64(candidate).is_none() {
                    self.uncommitted.insert(candidate.0 >> COMMIT_BITS);
                } else if let Some(value) = objects.current(candidate)
                    && objects.klass_of(value).is_some_and(|klass| self.by_klass.contains_key(&klass))
                    && self.marks.claim(value)
                {
                    self.reach(tier::VIRTUAL_THREAD, value, path);
                }
            }
        }
        Some(())
    }
}
