//! Draws a random subset of the virtual threads, at a cost that does not depend on their number.
//!
//! JVMTI cannot list virtual threads, and its events for them slow each one's start. But the JDK keeps
//! them, for thread dumps, in concurrent hash sets: one for each executor, one for each `StructuredTaskScope`, and one for
//! all others. Reading random buckets of those sets gives each thread a known chance of being drawn. A scope is found
//! through its owner, so the draw goes down the tree of scopes a level at a time.

use std::ffi::CStr;

use jni::Env;
use jni::ids::{JFieldID, JMethodID};
use jni::objects::{JClass, JObject, JObjectArray, JThread};
use jni::refs::Reference;
use jni::signature::{JavaType, Primitive};
use jprof_sampler::random::Random;

use super::env::Jni;
use super::java_thread::FIRST_WITH_VIRTUAL_THREADS;
use super::jvmti::Jvmti;
use super::references::Global;
use super::task_scopes::TaskScopes;
use super::{Jvm, lookup};

const SET: &CStr = c"Ljava/util/Set;";
const NODE: &CStr = c"Ljava/util/concurrent/ConcurrentHashMap$Node;";
/// The executors that are looked into at each tick.
const MAX_CONTAINERS: f64 = 32.0;
/// A table never shrinks, so after a burst most of its buckets are empty.
const MAX_BUCKETS: usize = 4096;
/// How deep subtasks are followed that fork subtasks of their own.
const MAX_LEVELS: usize = 256;
/// The resolution of a chance.
const CHANCES: u64 = 1 << 32;

/// The value of a reference field, unless it is null.
///
/// # Safety
/// The object's class has this field, and it holds a reference.
unsafe fn read<'local>(env: &mut Env<'local>, object: &JObject, field: JFieldID) -> Option<JObject<'local>> {
    // SAFETY: the caller's promise.
    let value = unsafe { env.get_field_unchecked(object, field, JavaType::Object) };
    value.ok()?.l().ok().filter(|value| !value.is_null())
}

/// Reads the sets that `ConcurrentHashMap.newKeySet` makes.
struct HashSets {
    view: Global<JClass<'static>>,
    tree_bin: Global<JClass<'static>>,
    size: JMethodID,
    map: JFieldID,
    table: JFieldID,
    key: JFieldID,
    next: JFieldID,
    first: JFieldID,
    random: Random,
}

impl HashSets {
    fn find(env: &mut Env) -> Option<HashSets> {
        let map = lookup::class(env, c"java/util/concurrent/ConcurrentHashMap")?;
        let view = lookup::class(env, c"java/util/concurrent/ConcurrentHashMap$KeySetView")?;
        let node = lookup::class(env, c"java/util/concurrent/ConcurrentHashMap$Node")?;
        let tree_bin = lookup::class(env, c"java/util/concurrent/ConcurrentHashMap$TreeBin")?;
        let tree_node = c"Ljava/util/concurrent/ConcurrentHashMap$TreeNode;";
        Some(HashSets {
            size: lookup::method(env, &view, c"size", c"()I")?,
            map: lookup::field(env, &view, c"map", c"Ljava/util/concurrent/ConcurrentHashMap;")?,
            table: lookup::field(env, &map, c"table", c"[Ljava/util/concurrent/ConcurrentHashMap$Node;")?,
            key: lookup::field(env, &node, c"key", c"Ljava/lang/Object;")?,
            next: lookup::field(env, &node, c"next", NODE)?,
            first: lookup::field(env, &tree_bin, c"first", tree_node)?,
            view: Global::new(Jni::of(env), &view)?,
            tree_bin: Global::new(Jni::of(env), &tree_bin)?,
            random: Random::seeded(0),
        })
    }

    /// The number of elements; 0 if the set is of another kind.
    fn size(&self, jni: Jni, set: &JObject) -> f64 {
        let size = |env: &mut Env| {
            // SAFETY: the set is of the class that has the method, which takes nothing and returns `int`.
            unsafe { env.call_method_unchecked(set, self.size, JavaType::Primitive(Primitive::Int), &[]) }
                .ok()?
                .i()
                .ok()
        };
        jni.is_instance(set, &self.view).then(|| jni.frame(size)).flatten().map_or(0.0, f64::from)
    }

    /// Visits about this fraction of a set, with the number of elements that each stands for.
    fn draw(&mut self, jni: Jni, set: &JObject, fraction: f64, visit: &mut dyn FnMut(&JObject, f64)) {
        if !jni.is_instance(set, &self.view) {
            return;
        }
        jni.frame(|env| {
            // SAFETY: the set is a view, so each field is read from its own class, and the table is an array of nodes.
            let table = unsafe {
                let map = read(env, set, self.map)?;
                let table = read(env, &map, self.table)?;
                JObjectArray::<JObject>::from_raw(env, table.into_raw())
            };
            let length = table.len(env).ok()?;
            let count = ((length as f64 * fraction).ceil() as usize).clamp(1, MAX_BUCKETS).min(length);
            let start = self.random.below(length as u64) as usize;
            // A thread's hash is its id, so the live ones fill a run of buckets. An odd stride near the
            // golden section spreads the draws over it, and visits no bucket of the 2^n twice.
            let stride = (length * 618 / 1000) | 1;
            for bucket in (0..count).map(|step| (start + step * stride) % length) {
                let visit = &mut |key: &JObject| visit(key, length as f64 / count as f64);
                // SAFETY: the index is within the table, which holds nodes.
                unsafe {
                    jni.with_element(&table, bucket, |head| jni.frame(|env| self.each_key(env, head, visit)))
                };
            }
            Some(())
        });
    }

    /// Visits the keys of a bucket.
    ///
    /// # Safety
    /// `head` is a node.
    unsafe fn each_key(&self, env: &mut Env, head: &JObject, visit: &mut dyn FnMut(&JObject)) -> Option<()> {
        let jni = Jni::of(env);
        // SAFETY: `first` is read from a tree bin, and the other fields from nodes, to which `first` and `next` lead.
        unsafe {
            let link = if jni.is_instance(head, &self.tree_bin) {
                self.first
            } else {
                jni.with_field(head, self.key, &mut *visit);
                self.next
            };
            let mut node = read(env, head, link)?;
            loop {
                jni.with_field(&node, self.key, &mut *visit);
                node = read(env, &node, self.next)?;
            }
        }
    }
}

/// For each class seen, the reference field that it has of those asked for. Classes are taken from instances,
/// because looking one up by name would initialise it, and `VirtualThread` then starts threads.
struct FieldByClass {
    names: &'static [&'static CStr],
    descriptor: &'static CStr,
    seen: Vec<(Global<JClass<'static>>, Option<JFieldID>)>,
}

impl FieldByClass {
    fn new(names: &'static [&'static CStr], descriptor: &'static CStr) -> FieldByClass {
        FieldByClass { names, descriptor, seen: Vec::new() }
    }

    /// Lends an object's value of the field to `work`. `None` if it has no such field, and `Some(None)` if that is null.
    fn with_value<T>(
        &mut self,
        jni: Jni,
        object: &JObject,
        work: impl FnOnce(&JObject) -> T,
    ) -> Option<Option<T>> {
        let field = jni.with_class_of(object, |class| self.field_of(jni, class))??;
        // SAFETY: the field has been found in the object's own class, by the descriptor of a reference.
        Some(unsafe { jni.with_field(object, field, work) })
    }

    fn field_of(&mut self, jni: Jni, class: &JClass) -> Option<JFieldID> {
        if let Some((_, field)) = self.seen.iter().find(|(seen, _)| jni.is_same(class, seen)) {
            return *field;
        }
        let field = jni
            .frame(|env| self.names.iter().find_map(|name| lookup::field(env, class, name, self.descriptor)));
        self.seen.push((Global::new(jni, class)?, field));
        field
    }
}

/// The JDK's own lists of virtual threads. Only the agent's own threads may read them.
pub struct VirtualThreads {
    sets: HashSets,
    /// The threads that belong to no executor.
    root: Global<JObject<'static>>,
    /// Weak references to the executors.
    registry: Global<JObject<'static>>,
    referent: FieldByClass,
    threads_of_container: FieldByClass,
    carrier: FieldByClass,
    scopes: TaskScopes,
    /// How many subtasks virtual threads had, by the last draw.
    nested: f64,
    random: Random,
    /// `VirtualThread`, until it has been initialised. Before that, there is no need to read the lists.
    unused_class: Option<(Jvmti, Global<JClass<'static>>)>,
    /// Whether any draw has found a thread in the lists.
    pub were_seen: bool,
}

impl VirtualThreads {
    /// `None` on a JDK without virtual threads. An error is a sentence on what will not be seen.
    pub fn find(jvm: &Jvm, jni: Jni) -> Result<Option<VirtualThreads>, String> {
        if jvm.release() < FIRST_WITH_VIRTUAL_THREADS {
            return Ok(None);
        }
        if jvm.jvmti.property(c"jdk.trackAllThreads") == "false" {
            return Err("Unmounted virtual threads are missing; remove -Djdk.trackAllThreads=false.".into());
        }
        let found = jni.frame(|env| {
            let containers = lookup::class(env, c"jdk/internal/vm/ThreadContainers")?;
            let root =
                lookup::class(env, c"jdk/internal/vm/ThreadContainers$RootContainer$TrackingRootContainer")?;
            Some(VirtualThreads {
                sets: HashSets::find(env)?,
                root: Global::new(jni, &lookup::static_object(env, &root, c"VTHREADS", SET)?)?,
                registry: Global::new(
                    jni,
                    &lookup::static_object(env, &containers, c"CONTAINER_REGISTRY", SET)?,
                )?,
                referent: FieldByClass::new(&[c"referent"], c"Ljava/lang/Object;"),
                threads_of_container: FieldByClass::new(&[c"threads", c"virtualThreads"], SET),
                carrier: FieldByClass::new(&[c"carrierThread"], c"Ljava/lang/Thread;"),
                unused_class: lookup::uninitialised_class(env, c"java.lang.VirtualThread")
                    .and_then(|class| Some((jvm.jvmti, Global::new(jni, &class)?))),
                scopes: TaskScopes::new(jvm.jvmti, jni),
                nested: 0.0,
                random: Random::seeded(1),
                were_seen: false,
            })
        });
        found.map(Some).ok_or_else(|| {
            "Unmounted virtual threads are missing: this JDK keeps them in an unknown way.".into()
        })
    }

    /// Visits about `wanted` threads, less the mounted ones, each with the number of threads that it stands for.
    pub fn sample_unmounted(&mut self, jni: Jni, wanted: usize, mut visit: impl FnMut(&JThread, f64)) {
        self.sample(jni, wanted, |thread, stands_for, is_mounted| {
            if !is_mounted {
                visit(thread, stands_for);
            }
        });
    }

    /// Visits about `wanted` threads, each with the number that it stands for and whether it is mounted.
    pub fn sample(&mut self, jni: Jni, wanted: usize, mut visit: impl FnMut(&JThread, f64, bool)) {
        self.unused_class.take_if(|(jvmti, class)| jvmti.is_initialised(class));
        if self.unused_class.is_some() {
            return;
        }
        let (mut level, wanted) = (self.outermost_sets(jni), wanted as f64);
        let VirtualThreads { sets, scopes, carrier, nested, random, were_seen, .. } = self;
        let outermost = threads_in(&level);
        *were_seen |= outermost > 0.0;
        // An owner leads to many threads, so it is drawn more often than it may be visited.
        let least = if *nested > 0.0 { (outermost + *nested) / wanted } else { 0.0 };
        let mut total = 0.0;
        for _ in 0..MAX_LEVELS {
            total += threads_in(&level);
            for ThreadSet { set, stands_for: owners, .. } in std::mem::take(&mut level) {
                sets.draw(jni, &set, owners * wanted / total, &mut |thread, stands_for| {
                    let Some(carrier) = carrier.with_value(jni, thread, |_| ()) else { return };
                    // SAFETY: these sets hold threads, and the reference outlives this second name for it.
                    let (thread, stands_for) =
                        (unsafe { JThread::kind_from_raw(thread.as_raw()) }, owners * stands_for);
                    scopes.each_of(jni, &thread, |set, size| {
                        level.extend(ThreadSet::new(jni, set, size, stands_for))
                    });
                    if random.below(CHANCES) as f64 * least < stands_for * CHANCES as f64 {
                        visit(&thread, stands_for.max(least), carrier.is_some());
                    }
                });
            }
        }
        *nested = total - outermost;
    }

    /// The threads of no executor, those of some executors, and the subtasks of platform threads.
    fn outermost_sets(&mut self, jni: Jni) -> Vec<ThreadSet> {
        let VirtualThreads { sets, root, registry, referent, threads_of_container, scopes, random, .. } =
            self;
        let mut found = Vec::from_iter(ThreadSet::new(jni, root, 0.0, 1.0));
        let registered = sets.size(jni, registry);
        if registered > 0.0 {
            sets.draw(jni, registry, MAX_CONTAINERS / registered, &mut |reference, stands_for| {
                referent.with_value(jni, reference, |container| {
                    threads_of_container.with_value(jni, container, |set| {
                        found.extend(ThreadSet::new(jni, set, 0.0, stands_for))
                    })
                });
            });
        }
        found.iter_mut().for_each(|found| found.size = sets.size(jni, &found.set));
        found.retain(|found| found.size > 0.0);
        let mut owned = Vec::new();
        scopes.each_of_platform_threads(jni, |set, size| owned.extend(ThreadSet::new(jni, set, size, 1.0)));
        // Each set that is kept costs at least a bucket.
        let step = owned.len().div_ceil(MAX_CONTAINERS as usize).max(1);
        let drawn = owned.into_iter().skip(random.below(step as u64) as usize).step_by(step);
        found.extend(drawn.map(|set| ThreadSet { stands_for: step as f64, ..set }));
        found
    }
}

/// A set of threads, with the number of sets that it stands for.
struct ThreadSet {
    set: Global<JObject<'static>>,
    size: f64,
    stands_for: f64,
}

impl ThreadSet {
    fn new(jni: Jni, set: &JObject, size: f64, stands_for: f64) -> Option<ThreadSet> {
        Some(ThreadSet { set: Global::new(jni, set)?, size, stands_for })
    }
}

fn threads_in(sets: &[ThreadSet]) -> f64 {
    sets.iter().map(|set| set.size * set.stands_for).sum()
}
