//! The thread that does one job at a time, and rests after each so that the application keeps its speed.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError};

use super::jit::{Jit, Job, Outcome};
use super::load::{Reading, SHORTEST_WATCH};
use super::obstacle::{Extent, Obstacle};
use crate::jvm::Jvm;
use crate::jvm::jni::Jni;
use crate::signal::clock::Tid;

/// The rest after a job, as a multiple of the time that it took.
const REST: u32 = 3;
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

/// The control thread's hold on the thread, which ends after its present job once this is dropped.
pub struct Worker {
    jobs: Sender<Job>,
    reports: Receiver<Report>,
}

impl Worker {
    pub fn start(jvm: &'static Jvm, jni: Jni) -> Option<Worker> {
        let ((jobs, to_do), (to_tell, reports)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
        let work = move |jni| _ = Jit::find(jvm, jni).and_then(|jit| work(jit, &to_do, &to_tell));
        jvm.spawn(jni, c"jprof-recompile", work).ok().map(|_| Worker { jobs, reports })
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
fn work(mut jit: Jit, jobs: &Receiver<Job>, reports: &Sender<Report>) -> Option<()> {
    let rest = |span| matches!(jobs.recv_timeout(span), Err(RecvTimeoutError::Timeout)).then_some(());
    let watch = |thread: Tid| {
        let reading = Reading::take(thread);
        rest(SHORTEST_WATCH).map(|()| (reading.time, reading.processor_share()))
    };
    let mut last_watch = None;
    loop {
        let job = jobs.recv().ok()?;
        let fresh = last_watch
            .filter(|(time, share): &(Instant, Result<_, _>)| share.is_ok() && time.elapsed() < FRESH);
        let (_, processor_share) = *last_watch.insert(fresh.or_else(|| watch(job.hot.thread))?);
        let began = Instant::now();
        let outcome = processor_share.and_then(|share| jit.run(&job, share));
        let (took, may_pass) =
            (began.elapsed(), outcome.as_ref().is_err_and(|why| why.extent() == Extent::Moment));
        reports.send(Report::Done(outcome, took)).ok()?;
        rest(if may_pass { RETRY.max(took * 100) } else { took * REST })?;
        reports.send(Report::Rested).ok()?;
    }
}
