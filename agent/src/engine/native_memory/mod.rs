//! The events `nativemem` and `unfreed`, from hooks on the allocator and on `mmap`.
//!
//! One set of hooks serves both, so the engine of the first does all the work.

mod flood;
mod policy;
mod throttle;
mod unfreed;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use jprof_profile::model::{Coverage, EventKind, StackId};
use jprof_sampler::clock;
use jprof_sampler::native_memory::points::STRATA;
use jprof_sampler::native_memory::{self, NativeMemory, Settings, Ticket};

use self::flood::Flood;
use self::throttle::Throttle;
use self::unfreed::Unfreed;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::handler_memory::Zeroed;
use crate::imports::Interception;
use crate::sync::lock;
use crate::threads;

/// It is never unmapped, because a hook may still be running at the end of a recording.
static SHARED: OnceLock<Zeroed<NativeMemory>> = OnceLock::new();
/// What the engine last had to say of `unfreed`, for [`Companion`], whose event comes later.
static UNFREED_NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Whether the last attempt to start the engine succeeded.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Starts the engine for either event.
pub fn start(setup: Setup, is_default: bool) -> Result<Box<dyn Engine>, String> {
    let (all, unfreed) = (setup.position(EventKind::NativeMem), setup.position(EventKind::Unfreed));
    if all.is_some_and(|all| all != setup.event) {
        return match HAS_STARTED.load(Relaxed) {
            true => Ok(Box::new(Companion)),
            false => Err("it follows the samples of nativemem, which has to start before it".into()),
        };
    }
    HAS_STARTED.store(false, Relaxed);
    let shared = match SHARED.get() {
        Some(shared) => shared,
        None => {
            // SAFETY: the type allows for zeros at any time.
            let mapped = unsafe { Zeroed::map() }
                .map_err(|error| format!("cannot map memory for nativemem's tables in the JVM: {error}"))?;
            // A child keeps the hooks and has no control thread to stop them. With zeros they take no stack.
            mapped.hide_from_children();
            SHARED.get_or_init(|| mapped)
        }
    };
    shared.clear().map_err(|error| format!("cannot clear nativemem's tables in the JVM: {error}"))?;
    // Every library's frees have their hooks before the first block is sampled.
    let interception = policy::intercept(unfreed.is_some())?;
    let state = shared.0;
    (0..STRATA).for_each(|stratum| state.points.set_interval(stratum, setup.interval));
    state.points.set_burst(u64::MAX);
    let throttle =
        is_default.then(|| Throttle::new(state, setup.interval, setup.sampling.is_frugal, clock::now()));
    let unfreed = unfreed.map(|event| Unfreed::new(state, event, setup.sampling));
    state.open(Settings {
        event: setup.event,
        wants_all: all.is_some(),
        limit: unfreed.as_ref().map_or(0, Unfreed::limit),
        page_size: crate::arch::page_size(),
        nested: policy::code_of_calloc(),
    });
    HAS_STARTED.store(true, Relaxed);
    let (interception, wants_all) = (Some(interception), all.is_some());
    Ok(Box::new(Allocations {
        shared,
        interception,
        import_notes: Vec::new(),
        flood: Flood::default(),
        wants_all,
        throttle,
        unfreed,
    }))
}

struct Allocations {
    shared: &'static Zeroed<NativeMemory>,
    /// `None` after the stop.
    interception: Option<Interception>,
    /// The notes that it had then.
    import_notes: Vec<String>,
    /// Whether `nativemem` is recorded.
    wants_all: bool,
    flood: Flood,
    /// `None` if the interval is fixed.
    throttle: Option<Throttle>,
    /// `None` with `--nofree`.
    unfreed: Option<Unfreed>,
}

impl Engine for Allocations {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        let ticket = Some(Ticket(header.tag)).filter(|ticket| ticket.0 != 0);
        // The agent's threads come here through libjvm and libc.
        if threads::is_own(header.tid) {
            return ticket.into_iter().for_each(|ticket| self.shared.0.forget(ticket));
        }
        if self.wants_all {
            self.flood.add(sample, &mut collector.tables);
        }
        if let (Some(unfreed), Some(ticket)) = (&mut self.unfreed, ticket) {
            unfreed.follow(ticket, sample, header.time, collector);
        }
    }

    fn tick(&mut self, collector: &mut Collector) {
        self.flood.end_drain(&mut collector.tables);
        if let Some(interception) = &self.interception {
            interception.tick();
            self.throttle.iter_mut().for_each(|throttle| throttle.tick(clock::now()));
        }
        self.unfreed.iter_mut().for_each(|unfreed| unfreed.tick(collector));
    }

    fn can_wait(&self) -> bool {
        self.throttle.as_ref().is_some_and(Throttle::is_settled)
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.unfreed.iter_mut().for_each(|unfreed| unfreed.publish(collector));
    }

    fn window_ended(&mut self) {
        self.throttle.iter_mut().for_each(Throttle::window_ended);
        self.unfreed.iter_mut().for_each(Unfreed::window_ended);
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.unfreed.iter_mut().for_each(|unfreed| unfreed.carry_over(carry));
    }

    fn describe(&self, coverage: &mut Coverage) {
        let mut notes =
            self.interception.as_ref().map_or_else(|| self.import_notes.clone(), Interception::notes);
        notes.extend(self.throttle.as_ref().and_then(Throttle::note));
        let own = self.unfreed.iter().flat_map(Unfreed::notes);
        *lock(&UNFREED_NOTES) = notes.iter().cloned().chain(own).collect();
        match self.wants_all {
            true => describe(coverage, notes),
            false => Companion.describe(coverage),
        }
    }

    fn stop(&mut self) {
        if let Some(interception) = self.interception.take() {
            native_memory::close();
            self.unfreed.iter_mut().for_each(Unfreed::stop);
            self.import_notes = interception.notes();
        }
    }
}

impl Drop for Allocations {
    fn drop(&mut self) {
        self.stop();
        // This only gives the pages back. The next recording clears them again, and reports a failure.
        let _ = self.shared.clear();
    }
}

/// The engine of `unfreed` where `nativemem`'s takes its samples.
struct Companion;

impl Engine for Companion {
    fn describe(&self, coverage: &mut Coverage) {
        describe(coverage, lock(&UNFREED_NOTES).clone());
    }

    fn stop(&mut self) {}
}

fn describe(coverage: &mut Coverage, notes: Vec<String>) {
    coverage.engine = "hooks".into();
    (coverage.inexact_known, coverage.kernel_frames) = (false, None);
    coverage.notes.extend(notes);
}
