//! Accounts for the waits that have no event at one of their ends: those that began before the
//! recording, and those that are still in progress, as in a deadlock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::random::Random;
use jprof_walk::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::callbacks::Shared;
use super::waits::{MonitorClass, Wait};
use crate::engine::pending_sample::PendingSample;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::jvm::reentries::carrier_of;
use crate::jvm::virtual_threads::VirtualThreads;
use crate::jvm::{Global, GlobalThread, Jni, ThreadObject, management};
use crate::sync::{lock, wait_until};

/// Before JDK 17, each stack of another thread costs a safepoint. Past this many, a subset stands for all.
const MAX_STACKS: usize = 256;
/// The virtual threads that are looked at for waits that began before the recording.
const MAX_VIRTUAL: usize = 2048;
/// One look asks for monitors' classes for this many nanoseconds after the first answer, since the JVM may be exiting.
const LONGEST_MONITOR_QUERIES: u64 = 500_000_000;

/// A park that began before the hook was watching. Its end is found by looking.
struct InheritedPark {
    thread: GlobalThread,
    stands_for: f64,
    /// Its `time` is that up to which the wait has been accounted for.
    pending: PendingSample,
}

/// Looks at other threads' waits, from the control thread.
pub struct OngoingWaits {
    shared: &'static Shared,
    jni: Jni,
    depth: usize,
    sampler: SystematicSampler,
    parks: Vec<InheritedPark>,
    last_look: u64,
    /// Whether the JVM has failed to say which monitor a thread waits for.
    monitors_are_hidden: bool,
}

impl OngoingWaits {
    /// Finds the waits in progress. The callbacks are already on, so that none falls between.
    pub fn begin(
        shared: &'static Shared,
        jni: Jni,
        depth: usize,
        virtual_threads: Option<&mut VirtualThreads>,
    ) -> OngoingWaits {
        let now = clock::now();
        let mut ongoing = OngoingWaits {
            shared,
            jni,
            depth,
            sampler: SystematicSampler::shuffled(),
            parks: Vec::new(),
            last_look: now,
            monitors_are_hidden: false,
        };
        let (inspector, inherited) = (&shared.inspector, Wait { is_inherited: true, ..Wait::since(now) });
        inspector.jvm.jvmti.with_all_threads(jni, |all| {
            for thread in all {
                if ongoing.is_entering(thread) {
                    shared.add_wait(inspector.java_threads.id_of(jni, thread), inherited.clone());
                }
            }
        });
        ongoing.inherit_parks_since(now);
        if let Some(virtual_threads) = virtual_threads {
            virtual_threads.sample(jni, MAX_VIRTUAL, |thread, stands_for, is_mounted| {
                if ongoing.is_blocked(thread) && !ongoing.is_virtual_reentry(thread, is_mounted) {
                    let virtual_thread = Global::new(jni, thread).map(Arc::new);
                    let wait = Wait { stands_for, virtual_thread, ..inherited.clone() };
                    shared.add_wait(inspector.java_threads.id_of(jni, thread), wait);
                } else if is_mounted && ongoing.is_parked_unseen(thread) {
                    ongoing.inherit_park(thread, stands_for, now);
                }
            });
        }
        ongoing
    }

    /// Finds the parks that began while the hook was not bound, and accounts for those that were being followed.
    pub fn inherit_parks(&mut self) -> Vec<PendingSample> {
        let now = clock::now();
        let samples = self.parks.drain(..).filter_map(|mut park| park.account(now)).collect();
        self.inherit_parks_since(now);
        samples
    }

    fn inherit_parks_since(&mut self, now: u64) {
        self.shared.inspector.jvm.jvmti.with_all_threads(self.jni, |all| {
            let parked: Vec<_> = all.iter().filter(|thread| self.is_parked_unseen(thread)).collect();
            let mut random = Random::seeded(now);
            for group in parked.chunks(parked.len().div_ceil(MAX_STACKS).max(1)) {
                self.inherit_park(group[random.below(group.len() as u64) as usize], group.len() as f64, now);
            }
        });
    }

    fn is_blocked(&self, thread: &ThreadObject) -> bool {
        self.shared.inspector.jvm.thread_status(self.jni, thread).is_blocked()
    }

    /// Whether a thread is blocked, other than as one that `notified` samples.
    fn is_entering(&self, thread: &ThreadObject) -> bool {
        self.is_blocked(thread)
            && !self.is_notified(self.shared.inspector.java_threads.address_of(self.jni, thread))
    }

    fn is_notified(&self, java_thread: Address) -> bool {
        java_thread != Address::NULL
            && self.shared.reentries.is_some_and(|it| it.monitor_of(java_thread).is_some())
    }

    /// Whether a blocked virtual thread is on its way out of `Object.wait`, and is sampled by polling.
    fn is_virtual_reentry(&self, thread: &ThreadObject, is_mounted: bool) -> bool {
        let Shared { inspector, .. } = self.shared;
        if is_mounted {
            return self.is_notified(carrier_of(self.jni, inspector.java_threads, thread));
        }
        self.shared.is_in_object_wait(self.jni, &inspector.inspect(self.jni, thread, Tid(0), 1))
    }

    fn awaited_lock(&self, thread: &ThreadObject) -> Option<String> {
        let Shared { inspector, locks, .. } = self.shared;
        locks.with_awaited(self.jni, thread, |lock| inspector.class_of(self.jni, lock))
    }

    /// Whether a thread is parked for a lock, and did not pass through the hook.
    fn is_parked_unseen(&self, thread: &ThreadObject) -> bool {
        let Shared { inspector, locks, waits, .. } = self.shared;
        inspector.jvm.thread_status(self.jni, thread).is_parked()
            && locks.is_awaiting(self.jni, thread)
            && waits.with(inspector.java_threads.id_of(self.jni, thread), |_| ()).is_none()
    }

    fn inherit_park(&mut self, thread: &ThreadObject, stands_for: f64, time: u64) {
        let seen = self.shared.inspector.inspect(self.jni, thread, Tid(0), self.depth);
        if let (Some(class), Some(thread)) = (self.awaited_lock(thread), Global::new(self.jni, thread)) {
            self.parks.push(InheritedPark {
                thread,
                stands_for,
                pending: PendingSample { class, time, ..seen },
            });
        }
    }

    /// Whether the end of any wait has to be found by looking.
    pub fn has_inherited_parks(&self) -> bool {
        !self.parks.is_empty()
    }

    /// Accounts for the inherited parks that have ended since the last look.
    pub fn look_for_ends(&mut self) -> Vec<PendingSample> {
        let now = clock::now();
        let midway = std::mem::replace(&mut self.last_look, now).midpoint(now);
        let mut parks = std::mem::take(&mut self.parks);
        let ended = parks.extract_if(.., |park| !self.is_parked_unseen(&park.thread));
        let samples = ended.filter_map(|mut park| park.account(midway)).collect();
        self.parks = parks;
        samples
    }

    /// Accounts, up to now, for every wait that has at least this many nanoseconds unaccounted for.
    pub fn account(&mut self, least: u64) -> Vec<PendingSample> {
        let (jni, now, Shared { inspector, waits, threshold, .. }) = (self.jni, clock::now(), self.shared);
        let due = now.saturating_sub(least);
        let parks = self.parks.iter_mut().filter(|park| park.pending.time <= due);
        let mut samples: Vec<PendingSample> = parks.filter_map(|park| park.account(now)).collect();
        let old = waits.older_than(due);
        if old.is_empty() {
            return samples;
        }
        inspector.jvm.jvmti.with_all_threads(jni, |all| {
            let platform: FxHashMap<u64, &ThreadObject> =
                all.iter().map(|thread| (inspector.java_threads.id_of(jni, thread), thread)).collect();
            let mut found: Vec<_> = (old.iter())
                .filter_map(|(id, wait)| {
                    let thread = wait
                        .virtual_thread
                        .as_deref()
                        .map(|thread| &**thread)
                        .or(platform.get(id).copied())?;
                    let is_waiting = !wait.is_inherited || self.is_entering(thread);
                    is_waiting.then_some((wait.weight(now), thread, *id, wait))
                })
                .collect();
            let offered: Vec<_> = found.iter().map(|&(.., id, wait)| (id, wait)).collect();
            self.sampler.thin(&mut found, MAX_STACKS, threshold.load(Relaxed), |(weight, ..)| weight);
            let kept: FxHashSet<u64> = found.iter().map(|&(_, _, id, _)| id).collect();
            for (id, wait) in offered.into_iter().filter(|(id, _)| !kept.contains(id)) {
                waits.advance(id, wait, now);
            }
            let mut deadline = None;
            for (weight, thread, id, wait) in found {
                let seen = inspector.inspect(jni, thread, wait.tid, self.depth);
                // If the wait ended just now, the stack is of other code, and its own thread has reported it all.
                if waits.advance(id, wait, now) {
                    let class = match &wait.monitor {
                        Some(MonitorClass::InHeader(class)) => {
                            self.shared.headers.and_then(|headers| headers.name(*class))
                        }
                        Some(MonitorClass::Named(class)) => Some(class.clone()),
                        None => self.class_awaited(thread, id, wait, &mut deadline),
                    };
                    let class = class.unwrap_or_default();
                    samples.push(PendingSample {
                        class,
                        time: wait.since,
                        weight,
                        size: now - wait.since,
                        ..seen
                    });
                }
            }
        });
        samples
    }

    fn class_awaited(
        &mut self,
        thread: &ThreadObject,
        java_id: u64,
        wait: &Wait,
        deadline: &mut Option<u64>,
    ) -> Option<String> {
        if !wait.is_inherited {
            return self.awaited_lock(thread);
        }
        if self.monitors_are_hidden
            || wait.virtual_thread.is_some()
            || deadline.is_some_and(|deadline| clock::now() > deadline)
        {
            return None;
        }
        let answer = Arc::new(Mutex::new(None));
        let slot = answer.clone();
        let ask = move |jni: Jni| *lock(&slot) = Some(management::contended_monitor_class(jni, java_id));
        let asker = self.shared.inspector.jvm.spawn(self.jni, c"jprof-monitor", ask).ok()?;
        self.monitors_are_hidden = !wait_until(|| asker.is_finished());
        deadline.get_or_insert(clock::now() + LONGEST_MONITOR_QUERIES);
        let class = lock(&answer).take()??.replace('.', "/");
        self.shared.waits.with(java_id, |wait| {
            wait.is_inherited.then(|| wait.monitor = Some(MonitorClass::Named(class.clone())))
        });
        Some(class)
    }
}

impl InheritedPark {
    fn account(&mut self, until: u64) -> Option<PendingSample> {
        let size = until.checked_sub(self.pending.time).filter(|&size| size > 0)?;
        let pending =
            PendingSample { size, weight: (size as f64 * self.stands_for) as u64, ..self.pending.clone() };
        self.pending.time = until;
        Some(pending)
    }
}
