//! The thread `jprof-holder`: at each look it finds the waits, follows them to their owners, and has stacks taken.

use std::sync::Arc;
use std::time::Duration;

use jprof_sampler::clock;
use jprof_sampler::guard::Guard;
use jprof_sampler::random::Random;
use jprof_walk::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use super::census::{Census, Inspector};
use super::deadlocks::Deadlocks;
use super::look::{JavaId, Link, Look, Queue, Shared};
use super::stacks::StackTaker;
use super::watches::Watches;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::engine::worker::Ticks;
use crate::jvm::synchronizers::{Awaited, Named};
use crate::jvm::virtual_threads::VirtualThreads;
use crate::jvm::{GlobalThread, Jni};
use crate::scheduling;
use crate::sync::lock;

const SECOND: u64 = 1_000_000_000;
/// The queues that a look draws, by their numbers of waiters, and the most that it follows in all.
const QUEUES_DRAWN: usize = 32;
const MAX_QUEUES: usize = 256;
/// The unmounted virtual threads whose stacks a look takes in case one of them turns out to be a holder.
const VIRTUAL_CANDIDATES: usize = 32;
/// For this long after its verdict has run out, what idle threads waited for is expected to be idle still.
const PRESUMED_IDLE: u64 = 5 * SECOND;
/// The looks that may wait for the control thread.
const MAX_WAITING: usize = 256;
/// The cost of a look is a moving average over about this many, so that the pace does not follow single waits.
const SMOOTHING: u64 = 16;
const LONGEST_INTERVAL: u64 = 2 * SECOND;
/// One slow look raises the interval by this factor at most.
const FASTEST_RISE: u64 = 3;

/// Which waits are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those for monitors and locks.
    Locks,
    /// All that another thread can be seen to end.
    Waits,
    /// Also those for `notify`, to say how much time they are.
    Everything,
}

/// How often it looks.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The nanoseconds between looks, where they are cheap.
    pub interval: u64,
    /// Otherwise they are farther apart, so as to use one part in this many of a processor.
    pub duty: u64,
}

/// The state of that thread.
pub struct Observer {
    pub inspector: Inspector,
    pub scope: Scope,
    pub shared: Arc<Shared>,
    pub watches: Watches,
    pub stacks: StackTaker,
    pub deadlocks: Deadlocks,
    /// The virtual threads that the next look needs, whether it draws them or not.
    pub followed: Vec<Arc<GlobalThread>>,
    pub sampler: SystematicSampler,
}

/// A look that is being put together.
#[derive(Default)]
struct Draft {
    queues: Vec<Queue>,
    /// The thread that each queue's blocker or monitor names.
    named: Vec<Option<(JavaId, Guard)>>,
    /// Whether any thread may turn out to be a holder.
    needs_all: bool,
}

impl Observer {
    /// Looks at a random moment of each interval, until it is told to stop.
    pub fn run(mut self, jni: Jni, mut virtual_threads: Option<VirtualThreads>, ticks: Ticks, pace: Pace) {
        scheduling::shorten_slice();
        let (mut random, mut cost, mut cpu_time) = (Random::seeded(pace.duty), 0, clock::thread_cpu_time());
        let (mut start, mut interval, mut owed, mut looks) = (clock::now(), pace.interval, 0, 0u64);
        while ticks.rest(Duration::from_nanos((start + random.below(interval)).saturating_sub(clock::now())))
        {
            // A look that comes late also stands for the time that it has missed.
            let end = clock::now().max(start + interval);
            owed += end - std::mem::replace(&mut start, end);
            // While the control thread is behind, a look would only add to its work.
            if lock(&self.shared.findings).looks.len() < MAX_WAITING {
                self.look(jni, virtual_threads.as_mut(), std::mem::take(&mut owed));
            }
            let before = std::mem::replace(&mut cpu_time, clock::thread_cpu_time());
            // The first look finds everything cold, and does not count.
            cost = (cost * looks.saturating_sub(1) + (cpu_time - before)).checked_div(looks).unwrap_or(0);
            looks = SMOOTHING.min(looks + 1);
            interval =
                (cost * pace.duty).min(FASTEST_RISE * interval).min(LONGEST_INTERVAL).max(pace.interval);
            let findings = &mut *lock(&self.shared.findings);
            findings.longest_interval = findings.longest_interval.max(interval);
        }
    }

    fn look(&mut self, jni: Jni, virtual_threads: Option<&mut VirtualThreads>, span: u64) {
        self.inspector.jvm.jvmti.with_all_threads(jni, |platform| {
            // The call has waited for the end of any safepoint.
            let (time, followed) = (clock::now(), std::mem::take(&mut self.followed));
            let mut census = Census::take(self.inspector, jni, platform, virtual_threads, followed);
            let idle = self.idle_among(&census, time);
            let closed = self.watches.renew(&census, |awaited| idle.get(&awaited) == Some(&true));
            let mut draft = self.follow_waits(&mut census, &idle, span, time);
            self.followed = self.watches.publish(&mut census);
            let deadlocked = self.find_deadlocks(&census, &mut draft, time);
            let mut stacks = self.stacks.take(&census, draft.needed_stacks(), time);
            for queue in &mut draft.queues {
                queue.has_left = !census.still_waits(JavaId::of(&queue.representative));
            }
            self.stacks.add_candidates(&mut stacks, &census, draft.candidates(&census, &idle), time);
            let mut stacks: Vec<_> =
                stacks.into_iter().filter_map(|(id, source)| Some((id, source?))).collect();
            stacks.sort_by_key(|&(id, _)| id);
            let named = draft.named.iter().flatten().filter_map(|&(id, _)| census.virtual_thread(id));
            self.followed.extend(named);

            let gone = self.stacks.forget_unused(time);
            let findings = &mut *lock(&self.shared.findings);
            findings.closed.extend(closed);
            findings.gone.extend(gone);
            let look = Look { time, queues: draft.queues, stacks, deadlocked };
            findings.looks.extend(Some(look).filter(|look| !look.queues.is_empty()));
        });
    }

    /// The queues that have been judged idle of late, each with whether that verdict still stands.
    fn idle_among(&self, census: &Census, now: u64) -> FxHashMap<Awaited, bool> {
        let idle = &mut *lock(&self.shared.idle);
        idle.retain(|_, until| now < *until + PRESUMED_IDLE);
        let present = idle.iter().filter(|(awaited, _)| census.queues.contains_key(awaited));
        present.map(|(&awaited, &until)| (awaited, now < until)).collect()
    }

    /// Draws queues, and adds those that their owners wait in.
    fn follow_waits(
        &mut self,
        census: &mut Census,
        idle: &FxHashMap<Awaited, bool>,
        span: u64,
        time: u64,
    ) -> Draft {
        let is_followed = |census: &Census, awaited: Awaited| {
            let waiter = || &census.members[&census.queues[&awaited].representative].object;
            idle.get(&awaited) != Some(&true)
                && match (awaited, self.scope) {
                    (Awaited::Notification(_), scope) => scope == Scope::Everything,
                    (Awaited::Blocker(_), Scope::Locks) => {
                        census.inspector.synchronizers.locks.is_awaiting(census.jni, waiter())
                    }
                    _ => true,
                }
        };
        let weighed =
            census.queues.iter().map(|(&awaited, waiters)| (awaited, (waiters.number * span as f64) as u64));
        let mut drawn: Vec<_> = weighed.filter(|&(awaited, _)| is_followed(census, awaited)).collect();
        self.sampler.thin(&mut drawn, QUEUES_DRAWN, 0, |(_, weight)| weight);
        let awaited_by = |census: &Census, id| census.members.get(&id)?.awaited;
        drawn.extend(self.deadlocks.suspects().filter_map(|id| Some((awaited_by(census, id)?, 0))));

        let (mut draft, mut done, mut next) = (Draft::default(), FxHashSet::default(), 0);
        while let Some(&(awaited, weight)) = drawn.get(next).filter(|_| draft.queues.len() < MAX_QUEUES) {
            next += 1;
            if !done.insert(awaited) {
                continue;
            }
            let (class, link, named) = link_of(census, awaited, &mut self.watches, time);
            draft.needs_all |= matches!(link, Link::Waker { .. }) && !idle.contains_key(&awaited);
            let further = named.and_then(|(id, _)| awaited_by(census, id));
            drawn.extend(further.filter(|&further| is_followed(census, further)).map(|further| (further, 0)));
            let drawn = census.queues[&awaited].representative;
            let (representative, context) = (census.describe(drawn), census.context_of(drawn));
            draft.queues.push(Queue {
                awaited,
                class,
                waiters: Vec::new(),
                representative,
                context,
                has_left: false,
                weight,
                link,
            });
            draft.named.push(named);
        }
        // Owners that were not drawn have joined the census meanwhile.
        for queue in &mut draft.queues {
            queue.waiters = census.queues[&queue.awaited].ids.clone();
            queue.waiters.sort();
        }
        draft
    }

    fn find_deadlocks(&mut self, census: &Census, draft: &mut Draft, time: u64) -> Vec<(JavaId, JavaId)> {
        let named = || {
            draft
                .queues
                .iter()
                .zip(&draft.named)
                .filter_map(|(queue, named)| Some((queue, named.as_ref()?.0)))
        };
        let by_awaited: FxHashMap<_, _> = named().map(|(queue, owner)| (queue.awaited, owner)).collect();
        let owner_of = |id: JavaId| Some((id, *by_awaited.get(&census.members[&id].awaited?)?));
        let owners = named().filter_map(|(_, owner)| owner_of(owner)).collect();
        let deadlocked = self.deadlocks.update(&owners, |id| census.still_waits(id), time);
        // A reader that is deadlocked wakes nobody.
        for Queue { link, .. } in &mut draft.queues {
            if let Link::Waker { reader: Some(reader), .. } = link
                && deadlocked.iter().any(|&(id, _)| id == JavaId::of(reader))
            {
                *link = Link::Owner(std::mem::take(reader));
            }
        }
        deadlocked
    }
}

/// The class of what a queue waits for, the link to its holder, and the thread that it names.
fn link_of(
    census: &mut Census,
    awaited: Awaited,
    watches: &mut Watches,
    time: u64,
) -> (String, Link, Option<(JavaId, Guard)>) {
    let (Inspector { jvm, synchronizers, .. }, jni) = (census.inspector, census.jni);
    let owned = |census: &Census, owner: Option<(JavaId, Guard)>| {
        owner.map_or(Link::Missed, |(id, _)| Link::Owner(census.describe(id)))
    };
    let class_of = |monitor| synchronizers.monitor_class(monitor).unwrap_or_default();
    match awaited {
        Awaited::Notification(monitor) => return (class_of(monitor), Link::Notification, None),
        Awaited::Monitor(monitor) => {
            let owner = census.owner_of(monitor);
            return (class_of(monitor), owned(census, owner), owner);
        }
        Awaited::Blocker(_) => {}
    }
    let waiter = &census.members[&census.queues[&awaited].representative].object;
    let is_same = |blocker: &_| synchronizers.as_awaited(jni, blocker) == Some(awaited);
    let Some(blocker) = synchronizers.blocker(jni, waiter).filter(|blocker| is_same(blocker)) else {
        return (String::new(), Link::Missed, None);
    };
    let class = jvm.jvmti.class_name_of(jni, &blocker).unwrap_or_default();
    let reader = match synchronizers.named_by(jni, &blocker) {
        Some(Named::Owner(thread, guard)) => {
            let owner = census.admit(thread).map(|id| (id, guard));
            return (class, owned(census, owner), owner);
        }
        Some(Named::Nobody) => return (class, Link::Missed, None),
        Some(Named::Reader(thread)) => census.admit(thread),
        None => None,
    };
    let link = watches.on(awaited, blocker, time).map_or(Link::Missed, |(watch, since)| Link::Waker {
        watch,
        since,
        reader: reader.map(|id| census.describe(id)),
    });
    (class, link, reader.map(|id| (id, Guard::default())))
}

impl Draft {
    /// The owners come first, since a running one may be about to let go.
    fn needed_stacks(&self) -> Vec<(JavaId, Guard)> {
        let waiters = self.queues.iter().map(|queue| (JavaId::of(&queue.representative), Guard::default()));
        self.named.iter().flatten().copied().chain(waiters).collect()
    }

    /// The threads that may turn out to be holders, less those for which a queue's representative stands.
    fn candidates(&self, census: &Census, idle: &FxHashMap<Awaited, bool>) -> Vec<JavaId> {
        if !self.needs_all {
            return Vec::new();
        }
        let followed: FxHashSet<_> = self.queues.iter().map(|queue| queue.awaited).collect();
        let is_known = |awaited: Awaited| followed.contains(&awaited) || idle.contains_key(&awaited);
        let others = census.members.iter().filter(|(_, member)| !member.awaited.is_some_and(is_known));
        let (mut unmounted, others): (Vec<_>, Vec<_>) =
            others.partition(|(_, member)| member.java_thread == Address::NULL);
        // A table's order depends only on the ids.
        let first = Random::seeded(0).below(unmounted.len() as u64) as usize;
        unmounted.rotate_left(first);
        unmounted.truncate(VIRTUAL_CANDIDATES);
        others.into_iter().chain(unmounted).map(|(&id, _)| id).collect()
    }
}
