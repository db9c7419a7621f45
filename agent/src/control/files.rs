//! Writes a kept recording's files from inside the JVM, on a thread of its own, so that a slow disk
//! holds up nothing else.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use jprof_profile::assemble::Assembler;
use jprof_profile::options::{CpuEngine, EventRequest, Options, Source, View};
use jprof_profile::output::Outputs;
use jprof_profile::symbols::{TargetFiles, read_kernel_names_ahead};
use jprof_profile::wire::{Header, Record};

use crate::collector::{Mark, Tables};
use crate::console::complain;
use crate::jvm::spawn_unattached;
use crate::recording::Recording;

/// A JFR file is readable up to this long before the JVM was killed.
const APPEND_EVERY: Duration = Duration::from_secs(2);
const WRITE_PATIENCE: Duration = Duration::from_secs(15);
/// While this many jobs wait for the disk, the current window just goes on.
const MOST_WAITING: usize = 4;

enum Job {
    /// More of the current window, for the files that grow.
    Append(Vec<Record>),
    /// What was appended of the current window is void, and will come again.
    Restart,
    /// The rest of a window.
    Write(Header, Box<Tables>, Mark),
    /// The rest of the last window, and where to say which files were written.
    WriteLast(Vec<Record>, Sender<Result<Vec<PathBuf>, String>>),
}

/// Checks the files that options name; `None` if they name none.
pub fn open_outputs(options: &Options) -> Result<Option<Outputs>, String> {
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
    (!files.is_empty())
        .then(|| Outputs::open(&options.destination, std::process::id()).map_err(|error| error.to_string()))
        .transpose()
}

/// Does, while the JVM starts, the slowest part of what writing the files would do while it exits.
pub fn prepare_ahead(options: &Options) {
    let sees_kernel = |request: &EventRequest| {
        matches!(request.source, Source::Cpu(CpuEngine::Auto) | Source::Counter(_) | Source::Tracepoint(_))
    };
    let sampling = &options.sampling;
    if !options.destination.files.is_empty()
        && sampling.kernel_frames
        && sampling.events.iter().any(sees_kernel)
    {
        let _ = spawn_unattached("jprof-write", read_kernel_names_ahead);
    }
}

/// The control thread's side.
pub struct Files {
    jobs: Sender<Job>,
    mark: Mark,
    /// `None` if no file grows.
    last_append: Option<Instant>,
}

impl Files {
    /// Starts the writing thread, if there are files.
    pub fn open(options: &Options) -> Result<Option<Files>, String> {
        let Some(outputs) = open_outputs(options)? else { return Ok(None) };
        let last_append = outputs.can_append().then(Instant::now);
        let (view, perf_map, (jobs, queue)) =
            (options.view.clone(), options.perf_map.clone(), crossbeam_channel::unbounded());
        spawn_unattached("jprof-write", move || {
            Writer { assembler: Assembler::new(TargetFiles::own().with_perf_map(perf_map)), outputs, view }
                .run(&queue);
        })?;
        Ok(Some(Files { jobs, mark: Mark::default(), last_append }))
    }

    /// Whether the disk keeps up.
    pub fn has_room(&self) -> bool {
        self.jobs.len() < MOST_WAITING
    }

    fn unsent(&mut self, recording: &Recording) -> Vec<Record> {
        let mut records = vec![Record::Header(recording.header())];
        self.mark.advance(&recording.collector.tables, |batch| records.push(Record::Batch(batch)));
        records
    }

    /// Brings the files that grow up to date, if that is due.
    pub fn tick(&mut self, recording: &Recording) {
        if self.last_append.is_some_and(|last| last.elapsed() >= APPEND_EVERY) && self.jobs.is_empty() {
            let records = self.unsent(recording);
            let _ = self.jobs.send(Job::Append(records));
            self.last_append = Some(Instant::now());
        }
    }

    /// The tables' samples have been added up, so the writer must start the window again.
    pub fn restart(&mut self) {
        self.mark = Mark::default();
        let _ = self.jobs.send(Job::Restart);
    }

    /// Has the window, which has been flushed, written, and begins the next.
    pub fn next_window(&mut self, recording: &mut Recording) {
        let (header, tables) = recording.next_window();
        let _ = self.jobs.send(Job::Write(header, tables.into(), std::mem::take(&mut self.mark)));
    }

    /// Writes the last window of a recording that has stopped, and gives the files.
    pub fn finish(mut self, recording: &Recording) -> Result<Vec<PathBuf>, String> {
        let ((reply, answer), records) = (crossbeam_channel::bounded(1), self.unsent(recording));
        let _ = self.jobs.send(Job::WriteLast(records, reply));
        answer
            .recv_timeout(WRITE_PATIENCE)
            .unwrap_or_else(|_| Err("the profile is still being written; check the disk".into()))
    }
}

struct Writer {
    assembler: Assembler,
    outputs: Outputs,
    view: View,
}

impl Writer {
    fn run(mut self, jobs: &Receiver<Job>) {
        let mut has_complained = false;
        for job in jobs {
            match job {
                Job::Append(records) => {
                    records.into_iter().for_each(|record| self.apply(record));
                    if let Err(error) = self.outputs.append(&mut self.assembler.profile(), &self.view)
                        && !std::mem::replace(&mut has_complained, true)
                    {
                        complain(&error.to_string());
                    }
                }
                Job::Restart => {
                    self.assembler.take();
                    self.outputs.restart_appending();
                }
                Job::Write(header, tables, mut mark) => {
                    self.apply(Record::Header(header));
                    mark.advance(&tables, |batch| self.apply(Record::Batch(batch)));
                    drop(tables);
                    let _ = self.write().inspect_err(|message| complain(message));
                }
                Job::WriteLast(records, reply) => {
                    records.into_iter().for_each(|record| self.apply(record));
                    let _ = reply.send(self.write());
                }
            }
            self.outputs.take_warnings().iter().for_each(|warning| complain(warning));
        }
    }

    fn apply(&mut self, record: Record) {
        let _ = self.assembler.apply(record).inspect_err(|error| complain(&error.to_string()));
    }

    fn write(&mut self) -> Result<Vec<PathBuf>, String> {
        self.outputs.write(self.assembler.take(), &self.view).map_err(|error| error.to_string())
    }
}
