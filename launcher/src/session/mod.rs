//! Recordings, from the launcher's side: records in, one profile per window out.

pub mod background;
pub mod children;
mod connection;
mod missed_jvms;
mod outcome;
mod progress;
mod rolling;
mod window_writer;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use jprof_profile::assemble::Assembler;
use jprof_profile::model::Profile;
use jprof_profile::options::{Options, Setting};
use jprof_profile::rolling::Recent;
use jprof_profile::symbols::TargetFiles;
use jprof_profile::wire::{Record, Request, Verb};

pub use connection::{Connection, Received, ask};
pub use outcome::{Outcome, explain_disconnect};
pub use window_writer::WindowWriter;

use crate::export::Feed;
use crate::target::{Jvm, Process, Stall};
use crate::{console, interrupt};
use progress::Progress;
use rolling::Slices;

/// How long a TARGET is recorded without `-d`.
pub const DEFAULT_DURATION: &str = "30s";
/// How often a wait checks whether it should end.
pub const TICK: Duration = Duration::from_millis(50);
/// How long the agent may take to begin answering. It may have to wait for a long collection.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the agent may stay silent once the recording should be over.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, for a JVM that is known not to be running.
const SUSPENDED_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the agent may go on sending, before the recording begins or after it should be over.
const START_OR_STOP_LIMIT: Duration = Duration::from_secs(90);
/// The agent keeps the time; this long after it should have stopped, the launcher tells it to.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// The settings that name the launcher's own files, which are not sent to the target.
const LAUNCHER_ONLY_SETTINGS: [&str; 3] = ["file", "keep", "perfmap"];

/// A foreground recording of one JVM. Dropping it stops the sampling.
pub struct Session {
    process: Process,
    connection: Connection,
    assembler: Assembler,
    feed: Option<Feed>,
    /// With `--last` or `--when`, what takes the agent's windows.
    slices: Option<Slices>,
    timeout: Option<Duration>,
    /// When to stop, if a slow start has pushed the end of the timeout past it.
    deadline: Option<Instant>,
    /// How long the agent may be silent once it has been asked to stop.
    stop_timeout: Duration,
    began: Option<Instant>,
    is_stopping: bool,
    is_in_window: bool,
    /// Summed from waits, so that time for which the launcher itself was stopped does not count.
    silence: Duration,
    /// Summed likewise, while the recording's beginning or end is awaited.
    awaited: Duration,
    outcome: Option<Outcome>,
    /// What the latest header says of the method patterns that have matched nothing.
    unmatched: Vec<String>,
}

/// What happened next in a recording.
pub enum Step {
    /// Nothing but, perhaps, more samples in [`Session::profile`].
    Recording,
    /// What the agent is doing before it can record.
    Progress(String),
    /// A window is complete, or is as complete as it will ever be.
    Window(Box<Profile>),
    /// It is over, and every window has been handed out.
    Ended(Outcome),
}

impl Session {
    /// Begins recording a JVM that `attach::find` gave. From here on, Ctrl-C only stops the recording.
    pub fn begin(jvm: &Jvm, settings: &[Setting], agent_dir: Option<&Path>) -> anyhow::Result<Session> {
        Session::new(jvm.process.pid, settings, |_, request| Connection::open(jvm, agent_dir, request))
    }

    /// Begins recording a JVM whose agent has connected at its start.
    fn accept(stream: UnixStream, pid: u32, settings: &[Setting]) -> anyhow::Result<Session> {
        Session::new(pid, settings, |process, request| Connection::over(stream, process, request))
    }

    fn new(
        pid: u32,
        settings: &[Setting],
        connect: impl FnOnce(&Process, &Request) -> anyhow::Result<Connection>,
    ) -> anyhow::Result<Session> {
        let options = Options::from_settings(settings)?;
        options.check_jfr(false)?;
        let process = Process::open(pid).with_context(|| format!("JVM {pid} has exited"))?;
        let assembler = assembler(&process, &options)?;
        let settings = settings
            .iter()
            .filter(|setting| !LAUNCHER_ONLY_SETTINGS.contains(&setting.key.as_str()))
            .cloned()
            .collect();
        Ok(Session {
            connection: connect(&process, &Request::new(Verb::Record, settings))?,
            process,
            assembler,
            feed: None,
            slices: options.sampling.rolling.map(Slices::new),
            timeout: options.sampling.timeout,
            deadline: None,
            stop_timeout: options.sampling.roots.map_or(STOP_TIMEOUT, |budget| 2 * STOP_TIMEOUT + budget),
            began: None,
            is_stopping: false,
            is_in_window: false,
            silence: Duration::ZERO,
            awaited: Duration::ZERO,
            outcome: None,
            unmatched: Vec::new(),
        })
    }

    /// Also sends the samples to servers.
    pub fn with_feed(self, feed: Option<Feed>) -> Session {
        Session { feed, ..self }
    }

    /// Stops at this time even if the start was slow, but not before half of the timeout has been recorded.
    pub fn with_deadline(self, deadline: Instant) -> Session {
        Session { deadline: Some(deadline), ..self }
    }

    /// The current window so far.
    pub fn profile(&self) -> &Profile {
        self.assembler.profile()
    }

    /// For each method pattern that has matched nothing, a clause that says so.
    pub fn unmatched(&self) -> &[String] {
        &self.unmatched
    }

    /// Asks the agent to finish. Keep calling [`Self::step`] for the last window.
    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            (self.silence, self.awaited) = (Duration::ZERO, Duration::ZERO);
            self.connection.hang_up();
        }
    }

    /// Takes in one record, or waits a [`TICK`] for one.
    pub fn step(&mut self) -> Step {
        if let Some(outcome) = self.outcome.clone() {
            return match &mut self.slices {
                Some(slices) => match slices.finish(&outcome) {
                    Some(recent) => self.assemble(&recent),
                    None => Step::Ended(outcome),
                },
                None if self.is_in_window => self.end_window(),
                None => Step::Ended(outcome),
            };
        }
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        let is_overdue = self.began.zip(self.timeout).is_some_and(|(began, timeout)| {
            began.elapsed() > if is_late { timeout / 2 } else { timeout + GRACE_PERIOD }
        });
        if is_overdue || interrupt::is_requested() {
            self.stop();
        }
        let before = Instant::now();
        let step = match self.connection.receive(TICK) {
            _ if self.awaited > START_OR_STOP_LIMIT => Err(Outcome::Failed(format!(
                "its agent has not done as asked for {START_OR_STOP_LIMIT:?}, so the profile ends early; record again"
            ))),
            Ok(Received::Record(record)) => self.apply(record),
            Ok(Received::Timeout) => self.check_timeout(),
            Ok(Received::Closed) => Err(explain_disconnect(&self.process)),
            Err(error) => Err(Outcome::Failed(error.to_string())),
        };
        if self.is_awaited() {
            self.awaited += before.elapsed().min(TICK);
        }
        step.unwrap_or_else(|outcome| {
            self.outcome = Some(outcome);
            Step::Recording
        })
    }

    /// Records to the end, with a progress bar on a terminal, and hands over each window.
    pub fn follow(
        mut self,
        mut on_window: impl FnMut(Profile) -> anyhow::Result<()>,
    ) -> anyhow::Result<Outcome> {
        let mut progress = Progress::new(self.process.pid, self.timeout);
        loop {
            let had_begun = self.began.is_some();
            let step = self.step();
            let remark = match step {
                Step::Ended(_) => self.closing_remark(),
                _ if !had_begun && self.began.is_some() => self.slices.as_ref().map(Slices::plan),
                _ => None,
            };
            remark.inspect(|remark| progress.suspend(|| console::inform(remark)));
            match step {
                Step::Recording if !had_begun && !self.unmatched.is_empty() => progress.suspend(|| {
                    self.unmatched.iter().for_each(|clause| console::warn(format_args!("so far, {clause}")));
                }),
                Step::Recording => {
                    progress.show(self.began, self.profile(), self.slices.as_ref().map(Slices::samples))
                }
                Step::Progress(text) => progress.suspend(|| console::inform(text)),
                Step::Window(profile) => progress.suspend(|| on_window(*profile))?,
                Step::Ended(outcome) if outcome.is_success() && !self.unmatched.is_empty() => {
                    return Ok(Outcome::Failed(self.unmatched.join("; ")));
                }
                Step::Ended(outcome) => return Ok(outcome),
            }
        }
    }

    fn apply(&mut self, record: Record) -> Result<Step, Outcome> {
        self.silence = Duration::ZERO;
        if let Some(recent) =
            self.slices.as_mut().and_then(|slices| slices.apply(&record, &mut self.assembler))
        {
            return Ok(self.assemble(&recent));
        }
        match record {
            Record::Progress(text) => Ok(Step::Progress(text)),
            Record::WindowEnd if self.slices.is_some() => Ok(Step::Recording),
            Record::WindowEnd => Ok(self.end_window()),
            Record::Refused(cause) => Err(Outcome::Failed(cause)),
            Record::End(ending) => {
                self.connection.hang_up();
                Err(Outcome::of_ending(ending, &self.process))
            }
            record => {
                let is_batch = matches!(record, Record::Batch(_));
                if let Record::Header(header) = &record {
                    self.unmatched.clone_from(&header.unmatched);
                    self.began.get_or_insert_with(Instant::now);
                    self.is_in_window = true;
                }
                self.assembler.apply(record).map_err(|error| Outcome::Failed(error.to_string()))?;
                if let Some(feed) = self.feed.as_mut().filter(|_| is_batch) {
                    feed.send_if_due(self.assembler.profile());
                }
                Ok(Step::Recording)
            }
        }
    }

    fn end_window(&mut self) -> Step {
        self.is_in_window = false;
        let window = take_window(&mut self.assembler, &self.process);
        self.feed.iter_mut().for_each(|feed| feed.end_window(&window));
        Step::Window(Box::new(window))
    }

    fn assemble(&mut self, recent: &Recent) -> Step {
        match recent.assemble(&mut self.assembler) {
            Ok(mut window) => {
                window.origin.pid = self.process.pid;
                Step::Window(Box::new(window))
            }
            Err(error) => {
                self.outcome = Some(Outcome::Failed(error.to_string()));
                Step::Recording
            }
        }
    }

    /// How often the conditions of `--when` have held, for when the recording has ended.
    fn closing_remark(&self) -> Option<String> {
        self.slices.as_ref()?.closing_remark()
    }

    fn is_awaited(&self) -> bool {
        self.is_stopping || self.began.is_none()
    }

    fn check_timeout(&mut self) -> Result<Step, Outcome> {
        self.silence += TICK;
        let limit = if self.is_stopping { self.stop_timeout } else { ANSWER_TIMEOUT };
        // A child that the JVM has forked may hold the socket open.
        if self.silence >= SUSPENDED_TIMEOUT && self.process.has_exited() {
            return Err(explain_disconnect(&self.process));
        }
        let has_stalled =
            self.silence >= limit || self.silence >= SUSPENDED_TIMEOUT && self.process.is_suspended();
        match self.is_awaited() && has_stalled {
            true => Err(Outcome::Failed(format!(
                "it does not answer, so the profile ends early: {}",
                Stall::of(&self.process)
            ))),
            false => Ok(Step::Recording),
        }
    }
}

/// An assembler that names addresses from the process's own files.
pub fn assembler(process: &Process, options: &Options) -> anyhow::Result<Assembler> {
    check_perf_map(options)?;
    process.open_pidfd();
    let files = process.retry_as_user(|| TargetFiles::of_process(process.pid));
    let files = files.with_context(|| format!("cannot read the files of JVM {}", process.pid))?;
    Ok(Assembler::new(files.with_perf_map(options.perf_map.clone()))
        .with_arguments(options.sampling.with_arguments))
}

/// A map may appear while recording, but a mistyped directory will not.
fn check_perf_map(options: &Options) -> anyhow::Result<()> {
    let Some(path) = &options.perf_map else { return Ok(()) };
    let absolute = std::path::absolute(path)?;
    match !absolute.is_dir() && absolute.parent().is_some_and(Path::is_dir) {
        true => Ok(()),
        false => Err(anyhow!("there is no perf map {}; give --perf-map a file", path.display())),
    }
}

/// The finished window, under the pid that the user knows the JVM by.
fn take_window(assembler: &mut Assembler, process: &Process) -> Profile {
    let mut profile = assembler.take();
    profile.origin.pid = process.pid;
    profile
}
