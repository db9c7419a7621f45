//! What another thread waits for, and what that object says of its owner and its queue. Only fields are read.

use std::ffi::CStr;
use std::sync::OnceLock;

use jni::Env;
use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JThread};
use jni::refs::Reference;
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::guard::Guard;
use jprof_walk::{Address, MonitorOwner, Monitors, ThreadNames, Vm};

use super::env::{Jni, jni_call};
use super::field::{Field, THREAD};
use super::headers::{Headers, address_of};
use super::locks::LockClasses;
use super::references::Global;
use super::{GlobalObject, GlobalThread, Jvm, layout, lookup};

/// The nodes at the head of a queue that are looked at. Those that have been served or cancelled have no thread.
const FIRST_NODES: usize = 4;

/// What a thread waits for. Two threads wait for the same if this is equal, unless a collection came between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    /// It is parked for the object at this address.
    Blocker(u64),
    /// It waits to enter the monitor at this address.
    Monitor(u64),
    /// It waits for this monitor to be notified.
    Notification(u64),
}

/// The thread that a blocker names.
pub enum Named {
    /// A lock's only owner, with the word that says so, or the thread that runs a task.
    Owner(GlobalThread, Guard),
    /// It is a lock that is changing hands.
    Nobody,
    /// One of a read-write lock's readers.
    Reader(GlobalThread),
}

/// A field that holds an owner, and its offset for a guard.
struct OwnerField {
    field: Field,
    offset: Option<u64>,
}

impl OwnerField {
    fn find(jvm: &Jvm, env: &mut Env, class: &CStr, name: &CStr, example: &CStr) -> Option<OwnerField> {
        let field = Field::find(env, class, name, THREAD)?;
        Some(OwnerField { offset: field.offset_of_thread(jvm, env, example), field })
    }
}

/// A linked queue of waiting threads.
struct LinkedQueue {
    head: Field,
    next: Field,
    waiter: Field,
}

/// What only a JVM that has had a virtual thread is asked for, since looking a class up initialises it.
struct VirtualFields {
    carrier: Field,
    continuation: Field,
    tail: Field,
    permit: JFieldID,
    carrier_class: Global<JClass<'static>>,
    queues: Vec<LinkedQueue>,
}

/// Reads monitors and the objects of `java.util.concurrent`.
pub struct Synchronizers {
    /// The blockers that are locks.
    pub locks: LockClasses,
    jvm: &'static Jvm,
    vm: &'static Vm,
    memory: SafeMemory,
    names: ThreadNames,
    monitors: Monitors,
    headers: Option<Headers>,
    owner: OwnerField,
    /// The lock that has an owner whenever it is held.
    exclusive: Global<JClass<'static>>,
    first_reader: Field,
    runner: OwnerField,
    virtual_fields: OnceLock<Option<VirtualFields>>,
}

impl Synchronizers {
    /// `None` if the own walker refuses this JVM, or its locks are not as they have been since Java 8.
    pub fn find(jvm: &'static Jvm, jni: Jni) -> Option<Synchronizers> {
        let (tables, memory, locks) =
            (layout::tables(jvm).ok()?, SafeMemory::get()?, LockClasses::find(jni)?);
        let headers = Headers::under_any_collector(jvm, jni);
        jni.frame(|env| {
            let ownable = c"java/util/concurrent/locks/AbstractOwnableSynchronizer";
            let reentrant = c"java/util/concurrent/locks/ReentrantLock$NonfairSync";
            let task = c"java/util/concurrent/FutureTask";
            let read_write = c"java/util/concurrent/locks/ReentrantReadWriteLock$Sync";
            Some(Synchronizers {
                locks,
                jvm,
                vm: layout::vm(jvm).ok()?,
                memory,
                names: ThreadNames::read(&tables)?,
                monitors: Monitors::read(&tables)?,
                headers,
                owner: OwnerField::find(jvm, env, ownable, c"exclusiveOwnerThread", reentrant)?,
                exclusive: Global::new(
                    jni,
                    &lookup::class(env, c"java/util/concurrent/locks/ReentrantLock$Sync")?,
                )?,
                first_reader: Field::find(env, read_write, c"firstReader", THREAD)?,
                runner: OwnerField::find(jvm, env, task, c"runner", task)?,
                virtual_fields: OnceLock::new(),
            })
        })
    }

    /// The kernel's id of a `JavaThread`.
    pub fn os_id(&self, java_thread: Address) -> Option<u32> {
        self.names.os_id(&self.memory, java_thread)
    }

    /// What a thread waits for. `java_thread` is its own or its carrier's, and null if it is unmounted.
    pub fn awaited(&self, jni: Jni, thread: &JThread, java_thread: Address) -> Option<Awaited> {
        let Synchronizers { monitors, memory, .. } = self;
        if let Some(monitor) = java_thread.non_null().and_then(|at| monitors.pending(memory, at)) {
            return Some(Awaited::Monitor(monitor.0));
        }
        if let Some(blocker) = self.locks.with_blocker(jni, thread, |blocker| address_of(*memory, blocker)) {
            return blocker.map(|blocker| Awaited::Blocker(blocker.0));
        }
        let monitor = match java_thread.non_null() {
            Some(java_thread) => monitors.waiting(memory, java_thread)?,
            None => monitors.of_unmounted(memory, self.address(jni, thread)?)?,
        };
        let status = self.jvm.thread_status(jni, thread);
        Some(if status.is_blocked() { Awaited::Monitor(monitor.0) } else { Awaited::Notification(monitor.0) })
    }

    fn address(&self, jni: Jni, object: &JObject) -> Option<Address> {
        jni.with_local(object, |local| address_of(self.memory, local))?
    }

    /// What a thread waits for if it is parked for this object.
    pub fn as_awaited(&self, jni: Jni, blocker: &JObject) -> Option<Awaited> {
        self.address(jni, blocker).map(|address| Awaited::Blocker(address.0))
    }

    /// The object that a thread is parked for.
    pub fn blocker(&self, jni: Jni, thread: &JThread) -> Option<GlobalObject> {
        self.locks.with_blocker(jni, thread, |blocker| Global::new(jni, blocker))?
    }

    /// Whether a thread is parked for this object. Any thread may ask.
    pub fn is_parked_for(&self, jni: Jni, thread: &JThread, blocker: &JObject) -> bool {
        self.locks.with_blocker(jni, thread, |present| jni.is_same(present, blocker)) == Some(true)
    }

    /// The thread that a blocker names, if it does.
    pub fn named_by(&self, jni: Jni, blocker: &JObject) -> Option<Named> {
        let owner_in = |OwnerField { field, offset }: &OwnerField| {
            let owner = field.thread(jni, blocker)?;
            let word = self.address(jni, blocker).zip(*offset).map(|(at, offset)| at.plus(offset));
            let guard = word.map(|word| Guard::on(&self.memory, word)).unwrap_or_default();
            // The word may have been read after the lock changed hands.
            let is_still = field.object(jni, blocker).is_some_and(|again| jni.is_same(&again, &owner));
            Some(if is_still { Named::Owner(owner, guard) } else { Named::Nobody })
        };
        owner_in(&self.owner)
            .or_else(|| jni.is_instance(blocker, &self.exclusive).then_some(Named::Nobody))
            .or_else(|| owner_in(&self.runner))
            .or_else(|| self.first_reader.thread(jni, blocker).map(Named::Reader))
    }

    /// A monitor's owner, with the word that says so.
    pub fn monitor_owner(&self, monitor: u64) -> (MonitorOwner, Guard) {
        let guard = Guard::on(&self.memory, self.monitors.owner_field(Address(monitor)));
        let owner = self.monitors.owner(&self.memory, Address(monitor));
        (if guard.holds(&self.memory) { owner } else { MonitorOwner::Nobody }, guard)
    }

    /// Whether a monitor's owner is this thread. `java_thread` is its own or its carrier's, and null if it is unmounted.
    pub fn is_owner(
        &self,
        jni: Jni,
        (owner, monitor): (MonitorOwner, u64),
        thread: &JThread,
        java_thread: Address,
    ) -> bool {
        let (Synchronizers { monitors, memory, vm, .. }, monitor) = (self, Address(monitor));
        match (owner, java_thread.non_null()) {
            (MonitorOwner::At(at), Some(thread)) => {
                at == thread || vm.stack_of(memory, thread).is_some_and(|stack| stack.contains(at))
            }
            (MonitorOwner::Id(id), Some(thread)) => monitors.owner_id(memory, thread) == Some(id),
            (MonitorOwner::OnLockStack, Some(thread)) => monitors.is_on_lock_stack(memory, thread, monitor),
            (MonitorOwner::OnLockStack, None) => self
                .youngest_chunk(jni, thread)
                .is_some_and(|chunk| monitors.is_in_chunk(memory, chunk, monitor)),
            _ => false,
        }
    }

    fn youngest_chunk(&self, jni: Jni, thread: &JThread) -> Option<Address> {
        let VirtualFields { continuation, tail, .. } = self.virtual_fields()?;
        address_of(self.memory, &*tail.object(jni, &*continuation.object(jni, thread)?)?)
    }

    /// The class of a monitor's object. It is read twice, because a collection may be moving the object.
    pub fn monitor_class(&self, monitor: u64) -> Option<String> {
        let headers = self.headers?;
        let class =
            || headers.classes.of(&self.memory, self.monitors.object(&self.memory, Address(monitor))?);
        let first = class()?;
        headers.name(first).filter(|_| class() == Some(first))
    }

    /// Looks up what the methods below need. The JVM has had a virtual thread, and the caller is one of the agent's own.
    pub fn expect_virtual_threads(&self, jni: Jni) {
        self.virtual_fields.get_or_init(|| jni.frame(VirtualFields::find));
    }

    fn virtual_fields(&self) -> Option<&VirtualFields> {
        self.virtual_fields.get()?.as_ref()
    }

    /// The thread that a virtual thread is mounted on.
    pub fn carrier_of(&self, jni: Jni, thread: &JThread) -> Option<GlobalThread> {
        self.virtual_fields()?.carrier.thread(jni, thread)
    }

    /// Whether a platform thread is one that virtual threads are mounted on.
    pub fn is_carrier(&self, jni: Jni, thread: &JThread) -> bool {
        self.virtual_fields().is_some_and(|fields| jni.is_instance(thread, &fields.carrier_class))
    }

    /// Whether a virtual thread has been unparked, and has yet to notice. Any thread may ask.
    pub fn has_permit(&self, jni: Jni, thread: &JThread) -> bool {
        self.virtual_fields().is_some_and(|VirtualFields { carrier, permit, .. }| {
            // SAFETY: the thread is a `VirtualThread`, which has this `boolean`.
            jni.is_instance(thread, &carrier.class)
                && unsafe { jni_call!(jni, v1_1.GetBooleanField, thread.as_raw(), permit.into_raw()) }
        })
    }

    /// The thread that a blocker will wake next, if the JVM has had a virtual thread and the queue is of a known kind.
    pub fn first_waiter(&self, jni: Jni, blocker: &JObject) -> Option<GlobalThread> {
        self.virtual_fields()?.queues.iter().find_map(|LinkedQueue { head, next, waiter }| {
            let nodes = std::iter::successors(head.object(jni, blocker), |node| next.object(jni, node));
            nodes.take(FIRST_NODES).find_map(|node| waiter.thread(jni, &node))
        })
    }
}

impl VirtualFields {
    fn find(env: &mut Env) -> Option<VirtualFields> {
        const SYNCHRONIZER: &CStr = c"java/util/concurrent/locks/AbstractQueuedSynchronizer";
        const CONDITION: &CStr = c"java/util/concurrent/locks/AbstractQueuedSynchronizer$ConditionObject";
        const NODE: &CStr = c"java/util/concurrent/locks/AbstractQueuedSynchronizer$Node";
        const CONDITION_NODE: &CStr = c"java/util/concurrent/locks/AbstractQueuedSynchronizer$ConditionNode";
        // A `SynchronousQueue` has one of these.
        const TRANSFER: &CStr = c"java/util/concurrent/LinkedTransferQueue";
        const DUAL_NODE: &CStr = c"java/util/concurrent/LinkedTransferQueue$DualNode";
        let kinds = [
            (SYNCHRONIZER, c"head", NODE, c"next"),
            (CONDITION, c"firstWaiter", CONDITION_NODE, c"nextWaiter"),
            (TRANSFER, c"head", DUAL_NODE, c"next"),
        ];
        let queue = |(class, head, node, next): (&CStr, &CStr, &CStr, &CStr)| {
            let descriptor = std::ffi::CString::new([b"L", node.to_bytes(), b";"].concat()).ok()?;
            Some(LinkedQueue {
                head: Field::find(env, class, head, &descriptor)?,
                next: Field::find(env, node, next, &descriptor)?,
                waiter: Field::find(env, node, c"waiter", THREAD)?,
            })
        };
        let queues = kinds.into_iter().filter_map(queue).collect();
        let carrier = Field::find(env, c"java/lang/VirtualThread", c"carrierThread", THREAD)?;
        let carrier_class = lookup::uninitialised_class(env, c"jdk.internal.misc.CarrierThread")?;
        Some(VirtualFields {
            continuation: Field::find(
                env,
                c"java/lang/VirtualThread",
                c"cont",
                c"Ljdk/internal/vm/Continuation;",
            )?,
            tail: Field::find(
                env,
                c"jdk/internal/vm/Continuation",
                c"tail",
                c"Ljdk/internal/vm/StackChunk;",
            )?,
            permit: lookup::field(env, &carrier.class, c"parkPermit", c"Z")?,
            carrier_class: Global::new(Jni::of(env), &carrier_class)?,
            carrier,
            queues,
        })
    }
}
