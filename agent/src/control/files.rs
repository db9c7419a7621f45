//! The files that a background recording is written to from inside the JVM: checking them, and the way to their writer.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use jprof_profile::analysis::figure;
use jprof_profile::options::{Destination, JfrOptions, Options};
use jprof_profile::output::{Cause, OutputError, Outputs};
use jprof_profile::symbols::read_kernel_names_ahead;
use jprof_profile::wire::{Record, Status};
use jprof_sampler::clock::Tid;

use super::wait::{Timeouts, wait_while_working};
use super::writer::{self, Job, Progress, Written};
use crate::exiting;
use crate::sync::lock;
use crate::{engine, threads};

/// At `stop` or the timeout. The launcher waits longer.
const WRITE_TIMEOUTS: Timeouts =
    Timeouts { in_all: Duration::from_secs(45), asleep: Duration::from_secs(15) };
/// While this many writes wait for the disk, no more samples are sent.
const MAX_WAITING: usize = 4;
const STILL_WRITING: &str = "the profile is still being written; check the disk, or the pipe's reader";

/// The current recording's writer, for the thread that ends the JVM.
static CURRENT: Mutex<Option<Writer>> = Mutex::new(None);

/// Finds the mistakes in the options for files. What the machine refuses is none.
pub fn check(options: &Options) -> Result<(), String> {
    options.check_jfr(true).map_err(|error| error.0)?;
    check_names(options)
}

/// The same but for the options that need a JFR file, which a launcher may have kept to itself.
fn check_names(options: &Options) -> Result<(), String> {
    let files = &options.destination.files;
    if files.iter().any(|file| file == "-") {
        return Err("the agent never writes to the application's output; give a file's name".into());
    }
    if files.is_empty() && options.sampling.window.is_some() {
        return Err(
            "a loop that outlives the launcher needs a file for its windows; add file=NAME, or -f NAME"
                .into(),
        );
    }
    if files.is_empty() && options.destination.looping {
        return Err("the JVM writes each incident of 'when' itself, and needs a name for it; add file=NAME, or -f NAME".into());
    }
    match (!files.is_empty()).then(|| open_outputs(options)) {
        Some(Err(error)) if error.cause == Cause::Mistyped => Err(error.to_string()),
        _ => Ok(()),
    }
}

fn open_outputs(options: &Options) -> Result<(Outputs, Vec<OutputError>), OutputError> {
    Outputs::open_despite_refusals(&options.destination, std::process::id())
}

/// Does, while the JVM starts, the slowest part of what writing the files would do while it exits.
pub fn prepare_ahead(options: &Options) {
    let sampling = &options.sampling;
    if !options.destination.files.is_empty()
        && sampling.kernel_frames
        && sampling.events.iter().any(engine::may_see_kernel)
    {
        let _ = threads::spawn("jprof-write", read_kernel_names_ahead);
    }
}

/// The way to the writing thread, which lives for as long as any of these.
#[derive(Clone)]
pub struct Writer {
    jobs: Sender<Job>,
    progress: Arc<Progress>,
}

impl Writer {
    fn spawn(options: &Options, kernel_names: Option<OwnedFd>, outputs: Outputs) -> Result<Writer, String> {
        let ((jobs, queue), progress) = (crossbeam_channel::unbounded(), Arc::new(Progress::default()));
        let (options, shared) = (options.clone(), progress.clone());
        threads::spawn("jprof-write", move || {
            writer::run(options, kernel_names.map(Into::into), outputs, shared, &queue)
        })?;
        Ok(Writer { jobs, progress })
    }

    /// One that belongs to no recording. What it fails to write is saved nowhere else, since the agent still has it.
    pub fn for_one_window(options: &Options) -> Result<Writer, String> {
        check_names(options)?;
        let jfr = JfrOptions { is_in_place: false, is_continued: false, ..options.destination.jfr.clone() };
        let destination = Destination { jfr, ..options.destination.clone() };
        let outputs = Outputs::open(&destination, std::process::id()).map_err(|it| it.to_string())?;
        Writer::spawn(options, None, outputs.without_rescue())
    }

    /// Has the last window written, and waits for that as `stop` does.
    pub fn write_last(&self) -> Written {
        self.finish(WRITE_TIMEOUTS, || false).unwrap_or_else(|| Err(STILL_WRITING.into()))
    }

    /// The current recording's.
    pub fn current() -> Option<Writer> {
        lock(&CURRENT).clone()
    }

    /// Queues a job.
    pub fn send(&self, job: Job) {
        self.progress.writes.fetch_add(job.is_write().into(), Relaxed);
        let _ = self.jobs.send(job);
    }

    /// Queues records that take about this many bytes.
    pub fn apply(&self, records: Vec<Record>, bytes: usize) {
        self.progress.backlog.fetch_add(bytes, Relaxed);
        self.send(Job::Apply(records, bytes));
    }

    /// Has the last window written, and waits for as long as the thread works at it, unless `gives_up`.
    pub fn finish(&self, timeouts: Timeouts, gives_up: impl Fn() -> bool) -> Option<Written> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.send(Job::Finish(reply));
        self.wait_for(&answer, timeouts, gives_up)
    }

    fn wait_for(
        &self,
        answer: &Receiver<Written>,
        timeouts: Timeouts,
        gives_up: impl Fn() -> bool,
    ) -> Option<Written> {
        let mut written = None;
        let is_over = || {
            written = match answer.try_recv() {
                Ok(written) => Some(written),
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => {
                    Some(Err("the profile was not written: its writer failed".into()))
                }
            };
            written.is_some() || gives_up()
        };
        wait_while_working(|| Tid(self.progress.tid.load(Relaxed)), timeouts, is_over);
        written
    }
}

/// A flush that has been queued.
#[must_use = "only `wait` tells whether the file has been written"]
pub struct Flushing {
    writer: Writer,
    answer: Receiver<Written>,
}

impl Flushing {
    /// Waits for it as `stop` waits for the last window. Any thread may, even one of the application's.
    pub fn wait(self) -> Result<(), String> {
        let flushed = self.writer.wait_for(&self.answer, WRITE_TIMEOUTS, exiting::is_under_way);
        flushed.unwrap_or_else(|| Err(STILL_WRITING.into())).map(drop)
    }
}

/// A recording's hold on its files.
pub struct Files {
    /// Their writer.
    pub writer: Writer,
    /// Whether any of them grows while the window lasts.
    pub can_append: bool,
    /// Whether any of those is never written anew, and so must have each sample before that is added to others.
    pub is_in_place: bool,
}

impl Files {
    /// Starts the writing thread, if there are files. `on_refusal` says whether to go on with one that the machine
    /// refuses for now. `kernel_names` is the list to use in place of the one that the JVM may read.
    pub fn open(
        options: &Options,
        kernel_names: Option<OwnedFd>,
        on_refusal: impl Fn(String) -> Result<(), String>,
    ) -> Result<Option<Files>, String> {
        check_names(options)?;
        if options.destination.files.is_empty() {
            return Ok(None);
        }
        let (mut outputs, mut refusals) = open_outputs(options).map_err(|error| error.to_string())?;
        refusals.iter().try_for_each(|refusal| on_refusal(refusal.to_string()))?;
        let events: Vec<_> = options.sampling.events.iter().map(|request| request.event.clone()).collect();
        match outputs.create(&events) {
            Err(error) if error.cause == Cause::Mistyped => return Err(error.to_string()),
            Err(error) if refusals.is_empty() => {
                refusals.push(on_refusal(error.to_string()).map(|()| error)?)
            }
            _ => {}
        }
        let (can_append, is_in_place) = (outputs.can_append(), outputs.has_file_in_place());
        let writer = Writer::spawn(options, kernel_names, outputs)?;
        lock(&writer.progress.failures).current = refusals.first().map(OutputError::to_string);
        *lock(&CURRENT) = Some(writer.clone());
        Ok(Some(Files { writer, can_append, is_in_place }))
    }

    /// Whether no more than this many bytes wait for the writer.
    pub fn has_room(&self, bytes: usize) -> bool {
        let Progress { writes, backlog, .. } = &*self.writer.progress;
        writes.load(Relaxed) < MAX_WAITING && backlog.load(Relaxed) <= bytes
    }

    /// Whether no write waits behind the one in progress.
    pub fn has_no_queue(&self) -> bool {
        self.writer.progress.writes.load(Relaxed) == 0
    }

    /// Writes the last window, all of which has been sent, and gives its files. After a failure it may be tried again.
    pub fn finish(&self) -> Option<Vec<PathBuf>> {
        let written = self.writer.finish(WRITE_TIMEOUTS, exiting::is_under_way);
        let unanswered = || (!exiting::is_under_way()).then(|| STILL_WRITING.into());
        lock(&self.writer.progress.failures).current = written.clone().map_or_else(unanswered, Result::err);
        written?.ok()
    }

    /// Has the JFR files get all that has been sent, in chunks that never change again if they are written in place.
    pub fn flush(&self) -> Flushing {
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.writer.send(Job::Flush(reply));
        Flushing { writer: self.writer.clone(), answer }
    }

    /// Adds the writes that have failed.
    pub fn describe(&self, status: &mut Status) {
        let failures = lock(&self.writer.progress.failures);
        status.write_error.clone_from(&failures.current);
        status.incident_files.clone_from(&lock(&self.writer.progress.incident_files));
        if let Some((count, cause)) = &failures.windows {
            let mut loss = format!("{} could not be written: {cause}", figure::counted(*count, "window"));
            let rescued: Vec<_> = failures.rescued.iter().map(|path| path.to_string_lossy()).collect();
            if !rescued.is_empty() {
                loss += &format!("; {} saved in {}", rescued.len(), rescued.join(", "));
            }
            status.losses.push(loss);
        }
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        lock(&CURRENT).take_if(|current| Arc::ptr_eq(&current.progress, &self.writer.progress));
    }
}
