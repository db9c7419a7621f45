//! The threads whose next sample does not follow the JVM's present interval.
//!
//! A thread draws its countdown to the next sample at the last one, so after a change of interval its next sample
//! still has the chance of the former interval.
//!
//! A thread older than the recording has a TLAB with no sample point in it, and a countdown drawn for an unknown
//! interval. Where those cannot be [replaced](super::countdown), the chance of its first sample is unknown. But HotSpot
//! counts each thread's bytes, so that sample can stand for exactly what the thread has allocated since the start.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_walk::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tlab::TlabLayout;
use crate::engine::pending_sample::ThreadInspector;
use crate::jvm::{Jni, Jvm, ThreadObject};
use crate::sync::lock;

const GROUPS: usize = 251;

struct Unsampled {
    java_id: u64,
    /// Its count when it was last accounted for.
    bytes: u64,
    /// The interval for which its countdown was drawn, unless that was before the recording.
    drawn_for: Option<u64>,
}

/// What such a thread's next sample stands for.
pub enum Behind {
    /// All that it has allocated since the start.
    Bytes(u64),
    /// What any sample did under this former interval.
    Interval(u64),
}

/// The threads that have not been sampled since the start, or since the interval changed, by `JavaThread`.
pub struct Backlog {
    counters: Option<TlabLayout>,
    threads: Mutex<FxHashMap<Address, Unsampled>>,
    /// How many of them are in each group of addresses. A thread whose group is empty need not take the lock.
    groups: [AtomicU32; GROUPS],
    /// The interval that is about to be replaced, or 0.
    ending: AtomicU64,
}

impl Backlog {
    /// An empty backlog. It stays empty in a JVM that does not say where its counters are.
    pub fn new(jvm: &Jvm) -> Backlog {
        let groups = [const { AtomicU32::new(0) }; GROUPS];
        Backlog {
            counters: TlabLayout::find(jvm),
            threads: Mutex::default(),
            groups,
            ending: AtomicU64::new(0),
        }
    }

    fn group_of(&self, thread: Address) -> &AtomicU32 {
        &self.groups[thread.0 as usize % GROUPS]
    }

    fn replace(&self, new: FxHashMap<Address, Unsampled>) {
        let mut threads = lock(&self.threads);
        self.groups.iter().for_each(|group| group.store(0, Relaxed));
        new.keys().for_each(|&address| _ = self.group_of(address).fetch_add(1, Relaxed));
        *threads = new;
    }

    fn each_thread(
        &self,
        inspector: &ThreadInspector,
        jni: Jni,
        mut visit: impl FnMut(&ThreadObject, Address, Unsampled),
    ) {
        let (Some(counters), threads) = (self.counters, inspector.java_threads) else { return };
        inspector.jvm.jvmti.with_all_threads(jni, |all| {
            for thread in all {
                let address = threads.address_of(jni, thread);
                // A thread that has ended meanwhile has cleared its address, and freed what was read.
                if let Some(bytes) =
                    counters.allocated_by(address).filter(|_| threads.address_of(jni, thread) == address)
                {
                    visit(
                        thread,
                        address,
                        Unsampled { java_id: threads.id_of(jni, thread), bytes, drawn_for: None },
                    );
                }
            }
        });
    }

    /// Notes where every thread's count stands.
    pub fn begin(&self, inspector: &ThreadInspector, jni: Jni) {
        let mut threads = FxHashMap::default();
        self.each_thread(inspector, jni, |_, address, now| threads.extend([(address, now)]));
        self.replace(threads);
    }

    /// Runs `change`, which replaces the JVM's interval, once every thread is noted as following the `former` one.
    /// It does not in a JVM whose threads cannot be noted.
    pub fn change_interval(&self, inspector: &ThreadInspector, jni: Jni, former: u64, change: impl FnOnce()) {
        self.ending.store(former, Relaxed);
        let mut alive = FxHashSet::default();
        self.each_thread(inspector, jni, |_, address, now| {
            alive.insert(address);
            let mut threads = lock(&self.threads);
            if threads.get(&address).is_none_or(|known| known.java_id != now.java_id) {
                let is_new = threads.insert(address, Unsampled { drawn_for: Some(former), ..now }).is_none();
                self.group_of(address).fetch_add(is_new.into(), Relaxed);
            }
        });
        (!alive.is_empty()).then(change);
        self.ending.store(0, Relaxed);
        for (ended, _) in lock(&self.threads).extract_if(|address, _| !alive.contains(address)) {
            self.group_of(ended).fetch_sub(1, Relaxed);
        }
    }

    /// What the calling thread's sample stands for, if the thread is one of these.
    pub fn take_own(&self, inspector: &ThreadInspector, jni: Jni, thread: &ThreadObject) -> Option<Behind> {
        let address = inspector.java_threads.current().filter(|&own| self.group_of(own).load(Relaxed) > 0)?;
        let mut threads = lock(&self.threads);
        let before = threads.remove(&address)?;
        match self.ending.load(Relaxed) {
            0 => _ = self.group_of(address).fetch_sub(1, Relaxed),
            ending => _ = threads.insert(address, Unsampled { drawn_for: Some(ending), ..before }),
        }
        drop(threads);
        // A new thread may have the address of one that has ended. A virtual one uses its carrier's TLAB.
        let is_same = inspector.java_threads.id_of(jni, thread) == before.java_id
            || inspector.jvm.is_virtual(jni, thread);
        match before.drawn_for {
            _ if !is_same => None,
            Some(interval) => Some(Behind::Interval(interval)),
            None => self.counters?.allocated_by(address)?.checked_sub(before.bytes).map(Behind::Bytes),
        }
    }

    /// Visits each thread that has not been sampled since the start, with its bytes since the last visit.
    pub fn settle(&self, inspector: &ThreadInspector, jni: Jni, mut visit: impl FnMut(&ThreadObject, u64)) {
        self.each_thread(inspector, jni, |thread, address, now| {
            let mut threads = lock(&self.threads);
            let known = threads.get_mut(&address).filter(|known| {
                known.java_id == now.java_id && known.drawn_for.is_none() && known.bytes < now.bytes
            });
            let bytes = known.map(|known| now.bytes - std::mem::replace(&mut known.bytes, now.bytes));
            drop(threads);
            bytes.into_iter().for_each(|bytes| visit(thread, bytes));
        });
    }

    /// Frees the memory.
    pub fn end(&self) {
        self.replace(FxHashMap::default());
    }
}
