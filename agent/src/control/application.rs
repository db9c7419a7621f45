//! Starts, dumps and stops a background recording for the application, which waits on a thread of its own.

use std::time::{Duration, Instant};

use crossbeam_channel::TryRecvError;
use jprof_profile::options::{Format, Options, Setting, View};
use jprof_profile::wire::{Activity, Status};

use super::files::Writer;
use super::held::Held;
use super::plan::Client;
use super::requests::NONE_RUNNING;
use super::session::Session;
use super::wait::POLL;
use super::{Answer, Command, Control, agent_options, send_if_running, stopped, submit};
use crate::failure;
use crate::jvm::{Jni, Jvm};

/// The control thread itself waits up to 45 s for a recording's files, or for the JVM's Flight Recorder.
const TIMEOUT: Duration = Duration::from_secs(60);
const NO_ANSWER: &str = "jprof's thread has not answered; `jprof status` tells what it is doing";

/// What came of a dump or a stop.
#[derive(Default)]
pub struct Outcome {
    /// The files that were written.
    pub files: Vec<String>,
    /// What the recording has lost, a sentence each.
    pub losses: Vec<String>,
}

/// Returns once sampling has begun. `start` need not be among the options.
pub fn start(jvm: &'static Jvm, jni: Jni, options: &str) -> Result<(), String> {
    begin(jvm, jni, [vec![Setting::flag("start")], Setting::split(options)].concat())
}

/// The same for settings that have `start` or `resume` among them.
pub fn begin(jvm: &'static Jvm, jni: Jni, settings: Vec<Setting>) -> Result<(), String> {
    if settings.iter().any(|setting| setting.key == "connect") {
        return Err("option 'connect' is only for `jprof run`".into());
    }
    agent_options::check(&settings)?;
    let (reply, answer) = crossbeam_channel::bounded(1);
    submit(jvm, jni, Command::Start(settings, Client::Attach.into(), reply));
    Answer(answer)
        .wait_for(TIMEOUT)
        .unwrap_or_else(|| Err(failure::check().err().unwrap_or(NO_ANSWER).into()))
}

/// Writes the recording so far by these options.
pub fn dump(options: &str) -> Result<Outcome, String> {
    write(Setting::split(options), false)
}

/// Stops the recording, and sets it aside once it is written: to its own files, and by these options if there are any.
pub fn stop(options: &str) -> Result<Outcome, String> {
    let settings = Setting::split(options);
    if settings.is_empty() { on_control_thread(Control::stop_as_begun) } else { write(settings, true) }
}

/// What the JVM's recording is doing. For one that has been stopped, the activity is `None` and the rest is as it was.
pub fn status() -> Status {
    let present = ask_control_thread(false, |control| Ok(control.session.as_ref().map(Session::status)));
    let last = || stopped::last().map(|it| Status { activity: Activity::None, ..it.status.clone() });
    present.ok().flatten().or_else(last).unwrap_or_default()
}

/// Writes the recording that runs, or else the last one, by these settings for its output and by no others.
pub fn write_latest(given: Vec<Setting>) -> Result<Outcome, String> {
    check_output(&given)?;
    let writer = Writer::for_one_window(&Options::from_settings(&given).map_err(|error| error.0)?)?;
    let copy = writer.clone();
    let present = ask_control_thread(false, move |control| {
        let session = control.kept_session(None)?;
        session.copy_to(&copy);
        Ok(session.status())
    });
    let status = match present {
        Err(cause) if cause == NONE_RUNNING => {
            let stopped = stopped::last().ok_or(cause)?;
            stopped.copy_to(&writer)?;
            stopped.status.clone()
        }
        present => present?,
    };
    let files = writer.write_last()?.iter().map(|path| path.display().to_string()).collect();
    Ok(Outcome { files, losses: status.losses.into_iter().chain(status.write_error).collect() })
}

/// Returns once the running recording's own JFR file has every sample so far, in whole chunks.
pub fn flush_files() -> Result<(), String> {
    match ask_control_thread(false, |control| control.kept_session(None).map(Session::flush_files)) {
        // It has just reached its timeout, and its file is complete.
        Err(cause) if cause == NONE_RUNNING => Ok(()),
        flushing => flushing?.map_or(Ok(()), |flushing| flushing.wait()),
    }
}

fn write(given: Vec<Setting>, stops: bool) -> Result<Outcome, String> {
    check_output(&given)?;
    let begun = on_control_thread(|control| control.held(None).map(|held| held.status()))?;
    let is_inherited = |it: &Setting| !is_destination(it) && it.key != "overwrite";
    let (inherited, id) = (begun.settings.into_iter().filter(is_inherited), begun.recording);
    let options = Options::from_settings(&Vec::from_iter(inherited.chain(given))).map_err(|error| error.0)?;
    let writer = Writer::for_one_window(&options)?;
    let copy = writer.clone();
    let status = on_control_thread(move |control| {
        let mut held = control.held(id)?;
        if stops {
            held.halt();
        }
        held.copy_to(&copy)?;
        Ok(held.status())
    })?;
    let written = writer.write_last().map_err(|cause| format!("{cause}; the JVM still has the recording"))?;
    if stops {
        // If that fails, another `stop` has taken it.
        let _ = on_control_thread(move |control| control.held(id).map(Held::collect));
    }
    let own = status.written.into_iter().filter(|_| stops);
    Ok(Outcome {
        files: own.chain(written.iter().map(|path| path.display().to_string())).collect(),
        losses: status.losses.into_iter().chain(status.write_error).collect(),
    })
}

fn is_destination(setting: &Setting) -> bool {
    ["file", "format", "loop", "keep", "when"].contains(&&*setting.key)
        || setting.key.parse::<Format>().is_ok()
}

/// Refuses options that do not say where a recording goes and how it is shown.
fn check_output(settings: &[Setting]) -> Result<(), String> {
    let options = Options::from_settings(settings).map_err(|error| error.0)?;
    let is_for_output = |setting: &&Setting| match setting.key.as_str() {
        "loop" | "keep" | "when" => false,
        key => {
            key == "perfmap"
                || key == "overwrite"
                || is_destination(setting)
                || View::default().apply(setting) == Ok(true)
        }
    };
    match settings.iter().find(|setting| !is_for_output(setting)) {
        Some(other) => Err(format!("option '{}' says what to record; give it to start", other.key)),
        None if options.destination.files.is_empty() => Err("the options name no file; add file=NAME".into()),
        None => Ok(()),
    }
}

/// Has the control thread do some work on [`Control::held`]. One that has been stopped has no thread until then.
fn on_control_thread<T: Send + 'static>(
    work: impl FnOnce(&mut Control) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    ask_control_thread(true, work)
}

/// Polls for the result as [`Answer::wait`] does.
fn ask_control_thread<T: Send + 'static>(
    is_also_for_stopped: bool,
    work: impl FnOnce(&mut Control) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let ((reply, answer), began) = (crossbeam_channel::bounded(1), Instant::now());
    let call = Command::Call(Box::new(move |control| {
        let result = work(control);
        control.forget_session_if_over();
        let _ = reply.send(result);
    }));
    if let Err(call) = send_if_running(call) {
        let jvm = Jvm::get().filter(|_| is_also_for_stopped && stopped::uncollected(None).is_some());
        let (jvm, jni) = jvm.and_then(|jvm| Some((jvm, jvm.jni()?))).ok_or(NONE_RUNNING)?;
        submit(jvm, jni, call);
    }
    loop {
        match answer.try_recv() {
            Ok(result) => return result,
            Err(TryRecvError::Empty) if began.elapsed() < TIMEOUT => std::thread::sleep(POLL),
            Err(_) => return Err(failure::check().err().unwrap_or(NO_ANSWER).into()),
        }
    }
}

impl Control {
    /// Stops a recording, which then goes wherever it was told to at its start.
    fn stop_as_begun(&mut self) -> Result<Outcome, String> {
        let Held::Session(session) = self.held(None)? else { return Ok(Outcome::default()) };
        session.halt();
        let status = session.status();
        if let Some(cause) = status.write_error {
            session.is_released = true;
            return Err(format!("{cause}; the JVM still has the recording"));
        }
        session.set_aside(false);
        Ok(Outcome { files: status.written, losses: status.losses })
    }
}
