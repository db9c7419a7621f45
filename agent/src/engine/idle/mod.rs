//! Finds the waits that are for work: by a stack's shape, and where that leaves a doubt, by what the threads have done.

mod call_site;
mod control_flow;

use std::cell::RefCell;

pub use jprof_profile::analysis::waiting::Verdict;
use jprof_profile::analysis::waiting::{CallSite, Frame, QUIET, judge};
use jprof_profile::model::{FunctionId, StackId, ThreadState};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::sample_header::SampleHeader;
use rustc_hash::FxHashMap;

use self::call_site::call_at;
use crate::collector::Collector;
use crate::jvm::Jvm;

/// A wait for one's turn is over within this many nanoseconds.
const BRIEF: u64 = 5_000_000_000;
/// The verdicts are outside the tables' limit of memory, so they start again at this many.
const MAX_VERDICTS: usize = 1 << 14;
/// A method of more bytes is not looked at. The JIT leaves one of half as many alone.
const MAX_CODE: usize = 16_000;

/// A thread's sampled nanoseconds, and more of its past.
#[derive(Default)]
struct Activity {
    running: u64,
    all: u64,
    /// When it was last seen to be idle beyond doubt.
    last_idle: Option<u64>,
}

/// The verdicts on stacks, and what the recording has seen of each thread.
pub struct Idleness {
    jvm: &'static Jvm,
    verdicts: FxHashMap<(StackId, ThreadState), Verdict>,
    /// The calls that have been looked at, by method and bytecode index.
    sites: RefCell<FxHashMap<(FunctionId, u32), CallSite>>,
    /// The version of the application that the verdicts are for.
    version: u64,
    threads: FxHashMap<Tid, Activity>,
    is_server: bool,
}

impl Idleness {
    pub fn new(jvm: &'static Jvm) -> Idleness {
        Idleness {
            jvm,
            verdicts: FxHashMap::default(),
            sites: RefCell::default(),
            version: 0,
            threads: FxHashMap::default(),
            is_server: false,
        }
    }

    /// What a stack says of a thread that is asleep in this state.
    pub fn verdict(&mut self, stack: StackId, state: ThreadState, collector: &mut Collector) -> Verdict {
        if matches!(state, ThreadState::Gc | ThreadState::Safepoint) {
            return Verdict::Working;
        }
        let Collector { program, tables, jni, .. } = collector;
        program.catch_up(tables, false);
        if std::mem::replace(&mut self.version, program.version) != program.version
            || self.verdicts.len() >= MAX_VERDICTS
        {
            self.verdicts.clear();
        }
        if self.sites.get_mut().len() >= MAX_VERDICTS {
            self.sites.get_mut().clear();
        }
        let verdict = *self.verdicts.entry((stack, state)).or_insert_with(|| {
            let places: Vec<_> = tables.each_java_place(stack).collect();
            let frame = |(index, method)| Frame { method, role: program.application.role_of(method), index };
            let frames: Vec<Frame> =
                tables.java_frames(stack).into_iter().enumerate().rev().map(frame).collect();
            let site = |frame: &Frame| {
                let (function, bci) = places[frame.index];
                *self.sites.borrow_mut().entry((function, bci)).or_insert_with(|| {
                    let code = tables.code_of(function, bci).and_then(|code| code.read(self.jvm, *jni));
                    let code = code.filter(|code| code.bytes.len() <= MAX_CODE);
                    code.and_then(|code| call_at(&code.bytes, bci as usize, &|at| code.callee(at)))
                        .unwrap_or_default()
                })
            };
            judge(&frames, tables.is_whole(stack), state, &site)
        });
        self.is_server |= verdict == Verdict::Listening;
        verdict
    }

    /// Whether a sampled wait is idle, by what has been seen so far.
    pub fn is_idle(&self, verdict: Verdict, header: &SampleHeader, collector: &Collector) -> bool {
        let SampleHeader { tid, time, java_thread, .. } = *header;
        let thread = self.threads.get(&tid);
        match verdict {
            Verdict::IdleInServer => {
                self.is_server && !collector.registry.is_daemon(collector.jni, tid, java_thread)
            }
            Verdict::IdleIfQuiet => thread.is_some_and(|thread| thread.running <= thread.all / QUIET),
            Verdict::IdleIfBrief => {
                // One that is still going on at the end of the window is judged by the one before.
                let is_near =
                    |last: u64| last.abs_diff(time) < BRIEF && (last > time || clock::now() < last + BRIEF);
                thread.and_then(|thread| thread.last_idle).is_some_and(is_near)
            }
            plain => plain.is_idle(),
        }
    }

    /// Whether it takes later samples to tell. A deadlock begins as any wait for a turn does.
    pub fn is_open(&self, verdict: Verdict, tid: Tid, time: u64) -> bool {
        let has_ended = self.threads.get(&tid).is_some_and(|thread| thread.last_idle > Some(time));
        verdict == Verdict::IdleIfBrief && !has_ended && clock::now() < time + BRIEF
    }

    /// Counts a thread's time.
    pub fn observe(&mut self, tid: Tid, state: ThreadState, time: u64, weight: u64) {
        let activity = self.threads.entry(tid).or_default();
        activity.all += weight;
        match state {
            ThreadState::Running | ThreadState::Runnable => activity.running += weight,
            ThreadState::Idle => activity.last_idle = activity.last_idle.max(Some(time)),
            _ => {}
        }
    }

    /// A thread has ended.
    pub fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
    }

    /// The ids of stacks have become void.
    pub fn forget_ids(&mut self) {
        self.sites.get_mut().clear();
        self.verdicts.clear();
    }
}
