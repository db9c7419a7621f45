//! The handler of a breakpoint or a uprobe, which may be on a function that the handler itself calls.
//!
//! So the event is off from before the first call of libc until after the last. A signal for nothing but the hits of
//! another probe's handler makes no such call, or two probes could set each other off without end.

use core::ffi::c_int;

use crate::arch::{self, Call};
use crate::clock::{self, Tid};
use crate::context::Context;
use crate::probe::Found;
use crate::sample_header::SampleHeader;
use crate::sampler::Sampler;
use crate::stacks;
use crate::thread_timer::{Driver, PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_ENABLE, Slot, ThreadTimer};

/// Handles the signal of a perf event if that is a probe of the calling thread's, and says whether it was.
pub(crate) fn handle(descriptor: c_int, context: Context, processor: usize) -> bool {
    let Some(slot) = Slot::of_descriptor(descriptor) else { return false };
    slot.with_timer(|timer| {
        let Driver::Probe(_, probe) = &mut timer.driver else { return false };
        let is_own = timer.tid == Tid::current();
        if is_own {
            switch(descriptor, PERF_EVENT_IOC_DISABLE);
            if probe.can_run_with(timer.ring)
                && probe
                    .find(timer.ring, context)
                    .is_none_or(|found| while_off(timer, &found, context, processor))
            {
                switch(descriptor, PERF_EVENT_IOC_ENABLE);
            }
        }
        is_own
    })
}

fn switch(descriptor: c_int, request: libc::Ioctl) {
    // SAFETY: neither request takes a pointer, and a slot's descriptor is open.
    unsafe { arch::system_call(Call::Ioctl, [descriptor as usize, request as usize, 0, 0]) };
}

/// All that may call libc. It is kept apart, so that the compiler moves none of that out.
#[inline(never)]
fn while_off(timer: &mut ThreadTimer, found: &Found, context: Context, processor: usize) -> bool {
    let Driver::Probe(descriptor, probe) = &mut timer.driver else { return true };
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    let before = clock::thread_cpu_time();
    let header =
        SampleHeader { event: timer.event, tid: timer.tid, time: clock::now(), ..SampleHeader::default() };
    let traps = stacks::without_alternate_stack(context, || {
        Sampler::with_active_on(processor, |sampler| probe.sample(header, found, context, sampler))
    });
    let handler_time = clock::thread_cpu_time().saturating_sub(before);
    let goes_on = probe.settle(*descriptor, traps.flatten().unwrap_or(0), handler_time);
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    goes_on
}
