//! Gets the names of inlined methods in code that was compiled before the agent came, by having the hottest of that
//! code compiled again.

mod hot_code;
mod jit;
mod load;
mod log;
mod obstacle;
mod replacement;
mod worker;

use std::time::{Duration, Instant};

use jprof_profile::model::StackId;
use jprof_profile::options::{Recompile, Sampling};
use jprof_sampler::sample_header::SampleHeader;
use jprof_walk::Compilation;
use rustc_hash::FxHashSet;

use self::hot_code::{HotCode, HotCodeCounts};
use self::log::Log;
use self::obstacle::{Obstacle, Scope};
use self::replacement::{Job, Outcome};
use self::worker::{Report, Worker};
use crate::collector::Tables;
use crate::jvm::{Jni, Jvm};

/// Which code is recompiled, and at what cost.
struct Plan {
    least_share: f64,
    /// With fewer, the share is mostly chance.
    least_samples: u32,
    /// No job begins once the jobs have taken this long between them.
    budget: Duration,
    /// See [`Job::most_loss`].
    most_loss: Duration,
    /// Ends the sentence on what was recompiled.
    purpose: &'static str,
}

const HOTTEST: Plan = Plan {
    least_share: 0.04,
    least_samples: 8,
    budget: Duration::from_millis(1500),
    most_loss: Duration::from_millis(250),
    purpose: "to name inlined code; --no-recompile turns that off",
};
/// For code that should have been promoted by the time that it has this many samples.
const LINGERING: Plan = Plan { least_samples: 24, ..HOTTEST };
/// Without CPU to spare, only code that could be the cause of that is worth the application's time.
const FRUGAL: Plan = Plan { least_share: 0.12, budget: Duration::from_millis(500), ..HOTTEST };
const THOROUGH: Plan = Plan {
    least_share: 0.0005,
    least_samples: 2,
    budget: Duration::from_secs(12),
    most_loss: Duration::from_secs(1),
    purpose: "before recording began",
};

enum State {
    Ready,
    Working(Job),
    Resting,
    /// Nothing more will be tried.
    Stopped(Obstacle),
}

/// One recording's recompiling. It belongs to the control thread, and never blocks it.
pub struct Recompiler {
    jvm: &'static Jvm,
    jni: Jni,
    plan: &'static Plan,
    top_tier: u8,
    counts: HotCodeCounts,
    /// Started for the first job, so that a JVM with no hot inexact code is left alone.
    worker: Option<Worker>,
    state: State,
    spent: Duration,
    /// Since when every job has met an obstacle that may pass.
    blocked_since: Option<Instant>,
    /// The code that needs no other job.
    settled: FxHashSet<Compilation>,
    log: Log,
}

impl Recompiler {
    /// A recompiler that has seen no sample; `None` if none is wanted.
    pub fn new(jvm: &'static Jvm, jni: Jni, sampling: &Sampling) -> Option<Recompiler> {
        let plan = match sampling.recompile {
            Recompile::Nothing => return None,
            Recompile::Hottest if sampling.is_frugal => &FRUGAL,
            Recompile::Hottest => &HOTTEST,
            Recompile::Thoroughly => &THOROUGH,
        };
        let (counts, blocked_since, settled, log) = Default::default();
        let (top_tier, state, spent) = (jit::top_tier(jvm), State::Ready, Duration::ZERO);
        Some(Recompiler {
            jvm,
            jni,
            plan,
            top_tier,
            counts,
            worker: None,
            state,
            spent,
            blocked_since,
            settled,
            log,
        })
    }

    /// Takes in a sample of running code, with its top Java frame's code if that is inexact.
    pub fn count(
        &mut self,
        header: &SampleHeader,
        stack: StackId,
        code: Option<Compilation>,
        tables: &Tables,
    ) {
        self.counts.count(header, stack, code, tables);
    }

    /// Whether a job is under way, or the rest after it.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Working(_) | State::Resting)
    }

    /// Whether there is work to do that has not been blocked for longer than this.
    pub fn is_making_progress(&self, timeout: Duration) -> bool {
        self.is_busy() && self.blocked_since.is_none_or(|since| since.elapsed() < timeout)
    }

    /// Hears of the last job, and begins the next if there is one.
    pub fn tick(&mut self) {
        self.take_reports();
        if self.is_busy() {
            return;
        }
        let Some(job) = self.next_job() else { return };
        if matches!(self.state, State::Ready) && self.worker.is_none() {
            self.worker = Worker::start(self.jvm, self.jni);
        }
        match (&self.state, &self.worker) {
            (State::Stopped(obstacle), _) => {
                self.log.record(&job.hot.method, Some(*obstacle));
                self.settled.insert(job.hot.code);
            }
            (_, Some(worker)) => {
                self.state = State::Working(job.clone());
                worker.send(job);
            }
            (_, None) => self.stop(Obstacle::NoThread),
        }
    }

    fn next_job(&self) -> Option<Job> {
        let is_worth_it = |hot: &HotCode| {
            let least = if jit::is_profiling(hot.code, self.top_tier) { &LINGERING } else { self.plan };
            hot.samples >= least.least_samples && self.counts.share(hot) >= least.least_share
        };
        let hot = self.counts.hottest(|hot| is_worth_it(hot) && !self.settled.contains(&hot.code))?;
        Some(Job { hot: hot.clone(), share: self.counts.share(hot), most_loss: self.plan.most_loss })
    }

    fn take_reports(&mut self) {
        while let Some(report) = self.worker.as_ref().and_then(Worker::poll) {
            match report {
                Report::Rested if self.spent >= self.plan.budget => self.stop(Obstacle::Budget),
                Report::Rested => self.state = State::Ready,
                Report::Done(outcome, took) => self.conclude(outcome, took),
            }
        }
    }

    fn conclude(&mut self, outcome: Result<Outcome, Obstacle>, took: Duration) {
        let scope = outcome.err().map(Obstacle::scope);
        if let State::Working(Job { hot, share, .. }) = std::mem::replace(&mut self.state, State::Resting) {
            match outcome {
                Ok(Outcome::Passing | Outcome::Unneeded) => {}
                // A few samples in code that has been replaced are from frames that have yet to return.
                Err(Obstacle::OutOfReach) if share < HOTTEST.least_share => {}
                _ => self.log.record(&hot.method, outcome.err()),
            }
            match outcome {
                Ok(Outcome::Replaced | Outcome::Passing) => self.counts.forget(hot.code),
                _ if scope == Some(Scope::Moment) => {}
                _ => _ = self.settled.insert(hot.code),
            }
        }
        if scope == Some(Scope::Moment) {
            self.blocked_since.get_or_insert_with(Instant::now);
        } else {
            (self.spent, self.blocked_since) = (self.spent + took, None);
        }
        if let Some(obstacle) = outcome.err().filter(|_| scope == Some(Scope::Recording)) {
            self.stop(obstacle);
        }
    }

    fn stop(&mut self, obstacle: Obstacle) {
        (self.state, self.worker) = (State::Stopped(obstacle), None);
    }

    /// The recording has stopped, so no job begins.
    pub fn close(&mut self) {
        self.take_reports();
        if let State::Working(job) = &self.state {
            self.log.record_unfinished(&job.hot.method);
        }
        self.stop(Obstacle::Budget);
    }

    /// What has been done in this window, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.log.notes(self.plan.purpose)
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        self.log = Log::default();
    }
}
