//! Samples the virtual threads that are off any carrier and have no event: those that are parked for a lock, and
//! those that get a monitor back after `Object.wait`.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock::{self, Tid};

use super::callbacks::Shared;
use crate::engine::Setup;
use crate::engine::pending_sample::PendingSample;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::engine::unmounted::{Schedule, UnmountedSampler};
use crate::jvm::Global;
use crate::jvm::reentries::BlockedVirtualThreads;
use crate::jvm::virtual_threads::VirtualThreads;

/// The least nanoseconds between two looks.
pub const SHORTEST_TICK: u64 = 10_000_000;
/// The threads that are looked at at each tick, however many there are.
pub const LOOKED_AT: usize = 128;
/// Of those that wait for a lock, the most whose stack is taken.
pub const MAX_STACKS: usize = 10;
/// See [`Schedule::duty`].
const DUTY: u64 = 20;

/// Starts what does it.
pub fn start(
    setup: &Setup,
    shared: &'static Shared,
    threads: VirtualThreads,
) -> Result<UnmountedSampler, String> {
    let Shared { inspector, locks, queue, threshold, waits, reentries, .. } = shared;
    let schedule = Schedule {
        name: c"jprof-lock",
        interval: setup.interval.max(SHORTEST_TICK),
        duty: DUTY,
        is_sparser_under_load: false,
    };
    let sampler = SystematicSampler::shuffled();
    let blocked = OnceCell::new();
    UnmountedSampler::start(setup, schedule, threads, move |jni, threads, span| {
        let (mut waiting, mut reentering) = (Vec::new(), Vec::new());
        threads.sample_unmounted(jni, LOOKED_AT, |thread, stands_for| {
            let (weight, blocked) =
                ((span as f64 * stands_for) as u64, blocked.get_or_init(|| BlockedVirtualThreads::find(jni)));
            if !blocked.as_ref().is_some_and(|blocked| blocked.has(jni, thread)) {
                let thread = locks.with_awaited(jni, thread, |_| Global::new(jni, thread)).flatten();
                waiting.extend(thread.map(|thread| (weight, thread)));
            } else if waits.with(inspector.java_threads.id_of(jni, thread), |_| ()).is_none() {
                let class = reentries.and_then(|it| it.class_of(it.monitor_of_unmounted(thread)?));
                reentering.extend(Global::new(jni, thread).map(|thread| (weight, thread, class)));
            }
        });
        sampler.thin(&mut reentering, MAX_STACKS, threshold.load(Relaxed), |(weight, ..)| weight);
        for (weight, thread, class) in reentering {
            queue.push(|depth| {
                let seen = inspector.inspect(jni, &thread, Tid(0), depth);
                let class = reentries.map(|it| it.class_name(class)).unwrap_or_default();
                let time = clock::now().saturating_sub(span);
                shared.is_in_object_wait(jni, &seen).then_some(PendingSample {
                    class,
                    time,
                    weight,
                    size: span,
                    ..seen
                })
            });
        }
        sampler.thin(&mut waiting, MAX_STACKS, threshold.load(Relaxed), |(weight, _)| weight);
        for (weight, thread) in waiting {
            queue.push(|depth| {
                locks.with_awaited(jni, &thread, |lock| {
                    let seen = inspector.inspect(jni, &thread, Tid(0), depth);
                    // A thread that has run meanwhile has a stack of other code, even if it has parked again.
                    let is_still = locks.with_awaited(jni, &thread, |again| jni.is_same(again, lock))?;
                    (is_still && shared.is_yielding(jni, &seen)).then_some(())?;
                    let (class, time) = (inspector.class_of(jni, lock), clock::now().saturating_sub(span));
                    Some(PendingSample { class, time, weight, size: span, ..seen })
                })?
            });
        }
    })
}
