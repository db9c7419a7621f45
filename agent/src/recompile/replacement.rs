//! Replaces one piece of inexact code, in the way that costs the application least.
//!
//! New code is made while the old still runs. That leaves a running frame as it is, so code that a thread does not
//! leave is discarded, but only after the JIT has compiled the very loop that the thread is in.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jprof_walk::Compilation;
use rustc_hash::{FxHashMap, FxHashSet};

use super::hot_code::HotCode;
use super::jit::{Jit, is_profiling};
use super::load::Load;
use super::obstacle::Obstacle;
use crate::jvm::compiled::{ON_CALL, Source};
use crate::jvm::white_box::TargetMethod;
use crate::sync::lock;

/// The processor time that C2 needs for a method, and for each kilobyte of its code.
const COMPILE_TIME: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(5));
/// How many times as long the interpreter takes.
const INTERPRETER_SLOWDOWN: f64 = 20.0;
/// The most of one second's work that a compilation may take from the application.
const MAX_CROWDING: f64 = 0.15;

/// The compile ids of the code that was made on request, which is as exact as it can be. The lock also keeps a
/// recording's job apart from the last one of the recording before.
static MADE: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// A piece of code to replace.
#[derive(Clone)]
pub struct Job {
    pub hot: HotCode,
    /// Its part of the samples.
    pub share: f64,
    /// The most of the application's work that may be lost while the method has no code.
    pub most_loss: Duration,
}

/// What became of a job.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// New calls, and loops that begin, get exact code. A frame that is running may still have the old.
    Replaced,
    /// No frame has the old code any more.
    Discarded,
    /// The code seems to be on its way out.
    Passing,
    /// It is left to the JIT, or cannot be bettered.
    Unneeded,
}

/// Does the jobs of one recording.
pub struct Replacer {
    jit: Jit,
    /// The code of loops that have been compiled again, with the time that it took.
    rehearsed: FxHashMap<Compilation, Duration>,
    /// The code that is known to have been retired.
    retired: FxHashSet<Compilation>,
}

impl Replacer {
    pub fn new(jit: Jit) -> Replacer {
        Replacer { jit, rehearsed: FxHashMap::default(), retired: FxHashSet::default() }
    }

    pub fn run(&mut self, job: &Job, load: Load) -> Result<Outcome, Obstacle> {
        let (code, jit, made) = (job.hot.code, &self.jit, &mut *lock(&MADE));
        let Some(source) = jit.compiled.source_of(code).filter(|_| !made.contains(&code.id)) else {
            return Ok(Outcome::Unneeded);
        };
        if !jit.compiled.entrant(source).contains(&code) {
            // The samples may be from before it was retired, unless it comes up again.
            return if self.retired.insert(code) { Ok(Outcome::Passing) } else { Err(Obstacle::OutOfReach) };
        }
        jit.check(code)?;
        let target = jit.target(&job.hot.method, source.method).ok_or(Obstacle::NotCompilable)?;
        let on_stack = source.entry != ON_CALL;
        if is_profiling(code, jit.top_tier) && target.is_compilable(jit.top_tier, on_stack) {
            return Ok(Outcome::Unneeded);
        }
        if target.is_queued() {
            return Ok(Outcome::Passing);
        }
        let is_compilable = || target.is_compilable(code.tier, on_stack);
        if !on_stack && is_compilable() {
            // Asking for the code that is there compiles nothing, but makes HotSpot apply a directive that excludes it.
            target.enqueue(code.tier, ON_CALL);
        }
        if !is_compilable() {
            return Err(Obstacle::NotCompilable);
        }
        let compile_time = COMPILE_TIME.0 + COMPILE_TIME.1 * (jit.compiled.size_of(code) >> 10) as u32;
        if load.worst_second(compile_time) > MAX_CROWDING {
            return Err(Obstacle::TooCostly);
        }
        let mut compile = |source| {
            let began = Instant::now();
            made.extend(jit.compile(&target, source, code.tier)?.map(|new| new.id));
            Ok(began.elapsed())
        };

        let (running_loop, outage) = match (on_stack, self.rehearsed.get(&code)) {
            (true, None) => {
                self.rehearsed.insert(code, compile(source)?);
                return Ok(Outcome::Replaced);
            }
            (true, Some(&took)) => (Some(source), took),
            (false, _) => match jit.loop_to_leave(&job.hot, &target, source)? {
                Some(running_loop) => (Some(running_loop), compile(running_loop)?),
                None if jit.is_tiered => return compile(source).map(|_| Outcome::Replaced),
                None => (None, compile_time.div_f64(load.processor_share.max(0.001))),
            },
        };
        if loss(outage, job.share) > job.most_loss {
            return Err(Obstacle::TooCostly);
        }
        // The compilation above may have filled the code cache, or outlasted the recording.
        jit.check(code)?;
        target.discard(on_stack);
        for source in running_loop.into_iter().chain((!on_stack).then_some(source)) {
            if jit.compiled.entrant(source).iter().all(|new| new.tier != code.tier) {
                compile(source)?;
            }
        }
        Ok(Outcome::Discarded)
    }
}

impl Jit {
    /// The loop in which a thread seems to stay in a method's code, if a frame that is put out of that code can get into
    /// other code there.
    fn loop_to_leave(
        &self,
        hot: &HotCode,
        target: &TargetMethod,
        source: Source,
    ) -> Result<Option<Source>, Obstacle> {
        let can_leave = self.compiles_loops && target.is_compilable(hot.code.tier, true);
        match (hot.returns, can_leave) {
            (false, true) => Ok(self.running_loop(hot.java_thread, target, source.method)),
            (false, false) if !self.is_tiered => Err(Obstacle::NoOnStackReplacement),
            _ => Ok(None),
        }
    }
}

/// The work that is lost while a method with this share of the time is interpreted.
fn loss(outage: Duration, share: f64) -> Duration {
    outage.mul_f64(1.0 - 1.0 / (1.0 + (INTERPRETER_SLOWDOWN - 1.0) * share))
}
