//! The collector's stop-the-world pauses, as JVMTI announces them on the VM thread.
//!
//! The callbacks run inside the pause, so they only read clocks and memory, and never wait for another thread.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use jprof_sampler::clock;

use super::events::{Callbacks, Event};
use super::jvmti::{Capability, Jvmti};
use super::statistics::{Collections, Heap, SafepointCounts, Statistics, Text};
use super::{Jni, Jvm};
use crate::sync::lock;

const EVENTS: [Event; 2] = [Event::GarbageCollectionFinish, Event::GarbageCollectionStart];
/// With a drain every 20 ms, this is room for 12,000 pauses a second. Any more are only added up.
const QUEUE_LENGTH: usize = 256;

/// Rises at the start of each pause and at its end, so it is odd during one.
static EDGES: AtomicU64 = AtomicU64::new(0);
/// The nanoseconds of the pauses that have ended.
static PAUSED: AtomicU64 = AtomicU64::new(0);
/// The pause in progress, and how many announcements it has had. Only the VM thread uses it during a recording.
static BEGUN: Mutex<Option<(Pause, u32)>> = Mutex::new(None);
static QUEUE: LazyLock<(Sender<Pause>, Receiver<Pause>)> =
    LazyLock::new(|| crossbeam_channel::bounded(QUEUE_LENGTH));

/// Whether the collector has the application stopped now. It is one atomic load, and valid during every recording.
///
/// A pause begins once every thread has stopped, so the time to safepoint is not part of it.
pub fn in_progress() -> bool {
    EDGES.load(SeqCst) % 2 == 1
}

/// A number that changes whenever a pause begins or ends.
#[inline]
pub fn edges() -> u64 {
    EDGES.load(SeqCst)
}

/// The JVM's running totals at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// When, by `clock::now()`.
    pub time: u64,
    /// The announced pauses that have ended.
    pub pauses: u64,
    /// Their nanoseconds.
    pub paused: u64,
    /// The safepoints; `None` without the performance counters.
    pub safepoints: Option<SafepointCounts>,
    /// The collections.
    pub collections: Collections,
    /// The number that ZGC will give its next pause.
    pub zgc_pauses: u64,
}

impl Totals {
    fn now(statistics: &Statistics) -> Totals {
        Totals {
            pauses: EDGES.load(SeqCst) / 2,
            paused: PAUSED.load(SeqCst),
            safepoints: statistics.safepoints.as_ref().map(|it| it.read()),
            collections: statistics.heap.as_ref().map(Heap::collections).unwrap_or_default(),
            zgc_pauses: statistics.zgc_pauses.as_ref().map_or(0, |it| it.count()),
            time: clock::now(),
        }
    }
}

/// One pause.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// The totals at its start.
    pub before: Totals,
    /// When it ended.
    pub end: u64,
    /// The collections then.
    pub collections: Collections,
    /// The heap in use at its start and end; 0 if unknown.
    pub heap: [u64; 2],
    /// Empty if it has none, as G1's Remark has not, or if that is unknown.
    pub cause: Text,
}

struct PauseCallbacks;

impl Callbacks for PauseCallbacks {
    fn garbage_collection_start() {
        let (time, Some(statistics), Ok(mut begun)) = (clock::now(), Statistics::get(), BEGUN.try_lock())
        else {
            return;
        };
        if let Some((_, depth)) = &mut *begun {
            return *depth += 1;
        }
        EDGES.fetch_or(1, SeqCst);
        let before = Totals { time, ..Totals::now(statistics) };
        let heap = [statistics.heap.as_ref().and_then(Heap::used).unwrap_or(0), 0];
        *begun =
            Some((Pause { before, end: time, collections: before.collections, heap, cause: Text::EMPTY }, 1));
    }

    fn garbage_collection_finish() {
        let (Some(statistics), Ok(mut begun)) = (Statistics::get(), BEGUN.try_lock()) else { return };
        let is_outermost = |(_, depth): &mut (Pause, u32)| {
            *depth -= 1;
            *depth == 0
        };
        let Some((mut pause, _)) = begun.take_if(is_outermost) else { return };
        if let Some(heap) = &statistics.heap {
            (pause.collections, pause.heap[1]) = (heap.collections(), heap.used().unwrap_or(0));
            // Some collectors announce a pause while its cause is set, and others set the cause within the pause.
            let (before, after) = (pause.before.collections, pause.collections);
            let has_collected = (before.young, before.full) != (after.young, after.full);
            let cause = heap.cause().or_else(|| has_collected.then(|| heap.last_cause())?);
            pause.cause = cause.unwrap_or(Text::EMPTY);
        }
        pause.end = clock::now();
        // In a full queue, sending would wait for the receiver to finish with its slot.
        if QUEUE.0.len() < QUEUE_LENGTH - 1 {
            let _ = QUEUE.0.try_send(pause);
        }
        PAUSED.fetch_add(pause.end - pause.before.time, SeqCst);
        EDGES.fetch_add(1, SeqCst);
    }
}

/// Has the JVM announce its pauses, until it is dropped.
pub struct GcPauses {
    jvmti: Jvmti,
    statistics: &'static Statistics,
}

impl GcPauses {
    /// Begins with the next pause.
    pub fn watch(jvm: &Jvm, statistics: &'static Statistics) -> Result<GcPauses, String> {
        static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
        let jvmti = ENVIRONMENT.get_or_init(|| {
            let jvmti = jvm.new_jvmti()?;
            jvmti.add_capability(Capability::GarbageCollectionEvents)?;
            jvmti.set_callbacks::<PauseCallbacks>()?;
            Ok(jvmti)
        });
        let pauses = GcPauses { jvmti: jvmti.clone()?, statistics };
        QUEUE.1.try_iter().for_each(drop);
        pauses.jvmti.set_events(&EVENTS, true)?;
        Ok(pauses)
    }

    /// Adds the pauses that have ended to `pauses`, and gives the totals after them, unless another has begun.
    pub fn take(&self, pauses: &mut Vec<Pause>) -> Option<Totals> {
        let edges = EDGES.load(SeqCst);
        pauses.extend(QUEUE.1.try_iter().take(QUEUE_LENGTH));
        let (first, second) = (Totals::now(self.statistics), Totals::now(self.statistics));
        let is_steady = (first.safepoints, first.collections) == (second.safepoints, second.collections);
        (is_steady && edges.is_multiple_of(2) && EDGES.load(SeqCst) == edges).then_some(second)
    }

    /// Returns once the safepoint in progress has ended, if there is one: no thread can enter the JVM until then.
    pub fn wait_out_safepoint(&self, jni: Jni) {
        jni.frame(|_| Some(()));
    }
}

impl Drop for GcPauses {
    fn drop(&mut self) {
        let _ = self.jvmti.set_events(&EVENTS, false);
        // After a failure of the agent, a pause's end goes unseen.
        *lock(&BEGUN) = None;
        EDGES.fetch_and(!1, SeqCst);
    }
}
