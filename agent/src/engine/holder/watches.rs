//! Finds the thread that ends a wait which has no owner: for a permit, an element of a queue, a result or a read lock.
//!
//! A **watch** is on all the waiters of one blocker. The first thread to unpark any of them is the one that they were
//! all waiting for. The hook knows the watched threads by their ids, so other unparks cost it one field's read.
//!
//! Unparking a virtual thread calls no native method of its own. But it wakes a carrier, if one is idle, and the hook
//! then looks for a watched virtual thread that has just been given its permit.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use jprof_profile::model::Thread;
use jprof_sampler::capture::Origin;
use jprof_sampler::clock;
use jprof_sampler::perf_ring::KernelStack;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_sampler::sampler::Sampler;
use rustc_hash::FxHashMap;

use super::census::{Census, Inspector, Object};
use super::look::{JavaId, Shared, Wake, WatchId};
use crate::jvm::synchronizers::Awaited;
use crate::jvm::{GlobalObject, GlobalThread, Jni, ThreadObject, unpark_hook};
use crate::sync::lock;
use crate::{dispositions, threads};

/// In a sample's tag, the bit that sets a watch's number apart.
pub const WAKE: u64 = 1 << 61;
const MAX_WATCHES: usize = 256;
/// The virtual threads that are watched for one blocker, and in all. The hook reads each one's permit.
const VIRTUAL_PER_WATCH: usize = 4;
const MAX_VIRTUAL: usize = 64;
const FILTER_WORDS: usize = 64;

/// A bit for each thread whose unparking may end a watch, by the low bits of its id.
static FILTER: [AtomicU64; FILTER_WORDS] = [const { AtomicU64::new(0) }; FILTER_WORDS];
static CURRENT: Mutex<Option<Arc<WatchList>>> = Mutex::new(None);

fn filter_bit(id: JavaId) -> (usize, u64) {
    ((id.0 / 64) as usize % FILTER_WORDS, 1 << (id.0 % 64))
}

struct Watch {
    id: WatchId,
    since: u64,
    blocker: GlobalObject,
    has_ended: AtomicBool,
}

/// Where the hook reports to.
struct Outlet {
    inspector: Inspector,
    event: EventIndex,
    shared: Arc<Shared>,
    is_open: AtomicBool,
}

/// The watches from one look to the next.
struct WatchList {
    outlet: Arc<Outlet>,
    platform: FxHashMap<JavaId, Arc<Watch>>,
    virtual_threads: Vec<(Arc<GlobalThread>, Arc<Watch>)>,
}

impl WatchList {
    /// Ends the watch that this unpark is for, and says whether it is for a virtual thread.
    fn end_watch(&self, jni: Jni, id: JavaId, thread: &ThreadObject) -> Option<(WatchId, bool)> {
        let synchronizers = self.outlet.inspector.synchronizers;
        let is_open = |watch: &Watch| !watch.has_ended.load(Relaxed);
        // A thread may have timed out since the look, and be waiting for something else.
        let ends = |thread: &ThreadObject, watch: &Watch| {
            synchronizers.is_parked_for(jni, thread, &watch.blocker) && !watch.has_ended.swap(true, SeqCst)
        };
        if let Some(watch) = self.platform.get(&id).filter(|watch| is_open(watch) && ends(thread, watch)) {
            return Some((watch.id, false));
        }
        let mut open = self.virtual_threads.iter().filter(|(_, watch)| is_open(watch));
        let woken = open.find(|(thread, watch)| synchronizers.has_permit(jni, thread) && ends(thread, watch));
        woken.map(|(_, watch)| (watch.id, true))
    }
}

/// The hook's observer. The waiter is woken before any stack is taken.
pub fn around_unpark(jni: Jni, thread: &ThreadObject, unpark: &dyn Fn()) {
    let Some(inspector) = super::INSPECTOR.get() else { return };
    let id = inspector.id_of(jni, thread);
    let (word, bit) = filter_bit(id);
    if FILTER[word].load(Relaxed) & bit == 0 {
        return;
    }
    let Some(list) = lock(&CURRENT).clone() else { return };
    let Some((watch, is_indirect)) = list.end_watch(jni, id, thread) else { return };
    let time = clock::now();
    unpark();
    list.outlet.report(jni, watch, time, is_indirect);
}

impl Outlet {
    fn report(&self, jni: Jni, watch: WatchId, time: u64, is_indirect: bool) {
        let (Inspector { jvm, java_threads, .. }, tid) = (self.inspector, threads::current_tid());
        let describe = |thread: &ThreadObject| {
            let is_virtual = java_threads.is_virtual(jvm, jni, thread);
            Thread {
                os_id: if is_virtual { 0 } else { tid.0 },
                is_virtual,
                ..java_threads.describe(jvm, jni, thread)
            }
        };
        let Some(thread) = jvm.jvmti.with_current_thread(jni, describe) else { return };
        lock(&self.shared.wakes).push(Wake { watch, thread, time, is_indirect });
        if dispositions::faults_are_blocked() {
            return;
        }
        let header =
            SampleHeader { event: self.event, tid, time, tag: WAKE | watch.0, ..SampleHeader::default() };
        // The outlet is asked once the sampler is held, so that the sampler cannot be a later recording's.
        Sampler::with_active(|sampler| {
            self.is_open.load(SeqCst) && sampler.record(header, Origin::LastJavaFrame, KernelStack::default())
        });
    }
}

/// Keeps the hook's list from one look to the next.
pub struct Watches {
    outlet: Arc<Outlet>,
    open: FxHashMap<Awaited, Arc<Watch>>,
    count: u64,
}

impl Watches {
    /// None yet.
    pub fn new(inspector: Inspector, event: EventIndex, shared: Arc<Shared>) -> Watches {
        let outlet = Arc::new(Outlet { inspector, event, shared, is_open: AtomicBool::new(true) });
        Watches { outlet, open: FxHashMap::default(), count: 0 }
    }

    /// Keeps the watches that still have waiters who are not idle, and gives the others.
    pub fn renew(&mut self, census: &Census, is_idle: impl Fn(Awaited) -> bool) -> Vec<WatchId> {
        let mut closed = Vec::new();
        for watch in std::mem::take(&mut self.open).into_values() {
            // A collection may have moved the blocker.
            let awaited = census.inspector.synchronizers.as_awaited(census.jni, &watch.blocker);
            match awaited.filter(|&it| census.queues.contains_key(&it) && !is_idle(it)) {
                Some(awaited) if !watch.has_ended.load(SeqCst) => _ = self.open.insert(awaited, watch),
                _ => closed.push(watch.id),
            }
        }
        closed
    }

    /// The watch on a blocker, with the time that it began. It begins now if there is none.
    pub fn on(&mut self, awaited: Awaited, blocker: GlobalObject, now: u64) -> Option<(WatchId, u64)> {
        if self.open.len() >= MAX_WATCHES && !self.open.contains_key(&awaited) {
            return None;
        }
        let watch = self.open.entry(awaited).or_insert_with(|| {
            self.count += 1;
            Arc::new(Watch {
                id: WatchId(self.count),
                since: now,
                blocker,
                has_ended: AtomicBool::new(false),
            })
        });
        Some((watch.id, watch.since))
    }

    /// Has the hook watch the census's waiters, and gives the virtual threads among them.
    pub fn publish(&self, census: &mut Census) -> Vec<Arc<GlobalThread>> {
        let (synchronizers, jni) = (census.inspector.synchronizers, census.jni);
        let (mut platform, mut virtual_threads) = (FxHashMap::default(), Vec::new());
        for (awaited, watch) in &self.open {
            // A subset of many virtual threads would seldom have the next in line.
            let first =
                synchronizers.first_waiter(jni, &watch.blocker).and_then(|thread| census.admit(thread));
            let others = census.queues[awaited].ids.iter().copied().filter(|&id| Some(id) != first);
            let most = (virtual_threads.len() + VIRTUAL_PER_WATCH).min(MAX_VIRTUAL);
            for id in first.into_iter().chain(others) {
                match census.virtual_thread(id) {
                    None => _ = platform.insert(id, watch.clone()),
                    Some(thread) if virtual_threads.len() < most => {
                        virtual_threads.push((thread, watch.clone()))
                    }
                    Some(_) => {}
                }
            }
        }
        let carriers = census.members.iter().filter(|(_, member)| {
            let is_platform = matches!(member.object, Object::Platform(_));
            !virtual_threads.is_empty() && is_platform && synchronizers.is_carrier(jni, &member.object)
        });
        let mut filter = [0; FILTER_WORDS];
        for (word, bit) in platform.keys().chain(carriers.map(|(id, _)| id)).map(|&id| filter_bit(id)) {
            filter[word] |= bit;
        }
        let followed = virtual_threads.iter().map(|(thread, _)| thread.clone()).collect();
        let list = WatchList { outlet: self.outlet.clone(), platform, virtual_threads };
        set_list(Some(Arc::new(list)).filter(|_| !self.open.is_empty()), filter);
        followed
    }
}

fn set_list(list: Option<Arc<WatchList>>, filter: [u64; FILTER_WORDS]) {
    unpark_hook::set_observed(list.is_some());
    // A list holds JNI references, so none is dropped under the lock.
    let former = std::mem::replace(&mut *lock(&CURRENT), list);
    drop(former);
    let changed = FILTER.iter().zip(filter).filter(|(word, new)| word.load(Relaxed) != *new);
    changed.for_each(|(word, new)| word.store(new, Relaxed));
}

impl Drop for Watches {
    fn drop(&mut self) {
        self.outlet.is_open.store(false, SeqCst);
        set_list(None, [0; FILTER_WORDS]);
    }
}
