//! The thread that examines the followed objects: by [marking](super::marker), or under ZGC by a concurrent collection.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jprof_sampler::clock;

use super::marker::{Pass, Stopped, Target};
use crate::jvm::heap_layout::{self, HeapLayout};
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::{Jni, Jvm, Weak};
use crate::sync::{lock, wait_until};
use crate::{exiting, headroom};

/// An object is dead once this many whole passes have missed it.
const PASSES: usize = 2;
/// An examination is given up after this many passes in all, or this much CPU time, or this long.
const MAX_TRIES: usize = 24;
pub const MAX_CPU_NANOS: u64 = 30_000_000_000;
const MAX_NANOS: u64 = 180_000_000_000;
/// While nobody waits, one that has taken this much CPU time goes on at a quarter of a processor.
const BURST_NANOS: u64 = 50_000_000;
const REST_RATIO: u64 = 3;
const LONGEST_REST: Duration = Duration::from_millis(20);

/// Why an examination has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NoThread,
    UnknownLayout,
    OutOfMemory,
    KeptMoving,
    TooSlow,
    Exiting,
    Spared,
}

impl Failure {
    /// A clause that says so.
    pub fn cause(self) -> &'static str {
        match self {
            Failure::NoThread => "the thread for that could not run in the JVM",
            Failure::UnknownLayout => "this JVM's heap is not laid out as expected",
            Failure::OutOfMemory => "this heap takes a higher --memlimit",
            Failure::KeptMoving => "the collector kept moving old objects",
            Failure::TooSlow => "that takes too long in this heap",
            Failure::Exiting => "ZGC does not run while the JVM exits",
            Failure::Spared => {
                "the heap was too full, or the JVM too busy, for jprof to ask ZGC for a collection"
            }
        }
    }
}

/// What became of an examination.
pub struct Outcome {
    /// For each target, whether it is reachable. After a collection, that goes for those that were not freed.
    pub reached: Result<Vec<bool>, Failure>,
    /// The nanoseconds that it has cost: the thread's CPU time, or the length of the collection.
    pub cost: u64,
}

#[derive(Default)]
struct Shared {
    is_awaited: AtomicBool,
    is_cancelled: AtomicBool,
    /// What the examination in progress has reached, once it has made one whole pass.
    first_pass: Mutex<Option<Vec<bool>>>,
}

/// The control thread's hold on the thread. Dropping it ends the thread.
pub struct Examiner {
    jobs: Option<Sender<Vec<Target>>>,
    outcomes: Receiver<Outcome>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// Whether it has the collector run.
    pub collects: bool,
    is_busy: bool,
}

impl Examiner {
    /// Starts the thread, whose marking may take so many `bytes`, and `nanos` of CPU time. If it cannot, every examination
    /// fails.
    pub fn start(
        jvm: &'static Jvm,
        jni: Jni,
        threads: JavaThreads,
        collects: bool,
        [bytes, nanos]: [u64; 2],
    ) -> Examiner {
        let ((jobs, to_do), (done, outcomes)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let shared = Arc::<Shared>::default();
        let own = shared.clone();
        let thread = jvm.spawn(jni, c"jprof-live", move |jni| {
            let mut marking =
                Marking { jvm, jni, threads, bytes, nanos, shared: &own, heap: None, canary: None };
            for targets in to_do {
                let _ =
                    done.try_send(if collects { collect(jvm, targets) } else { marking.examine(targets) });
            }
        });
        Examiner { jobs: Some(jobs), outcomes, shared, thread: thread.ok(), collects, is_busy: false }
    }

    /// Begins an examination. The outcome of the one before must have been taken.
    pub fn begin(&mut self, targets: Vec<Target>, is_awaited: bool) {
        self.take_first_pass();
        self.shared.is_awaited.store(is_awaited, Relaxed);
        self.jobs.iter().zip([targets]).for_each(|(jobs, targets)| _ = jobs.try_send(targets));
        self.is_busy = true;
    }

    /// The outcome of the examination that has begun, if it comes within this time. Waiting makes it hurry.
    pub fn outcome(&mut self, patience: Duration) -> Option<Outcome> {
        self.shared.is_awaited.fetch_or(!patience.is_zero(), Relaxed);
        let outcome = match self.outcomes.recv_timeout(patience) {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => Outcome { reached: Err(Failure::NoThread), cost: 0 },
        };
        self.is_busy = false;
        Some(outcome)
    }

    /// What is reachable by a single pass, for a result that cannot wait for the second.
    pub fn take_first_pass(&self) -> Option<Vec<bool>> {
        lock(&self.shared.first_pass).take()
    }

    /// Ends the thread. One that waits for the collector ends with that collection.
    pub fn close(&mut self) {
        self.shared.is_cancelled.store(true, Relaxed);
        self.jobs = None;
        let may_block = exiting::is_under_way() || self.collects && self.is_busy;
        if let Some(thread) = self.thread.take().filter(|_| !may_block) {
            wait_until(|| thread.is_finished());
        }
    }
}

impl Drop for Examiner {
    fn drop(&mut self) {
        self.close();
    }
}

fn collect(jvm: &Jvm, targets: Vec<Target>) -> Outcome {
    let began = clock::now();
    // HotSpot stops the collector's threads before it announces its exit.
    let has_run = !exiting::is_under_way() && jvm.jvmti.collect_garbage();
    Outcome {
        reached: has_run.then(|| vec![true; targets.len()]).ok_or(Failure::Exiting),
        cost: clock::now() - began,
    }
}

/// The thread's own state.
struct Marking<'a> {
    jvm: &'static Jvm,
    jni: Jni,
    threads: JavaThreads,
    bytes: u64,
    nanos: u64,
    shared: &'a Shared,
    heap: Option<HeapLayout>,
    /// An object that a pass must reach, until one has. A layout that is misread then gives no verdict.
    canary: Option<Weak>,
}

impl Marking<'_> {
    fn examine(&mut self, mut targets: Vec<Target>) -> Outcome {
        let (began, count) = (clock::thread_cpu_time(), targets.len());
        if self.heap.is_none() {
            self.heap = HeapLayout::discover(self.jvm, self.jni);
            self.canary = heap_layout::known_reachable(self.jni);
        }
        targets.extend(self.canary.as_ref().map(|canary| Target::In(canary.slot())));
        let reached = self.mark(&targets).and_then(|mut reached| {
            if reached.split_off(count).contains(&false) {
                self.heap = None;
                return Err(Failure::UnknownLayout);
            }
            self.canary = None;
            Ok(reached)
        });
        Outcome { reached, cost: clock::thread_cpu_time() - began }
    }

    fn mark(&self, targets: &[Target]) -> Result<Vec<bool>, Failure> {
        let (heap, jni) = (self.heap.as_ref().ok_or(Failure::UnknownLayout)?, self.jni);
        let bytes = self.bytes.min(headroom::memory().unwrap_or(u64::MAX) / 4) as usize;
        let (mut reached, mut passes, mut supervisor) =
            (vec![false; targets.len()], 0, supervisor(self.shared, self.nanos));
        let is_usable =
            |passes, reached: &[bool]| passes > 0 && (self.canary.is_none() || reached.last() == Some(&true));
        for _ in 0..MAX_TRIES {
            let outcome = self.jvm.jvmti.with_all_threads(jni, |all| {
                let addresses =
                    all.iter().filter_map(|thread| self.threads.address_of(jni, thread).non_null());
                Pass::new(heap, jni, bytes, &mut supervisor)?.run(
                    &Vec::from_iter(addresses),
                    targets,
                    &mut reached,
                )
            });
            match outcome.ok_or(Failure::NoThread)? {
                Ok(()) => passes += 1,
                Err(Stopped::Moved) => {}
                Err(Stopped::OutOfMemory) => return Err(Failure::OutOfMemory),
                Err(Stopped::Told) if is_usable(passes, &reached) => return Ok(reached),
                Err(Stopped::Told) => return Err(Failure::TooSlow),
            }
            if passes == PASSES || !reached.contains(&false) {
                return Ok(reached);
            }
            if is_usable(passes, &reached) {
                *lock(&self.shared.first_pass) = Some(reached.clone());
            }
        }
        Err(Failure::KeptMoving)
    }
}

/// Says whether an examination that begins now may go on, after any rest that it owes.
fn supervisor(shared: &Shared, most_cpu: u64) -> impl FnMut() -> bool {
    let (began, cpu_at_start) = (clock::now(), clock::thread_cpu_time());
    move || {
        let (elapsed, used) = (clock::now() - began, clock::thread_cpu_time() - cpu_at_start);
        let owed = (used.saturating_sub(BURST_NANOS) * (REST_RATIO + 1)).saturating_sub(elapsed);
        if owed > 0 && !shared.is_awaited.load(Relaxed) {
            std::thread::sleep(Duration::from_nanos(owed).min(LONGEST_REST));
        }
        !shared.is_cancelled.load(Relaxed) && used < most_cpu && elapsed < MAX_NANOS
    }
}
