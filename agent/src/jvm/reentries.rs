//! Finds the threads that have left `Object.wait`'s queue and lack the monitor, where JVMTI has no event for that.
//!
//! `notify` moves a thread to the monitor's entry queue and makes it `BLOCKED`, but does not wake it. Only a platform
//! thread whose wait ends by a timeout or an interrupt enters in the usual way, with the usual events. `MonitorWaited`
//! comes too late to help, and from JDK 26 enabling it changes how `notify` works.

use jni::ids::JFieldID;
use jni::objects::{JClass, JThread};
use jni::refs::Reference;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, ClassWord, Monitors, ThreadStatuses};

use super::env::{Jni, jni_call};
use super::headers::{Headers, address_of};
use super::java_thread::JavaThreads;
use super::references::Global;
use super::{Jvm, layout, lookup};

/// Tells such threads.
#[derive(Clone, Copy)]
pub struct Reentries {
    memory: SafeMemory,
    monitors: Monitors,
    statuses: ThreadStatuses,
    headers: Option<Headers>,
}

impl Reentries {
    /// `None` if the own walker refuses this JVM. The calling thread is one of the agent's own.
    pub fn find(jvm: &Jvm, jni: Jni, threads: JavaThreads) -> Option<Reentries> {
        let tables = layout::vm(jvm).and_then(|_| layout::tables(jvm)).ok()?;
        let in_thread = jni.frame(|env| {
            let thread = lookup::class(env, c"java/lang/Thread")?;
            lookup::field(env, &thread, c"threadStatus", c"I").map(lookup::offset_of)
        });
        Some(Reentries {
            memory: threads.layout.memory,
            monitors: Monitors::read(&tables)?,
            statuses: ThreadStatuses::calibrate(&tables, threads.current()?, in_thread)?,
            headers: Headers::under_any_collector(jvm, jni),
        })
    }

    /// Whether a `JavaThread` is in `Object.wait`, and still waits to be notified.
    pub fn awaits_notification(&self, thread: Address) -> bool {
        self.monitors.waiting(&self.memory, thread).is_some()
            && !self.statuses.is_blocked(&self.memory, thread)
    }

    /// The monitor that a `JavaThread` has been notified on, until it has that back.
    pub fn monitor_of(&self, thread: Address) -> Option<Address> {
        let Reentries { memory, monitors, statuses, .. } = self;
        let monitor = monitors.waiting(memory, thread)?;
        (statuses.is_blocked(memory, thread) && monitors.pending(memory, thread).is_none()).then_some(monitor)
    }

    /// The monitor that an unmounted virtual thread waits for. The reference is local.
    pub fn monitor_of_unmounted(&self, thread: &JThread) -> Option<Address> {
        self.monitors.of_unmounted(&self.memory, address_of(self.memory, thread)?)
    }

    /// The class of a monitor's object. It is read twice, because a collection may be moving the object.
    pub fn class_of(&self, monitor: Address) -> Option<ClassWord> {
        let class = || self.headers?.classes.of(&self.memory, self.monitors.object(&self.memory, monitor)?);
        class().filter(|&first| class() == Some(first))
    }

    /// That class's name, as JVMTI gives it; empty if it is unknown.
    pub fn class_name(&self, class: Option<ClassWord>) -> String {
        self.headers.zip(class).and_then(|(headers, class)| headers.name(class)).unwrap_or_default()
    }
}

/// Tells whether a virtual thread is unmounted and blocked on a monitor, far more cheaply than JVMTI does.
pub struct BlockedVirtualThreads {
    class: Global<JClass<'static>>,
    state: JFieldID,
    blocked: i32,
}

impl BlockedVirtualThreads {
    /// `None` before JDK 24, where such a thread stays mounted. The JVM has had a virtual thread.
    pub fn find(jni: Jni) -> Option<BlockedVirtualThreads> {
        jni.frame(|env| {
            let class = lookup::class(env, c"java/lang/VirtualThread")?;
            let constant = lookup::static_field(env, &class, c"BLOCKED", c"I")?;
            // SAFETY: the field is a static `int` of this class.
            let blocked =
                unsafe { jni_call!(jni, v1_1.GetStaticIntField, class.as_raw(), constant.into_raw()) };
            let state = lookup::field(env, &class, c"state", c"I")?;
            Some(BlockedVirtualThreads { class: Global::new(jni, &class)?, state, blocked })
        })
    }

    /// Whether a thread is one.
    pub fn has(&self, jni: Jni, thread: &JThread) -> bool {
        // SAFETY: the thread is a `VirtualThread`, which has this `int`.
        !thread.is_null()
            && jni.is_instance(thread, &self.class)
            && unsafe {
                jni_call!(jni, v1_1.GetIntField, thread.as_raw(), self.state.into_raw()) == self.blocked
            }
    }
}

/// The `JavaThread` that a virtual thread is mounted on; null if there is none.
pub fn carrier_of(jni: Jni, threads: JavaThreads, thread: &JThread) -> Address {
    let find =
        |class: &JClass| jni.frame(|env| lookup::field(env, class, c"carrierThread", c"Ljava/lang/Thread;"));
    // SAFETY: the field has been found in the thread's own class, and holds a `Thread`.
    let carrier =
        jni.with_class_of(thread, find).flatten().and_then(|id| unsafe { jni.field::<JThread>(thread, id) });
    carrier.map_or(Address::NULL, |carrier| threads.address_of(jni, &carrier))
}
