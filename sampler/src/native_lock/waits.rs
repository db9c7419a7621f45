//! Times the waits for native locks, and lists those in progress so that one which never ends is seen too.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use jprof_walk::{Address, Registers};

use super::fast_path::Attempt;
use crate::arch::{self, CacheAligned};
use crate::clock::{self, Tid};
use crate::hook::{Hook, HookedCall, HookedEvent};
use crate::random::{self, Random};
use crate::sample_header::EventIndex;
use crate::sampler::Sampler;

const ENTRIES: usize = 2048;
/// How many entries a thread tries. If it finds none, its wait is seen only once it ends.
const PROBES: usize = 16;
/// The values of [`Entry::since`] that are no time.
const FREE: u64 = 0;
const CLAIMED: u64 = 1;
/// A call that only looked as if it would wait has not done so if it took fewer nanoseconds.
const SHORTEST_SLEEP: u64 = 1000;

/// The event.
pub static EVENT: HookedEvent = HookedEvent::closed();
/// When it was opened. A wait that began in an earlier recording counts from then.
static OPENED: AtomicU64 = AtomicU64::new(0);
/// By [`Caller`], the nanoseconds that a sample stands for at least.
static THRESHOLDS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static WAITS: [CacheAligned<Entry>; ENTRIES] = [const { CacheAligned(Entry::free()) }; ENTRIES];

/// Whose code asks for a lock. It is a sample's tag.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// Any library but libjvm.
    Application = 0,
    /// HotSpot.
    Jvm = 1,
}

/// A wait in progress.
struct Entry {
    /// The time up to which it has been accounted for. Whoever changes that accounts for the difference.
    since: AtomicU64,
    hook: AtomicPtr<Hook>,
    /// The thread's id, and the [`Caller`] in the high half.
    who: AtomicU64,
    /// HotSpot's `Thread`, or 0.
    thread: AtomicU64,
    /// The registers of [`time`], whose callers' frames stay as they are for the length of the wait.
    place: [AtomicU64; 3],
    /// By [`Caller`], the sum of the chances of the short waits of the threads whose first choice this entry is.
    phases: [AtomicU32; 2],
}

impl Entry {
    const fn free() -> Entry {
        Entry {
            since: AtomicU64::new(FREE),
            hook: AtomicPtr::new(null_mut()),
            who: AtomicU64::new(0),
            thread: AtomicU64::new(0),
            place: [const { AtomicU64::new(0) }; 3],
            phases: [const { AtomicU32::new(0) }; 2],
        }
    }
}

/// Has the hooks take samples for this event.
pub fn open(event: EventIndex, interval: u64) {
    let mut random = Random::seeded(0);
    for phase in WAITS.iter().flat_map(|entry| &entry.0.phases) {
        phase.store(random.below(1 << u32::BITS) as u32, Relaxed);
    }
    THRESHOLDS.iter().for_each(|threshold| threshold.store(interval, Relaxed));
    OPENED.store(clock::now(), Relaxed);
    EVENT.open(event);
}

/// Has this caller's waits that are shorter than `nanos` sampled by chance.
pub fn set_threshold(caller: Caller, nanos: u64) {
    THRESHOLDS.get(caller as usize).inspect(|threshold| threshold.store(nanos, Relaxed));
}

/// Makes the call that `lock` stands for, which may wait, and gives its result.
#[inline(never)]
pub(super) fn time(hook: &'static Hook, caller: Caller, attempt: Attempt, lock: &dyn Fn() -> c_int) -> c_int {
    let (began, tid, place) = (clock::now(), Tid::remembered(), arch::here());
    let choice = |rank: usize| WAITS.get((tid.0 as usize).wrapping_add(rank) % ENTRIES).map(|entry| &entry.0);
    let claim = |entry: &&Entry| entry.since.compare_exchange(FREE, CLAIMED, Acquire, Relaxed).is_ok();
    let entry = (0..PROBES).filter_map(choice).find(claim);
    if let Some(entry) = entry {
        let thread = Sampler::with_active(|sampler| sampler.java_threads().current_of_any_kind());
        entry.hook.store(core::ptr::from_ref(hook).cast_mut(), Relaxed);
        entry.who.store(u64::from(tid.0) | (caller as u64) << u32::BITS, Relaxed);
        entry.thread.store(thread.unwrap_or_default().0, Relaxed);
        entry.place.iter().zip(place).for_each(|(saved, register)| saved.store(register.0, Relaxed));
        entry.since.store(began, Release);
    }
    let result = lock();
    let since = entry.map_or(began, |entry| entry.since.swap(FREE, AcqRel)).max(OPENED.load(Relaxed));
    let size = clock::now().saturating_sub(since);
    let has_waited = matches!(result, 0 | libc::ETIMEDOUT | libc::EOWNERDEAD | libc::ENOTRECOVERABLE)
        && (attempt == Attempt::Held || size >= SHORTEST_SLEEP);
    if has_waited
        && let Some(phase) = choice(0).and_then(|entry| entry.phases.get(caller as usize))
        && let Some(threshold) = THRESHOLDS.get(caller as usize)
        && let Some(weight) = random::pass(phase, size, threshold.load(Relaxed))
    {
        EVENT.record(HookedCall { function: hook.name, time: since, weight, size, tag: caller as u64 });
    }
    result
}

/// Takes a sample of each wait in progress that has gone unaccounted for at least so many nanoseconds.
pub fn record_in_progress(least: u64) {
    Sampler::with_active(|sampler| {
        let Some(event) = EVENT.index() else { return };
        let opened = OPENED.load(Relaxed);
        for CacheAligned(entry) in &WAITS {
            let since = entry.since.load(Acquire);
            if since <= CLAIMED {
                continue;
            }
            let (now, time) = (clock::now(), since.max(opened));
            let (size, who) = (now.saturating_sub(time), entry.who.load(Relaxed));
            // SAFETY: the pointer is null or a static's.
            let Some(hook) = (unsafe { entry.hook.load(Relaxed).as_ref() }) else { continue };
            let tid = Tid(who as u32);
            if size < least {
                continue;
            }
            // A thread that was cancelled in its wait has left the entry behind.
            if tid.cpu_time().is_none() {
                let _ = entry.since.compare_exchange(since, FREE, AcqRel, Relaxed);
                continue;
            }
            let [pc, sp, fp] = &entry.place;
            let saved = |register: &AtomicU64| Address(register.load(Relaxed));
            let call = HookedCall { function: hook.name, time, weight: size, size, tag: who >> u32::BITS };
            // If the wait is the same after the walk, its frames were there throughout.
            sampler.record_other_hooked(
                call.header(event, tid),
                &call,
                saved(&entry.thread),
                &Registers::new(saved(pc), saved(sp), saved(fp)),
                &mut |_| entry.since.compare_exchange(since, now, AcqRel, Relaxed).is_ok(),
            );
        }
    });
}
