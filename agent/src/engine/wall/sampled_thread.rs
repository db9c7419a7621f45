//! One thread of the wall-clock sampler: whether to repeat its last sample, to walk its stack, or to signal it.

use jprof_sampler::clock::Tid;
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_sampler::sample_header::{EventIndex, SampleHeader};
use jprof_walk::Address;

use super::run_queue::{QueueAccount, RunQueue};
use crate::engine::outside::{Execution, Identity, Outcome, Outside, Owner, Place, Stop, WALKED, Walk};
use crate::engine::requests::{Masked, Requests, Signaller};
use crate::procfs::{self, Scheduling};

/// A stack with frames missing is walked again at each visit for this long: its library may be new, or the collector be
/// moving its frozen frames.
const RETRY_FOR: u64 = 300_000_000;
/// A thread that spoils so many walks in a row is running.
const MAX_WALKS: usize = 2;
/// A thread that keeps parking anew is walked anyway, so its clock is read at only one visit in this many, and for a
/// new stack.
const CLOCK_EVERY: u32 = 8;
/// The JVM has a new thread go to sleep up to this often before its own code runs.
const SLEEPS_AT_START: u64 = 3;

/// What a visit gives, other than a sample in a ring.
pub enum Visit {
    /// The thread is where the sample with this tag found it.
    Repeat {
        tag: u64,
        /// Whether it has run since the last visit.
        has_moved: bool,
    },
    /// It has blocked the signal.
    Masked(Masked),
}

/// What a visit stands for.
#[derive(Clone, Copy)]
pub struct Share {
    /// The nanoseconds.
    pub weight: u64,
    /// The ticks at which a thread that has not run has been where it is.
    pub ticks: u64,
}

/// What the last visit found. It holds for as long as the thread does not run.
enum Found {
    Nothing,
    Running,
    /// The last walk began here.
    Stopped {
        place: Place,
        since: u64,
    },
}

/// What the sweep knows of a thread.
pub struct SampledThread {
    /// The thread.
    pub tid: Tid,
    /// When it was last seen to have run.
    pub last_ran: u64,
    /// What HotSpot knows of it.
    pub identity: Identity,
    /// Its `JavaThread`, while JVMTI shows it.
    pub java_thread: Option<Address>,
    /// The nanoseconds for which a filter has left it out since its last visit.
    pub left_out_for: u64,
    /// Whether its samples show that it calls no native code but the JDK's, which repeats a call after EINTR.
    pub stays_in_jdk: bool,
    /// Its signals.
    pub requests: Requests,
    /// Its CPU time at the last visit, or when it was found.
    cpu_time: u64,
    account: QueueAccount,
    found: Found,
    /// The last walk that was recorded, and how many have been.
    last_walk: Option<Walk>,
    walks: u64,
    /// How many of the last visits found that it had run.
    moves_in_a_row: u32,
    /// Whether it is known to have blocked since its start.
    has_slept: bool,
}

impl SampledThread {
    /// A thread that is to use the mailbox with this number.
    pub fn new(
        tid: Tid,
        number: u32,
        event: EventIndex,
        cpu_time: u64,
        account: QueueAccount,
        now: u64,
    ) -> SampledThread {
        SampledThread {
            tid,
            last_ran: now,
            identity: Identity::UNKNOWN,
            java_thread: None,
            left_out_for: 0,
            stays_in_jdk: false,
            requests: Requests::new(tid, number, event),
            cpu_time,
            account,
            found: Found::Nothing,
            last_walk: None,
            walks: 0,
            moves_in_a_row: 0,
            has_slept: false,
        }
    }

    /// Whether a filter leaves it out now.
    pub fn is_left_out(&self, layout: &JavaThreadLayout) -> bool {
        layout.is_left_out(self.tid, self.java_thread)
    }

    /// Whether it has run since the last visit.
    pub fn has_woken(&self) -> bool {
        self.tid.cpu_time() != Some(self.cpu_time)
    }

    /// Prepares for a visit. A thread that had run before the last one has most likely run again.
    pub fn prefetch(&self, outside: &Outside) {
        if let Found::Stopped { place, .. } = &self.found {
            outside.prefetch(place, self.moves_in_a_row > 0);
        }
    }

    /// Accounts for a share of the thread's time, unless it is gone.
    pub fn visit(
        &mut self,
        signaller: &Signaller,
        outside: Option<&mut Outside>,
        queue: &mut RunQueue,
        share: Share,
        now: u64,
    ) -> Option<Visit> {
        if let left_out @ 1.. = std::mem::take(&mut self.left_out_for) {
            self.account.cover_only(share.weight as f64 / (share.weight + left_out) as f64);
        }
        let is_parked = matches!(self.found, Found::Stopped { place, .. } if place.is_parked());
        let skips_clock = is_parked
            && self.moves_in_a_row > CLOCK_EVERY
            && !self.moves_in_a_row.is_multiple_of(CLOCK_EVERY);
        let has_moved = skips_clock || self.read_clock()?;
        self.moves_in_a_row = if has_moved { self.moves_in_a_row.wrapping_add(1) } else { 0 };
        let Some(outside) = outside else {
            return self.visit_by_signal(signaller, queue, share, has_moved, now);
        };
        if !skips_clock {
            self.account.visit(queue, self.cpu_time);
        }
        if has_moved {
            (self.last_ran, self.found) = (now, Found::Nothing);
            self.requests.free_timer();
        }
        let (mut stop, since) = match self.found {
            Found::Stopped { place, since } if !outside.is_woken(&place, now) => {
                if self.last_walk.is_some_and(|walk| walk.is_whole) || now - since > RETRY_FOR {
                    return Some(Visit::Repeat { tag: self.tag(), has_moved });
                }
                (Some(Stop::at(place)), since)
            }
            Found::Running => (None, now),
            // A thread that was found at this tick has had no time to move.
            _ => (self.locate(outside, !has_moved && self.last_ran != now), now),
        };
        // A sample has a count of one, so one that stands for more is given its share as a repeat.
        let is_many = share.ticks > 1 && !has_moved;
        let weight = if is_many { 0 } else { share.weight };
        let mut walks_left = MAX_WALKS + usize::from(skips_clock);
        while let Some(mut at) = stop {
            let header =
                SampleHeader { tid: self.tid, weight, tag: self.tag() + 1, ..SampleHeader::default() };
            let is_repeat = match outside.walk(header, &mut at, self.cpu_time, self.last_walk) {
                Outcome::Unchanged => true,
                Outcome::Recorded(walk) => {
                    (self.last_walk, self.walks) = (Some(walk), self.walks + 1);
                    is_many
                }
                Outcome::Spoilt => {
                    self.read_clock()?;
                    walks_left -= 1;
                    stop = (walks_left > 0).then(|| self.locate(outside, false)).flatten();
                    continue;
                }
                Outcome::Dropped => {
                    self.found = Found::Nothing;
                    return None;
                }
            };
            if at.waits_for_signals() || !at.place.is_parked() && self.requests.has_timer() {
                self.requests.watch_mask(signaller, self.tid.cpu_time()?, now);
            }
            self.found = Found::Stopped { place: at.place, since };
            return is_repeat.then_some(Visit::Repeat { tag: self.tag(), has_moved });
        }
        if skips_clock {
            self.read_clock()?;
            self.account.visit(queue, self.cpu_time);
        }
        // It may have gone to sleep before a reading that came after the look.
        self.found = if skips_clock || walks_left == 0 { Found::Nothing } else { Found::Running };
        self.requests.add_runnable(self.account.runnable(queue, self.tid, share.weight, now));
        self.signal_running(signaller, outside, share, now)
    }

    /// Says whether the thread has run since the last reading; `None` if it is gone.
    fn read_clock(&mut self) -> Option<bool> {
        let cpu_time = self.tid.cpu_time()?;
        Some(std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time)
    }

    /// The tag of the last walk.
    fn tag(&self) -> u64 {
        WALKED | self.walks
    }

    /// Only a signal tells whether a native call that has ended had timed out, so it is preferred where it is harmless.
    fn locate(&mut self, outside: &Outside, is_still: bool) -> Option<Stop> {
        let stop = outside.locate(self.tid, &mut self.identity, is_still)?;
        let prefers_signal = self.stays_in_jdk
            && !stop.place.call.was_asleep()
            && outside.execution(&self.identity) == Some(Execution::Native);
        Some(stop).filter(|_| !prefers_signal)
    }

    /// The signal is sent at once only to a thread whose next blocking call will not show EINTR to the application.
    fn signal_running(
        &mut self,
        signaller: &Signaller,
        outside: &Outside,
        share: Share,
        now: u64,
    ) -> Option<Visit> {
        let SampledThread { tid, identity, stays_in_jdk, has_slept, .. } = self;
        let may_interrupt = || {
            let is_managed = || outside.execution(identity) == Some(Execution::Managed);
            let is_running = || match procfs::scheduling(*tid) {
                None => procfs::signal_state(*tid).is_none_or(|state| !state.is_asleep),
                Some(scheduling) => matches!(scheduling, Scheduling::Running),
            };
            match identity.owner {
                Owner::Unknown => false,
                Owner::Jvm => is_running(),
                Owner::Application if *stays_in_jdk => is_managed() || is_running(),
                // A thread that has yet to block may end before any scheduler tick.
                Owner::Application => {
                    *has_slept =
                        *has_slept || procfs::sleeps(*tid).is_none_or(|(_, sleeps)| sleeps > SLEEPS_AT_START);
                    !*has_slept && is_managed()
                }
            }
        };
        let masked = self.requests.ask(signaller, share.weight, (self.cpu_time, now), may_interrupt)?;
        Some(Visit::Masked(Masked { is_asleep: false, ..masked }))
    }

    /// Without the own walker, a blocked thread has to be signalled too: once, for as long as it stays blocked.
    fn visit_by_signal(
        &mut self,
        signaller: &Signaller,
        queue: &mut RunQueue,
        share: Share,
        has_moved: bool,
        now: u64,
    ) -> Option<Visit> {
        self.account.visit(queue, self.cpu_time);
        if let Some(tag) = self.requests.repeatable_answer(self.cpu_time, now) {
            return Some(Visit::Repeat { tag, has_moved: false });
        }
        if has_moved {
            self.last_ran = now;
        }
        self.requests.add_runnable(self.account.runnable(queue, self.tid, share.weight, now));
        self.requests.ask(signaller, share.weight, (self.cpu_time, now), || true).map(Visit::Masked)
    }
}
