//! The thread that does one job at a time, and rests after each so that the application keeps its speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError};
use jprof_sampler::clock::Tid;

use super::jit::Jit;
use super::load::{Reading, SHORTEST_WATCH};
use super::obstacle::{Obstacle, Scope};
use super::replacement::{Job, Outcome, Replacer};
use crate::jvm::{Jni, Jvm};

/// The rest after a job is as long as the job, or longer so that the application loses no more than this over both.
const MAX_LOSS: f64 = 0.15;
/// The wait after an obstacle that may pass.
const RETRY: Duration = Duration::from_millis(500);
/// How long what was seen of the load counts as the present.
const FRESH: Duration = Duration::from_secs(1);

/// What the thread tells.
pub enum Report {
    /// The job is over, and took this long.
    Done(Result<Outcome, Obstacle>, Duration),
    /// It takes the next job.
    Rested,
}

/// The control thread's hold on the thread, which ends once this is dropped. It still asks for any code that it has
/// just discarded.
pub struct Worker {
    jobs: Sender<Job>,
    reports: Receiver<Report>,
    is_cancelled: Arc<AtomicBool>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Worker {
    pub fn start(jvm: &'static Jvm, jni: Jni) -> Option<Worker> {
        let ((jobs, to_do), (to_tell, reports)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let flag = is_cancelled.clone();
        let work = move |jni| {
            _ = Jit::find(jvm, jni, flag).and_then(|jit| work(Replacer::new(jit), &to_do, &to_tell))
        };
        jvm.spawn(jni, c"jprof-recompile", work).ok().map(|_| Worker { jobs, reports, is_cancelled })
    }

    /// Gives it a job. It must have rested since the last.
    pub fn send(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    /// Its next report, if there is one.
    pub fn poll(&self) -> Option<Report> {
        match self.reports.try_recv() {
            Ok(report) => Some(report),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Report::Done(Err(Obstacle::NoControl), Duration::ZERO)),
        }
    }
}

/// Gives `None` as soon as the recording has stopped.
fn work(mut replacer: Replacer, jobs: &Receiver<Job>, reports: &Sender<Report>) -> Option<()> {
    let rest = |span| matches!(jobs.recv_timeout(span), Err(RecvTimeoutError::Timeout)).then_some(());
    let watch = |thread: Tid| {
        let reading = Reading::take(thread);
        rest(SHORTEST_WATCH).map(|()| (reading.time, reading.load()))
    };
    let mut last_watch = None;
    loop {
        let job = jobs.recv().ok()?;
        let fresh = last_watch
            .filter(|(time, load): &(Instant, Result<_, _>)| load.is_ok() && time.elapsed() < FRESH);
        let (_, load) = *last_watch.insert(fresh.or_else(|| watch(job.hot.thread))?);
        let began = Instant::now();
        let outcome = load.and_then(|load| replacer.run(&job, load));
        let took = began.elapsed();
        reports.send(Report::Done(outcome, took)).ok()?;
        rest(match load {
            Ok(load) if outcome.err().is_none_or(|obstacle| obstacle.scope() != Scope::Moment) => {
                took.mul_f64((load.crowding / MAX_LOSS - 1.0).max(1.0))
            }
            _ => RETRY.max(took * 100),
        })?;
        reports.send(Report::Rested).ok()?;
    }
}
