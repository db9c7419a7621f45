//! Carries out async-profiler's commands, which come from its Java natives or as agent options.
//!
//! `jprof_profile::asprof` translates them. Everything behind this module takes jprof's own settings.

pub mod agent_options;
pub mod dialect;
pub mod natives;
pub mod spans;

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use jprof_profile::asprof::{Action, Command, Refusal, reply};
use jprof_profile::model::Origin;
use jprof_profile::options::{Format, Log, LogLevel, Setting};
use jprof_profile::output::{self, OutputError, Sink};
use jprof_profile::wire::{Activity, Status};
use rustix::fs::MemfdFlags;

use crate::console;
use crate::control::application::{self, Outcome};
use crate::control::{self, BUSY};
use crate::jvm::{Jni, Jvm};
use crate::sync::lock;

/// The last `log` and `loglevel` that were given. They hold for the commands that follow.
static LOG: Mutex<Vec<Setting>> = Mutex::new(Vec::new());

/// A command takes several steps, between which no other may start or stop the recording.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// The thread that has a command.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The JVM.
    pub jvm: &'static Jvm,
    /// The thread's environment.
    pub jni: Jni,
    /// Whether the command is that of `-agentpath`.
    pub is_start_up: bool,
}

/// Reads a command, opens its log, and tells of the options that have no effect.
pub fn read(text: &str) -> Result<Command, Refusal> {
    let command = Command::parse(text).inspect_err(|_| open_log(&Command::log_of(text)))?;
    open_log(&command.log);
    console::tell(LogLevel::Debug, &format!("command: {text}"));
    command.warnings.iter().for_each(|warning| console::warn(warning));
    Ok(command)
}

fn open_log(settings: &[Setting]) {
    if !settings.is_empty() {
        let mut log = Log::default();
        settings.iter().for_each(|setting| _ = log.apply(setting));
        console::direct(&log);
        *lock(&LOG) = settings.to_vec();
    }
}

/// Carries out a command, and gives its answer; `None` if that has gone to the command's file.
pub fn execute(caller: Caller, command: &Command) -> Result<Option<Vec<u8>>, Refusal> {
    let origin = Origin { pid: std::process::id(), ..Origin::default() };
    // A `stop` whose file cannot be written leaves the recording running.
    let open = |file: &String| output::file_name(file, &origin).and_then(Sink::open).map_err(unwritable);
    let mut sink = command.file.as_ref().filter(|_| command.answers_in_file()).map(open).transpose()?;
    let _turn = lock(&ONE_AT_A_TIME);
    let text = match command.action {
        Some(Action::Start | Action::Resume) => start(caller, command)?,
        Some(Action::Stop) if command.format.is_none() => stop(command)?,
        Some(Action::Stop | Action::Dump) => return dump(command),
        Some(Action::Status) => {
            reply::status(running(&application::status()).map(|it| it.leg_elapsed().into()))
        }
        Some(Action::Metrics) => reply::metrics(&application::status()),
        Some(Action::List) => reply::events(crate::engine::has_perf_events()),
        Some(Action::Version) => reply::VERSION.into(),
        None => String::new(),
    };
    match &mut sink {
        Some(sink) => sink.write(|out| out.write_all(text.as_bytes())).map(|()| None).map_err(unwritable),
        None => Ok(Some(text.into())),
    }
}

fn unwritable(error: OutputError) -> Refusal {
    console::warn(&error.to_string());
    reply::file_refusal(&error)
}

fn running(status: &Status) -> Option<&Status> {
    matches!(status.activity, Activity::Running | Activity::Foreground).then_some(status)
}

/// The settings of the recording that a `start` or `resume` begins.
fn settings_of(command: &Command) -> Result<Vec<Setting>, Refusal> {
    let translation = command.recording()?;
    translation.warnings.iter().for_each(|warning| console::tell(LogLevel::Info, warning));
    Ok([vec![command.beginning()], translation.settings, lock(&LOG).clone()].concat())
}

fn start(caller: Caller, command: &Command) -> Result<String, Refusal> {
    let status = application::status();
    if running(&status).is_some() {
        return Err(Refusal::state(reply::ALREADY_STARTED));
    }
    // One that has reached its timeout would wait to be collected.
    if status.activity == Activity::Finished && command.action == Some(Action::Start) {
        let _ = application::stop("");
    }
    let settings = settings_of(command)?;
    let begun = match caller.is_start_up {
        true => control::start(caller.jvm, caller.jni, settings, true),
        false => application::begin(caller.jvm, caller.jni, settings),
    };
    match begun {
        Ok(()) => Ok(if command.is_quiet { "" } else { reply::STARTED }.into()),
        Err(cause) if cause.starts_with(BUSY) => Err(Refusal::state(reply::ALREADY_STARTED)),
        Err(cause) => {
            let of_file = reply::jfr_refusal(&cause).filter(|_| command.format == Some(Format::Jfr));
            // async-profiler's words name no cause and no fix, so the log has jprof's.
            let known = of_file.or_else(|| reply::start_refusal(&cause)).inspect(|_| console::warn(&cause));
            Err(known.unwrap_or(Refusal::state(cause)))
        }
    }
}

fn stop(command: &Command) -> Result<String, Refusal> {
    let elapsed = running(&application::status()).ok_or(Refusal::state(reply::NOT_ACTIVE))?.leg_elapsed();
    application::stop("").map(tell_losses).map_err(Refusal::state)?;
    Ok(if command.is_quiet { String::new() } else { reply::stopped(elapsed.into()) })
}

/// Writes the recording, after stopping it if the command says so.
fn dump(command: &Command) -> Result<Option<Vec<u8>>, Refusal> {
    let status = application::status();
    if status.recording.is_none() {
        return Err(Refusal::state(reply::NOT_STARTED));
    }
    let output = command.output(&status.settings).ok_or(Refusal::state(reply::NO_FORMAT))?;
    let (is_running, is_own_file) = (running(&status).is_some(), command.means_own_file(&status.settings));
    if is_running && command.action == Some(Action::Stop) {
        match application::stop("") {
            Ok(outcome) => tell_losses(outcome),
            // The samples can still go to the file that is asked for now.
            Err(cause) if !is_own_file && status.activity == Activity::Running => console::complain(&cause),
            Err(cause) => return Err(Refusal::state(cause)),
        }
    } else if is_running && is_own_file {
        application::flush_files().map_err(Refusal::state)?;
    }
    let write =
        |file: String| application::write_latest([output.clone(), vec![Setting::new("file", file)]].concat());
    match &command.file {
        _ if is_own_file => Ok(Some(Vec::new())),
        Some(file) => {
            write(file.clone()).map_err(Refusal::Io)?;
            Ok((command.format == Some(Format::Jfr)).then(Vec::new))
        }
        None => in_memory(write).map(Some).map_err(Refusal::state),
    }
}

/// What is written to a file that has no name.
fn in_memory(write: impl FnOnce(String) -> Result<Outcome, String>) -> Result<Vec<u8>, String> {
    let describe = |error: std::io::Error| format!("cannot hold the answer: {error}; add file=NAME");
    let file =
        rustix::fs::memfd_create(c"jprof-answer", MemfdFlags::CLOEXEC).map_err(|it| describe(it.into()))?;
    write(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let mut bytes = Vec::new();
    File::from(file).read_to_end(&mut bytes).map_err(describe)?;
    Ok(bytes)
}

fn tell_losses(outcome: Outcome) {
    outcome.losses.iter().for_each(|loss| console::warn(loss));
}
