//! Finds the paths from the heap's roots to some objects, within limits of pause and memory.

mod classes;
mod direct;
mod fields;
mod follow;
mod frontier;
mod graph;
mod limits;
mod objects;
mod paths;
mod subject;
mod tagged;

use std::rc::Rc;

use jprof_profile::model::RootPath;
use jprof_profile::options::MAX_WALK_BUDGET;
use jprof_sampler::clock;
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use self::classes::Classes;
use self::follow::Tags;
use self::limits::Outcome;
pub use self::limits::{Limits, Shortfall};
use self::objects::Objects;
use self::subject::{MOST_LOCALS, Subject, Wanted};
use super::statistics::{Heap, Statistics};
use super::{Jni, Jvm, Weak};

/// The first pass of the walk by tags leaves a collection after this many objects, and each later one after more.
const FIRST_QUOTA: u32 = 100_000;
const QUOTA_GROWTH: u32 = 8;
/// From this release on, JVMTI marks objects in a bitmap (JDK-8283710). Before, it marks their headers, and restores them
/// by going through the whole heap, however early the walk has ended.
const MARKS_IN_BITMAP: u32 = 19;
/// What that takes for each byte of a heap of small objects.
const CLEANUP_NANOS_PER_BYTE: f64 = 1.0;
/// That bitmap, and the one with which ZGC goes through the heap, take a byte for this many of the heap.
const BYTES_PER_MARK_BYTE: u64 = 64;

/// An object to find.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// The one that a reference leads to.
    Weak(&'a Weak),
    /// An array that is too large to be moved.
    At(Address),
}

/// What a walk says of an object.
#[derive(Clone)]
pub enum Finding {
    /// It is reachable, by this path.
    Held(Rc<RootPath>),
    /// Nothing but weak references leads to it.
    Unreachable,
    /// The walk has ended without it.
    Unknown,
}

/// What a walk has found.
#[derive(Default)]
pub struct Walk {
    /// For each object that was asked about.
    pub findings: Vec<Finding>,
    /// The nanoseconds of each pause.
    pub pauses: Vec<u64>,
    /// Why some objects are unknown.
    pub shortfall: Option<Shortfall>,
}

/// Pauses the JVM to find what holds these objects. An error is a clause that says why there was no walk.
///
/// Those after the `expected` ones are probably garbage. The walk does not go on for long for their sake, and may then call
/// them unreachable.
pub fn find_paths(
    jvm: &Jvm,
    jni: Jni,
    objects: &[Target],
    expected: usize,
    limits: Limits,
) -> Result<Walk, String> {
    let layout = Objects::discover(jvm, jni);
    let walk = jvm.jvmti.with_loaded_classes(jni, |loaded| {
        let tags = Tags::new(jvm)?;
        let classes = Classes::read(jvm.jvmti, jni, &tags, loaded, limits.memory / 2).ok_or(
            "the classes' fields alone would take too much memory; raise --memlimit, or the process's limit",
        )?;
        let limits = Limits { memory: limits.memory - classes.bytes, ..limits };
        let walk = jvm.jvmti.with_current_thread(jni, |thread| {
            // JDK 11's `-Xcheck:jni` ignores a number that is below the one that it was told for the classes.
            jni.expect_references((objects.len() + 2 * loaded.len()).min(MOST_LOCALS) as i32);
            let alive = objects.iter().enumerate().filter_map(|(at, object)| match *object {
                Target::Weak(weak) => Some((at, Wanted::Object(weak.to_local(jni)?))),
                Target::At(address) => Some((at, Wanted::At(address))),
            });
            let (positions, targets): (Vec<usize>, Vec<_>) = alive.unzip();
            let expected = positions.partition_point(|&at| at < expected);
            let subject =
                Subject { jvm, jni, loaded, classes: &classes, thread, targets: &targets, expected };
            let mut walk = search(&subject, tags, layout, limits)?;
            let found = std::mem::replace(&mut walk.findings, vec![Finding::Unreachable; objects.len()]);
            positions.into_iter().zip(found).for_each(|(at, finding)| walk.findings[at] = finding);
            Ok(walk)
        });
        walk.unwrap_or_else(|| Err("the JVM did not give jprof's own thread".to_owned()))
    });
    walk.unwrap_or_else(|| Err("the JVM did not list its classes".into()))
}

fn search(subject: &Subject, tags: Tags, layout: Option<Objects>, limits: Limits) -> Result<Walk, String> {
    let mut walk = Walk { findings: vec![Finding::Unknown; subject.targets.len()], ..Walk::default() };
    if subject.targets.is_empty() {
        return Ok(walk);
    }
    if let Some(objects) = layout {
        let began = clock::now();
        let outcome = direct::walk(subject, &tags, objects, limits)?;
        walk.pauses.push(clock::now() - began);
        if let Some(outcome) = outcome {
            walk.add(subject, outcome);
            return Ok(walk);
        }
    }
    drop(tags);
    let (mut cleanup, mut quota, mut last) = (expected_cleanup(subject.jvm, limits)?, FIRST_QUOTA, 0);
    loop {
        let left = limits.pause.saturating_sub(walk.pauses.iter().sum::<u64>() + cleanup);
        // A pass goes over the ground of the one before, so with no more time it would find nothing new.
        if left <= last {
            walk.shortfall = Some(Shortfall::Time);
            return Ok(walk);
        }
        let pass = tagged::walk(subject, Limits { pause: left, ..limits }, quota)?;
        walk.pauses.push(pass.pause);
        walk.add(subject, pass.outcome);
        if !pass.has_skipped || walk.shortfall.is_none() || quota == u32::MAX {
            return Ok(walk);
        }
        (cleanup, quota) = (pass.cleanup / 4 * 5, quota.saturating_mul(QUOTA_GROWTH));
        last = pass.pause - pass.cleanup;
    }
}

impl Walk {
    fn add(&mut self, subject: &Subject, Outcome { paths, found, shortfall }: Outcome) {
        let mut names = FxHashMap::default();
        for (finding, path) in self.findings.iter_mut().zip(found) {
            match (path, &finding) {
                (Some(path), _) if shortfall.is_none() || !matches!(finding, Finding::Held(_)) => {
                    let name = names.entry(path).or_insert_with(|| Rc::new(subject.name(&paths, path)));
                    *finding = Finding::Held(Rc::clone(name));
                }
                (None, _) if shortfall.is_none() => *finding = Finding::Unreachable,
                _ => {}
            }
        }
        self.shortfall = shortfall
            .filter(|_| self.findings[..subject.expected].iter().any(|it| matches!(it, Finding::Unknown)));
    }
}

/// The nanoseconds that JVMTI's own walk may take after its last reference, or why it must not be begun.
fn expected_cleanup(jvm: &Jvm, limits: Limits) -> Result<u64, String> {
    let heap = Statistics::of(jvm).ok().and_then(|statistics| statistics.heap.as_ref());
    let used = heap.and_then(Heap::used).or_else(|| super::flags::size(jvm, "MaxHeapSize")).unwrap_or(0);
    let cleanup =
        if jvm.release() < MARKS_IN_BITMAP { (used as f64 * CLEANUP_NANOS_PER_BYTE) as u64 } else { 0 };
    if used / BYTES_PER_MARK_BYTE > limits.spare {
        Err("the JVM's marks could take more memory than its process has left; raise the limit".into())
    } else if cleanup > limits.pause / 4 * 3 {
        let needed = (cleanup * 2).div_ceil(1_000_000_000);
        let option = if needed <= MAX_WALK_BUDGET.as_secs() {
            format!("allow it with --roots={needed}s, or ")
        } else {
            String::new()
        };
        Err(format!(
            "on this JDK and collector any walk goes through the whole heap, which could outlast the budget; \
             {option}use JDK 21 or later"
        ))
    } else {
        Ok(cleanup)
    }
}
