//! Knows which threads exist, tells the engines, and finds each one's `Thread` object.
//!
//! JVMTI announces a Java thread before it runs. GC, compiler and native threads are found by watching
//! `/proc`. A thread is given up only once it is dead, so that the cost of its exit is sampled too.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jprof_profile::model::Thread;
use jprof_sampler::clock::Tid;
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::random::Random;
use jprof_walk::{Address, ThreadNames};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::internal_threads::InternalThreads;
use crate::jvm::events::{Callbacks, Event};
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::jvmti::Jvmti;
use crate::jvm::{Global, GlobalThread, Jni, Jvm, ThreadObject, layout};
use crate::sync::lock;
use crate::{procfs, threads};

const EVENTS: [Event; 2] = [Event::ThreadStart, Event::ThreadEnd];
/// An ended thread's object is kept this long, for the samples that are still in the rings.
const KEEP_ENDED: Duration = Duration::from_millis(200);
/// One thread may replace another without changing the count, so the youngest is looked at this often.
const RESCAN: Duration = Duration::from_secs(1);
/// With thousands of threads it is less often: at most once in this many times the time of reading the list.
const RESCAN_DUTY: u32 = 1000;
/// Reading the list takes at most one part in this many of the time.
const SCAN_DUTY: u32 = 100;

static CURRENT: Mutex<Option<Arc<Shared>>> = Mutex::new(None);

/// Whether a thread began during the recording.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// It was there before.
    Old,
    /// All of its time falls in the recording.
    New,
}

/// An engine that needs something for each thread.
pub trait Listener: Send + Sync {
    /// A thread exists. This is called from any thread, and may be repeated.
    fn thread_found(&self, tid: Tid, age: Age);
    /// Whether what it gives to threads can run out, so that it must hear of the busiest first.
    fn has_quota(&self) -> bool {
        false
    }
    /// The calling thread, a Java thread, is about to end.
    fn thread_ending(&self, _tid: Tid) {}
    /// The thread is dead.
    fn thread_gone(&self, tid: Tid);
}

#[derive(Default)]
struct Threads {
    known: FxHashSet<Tid>,
    /// By `JavaThread`. The id is unknown for a thread that is older than the recording.
    java: FxHashMap<Address, (Option<Tid>, Arc<GlobalThread>)>,
    /// The `JavaThread` of each, for samples that no handler has taken.
    java_by_tid: FxHashMap<Tid, Address>,
    ended: FxHashMap<Tid, (Instant, Arc<GlobalThread>)>,
    /// Ended in Java, and perhaps dead by now.
    dying: Vec<Tid>,
    listeners: Vec<Arc<dyn Listener>>,
    has_changed: bool,
}

/// No JNI call is made under the lock, because it could block for a whole safepoint.
struct Shared {
    java_threads: JavaThreads,
    threads: Mutex<Threads>,
}

/// The threads during one recording.
pub struct ThreadRegistry {
    jvm: &'static Jvm,
    jvmti: Jvmti,
    shared: Arc<Shared>,
    internal: Mutex<InternalThreads>,
    last_scan: Instant,
    scan_cost: Duration,
    /// The youngest thread before that scan, and when it was last found to be so still.
    youngest: (Option<u32>, Instant),
}

impl ThreadRegistry {
    /// Begins to follow threads.
    pub fn start(jvm: &'static Jvm, jni: Jni, java_threads: JavaThreads) -> Result<ThreadRegistry, String> {
        static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
        let jvmti = ENVIRONMENT.get_or_init(|| jvm.new_jvmti()).clone()?;
        let shared = Arc::new(Shared { java_threads, threads: Mutex::default() });
        *lock(&CURRENT) = Some(shared.clone());
        let internal = Mutex::new(InternalThreads::new(jvm, java_threads));
        let mut registry = ThreadRegistry {
            jvm,
            jvmti,
            shared,
            internal,
            last_scan: Instant::now(),
            scan_cost: Duration::ZERO,
            youngest: (None, Instant::now()),
        };
        jvmti.set_callbacks::<ThreadRegistry>()?;
        jvmti.set_events(&EVENTS, true)?;
        let names = layout::tables(jvm).ok().and_then(|tables| ThreadNames::read(&tables));
        jvmti.with_all_threads(jni, |all| {
            for thread in all {
                let address = java_threads.address_of(jni, thread);
                if let Some(object) = Global::new(jni, thread).map(Arc::new).filter(|_| address.0 != 0) {
                    let tid = names.and_then(|names| names.os_id(&SafeMemory::get()?, address)).map(Tid);
                    let mut threads = lock(&registry.shared.threads);
                    threads.java.entry(address).or_insert_with(|| (None, object.clone()));
                    threads.java_by_tid.extend(tid.map(|tid| (tid, address)));
                }
            }
        });
        registry
            .scan()
            .map_err(|error| format!("cannot list the JVM's threads in /proc: {error}; mount /proc"))?;
        Ok(registry)
    }

    /// Tells `listener` of every thread but the agent's, and then of every change.
    pub fn subscribe(&self, listener: Arc<dyn Listener>) {
        let mut known: Vec<Tid> = {
            let mut threads = lock(&self.shared.threads);
            threads.listeners.push(listener.clone());
            threads.known.iter().copied().collect()
        };
        known.retain(|&tid| !threads::is_own(tid));
        if listener.has_quota() {
            known.sort_by_cached_key(|tid| std::cmp::Reverse(tid.cpu_time()));
        }
        known.into_iter().for_each(|tid| listener.thread_found(tid, Age::Old));
    }

    /// Every thread but the agent's.
    pub fn application_threads(&self) -> Vec<Tid> {
        let own = threads::own();
        lock(&self.shared.threads).known.iter().copied().filter(|tid| !own.contains(tid)).collect()
    }

    /// Tells `listener` no more.
    pub fn unsubscribe(&self, listener: &dyn Listener) {
        lock(&self.shared.threads).listeners.retain(|other| !std::ptr::addr_eq(&**other, listener));
    }

    /// Looks for threads that have come or gone unannounced. Says whether any thread has, since the last call.
    pub fn tick(&mut self) -> bool {
        let (dying, expired): (_, Vec<_>) = {
            let mut threads = lock(&self.shared.threads);
            let expired = threads.ended.extract_if(|_, (when, _)| when.elapsed() > KEEP_ENDED).collect();
            (std::mem::take(&mut threads.dying), expired)
        };
        drop(expired);
        let (dead, lingering): (Vec<Tid>, Vec<Tid>) =
            dying.into_iter().partition(|tid| tid.cpu_time().is_none());
        self.shared.forget(&dead);
        let known = {
            let threads = &mut *lock(&self.shared.threads);
            threads.dying.extend(lingering.into_iter().filter(|tid| threads.ended.contains_key(tid)));
            threads.known.len()
        };
        let may_scan = self.last_scan.elapsed() > self.scan_cost * SCAN_DUTY;
        if may_scan && (procfs::thread_count() != Some(known) || self.has_younger_thread()) {
            let _ = self.scan();
        }
        std::mem::take(&mut lock(&self.shared.threads).has_changed)
    }

    fn has_younger_thread(&mut self) -> bool {
        let (youngest, checked) = &mut self.youngest;
        checked.elapsed() > RESCAN.max(self.scan_cost * RESCAN_DUTY) && {
            *checked = Instant::now();
            youngest.is_none() || procfs::youngest_thread() != *youngest
        }
    }

    fn scan(&mut self) -> std::io::Result<()> {
        let cpu_before = jprof_sampler::clock::thread_cpu_time();
        self.last_scan = Instant::now();
        self.youngest = (procfs::youngest_thread(), self.last_scan);
        let listed: FxHashSet<Tid> = procfs::threads()?.into_iter().collect();
        let (new, mut missing): (Vec<Tid>, Vec<Tid>) = {
            let known = &lock(&self.shared.threads).known;
            (listed.difference(known).copied().collect(), known.difference(&listed).copied().collect())
        };
        self.scan_cost = Duration::from_nanos(jprof_sampler::clock::thread_cpu_time() - cpu_before);
        missing.retain(|tid| tid.cpu_time().is_none());
        self.shared.forget(&missing);
        lock(&self.internal).retain(|tid| listed.contains(&tid));
        new.into_iter().for_each(|tid| self.shared.announce(tid));
        Ok(())
    }

    /// The `JavaThread` of a live thread that JVMTI shows.
    pub fn java_thread_of(&self, tid: Tid) -> Option<Address> {
        lock(&self.shared.threads).java_by_tid.get(&tid).copied()
    }

    fn object_of(&self, tid: Tid, java_thread: Address) -> Option<Arc<GlobalThread>> {
        let threads = lock(&self.shared.threads);
        let live = threads.java.get(&java_thread).filter(|(known, _)| known.is_none_or(|known| known == tid));
        live.map(|(_, object)| object).or(threads.ended.get(&tid).map(|(_, object)| object)).cloned()
    }

    /// The Java name and id of a sampled thread, if Java knows it.
    pub fn describe(&self, jni: Jni, tid: Tid, java_thread: Address) -> Option<Thread> {
        let object = self.object_of(tid, java_thread)?;
        Some(Thread { os_id: tid.0, ..self.shared.java_threads.describe(self.jvm, jni, &object) })
    }

    /// Whether a sampled thread is known to be a daemon.
    pub fn is_daemon(&self, jni: Jni, tid: Tid, java_thread: Address) -> bool {
        self.object_of(tid, java_thread).is_some_and(|object| self.jvm.is_daemon(jni, &object))
    }

    /// The name of a sampled thread that [`ThreadRegistry::describe`] does not know: HotSpot's, or else the kernel's.
    pub fn internal_name(&self, jni: Jni, tid: Tid, java_thread: Address) -> Option<String> {
        lock(&self.internal).name(jni, tid, java_thread)
    }

    /// Stops telling the engines anything.
    pub fn dismiss_listeners(&self) {
        lock(&self.shared.threads).listeners.clear();
    }

    /// Stops following threads, and lets go of their objects.
    pub fn close(&self) {
        if lock(&CURRENT).take_if(|current| Arc::ptr_eq(current, &self.shared)).is_some() {
            let _ = self.jvmti.set_events(&EVENTS, false);
            let threads = std::mem::take(&mut *lock(&self.shared.threads));
            drop(threads);
        }
    }
}

impl Drop for ThreadRegistry {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn announce(&self, tid: Tid) {
        let listeners = {
            let mut threads = lock(&self.threads);
            threads.has_changed |= threads.known.insert(tid);
            threads.listeners.clone()
        };
        if !threads::is_own(tid) {
            listeners.iter().for_each(|listener| listener.thread_found(tid, Age::New));
        }
    }

    fn forget(&self, dead: &[Tid]) {
        let listeners = {
            let mut threads = lock(&self.threads);
            dead.iter().for_each(|tid| threads.has_changed |= threads.known.remove(tid));
            threads.listeners.clone()
        };
        listeners.iter().for_each(|listener| dead.iter().for_each(|&tid| listener.thread_gone(tid)));
    }
}

fn current() -> Option<Arc<Shared>> {
    lock(&CURRENT).clone()
}

/// [`ThreadRegistry::java_thread_of`] for a listener, on any thread.
pub fn java_thread_of(tid: Tid) -> Option<Address> {
    lock(&current()?.threads).java_by_tid.get(&tid).copied()
}

/// Up to `most` of the threads that JVMTI shows, each with its `JavaThread`, and how many each stands for.
pub fn draw_java_threads(most: usize, random: &mut Random) -> (Vec<(Tid, Address)>, u64) {
    let Some(shared) = current() else { return Default::default() };
    let all = &lock(&shared.threads).java_by_tid;
    let step = all.len().div_ceil(most).max(1);
    let drawn = all.iter().skip(random.below(step as u64) as usize).step_by(step);
    (drawn.map(|(&tid, &thread)| (tid, thread)).collect(), step as u64)
}

impl Callbacks for ThreadRegistry {
    fn thread_start(jni: Jni, thread: &ThreadObject) {
        let Some(shared) = current() else { return };
        let tid = Tid::current();
        if let (Some(address), Some(object)) = (shared.java_threads.current(), Global::new(jni, thread)) {
            let mut threads = lock(&shared.threads);
            threads.java_by_tid.insert(tid, address);
            let replaced = threads.java.insert(address, (Some(tid), Arc::new(object)));
            drop(threads);
            drop(replaced);
        }
        shared.announce(tid);
    }

    fn thread_end(_: Jni, _: &ThreadObject) {
        let Some(shared) = current() else { return };
        let (address, tid) = (shared.java_threads.current().unwrap_or_default(), Tid::current());
        let (replaced, listeners) = {
            let mut threads = lock(&shared.threads);
            threads.java_by_tid.remove(&tid);
            let object = threads.java.remove(&address);
            let replaced = object.and_then(|(_, object)| threads.ended.insert(tid, (Instant::now(), object)));
            threads.dying.extend(replaced.is_none().then_some(tid));
            (replaced, threads.listeners.clone())
        };
        drop(replaced);
        listeners.iter().for_each(|listener| listener.thread_ending(tid));
    }
}
