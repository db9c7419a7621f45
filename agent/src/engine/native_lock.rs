//! The event `nativelock`: the time that threads wait for pthread mutexes and rwlocks.
//!
//! The hooks are in `jprof_sampler::native_lock`. HotSpot's own waits have a label, and a threshold apart, so that a crowd
//! of them costs the application's no detail.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jprof_profile::model::{Coverage, LabelSet, Sample, ThreadState};
use jprof_sampler::clock;
use jprof_sampler::native_lock::{self, Caller, EVENT, HOOKS, JVM_MUTEX_LOCK, LIBC, MUTEX_LOCK};

use super::rate_limiter::RateLimiter;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::imports::{self, HookSet, Interception};
use crate::{dispositions, threads};

const SECOND: u64 = 1_000_000_000;
/// A wait this long is reported in pieces, so that a deadlock shows in `top` and if the JVM is killed.
const LONG_WAIT: u64 = 5 * SECOND;
/// The samples in a second, for each caller. A stack is taken while the lock is held, so more would slow that lock.
const MIN_BUDGET: u64 = 2000;
const CALLERS: [Caller; 2] = [Caller::Application, Caller::Jvm];
const TRY_FUNCTIONS: [&str; 3] =
    ["pthread_mutex_trylock", "pthread_rwlock_tryrdlock", "pthread_rwlock_trywrlock"];

/// By [`Caller`]. The C library's own locks are mostly no pthread mutexes, and it takes the rest without a slot.
static SETS: [HookSet; 2] = [
    HookSet {
        hooks: &HOOKS,
        essential: &[],
        wanted: |import| !(*import.hook == MUTEX_LOCK && import.importer.is_libjvm()),
    },
    HookSet { hooks: &[&JVM_MUTEX_LOCK], essential: &[], wanted: |import| import.importer.is_libjvm() },
];

/// The engine.
pub struct NativeLock {
    /// Empty after the stop.
    interceptions: Vec<Interception>,
    /// By [`Caller`].
    limiters: [RateLimiter; 2],
    next_long_waits: u64,
    /// What the interceptions had to say at the stop.
    notes: Vec<String>,
}

/// Whether this is a glibc whose `tryrdlock` and `trywrlock` can leave other threads asleep (its bug 23844).
fn has_faulty_rwlocks() -> bool {
    // SAFETY: where the function exists it takes nothing, and gives a static C string.
    let version = unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"gnu_get_libc_version".as_ptr());
        let function =
            std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> *const c_char>>(function);
        function.map(|function| CStr::from_ptr(function()).to_string_lossy())
    };
    let minor =
        version.and_then(|version| version.strip_prefix("2.")?.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| (25..=29).contains(&minor))
}

/// Tells the hooks where the C library's `trylock` functions are.
fn describe_libc() -> Result<(), String> {
    let library = imports::libc_part_with(dispositions::guard_faults()?, TRY_FUNCTIONS[0])
        .ok_or("nativelock needs the locks of glibc or musl, and the JVM has neither; use -e wall")?;
    let (code, usable) = (library.code_span(), if has_faulty_rwlocks() { 1 } else { TRY_FUNCTIONS.len() });
    LIBC.is_musl.store(library.is_musl(), Relaxed);
    for (function, name) in LIBC.try_functions.iter().zip(TRY_FUNCTIONS).take(usable) {
        function.store(library.address_of(name).unwrap_or(0) as usize, Relaxed);
    }
    LIBC.code.iter().zip([code.start, code.end]).for_each(|(bound, at)| bound.store(at as usize, Relaxed));
    Ok(())
}

impl NativeLock {
    /// Puts the hooks in.
    pub fn start(setup: Setup) -> Result<NativeLock, String> {
        describe_libc()?;
        let (interceptions, now) =
            (SETS.iter().map(imports::intercept).collect::<Result<_, _>>()?, clock::now());
        native_lock::open(setup.event, setup.interval);
        let limiters = CALLERS.map(|_| RateLimiter::new(setup.interval, LONG_WAIT, now));
        Ok(NativeLock { interceptions, limiters, next_long_waits: now, notes: Vec::new() })
    }

    /// Acts only once: by the time that a stopped engine is dropped, another may be running.
    fn switch_off(&mut self) {
        if !self.interceptions.is_empty() {
            EVENT.close();
            self.notes = self.interceptions.drain(..).flat_map(|interception| interception.notes()).collect();
        }
    }
}

impl Engine for NativeLock {
    fn take(&mut self, Captured { header, mut sample, .. }: Captured, collector: &mut Collector) {
        if threads::is_own(header.tid) {
            return;
        }
        let is_jvm = header.tag == Caller::Jvm as u64;
        self.limiters[usize::from(is_jvm)].count(1);
        if is_jvm {
            sample.labels = collector.tables.label_set(LabelSet::new([LabelSet::JVM_MUTEX]));
        }
        collector.tables.add(Sample { state: ThreadState::Lock, ..sample });
    }

    fn before_drain(&mut self) {
        let now = clock::now();
        if now >= self.next_long_waits && !self.interceptions.is_empty() {
            self.next_long_waits = now + SECOND;
            native_lock::record_in_progress(LONG_WAIT);
        }
    }

    fn tick(&mut self, _: &mut Collector) {
        // One tick serves every set.
        let Some(interception) = self.interceptions.first() else { return };
        interception.tick();
        for (caller, limiter) in CALLERS.into_iter().zip(&mut self.limiters) {
            let budget = MIN_BUDGET.max(2 * SECOND / limiter.interval);
            native_lock::set_threshold(caller, limiter.adjust(budget, clock::now()));
        }
    }

    fn before_flush(&mut self) {
        if !self.interceptions.is_empty() {
            native_lock::record_in_progress(1);
        }
    }

    fn window_ended(&mut self) {
        self.limiters.iter_mut().for_each(RateLimiter::window_ended);
    }

    fn describe(&self, coverage: &mut Coverage) {
        coverage.engine = "hooks".into();
        coverage
            .notes
            .extend(self.interceptions.iter().flat_map(Interception::notes).chain(self.notes.clone()));
        for (limiter, locks) in self.limiters.iter().zip(["the application's locks", "the JVM's own locks"]) {
            if limiter.highest() > 2 * limiter.interval {
                let highest = Duration::from_nanos(limiter.highest());
                coverage.notes.push(format!(
                    "So many threads waited for {locks} that the interval was raised, to {highest:.0?} at most; \
                     weights allow for that."
                ));
            }
        }
    }

    fn stop(&mut self) {
        self.before_flush();
        self.switch_off();
    }
}

impl Drop for NativeLock {
    fn drop(&mut self) {
        self.switch_off();
    }
}
