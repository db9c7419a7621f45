//! Follows one look's waits from thread to thread, to the one that was at work.

use std::sync::Arc;

use jprof_profile::model::{StackId, Thread};
use jprof_sampler::spans::ContextId;

use super::look::{JavaId, WatchId};
use super::seen::{Seen, Slot};
use crate::jvm::synchronizers::Awaited;

/// The thread that ended a watch.
pub struct Waker {
    pub thread: Thread,
    pub time: u64,
    /// If it was only seen to wake a carrier: the outer classes of its stack's methods.
    pub classes: Option<Vec<String>>,
}

impl Waker {
    /// Whether it can have woken a waiter for a blocker of this class. Any thread may wake a carrier just after another
    /// has unparked a virtual thread.
    pub fn fits(&self, blocker: &str) -> bool {
        let is_in_class = |classes: &Vec<String>| classes.iter().any(|class| class == outer_class(blocker));
        !blocker.starts_with("java/") || self.classes.as_ref().is_none_or(is_in_class)
    }
}

/// The class that a nested one is in.
pub fn outer_class(class: &str) -> &str {
    class.split_once('$').map_or(class, |(outer, _)| outer)
}

/// Whom a queue waited for, as far as that is known by now.
#[derive(Clone)]
pub enum Holder {
    /// Its blocker or monitor named this thread.
    Owner(Thread),
    /// It is being watched.
    Watched { watch: WatchId, since: u64, reader: Option<Thread> },
    /// This thread woke one of the waiters, with this stack if that says what it had been doing.
    Waker(Arc<Waker>, Option<StackId>),
    /// Nobody was found. The wait may be so brief that its holder was only missed.
    Unknown { is_brief: bool },
}

/// The threads that waited for one blocker or monitor.
pub struct Waiting {
    pub awaited: Awaited,
    /// Sorted.
    pub waiters: Vec<JavaId>,
    /// The one whose stack stands for all.
    pub representative: Thread,
    /// That one's spans and labels.
    pub context: ContextId,
    /// The class of what they waited for.
    pub class: String,
    /// The nanoseconds that have yet to be charged.
    pub weight: u64,
    pub holder: Holder,
}

/// A look, while any of its waits has yet to be charged.
pub struct Moment {
    pub time: u64,
    pub queues: Vec<Waiting>,
    /// Sorted by thread.
    pub stacks: Vec<(JavaId, Slot)>,
    /// See [`Look::deadlocked`](super::look::Look::deadlocked).
    pub deadlocked: Vec<(JavaId, JavaId)>,
    /// Whether anything has become known since its waits were last followed.
    pub has_news: bool,
    /// Whether any stack may still be [`Slot::Awaited`].
    pub awaits_answers: bool,
}

/// A thread that was waited for, and its stack then.
#[derive(Clone)]
pub struct Culprit {
    pub thread: Thread,
    pub seen: Seen,
}

/// Where a chain ends.
pub enum End {
    Found(Culprit),
    /// That is not known yet. It has led to this thread so far.
    Later(Option<Culprit>),
    /// The first holder, or its stack, was not found.
    Missed {
        /// Whether the wait is like those whose holders are found.
        is_typical: bool,
        /// Whether the holder is known to have been running.
        was_running: bool,
    },
}

impl Moment {
    /// A thread's stack.
    pub fn slot(&self, id: JavaId) -> Option<Slot> {
        self.stacks.binary_search_by_key(&id, |&(id, _)| id).ok().map(|index| self.stacks[index].1)
    }

    /// The same, if it has come.
    pub fn seen(&self, id: JavaId) -> Option<Seen> {
        if let Slot::Seen(seen) = self.slot(id)? { Some(seen) } else { None }
    }

    /// The position of the queue that a thread is in.
    pub fn queue_of(&self, id: JavaId) -> Option<usize> {
        self.queues.iter().position(|queue| queue.waiters.binary_search(&id).is_ok())
    }

    /// The least id in a thread's cycle, if it is deadlocked.
    pub fn cycle_of(&self, id: JavaId) -> Option<JavaId> {
        self.deadlocked.iter().find(|&&(member, _)| member == id).map(|&(_, cycle)| cycle)
    }

    /// About how many bytes it takes.
    pub fn bytes(&self) -> usize {
        let of_queue = |queue: &Waiting| 2 * size_of::<Waiting>() + size_of_val(&queue.waiters[..]);
        size_of::<Moment>() + size_of_val(&self.stacks[..]) + self.queues.iter().map(of_queue).sum::<usize>()
    }

    /// Follows a queue's holder, and that thread's holder, to the last that is known and not idle, or into a deadlock.
    pub fn follow(&self, first: usize) -> End {
        let (mut visited, mut culprit) = (vec![first], None);
        let mut missed = End::Missed { is_typical: true, was_running: false };
        loop {
            let (thread, waker) = match &self.queues[visited[visited.len() - 1]].holder {
                Holder::Owner(thread) => (thread, None),
                Holder::Waker(waker, stack) => (&waker.thread, Some((waker.time, *stack))),
                Holder::Watched { .. } => return End::Later(culprit),
                &Holder::Unknown { is_brief } => {
                    missed = End::Missed { is_typical: is_brief, was_running: false };
                    break;
                }
            };
            let (id, is_deadlocked) = (JavaId::of(thread), self.cycle_of(JavaId::of(thread)).is_some());
            let next = self.queue_of(id);
            if !is_deadlocked && next.is_some_and(|next| visited.contains(&next)) {
                break;
            }
            let seen = match self.slot(id) {
                Some(Slot::Awaited(..)) => return End::Later(culprit),
                Some(Slot::Seen(seen)) => Some(seen),
                None => next.and_then(|next| self.seen(JavaId::of(&self.queues[next].representative))),
            };
            let is_in_time = |seen: &Seen| waker.map_or(!seen.has_let_go, |(time, _)| seen.time <= time);
            match seen.filter(is_in_time).or_else(|| waker?.1.map(Seen::running)) {
                Some(seen) if culprit.is_none() || !seen.verdict.is_idle() => {
                    culprit = Some(Culprit { thread: thread.clone(), seen });
                }
                Some(_) => {}
                None => missed = End::Missed { is_typical: true, was_running: seen.is_some() },
            }
            match next {
                Some(next) if !is_deadlocked => visited.push(next),
                _ => break,
            }
        }
        culprit.map_or(missed, End::Found)
    }
}

#[cfg(test)]
mod tests {
    use jprof_profile::model::Id;

    use super::*;
    use crate::engine::idle::Verdict;

    fn thread(java_id: u64) -> Thread {
        Thread { java_id, ..Thread::default() }
    }

    fn woken_by(id: u64) -> Holder {
        Holder::Waker(
            Arc::new(Waker { thread: thread(id), time: 10, classes: None }),
            Some(StackId::from_index(99)),
        )
    }

    /// Each queue is its one waiter and its holder. Thread `n` has stack `n`, and thread 9 is idle.
    fn moment(queues: Vec<(u64, Holder)>, sampled: &[u64]) -> Moment {
        let queue = |(id, holder)| Waiting {
            awaited: Awaited::Monitor(id),
            waiters: vec![JavaId(id)],
            representative: thread(id),
            context: ContextId::NONE,
            class: String::new(),
            weight: 1,
            holder,
        };
        let slot = |&id: &u64| {
            let verdict = if id == 9 { Verdict::Idle } else { Verdict::Working };
            (JavaId(id), Slot::Seen(Seen { verdict, ..Seen::running(StackId::from_index(id as usize)) }))
        };
        let (queues, stacks) = (queues.into_iter().map(queue).collect(), sampled.iter().map(slot).collect());
        Moment { time: 0, queues, stacks, deadlocked: Vec::new(), has_news: true, awaits_answers: false }
    }

    fn charged(moment: &Moment) -> Option<(u64, usize)> {
        let End::Found(Culprit { thread, seen }) = moment.follow(0) else { return None };
        Some((thread.java_id, seen.stack.index()))
    }

    #[test]
    fn a_chain_ends_at_the_last_thread_that_is_known_and_not_idle() {
        let owner = |id| Holder::Owner(thread(id));
        for (second, expected) in [
            (owner(3), (3, 3)),
            (woken_by(3), (3, 3)),
            (woken_by(4), (4, 99)),
            (woken_by(9), (2, 2)),
            (Holder::Unknown { is_brief: true }, (2, 2)),
            (owner(1), (2, 2)),
        ] {
            assert_eq!(charged(&moment(vec![(1, owner(2)), (2, second)], &[1, 2, 3, 9])), Some(expected));
        }
        let watched = Holder::Watched { watch: WatchId(1), since: 0, reader: None };
        assert!(matches!(moment(vec![(1, owner(2)), (2, watched)], &[1, 2]).follow(0), End::Later(Some(_))));
    }

    #[test]
    fn a_thread_that_woke_a_carrier_for_another_kind_of_blocker_is_no_waker() {
        let classes = Some(vec!["java/util/concurrent/Semaphore".to_owned()]);
        let waker = Waker { thread: thread(1), time: 0, classes };
        assert!(waker.fits("java/util/concurrent/Semaphore$FairSync") && waker.fits("com/example/Promise"));
        assert!(!waker.fits("java/util/concurrent/FutureTask"));
    }

    #[test]
    fn a_stack_from_after_the_release_is_not_charged() {
        for (holder, late) in [
            (Holder::Owner(thread(2)), Seen { has_let_go: true, ..Seen::running(StackId::EMPTY) }),
            (
                Holder::Waker(Arc::new(Waker { thread: thread(2), time: 10, classes: None }), None),
                Seen { time: 11, ..Seen::running(StackId::EMPTY) },
            ),
        ] {
            let moment =
                Moment { stacks: vec![(JavaId(2), Slot::Seen(late))], ..moment(vec![(1, holder)], &[]) };
            assert!(matches!(moment.follow(0), End::Missed { was_running: true, .. }));
        }
    }
}
