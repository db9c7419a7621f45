//! Takes hold of a sampled object, on the thread that allocated it, in a way that does not keep it alive.

use jprof_walk::LargeObjects;

use super::humongous::Humongous;
use super::marker::Target;
use super::retention::{Charge, Retention};
use crate::jvm::heap_walk;
use crate::jvm::{Jni, Jvm, Object, ThreadObject, Weak, flags, layout};

/// The way to an object.
pub enum Handle {
    /// The usual one.
    Weak(Weak),
    /// For an array that even a weak reference would keep.
    Humongous(Humongous),
}

impl Handle {
    /// Whether a collection has freed the object. Only a full one `may_have_moved` a humongous array.
    pub(super) fn is_freed(&mut self, jni: Jni, may_have_moved: impl FnOnce() -> bool) -> bool {
        match self {
            Handle::Weak(weak) => weak.is_cleared(jni),
            Handle::Humongous(array) => array.is_freed(jni, may_have_moved),
        }
    }

    /// The same as `target`, for the walk of `--roots`.
    pub(super) fn target_of_walk(&self) -> heap_walk::Target<'_> {
        match self {
            Handle::Weak(weak) => heap_walk::Target::Weak(weak),
            Handle::Humongous(array) => heap_walk::Target::At(array.address()),
        }
    }

    pub(super) fn target(&self) -> Target {
        match self {
            Handle::Weak(weak) => Target::In(weak.slot()),
            Handle::Humongous(array) => Target::At(array.address()),
        }
    }
}

/// What comes with a sample to the control thread.
pub struct Watched {
    pub(super) handle: Handle,
    pub(super) sentinel: Weak,
    pub(super) charge: Charge,
    /// What the object stands for among those that are followed.
    pub(super) weight: u64,
}

/// What this JVM's collector allows.
pub struct Watcher {
    jvm: &'static Jvm,
    large: Option<LargeObjects>,
    /// Only under generational ZGC.
    pub(super) retention: Option<Retention>,
}

impl Watcher {
    /// Looks at the collector.
    pub fn of(jvm: &'static Jvm) -> Watcher {
        let tables = layout::tables(jvm).ok();
        let retains = tables.as_ref().is_some_and(|tables| tables.is_generational_zgc());
        Watcher {
            jvm,
            large: tables.as_ref().and_then(LargeObjects::read),
            retention: flags::size(jvm, "MaxHeapSize").filter(|_| retains).map(Retention::new),
        }
    }

    /// Takes hold of an object that the calling thread has just allocated, if it is to be followed. The hold is missing
    /// if the JVM has no memory left.
    pub fn watch(
        &'static self,
        jni: Jni,
        (thread, object): (&ThreadObject, &Object),
        size: u64,
        weight: u64,
    ) -> Option<Option<Watched>> {
        let array = self.large.as_ref().and_then(|table| Humongous::of(table, jni, object, size));
        let (weight, charge) = match self.retention.as_ref().filter(|_| array.is_none()) {
            Some(retention) => retention.pass(Retention::site_of(self.jvm, thread, size), size, weight)?,
            None => (weight, Charge::default()),
        };
        let handle = array.map(Handle::Humongous).or_else(|| Weak::new(jni, object).map(Handle::Weak));
        let watched = |handle| Some(Watched { handle, sentinel: Weak::to_garbage(jni)?, charge, weight });
        Some(handle.and_then(watched))
    }
}
