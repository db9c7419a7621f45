//! The thread that writes a background recording's files.
//!
//! It has its own copy of the window, and calls nothing of the JVM's. So a slow disk holds up nothing else, and the
//! files can be written even while the control thread waits for a safepoint that will never end.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};
use jprof_profile::assemble::Assembler;
use jprof_profile::model::{Event, JvmChunks, Origin, Parts, Profile};
use jprof_profile::options::{Options, View};
use jprof_profile::output::{OutputError, Outputs};
use jprof_profile::rolling::{Recent, Ring};
use jprof_profile::symbols::TargetFiles;
use jprof_profile::wire::Record;
use jprof_sampler::clock::Tid;

use super::spool::Part;
use crate::allocator::reserve;
use crate::console::{complain, warn};
use crate::headroom;
use crate::sync::lock;

/// With files, the tables are one of this many shares of the limit. The others are for the records on their way to the
/// writer, its copy of them, an earlier part that it has loaded, and its working memory.
pub const SHARES_WITH_FILES: usize = 5;

/// The files of the last window, or why they could not be written.
pub type Written = Result<Vec<PathBuf>, String>;

/// What the thread is asked to do.
pub enum Job {
    /// More of the window's last part, which takes about this many bytes.
    Apply(Vec<Record>, usize),
    /// The last part is complete, and is on disk.
    EndPart(Part),
    /// The last part's samples have been added up, and have come again.
    Restart,
    /// What the JVM's own Flight Recorder has recorded of the window so far.
    JvmChunks(JvmChunks),
    /// Bring the files that grow up to date.
    Append,
    /// The same in finished chunks, and say when that is done.
    Flush(Sender<Written>),
    /// Write the window, and begin the next.
    EndWindow,
    /// The last window is what this ring holds by then.
    Roll(Arc<Mutex<Ring>>),
    /// Load the symbols of the ring's newest slice, which takes time and memory that an incident may not leave.
    Prepare,
    /// Write a window for its incidents.
    Incident(Box<Recent>),
    /// Write the last window, unless that has been done.
    Finish(Sender<Written>),
}

impl Job {
    /// Whether it goes to the disk.
    pub fn is_write(&self) -> bool {
        matches!(
            self,
            Job::Append | Job::Flush(_) | Job::EndWindow | Job::Prepare | Job::Incident(_) | Job::Finish(_)
        )
    }
}

/// What the thread lets the others see.
#[derive(Default)]
pub struct Progress {
    /// Its id, once it runs.
    pub tid: AtomicU32,
    /// The bytes of the jobs that wait.
    pub backlog: AtomicUsize,
    /// How many of those jobs are writes.
    pub writes: AtomicUsize,
    /// What has gone wrong.
    pub failures: Mutex<Failures>,
    /// The files of the latest incident.
    pub incident_files: Mutex<Vec<String>>,
}

/// The writes that have failed.
#[derive(Default)]
pub struct Failures {
    /// How many windows were not written, and why the last of them was not.
    pub windows: Option<(u64, String)>,
    /// The files in which some of those were saved instead.
    pub rescued: Vec<PathBuf>,
    /// Why the files of the current window are not up to date.
    pub current: Option<String>,
}

/// The window: its earlier parts on disk, and its last in the assembler.
struct Window {
    earlier: Vec<Part>,
    assembler: Assembler,
    /// The share of `--memlimit` for the writers' own memory.
    working_memory: usize,
}

impl Parts for Window {
    fn origin(&self) -> &Origin {
        &self.assembler.profile().origin
    }

    fn events(&self) -> &[Event] {
        &self.assembler.profile().events
    }

    fn count(&self) -> usize {
        self.earlier.len() + 1
    }

    fn writer_limit(&self) -> usize {
        self.working_memory.min(headroom::memory().map_or(usize::MAX, |left| left as usize / 2))
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        let Some(part) = self.earlier.get(index) else { return Ok(Cow::Borrowed(self.assembler.profile())) };
        let load = |assembler: &mut Assembler| {
            part.read(|batch| assembler.apply(Record::Batch(batch)).map_err(io::Error::other))
        };
        self.assembler.aside(load).map(Cow::Owned)
    }
}

struct Writer {
    window: Window,
    /// With `--last`, what takes the window's place.
    ring: Option<Arc<Mutex<Ring>>>,
    /// Whether that is written only for incidents.
    has_conditions: bool,
    outputs: Outputs,
    view: View,
    progress: Arc<Progress>,
    /// The files of the last window, once they are written.
    finished: Option<Vec<PathBuf>>,
}

/// Does the jobs until there can be no more.
pub fn run(
    options: Options,
    kernel_names: Option<File>,
    outputs: Outputs,
    progress: Arc<Progress>,
    jobs: &Receiver<Job>,
) {
    reserve::spare();
    progress.tid.store(Tid::current().0, Relaxed);
    let assembler =
        Assembler::new(TargetFiles::own().with_perf_map(options.perf_map)).with_kernel_names(kernel_names);
    let working_memory = options.sampling.memory_limit as usize / SHARES_WITH_FILES;
    let window = Window { earlier: Vec::new(), assembler, working_memory };
    let has_conditions = options.sampling.rolling.is_some_and(|it| !it.conditions.is_empty());
    let mut writer =
        Writer { window, ring: None, has_conditions, outputs, view: options.view, progress, finished: None };
    jobs.iter().for_each(|job| writer.obey(job));
}

impl Writer {
    fn obey(&mut self, job: Job) {
        self.progress.writes.fetch_sub(job.is_write().into(), Relaxed);
        match job {
            Job::Apply(records, bytes) => {
                for record in records {
                    let _ =
                        self.window.assembler.apply(record).inspect_err(|error| complain(&error.to_string()));
                }
                self.progress.backlog.fetch_sub(bytes, Relaxed);
            }
            Job::EndPart(part) => {
                self.window.earlier.push(part);
                self.window.assembler.next_part();
            }
            Job::Restart => self.restart(),
            Job::JvmChunks(chunks) => self.outputs.set_jvm_chunks(&chunks),
            Job::Flush(reply) if self.finished.is_some() || self.ring.is_some() => {
                _ = reply.send(Ok(Vec::new()))
            }
            Job::Flush(reply) => {
                let error =
                    self.outputs.flush(&mut self.window, &self.view).err().map(|error| error.to_string());
                lock(&self.progress.failures).current.clone_from(&error);
                let _ = reply.send(error.map_or(Ok(Vec::new()), Err));
            }
            Job::Append if self.finished.is_some() => {}
            Job::Append => {
                let error =
                    self.outputs.append(&mut self.window, &self.view).err().map(|error| error.to_string());
                let earlier = std::mem::replace(&mut lock(&self.progress.failures).current, error.clone());
                error.filter(|_| earlier.is_none()).inspect(|error| complain(error));
            }
            Job::EndWindow => self.end_window(),
            Job::Roll(ring) => self.ring = Some(ring),
            Job::Prepare => self.prepare(),
            Job::Incident(recent) => {
                let error = self.write_recent(&recent).err();
                self.count_loss(error);
            }
            Job::Finish(reply) if self.ring.is_none() && self.window.events().is_empty() => {
                let _ = reply.send(Err("the JVM exited before recording began".into()));
            }
            Job::Finish(reply) => {
                let written =
                    self.finished.take().map_or_else(|| self.write(), Ok).map_err(|error| error.to_string());
                self.tell_warnings();
                self.finished = written.clone().ok();
                let _ = reply.send(written);
            }
        }
        self.tell_warnings();
    }

    fn restart(&mut self) {
        self.outputs.restart_appending();
        let skipped = self.outputs.skip_samples(&mut self.window).map_err(|error| error.to_string());
        let unwritten =
            lock(&self.progress.failures).current.clone().filter(|_| self.outputs.has_file_in_place());
        if let Some(cause) = skipped.err().or(unwritten) {
            warn(&format!(
                "the JFR file will lack some samples, which were added up before it had them: {cause}"
            ));
        }
    }

    fn tell_warnings(&mut self) {
        self.outputs.take_warnings().iter().for_each(|warning| warn(warning));
    }

    fn write(&mut self) -> Result<Vec<PathBuf>, OutputError> {
        if let Some(ring) = self.ring.as_deref().map(|ring| lock(ring).clone()) {
            let recent = if self.has_conditions { ring.unwritten() } else { ring.recent(Vec::new()) };
            return recent.map_or(Ok(Vec::new()), |recent| self.write_recent(&recent));
        }
        self.window.assembler.catch_up();
        let written = self.outputs.write_parts(&mut self.window, &self.view);
        self.tell_warnings();
        written
    }

    fn prepare(&mut self) {
        if let Some(recent) = self.ring.as_deref().and_then(|ring| lock(ring).recent(Vec::new())) {
            let _ = recent.load(recent.count() - 1, &mut self.window.assembler);
            self.window.assembler.keep_symbols_for(recent.count());
            self.window.assembler.take();
        }
    }

    fn write_recent(&mut self, recent: &Recent) -> Result<Vec<PathBuf>, OutputError> {
        let limit = self.window.writer_limit();
        let parts = recent.parts(&mut self.window.assembler, limit);
        let mut parts = parts.map_err(|error| OutputError::unreadable(&error))?;
        self.outputs.name_after(recent.incidents(), parts.origin());
        let paths = self.outputs.write_parts(&mut parts, &self.view)?;
        if !recent.incidents().is_empty() {
            *lock(&self.progress.incident_files) = paths.iter().map(|it| it.display().to_string()).collect();
        }
        Ok(paths)
    }

    fn end_window(&mut self) {
        let error = self.write().err();
        self.window.earlier.clear();
        self.window.assembler.take();
        self.count_loss(error);
    }

    /// Takes the outcome of a write that is not tried again.
    fn count_loss(&self, error: Option<OutputError>) {
        error.iter().for_each(|error| complain(&error.to_string()));
        let failures = &mut *lock(&self.progress.failures);
        failures.current = None;
        if let Some(mut error) = error {
            failures.rescued.extend(error.rescued.take());
            let before = failures.windows.as_ref().map_or(0, |(count, _)| *count);
            failures.windows = Some((before + 1, error.to_string()));
        }
    }
}
