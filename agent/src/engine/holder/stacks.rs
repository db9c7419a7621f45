//! Has the stacks of a look's threads taken, as `wall` does: a blocked thread's from outside, and a running one's by a signal.
//!
//! The signal comes from a CPU timer, so it interrupts no call. That can be a scheduler tick later, so an owner's handler
//! checks that the thread still has the lock. Brief holds mostly make others wait when their owner is preempted, and it
//! lets go as soon as it runs again. So an owner that is preempted in Java code is signalled at once.

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::guard::Guard;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::census::Census;
use super::look::{JavaId, Source};
use crate::engine::outside::{Execution, Identity, Outcome, Outside, Place, WALKED, Walk};
use crate::engine::requests::{HOLDER_MAILBOXES, Requests, Signaller};
use crate::threads;

/// A thread that no look has wanted for this many nanoseconds gives its mailbox back.
const KEEP_FOR: u64 = 5_000_000_000;
/// Possible holders leave the other mailboxes to the owners and the waiters.
const MAX_CANDIDATES: usize = (HOLDER_MAILBOXES.end - HOLDER_MAILBOXES.start) as usize / 2;
/// A thread that spoils so many walks in a row is running.
const MAX_WALKS: usize = 2;

/// Each thread that was wanted, with its stack if that could be had.
pub type Sources = FxHashMap<JavaId, Option<Source>>;

struct Visited {
    java_thread: Address,
    identity: Identity,
    number: u32,
    requests: Requests,
    cpu_time: u64,
    /// Where the last visit found it stopped.
    place: Option<Place>,
    /// The last walk that was recorded, and its tag.
    walk: Option<(Walk, u64)>,
    /// The time of the last look that wanted it, with what that got.
    last: (u64, Option<u64>),
}

/// Takes stacks, on the observer's thread.
pub struct StackTaker {
    outside: Outside,
    signaller: Signaller,
    event: EventIndex,
    depth: usize,
    /// Labels alone are not worth the slight risk of EINTR.
    may_signal_at_once: bool,
    threads: FxHashMap<Tid, Visited>,
    free_numbers: Vec<u32>,
    walks: u64,
    next_clearing: u64,
}

impl StackTaker {
    /// `depth` is the most frames that JVMTI is asked for.
    pub fn new(
        outside: Outside,
        signaller: Signaller,
        event: EventIndex,
        depth: usize,
        may_signal_at_once: bool,
    ) -> StackTaker {
        let (threads, free_numbers, walks, next_clearing) = Default::default();
        StackTaker {
            outside,
            signaller,
            event,
            depth,
            may_signal_at_once,
            threads,
            free_numbers,
            walks,
            next_clearing,
        }
    }

    /// Takes the stacks of owners and waiters. A thread's first guard counts.
    pub fn take(&mut self, census: &Census, needed: Vec<(JavaId, Guard)>, now: u64) -> Sources {
        let (mut sources, own) = (Sources::default(), threads::own());
        for (id, guard) in needed {
            sources.entry(id).or_insert_with(|| self.source(census, (id, guard), &own, usize::MAX, now));
        }
        sources
    }

    /// Adds those of possible holders.
    pub fn add_candidates(
        &mut self,
        sources: &mut Sources,
        census: &Census,
        candidates: Vec<JavaId>,
        now: u64,
    ) {
        let own = threads::own();
        for id in candidates {
            sources
                .entry(id)
                .or_insert_with(|| self.source(census, (id, Guard::default()), &own, MAX_CANDIDATES, now));
        }
    }

    /// A new thread gets no mailbox if the `most` are in use.
    fn source(
        &mut self,
        census: &Census,
        (id, guard): (JavaId, Guard),
        own: &[Tid],
        most: usize,
        now: u64,
    ) -> Option<Source> {
        let (member, jvm) = (&census.members[&id], census.inspector.jvm);
        let memory = census.inspector.java_threads.layout.memory;
        if member.java_thread == Address::NULL {
            let status = jvm.jvmti.thread_status(&member.object);
            let frames = jvm.unmounted_stack_trace(&member.object, self.depth)?;
            return (!frames.is_empty() && guard.holds(&memory))
                .then(|| Source::Frames(frames, status, clock::now()));
        }
        let has_room = |tid: &Tid| self.threads.len() < most || self.threads.contains_key(tid);
        let tid = census.tid_of(id).filter(|tid| !own.contains(tid) && has_room(tid))?;
        let tag = self.visit(tid, member.java_thread, guard, now)?;
        (tag & WALKED == 0 || guard.holds(&memory)).then_some(Source::Ring(tid, tag))
    }

    /// The tag of the sample that has, or will have, the thread's stack.
    fn visit(&mut self, tid: Tid, java_thread: Address, guard: Guard, now: u64) -> Option<u64> {
        if !self.threads.contains_key(&tid) {
            let unused = || Some(HOLDER_MAILBOXES.start + self.threads.len() as u32);
            let number =
                self.free_numbers.pop().or_else(unused).filter(|it| HOLDER_MAILBOXES.contains(it))?;
            let (identity, requests) =
                (self.outside.identify(java_thread), Requests::new(tid, number, self.event));
            let (cpu_time, place, walk, last) = Default::default();
            self.threads.insert(
                tid,
                Visited { java_thread, identity, number, requests, cpu_time, place, walk, last },
            );
        }
        let thread = self.threads.get_mut(&tid)?;
        // A carrier and its virtual thread share a visit.
        if thread.last.0 != now {
            if std::mem::replace(&mut thread.java_thread, java_thread) != java_thread {
                thread.identity = self.outside.identify(java_thread);
            }
            self.walks += 1;
            let is_urgent = self.may_signal_at_once && guard != Guard::default();
            // An earlier look may still await the answer, as an owner's.
            if guard != Guard::default() || thread.requests.is_answered() {
                thread.requests.mailbox().guard.set(guard);
            }
            thread.last = (
                now,
                thread.visit(tid, &mut self.outside, &self.signaller, (WALKED | self.walks, is_urgent), now),
            );
        }
        thread.last.1
    }

    /// Gives the threads that have not been wanted for a while, each with a tag that is none of its later walks'.
    pub fn forget_unused(&mut self, now: u64) -> Vec<(Tid, u64)> {
        if now < self.next_clearing {
            return Vec::new();
        }
        self.next_clearing = now + KEEP_FOR / 4;
        let unused = self.threads.extract_if(|_, thread| now - thread.last.0 > KEEP_FOR);
        let forget = |(tid, mut thread): (Tid, Visited)| {
            thread.requests.cancel(&self.signaller);
            self.free_numbers.push(thread.number);
            (tid, WALKED | self.walks)
        };
        unused.map(forget).collect()
    }
}

impl Drop for StackTaker {
    fn drop(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.requests.cancel(&self.signaller));
    }
}

impl Visited {
    /// `tag` is for a new walk. If the sample `is_urgent`, the signal may be sent at once.
    fn visit(
        &mut self,
        tid: Tid,
        outside: &mut Outside,
        signaller: &Signaller,
        (tag, is_urgent): (u64, bool),
        now: u64,
    ) -> Option<u64> {
        self.requests.free_timer();
        for _ in 0..MAX_WALKS {
            let cpu_time = tid.cpu_time()?;
            let is_still = std::mem::replace(&mut self.cpu_time, cpu_time) == cpu_time;
            let place = self.place.take().filter(|place| is_still && !outside.is_woken(place, now));
            if let Some((place, (_, tag))) = place.zip(self.walk.filter(|(walk, _)| walk.is_whole)) {
                self.place = Some(place);
                return Some(tag);
            }
            let Some(mut stop) = outside.locate(tid, &mut self.identity, is_still) else { break };
            let header = SampleHeader { tid, tag, ..SampleHeader::default() };
            match outside.walk(header, &mut stop, cpu_time, self.walk.map(|(walk, _)| walk)) {
                Outcome::Unchanged => {}
                Outcome::Recorded(walk) => self.walk = Some((walk, tag)),
                Outcome::Spoilt => continue,
                Outcome::Dropped => return None,
            }
            // A thread that waits for signals would be given a timer's.
            if stop.waits_for_signals() || !stop.place.is_parked() && self.requests.has_timer() {
                self.requests.watch_mask(signaller, cpu_time, now);
            }
            self.place = Some(stop.place);
            return self.walk.map(|(_, tag)| tag);
        }
        let (former, was_answered) = (self.requests.latest(), self.requests.is_answered());
        let is_preempted = || {
            tid.cpu_time() == Some(self.cpu_time)
                && outside.execution(&self.identity) == Some(Execution::Managed)
        };
        let at_once = || is_urgent && is_preempted();
        let is_masked = self.requests.ask(signaller, 1, (self.cpu_time, now), at_once).is_some();
        // A thread that rests after a slow sample is not asked.
        Some(self.requests.latest()).filter(|&latest| !is_masked && (latest != former || !was_answered))
    }
}
