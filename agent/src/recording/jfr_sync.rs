//! `jfrsync`: keeps a recording of the JVM's Flight Recorder going beside jprof's, and collects its chunks.
//!
//! The JDK hands a recording over when it stops. So for each window or dump the next is started, and then the last is
//! stopped. The chunk between those two moments is in both, and is taken once.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jprof_profile::formats::jfr::JvmCopy;
use jprof_profile::model::{JvmChunks, TickClock};
use jprof_profile::options::{JvmEvents, Sampling};
use tempfile::NamedTempFile;

use crate::exiting;
use crate::jvm::flight_recorder::FlightRecorder;
use crate::jvm::{Jni, Jvm};

/// The JVM's Flight Recorder takes about a second of processor time to initialise, which a busy machine stretches. The
/// launcher waits longer for a start.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(5);
/// The most that the JVM keeps on disk for one window. It drops whole chunks, of about 12 MB by default.
const MAX_BYTES: u64 = 1 << 30;
const NEARLY_MAX_BYTES: u64 = MAX_BYTES - (32 << 20);

/// For a type in which jprof stores samples, the JVM's types that would count the same again.
const REPLACED: [(&str, &[&str]); 5] = [
    ("jdk.ExecutionSample", EXECUTION),
    ("profiler.WallClockSample", EXECUTION),
    (
        "jdk.ObjectAllocationInNewTLAB",
        &[
            "jdk.ObjectAllocationInNewTLAB",
            "jdk.ObjectAllocationOutsideTLAB",
            "jdk.ObjectAllocationSample",
            OLD_OBJECT,
        ],
    ),
    (OLD_OBJECT, &[OLD_OBJECT]),
    ("jdk.JavaMonitorEnter", &["jdk.JavaMonitorEnter", "jdk.ThreadPark"]),
];
const EXECUTION: &[&str] =
    &["jdk.ExecutionSample", "jdk.NativeMethodSample", "jdk.CPUTimeSample", "jdk.CPUTimeSamplesLost"];
const OLD_OBJECT: &str = "jdk.OldObjectSample";
/// The types that hold the JVM's options, its properties, its environment, or any process's arguments.
#[rustfmt::skip]
const PRIVATE: &[&str] = &[
    "jdk.JVMInformation", "jdk.InitialSystemProperty", "jdk.InitialEnvironmentVariable", "jdk.InitialSecurityProperty",
    "jdk.SecurityPropertyModification", "jdk.SystemProcess", "jdk.ProcessStart", "jdk.JavaAgent", "jdk.NativeAgent",
    "jdk.BooleanFlag", "jdk.IntFlag", "jdk.UnsignedIntFlag", "jdk.LongFlag", "jdk.UnsignedLongFlag", "jdk.DoubleFlag",
    "jdk.StringFlag", "jdk.BooleanFlagChanged", "jdk.IntFlagChanged", "jdk.UnsignedIntFlagChanged",
    "jdk.LongFlagChanged", "jdk.UnsignedLongFlagChanged", "jdk.DoubleFlagChanged", "jdk.StringFlagChanged",
];

/// Start a recording that goes to this file, if there is one, and then stop the last.
type Request = Option<PathBuf>;
/// The JVM's clock, or why the new recording has not begun.
type Answer = Result<TickClock, String>;

/// The control thread's end. It calls no Java, and waits for the thread that does only for so long.
pub struct JfrSync {
    /// `None` once the JVM's recording has ended.
    thread: Option<(mpsc::Sender<Request>, mpsc::Receiver<Answer>)>,
    clock: TickClock,
    left_out: Vec<&'static str>,
    /// The files that the JVM has yet to write, the oldest first.
    awaited: Vec<NamedTempFile>,
    /// The nameless file with the window's chunks.
    window: Option<Arc<File>>,
    copy: JvmCopy,
    /// What the recording should say, a sentence each.
    pub notes: Vec<String>,
}

impl JfrSync {
    /// Returns once the JVM is recording, if that has been asked for.
    pub fn start(jvm: &'static Jvm, jni: Jni, sampling: &Sampling) -> Result<Option<JfrSync>, String> {
        let Some(events) = &sampling.jvm_events else { return Ok(None) };
        let begun = JfrSync::begin(jvm, jni, sampling, events);
        begun.map(Some).map_err(|cause| format!("cannot start jfrsync: {cause}"))
    }

    fn begin(
        jvm: &'static Jvm,
        jni: Jni,
        sampling: &Sampling,
        events: &JvmEvents,
    ) -> Result<JfrSync, String> {
        let is_stored = |name: &str| sampling.events.iter().any(|it| it.event.kind.spec().jfr_type == name);
        let replaced = REPLACED.into_iter().filter(|(own, _)| is_stored(own)).flat_map(|(_, types)| types);
        let left_out: Vec<&str> =
            replaced.chain(PRIVATE.iter().filter(|_| !sampling.with_arguments)).copied().collect();
        let ((requests, queue), (reply, answers)) = (mpsc::channel(), mpsc::channel());
        let (wanted, disabled) = (events.clone(), left_out.clone());
        jvm.spawn_to_attach(jni, c"jprof-jfr", move |jni| {
            match jni.and_then(|jni| FlightRecorder::new(jni, &wanted, disabled, MAX_BYTES)) {
                Ok(recorder) => serve(&recorder, &queue, &reply),
                Err(cause) => _ = reply.send(Err(cause)),
            }
        })?;
        let mut sync = JfrSync {
            thread: Some((requests, answers)),
            clock: TickClock { time: Default::default(), ticks: 0, ticks_per_second: 1 },
            notes: notes_on_list(events, &left_out),
            left_out,
            awaited: Vec::new(),
            window: None,
            copy: JvmCopy::default(),
        };
        let destination = sync.new_destination()?;
        sync.clock = sync.ask(Some(destination), &mut || {})?;
        Ok(sync)
    }

    /// The window's chunks so far.
    pub fn chunks(&self) -> JvmChunks {
        JvmChunks::on_disk(self.clock, self.window.clone(), self.copy.length)
    }

    /// Brings those up to this moment, and does the work `meanwhile` while it waits.
    pub fn catch_up(&mut self, meanwhile: &mut dyn FnMut()) {
        if self.thread.is_none() || exiting::is_under_way() {
            return self.stop();
        }
        match self.new_destination().and_then(|next| self.ask(Some(next), meanwhile)) {
            Ok(_) => self.collect(self.awaited.len() - 1),
            Err(cause) => {
                if !exiting::is_under_way() {
                    self.notes.push(format!("The JVM's own events end early: {cause}."));
                }
                self.awaited.truncate(if self.thread.is_some() { 1 } else { 2 });
                self.stop();
            }
        }
    }

    /// Ends the JVM's recording, and takes the rest. At the JVM's exit, the JDK's shutdown hook has ended it already.
    pub fn stop(&mut self) {
        let _ = self.ask(None, &mut || {});
        self.thread = None;
        self.collect(self.awaited.len());
    }

    /// Forgets the chunks so far.
    pub fn next_window(&mut self) {
        (self.window, self.copy.length) = (None, 0);
    }

    fn new_destination(&mut self) -> Result<PathBuf, String> {
        let file = in_temporary_directory(|directory| {
            tempfile::Builder::new().prefix("jprof-jvm-").suffix(".jfr").tempfile_in(directory)
        });
        self.awaited.push(
            file.map_err(|error| format!("no file can be made for the JVM's events ({error}); set TMPDIR"))?,
        );
        Ok(self.awaited[self.awaited.len() - 1].path().to_owned())
    }

    /// A thread that does not answer is given up. It ends the JVM's recording if it ever goes on.
    fn ask(&mut self, request: Request, meanwhile: &mut dyn FnMut()) -> Answer {
        const EXITING: &str = "the JVM is exiting";
        let (requests, answers) = self.thread.take().filter(|_| !exiting::is_under_way()).ok_or(EXITING)?;
        // A thread that has failed to begin has left its answer.
        let (_, began) = (requests.send(request), Instant::now());
        loop {
            match answers.recv_timeout(POLL) {
                Ok(answer) => {
                    self.thread = Some((requests, answers));
                    return answer;
                }
                Err(_) if exiting::is_under_way() => return Err(EXITING.into()),
                Err(mpsc::RecvTimeoutError::Timeout) if began.elapsed() < ANSWER_TIMEOUT => meanwhile(),
                Err(_) => return Err("the JVM's Flight Recorder does not answer".into()),
            }
        }
    }

    /// Takes the chunks of the oldest of the awaited files, and deletes those files.
    fn collect(&mut self, count: usize) {
        for (position, file) in self.awaited.drain(..count).collect::<Vec<_>>().into_iter().enumerate() {
            let loss = match self.take_from(file.as_file()) {
                // A later one may never have begun.
                Ok(0) if position == 0 && exiting::is_under_way() => {
                    "The JVM's own events are missing, or their end is: it did not run its shutdown hooks."
                        .into()
                }
                Ok(0) if position == 0 => {
                    "Some of the JVM's own events are missing: it has not written them.".into()
                }
                Ok(NEARLY_MAX_BYTES..) => {
                    "The JVM keeps only the last 1 GiB of its own events; use --loop.".into()
                }
                Ok(_) => continue,
                Err(error) => format!("Some of the JVM's own events are missing: {error}."),
            };
            if !self.notes.contains(&loss) {
                self.notes.push(loss);
            }
        }
    }

    fn take_from(&mut self, file: &File) -> io::Result<u64> {
        let window = match &self.window {
            Some(window) => window,
            None => self.window.insert(Arc::new(in_temporary_directory(tempfile::tempfile_in)?)),
        };
        self.copy.add(file, window, &self.left_out)?;
        Ok(file.metadata()?.len())
    }
}

impl Drop for JfrSync {
    fn drop(&mut self) {
        let _ = self.ask(None, &mut || {});
    }
}

fn in_temporary_directory<T>(make: impl Fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
    make(std::env::temp_dir()).or_else(|error| make("/var/tmp".into()).or(Err(error)))
}

/// Tells of the listed events that the file will not have.
fn notes_on_list(events: &JvmEvents, left_out: &[&str]) -> Vec<String> {
    let JvmEvents::Listed(listed) = events else { return Vec::new() };
    let note = |name: &str| match PRIVATE.contains(&name) {
        true => format!("{name} is left out, since it may hold passwords; add --with-args."),
        false => format!("The JVM's {name} is left out, since jprof's samples take its place."),
    };
    listed.iter().map(|event| event.name.as_str()).filter(|name| left_out.contains(name)).map(note).collect()
}

/// The work of the thread that calls Java.
fn serve(recorder: &FlightRecorder, requests: &mpsc::Receiver<Request>, answers: &mpsc::Sender<Answer>) {
    let mut running = None;
    for request in requests {
        let next = request.ok_or_else(String::new).and_then(|destination| recorder.start(&destination));
        let answer = next.as_ref().map_err(String::clone).and_then(|_| recorder.clock());
        if let Some(last) = std::mem::replace(&mut running, next.ok()) {
            recorder.stop(last);
        }
        let _ = answers.send(answer);
    }
    if let Some(last) = running.filter(|_| !exiting::is_under_way()) {
        recorder.discard(last);
    }
}
