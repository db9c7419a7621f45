//! Takes the calling thread's whole stack from inside a hook.

use core::sync::atomic::{AtomicU16, Ordering::SeqCst};

use crate::arch;
use crate::clock::Tid;
use crate::context::Context;
use crate::hooked_call::HookedCall;
use crate::sample_header::EventIndex;
use crate::sampler::Sampler;
use crate::{fault, stacks};

/// In place of an event's index.
const CLOSED: u16 = u16::MAX;

/// The event that some hooks' samples belong to, while a recording has it.
pub struct HookedEvent(AtomicU16);

impl HookedEvent {
    /// One that takes no samples.
    pub const fn closed() -> HookedEvent {
        HookedEvent(AtomicU16::new(CLOSED))
    }

    /// Takes samples for the event at this position.
    pub fn open(&self, event: EventIndex) {
        self.0.store(event.0.into(), SeqCst);
    }

    /// Takes no more, though one may still be on its way.
    pub fn close(&self) {
        self.0.store(CLOSED, SeqCst);
    }

    /// Whether it takes samples.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.0.load(SeqCst) != CLOSED
    }

    /// Its position. Read while the sampler is held, that cannot be an earlier recording's.
    pub(crate) fn index(&self) -> Option<EventIndex> {
        u8::try_from(self.0.load(SeqCst)).ok().map(EventIndex)
    }

    /// Takes the stack of the hook's caller, and says whether it found room. A sample that did not is counted.
    ///
    /// The walk runs as in the signal handler: on a handler's stack, with only faults unblocked. So it needs next to none
    /// of the thread's stack, and no other handler, which might call a hook or never return, comes between.
    #[inline(never)]
    pub fn record(&self, call: HookedCall) -> bool {
        // SAFETY: `errno` is this thread's.
        let errno = unsafe { *libc::__errno_location() };
        let (place, processor, mut is_recorded) = (arch::here(), arch::processor(), false);
        fault::with_only_faults_unblocked(|| {
            Sampler::with_active_on(processor, |sampler| {
                let Some(event) = self.index() else { return };
                let mut has_walked = None;
                stacks::run_on_one(processor, &mut || {
                    let saved = arch::context_at(place, fault::may_use_alternate_stack());
                    let (context, header) = (Context(&saved), call.header(event, Tid::remembered()));
                    has_walked = stacks::without_alternate_stack(context, || {
                        sampler.record_hooked(header, &call, context)
                    });
                });
                match has_walked {
                    Some(has_fitted) => is_recorded = has_fitted,
                    None => sampler.count_dropped(event),
                }
            })
        });
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = errno };
        is_recorded
    }
}
