//! Samples the virtual threads that are parked for a lock off any carrier, where no hook sees them.

use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock::{self, Tid};

use super::callbacks::Shared;
use crate::engine::Setup;
use crate::engine::pending_sample::PendingSample;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::engine::virtual_threads::VirtualThreads;
use crate::engine::worker::Worker;

const SHORTEST_TICK: u64 = 10_000_000;
/// The threads whose blocker is read at each tick, however many there are.
const LOOKED_AT: usize = 128;
/// Of those that wait for a lock, the most whose stack is taken.
const MOST_STACKS: usize = 10;
/// With deep stacks, ticks are skipped to stay within one part in this many of a processor.
const DUTY: u64 = 20;

/// Starts the thread that does it.
pub fn start(setup: &Setup, shared: &'static Shared, mut threads: VirtualThreads) -> Result<Worker, String> {
    let Shared { observer, kinds, inbox, threshold, .. } = shared;
    Worker::start(setup.interval.max(SHORTEST_TICK), |ticks| {
        setup.jvm.spawn(setup.jni, c"jprof-lock", move |jni| {
            let sieve = SystematicSampler::shuffled();
            let mut ticks = ticks.using_at_most_one_part_in(DUTY);
            while let Some(span) = ticks.next() {
                let mut waiting = Vec::new();
                threads.sample_unmounted(jni, LOOKED_AT, |thread, stands_for| {
                    let thread = kinds.awaited_by(jni, thread).and_then(|_| jni.global(thread));
                    waiting.extend(thread.map(|thread| ((span as f64 * stands_for) as u64, thread)));
                });
                sieve.thin(&mut waiting, MOST_STACKS, threshold.load(Relaxed), |(weight, _)| weight);
                for (weight, thread) in waiting {
                    inbox.post(|tracing| {
                        jni.frame(|| {
                            let lock = kinds.awaited_by(jni, thread.object())?;
                            let seen = observer.look(jni, thread.object(), Tid(0), tracing.depth);
                            // A thread that has got the lock meanwhile has a stack of other code.
                            kinds
                                .awaited_by(jni, thread.object())
                                .filter(|&again| jni.is_same(again, lock))?;
                            let (class, time) =
                                (observer.class_of(jni, lock), clock::now().saturating_sub(span));
                            Some((PendingSample { class, time, weight, size: span, ..seen }, ()))
                        })
                    });
                }
                if !threads.were_seen {
                    ticks.doze();
                }
            }
        })
    })
}
