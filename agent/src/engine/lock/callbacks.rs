//! What runs on the application's threads as they begin and end a wait.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use jprof_sampler::clock::{self, Tid};
use jvmti_bindings::sys::jni::{JNIEnv, jobject};
use jvmti_bindings::sys::jvmti::jvmtiEnv;

use super::kinds::LockKinds;
use super::waits::{Wait, Waits};
use crate::engine::Setup;
use crate::engine::inbox::Inbox;
use crate::engine::pending_sample::{Observer, PendingSample};
use crate::failure::callback;
use crate::jvm::jni::{Jni, Object};
use crate::jvm::jvmti::Jvmti;

/// What callbacks share. It outlives each recording, because a thread may be parked in one for ever.
pub struct Shared {
    /// The environment that has the monitor events.
    pub events: Jvmti,
    /// Takes stacks.
    pub observer: Observer,
    /// Knows locks.
    pub kinds: LockKinds,
    /// The waits in progress.
    pub waits: Waits,
    /// A wait this long is always a sample, and a shorter one by chance.
    pub threshold: AtomicU64,
    /// The samples.
    pub inbox: Inbox<()>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

impl Shared {
    /// The one instance.
    pub fn get(setup: &Setup) -> Result<&'static Shared, String> {
        if let Some(shared) = SHARED.get() {
            return Ok(shared);
        }
        let kinds = LockKinds::find(setup.jni)
            .ok_or("this JDK's locks are unknown to jprof; use -e wall --state lock")?;
        let events = setup.jvm.new_jvmti()?;
        events.add_capabilities(|wanted| wanted.set_can_generate_monitor_events(true))?;
        events.set_callbacks(|callbacks| {
            callbacks.MonitorContendedEnter = callback!(on_enter(thread: jobject, monitor: jobject));
            callbacks.MonitorContendedEntered = callback!(on_entered(thread: jobject, monitor: jobject));
        })?;
        let (observer, waits, inbox) = (Observer::new(setup), Waits::new(), Inbox::new());
        Ok(SHARED.get_or_init(|| Shared { events, observer, kinds, waits, threshold: 0.into(), inbox }))
    }

    /// Notes a wait, or counts it as dropped.
    pub fn add_wait(&self, java_id: u64, wait: Wait) {
        if !self.waits.begin(java_id, wait) {
            self.inbox.count_dropped();
        }
    }

    fn begin(&self, jni: Jni, thread: Object, wait: Wait) {
        let is_virtual = self.observer.is_virtual(jni, thread);
        let virtual_thread = is_virtual.then(|| jni.global(thread)).flatten().map(Arc::new);
        let tid = if is_virtual { Tid(0) } else { Tid::current() };
        self.add_wait(self.observer.java_threads.id_of(jni, thread), Wait { virtual_thread, tid, ..wait });
    }

    /// The thread holds the lock or is next in line, so as little as possible is done for most waits.
    fn end(&self, jni: Jni, thread: Object, lock: Object) {
        let (now, java_id) = (clock::now(), self.observer.java_threads.id_of(jni, thread));
        let Some(wait) = self.waits.end(java_id) else { return };
        if let Some(weight) = self.waits.sieve(java_id).pass(wait.weight(now), self.threshold.load(Relaxed)) {
            self.inbox.post(|tracing| {
                let (time, size) = (wait.since, now.saturating_sub(wait.since));
                let class = wait.monitor.unwrap_or_else(|| self.observer.class_of(jni, lock));
                let seen = self.observer.look_at_caller(jni, thread, tracing);
                Some((PendingSample { class, time, weight, size, ..seen }, ()))
            });
        }
    }
}

unsafe fn on_enter(_: *mut jvmtiEnv, environment: *mut JNIEnv, thread: jobject, monitor: jobject) {
    if let (Some(shared), Some(thread), Some(monitor)) =
        (SHARED.get(), Object::from_raw(thread), Object::from_raw(monitor))
    {
        // SAFETY: the JVM passed this thread's environment.
        let (jni, wait) = (unsafe { Jni::from_raw(environment) }, Wait::since(clock::now()));
        shared.begin(jni, thread, Wait { monitor: Some(shared.observer.class_of(jni, monitor)), ..wait });
    }
}

unsafe fn on_entered(_: *mut jvmtiEnv, environment: *mut JNIEnv, thread: jobject, monitor: jobject) {
    if let (Some(shared), Some(thread), Some(monitor)) =
        (SHARED.get(), Object::from_raw(thread), Object::from_raw(monitor))
    {
        // SAFETY: the JVM passed this thread's environment.
        shared.end(unsafe { Jni::from_raw(environment) }, thread, monitor);
    }
}

/// Times a park if it is for a lock. The local references last until the native method returns.
pub fn around_park(jni: Jni, park: &dyn Fn()) {
    let waiting = SHARED.get().and_then(|shared| {
        let thread = shared.observer.jvm.jvmti.current_thread()?;
        Some((shared, thread, shared.kinds.awaited_by(jni, thread)?))
    });
    let Some((shared, thread, lock)) = waiting else { return park() };
    shared.begin(jni, thread, Wait::since(clock::now()));
    park();
    shared.end(jni, thread, lock);
}
