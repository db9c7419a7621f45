//! Keeps the breakpoints on every thread, and bounds what they cost: when they are hit too often, they rest.

use std::io;
use std::sync::Mutex;

use jprof_sampler::clock::{self, Tid};
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use super::call_log::{Breakpoint, CallLog};
use crate::engine::perf::explain_refusal;
use crate::engine::quota::{BUFFERS, DESCRIPTORS, Need};
use crate::gates::Edge;
use crate::procfs;
use crate::sync::lock;
use crate::thread_registry::{Age, Listener};

/// So many threads at a time get room for 680 hits between two drains. The others get one page, for 170.
const ROOMY_THREADS: usize = 32;
const ROOMY_PAGES: usize = 4;
/// Under a lower `ulimit -l`, large buffers would leave other threads with none.
const AMPLE_LOCKED_BYTES: u64 = 4 << 20;
/// A hit takes up to this many nanoseconds in a virtual machine, and about 1,000 on hardware.
const HIT_COST: u64 = 15_000;
/// Hits may take one part in this many of a processor, and this many nanoseconds ahead of that.
const DUTY: u64 = 20;
const CREDIT: u64 = 50_000_000;

/// What was not seen, since the start or the last window of `--loop`.
#[derive(Clone, Default)]
pub struct Gaps {
    /// The nanoseconds for which the breakpoints have rested.
    pub rested: u64,
    /// How many threads have got none, and why the last did not.
    pub refused: Option<(usize, String)>,
    /// Whether they were removed, to give the application its descriptors or mappings.
    pub were_given_back: bool,
}

#[derive(Default)]
struct State {
    /// Those of the control thread, which stay off. With them, the kernel refuses one breakpoint too many at the start.
    reservation: Option<CallLog>,
    /// `None` for a thread that could not have one.
    logs: FxHashMap<Tid, Option<CallLog>>,
    /// Calls that have been read, and not passed on.
    calls: Vec<(u64, Edge)>,
    /// From when calls may be missing, once a buffer was full.
    overflow: Option<u64>,
    /// The nanoseconds that hits have cost beyond their share, and when that was worked out.
    debt: u64,
    paced: u64,
    /// Whether the breakpoints are off until the debt is paid.
    is_resting: bool,
    /// When the last rest ended.
    watched_since: u64,
    gaps: Gaps,
    is_removed: bool,
}

/// The breakpoints of all threads.
pub struct Breakpoints {
    /// That of `--begin` first.
    breakpoints: Vec<Breakpoint>,
    /// How many threads get a large buffer.
    most_roomy: usize,
    state: Mutex<State>,
}

/// Why the kernel refused a breakpoint, and the fix.
pub fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOSPC) => {
            "the processor's debug registers are in use; stop the debugger or profiler that has them".into()
        }
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV) => {
            "this kernel or virtual machine has none".into()
        }
        _ => explain_refusal(error),
    }
}

impl State {
    fn read(&mut self, tid: Option<Tid>) {
        let wanted = self.logs.iter_mut().filter(|(other, _)| tid.is_none_or(|tid| tid == **other));
        for log in wanted.filter_map(|(_, log)| log.as_mut()) {
            let before = self.calls.len();
            self.overflow = log.read(&mut self.calls).into_iter().chain(self.overflow).min();
            self.debt += (self.calls.len() - before) as u64 * HIT_COST;
        }
    }

    /// Begins a rest if a buffer was full or the credit is spent, and ends one that has paid the debt.
    fn pace(&mut self, now: u64) {
        let (elapsed, overflow) = (now - std::mem::replace(&mut self.paced, now), self.overflow.take());
        self.debt = self.debt.saturating_sub(elapsed / DUTY);
        if self.is_resting {
            self.calls.clear();
            self.gaps.rested += if self.is_removed { 0 } else { elapsed };
            if self.debt == 0 {
                self.enable(true);
                (self.is_resting, self.watched_since) = (false, clock::now());
            }
        } else if overflow.is_some() || self.debt > CREDIT {
            self.enable(false);
            let since = overflow.unwrap_or(now).min(now);
            self.calls.retain(|&(time, _)| time <= since);
            self.calls.push((since, Edge::End));
            // The hits that found no room may have taken all of that time.
            self.debt = (self.debt + (now - since)).min(2 * CREDIT);
            (self.is_resting, self.gaps.rested) = (true, self.gaps.rested + (now - since));
        }
    }

    fn enable(&self, is_on: bool) {
        self.logs.values().flatten().for_each(|log| log.enable(is_on));
    }
}

impl Breakpoints {
    /// Fails if the kernel allows none. No thread has them yet.
    pub fn new(breakpoints: Vec<Breakpoint>) -> io::Result<Breakpoints> {
        [&DESCRIPTORS, &BUFFERS].iter().for_each(|quota| quota.recount());
        let reservation = Some(CallLog::open(Tid::current(), &breakpoints, 1, Need::Busy)?);
        let is_scarce = getrlimit(Resource::Memlock).current.is_some_and(|limit| limit < AMPLE_LOCKED_BYTES);
        let most_roomy = if is_scarce && !procfs::may_lock_any_memory() { 0 } else { ROOMY_THREADS };
        Ok(Breakpoints {
            breakpoints,
            most_roomy,
            state: Mutex::new(State { reservation, ..State::default() }),
        })
    }

    /// The calls up to `now`, in order. Where some may be missing there is an `End`, since a window may have closed.
    pub fn calls_until(&self, now: u64) -> Vec<(u64, Edge)> {
        let state = &mut *lock(&self.state);
        state.read(None);
        let watched_since = state.watched_since;
        state.calls.retain(|&(time, _)| time >= watched_since);
        // A single breakpoint is removed at its first hit.
        if self.breakpoints.len() > 1 {
            state.pace(now);
        }
        // A later call may follow one that came to another thread's buffer after that was read.
        let mut calls: Vec<_> = state.calls.extract_if(.., |&mut (time, _)| time <= now).collect();
        calls.sort_unstable();
        calls
    }

    /// Removes them if the application needs what they hold, and says whether it has.
    pub fn give_back(&self) -> bool {
        let is_due = !lock(&self.state).is_removed && DESCRIPTORS.excess() + BUFFERS.excess() > 0;
        if is_due {
            self.remove();
            lock(&self.state).gaps.were_given_back = true;
        }
        is_due
    }

    /// Removes them for good. The calls so far can still be had.
    pub fn remove(&self) {
        let mut state = lock(&self.state);
        state.read(None);
        state.is_removed = true;
        let logs = (std::mem::take(&mut state.logs), state.reservation.take());
        drop(state);
        drop(logs);
    }

    /// Lends what was not seen.
    pub fn with_gaps<T>(&self, work: impl FnOnce(&mut Gaps) -> T) -> T {
        work(&mut lock(&self.state).gaps)
    }
}

impl Listener for Breakpoints {
    /// The lock is held throughout, so that a Java thread does not run on while the control thread sets its breakpoints.
    fn thread_found(&self, tid: Tid, age: Age) {
        let state = &mut *lock(&self.state);
        if state.is_removed || state.logs.contains_key(&tid) {
            return;
        }
        let roomy = state.logs.values().flatten().filter(|log| log.pages == ROOMY_PAGES).count();
        // A large idle pool must leave something to the threads that are yet to come.
        let need = if age == Age::New { Need::Busy } else { Need::Exists };
        let open = |pages| CallLog::open(tid, &self.breakpoints, pages, need);
        let log = if roomy < self.most_roomy { open(ROOMY_PAGES).or_else(|_| open(1)) } else { open(1) };
        match &log {
            Ok(log) => log.enable(!state.is_resting),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => {
                let count = state.gaps.refused.as_ref().map_or(0, |(count, _)| *count);
                state.gaps.refused = Some((count + 1, explain(error)));
            }
        }
        state.logs.insert(tid, log.ok());
    }

    fn has_quota(&self) -> bool {
        true
    }

    fn thread_gone(&self, tid: Tid) {
        let mut state = lock(&self.state);
        state.read(Some(tid));
        let log = state.logs.remove(&tid);
        drop(state);
        drop(log);
    }
}
