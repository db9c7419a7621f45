//! Draws a random subset of the unmounted virtual threads, at a cost that does not depend on their number.
//!
//! JVMTI cannot list virtual threads, and its events for them slow each one's start. But the JDK keeps
//! them, for thread dumps, in concurrent hash sets: one for each executor and one for all others.
//! Reading random buckets of those sets gives each thread a known chance of being drawn.

use std::ffi::CStr;

use jprof_sampler::random::Random;

use crate::jvm::Jvm;
use crate::jvm::jni::{Field, Global, Jni, Object};

const FIRST_RELEASE: u32 = 21;
const SET: &CStr = c"Ljava/util/Set;";
const NODE: &CStr = c"Ljava/util/concurrent/ConcurrentHashMap$Node;";
/// The executors that are looked into at each tick.
const MOST_CONTAINERS: f64 = 32.0;
/// A table never shrinks, so after a burst most of its buckets are empty.
const MOST_BUCKETS: usize = 4096;

/// Reads the sets that `ConcurrentHashMap.newKeySet` makes.
struct HashSets {
    view: Global,
    tree_bin: Global,
    map: Field,
    table: Field,
    key: Field,
    next: Field,
    first: Field,
    random: Random,
}

impl HashSets {
    fn find(jni: Jni) -> Option<HashSets> {
        let view = jni.class(c"java/util/concurrent/ConcurrentHashMap$KeySetView")?;
        let node = jni.class(c"java/util/concurrent/ConcurrentHashMap$Node")?;
        let tree_bin = jni.class(c"java/util/concurrent/ConcurrentHashMap$TreeBin")?;
        let table = c"[Ljava/util/concurrent/ConcurrentHashMap$Node;";
        Some(HashSets {
            map: jni.field(view, c"map", c"Ljava/util/concurrent/ConcurrentHashMap;")?,
            table: jni.field(jni.class(c"java/util/concurrent/ConcurrentHashMap")?, c"table", table)?,
            key: jni.field(node, c"key", c"Ljava/lang/Object;")?,
            next: jni.field(node, c"next", NODE)?,
            first: jni.field(tree_bin, c"first", c"Ljava/util/concurrent/ConcurrentHashMap$TreeNode;")?,
            view: jni.global(view)?,
            tree_bin: jni.global(tree_bin)?,
            random: Random::seeded(0),
        })
    }

    /// The number of elements; 0 if the set is of another kind.
    fn size(&self, jni: Jni, set: Object) -> f64 {
        jni.is_instance(set, self.view.object())
            .then(|| jni.call_int(set, c"size"))
            .flatten()
            .map_or(0.0, f64::from)
    }

    /// Visits about this fraction of a set that `size` accepts, with the number of elements that each stands for.
    fn draw(&mut self, jni: Jni, set: Object, fraction: f64, visit: &mut dyn FnMut(Object, f64)) {
        jni.frame(|| {
            let table = jni.object(jni.object(set, self.map)?, self.table)?;
            let length = jni.length(table);
            let count = ((length as f64 * fraction).ceil() as usize).clamp(1, MOST_BUCKETS).min(length);
            let start = self.random.below(length as u64) as usize;
            // A thread's hash is its id, so the live ones fill a run of buckets. An odd stride near the
            // golden section spreads the draws over it, and visits no bucket of the 2^n twice.
            let stride = (length * 618 / 1000) | 1;
            for bucket in (0..count).map(|step| (start + step * stride) % length) {
                jni.frame(|| {
                    let mut node = jni.element(table, bucket)?;
                    if jni.is_instance(node, self.tree_bin.object()) {
                        node = jni.object(node, self.first)?;
                    }
                    for node in std::iter::successors(Some(node), |&node| jni.object(node, self.next)) {
                        jni.frame(|| {
                            jni.object(node, self.key).map(|key| visit(key, length as f64 / count as f64))
                        });
                    }
                    Some(())
                });
            }
            Some(())
        });
    }
}

/// For each class seen, the field that it has of those asked for. Classes are taken from instances,
/// because looking one up by name would initialise it, and `VirtualThread` then starts threads.
struct FieldByClass {
    names: &'static [&'static CStr],
    descriptor: &'static CStr,
    seen: Vec<(Global, Option<Field>)>,
}

impl FieldByClass {
    fn of(&mut self, jni: Jni, object: Object) -> Option<Field> {
        jni.frame(|| {
            let class = jni.class_of(object)?;
            if let Some((_, field)) = self.seen.iter().find(|(seen, _)| jni.is_same(class, seen.object())) {
                return *field;
            }
            let field = self.names.iter().find_map(|name| jni.field(class, name, self.descriptor));
            self.seen.push((jni.global(class)?, field));
            field
        })
    }
}

/// The JDK's own lists of virtual threads.
pub struct VirtualThreads {
    sets: HashSets,
    /// The threads that belong to no executor.
    root: Global,
    /// Weak references to the executors.
    registry: Global,
    referent: Field,
    threads_of_container: FieldByClass,
    carrier: FieldByClass,
    /// Whether any look has found a thread in the lists.
    pub were_seen: bool,
}

impl VirtualThreads {
    /// `None` on a JDK without virtual threads. An error is a sentence on what will not be seen.
    pub fn find(jvm: &Jvm, jni: Jni) -> Result<Option<VirtualThreads>, String> {
        if jvm.release() < FIRST_RELEASE {
            return Ok(None);
        }
        if jvm.jvmti.property(c"jdk.trackAllThreads") == "false" {
            return Err("Unmounted virtual threads are missing; remove -Djdk.trackAllThreads=false.".into());
        }
        let found = jni.frame(|| {
            let containers = jni.class(c"jdk/internal/vm/ThreadContainers")?;
            let root = jni.class(c"jdk/internal/vm/ThreadContainers$RootContainer$TrackingRootContainer")?;
            Some(VirtualThreads {
                sets: HashSets::find(jni)?,
                root: jni.global(jni.static_object(root, c"VTHREADS", SET)?)?,
                registry: jni.global(jni.static_object(containers, c"CONTAINER_REGISTRY", SET)?)?,
                referent: jni.field(
                    jni.class(c"java/lang/ref/Reference")?,
                    c"referent",
                    c"Ljava/lang/Object;",
                )?,
                threads_of_container: FieldByClass {
                    names: &[c"threads", c"virtualThreads"],
                    descriptor: SET,
                    seen: Vec::new(),
                },
                carrier: FieldByClass {
                    names: &[c"carrierThread"],
                    descriptor: c"Ljava/lang/Thread;",
                    seen: Vec::new(),
                },
                were_seen: false,
            })
        });
        found.map(Some).ok_or_else(|| {
            "Unmounted virtual threads are missing: this JDK keeps them in an unknown way.".into()
        })
    }

    /// Visits about `wanted` threads, less the mounted ones, each with the number of threads that it stands for.
    pub fn sample_unmounted(&mut self, jni: Jni, wanted: usize, mut visit: impl FnMut(Object, f64)) {
        self.sample(jni, wanted, |thread, stands_for, is_mounted| {
            if !is_mounted {
                visit(thread, stands_for);
            }
        });
    }

    /// Visits about `wanted` threads, each with the number that it stands for and whether it is mounted.
    pub fn sample(&mut self, jni: Jni, wanted: usize, mut visit: impl FnMut(Object, f64, bool)) {
        let VirtualThreads { sets, root, registry, referent, threads_of_container, carrier, were_seen } =
            self;
        let mut containers: Vec<(Global, f64)> =
            jni.global(root.object()).map(|root| (root, 1.0)).into_iter().collect();
        let registered = sets.size(jni, registry.object());
        if registered > 0.0 {
            sets.draw(jni, registry.object(), MOST_CONTAINERS / registered, &mut |reference, stands_for| {
                let container = jni.object(reference, *referent);
                let set = container
                    .and_then(|container| jni.object(container, threads_of_container.of(jni, container)?));
                containers.extend(set.and_then(|set| jni.global(set)).map(|set| (set, stands_for)));
            });
        }
        let sizes: Vec<f64> = containers.iter().map(|(set, _)| sets.size(jni, set.object())).collect();
        let total: f64 = containers.iter().zip(&sizes).map(|((_, stands_for), size)| stands_for * size).sum();
        *were_seen |= total > 0.0;
        for ((set, containers), _) in containers.iter().zip(sizes).filter(|&(_, size)| size > 0.0) {
            sets.draw(jni, set.object(), containers * wanted as f64 / total, &mut |thread, stands_for| {
                if let Some(carrier) = carrier.of(jni, thread) {
                    visit(thread, containers * stands_for, jni.object(thread, carrier).is_some());
                }
            });
        }
    }
}
