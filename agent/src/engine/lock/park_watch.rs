//! Keeps the hook on `park` bound, and knows for how long it may not have been.

use std::time::Duration;

use jprof_sampler::clock;

use super::callbacks::{self, Shared};
use crate::jvm::Jni;
use crate::jvm::hook::{Bound, MAX_BINDINGS};
use crate::jvm::park_hook;

/// What one recording knows of the hook.
#[derive(Default)]
pub struct ParkWatch {
    /// When a park was last seen to reach the hook.
    last_reached: Option<u64>,
    bindings: u32,
    /// The nanoseconds of this window in which another agent's function may have been in its place.
    gap: u64,
    is_lost: bool,
}

impl ParkWatch {
    /// Says whether the hook has had to be bound again.
    pub fn check(&mut self, shared: &Shared, jni: Jni) -> bool {
        if self.bindings > MAX_BINDINGS {
            self.is_lost = true;
            return false;
        }
        let bound = park_hook::observe(shared.inspector.jvm, jni, callbacks::around_park);
        self.bindings += u32::from(bound != Some(Bound::Already));
        self.is_lost = bound.is_none();
        let before = bound.and_then(|_| self.last_reached.replace(clock::now()));
        let gap = before.filter(|_| bound == Some(Bound::Anew)).map(|before| clock::now() - before);
        self.gap += gap.unwrap_or(0);
        gap.is_some()
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        self.gap = 0;
    }

    /// What the user should know.
    pub fn note(&self) -> Option<String> {
        match (self.is_lost, self.gap) {
            (true, _) => Some(
                "Waits for java.util.concurrent locks are missing; -e wall --state lock shows them.".into(),
            ),
            (false, 0) => None,
            (false, gap) => Some(format!(
                "Another agent rebound Unsafe.park, so up to {:.0?} of the waits for java.util.concurrent locks were not seen.",
                Duration::from_nanos(gap)
            )),
        }
    }
}
