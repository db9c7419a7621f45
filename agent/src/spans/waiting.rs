//! Asks about a context that waits for its task, without taking it over.

use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock;
use jprof_sampler::spans::Slot;

use super::caller::Caller;
use super::entry::Entry;
use super::handoff::{self, Copied, HandoffKey};
use super::runtime;

fn saved(key: HandoffKey) -> Option<Slot<'static>> {
    runtime::if_active()?.store.handoffs.find(key.key()).next()
}

/// Whether a context waits under a key.
pub fn is_waiting(key: HandoffKey) -> bool {
    saved(key).is_some()
}

/// Has the time in the queue begin now, and says whether a context waits under the key.
pub fn requeue(key: HandoffKey) -> bool {
    saved(key).inspect(|saved| saved.note().store(clock::now(), Relaxed)).is_some()
}

impl Caller {
    fn active_slot(self) -> Option<Slot<'static>> {
        self.slot(runtime::if_active()?)
    }

    /// Whether it has taken a context over.
    pub fn is_in_task(self) -> bool {
        let has_barrier =
            |slot: Slot| (1..=slot.state().depth()).any(|depth| Entry::at(&slot, depth).hops().is_some());
        self.active_slot().is_some_and(has_barrier)
    }

    /// Forgets the context under a key if the thread is in that context now, and says whether it is.
    pub fn absorb(self, key: HandoffKey) -> bool {
        let context = |slot: Slot| Copied::of(&slot, slot.state().depth());
        let both = self.active_slot().filter(|slot| slot.state().depth() > 0).zip(saved(key));
        let is_same = both.is_some_and(|(own, saved)| context(own).is_same(&context(saved)));
        if is_same {
            handoff::forget(key);
        }
        is_same
    }
}
