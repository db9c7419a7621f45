//! The Java threads at one moment, with what each waits for: every platform thread, and a subset of the virtual ones.

use std::collections::hash_map::Entry;
use std::ops::Deref;
use std::sync::Arc;

use jprof_profile::model::Thread;
use jprof_sampler::clock::Tid;
use jprof_sampler::guard::Guard;
use jprof_sampler::random::Random;
use jprof_sampler::spans::ContextId;
use jprof_walk::{Address, MonitorOwner};
use rustc_hash::FxHashMap;

use super::look::JavaId;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::synchronizers::{Awaited, Synchronizers};
use crate::jvm::virtual_threads::VirtualThreads;
use crate::jvm::{Global, GlobalThread, Jni, Jvm, ThreadObject};

/// The virtual threads that a census has, however many there are.
const VIRTUAL_DRAWN: usize = 128;
/// Those among which a monitor's owner is looked for.
const VIRTUAL_SEARCHED: usize = 4096;
/// The first release in which a virtual thread that has a monitor can be unmounted.
const UNMOUNTS_WITH_MONITORS: u32 = 24;

/// The means of reading threads. Any attached thread may use them.
#[derive(Clone, Copy)]
pub struct Inspector {
    pub jvm: &'static Jvm,
    pub java_threads: JavaThreads,
    pub synchronizers: &'static Synchronizers,
}

impl Inspector {
    /// A thread's id.
    pub fn id_of(&self, jni: Jni, thread: &ThreadObject) -> JavaId {
        JavaId(self.java_threads.id_of(jni, thread))
    }
}

/// A `Thread` object.
pub enum Object<'a> {
    Platform(&'a ThreadObject<'a>),
    Virtual(Arc<GlobalThread>),
}

impl<'a> Deref for Object<'a> {
    type Target = ThreadObject<'a>;

    fn deref(&self) -> &ThreadObject<'a> {
        match self {
            Object::Platform(thread) => thread,
            Object::Virtual(thread) => thread,
        }
    }
}

/// One thread.
pub struct Member<'a> {
    pub object: Object<'a>,
    /// Its `JavaThread` or its carrier's; null if it is unmounted.
    pub java_thread: Address,
    /// What it waits for.
    pub awaited: Option<Awaited>,
}

/// The threads that wait for one thing.
pub struct Waiters {
    pub ids: Vec<JavaId>,
    /// How many threads they stand for.
    pub number: f64,
    /// One of them, drawn by the number that each stands for.
    pub representative: JavaId,
}

/// The threads.
pub struct Census<'a> {
    pub inspector: Inspector,
    pub jni: Jni,
    pub members: FxHashMap<JavaId, Member<'a>>,
    pub queues: FxHashMap<Awaited, Waiters>,
    /// `None` once they have been searched.
    virtual_threads: Option<&'a mut VirtualThreads>,
    random: Random,
}

impl<'a> Census<'a> {
    /// Reads the platform threads, draws virtual ones, and adds those that are `followed` if they were not drawn.
    pub fn take(
        inspector: Inspector,
        jni: Jni,
        platform: &'a [ThreadObject<'a>],
        mut virtual_threads: Option<&'a mut VirtualThreads>,
        followed: Vec<Arc<GlobalThread>>,
    ) -> Census<'a> {
        let mut census = Census {
            inspector,
            jni,
            members: FxHashMap::with_capacity_and_hasher(platform.len(), Default::default()),
            queues: FxHashMap::default(),
            virtual_threads: None,
            random: Random::seeded(0),
        };
        for thread in platform {
            let java_thread = inspector.java_threads.address_of(jni, thread);
            if java_thread != Address::NULL {
                census.add(Object::Platform(thread), java_thread, 1.0);
            }
        }
        if let Some(threads) = &mut virtual_threads {
            threads.sample(jni, VIRTUAL_DRAWN, |thread, stands_for, _| {
                Global::new(jni, thread).map(|thread| census.add_virtual(Arc::new(thread), stands_for));
            });
        }
        followed.into_iter().for_each(|thread| _ = census.add_virtual(thread, 0.0));
        Census { virtual_threads, ..census }
    }

    fn add_virtual(&mut self, thread: Arc<GlobalThread>, stands_for: f64) -> JavaId {
        let (Inspector { java_threads, synchronizers, .. }, jni) = (self.inspector, self.jni);
        synchronizers.expect_virtual_threads(jni);
        let carrier = synchronizers.carrier_of(jni, &thread);
        let java_thread = carrier.map_or(Address::NULL, |carrier| java_threads.address_of(jni, &carrier));
        self.add(Object::Virtual(thread), java_thread, stands_for)
    }

    fn add(&mut self, object: Object<'a>, java_thread: Address, stands_for: f64) -> JavaId {
        let id = self.inspector.id_of(self.jni, &object);
        let Entry::Vacant(entry) = self.members.entry(id) else { return id };
        let awaited = self.inspector.synchronizers.awaited(self.jni, &object, java_thread);
        // A mounted thread's wait for a monitor is its carrier's too, and has been counted.
        let is_carried = matches!(object, Object::Virtual(_)) && java_thread != Address::NULL;
        let stands_for =
            if is_carried && !matches!(awaited, Some(Awaited::Blocker(_))) { 0.0 } else { stands_for };
        entry.insert(Member { object, java_thread, awaited });
        if let Some(awaited) = awaited {
            let waiters = self.queues.entry(awaited).or_insert(Waiters {
                ids: Vec::new(),
                number: 0.0,
                representative: id,
            });
            waiters.ids.push(id);
            waiters.number += stands_for;
            const STEPS: u64 = 1 << 24;
            if (self.random.below(STEPS) as f64) * waiters.number < stands_for * STEPS as f64 {
                waiters.representative = id;
            }
        }
        id
    }

    /// Makes sure that a thread is a member, unless it has ended.
    pub fn admit(&mut self, thread: GlobalThread) -> Option<JavaId> {
        let (Inspector { jvm, java_threads, .. }, id) =
            (self.inspector, self.inspector.id_of(self.jni, &thread));
        if self.members.contains_key(&id) {
            return Some(id);
        }
        java_threads.is_virtual(jvm, self.jni, &thread).then(|| self.add_virtual(Arc::new(thread), 0.0))
    }

    /// The owner of a monitor, with the word that says so.
    pub fn owner_of(&mut self, monitor: u64) -> Option<(JavaId, Guard)> {
        let (inspector, jni) = (self.inspector, self.jni);
        let (owner, guard) = inspector.synchronizers.monitor_owner(monitor);
        let owns = |thread: &ThreadObject, java_thread| {
            inspector.synchronizers.is_owner(jni, (owner, monitor), thread, java_thread)
        };
        let owners = self.members.iter().filter(|(_, member)| owns(&member.object, member.java_thread));
        // A virtual thread says more than its carrier.
        let among_members = || {
            owners.max_by_key(|(_, member)| matches!(member.object, Object::Virtual(_))).map(|(&id, _)| id)
        };
        let found = match owner {
            MonitorOwner::Nobody => None,
            MonitorOwner::At(_) => among_members(),
            MonitorOwner::Id(id) if self.members.contains_key(&JavaId(id)) => Some(JavaId(id)),
            MonitorOwner::Id(id) => {
                among_members().or_else(|| self.search(|it| inspector.id_of(jni, it).0 == id))
            }
            MonitorOwner::OnLockStack => {
                among_members().or_else(|| self.search(|it| owns(it, Address::NULL)))
            }
        };
        found.map(|id| (id, guard))
    }

    /// Looks for an unmounted virtual thread that owns a monitor. That is slow, so a census does it once.
    fn search(&mut self, is_owner: impl Fn(&ThreadObject) -> bool) -> Option<JavaId> {
        let (jni, mut found) = (self.jni, None);
        let may_search = self.inspector.jvm.release() >= UNMOUNTS_WITH_MONITORS;
        let threads = self.virtual_threads.take().filter(|_| may_search)?;
        threads.sample_unmounted(jni, VIRTUAL_SEARCHED, |thread, _| {
            if found.is_none() && is_owner(thread) {
                found = Global::new(jni, thread);
            }
        });
        found.map(|thread| self.add_virtual(Arc::new(thread), 0.0))
    }

    /// Whether a member still waits for what it did.
    pub fn still_waits(&self, id: JavaId) -> bool {
        let Member { object, java_thread, awaited } = &self.members[&id];
        self.inspector.synchronizers.awaited(self.jni, object, *java_thread) == *awaited
    }

    /// The kernel's id of a member, or of its carrier.
    pub fn tid_of(&self, id: JavaId) -> Option<Tid> {
        self.inspector.synchronizers.os_id(self.members[&id].java_thread.non_null()?).map(Tid)
    }

    /// A member's object, if it is a virtual thread.
    pub fn virtual_thread(&self, id: JavaId) -> Option<Arc<GlobalThread>> {
        if let Object::Virtual(thread) = &self.members[&id].object { Some(thread.clone()) } else { None }
    }

    /// A member's name and ids.
    pub fn describe(&self, id: JavaId) -> Thread {
        let (Inspector { jvm, java_threads, .. }, object) = (self.inspector, &self.members[&id].object);
        let is_virtual = matches!(object, Object::Virtual(_));
        let os_id = self.tid_of(id).filter(|_| !is_virtual).map_or(0, |tid| tid.0);
        Thread { os_id, is_virtual, ..java_threads.describe(jvm, self.jni, object) }
    }

    /// Logs a member's spans and labels.
    pub fn context_of(&self, id: JavaId) -> ContextId {
        crate::spans::context_of(&self.inspector.java_threads, self.jni, &self.members[&id].object)
    }
}
