//! What runs on the application's threads as they begin and end a wait.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use jprof_sampler::clock::{self, Tid};

use super::waits::{MonitorClass, Wait, Waits};
use crate::engine::Setup;
use crate::engine::pending_sample::{Callers, PendingSample, ThreadInspector};
use crate::engine::sample_queue::{Observation, SampleQueue};
use crate::jvm::events::Callbacks;
use crate::jvm::headers::Headers;
use crate::jvm::jvmti::{Capability, Jvmti};
use crate::jvm::locks::LockClasses;
use crate::jvm::reentries::Reentries;
use crate::jvm::{Global, Jni, Object, ThreadObject, park_hook};
use crate::threads;

/// What callbacks share. It outlives each recording, because a thread may be parked in one for ever.
pub struct Shared {
    /// The environment that has the monitor events.
    pub events: Jvmti,
    /// Takes stacks.
    pub inspector: ThreadInspector,
    /// Finds the lock that a thread is parked for.
    pub locks: LockClasses,
    /// Tells a monitor's class, if this JVM's objects are understood.
    pub headers: Option<Headers>,
    /// Finds the threads that get a monitor back after `Object.wait`, if this JVM is understood.
    pub reentries: Option<Reentries>,
    /// The waits in progress.
    pub waits: Waits,
    /// A wait this long is always a sample, and a shorter one by chance.
    pub threshold: AtomicU64,
    /// The samples.
    pub queue: SampleQueue<()>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

impl Shared {
    /// The one instance.
    pub fn get(setup: &Setup) -> Result<&'static Shared, String> {
        if let Some(shared) = SHARED.get() {
            return Ok(shared);
        }
        let locks = LockClasses::find(setup.jni)
            .ok_or("this JDK's locks are unknown to jprof; use -e wall --state lock")?;
        let events = setup.jvm.new_jvmti()?;
        events.add_capability(Capability::MonitorEvents)?;
        events.set_callbacks::<Shared>()?;
        let (inspector, waits, queue) = (ThreadInspector::new(setup), Waits::new(), SampleQueue::new());
        let headers = Headers::discover(setup.jvm, setup.jni);
        let reentries = Reentries::find(setup.jvm, setup.jni, setup.java_threads);
        Ok(SHARED.get_or_init(|| Shared {
            events,
            inspector,
            locks,
            headers,
            reentries,
            waits,
            threshold: 0.into(),
            queue,
        }))
    }

    /// Notes a wait, or counts it as dropped.
    pub fn add_wait(&self, java_id: u64, wait: Wait) {
        if !self.waits.begin(java_id, wait) {
            self.queue.count_dropped();
        }
    }

    /// Whether another thread's innermost method is `Object.wait`'s.
    pub fn is_in_object_wait(&self, jni: Jni, seen: &PendingSample) -> bool {
        self.is_leaf_in(jni, seen, &["java/lang/Object"])
    }

    /// Whether a virtual thread's innermost method is one by which it leaves its carrier.
    pub fn is_yielding(&self, jni: Jni, seen: &PendingSample) -> bool {
        self.is_leaf_in(jni, seen, &["java/lang/VirtualThread", "jdk/internal/vm/Continuation"])
    }

    fn is_leaf_in(&self, jni: Jni, seen: &PendingSample, classes: &[&str]) -> bool {
        let Callers::ById(frames) = &seen.callers else { return false };
        let top = frames.first().and_then(|&(method, _)| self.inspector.jvm.jvmti.method(jni, method));
        top.is_some_and(|top| classes.contains(&top.function.class.as_str()))
    }

    fn begin(&self, jni: Jni, thread: &ThreadObject, wait: Wait) {
        let is_virtual = self.inspector.java_threads.is_virtual(self.inspector.jvm, jni, thread);
        let virtual_thread = is_virtual.then(|| Global::new(jni, thread)).flatten().map(Arc::new);
        let tid = if is_virtual { Tid(0) } else { threads::current_tid() };
        self.add_wait(self.inspector.java_threads.id_of(jni, thread), Wait { virtual_thread, tid, ..wait });
    }

    /// The thread holds the lock or is next in line, so as little as possible is done for most waits.
    fn end(&self, jni: Jni, thread: &ThreadObject, lock: &Object) {
        let (now, java_id) = (clock::now(), self.inspector.java_threads.id_of(jni, thread));
        let Some(wait) = self.waits.end(java_id) else { return };
        if let Some(weight) = self.waits.sampler(java_id).pass(wait.weight(now), self.threshold.load(Relaxed))
        {
            let (time, size) = (wait.since, now.saturating_sub(wait.since));
            jni.with_class_of(lock, |class| {
                self.queue.push_caller(
                    &self.inspector,
                    jni,
                    Observation { thread, class, time, weight, size },
                    None,
                )
            });
        }
    }
}

impl Callbacks for Shared {
    fn monitor_contended_enter(jni: Jni, thread: &ThreadObject, monitor: &Object) {
        if let Some(shared) = SHARED.get() {
            let wait = Wait::since(clock::now());
            // Only a wait that is reported before its end needs the class's name.
            let class = match shared.headers.as_ref().and_then(|headers| headers.class_of(monitor)) {
                Some(class) => MonitorClass::InHeader(class),
                None => MonitorClass::Named(shared.inspector.class_of(jni, monitor)),
            };
            shared.begin(jni, thread, Wait { monitor: Some(class), ..wait });
        }
    }

    fn monitor_contended_entered(jni: Jni, thread: &ThreadObject, monitor: &Object) {
        if let Some(shared) = SHARED.get() {
            shared.end(jni, thread, monitor);
        }
    }
}

/// Times a park if it is for a lock. Any other is left to the hook.
pub fn around_park(jni: Jni, park: &dyn Fn()) {
    let Some(shared @ Shared { inspector: ThreadInspector { jvm, .. }, locks, .. }) = SHARED.get() else {
        return;
    };
    jvm.jvmti.with_current_thread(jni, |thread| {
        locks.with_blocker(jni, thread, |blocker| {
            if !locks.is_lock(jni, blocker) {
                return park_hook::filter().learn(blocker, || locks.is_never_lock(jvm, jni, blocker));
            }
            shared.begin(jni, thread, Wait::since(clock::now()));
            park();
            shared.end(jni, thread, blocker);
        })
    });
}
